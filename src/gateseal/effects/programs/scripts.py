"""Reading a script that is on the disk, to see whether running it is risky.

A script is followed apart from the command that runs it, with steps of its own. What cannot be
worked out in it is dropped, since that would ask about every build, and so is its ordinary work
inside the project. What is left joins the command's effects, each with its file and line.
"""

import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from gateseal.effects import values
from gateseal.effects.budget import Budget
from gateseal.effects.disk import TELLING_NAME
from gateseal.effects.findings import Findings
from gateseal.effects.model import UNFINISHED, UNKNOWN, Effect
from gateseal.effects.programs.call import Call
from gateseal.effects.repository import small_file
from gateseal.effects.verbs import is_named_like_a_release
from gateseal.effects.workplaces import is_within
from gateseal.patterns import lazy_pattern
from gateseal.stamps import Stamp, settled_stamp, stamp
from gateseal.text import shorten

MOST_BYTES = 256 * 1024
MOST_STEPS = 200_000

_MOST_NESTED = 8
_MOST_REMEMBERED = 64
_INSTALLED = lazy_pattern(r"/(node_modules|site-packages|\.?venv|\.tox)/|^/(usr|s?bin|etc|nix)/")
_PLACED = lazy_pattern(r", line \d+\)$")
_SAYS_NOTHING = frozenset({UNKNOWN, UNFINISHED, "opaque"})


class _Reading(NamedTuple):
    effects: list[Effect]
    files: list[str]
    steps: int
    stamps: dict[str, Stamp | None]
    """Of all that was looked at on the disk. The reading holds for as long as these do."""


_readings: dict[Hashable, _Reading] = {}


def text_of(call: Call, path: str) -> str:
    """A file of the user's own code, or nothing."""
    found = call.found
    if found.place != "here" or not values.is_literal(path) or _INSTALLED.search(path):
        return ""
    found.budget.spend(30)
    found.looked_at.add(path)
    if written := found.contents.get(path):
        return written
    text = small_file(found.origins.get(path, path), MOST_BYTES)
    is_code = len(text) < MOST_BYTES and "\0" not in text and values.is_literal(text)
    return text if is_code else ""


def follow_file(
    call: Call, path: str, how: Hashable, follow: Callable[[Call, str], object]
) -> None:
    """Have `follow` go through a script's text, if it can be read. `how` tells its uses apart."""
    if text := text_of(call, path):
        follow_text(call, path, text, how, follow)
    else:
        cannot_read(call, os.path.splitext(os.path.basename(path))[0])


def cannot_read(call: Call, target: str) -> None:
    rehearses = not {"--dry-run", "--help", "-h", "-n"}.isdisjoint(call.argv)
    if is_named_like_a_release(target) and not rehearses:
        call.flag("publish", f"`{shorten(target, 60)}` cannot be read, and is named like a release")


def follow_text(
    call: Call, path: str, text: str, how: Hashable, follow: Callable[[Call, str], object]
) -> None:
    found = call.found
    call.is_followed = True
    if found.script_steps >= MOST_STEPS or len(found.scripts_running) >= _MOST_NESTED:
        return
    if (path, (how, *call.argv)) in found.scripts_running:
        return
    key = (path, text, how, *call.argv, call.cwd, call.input, *call.environment.items())
    whole_key = key, found.surroundings
    # A reading that began from what this action has changed says nothing about the next action.
    is_reusable = found.is_untouched and not found.scripts_running and not call.functions
    reading = _readings.get(whole_key) if is_reusable else None
    if reading is None or any(stamp(each) != was for each, was in reading.stamps.items()):
        reading = _read(call, path, text, how, follow)
        if is_reusable:
            if len(_readings) >= _MOST_REMEMBERED:
                _readings.clear()
            _readings[whole_key] = reading
    found.script_steps += reading.steps
    call.followed += reading.files
    found.files_followed += reading.files
    for effect in reading.effects:
        found.add(effect)


def _read(
    call: Call, path: str, text: str, how: Hashable, follow: Callable[[Call, str], object]
) -> _Reading:
    outer = call.found
    found = outer.apart(outer.budget if outer.scripts_running else Budget(MOST_STEPS))
    found.scripts_running = (*outer.scripts_running, (path, (how, *call.argv)))
    inner = call.followers.apart(call, found)
    # What was found before the script became too hard to follow still counts.
    with suppress(values.Unknowable, RecursionError):
        follow(inner, text)
        if inner.risks:
            inner.finish(None)
    effects = [
        _located(effect, path, text, found)
        for effect in map(_without_doubts, found.concluded())
        if _matters(effect, found)
    ]
    outer.is_exposed |= found.is_exposed and outer.has_loaded_secrets
    if outer.scripts_running:
        return _Reading(effects, [path, *found.files_followed], 0, {})
    stamps = {each: stamp(each) and settled_stamp(each) for each in found.depends_on()}
    return _Reading(effects, [path, *found.files_followed], found.budget.spent, stamps)


def _without_doubts(effect: Effect) -> Effect:
    risks = tuple(risk for risk in effect.risks if risk not in _SAYS_NOTHING)
    return effect if risks == effect.risks else replace(effect, risks=risks)


def _matters(effect: Effect, found: Findings) -> bool:
    if effect.path is None or effect.risks not in ((), ("scratch",), ("unshown",)):
        return bool(effect.risks)
    if effect.risks == ("unshown",):
        return False
    around, path = found.surroundings, effect.real_path or effect.path
    home = around.home + "/"
    if path.startswith((home + ".cache/", home + "Library/Caches/")):
        return False
    roots = (around.project, effect.root, *(() if path.startswith(home) else around.temporary))
    root = next((each for each in roots if each and is_within(path, each)), "")
    is_telling = any(map(TELLING_NAME.search, path.removeprefix(root).split("/")))
    return is_telling or (effect.kind != "read" and (not root or path == root))


def _located(effect: Effect, path: str, text: str, found: Findings) -> Effect:
    if _PLACED.search(effect.note):
        return effect  # It is from a script that this one runs.
    line = found.lines.get(effect.source)
    if line is None:
        part = effect.source.partition("\n")[0][:40]
        for other in found.sourced if part not in text else ():
            if part in (sourced := small_file(other, MOST_BYTES)):
                path, text = other, sourced
        start = text.find(part)
        line = text.count("\n", 0, max(start, 0)) + 1
    name = path.removeprefix(f"{found.surroundings.project}/")
    return replace(effect, note=f"{effect.note} (in {name}, line {line})".lstrip())
