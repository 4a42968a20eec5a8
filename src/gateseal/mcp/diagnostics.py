"""Standard error, written so that a host which never reads it cannot stall anything."""

import functools
import os
import queue
import threading
from contextlib import suppress

from gateseal.text import visible_lines

_MOST_CHUNKS = 256


def pass_on(chunk: bytes) -> None:
    """Write this soon, or drop it if too much is waiting already."""
    with suppress(queue.Full):
        _waiting().put_nowait(chunk)


def complain(text: str) -> None:
    pass_on(visible_lines(f"gateseal: {text}\n").encode(errors="replace"))


def flush(seconds: float = 1) -> None:
    written = threading.Thread(target=_waiting().join, daemon=True)
    written.start()
    written.join(seconds)


@functools.cache
def _waiting() -> queue.Queue[bytes]:
    chunks: queue.Queue[bytes] = queue.Queue(_MOST_CHUNKS)

    def write() -> None:
        while True:
            chunk = chunks.get()
            with suppress(OSError):
                while chunk:
                    chunk = chunk[os.write(2, chunk) :]
            chunks.task_done()

    threading.Thread(target=write, name="gateseal-stderr", daemon=True).start()
    return chunks
