"""A held call's ticket, from the hold until its answer has been used.

A ticket is working state, which nobody signs. It only says where in the ledger to look, so a row
that was edited or put back releases nothing.
"""

from typing import Any, Literal, TypedDict

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateseal import clock
from gateseal.action import Action
from gateseal.approval.grant import Grant, SignedGrant
from gateseal.approval.proposal import Proposal
from gateseal.clock import DAY, SECOND, format_time, parse_time
from gateseal.effects import Surroundings
from gateseal.errors import InputError, VerificationError
from gateseal.gate.judge import Judged, Question, rule_names
from gateseal.ledger.details import excerpt, labels_of
from gateseal.ledger.kinds import Held, Joined, Withdrawn
from gateseal.store.tickets import State, Ticket
from gateseal.store.working import Topic
from gateseal.store.writer import Entry
from gateseal.text import sha256, shorten

Event = Literal["approve", "lapse", "reject", "tell", "spend", "withdraw"]

# A hold opens a ticket, and in any state it ends when it expires. Nothing else changes its state.
TRANSITIONS: dict[tuple[State, Event], State | None] = {
    ("open", "approve"): "approved",  # A person signs a grant.
    ("open", "lapse"): "open",  # A person fails a check of their attention.
    ("open", "reject"): "rejected",
    ("open", "withdraw"): None,  # It was cancelled, is allowed now, or shows other commits.
    ("approved", "reject"): "rejected",  # The grant is withdrawn before it is spent.
    ("approved", "spend"): None,  # The call comes again. The grant is gone, good or not.
    ("rejected", "tell"): "told",  # The call comes again, and hears why not.
    ("told", "tell"): "told",  # So does each other call that was waiting for this ticket.
}
# A person who has run a spent ticket's command themselves leaves it as "ran", for the next session.

_CLOCK_JITTER = 2 * SECOND


class HeldCall(Struct, frozen=True):
    """What it takes to judge a held call again without its caller. Its input is in the proposal."""

    seq: int
    action: Action
    surroundings: Surroundings
    user_temporary: str | None
    sandboxed: bool
    policy: str | None
    fixed_policy: str | None
    """The policy's hash, if its caller keeps to that whatever becomes of the file."""
    hosted: bool = False


HELD_CALLS = Topic("held call", HeldCall)


def ready_for(event: Event, ticket: Ticket | None, id: str) -> Ticket:
    """The ticket, if that can happen to it now."""
    if ticket is None or (ticket.state, event) not in TRANSITIONS:
        cause = "has been answered" if ticket else "is unknown, spent or expired"
        raise InputError(f"Ticket {shorten(id, 20)} {cause}. See `gateseal pending`.")
    return ticket


def move(entry: Entry, ticket: Ticket, event: Event, **changes: Any) -> None:
    state = TRANSITIONS[ticket.state, event]
    if state not in ("open", "approved"):
        entry.store.forget(HELD_CALLS, ticket.id)
    if state is None:
        entry.store.drop_ticket(ticket.id)
    else:
        entry.put_ticket(replace(ticket, state=state, is_announced=False, **changes))


def withdraw(
    entry: Entry, ticket: Ticket, why: Literal["cancelled", "allowed", "outdated"]
) -> None:
    record = Withdrawn(ticket=ticket.id, proposal=ticket.proposal_hash, held=ticket.held, why=why)
    entry.seal(record, {}, ticket.labels)
    move(entry, ticket, "withdraw")


class Names(TypedDict):
    """How a record names its ticket."""

    ticket: str
    proposal: str
    masked: str


def names_of(ticket: Ticket) -> Names:
    return Names(ticket=ticket.id, proposal=ticket.proposal_hash, masked=ticket.masked_hash)


def hold(entry: Entry, call: Judged, question: Question) -> tuple[int, Ticket] | None:
    """Seal the hold, and give its `seq` and its ticket. None means that the queue is full."""
    ticket = _find(entry, question, "open", "approved")
    if ticket and ticket.state == "open" and _is_outdated(entry, ticket, question):
        withdraw(entry, ticket, "outdated")
    elif ticket:
        record = Joined(**call.grounds, **names_of(ticket), joins=ticket.held)
        return call.seal(entry, record), ticket
    terms = call.policy.settings.approval
    entry.store.sweep(entry.now)
    others = entry.store.tickets(entry.now)
    if sum(other.state == "open" for other in others) >= terms.max_pending:
        return None
    while any(other.id == question.proposal.ticket for other in others):
        question = call.word_question()  # A new nonce gives a new id.
    ticket = Ticket(
        id=question.proposal.ticket,
        identity=question.identity,
        ledger=entry.ledger,
        proposal_hash=question.proposal.hash,
        masked_hash=sha256(question.masked),
        held=entry.head.size,
        created=entry.now,
        created_at_uptime=clock.uptime(),
        expires=entry.now + terms.ticket_seconds * SECOND,
        labels=labels_of(call.action),
        summary=question.summary,
        rules=tuple(rule_names(call.ruling)),
        exception=question.exception,
        grant_seconds=terms.grant_seconds,
        budget=terms.budget,
        longest_grant_seconds=max(terms.longest_grant_seconds, terms.grant_seconds),
        waiver_seconds=terms.waiver_seconds,
        project=call.surroundings.project,
        cwd=excerpt(call.action.cwd),
        cycle=call.grounds["cycle"],
        call=question.call,
        offer=question.offer,
    )
    held = Held(**call.grounds, **names_of(ticket), expires=format_time(ticket.expires))
    seq = call.seal(entry, held, proposal=question.masked)
    entry.put_ticket(ticket, question.proposal.text)
    kept = HeldCall(
        seq=seq,
        action=replace(call.action, input={}, rationale=""),
        surroundings=call.surroundings,
        user_temporary=call.caller.temporary,
        sandboxed=call.caller.sandboxed,
        policy=call.policy.origin,
        fixed_policy=call.policy.hash if call.policy_is_fixed else None,
        hosted=call.caller.is_hosted,
    )
    entry.store.remember(HELD_CALLS, ticket.id, kept, ticket.expires + DAY)
    return seq, ticket


def take_grant(entry: Entry, call: Judged, question: Question) -> tuple[Ticket, int] | None:
    """Use up the grant for this question. If it was good, gives its ticket and its record."""
    ticket = _find(entry, question, "approved")
    # A grant that was spent on a caller who has gone would be lost.
    if ticket is None or not call.caller.present():
        return None
    approved = _good_approval(entry, ticket, question.proposal)
    move(entry, ticket, "spend")
    return None if approved is None else (ticket, approved)


def take_rejection(entry: Entry, question: Question, waited_on: str | None) -> Ticket | None:
    """Everyone who waited hears of a rejection, but only the first to try again does."""
    for ticket in entry.store.tickets(entry.now, identity=question.identity):
        if ticket.state == "rejected" or (ticket.state == "told" and ticket.id == waited_on):
            move(entry, ticket, "tell")
            return ticket
    return None


def take_news(entry: Entry, project: str) -> list[Ticket]:
    """The answers that no agent in this project has heard yet. Each is given once."""
    news = [
        ticket
        for ticket in entry.store.tickets(entry.now)
        if ticket.project == project and ticket.state in ("approved", "rejected", "ran")
        if not ticket.is_announced and (ticket.state != "approved" or _seems_live(entry, ticket))
    ]
    for ticket in news:
        entry.store.put_ticket(replace(ticket, is_announced=True))
    return news


def _seems_live(entry: Entry, ticket: Ticket) -> bool:
    """A ticket expires with its grant, but only by the clock. A restart can end a grant sooner."""
    approval = None if ticket.answered is None else entry.store.record(ticket.answered)
    if approval is None or (body := approval.read_body()).kind != "approved":
        return False
    return _is_live_by_uptime(ticket, msgspec.convert(body.data, SignedGrant).grant)


def _is_live_by_uptime(ticket: Ticket, grant: Grant) -> bool:
    return 0 <= clock.uptime() - ticket.answered_at_uptime < grant.lifetime


def _is_outdated(entry: Entry, ticket: Ticket, question: Question) -> bool:
    # Only a push can be, and reading a large proposal back would hold up every other caller.
    if not question.is_a_push:
        return False
    return not Proposal(entry.store.proposal(ticket.id) or "").stands_for(question.proposal)


def _find(entry: Entry, question: Question, *states: State) -> Ticket | None:
    tickets = entry.store.tickets(entry.now, identity=question.identity)
    return next((ticket for ticket in tickets if ticket.state in states), None)


def _good_approval(entry: Entry, ticket: Ticket, fresh: Proposal) -> int | None:
    """The last check of a grant. All that it relies on is read from the chain."""
    # What was shown is what is about to run.
    shown = Proposal(entry.store.proposal(ticket.id) or "")
    if ticket.answered is None or not shown.stands_for(fresh):
        return None

    # No record since the approval has spent it or withdrawn it.
    latest, approval = entry.now, None
    for body in entry.since(ticket.answered):
        if body.data.get("proposal") == shown.hash and body.data.get("decision") != "ask":
            return None
        latest, approval = max(latest, parse_time(body.time)), body
    if approval is None or approval.kind != "approved":
        return None

    # Its signer is still an approver, and it is live at the latest time that any record has seen.
    try:
        grant = msgspec.convert(approval.data, SignedGrant).open(
            entry.roster(), proposal=shown.hash, masked=ticket.masked_hash, moment=latest
        )
    except VerificationError:
        return None

    # A clock that was set back shows against a later record, or else against the uptime.
    is_timely = latest - entry.now <= _CLOCK_JITTER and _is_live_by_uptime(ticket, grant)
    return approval.seq if is_timely else None
