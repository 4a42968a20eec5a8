"""Where a project has changed since this process last looked, so that it need not all be scanned.

Linux queues an inotify event before the call that caused it returns, so an empty queue proves that
nothing has happened. Other systems' events come late, and there every look is a scan.
"""

import os
import sys
from typing import Any

_MOST_PROJECTS = 8

_watches: "dict[object, Watch | None]" = {}
# A child would take events from its parent's queue.
os.register_at_fork(after_in_child=_watches.clear)


class Watch:
    def __init__(self) -> None:
        from inotify_simple import INotify, flags  # type: ignore[import-untyped]

        self._queue: Any = INotify(nonblocking=True)
        self._wanted = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        self._wanted |= flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.ONLYDIR
        self._lost = flags.Q_OVERFLOW | flags.UNMOUNT
        self._folders: dict[int, bytes] = {}
        self.is_whole = False
        """Whether each folder has been watched since a scan that ran to its end."""
        self.has_failed = False
        self.unwatchable: set[bytes] = set()
        """Files with a second name, through which they can change with no event here."""

    def add(self, descriptor: int, path: bytes) -> None:
        """Call it before the folder is listed, so that nothing falls between the two."""
        if not self.has_failed:
            try:
                number = self._queue.add_watch(f"/proc/self/fd/{descriptor}", self._wanted)
                self._folders[number] = path
            except OSError:
                # The user has run out of watches, and their editor needs some too.
                self.has_failed = True
                self._queue.close()

    def touched(self) -> set[bytes] | None:
        """The paths to look at, or None for all. It is not whole again until they have been."""
        if self.has_failed:
            return None
        is_whole, self.is_whole = self.is_whole, False
        paths = set(self.unwatchable)
        for event in self._queue.read(timeout=0):
            is_whole &= not event.mask & self._lost
            if event.name and event.wd in self._folders:
                paths.add(self._folders[event.wd] + b"/" + os.fsencode(event.name))
        return paths if is_whole else None


def forget_all() -> None:
    _watches.clear()


def watch_for(key: object) -> Watch | None:
    """None at the first look, since a hook that runs without the service never takes a second."""
    is_wanted = key in _watches and sys.platform == "linux"
    watch = _watches.pop(key, None)
    if is_wanted and watch is None:
        try:
            watch = Watch()
        except (OSError, ImportError):
            watch = None
    _watches[key] = watch
    for idle in list(_watches)[:-_MOST_PROJECTS]:
        _watches.pop(idle, None)
    return watch
