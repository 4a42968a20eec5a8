"""An edit to a host's settings, when its result is known and leaves Gateseal's hook as it was."""

import json
from collections.abc import Mapping
from difflib import unified_diff
from typing import Any

from gateseal import strictjson
from gateseal.effects.repository import small_file
from gateseal.errors import GatesealError
from gateseal.patterns import lazy_pattern

_MOST_DIFF_LENGTH = 8000
_MOST_LINES = 2000
# These switch hooks off, or change the environment in which the hook's command runs.
_SWITCHES = lazy_pattern(r"(?i)hook|^env$|^version$|^advanced$|^security$|^admin$|shell")
# Some hosts take the new text from such a member, and pass over the ones that are read here.
_OTHER_SPELLINGS = lazy_pattern(r"^(old|new)(?!_string$)|_text$")
_RULE_LISTS = ("allow", "ask", "deny", "additionalDirectories")


def diff_of_safe_edit(path: str, given: Mapping[str, Any]) -> tuple[str, ...]:
    """The lines that a file tool would change, or none if the edit is not to be offered."""
    before = small_file(path)
    after = _result(before, given)
    if after is None or max(before.count("\n"), after.count("\n")) > _MOST_LINES:
        return ()
    try:
        old, new = strictjson.loads(before or "{}", path), strictjson.loads(after, path)
    except (GatesealError, ValueError):
        return ()
    if not (isinstance(old, dict) and isinstance(new, dict) and _keeps_the_hook(old, new)):
        return ()
    diff = tuple(unified_diff(before.splitlines(), after.splitlines(), n=2, lineterm=""))[2:]
    return diff if sum(map(len, diff)) <= _MOST_DIFF_LENGTH else ()


def _result(text: str, given: Mapping[str, Any]) -> str | None:
    if any(map(_OTHER_SPELLINGS.search, given)):
        return None
    if "content" in given:
        is_plain = isinstance(given["content"], str) and not {"old_string", "edits"} & {*given}
        return given["content"] if is_plain else None
    edits = given.get("edits", [given])
    for edit in edits if isinstance(edits, list | tuple) and len(edits) < 100 else [None]:
        match edit:
            case dict() if any(map(_OTHER_SPELLINGS.search, edit)):
                return None
            # Where there is no exact match, hosts look for a near one, each in its own way.
            case {"old_string": str(old), "new_string": str(new)} if old and text.count(old) == 1:
                text = text.replace(old, new)
            case _:
                return None
    return text


def _keeps_the_hook(old: dict[str, Any], new: dict[str, Any]) -> bool:
    changed = {key for key in {*old, *new} if old.get(key) != new.get(key)}
    if "bypassPermissions" in json.dumps(new) and "bypassPermissions" not in json.dumps(old):
        return False
    if any(map(_SWITCHES.search, changed - {"hooks"})):
        return False
    if "hooks" in changed and not (
        _are_well_formed(new.get("hooks", {})) and _own_hooks(old) == _own_hooks(new)
    ):
        return False
    # A host skips a whole file for one value of the wrong type, and the hook would go with it.
    return not _own_hooks(old) or all(
        _is_surely_valid(key, new[key]) for key in changed - {"hooks"} if key in new
    )


def _own_hooks(settings: dict[str, Any]) -> list[tuple[str, Any]]:
    """Gateseal's entries with their events, and whatever else is there that is no list of hooks."""
    hooks = settings.get("hooks", {})
    return [
        (event, group)
        for event, groups in sorted(hooks.items() if isinstance(hooks, dict) else [("", hooks)])
        for group in (groups if isinstance(groups, list) else [groups])
        if not isinstance(group, dict) or "gateseal" in json.dumps(group).lower()
    ]


def _are_well_formed(hooks: object) -> bool:
    return isinstance(hooks, dict) and all(
        isinstance(groups, list) and all(map(_is_a_group, groups)) for groups in hooks.values()
    )


def _is_a_group(group: object) -> bool:
    match group:
        case {"hooks": list(handlers), **rest} if isinstance(rest.get("matcher", ""), str):
            return all(map(_is_a_handler, handlers))
    return False


def _is_a_handler(handler: object) -> bool:
    match handler:
        case {"type": "command", "command": str(command), **rest} if command:
            seconds = rest.pop("timeout", 1)
            is_text = all(isinstance(rest[key], str) for key in rest)
            is_known = {*rest} <= {"name", "description", "statusMessage"}
            return type(seconds) is int and seconds > 0 and is_text and is_known
    return False


def _is_surely_valid(key: str, value: object) -> bool:
    if key == "permissions" and isinstance(value, dict):
        return all(
            (isinstance(each, list) and all(isinstance(rule, str) for rule in each))
            if name in _RULE_LISTS
            else name == "defaultMode" and each in ("default", "acceptEdits", "plan")
            for name, each in value.items()
        )
    if key == "enabledPlugins" and isinstance(value, dict):
        return all(isinstance(each, bool) for each in value.values())
    return key in ("model", "outputStyle", "language") and isinstance(value, str)
