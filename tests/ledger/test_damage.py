"""Files that go missing or bad under a running gate, and what its owner is then told."""

import fcntl
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gateseal import Gate, locks
from gateseal.errors import HomeError
from gateseal.home import Home
from gateseal.store import connection
from gateseal.undo.copies import Copies
from support import Cli
from support.ledgers import new_home

WRITER = """
from gateseal import Gate
gate = Gate()
for number in range(6):
    gate.enforce("Read", {"file_path": f"other{number}"})
"""


def read(gate, name):
    gate.enforce("Read", {"file_path": name})


def delete(home, *suffixes):
    for suffix in suffixes:
        Path(f"{home.store.path}{suffix}").unlink()


def seen_by_another_process():
    Cli()("verify")
    return Cli()("export").stdout


@pytest.mark.parametrize("suffixes", [["-wal"], ["-shm"], ["-wal", "-shm"]])
@pytest.mark.parametrize("is_looked_at", [False, True])
def test_calls_before_and_after_the_log_is_deleted_are_in_the_ledger(suffixes, is_looked_at):
    read(gate := Gate(), "earlier.txt")
    delete(Home(), *suffixes)
    if is_looked_at:
        Cli()("log", expect=None)

    read(gate, "later.txt")

    exported = seen_by_another_process()
    assert "earlier.txt" in exported and "later.txt" in exported


def test_a_commit_to_a_log_that_was_deleted_meanwhile_is_not_acknowledged():
    home = new_home(3)
    with pytest.raises(HomeError, match="deleted or replaced"), home.writer.entry():
        delete(home, "-wal")


def test_a_deleted_log_is_not_laid_over_what_another_process_wrote_since():
    read(gate := Gate(), "first.txt")
    Home().store.close()
    read(gate, "lost.txt")
    delete(Home(), "-wal", "-shm")
    refused = subprocess.run([sys.executable, "-c", WRITER], capture_output=True, text=True)
    assert "has gone back" in refused.stderr
    Home().head_file.unlink()  # as for a release that does not read it
    subprocess.run([sys.executable, "-c", WRITER], check=True)

    with pytest.raises(HomeError, match="no longer holds record"):
        read(gate, "later.txt")

    assert "other5" in seen_by_another_process()


def test_a_call_after_the_file_is_replaced_by_a_copy_goes_to_the_copy(project):
    read(gate := Gate(), "earlier.txt")
    (store := Home().store).scrub()
    subprocess.run(["cp", store.path, project / "copy"], check=True)
    (project / "copy").replace(store.path)

    read(gate, "later.txt")

    exported = seen_by_another_process()
    assert "earlier.txt" in exported and "later.txt" in exported


def test_an_exclusive_lock_is_taken_on_a_file_open_for_writing_as_nfs_requires(tmp_path):
    for take in (locks.claim, locks.acquire):
        with take(tmp_path / "lock", 0) as lock:
            assert fcntl.fcntl(lock.descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR


def test_a_writer_that_keeps_the_lock_is_named(monkeypatch):
    home = new_home(1)
    monkeypatch.setattr(connection, "LOCK_TIMEOUT_SECONDS", 0)
    named = f"Process {os.getpid()} " if sys.platform == "linux" else "Another process"
    with locks.acquire(home.path, 1), pytest.raises(HomeError, match=named), home.writer.entry():
        pass


def test_a_damaged_undo_store_is_to_be_deleted_and_not_restored():
    folder = new_home(1).undo_folder
    folder.mkdir()
    (folder / "copies.db").write_bytes(b"junk" * 4096)
    with pytest.raises(HomeError, match=f"delete {folder}") as caught, Copies(folder).turn():
        pass
    assert "backup" not in str(caught.value)


def zero_the_page_of(home, text):
    home.store.scrub()
    home.store.close()
    with closing(sqlite3.connect(home.store.path)) as database:
        [(size,)] = database.execute("PRAGMA page_size")
    content = bytearray(home.store.path.read_bytes())
    start = content.rindex(text.encode()) // size * size
    content[start : start + size] = bytes(size)
    home.store.path.write_bytes(content)


@pytest.mark.parametrize("seq", [0, 50, 99])
def test_export_goes_on_past_a_bad_page_and_says_what_is_missing(cli, project, seq):
    home = new_home(100)
    whole = cli("export").stdout.splitlines()
    zero_the_page_of(home, home.store.record(seq).signature)

    told = cli("export", "--out", "saved.jsonl", expect=2).stderr

    saved = (project / "saved.jsonl").read_text().splitlines()
    lost = [number for number, line in enumerate(whole) if line not in saved]
    assert seq in lost and len(lost) < 12 and len(saved) + len(lost) == 100
    assert f"could not be read: {lost[0]}" in told
    assert ("may be more" in told) == (seq == 99)


def test_export_keeps_a_record_whose_detail_is_on_a_bad_page(cli):
    home = new_home(100)
    zero_the_page_of(home, home.store.record(50).detail)

    done = cli("export", expect=2)

    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(records) == 100 and not records[50].get("detail")
    assert "details of these records could not be read" in done.stderr
