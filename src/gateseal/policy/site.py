"""Where path patterns lie on this machine: their anchors, moved places, and links on the disk.

A `Site` is kept from one action to the next, for as long as nothing that it looked at has changed.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from gateseal.effects.model import Surroundings
from gateseal.effects.relocations import relocations
from gateseal.policy.path_globs import (
    ANY_DEPTH,
    Tail,
    as_prefix,
    first_glob,
    names_below,
    skip_any_depth,
    split_fixed,
    step,
)
from gateseal.policy.watch import Links

_MAX_SITES = 64
_MAX_TIED = 20_000

# How far one pattern is followed over the disk in search of links, the nearest folders first.
_MOST_NAMES_SEARCHED = 600
_NAMES_FOR_A_FOLDER = 40
_MOST_LINKS_IN_A_ROW = 8
# Each folder that is searched has to be watched, and these change with every commit.
_NOT_SEARCHED = tuple(f"/.git/{name}/" for name in ("objects", "refs", "logs", "worktrees"))

_sites: dict[Surroundings, "Site"] = {}


class Location(NamedTuple):
    """One pattern in one place."""

    prefix: str
    """Absolute. It ends in a slash, so that `startswith` respects segments."""
    tail: Tail


def site_of(surroundings: Surroundings) -> "Site":
    site = _sites.get(surroundings)
    if site is None or len(site.tied) > _MAX_TIED or site.links.changed():
        if len(_sites) >= _MAX_SITES:
            _sites.clear()
        site = _sites[surroundings] = Site(surroundings)
    return site


class Site:
    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.links = Links()
        self.tied: dict[object, Any] = {}
        """What each `PathSet` has worked out for this site."""
        self.answers: dict[tuple[object, ...], bool] = {}
        """Whether a path falls under a `PathSet`. An agent comes back to the same few files."""
        self._roots: dict[str, Sequence[str]] = {
            "/": ("/",),
            "~": (surroundings.home,),
            "{gateseal}": (surroundings.gate_home, *surroundings.gate_files),
            "{project}": tuple(filter(None, (surroundings.project, surroundings.root))),
            "{temp}": surroundings.temporary,
        }
        self._home = as_prefix(surroundings.home)
        self._relocations = tuple(relocations(surroundings))
        self.moved_to = tuple(as_prefix(actual) for _, actual in self._relocations)

    def locate(self, anchor: str, rest: str, cwd: str) -> Iterator[Location]:
        """A pattern as it is written, and again wherever a variable has moved what it names."""
        # A slash at the end is how people say "this folder".
        rest += "**" if rest.endswith("/") and rest != "/" else ""
        names, tail = split_fixed(rest, shell=False)
        for root in (cwd,) if anchor == "{cwd}" else self._roots[anchor]:
            location = Location("/".join((root.rstrip("/"), *names, "")), tail)
            yield location
            if anchor in ("/", "~"):
                for usual, actual in self._relocations:
                    yield from self._moved(location, as_prefix(usual), as_prefix(actual))

    def both_ways(self, locations: Iterable[Location]) -> list[Location]:
        """Each with its prefix as written, and with the links in that resolved."""
        found = []
        for prefix, tail in locations:
            written, real = os.path.normpath(prefix), self.links.resolve(prefix)
            found.append(Location(as_prefix(written), tail))
            if real != written:
                found.append(Location(as_prefix(real), tail))
        return found

    def links_matching(self, locations: Iterable[Location]) -> list[str]:
        """The links on the disk that a tail matches, or that lie on the way to what it matches."""
        # The system's folders are full of links, and none of them is the user's doing.
        owned = (self._home, *self._workplaces, *self.moved_to)
        links: list[str] = []
        for prefix, tail in locations:
            if not tail:
                continue
            names_something = any(first_glob(tail).runs)
            if tail[0] is ANY_DEPTH and names_something:
                # To search everywhere would take too long, so look where such things are kept.
                for top in self._workplaces if prefix == "/" else [prefix]:
                    links += self._search(top, tail[1:])
            elif prefix.startswith(owned):
                is_everything = prefix in (self._home, *self._workplaces) and not names_something
                links += () if is_everything else self._search(prefix, tail)
        return list(dict.fromkeys(links))

    def targets_of(self, link: str) -> Iterator[str]:
        """Where a link ends, and each link on the way there, since replacing one redirects it."""
        resolve = self.links.resolve
        end = resolve(link)
        # A browser keeps a link to its socket in its profile, and a device is nobody's secret.
        if os.path.exists(end) and not (os.path.isfile(end) or os.path.isdir(end)):
            return
        yield end
        for _ in range(_MOST_LINKS_IN_A_ROW):
            try:
                target = os.path.join(resolve(os.path.dirname(link)), os.readlink(link))
            except OSError:
                return
            folder, name = os.path.split(target.rstrip("/"))
            link = os.path.join(resolve(folder), name)
            if os.path.islink(link):
                yield link

    @cached_property
    def _workplaces(self) -> tuple[str, ...]:
        folders = filter(None, (self.surroundings.home, self.surroundings.project))
        return tuple(dict.fromkeys(as_prefix(self.links.resolve(each)) for each in folders))

    def _moved(self, location: Location, usual: str, actual: str) -> Iterator[Location]:
        prefix, tail = location
        if prefix.startswith(usual):
            yield Location(actual + prefix.removeprefix(usual), tail)
        elif tail and usual.startswith(prefix):
            *parents, name = names_below(usual, prefix)
            states = skip_any_depth(tail, {0})
            for parent in parents:
                states = step(tail, states, parent)
            # `~/**` holds the usual place without singling it out, and says nothing of the new one.
            is_broad = self._home.startswith(prefix)
            for state in sorted(states - {len(tail)}):
                if tail[state] is ANY_DEPTH and not is_broad:
                    yield Location(actual, tail[state:])
                elif any(tail[state].runs) and tail[state].matches(name):
                    yield _with_longest_prefix(actual, tail[state + 1 :])

    def _search(self, top: str, tail: Tail) -> Iterator[str]:
        if not self.links.listing(top).might_have(tail[0].literal):
            return  # as nearly always, and a hook that starts cold makes hundreds of searches
        waiting = [(top, skip_any_depth(tail, {0}))]
        names_left = _MOST_NAMES_SEARCHED
        for folder, states in waiting:
            listing = self.links.listing(folder)
            first, *others = sorted(states)
            if not others and (name := tail[first].literal) is not None:
                names: Sequence[str] = [name] if listing.might_have(name) else []
            elif others or first < len(tail) - 1:
                names = [*listing.links, *listing.folders][:names_left]
            else:
                names = [*listing.links][:names_left]
            for name in names:
                if following := step(tail, states, name):
                    if name in listing.links:
                        yield folder + name
                    inner = f"{folder}{name}/"
                    if following != {len(tail)} and not inner.endswith(_NOT_SEARCHED):
                        waiting.append((inner, following))
            names_left -= _NAMES_FOR_A_FOLDER + len(names)
            if names_left <= 0:
                return


def _with_longest_prefix(prefix: str, tail: Tail) -> Location:
    while tail and (name := tail[0].literal) is not None:
        prefix, tail = f"{prefix}{name}/", tail[1:]
    return Location(prefix, tail)
