"""Where a person's answers come in. The terminal and the browser both go through here.

Nothing that an agent can reach imports this, which import-linter checks.
"""

from contextlib import AbstractContextManager

from msgspec import Struct

from gateseal import clock
from gateseal.approval.attention import Attention, Inattentive
from gateseal.approval.grant import Grant, SignedGrant
from gateseal.approval.proposal import TICKET_LENGTH, Proposal
from gateseal.approval.roster import Roster
from gateseal.clock import SECOND, format_time
from gateseal.gate import answers
from gateseal.gate.tickets import Event, ready_for
from gateseal.home import Home
from gateseal.ledger.details import mask_proposal
from gateseal.ledger.kinds import Refused
from gateseal.store.tickets import Ticket
from gateseal.text import sha256


class Waiting(Struct, frozen=True):
    """An open ticket, with the text to show."""

    ticket: Ticket
    proposal: Proposal
    gate: str | None = None
    """The name under which its gate is pinned, unless that is this home's own."""

    def draft_grant(self, approver: str, attention: Attention) -> Grant:
        """Both hashes are taken from the text that was shown, not from what the ticket claims."""
        now = clock.now()
        return Grant(
            ledger=self.ticket.ledger,
            proposal=self.proposal.hash,
            masked=sha256(mask_proposal(self.proposal)),
            approver=approver,
            issued=format_time(now),
            expires=format_time(now + self.ticket.grant_seconds * SECOND),
            attention=attention,
        )


class Desk:
    """For one home's own tickets. An answer is sealed at once, and its `seq` is returned."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._store = home.store

    def pending(self) -> list[Ticket]:
        return [ticket for ticket, _ in self.queue()]

    def queue(self) -> list[tuple[Ticket, str | None]]:
        """The open tickets, oldest first, each with the name of its gate if that is another."""
        tickets = sorted(self._store.tickets(clock.now()), key=lambda ticket: ticket.created)
        return [(ticket, None) for ticket in tickets if ticket.state == "open"]

    def listening(self) -> AbstractContextManager[None]:
        """Held calls wait for as long as this lasts."""
        return self._store.listening()

    def fetch(self, id: str) -> Waiting:
        ticket = self._ticket(id, "approve")
        return Waiting(ticket, answers.proposal_of(ticket, self._store.proposal(id)))

    def roster_for(self, id: str) -> Roster:
        """Who can approve this ticket."""
        self._ticket(id, "approve")
        return self.home.roster()

    def approve(self, signed: SignedGrant) -> int | None:
        id = signed.grant.proposal[:TICKET_LENGTH]
        try:
            return self._take_grant(id, signed)
        except Inattentive as lapse:
            self.record_lapse(id, signed.grant.approver, lapse)
            raise

    def record_lapse(self, id: str, approver: str, lapse: Inattentive) -> None:
        """Seal an approval that was refused. The ticket stays open."""
        with self.home.writer.entry() as entry:
            answers.seal_lapse(entry, id, approver, lapse.lapse)

    def reject(self, id: str, message: str = "") -> int | None:
        """Needs no key, since it can only stop things. It also withdraws an unspent grant."""
        with self.home.writer.entry() as entry:
            return answers.seal_rejection(entry, id, message)

    def _take_grant(self, id: str, signed: SignedGrant) -> int | None:
        with answers.sealing_refusal(self.home, Refused(what="grant", ticket=id)) as entry:
            return answers.seal_grant(entry, signed)

    def _ticket(self, id: str, event: Event) -> Ticket:
        return ready_for(event, self._store.ticket(id, clock.now()), id)
