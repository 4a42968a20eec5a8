"""This process and its kin: starting another of this installation, and heeding signals."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

INERT_GIT = (
    *("--no-optional-locks", "--no-replace-objects"),
    *("-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"),
)
"""Options for git in a repository that an agent may have written: no monitor, hook or stand-in."""

_MOST_ANCESTORS = 6
_START = (
    "import runpy, sys; sys.path.append(sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def python_command(module: str, *arguments: str) -> list[str]:
    """Like `python -m`, but neither the working directory nor a variable can change what loads."""
    # Isolated mode also leaves out the user's own packages, where Gateseal may be installed.
    return [sys.executable, "-I", "-c", _START, str(Path(__file__).parents[1]), module, *arguments]


def ancestors(process: int) -> Iterator[tuple[list[str], str]]:
    """The command line and folder of each, the nearest first. None where there is no /proc."""
    for _ in range(_MOST_ANCESTORS):
        try:
            process = int(Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[1])
            words = Path(f"/proc/{process}/cmdline").read_bytes().rstrip(b"\0").split(b"\0")
            folder = os.readlink(f"/proc/{process}/cwd")
        except (OSError, IndexError):
            return
        yield list(map(os.fsdecode, words)), folder


def heeded(*numbers: int) -> list[int]:
    """One that was ignored when the process started, as under `nohup`, has to stay ignored."""
    import signal  # the Python API has no other use for it

    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
