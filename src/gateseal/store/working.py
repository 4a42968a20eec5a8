"""A gate's working state: tickets, counters and memos, always in a file of its own home.

None of it is signed, and a missing row would give back a quota or unpin a tool. So it never
goes to a database that someone else administers.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from gateseal import clock, locks
from gateseal.errors import HomeError
from gateseal.store.connection import RECOVER, DiskFull, connect
from gateseal.store.schema import SCHEMA_VERSION
from gateseal.store.tickets import Ticket
from gateseal.text import sha256

WORKING = ("subtrees", "tickets", "proposals", "charges", "memos")

_PAGES_REWRITTEN_QUICKLY = 4096
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Topic(Generic[_Value]):
    """One kind of memo: the name that it is stored under, and the type of its values.

    A value with a member `seq` is deleted when that record's detail is erased.
    """

    name: str
    shape: type[_Value]


SESSION_PROJECTS = Topic("project", str)
"""By session. One is deleted when the last detail of its session is erased."""
SESSION_FOLDERS = Topic("folders", tuple[str, ...])
"""By session, and deleted with its project: the folders on its host's command line."""


class DamagedState(HomeError):
    """A memo that does not have its topic's type."""


class WorkingState:
    def __init__(self, path: Path, *, syncing: bool = True) -> None:
        self.path = path
        self._connection = connect(path, syncing=syncing)
        self._query = self._connection.query
        self._listeners = path.with_name("listeners.lock")

    def check_version(self) -> None:
        [(version,)] = self._query("PRAGMA user_version")
        if version > SCHEMA_VERSION:
            raise HomeError(f"{self.path} was written by a newer Gateseal. Upgrade this one.")
        if version != SCHEMA_VERSION:
            raise HomeError(f"{self.path} is not a Gateseal ledger. {RECOVER}")

    def is_newer(self) -> bool:
        """A later release's store is not a damaged one."""
        try:
            return bool(self.path.stat().st_size) and (
                self._query("PRAGMA user_version")[0][0] > SCHEMA_VERSION
            )
        except (HomeError, OSError):
            return False

    def check_pages(self) -> None:
        """Every one, since a damaged index or ticket need not stop the records from verifying."""
        self.close()  # so that none is taken from the cache
        if (found := self._query("PRAGMA integrity_check(1)")) != [("ok",)]:
            raise HomeError(f"{self.path} is damaged: {' '.join(found[0][0].split())}. {RECOVER}")
        try:
            self.tickets(0)
        except (msgspec.DecodeError, TypeError):
            raise HomeError(f"A ticket in {self.path} is damaged. {RECOVER}") from None
        if self._query("SELECT 1 FROM memos WHERE NOT json_valid(value) LIMIT 1"):
            raise HomeError(f"The working state in {self.path} is damaged. {RECOVER}")

    def close(self) -> None:
        self._connection.close()

    def locked(self) -> AbstractContextManager[None]:
        """Keeps every other process out, across transactions."""
        return self._connection.exclusive()

    def scrub(self) -> None:
        """Leave nothing that was deleted in the home. This belongs outside any transaction."""
        self._connection.rewrite()

    def empty_log(self) -> None:
        """Give the WAL's room back to the disk, if that can be done."""
        with suppress(HomeError), self.locked():
            self._query("PRAGMA wal_checkpoint(TRUNCATE)")

    def shrink_if_quick(self) -> None:
        """Otherwise the file keeps its size, and new records fill the room in it."""
        pages, free = (self._query(f"PRAGMA {name}_count")[0][0] for name in ("page", "freelist"))
        if pages - free < min(_PAGES_REWRITTEN_QUICKLY, free * 4):
            with suppress(HomeError):
                self.scrub()

    def adopt(self, table: str, rows: list[tuple[Any, ...]]) -> bool:
        """Replace a table of working state with rows from a damaged file, if they will do."""
        try:
            with self._connection.transaction():
                self._query(f"DELETE FROM {table}")
                for row in rows:
                    if table in ("tickets", "memos"):
                        text, shape = (row[3], Ticket) if table == "tickets" else (row[2], Any)
                        msgspec.json.decode(text, type=shape)
                    self._query(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
        except DiskFull:
            raise
        except (HomeError, msgspec.DecodeError, TypeError, IndexError):
            return False
        return True

    def copy_working_state(self, source: "WorkingState") -> None:
        with self._connection.transaction():
            for table in WORKING:
                for row in source._query(f"SELECT * FROM {table}"):
                    self._query(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
        self.scrub()  # which syncs it

    def _lay_out(self, schema: Iterable[str]) -> None:
        self.path.touch(0o600)
        with self._connection.exclusive():
            self._query("PRAGMA journal_mode = WAL")
        with self._connection.transaction():
            if self._query("PRAGMA user_version") == [(0,)]:
                for statement in schema:
                    self._query(statement)
                self._query(f"PRAGMA user_version = {SCHEMA_VERSION}")

    # The Merkle tree's whole subtrees, of one block and above

    def subtree(self, level: int, index: int) -> bytes | None:
        rows = self._query(
            "SELECT CAST(hash AS BLOB) FROM subtrees WHERE level = ? AND position = ?", level, index
        )
        return rows[0][0] if rows else None

    def put_subtree(self, level: int, index: int, hash: bytes) -> None:
        self._query("REPLACE INTO subtrees VALUES (?, ?, ?)", level, index, hash)

    def drop_subtrees(self) -> None:
        self._query("DELETE FROM subtrees WHERE level >= 0")

    # Tickets

    def tickets(self, now: int, *, identity: str | None = None) -> list[Ticket]:
        """Those that have not expired, oldest first."""
        rows = self._query(
            "SELECT ticket FROM tickets WHERE expires > ? AND coalesce(? = identity, 1)",
            *(now, identity),
        )
        tickets = (msgspec.json.decode(row[0], type=Ticket) for row in rows)
        return sorted(tickets, key=lambda ticket: ticket.held)

    def ticket(self, id: str, now: int) -> Ticket | None:
        rows = self._query("SELECT ticket FROM tickets WHERE id = ? AND expires > ?", id, now)
        return msgspec.json.decode(rows[0][0], type=Ticket) if rows else None

    def proposal(self, ticket: str) -> str | None:
        rows = self._query("SELECT text FROM proposals WHERE ticket = ?", ticket)
        return rows[0][0] if rows else None

    def put_ticket(self, ticket: Ticket, proposal: str | None = None) -> None:
        self._query(
            "REPLACE INTO tickets VALUES (?, ?, ?, ?)",
            *(ticket.id, ticket.identity, ticket.expires, msgspec.json.encode(ticket).decode()),
        )
        if proposal is not None:
            self._query("REPLACE INTO proposals VALUES (?, ?)", ticket.id, proposal)

    def drop_proposal(self, ticket: str) -> None:
        self._query("DELETE FROM proposals WHERE ticket = ?", ticket)

    def drop_ticket(self, id: str) -> None:
        self._query("DELETE FROM tickets WHERE id = ?", id)
        self.drop_proposal(id)

    # Counters. A name may hold a session's, so only its hash is kept.

    def charged(self, counter: str, since: int) -> int:
        """A charge from the future was made under a clock that has since been set back.

        It is moved to the present, so that it counts for one more window and no longer.
        """
        name = sha256(counter)
        [(count, latest)] = self._query(
            "SELECT count(*), max(time) FROM charges WHERE counter = ? AND time > ?", name, since
        )
        if count and latest > (now := clock.now()):
            with self._connection.exclusive():
                self._query(
                    "UPDATE charges SET time = ?1, expires = expires - (time - ?1) "
                    "WHERE counter = ?2 AND time > ?1",
                    *(now, name),
                )
        return int(count)

    def charge(self, counter: str, now: int, expires: int | None) -> None:
        self._query("INSERT INTO charges VALUES (?, ?, ?)", sha256(counter), now, expires)

    # Memos: small working facts, such as a session's project. They are no part of the evidence.

    def recall(self, topic: Topic[_Value], key: str, now: int) -> _Value | None:
        rows = self._query(
            "SELECT value FROM memos WHERE topic = ? AND key = ? AND coalesce(expires > ?, 1)",
            *(topic.name, key, now),
        )
        try:
            return msgspec.json.decode(rows[0][0], type=topic.shape) if rows else None
        except msgspec.DecodeError as error:
            raise DamagedState(
                f"The {topic.name} state in {self.path} is damaged, or from a newer Gateseal "
                f"({error}). Upgrade, if there is a newer one. {RECOVER}"
            ) from None

    def remember(
        self, topic: Topic[_Value], key: str, value: _Value, expires: int | None = None
    ) -> None:
        encoded = msgspec.json.encode(value).decode()
        self._query("REPLACE INTO memos VALUES (?, ?, ?, ?)", topic.name, key, encoded, expires)

    def forget(self, topic: Topic[_Value], key: str) -> None:
        self._query("DELETE FROM memos WHERE topic = ? AND key = ?", topic.name, key)

    def forget_all(self, *topics: Topic[Any]) -> None:
        for topic in topics:
            self._query("DELETE FROM memos WHERE topic = ?", topic.name)

    def sweep(self, now: int) -> None:
        """Delete what has expired."""
        for table in ("tickets", "charges", "memos"):
            self._query(f"DELETE FROM {table} WHERE expires <= ?", now)
        self._query("DELETE FROM proposals WHERE ticket NOT IN (SELECT id FROM tickets)")

    def _forget_erased(self, spans: Collection[tuple[int, int]], sessions: Iterable[str]) -> None:
        """Delete the working copies of what these records said, and these sessions' memos."""
        erased = (
            "EXISTS (SELECT 1 FROM json_each(?1) AS span WHERE json_extract({}, '$.{}') "
            "BETWEEN json_extract(span.value, '$[0]') AND json_extract(span.value, '$[1]'))"
        )
        listed = msgspec.json.encode(spans).decode()
        for member in ("held", "answered"):
            where = erased.format("ticket", member)
            for (id,) in self._query(f"SELECT tickets.id FROM tickets WHERE {where}", listed):
                self.drop_ticket(id)
        self._query(
            "DELETE FROM memos WHERE json_extract(value, '$.seq') NOT NULL "
            f"AND {erased.format('memos.value', 'seq')}",
            listed,
        )
        for session in sessions:
            self.forget(SESSION_PROJECTS, session)
            self.forget(SESSION_FOLDERS, session)

    # Listeners. A shared lock needs no heartbeat, and ends with its process however that ends.

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Held calls wait meanwhile."""
        with locks.share(self._listeners):
            yield

    def has_listener(self) -> bool:
        # Under the store's lock, so that one caller's probe is not taken for a listener by another.
        with self._connection.exclusive():
            if probe := locks.claim(self._listeners, patience=0):
                probe.release()
            return probe is None
