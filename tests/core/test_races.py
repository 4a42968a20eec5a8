"""Real processes, racing and dying."""

import random
import subprocess
import sys

import pytest

from gateseal import Gate, Held
from support import forks

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_store")]

WRITER = """
import sys
from gateseal import Gate
gate = Gate()
for number in range(200):
    permit = gate.enforce("count", {"writer": sys.argv[1], "number": number})
    print(permit.seq, number, flush=True)
"""
RACER = """
import sys
from gateseal import Gate, GatesealError
gate = Gate()
print("ready", flush=True)
sys.stdin.read()
try:
    print(gate.enforce("deploy").decision)
except GatesealError as error:
    print(type(error).__name__)
"""


def start(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return forks.popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def race(count):
    racers = [start(RACER) for _ in range(count)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * count
    for racer in racers:
        racer.stdin.close()
    answers = sorted(racer.stdout.read().strip() for racer in racers)
    assert [racer.wait() for racer in racers] == [0] * count
    return answers


def test_every_acknowledged_record_survives_sigkill_in_one_chain(cli):
    """The eight also race to make the home."""
    chance = random.Random(7)
    writers = [start(WRITER, number) for number in range(8)]
    heard = [[] for _ in writers]
    for writer, lines in list(zip(writers, heard, strict=True))[:3]:
        lines += [writer.stdout.readline() for _ in range(chance.randint(5, 60))]
        writer.kill()
    for writer, lines in zip(writers, heard, strict=True):
        lines += writer.communicate()[0].splitlines(keepends=True)

    assert [len(lines) for lines in heard[3:]] == [200] * 5
    records = cli.records()
    for writer, lines in enumerate(heard):
        for seq, number in (map(int, line.split()) for line in lines if line.endswith("\n")):
            sealed = records[seq]["detail"]["action"]["input"]
            assert sealed == {"writer": str(writer), "number": number}
    assert cli.json("verify")["records"] == len(records)


def test_of_sixteen_racers_for_one_grant_exactly_one_wins(approver, cli):
    approver.home.policy_file.write_text('default = "ask"')
    with pytest.raises(Held):
        Gate().enforce("deploy")
    approver.approve()

    assert race(16) == ["Held"] * 15 + ["allow"]
    assert len(approver.desk.pending()) == 1
    assert cli.json("verify")["released_by_grant"] == 1


def test_racers_never_exceed_a_limit(approver, cli):
    approver.home.policy_file.write_text('[rules.few]\ndecision = "allow"\nlimit = "3/day"')

    assert race(8) == ["Denied"] * 5 + ["allow"] * 3
    assert len(cli("log", "--decision", "allow", "--json").stdout.splitlines()) == 3
