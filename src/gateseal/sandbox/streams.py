"""An engine's input and output, passed along as they come and hashed on the way."""

import fcntl
import hashlib
import os
import select
import stat
import termios
import threading
import tty
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Self

_PIECE = 64 * 1024
_QUIET_SECONDS = 0.05
# More than a pipe or terminal can hold. Past that, it is a straggler's output, not the engine's.
_READS_AFTER_THE_END = 64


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
