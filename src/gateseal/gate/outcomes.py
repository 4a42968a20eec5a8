"""What is sealed after a decision: outcomes, and the observations of the bundled agents."""

from collections.abc import Mapping
from typing import Any

from gateseal.action import Action
from gateseal.gate import repeats
from gateseal.gate.interface import Delivery, Match, Result, Round
from gateseal.ledger.details import describe_input, digest, excerpt, labels_of
from gateseal.ledger.kinds import Finished, Observation, Ungated
from gateseal.ledger.masking import mask_value
from gateseal.ledger.records import Labels
from gateseal.store.working import WorkingState
from gateseal.store.writer import Entry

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


def seal_outcome(entry: Entry, decided: int, action: Action, result: Result) -> int:
    data = Finished(decided=decided, outcome=result.outcome)
    return entry.seal(data, _describe(result), labels_of(action))


def cut_short(round: Round) -> Result:
    """The outcome of a call whose release does not cover this round."""
    facts = {"rounds": round.number - 1} if round.number > 2 else {}
    return Result("unknown", error="Its next round had to be judged afresh.", facts=facts)


def seal_report(entry: Entry, executed: Action, result: Result, delivery: Delivery) -> Match:
    """Seal what a host says that it ran. Where that was not what was judged, keep what it was."""
    match = repeats.earlier_match(entry, executed, delivery)
    if match is None:
        match = _seal_against_release(entry, executed, result)
        repeats.note_match(entry, executed, delivery, match)
    return match


def _seal_against_release(entry: Entry, executed: Action, result: Result) -> Match:
    awaited = repeats.take_awaited(entry, executed)
    if awaited is None:
        entry.seal(Ungated(outcome=result.outcome), _exposed(executed, result), labels_of(executed))
        return "ungated"
    if awaited.fingerprint == repeats.fingerprint(executed):
        seal_outcome(entry, awaited.decided, executed, result)
        return "as judged"
    data = Finished(decided=awaited.decided, outcome=result.outcome, input_changed=True)
    entry.seal(data, _exposed(executed, result), labels_of(executed))
    return "changed"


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
