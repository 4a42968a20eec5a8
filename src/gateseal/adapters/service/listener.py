"""A private Unix socket, with a thread for each client so that a held call delays no other."""

import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue

from gateseal.errors import HomeError
from gateseal.gate import wire

_TICK_SECONDS = 2
_CLIENT_SECONDS = 10
_PROBE_SECONDS = 2
_MOST_CLIENTS = 256

Fields = tuple[bytes, ...]


class Peer:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._gone = False
        self.until_answered = ExitStack()

    @property
    def process(self) -> int | None:
        """The client's process id, where the system tells it."""
        if sys.platform != "linux":
            return None
        credentials = self._connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int.from_bytes(credentials[:4], sys.byteorder) or None

    def is_present(self) -> bool:
        """Asked afresh each time, since an approval is about to be spent on the answer."""
        if not self._gone:
            try:
                self._connection.settimeout(_PROBE_SECONDS)
                self._connection.sendall(wire.PROBE)
                self._gone = self._connection.recv(1) != wire.PRESENT
            except OSError:
                self._gone = True
        return not self._gone

    def tell_waiting(self, ticket: str) -> None:
        with suppress(OSError):
            self._connection.sendall(wire.WAITING + ticket.encode())


_Handler = Callable[[bytes, bytes, Peer], Fields | None]


class Listener:
    def __init__(self, path: Path, handle: _Handler) -> None:
        self.path = path
        self.last_active = time.monotonic()
        self._handle = handle
        self._clients: set[socket.socket] = set()
        self._arrivals: SimpleQueue[socket.socket | None] = SimpleQueue()
        self._idle_threads = threading.Semaphore(0)
        self._stopped = False
        self._socket = socket.socket(socket.AF_UNIX)
        path.unlink(missing_ok=True)
        with wire.socket_name(path) as name:
            self._socket.bind(name)
        path.chmod(0o600)
        self._inode = path.stat().st_ino
        self._socket.listen(_MOST_CLIENTS)
        self._socket.settimeout(_TICK_SECONDS)

    @property
    def busy(self) -> bool:
        return bool(self._clients)

    def run(self, wanted: Callable[[], bool]) -> None:
        with self._socket:
            while not self._stopped:
                try:
                    connection, _ = self._socket.accept()
                except OSError:
                    # Not `|=`, which would undo a `stop` that comes while this is worked out.
                    if not (self._is_reachable() and wanted()):
                        self._stopped = True
                    continue
                if self._stopped or len(self._clients) >= _MOST_CLIENTS:
                    connection.close()
                    continue
                self._clients.add(connection)
                self._arrivals.put(connection)
                if not self._idle_threads.acquire(blocking=False):
                    threading.Thread(target=self._work, daemon=True).start()
        self._arrivals.put(None)
        if self._is_reachable():
            self.path.unlink()

    def stop(self) -> None:
        self._stopped = True
        with (
            suppress(OSError),
            socket.socket(socket.AF_UNIX) as waker,
            wire.socket_name(self.path) as name,
        ):
            waker.settimeout(_PROBE_SECONDS)
            waker.connect(name)

    def drop_clients(self) -> None:
        """A hook that is cut off goes on in its own process, and a wait here ends unspent."""
        for connection in list(self._clients):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        deadline = time.monotonic() + _CLIENT_SECONDS
        while self._clients and time.monotonic() < deadline:
            time.sleep(0.01)

    def _work(self) -> None:
        """A thread is used again, since starting one costs as much as judging a call."""
        while connection := self._arrivals.get():
            self._serve(connection)
            self._idle_threads.release()
        self._arrivals.put(None)  # for the next thread

    def _serve(self, connection: socket.socket) -> None:
        peer = Peer(connection)
        try:
            # Whatever goes wrong, the client gets no reply, and no reply allows nothing.
            with suppress(OSError, ValueError, HomeError), peer.until_answered, connection:
                connection.settimeout(_CLIENT_SECONDS)
                verb, _, body = wire.read_frame(connection).partition(b"\0")
                if (reply := self._handle(verb, body, peer)) is not None:
                    connection.sendall(wire.REPLY + wire.frame(*reply))
        finally:
            self._clients.discard(connection)
            self.last_active = time.monotonic()

    def _is_reachable(self) -> bool:
        try:
            return self.path.stat().st_ino == self._inode
        except OSError:
            return False
