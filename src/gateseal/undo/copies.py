"""The store of kept bytes, and of what was last seen at each path: one SQLite file in the home.

A file is kept in pieces that are named by their hash, so a large one that changes in one place
adds one piece. None of this goes to an export, or to a team's database.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gateseal import locks
from gateseal.errors import HomeError
from gateseal.files import KB, MB
from gateseal.store.connection import connect
from gateseal.undo import watch

PIECE = 64 * KB
SPARE_DISK = 256 * MB
"""Nothing is kept that would leave less than this free."""

_VERSION = 1
_TURN_SECONDS = 600
_BATCH = 32 * MB
_STATE = "{0}kind TEXT, {0}mode INTEGER, {0}size INTEGER, {0}hash BLOB"
_SCHEMA = (
    "CREATE TABLE pieces (hash BLOB UNIQUE, data BLOB)",
    # Only a file of several pieces has parts. Otherwise its hash is its piece's.
    "CREATE TABLE parts (file BLOB, number INTEGER, piece BLOB, PRIMARY KEY (file, number))"
    " WITHOUT ROWID",
    f"CREATE TABLE seen (folder BLOB, name BLOB, {_STATE.format('')}, stamp BLOB,"
    " PRIMARY KEY (folder, name)) WITHOUT ROWID",
    "CREATE TABLE spans (seq INTEGER PRIMARY KEY, time INTEGER, session TEXT, cycle INTEGER,"
    " kind TEXT, phase TEXT, project BLOB, scope BLOB, settings BLOB)",
    "CREATE INDEX spans_by_phase ON spans (phase, project)",
    "CREATE INDEX spans_by_project ON spans (project)",
    "CREATE INDEX spans_by_cycle ON spans (cycle)",
    "CREATE TABLE changes (id INTEGER PRIMARY KEY, seq INTEGER, pinned INTEGER, how TEXT,"
    f" path BLOB, {_STATE.format('old_')}, {_STATE.format('new_')})",
    "CREATE INDEX changes_by_span ON changes (seq)",
    "CREATE TABLE marks (name BLOB PRIMARY KEY, value INTEGER)",
)
_IN_USE = (
    "SELECT hash FROM seen WHERE hash NOT NULL"
    " UNION ALL SELECT old_hash FROM changes WHERE old_hash NOT NULL"
    " UNION ALL SELECT new_hash FROM changes WHERE new_hash NOT NULL"
)


class Copies:
    """Use it only within `turn`, and write to it only within `transaction`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._file = folder, folder / "copies.db"
        remedy = f"To start afresh, without the copies kept so far, delete {folder}."
        self._connection = connect(self._file, syncing=False, what="Undo's store", remedy=remedy)
        self.query = self._connection.query
        self._uncommitted = 0

    @property
    def exists(self) -> bool:
        return self._file.exists()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One look at a time. This lock is not the ledger's, so it delays no read-only call."""
        turn_file = self.folder / "turn.lock"
        try:
            if not (self.exists and turn_file.exists()):
                self._connection.close()  # It may have been deleted, to start afresh.
                self.folder.mkdir(0o700, exist_ok=True)
                turn_file.touch(0o600)
                self._file.touch(0o600)
            lock = locks.acquire(turn_file, _TURN_SECONDS)
        except TimeoutError:
            raise HomeError(
                f"{locks.holder(turn_file)} has been using {self.folder} for {_TURN_SECONDS} s. "
                "If it is suspended, resume it or end it."
            ) from None
        except OSError as error:
            raise HomeError(f"Cannot use {self.folder}: {error.strerror}.") from None
        with lock:
            self._lay_out()
            yield

    def _lay_out(self) -> None:
        [(version,)] = self.query("PRAGMA user_version")
        if version > _VERSION:
            raise HomeError(f"{self._file} was written by a newer Gateseal. Upgrade this one.")
        if version == 0:
            with self._connection.exclusive():
                for setting in ("page_size=8192", "auto_vacuum=FULL", "journal_mode=WAL"):
                    self.query(f"PRAGMA {setting}")
            with self.transaction():
                for statement in (*_SCHEMA, f"PRAGMA user_version = {_VERSION}"):
                    self.query(statement)
                self.renew()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A long one is committed in batches, so that one which is cut short is not wasted."""
        self._uncommitted = 0
        try:
            with self._connection.transaction():
                yield
        except BaseException:
            watch.forget_all()  # What they reported has been rolled back.
            raise

    def sync(self) -> None:
        self._connection.sync_with("REPLACE INTO marks VALUES (x'00', random())")

    def mark(self, name: bytes) -> int:
        rows = self.query("SELECT value FROM marks WHERE name = ?", name)
        return int(rows[0][0]) if rows else 0

    def set_mark(self, name: bytes, value: int) -> None:
        self.query("REPLACE INTO marks VALUES (?, ?)", name, value)

    @property
    def generation(self) -> int:
        """It changes whenever something that was seen is forgotten."""
        return self.mark(b"generation")

    def renew(self) -> None:
        self.set_mark(b"generation", int.from_bytes(os.urandom(7)))

    # Contents

    def put(self, read: Callable[[int], bytes], most: int) -> tuple[bytes, int] | None:
        """Keep all that `read` gives. Returns its hash and size, unless that is over `most`."""
        data = read(PIECE)
        hashes, size = [self._put_piece(data)], len(data)
        whole = None
        while following := read(PIECE):
            if (size := size + len(following)) > most:
                return None
            whole = whole or hashlib.sha256(data)
            whole.update(following)
            hashes.append(self._put_piece(following))
        if whole is None:
            return hashes[0], size
        for number, piece in enumerate(hashes):
            self.query("REPLACE INTO parts VALUES (?, ?, ?)", whole.digest(), number, piece)
        return whole.digest(), size

    def _put_piece(self, data: bytes) -> bytes:
        hash = hashlib.sha256(data).digest()
        self.query("INSERT OR IGNORE INTO pieces VALUES (?, ?)", hash, data)
        self._uncommitted += len(data)
        if self._uncommitted > _BATCH:
            self._uncommitted = 0
            self.query("COMMIT")
            self.query("BEGIN IMMEDIATE")
        return hash

    def pieces(self, hash: bytes) -> Iterator[bytes]:
        """A file's bytes. At their end it raises, unless they have that hash."""
        parts = self.query("SELECT piece FROM parts WHERE file = ? ORDER BY number", hash)
        whole = hashlib.sha256()
        for (piece,) in parts or [(hash,)]:
            for (data,) in self.query(
                "SELECT CAST(data AS BLOB) FROM pieces WHERE hash = ?", piece
            ):
                whole.update(data or b"")
                yield data or b""
        if whole.digest() != hash:
            raise HomeError(f"A copy in {self._file} is missing, or has been changed.")

    def read(self, hash: bytes) -> bytes:
        return b"".join(self.pieces(hash))

    # Size

    def size(self) -> int:
        [(pages,)], [(page,)] = self.query("PRAGMA page_count"), self.query("PRAGMA page_size")
        return int(pages * page)

    def size_of_what_is_current(self) -> int:
        return int(self.query("SELECT total(size) FROM seen WHERE hash NOT NULL")[0][0])

    def counts(self) -> tuple[int, int]:
        """How many actions it knows of, and how many files it has seen and has no copy of."""
        unkept = "SELECT count(*) FROM seen WHERE kind = 'file' AND hash IS NULL"
        [(actions, files)] = self.query(f"SELECT count(*), ({unkept}) FROM spans")
        return actions, files

    def room_on_disk(self) -> int:
        # A batch is written twice: to the log, and then to the file.
        return shutil.disk_usage(self.folder).free - SPARE_DISK - _BATCH

    def drop_unused(self) -> None:
        self.query(f"DELETE FROM parts WHERE file NOT IN ({_IN_USE})")
        self.query(
            "DELETE FROM pieces WHERE rowid IN (SELECT rowid FROM pieces"
            f" WHERE hash NOT IN ({_IN_USE} UNION ALL SELECT piece FROM parts))"
        )

    def scrub(self) -> None:
        """Leave nothing that was deleted in the files. This belongs outside any transaction."""
        self._connection.rewrite()
