"""Starting and stopping the service. Whoever holds `service.lock` is the service of its home."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path

from gateseal import locks
from gateseal.errors import HomeError
from gateseal.gate import wire
from gateseal.home import Home
from gateseal.keys.custody import read_key_file
from gateseal.processes import python_command

_STOP_SECONDS = 30


def socket_of(home: Home) -> Path:
    return home.path / "service.sock"


def cycle_socket(home: Home, cycle: int) -> Path:
    """Where a launch that is not isolated listens, if its own policy is to judge its calls.

    It is in the home, so a variable can choose only among launches that a person has started.
    """
    return home.path / f"cycle-{cycle}.sock"


def take_lock(home: Home) -> locks.Lock | None:
    """None if there is a service, or one on its way."""
    return locks.claim(home.service_lock_file, patience=0)


def start_service(home: Home) -> None:
    """Start one in the background, if there is none. Failing to is no fault: hooks go on alone."""
    import subprocess

    with suppress(OSError, HomeError):
        if not home.exists or (lock := take_lock(home)) is None:
            return
        try:
            user_home = os.path.expanduser("~")
            subprocess.Popen(
                python_command(__package__, str(home.path), user_home, str(lock.descriptor)),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=_environment(home),
                pass_fds=[lock.descriptor],
                start_new_session=True,
            )
        finally:
            lock.leave_to_child()


def stop_service(home: Home | Path) -> bool:
    """End the service, and say whether there was one."""
    home = home if isinstance(home, Home) else Home(home)
    if not home.service_lock_file.exists():
        return False
    deadline, found = time.monotonic() + _STOP_SECONDS, False
    while (lock := take_lock(home)) is None:
        if time.monotonic() > deadline:
            raise HomeError("The service does not answer. Find its process, and end it.")
        found = True
        with (
            suppress(OSError),
            socket.socket(socket.AF_UNIX) as connection,
            wire.socket_name(socket_of(home)) as name,
        ):
            connection.settimeout(1)
            connection.connect(name)
            connection.sendall(wire.frame(b"stop"))
        time.sleep(0.02)
    lock.release()
    return found


def _environment(home: Home) -> dict[str, str]:
    """Empty, since a hook inherits the host's API keys. Only a keyring needs its address."""
    bus = "DBUS_SESSION_BUS_ADDRESS"
    if bus in os.environ and read_key_file(home.record_key_file).custody == "keyring":
        return {bus: os.environ[bus]}
    return {}
