"""What the relay needs of the two sides, whichever way each is reached."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from gateseal.mcp.messages import Id, Payload


class Status(NamedTuple):
    """How a reply should look over HTTP."""

    code: int
    headers: Mapping[str, str] = {}


class Delivery(NamedTuple):
    """Something for the client."""

    data: bytes
    """Empty when a stream has opened or paused, or a request was cancelled."""
    settles: int = 0
    """How many of the client's requests this brings to an end."""
    status: Status | None = None
    pause: float | None = None
    """The server has hung up, and is to be asked for the rest after so many seconds."""


Deliver = Callable[[Delivery], None]


class Receiver(Protocol):
    """Hears from a server."""

    def from_server(self, data: bytes, about: Id | None = None, code: int | None = None) -> None:
        """A message. Over HTTP, `about` is the request on whose response it came."""

    def streaming(self, request: Id, pause: float | None = None) -> None:
        """The server has opened an event stream for this request, or has paused it."""

    def failed(self, request: Id, why: str, *, sent: bool, status: Status | None = None) -> None:
        """This request will get no reply."""

    def server_gone(self, why: str) -> None: ...


class Server(Protocol):
    def send(self, payload: Payload) -> None:
        """Pass this on. A failure is told to the receiver, not raised."""

    def cancel(self, request: Id, notice: Payload, *, stateless: bool) -> None:
        """Cancel a request that was sent, by the notice or as the transport has it."""

    def resume(self, request: Id) -> None:
        """The client is back for the rest of a stream, so a pause in it is over."""

    def close(self) -> None: ...


Connect = Callable[[Receiver], Server]
