"""Opening an admitted connection: to the very address that was checked, or by a company's proxy."""

import base64
import socket
import ssl
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import h11

from gateseal.addresses import is_loopback, is_private
from gateseal.effects.connections import Connection
from gateseal.sandbox.boundary import CannotIsolate
from gateseal.sandbox.network.admission import Admission, Present
from gateseal.sandbox.network.protocols import Channel, Headers, Place, Refusal

_CONNECT_SECONDS, _SECONDS_IF_THERE_ARE_MORE = 30, 5


def resolve(host: str) -> list[str]:
    if host == "localhost":
        return ["127.0.0.1", "::1"]
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(each[4][0]) for each in found))


class CompanyProxy(NamedTuple):
    place: Place
    login: Headers


class Company:
    """The proxies that the launcher's own environment names."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        def given(name: str) -> str:
            return environment.get(name) or environment.get(name.upper(), "")

        self._exempt = {"no": given("no_proxy")}
        self._proxies = {
            scheme: _company_proxy(address)
            for scheme in ("http", "https")
            if (address := given(f"{scheme}_proxy") or given("all_proxy"))
        }

    def proxy_for(self, place: Place, scheme: str) -> CompanyProxy | None:
        if is_loopback(place.host) or proxy_bypass_environment(str(place), self._exempt):
            return None
        return self._proxies.get(scheme)


def _company_proxy(address: str) -> CompanyProxy:
    with suppress(ValueError, Refusal):
        url = urlsplit(address if "://" in address else f"http://{address}")
        if url.scheme == "http" and url.hostname:
            login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode())
            headers = [(b"Proxy-Authorization", b"Basic " + login)] if url.username else []
            Place.of(*(place := Place(url.hostname, url.port or 80)))  # refuses what is no name
            return CompanyProxy(place, headers)
    # It is not quoted, since it may hold a password.
    raise CannotIsolate(
        "Gateseal can pass connections on only to a proxy whose address starts with http:// "
        "and names a host. Change HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, "
        'or set isolate.network = "shared".'
    )


class Outbound:
    def __init__(
        self,
        admission: Admission,
        company: Company,
        authorities: Sequence[str] = (),
        resolver: Callable[[str], list[str]] = resolve,
        connector: Callable[[tuple[str, int], float], socket.socket] = socket.create_connection,
    ) -> None:
        """`authorities` are files of certificates that the user trusts, besides the system's."""
        self.company = company
        self._admission, self._authorities = admission, authorities
        self._resolve, self._connect = resolver, connector

    def open(self, asked: Connection, present: Present, scheme: str | None = None) -> socket.socket:
        """Only for what has been released, since even looking a name up carries data out.

        Without a `scheme` it is a tunnel. With `http`, it may lead to the company's proxy itself.
        """
        place = Place(asked.host, asked.port)
        try:
            if proxy := self.company.proxy_for(place, scheme or "https"):
                stream = self._connect(proxy.place, _CONNECT_SECONDS)
            else:
                stream = self._directly(asked, present)
            with ExitStack() as if_it_fails:
                if_it_fails.callback(stream.close)
                if proxy and scheme != "http":
                    _ask_for_tunnel(stream, place, proxy.login)
                if scheme == "https":
                    stream = self._verifying.wrap_socket(stream, server_hostname=place.host)
                if_it_fails.pop_all()
        except (OSError, h11.ProtocolError) as error:
            cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None)
            raise Refusal(502, f"Gateseal could not reach {place}: {cause or error}.") from None
        stream.settimeout(None)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._admission.count(place, connections=1)
        return stream

    def _directly(self, asked: Connection, present: Present) -> socket.socket:
        addresses = self._resolve(asked.host)
        if asked.named_by or is_private(asked.host):  # The gate has judged it as what it is.
            return self._first_of(addresses, asked.port)
        if public := [each for each in addresses if not is_private(each)]:
            return self._first_of(public, asked.port)
        # Whoever runs a name's DNS can point it anywhere, so the address is judged by itself.
        private = [
            Connection(f"CONNECT {Place(each, asked.port)}, for {asked.host}", each, asked.port)
            for each in addresses
        ]
        chosen = next(filter(self._admission.would_allow, private), private[0])
        with self._admission.released(chosen, present):
            return self._first_of([chosen.host], asked.port)

    def _first_of(self, addresses: list[str], port: int) -> socket.socket:
        for address in addresses[:-1]:
            with suppress(OSError):
                return self._connect((address, port), _SECONDS_IF_THERE_ARE_MORE)
        return self._connect((addresses[-1], port), _CONNECT_SECONDS)

    @cached_property
    def _verifying(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        for file in self._authorities:
            with suppress(OSError):  # A program that was given this file would not use it either.
                context.load_verify_locations(file)
        return context


def _ask_for_tunnel(stream: socket.socket, place: Place, login: Headers) -> None:
    channel = Channel(stream, h11.CLIENT)
    headers = [(b"Host", str(place).encode()), *login]
    channel.send(h11.Request(method="CONNECT", target=str(place), headers=headers))
    channel.send(h11.EndOfMessage())
    # A byte at a time, since what follows the reply is the server's own.
    while (reply := channel.http.next_event()) is h11.NEED_DATA:
        channel.http.receive_data(stream.recv(1))
    if (status := getattr(reply, "status_code", 0)) // 100 != 2:
        raise OSError(f"the proxy of this network answered {status}")
