"""Helper processes change how fast a long ledger is checked, and never the verdict."""

import os
import pty
import subprocess
import sys

import pytest
from msgspec.structs import replace

from gateseal.evidence.erasure import erase
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.ledgers import verify_home
from gateseal.evidence.verify.paths import verify_path
from gateseal.ledger.verify import verify
from gateseal.store.rows import Selection
from support import GATESEAL, Cli
from support.ledgers import grow, new_home, save, tampering

SIZE = 4500


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Its export is long enough in bytes, too, for a quick check to be shared out."""
    home = new_home(path=tmp_path_factory.mktemp("long") / "home")
    with home.writer.entry() as entry:
        for _ in range(2999):
            entry._append("note", {}, {"padding": "x" * 9000})
    erase(home, "record", [Selection(start=1000, end=1010)])
    home.rotate_key()
    grow(home, SIZE - home.store.size())
    return home


def forged(home, *seqs):
    for seq, record in enumerate(home.store.records()):
        yield replace(record, signature="11" * 64) if seq in seqs else record


@pytest.mark.parametrize("bad", [(2500, 2800), (3100, 3101)])
def test_the_first_bad_signature_is_the_one_named(home, bad):
    result = verify(forged(home, *bad), home.first_key)
    assert ([problem.seq for problem in result.problems], result.records) == ([bad[0]], bad[0])


def test_a_bad_signature_is_named_before_a_later_gap(home):
    records = list(forged(home, 2500))
    assert verify(records[:2600] + records[2601:], home.first_key).problems[0].seq == 2500


@pytest.mark.parametrize("python", ["/bin/false", "/nowhere"])
def test_helpers_that_die_or_never_start_let_nothing_through(home, monkeypatch, tmp_path, python):
    monkeypatch.setattr(sys, "executable", python)
    assert verify_home(home).ok
    assert verify(forged(home, 4000), home.first_key).problems[0].seq == 4000
    export = save(tmp_path / "export", home.store.records())
    assert verify_path(export, Requirements(key=home.first_key, quick=True)).records == SIZE


def test_a_shared_quick_check_finds_what_a_plain_one_does(home, tmp_path):
    records = list(home.store.records())
    edited = replace(records[1500], detail="{}")
    for variant in (
        records,
        records[:1500] + records[1501:],
        [*records[:1500], edited, *records[1501:]],
        list(forged(home, 3001)),
        list(forged(home, SIZE - 1)),
    ):
        export = save(tmp_path / "export", variant)
        with export.open("ab") as file:
            file.write(b"\n" * 100 + b" " * 3_000_000)  # so that the head is not in the last part
        plain = verify(variant, home.first_key, quick=True)
        assert plain.ok == (variant is records)
        assert verify_path(export, Requirements(key=home.first_key, quick=True)) == plain


def test_a_shared_quick_check_of_a_store_names_a_detail_that_is_gone():
    home = new_home(23_000)
    assert verify_home(home, Requirements(quick=True)).records == 23_000
    with tampering(home) as database:
        database.execute("DELETE FROM details WHERE seq = 9000")
    assert verify_home(home, Requirements(quick=True)).problems[0].seq == 9000


def test_a_terminal_is_shown_progress_and_a_pipe_is_not(home):
    assert Cli()("verify", "--home", home.path).stderr == ""
    ours, theirs = pty.openpty()
    command = [GATESEAL, "verify", "--home", home.path]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    assert b"Verifying [###" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
