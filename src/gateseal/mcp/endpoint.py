"""The HTTP endpoint: whom it lets in, and how it answers them."""

import asyncio
import ipaddress
import re
import socket
import threading
from collections.abc import Callable, Mapping, Sequence

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateseal.adapters import http_server
from gateseal.adapters.http_server import bears
from gateseal.addresses import is_loopback
from gateseal.errors import InputError
from gateseal.mcp import diagnostics, messages
from gateseal.mcp.headers import REVISION, SESSION, check_standard_headers
from gateseal.mcp.messages import (
    FIRST_STATELESS_REVISION,
    JSON,
    MAX_CLIENT_BYTES,
    META,
    SESSION_REVISIONS,
    Id,
    Payload,
    read_leniently,
    read_strictly,
)
from gateseal.mcp.relay import refuse_unread, too_long
from gateseal.mcp.sessions import Link, Links
from gateseal.mcp.settings import TOKEN_VARIABLE
from gateseal.mcp.streams import Stream
from gateseal.mcp.transport import Delivery, Status

# Who may use the HTTP endpoint. A web page must not, even one whose name points here.

_SHORTEST_TOKEN = 16
_AUTHORITY = re.compile(r"(?:([\w.-]+)|\[([0-9a-f]*:[0-9a-f:.]+)\])(?::\d*)?", re.ASCII)
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://(.*)")


class Access:
    def __init__(self, address: str, token: str | None, names: Sequence[str] = ()) -> None:
        """`address` is PORT or HOST:PORT. `names` are further names by which it may be reached."""
        host, _, port = address.rpartition(":")
        if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
            raise InputError("--listen takes a port, or HOST:PORT, such as 8080 or 127.0.0.1:8080.")
        self._host, self._port = host.strip("[]").lower() or "127.0.0.1", int(port)
        self._is_local = is_loopback(self._host)
        self._names = {self._host, *map(_name_in, names)} - {"0.0.0.0", "::"}
        if "" in self._names:
            raise InputError("--allow-host takes a host's name alone, such as gate.example.com.")
        self._token = token
        # Another name means that something in front, such as a tunnel, brings in other machines.
        if token is None and (names or not self._is_local):
            raise InputError(
                f"Other machines could reach this endpoint, so it needs a token. Set "
                f"{TOKEN_VARIABLE}, for example to the output of `openssl rand -hex 32`."
            )
        if token is not None and not re.fullmatch(f"[!-~]{{{_SHORTEST_TOKEN},}}", token):
            raise InputError(
                f"{TOKEN_VARIABLE} needs at least {_SHORTEST_TOKEN} ASCII characters, and no space."
            )

    def bind(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        try:
            listening = socket.create_server((self._host, self._port), family=family, backlog=512)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {self._host}:{self._port}: {error.strerror}. Choose another."
            ) from None
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listening

    def objection(self, headers: Mapping[str, str]) -> tuple[int, str] | None:
        """The HTTP status and reason for turning a request away."""
        host = _name_in(headers.get("host", ""))
        # Rebinding takes a name, so a bare address is safe wherever addresses other than ours are.
        if not (self._is_ours(host) or (not self._is_local and _is_address(host))):
            return 403, "The Host header does not name this endpoint. See --allow-host."
        origin = _ORIGIN.fullmatch(headers.get("origin", "").lower())
        if "origin" in headers and not (origin and self._is_ours(_name_in(origin[1]))):
            return 403, "Pages from that origin may not use this endpoint."
        if self._token is not None and not bears(headers.get("authorization", ""), self._token):
            return 401, "Send the proxy's token as `Authorization: Bearer TOKEN`."
        return None

    def _is_ours(self, name: str) -> bool:
        return name in self._names or is_loopback(name)


def _name_in(authority: str) -> str:
    """The host of HOST or HOST:PORT. It is empty for anything else."""
    parts = _AUTHORITY.fullmatch(authority.lower())
    return parts[1] or parts[2] if parts else ""


def _is_address(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False


# Serving clients over Streamable HTTP.

# Before this revision, clients choke on the empty event with which a resumable stream opens.
_FIRST_RESUMING_REVISION = "2025-11-25"


class _TurnedAway(Exception):
    def __init__(
        self, status: int, why: str, request: Id | None = None, code: int = messages.INVALID_REQUEST
    ) -> None:
        headers = {401: {"www-authenticate": "Bearer"}, 405: {"allow": "POST"}}.get(status)
        self.response = Response(messages.error(request, code, why), status, headers, JSON)


def serve_http(links: Links, access: Access, announce: Callable[[str], None]) -> None:
    """Serve until a signal comes. `announce` is told the URL once clients can connect."""
    listening = access.bind()
    host, port = listening.getsockname()[:2]
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}/mcp"
    endpoint = _Endpoint(links, access)
    try:
        http_server.serve(
            endpoint, [listening], ready=lambda: announce(url), stopping=links.end_all
        )
    finally:
        links.close()
        diagnostics.flush()


class _Endpoint:
    def __init__(self, links: Links, access: Access) -> None:
        self._links, self._access = links, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            await self._route(request, send)
        except _TurnedAway as refusal:
            await refusal.response(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _route(self, request: Request, send: Send) -> None:
        headers = _once_each(request)
        if objection := self._access.objection(headers):
            raise _TurnedAway(*objection)
        if request.scope["path"].rstrip("/") not in ("", "/mcp"):
            raise _TurnedAway(404, "The endpoint is /mcp.")
        if request.method == "POST":
            await self._post(request, headers, send)
        elif request.method not in ("GET", "DELETE") or SESSION not in headers:
            raise _TurnedAway(405, "Outside a session, this endpoint takes only POST.")
        elif request.method == "DELETE":
            self._links.end(self._session(headers, None))
            await Response()(request.scope, request.receive, send)
        else:
            await self._get(request, headers, send)

    async def _get(self, request: Request, headers: Mapping[str, str], send: Send) -> None:
        link = self._session(headers, None)
        if last := re.fullmatch(r"(\w+)-([0-9]{1,15})", headers.get("last-event-id", "")):
            if (stream := link.take_up(last[1])) is None:
                raise _TurnedAway(409, "That stream has ended, or another response carries it.")
            link.attach(stream)
            await _serve(link, stream, request, send, {}, int(last[2]))
        else:
            stream = Stream()
            stream.deliver(Delivery(b""))
            link.listen(stream)
            await _serve(link, stream, request, send, {})

    async def _post(self, request: Request, headers: Mapping[str, str], send: Send) -> None:
        if headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
            raise _TurnedAway(415, f"Send {JSON}.")
        data = await http_server.read_body(request, MAX_CLIENT_BYTES)
        mirrored = {n: v for n, v in headers.items() if n.startswith("mcp-") and n != SESSION}
        try:
            if data is None:
                raise too_long()
            payload = await asyncio.to_thread(_read, data, mirrored)
        except InputError as fault:
            refusal = await asyncio.to_thread(self._refuse, data, headers, fault)
            await refusal(request.scope, request.receive, send)
            return
        link, first = self._link_for(payload, headers), payload.messages[0]
        resumable = bool(link.session) and headers.get(REVISION, "") >= _FIRST_RESUMING_REVISION
        owed = max(1, len(payload.requests))
        stream = Stream(owed, stateless=bool(first.revision), resumable=resumable)
        accepted = link.relay.accept(payload, stream.deliver)
        if accepted and not payload.requests:
            await asyncio.to_thread(link.relay.carry, payload)
            await Response(status_code=202)(request.scope, request.receive, send)
            return
        link.attach(stream)
        if accepted:
            # A thread of its own: in a pool, a few held calls would leave no room for the others.
            threading.Thread(target=link.relay.carry, args=(payload,), daemon=True).start()
        opened = {SESSION: link.session} if link.session and first.method == "initialize" else {}
        await _serve(link, stream, request, send, opened)

    def _refuse(
        self, data: bytes | None, headers: Mapping[str, str], fault: InputError
    ) -> Response:
        payload, answers = read_leniently(data or b""), list[Delivery]()
        if link := self._links.find(headers.get(SESSION, "")):
            link.relay.refuse(payload, fault, answers.append)
        else:
            answers.append(refuse_unread(self._links.stateless, payload, fault))
        status = Status(413) if data is None else answers[0].status or Status(400)
        return Response(answers[0].data, status.code, media_type=JSON)

    def _link_for(self, payload: Payload, headers: Mapping[str, str]) -> Link:
        first, stated = payload.messages[0], headers.get(REVISION)
        if first.revision is None and stated is not None and first.method != "initialize":
            if first.is_request and stated >= FIRST_STATELESS_REVISION:
                why = f"A request of this revision needs {META}protocolVersion in params._meta."
                raise _TurnedAway(400, why, first.id, messages.INVALID_PARAMS)
            if SESSION in headers and stated not in SESSION_REVISIONS:
                raise _TurnedAway(400, "No session has that protocol version.", first.id)
        try:
            if first.revision is None and SESSION in headers:
                return self._session(headers, first.id)
            if first.revision is None and first.method == "initialize":
                return self._links.new_session()
            return self._links.shared(payload)
        except InputError as fault:
            raise _TurnedAway(503, str(fault), first.id, messages.INTERNAL_ERROR) from None

    def _session(self, headers: Mapping[str, str], request: Id | None) -> Link:
        self._links.sweep()
        if link := self._links.find(headers[SESSION]):
            return link
        raise _TurnedAway(404, "The session has ended. Send initialize again.", request)


def _once_each(request: Request) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in request.headers.items():
        matters = name.startswith("mcp-") or name in ("host", "origin", "authorization")
        if matters and (name in headers or not value.isascii()):
            why = f"The {name.title()} header is repeated, or is not ASCII."
            raise _TurnedAway(400, why, code=messages.HEADER_MISMATCH)
        headers[name] = value.strip(" \t")
    return headers


def _read(data: bytes, headers: Mapping[str, str]) -> Payload:
    payload = read_strictly(data, headers)
    for message in payload.messages:
        check_standard_headers(message, headers)
    return payload


async def _serve(
    link: Link,
    stream: Stream,
    request: Request,
    send: Send,
    headers: Mapping[str, str],
    after: int | None = None,
) -> None:
    stayed = False
    try:
        stayed = await stream.respond(request, send, headers, after)
    finally:
        link.detach(stream, unfinished=stream.owed > 0 or not stayed)
        if not stayed:
            threading.Thread(target=link.hang_up, args=(stream,), daemon=True).start()
