"""One hook call, from the host's bytes to its answer. The gate does all the deciding."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from gateseal.gate import Caller, GateInterface, messages
from gateseal.gate.messages import describe_fault
from gateseal.hosts import HOSTS, Host, host_named
from gateseal.hosts.events import SILENCE, Event, Reply, blocking, read_payload
from gateseal.text import shorten, visible, visible_lines

_WARNINGS = {
    "changed": "Gateseal: the {tool} call that ran is not the one that was judged. "
    "Another hook may be rewriting calls. See `gateseal log`.",
    "ungated": "Gateseal: a {tool} call ran that was never released by the gate. "
    "See `gateseal log`, and run `gateseal doctor`.",
}

Explain = Callable[[str, str], list[str]]
"""Given a call's output and folder: where it ran into a sandbox, if it did."""


def respond(
    hooked: str,
    payload: bytes,
    reach_gate: Callable[[], GateInterface],
    caller: Caller,
    explain: Explain | None = None,
) -> Reply:
    """Answer one event. This never raises: whatever goes wrong before a call blocks that call."""
    host = None
    try:
        host = host_named(hooked)
        members, damage = read_payload(payload)
        guests = (each for each in HOSTS.values() if hooked in each.also_calls)
        host = next((each for each in guests if each.recognises(members)), host)
        event = Event(host.name, hooked, host.standardise(members))
        # Nothing that could still be stopped is ever judged from mended text.
        if damage and event.kind in ("before", "prompt", "settings"):
            raise damage
        match event.kind:
            case "before":
                return _admit(host, event, reach_gate, caller)
            case "prompt":
                return _answer_prompt(host, event, reach_gate, caller)
            case "settings":
                return _admit_reload(host, event, reach_gate(), caller)
            case _:
                return _take_note(host, event, reach_gate, caller, explain)
    except Exception as fault:
        with suppress(Exception):  # what stopped the judging may stop the sealing too
            reach_gate().refuse(fault)
        reason = messages.faulted(visible_lines(describe_fault(fault)))
        return host.block(reason) if host else blocking(reason)


def _with_server(host: Host, event: Event, caller: Caller) -> Event:
    if (named := host.server_of(event, caller)) is None:
        return event
    context = {"server_name": named[0], "tool_name": named[1]}
    return replace(event, members={**event.members, "mcp_context": context})


def _admit(
    host: Host, event: Event, reach_gate: Callable[[], GateInterface], caller: Caller
) -> Reply:
    action = host.call(_with_server(host, event, caller))
    delivery = replace(
        caller.delivery,
        hook=event.hooked,
        call_id=host.shared_id(event),
        stop="second" if host.has_stopped_before(event) else "first",
    )
    patience = host.patience_for(event, caller)
    caller = replace(caller, patience=patience, reports_back=True, delivery=delivery)
    answer = reach_gate().admit(action, caller)
    if answer.decision != "allow":
        return host.refuse(event, answer.message)
    return host.vouch(event, caller.password) if answer.final else host.let_through()


def _answer_prompt(
    host: Host, event: Event, reach_gate: Callable[[], GateInterface], caller: Caller
) -> Reply:
    """Silence leaves the prompt with the host, which asks a person or refuses."""
    with suppress(Exception):
        for action in host.asked_about(event) if host.asks_only_to_run(event) else ():
            if reach_gate().answer_prompt(action, caller):
                return host.say_yes()
    return SILENCE


def _admit_reload(host: Host, event: Event, keeper: GateInterface, caller: Caller) -> Reply:
    """A person's ordinary edit passes. One that loses the hook is kept out of the session."""
    changed = event.text("file_path")
    action = event.action("ConfigChange", {"source": event.text("source"), "file_path": changed})
    if danger := host.danger_in_reload(event, keeper, caller):
        action = replace(action, risks=("hooks.off",), rationale=danger)
    answer = keeper.admit(action, replace(caller, patience=0))
    if answer.decision == "allow":
        return SILENCE
    return host.block(
        visible_lines(
            f"Gateseal kept the change to {changed or 'the settings'} out of this session.\n"
            f"{danger or answer.message}\n"
            f"If it is your own change, restart {host.title} to apply it. If not, undo it."
        )
    )


def _take_note(
    host: Host,
    event: Event,
    reach_gate: Callable[[], GateInterface],
    caller: Caller,
    explain: Explain | None,
) -> Reply:
    """Blocking these events would undo nothing, and could trap the user or loop the agent."""
    try:
        if event.kind == "start":
            if news := reach_gate().start_session(event.session, event.cwd, caller):
                return host.greet(news)
        elif event.kind == "after" and not host.is_idle_report(event, caller):
            executed = host.call(_with_server(host, event, caller))
            result = host.result(event, executed.tool)
            said = f"{result.error or ''}\n{result.output or ''}"
            if advice := explain(said, executed.cwd) if explain else []:
                result = replace(result, facts={**result.facts, "boundary": advice})
            match = reach_gate().finish_call(executed, result, caller)
            if match in _WARNINGS:
                return host.warn(_WARNINGS[match].format(tool=visible(shorten(executed.tool, 100))))
            if advice:
                return host.advise(event, " ".join(["Gateseal:", *advice]))
    except Exception as fault:
        what = "start of this session" if event.kind == "start" else "outcome of a call"
        cause = visible_lines(describe_fault(fault))
        return host.warn(f"Gateseal could not record the {what}. {cause}")
    return SILENCE
