"""What a day's report and the daily checks cost on a long ledger, beside a short one.

    python benchmarks/period.py [--long 1000000] [--day 2000] [--postgres]

Each ledger is filled a week ago, verified, and then given the same day's work. Every contender is
a whole process that starts from that verified checkpoint, and is charged its processor time.
With --postgres, the server's work is not in that time, so the wall's is used.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from filling import filled_home
from harness import GATESEAL, report, scratch_user

from gateseal import clock
from gateseal.home import Home

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import postgres

SHORT = 10_000
COMMANDS = ("report --since 1d", "doctor", "health", "policy replay coding --since 1d")


def run(home: Home, command: str) -> str:
    words = [GATESEAL, *command.split(), "--home", str(home.path)]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False).stdout


def aged_home(path: Path, size: int, day: int) -> Home:
    now = clock.now
    with mock.patch.object(clock, "now", lambda: now() - 7 * clock.DAY):
        home = filled_home(path, size - day)
    run(home, "verify")
    return filled_home(path, size)


def cost(home: Home, command: str, on_the_wall: bool) -> float:
    def spent() -> float:
        return time.perf_counter() if on_the_wall else sum(os.times()[2:4])

    checkpoint = home.path / "verified.json"
    kept, before = checkpoint.read_bytes(), spent()
    output = run(home, command)
    taken = spent() - before
    checkpoint.write_bytes(kept)
    if "rest on" not in output and '"resting"' not in output:
        sys.exit(f"`{command}` did not rest on the checkpoint:\n{output}")
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", type=int, default=1_000_000)
    parser.add_argument("--day", type=int, default=2000, help="records in the last day")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with scratch_user() as folder, ExitStack() as stack:
        homes = [aged_home(folder / str(n), n, options.day) for n in (SHORT, options.long)]
        if options.postgres:
            database = stack.enter_context(postgres.Server("/var/tmp")).new_database()
            for number, home in enumerate(homes):
                home.share(database.login(number))
            database.sql("ANALYZE")
        for command in COMMANDS:
            rounds = [
                [cost(home, command, options.postgres) for home in homes]
                for _ in range(options.rounds)
            ]
            short, long = map(statistics.median, zip(*rounds, strict=True))
            print(f"{command}: {short:.2f} s at {SHORT:,}, {long:.2f} s at {options.long:,}")
            report(f"`{command}`, long against short", long / short, at_most=2)


if __name__ == "__main__":
    main()
