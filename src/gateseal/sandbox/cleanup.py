"""What a run puts on disk for the sandbox's sake, and how that goes again however the run ends.

Only what exists can be made read-only, so a missing settings file gets a placeholder. Removing
one would lift the mount that covers it in every sandbox. Each run therefore holds a shared lock
on the placeholders that it relies on, and the last to let go removes them.

A placeholder says what it is by itself: it has the sticky bit, which means nothing where only the
owner can write. So one that outlived a power cut goes at the end of the next run.
"""

import json
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gateseal import locks
from gateseal.errors import GatesealError
from gateseal.files import UNTOUCHED, is_placeholder_status

_POLL_SECONDS = 0.005


def is_placeholder(path: Path) -> bool:
    try:
        return is_placeholder_status(path.lstat())
    except OSError:
        return False


def is_unused(path: Path) -> bool:
    """A placeholder in which nobody has saved anything, or one that has just gone."""
    try:
        return is_placeholder(path) and (path.is_dir() or path.lstat().st_mtime == UNTOUCHED)
    except FileNotFoundError:
        return True


class Placeholders:
    def __init__(self) -> None:
        self._held: dict[Path, locks.Lock] = {}

    def hold(self, wanted: Mapping[Path, bytes | None], mounted: Iterable[Path]) -> None:
        """Make the files and folders that are missing, and share in those of other runs."""
        needed = {folder: None for path in wanted for folder in path.parents} | dict(wanted)
        used = {each for path in (*needed, *mounted) for each in (path, *path.parents)}
        for path in sorted(used):
            # Another run may remove it at any moment before the lock is taken.
            while path not in self._held:
                made = path in needed and _make(path, needed[path])
                if made or is_placeholder(path):
                    self._lock(path)
                elif path not in needed or os.path.lexists(path):
                    break

    def release(self, before_removing: Callable[[Path], None]) -> None:
        for path in sorted(self._held, reverse=True):
            with self._held.pop(path) as shared:
                ours = os.fstat(shared.descriptor)
            with suppress(OSError):
                if os.path.samestat(ours, path.lstat()) and (
                    alone := locks.claim(path, patience=0, create=False)
                ):
                    with alone:
                        if _is_at(path, alone):
                            before_removing(path)
                            _remove_unless_used(path, alone.descriptor)

    def _lock(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            if _is_at(path, lock := locks.share(path, create=False)):
                self._held[path] = lock
            else:
                lock.release()


def _is_at(path: Path, lock: locks.Lock) -> bool:
    return os.path.lexists(path) and os.path.samestat(os.fstat(lock.descriptor), path.lstat())


def _make(path: Path, content: bytes | None) -> bool:
    if os.path.lexists(path):
        return False
    try:
        if content is None:
            path.mkdir(0o1755)
            return True
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o1644), "wb", 0) as file:
            if file.write(content):
                os.fsync(file.fileno())  # git refuses a repository whose `commondir` is empty
            os.utime(file.fileno(), (UNTOUCHED, UNTOUCHED))
    except FileExistsError:
        return False
    return True


def _remove_unless_used(path: Path, descriptor: int) -> None:
    status = os.fstat(descriptor)
    entries = list(path.iterdir()) if stat.S_ISDIR(status.st_mode) else None
    if entries == []:
        path.rmdir()
    elif entries is None and status.st_mtime == UNTOUCHED:
        path.unlink()
    elif not any(map(is_placeholder, entries or ())):
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode) & ~stat.S_ISVTX)  # now it is the user's


@contextmanager
def afterwards(tidy: Callable[[], list[str]], notes: list[str]) -> Iterator[int]:
    """Have `tidy` run once the sandbox is empty, in a process that outlives a killed launcher.

    This gives the descriptor on which bubblewrap is to name the sandbox's first process. What
    `tidy` has to say is added to `notes`.
    """
    (news, to_cleaner), (from_cleaner, report) = os.pipe(), os.pipe()
    if (cleaner := os.fork()) == 0:
        try:
            os.setsid()
            os.close(to_cleaner)
            for stream in (0, 1, 2):  # or whoever reads the launcher's output would wait for this
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            _wait_until_empty(news)
            with open(report, "w") as file:
                json.dump(_said_by(tidy), file)
        finally:
            os._exit(0)
    os.close(news)
    os.close(report)
    try:
        yield to_cleaner
    finally:
        os.close(to_cleaner)
        with open(from_cleaner) as file:
            notes += json.loads(file.read() or '["Tidying up after the sandbox was cut short."]')
        os.waitpid(cleaner, 0)


def _said_by(tidy: Callable[[], list[str]]) -> list[str]:
    try:
        return tidy()
    except (GatesealError, OSError) as error:
        return [f"Could not tidy up after the sandbox: {error}"]


def _wait_until_empty(news: int) -> None:
    """The kernel lets a sandbox's first process end only after all the others have."""
    with open(news) as file, suppress(OSError, ValueError):
        status = Path(f"/proc/{json.load(file)['child-pid']}/stat")
        while status.read_bytes().rpartition(b") ")[2][:1] not in b"ZX":
            time.sleep(_POLL_SECONDS)
