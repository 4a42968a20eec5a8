"""Where a person's answers come in. The terminal and the browser both go through here.

Nothing that an agent can reach imports this, which import-linter checks.
"""

from contextlib import AbstractContextManager

from msgspec import Struct
from msgspec.structs import replace

from gateseal import clock
from gateseal.approval.attention import Attention, Inattentive
from gateseal.approval.grant import Grant, SignedGrant
from gateseal.approval.proposal import TICKET_LENGTH, Proposal
from gateseal.approval.roster import Roster
from gateseal.approval.waiver import Offered, Terms, Waiver
from gateseal.clock import HOUR, SECOND, format_time
from gateseal.errors import InputError
from gateseal.gate import answers, presence
from gateseal.gate.held_calls import Tidier
from gateseal.gate.presence import Presence
from gateseal.gate.tickets import Event, ready_for
from gateseal.gate.waivers import in_force
from gateseal.home import Home
from gateseal.ledger.details import mask_proposal, was_masked_by_shapes
from gateseal.ledger.kinds import Refused
from gateseal.store.tickets import Ticket
from gateseal.text import sha256


class Waiting(Struct, frozen=True):
    """An open ticket, with the text to show."""

    ticket: Ticket
    proposal: Proposal
    gate: str | None = None
    """The name under which its gate is pinned, unless that is this home's own."""

    def grant_lifetime(self, wished: int | None = None) -> int:
        longest = self.ticket.longest_grant_seconds * SECOND
        if wished is not None and wished > longest:
            raise InputError(
                f"A grant lasts {longest / HOUR:g} h at most (approval.longest_grant_seconds). "
                "Give a shorter --until, or sign a waiver with --for."
            )
        return wished or self.ticket.grant_seconds * SECOND

    def draft_grant(
        self, approver: str, attention: Attention, lifetime: int | None = None
    ) -> Grant:
        """Both hashes are taken from the text that was shown, not from what the ticket claims."""
        now = clock.now()
        by_words = not was_masked_by_shapes(self.proposal, self.ticket.masked_hash)
        return Grant(
            ledger=self.ticket.ledger,
            proposal=self.proposal.hash,
            masked=sha256(mask_proposal(self.proposal, by_words=by_words)),
            approver=approver,
            issued=format_time(now),
            expires=format_time(now + self.grant_lifetime(lifetime)),
            attention=attention,
        )


class Listed(Struct, frozen=True):
    """A waiver that is in force."""

    waiver: Waiver
    terms: Terms
    gate: str | None = None


class Desk:
    """For one home's own tickets. An answer is sealed at once, and its `seq` is returned."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._store = home.store
        self._tidier = Tidier(home)

    def pending(self) -> list[Ticket]:
        return [ticket for ticket, _ in self.queue()]

    def queue(self) -> list[tuple[Ticket, str | None]]:
        """The open tickets, oldest first, each with the name of its gate if that is another."""
        self._tidier.tidy()
        tickets = sorted(self._store.tickets(clock.now()), key=lambda ticket: ticket.created)
        return [
            (ticket, None)
            for ticket in tickets
            if ticket.state == "open" and self.presence(ticket) != "cancelled"
        ]

    def presence(self, ticket: Ticket) -> Presence:
        if ticket.ledger == self.home.ledger:
            return presence.presence_of(self.home, ticket)
        return "waiting" if ticket.is_waited_for else "moved on"

    def listening(self) -> AbstractContextManager[None]:
        """Held calls wait for as long as this lasts."""
        if presence.is_away(self._store):
            with self._store.transaction():
                presence.note_away(self._store, False)
        return self._store.listening()

    def fetch(self, id: str) -> Waiting:
        ticket = self._ticket(id, "approve")
        return Waiting(ticket, answers.proposal_of(ticket, self._store.proposal(id)))

    def roster_for(self, id: str) -> Roster:
        """Who can approve this ticket."""
        self._ticket(id, "approve")
        return self.home.roster()

    def approvals_left(self, ticket: Ticket, approver: str) -> int:
        return answers.approvals_left(self._store, approver, ticket.budget, clock.now())

    def approve(self, signed: SignedGrant, waiver: Offered | None = None) -> int | None:
        id = signed.grant.proposal[:TICKET_LENGTH]
        try:
            return self._take_grant(id, signed, waiver)
        except Inattentive as lapse:
            self.record_lapse(id, signed.grant.approver, lapse)
            raise

    def record_lapse(self, id: str, approver: str, lapse: Inattentive) -> None:
        """Seal an approval that was refused. The ticket stays open."""
        with self.home.writer.entry() as entry:
            answers.seal_lapse(entry, id, approver, lapse.lapse)

    def reject(self, id: str, message: str = "") -> int | None:
        """Needs no key, since it can only stop things. It also withdraws an unspent grant."""
        self._ticket(id, "reject")
        with self.home.writer.entry() as entry:
            return answers.seal_rejection(entry, id, message)

    def waivers(self) -> list[Listed]:
        """Oldest first."""
        found = in_force(self.home.writer, clock.now())
        return [Listed(each.waiver, each.terms) for each in found][::-1]

    def revoke(self, id: str) -> int | None:
        """Needs no key either."""
        with self.home.writer.entry() as entry:
            return answers.seal_revocation(entry, self.home.writer, id)

    def note_run(self, ticket: Ticket, finished: int, message: str) -> None:
        """A person has run this ticket's command. Keep that for the agent's next session."""
        with self.home.writer.entry() as entry:
            expires = entry.now + answers.ANSWER_KEPT
            entry.store.put_ticket(
                replace(ticket, state="ran", answered=finished, message=message, expires=expires)
            )

    def _take_grant(self, id: str, signed: SignedGrant, waiver: Offered | None) -> int | None:
        with answers.sealing_refusal(self.home, Refused(what="grant", ticket=id)) as entry:
            return answers.seal_grant(entry, signed, waiver)

    def _ticket(self, id: str, event: Event) -> Ticket:
        self._tidier.tidy()
        return ready_for(event, self._store.ticket(id, clock.now()), id)
