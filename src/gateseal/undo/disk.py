"""Reaching files by paths that an agent chose, and telling which of them are left out."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from gateseal.files import MB, UNTOUCHED, is_placeholder_status
from gateseal.policy.settings import UndoSettings
from gateseal.undo import git

DRAFT = b".gateseal-undo-draft"
"""What a file is called while it is being restored."""
DEEPEST = 200

TO_LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Without O_NONBLOCK, a named pipe that was swapped in would hang the gate.
TO_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_TO_PASS = TO_LIST | getattr(os, "O_PATH", 0)
_NOT_FILES = (b"/proc", b"/sys", b"/dev")

Kind = Literal["", "file", "link", "folder", "left out"]


class State(NamedTuple):
    """What is at a path. The kind is empty if nothing is."""

    kind: Kind = ""
    mode: int = 0
    size: int = 0
    hash: bytes | None = None
    """The SHA-256 of a file's bytes or a link's target, if those are kept."""

    @property
    def is_folder(self) -> bool:
        return self.kind in ("folder", "left out")

    @property
    def is_kept(self) -> bool:
        return self.kind in ("", "folder") or self.hash is not None


ABSENT = State()


def split(path: bytes) -> tuple[bytes, bytes]:
    """Its folder and its name. The top folder is written as nothing."""
    folder, _, name = path.rpartition(b"/")
    return folder, name


def parents(path: bytes) -> Iterator[bytes]:
    """Nearest first."""
    while path := path.rpartition(b"/")[0]:
        yield path


def is_within(path: bytes, folder: bytes) -> bool:
    return path == folder or path.startswith(folder + b"/")


def as_text(path: bytes) -> str:
    return path.decode(errors="backslashreplace")


def real(path: str, *, follow: bool = True) -> bytes:
    """With links resolved. Unless `follow`, one in the last place is itself what is meant."""
    folder, name = (path, "") if follow else os.path.split(path)
    return os.fsencode(os.path.join(os.path.realpath(folder), name)).rstrip(b"/")


@contextmanager
def opened(folder: bytes) -> Iterator[int]:
    """A folder's descriptor. Raises `OSError` if any name on the way is a link."""
    descriptor = os.open("/", _TO_PASS)
    try:
        for name in folder.split(b"/")[1:]:
            outer, descriptor = descriptor, os.open(name, _TO_PASS, dir_fd=descriptor)
            os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)


def status_in(folder: int, name: bytes) -> os.stat_result | None:
    """None for nothing, and for what is never kept: a socket, a device, a sandbox's placeholder."""
    try:
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None
    if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
        return None
    if status.st_mtime == UNTOUCHED and is_placeholder_status(status):
        return None
    return status


class Bounds:
    """What is kept, by a policy's `[undo]`. One serves one look at the disk."""

    def __init__(self, settings: UndoSettings, gate_home: bytes) -> None:
        self.settings, self.gate_home = settings, gate_home
        self.store = settings.store_megabytes * MB
        # A quarter of the store is always free, or can be freed, for what one action names.
        self.one_action = self.store // 4
        self.one_file = min(settings.file_megabytes * MB, self.one_action)
        listed = [os.fsencode(each) for each in settings.leave_out]
        self._names = {each for each in listed if not each.startswith(b"*/")}
        self._markers = [each[2:] for each in listed if each.startswith(b"*/")]
        self.tracked = git.Tracked()

    def is_off_limits(self, path: bytes) -> bool:
        is_device = any(is_within(path, each) for each in _NOT_FILES)
        is_device &= not path.startswith(b"/dev/shm/")
        return not path or is_device or is_within(path, self.gate_home)

    def is_passed_over(self, path: bytes, name: bytes) -> bool:
        return name == DRAFT or path == self.gate_home or git.is_fleeting(path)

    def has_a_listed_name(self, path: bytes) -> bool:
        # A branch can be called `build/x`.
        return split(path)[1] in self._names and not git.is_internal(path)

    def has_a_marker(self, path: bytes, names: set[bytes]) -> bool:
        return any(each in names for each in self._markers) and not git.is_internal(path)
