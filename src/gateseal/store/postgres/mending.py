"""Brings the database, and the home's memory of it, into line with a ledger that was rebuilt."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from gateseal import clock
from gateseal.errors import HomeError, VerificationError
from gateseal.files import sync
from gateseal.keys import PublicKey
from gateseal.ledger.records import Record
from gateseal.ledger.verify import verify
from gateseal.store.postgres import schema
from gateseal.store.postgres.batch import BATCH_BYTES, Row
from gateseal.store.postgres.link import LONG_SECONDS, Link
from gateseal.store.postgres.reading import PostgresLedger
from gateseal.store.postgres.store import PostgresStore
from gateseal.store.rows import BLOCK, Labelled, Selection
from gateseal.store.sqlite import SqliteStore


def prepare(target: PostgresStore, ledger: str, first_key: PublicKey) -> None:
    """The database may have been made anew."""
    with closing(Link(target.link.address)) as link:
        schema.prepare(link)
        schema.require_gaps(link)
        link.query("SELECT gateseal.register($1, $2)", ledger, first_key.did)


def remains(target: PostgresStore) -> Iterator[Labelled]:
    """All that the database holds, and what the home has yet to send it."""
    yield from target.labelled()
    with suppress(HomeError, msgspec.DecodeError):
        yield from target.remembered()


def mend(
    target: PostgresStore, rebuilt: SqliteStore, ledger: str, first_key: PublicKey, unfit: Path
) -> None:
    """In one transaction. The rows that it removes or replaces are kept in the file `unfit`."""
    link, stored = target.link, PostgresLedger(target.link, ledger)
    with link.transaction(), unfit.open("ab") as file:
        for record in stored.records():
            if not _is_in(rebuilt, record):
                file.write(record.as_line())
        file.flush()
        sync(file.fileno())
        put(link, ledger, _differing(rebuilt, stored))
        gaps = rebuilt.gaps().all
        # The last one lists all that is lost now. An earlier loss may have been made good.
        for gap in [*(each for each in gaps if each.is_archive), gaps[-1]]:
            removal = "SELECT gateseal.remove($1, $2, 0, $2)"
            link.query(removal, ledger, gap.seq, seconds=LONG_SECONDS)
        head = next(rebuilt.records(newest_first=True)).hash
        result = verify(stored.records(), first_key, expected_head=head, local=True)
        if not result.ok:
            problem = result.problems[0]
            raise HomeError(
                f"Nothing was changed. The database holds a forged row{problem.place} "
                f"({problem.reason}), which a gate may not remove. Ask the administrator to delete "
                "it, and run this again."
            )


def put(link: Link, ledger: str, records: Iterable[Labelled]) -> None:
    """Each in its own place, which need not follow the last."""
    rows, weight = [], 0
    for record, labels in records:
        rows.append(Row.read(record, labels))
        weight += len(record.canonical) + len(record.detail or "")
        if weight > BATCH_BYTES:
            _send(link, ledger, rows)
            rows, weight = [], 0
    _send(link, ledger, rows)


def remember(target: PostgresStore, rebuilt: SqliteStore) -> None:
    """Make the file of a store that has none yet."""
    target.begin_with(rebuilt.records(Selection(details=False)))
    target.copy_working_state(rebuilt)
    target.close()


def clear_queue(target: PostgresStore, ledger: str) -> None:
    """Approvers elsewhere are no longer shown the tickets that have ended."""
    with target.transaction():
        for [id] in target.link.query("SELECT id FROM gateseal.queue WHERE ledger = $1", ledger):
            if target.ticket(id, clock.now()) is None:
                target.drop_ticket(id)


def _send(link: Link, ledger: str, rows: list[Row]) -> None:
    encoded = msgspec.json.encode(rows)
    link.query("SELECT gateseal.mend($1, $2)", ledger, encoded, seconds=LONG_SECONDS)


def _is_in(rebuilt: SqliteStore, record: Record) -> bool:
    try:
        return rebuilt.record(record.check_hashes().seq) == record
    except VerificationError:
        return False


def _differing(rebuilt: SqliteStore, stored: PostgresLedger) -> Iterator[Labelled]:
    wanted = rebuilt.labelled()
    while some := list(itertools.islice(wanted, BLOCK)):
        first, last = (some[end][0].read_body().seq for end in (0, -1))
        present = set(stored.records(Selection(start=first, end=last + 1)))
        yield from (each for each in some if each[0] not in present)
