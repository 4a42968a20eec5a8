"""Checks and seals what approvers say: a grant, a rejection, or a change of who they are.

The gate holds only their public keys, so nothing here can make an approval.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from gateseal import clock
from gateseal.approval.attention import Inattentive, Lapse, check_reading_time
from gateseal.approval.grant import Grant, SignedGrant
from gateseal.approval.proposal import TICKET_LENGTH, Proposal
from gateseal.approval.roster import Roster, RosterChange
from gateseal.clock import HOUR, SECOND, parse_time
from gateseal.errors import ApprovalError, VerificationError
from gateseal.gate.tickets import Event, move, ready_for
from gateseal.home import Home
from gateseal.ledger.details import excerpt
from gateseal.ledger.kinds import Approved, ApproversChanged, Lapsed, Refused, Rejected
from gateseal.store.base import Store
from gateseal.store.tickets import Ticket
from gateseal.store.writer import Entry

_REJECTION_KEPT = HOUR


class NotEnrolled(ApprovalError):
    """The approver can answer some gates, but not this one."""


@contextmanager
def sealing_refusal(home: Home, refused: Refused) -> Iterator[Entry]:
    """A transaction. If it is refused, it is undone, and a `refused` record takes its place."""
    try:
        with home.writer.entry() as entry:
            yield entry
    except Inattentive:
        raise  # That is sealed as a lapse, which names its approver.
    except ApprovalError as refusal:
        with home.writer.entry() as entry:
            entry.seal(refused, {"summary": excerpt(str(refusal))})
        raise


def require_ticket(entry: Entry, id: str, event: Event) -> Ticket:
    return ready_for(event, entry.store.ticket(id, entry.now), id)


def proposal_of(ticket: Ticket, text: str | None) -> Proposal:
    proposal = Proposal(text or "")
    if proposal.hash != ticket.proposal_hash:
        raise VerificationError(
            f"The stored proposal of ticket {ticket.id} has been changed. Reject the ticket."
        )
    return proposal


def check_grant(
    signed: SignedGrant, ticket: Ticket, proposal: Proposal, roster: Roster, moment: int
) -> Grant:
    try:
        grant = signed.open(
            roster, proposal=ticket.proposal_hash, masked=ticket.masked_hash, moment=moment
        )
        if grant.lifetime > ticket.grant_seconds * SECOND:
            raise VerificationError("the grant lasts longer than the policy allows")
    except VerificationError as error:
        raise ApprovalError(f"Nothing was approved: {error}.") from None
    check_reading_time(proposal, grant.attention.elapsed_ms)
    return grant


def charge_budget(store: Store, approver: str, budget: int, now: int) -> None:
    counter = f"approver {approver}"
    if store.charged(counter, now - HOUR) >= budget:
        raise Inattentive(
            "budget",
            f"You have used your budget of {budget} approvals in an hour, so nothing "
            "was approved. Take a break, or run `gateseal policy suggest` to be asked less.",
        )
    store.charge(counter, now, now + HOUR)


def seal_grant(entry: Entry, signed: SignedGrant, *, relayed: bool = False) -> int:
    """It is checked again, with the policy, when it is spent."""
    ticket = require_ticket(entry, signed.grant.proposal[:TICKET_LENGTH], "approve")
    proposal = proposal_of(ticket, entry.store.proposal(ticket.id))
    grant = check_grant(signed, ticket, proposal, entry.roster(), entry.now)
    age = _time_in_the_queue(entry, ticket, grant) if relayed else 0
    charge_budget(entry.store, grant.approver, ticket.budget, entry.now)
    data = Approved(ticket=ticket.id, held=ticket.held, grant=grant, proof=signed.proof)
    seq = entry.seal(data, {}, ticket.labels)
    issued_at_uptime, expires = clock.uptime() - age, parse_time(grant.expires)
    move(
        entry, ticket, "approve", answered=seq, answered_at_uptime=issued_at_uptime, expires=expires
    )
    return seq


def seal_rejection(entry: Entry, id: str, message: str, *, relayed: bool = False) -> int:
    ticket = require_ticket(entry, id, "reject")
    message = excerpt(message)
    data = Rejected(ticket=id, proposal=ticket.proposal_hash, held=ticket.held, relayed=relayed)
    seq = entry.seal(data, {"message": message}, ticket.labels)
    if relayed and message:
        message += " (This came through the team's queue, and is not signed.)"
    move(
        entry, ticket, "reject", answered=seq, message=message, expires=entry.now + _REJECTION_KEPT
    )
    entry.store.drop_proposal(id)
    return seq


def seal_lapse(
    entry: Entry, id: str, approver: str, check: Lapse, *, relayed: bool = False
) -> None:
    entry.seal(Lapsed(ticket=id, approver=approver, check=check, relayed=relayed))


def seal_change(entry: Entry, change: RosterChange, name: str) -> int:
    try:
        entry.roster().check(change)
    except VerificationError as error:
        raise ApprovalError(f"The approvers were not changed: {error}.") from None
    return entry.seal(ApproversChanged(change=change), {"name": name})


def _time_in_the_queue(entry: Entry, ticket: Ticket, grant: Grant) -> int:
    """Raises if the grant ran out there, even though the clock has been set back since."""
    by_uptime = ticket.created + clock.uptime() - ticket.created_at_uptime
    head = next(entry.since(ticket.held))  # which comes first
    moment = max(entry.now, by_uptime, parse_time(head.time))
    if not grant.is_live(moment):
        raise ApprovalError("Nothing was approved: the grant has expired.")
    return max(moment - parse_time(grant.issued), 0)
