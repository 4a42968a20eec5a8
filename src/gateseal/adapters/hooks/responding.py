"""One hook call, from the host's bytes to its answer. The gate does all the deciding."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gateseal.adapters.hooks.events import Event, read_event
from gateseal.adapters.hooks.hosts import CODEX, COPILOT, CURSOR, Host, Places, host_named
from gateseal.adapters.hooks.replies import (
    SILENCE,
    Reply,
    asks_only_to_run,
    block,
    let_through,
    say_yes,
    vouch,
    warning,
)
from gateseal.adapters.hooks.results import result_of
from gateseal.gate import Caller, Keeper, messages
from gateseal.gate.messages import describe_fault
from gateseal.text import shorten, visible, visible_lines

_WARNINGS = {
    "changed": "Gateseal: the {tool} call that ran is not the one that was judged. "
    "Another hook may be rewriting calls. See `gateseal log`.",
    "ungated": "Gateseal: a {tool} call ran that was never released by the gate. "
    "See `gateseal log`, and run `gateseal doctor`.",
}


def respond(host: str, payload: bytes, open_keeper: Callable[[], Keeper], caller: Caller) -> Reply:
    """Answer one event. This never raises: whatever goes wrong before a call blocks that call."""
    sender = None
    try:
        sender = hooked = host_named(host)
        event = read_event(hooked, payload)
        sender = event.host
        if event.kind == "before":
            action = event.call()
            answer = open_keeper().admit(action, _caller_for(event, hooked, caller))
            if answer.decision != "allow":
                return block(sender, answer.message)
            return vouch(event, caller.password) if answer.final else let_through(sender)
        if event.kind == "prompt":
            return _answer_prompt(event, open_keeper, caller)
        if event.kind == "settings":
            from gateseal.adapters.hooks.reloading import guard_reload

            return guard_reload(event, open_keeper(), caller)
        return _take_note(event, hooked, open_keeper, caller)
    except Exception as fault:
        with suppress(Exception):  # what stopped the judging may stop the sealing too
            open_keeper().refuse(fault)
        return block(sender, messages.faulted(visible_lines(describe_fault(fault))))


def _answer_prompt(event: Event, open_keeper: Callable[[], Keeper], caller: Caller) -> Reply:
    """Silence leaves the prompt with the host, which asks a person or refuses."""
    with suppress(Exception):
        action = event.call()
        if asks_only_to_run(event) and open_keeper().answer_prompt(action, caller):
            return say_yes(event)
    return SILENCE


def _caller_for(event: Event, hooked: Host, caller: Caller) -> Caller:
    delivery = replace(caller.delivery, stop="first", hook=hooked.name)
    # One call may reach both a host's own hook and Claude Code's, and must not need two grants.
    if event.host is CURSOR:
        delivery = replace(delivery, call_id=event.text("tool_use_id") or None)
    elif event.host is COPILOT and hooked is not COPILOT:
        delivery = replace(delivery, stop="second")
    # A patch that Codex finds in a shell command comes a second time, as that command's child.
    elif event.host is CODEX and event.text("tool_name") == "apply_patch":
        delivery = replace(delivery, stop="second" if event.text("parent_tool_use_id") else "first")
    return replace(caller, patience=event.host.patience, reports_back=True, delivery=delivery)


def _take_note(
    event: Event, hooked: Host, open_keeper: Callable[[], Keeper], caller: Caller
) -> Reply:
    """Blocking these events would undo nothing, and could trap the user or loop the agent."""
    try:
        if event.kind == "start":
            open_keeper().start_session(event.session, event.cwd, caller)
        elif event.kind == "after" and not _is_idle_report(event, hooked, caller):
            executed = event.call()
            match = open_keeper().finish_call(executed, result_of(event, executed.tool), caller)
            if match in _WARNINGS:
                tool = visible(shorten(executed.tool, 100))
                return warning(event.host, _WARNINGS[match].format(tool=tool))
    except Exception as fault:
        what = "start of this session" if event.kind == "start" else "outcome of a call"
        cause = visible_lines(describe_fault(fault))
        return warning(event.host, f"Gateseal could not record the {what}. {cause}")
    return SILENCE


def _is_idle_report(event: Event, hooked: Host, caller: Caller) -> bool:
    """Cursor reports calls that were denied, and repeats its reports to Claude Code's hooks."""
    if event.host is not CURSOR:
        return False
    if event.members.get("failure_type") == "permission_denied":
        return True
    if hooked is CURSOR:
        return False
    from gateseal.adapters.hooks.survey import survey

    return bool(survey(CURSOR, Places(Path(caller.user_home), Path(event.cwd))).gates)
