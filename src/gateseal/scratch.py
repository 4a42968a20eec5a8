"""Short-lived folders in the home, which is the one place that no sandbox can see."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gateseal import locks
from gateseal.home import Home

_LOCK_SECONDS = 600


@contextmanager
def scratch_folder(home: Home) -> Iterator[Path]:
    """Each is locked while in use. One whose process was killed goes when the next is made."""
    (parent := home.path.resolve() / "scratch").mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as in_use:
        # Under the parent's lock, or a new one could be taken for abandoned.
        with locks.acquire(parent, _LOCK_SECONDS):
            _remove_abandoned(parent)
            folder = Path(tempfile.mkdtemp(dir=parent))
            in_use.enter_context(locks.acquire(folder, _LOCK_SECONDS))
        in_use.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def clear_abandoned(home: Home) -> None:
    """It takes no room on the disk, as making a folder would."""
    if (parent := home.path.resolve() / "scratch").is_dir():
        with locks.acquire(parent, _LOCK_SECONDS):
            _remove_abandoned(parent)


def _remove_abandoned(parent: Path) -> None:
    for other in parent.iterdir():
        with suppress(OSError):
            if abandoned := locks.claim(other, patience=0):
                with abandoned:
                    shutil.rmtree(other)
