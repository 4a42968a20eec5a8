"""Ledgers for tests: honest ones from a real gate, and ones bent by whoever has the gate's key."""

import json
import sqlite3
from contextlib import closing, contextmanager

import pytest

from gateseal import Denied, Gate, Held
from gateseal.home import Home
from gateseal.keys import custody
from gateseal.ledger.records import Labels, Record
from gateseal.ledger.verify import verify
from gateseal.text import sha256

DATABASE = None
"""Where shared homes have their ledgers, in a test that uses `either_store`."""

RISKY = ("Bash", {"command": "git push --force origin main"})


def hold(gate, action=RISKY, **more):
    with pytest.raises(Held) as held:
        gate.enforce(*action, **more)
    return held.value.ticket


def live_a_little(approver):
    """Leaves every kind of record that tells a story, and a rotation, in the approver's home."""
    gate = Gate(home=approver.home.path)
    with gate.enforce("Bash", {"command": "echo 'caf\u00e9 \u2028 \U0001f602'"}):
        pass
    with pytest.raises(Denied):
        gate.enforce("Bash", {"command": "rm -rf ~"})
    approver.approve(hold(gate))
    approver.home.rotate_key()
    with gate.enforce(*RISKY):
        pass
    approver.reject(hold(gate), "not again")
    return approver.home


def grow(home, count, session="filler"):
    data = {"decision": "deny", "rules": []}
    with home.writer.entry() as entry:
        for number in range(count):
            entry._append("decided", data, {"n": number}, Labels(session, "Filler"))


def new_home(size=1, path=None):
    home = Home(path).ensure()
    grow(home, size - home.store.size())
    return home


def verified(home, **options):
    return verify(home.store.records(), home.first_key, local=True, **options)


def save(path, records):
    path.write_bytes(b"".join(record.as_line() for record in records))
    return path


def signed(key, canonical, detail=None):
    digest = sha256(canonical)
    return Record(canonical, digest, key.sign(f"gateseal.record/1 {digest}".encode()).hex(), detail)


def successor(home, key=None, **members):
    """The text of a record to follow the head, and the gate's real key to sign it with."""
    head = home.store.head()
    body = json.loads(head.canonical)
    body |= {"seq": body["seq"] + 1, "previous": head.hash, "detail_hash": None}
    body |= {"kind": "note", "data": {}} | members
    text = json.dumps(body, sort_keys=True, separators=(",", ":"))
    return key or custody.load_key(home.record_key_file), text


@contextmanager
def tampering(home):
    """The database, as someone who has dropped its triggers has it."""
    if home.is_shared:
        with DATABASE.as_administrator() as database:
            yield database
        return
    with closing(sqlite3.connect(home.store.path, isolation_level=None)) as database:
        # Not every build does so by default, and a repair would find the deleted rows again.
        database.execute("PRAGMA secure_delete=ON")
        for (name,) in database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            database.execute(f"DROP TRIGGER {name}")
        yield database


def insert(home, record):
    row = (home.store.size(), record.read_body().kind, record.canonical, record.hash)
    statement = "INSERT INTO records VALUES (?, 0, ?, NULL, ?, ?, ?)"
    if home.is_shared:
        statement = statement.replace("(", f"('{home.ledger}', ").replace("?", "%s")
    with tampering(home) as database:
        database.execute(statement, (*row, record.signature))


def cut(home, size):
    """Take the tail off, and return the home as a new process finds it."""
    with tampering(home) as database:
        for table in ("records", "details"):
            database.execute(f"DELETE FROM {table} WHERE seq >= {size}")
    # Whoever has the keys has the home's memory of its head too.
    home.head_file.unlink(missing_ok=True)
    if home.is_shared and size:
        home.store._remember_head(size, home.store.head())
    return Home(home.path)
