"""What an engine can do with each path.

An entry names a real path, never a link, and the deepest one above a file decides.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from gateseal import links
from gateseal.errors import GatesealError
from gateseal.sandbox.cleanup import is_unused

Access = Literal["write", "read", "hide", "private", "cache"]
"""`private` is an empty folder that is writable, and that ends with the run. What is written to a
`cache` is seen only by this project's isolated runs."""


class CannotIsolate(GatesealError):
    """Isolation was asked for and cannot be given, so nothing runs."""


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def links_on_the_way(path: Path) -> Iterator[Path]:
    """Every link that is followed to reach a path, each at its own real place."""
    walk = links.walk(str(path), lambda step: [os.readlink(step)] if os.path.islink(step) else [])
    return map(Path, walk.links)


class Boundary:
    def __init__(self, project: Path, layers: Path) -> None:
        self.project = project
        self.layers = layers
        """Where what engines write to caches is really kept."""
        self.table: dict[Path, Access] = {Path("/"): "read"}
        self.to_create: dict[Path, bytes | None] = {}
        """Files with their content, and folders, that must exist before they can be covered."""
        self.copied: list[Path] = []
        """Read-only paths of which the engine gets a copy of its own to change."""
        self.pinned: set[Path] = set()
        """Paths whose folders must not be renamed."""
        self.named: set[Path] = set()
        """What the policy makes writable by name."""
        self.may_be_named: set[Path] = set()
        """What is protected only until the policy names it."""

    def deciding(self, path: Path) -> Path:
        return next(each for each in (path, *path.parents) if each in self.table)

    def access(self, path: Path) -> Access:
        return self.table[self.deciding(path)]

    def is_visible(self, path: Path) -> bool:
        return self.access(real(path)) not in ("hide", "private")

    def is_protected(self, path: Path) -> bool:
        return path in self.pinned and path not in self.may_be_named

    def is_engines(self, path: Path) -> bool:
        """Whether an engine can choose what is found at this path, outside the sandbox too."""
        is_written = self.access(target := real(path)) == "write"
        return is_written or target.is_relative_to(self.layers) or bool(self.replaceable_link(path))

    def safe_search_path(self, path: str) -> str:
        """A list such as PATH, less each place where an engine could leave a program."""
        places = filter(os.path.isabs, path.split(os.pathsep))
        return os.pathsep.join(each for each in places if not self.is_engines(Path(each)))

    def replaceable_link(self, path: Path) -> Path | None:
        """A link on the way that an earlier run could have pointed anywhere."""
        return next((link for link in links_on_the_way(path) if self._is_in_writable(link)), None)

    def show(self, path: Path) -> None:
        """Bring back something that lies below a private folder, such as /tmp."""
        target = real(path)
        is_covered = self.access(target) == "private" and os.path.exists(target)
        if is_covered and not self.replaceable_link(path):
            self.table.setdefault(target, "read")

    def hide(self, path: Path, *, pin: bool = True) -> None:
        if os.path.exists(target := real(path)):
            self.table[target] = "hide"
            if pin:
                self.pinned.add(target)

    def cover(self, path: Path, access: Access = "read", *, pin: bool = True) -> None:
        """Take away the right to change what a path leads to."""
        target = real(path)
        exists = target in self.to_create or os.path.exists(target)
        if exists and self.access(target) in ("write", "cache"):
            self.table[target] = access
            if pin:
                self.pinned.add(target)

    def create(self, path: Path, content: bytes | None) -> None:
        """Plan an empty file or folder where the engine could otherwise make its own."""
        # Another run's placeholder may be gone by the time that this one starts.
        target = real(path)
        if is_unused(target) or (self.access(target) == "write" and not os.path.lexists(target)):
            self.to_create[target] = content

    def protect(self, path: Path) -> None:
        """Like `cover`, and the path will go on leading there."""
        self.fix_links(path)
        self.cover(path)

    def fix_links(self, path: Path) -> None:
        """A link cannot be mounted over, so its folder stops taking or losing entries instead."""
        while link := self.replaceable_link(path):
            if link.parent == self.project:
                raise CannotIsolate(
                    f"{link} is a link, and the engine could point it away from {real(path)}, "
                    "which has to be protected. Replace the link with what it leads to."
                )
            for entry in link.parent.iterdir():
                if not entry.is_symlink():
                    self.table.setdefault(entry, "write")
            self.table[link.parent] = "read"
            self.pinned.add(link.parent)
        for link in links_on_the_way(path):
            if self.access(link.parent) == "cache":
                self.table[link.parent] = "read"

    def placeholders(self) -> dict[Path, bytes | None]:
        return {path: what for path, what in self.to_create.items() if self.access(path) != "hide"}

    def _is_in_writable(self, link: Path) -> bool:
        return self.access(link.parent) == "write"
