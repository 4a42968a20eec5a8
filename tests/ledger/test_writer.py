"""The writer: what it checks before it extends a ledger, and what it keeps up as it goes."""

import msgspec
import pytest
from msgspec.structs import replace

from gateseal.errors import GatesealError, HomeError
from gateseal.gate import Gatekeeper
from gateseal.home import Home
from gateseal.keys import SigningKey, custody
from gateseal.ledger import kinds
from gateseal.ledger.records import Labels
from gateseal.store import writer
from gateseal.store.rows import BLOCK
from gateseal.store.tickets import Ticket
from support.ledgers import cut, grow, new_home, signed, successor, tampering, verified

TICKET = Ticket(
    id="t", identity="i", ledger="l", proposal_hash="p", masked_hash="m", held=1, created=0,
    expires=1 << 60, labels=Labels(), summary="", rules=(), exception=None, grant_seconds=1,
    budget=1,
)  # fmt: skip


def counting(monkeypatch, owner, name):
    """The arguments of each call from now on."""
    calls, original = [], getattr(owner, name)

    def call(*arguments, **options):
        calls.append(arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, call)
    return calls


def test_a_new_ledger_has_a_random_id_and_names_both_keys():
    home = new_home()
    checkpoint_key = custody.read_key_file(home.checkpoint_key_file).did
    opened = home.store.record(0).read_body()
    assert len(bytes.fromhex(opened.ledger)) == 16
    assert opened.data == {"key": home.first_key.did, "checkpoint_key": checkpoint_key}


def test_writers_take_turns_and_check_only_a_head_that_is_not_their_own(monkeypatch):
    ours, theirs = new_home(2), Home()
    checked = counting(monkeypatch, ours.writer, "open")
    loaded = counting(monkeypatch, ours.writer, "_load_key")
    for home in (ours, ours, theirs, ours, ours):
        grow(home, 1)
    assert [record.read_body().seq for [record] in checked] == [4] and loaded == []
    assert verified(ours).records == 7


def test_a_writer_notices_that_its_last_record_was_written_over_by_a_longer_chain():
    ours = new_home(2)
    grow(ours, 2)
    cut(ours, 3)
    with Home().writer.entry() as entry:
        for _ in range(3):
            entry._append("note", {})
    with pytest.raises(HomeError, match="no longer holds record 3 as"):
        grow(ours, 1)


def test_a_change_of_key_is_checked_once_and_then_followed_by_every_writer(monkeypatch):
    ours, theirs = new_home(2), Home()
    grow(theirs, 1)
    ours.rotate_key()
    for home in (ours, theirs):
        grow(home, 1)
    assert verified(ours).records == 6
    checked = counting(monkeypatch, writer.Lineage, "rotated_by")
    assert theirs.writer.lineage().rotations == (3,) and checked == []


def test_a_key_can_be_changed_twice_in_one_entry():
    home, last = new_home(), SigningKey.generate()
    with home.writer.entry() as entry:
        entry.hand_over(SigningKey.generate())
        entry.hand_over(last)
        entry._append("note", {})
    assert verified(home).current_key == home.writer.lineage().current.did == last.public.did


@pytest.mark.parametrize("either_store", ["postgres"], indirect=True)
def test_open_tickets_are_signed_again_with_a_new_key(monkeypatch, either_store):
    home = new_home()
    published = counting(monkeypatch, home.store, "publish")
    with home.writer.entry() as entry:
        entry.put_ticket(TICKET, "the proposal")
    new = home.rotate_key()
    (first, proposal), (again, _) = published
    assert first.open(home.first_key) == again.open(new) == home.store.ticket("t", 0) == TICKET
    assert proposal == home.store.proposal("t") == "the proposal"


def test_a_head_that_was_swapped_for_another_good_one_is_refused():
    home = new_home(3)
    grow(cut(home, 2), 1)
    with pytest.raises(HomeError, match="gone back to record 2"):
        grow(home, 1)


def test_a_ledger_without_its_first_record_or_of_another_home_is_refused():
    home = new_home(2)
    with pytest.raises(HomeError, match="another home's"):
        writer.Writer(home.store, "another", home.first_key, None).lineage()
    with tampering(home) as database:
        database.execute("DELETE FROM records WHERE seq = 0")
    with pytest.raises(HomeError, match="no first record"):
        grow(Home(), 1)
    with pytest.raises(HomeError, match="no records"):
        grow(cut(home, 0), 1)


def test_a_stored_record_is_relied_on_only_with_its_signature():
    home = new_home(2)
    assert home.writer.open(home.store.record(1)).seq == 1
    with pytest.raises(HomeError, match="tampered"):
        home.writer.open(signed(*successor(home, SigningKey.generate())))


def test_earlier_records_are_vouched_for_by_the_links_from_the_head(monkeypatch):
    home = new_home(5)
    with tampering(home) as database:
        database.execute("UPDATE records SET canonical = canonical || ' ' WHERE seq = 1")
        database.execute("UPDATE details SET detail = CAST(x'ff' AS TEXT)")  # these are not read
    with home.writer.entry() as entry:
        assert [body.seq for body in entry.since(2)] == [4, 3, 2]
        with pytest.raises(HomeError, match="does not match the link"):
            list(entry.since(1))
        with pytest.raises(HomeError, match="tampered"):
            entry.root()


def test_the_tree_is_stored_as_each_block_fills_and_at_no_other_time(monkeypatch):
    home = new_home()
    grown = counting(monkeypatch, writer.Tree, "grow")
    grow(home, BLOCK + 1)
    assert [size for _, _, size, *_ in grown] == [BLOCK]


def test_a_new_key_vouches_for_the_stored_tree_so_that_it_is_not_hashed_again():
    home = new_home(BLOCK + 1)
    home.rotate_key()
    with tampering(home) as database:
        database.execute("DELETE FROM records WHERE seq = 1")
    with home.writer.entry() as entry:
        assert len(entry.root()) == 32


def test_what_has_expired_is_swept_away_now_and_then(monkeypatch):
    home = new_home()
    monkeypatch.setattr(writer, "_SWEEP_EVERY", 3)
    with home.writer.entry() as entry:
        entry.put_ticket(replace(TICKET, expires=1))
        kept = []
        for _ in range(3):
            entry._append("note", {})
            kept.append(home.store.ticket("t", 0) is not None)
    assert kept == [True, True, False]


@pytest.mark.parametrize(
    "data",
    [
        kinds.Finished(decided=0, outcome="succeeded"),
        kinds.Finished(decided=99, outcome="succeeded"),
        kinds.Finished(decided=True, outcome="succeeded"),
        kinds.Ungated(outcome="fine"),
        kinds.Erased(by="record", records=[(0, 99)]),
        kinds.Opened(key="", checkpoint_key=""),
        kinds.Rotated(key=""),
    ],
)
def test_a_record_that_would_spoil_the_ledger_is_not_taken(data):
    home = new_home(3)
    refusals = (GatesealError, TypeError, msgspec.ValidationError)
    with pytest.raises(refusals), home.writer.entry() as entry:
        entry.seal(data)

    assert home.store.size() == 3 and verified(home).ok


def test_a_release_that_was_rolled_back_has_no_outcome():
    home, release = new_home(), kinds.Allowed(rules=[], policy=None)
    with pytest.raises(KeyError), home.writer.entry() as entry:
        entry.seal(kinds.Finished(decided=entry.seal(release), outcome="failed"))
        raise KeyError

    assert home.writer.release_at(1) is None


def test_a_bundled_agent_can_seal_no_decision():
    keeper = Gatekeeper(new_home())
    with pytest.raises(TypeError, match="only the gate"), keeper.journal() as journal:
        journal.seal(kinds.Allowed(rules=[], policy=None), {})
