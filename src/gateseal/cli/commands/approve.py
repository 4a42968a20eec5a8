"""`gateseal pending`, `approve` and `reject`."""

import functools
import time
from collections.abc import Callable
from typing import Annotated

import typer

from gateseal.approval.attention import Inattentive
from gateseal.approver import open_desk
from gateseal.approver.keys import usable_key_files
from gateseal.cli import terminal
from gateseal.cli.approver_keys import unlock
from gateseal.cli.options import ApproverOption, HomeOption, JsonOption
from gateseal.cli.output import say, say_json, say_table, warn
from gateseal.cli.review import age_of, review
from gateseal.clock import format_time
from gateseal.errors import InputError, Unreachable, VerificationError
from gateseal.gate.answers import NotEnrolled
from gateseal.gate.desk import Desk
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.store.tickets import Ticket
from gateseal.text import shorten

app = typer.Typer()

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1


@app.command()
def pending(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List the actions that are waiting for a person."""
    queue = open_desk(Home(home)).queue()
    if as_json:
        say_json([_as_data(ticket) | ({"gate": gate} if gate else {}) for ticket, gate in queue])
    elif queue:
        headings = ["GATE", "TICKET", "AGE", "TOOL", "RULES", "ACTION"]
        rows = [(gate or "(here)", *_as_row(ticket)) for ticket, gate in queue]
        first = 0 if any(gate for _, gate in queue) else 1
        say_table(headings[first:], [row[first:] for row in rows])
        say("\nRun `gateseal approve TICKET` to read one and answer it.")
    else:
        say("Nothing is waiting.")


@app.command()
def approve(
    ticket: Annotated[
        str | None, typer.Argument(metavar="TICKET", help="By default, each one that is waiting.")
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Stay and answer; held calls wait while you do.")
    ] = False,
    approver: ApproverOption = None,
    home: HomeOption = None,
) -> None:
    """Read a held action, and sign for it or reject it."""
    desk = open_desk(Home(home))
    named = [desk.fetch(ticket).ticket] if ticket else None
    if not (named or watch or desk.pending()):
        say("Nothing is waiting. `gateseal approve --watch` stays for what comes.")
        return
    files = usable_key_files(desk.home, approver)
    terminal.require_terminal("Approving")
    # One passphrase for a sitting. The key lives only in this process's memory.
    key = functools.cache(lambda: unlock(files))
    if watch:
        _watch(desk, key)
    for each in named or desk.pending():
        review(desk, desk.fetch(each.id), key)


@app.command()
def reject(
    ticket: Annotated[str, typer.Argument(metavar="TICKET", help="As `pending` lists it.")],
    message: Annotated[
        str, typer.Option("--message", "-m", metavar="TEXT", help="What to tell the agent.")
    ] = "",
    home: HomeOption = None,
) -> None:
    """Turn down a held action, or withdraw an approval that has not been used."""
    open_desk(Home(home)).reject(ticket, message)
    say(f"Rejected {ticket}.")


def _watch(desk: Desk, key: Callable[[], SigningKey]) -> None:
    passed_over: set[str] = set()
    with desk.listening():
        if not desk.pending():
            key()
        while True:
            say("Watching for held actions. Ctrl-C stops.")
            ticket = _next_ticket(desk, passed_over)
            try:
                typer.echo("\a")
                review(desk, desk.fetch(ticket), key)
            except Inattentive as lapse:
                if lapse.lapse == "budget":
                    raise
                warn(str(lapse))
            except Unreachable as error:
                warn(str(error))
            except (InputError, VerificationError, NotEnrolled) as error:
                warn(str(error))
                passed_over.add(ticket)


def _next_ticket(desk: Desk, passed_over: set[str]) -> str:
    warned = False
    while True:
        try:
            for ticket in desk.pending():
                if ticket.id not in passed_over:
                    return ticket.id
            warned = False
        except Unreachable as error:
            if not warned:
                warn(str(error))
            warned = True
        time.sleep(_RETRY_SECONDS if warned else _POLL_SECONDS)


def _as_row(ticket: Ticket) -> tuple[object, ...]:
    rules = ", ".join(ticket.rules)
    return ticket.id, age_of(ticket), ticket.labels.tool, rules, shorten(ticket.summary, 80)


def _as_data(ticket: Ticket) -> dict[str, object]:
    return {
        "ticket": ticket.id,
        "tool": ticket.labels.tool,
        "summary": ticket.summary,
        "rules": ticket.rules,
        "session": ticket.labels.session,
        "seq": ticket.held,
        "created": format_time(ticket.created),
        "expires": format_time(ticket.expires),
    }
