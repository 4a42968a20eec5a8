"""The store, in one SQLite file."""

import itertools
import os
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gateseal.clock import parse_time
from gateseal.errors import HomeError, VerificationError
from gateseal.files import MB
from gateseal.ledger.erasure import erased_by
from gateseal.ledger.records import Labels, Record, parse_line
from gateseal.ledger.spans import Span
from gateseal.store import blocks
from gateseal.store.base import Store
from gateseal.store.connection import RECOVER
from gateseal.store.rows import BLOCK, Labelled, Selection, Unread, paged
from gateseal.store.schema import COMMON_KINDS, LEDGER_TABLES, RARE, WORKING_TABLES

# SQLite would let a tampered row hold a number or a blob.
_TEXTS = "CAST(canonical AS TEXT), CAST(hash AS TEXT), CAST(signature AS TEXT)"
_LOADED_AT_ONCE = 2 * MB


class _Descriptor:
    def __init__(self, file: Path) -> None:
        self.number = os.open(file, os.O_WRONLY | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, self.number)


class SqliteStore(Store):
    def __init__(self, path: Path, head_file: Path | None = None) -> None:
        """`head_file` gets a copy of each commit's last record, so that a loss cannot go unseen."""
        super().__init__(path)
        self.name = str(path)
        self._head_file = head_file
        self._head_copy: _Descriptor | None = None
        self._openings = 0
        self._is_syncing_last = False
        self._appended: Record | None = None

    def create(self) -> None:
        """Lay out an empty store, unless that has been done."""
        self._lay_out((*LEDGER_TABLES, *WORKING_TABLES))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._connection.exclusive():
            self._appended = None
            with self._connection.transaction():
                if self._openings != self._connection.openings:
                    self._require_remembered_head()
                    self._openings, self._head_copy = self._connection.openings, None
                yield
            if self._appended and not self._is_syncing_last:
                self._remember_head(self._appended)

    @contextmanager
    def syncing_last(self) -> Iterator[None]:
        with self._connection.exclusive():
            self._appended, self._is_syncing_last = None, True
            try:
                with self._connection.syncing_last():
                    yield
            finally:
                self._is_syncing_last = False
            if self._appended:
                self.remember_own_head()

    @contextmanager
    def rearranging(self) -> Iterator[None]:
        """Inside a transaction: lift the triggers that allow nothing but appending."""
        triggers = self._query("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
        for name, _ in triggers:
            self._query(f'DROP TRIGGER "{name}"')
        yield
        for _, statement in triggers:
            self._query(statement)

    def remembered_head(self) -> Record | None:
        if self._head_file is not None:
            with suppress(OSError, VerificationError), self._head_file.open("rb") as file:
                (head := parse_line(file.readline())).check_hashes()
                return head
        return None

    def remember_own_head(self) -> None:
        if head := self.head():
            self._remember_head(head)

    def _require_remembered_head(self) -> None:
        """A WAL that was lost, or an older copy of the file, leaves a sound but shorter ledger."""
        if head := self.remembered_head():
            seq = head.read_body().seq
            found = next(self.records(Selection(start=seq, details=False)), None)
            # A later record in its place means that another release wrote, and then an archive.
            if found is None or (found.hash != head.hash and found.read_body().seq == seq):
                raise HomeError(
                    f"The ledger {self.name} has gone back: it no longer holds record {seq} as it "
                    f"was sealed. Nothing more will be added to it. {RECOVER}"
                )

    def _remember_head(self, head: Record) -> None:
        """One write, with no sync. After a power cut it may be behind, but it is never ahead."""
        if self._head_file is None:
            return
        with suppress(OSError):
            if self._head_copy is None:
                self._head_copy = _Descriptor(self._head_file)
            os.pwrite(self._head_copy.number, head.without_detail().as_line(), 0)

    def head(self) -> Record | None:
        rows = self._query(f"SELECT {_TEXTS} FROM records ORDER BY seq DESC LIMIT 1")
        return Record(rows[0][0], rows[0][1], rows[0][2], None) if rows else None

    def size(self) -> int:
        size: int = self._query("SELECT coalesce(max(seq) + 1, 0) FROM records")[0][0]
        return size

    def records(
        self, selection: Selection | None = None, *, newest_first: bool = False
    ) -> Iterator[Record]:
        selection = selection or Selection()
        conditions, values = _conditions(selection)
        statement = _select(selection.details, conditions, newest_first)

        def page(start: int, end: int, limit: int) -> list[Any]:
            try:
                return self._query(statement, start, end, *values, limit)
            except HomeError:
                # The rows before one that cannot be read are good, and so the fault gets its place.
                return self._query(statement, start, end, *values, 1)

        stretches = blocks.stretches(self._query, selection)
        for start, end in reversed(stretches) if newest_first else stretches:
            yield from paged(page, start, end, newest_first=newest_first, until_empty=True)

    def salvage(self, unread: Unread, *, details: bool) -> Iterator[Record]:
        def read(start: int, end: int, limit: int, details: bool) -> list[Any]:
            """Nothing, unless all is well: a page that is partly zeroed can give empty rows."""
            with suppress(HomeError):
                rows = self._query(_select(details), start, end, limit)
                if all(start <= row[0] < end and all(row[1:4]) for row in rows):
                    return rows
            return []

        def page(start: int, end: int, limit: int) -> list[Any]:
            rows = read(start, end, limit, details)
            if rows and rows[-1][0] == start + len(rows) - 1:
                return rows
            # One at a time, since looking a row up by its number goes round the bad pages.
            rows = []
            while start < end and len(rows) < limit:
                whole = read(start, end, 1, details)
                if not (found := whole or read(start, end, 1, details=False)):
                    unread.add(start, start)
                    start += 1
                    continue
                if (seq := found[0][0]) > start:
                    unread.add(start, seq - 1)
                if not whole:
                    unread.details.append(seq)
                rows += found
                start = seq + 1
            return rows

        try:
            size = self.size()
        except HomeError:
            unread.end, size = True, (blocks.full_blocks(self._query) + 1) * BLOCK
        yield from paged(page, 0, size, newest_first=False)
        with suppress(HomeError, VerificationError):
            unread.records = self.gaps().unexplained(unread.records)

    def append(
        self, seq: int, time: int, kind: str, decision: str | None, record: Record, labels: Labels
    ) -> None:
        self._query(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(seq, time, kind, decision, record.canonical, record.hash, record.signature),
        )
        if record.detail is not None:
            self._query(
                "INSERT INTO details VALUES (?, ?, ?, ?)",
                *(seq, labels.session, labels.tool, record.detail),
            )
        if (seq + 1) % BLOCK == 0:
            blocks.summarise(self._query, seq // BLOCK)
        self._appended = record

    def loading(self, records: Iterator[Labelled]) -> Iterator[Record]:
        """Fill a new store with records that may have gaps, and pass each one on."""
        while some := list(_a_few(records)):
            yield from (record for record, _ in some)
            with self.transaction(), self.rearranging():
                for record, labels in some:
                    body = record.read_body()
                    time, decision = parse_time(body.time), body.data.get("decision")
                    self.append(body.seq, time, body.kind, decision, record, labels)
        with self.transaction():
            self.summarise(self.size())

    def summarise(self, size: int) -> None:
        blocks.summarise_all(self._query, size)

    def forget_erased(self) -> None:
        """For working state that may be from before an erasure."""
        for record in self.records(Selection(kind="erased", details=False)):
            self._forget_erased(erased_by(record.read_body()), ())

    def remove(self, spans: list[Span], gap: int) -> None:
        with self.transaction(), self.rearranging():
            for table, span in itertools.product(("records", "details"), spans):
                self._query(f"DELETE FROM {table} WHERE seq BETWEEN ? AND ?", *span)
            touched = range(spans[0][0] // BLOCK, spans[-1][1] // BLOCK + 1)
            blocks.summarise_again(self._query, set(touched))

    def labels(self, start: int, end: int) -> defaultdict[int, Labels]:
        rows = self._query(
            "SELECT seq, session, tool FROM details WHERE seq >= ? AND seq < ?", start, end
        )
        return defaultdict(Labels, {seq: Labels(session, tool) for seq, session, tool in rows})

    def detailed(self, selection: Selection, sparing: Collection[str] = ()) -> list[int]:
        conditions, values = _conditions(selection)
        statement = (
            "SELECT seq, kind FROM details JOIN records USING (seq) "
            f"WHERE seq >= ? AND seq < ? {conditions} ORDER BY seq"
        )
        return [
            seq
            for start, end in blocks.stretches(self._query, selection)
            for seq, kind in self._query(statement, start, end, *values)
            if kind not in sparing
        ]

    def erase(self, spans: Collection[tuple[int, int]]) -> None:
        sessions: set[tuple[str | None]] = set()
        touched: set[int] = set()
        for span in spans:
            within = "FROM details WHERE seq BETWEEN ? AND ?"
            sessions.update(self._query(f"SELECT DISTINCT session {within}", *span))
            self._query(f"DELETE {within}", *span)
            touched.update(range(span[0] // BLOCK, span[1] // BLOCK + 1))
        blocks.summarise_again(self._query, touched)
        ended = [
            session
            for (session,) in sessions
            if session is not None
            and next(self.records(Selection(session=session, details=False)), None) is None
        ]
        self._forget_erased(spans, ended)


def _a_few(records: Iterator[Labelled]) -> Iterator[Labelled]:
    weight = 0
    for record, labels in records:
        yield record, labels
        if (weight := weight + len(record.canonical) + len(record.detail or "")) > _LOADED_AT_ONCE:
            return


def _select(details: bool, conditions: str = "", newest_first: bool = False) -> str:
    return (
        f"SELECT seq, {_TEXTS}, {'CAST(detail AS TEXT)' if details else 'NULL'} "
        f"FROM records LEFT JOIN details USING (seq) WHERE seq >= ? AND seq < ? {conditions} "
        f"ORDER BY seq {'DESC' if newest_first else 'ASC'} LIMIT ?"
    )


def _conditions(selection: Selection) -> tuple[str, list[object]]:
    wanted = {
        "kind = ?": selection.kind,
        "decision = ?": selection.decision,
        "session = ?": selection.session,
        "tool GLOB ?": selection.tool,
        "time >= ?": selection.since,
        "time < ?": selection.until,
    }
    given = {condition: value for condition, value in wanted.items() if value is not None}
    # SQLite uses a partial index only if the query repeats its condition.
    rare = [] if selection.kind in (None, *COMMON_KINDS) else [RARE]
    return "".join(f" AND {condition}" for condition in [*given, *rare]), list(given.values())
