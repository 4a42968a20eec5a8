"""The store is damaged in each way, at seeded places, while two gates write to it."""

import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from gateseal.ledger.spans import holds, merged
from support import Cli, forks
from support.ledgers import new_home

SEEDS = range(int(os.environ.get("FAULT_SEEDS", "1")))
WRITER = """
import itertools, os, sys, time
from gateseal import Gate, GatesealError
gate = Gate()
acknowledged = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND)
for call in itertools.count():
    name = f"{sys.argv[1]}-{call}"
    try:
        seq = gate.enforce("Read", {"file_path": name}).seq
        os.write(acknowledged, f"{seq} {name}\\n".encode())
    except GatesealError:
        time.sleep(0.05)
    time.sleep(0.01)
"""


def overwrite(file, chance, fill):
    with suppress(FileNotFoundError), open(file, "r+b") as stream:
        size = os.fstat(stream.fileno()).st_size
        for _ in range(chance.randint(1, 4)):
            stream.seek(chance.randrange(size + 1) // 512 * 512)
            stream.write(fill(min(chance.choice([512, 4096, 40_000]), size - stream.tell())))


def truncate(file, chance):
    os.truncate(file, chance.randrange(os.path.getsize(file) + 1))


def delete(*files):
    for file in files:
        Path(file).unlink(missing_ok=True)


DAMAGE = {
    "deleted": lambda file, _: delete(file),
    "deleted with its log": lambda file, _: delete(file, f"{file}-wal", f"{file}-shm"),
    "truncated": truncate,
    "partly zeroed": lambda file, chance: overwrite(file, chance, bytes),
    "partly garbled": lambda file, chance: overwrite(file, chance, chance.randbytes),
    "log deleted": lambda file, _: delete(f"{file}-wal", f"{file}-shm"),
    "log truncated": lambda file, chance: truncate(f"{file}-wal", chance),
    "log partly zeroed": lambda file, chance: overwrite(f"{file}-wal", chance, bytes),
}


def wait_for_more_calls(logs, count):
    wanted, deadline = [len(log.read_text().splitlines()) + count for log in logs], time.time() + 60
    while any(len(log.read_text().splitlines()) < n for log, n in zip(logs, wanted, strict=True)):
        assert time.time() < deadline, "a gate is blocked"
        time.sleep(0.02)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_every_acknowledged_record_is_present_or_in_a_reported_gap(damage, seed):
    cli, chance = Cli(), random.Random(f"{damage} {seed}")
    (store := new_home(chance.randint(200, 600)).store).close()
    command = ["ledger", "repair", "--yes"]
    logs = [Path("one"), Path("two")]
    with ExitStack() as running:
        for log in logs:
            log.touch()
            writer = forks.popen([sys.executable, "-c", WRITER, log.name], stdin=subprocess.DEVNULL)
            running.callback(writer.wait)
            running.callback(writer.kill)
        wait_for_more_calls(logs, 3)
        if chance.random() < 0.5:
            cli("ledger", "backup", "backup")
            command = ["ledger", "restore", "backup", "--yes"]
        wait_for_more_calls(logs, chance.randint(1, 15))

        DAMAGE[damage](store.path, chance)
        time.sleep(chance.uniform(0, 0.1))
        cli(*command)

        wait_for_more_calls(logs, 3)
    # Damage to a log may show only once every process that had it open is dead.
    cli("ledger", "repair", "--yes")

    gaps = cli.json("verify")["gaps"]
    reported = merged(tuple(span) for gap in gaps for span in gap["records"] + gap["details"])
    present = {
        each["seq"]: each["detail"]["action"]["input"].get("file_path")
        for each in cli.records()
        if "action" in (each["detail"] or {})
    }
    for seq, name in (line.split() for log in logs for line in log.read_text().splitlines()):
        assert present.get(int(seq)) == name or holds(reported, int(seq)), (seq, name)
