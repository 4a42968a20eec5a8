"""What every host's transcript is read into."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal

from msgspec import Struct

from gateseal import clock, strictjson
from gateseal.action import standard_tool_name
from gateseal.errors import InputError
from gateseal.files import MB, read_bytes

Line = Mapping[str, Any]
TextKind = Literal["prompt", "reasoning", "reply"]

LARGEST_PIECE = 64 * MB
"""Of what is parsed at once: a line, a database's row, or a file that is one document."""

_LONGEST_NAME = 1024
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class NotATranscript(InputError):
    """A file in no format that is read here."""


class Item(Struct, kw_only=True):
    key: str
    """The same each time that the transcript is read, however much it has grown."""
    session: str
    time: str
    prompt: str | None
    """The key of the prompt that it follows."""
    model: str


class Text(Item, kw_only=True):
    kind: TextKind
    text: str


class Usage(Item, kw_only=True):
    tokens: dict[str, int]


class Call(Item, kw_only=True):
    """The tool and its input are as the host's hooks would give them."""

    call_id: str
    tool: str
    input: dict[str, Any]
    cwd: str
    ran: bool | None = None
    """None until the transcript has its result."""
    failed: bool = False
    output: str | None = None
    harmless: bool = False
    """The host has no hook for it, and it changes nothing on this machine by itself."""
    is_approximate: bool = False
    """Its hook was given it in another form, so only its command or its file can be compared."""


class Reader(ABC):
    """Agents can write their transcripts, so no member is taken to have the type that it should."""

    host: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path
        self.session = self.time = self.cwd = self.model = ""
        self.waiting: dict[str, Call] = {}
        """Calls without a result so far."""
        self._prompt: str | None = None

    @staticmethod
    def recognises(line: Line) -> bool:
        """For a reader of JSON lines: whether this is one of its host's."""
        return False

    @abstractmethod
    def read(self, line: Line, number: int) -> Iterator[Item]: ...

    def subagents(self) -> list[Path]:
        """The transcripts of the agents that this one started. Ask after reading."""
        return []

    def tool_at_hook(self, call: Call) -> str:
        return call.tool

    def input_at_hook(self, call: Call) -> dict[str, Any] | None:
        """As nearly as the transcript tells. None if no hook would have seen the call."""
        return None if call.harmless else call.input

    def started_in(self) -> str:
        """The session's folder, from a host whose calls do not give theirs."""
        return ""

    def finish(self) -> Iterator[Item]:
        """Whatever was kept back in case a later line changed it."""
        yield from ()

    def text(self, kind: TextKind, key: str, text: str) -> Iterator[Item]:
        if text.strip():
            item = Text(**self._origin(key), kind=kind, text=text)
            if kind == "prompt":
                item.prompt, self._prompt = None, key
            yield item

    def usage(self, key: str, **tokens: int) -> Usage:
        return Usage(**self._origin(f"usage {key}"), tokens=tokens)

    def call(self, call_id: str, tool: str, input: object) -> Call:
        return Call(
            **self._origin(f"call {call_id}"),
            call_id=call_id[:_LONGEST_NAME],
            tool=standard_tool_name(tool[:_LONGEST_NAME]) or "(unnamed)",
            input=input if isinstance(input, dict) else {"input": input},
            cwd=self.cwd,
        )

    def _origin(self, key: str) -> dict[str, Any]:
        session = (self.session or self.path.stem)[:_LONGEST_NAME]
        told = {"key": key, "session": session, "time": self.time[:64], "model": self.model}
        return told | {"prompt": self._prompt}


def parse_object(text: str) -> Line | None:
    value = _parse(text)
    return value if isinstance(value, dict) else None


def read_document(path: Path) -> Any:
    data = read_bytes(path, "the transcript", LARGEST_PIECE)
    return _parse(data.decode(json.detect_encoding(data[:4]), errors="replace"))


def _parse(text: str) -> object:
    """Not strictly: hosts cut output in the middle of a character, and nothing is decided here."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_constant=str)
        if text.count("[") + text.count("{") > strictjson.MAX_DEPTH:
            strictjson.check_depth(value)
        if _SURROGATE.search(text):
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        return value
    return None


def time_in(members: Line, name: str) -> str:
    """A member that is either text, or milliseconds."""
    value = members.get(name)
    is_a_moment = isinstance(value, int | float) and 0 <= value < 10**14
    return clock.format_time(int(members[name])) if is_a_moment else text_in(members, name)


def text_in(members: Line, name: str) -> str:
    value = members.get(name)
    return value if isinstance(value, str) else ""


def object_in(members: Line, name: str) -> Line:
    value = members.get(name)
    return value if isinstance(value, dict) else {}


def objects_in(members: Line, name: str) -> list[Line]:
    value = members.get(name)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def count_in(members: Line, name: str) -> int:
    value = members.get(name)
    is_a_count = type(value) in (int, float) and 0 <= members[name] < 10**12
    return int(members[name]) if is_a_count else 0


def prose_in(members: Line, name: str) -> str:
    """A member that is either text, or a list of blocks of which some have text."""
    blocks = (text_in(block, "text") for block in objects_in(members, name))
    return text_in(members, name) or "\n".join(filter(None, blocks))


def as_output(value: object) -> str:
    return value if isinstance(value, str) else strictjson.dumps(value)
