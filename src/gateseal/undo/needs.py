"""From an action's effects to the places that have to be kept, and whether they will fit.

This only looks. Its limits are counts, so the same disk always gets the same answer.
"""

import glob
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from gateseal.effects import Effect, Surroundings, find_project
from gateseal.effects.repository import git_file
from gateseal.files import MB, describe_size
from gateseal.patterns import lazy_pattern
from gateseal.policy.settings import UndoSettings
from gateseal.undo import git
from gateseal.undo.disk import Bounds, as_text, is_within, parents, real

MOST_FILES = 100_000
"""Under one path that an action names, or in a project that has no repository."""
# A program did not ask to wait for a long copy.
_MOST_FILES_FOR_A_PROGRAM, _MOST_BYTES_FOR_A_PROGRAM = 5000, 64 * MB
_MOST_IN_A_REPOSITORY = 2_000_000

_WILDCARD = lazy_pattern(r"[*?\[]")
_OF_HISTORY_ALONE = frozenset({"stash", "branch", "reflog", "update-ref"})
_OF_TRACKED_FILES = frozenset({"reset", "checkout", "switch", "restore"})


class Scope(Struct, omit_defaults=True):
    """The places that one action may change."""

    projects: list[bytes] = []
    """Kept as far as there is room, since what happens in them is not known."""
    named: dict[bytes, bool] = {}
    """Each with whether all that is in it is meant too."""
    gaps: list[str] = []
    """What it may change that was not kept."""
    most_bytes: int | None = None
    """How much one look may copy from the named places, if less than the policy allows."""

    def covers(self, path: bytes) -> bool:
        return self.names(path) or any(is_within(path, each) for each in self.projects)

    def names(self, path: bytes) -> bool:
        return path in self.named or any(map(self.named.get, parents(path)))


Matters = Callable[[bytes], bool]


class Needs:
    """`effects` are the action's, with `kept` filled in.

    Unless it is `thorough`, it takes only named paths, within small limits, and promises nothing.
    """

    def __init__(
        self,
        effects: Sequence[Effect],
        surroundings: Surroundings,
        settings: UndoSettings,
        *,
        thorough: bool,
    ) -> None:
        self.bounds = Bounds(settings, real(surroundings.gate_home))
        self.scope = Scope()
        self.promised: list[tuple[bytes, Matters]] = []
        """Places, with the files in each that the ruling takes to be kept."""
        self._surroundings = surroundings
        self._is_thorough = thorough
        self._files_left, self._bytes_left = MOST_FILES, self.bounds.one_action
        if not self._is_thorough:
            self._files_left = _MOST_FILES_FOR_A_PROGRAM
            self._bytes_left = min(self._bytes_left, _MOST_BYTES_FOR_A_PROGRAM)
            self.scope.most_bytes = self._bytes_left
        self._most_searched = _MOST_IN_A_REPOSITORY if thorough else self._files_left
        self._project = self._whole(surroundings.project)
        self._read = {(each.source, each.path) for each in effects if each.kind == "read"}
        self.effects = [self._consider(effect) for effect in effects]

    @property
    def is_empty(self) -> bool:
        return not (self.scope.projects or self.scope.named)

    def _whole(self, folder: str | None) -> bytes | None:
        around = self._surroundings
        if not (folder and self._is_thorough) or find_project(folder, around.home) is None:
            return None
        path = real(folder)
        is_shared = path in map(real, around.temporary) or self.bounds.is_off_limits(path)
        return None if is_shared or not os.path.isdir(path) else path

    def _consider(self, effect: Effect) -> Effect:
        if effect.kind in ("write", "delete") and effect.path:
            why = self._name(effect, effect.real_path or effect.path)
            # A program is never held for what undo cannot do, unless its policy wants as much.
            return replace(effect, kept=False, note=why) if why and self._is_thorough else effect
        if effect.may_change_files:
            self._add_project(self._project)
        if "git.discard" in effect.risks and self._holds_what_git_discards(effect):
            return replace(effect, kept=True)
        return effect

    def _add_project(self, project: bytes | None) -> list[bytes]:
        places = [each for each in (project, project and git.history_outside(project)) if each]
        self.scope.projects += (each for each in places if each not in self.scope.projects)
        return places

    # Paths that are named

    def _name(self, effect: Effect, path: str) -> str | None:
        """Returns why something that the effect destroys cannot be kept, if so."""
        destroys = self._destroys(effect)
        if not effect.wildcard:
            root = real(path, follow=effect.kind != "delete")
            why = self._add_named(root, effect.recursive, lambda _: destroys)
            if os.path.islink(written := effect.path or ""):  # which `sed -i` and `mv` replace
                self._add_named(real(written, follow=False), False, lambda _: False)
            return why
        fixed = os.path.dirname(_WILDCARD.split(path)[0])
        if effect.kind == "write" and self._is_in_project(real(fixed)):
            self._add_project(self._project)  # It may make files whose names are not known.
            return None
        roots: Iterator[bytes]
        if "**" in path:
            root, rest = real(fixed), path.removeprefix(fixed).replace("/**", "*")
            globs = [os.fsencode(rest + tail) for tail in ("", "/*")[: 1 + effect.recursive]]

            def matches(file: bytes) -> bool:
                return any(fnmatchcase(file[len(root) :], each) for each in globs)

            why = self._add_named(root, True, lambda file: destroys and matches(file))
            if self.scope.named.get(root) or self.bounds.is_off_limits(root):
                return why
            # The folder holds too much, but what matches in it may not.
            found = (file for file, _ in walk(root, self.bounds))
            roots = filter(matches, islice(found, self._most_searched))
        else:
            names = glob.iglob(path.replace("[^", "[!"), include_hidden=True)
            roots = found = (real(each, follow=effect.kind != "delete") for each in names)
        roots_tried = islice(roots, self._files_left + 1)
        whys = [self._add_named(each, effect.recursive, lambda _: destroys) for each in roots_tried]
        if next(found, None) is not None:  # A limit ended the search, so more may match.
            whys.append(self._give_up_on(real(fixed), destroys))
        return next(filter(None, whys), None)

    def _destroys(self, effect: Effect) -> bool:
        if effect.spares is not None:
            return not effect.spares
        return (effect.source, effect.path) not in self._read  # or else it is moved or edited

    def _is_in_project(self, path: bytes) -> bool:
        return self._project is not None and is_within(path, self._project)

    def _add_named(self, root: bytes, deep: bool, matters: Matters) -> str | None:
        if self.bounds.is_off_limits(root):
            return None
        if not os.path.lexists(root):
            # The folders on the way to it may be made too.
            missing = [root, *(each for each in parents(root) if not os.path.lexists(each))]
            self.scope.named[missing[-1]] = True
            return None
        deep = deep or not os.path.isdir(root)
        if self.scope.named.get(root) and not matters(root):
            return None
        files, size, why, at_stake = 0, 0, None, False
        for path, status in walk(root, self.bounds) if deep else ():
            obstacle = _obstacle(path, status, self.bounds)
            if status and status.st_nlink > 1 and self._is_in_project(path):
                self._add_project(self._project)  # It changes under its other names too.
            files, size = files + 1, size + (0 if obstacle or not status else status.st_size)
            if matters(path):
                at_stake, why = True, why or obstacle
            if files > self._files_left or size > self._bytes_left:
                return self._give_up_on(root, at_stake)
        self._files_left, self._bytes_left = self._files_left - files, self._bytes_left - size
        self.scope.named[root] = deep or self.scope.named.get(root, False)
        if at_stake and not why and self._is_thorough:
            self.promised.append((root, matters))
        return why

    def _give_up_on(self, root: bytes, at_stake: bool) -> str | None:
        why = f"{as_text(root)} holds too much to keep"
        if self._is_in_project(root):
            self._add_project(self._project)
        elif not self.scope.gaps:
            self.scope.gaps.append(why)
        return why if at_stake else None

    # Git

    def _holds_what_git_discards(self, effect: Effect) -> bool:
        if (tree := self._whole(effect.repository)) is None:
            return False
        places = self._add_project(self._project if self._is_in_project(tree) else tree)
        places = list(dict.fromkeys(places + self._add_project(git.history_outside(tree))))
        words = " ".join(word or "worktree" for word in effect.arguments)
        # Work in another tree is not this project's to discard.
        settings = git_file(os.fsdecode(tree), "config").lower()
        is_elsewhere = "worktree" in words.lower() or re.search(r"(?m)\bworktree\s*=", settings)
        has_its_history = os.path.isdir(tree + b"/.git") or git.history_outside(tree)
        if is_elsewhere or not self._is_in_project(tree) or os.path.islink(tree + b"/.git"):
            return False

        # After one of git's own options, it is taken to be one that can delete anything.
        subcommand = next(iter(effect.arguments), None)

        def matters(path: bytes) -> bool:
            if git.repository_of_object(path):
                return not {"gc", "prune"}.isdisjoint(effect.arguments)
            if git.is_internal(path):
                return True
            if subcommand in _OF_TRACKED_FILES:
                return path in self.bounds.tracked
            return subcommand not in _OF_HISTORY_ALONE

        if has_its_history and fits(places, self.bounds, self.bounds.store // 2, matters):
            self.promised += ((place, matters) for place in places)
            return True
        return False


def fits(
    places: Sequence[bytes],
    bounds: Bounds,
    most_bytes: int,
    matters: Matters = lambda _: False,
    most_files: int = _MOST_IN_A_REPOSITORY,
) -> bool:
    """Whether they are within these totals, and each file that matters can be kept."""
    size = 0
    found = (each for place in places for each in walk(place, bounds))
    for count, (path, status) in enumerate(found, 1):
        if _obstacle(path, status, bounds):
            if matters(path):
                return False
        elif status:
            size += status.st_size
        if size > most_bytes or count > most_files:
            return False
    return True


def _obstacle(path: bytes, status: os.stat_result | None, bounds: Bounds) -> str | None:
    if status and status.st_size > bounds.one_file:
        return f"{as_text(path)} is over {describe_size(bounds.one_file)}, too large to keep"
    is_own = status and status.st_uid == os.geteuid() and status.st_mode & stat.S_IRUSR
    if not (is_own or (status and (stat.S_ISLNK(status.st_mode) or os.access(path, os.R_OK)))):
        return f"{as_text(path)} cannot be read, and so cannot be kept"
    return None


def walk(root: bytes, bounds: Bounds) -> Iterator[tuple[bytes, os.stat_result | None]]:
    """Each file and link that is not left out. None stands for a place that cannot be read."""
    waiting = [root]
    while waiting:
        path = waiting.pop()
        try:
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, status
            elif stat.S_ISDIR(status.st_mode) and path != bounds.gate_home:
                if bounds.has_a_listed_name(path) and path not in bounds.tracked:
                    continue
                names = set(os.listdir(path))
                if not bounds.has_a_marker(path, names) or path in bounds.tracked:
                    waiting += (path + b"/" + name for name in sorted(names))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            yield path, None
