"""Running a held shell command for an agent that has gone: as the approver, in no sandbox."""

import subprocess

from msgspec import Struct

from gateseal.effects.tools import shell_command_of
from gateseal.errors import ApprovalError, InputError
from gateseal.gate import Result
from gateseal.gate.desk import Desk, Waiting
from gateseal.gate.held_calls import Revived, revive
from gateseal.store.tickets import Ticket


class Errand(Struct, frozen=True):
    ticket: Ticket
    call: Revived
    command: str
    folder: str


def prepare(desk: Desk, waiting: Waiting) -> Errand:
    """Refuses before anything is signed, if the command could not be run on that signature."""
    ticket, advice = waiting.ticket, "Approve it without --run, perhaps with --until."
    if waiting.gate:
        raise InputError(f"Ticket {ticket.id} is for {waiting.gate}, not this machine. {advice}")
    if desk.presence(ticket) == "waiting":
        raise InputError(f"The caller of ticket {ticket.id} is waiting to run it. {advice}")
    if ticket.is_from_first_release:
        raise InputError(
            f"Ticket {ticket.id} was held by an earlier release of Gateseal, which kept too little "
            f"to run it from here. {advice}"
        )
    call = revive(desk.home, ticket)
    if call is None:
        raise InputError(f"Ticket {ticket.id} was held by a program's own policy. {advice}")
    if (found := shell_command_of(call.action)) is None:
        raise InputError(f"--run is for a shell command, and ticket {ticket.id} is none. {advice}")
    if not call.keeper.would_ask(call.action, call.caller, waiting.proposal):
        raise InputError(
            f"Ticket {ticket.id} no longer says what its command would do: the policy, a script "
            "or the commits have changed since. Reject it, and let the agent ask again."
        )
    return Errand(ticket, call, *found)


def run(desk: Desk, errand: Errand) -> int:
    """Spend the grant, run the command, and seal what came of it. Returns its exit status."""
    call = errand.call
    answer = call.keeper.admit(call.action, call.caller)
    if answer.approved is None:
        if answer.decision == "allow":
            call.keeper.finish(answer.seq, call.action, Result("abandoned"))
        raise ApprovalError(f"Nothing was run, since the grant was not spent.\n{answer.message}")
    result = Result("unknown", error="It was interrupted.", facts={"run_by": "approver"})
    try:
        status = subprocess.run(["bash", "-c", errand.command], cwd=errand.folder).returncode
        facts = {"run_by": "approver", "exit_code": status}
        result = Result("failed" if status else "succeeded", facts=facts)
    except OSError as error:
        result = Result("abandoned", error=str(error), facts={"run_by": "approver"})
        raise
    finally:
        finished = call.keeper.finish(answer.seq, call.action, result)
        if result.outcome != "abandoned":
            status_text = f"It exited with {result.facts.get('exit_code')}."
            desk.note_run(errand.ticket, finished, result.error or status_text)
    return status
