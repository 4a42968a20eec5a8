"""What the benchmarks share: a scratch user, interleaved timing, and reporting against targets."""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

GATESEAL = str(Path(sys.executable).with_name("gateseal"))


@contextmanager
def scratch_user(parent: Path | str = "/var/tmp") -> Iterator[Path]:
    """A new HOME with a project to work in. It is on a real disk, where a sync costs something."""
    with tempfile.TemporaryDirectory(
        prefix="gateseal-bench-", dir=parent, ignore_cleanup_errors=True
    ) as folder:
        home = Path(folder).resolve()
        (home / "project").mkdir()
        environment = {"HOME": str(home), "GATESEAL_HOME": str(home / ".gateseal")}
        environment |= {"DBUS_SESSION_BUS_ADDRESS": "", "XDG_RUNTIME_DIR": ""}  # no desktop
        with mock.patch.dict(os.environ, environment), chdir(home / "project"):
            yield home


def interleaved(
    contenders: Mapping[str, Callable[[], object]], rounds: int, batch: int = 1
) -> dict[str, float]:
    """Median seconds for one call. Taking turns spreads the machine's drift over all alike.

    The order changes each round, since whoever follows a slow contender meets cold caches.
    """
    chance = random.Random(0)
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in chance.sample(list(contenders.items()), len(contenders)):
            started = time.perf_counter()
            for _ in range(batch):
                call()
            samples[name].append((time.perf_counter() - started) / batch)
    return {name: statistics.median(times) for name, times in samples.items()}


def report(
    claim: str, value: float, *, at_most: float | None = None, at_least: float | None = None
) -> None:
    met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    target = f"at most {at_most:g}" if at_most is not None else f"at least {at_least:g}"
    print(f"{'met   ' if met else 'MISSED'}  {claim}: {value:.2f} (target: {target})")
