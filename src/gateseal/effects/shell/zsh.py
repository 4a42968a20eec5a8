"""zsh's own ways to reshape a value: subscripts, modifiers, flags and glob qualifiers.

Whatever is not worked out here gives an unknown value, never the value unchanged.
"""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from gateseal.effects import values
from gateseal.effects.findings import absolute
from gateseal.effects.values import Unknowable
from gateseal.patterns import lazy_pattern

Elements = tuple[str, ...]

_SUBSCRIPT = lazy_pattern(r"(-?\d{1,9})(?:,(-?\d{1,9}))?")
_MODIFIER = lazy_pattern(
    r":([gfw]*)(?:([aAcehlPqQrtu])(?!\d)|s(.)((?:(?!\3).)+)\3((?:(?!\3).)*)\3?)"
)
_EXTENSION = lazy_pattern(r"\.([^./]*+)$")
_DELIMITED = r"(?:\{[^}]*+\}|\[[^\]]*+\]|\([^)]*+\)|<[^>]*+>|(?P<mark>[^{\[(<]).*?(?P=mark))"
_FLAG = lazy_pattern(rf"([sj])({_DELIMITED})|.", re.S)
_QUALIFIER = lazy_pattern(
    rf"(?P<verb>[oO]?e|P|[fug](?![-+=\d]))(?P<text>{_DELIMITED})|[oO]?\+(?P<function>\w+)"
    r"|[oO][nLlamcdN]|[amcLldfugY][A-Za-z]?[-+=]?\d+|\[[^\]]*+\]|%[bc]?|#q"
    r"|(?P<letter>[-/F.@=p*rwxAIERWXsStUG^MTNDn,])",
    re.S,
)
_CHANGES: dict[str, Callable[[str], str]] = {
    "h": lambda path: os.path.dirname(path.rstrip("/") or path[:1]) or ".",
    "t": lambda path: os.path.basename(path.rstrip("/")),
    "r": lambda path: _EXTENSION.sub("", path),
    "e": lambda path: "".join(_EXTENSION.findall(path)),
    "l": str.lower,
    "u": str.upper,
}
_REARRANGEMENTS: dict[str, Callable[[Elements], Elements]] = {
    "f": lambda elements: _split(elements, "\n"),
    "=": lambda elements: _split(elements, None),
    "F": lambda elements: ("\n".join(elements),),
    "L": lambda elements: tuple(map(str.lower, elements)),
    "U": lambda elements: tuple(map(str.upper, elements)),
    "u": lambda elements: tuple(dict.fromkeys(elements)),
    "o": lambda elements: tuple(sorted(elements)),
    "O": lambda elements: tuple(sorted(elements, reverse=True)),
}


def subscripted(elements: Elements, index: str, *, is_array: bool) -> Elements:
    """Counted from 1. In what is not an array, it picks characters."""
    span = _SUBSCRIPT.fullmatch(index)
    if span is None or not all(map(values.is_literal, elements)):
        is_whole = is_array and len(elements) == 1
        return elements if is_whole else (values.blurred(*elements),)
    first, last = int(span[1]), int(span[2] or span[1])
    cut = slice(first - 1 if first > 0 else first, last if last >= 0 else last + 1 or None)
    return elements[cut] if is_array else ("".join(elements)[cut],)


def modified(value: str, modifiers: str, cwd: str, resolve: Callable[[str], str]) -> str:
    """After modifiers such as `:h:t`."""
    at = 0
    while at < len(modifiers):
        match = _MODIFIER.match(modifiers, at)
        if match is None or values.has_hole(value) or match[1].strip("g"):
            return values.blurred(value)
        at, letter = match.end(), match[2]
        if letter in _CHANGES:
            value = _CHANGES[letter](value)
        elif letter in ("a", "A", "P"):
            value = absolute(value, cwd) if letter != "P" else os.path.join(cwd, value)
            value = value if letter == "a" or values.has_hole(value) else resolve(value)
        elif letter is None and values.is_literal(value) and "&" not in match[5]:
            value = values.substituted(value, match[4], match[5], everywhere=bool(match[1]))
        else:
            return values.blurred(value)
    return value


def flagged(elements: Elements, flags: str) -> Elements:
    """After flags such as `(s:,:)`. Those that bear on the whole word are left to the caller."""
    letters = {match[1] or match[0]: (match[2] or "")[1:-1] for match in _FLAG.finditer(flags)}
    if "e" in letters or ("~" in letters and "(" in "".join(elements)):
        raise Unknowable("it expands a variable in a way that can run code")
    if "j" in letters:
        elements = (values.joined(elements, letters.pop("j")),)
    if letters.get("s"):
        elements = _split(elements, letters.pop("s"))
    for letter, rearranged in _REARRANGEMENTS.items():
        elements = rearranged(elements) if letters.pop(letter, None) is not None else elements
    return elements if set(letters) <= set("()@~^") else (values.blurred(*elements),)


def _split(elements: Elements, separator: str | None) -> Elements:
    return tuple(field for each in elements for field in each.split(separator) if field)


class Selection(NamedTuple):
    """What a glob's qualifiers do, besides narrowing what it matches."""

    code: list[str]
    """Run for each file. It can put any other word in the file's place."""
    added_words: list[str]
    matches_dot_files: bool
    modifiers: str
    is_valid: bool


def selection(qualifiers: str) -> Selection:
    code, added, letters, at = [], [], set(), 0
    while match := _QUALIFIER.match(qualifiers, at):
        at = match.end()
        letters.add(match["letter"])
        if match["verb"] == "P":
            added.append(match["text"][1:-1])
        elif match["function"] or (match["verb"] or "").endswith("e"):
            code.append(match["function"] or match["text"][1:-1])
    rest = qualifiers[at:]
    if not values.is_literal(rest):
        code.append(values.blurred(rest))
    modifiers = rest if rest.startswith(":") else ""
    return Selection(code, added, "D" in letters, modifiers, is_valid=rest == modifiers)
