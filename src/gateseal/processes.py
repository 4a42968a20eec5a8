"""This process and its kin: starting another of this installation, and heeding signals."""

import sys
from pathlib import Path

_START = (
    "import runpy, sys; sys.path.append(sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def python_command(module: str, *arguments: str) -> list[str]:
    """Like `python -m`, but neither the working directory nor a variable can change what loads."""
    # Isolated mode also leaves out the user's own packages, where Gateseal may be installed.
    return [sys.executable, "-I", "-c", _START, str(Path(__file__).parents[1]), module, *arguments]


def heeded(*numbers: int) -> list[int]:
    """One that was ignored when the process started, as under `nohup`, has to stay ignored."""
    import signal  # the Python API has no other use for it

    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
