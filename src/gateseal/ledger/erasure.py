"""The `erased` record, and the count of details that are gone with or without one."""

from collections.abc import Iterable

import msgspec

from gateseal.errors import VerificationError
from gateseal.ledger.records import Body

Span = tuple[int, int]
"""The first and the last `seq` of a run of records."""


def spans_of(ascending: Iterable[int]) -> list[Span]:
    spans: list[Span] = []
    for seq in ascending:
        if spans and spans[-1][1] == seq - 1:
            spans[-1] = (spans[-1][0], seq)
        else:
            spans.append((seq, seq))
    return spans


def require_earlier_spans(spans: list[Span], seq: int) -> None:
    reached = -1
    for first, last in spans:
        if not reached < first <= last < seq:
            raise VerificationError("it does not list earlier records, in order")
        reached = last


class MissingDetails:
    """An `erased` record comes after what it erased, so each gap is unexplained until then."""

    def __init__(self) -> None:
        self.erased = 0
        self._unexplained = bytearray()

    @property
    def withheld(self) -> int:
        return self._unexplained.count(1)

    @property
    def first_withheld(self) -> int:
        return self._unexplained.find(1)

    def note(self, seq: int) -> None:
        self._unexplained += bytes(seq - len(self._unexplained)) + b"\1"

    def explain(self, erased: Body) -> None:
        try:
            spans = msgspec.convert(erased.data.get("records"), list[Span])
        except msgspec.ValidationError as error:
            raise VerificationError(f"it is not a valid erased record: {error}") from None
        require_earlier_spans(spans, erased.seq)
        for first, last in spans:
            gaps = self._unexplained[first : last + 1]
            self.erased += gaps.count(1)
            self._unexplained[first : last + 1] = bytes(len(gaps))
