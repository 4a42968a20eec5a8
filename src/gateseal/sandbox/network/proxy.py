"""The proxy's side of one connection from the sandbox. It translates, and decides nothing.

A tunnel is one action, and its bytes are passed on unread. Plain HTTP, and whatever goes to a
credential's address, is read, and there each request is an action.
"""

import itertools
import select
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import h11
from msgspec.structs import replace

from gateseal.effects.connections import Connection, Update
from gateseal.errors import GatesealError
from gateseal.sandbox.network import pushes
from gateseal.sandbox.network.admission import Admission
from gateseal.sandbox.network.credentials import Scrubber, decoded, with_secrets
from gateseal.sandbox.network.outbound import Outbound
from gateseal.sandbox.network.plan import NetworkPlan
from gateseal.sandbox.network.protocols import (
    PIECE,
    SOCKS_VERSION,
    Channel,
    NoReply,
    Origin,
    Place,
    Refusal,
    Request,
    end_to_end,
    malformed,
    read_socks,
    socks_reply,
    without,
)
from gateseal.text import shorten

_FIRST_REQUEST_SECONDS, _IDLE_SECONDS, _LINGER_SECONDS = 10, 600, 2
_SILENT_SERVER_SECONDS = 3600
"""A model may think for long before it answers, but a dead server must not keep its place."""
_FAULTS = (OSError, h11.ProtocolError, zlib.error)


class Proxy:
    def __init__(
        self,
        plan: NetworkPlan,
        admission: Admission,
        outbound: Outbound,
        tls: ssl.SSLContext | None,
        project: str,
    ) -> None:
        self.plan, self.admission, self.outbound = plan, admission, outbound
        self.tls, self.project = tls, project
        self.scrubber = Scrubber(plan.credentials)
        self._streams: set[socket.socket] = set()
        self._is_closed = False
        self._pushes = threading.Semaphore(pushes.MOST_AT_ONCE)

    def serve(self, stream: socket.socket, place: Place | None = None) -> None:
        """`place` is where it leads, if it came to a port that was brought in."""
        # Whatever goes wrong, the connection ends, and that lets nothing out.
        with ExitStack() as stack, suppress(Refusal, GatesealError, *_FAULTS):
            client = _Client(self, self.watch(stream, stack), stack)
            if place:
                client.join(place, lambda: None)
            else:
                client.serve()

    def watch(self, stream: socket.socket, stack: ExitStack) -> socket.socket:
        """Have it closed with the stack, and cut off if the run ends first."""
        self._streams.add(stack.enter_context(stream))
        stack.callback(self._streams.discard, stream)
        if self._is_closed:
            raise ConnectionAbortedError
        return stream

    @contextmanager
    def room_for(self, request: Request) -> Iterator[None]:
        """Only a push is held in memory, so only pushes are counted."""
        with ExitStack() as stack:
            if pushes.is_push(request):
                if not self._pushes.acquire(blocking=False):
                    most = pushes.MOST_AT_ONCE
                    raise Refusal(503, f"Gateseal passes on {most} pushes at once. Try again.")
                stack.callback(self._pushes.release)
            yield

    def close(self) -> None:
        self._is_closed = True
        for stream in list(self._streams):
            _cut_off(stream)


class _Client:
    def __init__(self, proxy: Proxy, stream: socket.socket, stack: ExitStack) -> None:
        self._proxy, self._stream, self._stack = proxy, stream, stack
        self._server: tuple[Origin, Channel] | None = None
        self._server_stack = stack.enter_context(ExitStack())
        stream.settimeout(_FIRST_REQUEST_SECONDS)

    def serve(self) -> None:
        stream = self._stream
        if stream.recv(1, socket.MSG_PEEK) != SOCKS_VERSION:
            self._serve_http(None)
            return
        try:
            place = read_socks(self._read, stream.sendall)
            self.join(place, lambda: stream.sendall(socks_reply(200)))
        except Refusal as refusal:
            stream.sendall(socks_reply(refusal.status))

    def join(self, place: Place, confirm: Callable[[], None], early: bytes = b"") -> None:
        """Join the client to a server. `confirm` tells it so, and `early` is what it has sent."""
        proxy = self._proxy
        named = proxy.plan.find(place)
        if named and named.scheme:
            confirm()
            if named.scheme == "https" and proxy.tls:
                secured = proxy.tls.wrap_socket(self._stream, server_side=True)
                self._stream = proxy.watch(secured, self._stack)
            self._serve_http(Origin(named.scheme, named.place), early)
            return
        place = named.place if named else place
        asked = Connection(f"CONNECT {place}", *place, named_by=named.by if named else None)
        with proxy.admission.released(asked, self._is_present):
            server = proxy.watch(proxy.outbound.open(asked, self._is_present), self._stack)
        confirm()
        server.sendall(early)
        sent, received = relay(self._stream, server)
        proxy.admission.count(place, sent=sent + len(early), received=received)

    def _serve_http(self, within: Origin | None, early: bytes = b"") -> None:
        client, head = Channel(self._stream, h11.SERVER), None
        if early:
            client.http.receive_data(early)
        try:
            while isinstance(head := _head_from(client), h11.Request):
                if head.method == b"CONNECT" and within is None:
                    self._tunnel(client, head)
                    return
                self._stream.settimeout(_IDLE_SECONDS)
                with self._proxy.room_for(request := Request.read(head, within)):
                    self._exchange(client, request)
                head = None
                if not client.next_cycle():
                    break
        except Refusal as refusal:
            is_head = isinstance(head, h11.Request) and head.method == b"HEAD"
            text = self._proxy.scrubber.text(f"{refusal.text}\n".encode())
            client.reply(refusal.status, refusal.headline, "text/plain", text, is_head=is_head)
        self._linger()

    def _tunnel(self, client: Channel, head: h11.Request) -> None:
        place = Place.parse(head.target.decode("latin-1"))
        if not isinstance(client.http.next_event(), h11.EndOfMessage):
            raise malformed("a CONNECT has no body")
        opened = h11.Response(status_code=200, reason="Connection established", headers=[])
        self.join(place, lambda: client.send(opened), client.http.trailing_data[0])

    def _exchange(self, client: Channel, request: Request) -> None:
        proxy = self._proxy
        if named := proxy.plan.find(request.origin.place):
            request = request._replace(origin=request.origin._replace(place=named.place))
        is_guarded = bool(named and named.scheme)
        origin, method = request.origin, request.method
        asked = Connection(f"{method} {origin}", *origin.place, named.by if named else None, method)
        if client.http.they_are_waiting_for_100_continue:
            client.send(h11.InformationalResponse(status_code=100, headers=[]))
        body, push = client.body(), None
        may_push = pushes.is_push(request)
        # Elsewhere the path is left out, so that one ticket serves a host and not each page.
        if is_guarded or may_push or method == "DELETE":
            asked = replace(asked, request=asked.request + request.path, path=request.path)
        if may_push:
            if request.header(b"content-encoding"):
                raise malformed("git does not compress a push")
            start = _start_of(body)
            body, push = itertools.chain([start], body), pushes.Push.parse(start)
            if updates := push.updates(proxy.project):
                asked = replace(asked, request=_describe(updates, request), updates=updates)
        try:
            with proxy.admission.released(asked, self._is_present) as facts:
                server = self._server_for(origin, asked)
                reply = self._ask(server, request, body, is_guarded=is_guarded)
                facts |= {"status": reply.status_code, "summary": f"HTTP {reply.status_code}"}
        except Refusal as refusal:
            if not (push and asked.updates and refusal.status == 403):
                raise
            for _ in body:  # Git reads no reply until it has sent everything.
                pass
            report = push.refused(refusal.headline, refusal.text)
            client.reply(200, refusal.headline, pushes.RESULT_TYPE, report, is_head=False)
            return
        self._pass_back(client, server, request, reply, is_guarded=is_guarded)
        if not server.next_cycle():
            self._server = None

    def _server_for(self, origin: Origin, asked: Connection) -> Channel:
        """The last request's connection, if it leads there and the server has not closed it."""
        last = self._server
        if last is None or last[0] != origin or _has(last[1].stream, select.POLLIN):
            self._server_stack.close()
            stream = self._proxy.outbound.open(asked, self._is_present, origin.scheme)
            stream.settimeout(_SILENT_SERVER_SECONDS)
            last = origin, Channel(self._proxy.watch(stream, self._server_stack), h11.CLIENT)
        self._server = last
        return last[1]

    def _ask(
        self, server: Channel, request: Request, body: Iterable[bytes], *, is_guarded: bool
    ) -> h11.Response:
        proxy, origin, target = self._proxy, request.origin, request.target
        headers = request.headers
        if is_guarded:
            headers = with_secrets(request, proxy.plan.credentials)
            # An echo that came compressed, or a few bytes at a time, would not be recognised.
            headers = without(headers, b"accept-encoding", b"range", b"if-range")
            headers.append((b"Accept-Encoding", b"identity"))
        headers = [(b"Host", origin.authority.encode()), *without(headers, b"host")]
        company = proxy.outbound.company.proxy_for(origin.place, origin.scheme)
        if company and origin.scheme == "http":
            target, headers = f"{origin}{target}", headers + company.login
        head = h11.Request(method=request.method, target=target, headers=headers)
        sent = len(target) + sum(len(name) + len(value) for name, value in headers)
        try:
            for event in itertools.chain([head], map(h11.Data, body), [h11.EndOfMessage()]):
                try:
                    server.send(event)
                except OSError:
                    break  # A server may answer, and hang up, before it has read everything.
                sent += len(event.data) if isinstance(event, h11.Data) else 0
        except h11.ProtocolError:  # whose words would quote the body, and be sealed
            raise NoReply(400, malformed("its body is broken, or ends early").headline) from None
        finally:
            proxy.admission.count(origin.place, sent=sent)
        with suppress(*_FAULTS):  # whose words could quote the server's
            while isinstance(reply := server.receive(), h11.InformationalResponse):
                pass
            if isinstance(reply, h11.Response):
                return reply
        raise NoReply(502, f"Gateseal got no reply from {origin}, which may have acted even so.")

    def _pass_back(
        self,
        client: Channel,
        server: Channel,
        request: Request,
        reply: h11.Response,
        *,
        is_guarded: bool,
    ) -> None:
        """A redirect is passed back like any reply, and is judged if the client follows it."""
        scrubber, reason = self._proxy.scrubber, reply.reason
        headers, body = end_to_end(reply.headers.raw_items()), iter(server.body())
        if is_guarded:
            reason = scrubber.text(reason)
            headers = [(scrubber.text(name), scrubber.text(value)) for name, value in headers]
            if request.method != "HEAD" and reply.status_code not in (204, 304):
                encodings = (value for name, value in reply.headers if name == b"content-encoding")
                body = scrubber.stream(decoded(body, b",".join(encodings).lower()))
                headers = without(headers, b"content-length", b"content-encoding")
        if b"transfer-encoding" in dict(reply.headers):
            headers = without(headers, b"content-length")
        client.send(h11.Response(status_code=reply.status_code, reason=reason, headers=headers))
        received = 0
        try:
            for piece in filter(None, body):
                client.send(h11.Data(piece))
                received += len(piece)
            client.send(h11.EndOfMessage())
        finally:
            self._proxy.admission.count(request.origin.place, received=received)

    def _read(self, count: int) -> bytes:
        taken = b""
        while len(taken) < count and (piece := self._stream.recv(count - len(taken))):
            taken += piece
        return taken

    def _is_present(self) -> bool:
        return not _has(self._stream, select.POLLRDHUP)

    def _linger(self) -> None:
        """Closing with input unread would reset the connection, and lose the last reply."""
        stream, deadline = self._stream, time.monotonic() + _LINGER_SECONDS
        stream.settimeout(_LINGER_SECONDS)
        if isinstance(stream, ssl.SSLSocket):
            with suppress(OSError):
                stream.unwrap()
        stream.shutdown(socket.SHUT_WR)
        while time.monotonic() < deadline and stream.recv(PIECE):
            pass


def _head_from(client: Channel) -> object:
    try:
        return client.receive()
    except h11.RemoteProtocolError as error:
        if error.error_status_hint == 431:
            raise Refusal(431, "Gateseal's proxy takes 64 KB of headers at most.") from None
        raise malformed("it is not HTTP/1.1 or SOCKS5") from None


def _start_of(body: Iterator[bytes]) -> bytes:
    start = bytearray()
    while len(start) < pushes.LOOKED_AT and (piece := next(body, None)) is not None:
        start += piece
    return bytes(start)


def _describe(updates: tuple[Update, ...], request: Request) -> str:
    refs = (
        (":" if each.new is None else "" if each.keeps_history else "+")
        + each.ref.removeprefix("refs/heads/")
        for each in updates
    )
    remote = f"{request.origin}{request.path.removesuffix('/git-receive-pack')}"
    return shorten(f"git push {remote} {' '.join(refs)}", 500)


def relay(near: socket.socket, far: socket.socket) -> tuple[int, int]:
    """Pass bytes both ways until both have ended, and say how many went out and came back."""
    carried = {near: 0, far: 0}

    def carry(source: socket.socket, sink: socket.socket) -> None:
        try:
            while piece := source.recv(PIECE):
                sink.sendall(piece)
                carried[source] += len(piece)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            _cut_off(source)
            _cut_off(sink)

    near.settimeout(None)
    outward = threading.Thread(target=carry, args=(near, far), daemon=True)
    outward.start()
    carry(far, near)
    outward.join()
    return carried[near], carried[far]


def _cut_off(stream: socket.socket) -> None:
    # A TLS socket's own `shutdown` drops its TLS, and another thread would go on in the clear.
    with suppress(OSError):
        socket.socket.shutdown(stream, socket.SHUT_RDWR)


def _has(stream: socket.socket, event: int) -> bool:
    poll = select.poll()
    poll.register(stream, event)
    return bool(poll.poll(0))
