"""Run the benchmarks one after another, beside whichever peers are installed.

They take about 25 minutes in all, and need a machine that is doing nothing else.
"""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

NAMES = (
    *("accuracy", "policy", "shell", "startup", "hook", "undo", "mcp", "network"),
    *("ledger", "verify", "period", "explorer", "postgres"),
)


def run(name: str) -> list[str]:
    """Show a benchmark's output as it comes, and return it."""
    print(f"\n== {name}", flush=True)
    command, lines = [sys.executable, "-u", Path(__file__).with_name(f"{name}.py")], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line.rstrip())
    return [*lines, f"FAILED  {name}"] if process.returncode else lines


def main() -> int:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)}. Choose from: {', '.join(NAMES)}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    lines = [line for name in names for line in run(name)]
    print(f"\n== {sum(line.startswith('met ') for line in lines)} targets met")
    for line in dict.fromkeys(lines):
        if line.startswith(("MISSED", "FAILED", "skipped")):
            print(line)
    return any(line.startswith("FAILED") for line in lines)


if __name__ == "__main__":
    sys.exit(main())
