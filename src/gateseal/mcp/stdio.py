"""Serving one client on standard input and output."""

import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from gateseal.errors import InputError
from gateseal.files import KB
from gateseal.mcp import diagnostics
from gateseal.mcp.calls import Calls
from gateseal.mcp.framing import LineWriter, TooLong, read_line
from gateseal.mcp.messages import (
    MAX_CLIENT_BYTES,
    Message,
    Payload,
    read_leniently,
    read_strictly,
)
from gateseal.mcp.relay import Relay, too_long
from gateseal.mcp.transport import Connect, Deliver, Delivery
from gateseal.processes import heeded

_LAST_SILENCE_SECONDS = 10
_LAST_ERRORS_SECONDS = 2
_CLOSING_SECONDS = 10
_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def serve_stdio(calls: Calls, connect: Connect) -> bool:
    """Relay until either side ends. False if it was the server that ended first."""
    # Not sys.stdin, whose lock a reader would still hold when the interpreter shuts down.
    input = open(0, "rb", buffering=64 * KB, closefd=False)  # noqa: SIM115
    client = Client(calls, connect, input, 1)
    server_ended = False
    try:
        with suppress(KeyboardInterrupt):
            for number in heeded(*_STOPPING):
                signal.signal(number, signal.default_int_handler)
            server_ended = client.serve()
    finally:
        for number in _STOPPING:
            signal.signal(number, signal.SIG_IGN)
        client.close()
        diagnostics.flush()
    return not server_ended


def take_line(
    relay: Relay, line: bytes | TooLong, deliver: Deliver, step_aside: Callable[[], None]
) -> None:
    if isinstance(line, TooLong):
        unread = Payload(b"", (Message({"id": line.id, "method": "unknown"}),))
        relay.refuse(unread, too_long(), deliver)
        return
    try:
        payload = read_strictly(line)
    except InputError as fault:
        relay.refuse(read_leniently(line), fault, deliver)
        return
    if relay.accept(payload, deliver):
        relay.carry(payload, step_aside)


def _is_closed(input: IO[bytes]) -> bool:
    """True even while some of what was written is still to be read."""
    poller = select.poll()
    poller.register(input, select.POLLIN)
    return any(events & select.POLLHUP for _, events in poller.poll(0))


class Client:
    def __init__(self, calls: Calls, connect: Connect, input: IO[bytes], output: int) -> None:
        self._calls, self._input = calls, input
        self.output = LineWriter(output)
        self._left = threading.Event()
        self._last_step = time.monotonic()
        self._reader: threading.Thread | None = None
        self.relay = Relay(calls, connect, self._deliver)

    def serve(self) -> bool:
        self._start_reader()
        while not self._left.wait(0.25):
            if self.relay.router.gone.is_set():
                diagnostics.complain(self.relay.router.why_gone)
                # What is on its way still gets an error. Then the host sees a server that ended.
                self._left.wait(_LAST_ERRORS_SECONDS)
                return True
            # The reader may never see the end, if it is writing to a server that is stuck.
            if _is_closed(self._input):
                break
        self._await_last_replies()
        if server_ended := self.relay.router.gone.is_set():
            diagnostics.complain(self.relay.router.why_gone)
        return server_ended

    def close(self) -> None:
        # A client that has stopped reading must not be able to keep the proxy from ending.
        closing = threading.Thread(target=self.relay.close, daemon=True)
        closing.start()
        closing.join(_CLOSING_SECONDS)
        self._calls.close()

    def _await_last_replies(self) -> None:
        """A client that writes its requests and closes the pipe still expects the replies."""
        self._last_step = time.monotonic()
        while self._is_owed_replies():
            if self.relay.open.is_judging:
                self._last_step = time.monotonic()
            elif time.monotonic() - self._last_step > _LAST_SILENCE_SECONDS:
                diagnostics.complain(
                    f"The client has left, and no reply came for {_LAST_SILENCE_SECONDS} s. "
                    "To wait longer, keep the input open."
                )
                return
            self._withdraw_held()
            time.sleep(0.02)

    def _is_owed_replies(self) -> bool:
        return not self._left.is_set() or self.relay.open.has_work_left

    def _withdraw_held(self) -> None:
        for exchange in self.relay.open:
            if exchange.ticket:
                self.relay.withdraw(exchange)

    def _deliver(self, delivery: Delivery) -> None:
        if delivery.data and not self.output.write(delivery.data):
            self._left.set()
        if delivery.settles:
            self._last_step = time.monotonic()

    def _start_reader(self) -> None:
        self._reader = threading.Thread(target=self._read, name="gateseal-client", daemon=True)
        self._reader.start()

    def _step_aside(self) -> None:
        if self._reader is threading.current_thread():
            self._start_reader()

    def _next_line(self) -> bytes | TooLong | None:
        try:
            return read_line(self._input, MAX_CLIENT_BYTES)
        except (ConnectionError, ValueError):  # a socket was reset, or closed by another thread
            return None

    def _read(self) -> None:
        me = threading.current_thread()
        try:
            while self._reader is me and (line := self._next_line()):
                self._last_step = time.monotonic()
                take_line(self.relay, line, self._deliver, self._step_aside)
        finally:
            if self._reader is me:
                self._withdraw_held()
                self._left.set()
