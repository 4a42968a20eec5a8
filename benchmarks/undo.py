"""What keeping costs the installed hook in a large repository, beside git and `cp -a`."""

import argparse
import itertools
import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from harness import interleaved, report, scratch_user
from hook import service_peak

from gateseal.adapters.service import stop_service
from gateseal.home import Home
from gateseal.hosts.handlers import client_command, client_line
from gateseal.undo.copies import Copies

IN_A_FOLDER = 50
GIT = "git -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0"
_ids = itertools.count()


def make_repository(project: Path, files: int) -> None:
    """Source-sized files, all different, committed and packed as after a clone."""
    chance, stream = random.Random(0), f"{GIT} fast-import --quiet"
    subprocess.run(["git", "init", "-q", "-b", "main"], check=True)
    with subprocess.Popen(shlex.split(stream), stdin=subprocess.PIPE) as git:
        if git.stdin is None:
            raise RuntimeError("git has no input")
        git.stdin.write(
            b"commit refs/heads/main\ncommitter Bench <b@example.com> 0 +0000\ndata 0\n"
        )
        for number in range(files):
            folder = number // IN_A_FOLDER
            text = f"# {number}\n" + f"value = '{chance.random()}'\n" * chance.randint(5, 60)
            path = f"src/{folder // IN_A_FOLDER}/{folder}/{number}.py"
            git.stdin.write(f"M 644 inline {path}\ndata {len(text)}\n{text}\n".encode())
    subprocess.run(["git", "reset", "-q", "--hard"], cwd=project, check=True)
    time.sleep(1.1)  # Git reads again each file that is as new as its index.
    subprocess.run(["git", "status"], capture_output=True, check=True)


class Hooks:
    """One home's installed hook, started from `sh` as a host does."""

    def __init__(self, home: Home, policy: str) -> None:
        self.home = home.ensure()
        home.policy_file.write_text(f'extends = "coding"\n{policy}')
        self.command = client_line(client_command("claude", home))

    def send(self, name: str, tool: str, given: dict[str, str], id: int) -> None:
        event = {"hook_event_name": name, "session_id": "bench", "cwd": os.getcwd()}
        event |= {"tool_name": tool, "tool_use_id": str(id)}
        payload = json.dumps({**event, "tool_input": given}).encode()
        subprocess.run(["sh", "-c", self.command], input=payload, capture_output=True, check=True)

    def call(self, tool: str, given: dict[str, str], act: Callable[[], object] = int) -> None:
        self.send("PreToolUse", tool, given, id := next(_ids))
        act()
        self.send("PostToolUse", tool, given, id)

    def read(self) -> None:
        self.call("Bash", {"command": "git log -1"})

    def edit(self) -> None:
        self.call("Edit", {"file_path": os.path.abspath("src/0/0/0.py")}, change_a_file)

    def opaque(self) -> None:
        self.call("Bash", {"command": "make"}, change_a_file)

    def store_megabytes(self) -> float:
        return Copies(self.home.undo_folder).size() / 2**20


def change_a_file() -> None:
    Path("src/0/0/0.py").write_text(f"value = {next(_ids)}\n")


def timed(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def first_snapshot(on: Hooks, off: Hooks, user_home: Path) -> None:
    copy = ["cp", "-a", user_home / "project", user_home / "copy"]
    os.sync()
    copying = timed(lambda: subprocess.run(copy, check=True))
    os.sync()
    snapshot = timed(lambda: on.send("PreToolUse", "Bash", {"command": "make"}, -1))
    on.send("PostToolUse", "Bash", {"command": "make"}, -1)
    print(f"first snapshot {snapshot:.1f} s, cp -a {copying:.1f} s")
    report("first snapshot / cp -a", snapshot / copying, at_most=2)

    # Again in another home, with read-only calls meanwhile. Those without undo feel the same load.
    busy = Hooks(Home(user_home / "busy"), "")
    try:
        warm(busy)
        keeping = threading.Thread(
            target=busy.send, args=("PreToolUse", "Bash", {"command": "make"}, -2)
        )
        keeping.start()
        pairs = []
        while keeping.is_alive():
            pairs.append((timed(busy.read), timed(off.read)))
    finally:
        stop_service(busy.home)
    during, beside = map(statistics.median, zip(*pairs, strict=True))
    print(f"the slowest read-only call meanwhile took {1000 * max(pairs)[0]:.0f} ms")
    report("read-only call during it / without undo", during / beside, at_most=1.25)


def warm(hooks: Hooks) -> None:
    hooks.read()
    while not (hooks.home.path / "service.sock").exists():
        time.sleep(0.05)
    hooks.read()


def measure(files: int, rounds: int) -> None:
    with scratch_user() as user_home, ExitStack() as stack:
        make_repository(user_home / "project", files)
        on = Hooks(Home(user_home / "on"), "")
        off = Hooks(Home(user_home / "off"), "[undo]\nenabled = false\n")
        for hooks in (on, off):
            stack.callback(stop_service, hooks.home)
            warm(hooks)
        print(f"\n{files:,} files")
        first_snapshot(on, off, user_home)
        on.opaque()
        size = on.store_megabytes()
        status = ["git", "--no-optional-locks", "status"]
        contenders: dict[str, Callable[[], object]] = {
            f"{call} {name}": getattr(hooks, call)
            for call in ("read", "edit", "opaque")
            for name, hooks in (("on", on), ("off", off))
        }
        contenders["git status"] = lambda: subprocess.run(status, capture_output=True, check=True)
        times = interleaved(contenders, rounds)
        print("both hooks, ms: " + ", ".join(f"{name} {1000 * t:.1f}" for name, t in times.items()))
        report("read-only call / without undo", times["read on"] / times["read off"], at_most=1.05)
        report("file edit / without undo", times["edit on"] / times["edit off"], at_most=1.25)
        added = times["opaque on"] - times["opaque off"]
        report("added to an opaque command / git status", added / times["git status"], at_most=1)
        grown = 1024 * (on.store_megabytes() - size) / (2 * rounds)
        print(f"the store holds {size:.0f} MB")
        report("kB added to the store by a call that changes one line", grown, at_most=8)
        if sys.platform == "linux":
            report("service's peak MB", service_peak(on.home), at_most=150)

        for hooks in (on, off):
            words = [sys.executable, "-I", "-m", "gateseal", "hook", "claude", "--home"]
            hooks.command = shlex.join([*words, str(hooks.home.path)])
        alone = interleaved({"on": on.opaque, "off": off.opaque}, 1)
        scans = (alone["on"] - alone["off"]) / times["git status"]
        report("the same with no watch, as on macOS / git status", scans, at_most=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[50_000, 500_000])
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()
    for files in options.files:
        measure(files, options.rounds)


if __name__ == "__main__":
    main()
