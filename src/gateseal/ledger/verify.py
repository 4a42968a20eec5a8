"""The verifier of Gateseal's own ledgers: one pass, with trust given from outside."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import field

from gateseal.errors import InputError, VerificationError
from gateseal.files import MB
from gateseal.keys import PublicKey
from gateseal.ledger.anchors import AnchorCheck, Anchors
from gateseal.ledger.chain import Link, Verification, walk
from gateseal.ledger.erasure import MissingDetails
from gateseal.ledger.gaps import Gap, Gaps
from gateseal.ledger.lineage import Lineage
from gateseal.ledger.records import FORMAT, Body, Record
from gateseal.ledger.runs import Run
from gateseal.ledger.signatures import BrokenRecord
from gateseal.ledger.spans import Span, common, count, describe, without
from gateseal.ledger.story import OnTrust, Story
from gateseal.text import count_of

_NO_ANCHORS = Anchors()
_LARGE_DETAIL = 1 * MB


class LedgerVerification(Verification, kw_only=True):
    format: str = FORMAT
    ledger: str | None = None
    current_key: str | None = None
    rotations: int = 0
    anchored: int = 0
    """How many records, from the first, a checkpoint from outside vouches for."""
    witnesses: list[str] = field(default_factory=list)
    released_by_grant: int = 0
    released_under_waiver: int = 0
    approvers_on_trust: list[OnTrust] = field(default_factory=list)
    details_erased: int = 0
    details_withheld: int = 0
    size: int = 0
    """One more than the last `seq`. Unlike `records`, it counts those in gaps."""
    gaps: list[Gap] = field(default_factory=list)
    """Each repair and restore."""
    lost: list[Span] = field(default_factory=list)
    archived: list[Span] = field(default_factory=list)
    """The records that are in an archive which was not read."""
    releases_unchecked: int = 0
    checkpoints_unchecked: int = 0


def verify(
    records: Iterable[Record | Run],
    key: PublicKey,
    *,
    approvers: frozenset[str] | None = None,
    anchors: Anchors = _NO_ANCHORS,
    expected_head: str | None = None,
    quick: bool = False,
    local: bool = False,
    whole_before: int | None = None,
) -> LedgerVerification:
    """Check every hash, link, signature and detail, and the story that they tell.

    An export may withhold details. The local store may not, so with `local` a missing one fails.
    `quick` leaves out the story, and the signatures that the head's signature covers. Only then,
    and only without checkpoints, may a `Run` stand in for its records.

    From `whole_before` on, as in an archive, any record may be left out.
    """
    result = LedgerVerification(key=key.did, quick=quick)
    rest = iter(records)
    try:
        if (opened := next(rest, None)) is None:
            return walk((), result)
        if isinstance(opened, Run):
            raise VerificationError("it is not an `opened` record")
        reader = _Reader(Lineage.opened_by(opened, key), approvers, anchors, quick)
        reader.whole_before = whole_before
    except (VerificationError, InputError) as error:
        result.fail(0, str(error))
        return result
    walk(reader.links(itertools.chain([opened], rest)), result, expected_head=expected_head)
    reader.account_for_holes(result, rest)
    reader.conclude(result, local)
    _describe(result)
    return result


class _Reader:
    """Gives the walker its links, and follows everything else that a ledger says."""

    def __init__(
        self, lineage: Lineage, approvers: frozenset[str] | None, anchors: Anchors, quick: bool
    ) -> None:
        self._lineage = lineage
        self._quick = quick
        self._story = Story(lineage.ledger, approvers)
        self._anchors = AnchorCheck(anchors, lineage.log)
        self._missing = MissingDetails()
        self._gaps: list[Gap] = []
        self._size = 0
        self._last: Record | None = None
        self._leaves = anchors.leaves
        self.whole_before: int | None = None

    def links(self, records: Iterator[Record | Run]) -> Iterator[Link]:
        for record in records:
            if isinstance(record, Run):
                yield from self._skip(record)
                continue
            body = record.check_hashes()
            self._lineage.require_own(body.ledger)
            signature = record.signature_by(self._lineage.current)
            if body.seq > self._size:
                yield self._hole(body.seq, body.previous)
            self._size, self._last = body.seq + 1, record
            yield Link(body.seq, record.hash, body.previous, signature)
            # This runs only once the walker has found the record in its place, and has moved on.
            try:
                self._follow(record, body)
            except VerificationError as error:
                raise BrokenRecord(body.seq, str(error)) from None

    def _hole(self, end: int, previous: str | None) -> Link:
        """No link crosses a hole, so the head's signature does not cover what came before it."""
        first, last = self._size, self._last
        if last and self._quick:
            try:
                self._lineage.open(last)
            except VerificationError as error:
                raise BrokenRecord(first - 1, str(error)) from None
        self._story.holes.append((first, end - 1))
        return Link(first, previous, last.hash if last else None, count=end - first)

    def _follow(self, record: Record, body: Body) -> None:
        if record.detail is None and body.detail_hash is not None:
            self._missing.unexplained.add(body.seq)
        if body.seq < self._anchors.size:
            self._anchors.follow(body.seq, record.canonical)
        if body.kind == "rotated":
            self._lineage = self._lineage.rotated_by(record)
        elif body.kind == "erased":
            self._missing.explain(body)
        elif body.kind == "gap":
            self._gaps.append(gap := Gap.read(body))
            for span in gap.details:
                self._missing.unexplained.take(*span)
        elif body.kind == "opened" and body.seq:
            raise VerificationError("a ledger is opened only once")
        if not self._quick:
            # Signatures are checked behind the reader, and parsing this could take a lot of memory.
            if len(record.detail or "") > _LARGE_DETAIL:
                self._lineage.open(record)
            self._story.follow(record, body)

    def _skip(self, run: Run) -> Iterator[Link]:
        if not self._quick or self._anchors.size:
            raise ValueError("this check needs every record")
        self._lineage.require_own(run.ledger)
        signature = run.last.signature_by(self._lineage.current)
        if run.first > self._size:
            yield self._hole(run.first, run.previous)
        self._size, self._last = run.first + run.count, run.last
        yield Link(run.first, run.last.hash, run.previous, signature, run.count)
        for seq in run.without_detail:
            self._missing.unexplained.add(seq)

    def account_for_holes(self, result: LedgerVerification, unread: Iterator[Record | Run]) -> None:
        holes = self._story.holes
        if holes and not result.ok:
            # This only chooses which fault to name: a hole, or the record that broke after it.
            with suppress(VerificationError, InputError):
                for record in unread:
                    if isinstance(record, Record) and '"kind":"gap"' in record.canonical:
                        self._gaps.append(Gap.read(record.read_body()))
        gaps = Gaps(self._gaps)
        due = holes if self.whole_before is None else common(holes, [(0, self.whole_before - 1)])
        unexplained = gaps.unexplained(due)
        if unexplained and (first := unexplained[0][0]) <= result.records:
            following = next(last + 1 for _, last in holes if last >= first)
            result.problems, result.records, result.head = [], first, None
            result.fail(first, f"it is missing or out of order: record {following} is in its place")
        result.gaps = [gap for gap in self._gaps if not gap.is_archive and gap.seq < result.records]
        result.archived = common(due, gaps.archived)
        result.lost = common(without(due, gaps.archived), gaps.lost)

    def conclude(self, result: LedgerVerification, local: bool) -> None:
        result.ledger = self._lineage.ledger
        # The reader runs ahead of the signatures, so it may have followed a forged record.
        result.approvers_on_trust = [
            entry for entry in self._story.on_trust if entry.seq < result.records
        ]
        if result.ok and local and self._missing.unexplained:
            result.records = self._missing.unexplained.first()
            result.fail(result.records, "its detail is gone, and no record says it was erased")
        result.size = result.records
        result.records -= count(common(self._story.holes, [(0, result.size - 1)]))
        if not result.ok:
            return
        result.current_key = self._lineage.current.did
        result.rotations = len(self._lineage.rotations)
        result.released_by_grant = self._story.released_by_grant
        result.released_under_waiver = self._story.released_under_waiver
        result.details_erased = self._missing.erased
        result.details_withheld = len(self._missing.unexplained)
        result.releases_unchecked = self._story.unchecked
        result.anchored, result.witnesses = self._anchors.conclude(
            result.size, Gaps(self._gaps, self._leaves), result.lost
        )
        result.checkpoints_unchecked = self._anchors.unchecked
        for problem in self._anchors.problems:
            result.fail(problem.seq, problem.reason)


def _describe(result: LedgerVerification) -> None:
    """Put the figures into words, and say what a success does not show."""
    notes, open_points = result.notes, result.not_proved
    notes += (gap.notice() for gap in result.gaps)
    if result.ok and result.rotations:
        notes.append(f"Key changed {count_of(result.rotations, 'time')}, to {result.current_key}")
    if result.ok and not result.quick:
        notes.append(f"Released by a signed grant: {count_of(result.released_by_grant, 'action')}")
    if waived := result.released_under_waiver:
        notes.append(f"Released under a signed waiver: {count_of(waived, 'action')}")
    for entry in result.approvers_on_trust:
        notes.append(f"Approver on trust ({entry.change}, record {entry.seq}): {entry.key}")
    if not result.ok:
        return
    if result.lost:
        open_points.append(f"anything of {describe(result.lost)}, which the ledger has lost.")
    if result.archived:
        open_points.append(
            f"anything of {describe(result.archived)} in an archive. Give it with --archive."
        )
    if result.releases_unchecked:
        releases = count_of(result.releases_unchecked, "release")
        open_points.append(f"that anybody signed for {releases}, whose approval is in a gap.")
    if result.checkpoints_unchecked:
        earlier = count_of(result.checkpoints_unchecked, "earlier checkpoint")
        open_points.append(f"that it agrees with {earlier}. That takes the archive.")
    if result.details_erased:
        notes.append(f"Erased: {count_of(result.details_erased, 'detail')}")
    if result.details_withheld:
        notes.append(f"Withheld: {count_of(result.details_withheld, 'detail')}")
    if result.anchored:
        by = f", cosigned by {', '.join(result.witnesses)}" if result.witnesses else ""
        notes.append(f"Anchored: {result.anchored:,} of {count_of(result.size, 'record')}{by}")
        open_points.append(
            f"that nothing was cut off or rewritten after record {result.anchored - 1}, "
            "where the checkpoint ends."
        )
    else:
        open_points.append("that its tail was not cut off. That takes a checkpoint kept elsewhere.")
    if result.details_withheld and (result.released_by_grant or waived):
        open_points.append(
            "that each action whose detail is withheld is the one that was approved."
        )
    if result.quick:
        open_points.append("the other records' own signatures, or any approval. Leave out --quick.")
