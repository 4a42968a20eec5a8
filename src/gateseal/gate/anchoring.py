"""Sees to it that new records are anchored soon, though this process may end at once."""

from contextlib import suppress

import msgspec

from gateseal import locks
from gateseal.home import Home
from gateseal.policy.settings import AnchorSettings
from gateseal.processes import python_command
from gateseal.text import sha256

_COURIER = "gateseal.evidence.witness.courier"


def anchor_soon(home: Home, settings: AnchorSettings) -> None:
    """Call this after a commit. It starts a courier unless one is about, and never waits."""
    if not (settings.witnesses or settings.folder):
        return
    job = msgspec.json.encode(settings).decode()
    # Policies that share a home may name different destinations, so each set has its own turn.
    turn_file = f"{home.path}/anchor-{sha256(job)[:16]}.lock"
    with suppress(OSError, RuntimeError):
        if turn := locks.claim(turn_file, patience=0):
            try:
                _start_courier(home, turn.descriptor, job)
            finally:
                turn.leave_to_child()


def _start_courier(home: Home, turn: int, job: str) -> None:
    import subprocess
    import threading

    courier = subprocess.Popen(
        python_command(_COURIER, str(home.path), str(turn), job),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[turn],
        cwd="/",
        start_new_session=True,
    )
    threading.Thread(target=courier.wait, daemon=True).start()
