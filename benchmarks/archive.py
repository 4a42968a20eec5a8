"""Archive a long ledger while a gate works: the file's size, the memory, and the gate's waits."""

import argparse
import itertools
import statistics
import subprocess
import time
from collections.abc import Callable

from filling import filled_home
from harness import GATESEAL, report, scratch_user
from verify import peak_bytes_by_process

from gateseal import Gate
from gateseal.files import MB

BETWEEN_CALLS_SECONDS = 0.02


def waits_while(gate: Gate, is_busy: Callable[[], bool]) -> list[float]:
    waits = []
    for number in itertools.takewhile(lambda _: is_busy(), itertools.count()):
        started = time.perf_counter()
        gate.enforce("Read", {"file_path": str(number)})
        waits.append((time.perf_counter() - started) * 1e3)
        time.sleep(BETWEEN_CALLS_SECONDS)
    return waits


def describe(name: str, waits: list[float]) -> None:
    middle, high = statistics.median(waits), statistics.quantiles(waits, n=100)[-1]
    print(f"{name}: median {middle:.1f} ms, 99% {high:.1f} ms, most {max(waits):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    records = parser.parse_args().records
    with scratch_user() as user_home:
        home, out = filled_home(user_home / ".gateseal", records), user_home / "archive.gz"
        home.store.empty_log()
        before, gate, calls = home.store.path.stat().st_size, Gate(), iter(range(300, -1, -1))
        describe("A call, alone", waits_while(gate, lambda: bool(next(calls))))

        command = [GATESEAL, "ledger", "archive", "--before", "0s", "--out", str(out)]
        peaks, started = [0], time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:

            def is_archiving() -> bool:
                peaks.append(sum(peak_bytes_by_process(process.pid).values()))
                return process.poll() is None

            waits = waits_while(gate, is_archiving)
        if process.returncode:
            raise SystemExit("The archive failed.")
        describe(f"{len(waits):,} calls, while archiving", waits)
        size, after = out.stat().st_size, home.store.path.stat().st_size
        print(f"{records:,} records in {time.monotonic() - started:.0f} s")
        print(f"store {before / MB:.0f} MB, then {after / MB:.0f}; archive {size / MB:.1f} MB")
        report("archive's size over the store's", size / before, at_most=0.25)
        report("archiving's peak memory, with its helpers, MB", max(peaks) / MB, at_most=100)
        report("longest wait of a call meanwhile, ms", max(waits), at_most=1000)


if __name__ == "__main__":
    main()
