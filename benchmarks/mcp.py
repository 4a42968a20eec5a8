"""The round trip of an allowed `tools/call`: direct, and through each proxy.

Gateseal runs with its default policy, and seals a decision and an outcome for every call.
Calls follow one another with no pause, so work that a proxy puts off is still paid for.
"""

import argparse
import itertools
import json
import subprocess
import sys
import time
from pathlib import Path

import peers
from harness import GATESEAL, interleaved, report, scratch_user

PARTS = [sys.executable, "-I", str(Path(__file__).resolve().with_name("mcp_parts.py"))]
ECHO = [*PARTS, "echo"]


class Client:
    def __init__(self, command: list[str]) -> None:
        started = time.perf_counter()
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ids, self.calls = itertools.count(), 0
        about = {"capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
        self.ask("initialize", {"protocolVersion": "2025-11-25", **about})
        self.start_up = time.perf_counter() - started
        self.send({"method": "notifications/initialized"})
        self.tool = self.ask("tools/list", {})["tools"][0]["name"]  # Shugo adds a prefix

    def send(self, message: dict) -> None:
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, method: str, params: dict) -> dict:
        self.send({"id": next(self.ids), "method": method, "params": params})
        return json.loads(self.process.stdout.readline())["result"]

    def call(self) -> None:
        self.calls += 1
        text = f"hello {self.calls}"
        result = self.ask("tools/call", {"name": self.tool, "arguments": {"text": text}})
        if result["content"][0]["text"] != text:
            raise SystemExit(f"The call did not reach the server: {result}")

    def close(self) -> None:
        self.process.stdin.close()
        self.process.wait(30)


def shugo_command(program: Path) -> list[str]:
    settings = {
        "version": "0.1",
        "upstreams": {"echo": {"command": ECHO[0], "args": ECHO[1:]}},
        "rules": [{"id": "echo", "match": {"tool": "echo"}, "decision": "allow"}],
    }
    Path("guardrails.yaml").write_text(json.dumps(settings))
    return [str(program), "serve"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=60, help="of 25 calls each")
    options = parser.parse_args()
    shugo = peers.find("Shugo", "shugo/bin/shugo")
    with scratch_user():
        subprocess.run(
            [GATESEAL, "init"], stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        commands = {
            "direct": ECHO,
            "minimal relay": [*PARTS, "relay", *ECHO],
            "Gateseal": [GATESEAL, "mcp", "--name", "echo", "--", *ECHO],
            **({"Shugo": shugo_command(shugo)} if shugo else {}),
        }
        clients = {name: Client(command) for name, command in commands.items()}
        times = interleaved({name: each.call for name, each in clients.items()}, options.rounds, 25)
        for client in clients.values():
            client.close()
        verified = subprocess.run([GATESEAL, "verify", "--json"], capture_output=True, check=True)
    if json.loads(verified.stdout)["records"] < 2 * clients["Gateseal"].calls:
        raise SystemExit("The ledger does not hold two records for every call.")
    for name, client in clients.items():
        call, start_up = times[name] * 1000, client.start_up * 1000
        print(f"{name:14} {call:6.2f} ms a call {start_up:6.0f} ms to start")
    report("Gateseal / minimal relay", times["Gateseal"] / times["minimal relay"], at_most=2.2)
    if shugo:
        report("Gateseal / Shugo", times["Gateseal"] / times["Shugo"], at_most=0.5)


if __name__ == "__main__":
    main()
