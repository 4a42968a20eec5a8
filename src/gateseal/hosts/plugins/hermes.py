"""Written by `gateseal install`. It hands each tool call to Gateseal, and decides nothing.

It runs in Hermes's own Python, so it imports nothing of Gateseal's.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

HOOKS: dict[str, Any] = {}


def register(ctx: Any) -> None:
    ctx.register_hook("pre_tool_call", _before_call)
    ctx.register_hook("post_tool_call", _after_call)
    ctx.register_hook("pre_llm_call", _before_turn)


def _before_call(**event: Any) -> dict[str, str] | None:
    """Hermes runs a tool whose hook raises, so every fault is answered with a block."""
    try:
        answer = _send("PreToolUse", event)
        if answer.returncode == 0:
            return None
        refusal = answer.stderr.strip()
    except Exception as fault:
        refusal = f"Gateseal's hook failed ({fault!r}), so this call is blocked."
    return {"action": "block", "message": refusal or "Gateseal's hook was killed."}


def _after_call(**event: Any) -> None:
    if event.get("status") != "blocked":
        _send(
            "PostToolUse",
            event,
            tool_response=event.get("result"),
            status=event.get("status"),
            error=event.get("error_message"),
            exit_status=exit_status_in(event),
        )


def _before_turn(**event: Any) -> dict[str, str] | None:
    if event.get("is_first_turn") and (said := _send("SessionStart", event).stdout):
        with suppress(KeyError):
            return {"context": json.loads(said)["hookSpecificOutput"]["additionalContext"]}
    return None


def _send(name: str, event: dict[str, Any], **outcome: object) -> subprocess.CompletedProcess[str]:
    task = event.get("task_id") or ""
    members = {
        "hook_event_name": name,
        "session_id": event.get("session_id") or task or "hermes",
        "cwd": directory_of(task),
        "tool_name": event.get("tool_name"),
        "tool_input": event.get("args"),
        "tool_use_id": event.get("tool_call_id"),
    }
    return subprocess.run(
        ["/bin/sh", "-c", HOOKS[name][0]["command"]],
        input=json.dumps(members | outcome, default=str),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def exit_status_in(event: dict[str, Any]) -> int | None:
    """Hermes reports a command as `ok` whatever its status, which is a member of the result."""
    with suppress(ValueError, TypeError, KeyError):
        result = json.loads(event["result"]) if event["tool_name"] == "terminal" else {}
        # One that was sent to the background has 0 for having started.
        if isinstance(result["exit_code"], int) and "pid" not in result:
            return result["exit_code"]
    return None


def directory_of(task_id: str) -> str:
    """Where Hermes resolves relative paths: its terminal remembers a `cd` between calls."""
    recorded = getattr(sys.modules.get("tools.terminal_tool"), "get_session_cwd", None)
    directory = (recorded and recorded(task_id)) or os.environ.get("TERMINAL_CWD", "")
    directory = os.path.expanduser(directory)
    return directory if os.path.isabs(directory) else os.getcwd()
