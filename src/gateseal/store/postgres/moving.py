"""Moves a home's ledger from SQLite into PostgreSQL: unchanged, or not at all."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from gateseal.errors import VerificationError
from gateseal.files import sync_folder
from gateseal.keys import PublicKey
from gateseal.ledger.spans import spans_of
from gateseal.ledger.verify import verify
from gateseal.store.connection import FILE_SUFFIXES
from gateseal.store.postgres.batch import BATCH_BYTES, Batch, QueueChange, Row
from gateseal.store.postgres.link import LONG_SECONDS
from gateseal.store.postgres.mending import put
from gateseal.store.postgres.reading import PostgresLedger
from gateseal.store.postgres.store import PostgresStore
from gateseal.store.rows import BLOCK, Selection
from gateseal.store.sqlite import SqliteStore
from gateseal.store.tickets import SignedTicket
from gateseal.store.writer import Entry


def move(entry: Entry, source: SqliteStore, target: PostgresStore, first_key: PublicKey) -> None:
    """Copy everything, under the lock that `entry` holds. The source is left as it is."""
    target.path.parent.mkdir(mode=0o700, exist_ok=True)
    target.close()
    _remove(target.path)  # left by a move that failed
    link, ledger = target.link, entry.ledger
    copy = PostgresLedger(link, ledger)
    with link.transaction():
        link.query("SELECT gateseal.register($1, $2)", ledger, first_key.did)
        if source.gaps().all:
            target.require_gaps()
            put(link, ledger, source.labelled())
        # A move that was cut short at its very end has left a start that can be built on.
        for batch in _batches(entry, source, copy.size()):
            encoded = msgspec.json.encode(batch)
            link.prepared(b"deliver", ledger, encoded, seconds=LONG_SECONDS)
        result = verify(copy.records(), first_key, expected_head=entry.head.hash, local=True)
        if not result.ok:
            problem = result.problems[0]
            raise VerificationError(
                f"The ledger was not moved, since its copy does not verify{problem.place}: "
                f"{problem.reason.rstrip('.')}. See `gateseal verify`."
            )
        target.begin_with(source.records(Selection(details=False)))
        target.copy_working_state(source)
        sync_folder(target.path.parent)


def retire(source: SqliteStore, kept_as: Path | None) -> None:
    """The moment of the move: from here on, no process can write to the old file."""
    source.scrub()  # which leaves nothing in the WAL
    source.close()
    if kept_as is not None:
        os.replace(source.path, kept_as)
    _remove(source.path)
    sync_folder(source.path.parent)


def _batches(entry: Entry, source: SqliteStore, start: int) -> Iterator[Batch]:
    before = source.record(start - 1)
    batch, weight = Batch(before.hash if before else None), 0
    earlier = source.records(Selection(end=start))
    batch.erased += spans_of(each.read_body().seq for each in earlier if each.detail is None)
    for first in range(start, entry.head.size, BLOCK):
        labels = source.labels(first, first + BLOCK)
        for record in source.records(Selection(start=first, end=first + BLOCK)):
            batch.rows.append(Row.read(record, labels[record.read_body().seq]))
            weight += len(record.canonical) + len(record.detail or "")
            if weight > BATCH_BYTES:
                yield batch
                batch, weight = Batch(record.hash), 0
    for ticket in source.tickets(entry.now):
        signed = SignedTicket.of(ticket, entry.key)
        batch.queue.append(QueueChange("put", ticket.id, signed, source.proposal(ticket.id)))
    yield batch


def _remove(database: Path) -> None:
    for suffix in FILE_SUFFIXES:
        Path(f"{database}{suffix}").unlink(missing_ok=True)
