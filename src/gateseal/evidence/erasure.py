"""Takes details out of a ledger, and seals that it was done."""

from typing import Literal

from msgspec.structs import replace

from gateseal.errors import HomeError
from gateseal.home import Home
from gateseal.ledger.details import excerpt
from gateseal.ledger.erasure import Span, spans_of
from gateseal.ledger.kinds import Erased
from gateseal.store.rows import Selection
from gateseal.text import count_of
from gateseal.undo.journal import BEGUN_IN, Journal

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
    # The copies go first, while the records still say which session they are of.
    Journal(home).erase(_spans_selected(home, selections))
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


def _spans_selected(home: Home, selections: list[Selection]) -> list[Span]:
    """An outcome stands for its action, since it is the outcome that names what changed."""
    if not home.undo_folder.exists():
        return []
    selected = set()
    for selection in selections:
        for record in home.store.records(replace(selection, details=False)):
            body = record.read_body()
            selected.add(body.data[BEGUN_IN[body.kind]] if body.kind in BEGUN_IN else body.seq)
    return spans_of(sorted(selected))


def _summary(spans: list[Span], by: Choice, reason: str) -> str:
    count = count_of(sum(last - first + 1 for first, last in spans), "detail")
    return f"{count}, by {by}" + (f": {excerpt(reason, 500)}" if reason else "")
