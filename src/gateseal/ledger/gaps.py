"""Gaps: runs of records that a ledger lacks, and the `gap` records that say why.

A `gap` record comes after the records that it accounts for, as an `erased` one does. So a reader
notes each hole as it passes, and asks at the end whether all of them have been accounted for.
"""

import bisect
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from gateseal.errors import VerificationError
from gateseal.ledger import merkle
from gateseal.ledger.erasure import require_earlier_spans
from gateseal.ledger.records import Body
from gateseal.ledger.spans import Span, common, describe, holds, merged, without

Why = Literal["archive", "repair", "restore"]

Leaves = Callable[[int, int], list[bytes]]
"""What a store says are the Merkle leaves from a first record to a last."""

ESSENTIAL_KINDS = ("opened", "rotated", "approver", "erased", "gap")
"""Without these the other records cannot be checked. No archive takes them out of the store."""


class Gap(Struct, frozen=True, kw_only=True):
    """What a `gap` record says."""

    seq: int
    time: str
    why: Why
    records: list[Span]
    roots: list[Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]] = []
    before: int = 0
    details: list[Span] = []
    open_ended: bool = False

    @classmethod
    def read(cls, body: Body) -> "Gap":
        try:
            gap = msgspec.convert(body.data | {"seq": body.seq, "time": body.time}, cls)
        except msgspec.ValidationError as error:
            raise VerificationError(f"it is not a valid gap record: {error}") from None
        require_earlier_spans(gap.records, gap.seq)
        require_earlier_spans(gap.details, gap.seq)
        # No check reports an archive as a loss, so it must not be able to excuse one.
        if gap.is_archive and (gap.details or gap.open_ended):
            raise VerificationError("it is not a valid gap record: an archive loses nothing")
        if gap.is_archive and not (
            len(gap.roots) == len(gap.records)
            and all(1 << merkle.level_at(a, b + 1) == b + 1 - a for a, b in gap.records)
        ):
            raise VerificationError("it does not give a whole subtree for each archived run")
        return gap

    @property
    def is_archive(self) -> bool:
        return self.why == "archive"

    def describe(self) -> str:
        if self.is_archive:
            return f"{describe(self.records)} moved to an archive"
        told = [f"{describe(self.records)} lost"] if self.records else []
        if self.details:
            told.append(f"the details of {describe(self.details)} lost")
        if self.open_ended:
            told.append("an unknown number lost at the end")
        return ", and ".join(told) or "nothing lost"

    def notice(self) -> str:
        return f"GAP, sealed by a {self.why} in record {self.seq} at {self.time}: {self.describe()}"


class Gaps:
    """All of one ledger's."""

    def __init__(self, gaps: Iterable[Gap], leaves: Leaves | None = None) -> None:
        self.all = list(gaps)
        self._leaves = leaves
        self.lost = merged(span for gap in self.all if not gap.is_archive for span in gap.records)
        self._subtrees = sorted(
            (first, last, bytes.fromhex(root))
            for gap in self.all
            if gap.is_archive
            for (first, last), root in zip(gap.records, gap.roots, strict=True)
        )
        self.archived = merged((first, last) for first, last, _ in self._subtrees)

    def unexplained(self, holes: list[Span]) -> list[Span]:
        return without(without(holes, self.archived), self.lost)

    def reason_for(self, seq: int) -> Gap | None:
        listing = (gap for gap in self.all[::-1] if any(a <= seq <= b for a, b in gap.records))
        return next(listing, None)

    def subtrees(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        """The level and the hash of each subtree that stands for these absent records.

        An archive keeps the true hashes. A lost record counts as an empty leaf, so that the ledger
        can be anchored again, and so that no checkpoint from before the loss agrees with it.
        """
        while start < end:
            if holds(self.archived, start):
                level, root = self._archived_subtree(start, end)
            elif holds(self.lost, start):
                [(_, last), *_] = without(common([(start, end - 1)], self.lost), self.archived)
                level = merkle.level_at(start, last + 1)
                root = merkle.blank_subtree(level)
            else:
                raise VerificationError(f"record {start} is missing")
            yield level, root
            start += 1 << level

    def _archived_subtree(self, start: int, end: int) -> tuple[int, bytes]:
        after = bisect.bisect_left(self._subtrees, (start, end))
        if after and self._subtrees[after - 1][0] == start:
            _, last, root = self._subtrees[after - 1]
            return merkle.level_at(start, last + 1), root
        # Only a part of one is wanted. Its leaves count if they lead to the root that was signed.
        first, last, root = next(each for each in self._subtrees if each[0] <= start <= each[1])
        leaves = self._leaves(first, last) if self._leaves else []
        if merkle.root_of(leaves) != root:
            raise VerificationError(f"record {start} is in an archive")
        level = merkle.level_at(start, min(end, last + 1))
        return level, merkle.root_of(leaves[start - first :][: 1 << level])
