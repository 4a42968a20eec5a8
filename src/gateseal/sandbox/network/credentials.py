"""Swapping a stand-in for its secret on the way out, and back again on the way in."""

import base64
import binascii
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote

from msgspec import Struct

from gateseal.sandbox.network.protocols import PIECE, Headers, Origin, Refusal, Request

# Some programs tell what kind of token they have by how it starts.
_KIND = re.compile(r"sk-ant-[a-z]{3,5}\d\d-|sk-|gh[pousr]_|github_pat_|glpat-|npm_|pypi-|")
# A server may publish what it finds in any other header, in the address or in the body.
_FOR_LOGGING_IN = re.compile(rb"auth|token|key|secret", re.IGNORECASE)
_SHORTEST_SECRET = 8
"""Anything shorter is a word such as `none`, which ordinary text has too."""


class Credential(Struct, frozen=True):
    variable: str
    secret: str
    urls: tuple[tuple[Origin, str], ...]
    """Each origin that it may be sent to, with the path that a request has to be under."""

    def __repr__(self) -> str:
        return f"<Credential {self.variable}>"

    @property
    def stand_in(self) -> str:
        """It is of no use outside, so it can be the same in every run."""
        kind = found[0] if (found := _KIND.match(self.secret)) else ""
        return f"{kind}gateseal_{self.variable}_stand_in"

    def is_in(self, text: str) -> bool:
        """A short one may be a word such as `lm-studio`, and happen to be in PATH."""
        if len(self.secret) < 2 * _SHORTEST_SECRET:
            return len(self.secret) >= _SHORTEST_SECRET and self.secret == text
        return self.secret in text

    def is_for(self, request: Request) -> bool:
        return any(
            origin == request.origin and f"{request.path}/".startswith(f"{path.rstrip('/')}/")
            for origin, path in self.urls
        )


def with_secrets(request: Request, credentials: Sequence[Credential]) -> Headers:
    headers = request.headers
    for credential in credentials:
        if credential.is_for(request):
            pair = credential.stand_in.encode(), credential.secret.encode()
            headers = [
                (name, _swapped(value, *pair) if _FOR_LOGGING_IN.search(name) else value)
                for name, value in headers
            ]
    return headers


def _swapped(value: bytes, stand_in: bytes, secret: bytes) -> bytes:
    scheme, _, login = value.partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(binascii.Error):
            plain = base64.b64decode(login.strip(), validate=True)
            return b"Basic " + base64.b64encode(plain.replace(stand_in, secret))
    return value.replace(stand_in, secret)


class Scrubber:
    """Takes the secrets out of what a server sends back, in the spellings that an echo has."""

    def __init__(self, credentials: Sequence[Credential]) -> None:
        pairs = {
            spelling: each.stand_in.encode()
            for each in credentials
            if len(each.secret) >= _SHORTEST_SECRET
            for spelling in _spellings(each.secret)
        }
        self._pairs = sorted(pairs.items(), key=lambda pair: -len(pair[0]))

    def text(self, data: bytes) -> bytes:
        for spelling, stand_in in self._pairs:
            data = data.replace(spelling, stand_in)
        return data

    def stream(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Only what could be the start of a secret is kept back, so events are not delayed."""
        kept = b""
        for piece in pieces:
            data = self.text(kept + piece)
            sure = min((_start_at_end(data, each) for each, _ in self._pairs), default=len(data))
            kept = data[sure:]
            yield data[:sure]
        yield kept


def _start_at_end(data: bytes, secret: bytes) -> int:
    """Where the data ends in a start of the secret, or else its length."""
    at = data.find(secret[:1], max(len(data) - len(secret) + 1, 0))
    while at >= 0 and not secret.startswith(data[at:]):
        at = data.find(secret[:1], at + 1)
    return len(data) if at < 0 else at


def _spellings(secret: str) -> Iterator[bytes]:
    plain = secret.encode()
    in_json = re.sub(rb'["\\]', rb"\\\g<0>", plain)
    yield from (plain, in_json, in_json.replace(b"/", b"\\/"))
    yield from (quote(plain, safe=safe).encode() for safe in ("", "/"))
    # In base64 it reads differently by where it starts, and shares its ends with its neighbours.
    for before in range(3):
        whole = (before + len(plain)) * 4 // 3
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(before) + plain)[(0, 2, 3)[before] : whole]


def decoded(pieces: Iterable[bytes], encoding: bytes) -> Iterable[bytes]:
    """A server is asked not to compress, since a secret has to be seen to be taken out."""
    if encoding in (b"", b"identity"):
        return pieces
    if encoding not in (b"gzip", b"x-gzip", b"deflate"):
        raise Refusal(502, "Gateseal cannot check this reply for secrets: it is compressed.")
    return _inflated(pieces)


def _inflated(pieces: Iterable[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with either kind of header
    for piece in pieces:
        while piece:
            if inflater.eof:
                inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
            yield inflater.decompress(piece, PIECE)
            piece = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    yield inflater.flush()
