"""Answering a ticket from a page. The page is believed about nothing, not even the time."""

from typing import Any

from msgspec import Struct

from gateseal import clock
from gateseal.approval.attention import Inattentive, attest, challenge_for, reading_floor
from gateseal.approval.grant import Grant, SignedGrant
from gateseal.approval.proof import WebAuthnProof
from gateseal.approval.proposal import TICKET_LENGTH
from gateseal.clock import HOUR
from gateseal.errors import InputError
from gateseal.gate.desk import Desk
from gateseal.gate.relayed import UNPROVEN_APPROVER
from gateseal.web.expiring import Expiring

_START_AGAIN = "This proposal has to be read again before it can be approved."


class Show(Struct, forbid_unknown_fields=True):
    ticket: str


class Draft(Struct, forbid_unknown_fields=True):
    showing: str
    typed: str
    approver: str


class Approve(Struct, forbid_unknown_fields=True):
    draft: str
    proof: WebAuthnProof


class Reject(Struct, forbid_unknown_fields=True):
    ticket: str
    message: str = ""


class Approvals:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._showings = Expiring[tuple[str, int]](HOUR, _START_AGAIN)
        self._drafts = Expiring[Grant](HOUR, _START_AGAIN)

    def show(self, request: Show) -> dict[str, Any]:
        """Send a proposal, and start its reading time."""
        now = clock.now()
        waiting = self._desk.fetch(request.ticket)
        return {
            "showing": self._showings.put((waiting.proposal.hash, clock.uptime())),
            "gate": waiting.gate,
            "now": now,
            "text": waiting.proposal.text,
            "question": challenge_for(waiting.proposal).question,
            "floor_ms": reading_floor(waiting.proposal),
            "grant_seconds": waiting.ticket.grant_seconds,
            "exception": waiting.ticket.exception,
        }

    def draft(self, request: Draft) -> dict[str, Any]:
        """Make the attention check, and say what the passkey is to sign. A showing gets one try."""
        shown, shown_at = self._showings.take(request.showing)
        waiting = self._desk.fetch(ticket := shown[:TICKET_LENGTH])
        if waiting.proposal.hash != shown:
            raise InputError(_START_AGAIN)
        if request.approver not in self._desk.roster_for(ticket).approvers:
            where = f" at {waiting.gate}" if waiting.gate else ""
            advice = "See `gateseal team enrol`." if where else "See the Approvers page."
            raise InputError(f"That passkey is not enrolled{where}. {advice}")
        try:
            attention = attest(waiting.proposal, request.typed, clock.uptime() - shown_at)
        except Inattentive as lapse:
            self._desk.record_lapse(ticket, UNPROVEN_APPROVER, lapse)
            raise
        grant = waiting.draft_grant(request.approver, attention)
        return {"draft": self._drafts.put(grant), "message": grant.message.decode()}

    def approve(self, request: Approve) -> dict[str, Any]:
        signed = SignedGrant(self._drafts.take(request.draft), request.proof)
        return {"seq": self._desk.approve(signed)}

    def reject(self, request: Reject) -> dict[str, Any]:
        return {"seq": self._desk.reject(request.ticket, request.message)}
