"""The proxy's life: listening on the sandbox's loopback for one cycle, and sealing the totals."""

import resource
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from gateseal.sandbox.boundary import CannotIsolate
from gateseal.sandbox.network.admission import Admission
from gateseal.sandbox.network.outbound import Outbound
from gateseal.sandbox.network.plan import AUTHORITIES_FILE, NODE_FILE, PROXY_PORT, NetworkPlan
from gateseal.sandbox.network.protocols import Place
from gateseal.sandbox.network.proxy import Proxy, relay
from gateseal.sandbox.process import GRACE_SECONDS, python_running

MOST_CONNECTIONS = 1024
"""At once. Any more wait until one has ended."""

_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


@contextmanager
def serving_network(
    plan: NetworkPlan, admission: Admission, project: str, folder: Path
) -> Iterator[Callable[[int], None]]:
    """Gives the function that opens the proxy to a sandbox. That is shown `folder`."""
    tls = None
    shutil.copy(Path(__file__).with_name(NODE_FILE), folder)
    if plan.certified_hosts:
        from gateseal.sandbox.network.authority import certify

        authority, tls = certify(plan.certified_hosts)
        trusted = dict.fromkeys(plan.trusted_authorities())
        (folder / AUTHORITIES_FILE).write_bytes(b"\n".join([*trusted, authority]))
    outbound = Outbound(admission, plan.company, plan.authority_files)
    with ExitStack() as stack:
        stack.callback(admission.seal_totals)
        yield _Server(Proxy(plan, admission, outbound, tls, project), stack).open_to


class _Server:
    def __init__(self, proxy: Proxy, stack: ExitStack) -> None:
        self._proxy, self._stack = proxy, stack
        self._threads: set[threading.Thread] = set()
        self._room = threading.Semaphore(MOST_CONNECTIONS)
        self._asking = threading.Lock()
        self._listeners: list[socket.socket] = []
        stack.callback(self._close)

    def open_to(self, pid: int) -> None:
        # The engine has been started by now, so it keeps the limit that it was given.
        usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = max(usual, min(most, 4 * MOST_CONNECTIONS))
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
        self._start_maker(pid)
        proxy, plan = self._proxy, self._proxy.plan
        try:
            self._listen(self._socket_inside, PROXY_PORT, proxy.serve)
            for port in plan.brought_in:
                leading_out = partial(proxy.serve, place=Place("localhost", port))
                self._listen(self._socket_inside, port, leading_out)
        except OSError as error:
            raise CannotIsolate(f"Cannot start the sandbox's proxy: {error.strerror}.") from None
        for port in set(plan.settings.ports_out):
            try:
                self._listen(socket.socket, port, partial(self._lead_in, port))
            except OSError as error:
                raise CannotIsolate(
                    f"Cannot show port {port}: {error.strerror}. Change isolate.ports_out."
                ) from None

    def _start_maker(self, pid: int) -> None:
        self._maker, theirs = socket.socketpair()
        with theirs:
            command = [*python_running(Path(__file__).with_name("sockets.py")), str(pid)]
            process = subprocess.Popen(
                command, stdin=theirs.fileno(), env={}, start_new_session=True
            )
        self._stack.callback(process.wait)
        self._stack.enter_context(self._maker)

    def _socket_inside(self, family: socket.AddressFamily) -> socket.socket:
        with self._asking:
            self._maker.sendall(bytes([family]))
            _, descriptors, _, _ = socket.recv_fds(self._maker, 1, 1)
        if not descriptors:
            raise OSError(0, "its network cannot be joined")
        made = socket.socket(fileno=descriptors[0])
        made.set_inheritable(False)
        return made

    def _listen(
        self,
        make: Callable[[socket.AddressFamily], socket.socket],
        port: int,
        serve: Callable[[socket.socket], None],
    ) -> None:
        for family, address in _LOOPBACK.items():
            try:
                self._listeners.append(listener := make(family))
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                listener.bind((address, port))
                listener.listen(MOST_CONNECTIONS)
            except OSError:
                if family == socket.AF_INET:  # A machine need not have IPv6.
                    raise
            else:
                self._start(partial(self._accept, listener, serve))

    def _accept(self, listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        def serve_one(stream: socket.socket) -> None:
            try:
                serve(stream)
            finally:
                self._room.release()

        while self._listeners:
            try:
                stream, _ = listener.accept()
            except OSError:
                time.sleep(0.01)  # The run has ended, or there is no descriptor to spare.
                continue
            self._room.acquire()
            self._start(partial(serve_one, stream))

    def _lead_in(self, port: int, stream: socket.socket) -> None:
        with ExitStack() as stack, suppress(OSError):
            self._proxy.watch(stream, stack)
            for family, address in _LOOPBACK.items():
                inside = self._proxy.watch(self._socket_inside(family), stack)
                if inside.connect_ex((address, port)) == 0:
                    relay(stream, inside)
                    return

    def _start(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            finally:
                self._threads.discard(thread)

        self._threads.add(thread := threading.Thread(target=run, daemon=True))
        thread.start()

    def _close(self) -> None:
        listeners, self._listeners = self._listeners, []
        for listener in listeners:
            with listener, suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
        self._proxy.close()
        deadline = time.monotonic() + GRACE_SECONDS
        while self._threads and time.monotonic() < deadline:
            time.sleep(0.002)
