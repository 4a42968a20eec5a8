"""Path patterns, and whether an effect may or must fall under one.

A pattern is a fixed prefix, which is taken both as written and with its links resolved, and a tail
of globs, one for each segment. What stops an action needs only *may*; what lets it by needs *must*.

A file can also fall under a pattern by another name: `~/dotfiles/aws` is `~/.aws/credentials` if
that links to it. Such an alias counts only towards *may*, so it never lets anything by.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from gateseal.effects.model import Effect, Surroundings
from gateseal.effects.relocations import relocations
from gateseal.policy.globs import Glob, escape, fold, split_negated
from gateseal.policy.watch import Links

PLACEHOLDERS = ("{project}", "{temp}", "{gateseal}", "{cwd}")
MAX_DEPTH = 100

_ANY_DEPTH = Glob("**")
_ANY_NAME = Glob("*")
_LONGEST_GLOB = 1024

# How far one pattern is followed over the disk in search of links, the nearest folders first.
_MOST_NAMES_SEARCHED = 600
_NAMES_FOR_A_FOLDER = 40
_MOST_LINKS_IN_A_ROW = 8

Tail = Sequence[Glob]
Form = tuple["Target", "Target"]
"""One spelling of an effect's path: exact, and folded."""


class Site:
    """The surroundings, with the path patterns that have been tied to them so far."""

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.links = Links()
        self.tied: dict[tuple[PathSet, bool, str], tuple[_Tied, _Tied | None]] = {}
        self.relocations = tuple(relocations(surroundings))
        self.moved_to = tuple(_as_prefix(actual) for _, actual in self.relocations)

    @cached_property
    def workplaces(self) -> tuple[str, ...]:
        """The home folder and the project, where a pattern that floats is looked for."""
        folders = filter(None, (self.surroundings.home, self.surroundings.project))
        return tuple(dict.fromkeys(_as_prefix(self.links.resolve(each)) for each in folders))

    def roots(self, anchor: str, cwd: str) -> Sequence[str]:
        around = self.surroundings
        return {
            "/": ("/",),
            "~": (around.home,),
            "{cwd}": (cwd,),
            "{gateseal}": (around.gate_home, *around.gate_files),
            "{project}": (around.project,) if around.project else (),
            "{temp}": around.temporary,
        }[anchor]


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
        names, globs = _split_fixed(path, shell=True)
        path = "/".join(("", *names))
    return _form(_as_prefix(path), globs, effect.recursive)


def _form(fixed: str, globs: Tail, recursive: bool) -> Form:
    return Target(fixed, globs, recursive), Target(fold(fixed), _folded(globs), recursive)


def _as_prefix(path: str) -> str:
    return path.rstrip("/") + "/"


def _folded(globs: Tail) -> Tail:
    return globs and [g if g is _ANY_DEPTH else Glob(g.pattern, folded=True) for g in globs]


class Alias:
    """What is at `target` also goes by the name `link`."""

    def __init__(self, link: str, target: str) -> None:
        self.link, self.target = _as_prefix(link), fold(_as_prefix(target))

    def renamed(self, form: Form) -> Iterator[Form]:
        """As much of the path as lies at the target, under the link's name."""
        exact, folded = form
        if folded.fixed.startswith(self.target):
            rest = exact.fixed.split("/", self.target.count("/"))[-1]
            yield _form(self.link + rest, exact.globs, exact.recursive)
        elif self.target.startswith(folded.fixed) and (folded.globs or folded.recursive):
            yield from self._reached_from_above(exact, folded)

    def _reached_from_above(self, exact: Target, folded: Target) -> Iterator[Form]:
        names = _names(self.target, folded.fixed)
        for index, name in enumerate(names):
            if index == len(folded.globs):
                # A folder that holds the link as well is judged by the link's own name already.
                if folded.recursive and not fold(self.link).startswith(folded.fixed):
                    yield _form(self.link, (), True)
                return
            if folded.globs[index] is _ANY_DEPTH:
                yield _form(self.link, exact.globs[index:], exact.recursive)
                if folded.globs[-1].matches(names[-1]):
                    yield _form(self.link, (), exact.recursive)
                return
            if not _could_name(folded.globs[index], _exactly(name), floating=False):
                return
        yield _form(self.link, exact.globs[len(names) :], exact.recursive)


FIRMLINKS = Alias("/", "/System/Volumes/Data")
"""macOS shows its data volume at the root too, by links that `readlink` does not reveal."""


def _split_fixed(path: str, *, shell: bool) -> tuple[list[str], list[Glob]]:
    names: list[str] = []
    globs: list[Glob] = []
    for segment in filter(None, path.split("/")):
        if segment == "**":
            glob = _ANY_DEPTH
        elif shell and len(segment) > _LONGEST_GLOB:
            glob = _ANY_NAME
        else:
            glob = Glob(segment)
        if globs or glob.literal is None:
            globs.append(glob)
        else:
            names.append(glob.literal)
    return names, globs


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

    def _tie(self, site: Site, cwd: str, may: bool) -> "tuple[_Tied, _Tied | None]":
        key = (self, may, cwd if self._follows_cwd else "")
        tied = site.tied.get(key)
        if tied is None:
            included = _places(self._included, site, cwd)
            excluded = _places(self._excluded, site, cwd)
            tied = site.tied[key] = (
                _Tied(included, site, folded=may, aliases=_aliases(included, site) if may else ()),
                _Tied(excluded, site, folded=not may) if excluded else None,
            )
        return tied


def _places(patterns: list[tuple[str, str]], site: Site, cwd: str) -> list[tuple[str, Tail]]:
    """Each pattern as fixed prefixes with a tail: as written, where it was moved, and resolved."""
    places = []
    for anchor, rest in patterns:
        # A slash at the end is how people say "this folder".
        rest += "**" if rest.endswith("/") and rest != "/" else ""
        names, globs = _split_fixed(rest, shell=False)
        for root in site.roots(anchor, cwd):
            start = os.path.join(root, *names)
            moved = _relocated(start, globs, site) if anchor in ("/", "~") else ()
            for written, tail in ((start, globs), *moved):
                prefixes = dict.fromkeys((os.path.normpath(written), site.links.resolve(written)))
                places += [(_as_prefix(prefix), tail) for prefix in prefixes]
    return places


def _relocated(start: str, tail: Tail, site: Site) -> Iterator[tuple[str, Tail]]:
    """The pattern again, for each place that it names and that a variable has moved."""
    for usual, actual in site.relocations:
        if _as_prefix(start).startswith(_as_prefix(usual)):
            yield actual + start[len(usual) :], tail
        elif usual.startswith(_as_prefix(start)):
            *parents, name = _names(_as_prefix(usual), _as_prefix(start))
            states = _skip_any_depth(tail, {0})
            for parent in parents:
                states = _step(tail, states, parent)
            # `~/**` holds the usual place without singling it out, and says nothing of the new one.
            is_broad = _as_prefix(site.surroundings.home).startswith(_as_prefix(start))
            for state in sorted(states - {len(tail)}):
                if tail[state] is _ANY_DEPTH and not is_broad:
                    yield actual, tail[state:]
                elif any(tail[state].runs) and tail[state].matches(name):
                    names, rest = _literal_start(tail[state + 1 :])
                    yield os.path.join(actual, *names), rest


def _literal_start(tail: Tail) -> tuple[list[str], Tail]:
    names: list[str] = []
    while len(names) < len(tail) and (name := tail[len(names)].literal) is not None:
        names.append(name)
    return names, tail[len(names) :]


def _aliases(places: list[tuple[str, Tail]], site: Site) -> list[Alias]:
    """The links that the patterns' tails match, each with where it leads."""
    links: dict[str, None] = {}
    home = _as_prefix(site.surroundings.home)
    # The system's folders are full of links, and none of them is the user's doing.
    owned = (home, *site.workplaces, *site.moved_to)
    for prefix, tail in places:
        if tail and tail[0] is _ANY_DEPTH and any(_first_glob(tail).runs):
            # To search everywhere would take too long, so look where such things are kept.
            tops = site.workplaces if prefix == "/" else [prefix]
            for top in tops:
                links |= dict.fromkeys(_links_matching(top, tail[1:], site))
        elif tail and prefix.startswith(owned):
            is_everything = prefix in (home, *site.workplaces) and not any(_first_glob(tail).runs)
            links |= dict.fromkeys(() if is_everything else _links_matching(prefix, tail, site))
    return [Alias(link, target) for link in links for target in _targets(link, site)]


def _links_matching(top: str, tail: Tail, site: Site) -> Iterator[str]:
    waiting = [(top, _skip_any_depth(tail, {0}))]
    names_left = _MOST_NAMES_SEARCHED
    for folder, states in waiting:
        listing = site.links.listing(folder)
        globs = [tail[state] for state in states if state < len(tail)]
        if len(globs) == 1 and (name := globs[0].literal) is not None:
            names: Sequence[str] = [name] if name in listing.links + listing.folders else []
        else:
            goes_on = len(globs) > 1 or tail[-1] is _ANY_DEPTH or min(states) < len(tail) - 1
            names = (listing.links + listing.folders if goes_on else listing.links)[:names_left]
        for name in names:
            if following := _step(tail, states, name):
                if name in listing.links:
                    yield folder + name
                if following != {len(tail)}:
                    waiting.append((f"{folder}{name}/", following))
        names_left -= _NAMES_FOR_A_FOLDER + len(names)
        if names_left <= 0:
            return


def _targets(link: str, site: Site) -> Iterator[str]:
    """Where a link ends, and each link on the way there, since replacing one redirects it."""
    end = site.links.resolve(link)
    # A browser keeps a link to its socket in its profile, and /dev/null is nobody's secret.
    if os.path.exists(end) and not (os.path.isfile(end) or os.path.isdir(end)):
        return
    yield end
    for _ in range(_MOST_LINKS_IN_A_ROW):
        try:
            holder = site.links.resolve(os.path.dirname(link))
            folder, name = os.path.split(os.path.join(holder, os.readlink(link)).rstrip("/"))
        except OSError:
            return
        link = os.path.join(site.links.resolve(folder), name)
        if os.path.islink(link):
            yield link


def _step(tail: Tail, states: set[int], name: str) -> set[int]:
    """The positions in the tail after one more name."""
    following = {
        state if tail[state] is _ANY_DEPTH else state + 1
        for state in states
        if state < len(tail) and tail[state].matches(name)
    }
    return _skip_any_depth(tail, following)


class _Tied:
    """Patterns with their prefixes filled in, sorted so that most paths are ruled out at once."""

    def __init__(
        self,
        places: list[tuple[str, Tail]],
        site: Site,
        *,
        folded: bool,
        aliases: Sequence[Alias] = (),
    ) -> None:
        self.aliases = aliases
        self._alias_targets = tuple(alias.target for alias in aliases)
        self._all = [(fold(prefix), _folded(tail)) for prefix, tail in places] if folded else places
        # CI often moves a tool's folder into the project, which may still be searched whole.
        project = _as_prefix(site.surroundings.project or "\0")
        moved = tuple(
            each for each in site.moved_to if each.startswith(project) and each != project
        )
        held = (prefix for prefix, _ in places if prefix.startswith(project))
        is_searchable = moved and all(prefix.startswith(moved) for prefix in held)
        self._searchable = fold(project) if is_searchable else None
        self._exact = {prefix for prefix, tail in self._all if not tail}
        self._trees = tuple(prefix for prefix, tail in self._all if tail == [_ANY_DEPTH])
        # A path can match only if it holds the longest literal text of the pattern's first glob.
        self._others = [
            (prefix, max(_first_glob(tail).runs, key=len), tail)
            for prefix, tail in self._all
            if tail and tail != [_ANY_DEPTH]
        ]

    @cached_property
    def _holders(self) -> frozenset[str]:
        """The folders that hold a fixed prefix. A floating pattern has none."""
        return frozenset(
            prefix[: slash.end()]
            for prefix, tail in self._all
            if prefix != "/" or len(tail) < 2 or tail[0] is not _ANY_DEPTH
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
        for prefix, needle, tail in self._others:
            if (
                needle in path
                and path.startswith(prefix)
                and _may(tail, _names(path, prefix), target.recursive)
            ):
                return True
        return False

    def _wildcard_may(self, target: Target) -> bool:
        path, globs = target.fixed, target.globs
        for prefix, needle, tail in self._others:
            if (
                path.startswith(prefix)
                and (needle in path or not _floats(tail, 1) or _could_float_to(globs, tail))
                and _may(tail, [*_names(path, prefix), *globs], target.recursive)
            ):
                return True
        return path in self._holders and any(
            _may([*map(_exactly, _names(prefix, path)), *tail], globs, target.recursive)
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
                and _must(tail, [*_names(path, prefix), *target.globs], target.recursive)
            ):
                return True
        return False


def _names(path: str, prefix: str) -> list[str]:
    return path[len(prefix) :].split("/")[:-1]


@lru_cache(maxsize=2048)
def _exactly(name: str) -> Glob:
    return Glob(escape(name))


def _first_glob(tail: Sequence[Glob]) -> Glob:
    for glob in tail:
        if glob is not _ANY_DEPTH:
            return glob
    return _ANY_NAME


def _could_float_to(wildcards: Sequence[Glob], tail: Sequence[Glob]) -> bool:
    glob = _first_glob(tail)
    return any(_could_name(wildcard, glob, floating=True) for wildcard in wildcards)


def _may(tail: Sequence[Glob], segments: Sequence[str | Glob], recursive: bool) -> bool:
    """Run the tail over the segments as an automaton whose states are positions in the tail."""
    states = _skip_any_depth(tail, {0})
    in_hiding: set[int] = set()
    for segment in segments:
        if segment is _ANY_DEPTH:
            states, in_hiding = _cross_any_depth(tail, states)
            continue
        following: set[int] = set()
        for state in (states | in_hiding) - {len(tail)}:
            glob = tail[state]
            if glob is _ANY_DEPTH:
                following.add(state)
            elif isinstance(segment, str):
                if glob.matches(segment):
                    following.add(state + 1)
            elif _could_name(segment, glob, floating=state not in states or _floats(tail, state)):
                following.add(state + 1)
        if not following:
            return False
        states, in_hiding = _skip_any_depth(tail, following), set()
    return len(tail) in states or (recursive and any(_leads_on(tail, at) for at in states))


def _must(tail: Sequence[Glob], segments: Sequence[str | Glob], recursive: bool) -> bool:
    states = _skip_any_depth(tail, {0})
    for segment in (*segments, _ANY_DEPTH) if recursive else segments:
        following = set()
        for state in states - {len(tail)}:
            glob = tail[state]
            if glob is _ANY_DEPTH:
                following.add(state)
            elif segment is not _ANY_DEPTH and (
                glob.matches(segment) if isinstance(segment, str) else glob.covers(segment)
            ):
                following.add(state + 1)
        if not following:
            return False
        states = _skip_any_depth(tail, following)
    return len(tail) in states


def _skip_any_depth(tail: Sequence[Glob], states: set[int]) -> set[int]:
    """`**` may stand for no segment at all."""
    for state in list(states):
        while state < len(tail) and tail[state] is _ANY_DEPTH and state + 1 not in states:
            state += 1
            states.add(state)
    return states


def _floats(tail: Sequence[Glob], state: int) -> bool:
    return state > 0 and tail[state - 1] is _ANY_DEPTH


def _cross_any_depth(tail: Sequence[Glob], states: set[int]) -> tuple[set[int], set[int]]:
    """Where an effect's own `**` leads: openly, and by way of a hidden folder.

    It enters a hidden folder only on its way to a name that the pattern gives. So
    `~/**/credentials` reaches `~/.aws/credentials`, and `**/*.pyc` does not reach `.git/**`.
    """
    openly, in_hiding = set(states), set()
    for state in states:
        hidden = False
        while state < len(tail) and not _floats(tail, state):
            hidden = hidden or tail[state].pattern.startswith(".")
            state += 1
            if not hidden:
                openly.add(state)
            elif state < len(tail) and any(tail[state].runs):
                in_hiding.add(state)
    return _skip_any_depth(tail, openly), in_hiding


def _leads_on(tail: Sequence[Glob], state: int) -> bool:
    """Whether a folder that got this far is one that the pattern singles out."""
    if state == 0 or _floats(tail, state):
        return False
    return not _floats(tail, state - 1) or any(tail[state - 1].runs)


def _could_name(wildcard: Glob, glob: Glob, *, floating: bool) -> bool:
    """Whether a shell's wildcard could yield a name that the pattern's glob matches."""
    covered = glob.covers(wildcard)
    if covered or wildcard.literal is not None:
        return covered
    hidden = wildcard.runs[0].startswith(".")
    if glob.runs[0].startswith(".") and not hidden:
        return False
    if not floating:
        return glob.meets(wildcard)
    # Nearly any wildcard could match a floating name, so it counts only if it is aimed at the name:
    # `*.p?m` is aimed at `*.pem`, and `*` is not. Files that are really there are judged apart.
    name = "".join(glob.runs)
    return wildcard.matches(name) and (hidden or 2 * sum(map(len, wildcard.runs)) >= len(name))
