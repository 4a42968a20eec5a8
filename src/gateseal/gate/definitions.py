"""Tool definitions, pinned when first seen, so that a server cannot change one unnoticed."""

import json
from collections.abc import Iterator, Mapping

import msgspec

from gateseal import clock
from gateseal.action import Action, Evidence
from gateseal.store.base import Store
from gateseal.store.working import Topic
from gateseal.text import sha256, shorten

_CHANGED = "tool.changed"
UNLISTED = "null"
"""The definition of a tool that its server does not list. It is never pinned unasked."""

_PINS = Topic("pin", str)
_WARNING = "The definition has changed since it was pinned. Approving accepts the new one."
_LONGEST_PLACE = 200
_ABSENT = object()


def pin_unseen(store: Store, definitions: Mapping[str, str]) -> None:
    now = clock.now()
    definitions = {tool: text for tool, text in definitions.items() if text != UNLISTED}
    if all(store.recall(_PINS, tool, now) is not None for tool in definitions):
        return
    with store.transaction():
        for tool, definition in definitions.items():
            if store.recall(_PINS, tool, now) is None:
                store.remember(_PINS, tool, definition)


def accept(store: Store, tool: str, definition: str) -> None:
    """For the transaction that spends a grant whose proposal showed the difference."""
    store.remember(_PINS, tool, definition)


def bind(store: Store, action: Action, definition: str | None) -> Action:
    """The action with its tool's definition as evidence, and as a risk if that has changed."""
    if definition is None:
        return action
    pinned = store.recall(_PINS, action.tool, clock.now())
    changed = pinned is not None and pinned != definition
    note = _difference(pinned, definition) if pinned and changed else ""
    evidence = Evidence("tool definition", action.tool, f"sha256:{sha256(definition)}", note)
    return msgspec.structs.replace(
        action,
        evidence=(*action.evidence, evidence),
        risks=(*action.risks, _CHANGED) if changed else action.risks,
    )


def has_changed(action: Action) -> bool:
    return _CHANGED in action.risks


def _difference(pinned: str, offered: str) -> str:
    changes = _changes(json.loads(pinned), json.loads(offered), "")
    return "\n".join([_WARNING, *changes])


def _changes(before: object, after: object, place: str) -> Iterator[str]:
    """Member by member, which unlike a line diff takes linear time on anything a server sends."""
    if isinstance(before, dict) and isinstance(after, dict):
        # Only names that were pinned already are cut, or a long one would repeat on every line.
        prefix = place and f"{shorten(place, _LONGEST_PLACE)}."
        for name in sorted(before.keys() | after.keys()):
            step = name if name.isidentifier() else json.dumps(name)
            yield from _changes(before.get(name, _ABSENT), after.get(name, _ABSENT), prefix + step)
        return
    old, new = (
        each is not _ABSENT and json.dumps(each, ensure_ascii=False, sort_keys=True)
        for each in (before, after)
    )
    if old != new:
        yield from (f"{sign} {place}: {text}" for sign, text in (("-", old), ("+", new)) if text)
