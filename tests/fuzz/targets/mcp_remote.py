"""Whatever a remote server responds with, the request ends, and its client can be told so."""

import functools
import os
import queue
from pathlib import Path

import httpx
from starlette.responses import Response

from gateseal.gate import open_gate
from gateseal.mcp.accounts import Account
from gateseal.mcp.calls import Calls
from gateseal.mcp.messages import payload_of
from gateseal.mcp.relay import Relay
from gateseal.mcp.remote import Remote
from support.mcp import STATELESS, request

PING = payload_of(request(1, "ping", STATELESS))
STATUSES = (200, 202, 307, 400, 401, 404, 429, 500)
KINDS = (b"application/json", b"text/event-stream", b"text/html")
REPLY = b'{"jsonrpc":"2.0","id":1,"result":{}}'
NOTICE = b'{"jsonrpc":"2.0","method":"notifications/message"}'


def seeds():
    """A byte each for the status, the type and the size of a chunk; then Retry-After; the body."""
    return [
        b"\0\0\x09\n%b\n%b" % (NOTICE, REPLY),
        b"\0\1\x05\nid: 1\ndata: %b\n\nevent: ping\ndata: 1\n\ndata: [%b]\n\n" % (NOTICE, REPLY),
        b'\3\0\xff\n{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"No"}}',
        b"\6\2\xff30\xe2\x80\x89s\nToo many requests",
    ]


def feed(data):
    status, kind, size = data[:3].ljust(3)
    retry_after, _, body = data[3:].partition(b"\n")

    async def chunks():
        for start in range(0, len(body), size + 1):
            yield body[start : start + size + 1]

    headers = [(b"content-type", KINDS[kind % len(KINDS)]), (b"retry-after", retry_after)]
    answer = httpx.Response(STATUSES[status % len(STATUSES)], headers=headers, content=chunks())
    remote, deliveries = _remote(), queue.SimpleQueue()
    remote.client = httpx.AsyncClient(transport=httpx.MockTransport(lambda _: answer))
    relay = Relay(_calls(os.environ["HOME"]), remote.connect, deliveries.put)

    relay.accept(PING, deliveries.put)
    relay.carry(PING)

    while not (last := deliveries.get(timeout=120)).settles:
        pass
    assert last.data and list(relay.open) == []
    Response(last.data, headers=last.status and last.status.headers)


@functools.cache
def _remote():
    """It is never connected to, since `feed` answers for it."""
    return Remote(Account(Path(os.devnull), "t", "http://127.0.0.1/mcp"), {})


@functools.cache
def _calls(home):
    return Calls(open_gate(None, create=True), "t", patience=0)
