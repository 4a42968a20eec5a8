"""The files that a loop carries from one cycle to the next, known by their hashes."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from gateseal.home import Home
from gateseal.ledger.details import excerpt
from gateseal.ledger.kinds import Drifted
from gateseal.store.working import Topic
from gateseal.text import sha256


class _LastCycle(Struct, frozen=True):
    seq: int
    """Of the `finished` record that has the file's hash."""


_TOPIC = Topic("tracked", _LastCycle)


def file_digest(path: str | Path) -> dict[str, Any]:
    """Hash and size, or why there are none. It never waits, whatever has been put there."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                return {"state": "not an ordinary file"}
            with open(descriptor, "rb", closefd=False) as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                return {"sha256": digest, "bytes": file.tell()}
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        return {"state": "absent"}
    except OSError:
        return {"state": "unreadable"}


def snapshot(paths: Sequence[Path]) -> list[dict[str, Any]]:
    return [{"path": excerpt(str(path), 4096), **file_digest(path)} for path in paths]


def note_drift(home: Home, cycle: int, before: list[dict[str, Any]]) -> list[str]:
    """Seal each change since the last cycle ended, and say what they are."""
    with home.writer.entry() as entry:
        notes = []
        for now, since, then in list(_as_last_left(home, before, entry.now)):
            # If this cycle is killed, the next has nothing to be compared with.
            entry.store.forget(_TOPIC, sha256(now["path"]))
            if then != now:
                notes.append(f"{now['path']} has changed since the cycle that ended in {since}")
                detail = {"summary": notes[-1], "path": now["path"], "was": then, "is": now}
                entry.seal(Drifted(since=since, cycle=cycle), detail)
    return notes


def remember(home: Home, finished: int, after: list[dict[str, Any]]) -> None:
    with home.store.transaction():
        for file in after:
            home.store.remember(_TOPIC, sha256(file["path"]), _LastCycle(finished))


def _as_last_left(
    home: Home, files: list[dict[str, Any]], now: int
) -> Iterator[tuple[dict[str, Any], int, dict[str, Any]]]:
    """A memo only points at a record. What is compared is what was signed."""
    for file in files:
        memo = home.store.recall(_TOPIC, sha256(file["path"]), now)
        if memo and (record := home.store.record(memo.seq)):
            seq = home.writer.open(record).seq
            sealed = record.read_detail().get("tracked", ())
            yield from ((file, seq, each) for each in sealed if each["path"] == file["path"])
