"""The walker that every format shares, and the processes that check its signatures."""

import io
import marshal
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace
from nacl.exceptions import BadSignatureError

from gateseal.errors import InputError
from gateseal.keys import SigningKey
from gateseal.ledger import signature_helper, signatures
from gateseal.ledger.chain import Link, Problem, Verification, walk
from support.chains import fails

KEY = SigningKey.generate()
GOOD = (KEY.public, b"message", KEY.sign(b"message"))
BAD = (KEY.public, b"another", GOOD[2])


def links(count, bad=(), first=0, genesis=None):
    for seq in range(first, first + count):
        previous = genesis if seq == first else f"h{seq - 1}"
        yield Link(seq, f"h{seq}", previous, BAD if seq in bad else GOOD)


def walked(links, quick=False, **options):
    return walk(links, Verification(format="any", quick=quick), **options)


def test_a_whole_chain_gives_its_length_and_head():
    result = walked(links(3))
    assert (result.ok, result.records, result.head, result.problems) == (True, 3, "h2", [])


def test_a_chain_may_start_anywhere_that_the_format_says():
    start = {"first_seq": 5, "genesis": "root"}
    assert walked(links(3, first=5, genesis="root"), **start).records == 3
    assert walked(links(3, bad=[7], first=5, genesis="root"), **start).records == 2
    assert fails(walked(links(3, first=5), **start), 5, "does not link")
    assert fails(walked(links(3, genesis="root"), **start), 5, "record 0 is in its place")


def test_an_empty_chain_fails():
    assert fails(walked([]), None, "empty")


def test_an_expected_head_must_be_the_last():
    assert walked(links(3), expected_head="h2").ok
    assert fails(walked(links(3), expected_head="h1"), None, "its head is h2")


@pytest.mark.parametrize("quick", [False, True])
def test_a_format_without_signatures_is_walked_by_its_links(quick):
    assert walked((replace(link, signature=None) for link in links(3)), quick).ok


def test_a_quick_walk_checks_the_signature_of_the_head_alone():
    assert walked(links(3, bad=[0, 1]), quick=True).ok
    assert fails(walked(links(3, bad=[2]), quick=True), 2, "signature")


@pytest.mark.parametrize(("bad", "seq", "words"), [([], 3, "too long"), ([1], 1, "signature")])
def test_a_record_that_cannot_be_read_is_named_unless_an_earlier_one_is_forged(bad, seq, words):
    def reading():
        yield from links(3, bad)
        raise InputError("too long")

    result = walked(reading())
    assert fails(result, seq, words) and (result.records, result.head) == (seq, None)


class Helpers:
    """Makes a chain of more than four records a long one, and notes who checks what."""

    def __init__(self, monkeypatch):
        self.started, self.checked_here = [], []
        start, check = subprocess.Popen, signatures._check_here

        def starting(*arguments, **options):
            self.started.append(start(*arguments, **options))
            return self.started[-1]

        def checking(batch):
            self.checked_here += [seq for seq, _ in batch]
            check(batch)

        monkeypatch.setattr(subprocess, "Popen", starting)
        monkeypatch.setattr(signatures, "_check_here", checking)
        monkeypatch.setattr(signatures, "usable_cores", lambda: 2)
        for name, value in {"_BATCH": 2, "_CHECKED_ALONE": 4, "_BATCHES_AHEAD": 2}.items():
            monkeypatch.setattr(signatures, name, value)


@pytest.fixture
def helpers(monkeypatch):
    return Helpers(monkeypatch)


@pytest.mark.parametrize(
    ("count", "cores", "started"), [(5, 2, 0), (6, 1, 0), (6, 2, 2), (6, 64, 4)]
)
def test_only_a_long_chain_on_several_cores_gets_helpers(
    helpers, monkeypatch, count, cores, started
):
    monkeypatch.setattr(signatures, "usable_cores", lambda: cores)
    assert walked(links(count)).ok
    assert len(helpers.started) == started
    assert all(process.returncode is not None for process in helpers.started)


def test_what_a_helper_found_good_is_not_checked_again(helpers):
    assert walked(links(21)).ok
    assert (helpers.checked_here, len(helpers.started)) == ([0, 1, 2, 3, 20], 2)


@pytest.mark.parametrize("bad", [[3], [4], [6, 8, 10], [19], [20]])
def test_the_first_bad_signature_is_named_whoever_checked_it(helpers, bad):
    assert fails(walked(links(21, bad)), bad[0], "signature")


def test_the_reader_runs_only_a_few_batches_ahead_of_the_helpers(helpers):
    reading = links(100, bad=[4])
    walked(reading)
    assert next(reading).seq == 4 + 2 * (2 * 2 + 1)


def test_a_signature_cannot_borrow_bytes_from_its_message(helpers):
    key, message, signature = GOOD
    shifted = Link(5, "h5", "h4", (key, message[1:], signature + message[:1]))
    assert fails(walked([*links(5), shifted]), 5, "signature")


@pytest.mark.parametrize("python", ["false", "/nowhere"])
def test_helpers_that_die_or_never_start_change_no_verdict(helpers, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    assert walked(links(20)).ok
    assert fails(walked(links(20, bad=[15])), 15, "signature")


def test_only_the_cores_that_this_process_may_use_are_counted(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0: {0, 1, 2}}[pid], raising=False)
    for platform, present, usable in (("linux", 8, 3), ("darwin", 8, 8), ("darwin", None, 1)):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", platform)
            patch.setattr(os, "cpu_count", lambda present=present: present)
            assert signatures.usable_cores() == usable


def test_a_helper_says_yes_to_each_good_batch_and_ends_at_a_bad_one(monkeypatch, tmp_path):
    batches = [
        marshal.dumps([(signature + message, key.raw) for key, message, signature in batch])
        for batch in ([GOOD], [GOOD, GOOD], [GOOD, BAD], [GOOD])
    ]
    requests = b"".join(len(batch).to_bytes(8) + batch for batch in batches)
    with (tmp_path / "replies").open("w") as replies, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(requests)))
        patch.setattr(sys, "stdout", replies)
        with pytest.raises(BadSignatureError):
            signature_helper._serve()
    assert (tmp_path / "replies").read_text() == "yy"


def test_a_message_names_a_problems_record_only_if_it_has_one():
    assert [Problem(seq, "").place for seq in (0, None)] == [" at record 0", ""]
