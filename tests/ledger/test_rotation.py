"""Changing the record key."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from gateseal import Gate
from gateseal.errors import HomeError
from gateseal.home import Home
from gateseal.keys import custody
from support import forks
from support.ledgers import RISKY, cut, grow, hold, insert, new_home, signed, successor, verified

pytestmark = pytest.mark.usefixtures("either_store")

# Rotates, and dies without a word at the Nth call that changes a file or ends a transaction.
CRASHING = """
import os, sys
from gateseal.home import Home
from gateseal.store.connection import Connection

steps = int(sys.argv[1])

def counted(function, counts=lambda *arguments: True):
    def call(*arguments, **options):
        global steps
        if counts(*arguments) and (steps := steps - 1) < 0:
            os._exit(9)
        return function(*arguments, **options)
    return call

os.replace, os.unlink, os.fsync = map(counted, (os.replace, os.unlink, os.fsync))
Connection.query = counted(Connection.query, lambda _, statement, *__: statement == "COMMIT")
Home().rotate_key()
"""


def test_a_running_gate_follows_a_rotation_and_the_first_key_still_verifies(cli, approver):
    gate, before = Gate(), cli.json("key", "show")
    approver.approve(hold(gate))
    old_seed = custody.read_key_file(approver.home.record_key_file).seed
    cli("key", "rotate")
    after = cli.json("key", "rotate")
    gate.enforce(*RISKY)

    result = cli.json("verify", "--key", before["did"])
    assert (result["rotations"], result["released_by_grant"]) == (2, 1)
    assert result["current_key"] == after["current"]["did"] != before["did"] == after["did"]
    assert not any(old_seed in file.read_text() for file in approver.home.path.glob("keys/*.json"))
    assert "first key" in cli("verify", "--key", result["current_key"], expect=1).stdout


def test_the_old_key_signs_nothing_more():
    home = new_home(3)
    old = custody.load_key(home.record_key_file)
    home.rotate_key()
    insert(home, signed(*successor(home, old)))
    assert verified(home).problems[0].seq == 4
    with pytest.raises(HomeError, match="tampered"):
        grow(Home(), 1)


def test_a_ledger_put_back_to_before_a_rotation_is_not_continued():
    home = new_home(3)
    home.rotate_key()
    with pytest.raises(HomeError, match="current key"):
        grow(cut(home, 3), 1)


def test_a_retired_key_cannot_be_brought_back():
    home = new_home()
    home.rotate_key()
    insert(home, signed(*successor(home, kind="rotated", data={"key": home.first_key.did})))
    assert "used before" in verified(home).problems[0].reason


@pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)
def test_a_key_in_the_keyring_is_replaced_there(monkeypatch):
    seeds = {}
    keyring = SimpleNamespace(
        set_password=lambda _, did, seed: seeds.update({did: seed}),
        get_password=lambda _, did: seeds.get(did),
        delete_password=lambda _, did: seeds.pop(did),
    )
    monkeypatch.setattr(custody, "_system_keyring", lambda: nullcontext(keyring))
    home = Home().ensure("keyring")
    new = home.rotate_key()
    grow(Home(), 1)
    assert new.did in seeds and home.first_key.did not in seeds
    assert custody.read_key_file(home.record_key_file).seed is None and verified(home).ok


def test_a_crash_at_any_step_leaves_a_ledger_that_works():
    home, crashes = new_home(), 0
    while forks.run([sys.executable, "-c", CRASHING, str(crashes)]).returncode == 9:
        crashes += 1
        grow(home if crashes % 2 else Home(), 1)
        result = verified(home)
        assert result.ok and result.current_key == custody.read_key_file(home.record_key_file).did
    assert crashes >= 6 and 1 < verified(home).rotations < crashes
    assert {file.name for file in home.path.glob("keys/[!.]*")} - {"database.url"} == {
        "record.json",
        "checkpoint.json",
    }
