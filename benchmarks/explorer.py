"""How the exported page holds up at 100,000 records, in headless Chromium.

    python benchmarks/explorer.py [--records N]

An interaction is timed from the change of address that a click or a search makes to the next
painted frame. Its budget is 200 ms, the bound for a "good" Interaction to Next Paint.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness import GATESEAL, report, scratch_user

from gateseal import Denied, Gate, Held, clock
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.ledger.records import Record, seal
from gateseal.web.explorer import write_explorer

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browser import CHROMIUM, DESKTOP, chromium, verdict_of

BUDGET_MS = 200
ROUNDS = 5
COMMANDS = [
    *("npm test", "git status", "git diff --stat", "rg checkout src", "ls src && cat README.md"),
    *("python -m pytest -q tests", "make lint", "sed -n 1,80p src/cart.ts", "cat ~/.ssh/id_rsa"),
]
INTERACTIONS = {
    "search, many matches": "q=git",
    "search, one match": "q=call-4242x",
    "filter by decision": "show=deny",
    "all actions": "view=timeline",
    "all records": "rows=records",
    "one path": "path=src/cart.ts",
    "one state": "state=failed",
    "overview": "view=overview",
    "open a record": "record=500",
    "turn the page": "view=timeline&page=7",
    "sessions": "view=sessions",
    "one session": "session=session-3",
}
TIME_TO_PAINT = """async (fragment) => {
  const started = performance.now();
  await new Promise((changed) => {
    addEventListener("hashchange", changed, { once: true });
    location.hash = fragment;
  });
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - started;
}"""


def long_ledger(key: SigningKey, size: int) -> Iterator[Record]:
    """Real decisions of the gate, sealed over and over, each with its own call and time."""
    gate = Gate()
    for command in COMMANDS:
        with suppress(Denied, Held):
            gate.enforce("Bash", {"command": command})
    samples = [(each.read_body(), each.read_detail()) for each in Home().store.records()]

    def entries() -> Iterator[tuple[str, dict, dict | None]]:
        yield "opened", {"key": key.public.did, "checkpoint_key": key.public.did}, None
        seq = 1
        for body, detail in itertools.cycle(each for each in samples if each[0].kind == "decided"):
            own = {"session": f"session-{seq // 400}", "call_id": f"call-{seq}x"}
            yield "decided", body.data, detail | {"action": detail["action"] | own}
            if body.data["decision"] == "allow":
                output = {"sha256": f"{seq:064x}", "bytes": seq}
                yield "finished", {"decided": seq, "outcome": "succeeded"}, {"output": output}
                seq += 1
            seq += 1

    previous, start = None, clock.now() - size * 20_000
    for seq, (kind, data, detail) in enumerate(itertools.islice(entries(), size)):
        place = {"ledger": "benchmark", "seq": seq, "previous": previous}
        record = seal(
            key, **place, moment=start + seq * 20_000, kind=kind, data=data, detail=detail
        )
        previous = record.hash
        yield record


def interact(page, key: str) -> dict[str, float]:
    return {
        name: page.evaluate(TIME_TO_PAINT, f"key={key}&{fragment}")
        for name, fragment in INTERACTIONS.items()
    }


def thread_seconds(session) -> float:
    metrics = session.send("Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    size = parser.parse_args().records
    if CHROMIUM is None:
        print("skipped the explorer, as Chromium is not on PATH")
        return
    with scratch_user() as folder, chromium() as browser:
        key = SigningKey.generate()
        did, records = key.public.did, list(long_ledger(key, size))
        with (page_file := folder / "ledger.html").open("wb") as file:
            write_explorer(records, key.public, file)
        (lines := folder / "ledger.jsonl").write_bytes(b"".join(map(Record.as_line, records)))
        started = time.perf_counter()
        subprocess.run([GATESEAL, "verify", lines, "--key", did], check=True, capture_output=True)
        command_seconds = time.perf_counter() - started

        page = browser.new_page(viewport=DESKTOP)
        page.set_default_timeout(600_000)
        started = time.perf_counter()
        page.goto(f"{page_file.as_uri()}#key={did}&rows=records")
        page.wait_for_selector(".row")
        first_rows = time.perf_counter() - started
        page.get_by_text(f"1\u201350 of {size:,}").wait_for()
        all_rows = time.perf_counter() - started
        busy = interact(page, did)
        if verdict_of(page, 600_000) != "verified":
            sys.exit("The page did not verify the ledger.")
        verified = time.perf_counter() - started
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        before = thread_seconds(session)
        rounds = [interact(page, did) for _ in range(ROUNDS)]
        work = (thread_seconds(session) - before) / ROUNDS / len(INTERACTIONS)
        print(f"{size:,} records, {page_file.stat().st_size / 1e6:.0f} MB")

    print(f"first rows {first_rows:.1f} s, all rows {all_rows:.1f} s, verified {verified:.1f} s")
    print(f"{verified / command_seconds:.1f} times `gateseal verify` ({command_seconds:.1f} s)")
    idle = {name: statistics.median(each[name] for each in rounds) for name in INTERACTIONS}
    for name in INTERACTIONS:
        print(f"  {name:<22}{idle[name]:6.0f} ms; while verifying {busy[name]:6.0f} ms")
    print(f"CPU time of the page's thread, for the mean interaction: {1000 * work:.0f} ms")
    report("slowest interaction / budget", max(idle.values()) / BUDGET_MS, at_most=1)
    report("the same while verifying", max(busy.values()) / BUDGET_MS, at_most=1)


if __name__ == "__main__":
    main()
