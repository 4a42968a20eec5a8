"""Running an engine to its end, in a process group of its own.

Its input and output are passed along as they come, and hashed on the way.
"""

import fcntl
import hashlib
import os
import select
import signal
import socket
import stat
import struct
import subprocess
import sys
import termios
import threading
import time
import tty
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from gateseal.errors import GatesealError
from gateseal.processes import heeded
from gateseal.sandbox import starter

GRACE_SECONDS = 5
"""Between asking a process group to end, and killing it."""

_TICK_SECONDS = 0.05
_START_SECONDS = 60
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_OTHERS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGTSTP)
_PIECE = 64 * 1024
_QUIET_SECONDS = 0.05
# More than a pipe or terminal can hold. Past that, it is a straggler's output, not the engine's.
_READS_AFTER_THE_END = 64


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
    def __init__(self, streams: "Streams", signals: list[int]) -> None:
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


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def in_foreground(descriptor: int) -> bool | None:
    """Whether this job has that terminal to itself. None if it does not control this process."""
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return None


class _Output:
    """Has a thread of its own, so that a slow reader delays neither signals nor the time limit."""

    def __init__(self, source: int, sink: int, ended: threading.Event) -> None:
        self._source, self._sink, self._ended = source, sink, ended
        self._hash, self._size = hashlib.sha256(), 0
        self.thread = _in_background(self._pass_on)

    def digest(self) -> dict[str, Any]:
        return {"sha256": self._hash.hexdigest(), "bytes": self._size}

    def _pass_on(self) -> None:
        reads_left = _READS_AFTER_THE_END
        # If the reader has gone, closing the source tells the engine so, as a plain pipe would.
        with suppress(OSError), open(self._source, "rb", buffering=0) as source:
            while reads_left:
                ended = self._ended.is_set()
                if select.select([source], [], [], _QUIET_SECONDS)[0]:
                    if not (piece := source.read(_PIECE)):
                        return
                    self._hash.update(piece)
                    self._size += len(piece)
                    _write_all(self._sink, piece)
                    reads_left -= ended
                elif ended:
                    return


class Terminal:
    """A terminal for the engine alone. What it pushes into that never reaches the user's shell."""

    def __init__(self, *, shows_output: bool) -> None:
        self.ours, self.theirs = os.openpty()
        self._shows_output = shows_output
        self._usual = termios.tcgetattr(0)
        self._set: list[Any] | None = None
        inner = list(self._usual)
        if not shows_output:
            inner[tty.LFLAG] &= ~termios.ECHO  # the user's terminal goes on echoing
        termios.tcsetattr(self.theirs, termios.TCSANOW, inner)
        self.resize()

    def resize(self) -> None:
        with suppress(OSError):
            size = fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self.ours, termios.TIOCSWINSZ, size)

    def follow(self) -> None:
        """Leave line editing to the engine's terminal, but Ctrl-C to the user's.

        That way Ctrl-C also stops a shell loop around the launcher, unless the engine has asked
        to read it as a key.
        """
        if not self._shows_output or in_foreground(0) is False:
            return
        with suppress(termios.error):
            raw: list[Any] = [*self._usual[: tty.CC], list(self._usual[tty.CC])]
            raw[tty.IFLAG] &= ~(termios.ICRNL | termios.INLCR | termios.IGNCR | termios.IXON)
            raw[tty.OFLAG] &= ~termios.OPOST
            raw[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
            raw[tty.LFLAG] |= termios.tcgetattr(self.ours)[tty.LFLAG] & termios.ISIG
            raw[tty.CC][termios.VMIN], raw[tty.CC][termios.VTIME] = 1, 0
            if raw != self._set:
                termios.tcsetattr(0, termios.TCSANOW, raw)
                self._set = raw

    def restore(self) -> None:
        if self._set is not None and in_foreground(0) is not False:
            with suppress(termios.error):
                # Unread input goes too: it may be the terminal's reply to the engine's query.
                termios.tcsetattr(0, termios.TCSAFLUSH, self._usual)
        self._set = None

    def pass_keys(self, ended: threading.Event) -> None:
        with suppress(OSError):
            while not ended.is_set():
                if in_foreground(0) is False:
                    ended.wait(_QUIET_SECONDS)  # reading now would stop the whole job
                elif select.select([0], [], [], _QUIET_SECONDS)[0] and not ended.is_set():
                    keys = os.read(0, _PIECE)
                    _write_all(self.ours, keys or self._usual[tty.CC][termios.VEOF])
                    if not keys:
                        return


class Streams:
    """`for_engine` has the engine's three descriptors, to be closed once it has them."""

    def __init__(self, *, isolated: bool) -> None:
        self.terminal: Terminal | None = None
        self._isolated = isolated
        self._ended = threading.Event()
        self._outputs: dict[str, _Output] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        interactive = os.isatty(0) and os.isatty(1)
        if interactive or (self._isolated and os.isatty(0)):
            terminal = self.terminal = Terminal(shows_output=interactive)
            self._cleanup.callback(terminal.restore)
            terminal.follow()
            _in_background(lambda: terminal.pass_keys(self._ended))
        stdin = self.terminal.theirs if self.terminal else self._input()
        if self.terminal and interactive:
            self._outputs["terminal"] = _Output(os.dup(self.terminal.ours), 1, self._ended)
            self.for_engine = (stdin, stdin, stdin if os.isatty(2) else self._output("stderr", 2))
        else:
            self.for_engine = (stdin, self._output("stdout", 1), self._output("stderr", 2))
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._cleanup.close()

    def drained(self) -> bool:
        """Call this once the engine has ended, until it is true."""
        self._ended.set()
        for output in self._outputs.values():
            output.thread.join(_QUIET_SECONDS)
        return not any(output.thread.is_alive() for output in self._outputs.values())

    def digests(self) -> dict[str, Any]:
        return {name: output.digest() for name, output in self._outputs.items()}

    def _output(self, name: str, sink: int) -> int:
        ours, theirs = os.pipe()
        self._outputs[name] = _Output(ours, sink, self._ended)
        return theirs

    def _input(self) -> int:
        mode = os.fstat(0).st_mode
        if not (self._isolated and (stat.S_ISREG(mode) or stat.S_ISDIR(mode))):
            return os.dup(0)
        # Through /proc/self/fd, an open file can be opened again for writing, past any mount.
        theirs, ours = os.pipe()

        def feed() -> None:
            with suppress(OSError), open(ours, "wb", buffering=0):
                while piece := os.read(0, _PIECE):
                    _write_all(ours, piece)

        _in_background(feed)
        return theirs
