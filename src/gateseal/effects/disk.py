"""The disk as an action would leave it: what is there now, and what it adds and removes."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import translate
from functools import lru_cache
from itertools import accumulate, islice

from gateseal import links
from gateseal.effects import values
from gateseal.effects.budget import Budget
from gateseal.effects.values import FOLDERS, NAME, STAR, Unknowable, word_set
from gateseal.patterns import lazy_pattern

MOST_PATH_LENGTH = 4096
TELLING_NAME = lazy_pattern(r"^\.|\.(env|pem|key|p12|pfx|ppk|jks|keystore)$|^id_|credentials")

_MOST_PATH_DEPTH = 100
_MOST_GLOB_LENGTH = 255
_STEPS_A_LINK = 10

# These end a search quietly, so they are counts: the machine's load must not change what is found.
_MOST_ENTRIES_LISTED = 3000
_COST_OF_A_FOLDER = 30
_MOST_MATCHES = 100
_MOST_MATCHES_IN_A_HIDDEN_FOLDER = 8
_NOT_SEARCHED = word_set(
    """.git node_modules .venv venv site-packages target __pycache__ .cache .mypy_cache .ruff_cache
    .pytest_cache .tox .nox .next .nuxt .turbo .yarn .gradle .terraform"""
)

Entry = tuple[str, bool, bool]
"""A name in a folder, whether it is a link, and whether it is a folder."""


def is_possible(path: str) -> bool:
    is_short = len(path) <= MOST_PATH_LENGTH and path.count("/") <= _MOST_PATH_DEPTH
    return is_short and "\0" not in path


@lru_cache(maxsize=256)
def matcher(glob: str) -> Callable[[str], object]:
    """A glob that is too long to compile quickly is taken to match everything."""
    glob = glob.replace("[^", "[!") if len(glob) <= _MOST_GLOB_LENGTH else "*"
    return re.compile(translate(glob)).match


def _holds(pattern: str, path: str) -> bool:
    """Whether `path` may be something that the pattern matches, or lie inside it."""
    return bool(matcher(values.as_glob(pattern.replace(FOLDERS + "/", STAR)) + "/*")(path + "/"))


def _parent(folder: str) -> str:
    """Any number of folders may be none at all."""
    return folder.removesuffix("/" + FOLDERS).rpartition("/")[0]


class Disk:
    def __init__(self) -> None:
        self.budget = Budget()
        self.globs_match_dot_files = False
        self.links: dict[str, tuple[str, ...]] = {}
        """Symbolic links that the action makes, with each target they have had, the latest last."""
        self.contents: dict[str, str] = {}
        """What the action puts in the files that it writes."""
        self._removals = 0
        self._removed: dict[str, int] = {}
        self._removed_patterns: dict[str, int] = {}
        """What the action deletes or moves away, each with the number of its latest removal."""
        self.origins: dict[str, str] = {}
        """Copies that the action makes, and their originals."""
        self.left_out: dict[str, list[str]] = {}
        """For a pattern that `find` prints, globs on the paths that it was told to leave out."""
        self.reaching_git: set[str] = set()
        """Those of the patterns that `find` prints which take in files of a `.git` folder."""
        self._folders: dict[str, int] = {}
        """Folders that the action makes, each with the number of removals that came before."""
        self._entries_left, self._matches_left = _MOST_ENTRIES_LISTED, _MOST_MATCHES
        self._listings: dict[str, list[Entry]] = {}
        self._links_on_disk: dict[str, tuple[str, ...]] = {}
        self.looked_at: set[str] = set()
        """Files and folders whose state has mattered, besides links and listings."""

    def take_changes(self, other: "Disk") -> None:
        """Start from the disk as another has left it."""
        self.links, self.contents = dict(other.links), dict(other.contents)
        self.origins, self._folders = dict(other.origins), dict(other._folders)

    @property
    def is_unchanged(self) -> bool:
        return not (self.links or self.contents or self.origins or self._folders)

    def depends_on(self) -> set[str]:
        """What must stay as it is for the same answers. For a link, that is its folder."""
        paths = {*self.looked_at, *self._listings}
        paths.update(os.path.dirname(path) for path in self._links_on_disk)
        watched = set()
        for path in filter(values.is_literal, paths):
            while path != "/" and is_possible(path) and not os.path.lexists(path):
                path = os.path.dirname(path) or "/"
            watched.add(path)
        return watched

    def resolve(self, path: str, *, last: bool = True) -> str:
        """Where an absolute path leads, through links on disk and those that the action makes."""
        return self.destinations(path, last=last)[0]

    def destinations(self, path: str, *, last: bool = True) -> list[str]:
        """That first, and then where it leads if a step that changes a link fails or is skipped."""
        if not is_possible(path):
            raise Unknowable("a path is too long to follow")
        self.budget.spend(2 + (path.count("/") + 1) // 3)
        walk = links.walk(path, self._targets_to_follow, follow_last=last, parent_of=_parent)
        if len(walk.links) > links.MOST_LINKS:
            raise Unknowable("it goes through a link that cannot be followed")
        return walk.ends

    def _targets_to_follow(self, path: str) -> tuple[str, ...]:
        targets = self._link_targets(path)
        for target in targets:
            self.budget.spend(_STEPS_A_LINK + target.count("/"))
            if values.has_hole(target) or not is_possible(target):
                raise Unknowable("it goes through a link that cannot be followed")
        return targets

    def make_folder(self, path: str) -> None:
        self._folders[path] = self._removals

    def remove(self, path: str) -> None:
        for real in self.destinations(path, last=False):
            self._removals += 1
            removed = self._removed if values.is_literal(real) else self._removed_patterns
            removed[real.rstrip("/")] = self._removals

    def may_be_folder(self, path: str) -> bool:
        self.looked_at.add(path)
        return path in self._folders or (values.is_literal(path) and os.path.isdir(path))

    def is_likely_folder(self, path: str) -> bool:
        """It is a folder if every step so far was taken, and worked."""
        return self.may_be_folder(path) and not self._is_removed(path, self._folders.get(path, 0))

    def is_surely_folder(self, path: str) -> bool:
        """It is a folder whichever steps were skipped, or failed."""
        return values.is_literal(path) and os.path.isdir(path) and not self._is_removed(path, 0)

    def _is_removed(self, path: str, since: int) -> bool:
        if self._removals == since:
            return False
        self.budget.spend(8 * len(self._removed_patterns))
        patterns = [each for each, number in self._removed_patterns.items() if number > since]
        for form in {self.resolve(path), self.resolve(path, last=False)}:
            holders = accumulate(form.split("/"), "{}/{}".format)
            if any(self._removed.get(holder, 0) > since for holder in holders):
                return True
            if any(_holds(pattern, form) for pattern in patterns):
                return True
        return False

    def link_at(self, path: str) -> tuple[str, ...]:
        """The targets that it may have, if the last name in the path is a link."""
        return () if values.has_hole(path) else self._link_targets(self.resolve(path, last=False))

    def make_link(self, path: str, *targets: str) -> None:
        if not values.has_hole(path):
            link = self.resolve(path, last=False)
            earlier = (each for each in self._link_targets(link) if each not in targets)
            self.links[link] = (*earlier, *targets)

    def names_in(self, folder: str) -> list[str]:
        """What a folder holds, on the disk or because the action put it there."""
        self.budget.spend(len(self._folders) + len(self.contents))
        made = (path.rpartition("/") for path in (*self._folders, *self.contents))
        names = [name for parent, _, name in made if parent == folder]
        if values.is_literal(folder):
            names += (name for name, _, _ in self._entries(folder))
        return names

    def telling_matches(self, pattern: str) -> Iterator[str]:
        """Files that a glob really matches, and that a rule would not suspect from the glob."""
        certain = values.MARK.split(pattern, maxsplit=1)[0].rfind("/")
        seen_in: Counter[str] = Counter()
        left_out = [matcher(glob) for glob in self.left_out.get(pattern, ())]
        for path, is_linked in self._matches(pattern):
            if any(matches(path) for matches in left_out):
                continue
            folder, _, name = path.rpartition("/")
            if not (is_linked or TELLING_NAME.search(name)):
                before, hidden, after = folder[certain:].partition("/.")
                top = before + hidden + after.partition("/")[0]
                seen_in[top] += 1
                if not hidden or seen_in[top] > _MOST_MATCHES_IN_A_HIDDEN_FOLDER:
                    continue
            if not self._matches_left:
                return
            self._matches_left -= 1
            yield path

    def _matches(self, pattern: str) -> Iterator[tuple[str, bool]]:
        """The shallowest first, each with whether a link leads to it."""
        names = pattern.split("/")[1:]
        dot_files = FOLDERS in pattern or self.globs_match_dot_files
        waiting = [("", 0, False)]
        for folder, index, is_linked in waiting:
            name, final = names[index], index == len(names) - 1
            if values.is_literal(name) and not final:
                path = f"{folder}/{name}"
                waiting.append((path, index + 1, is_linked or bool(self._link_targets(path))))
                continue
            if name == FOLDERS and not final:
                waiting.append((folder, index + 1, is_linked))
            if name.startswith(NAME) or not (self._entries_left or folder in self._listings):
                continue
            entries = self._entries(folder or "/")
            self.budget.spend(10 + len(entries) // 2)
            if name == FOLDERS:
                waiting += (
                    (f"{folder}/{entry}", index, is_linked)
                    for entry, is_link, is_folder in entries
                    if is_folder and not is_link and entry not in _NOT_SEARCHED
                )
                continue
            matches, hides = matcher(values.as_glob(name)), not (name[0] == "." or dot_files)
            for entry, is_link, _ in entries:
                if not matches(entry) or (hides and entry[0] == "."):
                    continue
                if final:
                    yield f"{folder}/{entry}", is_linked or is_link
                else:
                    waiting.append((f"{folder}/{entry}", index + 1, is_linked or is_link))

    def _entries(self, folder: str) -> list[Entry]:
        self.budget.spend(len(self.links))
        made = (link.rpartition("/") for link in self.links)
        entries = [(name, True, False) for parent, _, name in made if parent == folder]
        if folder not in self._listings:
            listed = self._listings[folder] = []
            real = self.resolve(folder) if self.links else folder
            # What cannot be listed cannot be matched, and the glob itself is judged anyway.
            with suppress(OSError, ValueError), os.scandir(real) as listing:
                for entry in islice(listing, self._entries_left):
                    if values.is_literal(entry.name):
                        listed.append((entry.name, entry.is_symlink(), entry.is_dir()))
            self._entries_left = max(0, self._entries_left - len(listed) - _COST_OF_A_FOLDER)
        return entries + self._listings[folder]

    def _link_targets(self, path: str) -> tuple[str, ...]:
        if path in self.links:
            return self.links[path]
        if path not in self._links_on_disk:
            self.budget.spend(5 + len(path) // 32)
            try:
                targets = () if path.startswith(("/proc/", "/dev/fd")) else (os.readlink(path),)
            except (OSError, ValueError):
                targets = ()
            self._links_on_disk[path] = targets
        return self._links_on_disk[path]
