"""One SQLite connection that is safe across threads, processes and fork."""

import atexit
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from gateseal import locks
from gateseal.errors import HomeError, Unreachable
from gateseal.files import sync

FILE_SUFFIXES = ("", "-wal", "-shm")
LOCK_TIMEOUT_SECONDS = 30
_PATIENCE_ONCE_STUCK = 0.2
_MOST_OPEN = 8

RECOVER = "Run `gateseal ledger restore BACKUP` if you have a backup, or `gateseal ledger repair`."


class DiskFull(HomeError):
    """A write that the disk did not take. The database is as it was."""


class _Inodes(NamedTuple):
    """Of a database's three files. One that is not there has 0."""

    database: int = 0
    wal: int = 0
    shm: int = 0


class Connection:
    """Whatever can checkpoint the WAL, opening and closing included, holds the folder's lock.

    That queues writers fairly, and keeps clear of the WAL-reset race in SQLite before 3.51.3.
    """

    def __init__(self, path: Path, syncing: bool, what: str, remedy: str) -> None:
        self.path, self._what, self._remedy = path, what, remedy
        self._synchronous = "synchronous=FULL" if syncing else "synchronous=NORMAL"
        self._file, self._folder = str(path), str(path.parent)
        self._mutex = threading.RLock()
        self._sqlite: sqlite3.Connection | None = None
        self._opened = _Inodes()
        self._modified = 0
        self._locked = False
        self._is_stuck = False
        self.openings = 0

    def query(self, statement: str, *parameters: object) -> list[Any]:
        with self._mutex:
            try:
                return (self._sqlite or self._open()).execute(statement, parameters).fetchall()
            except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
                if self._locked or self._sqlite is None or not self._is_replaced():
                    raise self._fault(error) from None
            self.close()  # it has been repaired since
            return self.query(statement, *parameters)

    @property
    def changes(self) -> int:
        """How many rows have been written since it was opened."""
        return self._sqlite.total_changes if self._sqlite else 0

    def sync_with(self, write: str) -> None:
        """Where commits are not synced: make this write durable, and with it all before it."""
        with self.exclusive():
            self.query("PRAGMA synchronous=FULL")
            self.query(write)
            self.query(f"PRAGMA {self._synchronous}")

    @contextmanager
    def syncing_last(self) -> Iterator[None]:
        """Commits inside can be read at once and outlive a kill, and are synced at the end.

        The lock is held until then, so that no checkpoint signs what a power cut could take back.
        """
        with self.exclusive():
            self.query("PRAGMA synchronous=NORMAL")
            try:
                yield
                self.query(f"PRAGMA {self._synchronous}")
                # Closing a descriptor would drop SQLite's locks, but it has none on this file.
                with open(f"{self._file}-wal", "rb", buffering=0) as wal:
                    sync(wal.fileno())
            except BaseException:
                self.close()  # or later commits would go unsynced
                raise

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._mutex:
            if self._locked:
                yield
                return
            try:
                lock = self._take_lock()
            except OSError as error:
                raise self._fault(error) from None
            self._locked = True
            try:
                yield
            finally:
                self._locked = False
                lock.release()

    def _take_lock(self) -> locks.Lock:
        """After one whole wait in vain, the threads and tries behind it do not each repeat it."""
        if not self._is_stuck:
            try:
                return locks.acquire(self._folder, LOCK_TIMEOUT_SECONDS)
            except TimeoutError:
                self._is_stuck = True
                raise
        if (lock := locks.claim(self._folder, _PATIENCE_ONCE_STUCK, create=False)) is None:
            raise TimeoutError
        self._is_stuck = False
        return lock

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything inside is durable once this returns, or none of it happened."""
        with self.exclusive():
            self._drop_if_replaced()
            self.query("BEGIN IMMEDIATE")
            try:
                if not self._opened.wal:  # a new database has none until now
                    self._opened = self._inodes()
                yield
                self.query("COMMIT")
                status = _stat(self._file)
                if self._is_replaced(status):
                    raise HomeError(
                        f"{self._what} {self.path}, or its -wal or -shm file, was deleted or "
                        "replaced during a write. Run `gateseal verify`, and try again."
                    )
                self._modified = status.st_mtime_ns
            except BaseException:
                # Closing rolls back, and leaves nothing of a failed write for the next one.
                self.close()
                raise

    def rewrite(self) -> None:
        """Build the file afresh from its live rows, and empty the WAL.

        Deleting zeroes a row, but not the copies that were left behind when pages were split.
        """
        with self.exclusive():
            self._drop_if_replaced()
            self.query("VACUUM")
            [(busy, _, _)] = self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise HomeError(f"Another program is in the middle of reading {self.path}. Close it.")

    def close(self) -> None:
        """The next query opens it again."""
        with self._mutex:
            if self._sqlite is None:
                return
            try:
                with self.exclusive():
                    if self._is_replaced():
                        self._leave_replaced(self._sqlite)
                    self._sqlite.close()
            except HomeError:
                self._sqlite.close()  # the folder is gone, or its lock is stuck
            finally:
                self._sqlite = None

    def _open(self) -> sqlite3.Connection:
        with self.exclusive():
            status = self.path.stat()
            sqlite = self._connect(self._mode())
            try:
                for setting in (self._synchronous, "fullfsync=ON", "secure_delete=ON"):
                    sqlite.execute(f"PRAGMA {setting}")
            except sqlite3.Error:
                sqlite.close()
                raise
            self._opened = self._inodes()._replace(database=status.st_ino)
            self._modified = status.st_mtime_ns
        self._sqlite = sqlite
        self.openings += 1
        return sqlite

    def _connect(self, mode: str) -> sqlite3.Connection:
        address = f"file:{quote(os.fsencode(self.path))}?{mode}"
        return sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)

    def _mode(self) -> str:
        """A read-only home, such as an auditor's copy, can still be read."""
        if os.access(self._folder, os.W_OK) and os.access(self._file, os.W_OK):
            return "mode=rw"
        # SQLite would want to make the WAL's files, unless it is told that nothing changes.
        return "mode=ro" if os.path.exists(f"{self._file}-wal") else "mode=ro&immutable=1"

    def _drop_if_replaced(self) -> None:
        """A commit to a file that has been deleted would succeed, and be lost."""
        if self._is_replaced():
            self.close()

    def _inodes(self, database: os.stat_result | None = None) -> _Inodes:
        wal, shm = _stat(f"{self._file}-wal"), _stat(f"{self._file}-shm")
        return _Inodes((database or _stat(self._file)).st_ino, wal.st_ino, shm.st_ino)

    def _is_replaced(self, database: os.stat_result | None = None) -> bool:
        """Whether a file that is open here is no longer the one that others would open."""
        pairs = zip(self._opened, self._inodes(database), strict=True)
        return any(opened and opened != found for opened, found in pairs)

    def _leave_replaced(self, sqlite: sqlite3.Connection) -> None:
        """Save the commits in a deleted WAL, unless that would overwrite somebody's later ones."""
        found = self._inodes()
        if found.database != self._opened.database:
            return  # SQLite sees this itself, and closes without touching anything.
        is_unwritten = not _stat(f"{self._file}-wal").st_size
        with suppress(sqlite3.Error):
            if not found.wal or (is_unwritten and found.shm == self._opened.shm):
                sqlite.rollback()
                sqlite.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            elif not is_unwritten or _stat(self._file).st_mtime_ns != self._modified:
                # The last connection to close copies its WAL into the database, and deletes the
                # WAL that it finds. A read-only one does neither, so that is made the last.
                with closing(self._connect("mode=ro")) as last:
                    with suppress(sqlite3.Error):
                        last.execute("PRAGMA user_version").fetchall()
                    sqlite.close()

    def _fault(self, error: Exception) -> HomeError:
        if isinstance(error, FileNotFoundError):
            return HomeError(f"{self._what} {self.path} is missing. {self._remedy}")
        if isinstance(error, TimeoutError):
            return HomeError(
                f"{locks.holder(self._folder)} has kept {self.path} locked for "
                f"{LOCK_TIMEOUT_SECONDS} s. If it is suspended, resume it or end it."
            )
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            return Unreachable(
                f"{self._what} {self.path} cannot be used: {error}. "
                "Check the home's permissions, or work on a copy of it."
            )
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")) and not name.endswith("SHORT_READ"):
            return DiskFull(
                f"{self._what} {self.path} cannot be used: {error}. "
                "Check that the disk is not full. Free some space, or run `gateseal ledger "
                "archive` with --out on another disk, or `gateseal erase --before TIME`."
            )
        # A damaged page can also pass for a missing table, a broken rule or text that is not UTF-8.
        is_passing = isinstance(error, OSError) or name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
        advice = "Run `gateseal doctor`." if is_passing else self._remedy
        return HomeError(f"{self._what} {self.path} cannot be used: {error}. {advice}")


def _stat(file: str) -> os.stat_result:
    """All zeros for a file that is not there."""
    try:
        return os.stat(file)
    except OSError:
        return os.stat_result((0,) * 10)


# Held here so that the garbage collector never closes one outside the lock.
_connections: dict[Path, Connection] = {}
_registry_mutex = threading.Lock()


def connect(
    path: Path, *, syncing: bool = True, what: str = "The ledger", remedy: str = RECOVER
) -> Connection:
    """This process's one connection to a database. `remedy` is the advice if it is damaged."""
    with _registry_mutex:
        connection = _connections.pop(path, None) or Connection(path, syncing, what, remedy)
        _connections[path] = connection
        idle = list(_connections.values())[:-_MOST_OPEN]
    for each in idle:
        each.close()
    return connection


def _pause_all() -> None:
    """A child that inherits an open database believes that it holds its parent's locks."""
    _registry_mutex.acquire()
    for connection in _connections.values():
        connection._mutex.acquire()
        connection.close()


def _resume_all() -> None:
    for connection in _connections.values():
        connection._mutex.release()
    _registry_mutex.release()


@atexit.register
def _close_all() -> None:
    for connection in list(_connections.values()):
        connection.close()


os.register_at_fork(before=_pause_all, after_in_parent=_resume_all, after_in_child=_resume_all)
