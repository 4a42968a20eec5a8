"""What a sandbox can do with each path, and the mounts that make it so.

A mount covers a real path, never a link, and the deepest one above a file decides.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from gateseal import links
from gateseal.errors import GatesealError

Access = Literal["write", "read", "hide", "private"]
"""`private` is an empty folder that is writable, and that ends with the run."""

# bubblewrap takes at most 9,000 arguments, and a mount needs up to five.
MOST_MOUNTS = 1500


class CannotIsolate(GatesealError):
    """Isolation was asked for and cannot be given, so nothing runs."""


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def links_on_the_way(path: Path) -> Iterator[Path]:
    """Every link that is followed to reach a path, each at its own real place."""
    walk = links.walk(str(path), lambda step: [os.readlink(step)] if os.path.islink(step) else [])
    return map(Path, walk.links)


class Mounts:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.table: dict[Path, Access] = {Path("/"): "read"}
        self.to_create: dict[Path, bytes | None] = {}
        """Files with their content, and folders, that must exist before they can be covered."""
        self._pinned: set[Path] = set()

    def access(self, path: Path) -> Access:
        return next(self.table[each] for each in (path, *path.parents) if each in self.table)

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
                self._pinned.add(target)

    def cover(self, path: Path, access: Access = "read", *, pin: bool = True) -> None:
        """Take away the right to change what a path leads to."""
        target = real(path)
        if self.access(target) == "write" and (target in self.to_create or os.path.exists(target)):
            self.table[target] = access
            if pin:
                self._pinned.add(target)

    def create(self, path: Path, content: bytes | None) -> None:
        """Plan an empty file or folder where the engine could otherwise make its own."""
        if self.access(target := real(path)) == "write" and not os.path.lexists(target):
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
            self._pinned.add(link.parent)

    def make_missing(self) -> None:
        for path, content in self.to_create.items():
            try:
                (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
                if content is not None and not os.path.lexists(path):
                    with path.open("xb") as file:
                        file.write(content)
            except OSError as error:
                raise CannotIsolate(
                    f"Cannot create {path} in order to protect it: {error.strerror}."
                ) from None

    def needed(self) -> dict[Path, Access]:
        """The mounts that change something, parents first."""
        table: dict[Path, Access] = {}
        for path, access in self.table.items():
            above = self.access(path.parent) if path != path.parent else None
            if (access != above or path in self._pinned) and (access, above) not in _ALREADY_GONE:
                table[path] = access
        # A mount point cannot be renamed. Any other folder could be moved aside with a protected
        # file in it, and made anew.
        for path in self._pinned & table.keys():
            for folder in path.parents:
                if self.access(folder) == "write":
                    table[folder] = "write"
        if len(table) > MOST_MOUNTS:
            raise CannotIsolate(
                f"The policy covers {len(table):,} separate paths here, and a sandbox takes "
                f"{MOST_MOUNTS:,}. Name their folders in isolate.hide."
            )
        return dict(sorted(table.items()))

    def _is_in_writable(self, link: Path) -> bool:
        return self.access(link.parent) == "write"


_ALREADY_GONE = {("hide", "hide"), ("hide", "private")}
