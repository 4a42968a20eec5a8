"""`gateseal pending`, `approve`, `reject` and `waiver`."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from gateseal.approval.attention import Inattentive
from gateseal.approval.waiver import Scope
from gateseal.approver import errands, open_desk
from gateseal.approver.keys import usable_key_files
from gateseal.approver.waivers import describe
from gateseal.cli import terminal
from gateseal.cli.approver_keys import unlock
from gateseal.cli.options import EXIT_FAILED, ApproverOption, HomeOption, JsonOption, parse_span
from gateseal.cli.output import say, say_json, say_table, warn
from gateseal.cli.review import Overtaken, Wishes, age_of, review
from gateseal.clock import format_time
from gateseal.errors import InputError, Unreachable, VerificationError
from gateseal.gate.answers import NotEnrolled
from gateseal.gate.desk import Desk, Waiting
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.store.tickets import Ticket
from gateseal.text import shorten, visible

app = typer.Typer()
waiver = typer.Typer(no_args_is_help=True, help="List and revoke waivers.")
app.add_typer(waiver, name="waiver")

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1


@app.command()
def pending(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List the actions that are waiting for a person."""
    desk = open_desk(Home(home))
    queue = desk.queue()
    if as_json:
        say_json(
            [_as_data(desk, ticket) | ({"gate": gate} if gate else {}) for ticket, gate in queue]
        )
    elif queue:
        headings = ["GATE", "TICKET", "AGE", "CALLER", "PROJECT", "TOOL", "RULES", "ACTION"]
        rows = [(gate or "(here)", *_as_row(desk, ticket)) for ticket, gate in queue]
        first = 0 if any(gate for _, gate in queue) else 1
        say_table(headings[first:], [row[first:] for row in rows])
        say("\nRun `gateseal approve TICKET` to read one and answer it.")
        if any(desk.presence(ticket) == "gone" for ticket, _ in queue):
            say("If its caller has gone, --run runs it now, and --until 12h waits for the next.")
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
    scope: Annotated[
        Scope | None,
        typer.Option("--for", help="Also sign a waiver, so that its like is not asked again."),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help="How long the grant, or the waiver, lasts: 12h, 7d."),
    ] = None,
    run: Annotated[
        bool, typer.Option("--run", help="Run the held shell command now, as you, in no sandbox.")
    ] = False,
    approver: ApproverOption = None,
    home: HomeOption = None,
) -> None:
    """Read a held action, and sign for it or reject it."""
    if run and (watch or not ticket or (until and not scope)):
        raise InputError("--run is for one ticket, at once. Use `gateseal approve TICKET --run`.")
    wishes = Wishes(scope, parse_span(until, "--until") if until else None, run)
    desk = open_desk(Home(home))
    named = desk.fetch(ticket) if ticket else None
    if not (named or watch or desk.pending()):
        say("Nothing is waiting. `gateseal approve --watch` stays for what comes.")
        return
    files = usable_key_files(desk.home, approver)
    terminal.require_terminal("Approving")
    # One passphrase for a sitting. The key lives only in this process's memory.
    key = functools.cache(lambda: unlock(files))
    if watch:
        _watch(desk, key, wishes)
    elif named:
        _answer_one(desk, named, key, wishes)
    else:
        _answer_each(desk, key, wishes)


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


@waiver.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List the waivers that are in force."""
    listed = open_desk(Home(home)).waivers()
    if as_json:
        say_json([describe(each) for each in listed])
    elif listed:
        for each in listed:
            where = f" (at {each.gate})" if each.gate else ""
            say(f"{each.waiver.id}{where}  {visible(each.terms.words)}")
    else:
        say("No waiver is in force. `gateseal approve TICKET --for project` signs one.")


@waiver.command()
def revoke(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `waiver list` gives it.")],
    home: HomeOption = None,
) -> None:
    """End a waiver. This needs no passphrase, since it can only stop things."""
    sealed = open_desk(Home(home)).revoke(id)
    say(f"Revoked {id}." if sealed else f"Revoked {id}. Its gate sees that before it next uses it.")


def _answer_one(
    desk: Desk, waiting: Waiting, key: Callable[[], SigningKey], wishes: Wishes
) -> None:
    errand = errands.prepare(desk, waiting) if wishes.will_run else None
    if review(desk, waiting, key, wishes) and errand:
        status = errands.run(desk, errand)
        say(
            f"Ran {waiting.ticket.id}: it exited with {status}.",
            colour="red" if status else "green",
        )
        if status:
            raise typer.Exit(EXIT_FAILED)


def _answer_each(desk: Desk, key: Callable[[], SigningKey], wishes: Wishes) -> None:
    for ticket in desk.pending():
        # A waiver that was signed a moment ago may have answered it.
        if any(each.id == ticket.id for each in desk.pending()):
            try:
                review(desk, desk.fetch(ticket.id), key, wishes)
            except Overtaken as why:
                say(str(why))


def _watch(desk: Desk, key: Callable[[], SigningKey], wishes: Wishes) -> None:
    passed_over: set[str] = set()
    over_budget: set[str] = set()

    def is_due(ticket: Ticket) -> bool:
        if ticket.id in over_budget and not desk.approvals_left(ticket, key().public.did):
            return False
        return ticket.id not in passed_over

    with desk.listening():
        if not desk.pending():
            key()
        while True:
            say("Watching for held actions. Ctrl-C stops.")
            ticket = _next_ticket(desk, is_due)
            try:
                typer.echo("")
                review(desk, desk.fetch(ticket), key, wishes, gives_way_to=is_due)
            except Overtaken as why:
                say(str(why))
            except Inattentive as lapse:
                warn(str(lapse))
                if lapse.lapse == "budget":
                    over_budget.add(ticket)
            except Unreachable as error:
                warn(str(error))
            except (InputError, VerificationError, NotEnrolled) as error:
                warn(str(error))
                passed_over.add(ticket)


def _next_ticket(desk: Desk, is_due: Callable[[Ticket], bool]) -> str:
    """The oldest whose caller is waiting, or else the oldest."""
    warned = False
    while True:
        try:
            if due := list(filter(is_due, desk.pending())):
                return min(due, key=lambda ticket: desk.presence(ticket) != "waiting").id
            warned = False
        except Unreachable as error:
            if not warned:
                warn(str(error))
            warned = True
        time.sleep(_RETRY_SECONDS if warned else _POLL_SECONDS)


def _as_row(desk: Desk, ticket: Ticket) -> tuple[object, ...]:
    project = Path(ticket.project).name if ticket.project else "-"
    about = (ticket.labels.tool, ", ".join(ticket.rules), shorten(ticket.summary, 80))
    return ticket.id, age_of(ticket), desk.presence(ticket), project, *about


def _as_data(desk: Desk, ticket: Ticket) -> dict[str, object]:
    return {
        "ticket": ticket.id,
        "tool": ticket.labels.tool,
        "summary": ticket.summary,
        "rules": ticket.rules,
        "session": ticket.labels.session,
        "project": ticket.project,
        "caller": desk.presence(ticket),
        "seq": ticket.held,
        "created": format_time(ticket.created),
        "expires": format_time(ticket.expires),
    }
