"""The HTTP headers that mirror a request's body. Only the body is ever judged."""

import base64
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from msgspec import structs

from gateseal.errors import InputError
from gateseal.mcp.messages import CALL, READ, Message, Payload, members

REVISION, SESSION = "mcp-protocol-version", "mcp-session-id"
METHOD, NAME, PARAMETER = "mcp-method", "mcp-name", "mcp-param-"
HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

Mirrors = Mapping[str, tuple[str, ...]]
"""For each `Mcp-Param-*` header of a tool, the path to the argument that it repeats."""

_NAMED_BY = {CALL: "name", "prompts/get": "name", READ: "uri"} | dict.fromkeys(
    ("tasks/get", "tasks/update", "tasks/cancel"), "taskId"
)
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=", re.DOTALL)
_DECIMAL = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")


class HeaderMismatch(InputError):
    """A header says one thing and the body another, or a required header is missing."""

    def __init__(self, name: str, *, missing: bool = False) -> None:
        problem = "is missing" if missing else "disagrees with the body"
        super().__init__(f"The {name.title()} header {problem}.")


def standard_headers(message: Message) -> dict[str, str]:
    """What a stateless request must carry over HTTP."""
    if message.revision is None:
        return {}
    stated = {REVISION: message.revision, **_subject(message)}
    return {name: _encode(value) for name, value in stated.items()}


def check_standard_headers(message: Message, headers: Mapping[str, str]) -> None:
    stated = _subject(message) | ({REVISION: message.revision} if message.revision else {})
    for name in (METHOD, NAME, *([REVISION] if message.revision else [])):
        if name in headers:
            if stated.get(name) != (_decode(headers, name) if name == NAME else headers[name]):
                raise HeaderMismatch(name)
        elif name in stated and message.revision and message.is_request:
            raise HeaderMismatch(name, missing=True)


def mirrors_in(schema: object) -> Mirrors:
    return dict(_annotated(members(schema), ()))


def with_mirrors(payload: Payload, mirrors: Mirrors) -> Payload:
    """A call that came over HTTP has its headers checked. One from stdio is given them."""
    if mirrors and payload.headers is None:
        return structs.replace(payload, headers=_parameter_headers(payload.messages[0], mirrors))
    _check_parameter_headers(payload.messages[0], mirrors, payload.headers or {})
    return payload


def _parameter_headers(call: Message, mirrors: Mirrors) -> dict[str, str]:
    values = {name: _argument(call, path) for name, path in mirrors.items()}
    return {name: _encode(_spell(value)) for name, value in values.items() if value is not None}


def _check_parameter_headers(call: Message, mirrors: Mirrors, headers: Mapping[str, str]) -> None:
    for name, path in mirrors.items():
        value = _argument(call, path)
        if name in headers:
            if value is None or not _agrees(_decode(headers, name), value):
                raise HeaderMismatch(name)
        elif value is not None and call.revision:
            raise HeaderMismatch(name, missing=True)


def _subject(message: Message) -> dict[str, str]:
    if message.method is None:
        return {}
    name = message.params.get(_NAMED_BY[message.method]) if message.method in _NAMED_BY else None
    return {METHOD: message.method} | ({NAME: name} if isinstance(name, str) else {})


def _annotated(
    schema: Mapping[str, Any], path: tuple[str, ...]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    name = schema.get("x-mcp-header")
    if path and isinstance(name, str) and HEADER_NAME.fullmatch(name):
        yield PARAMETER + name.lower(), path
    for key, inner in members(schema.get("properties")).items():
        yield from _annotated(members(inner), (*path, key))


def _argument(call: Message, path: tuple[str, ...]) -> str | float | None:
    value = call.params.get("arguments")
    for key in path:
        value = members(value).get(key)
    return value if isinstance(value, str | int | float) else None


def _spell(value: str | float) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and _is_exactly(str(int(value)), value):
        return str(int(value))
    return str(value)


def _agrees(header: str, value: str | float) -> bool:
    if isinstance(value, str | bool):
        return header == _spell(value)
    return header == str(value) or _is_exactly(header, value)


def _is_exactly(text: str, number: float) -> bool:
    """As the body spells it. To a float, two long ids that differ in their last digit are one."""
    try:
        return bool(_DECIMAL.fullmatch(text)) and Decimal(text) == Decimal(str(number))
    except InvalidOperation:  # an exponent too large even for that
        return False


def _encode(value: str) -> str:
    plain = value.isascii() and value.isprintable() and value == value.strip()
    if plain and not _WRAPPED.fullmatch(value):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="


def _decode(headers: Mapping[str, str], name: str) -> str:
    wrapped = _WRAPPED.fullmatch(headers[name])
    try:
        return base64.b64decode(wrapped[1], validate=True).decode() if wrapped else headers[name]
    except ValueError:
        raise HeaderMismatch(name) from None
