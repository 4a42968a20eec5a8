"""The clients of one HTTP endpoint. Request ids are never rewritten, so they are kept apart.

A client that opens with `initialize` gets a connection to the server for itself. Stateless
requests share one, and another is opened only for a request whose id is taken on all of them.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable

from gateseal.errors import InputError
from gateseal.mcp.calls import Calls
from gateseal.mcp.exchanges import Exchange
from gateseal.mcp.messages import CANCELLED, Payload, as_id
from gateseal.mcp.relay import Relay
from gateseal.mcp.streams import Stream
from gateseal.mcp.transport import Connect, Delivery

_MOST_KEPT_UNPROMPTED = 100
_MOST_BROKEN_OFF = 32
_IDLE_SECONDS = 24 * 3600


class Link:
    """One connection to the server, and the HTTP responses that are open on it."""

    def __init__(self, calls: Calls, connect: Connect, session: str | None) -> None:
        self.calls, self.session = calls, session
        self.used = time.monotonic()
        self._lock = threading.Lock()
        self._responses: list[Stream] = []
        self._listener: Stream | None = None
        self._broken_off: dict[str, Stream] = {}
        self._kept: deque[Delivery] = deque(maxlen=_MOST_KEPT_UNPROMPTED if session else 0)
        self.relay = Relay(calls, connect, self._unprompted)

    @property
    def is_idle(self) -> bool:
        return not (self._responses or self._listener or self.relay.open.is_busy)

    def attach(self, stream: Stream) -> None:
        with self._lock:
            self._responses.append(stream)

    def listen(self, stream: Stream) -> None:
        """Make this the stream for what belongs to no request, in place of any other."""
        with self._lock:
            self._end_listener()
            self._listener = stream
            while self._kept:
                stream.deliver(self._kept.popleft())

    def detach(self, stream: Stream, *, unfinished: bool) -> None:
        with self._lock:
            self.used = time.monotonic()
            self._responses = [each for each in self._responses if each is not stream]
            if self._listener is stream:
                self._listener = None
            if stream.resumable and unfinished:
                self._broken_off[stream.name] = stream
            else:
                stream.is_open = False
            if len(self._broken_off) > _MOST_BROKEN_OFF:
                self._broken_off.pop(next(iter(self._broken_off))).is_open = False

    def take_up(self, name: str) -> Stream | None:
        with self._lock:
            stream = self._broken_off.pop(name, None)
        for exchange in self._exchanges_on(stream) if stream else ():
            self.relay.resume(exchange)
        return stream

    def hang_up(self, stream: Stream) -> None:
        """This cancels a stateless request. In a session, one that is running runs on."""
        for exchange in self._exchanges_on(stream):
            (self.relay.withdraw if self.session else self.relay.cancel)(exchange)

    def close(self) -> None:
        self.relay.close()
        with self._lock:
            self._end_listener()
        if self.session:
            self.calls.close()

    def _exchanges_on(self, stream: Stream) -> list[Exchange]:
        return [exchange for exchange in self.relay.open if exchange.deliver == stream.deliver]

    def _end_listener(self) -> None:
        if self._listener:
            self._listener.deliver(Delivery(b"", 1))

    def _unprompted(self, delivery: Delivery) -> None:
        with self._lock:
            # Without a session, two responses may be two clients', and a guess could pick wrongly.
            guessable = self._responses and (self.session or len(self._responses) == 1)
            if stream := self._listener or (self._responses[-1] if guessable else None):
                stream.deliver(delivery)
            else:
                self._kept.append(delivery)


class Links:
    """Only the event loop changes these."""

    def __init__(self, new_calls: Callable[[], Calls], connect: Connect, most: int) -> None:
        self.stateless = new_calls()
        self._new_calls, self._connect, self._most = new_calls, connect, most
        self._links: list[Link] = []
        self._closing: list[threading.Thread] = []

    def find(self, session: str) -> Link | None:
        return next((link for link in list(self._links) if link.session == session), None)

    def new_session(self) -> Link:
        return self._open(self._new_calls(), os.urandom(16).hex())

    def shared(self, payload: Payload) -> Link:
        self.sweep()
        shared = [link for link in self._links if link.session is None]
        if payload.messages[0].method == CANCELLED:
            target = as_id(payload.messages[0].params.get("requestId"))
            shared.sort(key=lambda link: link.relay.open.get(target) is None)
        free = (
            link for link in shared if not any(map(link.relay.open.could_confuse, payload.requests))
        )
        return next(free, None) or self._open(self.stateless, None)

    def sweep(self) -> None:
        stale = time.monotonic() - _IDLE_SECONDS
        for link in list(self._links):
            if link.relay.router.gone.is_set() or (link.used < stale and link.is_idle):
                self.end(link)

    def end(self, link: Link) -> None:
        if link in self._links:
            self._links.remove(link)
            closing = threading.Thread(target=link.close, daemon=True)
            closing.start()
            self._closing = [*filter(threading.Thread.is_alive, self._closing), closing]

    def end_all(self) -> None:
        for link in list(self._links):
            self.end(link)

    def close(self) -> None:
        self.end_all()
        for closing in self._closing:
            closing.join()
        self.stateless.close()

    def _open(self, calls: Calls, session: str | None) -> Link:
        self.sweep()
        if len(self._links) >= self._most:
            idle = [link for link in self._links if link.is_idle]
            if not idle:
                raise InputError(f"{self._most} connections to the server are in use. Try later.")
            self.end(min(idle, key=lambda link: link.used))
        if session is None:
            calls.catalogue.forget()  # a server that was started again may be another version
        link = Link(calls, self._connect, session)
        self._links.append(link)
        return link
