"""Runs the real command in a fork of a process that has loaded it already.

Loading Gateseal takes ten times as long as most commands do. A fork is still a process of its own,
with its own session, folder, environment, streams and exit code. Tests of signals, terminals,
long-lived processes and installation start the command afresh.
"""

import atexit
import multiprocessing.connection
import os
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress

_OPTIONS = {"cwd", "env"}
_FIRST_ENVIRONMENT = dict(os.environ)


class Forker:
    """The process that commands are forked from. SQLite connections must not cross a fork, so it
    is never the one that runs the tests."""

    def __init__(self, connection):
        self._connection, self._turn = connection, threading.Lock()
        self._started_with = _read_at_start(_FIRST_ENVIRONMENT)

    @classmethod
    def fresh(cls):
        ours, theirs = multiprocessing.Pipe()
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        subprocess.Popen(
            command,
            pass_fds=[theirs.fileno()],
            cwd="/",
            env=_FIRST_ENVIRONMENT,
            start_new_session=True,
        )
        theirs.close()
        return cls(ours)

    @classmethod
    def copy_of_this_process(cls):
        """For code that has been mutated or traced in memory."""
        ours, theirs = multiprocessing.Pipe()
        if os.fork() == 0:
            ours.close()
            os.closerange(3, theirs.fileno())
            _serve(theirs)
        return cls(ours)

    def run(self, arguments, input, options):
        """None if it is busy with another thread's command, or cannot honour the request."""
        environment = dict(options.get("env", os.environ))
        if options.keys() - _OPTIONS or _read_at_start(environment) != self._started_with:
            return None
        if not self._turn.acquire(blocking=False):
            return None
        folder = os.path.abspath(options["cwd"]) if "cwd" in options else _working_directory()
        if folder is None:
            self._turn.release()
            return None
        umask = os.umask(0o22)
        os.umask(umask)
        self._connection.send((arguments, input, folder, environment, umask))
        # A test that times out here keeps the turn, so that no other is given its reply.
        done = self._connection.recv()
        self._turn.release()
        return done


def _read_at_start(environment):
    """The variables that Python reads only as it starts."""
    names = ("PYTHON", "LANG", "LC_", "TZ", "LD_")
    return {name: value for name, value in environment.items() if name.startswith(names)}


def _working_directory():
    with suppress(FileNotFoundError):
        return os.getcwd()
    return None


def _serve(connection):
    try:
        while True:
            connection.send(_run(connection, *connection.recv()))
    finally:
        os._exit(0)


def _run(connection, arguments, input, folder, environment, umask):
    from gateseal.cli import main

    streams = [tempfile.TemporaryFile() for _ in range(3)]  # noqa: SIM115
    os.pwrite(streams[0].fileno(), input, 0)
    child = os.fork()
    if child == 0:
        code = 0
        try:
            connection.close()
            os.setsid()
            os.umask(umask)
            for number, stream in enumerate(streams):
                os.dup2(stream.fileno(), number)
            sys.stdin, sys.stdout = open(0), open(1, "w")  # noqa: SIM115
            sys.stderr = open(2, "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            tempfile.tempdir = None
            sys.argv = [os.path.join(os.path.dirname(sys.executable), "gateseal"), *arguments]
            main()
        except SystemExit as end:
            code = end.code or 0
        except BaseException:
            traceback.print_exc()
            code = 1
        finally:
            atexit._run_exitfuncs()
            with suppress(OSError, ValueError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for stream in streams:
        stream.seek(0)
    return subprocess.CompletedProcess(arguments, code, streams[1].read(), streams[2].read())


if __name__ == "__main__":
    import gc

    from gateseal.cli.app import COMMANDS, load_command
    from gateseal.policy import PolicySource

    for name in COMMANDS:
        load_command(name)
    PolicySource("coding").current()
    gc.freeze()
    _serve(multiprocessing.connection.Connection(int(sys.argv[1])))
