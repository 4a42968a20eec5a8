"""Checks and seals what approvers say: a grant, a rejection, or a change of who they are.

The gate holds only their public keys, so nothing here can make an approval.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from gateseal import clock
from gateseal.approval.attention import Inattentive, Lapse, check_reading_time
from gateseal.approval.grant import Grant, SignedGrant
from gateseal.approval.proposal import TICKET_LENGTH, Proposal
from gateseal.approval.roster import Roster, RosterChange
from gateseal.approval.waiver import Offered, SignedWaiver
from gateseal.clock import DAY, HOUR, SECOND, parse_time
from gateseal.errors import ApprovalError, InputError, VerificationError
from gateseal.files import MB
from gateseal.gate.presence import note_away
from gateseal.gate.tickets import Event, move, ready_for
from gateseal.gate.waivers import in_force
from gateseal.home import Home
from gateseal.ledger.details import excerpt
from gateseal.ledger.kinds import (
    Approved,
    ApproversChanged,
    Lapsed,
    Refused,
    Rejected,
    Revoked,
    Waived,
)
from gateseal.ledger.shown import LONGEST_LINE
from gateseal.store.base import Store
from gateseal.store.tickets import Ticket
from gateseal.store.writer import Entry, Writer
from gateseal.text import shorten

ANSWER_KEPT = DAY
"""For the agent to hear, which may not be before the next night."""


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
        if grant.lifetime > ticket.longest_grant_seconds * SECOND:
            raise VerificationError("the grant lasts longer than the policy allows")
    except VerificationError as error:
        raise ApprovalError(f"Nothing was approved: {error}.") from None
    check_reading_time(proposal, grant.attention.elapsed_ms)
    return grant


def check_waiver(
    offered: Offered, ticket: Ticket, grant: Grant, roster: Roster, moment: int
) -> None:
    """It has to be the waiver that the gate offered with this ticket, and no wider."""
    try:
        if len(offered.terms) > MB:
            raise VerificationError("the waiver's terms are over 1 MB")
        waiver = offered.signed.open(roster, grant, moment)
        terms = waiver.read_terms(offered.terms)
        if terms.offer != ticket.offer:
            raise VerificationError("the waiver is not one that was offered with this ticket")
        if waiver.lifetime > ticket.waiver_seconds * SECOND:
            raise VerificationError("the waiver lasts longer than the policy allows")
    except VerificationError as error:
        raise ApprovalError(f"Nothing was approved: {error}.") from None


def approvals_left(store: Store, approver: str, budget: int, now: int) -> int:
    return max(budget - store.charged(f"approver {approver}", now - HOUR), 0)


def over_budget(budget: int) -> Inattentive:
    return Inattentive(
        "budget",
        f"You have used your budget of {budget} approvals in an hour, so nothing was approved. "
        "Take a break, or raise approval.budget in the policy. `gateseal reject` still works.",
    )


def charge_budget(store: Store, approver: str, budget: int, now: int) -> None:
    if not approvals_left(store, approver, budget, now):
        raise over_budget(budget)
    store.charge(f"approver {approver}", now, now + HOUR)


def seal_grant(
    entry: Entry, signed: SignedGrant, offered: Offered | None = None, *, relayed: bool = False
) -> int:
    """It is checked again, with the policy, when it is spent."""
    ticket = require_ticket(entry, signed.grant.proposal[:TICKET_LENGTH], "approve")
    proposal = proposal_of(ticket, entry.store.proposal(ticket.id))
    grant = check_grant(signed, ticket, proposal, entry.roster(), entry.now)
    age = _time_in_the_queue(entry, ticket, grant) if relayed else 0
    if offered:
        check_waiver(offered, ticket, grant, entry.roster(), entry.now)
    charge_budget(entry.store, grant.approver, ticket.budget, entry.now)
    data = Approved(ticket=ticket.id, held=ticket.held, grant=grant, proof=signed.proof)
    seq = entry.seal(data, {}, ticket.labels)
    if offered:
        waived = Waived(waiver=offered.signed.waiver, proof=offered.signed.proof)
        entry.seal(waived, {"terms": offered.terms}, ticket.labels)
    note_away(entry.store, False)
    issued_at_uptime, expires = clock.uptime() - age, parse_time(grant.expires)
    move(
        entry, ticket, "approve", answered=seq, answered_at_uptime=issued_at_uptime, expires=expires
    )
    return seq


def seal_rejection(entry: Entry, id: str, message: str, *, relayed: bool = False) -> int:
    ticket = require_ticket(entry, id, "reject")
    message = shorten(message, LONGEST_LINE).encode(errors="backslashreplace").decode()
    data = Rejected(ticket=id, proposal=ticket.proposal_hash, held=ticket.held, relayed=relayed)
    seq = entry.seal(data, {"message": excerpt(message)}, ticket.labels)
    # To take back an approval is to take back the waiver that was signed with it.
    following = entry.store.record(ticket.answered + 1) if ticket.answered else None
    if following and (body := following.read_body()).kind == Waived.kind:
        waiver = msgspec.convert(body.data, SignedWaiver).waiver
        entry.seal(Revoked(waiver=waiver.id, relayed=relayed))
    note_away(entry.store, False)
    if relayed and message:
        message += " (This came through the team's queue, and is not signed.)"
    move(entry, ticket, "reject", answered=seq, message=message, expires=entry.now + ANSWER_KEPT)
    entry.store.drop_proposal(id)
    return seq


def seal_lapse(
    entry: Entry, id: str, approver: str, check: Lapse, *, relayed: bool = False
) -> None:
    entry.seal(Lapsed(ticket=id, approver=approver, check=check, relayed=relayed))
    note_away(entry.store, False)


def seal_revocation(entry: Entry, writer: Writer, id: str, *, relayed: bool = False) -> int:
    if not any(each.waiver.id == id for each in in_force(writer, entry.now)):
        raise InputError(f"No waiver {shorten(id, 20)} is in force. See `gateseal waiver list`.")
    return entry.seal(Revoked(waiver=id, relayed=relayed))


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
