"""The files that a policy's rules speak of. Patterns only suggest them; the evaluator decides."""

import fnmatch
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gateseal.action import Action
from gateseal.effects import Effect, Surroundings
from gateseal.policy import Policy, Ruling, decide, project_policy
from gateseal.policy.globs import Glob, escape, expand

_TOOLS = {"read": ("Read", "Bash"), "write": ("Write", "Edit", "Bash")}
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

    def writable(self) -> Iterator[Path]:
        """Files and whole folders that an allow rule or an exception lets the agent write."""
        tables = (
            clause.table
            for rule in self._policy.rules
            if any(_may_be_about("write", clause.table) for clause in rule.when)
            for clause in (rule.when if rule.decision == "allow" else rule.unless)
        )
        for pattern in self._patterns(tables):
            names = [Glob(name).literal for name in _without_contents(pattern).split("/")]
            if None not in names and any(names):
                path = Path("/".join(name or "" for name in names))
                rulings = self._rulings("write", path / _ANY_FILE if os.path.isdir(path) else path)
                if os.path.exists(path) and any(each.decision == "allow" for each in rulings):
                    yield path

    def suspects(self, searched: Sequence[Path]) -> Iterator[Found]:
        """What deny rules may match. Patterns that float are looked for in `searched` alone.

        Sockets, named pipes and closed folders that turn up on the way are yielded too.
        """
        tables = (clause.table for rule in self._denying for clause in rule.when)
        floating: dict[Path, list[str]] = {folder: [] for folder in searched}
        for pattern in map(_without_contents, self._patterns(tables)):
            before, floats, after = pattern.partition("/**/")
            if not floats:
                yield from (Found(path, False) for path in _matches(pattern))
                continue
            for top in _matches(before) if before else searched:
                floating.setdefault(top, []).append(after)
            for root in [] if before else ["", escape(self._surroundings.home)]:
                yield from (Found(path, False) for path in _matches(f"{root}/{after}"))
        for top, patterns in floating.items():
            yield from (Found(path, True) for path in _matches_below(top, patterns))

    def _rulings(self, kind: Literal["read", "write"], path: Path) -> Iterator[Ruling]:
        target = os.path.realpath(path)
        effect = Effect(
            kind=kind, path=str(path), real_path=target if target != str(path) else None
        )
        for tool in _TOOLS[kind]:
            action = Action(tool=tool, cwd=os.getcwd())
            yield decide(self._policy, action, [effect], self._surroundings, self._project_policy)

    def _patterns(self, tables: Iterable[Mapping[str, Any]]) -> list[str]:
        """Absolute, without braces. Temporary folders are private, and Gateseal's own are known."""
        around = self._surroundings
        roots = {"": "", "~": around.home, "{project}": around.project, "{cwd}": os.getcwd()}
        patterns = []
        for table in tables:
            for pattern in (each for text in table.get("path", ()) for each in expand(text)):
                first, slash, rest = pattern.partition("/")
                if first in roots:
                    patterns.append(escape(roots[first] or "") + slash + rest)
                elif first == "**":
                    patterns.append(f"/{pattern}")
                elif not first.startswith(("!", "{temp}", "{gateseal}")):
                    patterns.append(f"{escape(around.project or '')}/{pattern}")
        return list(dict.fromkeys(patterns))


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


def _without_contents(pattern: str) -> str:
    return re.sub(r"(/\*\*|/)+$", "", pattern)


def _as_fnmatch(pattern: str) -> str:
    return re.sub(r"\\(.)", lambda match: glob.escape(match[1]), pattern).replace("[^", "[!")


def _matches(pattern: str) -> Iterator[Path]:
    if pattern and not pattern.startswith(("/dev/", "/proc/")):
        yield from map(Path, glob.iglob(_as_fnmatch(pattern), recursive=True, include_hidden=True))


def _matches_below(top: Path, patterns: Sequence[str]) -> Iterator[Path]:
    """One walk serves every pattern: it looks for their first names, and globs the rest."""
    parts = [pattern.partition("/") for pattern in patterns]
    firsts = [(fnmatch.translate(_as_fnmatch(first)), rest) for first, _, rest in parts]
    wanted = re.compile("|".join(first for first, _ in firsts) or "(?!)", re.IGNORECASE)
    for path in _search(top, wanted):
        yield path
        for first, rest in firsts:
            if rest and re.match(first, path.name, re.IGNORECASE):
                yield from _matches(f"{escape(str(path))}/{rest}")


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
            if is_special or wanted.match(entry.name):
                yield Path(entry.path)
