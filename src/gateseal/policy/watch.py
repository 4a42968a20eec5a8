"""Noticing that a symbolic link has changed, at the price of a few `stat` calls."""

import errno
import os
from contextlib import suppress
from typing import NamedTuple

from gateseal import links
from gateseal.stamps import Stamp, settled_stamp, stamp

# These lead somewhere different for each process, and this process is not the one that will act.
_PER_PROCESS = ("/proc/", "/dev/fd")
_PLAIN, _ABSENT = "\0plain", "\0absent"


class Listing(NamedTuple):
    """The names in a folder that can lead on to something else, each in order."""

    links: dict[str, None]
    folders: dict[str, None]

    def might_have(self, name: str | None) -> bool:
        """None stands for any name."""
        return any(self) if name is None else name in self.links or name in self.folders


class Links:
    """Resolves symbolic links, and can tell cheaply whether any answer it gave has gone stale.

    A link cannot come, go or change without changing its folder, so only folders are watched.
    """

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, str]] = {}
        self._resolved: dict[str, str] = {}
        self._listings: dict[str, Listing] = {}
        self._stamps: dict[str, Stamp | None] = {}
        self._stale = False

    def resolve(self, path: str) -> str:
        """Like `os.path.realpath`, for an absolute path."""
        if path not in self._resolved:
            self._resolved[path] = self._walk(path)
        return self._resolved[path]

    def _walk(self, path: str) -> str:
        absent: tuple[str, ...] = _PER_PROCESS

        def targets_of(step: str) -> tuple[str, ...]:
            nonlocal absent
            # Below what is missing there is nothing to read, or to watch.
            if step.startswith(absent):
                return ()
            folder, _, name = step.rpartition("/")
            entry = self._entry(folder, name)
            absent += (step + "/",) if entry == _ABSENT else ()
            return () if entry in (_PLAIN, _ABSENT) else (entry,)

        return links.walk(path, targets_of).ends[0]

    def listing(self, folder: str) -> Listing:
        real = self.resolve(folder)
        if real not in self._listings:
            self._listings[real] = _read_listing(real)
            if os.path.exists(real):  # if not, `resolve` is already watching for it to appear
                self._stamps[real] = None
        return self._listings[real]

    def changed(self) -> bool:
        for folder, remembered in tuple(self._stamps.items()):
            if stamp(folder) != remembered:
                fresh = settled_stamp(folder)
                entries = tuple(self._entries.get(folder, {}).items())
                listing = self._listings.get(folder)
                if any(_read_entry(path) != entry for path, entry in entries) or (
                    listing is not None and listing != _read_listing(folder)
                ):
                    self._stale = True
                    break
                self._stamps[folder] = fresh
        return self._stale

    def _entry(self, folder: str, name: str) -> str:
        path = f"{folder}/{name}"
        entries = self._entries.setdefault(folder or "/", {})
        if path not in entries:
            entries[path] = _read_entry(path)
            # No stamp vouches for this reading until `changed` has looked again.
            self._stamps[folder or "/"] = None
        return entries[path]


def _read_listing(folder: str) -> Listing:
    links, folders = [], []
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                links.append(entry.name)
            elif entry.is_dir():
                folders.append(entry.name)
    return Listing(dict.fromkeys(sorted(links)), dict.fromkeys(sorted(folders)))


def _read_entry(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError as error:
        return _PLAIN if error.errno == errno.EINVAL else _ABSENT
    except ValueError:
        return _ABSENT
