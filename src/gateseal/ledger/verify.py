"""The verifier of Gateseal's own ledgers: one pass, with trust given from outside."""

import itertools
from collections.abc import Iterable, Iterator

from msgspec import field

from gateseal.errors import InputError, VerificationError
from gateseal.files import MB
from gateseal.keys import PublicKey
from gateseal.ledger.anchors import AnchorCheck, Anchors
from gateseal.ledger.chain import Link, Verification, walk
from gateseal.ledger.erasure import MissingDetails
from gateseal.ledger.lineage import Lineage
from gateseal.ledger.records import FORMAT, Body, Record
from gateseal.ledger.runs import Run
from gateseal.ledger.signatures import BrokenRecord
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


def verify(
    records: Iterable[Record | Run],
    key: PublicKey,
    *,
    approvers: frozenset[str] | None = None,
    anchors: Anchors = _NO_ANCHORS,
    expected_head: str | None = None,
    quick: bool = False,
    local: bool = False,
) -> LedgerVerification:
    """Check every hash, link, signature and detail, and the story that they tell.

    An export may withhold details. The local store may not, so with `local` a missing one fails.
    `quick` leaves out the story, and the signatures that the head's signature covers. Only then,
    and only without checkpoints, may a `Run` stand in for its records.
    """
    result = LedgerVerification(key=key.did, quick=quick)
    rest = iter(records)
    try:
        if (opened := next(rest, None)) is None:
            return walk((), result)
        if isinstance(opened, Run):
            raise VerificationError("it is not an `opened` record")
        reader = _Reader(Lineage.opened_by(opened, key), approvers, anchors, quick)
    except (VerificationError, InputError) as error:
        result.fail(0, str(error))
        return result
    walk(reader.links(itertools.chain([opened], rest)), result, expected_head=expected_head)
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

    def links(self, records: Iterator[Record | Run]) -> Iterator[Link]:
        for record in records:
            if isinstance(record, Run):
                yield from self._skip(record)
                continue
            body = record.check_hashes()
            self._lineage.require_own(body.ledger)
            signature = record.signature_by(self._lineage.current)
            yield Link(body.seq, record.hash, body.previous, signature)
            # This runs only once the walker has found the record in its place, and has moved on.
            try:
                self._follow(record, body)
            except VerificationError as error:
                raise BrokenRecord(body.seq, str(error)) from None

    def _follow(self, record: Record, body: Body) -> None:
        if record.detail is None and body.detail_hash is not None:
            self._missing.note(body.seq)
        if body.seq < self._anchors.size:
            self._anchors.follow(record.canonical)
        if body.kind == "rotated":
            self._lineage = self._lineage.rotated_by(record)
        elif body.kind == "erased":
            self._missing.explain(body)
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
        yield Link(run.first, run.last.hash, run.previous, signature, run.count)
        for seq in run.without_detail:
            self._missing.note(seq)

    def conclude(self, result: LedgerVerification, local: bool) -> None:
        result.ledger = self._lineage.ledger
        # The reader runs ahead of the signatures, so it may have followed a forged record.
        result.approvers_on_trust = [
            entry for entry in self._story.on_trust if entry.seq < result.records
        ]
        if not result.ok:
            return
        if local and self._missing.withheld:
            result.records = self._missing.first_withheld
            result.fail(result.records, "its detail is gone, and no record says it was erased")
            return
        result.current_key = self._lineage.current.did
        result.rotations = len(self._lineage.rotations)
        result.released_by_grant = self._story.released_by_grant
        result.released_under_waiver = self._story.released_under_waiver
        result.details_erased = self._missing.erased
        result.details_withheld = self._missing.withheld
        result.anchored, result.witnesses = self._anchors.conclude()
        for problem in self._anchors.problems:
            result.fail(problem.seq, problem.reason)


def _describe(result: LedgerVerification) -> None:
    """Put the figures into words, and say what a success does not show."""
    notes, open_points = result.notes, result.not_proved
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
    if result.details_erased:
        notes.append(f"Erased: {count_of(result.details_erased, 'detail')}")
    if result.details_withheld:
        notes.append(f"Withheld: {count_of(result.details_withheld, 'detail')}")
    if result.anchored:
        by = f", cosigned by {', '.join(result.witnesses)}" if result.witnesses else ""
        notes.append(f"Anchored: {result.anchored:,} of {count_of(result.records, 'record')}{by}")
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
