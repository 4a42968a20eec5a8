"""Writing what the relay delivers into HTTP responses."""

import asyncio
import os
from collections import deque
from collections.abc import Mapping

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Send

from gateseal.mcp import framing, messages
from gateseal.mcp.messages import JSON, read_leniently
from gateseal.mcp.transport import Delivery, Status

_QUIET_SECONDS = 15
_MOST_REPLAYED = 100
_RETRY_SECONDS = 1
_STREAM_HEADERS = {
    "content-type": framing.MEDIA_TYPE,
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}
_BAD_REQUEST_CODES = (
    messages.INVALID_PARAMS,
    messages.HEADER_MISMATCH,
    messages.MISSING_CAPABILITY,
    messages.UNSUPPORTED_REVISION,
)


class Stream:
    """All that goes back for one POST or GET. Any thread may deliver to it.

    A `resumable` one numbers its events, so that another response can take it up where it broke.
    """

    def __init__(self, owed: int = 1, *, stateless: bool = False, resumable: bool = False) -> None:
        self.name = os.urandom(8).hex()
        self.owed, self.resumable = owed, resumable
        self.is_open = True
        self._stateless = stateless
        self._loop = asyncio.get_running_loop()
        self._waiting: asyncio.Queue[Delivery] = asyncio.Queue()
        self._written: deque[tuple[int, bytes]] = deque(maxlen=_MOST_REPLAYED)
        self._count = 0

    def deliver(self, delivery: Delivery) -> None:
        if self.is_open and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._waiting.put_nowait, delivery)

    async def respond(
        self, request: Request, send: Send, headers: Mapping[str, str], after: int | None = None
    ) -> bool:
        """Write until all is answered or the client hangs up. False if it hung up."""
        writing = asyncio.create_task(self._write(request, send, headers, after))
        hang_up = asyncio.create_task(_hang_up(request))
        try:
            await asyncio.wait((writing, hang_up), return_when=asyncio.FIRST_COMPLETED)
            return writing.done() and writing.exception() is None
        finally:
            writing.cancel()
            hang_up.cancel()

    async def _write(
        self, request: Request, send: Send, headers: Mapping[str, str], after: int | None
    ) -> None:
        """One JSON document if the reply comes first and soon, or else an event stream."""
        delivery = await self._next() if after is None else None
        if delivery and delivery.data and delivery.settles >= self.owed:
            self.owed = 0
            status = delivery.status or Status(self._code_for(delivery.data))
            whole = Response(delivery.data, status.code, {**headers, **status.headers}, JSON)
            await whole(request.scope, request.receive, send)
            return
        listed = [(n.encode(), v.encode()) for n, v in {**_STREAM_HEADERS, **headers}.items()]
        await send({"type": "http.response.start", "status": 200, "headers": listed})
        body = self._opening(after)
        while True:
            body += self._event(delivery)
            more = self.owed > 0
            if self.resumable and delivery and delivery.pause is not None:
                # A server that hangs up, to be polled, is asking the same of the client.
                body += framing.priming(f"{self.name}-{self._count}", delivery.pause)
                more = False
            await send({"type": "http.response.body", "body": body, "more_body": more})
            if not more:
                return
            body, delivery = b"", await self._next()

    def _opening(self, after: int | None) -> bytes:
        if after is not None:
            return b"".join(event for number, event in self._written if number > after)
        return framing.priming(f"{self.name}-0", _RETRY_SECONDS) if self.resumable else b""

    def _event(self, delivery: Delivery | None) -> bytes:
        self.owed -= delivery.settles if delivery else 0
        if delivery is None or not delivery.data:
            return framing.KEEP_ALIVE
        if not self.resumable:
            return framing.encode(delivery.data)
        self._count += 1
        event = framing.encode(delivery.data, f"{self.name}-{self._count}")
        self._written.append((self._count, event))
        return event

    async def _next(self) -> Delivery | None:
        try:
            async with asyncio.timeout(_QUIET_SECONDS):
                return await self._waiting.get()
        except TimeoutError:
            return None

    def _code_for(self, reply: bytes) -> int:
        """Stateless revisions tie some errors to a status, which a server on stdio cannot give."""
        if not self._stateless or b'"error"' not in reply:
            return 200
        code = read_leniently(reply).messages[0].error.get("code")
        if code == messages.METHOD_NOT_FOUND:
            return 404
        return 400 if code in _BAD_REQUEST_CODES else 200


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
