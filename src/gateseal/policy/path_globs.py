"""Globs on a whole path, one for each segment, where `**` crosses folders. No disk is read.

The globs after a pattern's fixed prefix are its *tail*. A tail is run over a path's segments as an
automaton whose states are positions in the tail, so nothing backtracks. A tail *floats* where it
follows a `**`. The path may itself hold a shell's wildcards, and then stands for all they yield.
"""

from collections.abc import Sequence
from functools import lru_cache

from gateseal.policy.globs import Glob, escape, has_wildcard

ANY_DEPTH = Glob("**")

_ANY_NAME = Glob("*")
_LONGEST_GLOB = 1024

Tail = Sequence[Glob]


def split_fixed(path: str, *, shell: bool) -> tuple[list[str], list[Glob]]:
    """The names before the first wildcard, and the tail from there on."""
    names: list[str] = []
    globs: list[Glob] = []
    for segment in filter(None, path.split("/")):
        if segment == "**":
            globs.append(ANY_DEPTH)
        elif shell and len(segment) > _LONGEST_GLOB:
            globs.append(_ANY_NAME)
        elif not (globs or has_wildcard(segment)):
            names.append(segment)
        elif (glob := _glob(segment, False)).literal is None or globs:
            globs.append(glob)
        else:
            names.append(glob.literal)
    return names, globs


def folded_tail(tail: Tail) -> Tail:
    return tail and [each if each is ANY_DEPTH else _glob(each.pattern, True) for each in tail]


def exactly(name: str) -> Glob:
    return _glob(escape(name), False)


@lru_cache(maxsize=2048)
def _glob(pattern: str, folded: bool) -> Glob:
    """Patterns share most of their segments, such as `*` and `.ssh`."""
    return Glob(pattern, folded=folded)


def as_prefix(path: str) -> str:
    return path.rstrip("/") + "/"


def names_below(path: str, prefix: str) -> list[str]:
    return path[len(prefix) :].split("/")[:-1]


def first_glob(tail: Tail) -> Glob:
    for glob in tail:
        if glob is not ANY_DEPTH:
            return glob
    return _ANY_NAME


def step(tail: Tail, states: set[int], name: str) -> set[int]:
    """The positions in the tail after one more name."""
    following = {
        state if tail[state] is ANY_DEPTH else state + 1
        for state in states
        if state < len(tail) and tail[state].matches(name)
    }
    return skip_any_depth(tail, following)


def may_match_segments(tail: Tail, segments: Sequence[str | Glob], recursive: bool) -> bool:
    states = skip_any_depth(tail, {0})
    in_hiding: set[int] = set()
    for segment in segments:
        if segment is ANY_DEPTH:
            states, in_hiding = _cross_any_depth(tail, states)
            continue
        following: set[int] = set()
        for state in (states | in_hiding) - {len(tail)}:
            glob = tail[state]
            if glob is ANY_DEPTH:
                following.add(state)
            elif isinstance(segment, str):
                if glob.matches(segment):
                    following.add(state + 1)
            elif could_name(segment, glob, floating=state not in states or floats(tail, state)):
                following.add(state + 1)
        if not following:
            return False
        states, in_hiding = skip_any_depth(tail, following), set()
    return len(tail) in states or (recursive and any(_leads_on(tail, at) for at in states))


def must_match_segments(tail: Tail, segments: Sequence[str | Glob], recursive: bool) -> bool:
    states = skip_any_depth(tail, {0})
    for segment in (*segments, ANY_DEPTH) if recursive else segments:
        following = set()
        for state in states - {len(tail)}:
            glob = tail[state]
            if glob is ANY_DEPTH:
                following.add(state)
            elif segment is not ANY_DEPTH and (
                glob.matches(segment) if isinstance(segment, str) else glob.covers(segment)
            ):
                following.add(state + 1)
        if not following:
            return False
        states = skip_any_depth(tail, following)
    return len(tail) in states


def skip_any_depth(tail: Tail, states: set[int]) -> set[int]:
    """`**` may stand for no segment at all."""
    for state in list(states):
        while state < len(tail) and tail[state] is ANY_DEPTH and state + 1 not in states:
            state += 1
            states.add(state)
    return states


def floats(tail: Tail, state: int) -> bool:
    return state > 0 and tail[state - 1] is ANY_DEPTH


def could_float_to(wildcards: Tail, tail: Tail) -> bool:
    glob = first_glob(tail)
    return any(could_name(wildcard, glob, floating=True) for wildcard in wildcards)


def could_name(wildcard: Glob, glob: Glob, *, floating: bool) -> bool:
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


def _cross_any_depth(tail: Tail, states: set[int]) -> tuple[set[int], set[int]]:
    """Where an effect's own `**` leads: openly, and by way of a hidden folder.

    It enters a hidden folder only on its way to a name that the pattern gives. So
    `~/**/credentials` reaches `~/.aws/credentials`, and `**/*.pyc` does not reach `.git/**`.
    """
    openly, in_hiding = set(states), set()
    for state in states:
        hidden = False
        while state < len(tail) and not floats(tail, state):
            hidden = hidden or tail[state].pattern.startswith(".")
            state += 1
            if not hidden:
                openly.add(state)
            elif state < len(tail) and any(tail[state].runs):
                in_hiding.add(state)
    return skip_any_depth(tail, openly), in_hiding


def _leads_on(tail: Tail, state: int) -> bool:
    """Whether a folder that got this far is one that the pattern singles out."""
    if state == 0 or floats(tail, state):
        return False
    return not floats(tail, state - 1) or any(tail[state - 1].runs)
