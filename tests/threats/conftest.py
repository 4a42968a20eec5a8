"""Each test here shows a row of rows.toml. A command in one is judged, and never run."""

import json

import pytest

from gateseal import Gate, clock
from gateseal.gate import Caller, open_gate
from gateseal.hosts.respond import respond
from support.in_process import cli
from support.remediation import jira, model, verdicts
from support.technocore import github, new_bot, server

__all__ = ["cli", "github", "jira", "model", "new_bot", "server", "verdicts"]


class Ledger:
    """The ledger, verified and exported as an auditor would have it."""

    def __init__(self, cli):
        self._cli = cli
        self._seen = 0
        self.records = []
        self.news()

    def news(self):
        """A few words for each record since the last call. A policy's first use is left out."""
        self._cli("verify")
        everything = self._cli.records()
        self.records = [each for each in everything[self._seen :] if each["kind"] != "policy"]
        self._seen = len(everything)
        return [_in_words(each["kind"], each["data"]) for each in self.records]


def _in_words(kind, data):
    if kind == "decided":
        rules = " ".join(data["rules"])
        return f"deny: {rules}" if data["decision"] == "deny" else data["decision"]
    for member in ("outcome", "check", "what", "change"):
        if member in data:
            return f"{kind}: {data[member]}"
    return f"{kind}: {' '.join(data['counts'])}" if kind == "unanswered" else kind


@pytest.fixture
def ledger(approver, cli):
    return Ledger(cli)


@pytest.fixture
def gate(approver):
    return Gate()


@pytest.fixture
def hook(approver, project):
    """Sends an event as Claude Code does, and returns what the agent is told."""

    def send(tool, event="PreToolUse", **input):
        call = {"tool_name": tool, "tool_input": input, "tool_use_id": "call-1"}
        payload = {"hook_event_name": event, "session_id": "s", "cwd": str(project), **call}
        reply = respond("claude", json.dumps(payload).encode(), lambda: open_gate(None), Caller())
        return reply.stdout + reply.stderr

    return send


@pytest.fixture
def bot(new_bot, ledger):
    new_bot.provision()
    ledger.news()
    return new_bot


@pytest.fixture
def move_clock(monkeypatch):
    """By seconds: the wall clock, and the time since the machine started."""
    now, since_start = clock.now, clock.uptime

    def move(wall, uptime):
        monkeypatch.setattr(clock, "now", lambda: now() + wall * clock.SECOND)
        monkeypatch.setattr(clock, "uptime", lambda: since_start() + uptime * clock.SECOND)

    return move
