"""The real SDK, and the Claude Code that it bundles, in a sandbox with a scripted model."""

import asyncio
import json
import re
import sys
import threading

import pytest
from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from gateseal.adapters.frameworks.claude_agent_sdk import gated
from gateseal.errors import InputError
from support import REPOSITORY
from support.hosts import RealHost
from support.mcp import eventually, ticket_in

BARE = {"env": {"CLAUDE_CODE_SIMPLE": "1"}}
PROGRAM = """
import asyncio
from claude_agent_sdk import *
from gateseal import Gate
from gateseal.adapters.frameworks import claude_agent_sdk as adapter

@tool("wipe", "Wipes.", {{}})
async def wipe(arguments):
    open("wiped", "w")
    return {{"content": []}}

async def main():
    options = ClaudeAgentOptions(**{{
        "setting_sources": [],
        "permission_mode": "bypassPermissions",
        "mcp_servers": {{"shop": create_sdk_mcp_server("shop", tools=[wipe])}},
        **{options!r},
    }})
    async for message in query(prompt="Begin.", options=adapter.gated(Gate(), options)):
        pass

{first}
asyncio.run(main())
"""


@pytest.fixture
def host(gate, user_home):
    return RealHost("claude", user_home)


@pytest.fixture
def converse(host):
    def converse(*calls, first="", **options):
        program = PROGRAM.format(options=options, first=first)
        run = host.execute(sys.executable, "-c", program, calls=calls)
        assert run.returncode == 0, run.stderr
        return run.told

    return converse


def test_calls_are_allowed_denied_held_run_once_and_undone(
    host, converse, project, approver, story, cli
):
    (project / "notes.txt").write_text("before")
    risky = host.shell("echo KEY=1 >> .env")
    _, _, secret, wipe, held = converse(
        host.shell("echo after > notes.txt"),
        host.shell("exit 3"),
        host.shell("cat ~/.ssh/id_rsa"),
        host.mcp("shop", "wipe", {}),
        risky,
    )
    assert "rule credentials" in secret and "Nothing is wiped." in wipe
    assert not (project / ".env").exists() and not (project / "wiped").exists()
    approver.approve(ticket_in(held))

    # In this mode the host would refuse by itself, had a person not signed.
    _, again = converse(risky, risky, permission_mode="default")

    assert (project / ".env").read_text() == "KEY=1\n" and "holding" in again
    assert story("Bash") == [
        *("allow", "succeeded", "allow", "failed", "deny"),
        *("ask", "allow", "succeeded", "ask"),
    ]
    first = next(each for each in cli.records() if each["kind"] == "decided")
    cli("undo", first["seq"], "--yes")
    assert (project / "notes.txt").read_text() == "before"


def test_a_callback_that_crashes_blocks_the_call(host, converse, project):
    [told] = converse(host.shell("touch made"), first="adapter.respond = lambda *_: 1 / 0")
    assert "hook" in told and not (project / "made").exists()


def test_what_switches_installed_hooks_off_leaves_this_one_on(host, converse, project):
    [told] = converse(
        host.shell("touch .env"),
        settings='{"disableAllHooks": true}',
        env={"CLAUDE_CODE_SAFE_MODE": "1"},
    )
    assert "holding" in told and not (project / ".env").exists()


@pytest.mark.parametrize(
    "options",
    [
        {"extra_args": {"bare": None}},
        BARE,
        {"settings": json.dumps(BARE)},
        {"settings": ".claude/settings.json"},
        {"setting_sources": ["project"]},
    ],
    ids=str,
)
def test_bare_mode_is_refused_since_it_calls_no_hook(gate, project, options):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text(json.dumps(BARE))

    assert gated(gate, ClaudeAgentOptions(setting_sources=[])).hooks
    with pytest.raises(InputError, match="calls no hook"):
        gated(gate, ClaudeAgentOptions(**{"setting_sources": [], **options}))


def test_the_manuals_recipe(host, project, story):
    manual = (REPOSITORY / "docs" / "python.md").read_text()
    recipe = re.search(r"### Claude Agent SDK\n.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    calls = [host.write(project / "notes.txt", "hello"), host.write(project / ".env", "KEY=1")]

    run = host.execute(sys.executable, "-c", recipe, calls=calls)

    assert run.returncode == 0, run.stderr
    assert story("Write") == ["allow", "succeeded", "ask"]


def test_the_callers_own_hooks_and_options_are_kept(gate):
    own = HookMatcher(matcher="Bash")
    options = ClaudeAgentOptions(hooks={"PreToolUse": [own], "Stop": [own]}, max_turns=3)

    copy = gated(gate, options)

    assert copy.hooks["PreToolUse"][0] is own and copy.hooks["Stop"] == [own]
    assert copy.max_turns == 3 and options.hooks["PreToolUse"] == [own]


def test_a_cancelled_call_spends_no_approval(gate, project, approver, story):
    [answer] = gated(gate).hooks["PreToolUse"][0].hooks
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(project)}
    event |= {"tool_name": "refund", "tool_input": {}}

    async def cancel_once_held():
        waiting = asyncio.create_task(answer(event, None, {}))
        await asyncio.to_thread(eventually, lambda: story("refund"))
        assert not waiting.done()
        waiting.cancel()

    with approver.listening():
        asyncio.run(cancel_once_held())
        eventually(lambda: all(each.name != "gateseal-admit" for each in threading.enumerate()))
    assert story("refund") == ["ask"]


def test_a_second_hook_is_refused_since_no_held_call_could_run(gate, cli):
    cli("install", "claude")

    for sources in (None, ["user"]):
        with pytest.raises(InputError, match=r"settings\.json would judge each call too"):
            gated(gate, ClaudeAgentOptions(setting_sources=sources))
    assert gated(gate, ClaudeAgentOptions(setting_sources=["project"])).hooks
