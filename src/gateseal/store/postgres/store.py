"""A gate's store, with its ledger and its queue in PostgreSQL.

The home keeps what the gate relies on: the working state, the head, and the hash of each record
that is looked up by its kind. A transaction commits there first, together with the batch that it
has for the database, and returns only once that has arrived. If the connection is lost on the
way, the next transaction delivers the batch before it does anything else. So the two never
disagree, and a gate never sends two different records for one place in its chain.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from pathlib import Path

import msgspec

from gateseal import clock
from gateseal.errors import HomeError, Undelivered, Unreachable, VerificationError
from gateseal.files import MB
from gateseal.keys import PublicKey
from gateseal.ledger.records import Labels, Record
from gateseal.ledger.spans import Span
from gateseal.store.base import Ledger, Role, SharedStore
from gateseal.store.connection import RECOVER
from gateseal.store.postgres.address import Address
from gateseal.store.postgres.batch import Batch, QueueChange, Row
from gateseal.store.postgres.link import LONG_SECONDS, TIMEOUT_SECONDS, Link
from gateseal.store.postgres.reading import PostgresLedger
from gateseal.store.postgres.schema import require_current, require_gaps
from gateseal.store.postgres.signals import attending, watching
from gateseal.store.rows import Labelled, Selection
from gateseal.store.schema import COMMON_KINDS, WORKING_TABLES
from gateseal.store.tickets import SignedTicket
from gateseal.store.writer import read_lineage, tampered
from gateseal.text import sha256

_TABLES = (
    """CREATE TABLE head (
        size INTEGER NOT NULL, canonical TEXT NOT NULL, hash TEXT NOT NULL,
        signature TEXT NOT NULL, unsent BLOB, syncs INTEGER NOT NULL)""",
    """CREATE TABLE landmarks (
        kind TEXT, seq INTEGER, hash TEXT NOT NULL, PRIMARY KEY (kind, seq)) WITHOUT ROWID""",
    *WORKING_TABLES,
)
_FRESH_SECONDS = 1
"""For this long after the database has answered, a transaction does not ask for its head first."""
_OUTAGE_SHARED_SECONDS = 2
_BULKY_BYTES = 32 * MB
_MESSAGES_AT_ONCE = 200
_LANDMARKS_AT_ONCE = 200


def _opened(link: Link) -> None:
    require_current(link)
    link.script("PREPARE deliver AS SELECT gateseal.deliver($1, $2)")


class PostgresStore(SharedStore):
    def __init__(self, path: Path, address: Address, ledger: str, first_key: PublicKey) -> None:
        super().__init__(path, syncing=False)
        self.link = Link(address, _opened)
        self._ledger, self._first_key = ledger, first_key
        self._stored = PostgresLedger(self.link, ledger)
        self.name = self._stored.name
        self._outage_file = path.with_name("outage")
        self._heard_at = -float("inf")
        self._open = threading.local()

    def close(self) -> None:
        self.link.close()
        super().close()

    # Transactions

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._connection.exclusive():
            batch = self._open.batch = Batch(None)
            try:
                with self._noting_outages():
                    batch.after = self._agree_on_head().hash
                    with self._connection.transaction():
                        changes = self._connection.changes
                        yield
                        changed = self._connection.changes != changes
                        unsent = None if batch.is_empty else msgspec.json.encode(batch)
                        if unsent:
                            self._query("UPDATE head SET unsent = ?", unsent)
            finally:
                self._open.batch = None
            # A record that changed nothing here is durable in the database, which is enough.
            if changed:
                self._connection.sync_with("UPDATE head SET syncs = syncs + 1")
            if unsent:
                try:
                    with self._noting_outages():
                        self._deliver(batch, unsent)
                except HomeError as error:
                    raise Undelivered(str(error)) from None

    def check(self) -> None:
        """Raise `HomeError` unless this login can continue what this home remembers."""
        if [self._ledger] not in self.link.query("SELECT gateseal.own_ledgers()"):
            raise HomeError(
                f"This login has no ledger {self.name}. It belongs to another login, or that "
                "database is the wrong one or has gone backwards. The URL was not changed."
            )
        self._heard_at = -float("inf")
        with self.transaction():
            pass

    @property
    def _batch(self) -> Batch:
        batch: Batch = self._open.batch
        return batch

    @property
    def _unsent_rows(self) -> list[Row]:
        batch: Batch | None = getattr(self._open, "batch", None)
        return batch.rows if batch else []

    def _agree_on_head(self) -> Record:
        size, head, unsent = self._remembered()
        fresh = time.monotonic() - self._heard_at < _FRESH_SECONDS
        if unsent is None and fresh and self.link.is_quiet():
            return head
        self._share_an_outage()
        if unsent is not None:
            self._deliver(msgspec.json.decode(unsent, type=Batch), unsent)
            size, head, _ = self._remembered()
        from_head = self._stored.records(Selection(start=size - 1, details=False))
        if next(from_head, None) != head:
            raise self._diverged(size)
        self._heard_at = time.monotonic()
        return self._catch_up(head, from_head)

    def _deliver(self, batch: Batch, encoded: bytes) -> None:
        self._heard_at = -float("inf")
        bulky = batch.erased or len(encoded) > _BULKY_BYTES
        [[reached]] = self.link.prepared(
            b"deliver",
            *(self._ledger, encoded),
            seconds=LONG_SECONDS if bulky else TIMEOUT_SECONDS,
        )
        last = batch.rows[-1] if batch.rows else None
        if reached == batch.head:
            self._heard_at = time.monotonic()
        elif last and not self._has(last):
            raise self._diverged(batch.rows[0].seq)
        if last:
            self._remember_head(last.seq + 1, last.record(details=False))
        else:
            self._query("UPDATE head SET unsent = NULL")

    def _has(self, row: Row) -> bool:
        found = self._stored.record(row.seq)
        return found is not None and sha256(found.canonical) == row.hash

    def _catch_up(self, head: Record, later: Iterator[Record]) -> Record:
        """The home is behind if it lost power, or came from a backup. Its own records count."""
        lineage = None
        for record in later:
            try:
                lineage = lineage or read_lineage(self, self._first_key)
                body = lineage.open(record)
                if body.previous != head.hash:
                    raise VerificationError("a record does not link to the one before it")
                if body.kind == "rotated":
                    lineage = lineage.rotated_by(record)
            except VerificationError as error:
                raise tampered(self, str(error)) from None
            with self._connection.transaction():
                if body.kind in ("approved", "rejected", "withdrawn"):
                    # The backup may have it open, and would take its spent grant a second time.
                    self.drop_ticket(body.data["ticket"])
                self._mark(body.kind, body.seq, record.hash)
                self._remember_head(body.seq + 1, head := record)
        return head

    def _diverged(self, size: int) -> HomeError:
        if (found := self._stored.size()) < size:
            return HomeError(
                f"The ledger {self.name} has gone backwards: it has {found:,} records, and this "
                f"gate sealed {size:,}. Nothing will be added to it, so that no grant can be "
                f"replayed. Restore the database to a later point, if you can. Otherwise: {RECOVER}"
            )
        return tampered(
            self, "it does not continue what this gate sealed (is a copy of this home in use?)"
        )

    @contextmanager
    def _noting_outages(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except Unreachable as error:
            if time.monotonic() - started > _FRESH_SECONDS:
                with suppress(OSError):
                    self._outage_file.write_text(str(error), "utf-8")
            raise

    def _share_an_outage(self) -> None:
        """Those who queued behind a slow failure take its answer, and do not each wait in turn."""
        with suppress(OSError):
            if 0 <= time.time() - self._outage_file.stat().st_mtime < _OUTAGE_SHARED_SECONDS:
                raise Unreachable(self._outage_file.read_text("utf-8"))

    # What the home remembers

    def begin_with(self, records: Iterator[Record]) -> None:
        """Lay out the home's file, for a ledger whose records have been verified."""
        self._lay_out(_TABLES)
        with self._connection.transaction():
            self._query("INSERT INTO head VALUES (0, '', '', '', NULL, 0)")
            for record in records:
                body = record.read_body()
                self._mark(body.kind, body.seq, record.hash)
            self._remember_head(body.seq + 1, record)

    def remembered_head(self) -> Record:
        return self._remembered()[1]

    def remembered(self) -> list[Labelled]:
        """The records that have yet to be sent."""
        unsent = self._remembered()[2]
        rows = msgspec.json.decode(unsent, type=Batch).rows if unsent else []
        return [(row.record(details=True), Labels(row.session, row.tool)) for row in rows]

    def kept_in(self, path: Path) -> "PostgresStore":
        """The same ledger, with another file for the home's part."""
        return PostgresStore(path, self.link.address, self._ledger, self._first_key)

    def _remembered(self) -> tuple[int, Record, bytes | None]:
        [(size, canonical, hash, signature, unsent)] = self._query(
            "SELECT size, canonical, hash, signature, unsent FROM head"
        )
        return size, Record(canonical, hash, signature, None), unsent

    def _remember_head(self, size: int, head: Record) -> None:
        self._query(
            "UPDATE head SET size = ?, canonical = ?, hash = ?, signature = ?, unsent = NULL",
            *(size, head.canonical, head.hash, head.signature),
        )

    def _mark(self, kind: str, seq: int, hash: str) -> None:
        if kind not in COMMON_KINDS:
            self._query("REPLACE INTO landmarks VALUES (?, ?, ?)", kind, seq, hash)

    # Records

    def head(self) -> Record | None:
        if rows := self._unsent_rows:
            return rows[-1].record(details=False)
        if getattr(self._open, "batch", None):
            return self.remembered_head()
        return next(self._stored.records(Selection(details=False), newest_first=True), None)

    def size(self) -> int:
        return rows[-1].seq + 1 if (rows := self._unsent_rows) else self._stored.size()

    def records(
        self, selection: Selection | None = None, *, newest_first: bool = False
    ) -> Iterator[Record]:
        """A transaction sees its own records too, but not in a search."""
        selection = selection or Selection()
        unsent = [
            row.record(selection.details)
            for row in ([] if selection.is_a_search else self._unsent_rows)
            if selection.start <= row.seq < selection.stop and selection.kind in (None, row.kind)
        ]
        if newest_first:
            yield from reversed(unsent)
        if selection.is_a_search or selection.kind in (None, *COMMON_KINDS):
            yield from self._stored.records(selection, newest_first=newest_first)
        else:
            yield from self._landmarks(selection, newest_first)
        if not newest_first:
            yield from unsent

    def _landmarks(self, selection: Selection, newest_first: bool) -> Iterator[Record]:
        """The `kind` column is not signed, and a hidden removal would bring an approver back."""
        marks = iter(
            self._query(
                "SELECT seq, hash FROM landmarks WHERE kind = ? AND seq >= ? "
                "AND seq < min(?, (SELECT size FROM head)) "
                f"ORDER BY seq {'DESC' if newest_first else 'ASC'}",
                *(selection.kind, selection.start, selection.stop),
            )
        )
        while some := dict(islice(marks, _LANDMARKS_AT_ONCE)):
            found = self._stored.these(some, selection.details)
            yield from reversed(found) if newest_first else found

    def append(
        self, seq: int, time: int, kind: str, decision: str | None, record: Record, labels: Labels
    ) -> None:
        self._batch.rows.append(Row.of(seq, time, kind, decision, record, labels))
        self._mark(kind, seq, record.hash)

    def labels(self, start: int, end: int) -> defaultdict[int, Labels]:
        rows = self.link.query(
            "SELECT seq, session, tool FROM gateseal.details "
            "WHERE ledger = $1 AND seq >= $2 AND seq < $3",
            *(self._ledger, start, end),
        )
        return defaultdict(Labels, {seq: Labels(session, tool) for seq, session, tool in rows})

    def require_gaps(self) -> None:
        require_gaps(self.link)

    def remove(self, spans: list[Span], gap: int) -> None:
        with self.transaction():
            for span in spans:
                self._query("DELETE FROM landmarks WHERE seq BETWEEN ? AND ?", *span)
        removal = "SELECT gateseal.remove($1, $2, $3, $4)"
        self.link.query(removal, self._ledger, gap, spans[0][0], spans[-1][1], seconds=LONG_SECONDS)

    def detailed(self, selection: Selection, sparing: Collection[str] = ()) -> list[int]:
        return self._stored.detailed(selection, sparing)

    def erase(self, spans: Collection[tuple[int, int]]) -> None:
        self._batch.erased += spans
        self._forget_erased(spans, self._stored.sessions_wholly_within(msgspec.json.encode(spans)))

    # This gate's part of the queue

    def publish(self, ticket: SignedTicket, proposal: str | None) -> None:
        self._batch.queue.append(QueueChange("put", ticket.id, ticket, proposal))

    def drop_proposal(self, ticket: str) -> None:
        super().drop_proposal(ticket)
        self._batch.queue.append(QueueChange("drop proposal", ticket))

    def drop_ticket(self, id: str) -> None:
        super().drop_ticket(id)
        self._batch.queue.append(QueueChange("drop", id))

    def sweep(self, now: int) -> None:
        super().sweep(now)
        self._batch.swept = now

    def messages_for(self, ledger: str) -> list[tuple[int, str]]:
        return self.link.query(
            "SELECT number, parcel FROM gateseal.parcels WHERE ledger = $1 "
            "ORDER BY number LIMIT $2",
            *(ledger, _MESSAGES_AT_ONCE),
        )

    def dismiss(self, message: int) -> None:
        self._batch.dismissed.append(message)

    def has_listener(self) -> bool:
        attended = "SELECT gateseal.is_attended($1)"
        return super().has_listener() or self.link.query(attended, self._first_key.did) == [[True]]

    @contextmanager
    def watching(self) -> Iterator[Callable[[], bool]]:
        with watching(self.link.address, self._ledger) as pause:
            yield pause

    # The other gates

    def other_ledgers(self) -> dict[str, Ledger]:
        rows = self.link.query(
            "SELECT first_key, id FROM gateseal.ledgers WHERE id <> $1", self._ledger
        )
        return {key: PostgresLedger(self.link, id) for key, id in rows}

    def may(self, role: Role) -> bool:
        return self.link.query("SELECT gateseal.has_role($1)", role) == [[True]]

    def published(self) -> list[SignedTicket]:
        rows = self.link.query(
            """SELECT ledger, queue.id, expires, ticket, signature, first_key, EXISTS (
                SELECT FROM gateseal.parcels WHERE ledger = queue.ledger AND answers = queue.id
            ) FROM gateseal.queue JOIN gateseal.ledgers ON ledgers.id = ledger
            WHERE ledger <> $1 AND expires > $2""",
            *(self._ledger, clock.now()),
        )
        return [SignedTicket(*row) for row in rows]

    def published_proposal(self, ledger: str, ticket: str) -> str | None:
        rows = self.link.query(
            "SELECT proposal FROM gateseal.queue WHERE ledger = $1 AND id = $2", ledger, ticket
        )
        return rows[0][0] if rows else None

    def send(self, ledger: str, message: str, answers: str | None) -> None:
        self.link.query("SELECT gateseal.send($1, $2, $3)", ledger, answers, message)

    def attending(self, gates: Callable[[], Collection[str]]) -> AbstractContextManager[None]:
        return attending(self.link.address, gates)
