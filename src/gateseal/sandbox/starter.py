"""The last step before an engine: `python -I -S starter.py FD WALL LC_CTYPE PROGRAM ARGV...`.

What is done here must happen in the engine's own process, and inside the sandbox if there is one.
It reports on the socket FD: a dot when it is ready, and then why the engine could not start.
Between the two it waits for the launcher's dot.
"""

import fcntl
import os
import signal
import struct
import sys
import termios

GATE_SOCKET = "/run/gateseal-isolated/gate.sock"

_PR_SET_PDEATHSIG = 1
# Landlock's system calls have these numbers on every architecture but Alpha and MIPS.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = _SCOPE_ABSTRACT_SOCKETS = 1
_REFER, _RESOLVE_UNIX = 1 << 13, 1 << 16
ABSTRACT_SOCKETS_SINCE, NAMED_SOCKETS_SINCE = 6, 9


def landlock_version() -> int:
    try:
        return _system_call(_CREATE_RULESET, 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def _system_call(*arguments: int | bytes) -> int:
    import ctypes

    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def _close_sockets(*, named: bool) -> None:
    """Refuse connections to Unix sockets that were made outside, whenever that was."""
    # A ruleset on files also forbids moves between folders, unless it grants them.
    handled = _RESOLVE_UNIX | _REFER if named else 0
    attributes = struct.pack("=QQQ", handled, 0, _SCOPE_ABSTRACT_SOCKETS)
    ruleset = _system_call(_CREATE_RULESET, attributes, len(attributes), 0)
    if named:
        for path, right in (("/", _REFER), (os.path.dirname(GATE_SOCKET), _RESOLVE_UNIX)):
            rule = struct.pack("=Qi", right, os.open(path, os.O_RDONLY))
            _system_call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    _system_call(_RESTRICT_SELF, ruleset, 0)


def _end_with_parent() -> None:
    """A launcher that was killed keeps no time limit, and seals no outcome."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))


def _prepare(wall: str, lc_ctype: str) -> None:
    if os.getsid(0) != os.getpid():
        os.setsid()
    if wall.endswith("+terminal"):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    wall = wall.removesuffix("+terminal")
    if wall != "none":
        os.stat(GATE_SOCKET)  # whatever called itself bubblewrap has really built the sandbox
    elif sys.platform == "linux":
        _end_with_parent()
    if wall in ("abstract", "named"):
        _close_sockets(named=wall == "named")
    # Undo what starting Python did.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if lc_ctype:
        os.environ["LC_CTYPE"] = lc_ctype
    else:
        os.environ.pop("LC_CTYPE", None)


def _main(descriptor: str, wall: str, lc_ctype: str, program: str, *argv: str) -> None:
    report = int(descriptor)
    os.set_inheritable(report, False)
    try:
        _prepare(wall, lc_ctype)
        os.write(report, b".")
        if os.read(report, 1):
            os.execv(program, argv)
    except OSError as error:
        os.write(report, str(error.strerror).encode())
        os._exit(127)


if __name__ == "__main__":
    _main(*sys.argv[1:])
