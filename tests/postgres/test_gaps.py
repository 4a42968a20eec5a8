"""Archives and repairs, where the database is the team's and not the gate's."""

import json
import time

import psycopg
import pytest

from gateseal import Gate
from gateseal.home import Home
from gateseal.text import sha256
from support.in_process import cli
from support.ledgers import grow, new_home

__all__ = ["cli"]


def archive(cli, home):
    time.sleep(0.002)
    cli("ledger", "archive", "--before", "0s", "--out", "old.gz", "--home", home.path)


def test_a_gate_removes_only_what_a_lasting_gap_record_of_its_own_lists(team, cli):
    (home, _), (other, _) = team.add_gate("one"), team.add_gate("two")
    grow(home, 10)
    archive(cli, home)
    grow(home, 10)
    gap, size = home.store.gaps().all[0].seq, home.store.size()
    before = list(home.store.records())
    listing = '{"data":{"records":[[0,%d]]}}' % (size - 1)  # noqa: UP031
    row = {"seq": size, "time": 0, "kind": "gap", "canonical": listing, "hash": "", "signature": ""}
    changed = row | {"seq": size - 1}

    url = home.store.link.address.url
    with psycopg.connect(url, autocommit=True, options="-c search_path=gateseal") as database:
        database.execute("SELECT mend(%s, %s)", [home.ledger, psycopg.types.json.Jsonb([row])])
        for seq in (gap, size - 1, size):
            database.execute("SELECT remove(%s, %s, 0, 1000)", [home.ledger, seq])
        assert list(home.store.records())[:-1] == before
        database.execute("SELECT mend(%s, %s)", [home.ledger, psycopg.types.json.Jsonb([changed])])
        assert home.store.record(size - 1).canonical == before[-1].canonical
        for statement in (
            f"SELECT remove('{other.ledger}', 1, 0, 1)",
            f"SELECT mend('{other.ledger}', '[]')",
            "SET gateseal.removing = 'on'; DELETE FROM records",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                database.execute(statement)


@pytest.mark.parametrize(
    ("says", "why"), [({}, "archive"), ({"kind": "note"}, "repair"), ({"seq": 0}, "repair")]
)
def test_a_gate_cannot_replace_a_record_unless_every_check_will_report_a_gap(team, says, why):
    home, _ = team.add_gate("one")
    grow(home, 4)

    def put(seq, column, body):
        text = json.dumps(body)
        row = {"seq": seq, "time": 0, "kind": column, "canonical": text, "hash": sha256(text)}
        rows = psycopg.types.json.Jsonb([row | {"signature": ""}])
        database.execute("SELECT mend(%s, %s)", [home.ledger, rows])

    url, last = home.store.link.address.url, home.store.size() - 1
    with psycopg.connect(url, autocommit=True, options="-c search_path=gateseal") as database:
        gap = {"kind": "gap", "seq": last + 1, "data": {"why": why, "records": [[last, last]]}}
        for unseen in (-1, 2**62):
            with pytest.raises(psycopg.errors.RaiseException, match="no reader"):
                put(unseen, "gap", gap)
        put(last + 1, "gap", gap | says)
        database.execute("SELECT remove(%s, %s, 0, 1000)", [home.ledger, last + 1])
        put(last, "decided", {"kind": "rewritten"})
    assert not any("rewritten" in record.canonical for record in home.store.records())


def test_a_gate_cannot_refill_an_archived_place_from_an_older_snapshot(team, cli):
    home, _ = team.add_gate("one")
    grow(home, 4)
    row = {"seq": 3, "time": 0, "kind": "note", "canonical": "{}", "hash": "", "signature": ""}
    with psycopg.connect(home.store.link.address.url) as stale:
        stale.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        stale.execute("SELECT 1")
        archive(cli, home)
        with pytest.raises(psycopg.errors.SerializationFailure):
            stale.execute("SELECT gateseal.mend(%s, %s)", [home.ledger, json.dumps([row])])


def test_a_ledger_with_an_archive_moves_into_the_database(database, cli):
    archive(cli, home := new_home(600))
    grow(home, 5)
    cli("init", "--store", database.login("mover"))
    Gate().enforce("Read", {"file_path": "a"})
    cli("checkpoint")
    assert Home().is_shared and cli.json("verify")["records"] == 608


def test_a_repair_makes_the_homes_own_file_again(team, cli):
    home, _ = team.add_gate("one")
    grow(home, 10)
    home.store.close()
    home.store.path.unlink()
    done = cli.json("ledger", "repair", "--yes", "--home", home.path)
    assert (done["lost"], done["working_state"]) == ([], "none")
    Gate(home=home.path).enforce("Read", {"file_path": "a"})
    cli("verify", "--home", home.path)
