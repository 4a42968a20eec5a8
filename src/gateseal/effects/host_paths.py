"""The files that a host's own tool may open for a path. Hosts rewrite it after the hook has run."""

import os
from contextlib import suppress

from gateseal.effects.findings import Findings, absolute

_MOST_FOLDERS = 5000
_NOT_ENTERED = frozenset({".git", "node_modules"})
_MOST_DECODINGS = 3


def spelt_out(path: str, home: str) -> str:
    """Hosts trim a path, and expand the home folder in it. Hermes expands other people's too."""
    path = path.strip().removeprefix("file://")
    first, slash, rest = path.partition("/")
    if first in ("~", "$HOME", "${HOME}", f"~{os.path.basename(home)}"):
        return home + slash + rest
    return os.path.expanduser(path) if first.startswith("~") and first.isprintable() else path


def gemini_readings(path: str, cwd: str) -> list[str]:
    """Gemini CLI drops zero bytes and a leading `@`, and percent-decodes at each step it takes."""
    path = path.replace("\0", "")
    starts = [path, path[1:].lstrip("/\\")] if path.startswith("@") else [path]
    readings = [absolute(start, cwd) for start in starts]
    if "%" in readings[0]:
        from urllib.parse import unquote

        for reading in tuple(readings):
            for _ in range(_MOST_DECODINGS):
                reading = absolute(unquote(reading), "/")
                readings.append(reading)
    return list(dict.fromkeys(readings))


def gemini_finds(found: Findings, path: str, cwd: str) -> list[str]:
    """If there is no file to edit at a relative path, Gemini CLI edits one whose path ends so."""
    path = path.replace("\0", "")
    if path.startswith("/") or not cwd.startswith("/") or os.path.exists(f"{cwd}/{path}"):
        return []
    ending = path.removeprefix("@").lstrip("/\\").replace("\\", "/")
    name = os.path.basename(path if "/" in ending else ending)
    folders, is_complete = folders_below(found, cwd)
    if not is_complete:
        found.unknown("there is no such file, and the host would look for one. Give its full path")
    files = (f"{folder}/{each}" for folder in folders for each in {name, os.path.basename(path)})
    return sorted(
        reading
        for file in files
        if file.replace("\\", "/").endswith(ending) and os.path.isfile(file)
        for reading in gemini_readings(file, cwd)
    )


def folders_below(found: Findings, top: str) -> tuple[list[str], bool]:
    """The folder and those in it, the nearest first, and whether that is all of them."""
    folders = [top]
    for folder in folders:
        found.budget.spend()
        with suppress(OSError, ValueError), os.scandir(folder) as entries:
            folders += sorted(
                entry.path
                for entry in entries
                if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_ENTERED
            )
        if len(folders) > _MOST_FOLDERS:
            return folders[:_MOST_FOLDERS], False
    return folders, True
