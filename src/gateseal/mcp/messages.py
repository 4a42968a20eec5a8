"""JSON-RPC messages: reading them, and writing the few that the proxy sends itself."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from gateseal import strictjson
from gateseal.action import MAX_ACTION_BYTES
from gateseal.errors import InputError
from gateseal.files import MB
from gateseal.text import shorten, visible

# Reading JSON-RPC messages.
#
# The server gets the very bytes that were judged, so they must mean the same to its parser as to
# ours. Whatever a client sends that two parsers could read differently is refused here.

Id = str | int

JSON = "application/json"

MAX_CLIENT_BYTES = MAX_ACTION_BYTES
MAX_SERVER_BYTES = 256 * MB

CALL, READ, LIST = "tools/call", "resources/read", "tools/list"
SUBSCRIBE = "subscriptions/listen"
CANCELLED, PROGRESS = "notifications/cancelled", "notifications/progress"
META = "io.modelcontextprotocol/"
SESSION_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
FIRST_STATELESS_REVISION = "2026-07-28"

_ENVELOPE = {name: name for name in ("jsonrpc", "id", "method", "params", "result", "error")}
_CALL_MEMBERS = {
    name.casefold(): name
    for name in ("name", "arguments", "uri", "task", "_meta", "requestState", "inputResponses")
}
_LONGEST_TOOL_NAME = 512

_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[\w.:-]{0,100}")'
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID_FIRST = re.compile(rb"[\s\[]*\{\s*(?:%b\s*,\s*)?%b\s*," % (_VERSION, _ID))
_ID_LAST = re.compile(rb",\s*%b\s*(?:,\s*%b\s*)?\}\s*$" % (_ID, _VERSION))


class Message:
    """A request, a notification or a response. What every step asks about is worked out once."""

    __slots__ = ("body", "id", "is_gated", "is_request", "method", "params")

    def __init__(self, body: Mapping[str, Any]) -> None:
        method = body.get("method")
        self.body = body
        self.id = as_id(body.get("id"))
        self.method = method if isinstance(method, str) else None
        self.params = members(body.get("params"))
        self.is_request = self.method is not None and self.id is not None
        self.is_gated = self.method in (CALL, READ)

    @property
    def is_reply(self) -> bool:
        return "method" not in self.body and ("result" in self.body or "error" in self.body)

    @property
    def result(self) -> Mapping[str, Any]:
        return members(self.body.get("result"))

    @property
    def error(self) -> Mapping[str, Any]:
        return members(self.body.get("error"))

    @property
    def meta(self) -> Mapping[str, Any]:
        return members(self.params.get("_meta"))

    @property
    def progress_token(self) -> Id | None:
        return as_id(self.meta.get("progressToken"))

    @property
    def revision(self) -> str | None:
        """Only stateless requests name their revision. The others agreed on it in `initialize`."""
        revision = self.meta.get(f"{META}protocolVersion")
        return revision if isinstance(revision, str) else None


class Payload(Struct, frozen=True):
    """What a client sent in one go: a message, or a batch of them."""

    data: bytes
    messages: tuple[Message, ...]
    is_batch: bool = False
    headers: Mapping[str, str] | None = None
    """The `Mcp-*` headers that go with it, in lower case. None if it came over stdio."""

    @property
    def requests(self) -> list[Message]:
        return [message for message in self.messages if message.is_request]


def members(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def as_id(value: object) -> Id | None:
    return value if type(value) is int or type(value) is str else None


def payload_of(body: Mapping[str, Any]) -> Payload:
    """A message of the proxy's own."""
    message = {"jsonrpc": "2.0", **body}
    return Payload(strictjson.dumps(message).encode(), (Message(message),))


def read_strictly(data: bytes, headers: Mapping[str, str] | None = None) -> Payload:
    """What a client sent, or `InputError` if it has more than one reading."""
    if headers is None and b"\r" in data.rstrip(b"\r"):
        raise InputError("The message holds a carriage return, where some servers end a line.")
    value = strictjson.loads(data, "The message")
    is_batch = isinstance(value, list)
    messages = tuple(map(_checked, value if is_batch else [value]))
    if not messages:
        raise InputError("The batch is empty.")
    if is_batch and any(message.is_gated for message in messages):
        raise InputError(f"A batch may not hold {CALL} or {READ}. Send each call by itself.")
    return Payload(data, messages, is_batch, headers)


def read_leniently(data: bytes) -> Payload:
    """Enough to route a server's message, or to address a refusal. Never grounds for a release."""
    try:
        value = json.loads(data.removeprefix(BOM_UTF8).decode(errors="replace"))
    except (ValueError, RecursionError):
        value = None
    bodies = value if isinstance(value, list) else [value]
    messages = tuple(Message(body) for body in bodies if isinstance(body, dict))
    return Payload(data, messages, isinstance(value, list))


def id_at_either_end(start: bytes, end: bytes) -> Id | None:
    """The id of a message that cannot be read. Encoders put it first or last."""
    match = _ID_FIRST.match(start) or _ID_LAST.search(end)
    if match is None:
        return None
    return match[1][1:-1].decode() if match[1].startswith(b'"') else int(match[1])


def _checked(body: object) -> Message:
    if not isinstance(body, dict):
        raise InputError("A message must be a JSON object.")
    _check_spelling(body, _ENVELOPE)
    message = Message(body)
    if "method" not in body:
        if ("result" in body) == ("error" in body):
            raise InputError("A message needs a method, a result or an error, and only one.")
        return message
    if message.method is None or "result" in body or "error" in body:
        raise InputError("A request needs a method that is text, and no result or error.")
    if "id" in body and message.id is None:
        raise InputError("A request's id must be text or an integer.")
    if message.is_gated:
        _check_call(message)
    elif _folded(message.method).strip() in (CALL, READ, LIST) and message.method != LIST:
        raise InputError(f"The method {_quoted(message.method)} is misspelt.")
    return message


def _check_call(message: Message) -> None:
    params = message.params
    if message.id is None:
        raise InputError(f"{message.method} needs an id, or its outcome cannot be recorded.")
    _check_spelling(params, _CALL_MEMBERS)
    _check_keys_within(params)
    subject = "name" if message.method == CALL else "uri"
    text = params.get(subject)
    if not isinstance(text, str) or not text:
        raise InputError(f"{message.method} needs params.{subject}, as text.")
    if message.method == READ:
        return
    if len(text) > _LONGEST_TOOL_NAME or not text.isprintable() or text != text.strip():
        raise InputError(f"A tool's name has up to {_LONGEST_TOOL_NAME} printable characters.")
    if text == READ:
        raise InputError(f"A tool named {READ} could not be told from reading a resource.")
    if not isinstance(params.get("arguments"), dict | None):
        raise InputError("params.arguments must be an object.")


def _check_spelling(keys: Iterable[str], known: Mapping[str, str]) -> None:
    """Go's decoder, among others, takes `Method` for `method`."""
    for key in keys:
        if (name := known.get(key) or known.get(_folded(key), key)) != key:
            raise InputError(f"The key {_quoted(key)} could be taken for {_quoted(name)}.")


def _check_keys_within(value: object) -> None:
    waiting = [value]
    while waiting:
        inner = waiting.pop()
        if isinstance(inner, dict):
            seen: dict[str, str] = {}
            for key in inner:
                if (twin := seen.setdefault(_folded(key), key)) != key:
                    raise InputError(
                        f"The keys {_quoted(twin)} and {_quoted(key)} differ only in case, "
                        "so a server might read either."
                    )
            waiting.extend(inner.values())
        elif isinstance(inner, list):
            waiting.extend(inner)


def _folded(key: str) -> str:
    # Upper case first, for the dotless i. A parser written in C stops at a zero byte.
    return key.partition("\0")[0].upper().casefold()


def _quoted(text: str) -> str:
    return f'"{visible(shorten(text, 60))}"'


# The messages that the proxy writes itself.

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_REVISION = -32022
REFUSED = 403
"""Outside the range that JSON-RPC and MCP keep for themselves."""


def error(request: Id | None, code: int, text: str) -> bytes:
    return failure(request, {"code": code, "message": text})


def failure(request: Id | None, described: Mapping[str, Any]) -> bytes:
    return _encode({"id": request, "error": described})


def refusal(request: Message, text: str, code: int = REFUSED) -> bytes:
    """A tool error wherever the protocol has one, since hosts show those to the model."""
    # A client that asked for a task takes no other result for an answer.
    if request.method != CALL or request.params.get("task") is not None:
        return error(request.id, code, text)
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    if request.revision:
        result["resultType"] = "complete"
    return _encode({"id": request.id, "result": result})


def progress(token: Id, beat: int, text: str) -> bytes:
    # Progress must rise, so ours stays below whatever the server reports once the call runs.
    params = {"progressToken": token, "progress": beat / 1_000_000, "message": text}
    return _encode({"method": PROGRESS, "params": params})


def _encode(body: Mapping[str, Any]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **body}, separators=(",", ":")).encode()
