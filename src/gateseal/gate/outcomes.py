"""What is sealed after a decision: outcomes, and the observations of the bundled agents."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gateseal.action import Action
from gateseal.gate import repeats
from gateseal.gate.interface import Delivery, Match, Result, Round
from gateseal.ledger.details import describe_input, digest, excerpt, labels_of
from gateseal.ledger.kinds import Finished, Observation, Ungated
from gateseal.ledger.masking import mask_value
from gateseal.ledger.records import Labels
from gateseal.store.working import WorkingState
from gateseal.store.writer import Entry

if TYPE_CHECKING:
    from gateseal.undo.journal import Changed

_NO_LABELS = Labels()


class Journal:
    """A transaction for code outside the gate. It can seal no decision, and no approval."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self.now = entry.now
        self.store: WorkingState = entry.store

    def seal(
        self, data: Observation, detail: Mapping[str, Any], labels: Labels = _NO_LABELS
    ) -> int:
        """Append a record and return its `seq`. User text belongs in `detail`, masked."""
        if not isinstance(data, Observation):
            raise TypeError(f"only the gate seals a {data.kind} record")
        return self._entry.seal(data, detail, labels)


def seal_outcome(
    entry: Entry,
    decided: int,
    action: Action,
    result: Result,
    changed: "Changed | None" = None,
    *,
    input_changed: bool = False,
) -> int:
    data = Finished(
        decided=decided,
        outcome=result.outcome,
        input_changed=input_changed,
        changes=changed.paths if changed else None,
    )
    detail = _exposed(action, result) if input_changed else _describe(result)
    if changed:
        detail["changed"] = changed.detail
    return entry.seal(data, detail, labels_of(action))


def cut_short(round: Round) -> Result:
    """The outcome of a call whose release does not cover this round."""
    facts = {"rounds": round.number - 1} if round.number > 2 else {}
    return Result("unknown", error="Its next round had to be judged afresh.", facts=facts)


def seal_report(
    entry: Entry, executed: Action, result: Result, delivery: Delivery, changed: "Changed | None"
) -> Match:
    """Seal what a host says that it ran. Where that was not what was judged, keep what it was."""
    match = repeats.earlier_match(entry, executed, delivery)
    if match is None:
        match = _seal_against_release(entry, executed, result, changed)
        repeats.note_match(entry, executed, delivery, match)
    return match


def _seal_against_release(
    entry: Entry, executed: Action, result: Result, changed: "Changed | None"
) -> Match:
    awaited = repeats.take_awaited(entry, executed)
    if awaited is None:
        entry.seal(Ungated(outcome=result.outcome), _exposed(executed, result), labels_of(executed))
        return "ungated"
    differs = awaited.fingerprint != repeats.fingerprint(executed)
    # Two reports of calls that look alike may have come at once, and both looked at the first.
    changed = changed if changed and changed.seq == awaited.decided else None
    seal_outcome(entry, awaited.decided, executed, result, changed, input_changed=differs)
    return "changed" if differs else "as judged"


def _describe(result: Result) -> dict[str, Any]:
    detail: dict[str, Any] = mask_value(result.facts)
    if result.output is not None:
        detail["output"] = digest(result.output)
    if result.error is not None:
        detail["error"] = excerpt(result.error)
    return detail


def _exposed(executed: Action, result: Result) -> dict[str, Any]:
    told = {"tool": executed.tool, "cwd": executed.cwd, "call_id": executed.call_id}
    executed_input = describe_input(executed.input)
    return _describe(result) | {"executed": mask_value(told) | {"input": executed_input}}
