"""Taking secrets out of text before it is sealed, by their shapes and by their places."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from gateseal.ledger.secret_words import secret_arguments, word_spans
from gateseal.secret_shapes import NAME_HINTS, SECRET_WORD, Span, loose_spans, secret_spans

MASK = "[masked]"

_LONGEST_REMEMBERED = 200
_TELLING_END = 64
"""Only the end of a name says whether it is a secret's."""


def mask(text: str, *, by_words: bool = True) -> str:
    """Without `by_words` it masks by shapes alone, as was done for tickets that are older."""
    # Names, folders and commands recur from one action to the next.
    return (_mask_short if len(text) <= _LONGEST_REMEMBERED else _mask)(text, by_words)


def masked_spans(text: str, by_words: bool) -> list[Span]:
    spans = secret_spans(text)
    return sorted([*spans, *loose_spans(text), *word_spans(text)]) if by_words else spans


def _mask(text: str, by_words: bool) -> str:
    pieces, position = [], 0
    for start, end in masked_spans(text, by_words):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


_mask_short = functools.lru_cache(maxsize=1024)(_mask)


def mask_value(value: Any, *, by_words: bool = True) -> Any:
    """Mask every string in a JSON value, and whatever is stored under a secret's name."""
    if isinstance(value, str):
        return mask(value, by_words=by_words)
    if isinstance(value, dict | Mapping):
        return _mask_members(value, by_words)
    if isinstance(value, list | tuple):
        is_argv = by_words and all(isinstance(member, str) for member in value)
        secret = secret_arguments(list(value)) if is_argv else ()
        return [
            _hidden(member)
            if place in secret or _is_secret_flag(before)
            else mask_value(member, by_words=by_words)
            for place, (before, member) in enumerate(zip([None, *value], value, strict=False))
        ]
    return value


def _mask_members(members: Mapping[str, Any], by_words: bool) -> dict[str, Any]:
    # Headers and variables are often listed as {"name": ..., "value": ...}.
    label = members.get("name", members.get("key"))
    masked: dict[str, Any] = {}
    renamed = 0
    for name in sorted(members):
        member, shown = members[name], mask(name, by_words=by_words)
        if shown != name:
            renamed += 1
            shown = f"{shown} {renamed}"  # or two such names would become one
        meaning = label if name == "value" and isinstance(label, str) else name
        is_secret = _names_a_secret(meaning[-_TELLING_END:]) and not _is_count(name, member)
        masked[shown] = _hidden(member) if is_secret else mask_value(member, by_words=by_words)
    return masked


def is_secret_variable(name: str, value: str) -> bool:
    """By its name, or by the shape of its value."""
    is_harmless = name.startswith("GIT_CONFIG_KEY_") or (
        name.endswith("TOKENS") and value.isdigit()
    )
    return (_names_a_secret(name[-_TELLING_END:]) and not is_harmless) or bool(secret_spans(value))


def _is_count(name: str, value: object) -> bool:
    return name.lower().endswith("tokens") and not isinstance(value, str | list)


def _hidden(value: object) -> object:
    return value if value is None or isinstance(value, bool) else MASK


@functools.lru_cache(maxsize=1024)
def _names_a_secret(name: str) -> bool:
    if not any(hint in name.lower() for hint in (*NAME_HINTS.split(), "cookie")):
        return False
    return bool(re.search(rf"(?i)(?:{SECRET_WORD}|authorization|cookie|^pass|^auth)s?\Z", name))


def _is_secret_flag(value: object) -> bool:
    if not isinstance(value, str) or not value.startswith("--") or value.endswith("tokens"):
        return False
    return _names_a_secret(value[-_TELLING_END:])
