"""The files that a patch changes: unified diffs, Codex's `apply_patch` format, and Hermes's."""

import os
import re

from gateseal.effects.findings import Findings, absolute
from gateseal.effects.host_paths import spelt_out
from gateseal.patterns import lazy_pattern

_CODEX_HEADER = lazy_pattern(r"\*\*\* (Add File|Update File|Delete File|Move to): *([^\n]*)")
_HERMES_HEADER = lazy_pattern(r"^\*\*\*[^\S\n]*(Add|Update|Delete|Move)[^\S\n]+File:([^\n]*)", re.M)
_DIFF_HEADER = lazy_pattern(r'^(?:\+\+\+|---|rename to|rename from) "?(?:[ab]/)?([^\t\n"]+)', re.M)
_HERE_DOCUMENT = lazy_pattern(
    r"""apply_patch *<< *(?P<quote>['"])(?P<end>\w{1,64})(?P=quote)\n"""
    r"(?P<patch>\*\*\* Begin Patch\n.*\n\*\*\* End Patch)\n(?P=end)\n?",
    re.DOTALL,
)


def codex_patch(found: Findings, patch: str, cwd: str) -> None:
    updated = None
    for header in _CODEX_HEADER.finditer(patch):
        # Codex trims a header's line, and takes one that starts with `+` for content.
        if patch[patch.rfind("\n", 0, header.start()) + 1 : header.start()].strip():
            continue
        verb, path = header[1], header[2].strip()
        found.touch("delete" if verb == "Delete File" else "write", path, cwd)
        if verb == "Move to" and updated:
            found.touch("read", updated, cwd)
            found.touch("delete", updated, cwd)
        updated = path
    if updated is None:
        found.unknown("the patch names no file")


def hermes_patch(found: Findings, patch: str, cwd: str) -> None:
    """Like Codex's, but a header may be spaced in any way, and one header makes a move."""
    home, header = found.surroundings.home, None
    for header in _HERMES_HEADER.finditer(patch):
        verb, path = header[1], header[2].strip()
        if verb == "Move":
            # The source is at least one character long, even if that starts an arrow.
            source, _, destination = path[1:].partition("->")
            source = spelt_out(path[:1] + source, home)
            found.touch("read", source, cwd, recursive=True)
            found.touch("delete", source, cwd, recursive=True)
            destination = spelt_out(destination, home)
            # It runs `mv`, which puts the file inside the destination if that is a folder.
            if found.may_be_folder(absolute(destination, cwd)):
                destination += "/" + os.path.basename(source)
            found.touch("write", destination, cwd, recursive=True)
        else:
            found.touch("delete" if verb == "Delete" else "write", spelt_out(path, home), cwd)
    if header is None:
        found.unknown("the patch names no file")


def typed_patch(command: object) -> str | None:
    """The patch that Codex takes out of a shell command, if that is all of the command."""
    found = _HERE_DOCUMENT.fullmatch(command) if isinstance(command, str) else None
    if found is None or f"\n{found['end']}\n" in found["patch"]:
        return None  # in the second case a shell would run what follows that line
    return found["patch"]


def unified_diff(found: Findings, patch: str, cwd: str) -> None:
    for path in _DIFF_HEADER.findall(patch):
        found.touch("write", path.strip(), cwd)
