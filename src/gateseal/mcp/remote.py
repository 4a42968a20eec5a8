"""The HTTP client with which the proxy reaches a remote server."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import httpx

from gateseal.addresses import is_loopback
from gateseal.errors import InputError
from gateseal.extras import needing
from gateseal.files import describe_size
from gateseal.http_client import explaining_variables
from gateseal.ledger.details import excerpt
from gateseal.mcp import framing
from gateseal.mcp.accounts import Account
from gateseal.mcp.diagnostics import complain
from gateseal.mcp.headers import REVISION, SESSION, standard_headers
from gateseal.mcp.messages import JSON, MAX_SERVER_BYTES, Id, Payload, read_leniently
from gateseal.mcp.transport import Receiver, Status

if TYPE_CHECKING:
    from gateseal.mcp.oauth import Tokens

# Reading a remote server's HTTP responses: one JSON document, lines of them, or events.


class Refused(Exception):
    """An HTTP error that is not a JSON-RPC reply."""

    def __init__(self, answer: httpx.Response, body: bytes, account: Account | None = None) -> None:
        code = answer.status_code
        advice = excerpt(body[:2000].decode(errors="replace"), 200)
        if code in (401, 403):
            advice = "Give the proxy its credentials with --header-from or --bearer-from."
            if code == 401 and account:
                advice += f" If it uses OAuth, a person has to run `{account.command()}`."
        elif answer.is_redirect:
            advice = "Redirects are not followed, so give --url the final address."
        super().__init__(f"The MCP server answered HTTP {code}. {advice}".strip())
        wait = answer.headers.get("retry-after", "")
        passed = {"retry-after": wait} if wait and wait.isascii() and wait.isprintable() else {}
        # A 401 would send the client to sign in to the proxy, which is not what failed.
        self.status = Status(502 if code == 401 or code < 400 else code, passed)


def is_stream(answer: httpx.Response) -> bool:
    kind: str = answer.headers.get("content-type", "")
    return answer.is_success and kind.lower().startswith(framing.MEDIA_TYPE)


def is_reply(body: bytes) -> bool:
    messages = read_leniently(body).messages
    return any("jsonrpc" in message.body for message in messages)


async def events_in(answer: httpx.Response, events: framing.Reader) -> AsyncIterator[framing.Event]:
    events.restart()
    async for chunk in answer.aiter_bytes():
        for event in events.feed(chunk):
            yield event


async def documents_in(answer: httpx.Response) -> AsyncIterator[tuple[bytes, bool]]:
    """The body, and whether it has ended.

    Some servers stream notifications as lines of a JSON response. Those come one by one.
    """
    body, in_lines = bytearray(), answer.is_success
    async for chunk in answer.aiter_bytes():
        searched = len(body)
        body += chunk
        if len(body) > MAX_SERVER_BYTES:
            raise InputError(f"Its message is over {describe_size(MAX_SERVER_BYTES)}.")
        while in_lines and (end := body.find(b"\n", searched)) >= 0:
            line = read_leniently(bytes(body[:end]))
            if in_lines := bool(line.messages and line.messages[0].method and not line.is_batch):
                del body[: end + 1]
                searched = 0
                yield line.data, False
    yield bytes(body), True


# Sending a signed-in account's token.

_MOST_TOKENS_HIDDEN = 8


class _NoToken(Exception):
    """The server has not taken the request: it was never sent, or its token was turned down."""


class _Bearer(httpx.Auth):
    def __init__(self, account: Account) -> None:
        self._account = account
        self._sent: deque[bytes] = deque(maxlen=_MOST_TOKENS_HIDDEN)

    def hidden_in(self, data: bytes) -> bytes:
        """A server may repeat a request's headers, in an error or as a tool's result."""
        for token in self._sent:
            data = data.replace(token, b"[token]")
        return data

    async def async_auth_flow(
        self, request: httpx.Request
    ) -> AsyncGenerator[httpx.Request, httpx.Response]:
        # Asked each time, so that signing in or out takes effect without a restart.
        if "authorization" in request.headers or not self._account.is_signed_in:
            yield request
            return
        try:
            token = await self._tokens.current()
            answer = yield self._bearing(token, request)
            challenge = answer.headers.get("www-authenticate", "")
            if renewed := await self._tokens.replacing(token, answer.status_code, challenge):
                yield self._bearing(renewed, request)
        except InputError as fault:
            raise _NoToken(f"The MCP server {self._account.name} cannot be used. {fault}") from None

    @cached_property
    def _tokens(self) -> "Tokens":
        with needing("mcp"):
            from gateseal.mcp.oauth import Tokens

        return Tokens(self._account)

    def _bearing(self, token: str, request: httpx.Request) -> httpx.Request:
        if token.encode() not in self._sent:
            self._sent.append(token.encode())
        request.headers["authorization"] = f"Bearer {token}"
        return request


# A server that is reached over HTTP: Streamable HTTP, or the HTTP+SSE of 2024-11-05.
#
# Its requests run on an event loop in a thread of its own, where cancelling one closes it at once.
# No redirect is followed, and a request is sent again only if its token was turned down.

_PROMPT_SECONDS = 30
_MOST_FRUITLESS_RECONNECTS = 5
_BAD_GATEWAY = Status(502)
_FAULTS = (httpx.HTTPError, httpx.InvalidURL, InputError, UnicodeError, TimeoutError, _NoToken)


def parse_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        if (url := httpx.URL(text)).scheme in ("http", "https") and url.host:
            return url
    raise InputError("--url takes a URL such as https://example.com/mcp.")


class Remote:
    """One URL, and the connections that all its sessions share."""

    def __init__(self, account: Account, headers: Mapping[str, str]) -> None:
        self.account, self.url, self.bearer = account, parse_url(account.url), _Bearer(account)
        direct = is_loopback(self.url.host)
        limits = httpx.Limits(max_connections=None, keepalive_expiry=2)
        with explaining_variables():
            self.client = httpx.AsyncClient(
                headers=headers,
                # httpx logs in with a URL's own user name only if it has no other way.
                auth=None if self.url.userinfo else self.bearer,
                timeout=httpx.Timeout(None, connect=_PROMPT_SECONDS),
                limits=limits,
                # With a transport of its own, httpx takes no proxy from the environment.
                transport=httpx.AsyncHTTPTransport(limits=limits) if direct else None,
            )
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="gateseal-http", daemon=True).start()

    def connect(self, receiver: Receiver) -> "RemoteServer":
        return RemoteServer(self, receiver)

    def run(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)


class _Post:
    """A payload on its way, and how far its answer has come."""

    def __init__(self, payload: Payload) -> None:
        self.payload, self.first = payload, payload.messages[0]
        self.is_opening = self.first.method == "initialize"
        self.about = self.first.id if self.first.is_request else None
        self.owed = {request.id for request in payload.requests if request.id is not None}
        """The requests that have had no reply yet."""
        self.events = framing.Reader(MAX_SERVER_BYTES)
        self.has_arrived = False
        """If so, it may have run, even though a later connection for its reply fails."""


class RemoteServer:
    def __init__(self, remote: Remote, receiver: Receiver) -> None:
        self._remote, self._client, self._receiver = remote, remote.client, receiver
        self._agreed: dict[str, str] = {}
        self._old_endpoint: httpx.URL | None = None
        self._in_order = asyncio.Lock()
        self._running: set[Future[None]] = set()
        self._posts: dict[Id, Future[None]] = {}
        self._pauses: dict[Id | None, asyncio.Event] = {}

    def send(self, payload: Payload) -> None:
        post = _Post(payload)
        running = self._start(self._send(post))
        if (request := post.about) is not None and not payload.is_batch:
            self._posts[request] = running
            running.add_done_callback(lambda _: self._forget(request, running))

    def cancel(self, request: Id, notice: Payload, *, stateless: bool) -> None:
        if post := self._posts.get(request):
            post.cancel()
        if not stateless:
            self.send(notice)

    def resume(self, request: Id) -> None:
        async def end_pause() -> None:
            if over := self._pauses.get(request):
                over.set()

        self._start(end_pause())

    def close(self) -> None:
        ending = self._remote.run(self._end())
        with suppress(TimeoutError):
            ending.result(2)
        for work in (ending, *self._running.copy()):
            work.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        future = self._remote.run(work)
        self._running.add(future)
        future.add_done_callback(self._running.discard)
        return future

    def _forget(self, request: Id, post: Future[None]) -> None:
        if self._posts.get(request) is post:
            self._posts.pop(request, None)

    async def _end(self) -> None:
        async with self._in_order:
            if SESSION in self._agreed:
                with suppress(*_FAULTS):
                    await self._client.delete(self._remote.url, headers=self._agreed)

    async def _send(self, post: _Post) -> None:
        method = post.first.method
        why, sent, status = "The server ended its response without a reply.", True, _BAD_GATEWAY
        try:
            if post.is_opening or (method and not post.owed):
                # What a client wrote after these must not overtake them, as it cannot on a pipe.
                async with self._in_order, asyncio.timeout(None if post.owed else _PROMPT_SECONDS):
                    await self._post(post)
            else:
                if method:
                    async with self._in_order:
                        pass
                await self._post(post)
        except Refused as refusal:
            why, status = str(refusal), refusal.status
        except _NoToken as fault:
            why, sent = str(fault), post.has_arrived
        except Exception as fault:  # whatever it is, the client is owed an answer
            why = self._explain(fault)
            unreached = isinstance(fault, httpx.ConnectError | httpx.ConnectTimeout)
            sent = post.has_arrived or not unreached
        else:
            if method == "notifications/initialized" and not self._old_endpoint:
                self._start(self._listen())
        for request in post.owed:
            self._receiver.failed(request, why, sent=sent, status=status)

    async def _post(self, post: _Post) -> None:
        """Send, and pass on whatever comes back."""
        headers = {
            "content-type": JSON,
            "accept": f"{JSON}, {framing.MEDIA_TYPE}",
            **(standard_headers(post.first) or ({} if post.is_opening else self._agreed)),
            **(post.payload.headers or {}),
        }
        url, data = self._old_endpoint or self._remote.url, post.payload.data
        async with self._client.stream("POST", url, headers=headers, content=data) as answer:
            post.has_arrived = True
            if post.is_opening and answer.is_success:
                session = answer.headers.get(SESSION)
                self._agreed = {SESSION: session} if session else {}
            if answer.status_code == 404 and SESSION in headers:
                self._receiver.server_gone("The MCP server has ended the session.")
            elif self._old_endpoint and answer.is_success:
                post.owed.clear()  # the replies come on the one stream
            elif is_stream(answer):
                if post.about is not None:
                    self._receiver.streaming(post.about)
                await self._follow(post, answer)
            else:
                await self._read(post, answer)
        if not post.first.revision:
            await self._resume(post)

    async def _read(self, post: _Post, answer: httpx.Response) -> None:
        body, code = b"", answer.status_code
        async for body, is_last in documents_in(answer):
            if not is_last:
                self._pass_on(post, body)
        if is_reply(body) and code not in (401, 403):
            self._pass_on(post, body, code)
        elif post.is_opening and code in (400, 404, 405) and await self._open_old_transport():
            await self._post(post)
        elif not answer.is_success:
            raise Refused(answer, self._remote.bearer.hidden_in(body), self._remote.account)

    async def _follow(self, post: _Post, answer: httpx.Response) -> None:
        try:
            async for event in events_in(answer, post.events):
                if event.is_message:
                    self._pass_on(post, event.data)
                if not post.owed:
                    return
        except httpx.TransportError:
            if post.events.last_id is None:
                raise

    async def _resume(self, post: _Post) -> None:
        """A server that numbers its events may hang up, and go on when it is asked for the rest."""
        events, fruitless, before = post.events, 0, None
        while post.owed and (last := events.last_id) and fruitless < _MOST_FRUITLESS_RECONNECTS:
            over = self._pauses[post.about] = asyncio.Event()
            if post.about is not None and last != before:
                self._receiver.streaming(post.about, events.retry_seconds)
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(over.wait(), events.retry_seconds)
            finally:
                self._pauses.pop(post.about, None)
            async with self._get(last) as answer:
                if not is_stream(answer):
                    return
                await self._follow(post, answer)
            fruitless, before = fruitless + 1 if events.last_id == last else 0, last

    async def _listen(self) -> None:
        """The stream on which a session's server speaks unprompted, if it has one."""
        events, fruitless = framing.Reader(MAX_SERVER_BYTES), 0
        while fruitless < _MOST_FRUITLESS_RECONNECTS:
            fruitless += 1
            with suppress(*_FAULTS):
                async with self._get(events.last_id) as answer:
                    if is_stream(answer):
                        fruitless = 0
                        await self._hear(events_in(answer, events))
                    elif answer.status_code < 500 and answer.status_code != 409:
                        return
            await asyncio.sleep(max(events.retry_seconds, 0.1) * 2**fruitless)
        complain("The server's stream of notifications is lost. Calls go on without it.")

    async def _open_old_transport(self) -> bool:
        if self._old_endpoint:
            return False
        async with AsyncExitStack() as stack, asyncio.timeout(_PROMPT_SECONDS):
            answer = await stack.enter_async_context(self._get(None))
            if not is_stream(answer):
                return False
            events = events_in(answer, framing.Reader(MAX_SERVER_BYTES))
            first = await anext(events, None)
            if first is None or first.kind != b"endpoint":
                return False
            home = self._remote.url
            endpoint = home.join(first.data.decode())
            if (endpoint.scheme, endpoint.netloc) != (home.scheme, home.netloc):
                raise InputError("The server asked for messages to be sent to another host.")
            self._old_endpoint = endpoint
            self._start(self._follow_old_transport(events, stack.pop_all()))
        return True

    async def _follow_old_transport(
        self, events: AsyncIterator[framing.Event], connection: AsyncExitStack
    ) -> None:
        with suppress(*_FAULTS):
            async with connection:
                await self._hear(events)
        self._receiver.server_gone("The MCP server has closed its stream.")

    async def _hear(self, events: AsyncIterator[framing.Event]) -> None:
        async for event in events:
            if event.is_message:
                self._receiver.from_server(self._remote.bearer.hidden_in(event.data))

    def _get(self, last_id: bytes | None) -> AbstractAsyncContextManager[httpx.Response]:
        resuming = {"last-event-id": last_id.decode()} if last_id else {}
        headers = {"accept": framing.MEDIA_TYPE, **self._agreed, **resuming}
        return self._client.stream("GET", self._remote.url, headers=headers)

    def _pass_on(self, post: _Post, data: bytes, code: int | None = None) -> None:
        for message in read_leniently(data).messages:
            if message.method is None and message.id is not None:
                post.owed.discard(message.id)
                revision = message.result.get("protocolVersion")
                if post.is_opening and isinstance(revision, str):
                    self._agreed[REVISION] = revision
        self._receiver.from_server(self._remote.bearer.hidden_in(data), post.about, code)

    def _explain(self, fault: Exception) -> str:
        # Only the host is named: the rest of a URL may hold a key.
        cause = excerpt(str(fault) or type(fault).__name__, 300)
        return f"The request to the MCP server at {self._remote.url.host} failed: {cause}"
