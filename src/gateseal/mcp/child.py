"""A server that the proxy starts, and speaks to over stdio."""

import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress

from gateseal.errors import InputError
from gateseal.files import KB, describe_size
from gateseal.mcp import diagnostics
from gateseal.mcp.framing import LineWriter, TooLong, read_line
from gateseal.mcp.messages import MAX_SERVER_BYTES, Id, Payload
from gateseal.mcp.transport import Receiver

_GRACE_SECONDS = 1
_LAST_WORDS_SECONDS = 5

# Ends the server's process group when the proxy's end of a pipe closes, as it does even on
# SIGKILL. Linux's parent-death signal would reach `npx`, but not the server that it starts.
_WATCHDOG = """
read -r group || exit
read -r _
kill -s TERM -- "-$group" && sleep 1
kill -s KILL -- "-$group"
"""


class ChildServer:
    def __init__(self, command: Sequence[str], receiver: Receiver) -> None:
        self._receiver = receiver
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
            bufsize=0,
        )
        (its_input, to_it), (output, its_output), (errors, its_errors) = (
            os.pipe() for _ in range(3)
        )
        try:
            self._process = subprocess.Popen(
                command,
                stdin=its_input,
                stdout=its_output,
                stderr=its_errors,
                start_new_session=True,
            )
        except OSError as error:
            self._watchdog.communicate()
            for descriptor in (to_it, output, errors):
                os.close(descriptor)
            raise InputError(
                f"Cannot start the server {command[0]}: {error.strerror}. "
                "Check the command, and that it is on the PATH."
            ) from None
        finally:
            for descriptor in (its_input, its_output, its_errors):
                os.close(descriptor)
        if self._watchdog.stdin:
            self._watchdog.stdin.write(b"%d\n" % self._process.pid)
        self._input = LineWriter(to_it)
        self._exited = threading.Event()
        self._readers = [
            threading.Thread(target=self._read, args=(output,), daemon=True),
            threading.Thread(target=_drain, args=(errors,), daemon=True),
        ]
        self._mourner = threading.Thread(target=self._await_exit, daemon=True)
        for thread in (*self._readers, self._mourner):
            thread.start()

    def send(self, payload: Payload) -> None:
        if not self._input.write(payload.data):
            for request in payload.requests:
                if request.id is not None:
                    self._receiver.failed(request.id, "The server has stopped reading.", sent=False)
            self.close()  # most often it has died, and the client should hear how

    def cancel(self, request: Id, notice: Payload, *, stateless: bool) -> None:
        self.send(notice)

    def resume(self, request: Id) -> None:
        """A pipe never pauses."""

    def close(self) -> None:
        self._stop()
        self._mourner.join(3 * _GRACE_SECONDS)

    def _stop(self) -> None:
        """The specification's order: close its input, then SIGTERM, then SIGKILL."""
        self._input.close(_GRACE_SECONDS)
        for sent in (signal.SIGTERM, signal.SIGKILL):
            if not self._exited.wait(_GRACE_SECONDS):
                self._signal(sent)

    def _signal(self, sent: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, sent)

    def _read(self, descriptor: int) -> None:
        try:
            with open(descriptor, "rb", buffering=64 * KB) as stream:
                while (line := read_line(stream, MAX_SERVER_BYTES)) is not None:
                    if not isinstance(line, TooLong):
                        self._receiver.from_server(line)
                        continue
                    why = f"The server's message is over {describe_size(MAX_SERVER_BYTES)}."
                    diagnostics.complain(why)
                    if line.id is not None:
                        self._receiver.failed(line.id, why, sent=True)
        finally:
            self._stop()  # a server that can no longer be heard is of no use

    def _await_exit(self) -> None:
        code = self._process.wait()
        self._exited.set()
        self._signal(signal.SIGKILL)  # whatever it left behind
        self._watchdog.kill()
        self._watchdog.communicate()
        replies, errors = self._readers
        replies.join(_LAST_WORDS_SECONDS)  # a long reply may still be being read
        errors.join(_GRACE_SECONDS)
        ending = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
        self._receiver.server_gone(f"The MCP server {ending}.")


def _drain(descriptor: int) -> None:
    while chunk := os.read(descriptor, 64 * KB):
        diagnostics.pass_on(chunk)
    os.close(descriptor)
