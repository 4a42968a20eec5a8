"""Path patterns, and whether an effect may or must fall under one.

A pattern is a fixed prefix, which is taken both as written and with its links resolved, and a tail
of globs, one for each segment. What stops an action needs only *may*; what lets it by needs *must*.

A file can also fall under a pattern by another name: `~/dotfiles/aws` is `~/.aws/credentials` if
that links to it. Such an alias counts only towards *may*, so it never lets anything by.
"""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property

from gateseal.effects.model import Effect
from gateseal.policy.globs import Glob, fold, split_negated
from gateseal.policy.path_globs import (
    ANY_DEPTH,
    Tail,
    as_prefix,
    could_float_to,
    could_name,
    exactly,
    first_glob,
    floats,
    folded_tail,
    may_match_segments,
    must_match_segments,
    names_below,
    split_fixed,
)
from gateseal.policy.site import Location, Site

PLACEHOLDERS = ("{project}", "{temp}", "{gateseal}", "{cwd}")
MAX_DEPTH = 100

Form = tuple["Target", "Target"]
"""One spelling of an effect's path: exact, and folded."""


class Target:
    """One form of an effect's path, cut into the part that is certain and the globs after it."""

    __slots__ = ("fixed", "globs", "recursive")

    def __init__(self, fixed: str, globs: Tail, recursive: bool) -> None:
        self.fixed = fixed
        """Ends in a slash, as prefixes do, so that `startswith` respects segments."""
        self.globs = globs
        self.recursive = recursive


def form_of(path: str, effect: Effect) -> Form:
    globs: Tail = ()
    if effect.wildcard:
        names, globs = split_fixed(path, shell=True)
        path = "/".join(("", *names))
    return _form(as_prefix(path), globs, effect.recursive)


def _form(fixed: str, globs: Tail, recursive: bool) -> Form:
    return Target(fixed, globs, recursive), Target(fold(fixed), folded_tail(globs), recursive)


class Alias:
    """What is at `target` also goes by the name `link`."""

    def __init__(self, link: str, target: str) -> None:
        self.link, self.target = as_prefix(link), fold(as_prefix(target))

    def renamed(self, form: Form) -> Iterator[Form]:
        """As much of the path as lies at the target, under the link's name."""
        exact, folded = form
        if folded.fixed.startswith(self.target):
            rest = exact.fixed.split("/", self.target.count("/"))[-1]
            yield _form(self.link + rest, exact.globs, exact.recursive)
        elif self.target.startswith(folded.fixed) and (folded.globs or folded.recursive):
            yield from self._reached_from_above(exact, folded)

    def _reached_from_above(self, exact: Target, folded: Target) -> Iterator[Form]:
        names = names_below(self.target, folded.fixed)
        for index, name in enumerate(names):
            if index == len(folded.globs):
                # A folder that holds the link as well is judged by the link's own name already.
                if folded.recursive and not fold(self.link).startswith(folded.fixed):
                    yield _form(self.link, (), True)
                return
            if folded.globs[index] is ANY_DEPTH:
                yield _form(self.link, exact.globs[index:], exact.recursive)
                if folded.globs[-1].matches(names[-1]):
                    yield _form(self.link, (), exact.recursive)
                return
            if not could_name(folded.globs[index], exactly(name), floating=False):
                return
        yield _form(self.link, exact.globs[len(names) :], exact.recursive)


FIRMLINKS = Alias("/", "/System/Volumes/Data")
"""macOS shows its data volume at the root too, by links that `readlink` does not reveal."""


def _split_anchor(pattern: str) -> tuple[str, str]:
    if not pattern.strip():
        raise ValueError("a path cannot be blank. Remove it")
    if pattern.count("/") > MAX_DEPTH:
        raise ValueError(f"a path pattern can be at most {MAX_DEPTH} folders deep")
    first, _, rest = pattern.partition("/")
    if first in PLACEHOLDERS or first == "~":
        return first, "**" if pattern == f"{first}/" else rest
    if first.startswith("~") or re.fullmatch(r"\$\w+|\$?\{\w+\}", first):
        raise ValueError(f"{first} is not a place. Start with /, ~, **/, {', '.join(PLACEHOLDERS)}")
    return ("/" if first in ("", "**") else "{project}"), pattern


class PathSet:
    """The patterns of one `path` condition. Nothing is compiled until a path has to be judged."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._included, self._excluded = (
            [_split_anchor(pattern) for pattern in side] for side in split_negated(patterns)
        )
        everything = self._included + self._excluded
        self._follows_cwd = any(anchor == "{cwd}" for anchor, _ in everything)
        self._rests = [rest for _, rest in everything]

    @property
    def weight(self) -> int:
        """Fixed paths and whole folders are looked up together. The others are tried one by one."""
        others = (rest for rest in self._rests if Glob(rest.removesuffix("**")).literal is None)
        return len(self._rests) + sum(map(len, others))

    def may_match(self, site: Site, cwd: str, forms: Sequence[Form]) -> bool:
        """`forms` has the path as written and as resolved, each both exact and folded."""
        included, excluded = self._tie(site, cwd, True)
        if included.aliases:
            forms = [*forms, *included.other_names(forms)]
        for exact, folded in forms:
            if included.may(folded) and not (excluded and excluded.must(exact)):
                return True
        return False

    def must_match(self, site: Site, cwd: str, forms: Sequence[Form]) -> bool:
        included, excluded = self._tie(site, cwd, False)
        for exact, folded in forms:
            if not included.must(exact) or (excluded and excluded.may(folded)):
                return False
        return True

    def locations(self, site: Site, cwd: str, anchors: Container[str]) -> Iterator[Location]:
        """Where the patterns that start at these anchors lie, for whoever searches the disk."""
        for anchor, rest in self._included:
            if anchor in anchors:
                yield from site.locate(anchor, rest, cwd)

    def _tie(self, site: Site, cwd: str, may: bool) -> "tuple[_Tied, _Tied | None]":
        key = (self, may, cwd if self._follows_cwd else "")
        tied: tuple[_Tied, _Tied | None] | None = site.tied.get(key)
        if tied is None:
            included, excluded = (
                site.both_ways(each for pattern in side for each in site.locate(*pattern, cwd))
                for side in (self._included, self._excluded)
            )
            links = site.links_matching(included) if may else ()
            aliases = [Alias(link, target) for link in links for target in site.targets_of(link)]
            tied = site.tied[key] = (
                _Tied(included, site, folded=may, aliases=aliases),
                _Tied(excluded, site, folded=not may) if excluded else None,
            )
        return tied


class _Tied:
    """Patterns with their prefixes filled in, sorted so that most paths are ruled out at once."""

    def __init__(
        self,
        locations: list[Location],
        site: Site,
        *,
        folded: bool,
        aliases: Sequence[Alias] = (),
    ) -> None:
        self.aliases = aliases
        self._alias_targets = tuple(alias.target for alias in aliases)
        self._all = (
            [Location(fold(prefix), folded_tail(tail)) for prefix, tail in locations]
            if folded
            else locations
        )
        # CI often moves a tool's folder into the project, which may still be searched whole.
        project = as_prefix(site.surroundings.project or "\0")
        moved = tuple(
            each for each in site.moved_to if each.startswith(project) and each != project
        )
        held = (prefix for prefix, _ in locations if prefix.startswith(project))
        is_searchable = moved and all(prefix.startswith(moved) for prefix in held)
        self._searchable = fold(project) if is_searchable else None
        self._exact = {prefix for prefix, tail in self._all if not tail}
        self._trees = tuple(prefix for prefix, tail in self._all if tail == [ANY_DEPTH])
        # A path can match only if it holds the longest literal text of the pattern's first glob.
        self._others = [
            (prefix, max(first_glob(tail).runs, key=len), tail)
            for prefix, tail in self._all
            if tail and tail != [ANY_DEPTH]
        ]
        self._floating = [each for each in self._others if each[0] == "/"]
        self._anchors = tuple({prefix for prefix, _, _ in self._others} - {"/"})

    @cached_property
    def _holders(self) -> frozenset[str]:
        """The folders that hold a fixed prefix. A floating pattern has none."""
        return frozenset(
            prefix[: slash.end()]
            for prefix, tail in self._all
            if prefix != "/" or len(tail) < 2 or tail[0] is not ANY_DEPTH
            for slash in re.finditer("/", prefix)
        )

    def other_names(self, forms: Sequence[Form]) -> Iterator[Form]:
        for form in forms:
            path = form[1]
            if path.globs or path.recursive or path.fixed.startswith(self._alias_targets):
                for alias in self.aliases:
                    yield from alias.renamed(form)

    def may(self, target: Target) -> bool:
        path = target.fixed
        if path.startswith(self._trees):
            return True
        if target.globs:
            return self._wildcard_may(target)
        if path in self._exact:
            return True
        if target.recursive and path in self._holders and path != self._searchable:
            return True
        for prefix, needle, tail in self._others_for(path):
            if (
                needle in path
                and path.startswith(prefix)
                and may_match_segments(tail, names_below(path, prefix), target.recursive)
            ):
                return True
        return False

    def _others_for(self, path: str) -> list[tuple[str, str, Tail]]:
        """Most have a long prefix, and one test passes over all of those."""
        return self._others if path.startswith(self._anchors) else self._floating

    def _wildcard_may(self, target: Target) -> bool:
        path, globs = target.fixed, target.globs
        for prefix, needle, tail in self._others_for(path):
            if (
                path.startswith(prefix)
                and (needle in path or not floats(tail, 1) or could_float_to(globs, tail))
                and may_match_segments(tail, [*names_below(path, prefix), *globs], target.recursive)
            ):
                return True
        return path in self._holders and any(
            may_match_segments(
                [*map(exactly, names_below(prefix, path)), *tail], globs, target.recursive
            )
            for prefix, tail in self._all
            if prefix != path or not tail
            if prefix.startswith(path)
        )

    def must(self, target: Target) -> bool:
        path = target.fixed
        if path.startswith(self._trees):
            return True
        if path in self._exact and not (target.globs or target.recursive):
            return True
        for prefix, needle, tail in self._others:
            if (
                (needle in path or target.globs)
                and path.startswith(prefix)
                and must_match_segments(
                    tail, [*names_below(path, prefix), *target.globs], target.recursive
                )
            ):
                return True
        return False
