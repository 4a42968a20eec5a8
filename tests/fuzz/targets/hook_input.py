"""Every payload gets an answer that its host can read. Only what the gate allows goes through."""

import functools
import json
import os

from fuzz.edits import Edits, scripts
from gateseal.gate import Caller, open_gate
from gateseal.home import Home
from gateseal.hosts import HOSTS
from gateseal.hosts.respond import respond
from support import DATA

RISKY = {"command": "git push --force"}
CURSOR = {"conversation_id": "c", "cursor_version": "3", "workspace_roots": ["/work"]}
COPILOT = {"sessionId": "s", "timestamp": 1, "cwd": "/work", "toolName": "bash"}
FROM_DOCUMENTATION = [
    CURSOR | {"hook_event_name": "preToolUse", "tool_name": "Shell", "tool_input": RISKY},
    CURSOR | {"hook_event_name": "beforeShellExecution", **RISKY},
    CURSOR | {"hook_event_name": "beforeMCPExecution", "tool_name": "drop", "tool_input": "{}"},
    COPILOT | {"toolArgs": json.dumps(RISKY)},
    COPILOT | {"toolArgs": RISKY, "toolResult": {"resultType": "failure"}},
]
BEFORE_A_CALL = [host.before for host in HOSTS.values()]


class Watched:
    """The real gate, with a note of what it decided."""

    def __init__(self, keeper):
        self.keeper, self.decisions = keeper, []

    def __getattr__(self, name):
        return getattr(self.keeper, name)

    def admit(self, action, caller):
        answer = self.keeper.admit(action, caller)
        self.decisions.append(answer.decision)
        return answer


@functools.cache
def samples():
    files = sorted((DATA / "hosts").glob("*.jsonl"))
    recorded = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    kinds = {(each["hook_event_name"], each.get("tool_name")): each for each in recorded}
    return [*kinds.values(), *FROM_DOCUMENTATION]


@functools.cache
def keeper_of(home):
    return open_gate(Home(home).ensure().path)


def seeds():
    return scripts(len(samples()), each=1)


def feed(data):
    edits = Edits(data)
    sample, host = edits.pick(samples()), edits.pick(HOSTS)
    if edits.below(4):
        payload = json.dumps(edits.to_json(sample)).encode()
    else:
        payload = edits.to_bytes(json.dumps(sample).encode())
    gate = Watched(keeper_of(os.environ["GATESEAL_HOME"]))

    reply = respond(host, payload, lambda: gate, Caller())

    assert reply.code in (0, 2)
    assert reply.code == 0 or reply.stderr.strip()
    assert isinstance(json.loads(reply.stdout or "{}"), dict)
    assert reply.stderr.replace("\n", "").isprintable()
    assert "unexpected" not in reply.stderr
    if reply.code == 0:
        # A report whose output was cut inside a character is the one thing that is mended.
        members = json.loads(payload.decode(errors="replace"))
        is_call = members.get("hook_event_name") in BEFORE_A_CALL
        assert gate.decisions == ["allow"] or not (gate.decisions or is_call)
