"""Makes one ledger out of whatever was found of it, in any order and in any state.

A record is kept only if the ledger's key signed it, it links to its neighbour, and it fits the
story so far. A detail is kept only if a kept record names its hash, and nobody has erased it.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gateseal.errors import InputError, VerificationError
from gateseal.keys import PublicKey
from gateseal.ledger.erasure import erased_by
from gateseal.ledger.gaps import ESSENTIAL_KINDS, Gap, Gaps
from gateseal.ledger.lineage import Lineage
from gateseal.ledger.records import Body, Labels, Record
from gateseal.ledger.spans import Span, extend, holds, merged
from gateseal.ledger.story import Story
from gateseal.store.connection import connect
from gateseal.store.rows import Detail, Labelled
from gateseal.text import sha256

_TABLES = (
    """CREATE TABLE found (
        seq INTEGER, essential INTEGER, previous TEXT, canonical TEXT, hash TEXT, signature TEXT,
        UNIQUE (seq, hash, signature))""",
    "CREATE INDEX essentials ON found (seq) WHERE essential",
    "CREATE TABLE details (hash TEXT PRIMARY KEY, detail TEXT, session TEXT, tool TEXT)",
)
_ADD_DETAIL = """
    INSERT INTO details VALUES (?1, ?2, ?3, ?4) ON CONFLICT (hash)
    DO UPDATE SET session = coalesce(session, ?3), tool = coalesce(tool, ?4)"""
# A write that never committed can leave a second record for one place. Nothing links to that.
_CANDIDATES = """
    SELECT seq, canonical, hash, signature FROM found WHERE seq >= ? AND seq < ? ORDER BY seq,
    NOT EXISTS (SELECT 1 FROM found AS next WHERE next.seq = found.seq + 1
        AND next.previous = found.hash), rowid"""
_AT_ONCE = 1000


class Sieve:
    """It works in a scratch file, since a ledger need not fit in memory."""

    def __init__(self, file: Path, ledger: str, first_key: PublicKey) -> None:
        file.touch(0o600)
        self._connection = connect(file, syncing=False, what="The scratch file")
        self._query = self._connection.query
        self._ledger, self._first_key = ledger, first_key
        for statement in ("PRAGMA journal_mode = OFF", "PRAGMA synchronous = OFF", *_TABLES):
            self._query(statement)
        self.size = 0
        """One more than the last `seq` that the key is known to have signed."""
        self.holes: list[Span] = []
        self.lost_details: list[Span] = []
        self.gaps = Gaps(())
        self.left_to_archives: list[Span] = []
        """The records that were found, and left out since they have been archived."""
        self.unfit: list[Span] = []
        """Those that the key signed, and that were left out since they do not fit the others."""
        self.first_misfit = ""
        self.has_unfit_approver = False

    def close(self) -> None:
        self._connection.close()

    def add(self, finds: Iterable[Record | Detail]) -> int:
        """Counts the records of this ledger among them."""
        count = 0
        with self._connection.transaction():
            for found in finds:
                if isinstance(found, Detail):
                    row = (sha256(found.text), found.text, found.labels.session, found.labels.tool)
                    self._query(_ADD_DETAIL, *row)
                elif (body := _body_of(found)) and body.ledger == self._ledger:
                    count += 1
                    self._query(
                        "INSERT OR IGNORE INTO found VALUES (?, ?, ?, ?, ?, ?)",
                        *(body.seq, body.kind in ESSENTIAL_KINDS, body.previous),
                        *(found.canonical, found.hash, found.signature),
                    )
        return count

    def lineage(self) -> Lineage | None:
        """None if the first record was not found."""
        lineage = None
        for record in self._essentials():
            with suppress(VerificationError):
                if lineage is None:
                    lineage = Lineage.opened_by(record, self._first_key)
                elif record.read_body().kind == "rotated":
                    lineage = lineage.rotated_by(record)
        return lineage

    def sift(self, lineage: Lineage) -> Iterator[Labelled]:
        """In order. The attributes are complete once this has run out."""
        erased, excused = self._read_absences(lineage)
        story, last, end = Story(self._ledger, None), None, 0
        story.holes = self.holes
        for seq, candidates in itertools.groupby(self._candidates(), lambda pair: pair[0]):
            if holds(self.gaps.archived, seq):
                extend(self.left_to_archives, seq, seq)
                continue
            misfit = None
            for body, record in _signed(candidates, lineage):
                self.size = seq + 1
                try:
                    if last and seq == end and body.previous != last.hash:
                        raise VerificationError("it does not link to the record before it")
                    if seq > end:
                        extend(self.holes, end, seq - 1)
                        last, end = None, seq
                    record, labels = self._with_detail(record, body, erased)
                    story.follow(record, body)
                except (VerificationError, InputError) as error:
                    misfit = body, str(error)
                    continue
                if body.detail_hash and not record.detail and not holds(excused, seq):
                    extend(self.lost_details, seq, seq)
                last, end, misfit = record, seq + 1, None
                yield record, labels
                break
            if misfit:
                self._note_unfit(*misfit)
        if self.size > end:
            extend(self.holes, end, self.size - 1)

    def _note_unfit(self, body: Body, reason: str) -> None:
        extend(self.unfit, body.seq, body.seq)
        self.first_misfit = self.first_misfit or reason
        self.has_unfit_approver |= body.kind == "approver"

    def _read_absences(self, lineage: Lineage) -> tuple[list[Span], list[Span]]:
        """The details that were erased, and all that are known to be gone."""
        erased: list[Span] = []
        gaps = []
        for record in self._essentials():
            with suppress(VerificationError):
                body = lineage.open(record)
                if body.kind == "erased":
                    erased += erased_by(body)
                elif body.kind == "gap":
                    gaps.append(Gap.read(body))
        self.gaps = Gaps(gaps)
        return merged(erased), merged([*erased, *(span for gap in gaps for span in gap.details)])

    def _with_detail(self, record: Record, body: Body, erased: list[Span]) -> Labelled:
        wanted = None if holds(erased, body.seq) else body.detail_hash
        found = self._query("SELECT detail, session, tool FROM details WHERE hash = ?", wanted)
        detail, session, tool = found[0] if found else (None, None, None)
        whole = Record(record.canonical, record.hash, record.signature, detail)
        return whole, Labels(session, tool)

    def _essentials(self) -> list[Record]:
        listing = "SELECT canonical, hash, signature FROM found WHERE essential ORDER BY seq"
        return [Record(row[0], row[1], row[2], None) for row in self._query(listing)]

    def _candidates(self) -> Iterator[tuple[int, Record]]:
        end, following = 0, "SELECT min(seq) FROM found WHERE seq >= ?"
        while (start := self._query(following, end)[0][0]) is not None:
            end = start + _AT_ONCE
            for seq, canonical, hash, signature in self._query(_CANDIDATES, start, end):
                yield seq, Record(canonical, hash, signature, None)


def _signed(
    candidates: Iterable[tuple[int, Record]], lineage: Lineage
) -> Iterator[tuple[Body, Record]]:
    for _, record in candidates:
        with suppress(VerificationError, InputError):
            yield lineage.open(record), record


def _body_of(record: Record) -> Body | None:
    try:
        return record.without_detail().check_hashes()
    except VerificationError:
        return None
