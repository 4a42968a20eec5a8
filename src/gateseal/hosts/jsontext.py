"""Changing one member of a JSON document, and leaving every other character as it was written."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from gateseal.patterns import lazy_pattern

Address = Sequence[str | int]
"""The keys and indexes that lead to a value."""

_STRING_OR_COMMENT = lazy_pattern(
    r'"(?>[^"\\]|\\.)*+"?|(?P<comment>//[^\r\n]*|/\*.*?(?:\*/|\Z))', re.S
)
_NOT_LINE_END = lazy_pattern(r"[^\r\n]")
_BETWEEN = lazy_pattern(r"[\s,:]*")
_FIRST_INDENT = lazy_pattern(r"^[ \t]+(?=\S)", re.M)
_DECODER = json.JSONDecoder(parse_int=str)


class _Child(NamedTuple):
    name: str | int
    start: int
    value: int
    end: int


def without_comments(text: str) -> str:
    """Comments become spaces, so that every position still means the same in both texts."""
    return _STRING_OR_COMMENT.sub(_blanked, text)


def with_an_object(text: str) -> str:
    """A document that is blank or all comments gets one."""
    return text if without_comments(text).strip() else f"{text.rstrip()}\n{{}}\n".lstrip()


def has_comments(text: str, address: Address) -> bool:
    bare = without_comments(text)
    child = _child(bare, _locate(bare, address[:-1]), address[-1])
    return text[child.start : child.end] != bare[child.start : child.end]


def add(text: str, container: Address, value: object, key: str | None = None) -> str:
    """Add a last member to an object (with `key`) or an array, in the document's own layout."""
    bare = without_comments(text)
    opening = _locate(bare, container)
    children, closing = _children(bare, opening)
    newline = "\r\n" if "\r\n" in text else "\n"
    step = found[0] if (found := _FIRST_INDENT.search(bare)) else "  "
    outer = _indent_at(bare, opening)
    spelt = json.dumps(value, indent=step, ensure_ascii=False)
    spelt = spelt if key is None else f"{json.dumps(key)}: {spelt}"
    block = "".join(f"{newline}{outer}{step}{line}" for line in spelt.split("\n"))
    # It goes after any comment that follows the last member; the comma goes before.
    content_end = len(text[:closing].rstrip())
    rest = text[content_end:]
    if not children:
        return text[:content_end] + block + newline + outer + text[closing:]
    comma = children[-1].end
    return text[:comma] + "," + text[comma:content_end] + block + rest


def put(text: str, address: Address, value: object) -> str:
    """Replace a value that is there."""
    bare = without_comments(text)
    child = _child(bare, _locate(bare, address[:-1]), address[-1])
    step = found[0] if (found := _FIRST_INDENT.search(bare)) else "  "
    line_start = ("\r\n" if "\r\n" in text else "\n") + _indent_at(bare, child.start)
    spelt = json.dumps(value, indent=step, ensure_ascii=False).replace("\n", line_start)
    return text[: child.value] + spelt + text[child.end :]


def remove(text: str, address: Address) -> str:
    """The reverse of `add`. Comments around the member stay."""
    bare = without_comments(text)
    opening = _locate(bare, address[:-1])
    children, closing = _children(bare, opening)
    position = [child.name for child in children].index(address[-1])
    child = children[position]
    before, after = text[: child.start], text[child.end :]
    if (
        len(children) == 1
        and not (text[opening + 1 : child.start] + text[child.end : closing]).strip()
    ):
        return text[: opening + 1] + text[closing:]
    if position > 0:
        comma = bare.index(",", children[position - 1].end)
        before = before[:comma] + before[comma + 1 :]
    elif len(children) > 1:
        comma = bare.index(",", child.end) - child.end
        after = after[:comma] + after[comma + 1 :]
    # A line comment before it must keep its line end, or it would swallow what comes next.
    ends_a_line = after.lstrip(" \t").startswith(("\r", "\n"))
    follows_code = not without_comments(before)[len(before.rstrip()) - 1].isspace()
    return (before.rstrip() if ends_a_line or follows_code else before) + after


def _blanked(match: re.Match[str]) -> str:
    comment = match["comment"]
    closed = comment and (comment.startswith("//") or comment[2:].endswith("*/"))
    return _NOT_LINE_END.sub(" ", comment) if closed else match[0]


def _locate(bare: str, address: Address) -> int:
    position = len(bare) - len(bare.lstrip())
    for name in address:
        position = _child(bare, position, name).value
    return position


def _child(bare: str, opening: int, name: str | int) -> _Child:
    return next(child for child in _children(bare, opening)[0] if child.name == name)


def _children(bare: str, opening: int) -> tuple[list[_Child], int]:
    """The members of the valid container that opens here, and where it closes."""
    children: list[_Child] = []
    start = _next_token(bare, opening + 1)
    while bare[start] not in "]}":
        name, value = len(children), start
        if bare[opening] == "{":
            name, key_end = _DECODER.raw_decode(bare, start)
            value = _next_token(bare, key_end)
        end = _DECODER.raw_decode(bare, value)[1]
        children.append(_Child(name, start, value, end))
        start = _next_token(bare, end)
    return children, start


def _next_token(bare: str, position: int) -> int:
    between = _BETWEEN.match(bare, position)
    return between.end() if between else position


def _indent_at(bare: str, position: int) -> str:
    line = bare[bare.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]
