"""Which of a host's own permission prompts the gate answers."""

import json

import pytest

from gateseal.action import Action
from gateseal.adapters.service import serving_run
from gateseal.gate import Caller, Gatekeeper
from gateseal.gate.remote import RemoteGate
from gateseal.hosts.events import Reply
from gateseal.hosts.respond import respond

UNATTENDED = 'extends = "unattended"\n'
YES = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
PUSH = {"command": "git push --force"}


class Session:
    def __init__(self, host, home, project):
        self.host, self.keeper, self.project = host, Gatekeeper(home), project

    def send(self, name, **members):
        call = {"tool_name": "Bash", "tool_input": {"command": "make"}}
        common = {"session_id": "s", "transcript_path": "", "cwd": str(self.project)}
        named = {} if name == "PermissionRequest" else {"tool_use_id": "call-1"}
        payload = json.dumps(common | call | named | {"hook_event_name": name} | members)
        return respond(self.host, payload.encode(), lambda: self.keeper, Caller())

    def is_answered(self, **members):
        reply = self.send("PermissionRequest", **members)
        assert reply == Reply() or json.loads(reply.stdout) == {"hookSpecificOutput": YES}
        return reply != Reply()


@pytest.fixture
def claude(approver, project):
    approver.home.policy_file.write_text(UNATTENDED)
    return Session("claude", approver.home, project)


@pytest.fixture
def codex(claude, approver, project):
    return Session("codex", approver.home, project)


def test_one_release_answers_one_prompt_about_that_very_call(codex, project):
    assert not codex.is_answered()
    assert codex.send("PreToolUse") == Reply()

    assert not codex.is_answered(tool_input={"command": "make install"})
    assert not codex.is_answered(cwd=str(project / "elsewhere"))
    assert not codex.is_answered(session_id="another")
    assert codex.is_answered(tool_input={"command": "make", "description": "It needs the network."})
    assert not codex.is_answered()


def test_a_call_that_has_ended_answers_nothing(codex):
    codex.send("PreToolUse")
    codex.send("PostToolUse", tool_response="")

    assert not codex.is_answered()


@pytest.mark.parametrize("decision", ["deny", "ask"])
def test_a_release_does_not_outrank_a_later_objection(codex, approver, decision):
    codex.send("PreToolUse")
    rule = f'[rules.make]\ndecision = "{decision}"\nwhen.program = "make"'
    approver.home.policy_file.write_text(UNATTENDED + rule)

    assert not codex.is_answered()


def test_under_coding_only_a_signed_call_is_answered(claude, approver):
    approver.home.policy_file.write_text('extends = "coding"')
    assert claude.send("PreToolUse") == Reply() and not claude.is_answered()
    assert claude.send("PreToolUse", tool_input=PUSH).code == 2
    assert not claude.is_answered(tool_input=PUSH)
    approver.approve()

    reply = json.loads(claude.send("PreToolUse", tool_input=PUSH).stdout)

    assert reply["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert claude.is_answered(tool_input=PUSH)


@pytest.mark.parametrize(
    ("host", "members"),
    [
        ("codex", {"tool_input": {"command": "make", "description": "network-access a.example"}}),
        ("codex", {"tool_name": "request_permissions", "tool_input": {"permissions": {}}}),
        ("claude", {"tool_name": "ExitPlanMode", "tool_input": {}}),
        ("claude", {"tool_name": "AskUserQuestion", "tool_input": {"questions": []}}),
        ("claude", {"permission_mode": "plan"}),
    ],
)
def test_a_prompt_that_asks_for_more_than_the_call_stays_with_the_host(host, members, request):
    session = request.getfixturevalue(host)

    assert session.send("PreToolUse", **members) == Reply()
    assert not session.is_answered(**members)


def test_a_fault_leaves_the_prompt_with_the_host(claude, approver):
    claude.send("PreToolUse")
    approver.home.policy_file.write_text("extends = ")

    assert not claude.is_answered()


def test_a_prompt_is_answered_through_an_isolated_runs_socket(claude, tmp_path, project):
    make = Action(tool="Bash", input={"command": "make"}, cwd=str(project))
    remote, caller = RemoteGate(tmp_path / "gate.sock"), Caller(reports_back=True)

    with serving_run(claude.keeper, Caller(), tmp_path):
        assert remote.admit(make, caller).final
        assert [remote.answer_prompt(make, caller) for _ in "12"] == [True, False]
