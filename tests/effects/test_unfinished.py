"""Every surface refuses what was not followed to its end, and none offers it for approval."""

import json

import pytest

from gateseal import Denied, Gate


@pytest.mark.parametrize("policy", ['extends = "coding"', 'default = "ask"'])
def test_a_syntax_error_does_not_make_a_denial_approvable(policy, cli, gate_home, project):
    command = "rm -rf ~/.gateseal\nif"
    gate = Gate()
    (gate_home / "policy.toml").write_text(policy)
    event = {
        "hook_event_name": "PreToolUse",
        "session_id": "s",
        "cwd": str(project),
        "tool_name": "Bash",
        "tool_input": {"command": command},
    }

    with pytest.raises(Denied) as refusal:
        gate.enforce("Bash", {"command": command})
    hook = cli("hook", "claude", input=json.dumps(event).encode(), expect=2)
    check = cli.json("check", command, expect=3)

    assert check["decision"] == "deny"
    for message in (str(refusal.value), hook.stderr):
        assert "Correct it, or split it" in message
        assert "Do not look for another way" not in message
    decided = [record["data"] for record in cli.records() if record["kind"] == "decided"]
    assert [each["decision"] for each in decided] == ["deny", "deny"]
    assert cli.json("pending") == []
