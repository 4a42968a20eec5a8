"""What the MCP endpoint and the console share as HTTP servers. Both need an extra for it."""

import hmac
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.requests import Request
from starlette.types import ASGIApp

from gateseal.processes import heeded

_CLOSING_SECONDS = 5


def serve(
    app: ASGIApp,
    sockets: list[socket.socket],
    *,
    ready: Callable[[], None],
    stopping: Callable[[], None],
) -> None:
    """Serve until a signal comes. `stopping` has to end any response that would go on for ever."""

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            stopping()
            await super().shutdown(sockets)

    server = Server(
        uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_level="error",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
    )
    # uvicorn raises a signal again once it has stopped, which would cut the caller's cleanup short.
    signal.signal(signal.SIGINT, server.handle_exit)
    signal.signal(signal.SIGTERM, server.handle_exit)
    if heeded(signal.SIGHUP):
        signal.signal(signal.SIGHUP, server.handle_exit)
    ready()
    server.run(sockets)


def bears(authorization: str, token: str) -> bool:
    """Whether this `Authorization` header carries the token."""
    scheme, _, offered = authorization.partition(" ")
    is_right = hmac.compare_digest(offered.strip(" ").encode(), token.encode())
    return is_right and scheme.lower() == "bearer"


async def read_body(request: Request, limit: int) -> bytes | None:
    """None if it is over the limit."""
    if int(request.headers.get("content-length", 0)) > limit:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)
