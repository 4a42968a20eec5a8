"""Running an engine to its end, in a process group of its own."""

import os
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from gateseal.errors import GatesealError
from gateseal.processes import heeded
from gateseal.sandbox import starter
from gateseal.sandbox.streams import Streams

GRACE_SECONDS = 5
"""Between asking a process group to end, and killing it."""

_TICK_SECONDS = 0.05
_START_SECONDS = 60
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_OTHERS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGTSTP)


class NotStarted(GatesealError):
    """The engine is known not to have run."""


class Confinement(Struct, frozen=True):
    command: Sequence[str] = ()
    """What goes in front of the engine's command."""
    wall: str = "none"
    """For the starter: `none`, `mounts`, or the sockets to close too, `abstract` or `named`."""
    descriptors: Sequence[int] = ()
    """Those that `command` names."""
    complete: Callable[[int], None] | None = None
    """Given a process in the sandbox, once that is built and before the engine starts."""


class Ending(Struct, frozen=True):
    status: int
    """Negative for the signal that killed it."""
    timed_out: bool
    stopped_by: int | None
    """The signal that the launcher was asked to end with, and passed on."""
    output: Mapping[str, Any]


def python_running(script: Path) -> list[str]:
    return [os.path.realpath(sys.executable), "-I", "-S", os.path.realpath(script)]


def run_engine(
    program: str,
    argv: Sequence[str],
    environment: Mapping[str, str],
    confinement: Confinement,
    timeout: float | None,
) -> Ending:
    with _collecting_signals() as signals, Streams(isolated=bool(confinement.command)) as streams:
        engine = _Engine(streams, signals)
        try:
            engine.start(program, argv, environment, confinement)
            return engine.wait(timeout)
        except BaseException:
            engine.kill()
            raise


@contextmanager
def _collecting_signals() -> Iterator[list[int]]:
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in heeded(*_ENDING, *_OTHERS)
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Engine:
    def __init__(self, streams: Streams, signals: list[int]) -> None:
        self._streams, self._signals = streams, signals
        self._process: subprocess.Popen[bytes] | None = None
        self._group: int | None = None
        self._stopped_by: int | None = None

    def start(
        self,
        program: str,
        argv: Sequence[str],
        environment: Mapping[str, str],
        confinement: Confinement,
    ) -> None:
        ours, theirs = socket.socketpair()
        if confinement.command and sys.platform == "linux":
            # The kernel then says who wrote, which finds the engine inside its PID namespace.
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        wall = confinement.wall + ("+terminal" if self._streams.terminal else "")
        python = python_running(Path(starter.__file__))
        options = [str(theirs.fileno()), wall, environment.get("LC_CTYPE", "")]
        stdin, stdout, stderr = self._streams.for_engine
        with ours:
            try:
                self._process = subprocess.Popen(
                    [*confinement.command, *python, *options, program, *argv],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    env=environment,
                    pass_fds=[theirs.fileno(), *confinement.descriptors],
                    start_new_session=True,
                )
            except OSError as error:
                raise NotStarted(f"Cannot start {program}: {error.strerror}.") from None
            finally:
                theirs.close()
                for descriptor in {stdin, stdout, stderr}:
                    os.close(descriptor)
            ours.settimeout(_START_SECONDS)
            report, senders, _, _ = ours.recvmsg(1, socket.CMSG_SPACE(12))
            pid = struct.unpack_from("i", senders[0][2])[0] if senders else self._process.pid
            if report == b".":
                if confinement.complete:
                    confinement.complete(pid)
                ours.sendall(b".")
            while piece := ours.recv(4096):
                report += piece
        if report != b".":
            self._streams.drained()
            cause = report.removeprefix(b".").decode() or "its sandbox could not be built"
            raise NotStarted(f"Cannot start {program}: {cause}.")
        self._group = pid

    def wait(self, timeout: float | None) -> Ending:
        timed_out = not self._ends_within(float("inf") if timeout is None else timeout)
        if timed_out:
            self._send(signal.SIGTERM)
            self._send(signal.SIGCONT)
            self._ends_within(GRACE_SECONDS)
            self.kill()
        status = self._process.wait() if self._process else 0
        self._group = None  # the number may now be given to another process
        deadline = time.monotonic() + GRACE_SECONDS
        while not self._streams.drained():
            self._pass_signals()
            if (timed_out or self._stopped_by) and time.monotonic() > deadline:
                break
        return Ending(status, timed_out, self._stopped_by, self._streams.digests())

    def kill(self) -> None:
        self._send(signal.SIGKILL)
        if self._process:
            self._process.kill()
            self._process.wait()

    def _ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._process and time.monotonic() < deadline:
            self._pass_signals()
            if self._streams.terminal:
                self._streams.terminal.follow()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_TICK_SECONDS)
                return True
        return False

    def _pass_signals(self) -> None:
        terminal = self._streams.terminal
        while self._signals:
            number = self._signals.pop(0)
            if number == signal.SIGTSTP:
                self._suspend()
            elif number == signal.SIGWINCH and terminal:
                terminal.resize()
            else:
                self._send(number)
                self._stopped_by = number if number in _ENDING else self._stopped_by

    def _suspend(self) -> None:
        # A group in a session of its own ignores SIGTSTP.
        self._send(signal.SIGSTOP)
        if self._streams.terminal:
            self._streams.terminal.restore()
        os.kill(os.getpid(), signal.SIGSTOP)
        self._signals.append(signal.SIGWINCH)
        self._send(signal.SIGCONT)

    def _send(self, number: int) -> None:
        if self._group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, number)
