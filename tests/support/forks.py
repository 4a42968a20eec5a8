"""Runs the real command, or a program that uses the library, in a fork of a loaded process.

Loading Gateseal takes ten times as long as most commands do. A fork is still a process of its own,
with its own id, session, folder, environment, streams, signals and exit code. Tests of what loads,
of installation, and of what a process inherits from its parent use `subprocess` instead.

One thing differs: a key that a fork encrypts gets Argon2's lowest cost. `test_keys.py` checks the
real one.
"""

import atexit
import fcntl
import functools
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import termios
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

GATESEAL = os.path.join(os.path.dirname(sys.executable), "gateseal")
_OPTIONS = {"cwd", "env", "stdin", "stdout", "stderr", "text", "start_new_session"}
_FIRST_ENVIRONMENT = dict(os.environ)
# These run as programs, or bring a large library that few tests need.
_NOT_LOADED = ("__main__", ".frameworks.", ".postgres.", ".mcp.oauth", ".mcp.verifier", ".web.")


def popen(command, **options):
    """`subprocess.Popen`, by a fork wherever a fork can do what is asked."""
    command = [*map(str, command)]
    if options.keys() <= _OPTIONS and Forker.usual().can_run(command, options.get("env")):
        with suppress(FileNotFoundError):  # the working directory is gone
            return Fork(command, Forker.usual(), **options)
    return subprocess.Popen(command, **options)


def run(command, input=None, **options):
    """`subprocess.run`, likewise. It always captures the output."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with popen(command, **pipes, **options) as process:
        try:
            printed = process.communicate(input)
        finally:
            process.kill()
    return subprocess.CompletedProcess(command, process.returncode, *printed)


class Fork(subprocess.Popen):
    """It is not a child of this process, so its parent reports its id and then its exit code."""

    def __init__(self, command, forker, **options):
        self._forker, self._waiting = forker, threading.Lock()
        self._folder = os.path.abspath(options.get("cwd") or os.getcwd())
        self._environment = dict(options.get("env") or os.environ)
        super().__init__(command, **options)

    def _execute_child(self, *given):
        pipes = given[10:16]  # both ends of each stream, as Popen has opened them
        asked = pipes[0], pipes[3], pipes[5]
        streams = [own if fd == -1 else fd for own, fd in enumerate(asked)]
        umask = os.umask(0o22)
        os.umask(umask)
        self._reports = self._forker.connect(streams)
        self._reports.send((self.args, self._folder, self._environment, umask))
        self.pid = self._reports.recv()
        self._close_pipe_fds(*pipes)

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self._waiting.acquire(timeout=-1 if timeout is None else timeout):
            try:
                if self.returncode is None and self._reports.poll(timeout):
                    self.returncode = self._reports.recv()
                    self._reports.close()
            finally:
                self._waiting.release()
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode


class Forker:
    """The process that others are forked from. SQLite connections must not cross a fork, so it is
    never the one that runs the tests."""

    current = None

    def __init__(self, requests, environment):
        self._requests, self._started_with = requests, _read_at_start(environment)

    @classmethod
    def usual(cls):
        cls.current = cls.current or cls.fresh(_FIRST_ENVIRONMENT)
        return cls.current

    @classmethod
    def fresh(cls, environment):
        ours, theirs = socket.socketpair()
        with theirs:
            subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                cwd="/",
                env=environment,
                start_new_session=True,
            )
        return cls(ours, environment)

    @classmethod
    def copy_of_this_process(cls):
        """For code that has been mutated or traced in memory."""
        ours, theirs = socket.socketpair()
        with theirs:
            if os.fork() == 0:
                ours.close()
                atexit._clear()  # or each command would tidy away the scratch folders of the tests
                os.closerange(3, theirs.fileno())
                _serve(theirs)
        return cls(ours, _FIRST_ENVIRONMENT)

    def can_run(self, command, environment):
        is_ours = command[0] == GATESEAL or command[:2] == [sys.executable, "-c"]
        return is_ours and _read_at_start(environment or os.environ) == self._started_with

    def connect(self, streams):
        """A connection to a new process, which will fork one with these three streams."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._requests, [b"."], [theirs.fileno(), *streams])
        return Connection(ours.detach())


def _read_at_start(environment):
    """The variables that Python reads only as it starts."""
    names = ("PYTHON", "LANG", "LC_", "TZ", "LD_")
    return {name: value for name, value in environment.items() if name.startswith(names)}


def _serve(requests):
    try:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if os.fork() == 0:
                requests.close()
                _fork_and_report(Connection(descriptors[0]), descriptors[1:])
                break
            for descriptor in descriptors:
                os.close(descriptor)
            _reap()
    finally:
        os._exit(0)


def _reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _fork_and_report(reports, streams):
    request = reports.recv()
    if (child := os.fork()) == 0:
        code = 1
        try:
            os.setsid()
            reports.send(os.getpid())
            reports.close()
            _take_streams(streams)
            code = _run(*request)
        finally:
            os._exit(code)
    for stream in streams:
        os.close(stream)
    reports.send(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _take_streams(streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    if os.isatty(0):
        with suppress(PermissionError):  # it is the terminal of whoever started the tests
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115


def _run(command, folder, environment, umask):
    """Start and end as Python would, and return the exit code."""
    from gateseal.adapters.service import client
    from gateseal.cli import main

    try:
        client.PARENT = os.getppid()  # a hook notes this as it loads, to tell if its host has gone
        os.umask(umask)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        tempfile.tempdir = None
        if command[0] == GATESEAL:
            sys.argv = command
            main()
        else:
            sys.argv = ["-c", *command[3:]]
            exec(command[2], {"__name__": "__main__"})
    except SystemExit as end:
        return end.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        threading._shutdown()
        atexit._run_exitfuncs()
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
    return 0


def build_once():
    """Keep what every command would build alike: its parser, and Certifi's roots."""
    import certifi

    from gateseal.cli import app

    app.load_command = functools.cache(app.load_command)
    create = ssl.create_default_context
    usual = functools.cache(lambda: create(cafile=certifi.where()))

    def create_once(*given, **options):
        is_usual = not given and options == {"cafile": certifi.where()}
        return usual() if is_usual else create(*given, **options)

    ssl.create_default_context = create_once


def _load():
    import gc
    import importlib
    import pkgutil

    import httpx
    from nacl.pwhash import argon2id

    import gateseal
    from gateseal import secret_shapes
    from gateseal.cli import app
    from gateseal.effects.programs import entries
    from gateseal.ledger import masking
    from gateseal.policy import PolicySource

    for module in pkgutil.walk_packages(gateseal.__path__, "gateseal."):
        if not any(part in f"{module.name}." for part in _NOT_LOADED):
            importlib.import_module(module.name)
    build_once()
    httpx.create_ssl_context(trust_env=False)
    for name in app.COMMANDS:
        app.load_command(name)
    PolicySource("coding").current()
    entries.sections()
    masking.mask(
        " ".join(secret_shapes._HINTS + secret_shapes._LOOSE_HINTS)
    )  # which compiles every pattern
    argon2id.OPSLIMIT_MODERATE = argon2id.OPSLIMIT_MIN
    argon2id.MEMLIMIT_MODERATE = argon2id.MEMLIMIT_MIN
    gc.freeze()


if __name__ == "__main__":
    _load()
    _serve(socket.socket(fileno=int(sys.argv[1])))
