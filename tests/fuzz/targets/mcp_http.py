"""Event streams, the headers that mirror a body, and the checks of Host, Origin and the token."""

import base64
import json
import re
from decimal import Decimal

from gateseal.errors import InputError
from gateseal.mcp import framing
from gateseal.mcp import headers as mirroring
from gateseal.mcp.endpoint import Access
from gateseal.mcp.messages import read_strictly
from support.mcp import STATELESS, request

TOKEN = "a-token-that-is-long-enough"
MIRRORS = {"mcp-param-to": ("to",)}
OURS = r"(localhost|127(\.[0-9]+){3}|\[[0:]+0*1\]|\[[0:]+ffff:[0-9a-f:.]+\]|gate\.test)(:[0-9]*)?"


def seeds():
    for to, header in (("é", "=?base64?w6k=?="), (2**53, "9007199254740992.0"), (True, "true")):
        body = request(1, "tools/call", STATELESS, name="echo", arguments={"to": to})
        yield f"m{STATELESS}\ntools/call\necho\n{header}\n{json.dumps(body)}".encode()
    yield b"e\xef\xbb\xbfid: 1\r\nretry: 10\r\n: note\r\ndata: {\rdata:}\n\n"
    yield b"eevent: ping\ndata\ndata\n\nid\n\ndata: x"
    yield f"alocalhost:80\nhttp://[::1]:8\nBearer {TOKEN}".encode()
    yield f"aGate.Test\nhttps://127.0.0.1\nbearer  {TOKEN}".encode()


def feed(data):
    [_access, _events, _mirrors][b"aem".find(data[:1])](data[1:])


def _events(data):
    """They are those of the HTML standard's algorithm, wherever the stream is cut."""
    for size in (1, 3, len(data) or 1):
        reader = framing.Reader(2 * len(data))
        chunks = (data[start : start + size] for start in range(0, len(data), size))
        events = [tuple(event) for chunk in chunks for event in reader.feed(chunk)]
        assert (events, reader.last_id) == _standard_events(data)
    wire = framing.encode(b"{%b}" % data, "1")
    assert _standard_events(wire) == (
        [(b"message", re.sub(rb"\r\n?", b"\n", b"{%b}" % data))],
        b"1",
    )


def _standard_events(data):
    events, fields, last_id = [], [], None
    for line in re.split(rb"\r\n|\r|\n", data.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        if line:
            fields.append(re.fullmatch(rb"([^:]*):? ?(.*)", line).groups())
            continue
        for name, value in fields:
            if name == b"id" and b"\0" not in value:
                last_id = value or None
        if text := b"\n".join(value for name, value in fields if name == b"data"):
            events.append((dict(fields).get(b"event") or b"message", text))
        fields = []
    return events, last_id


def _mirrors(data):
    """The proxy's own headers pass its checks, and any that pass say what the body says."""
    *given, body = data.split(b"\n", 4)
    names = ("mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-to")
    headers = {
        name: each.decode("latin-1") for name, each in zip(names, given, strict=False) if each
    }
    try:
        payload = read_strictly(body)
    except InputError:
        return
    if (call := payload.messages[0]).method != "tools/call":
        return
    own = mirroring.standard_headers(call) | mirroring.with_mirrors(payload, MIRRORS).headers
    assert all(value.isascii() and value.isprintable() for value in own.values())
    assert _passes(body, own) or not _is_plain(call.revision or "")
    if _passes(body, headers):
        to = (call.params.get("arguments") or {}).get("to")
        assert headers.get("mcp-method", call.method) == call.method
        for name, value in (("mcp-name", call.params["name"]), ("mcp-param-to", to)):
            assert name not in headers or _says(headers[name], value)


def _passes(body, headers):
    payload = read_strictly(body, headers)
    try:
        mirroring.check_standard_headers(payload.messages[0], headers)
        mirroring.with_mirrors(payload, MIRRORS)
    except mirroring.HeaderMismatch:
        return False
    return True


def _is_plain(text):
    return re.fullmatch(r"[\w-]*", text, re.ASCII)


def _says(header, value):
    if wrapped := re.fullmatch(r"=\?base64\?(.*)\?=", header):
        header = base64.b64decode(wrapped[1]).decode()
    if isinstance(value, str | bool):
        return header == (value if isinstance(value, str) else json.dumps(value))
    return header == repr(value) or Decimal(header) == Decimal(repr(value))


def _access(data):
    names = ("host", "origin", "authorization")
    headers = dict(zip(names, data.decode("latin-1").split("\n"), strict=False))
    if Access("8080", TOKEN, ["gate.test"]).objection(headers) is None:
        assert re.fullmatch(OURS, headers["host"].lower())
        assert re.fullmatch(rf"[a-z][a-z0-9+.-]*://{OURS}", headers["origin"].lower())
        assert re.fullmatch(f"(?i:bearer) +{TOKEN} *", headers["authorization"])
