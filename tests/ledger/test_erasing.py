"""Erasing leaves a valid ledger, and nothing of what was erased."""

import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from gateseal import Gate
from gateseal.action import Action
from gateseal.clock import DAY
from gateseal.gate import Caller, Delivery, Gatekeeper
from gateseal.ledger.records import Labels
from gateseal.store.rows import BLOCK, Selection
from support import Cli, forks
from support.ledgers import grow, hold, new_home, tampering, verified

pytestmark = pytest.mark.usefixtures("either_store")

MARK = "zq7marker"
BYSTANDER = """
from gateseal import Gate
gate = Gate()
for _ in range(2):
    gate.enforce("Read", {"file_path": "bystander"})
    print(flush=True)
    input()
"""


def traces(home):
    """Read by another process: closing the database's file in this one would drop its locks."""
    found = subprocess.run(["grep", "-rla", MARK, home.path], capture_output=True, text=True)
    return found.stdout.split()


def test_a_session_leaves_no_trace_while_another_process_has_the_database_open(
    cli, approver, project
):
    home, chance = approver.home, random.Random(1)
    home.policy_file.write_text(
        'extends = "coding"\n[rules.few]\ndecision = "allow"\nwhen = { tool = "Read" }\n'
        'limit = "50/session"\n'
    )
    (project / MARK).mkdir()
    gate, where = Gate(), {"session": f"session-{MARK}", "cwd": project / MARK}
    push = ("Bash", {"command": f"git push --force {MARK}"})
    with forks.popen(
        [sys.executable, "-c", BYSTANDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as bystander:
        bystander.stdout.readline()
        with pytest.raises(ValueError), gate.enforce("Read", {"file_path": MARK}, **where):
            raise ValueError(MARK)
        approver.approve(hold(gate, push, **where))
        gate.enforce(*push, **where)
        approver.reject(hold(gate, push, **where), MARK)
        hold(gate, ("Bash", {"command": f"git push --force {MARK} again"}), **where)
        refused = Action(
            tool="Read", input={"file_path": f"~/.ssh/{MARK}"}, cwd="/", session=where["session"]
        )
        assert MARK in Gatekeeper(home).admit(refused, Caller(delivery=Delivery("once"))).message
        with home.writer.entry() as entry:
            for _ in range(3 * BLOCK):
                word = chance.choice([MARK, "kept"])
                labels = Labels(f"session-{word}", f"tool-{word}-{chance.randrange(99)}")
                entry._append("note", {}, {"text": word * chance.randrange(1, 900)}, labels)
        kept = list(home.store.records(Selection(session="session-kept")))
        assert traces(home)

        erased = cli.json("erase", "--session", where["session"])["erased"]
        assert traces(home) == []
        bystander.communicate(b"\n\n")
    assert bystander.returncode == 0
    result = cli.json("verify")
    assert (result["details_erased"], result["released_by_grant"]) == (erased, 1)
    assert list(home.store.records(Selection(session="session-kept"))) == kept
    assert approver.desk.pending() == []


def test_erasing_by_record_is_sealed_and_keeps_checkpoints_and_exports_valid(cli):
    home = new_home(12)
    cli("checkpoint", "--out", "kept")
    assert cli.json("erase", 3, "5-7", "--dry-run")["records"] == [[3, 3], [5, 7]]
    assert home.store.size() == 12
    cli("erase", 3, "5-7", 6, "--reason", "asked to")
    *records, erased = cli.records()
    assert [record["seq"] for record in records if record["detail"] is None] == [0, 3, 5, 6, 7]
    assert erased["data"] == {"by": "record", "records": [[3, 3], [5, 7]]}
    assert "asked to" in cli("log").stdout
    assert cli.json("erase", 3)["erased"] == 0 and home.store.size() == 13

    cli("export", "--no-details", "--out", "bare")
    result = cli.json("verify", "bare", "--key", home.first_key.did, "--checkpoint", "kept")
    assert (result["details_erased"], result["details_withheld"], result["anchored"]) == (4, 8, 12)


def test_erasing_by_age_spares_newer_records_and_what_is_still_in_force(cli):
    home = new_home()
    with home.writer.entry() as entry:
        entry.now -= 100 * DAY
        entry._append("policy", {"hash": ""}, {"text": "in force"})
        old = entry._append("note", {}, {"text": "old"})
    grow(home, 2)
    assert cli.json("erase", "--before", "90d")["records"] == [[old, old]]


def test_a_scattered_erasure_is_sealed_in_records_of_bounded_size(cli, monkeypatch):
    monkeypatch.setattr("gateseal.evidence.erasure._SPANS_IN_A_RECORD", 10)
    home = new_home()
    with home.writer.entry() as entry:
        for number in range(30):
            entry._append("note", {}, {}, Labels(f"s{number % 2}"))
    cli("erase", "--session", "s0")
    assert (home.store.size(), verified(home).details_erased) == (33, 15)


def test_an_erasure_does_not_excuse_a_detail_that_went_some_other_way(cli):
    home = new_home(9)
    with tampering(home) as database:
        database.execute("DELETE FROM details WHERE seq = 4")
    cli("erase", "1-8")
    assert verified(home).problems[0].seq == 4


@pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)
def test_a_reader_that_pins_the_wal_is_reported_and_a_second_run_finishes():
    cli, home = Cli(), new_home(3)  # this process has to keep the database open meanwhile
    grow(home, 1, session=MARK)
    with closing(sqlite3.connect(home.store.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM details").fetchall()
        assert "may linger" in cli("erase", 3, expect=2).stderr
    assert traces(home)
    cli("erase", 3)
    assert traces(home) == []


@pytest.mark.parametrize(
    "arguments",
    [[], ["9"], ["2-1"], ["x"], ["1", "--session", "s"], ["--session", ""], ["--before", "soon"]],
)
def test_an_unclear_request_erases_nothing(cli, arguments):
    home = new_home(3)
    cli("erase", *arguments, expect=2)
    assert home.store.size() == 3
