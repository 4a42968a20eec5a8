"""A signed-in server, for an isolated run. Its tokens have to stay outside the sandbox.

So the whole proxy runs in the launcher, behind a socket, and the one that the host starts inside
only carries bytes. Whoever speaks to that socket is a client like any other, and is judged.
"""

import functools
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gateseal.errors import GatesealError, HomeError
from gateseal.files import KB
from gateseal.gate import Caller, Gatekeeper, wire
from gateseal.home import ISOLATED_FOLDER
from gateseal.mcp import diagnostics
from gateseal.mcp.accounts import Account, signed_in
from gateseal.mcp.calls import Calls
from gateseal.mcp.stdio import Client
from gateseal.mcp.transport import Connect

_MOST_CLIENTS = 32
_WAIT_DIGITS = 4
"""All that a client says before its messages: how many seconds a held call stays open."""


def socket_of(account: Account, folder: Path = ISOLATED_FOLDER) -> Path:
    return folder / f"mcp-{account.id}.sock"


def carry_outside(account: Account, wait: int) -> bool:
    """Inside the sandbox. False if it was the server that ended first."""
    connection, client_left = socket.socket(socket.AF_UNIX), threading.Event()
    try:
        connection.connect(str(socket_of(account)))
        connection.sendall(b"%0*d" % (_WAIT_DIGITS, wait))
    except OSError as error:
        raise HomeError(
            f"The gate of this isolated run cannot be reached ({error}). Start the run again."
        ) from None

    def send() -> None:
        with suppress(OSError):
            _copy(0, connection.fileno())
            client_left.set()
            connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=send, daemon=True).start()
    with suppress(OSError):
        _copy(connection.fileno(), 1)
    return client_left.is_set()


def _copy(source: int, target: int) -> None:
    while chunk := os.read(source, 64 * KB):
        while chunk:
            chunk = chunk[os.write(target, chunk) :]


@contextmanager
def serving_accounts(keeper: Gatekeeper, caller: Caller, folder: Path) -> Iterator[None]:
    """In the launcher: a socket for each signed-in server, in the folder that the run is shown."""
    with ExitStack() as stack:
        for account in signed_in(keeper.home.path):
            stack.callback(_Proxy(account, keeper, caller, socket_of(account, folder)).close)
        yield


class _Proxy:
    def __init__(self, account: Account, keeper: Gatekeeper, caller: Caller, path: Path) -> None:
        self._account, self._keeper, self._caller = account, keeper, caller
        self._clients: dict[socket.socket, threading.Thread] = {}
        self._socket = socket.socket(socket.AF_UNIX)
        with wire.socket_name(path) as name:
            self._socket.bind(name)
        self._socket.listen()
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def close(self) -> None:
        """Returns once every client's outcomes are sealed."""
        self._socket.shutdown(socket.SHUT_RDWR)
        self._accepting.join()
        self._socket.close()
        for connection, serving in self._clients.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            serving.join()

    @functools.cached_property
    def _connect(self) -> Connect:
        from gateseal.mcp.remote import Remote

        return Remote(self._account, {}).connect

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._socket.accept()
                if len(self._clients) >= _MOST_CLIENTS:
                    connection.close()
                    continue
                serving = threading.Thread(target=self._serve, args=(connection,), daemon=True)
                self._clients[connection] = serving
                serving.start()

    def _serve(self, connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError):
                if (wait := wire.read_exactly(connection, _WAIT_DIGITS)).isdigit():
                    self._relay(connection, int(wait))
        except GatesealError as fault:
            diagnostics.complain(f"The MCP server {self._account.name} is not served. {fault}")
        finally:
            del self._clients[connection]

    def _relay(self, connection: socket.socket, wait: int) -> None:
        calls = Calls(self._keeper, self._account.name, wait, self._caller)
        with open(connection.fileno(), "rb", buffering=64 * KB, closefd=False) as input:
            client = Client(calls, self._connect, input, os.dup(connection.fileno()))
            try:
                client.serve()
            finally:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
                client.close()
                client.output.close(1)
