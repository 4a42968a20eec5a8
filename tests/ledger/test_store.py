"""The store refuses to be changed, and the writer refuses a store that has been."""

import random
import sqlite3
from contextlib import closing

import pytest

from gateseal import Gate
from gateseal.errors import GatesealError, HomeError
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.ledger.records import Labels
from gateseal.store.rows import BLOCK, Selection
from support.ledgers import cut, grow, insert, new_home, signed, successor, tampering, verified

pytestmark = pytest.mark.usefixtures("either_store")


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE records SET hash = '' WHERE seq = 1",
        "DELETE FROM records WHERE seq = 4",
        "DELETE FROM records",
        "REPLACE INTO records SELECT * FROM records WHERE seq = 1",
        "INSERT INTO records VALUES (9, 0, '', NULL, '', '', '')",
    ],
)
@pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)
def test_triggers_allow_nothing_but_appending(statement):
    """tests/postgres/test_roles.py has the same in PostgreSQL's dialect."""
    home = new_home(5)
    with (
        closing(sqlite3.connect(home.store.path)) as database,
        pytest.raises(sqlite3.IntegrityError),
    ):
        database.execute(statement)


def test_a_forged_head_is_never_extended_by_an_old_writer_or_a_new_one():
    gate, home = Gate(), Home()
    gate.enforce("Read", {"file_path": "a"})
    insert(home, signed(*successor(home, SigningKey.generate())))
    size = home.store.size()
    for each in (gate, Gate()):
        with pytest.raises(GatesealError, match="tampered"):
            each.enforce("Read", {"file_path": "a"})
    assert (home.store.size(), verified(home).problems[0].seq) == (size, size - 1)


def test_a_writer_notices_that_its_own_records_have_gone():
    home = new_home(5)
    cut(home, 3)
    with pytest.raises(HomeError, match="gone back"):
        grow(home, 1)


def test_a_thread_that_notes_its_head_late_is_not_taken_for_tampering(monkeypatch):
    home = new_home(2)
    writer, read_head = home.writer, home.store.head
    earlier = writer._known
    grow(home, 1)
    latest, writer._known = writer._known, earlier

    def read_head_as_the_other_thread_resumes():
        writer._known = latest
        return read_head()

    monkeypatch.setattr(home.store, "head", read_head_as_the_other_thread_resumes)
    grow(home, 1)
    assert verified(home).records == 4


def test_a_deleted_file_is_not_written_to_or_made_again(cli):
    gate, home = Gate(), Home()
    gate.enforce("Read", {"file_path": "a"})
    home.store.path.unlink()
    with pytest.raises(GatesealError, match="missing"):
        gate.enforce("Read", {"file_path": "a"})
    assert "missing" in cli("verify", expect=1).stdout
    assert not home.store.path.exists()


def test_an_emptied_ledger_fails_and_is_not_opened_afresh(cli):
    home = cut(new_home(5), 0)
    assert "empty" in cli("verify", expect=1).stdout
    with pytest.raises(HomeError, match=r"(no|0) records"):
        grow(home, 1)


def test_an_entry_that_fails_leaves_nothing():
    home = new_home(BLOCK - 1)
    with pytest.raises(ZeroDivisionError), home.writer.entry() as entry:
        entry._append("note", {}, {"a": 1})
        raise ZeroDivisionError
    grow(home, 2)
    assert verified(home).records == BLOCK + 1


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE records SET canonical = replace(canonical, 'deny', 'allow') WHERE seq = 40",
        "UPDATE records SET canonical = CAST(x'ff00' AS TEXT) WHERE seq = 40",
        "UPDATE records SET signature = x'41' WHERE seq = 40",
        "UPDATE details SET detail = '{}' WHERE seq = 40",
        "DELETE FROM details WHERE seq = 40",
        "DELETE FROM records WHERE seq = 40",
    ],
)
def test_verify_names_a_row_that_was_tampered_with(cli, statement):
    with tampering(home := new_home(60)) as database:
        if home.is_shared:  # whose columns hold nothing but text
            statement = statement.replace("x'", "'")
        database.execute(statement)
    assert [each["seq"] for each in cli.json("verify", expect=1)["problems"]] == [40]


def test_searches_find_exactly_what_a_scan_would_even_when_the_clock_jumps():
    home, chance, rows = new_home(), random.Random(1), {}
    with home.writer.entry() as entry:
        for seq in range(1, 5 * BLOCK + 20):
            entry.now = seq if chance.random() < 0.998 else chance.randrange(1500)
            session, tool = f"s{seq // 300}", "mcp:db/query" if seq % 700 == 0 else "Bash"
            decision = "ask" if seq % 611 == 0 else "allow"
            entry._append("decided", {"decision": decision}, {}, Labels(session, tool))
            rows[seq] = (entry.now, session, tool, decision)
    for _ in range(60):
        start, since = chance.randrange(1, 600), chance.randrange(1400)
        offered = {"since": since, "until": since + 200, "session": f"s{chance.randrange(5)}"}
        offered |= {"tool": "mcp:*", "decision": "ask", "end": start + chance.randrange(900)}
        wanted = Selection(start=start, **dict(chance.sample(sorted(offered.items()), 2)))
        expected = [
            seq
            for seq, (time, session, tool, decision) in rows.items()
            if start <= seq < (wanted.end or 9999)
            and (wanted.since or 0) <= time < (wanted.until or 9999)
            and wanted.session in (None, session)
            and wanted.decision in (None, decision)
            and (wanted.tool is None or tool.startswith("mcp:"))
        ]
        for order in (1, -1):
            found = home.store.records(wanted, newest_first=order == -1)
            assert [record.read_body().seq for record in found] == expected[::order]
