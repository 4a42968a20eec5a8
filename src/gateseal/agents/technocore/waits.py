"""Waiting, and being told to stop. A signal ends a wait at once, and never cuts a delivery."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Emit = Callable[..., None]
"""Takes an event's name, and its facts as keywords."""

_PATIENCE_SECONDS = 120
_LONGEST_PAUSE = 300


class Stopped(BaseException):
    """Like `KeyboardInterrupt`, it is no fault, and no `except Exception` may swallow it."""


class Waiter:
    def __init__(self, emit: Emit, *, endless: bool = False) -> None:
        """An `endless` one sits out outages too. Any other waits only for a short rate limit."""
        self.emit = emit
        self.endless = endless
        self.signal: int | None = None
        self._interruptible = False

    def catch_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    def check(self) -> None:
        if self.signal is not None:
            raise Stopped

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        self._interruptible = True
        try:
            self.check()
            yield
        finally:
            self._interruptible = False

    def sleep(self, seconds: float) -> None:
        with self.interruptible():
            time.sleep(seconds)

    def sit_out(self, reason: str, seconds: float, since: float, *, is_limit: bool) -> bool:
        """Pause before another try, or say False. `since` is when the first try was made."""
        in_time = time.monotonic() - since + seconds <= _PATIENCE_SECONDS
        if not (self.endless or (is_limit and in_time)):
            return False
        seconds = min(seconds, _LONGEST_PAUSE)
        self.emit("waiting", reason=reason, seconds=seconds)
        self.sleep(seconds)
        return True

    def _on_signal(self, number: int, _frame: object) -> None:
        self.signal = number
        if self._interruptible:
            raise Stopped
