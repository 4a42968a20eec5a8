"""The files that a policy's rules speak of. Patterns only suggest them; the evaluator decides."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gateseal.action import Action
from gateseal.effects import Effect, Surroundings
from gateseal.effects.relocations import relocations
from gateseal.policy import Policy, Ruling, conditions, decide, project_policy
from gateseal.policy.globs import any_of, fold
from gateseal.policy.model import Clause
from gateseal.policy.path_globs import ANY_DEPTH, Tail, folded_tail
from gateseal.policy.site import Location, Site

_TOOLS = {"read": ("Read", "Bash"), "write": ("Write", "Edit", "Bash")}
# Temporary folders are private, and Gateseal's own are known.
_ANCHORS = ("/", "~", "{project}", "{cwd}")
_ANY_FILE = "a file that no rule names"
# Other people's code, which tools must be able to remove, and in which no secret is kept.
_NOT_SEARCHED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})


class Found(NamedTuple):
    path: Path
    by_name: bool
    """It is matched wherever it is, so moving its folder gains nothing."""


class RuledPaths:
    def __init__(self, policy: Policy, surroundings: Surroundings) -> None:
        self._policy, self._surroundings = policy, surroundings
        self._site = Site(surroundings)
        self._project_policy = project_policy(surroundings.project)
        added = self._project_policy.rules if self._project_policy else ()
        self._denying = [rule for rule in (*policy.rules, *added) if rule.decision == "deny"]
        self._denying_paths = {
            rule.name for rule in self._denying if any("path" in each.table for each in rule.when)
        }

    def may_write_in(self, folder: Path) -> bool:
        return any(each.decision != "deny" for each in self._rulings("write", folder / _ANY_FILE))

    def denies(self, kind: Literal["read", "write"], path: Path) -> bool:
        """Whether a rule singles this path out. A closed list would hide the whole system."""
        return any(
            reason.rule in self._denying_paths
            for ruling in self._rulings(kind, path)
            for reason in ruling.reasons
        )

    def denies_all_in(self, folder: Path) -> bool:
        return self.denies("read", folder / _ANY_FILE) and all(
            self.denies("read", entry) for entry in _entries(folder)
        )

    def wherever_moved(self, usual: Path) -> list[Path]:
        moves = relocations(self._surroundings)
        return [Path(actual) for place, actual in moves if place == str(usual)]

    def writable(self) -> Iterator[Path]:
        """Files and whole folders that an allow rule or an exception lets the agent write."""
        clauses = (
            clause
            for rule in self._policy.rules
            if any(_may_be_about("write", clause.table) for clause in rule.when)
            for clause in (rule.when if rule.decision == "allow" else rule.unless)
        )
        for prefix, tail in self._locations(clauses):
            if prefix != "/" and not _without_contents(tail):
                path = Path(prefix)
                rulings = self._rulings("write", path / _ANY_FILE if os.path.isdir(path) else path)
                if os.path.exists(path) and any(each.decision == "allow" for each in rulings):
                    yield path

    def suspects(self, searched: Sequence[Path]) -> Iterator[Found]:
        """What deny rules may match. Patterns that float are looked for in `searched` alone.

        Sockets, named pipes and closed folders that turn up on the way are yielded too.
        """
        locations = self._locations(clause for rule in self._denying for clause in rule.when)
        floating: dict[Path, list[Tail]] = {folder: [] for folder in searched}
        for prefix, whole in locations:
            tail = _without_contents(whole)
            if ANY_DEPTH not in tail:
                yield from (Found(path, False) for path in _matches(Path(prefix), tail))
                continue
            before, after = tail[: tail.index(ANY_DEPTH)], tail[tail.index(ANY_DEPTH) + 1 :]
            anywhere = prefix == "/" and not before
            for top in searched if anywhere else _matches(Path(prefix), before):
                floating.setdefault(top, []).append(after)
            for root in ("/", self._surroundings.home) if anywhere else ():
                yield from (Found(path, False) for path in _matches(Path(root), after))
        for top, tails in floating.items():
            yield from (Found(path, True) for path in _matches_below(top, tails))
        # A link deep inside a protected folder may lead back into a folder that can be written.
        for link in map(Path, self._site.links_matching(locations)):
            yield Found(link, any(map(link.is_relative_to, searched)))

    def _rulings(self, kind: Literal["read", "write"], path: Path) -> Iterator[Ruling]:
        target = os.path.realpath(path)
        effect = Effect(
            kind=kind, path=str(path), real_path=target if target != str(path) else None
        )
        for tool in _TOOLS[kind]:
            action = Action(tool=tool, cwd=os.getcwd())
            yield decide(self._policy, action, [effect], self._surroundings, self._project_policy)

    def _locations(self, clauses: Iterable[Clause]) -> list[Location]:
        return [
            location
            for clause in clauses
            for condition in clause.conditions
            if isinstance(condition, conditions.Path)
            for location in condition.paths.locations(self._site, os.getcwd(), _ANCHORS)
        ]


def is_channel(path: str | Path) -> bool:
    """A socket or a named pipe, which a read-only mount leaves usable."""
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return False
    return stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode)


def is_closed(path: str | Path) -> bool:
    """A folder that cannot be searched now. The engine could open it with chmod."""
    return os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK)


def _may_be_about(kind: str, table: Mapping[str, Any]) -> bool:
    return kind in table.get("effect", [kind])


def _without_contents(tail: Tail) -> Tail:
    return _without_contents(tail[:-1]) if tail and tail[-1] is ANY_DEPTH else tail


def _matches(start: Path, tail: Tail) -> Iterator[Path]:
    """What is on the disk at or below `start`, and fits the tail."""
    if not os.path.lexists(start) or start.parts[1:2] in (("dev",), ("proc",)):
        return
    if not tail:
        yield start
    elif tail[0] is ANY_DEPTH:
        for folder, _, _ in os.walk(start):
            yield from _matches(Path(folder), tail[1:])
    elif tail[0].literal is not None:
        yield from _matches(start / tail[0].literal, tail[1:])
    else:
        for entry in _entries(start):
            if tail[0].matches(entry.name):
                yield from _matches(entry, tail[1:])


def _matches_below(top: Path, tails: Sequence[Tail]) -> Iterator[Path]:
    """One walk serves every tail: it looks for their first names, and goes on from each."""
    firsts = folded_tail([tail[0] for tail in tails])
    for path in _search(top, any_of(firsts)):
        yield path
        for first, tail in zip(firsts, tails, strict=True):
            if tail[1:] and first.matches(fold(path.name)):
                yield from _matches(path, tail[1:])


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _search(top: Path, wanted: re.Pattern[str]) -> Iterator[Path]:
    waiting = [str(top)]
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError:
            entries = []
        if is_closed(folder):
            yield Path(folder)
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder and entry.name not in _NOT_SEARCHED:
                waiting.append(entry.path)
            is_special = not (is_folder or entry.is_symlink() or entry.is_file())
            if is_special or wanted.fullmatch(fold(entry.name)):
                yield Path(entry.path)
