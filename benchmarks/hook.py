"""The installed hook as a whole process, durable record included, and the service's memory."""

import argparse
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import peers
from harness import interleaved, report, scratch_user

from gateseal.adapters.service import client, stop_service
from gateseal.gate import wire
from gateseal.home import Home
from gateseal.hosts.handlers import COMPILED_CLIENT, client_command, client_line

COMMANDS = {
    "git status": "git status",
    "a pipeline": "find src -name '*.py' | xargs wc -l | sort -n | tail -5",
    "a refusal": "git reset --hard",
}
EMPTY, WARM, ALONE = "empty python -I -S", "gateseal", "gateseal, no service"
UNCOMPILED = "gateseal, Python client"


def event(command: str) -> bytes:
    return peers.event("Bash", {"command": command})


def as_a_host_would(start: str, command: str) -> Callable[[], object]:
    """Every contender starts the same way: from the shell wrapper that `install` writes."""
    line = f"{start} || exit 2"
    return lambda: subprocess.run(["sh", "-c", line], input=event(command), capture_output=True)


def compare(contenders: dict[str, str], home: Home, rounds: int) -> None:
    for label, command in COMMANDS.items():
        calls = {name: as_a_host_would(start, command) for name, start in contenders.items()}
        interleaved(calls, 10)
        before = home.store.size()
        times = interleaved(calls, rounds)
        if home.store.size() - before != 3 * rounds:
            sys.exit("Not every hook call was sealed.")
        print(f"\n{label}: " + ", ".join(f"{name} {1000 * t:.1f} ms" for name, t in times.items()))
        report(f"hook / {EMPTY}", times[WARM] / times[EMPTY], at_most=0.45)
        report(f"hook without its service / {EMPTY}", times[ALONE] / times[EMPTY], at_most=8)
        for peer in [name for name in times if name not in (EMPTY, WARM, UNCOMPILED, ALONE)]:
            report(f"hook / {peer}", times[WARM] / times[peer], at_most=0.33)


def service_memory(home: Home, calls: int) -> float:
    """Peak resident megabytes, after this many different calls over the client's protocol."""
    arguments = client_command("claude", home)[4:]
    for number in range(calls):
        payload = event(f"grep -rn word{number} src/module{number}.py | head -{number}")
        if client.ask_service(arguments, f"nonce-{number}", payload)[0] != 0:
            sys.exit("The service refused a harmless call.")
        os.chdir(home.path.parent / "project")
    return service_peak(home)


def service_peak(home: Home) -> float:
    with (
        socket.socket(socket.AF_UNIX) as peer,
        wire.socket_name(home.path / "service.sock") as name,
    ):
        peer.connect(name)
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    status = Path(f"/proc/{int.from_bytes(credentials[:4], sys.byteorder)}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--calls", type=int, default=100_000, help="before memory is read")
    options = parser.parse_args()
    with scratch_user() as user_home, ExitStack() as stack:
        home = Home().ensure()
        stack.callback(stop_service, home)
        if not COMPILED_CLIENT.exists():
            print("skipped the compiled client, which was not built")
        commands = {
            EMPTY: [sys.executable, "-I", "-S", "-c", "pass"],
            UNCOMPILED: client_command("claude", home),
            ALONE: [sys.executable, "-I", "-m", "gateseal", "hook", "claude"],
        }
        commands |= stack.enter_context(peers.hooks(user_home))
        contenders = {name: shlex.join(words) for name, words in commands.items()}
        compare({WARM: client_line(commands[UNCOMPILED])} | contenders, home, options.rounds)
        if options.calls and sys.platform == "linux":
            print()
            peak = service_memory(home, options.calls)
            report(f"service's MB after {options.calls:,} calls", peak, at_most=60)


if __name__ == "__main__":
    main()
