"""Putting one proposal to the person at the terminal."""

import shutil
from collections.abc import Callable

from msgspec import Struct

from gateseal import clock
from gateseal.approval.attention import Inattentive, attest, challenge_for
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proof import prove
from gateseal.approval.waiver import Scope
from gateseal.approver import waivers
from gateseal.approver.briefing import Briefing, brief
from gateseal.cli import terminal
from gateseal.cli.options import parse_span
from gateseal.cli.output import say, warn
from gateseal.clock import HOUR, SECOND, describe_span
from gateseal.errors import InputError
from gateseal.gate.answers import over_budget
from gateseal.gate.desk import Desk, Waiting
from gateseal.keys import SigningKey
from gateseal.store.tickets import Ticket
from gateseal.text import count_of, shorten, visible

_LOW_BUDGET = 3
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_HEADING_WIDTH = 10


class Wishes(Struct, frozen=True):
    """What the command line has asked for, beyond one grant of the usual length."""

    scope: Scope | None = None
    span: int | None = None
    """Of the waiver if there is a `scope`, and otherwise of the grant."""
    will_run: bool = False


class Overtaken(InputError):
    """The question on the screen no longer needs an answer, or another needs one sooner."""


def review(
    desk: Desk,
    waiting: Waiting,
    unlocked: Callable[[], SigningKey],
    wishes: Wishes = Wishes(),  # noqa: B008
    *,
    gives_way_to: Callable[[Ticket], bool] = lambda _: False,
) -> bool:
    """Whether it was approved. If its caller is not waiting, it may give way to one that is."""
    ticket, proposal = waiting.ticket, waiting.proposal
    asked_for = waivers.draft(waiting, wishes.scope, wishes.span) if wishes.scope else None
    lifetime = waiting.grant_lifetime(None if wishes.scope else wishes.span)
    terminal.discard_typeahead()
    shown_at = clock.uptime()
    _show(waiting)
    key, challenge = unlocked(), challenge_for(proposal)
    left = desk.approvals_left(ticket, key.public.did)
    drafts = {} if asked_for or not left else waivers.drafts_for(waiting)
    if asked_for:
        say(f"With it you sign this waiver. {visible(asked_for.terms.words)}", colour="yellow")
    if wishes.will_run:
        say("It will run now, as you, outside any sandbox.", colour="yellow")
    elif wishes.span is None and waiting.gate is None and desk.presence(ticket) == "gone":
        say(
            "Its cycle has ended, so a plain approval may expire unused. Answer `approve 12h` to "
            "leave it for a later cycle, or start again with --run to run it yourself.",
            colour="yellow",
        )

    def ask(question: str, *, may_give_way: bool = False) -> str:
        def is_overtaken(waited_for: list[Ticket]) -> bool:
            return may_give_way and any(map(gives_way_to, waited_for))

        return terminal.ask(question, lambda: _require_turn(desk, waiting, is_overtaken))

    try:
        if not left:
            raise over_budget(ticket.budget)
        typed = ask(challenge.question, may_give_way=True)
        verdict, rest = _read_verdict(typed)
        if verdict != "reject" or typed.strip() == challenge.word:
            challenge.check(typed)
            verdict, rest = _ask_verdict(ask, waiting, drafts)
        if verdict == "reject":
            desk.reject(ticket.id, rest)
            say(f"Rejected {ticket.id}.")
            return False
        attention = attest(proposal, typed, clock.uptime() - shown_at)
    except Inattentive as lapse:
        desk.record_lapse(ticket.id, key.public.did, lapse)
        raise

    if rest and rest not in drafts:
        lifetime = _lifetime_in(rest, waiting)
    grant, offered = waiting.draft_grant(key.public.did, attention, lifetime), None
    if draft := asked_for or next((drafts[scope] for scope in drafts if scope == rest), None):
        waiver = draft.waiver(key.public.did)
        offered = draft.signed(waiver, prove(key, waiver.message))
    desk.approve(SignedGrant(grant, prove(key, grant.message)), offered)

    within = describe_span(lifetime) if lifetime >= HOUR else f"{lifetime // SECOND} s"
    say(f"Approved {ticket.id}: good for one run, within {within}.", colour="green")
    if left - 1 <= _LOW_BUDGET:
        warn(
            f"You have {count_of(left - 1, 'approval')} left this hour. "
            "The limit is approval.budget in the policy."
        )
    if offered:
        id = offered.signed.waiver.id
        say(f"Signed waiver {id}. To end it: gateseal waiver revoke {id}", colour="green")
    elif not wishes.will_run:
        _advise(waiting)
    return True


def _show(waiting: Waiting) -> None:
    where = f" at {waiting.gate}" if waiting.gate else ""
    say(f"Ticket {waiting.ticket.id}, held{where} {age_of(waiting.ticket)} ago:")
    briefing = brief(waiting.proposal, is_local=waiting.gate is None)
    _say_facts(briefing)
    for line in briefing.diff:
        say(_on_one_row(f"  {line}"), colour=_DIFF_COLOURS.get(line[:1]))
    if briefing.diff_is_cut:
        say("  The rest is in the text below, which is what you sign.")
    terminal.say_framed(waiting.proposal.text)
    if waiting.proposal.text.count("\n") > shutil.get_terminal_size().lines:
        _say_facts(briefing)  # They have scrolled out of sight.


def _say_facts(briefing: Briefing) -> None:
    last = None
    for heading, text in briefing.facts:
        say(_on_one_row(f"  {'' if heading == last else heading:{_HEADING_WIDTH}}{text}", rows=3))
        last = heading


def _on_one_row(text: str, rows: int = 1) -> str:
    """An agent's text gets no line break, and no padding that would wrap to a row of its own."""
    start, rest = text[: _HEADING_WIDTH + 2], text[_HEADING_WIDTH + 2 :]
    rest = rest if rows == 1 else " ".join(filter(None, rest.split(" ")))
    return shorten(visible(start + rest), rows * shutil.get_terminal_size().columns)


def _advise(waiting: Waiting) -> None:
    ticket = waiting.ticket
    if ticket.exception:
        whose = f"the policy at {waiting.gate}" if waiting.gate else "your policy"
        say(f"\nTo stop being asked this, add this exception to {whose}:\n")
        say(ticket.exception)


def _require_turn(
    desk: Desk, waiting: Waiting, may_give_way: Callable[[list[Ticket]], bool]
) -> None:
    id, queue = waiting.ticket.id, desk.pending()
    current = next((ticket for ticket in queue if ticket.id == id), None)
    if current is None:
        raise Overtaken(f"\nTicket {id} has left the queue, and needs no answer from you.")
    waited_for = [ticket for ticket in queue if desk.presence(ticket) == "waiting"]
    if may_give_way(waited_for) and current not in waited_for:
        raise Overtaken(f"\nAnother call is waiting now. Ticket {id} comes back after it.")


def _ask_verdict(
    ask: Callable[[str], str], waiting: Waiting, drafts: dict[Scope, waivers.Draft]
) -> tuple[str, str]:
    """After `reject`, the rest of the line is a message. After `approve`, a scope or a span."""
    for scope, draft in drafts.items():
        say(f"`approve {scope}` also signs a waiver. {visible(draft.terms.words)}")
    while True:
        verdict, rest = _read_verdict(ask("Type approve or reject:"))
        if verdict == "reject":
            return verdict, rest
        rest = rest.lower().removeprefix("for ")
        if verdict == "approve" and rest in ("", *drafts):
            return verdict, rest
        if verdict != "approve" or not rest[0].isdigit():
            say("Only the whole word counts. After reject, you can add a message for the agent.")
            continue
        try:
            _lifetime_in(rest, waiting)
        except InputError as error:
            say(str(error))
        else:
            return verdict, rest


def _lifetime_in(span: str, waiting: Waiting) -> int:
    return waiting.grant_lifetime(parse_span(span, "The time"))


def _read_verdict(line: str) -> tuple[str, str]:
    word, _, rest = line.strip().partition(" ")
    return word.lower().rstrip(":,"), rest.strip()


def age_of(ticket: Ticket) -> str:
    return describe_span(max(clock.now() - ticket.created, 0))
