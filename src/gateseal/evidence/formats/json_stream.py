"""Reading a JSON object whose one array is too long to hold in memory."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from gateseal.errors import VerificationError
from gateseal.files import KB, describe_size
from gateseal.strictjson import JSON_STRING, MAX_DEPTH, MOST_VALUES, parse_json

_CHUNK = 256 * KB
_MOST_MEMBERS = 100
_SPACE = re.compile(r"[ \t\r\n]*")
_SCALAR = re.compile(rf'(?:{JSON_STRING}|(?!")[^",\]}}]*+)(?=.)', re.DOTALL)
_NEXT_BRACKET = re.compile(rf'(?>[^"\[\]{{}}]++|{JSON_STRING})*+[\[\]{{}}]')


class JsonStream:
    """Finds where each value ends, and leaves the parsing of it to the strict parser."""

    def __init__(self, file: BinaryIO, longest_value: int) -> None:
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        self._file = io.TextIOWrapper(file, encoding, newline="")
        self._longest_value = longest_value
        self._text = ""
        self._at = 0

    def members(self) -> Iterator[str]:
        """The names of the document's members. After each, call `value` or `items`."""
        names: set[str] = set()
        for _ in self._entries("{", "}"):
            name = self.value()
            if not isinstance(name, str) or name in names or len(names) == _MOST_MEMBERS:
                raise VerificationError("the file has a duplicate member, or too many")
            names.add(name)
            self._take(":")
            yield name
        if self._peek():
            raise VerificationError("the file goes on after its end")

    def items(self) -> Iterator[Any]:
        for _ in self._entries("[", "]"):
            yield self.value()

    def value(self) -> Any:
        self._peek()
        while (end := self._end_of_value()) is None:
            if len(self._text) - self._at > self._longest_value:
                limit = describe_size(self._longest_value)
                raise VerificationError(f"it is over the limit of {limit}")
            if not self._read_more():
                raise VerificationError("the file ends in the middle of it")
        text, self._at = self._text[self._at : end], end
        return parse_json(text)

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._take(closing)

    def _end_of_value(self) -> int | None:
        if not self._text.startswith(("{", "["), self._at):
            return found.end() if (found := _SCALAR.match(self._text, self._at)) else None
        end, depth = self._at, 0
        for _ in range(2 * MOST_VALUES):
            if not (found := _NEXT_BRACKET.match(self._text, end)):
                return None
            end = found.end()
            depth += 1 if self._text[end - 1] in "{[" else -1
            if depth > MAX_DEPTH:
                raise VerificationError(f"it is nested more than {MAX_DEPTH} levels deep")
            if depth == 0:
                return end
        raise VerificationError(f"it is over the limit of {MOST_VALUES:,} values")

    def _take(self, mark: str) -> None:
        if self._peek() != mark:
            raise VerificationError(f"the file is cut short or not JSON: `{mark}` is missing")
        self._at += 1

    def _peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        kept = self._text[self._at :]
        # Doubling keeps the rescanning of a long value linear.
        wanted = max(_CHUNK, min(len(kept), self._longest_value + 1 - len(kept)))
        try:
            more = self._file.read(wanted)
        except UnicodeError:
            raise VerificationError("the file is not valid text") from None
        self._text, self._at = kept + more, 0
        return bool(more)
