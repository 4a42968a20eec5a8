"""Locks on files and folders. The kernel ends each with its process, however that ends."""

import fcntl
import os
import re
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

# Long enough to outlast `is_locked`, which holds the lock for an instant.
_PAST_A_PROBE_SECONDS = 0.5
_CLAIM_PAUSE_SECONDS = 0.01


class Lock:
    """One that is held. A `with` block releases it."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        # Closing alone would leave it locked if a forked child still had the descriptor.
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)
        os.close(self.descriptor)

    def leave_to_child(self) -> None:
        """Let go of it here, and leave it locked for a process that was given the descriptor."""
        os.close(self.descriptor)


def acquire(path: Path | str, timeout: float) -> Lock:
    """Queue for a turn at a file or folder that exists. Raises `TimeoutError`."""
    descriptor = _open_to_own(path, create=False)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        _wait_for(Lock(descriptor), timeout)
    except BaseException:
        os.close(descriptor)
        raise
    return Lock(descriptor)


def claim(
    path: Path | str, patience: float = _PAST_A_PROBE_SECONDS, *, create: bool = True
) -> Lock | None:
    """Take on a job, unless somebody else has it. With `create`, a missing file is made.

    This does not queue. A waiter that gave up would still get its turn, and `is_locked` would
    then report an owner where there is none.
    """
    descriptor, deadline = _open_to_own(path, create), time.monotonic() + patience
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return Lock(descriptor)
            if time.monotonic() >= deadline:
                break
            time.sleep(_CLAIM_PAUSE_SECONDS)
    except BaseException:
        os.close(descriptor)
        raise
    os.close(descriptor)
    return None


def share(path: Path, *, create: bool = True) -> Lock:
    """Hold it together with any number of others. Meanwhile nobody can claim it."""
    lock = Lock(_open(path, create))
    fcntl.flock(lock.descriptor, fcntl.LOCK_SH)
    return lock


def is_locked(path: Path) -> bool:
    """Whether somebody has claimed it."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def holder(path: Path | str) -> str:
    """Who has it, to begin a sentence with. Only Linux tells."""
    with suppress(OSError):
        wanted = os.stat(path)
        listed = rf"(?m)^\d+: FLOCK +\w+ +WRITE +(\d+) \w+:\w+:{wanted.st_ino} "
        for pid in re.findall(listed, Path("/proc/locks").read_text("ascii")):
            # Another disk may have the same inode, and Btrfs lists a device that `stat` does not.
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    if os.path.samestat(descriptor.stat(), wanted):
                        return f"Process {pid}"
    return "Another process"


def _open_to_own(path: Path | str, create: bool) -> int:
    """NFS gives an exclusive lock on a file only if it is open for writing."""
    try:
        return _open(path, create, os.O_RDWR)
    except OSError:
        return _open(path, create)  # a folder, or a file that may only be read


def _open(path: Path | str, create: bool, access: int = os.O_RDONLY) -> int:
    return os.open(path, access | (os.O_CREAT if create and not os.path.isdir(path) else 0), 0o600)


def _wait_for(lock: Lock, timeout: float) -> None:
    """flock has no timeout, and polling would starve writers, so a thread does the waiting."""
    locked = threading.Event()
    # Whoever takes this first settles whether the lock is handed over or given back.
    verdict = threading.Lock()

    def wait() -> None:
        fcntl.flock(lock.descriptor, fcntl.LOCK_EX)
        if verdict.acquire(blocking=False):
            locked.set()
        else:
            lock.release()

    threading.Thread(target=wait, name="gateseal-lock", daemon=True).start()
    try:
        if not locked.wait(timeout):
            raise TimeoutError
    except BaseException:
        if not verdict.acquire(blocking=False):
            lock.release()
        raise
