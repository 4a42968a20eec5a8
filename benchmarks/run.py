"""Run the benchmarks one after another, beside whichever peers are installed.

They take about 35 minutes in all, and need a machine that is doing nothing else.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
from pathlib import Path

NAMES = (
    *("accuracy", "policy", "shell", "startup", "hook", "replay", "undo", "mcp", "network"),
    *("ledger", "verify", "period", "archive", "explorer", "postgres"),
)
WITHOUT_SOAKING = {
    "hook": ["--calls", "0"],
    "undo": ["--files", "50000"],
    "ledger": ["--records", "20000"],
    "verify": ["--long", "0"],
    "period": ["--long", "50000"],
    "archive": ["--records", "50000"],
}


def run(name: str, options: list[str]) -> list[str]:
    """Show a benchmark's output as it comes, and return it."""
    print(f"\n== {name}", flush=True)
    command, lines = [sys.executable, "-u", Path(__file__).with_name(f"{name}.py")], []
    # In a group of its own it is interrupted once, from here, and so gets to end its daemons.
    with subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        try:
            for line in process.stdout:
                print(line, end="", flush=True)
                lines.append(line.rstrip())
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGINT)
            process.communicate()
            sys.exit("Interrupted.")
    return [*lines, f"FAILED  {name}"] if process.returncode else lines


def main() -> int:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--quick", action="store_true", help="leave out the long soak runs")
    options = parser.parse_args()
    names, shorter = options.names or NAMES, WITHOUT_SOAKING if options.quick else {}
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)}. Choose from: {', '.join(NAMES)}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    lines = [line for name in names for line in run(name, shorter.get(name, []))]
    print(f"\n== {sum(line.startswith('met ') for line in lines)} targets met")
    for line in dict.fromkeys(lines):
        if line.startswith(("MISSED", "FAILED", "skipped")):
            print(line)
    return any(line.startswith("FAILED") for line in lines)


if __name__ == "__main__":
    sys.exit(main())
