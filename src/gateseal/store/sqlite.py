"""The store, in one SQLite file."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from gateseal.errors import HomeError
from gateseal.ledger.records import Labels, Record
from gateseal.store import blocks
from gateseal.store.base import Store
from gateseal.store.rows import BLOCK, Selection, Unread, paged
from gateseal.store.schema import COMMON_KINDS, LEDGER_TABLES, RARE, WORKING_TABLES

# SQLite would let a tampered row hold a number or a blob.
_TEXTS = "CAST(canonical AS TEXT), CAST(hash AS TEXT), CAST(signature AS TEXT)"


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.name = str(path)

    def create(self) -> None:
        """Lay out an empty store, unless that has been done."""
        self._lay_out((*LEDGER_TABLES, *WORKING_TABLES))

    def transaction(self) -> AbstractContextManager[None]:
        return self._connection.transaction()

    def syncing_last(self) -> AbstractContextManager[None]:
        return self._connection.syncing_last()

    def locked(self) -> AbstractContextManager[None]:
        """Keeps every other process out, across transactions."""
        return self._connection.exclusive()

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
