"""The time that both installed hooks add to each recorded call, with undo on.

python benchmarks/replay.py [TRAFFIC.jsonl.gz]
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from traffic import in_an_empty_root

from gateseal.adapters.service import stop_service
from gateseal.home import Home
from gateseal.hosts import HOSTS
from gateseal.hosts.handlers import handlers_for
from gateseal.store.rows import Selection

EMPTY = [sys.executable, "-I", "-S", "-c", "pass"]
CALLS_FOR_EACH_YARDSTICK = 25


def send(command: str, event: str, case: dict, **more: object) -> bool:
    """Whether the hook let the call through."""
    members = {"hook_event_name": event, "session_id": case["session"], "cwd": case["cwd"]}
    members |= {"tool_name": case["tool"], "tool_input": case["input"], **more}
    hook = subprocess.run(
        ["/bin/sh", "-c", command],
        input=json.dumps(members).encode(),
        env={"HOME": case["home"], "PATH": os.defpath},
        capture_output=True,
    )
    return hook.returncode == 0 and b'"deny"' not in hook.stdout


def main(cases: Iterator[dict]) -> None:
    home = Home("/gateseal").ensure()
    home.policy_file.write_text('extends = "coding"\n')
    entries = {
        name: handlers_for(HOSTS[name], None, home, None, ingest=False)
        for name in ("claude", "codex")
    }
    added, empty, allowed = [], [], 0
    for number, case in enumerate(cases):
        before, after = (entries[case["host"]][e]["command"] for e in ("PreToolUse", "PostToolUse"))
        started = time.perf_counter()
        if send(before, "PreToolUse", case, tool_use_id=str(number)):
            allowed += send(after, "PostToolUse", case, tool_use_id=str(number), tool_response="")
        added.append(time.perf_counter() - started)
        if number % CALLS_FOR_EACH_YARDSTICK == 0:
            started = time.perf_counter()
            subprocess.run(EMPTY, check=True)
            empty.append(time.perf_counter() - started)
    stop_service(home)

    sealed = sum(1 for _ in home.store.records(Selection(kind="decided", details=False)))
    if sealed != len(added):
        sys.exit(f"Of {len(added):,} calls, {sealed:,} were sealed.")
    print(f"{len(added):,} calls, of which {allowed:,} were let through and reported on")
    yardstick = statistics.median(empty)
    median, slow = statistics.median(added), statistics.quantiles(added, n=100)[98]
    for name, seconds in (("median", median), ("99th percentile", slow), ("slowest", max(added))):
        print(f"  {name:<16} {1000 * seconds:6.1f} ms, {seconds / yardstick:.2f}x an empty Python")


if __name__ == "__main__":
    in_an_empty_root(main)
