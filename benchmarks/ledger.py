"""What a durable `enforce` costs, and that no command's cost grows with the ledger.

python benchmarks/ledger.py [--records 1000000]
"""

import argparse
import itertools
import os
from collections.abc import Callable
from pathlib import Path

import peers
from filling import filled_home
from harness import interleaved, report, scratch_user

from gateseal import Gate
from gateseal.clock import parse_time
from gateseal.evidence.checkpoints import prove, sign_checkpoint
from gateseal.files import sync
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.ledger.records import Labels
from gateseal.store.rows import Selection
from gateseal.text import sha256

SHORT = 1000
Call = Callable[[], object]


def bare_append(path: Path, size: int) -> Call:
    """The least that a durable signed log can do: hash, sign, append and sync."""
    key, body = SigningKey.generate(), b"x" * size
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND)

    def append() -> None:
        os.write(descriptor, body + key.sign(sha256(body).encode()))
        sync(descriptor)

    return append


def enforcing(home: Home, tool: str, member: str, pattern: str) -> Call:
    """No two calls have the same input, so no cache can answer for the gate."""
    gate, numbers = Gate(home=home.path), itertools.count()
    return lambda: gate.enforce(tool, {member: pattern.format(next(numbers))})


def sealing(home: Home) -> Call:
    """The store's share of an `enforce`."""
    model = next(home.store.records(Selection(decision="allow")))
    data, detail, labels = model.read_body().data, model.read_detail(), Labels("session", "Bash")

    def seal() -> None:
        with home.writer.entry() as entry:
            entry._append("decided", data, detail, labels)

    return seal


def compare_commits(folder: Path, long: Home) -> None:
    size = len(next(long.store.records(Selection(decision="allow"))).as_line())
    read = ("Read", "file_path", "src/module_{}.py")
    shell = ("Bash", "command", "pytest -q tests/test_{}.py")
    seconds = interleaved(
        {
            "bare sign, append and sync": bare_append(folder / "bare.log", size),
            "seal alone": sealing(filled_home(folder / "seal", SHORT)),
            "enforce Read": enforcing(filled_home(folder / "read", SHORT), *read),
            "enforce Bash": enforcing(filled_home(folder / "shell", SHORT), *shell),
            "enforce Read, long ledger": enforcing(long, *read),
        },
        rounds=9,
        batch=256,  # so that each batch pays for one block of the tree and the index
    )
    for name, taken in seconds.items():
        print(f"  {name:<28} {taken * 1e6:>7,.0f} us")
    for name in ("enforce Read", "enforce Bash"):
        ratio = seconds[name] / seconds["bare sign, append and sync"]
        report(f"{name}, against the bare append", ratio, at_most=2.2)
    growth = seconds["enforce Read, long ledger"] / seconds["enforce Read"]
    report("enforce, long ledger against short", growth, at_most=1.2)


def compare_with_signet(folder: Path) -> None:
    """On new ledgers, as Signet's append slows down when the day's file grows. It does not sync."""
    if (signet := peers.library("signet_auth")) is None:
        return
    agent = signet.SigningAgent.create("bench", signet_dir=str(folder / "signet"))
    seconds = interleaved(
        {
            "Signet": lambda: agent.sign("Bash", params={"command": "pytest -q tests/test_1.py"}),
            "Gateseal": sealing(filled_home(folder / "new", 10)),
        },
        rounds=10,
        batch=30,
    )
    taken = ", ".join(f"{name} {each * 1e6:,.0f} us" for name, each in seconds.items())
    print(f"Signing one of the first 300 records: {taken}")


def readings(home: Home) -> dict[str, Call]:
    """Each search is for something early or absent, which a scan from the head would reach last."""
    note = sign_checkpoint(home)
    early = parse_time(home.store.record(SHORT // 2).read_body().time) + 1
    late = parse_time(home.store.head().read_body().time) + 1

    def log(**wanted: object) -> Call:
        selection = Selection(**wanted)
        return lambda: list(itertools.islice(home.store.records(selection, newest_first=True), 100))

    return {
        "checkpoint": lambda: sign_checkpoint(home),
        "prove": lambda: prove(home, SHORT // 2, note),
        "log": log(),
        "log --until": log(until=early),
        "log --since": log(since=late),
        "log --session": log(session="session-1"),
        "log --tool": log(tool="mcp:*"),
        "log --decision": log(decision="ask"),
    }


def compare_readings(short: Home, long: Home) -> None:
    scan = interleaved({"scan": lambda: sum(1 for _ in long.store.records())}, rounds=1)["scan"]
    print(f"One scan of the long ledger takes {scan * 1e3:,.0f} ms. Short ledger, then long:")
    on_long, slowest = readings(long), 0.0
    for name, on_short in readings(short).items():
        seconds = interleaved({"short": on_short, "long": on_long[name]}, rounds=9)
        print(f"  {name:<16} {seconds['short'] * 1e3:6.2f} ms {seconds['long'] * 1e3:6.2f} ms")
        slowest = max(slowest, seconds["long"])
    of_a_million = scan * 1_000_000 / long.store.size()
    report("the slowest, in percent of scanning a million", 100 * slowest / of_a_million, at_most=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    size = parser.parse_args().records
    with scratch_user() as folder:
        long = filled_home(folder / "long", size)
        print(f"A short ledger starts with {SHORT:,} records, and the long one with {size:,}.")
        compare_readings(filled_home(folder / "short", SHORT), long)
        compare_commits(folder, long)
        compare_with_signet(folder)


if __name__ == "__main__":
    main()
