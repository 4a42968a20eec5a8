"""Comparing the disk with what was last seen of it, and keeping whatever is new.

A path with no row in `seen` was either absent or never looked at, and the nearest folder that has a
row says which. Only what was known to be absent counts as added, or undo would delete a file that
it had merely not met before.
"""

import io
import os
import stat
import struct
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

from gateseal.files import is_placeholder_status
from gateseal.stamps import is_settled
from gateseal.undo import disk
from gateseal.undo.copies import Copies
from gateseal.undo.disk import ABSENT, Bounds, Kind, State, parents, split
from gateseal.undo.watch import Watch, watch_for

LISTED = b"listed"
"""The stamp of a folder all of whose entries have rows."""
_PLACEHOLDER = b"placeholder"
_STAMP = struct.Struct("<QqqqI")
_SAME_CONTENT = slice(0, 24)  # the inode, the size and the time of the last write
_SETS_IDS = stat.S_ISUID | stat.S_ISGID
_COLUMNS = "kind, mode, size, hash, stamp"


class Seen(NamedTuple):
    kind: Kind
    mode: int
    size: int
    hash: bytes | None
    stamp: bytes
    """A file with the same stamp need not be read again. It holds ctime, which cannot be set."""

    @property
    def state(self) -> State:
        return State(self.kind, self.mode, self.size, self.hash)

    @property
    def knows_its_entries(self) -> bool:
        return self.stamp in (LISTED, _PLACEHOLDER) or not self.state.is_folder


_NOTHING = Seen("", 0, 0, None, b"")


def last_seen(copies: Copies, path: bytes) -> Seen | None:
    rows = copies.query(f"SELECT {_COLUMNS} FROM seen WHERE folder = ? AND name = ?", *split(path))
    return Seen(*rows[0]) if rows else None


def is_as_seen(copies: Copies, folder: int, path: bytes) -> bool:
    """Whether replacing what is at this path would lose nothing that has been written since."""
    status, seen = disk.status_in(folder, split(path)[1]), last_seen(copies, path)
    if status is None or stat.S_ISDIR(status.st_mode):
        return True
    return seen is not None and seen.stamp[_SAME_CONTENT] == _stamp(status)[_SAME_CONTENT]


class Scan:
    """One look, within a transaction. It tells `changed` of each path that differs."""

    def __init__(
        self, copies: Copies, bounds: Bounds, changed: Callable[[bytes, State, State], None]
    ) -> None:
        self._copies, self._bounds, self._changed = copies, bounds, changed
        self._watch: Watch | None = None
        self._insists = False
        self._room: int | None = None
        self._most_bytes = 0
        self._met_a_new_name = False

    def named(self, places: Mapping[bytes, bool], most_bytes: int) -> None:
        self._watch, self._insists, self._room, self._most_bytes = None, True, None, most_bytes
        for path, deep in sorted(places.items()):
            self._look_at(path, deep)

    def project(self, root: bytes, *, insist: bool = False) -> None:
        """With `insist` it trusts no watch, and tries again what there was no room for."""
        try:
            status = os.lstat(root)
        except OSError:
            return self.named({root: True}, self._bounds.one_action)
        place = (root, status.st_dev, status.st_ino)
        watch = watch_for((place, self._copies.generation, self._bounds.settings))
        self._watch, self._insists, self._room = watch, insist, None
        self._most_bytes = self._bounds.store
        touched = watch.touched() if watch else None
        if touched is not None and not insist:
            self._met_a_new_name = False
            self._look_at(root, False)
            self._look_at_each(touched)
        # Making a second name for a file raises no event at its first.
        if touched is None or insist or self._met_a_new_name:
            self._look_at(root, True)
        if watch:
            watch.is_whole = True
        return None

    def _look_at_each(self, touched: set[bytes]) -> None:
        for path in sorted(touched):
            if touched.isdisjoint(parents(path)):
                folder = last_seen(self._copies, split(path)[0])
                if folder and folder.kind == "folder":
                    self._look_at(path, True)

    def _look_at(self, path: bytes, deep: bool) -> None:
        folder, name = split(path)
        if self._bounds.is_passed_over(path, name):
            return
        old = last_seen(self._copies, path)
        above = next(filter(None, map(partial(last_seen, self._copies), parents(path))), None)
        is_implied = above is not None and above.knows_its_entries
        with ExitStack() as stack:
            try:
                descriptor = stack.enter_context(disk.opened(folder))
            except PermissionError:
                return
            except OSError:  # A folder on the way is gone, or is now something else.
                self._gone(path, old)
            else:
                self._visit(descriptor, path, name, old, is_implied, deep)
        if not is_implied and last_seen(self._copies, path) is None:
            self._save(path, _NOTHING)

    def _visit(
        self, folder: int, path: bytes, name: bytes, old: Seen | None, is_known: bool, deep: bool
    ) -> None:
        """`is_known` says whether having no row means having been absent."""
        try:
            status = disk.status_in(folder, name)
        except OSError:
            return None
        if status is None:
            return self._gone(path, old)
        old = old or (_NOTHING if is_known else None)
        if stat.S_ISDIR(status.st_mode):
            new = self._folder(folder, path, status, old, deep)
        else:
            new = self._file(folder, path, name, status, old)
            if old and old.state.is_folder:
                self._empty(path, quietly=old.kind == "left out")
        if new != old:
            self._save(path, new)
            if old and _differs(old, new):
                self._changed(path, old.state, new.state)
        return None

    def _gone(self, path: bytes, old: Seen | None) -> None:
        if self._watch:
            self._watch.unwatchable.discard(path)
        if old and old.kind:
            if old.state.is_folder:
                self._empty(path, quietly=old.kind == "left out")
            self._copies.query("DELETE FROM seen WHERE folder = ? AND name = ?", *split(path))
            if old.stamp != _PLACEHOLDER:
                self._changed(path, old.state, ABSENT)

    def _empty(self, folder: bytes, *, quietly: bool) -> None:
        if not quietly:
            for name, old in self._entries(folder).items():
                self._gone(folder + b"/" + name, old)
        below = "folder = ?1 OR (folder >= ?2 AND folder < ?3)"
        self._copies.query(f"DELETE FROM seen WHERE {below}", folder, folder + b"/", folder + b"0")

    def _entries(self, folder: bytes) -> dict[bytes, Seen]:
        rows = self._copies.query(f"SELECT name, {_COLUMNS} FROM seen WHERE folder = ?", folder)
        return {row[0]: Seen._make(row[1:]) for row in rows}

    def _save(self, path: bytes, seen: Seen) -> None:
        self._copies.query("REPLACE INTO seen VALUES (?, ?, ?, ?, ?, ?, ?)", *split(path), *seen)

    # Folders

    def _folder(
        self, parent: int, path: bytes, status: os.stat_result, old: Seen | None, deep: bool
    ) -> Seen:
        mode, is_placeholder = stat.S_IMODE(status.st_mode), is_placeholder_status(status)
        mode &= ~stat.S_ISVTX if is_placeholder else mode
        was = old if old and old.state.is_folder else None
        unlisted = was._replace(mode=mode) if was else Seen("folder", mode, 0, None, b"")
        is_new = old is not None and was is None
        if not (deep or is_new) or path.count(b"/") > disk.DEEPEST:
            return unlisted
        if self._bounds.has_a_listed_name(path) and self._may_leave_out(path, was):
            return self._leave_out(path, mode, was)
        try:
            descriptor = os.open(split(path)[1], disk.TO_LIST, dir_fd=parent)
        except OSError:
            return unlisted
        try:
            if self._watch:
                self._watch.add(descriptor, path)
            names, entries = set(map(os.fsencode, os.listdir(descriptor))), self._entries(path)
            # Putting a marker in a folder that is being kept does not stop that.
            is_being_kept = was is not None and was.kind == "folder" and bool(entries)
            is_marked = not is_being_kept and self._bounds.has_a_marker(path, names)
            if is_marked and self._may_leave_out(path, was):
                return self._leave_out(path, mode, was)
            is_known = old is not None and old.knows_its_entries
            # Where case is ignored, a name that has gone may still lead to a file.
            for name in sorted(entries.keys() - names):
                self._gone(path + b"/" + name, entries[name])
            for name in sorted(names):
                if (
                    (seen := entries.get(name))
                    and seen.hash
                    and _is_untouched(descriptor, name, seen)
                ):
                    continue
                if not self._bounds.is_passed_over(inner := path + b"/" + name, name):
                    self._visit(descriptor, inner, name, seen, is_known, True)
        finally:
            os.close(descriptor)
        return Seen("folder", mode, 0, None, _PLACEHOLDER if is_placeholder else LISTED)

    def _may_leave_out(self, path: bytes, was: Seen | None) -> bool:
        stays_out = was is not None and was.kind == "left out" and not self._insists
        return stays_out or path not in self._bounds.tracked

    def _leave_out(self, path: bytes, mode: int, was: Seen | None) -> Seen:
        if was and was.kind == "folder":
            self._empty(path, quietly=True)
            self._copies.renew()
        return Seen("left out", mode, 0, None, b"")

    # Files and links

    def _file(
        self, folder: int, path: bytes, name: bytes, status: os.stat_result, old: Seen | None
    ) -> Seen:
        if status.st_nlink > 1 and self._watch and path not in self._watch.unwatchable:
            self._watch.unwatchable.add(path)
            self._met_a_new_name = True
        stamp = _stamp(status)
        if old and old.stamp == stamp and (old.hash or not self._insists):
            return old
        is_link, mode = stat.S_ISLNK(status.st_mode), stat.S_IMODE(status.st_mode)
        if status.st_uid != os.geteuid():
            mode &= ~_SETS_IDS  # A restored file is the user's, and must not run as them.
        unkept = Seen(
            "link" if is_link else "file", 0 if is_link else mode, status.st_size, None, stamp
        )
        started, kept = time.time_ns(), None
        if status.st_size <= self._bounds.one_file and self._take_room(status.st_size):
            with suppress(OSError):
                kept = self._read(folder, name, is_link)
        if kept is None:
            # If only its mode has changed, so that it cannot be read, the old copy is still right.
            is_same = old is not None and old.stamp[_SAME_CONTENT] == stamp[_SAME_CONTENT]
            is_locked = old is not None and old.mode != mode and not mode & stat.S_IRUSR
            return unkept._replace(hash=old.hash) if old and is_same and is_locked else unkept
        if not is_settled(status.st_ctime_ns, started):
            stamp = stamp[_SAME_CONTENT]  # It could change again, and keep this very stamp.
        return Seen(unkept.kind, unkept.mode, kept[1], kept[0], stamp)

    def _read(self, folder: int, name: bytes, is_link: bool) -> tuple[bytes, int] | None:
        most = self._bounds.one_file
        if is_link:
            return self._copies.put(io.BytesIO(os.readlink(name, dir_fd=folder)).read, most)
        descriptor = os.open(name, disk.TO_READ, dir_fd=folder)
        try:
            return self._copies.put(partial(os.read, descriptor), most)
        finally:
            os.close(descriptor)

    def _take_room(self, size: int) -> bool:
        """Whole projects get half of the store, so that there is room for what changes in them."""
        if self._room is None:
            copies, most = self._copies, self._bounds.store
            used = copies.size()
            self._room = min(most - used, copies.room_on_disk(), self._most_bytes)
            if not self._insists:
                current = copies.size_of_what_is_current() if used > most // 4 else used
                self._room = min(self._room, most // 2 - current)
        if size > self._room:
            return False
        self._room -= size
        return True


def _is_untouched(folder: int, name: bytes, seen: Seen) -> bool:
    """A scan spends nearly all of its time on such files, so they take this short way."""
    try:
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except OSError:
        return False
    return status.st_nlink == 1 and _stamp(status) == seen.stamp


def _stamp(status: os.stat_result) -> bytes:
    times = (status.st_mtime_ns % 2**63, status.st_ctime_ns % 2**63)
    return _STAMP.pack(status.st_ino, status.st_size, *times, status.st_mode)


def _differs(old: Seen, new: Seen) -> bool:
    if old.state.is_folder and new.state.is_folder:
        return old.mode != new.mode
    if new.stamp == _PLACEHOLDER:
        return False
    if old.kind == new.kind and not (old.hash and new.hash):
        return old.mode != new.mode or old.stamp[_SAME_CONTENT] != new.stamp[_SAME_CONTENT]
    return old[:4] != new[:4]
