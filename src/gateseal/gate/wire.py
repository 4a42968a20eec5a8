"""What crosses a gate's socket. The two hook clients spell this out themselves.

A request is one frame: a ten-digit length, then fields joined by NUL, of which the first is the
verb. The gate may then send `?` (are you still there?), which is answered with `y`, and `w` with
a ticket (the call has started to wait). It ends with `=` and one frame.
"""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from gateseal.action import MAX_ACTION_BYTES
from gateseal.files import MB

PROBE, PRESENT, WAITING, REPLY = b"?", b"y", b"w", b"="

_LENGTH_DIGITS = 10
_LARGEST_FRAME = MAX_ACTION_BYTES + 2 * MB
_LONGEST_SOCKET_NAME = 100


def frame(*fields: bytes) -> bytes:
    body = b"\0".join(fields)
    return b"%010d%s" % (len(body), body)


def read_frame(connection: socket.socket) -> bytes:
    digits = read_exactly(connection, _LENGTH_DIGITS)
    if not digits.isdigit() or int(digits) > _LARGEST_FRAME:
        raise ConnectionError("not a frame, or too large a one")
    return read_exactly(connection, int(digits))


def read_exactly(connection: socket.socket, size: int) -> bytes:
    pieces = []
    while size:
        if not (piece := connection.recv(min(size, MB))):
            raise ConnectionError("the other side has gone")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


@contextmanager
def socket_name(path: Path) -> Iterator[str]:
    """A name for this path that fits in a socket address, however long the path is."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_NAME:
        yield str(path)
    elif sys.platform == "linux":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{folder}/{path.name}"
        finally:
            os.close(folder)
    else:
        with chdir(path.parent):
            yield path.name
