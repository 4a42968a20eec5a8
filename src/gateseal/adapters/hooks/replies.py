"""The answers that each host honours."""

import json

from msgspec import Struct

from gateseal.adapters.hooks.events import Event
from gateseal.adapters.hooks.hosts import CLAUDE, CODEX, COPILOT, CURSOR, GEMINI, Host
from gateseal.effects.password import with_password

BLOCK = 2
"""With a reason on stderr, the one refusal that survives a stray line on stdout."""


class Reply(Struct, frozen=True):
    code: int = 0
    stdout: str = ""
    stderr: str = ""


SILENCE = Reply()


def let_through(host: Host) -> Reply:
    """Silence where that is enough: an explicit `allow` would skip the host's own checks."""
    return Reply(stdout=_line(permission="allow")) if host is CURSOR else SILENCE


def vouch(event: Event, password: str | None) -> Reply:
    """Let a call through, and spare it the host's own prompt if that can be done from here."""
    if event.host is CLAUDE and asks_only_to_run(event):
        return _specific(event, permissionDecision="allow")
    if event.host is GEMINI and password and event.text("tool_name") == "run_shell_command":
        return _specific(event, tool_input=with_password(event.members["tool_input"], password))
    return let_through(event.host)


def say_yes(prompt: Event) -> Reply:
    return _specific(prompt, decision={"behavior": "allow"})


def asks_only_to_run(event: Event) -> bool:
    """Hosts also use their prompts to put a question, or to ask for more than the one call."""
    tool = event.text("tool_name")
    if event.host is CODEX:
        reason = str(event.members["tool_input"].get("description"))
        is_command = tool == "Bash" and not reason.startswith("network-access ")
        return is_command or tool == "apply_patch" or tool.startswith("mcp__")
    is_planning = event.text("permission_mode") == "plan"
    return not is_planning and tool not in ("AskUserQuestion", "ExitPlanMode")


def _specific(event: Event, **members: object) -> Reply:
    named = {"hookEventName": event.text("hook_event_name") or event.host.before, **members}
    return Reply(stdout=_line(hookSpecificOutput=named))


def block(host: Host | None, reason: str) -> Reply:
    stdout = ""
    if host is CLAUDE:
        # Given only stderr, it shows the model the hook's whole command line too.
        stdout = _line(decision="block", reason=reason)
    elif host is CURSOR:
        stdout = _line(permission="deny", user_message=reason, agent_message=reason)
    elif host is COPILOT:
        stdout = _line(permissionDecision="deny", permissionDecisionReason=reason)
    return Reply(BLOCK, stdout, reason + "\n")


def warning(host: Host, text: str) -> Reply:
    """For the user, about something that can no longer be stopped. It holds nothing up."""
    return Reply(0, "" if host.experimental else _line(systemMessage=text), text + "\n")


def _line(**members: object) -> str:
    return json.dumps(members) + "\n"
