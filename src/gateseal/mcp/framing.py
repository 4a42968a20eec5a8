"""Where one message ends and the next begins, on stdio and in an HTTP stream."""

import os
import re
import threading
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO, NamedTuple

from gateseal.errors import InputError
from gateseal.files import KB, MB, describe_size
from gateseal.mcp.messages import Id, id_at_either_end

# The stdio transport's framing: one message a line.


class TooLong(NamedTuple):
    """A line that was skipped."""

    id: Id | None


def read_line(stream: IO[bytes], limit: int) -> bytes | TooLong | None:
    """The next line that is not blank, or None at the end."""
    while line := stream.readline(limit + 1):
        if len(line) > limit and not line.endswith(b"\n"):
            start, end = line[:KB], line[-KB:]
            while line and not line.endswith(b"\n"):
                line = stream.readline(MB)
                end = (end + line)[-KB:]
            return TooLong(id_at_either_end(start, end))
        if not line.isspace():
            return line.removesuffix(b"\n")
    return None


def on_one_line(data: bytes) -> bytes:
    """In valid JSON a raw line break is only ever white space. HTTP bodies may have some."""
    body = data.rstrip(b"\r")
    if b"\n" in body or b"\r" in body:
        return body.replace(b"\r", b" ").replace(b"\n", b" ")
    return data


class LineWriter:
    """Whole lines from any thread, with no buffer in between."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor
        self._lock = threading.Lock()

    def write(self, data: bytes) -> bool:
        """False if the other end is gone."""
        rest = memoryview(on_one_line(data) + b"\n")
        with self._lock:
            try:
                while rest and self._descriptor is not None:
                    rest = rest[os.write(self._descriptor, rest) :]
            except OSError:
                return False
        return not rest

    def close(self, seconds: float) -> None:
        """Gives up if a write is stuck for that long."""
        if self._lock.acquire(timeout=seconds):
            if self._descriptor is not None:
                os.close(self._descriptor)
            self._descriptor = None
            self._lock.release()


# Server-sent events, as bytes, so that a message comes out exactly as it went in.

MEDIA_TYPE = "text/event-stream"
KEEP_ALIVE = b": \n\n"

_LINE_END = re.compile(rb"\r\n|\r|\n")


class Event(NamedTuple):
    kind: bytes
    data: bytes

    @property
    def is_message(self) -> bool:
        return self.kind == b"message"


def encode(data: bytes, event_id: str | None = None) -> bytes:
    numbered = f"id: {event_id}\n".encode() if event_id else b""
    return b"event: message\n%bdata: %b\n\n" % (numbered, b"\ndata: ".join(data.splitlines()))


def priming(event_id: str, retry_seconds: float) -> bytes:
    """An empty event, which tells a client where and when to resume."""
    return f"id: {event_id}\nretry: {round(retry_seconds * 1000)}\ndata: \n\n".encode()


class Reader:
    """Follows one stream, over however many connections it takes."""

    def __init__(self, limit: int) -> None:
        self.last_id: bytes | None = None
        self.retry_seconds = 1.0
        self._limit = limit
        self.restart()

    def restart(self) -> None:
        """Half an event is lost with its connection."""
        self._partial: list[bytes] = []
        self._data: list[bytes] = []
        self._kind, self._id = b"", self.last_id
        self._size = 0
        self._after_return = False
        self._mark = BOM_UTF8

    def feed(self, chunk: bytes) -> Iterator[Event]:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        self._size += len(chunk)
        if self._size > self._limit:
            raise InputError(f"The server's message is over {describe_size(self._limit)}.")
        *ended, rest = _LINE_END.split(chunk)
        for piece in ended:
            line = b"".join([*self._partial, piece]).removeprefix(self._mark)
            self._partial, self._mark = [], b""
            if line:
                self._take_field(line)
                continue
            event = Event(self._kind or b"message", b"\n".join(self._data))
            self._kind, self._data, self._size, self.last_id = b"", [], 0, self._id
            if event.data:
                yield event
        self._partial.append(rest)

    def _take_field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data.append(value)
        elif name == b"event":
            self._kind = value
        elif name == b"id" and b"\0" not in value:
            self._id = value or None
        elif name == b"retry" and value.isdigit() and len(value) < 7:
            self.retry_seconds = int(value) / 1000
