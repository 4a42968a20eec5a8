"""Boils a stretch of records down to one link, so that a quick check can be shared out."""

import itertools
from collections.abc import Iterator

from msgspec import Struct

from gateseal.errors import VerificationError
from gateseal.ledger.chain import Link, Verification, walk
from gateseal.ledger.records import FORMAT, Record

_NEVER_IN_A_RUN = frozenset({"opened", "rotated", "erased", "gap"})


class Run(Struct, frozen=True):
    """Records whose hashes hold, which link to each other, and which change no key."""

    ledger: str
    first: int
    previous: str | None
    count: int
    last: Record
    without_detail: list[int]


def as_run(records: Iterator[Record]) -> Run | None:
    """None if they need a closer look."""
    last = next(records, None)
    if last is None:
        return None
    first, without_detail = last.check_hashes(), []

    def links(start: Record) -> Iterator[Link]:
        nonlocal last
        for last in itertools.chain([start], records):
            body = last.check_hashes()
            if body.kind in _NEVER_IN_A_RUN or body.ledger != first.ledger:
                raise VerificationError("it is for the reader itself")
            if last.detail is None and body.detail_hash is not None:
                without_detail.append(body.seq)
            yield Link(body.seq, last.hash, body.previous)

    result = Verification(format=FORMAT)
    if not walk(links(last), result, first_seq=first.seq, genesis=first.previous).ok:
        return None
    head = last.without_detail()
    return Run(first.ledger, first.seq, first.previous, result.records, head, without_detail)
