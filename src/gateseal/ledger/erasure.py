"""The `erased` record, and the count of details that are gone with or without one."""

import msgspec

from gateseal.errors import VerificationError
from gateseal.ledger.records import Body
from gateseal.ledger.spans import Marks, Span


def require_earlier_spans(spans: list[Span], seq: int) -> None:
    reached = -1
    for first, last in spans:
        if not reached < first <= last < seq:
            raise VerificationError("it does not list earlier records, in order")
        reached = last


class MissingDetails:
    """An `erased` record comes after what it erased, so each one is unexplained until then."""

    def __init__(self) -> None:
        self.erased = 0
        self.unexplained = Marks()

    def explain(self, erased: Body) -> None:
        self.erased += sum(self.unexplained.take(*span) for span in erased_by(erased))


def erased_by(erased: Body) -> list[Span]:
    try:
        spans = msgspec.convert(erased.data.get("records"), list[Span])
    except msgspec.ValidationError as error:
        raise VerificationError(f"it is not a valid erased record: {error}") from None
    require_earlier_spans(spans, erased.seq)
    return spans
