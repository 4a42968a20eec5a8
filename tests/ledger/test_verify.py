"""What `verify` says of a chain: its keys, its missing details, and runs of it checked apart."""

import pytest
from msgspec.structs import replace

from gateseal.errors import InputError, VerificationError
from gateseal.keys import SigningKey
from gateseal.ledger.anchors import Anchors
from gateseal.ledger.lineage import Lineage
from gateseal.ledger.runs import as_run
from gateseal.ledger.spans import spans_of
from gateseal.ledger.story import Story
from gateseal.ledger.verify import LedgerVerification, verify
from support.chains import Chain, fails

UNANCHORED = "that its tail was not cut off. That takes a checkpoint kept elsewhere."


def test_a_plain_ledger_is_reported_in_full():
    chain = Chain(3)
    assert chain.verify() == LedgerVerification(
        ok=True,
        records=3,
        size=3,
        ledger="ledger",
        key=chain.first_key.did,
        current_key=chain.first_key.did,
        head=chain.records[-1].hash,
        notes=["Released by a signed grant: 0 actions"],
        not_proved=[UNANCHORED],
    )


def test_a_quick_check_says_what_it_left_out():
    result = Chain(3).verify(quick=True)
    assert (result.ok, result.quick, result.notes) == (True, True, [])
    assert "Leave out --quick" in result.not_proved[-1]


def test_a_broken_ledger_is_given_no_figures_that_could_reassure():
    chain = Chain(3)
    chain.rotate()
    chain.seal("note", ledger="another")
    result = chain.verify()
    assert fails(result, 4, "another ledger")
    assert (result.current_key, result.rotations) == (None, 0)
    assert result.notes == result.not_proved == []


def test_a_ledger_with_no_readable_first_record_fails():
    def unreadable():
        raise InputError("too long")
        yield

    key = SigningKey.generate().public
    assert fails(verify([], key), None, "empty")
    assert fails(verify(unreadable(), key), 0, "too long")


@pytest.mark.parametrize(("over", "parsed"), [(0, [0, 1]), (1, [0])])
def test_a_large_detail_is_parsed_only_once_its_signature_is_known_to_be_good(
    monkeypatch, over, parsed
):
    chain, followed = Chain(2), []
    forged = chain.records[1] = replace(chain.records[1], signature="00" * 64)
    monkeypatch.setattr("gateseal.ledger.verify._LARGE_DETAIL", len(forged.detail) - over)
    monkeypatch.setattr(Story, "follow", lambda _, __, body: followed.append(body.seq))
    assert fails(chain.verify(), 1, "signature") and followed == parsed


# Keys


def test_a_ledger_starts_with_its_opening_by_the_trusted_key():
    chain, stranger = Chain(2), SigningKey.generate().public
    assert fails(verify(chain.records[1:], chain.first_key), 0, "record 1 is in its place")
    assert fails(verify(chain.records, stranger), 0, "not by the trusted key")
    assert fails(verify(Chain(2, key=stranger.did).records, stranger, quick=True), 0, "signature")
    assert fails(Chain(ledger="a/b").verify(), 0, "id is malformed")
    chain.seal("opened", chain.records[0].read_body().data)
    assert fails(chain.verify(), 2, "only once")


@pytest.mark.parametrize("key", [None, 1, "did:key:z", SigningKey(bytes(32)).public.hex])
def test_a_key_is_written_only_as_a_did(key):
    assert fails(Chain(checkpoint_key=key).verify(), 0, "not an Ed25519 did:key")


def test_each_key_signs_only_the_records_of_its_own_time():
    chain = Chain(2)
    for _ in range(3):
        chain.rotate()
        chain.grow(1)
    result, current = chain.verify(), chain.key.public.did
    assert (result.ok, result.rotations, result.current_key) == (True, 3, current)
    assert f"Key changed 3 times, to {current}" in result.notes

    lineage = Lineage.opened_by(chain.records[0], chain.first_key)
    assert lineage.last_change == 0
    for seq in (2, 4, 6):
        lineage = lineage.rotated_by(chain.records[seq])
        assert lineage.last_change == seq
    assert [lineage.open(record).seq for record in chain.records] == list(range(8))
    for members, words in (({"seq": 3}, "signature"), ({"ledger": "another"}, "another ledger")):
        with pytest.raises(VerificationError, match=words):
            lineage.open(chain.records[chain.seal("note", **members)])


def test_a_key_changes_only_by_a_later_rotation_to_a_new_key():
    chain = Chain()
    new = {"key": SigningKey.generate().public.did}
    lineage = Lineage.opened_by(chain.records[0], chain.first_key)
    for seq, words in (
        (chain.seal("note", new), "not the next change"),
        (chain.seal("rotated", new, seq=0), "not the next change"),
        (chain.seal("rotated", {"key": chain.first_key.did}), "used before"),
    ):
        with pytest.raises(VerificationError, match=words):
            lineage.rotated_by(chain.records[seq])


# Details that are gone


def test_neighbouring_records_make_one_span():
    assert spans_of([0, 1, 2, 4, 6, 7, 8, 10]) == [(0, 2), (4, 4), (6, 8), (10, 10)]


def test_a_missing_detail_is_erased_only_if_a_record_lists_it():
    chain = Chain(10)
    chain.withhold(1, 2, 3, 4, 6, 8)
    chain.seal("erased", {"records": [[0, 0], [2, 3], [6, 7]]})
    chain.seal("erased", {"records": [[3, 3], [9, 10]]})
    result = chain.verify()
    assert (result.ok, result.details_erased, result.details_withheld) == (True, 3, 3)
    assert result.notes[1:] == ["Erased: 3 details", "Withheld: 3 details"]
    assert result.not_proved == [UNANCHORED]


@pytest.mark.parametrize("quick", [False, True])
def test_a_store_may_withhold_nothing(quick):
    chain = Chain(6)
    chain.withhold(2, 3, 4)
    chain.seal("erased", {"records": [[2, 2]]})
    result = chain.verify(local=True, quick=quick)
    assert fails(result, 3, "no record says it was erased")
    assert (result.records, result.current_key) == (3, None)
    chain.seal("erased", {"records": [[3, 4]]})
    assert chain.verify(local=True, quick=quick).ok


@pytest.mark.parametrize("spans", [[[1, 3]], [[2, 1]], [[1, 2], [2, 2]], [[-1, 1]], [1], None])
def test_an_erased_record_lists_only_earlier_records_in_order(spans):
    chain = Chain(3)
    chain.seal("erased", {"records": spans})
    assert fails(chain.verify(), 3, "record")


# Runs


def in_runs(chain, start, end):
    records = chain.records
    return [*records[:start], as_run(iter(records[start:end])), *records[end:]]


@pytest.mark.parametrize("end", [3, 6, 8])
def test_a_run_stands_in_for_its_records_in_a_quick_check(end):
    chain = Chain(4)
    chain.seal("note")
    chain.grow(3)
    chain.withhold(2, 5)
    for local in (False, True):
        shared = verify(in_runs(chain, 2, end), chain.first_key, quick=True, local=local)
        assert shared == chain.verify(quick=True, local=local)


def test_a_run_at_the_head_has_its_signature_checked():
    chain = Chain(4)
    chain.records[3] = replace(chain.records[3], signature="00" * 64)
    assert fails(verify(in_runs(chain, 1, 4), chain.first_key, quick=True), 3, "signature")


@pytest.mark.parametrize(
    "members",
    [{"kind": kind} for kind in ("opened", "rotated", "erased")]
    + [{"ledger": "another"}, {"seq": 9}, {"previous": None}],
    ids=str,
)
def test_records_that_need_a_closer_look_make_no_run(members):
    chain = Chain(3)
    chain.seal(**{"kind": "note"} | members)
    assert as_run(iter(chain.records[1:])) is None
    assert as_run(iter([])) is None


def test_a_run_neither_opens_a_ledger_nor_comes_from_another():
    chain = Chain()
    chain.seal("note", ledger="another")
    opened, run = in_runs(chain, 1, 2)
    assert fails(verify([run], chain.first_key, quick=True), 0, "not an `opened` record")
    assert fails(verify([opened, run], chain.first_key, quick=True), 1, "another ledger")


def test_a_run_is_never_taken_where_every_record_is_needed(tmp_path):
    chain = Chain(3)
    (tmp_path / "kept").write_text(str(chain.checkpoint()), "utf-8")
    for options in ({}, {"quick": True, "anchors": Anchors([tmp_path / "kept"])}):
        with pytest.raises(ValueError, match="needs every record"):
            verify(in_runs(chain, 1, 3), chain.first_key, **options)
