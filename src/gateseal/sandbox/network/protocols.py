"""What a program in the sandbox asks for, read strictly from HTTP or SOCKS5."""

import ipaddress
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

import h11

from gateseal.addresses import USUAL_PORTS
from gateseal.files import KB

LONGEST_HEAD = 64 * KB
PIECE = 256 * KB
OWN_NAMES = ("localhost", "127.0.0.1", "::1")
"""Inside, these are the sandbox itself."""

Headers = list[tuple[bytes, bytes]]

_AUTHORITY = re.compile(r"(?:\[([0-9a-fA-F:.]{2,45})\]|([^:]{1,254}))(?::([0-9]{1,5}))?")
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_ABSOLUTE = re.compile(r"(https?)://([^/?#]*)([^#]*)", re.IGNORECASE)
_FOR_ONE_HOP = frozenset(
    b"connection keep-alive proxy-connection proxy-authorization te trailer upgrade expect".split()
)
_METHOD_OVERRIDES = (b"x-http-method-override", b"x-http-method", b"x-method-override")


class Refusal(Exception):
    """The client is told this in place of what it asked for."""

    def __init__(self, status: int, headline: str, details: str = "") -> None:
        super().__init__(headline)
        self.status, self.headline = status, headline
        self.text = details or headline


class NoReply(Refusal):
    """The request was sent, or a part of it, so what came of it is not known."""


def malformed(what: str) -> Refusal:
    return Refusal(400, f"Gateseal's proxy cannot read this request: {what}.")


class Place(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, host: str, port: int) -> "Place":
        """In one spelling, so that a rule sees the very host that is connected to."""
        host = host.lower().removesuffix(".")
        if not 0 < port < 2**16:
            raise malformed("there is no such port")
        if ":" in host and "%" not in host:
            with suppress(ValueError):
                address = ipaddress.IPv6Address(host)
                return cls(str(address.ipv4_mapped or address), port)
        if len(host) > 253 or not _NAME.fullmatch(host):
            raise malformed("that is not a host's name")
        with suppress(OSError):  # The resolver would take 0x7f.1 and 2130706433 for addresses.
            host = socket.inet_ntoa(socket.inet_aton(host))
        return cls(host, port)

    @classmethod
    def parse(cls, authority: str, usual_port: int = 0) -> "Place":
        if not (parts := _AUTHORITY.fullmatch(authority)):
            raise malformed("that is not a host and a port")
        return cls.of(parts[1] or parts[2], int(parts[3] or usual_port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def is_same(self, other: "Place") -> bool:
        is_own = self.host in OWN_NAMES and other.host in OWN_NAMES
        return self.port == other.port and (is_own or self.host == other.host)


class Origin(NamedTuple):
    scheme: str
    place: Place

    @property
    def authority(self) -> str:
        return str(self.place).removesuffix(f":{USUAL_PORTS[self.scheme]}")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


def split_url(url: str) -> tuple[Origin, str]:
    """Its origin, and its path with any query."""
    if not (parts := _ABSOLUTE.fullmatch(url)):
        raise malformed("it has no whole http or https address")
    scheme, rest = parts[1].lower(), parts[3]
    origin = Origin(scheme, Place.parse(parts[2], USUAL_PORTS[scheme]))
    return origin, rest if rest.startswith("/") else f"/{rest}"


class Request(NamedTuple):
    """One HTTP request, without its body."""

    origin: Origin
    method: str
    target: str
    headers: Headers

    @classmethod
    def read(cls, head: h11.Request, within: Origin | None) -> "Request":
        """`within` is the server, if the client takes this connection to be that server's."""
        target, headers = head.target.decode("latin-1"), list(head.headers)
        named = dict(headers)
        if b"content-length" in named and b"transfer-encoding" in named:
            raise malformed("it gives its length in two ways")
        # Some servers heed these and others do not, and some take a _ for a -.
        if any(name.replace(b"_", b"-") in _METHOD_OVERRIDES for name in named):
            raise malformed("it gives its method in two ways")
        if within is None:
            origin, target = split_url(target)
        else:
            # One address can serve many sites, and the header would pick another of them.
            origin, host = within, named.get(b"host", within.authority.encode()).decode("latin-1")
            is_meant = Place.parse(host, USUAL_PORTS[origin.scheme]).is_same(origin.place)
            if not (is_meant and target.startswith("/")):
                raise Refusal(421, f"Gateseal opened this connection for {origin} alone.")
        if len(head.method) > 40:
            raise malformed("that is no method")
        method = head.method.decode().upper()
        # A TRACE is answered with its own headers, and so with the password of a company's proxy.
        if method in ("TRACE", "TRACK", "CONNECT"):
            raise Refusal(405, f"Gateseal's proxy does not pass a {method} request on.")
        if b"upgrade" in named and b"h2c" not in named[b"upgrade"]:
            raise Refusal(426, "Gateseal's proxy carries no WebSocket on this connection.")
        return cls(origin, method, target, end_to_end(head.headers.raw_items()))

    def header(self, name: bytes) -> bytes:
        return b",".join(value for each, value in self.headers if each.lower() == name)

    @property
    def path(self) -> str:
        """As the server will take it. One that servers take in different ways is refused."""
        path = unquote(self.target.partition("?")[0])
        if re.search(r"[/\\]\.\.?([/\\;]|$)", path) or "#" in self.target:
            raise malformed("its path has a . or .. in it, or a fragment")
        return re.sub("//+", "/", path)


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return without(headers, *_FOR_ONE_HOP)


def without(headers: Iterable[tuple[bytes, bytes]], *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


class Channel:
    """One side of an HTTP/1.1 connection."""

    def __init__(self, stream: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role, max_incomplete_event_size=LONGEST_HEAD)

    def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            is_head = self.http.their_state in (h11.IDLE, h11.SEND_RESPONSE)
            self.http.receive_data(self.stream.recv(4 * KB if is_head else PIECE))
        return event

    def body(self) -> Iterator[bytes]:
        while isinstance(event := self.receive(), h11.Data):
            yield event.data

    def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            self.stream.sendall(data)

    def reply(self, status: int, reason: str, kind: str, body: bytes, *, is_head: bool) -> None:
        headers = [("Content-Type", kind), ("Content-Length", str(len(body)))]
        # Many programs show nothing of a proxy's refusal but this line.
        line = re.sub(r"[^ -~]", "?", reason)
        self.send(
            h11.Response(
                status_code=status, reason=line, headers=[*headers, ("Connection", "close")]
            )
        )
        if not is_head:
            self.send(h11.Data(body))

    def next_cycle(self) -> bool:
        if is_open := self.http.our_state is self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return is_open


# SOCKS5, as RFC 1928 has it. Only CONNECT is served, so no UDP gets out.

SOCKS_VERSION = b"\5"
_NO_AUTHENTICATION, _CONNECT = 0, 1
_SOCKS_CODES = {200: 0, 403: 2, 502: 4, 405: 7}


def read_socks(read: Callable[[int], bytes], write: Callable[[bytes], object]) -> Place:
    """`read` gives just so many bytes, or fewer at the end."""

    def take(count: int) -> bytes:
        if len(taken := read(count) if count else b"") < count:
            raise malformed("it ends early")
        return taken

    if _NO_AUTHENTICATION not in take(take(2)[1]):
        write(SOCKS_VERSION + b"\xff")
        raise malformed("it insists on logging in")
    write(SOCKS_VERSION + b"\0")
    version, command, _, kind = take(4)
    if version != SOCKS_VERSION[0] or kind not in (1, 3, 4):
        raise malformed("it is not SOCKS5")
    if kind == 3:
        host = take(take(1)[0]).decode("latin-1")
    else:
        host = str(ipaddress.ip_address(take(4 if kind == 1 else 16)))
    port = int.from_bytes(take(2))
    if command != _CONNECT:
        raise Refusal(405, "Gateseal's proxy only opens TCP connections.")
    return Place.of(host, port)


def socks_reply(status: int) -> bytes:
    return SOCKS_VERSION + bytes([_SOCKS_CODES.get(status, 1), 0, 1]) + bytes(6)
