"""Time, as whole milliseconds inside and RFC 3339 outside."""

import re
import time
from datetime import UTC, datetime, timedelta

SECOND = 1000
HOUR = 3600 * SECOND
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_RFC_3339_UTC = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?Z", re.ASCII)
# Linux's monotonic clock stops while the machine sleeps; that of macOS does not.
_UPTIME_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def now() -> int:
    return time.time_ns() // 1_000_000


def uptime() -> int:
    """Time since the machine started, which nobody can set back."""
    return time.clock_gettime_ns(_UPTIME_CLOCK) // 1_000_000


def format_time(moment: int) -> str:
    seconds, milliseconds = divmod(moment, SECOND)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{milliseconds:03}Z"


def parse_time(text: str) -> int:
    """Raises `ValueError` for anything but RFC 3339 in UTC."""
    if not _RFC_3339_UTC.fullmatch(text):
        raise ValueError("a time is not RFC 3339 in UTC")
    return from_datetime(datetime.fromisoformat(text))


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def describe_span(span: int) -> str:
    """Rounded down, in the largest unit of which there are two."""
    for unit, name in ((DAY, "days"), (HOUR, "h"), (60 * SECOND, "min")):
        if span >= 2 * unit:
            return f"{span // unit} {name}"
    return f"{span // SECOND} s"
