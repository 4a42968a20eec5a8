"""Noticing that a file or a folder has changed, at the price of one `stat` call."""

import os
import time

Stamp = tuple[int, ...]

_MISSING: Stamp = ()
# A file system's clock ticks coarsely, so a second change within one tick leaves the same times.
_FINE_TICK_NS = 25_000_000
_COARSE_TICK_NS = 2_100_000_000


def stamp(path: str) -> Stamp:
    """Differs from an earlier `settled_stamp` if the file, or a folder's entries, have changed."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return _MISSING
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_dev


def settled_stamp(path: str) -> Stamp | None:
    """The stamp to remember, taken before reading; None if it is too recent to be relied on."""
    now = time.time_ns()
    taken = stamp(path)
    if not taken:
        return None
    return taken if is_settled(taken[0], now) else None


def is_settled(changed_ns: int, now_ns: int) -> bool:
    """Whether another change would be sure to leave another time."""
    tick = _FINE_TICK_NS if changed_ns % 10_000_000 else _COARSE_TICK_NS
    return abs(now_ns - changed_ns) > tick
