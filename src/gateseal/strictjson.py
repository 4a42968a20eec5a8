"""JSON that can be read in only one way.

Two parsers that disagree about a document let an agent show the gate one action and its host
another. So whatever parsers disagree about is refused: duplicate keys, NaN, lone surrogates,
other encodings than UTF-8, and nesting that exhausts a stack.

`parse_json` and `read_as` are for documents that strangers wrote. They also bound the memory that
one may take, and never repeat its words, since their errors may be shown to a model next.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self, TypeVar

import msgspec
from msgspec import Meta

from gateseal.errors import InputError, VerificationError
from gateseal.patterns import lazy_pattern
from gateseal.text import shorten, visible

MAX_DEPTH = 100
MAX_SAFE_INTEGER = 2**53 - 1

T = TypeVar("T")

Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
HexSignature = Annotated[str, Meta(pattern=r"^[0-9a-f]{128}\Z")]
Count = Annotated[int, Meta(ge=0)]

MOST_VALUES = 500_000
"""In one document. Parsed, a value takes many times the three bytes that it can be written in."""

JSON_STRING = r'"(?>[^"\\]++|\\.)*+"'

_NEXT_VALUE = lazy_pattern(rf'(?>[^"\[{{,]++|{JSON_STRING})*+[\[{{,]')
_PLACE = lazy_pattern(r" - at `\$\.?([\w.\[\]]+)`\Z", re.ASCII)
_MISSING = lazy_pattern(r"Object missing required field `(\w+)`")
_QUOTED_KEY = lazy_pattern(r'the duplicate key ".*', re.DOTALL)
_SURROGATE_ESCAPE = lazy_pattern(r"\\u[dD][89a-fA-F]")


class SpeltNumber(float):
    """A number that remembers its spelling, so that `1.10` is shown and signed as `1.10`."""

    __slots__ = ("spelling",)
    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number

    def __repr__(self) -> str:
        return self.spelling

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.spelling,)


def loads(data: bytes | str, what: str) -> Any:
    """Parse one document. `what` names it in errors, as in "the hook's input"."""
    try:
        text = data.decode() if isinstance(data, bytes) else data
        if not text or text.isspace():
            raise ValueError("it is empty")
        value = _DECODER.decode(text)
        if text.count("[") + text.count("{") > MAX_DEPTH:
            check_depth(value)
        if _SURROGATE_ESCAPE.search(text) or not (isinstance(data, bytes) or text.isascii()):
            dumps(value)
    except UnicodeDecodeError as error:
        problem = f"byte {error.start} is not UTF-8"
    except UnicodeEncodeError:
        problem = "a string holds half of a surrogate pair"
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        problem = f"{cause[0].lower()}{cause[1:]} at line {error.lineno}, column {error.colno}"
    except RecursionError:
        problem = f"it is nested more than {MAX_DEPTH} levels deep"
    except ValueError as error:
        problem = str(error)
    else:
        return value
    raise InputError(f"{what} is not valid JSON: {problem}.")


def parse_json(data: bytes | str, what: str = "it") -> Any:
    """`loads`, for a stranger's evidence. A fault is a failure to verify, and quotes none of it."""
    limit_values(data, what)
    try:
        return loads(data, what)
    except InputError as error:
        raise VerificationError(_QUOTED_KEY.sub("a duplicate key", str(error))) from None


def read_as(value: object, shape: type[T], what: str) -> T:
    """`what` names the shape, with its article: "a work receipt"."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise VerificationError(f"it is not {what}: {_describe(error)}") from None


def limit_values(data: bytes | str, what: str, most: int = MOST_VALUES) -> None:
    """Refuse a document that would take too much memory, without parsing it."""
    if len(data) <= most:
        return
    text, position = data.decode("latin-1") if isinstance(data, bytes) else data, 0
    for _ in range(most):
        if not (found := _NEXT_VALUE.match(text, position)):
            return
        position = found.end()
    raise VerificationError(f"{what} is over the limit of {most:,} values")


def dumps(value: object) -> str:
    """Compact JSON with sorted keys and numbers as they were spelt."""
    return _ENCODER.encode(value).decode()


def canonical(value: object) -> bytes:
    """RFC 8785 bytes, for documents with ASCII keys and only safe integers for numbers.

    Within those limits sorted compact JSON is RFC 8785, so the limits are checked here.
    """
    _check_canonical([value])
    return _ENCODER.encode(value)


def check_depth(value: object) -> None:
    """Raise `RecursionError` for a value nested deeper than `MAX_DEPTH`."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list | tuple)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return
    raise RecursionError


def _describe(error: msgspec.ValidationError) -> str:
    """The library's own message can quote the input, which may be shown to a model next."""
    message = str(error)
    place = found[1] if (found := _PLACE.search(message)) else ""
    if missing := _MISSING.match(message):
        return f"`{f'{place}.{missing[1]}'.lstrip('.')}` is missing"
    subject = f"`{place}`" if place else "it"
    if message.startswith("Object contains unknown field"):
        # Without a place of its own, the message ends in the stranger's name for the member.
        known = place and message.count("`") == 4
        return f"{subject if known else 'it'} has a member that the format does not allow"
    return f"{subject} has a value that the format does not allow"


def _check_canonical(members: Iterable[object]) -> None:
    for value in members:
        if isinstance(value, str) or value is None:
            continue
        if isinstance(value, dict) and _has_ascii_keys(value):
            _check_canonical(value.values())
        elif isinstance(value, list | tuple):
            _check_canonical(value)
        elif not (isinstance(value, int) and abs(value) <= MAX_SAFE_INTEGER):
            raise ValueError("canonical JSON holds only ASCII keys, and integers below 2^53")


def _has_ascii_keys(members: dict[Any, Any]) -> bool:
    try:
        return "".join(members).isascii()
    except TypeError:
        return False


def _unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f'it has the duplicate key "{visible(shorten(key, 60))}"')
            seen.add(key)
    return members


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _integer(spelling: str) -> int | SpeltNumber:
    # int() would drop the sign of -0, and takes quadratic time on very long input.
    return SpeltNumber(spelling) if spelling == "-0" or len(spelling) > 1000 else int(spelling)


def _encode_other(value: object) -> object:
    if isinstance(value, SpeltNumber):
        return msgspec.Raw(value.spelling)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_members,
    parse_float=SpeltNumber,
    parse_int=_integer,
    parse_constant=_refuse_constant,
)
_ENCODER = msgspec.json.Encoder(enc_hook=_encode_other, order="sorted")
