"""Text that is only partly known.

A value is an ordinary string in which Unicode noncharacters stand for the parts that are not
literal. So `"$OUT"/*.o` is ANYTHING + "/" + STAR + ".o", and string methods keep working.
"""

import re
from collections.abc import Sequence

from gateseal.effects.model import Surroundings
from gateseal.patterns import lazy_pattern

MOST_LENGTH = 1024 * 1024

ANYTHING = "\ufdd0"
DOWNLOADED = "\ufdd1"
"""Anything, and it came from the network."""
FILE_TEXT = "\ufdd2"
"""Anything, and it came from a local file."""
NAME = "\ufdd3"
"""One harmless word with no slash in it: a number, a date, a random suffix."""
SETUP = "\ufdd4"
"""The code that an installed tool prints to set up a shell, as `pyenv init -` does."""
STAR, QUESTION, BRACKET = "\ufdd5", "\ufdd6", "\ufdd7"
"""Glob characters that were not quoted."""
FOLDERS = "\ufdd8"
"""Any number of folders, as in what `find` prints."""
GATE_PROCESS = "\ufdd9"
"""The id of one of Gateseal's own processes."""
SECRET = "\ufdda"
"""Anything, and it came from a file of secrets or is an account's token."""
NAMED_SECRET = "\ufddb"
"""The value of an inherited variable that is named like a secret."""
VARIABLES = "\ufddc"
"""The list of all variables, as `env` prints it."""

MARK = lazy_pattern("[\ufdd0-\ufddc]")
HOLE = lazy_pattern("[\ufdd0-\ufdd2\ufdd4\ufdd9-\ufddc]")
_GLOB = lazy_pattern("[\ufdd5-\ufdd7]")
_ACTIVATE = {"*": STAR, "?": QUESTION, "[": BRACKET}
_DEACTIVATE = {STAR: "*", QUESTION: "?", BRACKET: "["}
_AS_GLOB = {"[": "[[]", "*": "[*]", "?": "[?]", **_DEACTIVATE, NAME: "*", FOLDERS: "**"}
_ESCAPE = lazy_pattern(
    r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|U([0-9a-fA-F]{1,8})|(.))", re.S
)
_ESCAPED = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_MOST_ESCAPES = 100_000


class Unknowable(Exception):
    """The action cannot be followed any further. The message says why, in a few words."""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def replaced(text: str, replacements: dict[str, str]) -> str:
    """Each in turn. On long text this is many times faster than `str.translate`."""
    for old, new in replacements.items():
        if old in text:
            text = text.replace(old, new)
    return text


def is_literal(value: str) -> bool:
    return value.isascii() or not MARK.search(value)


def has_hole(value: str) -> bool:
    return not value.isascii() and HOLE.search(value) is not None


def has_glob(value: str) -> bool:
    return not value.isascii() and _GLOB.search(value) is not None


def globbing(text: str, *, bracket: bool = False) -> str:
    """The text as it is when left unquoted. With `bracket`, a `]` may still be to come."""
    if "*" in text or "?" in text or ("[" in text and (bracket or "]" in text)):
        return replaced(text, _ACTIVATE)
    return text


def unglobbed(value: str) -> str:
    """The value as it is when its globs match no file."""
    return value if value.isascii() else replaced(value, _DEACTIVATE)


def as_glob(value: str) -> str:
    """A value without holes, as a shell pattern."""
    return replaced(value, _AS_GLOB)


def shown(value: str) -> str | None:
    """The value for a rule or a person to read, or None if some of it is unknown."""
    if value.isascii():
        return value
    if HOLE.search(value):
        return None
    return unglobbed(value).replace(NAME, "*").replace(FOLDERS, "**")


def blurred(*values: str) -> str:
    """What is left of values after a change that is not followed: only where they came from."""
    text = "".join(values)
    if text.isascii():
        return ANYTHING
    marks = secret_marks(text) + VARIABLES * (VARIABLES in text)
    for origin in (DOWNLOADED, GATE_PROCESS, FILE_TEXT):
        if origin in text:
            return origin + marks
    return marks or ANYTHING


def secret_marks(value: str) -> str:
    return SECRET * (SECRET in value) + NAMED_SECRET * (NAMED_SECRET in value)


def without_secrets(value: str) -> str:
    return replaced(value, {SECRET: ANYTHING, NAMED_SECRET: ANYTHING, VARIABLES: ""})


def bounded(value: str) -> str:
    check_length(len(value))
    return value


def check_length(length: int) -> None:
    if length > MOST_LENGTH:
        raise Unknowable("it builds a text that is too long to follow")


def joined(texts: Sequence[str], separator: str = "") -> str:
    """`bounded`, without ever building what is too long."""
    check_length(sum(map(len, texts)) + len(separator) * len(texts))
    return separator.join(texts)


def substituted(value: str, old: str, new: str, *, everywhere: bool = True) -> str:
    """`str.replace`, without ever building what is too long."""
    count = value.count(old) if everywhere else 1
    check_length(len(value) + count * (len(new) - len(old)))
    return value.replace(old, new, count)


def unescaped(text: str) -> str:
    """With C's escapes resolved, as in `$'...'` and by `printf`."""
    if text.count("\\") > _MOST_ESCAPES:
        raise Unknowable("it has too many escapes to follow")
    return _ESCAPE.sub(_unescape, text)


def _unescape(match: re.Match[str]) -> str:
    if match[5] is not None:
        return ANYTHING if match[5] == "c" else _ESCAPED.get(match[5], match[0])
    code = int(match[1], 8) % 256 if match[1] else int(match[match.lastindex or 0], 16)
    return ANYTHING if code > 0x10FFFF or 0xFDD0 <= code <= 0xFDEF else chr(code)


def temporary_folder(surroundings: Surroundings) -> str:
    """Where `$TMPDIR` and `mktemp` are taken to point."""
    return surroundings.temporary[0] if surroundings.temporary else "/tmp"
