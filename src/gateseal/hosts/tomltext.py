"""Changing one value of a TOML 1.1 document, and leaving the rest as it was written.

Where a new value may be written depends on how its table was: under a header, inline, or with
dotted keys. tomlkit sometimes chooses a place that moves other keys into the new table. So these
functions only offer ways of writing an edit, and the caller takes one that parses as intended.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

_CANNOT_EDIT = (TOMLKitError, AttributeError, LookupError, TypeError, ValueError, RecursionError)


def parse(text: str) -> dict[str, Any]:
    """Raises `ValueError`."""
    try:
        return tomlkit.parse(text).unwrap()
    except _CANNOT_EDIT as error:
        raise ValueError(error) from None


def inline(value: object) -> str:
    holder = tomlkit.array()
    holder.append(value)
    return holder.as_string()[1:-1]


def ways_to_put(text: str, keys: Sequence[str], value: object, comment: str) -> Iterator[str]:
    """The tidiest first. The comment is left out where there is no room for one."""
    note = f" # {comment}" if comment else ""

    def assign(table: Any, *, noted: bool) -> None:
        table[keys[-1]] = tomlkit.value(inline(value))
        if noted:
            table.item(keys[-1]).comment(comment)

    if isinstance(value, Mapping):
        yield _with_line_ends(text, _ended(text) + "".join(_tables(keys, value, note)))
    if comment:
        yield from _edited(text, keys[:-1], lambda table: assign(table, noted=True))
    yield from _edited(text, keys[:-1], lambda table: assign(table, noted=False))
    yield _with_line_ends(text, f"{_dotted(keys)} = {inline(value)}{note}\n{text}")


def ways_to_remove(text: str, keys: Sequence[str]) -> Iterator[str]:
    for edited in _edited(text, keys[:-1], lambda table: table.__delitem__(keys[-1])):
        if not text.endswith(("\n\n", "\n\r\n")):  # the blank line that came before a last table
            edited = re.sub(r"(\r?\n)\r?\n\Z", r"\1", edited)
        yield edited


def _tables(keys: Sequence[str], table: Mapping[str, Any], note: str) -> Iterator[str]:
    inner = {key: value for key, value in table.items() if isinstance(value, Mapping)}
    if len(inner) < len(table) or not table:
        yield f"\n[{_dotted(keys)}]\n"
    for key, value in table.items():
        if key not in inner:
            yield f"{_dotted([key])} = {inline(value)}{note}\n"
    for key, value in inner.items():
        yield from _tables([*keys, key], value, note)


def _edited(text: str, keys: Sequence[str], edit: Callable[[Any], None]) -> list[str]:
    with suppress(*_CANNOT_EDIT):
        table: Any = (document := tomlkit.parse(text))
        for key in keys:
            table = table[key]
        edit(table)
        return [_with_line_ends(text, document.as_string())]
    return []


def _dotted(keys: Sequence[str]) -> str:
    return ".".join(tomlkit.key(key).as_string() for key in keys)


def _ended(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text


def _with_line_ends(original: str, edited: str) -> str:
    has_only_crlf = "\r\n" in original and "\n" not in original.replace("\r\n", "")
    return re.sub(r"\r?\n", "\r\n", edited) if has_only_crlf else edited
