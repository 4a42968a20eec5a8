"""What a person reads first about a held action. It is drawn from the proposal that they sign.

Only the file that a write would replace comes from elsewhere: it is read from this machine's disk.
"""

import difflib
import os
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from msgspec import Struct

from gateseal.approval.proposal import Proposal, unescape
from gateseal.effects.repository import small_file
from gateseal.ledger.details import summarise_input

_MOST_LISTED = 6
_MOST_DIFF_LINES = 60
_MOST_COMPARED = 2000
_PATH_MEMBERS = ("file_path", "path", "notebook_path", "absolute_path")
_EDITS = (("old_string", "new_string"), ("old_str", "new_str"), ("oldText", "newText"))
_CONTENTS = ("content", "contents", "file_text", "new_source")


class Briefing(Struct, frozen=True):
    facts: list[tuple[str, str]]
    """Headings and their texts, the weightiest first."""
    diff: list[str]
    """Of a write or an edit, with its path first."""
    diff_is_cut: bool


def brief(proposal: Proposal, *, is_local: bool) -> Briefing:
    """`is_local` says that the action is on this machine, so that its files can be looked at."""

    def values(name: str) -> list[str]:
        return [unescape(value) for each, value in proposal.lines if each == name]

    input, [tool], [cwd] = proposal.input, values("tool"), values("cwd")
    path = next((input[name] for name in _PATH_MEMBERS if isinstance(input.get(name), str)), None)
    path = path and os.path.normpath(os.path.join(cwd, path))
    asker = "".join(values("principal") + [f", subagent {each}" for each in values("subagent")])
    groups = {
        "Project": values("project") or [f"none (in {cwd})"],
        "Target": [f"{tool} {path or summarise_input(input)}"],
        "Effect": values("effect"),
        "Pushes": values("push") + values("push commit"),
        "Held by": values("rule"),
        "Asked by": [asker],
    }
    facts = [(name, text) for name, texts in groups.items() for text in _listed(texts)]
    diff = list(islice(_diff(input, path, is_local), _MOST_DIFF_LINES + 1))
    return Briefing(facts, diff[:_MOST_DIFF_LINES], len(diff) > _MOST_DIFF_LINES)


def _listed(texts: list[str]) -> list[str]:
    more = len(texts) - _MOST_LISTED
    return [*texts[:_MOST_LISTED], f"and {more} more"] if more > 1 else texts


def _diff(input: Mapping[str, Any], path: str | None, is_local: bool) -> Iterator[str]:
    for value in input.values():
        if isinstance(value, str) and value.startswith("*** Begin Patch"):
            yield from value.split("\n", _MOST_COMPARED)[1:]
            return
    if path is None:
        return
    listed = input.get("edits")
    edits = [
        (edit[old], edit[new])
        for edit in (listed if isinstance(listed, list) else [input])
        for old, new in _EDITS
        if isinstance(edit, dict) and {type(edit.get(old)), type(edit.get(new))} == {str}
    ]
    content = next((input[name] for name in _CONTENTS if isinstance(input.get(name), str)), None)
    if edits:
        yield f"--- {path}"
    elif content is not None:
        is_there = is_local and os.path.lexists(path)
        note = "as it is now" if is_there else "a new file" if is_local else "not compared"
        yield f"--- {path} ({note})"
        edits = [(small_file(path) if is_there else "", content)]
    for old, new in edits:
        # Comparing takes quadratic time, and only the start is shown anyway.
        before, after = (text.splitlines()[:_MOST_COMPARED] for text in (old, new))
        if _MOST_COMPARED in (len(before), len(after)):
            yield f"@@ Only the first {_MOST_COMPARED:,} lines are compared."
        yield from islice(difflib.unified_diff(before, after, lineterm="", n=2), 2, None)
