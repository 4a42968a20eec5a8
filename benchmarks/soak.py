"""Kill writers at random moments, and check that no acknowledged record is lost or doubled.

Several gates write to one home at once. Each is killed with SIGKILL a random moment after its first
answer, or now and then as it starts, and another takes its place.
"""

import argparse
import collections
import gc
import itertools
import os
import random
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from typing import NoReturn

from harness import report, scratch_user

from gateseal import Gate
from gateseal.evidence.verify.ledgers import verify_home
from gateseal.home import Home
from gateseal.store.rows import Selection

WRITERS = 3
LONGEST_LIFE_SECONDS = 0.004


def write(gate: Gate, number: int, acknowledge: int) -> NoReturn:
    try:
        for call in itertools.count():
            gate.enforce("Read", {"file_path": (name := f"{number}-{call}")})
            os.write(acknowledge, f"{name}\n".encode())
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def soak(numbers: Iterator[int], chance: random.Random) -> tuple[list[str], int, int]:
    """The calls that were allowed, how many writers were killed, and how many failed first."""
    (gate := Gate()).enforce("Read", {"file_path": "warm"})
    gc.freeze()  # which makes each fork cheaper
    acknowledged, failed, kills = ["warm"], 0, 0
    while some := list(itertools.islice(numbers, WRITERS)):
        (heard, told), pids = os.pipe(), []
        for number in some:
            pids.append(os.fork() or write(gate, number, told))
        os.close(told)
        with open(heard) as answers:
            if chance.random() > 0.1:
                acknowledged += answers.readline().split()
            for pid in chance.sample(pids, len(pids)):
                time.sleep(chance.uniform(0, LONGEST_LIFE_SECONDS))
                os.kill(pid, signal.SIGKILL)
            failed += sum(not os.WIFSIGNALED(os.waitpid(pid, 0)[1]) for pid in pids)
            acknowledged += answers.read().split()
        if (kills := kills + len(some)) % 300 == 0:
            print(f"{kills:6,} kills, {len(acknowledged):,} calls", flush=True)
    return acknowledged, kills, failed


def main() -> int:
    parser = argparse.ArgumentParser("scripts/soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=10_000)
    parser.add_argument("--minutes", type=float, default=600, help="stop early after this long")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", metavar="URL", help="an empty PostgreSQL database")
    options = parser.parse_args()
    with scratch_user():
        home = Home().ensure()
        if options.store:
            home.share(options.store)
        end = time.monotonic() + options.minutes * 60
        numbers = itertools.takewhile(lambda _: time.monotonic() < end, range(options.kills))
        acknowledged, kills, failed = soak(numbers, random.Random(options.seed))
        with home.writer.entry():
            pass  # which delivers what the last writer left unsent
        sealed = collections.Counter(
            record.read_detail()["action"]["input"]["file_path"]
            for record in home.store.records(Selection(kind="decided"))
        )
        faults = {
            "acknowledged and lost": sum(name not in sealed for name in acknowledged),
            "sealed twice": sum(count > 1 for count in sealed.values()),
            "writers that failed by themselves": failed,
            "problems that verify finds": len(verify_home(home).problems),
        }
    print(f"{kills:,} kills: {len(acknowledged):,} acknowledged, {len(sealed):,} sealed")
    for fault, count in faults.items():
        report(fault, count, at_most=0)
    return any(faults.values())


if __name__ == "__main__":
    sys.exit(main())
