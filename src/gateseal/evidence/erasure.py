"""Takes details out of a ledger, and seals that it was done."""

from typing import Literal

from gateseal.errors import HomeError
from gateseal.home import Home
from gateseal.ledger.details import excerpt
from gateseal.ledger.erasure import Span, spans_of
from gateseal.ledger.kinds import Erased
from gateseal.store.rows import Selection
from gateseal.text import count_of

Choice = Literal["record", "session", "age"]

_SPANS_IN_A_RECORD = 1000
_STILL_IN_FORCE = ("approver", "policy")


def erasable(home: Home, by: Choice, selections: list[Selection]) -> list[int]:
    """The records that would lose their detail. Age spares approvers' names and policies."""
    sparing = _STILL_IN_FORCE if by == "age" else ()
    return sorted({seq for each in selections for seq in home.store.detailed(each, sparing)})


def erase(home: Home, by: Choice, selections: list[Selection], reason: str = "") -> list[int]:
    """Returns the records erased. The files are scrubbed even if there are none, so that
    running it again finishes an erasure that was cut short."""
    with home.writer.entry() as entry:
        chosen = erasable(home, by, selections)
        spans = spans_of(chosen)
        home.store.erase(spans)
        for start in range(0, len(spans), _SPANS_IN_A_RECORD):
            some = spans[start : start + _SPANS_IN_A_RECORD]
            summary = _summary(some, by, reason)
            entry.seal(Erased(by=by, records=some), {"summary": summary})
        home.store.sweep(entry.now)
    try:
        home.store.scrub()
    except HomeError as error:
        raise HomeError(
            f"The details are out of the ledger, but may linger in its files. {error} "
            "Then run this command again."
        ) from None
    return chosen


def _summary(spans: list[Span], by: Choice, reason: str) -> str:
    count = count_of(sum(last - first + 1 for first, last in spans), "detail")
    return f"{count}, by {by}" + (f": {excerpt(reason, 500)}" if reason else "")
