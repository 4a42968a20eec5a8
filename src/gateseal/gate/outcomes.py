"""What came of a released action, and whether what ran is what was judged."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from gateseal import strictjson
from gateseal.action import Action
from gateseal.clock import DAY
from gateseal.ledger.details import describe_input, digest, excerpt, labels_of
from gateseal.ledger.masking import mask_value
from gateseal.ledger.records import Outcome
from gateseal.store.writer import Entry
from gateseal.text import sha256

Match = Literal["as judged", "changed", "ungated"]

_REPORT_AWAITED = DAY


class Result(Struct, frozen=True):
    outcome: Outcome
    output: Any = None
    """Text or bytes, kept as hash and size."""
    error: str | None = None
    facts: Mapping[str, Any] = {}
    """Anything else for the detail, such as an exit status."""


def fingerprint(action: Action) -> str:
    """Of the tool and input alone: a host reports another directory after a `cd`."""
    return sha256(strictjson.dumps([action.tool, action.material_input]))


def seal_outcome(entry: Entry, decided: int, action: Action, result: Result) -> int:
    data = {"decided": decided, "outcome": result.outcome}
    return entry.seal("finished", data, _describe(result), labels_of(action))


def expect_report(entry: Entry, action: Action, decided: int) -> None:
    _await(entry, action, [*_awaited(entry, action), [decided, fingerprint(action)]])


def is_awaited(entry: Entry, action: Action, call_id: str, decided: int) -> bool:
    """Whether the call that record `decided` released has yet to be reported."""
    return any(seq == decided for seq, _ in _awaited(entry, replace(action, call_id=call_id)))


def seal_reported(entry: Entry, executed: Action, result: Result) -> Match:
    awaited = _awaited(entry, executed)
    if not awaited:
        entry.seal(
            "ungated", {"outcome": result.outcome}, _exposed(executed, result), labels_of(executed)
        )
        return "ungated"
    decided, judged = awaited.pop(0)
    _await(entry, executed, awaited)
    if judged == fingerprint(executed):
        seal_outcome(entry, decided, executed, result)
        return "as judged"
    data = {"decided": decided, "outcome": result.outcome, "input_changed": True}
    entry.seal("finished", data, _exposed(executed, result), labels_of(executed))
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


def _awaited(entry: Entry, action: Action) -> list[list[Any]]:
    return entry.store.recall("call", _call_key(action), entry.now) or []


def _await(entry: Entry, action: Action, calls: list[list[Any]]) -> None:
    if calls:
        entry.store.remember("call", _call_key(action), calls, entry.now + _REPORT_AWAITED)
    else:
        entry.store.forget("call", _call_key(action))


def _call_key(action: Action) -> str:
    # Without a call id, only the input itself can tell which call a report is about.
    return sha256(f"{action.session} {action.call_id or fingerprint(action)}")
