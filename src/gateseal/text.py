"""Text from outside: decoding it as people save it, and showing it without being fooled by it."""

import hashlib
import json

from gateseal.errors import InputError
from gateseal.patterns import lazy_pattern

# Python calls these printable, yet they draw nothing: fillers, joiners, variation selectors.
_DRAWS_NOTHING = lazy_pattern(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U000e0100-\U000e01ef]"
)


def decode(data: bytes, what: str) -> str:
    """A file's text, from UTF-8 or UTF-16, with or without a byte order mark."""
    encoding = json.detect_encoding(data[:4])
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{what} is not valid {encoding.upper().removesuffix('-SIG')} text at line {line}. "
            "Save it as UTF-8."
        ) from None


def visible(text: str) -> str:
    """One line on which control, bidirectional and invisible characters show as JSON escapes."""
    if text.isascii() and text.isprintable():
        return text
    # Each distinct character is looked at once, however long the text.
    hidden = filter(_is_hidden, set(text))
    return text.translate({ord(character): json.dumps(character)[1:-1] for character in hidden})


def visible_lines(text: str) -> str:
    """Like `visible`, for a message whose own line breaks should stay."""
    return "\n".join(map(visible, text.split("\n")))


def shorten(text: str, width: int) -> str:
    """For summaries only. What a person signs is never cut."""
    return text if len(text) <= width else text[: width - 3] + "..."


def _is_hidden(character: str) -> bool:
    return not character.isprintable() or _DRAWS_NOTHING.match(character) is not None


def sha256(content: str | bytes) -> str:
    """The lowercase hex digest by which everything here is named; text counts as UTF-8."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
