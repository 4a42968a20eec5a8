"""The network proxy's parsers refuse an input, or find in it what other readers would."""

import hashlib
import io
import re
import zlib
from contextlib import suppress
from urllib.parse import urlsplit

import h11

from gateseal.sandbox.network.protocols import Place, Refusal, Request, read_socks
from gateseal.sandbox.network.pushes import Push, is_push

OLD = b"1" * 40
COMMIT = b"tree %b\nparent %b\n\nA message\n" % (b"2" * 40, OLD)


def seeds():
    yield b"hGET http://Example.com.:80/a%2Fb?c HTTP/1.1\r\nHost: b\r\nConnection: close\r\n\r\n"
    yield b"hPOST https://[::ffff:1.2.3.4]/git-receive-pack HTTP/1.0\r\nContent-Length: 0\r\n\r\n"
    yield b"s\5\2\0\2\5\1\0\3\x0bexample.com\1\xbb"
    yield b"s\5\1\0\5\1\0\4" + bytes(15) + b"\1\0\x50"
    new = hashlib.sha1(b"commit %d\0%b" % (len(COMMIT), COMMIT)).hexdigest().encode()
    command = b"%b %b refs/heads/a\0 side-band-64k" % (OLD, new)
    whole = b"\x91\6" + zlib.compress(COMMIT)
    delta = bytes([0x66, len(whole)]) + zlib.compress(b"\x61\x12\x90\x10\2hi")
    yield b"p%04x%b0000PACK\0\0\0\2\0\0\0\2%b%b" % (len(command) + 4, command, whole, delta)


def feed(data):
    with suppress(Refusal, h11.RemoteProtocolError):
        [_http, _socks, _push][b"hsp".find(data[:1])](data[1:])


def _http(data):
    connection = h11.Connection(h11.SERVER)
    connection.receive_data(data)
    if not isinstance(head := connection.next_event(), h11.Request):
        return
    request = Request.read(head, None)
    _check(place := request.origin.place)
    url = urlsplit(str(request.origin))
    assert (url.hostname, url.port or place.port) == place
    assert request.target.startswith("/") and ".." not in request.path.split("/")
    assert is_push(request) or b"/git-receive-pack" not in head.target.partition(b"?")[0]


def _socks(data):
    _check(read_socks(io.BytesIO(data).read, lambda _: None))


def _check(place):
    assert re.fullmatch(r"[a-z0-9_.:-]+", place.host) and Place.parse(str(place)) == place


def _push(data):
    push = Push.parse(data)
    for update in push.updates(None):
        # Only the one commit leads back, and damage cannot make another.
        if update.keeps_history and update.old not in (None, update.new):
            assert update.old == OLD.decode() and update.ref.startswith("refs/")
    assert push.refused("No", "No").endswith(b"0000")
