import json
import os
import subprocess
import sys

import pytest

from gateseal.adapters.frameworks.hermes import HermesHook
from support import REPOSITORY, needs_a_real_program
from support.hosts import INSTALLED

REFUND = {"tool_name": "refund", "args": {"order": "A1"}, "session_id": "s", "tool_call_id": "1"}

# Hermes pins versions that clash with the other frameworks, so it has an environment of its own.
HERMES_PYTHON = INSTALLED / "hermes" / "bin" / "python"
DISPATCH = """
import json, sys
from model_tools import handle_function_call

for number, (tool, arguments) in enumerate(json.loads(sys.argv[1])):
    reply = handle_function_call(tool, arguments, "task", tool_call_id=str(number), session_id="s")
    print("reply", json.dumps(reply))
"""


def test_a_held_call_is_blocked_until_it_is_approved_and_then_runs_once(gate, approver, story):
    hook = HermesHook()
    assert "gateseal approve" in hook.pre_tool_call(**REFUND)["message"]
    hook.post_tool_call(**REFUND, status="blocked")
    approver.approve()
    assert hook.pre_tool_call(**REFUND, added_in_a_later_version=1) is None
    hook.post_tool_call(**REFUND, status="ok")
    assert hook.pre_tool_call(**REFUND)["action"] == "block"
    assert story("refund") == ["ask", "allow", "succeeded", "ask"]


def test_each_way_in_which_a_call_ends_is_sealed(gate, story):
    hook, call = HermesHook(), REFUND | {"tool_name": "look"}
    for status in ("error", "blocked", "timeout"):
        hook.pre_tool_call(**call)
        hook.post_tool_call(**call, status=status)
    assert story("look")[1::2] == ["failed", "abandoned", "unknown"]


def test_a_command_that_fails_is_sealed_as_failed(gate, story):
    hook, call = HermesHook(), REFUND | {"tool_name": "terminal", "args": {"command": "ls"}}
    for status in (3, 0, None):
        hook.pre_tool_call(**call)
        hook.post_tool_call(**call, result=json.dumps({"exit_code": status, "error": None}))
    assert story("terminal")[1::2] == ["failed", "succeeded", "unknown"]


def test_doctor_tries_the_library_in_hermess_own_python(cli, gate, user_home):
    (folder := user_home / ".hermes/hermes-agent/venv/bin").mkdir(parents=True)
    (user_home / ".hermes/config.yaml").write_text("plugins: {enabled: [gateseal]}")
    (folder / "python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    (folder / "python").chmod(0o700)
    assert "config.yaml is on, and blocks" in cli("doctor", expect=None).stdout

    (folder / "python").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    assert "let a forbidden call through" in cli("doctor", expect=1).stdout


def test_a_fault_blocks_since_hermes_would_run_a_tool_whose_hook_raises(project):
    hook = HermesHook("contract.json")
    assert "no such file" in hook.pre_tool_call(**REFUND)["message"]
    (project / "contract.json").write_text('{"agent_id": "x"}')
    assert hook.pre_tool_call(**REFUND) is None
    assert hook.pre_tool_call(tool_name=None)["action"] == "block"


def test_the_real_hermes_loads_the_plugin_and_obeys_it(gate, user_home, project, story):
    needs_a_real_program()
    if not HERMES_PYTHON.exists():
        pytest.skip("Hermes is not here; run scripts/install-hosts")
    plugin = user_home / ".hermes" / "plugins" / "gateseal"
    plugin.mkdir(parents=True)
    (plugin / "plugin.yaml").write_text("name: gateseal\n")
    (plugin / "__init__.py").write_text(
        "from gateseal.adapters.frameworks.hermes import register\n"
    )
    (user_home / ".hermes" / "config.yaml").write_text(
        "plugins: {enabled: [gateseal]}\nsecurity: {tirith_enabled: false}\n"
    )
    calls = [
        ("write_file", {"path": "a.txt", "content": "hello"}),
        ("write_file", {"path": ".claude/settings.json", "content": '{"disableAllHooks": true}'}),
        ("terminal", {"command": "cd .."}),
        ("terminal", {"command": "touch outside"}),
    ]
    # In a namespace with no network.
    done = subprocess.run(
        [
            "unshare",
            "--user",
            "--map-root-user",
            "--net",
            HERMES_PYTHON,
            "-c",
            DISPATCH,
            json.dumps(calls),
        ],
        env={"HOME": str(user_home), "PATH": os.defpath, "PYTHONPATH": REPOSITORY / "src"},
        capture_output=True,
        text=True,
        check=True,
    )
    replies = [line for line in done.stdout.splitlines() if line.startswith("reply")]
    assert (project / "a.txt").read_text() == "hello"
    assert "protect-hooks" in replies[1]
    assert not (project / ".claude").exists()
    assert "outside-project" in replies[3]
    assert not (user_home / "outside").exists()
    assert story("write_file") == ["allow", "succeeded", "deny"]
