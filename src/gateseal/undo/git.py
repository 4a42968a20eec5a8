"""What undo knows of a repository's files. It reads them, and never runs git."""

import hashlib
import os
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from gateseal.effects.repository import folder_elsewhere, small_file, work_tree
from gateseal.files import MB
from gateseal.patterns import lazy_pattern

_FOLDER = rb"\.git(?:/modules/.+?|/worktrees/[^/]+)?/"
_INTERNAL = lazy_pattern(rb"/\.git/|\.git/(?:objects|refs|logs|worktrees)/")
_OBJECT = lazy_pattern(rb"(.*?" + _FOLDER + rb")(?:lfs/)?objects/", re.DOTALL)
_INDEX = lazy_pattern(_FOLDER + rb"index\Z")
_BOOKKEEPING = lazy_pattern(
    _FOLDER
    + rb"(?:FETCH_HEAD|ORIG_HEAD|COMMIT_EDITMSG|gc\.log|info/refs|logs(?!/refs/stash\Z).*)\Z"
)
_FLEETING = lazy_pattern(rb"\.lock\Z|/objects/(?:.+/)?tmp_|/gc\.pid\Z|/gateseal-overlooked\Z")
_SKIP_WORKTREE = 0x40
_LARGEST_INDEX = 256 * MB


def is_internal(path: bytes) -> bool:
    return b".git/" in path and _INTERNAL.search(path) is not None


def is_fleeting(path: bytes) -> bool:
    """A lock that was put back would stop git from working."""
    return is_internal(path) and _FLEETING.search(path) is not None


def repository_of_object(path: bytes) -> bytes | None:
    """Git's folder, if this is among its objects. Those are named by content, and never change."""
    found = _OBJECT.match(path) if is_internal(path) else None
    return found[1].rstrip(b"/") if found else None


def is_bookkeeping(path: bytes) -> bool:
    """Git rewrites these in passing, and they hold nobody's work."""
    return is_internal(path) and _BOOKKEEPING.search(path) is not None


def is_plumbing(path: bytes) -> bool:
    """An object or a piece of bookkeeping. These are put back, but not listed for a person."""
    return bool(repository_of_object(path)) or is_bookkeeping(path)


def is_index(path: bytes) -> bool:
    return _INDEX.search(path) is not None


def history_outside(tree: bytes) -> bytes | None:
    """Where a linked work tree or a submodule has its refs and objects."""
    if (own := folder_elsewhere(os.fsdecode(tree))) is None:
        return None
    common = os.path.realpath(os.path.join(own, small_file(own + "/commondir").strip()))
    # An agent may have written the pointer, which must not get just any folder copied.
    is_gits = (".git/" in common + "/") and os.path.isfile(common + "/HEAD")
    return os.fsencode(common) if is_gits else None


class _Entry(NamedTuple):
    name: bytes
    stage: int
    mode: bytes
    object: bytes
    overlooked_at: int | None
    """The byte that holds its skip-worktree bit, if that is set."""


def staged(index: bytes) -> list[tuple[bytes, int, bytes, bytes]] | None:
    """Each entry's name, stage, mode and object, or None if that cannot be read.

    The rest of an index is a cache of time stamps, which even `git status` rewrites.
    """
    entries = _read(index)
    return None if entries is None else [entry[:4] for entry in entries]


def overlooking_no_more(index: bytes, *, than: bytes, sparing: Callable[[bytes], bool]) -> bytes:
    """The index, without the skip-worktree bits that the other one does not have."""
    others = _read(than) or []
    still = {entry.name for entry in others if entry.overlooked_at}
    changed, hash_size = bytearray(index), 0
    for entry in _read(index) or () if others else ():
        if entry.overlooked_at and entry.name not in still and not sparing(entry.name):
            changed[entry.overlooked_at] &= ~_SKIP_WORKTREE
            hash_size = len(entry.object)
    if not hash_size:
        return index
    body = bytes(changed[:-hash_size])
    return body + hashlib.new("sha1" if hash_size == 20 else "sha256", body).digest()


def _read(index: bytes) -> list[_Entry] | None:
    for hash_size in (20, 32):
        try:
            return _entries(index, hash_size)
        except (ValueError, IndexError, struct.error):
            continue
    return None


def _entries(index: bytes, hash_size: int) -> list[_Entry]:
    """As gitformat-index(5) lays them out."""
    magic, version, count = struct.unpack_from(">4sII", index)
    if magic != b"DIRC" or version not in (2, 3, 4):
        raise ValueError
    entries, start, name = [], 12, b""
    for _ in range(count):
        hash_end = start + 40 + hash_size
        (flags,) = struct.unpack_from(">H", index, hash_end)
        at, dropped = hash_end + (4 if flags & 0x4000 else 2), len(name)
        if version == 4:  # A name says how much of the one before it to drop.
            dropped = index[at] & 127
            while index[at] & 128:
                at += 1
                dropped = (dropped + 1) << 7 | index[at] & 127
            at += 1
        end = index.index(b"\0", at)
        name = name[: len(name) - dropped] + index[at:end]
        if min(len(name), 0xFFF) != flags & 0xFFF:
            raise ValueError
        mode, id = index[start + 24 : start + 28], index[start + 40 : hash_end]
        is_overlooked = flags & 0x4000 and index[hash_end + 2] & _SKIP_WORKTREE
        overlooked_at = hash_end + 2 if is_overlooked else None
        entries.append(_Entry(name, flags >> 12 & 3, mode, id, overlooked_at))
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
    if index[start : start + 4] == b"link":  # Most of the entries are in another file.
        raise ValueError
    return entries


class Tracked:
    """Whether git tracks a path, or anything in it. In doubt it does, which only keeps more."""

    def __init__(self) -> None:
        self._names: dict[str, bytes | None] = {}

    def __contains__(self, path: bytes) -> bool:
        tree = work_tree(os.path.dirname(os.fsdecode(path)))
        if tree is None:
            return False
        if tree not in self._names:
            self._names[tree] = _names_in(tree)
        names, relative = self._names[tree], path[len(os.fsencode(tree)) + 1 :]
        if names is None:
            return True
        for found in re.finditer(re.escape(relative) + rb"[/\0]", names):
            # Before a whole name come its flags and length. Few letters look like their first byte.
            flags = names[found.start() - 2]
            if flags < 16 or flags % 16 == 0:
                return True
        return False


def _names_in(tree: str) -> bytes | None:
    """Bytes in which each tracked name stands whole. Searching is far quicker than parsing."""
    folder = folder_elsewhere(tree) or tree + "/.git"
    try:
        with open(os.open(folder + "/index", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            index = file.read(size) if size <= _LARGEST_INDEX else b""
        is_split = any(name.startswith("sharedindex.") for name in os.listdir(folder))
    except FileNotFoundError:
        return b""
    except OSError:
        return None
    if index[:8] in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3") and not is_split:
        return index
    entries = staged(index)
    return None if entries is None else b"".join(b"\0\0%s\0" % entry[0] for entry in entries)
