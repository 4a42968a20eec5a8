"""The requests on one connection that have had no reply yet."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gateseal.errors import InputError
from gateseal.mcp.calls import Release
from gateseal.mcp.messages import SUBSCRIBE, Id, Message
from gateseal.mcp.transport import Deliver

MOST_OPEN = 10_000

_CANCELLED_ID_RESTS = 30


@dataclass(eq=False)
class Exchange:
    id: Id
    request: Message
    deliver: Deliver
    is_own: bool = False
    """The proxy asked it, not the client."""
    sent: bool = False
    arrived: float = field(default_factory=time.monotonic)
    ticket: str | None = None
    """Set once it has started to wait for a person."""
    is_withdrawn: bool = False
    """The client has closed its end, and is told the ticket. It did not cancel the call."""
    release: Release | None = None
    sending: threading.RLock = field(default_factory=threading.RLock)
    """Held while it goes to the server, so that its cancellation cannot get there first."""


class Exchanges:
    def __init__(self) -> None:
        self.at_work = 0
        """How many messages, in either direction, are in the middle of being handled."""
        self._lock = threading.Lock()
        self._open: dict[Id | None, Exchange] = {}
        self._resting: dict[Id | None, float] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._open or self.at_work)

    @property
    def has_work_left(self) -> bool:
        """Of the kind that ends by itself, as a subscription never does."""
        return bool(self.at_work) or any(each.request.method != SUBSCRIBE for each in self)

    @property
    def is_judging(self) -> bool:
        """What is left waits for the gate, and not for the server."""
        return {each.sent for each in self if each.request.method != SUBSCRIBE} == {False}

    def count_work(self, change: int) -> None:
        with self._lock:
            self.at_work += change

    def __iter__(self) -> Iterator[Exchange]:
        return iter(list(self._open.values()))

    def __contains__(self, exchange: Exchange) -> bool:
        return self._open.get(exchange.id) is exchange

    def get(self, request: Id | None) -> Exchange | None:
        return self._open.get(request)

    def of(self, request: Message) -> Exchange | None:
        """For this very request. Its id may have gone to another since it was cancelled."""
        exchange = self._open.get(request.id)
        return exchange if exchange and exchange.request is request else None

    def with_token(self, token: object) -> Exchange | None:
        if token is None:
            return None
        return next((each for each in self if each.request.progress_token == token), None)

    def could_confuse(self, request: Message) -> bool:
        """Whether what the server says about another request might be taken to be about this."""
        return (
            request.id in self._open
            or self._resting.get(request.id, 0) > time.monotonic()
            or self.with_token(request.progress_token) is not None
        )

    def open(self, exchanges: Sequence[Exchange]) -> None:
        opened: dict[Id | None, Exchange] = {exchange.id: exchange for exchange in exchanges}
        with self._lock:
            if len(opened) < len(exchanges) or any(each in self._open for each in opened):
                raise InputError("The id of a request is in use by another that has had no reply.")
            if opened and len(self._open) + len(opened) > MOST_OPEN:
                raise InputError(f"{MOST_OPEN:,} requests are waiting already.")
            self._open.update(opened)

    def attach(self, exchange: Exchange, release: Release) -> bool:
        """False if it has closed. Otherwise whoever closes it will find the release to finish."""
        with self._lock:
            if is_open := exchange in self:
                exchange.release = release
            return is_open

    def close(self, exchange: Exchange) -> bool:
        """True for exactly one of those who try, so that a request ends once."""
        with self._lock:
            if is_open := exchange in self:
                del self._open[exchange.id]
            return is_open

    def rest(self, request: Id) -> None:
        """The reply to a cancelled request may still be on its way."""
        now = time.monotonic()
        with self._lock:
            resting = {key: until for key, until in self._resting.items() if until > now}
            self._resting = resting | {request: now + _CANCELLED_ID_RESTS}
