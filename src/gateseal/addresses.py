"""Which network addresses are private, and which a secret may be sent to."""

import functools
import ipaddress
import re

from gateseal.errors import InputError
from gateseal.patterns import lazy_pattern

USUAL_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21, "ssh": 22, "git": 9418}

_LONGEST_ADDRESS = 500
# Narrower than a URL may be, so that no HTTP library can find another host in it than this does.
_PLAIN_URL = lazy_pattern(
    r"(https?)://([\w.-]+|\[[0-9a-f:.]+\])(?::([1-9]\d{0,4}))?(/[\w.~/-]*)?",
    re.ASCII | re.IGNORECASE,
)

# Not `ipaddress`'s own list, which differs between Pythons, and has ranges that VPNs hand out for
# public hosts. 168.63.129.16 is where Azure's machines reach their host.
_PRIVATE = (
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 "
    "192.0.0.0/24 192.168.0.0/16 224.0.0.0/3 ::/96 64:ff9b:1::/48 fc00::/7 fe80::/9 ff00::/8"
)
_NAT64 = b"\x00\x64\xff\x9b" + bytes(8)


def is_private(host: str) -> bool:
    """Whether it is this machine or a network around it, as far as can be told without DNS."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    if isinstance(address, ipaddress.IPv6Address):
        translated = address.packed.startswith(_NAT64) and ipaddress.ip_address(address.packed[12:])
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return any(address in network for network in _private_networks())


@functools.cache
def _private_networks() -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    return [ipaddress.ip_network(each) for each in _PRIVATE.split()]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def plain_remote(url: str) -> str:
    """A git remote's address: the same for SSH and HTTPS, and with no login."""
    return re.sub(r"^(\w+://)?([^/@]*@)?|(\.git)?/?$", "", url).replace(":", "/")


def parse_address(text: str, what: str) -> str:
    """A server's base URL in one spelling, if nobody on the way can read what is sent to it."""
    if len(text) <= _LONGEST_ADDRESS and (parts := _PLAIN_URL.fullmatch(text)):
        scheme, host, path = parts[1].lower(), parts[2].lower(), (parts[4] or "").rstrip("/")
        port = int(parts[3] or USUAL_PORTS[scheme])
        if port < 2**16 and (scheme == "https" or is_loopback(host.strip("[]"))):
            server = host if port == USUAL_PORTS[scheme] else f"{host}:{port}"
            return f"{scheme}://{server}{path}"
    # It is not quoted, since it may hold a password.
    raise InputError(
        f"{what} has to start with https://, or with http:// for this machine alone, "
        "and hold no user name, query or fragment."
    )
