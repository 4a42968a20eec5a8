"""Answering a ticket from a page. The page is believed about nothing, not even the time."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from gateseal import clock
from gateseal.approval.attention import Inattentive, attest, challenge_for, reading_floor
from gateseal.approval.grant import Grant, SignedGrant
from gateseal.approval.proof import WebAuthnProof
from gateseal.approval.proposal import TICKET_LENGTH
from gateseal.approval.waiver import Scope, Waiver
from gateseal.approver import waivers
from gateseal.approver.briefing import brief
from gateseal.clock import HOUR, SECOND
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
    scope: Scope | None = None
    """Of the waiver that is to be signed with the grant."""
    seconds: Annotated[int, Meta(ge=1)] | None = None
    """How long the grant waits for its agent, if that is not as usual."""


class Approve(Struct, forbid_unknown_fields=True):
    draft: str
    proof: WebAuthnProof
    waiver_proof: WebAuthnProof | None = None


class Reject(Struct, forbid_unknown_fields=True):
    ticket: str
    message: str = ""


class Revoke(Struct, forbid_unknown_fields=True):
    waiver: str


class _Showing(Struct, frozen=True):
    proposal: str
    at: int
    waivers: dict[Scope, waivers.Draft]


class _Drafted(Struct, frozen=True):
    grant: Grant
    waiver: tuple[waivers.Draft, Waiver] | None


class Approvals:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._showings = Expiring[_Showing](HOUR, _START_AGAIN)
        self._drafts = Expiring[_Drafted](HOUR, _START_AGAIN)

    def show(self, request: Show) -> dict[str, Any]:
        """Send a proposal, and start its reading time."""
        now = clock.now()
        waiting = self._desk.fetch(request.ticket)
        drafts = waivers.drafts_for(waiting)
        return {
            "showing": self._showings.put(_Showing(waiting.proposal.hash, clock.uptime(), drafts)),
            "briefing": brief(waiting.proposal, is_local=waiting.gate is None),
            "caller": self._desk.presence(waiting.ticket),
            "waivers": {scope: draft.terms.words for scope, draft in drafts.items()},
            "longest_grant_seconds": waiting.ticket.longest_grant_seconds,
            "gate": waiting.gate,
            "tool": waiting.ticket.labels.tool,
            "now": now,
            "text": waiting.proposal.text,
            "question": challenge_for(waiting.proposal).question,
            "floor_ms": reading_floor(waiting.proposal),
            "grant_seconds": waiting.ticket.grant_seconds,
            "exception": waiting.ticket.exception,
        }

    def draft(self, request: Draft) -> dict[str, Any]:
        """Make the attention check, and say what the passkey is to sign. A showing gets one try."""
        showing = self._showings.take(request.showing)
        shown, shown_at = showing.proposal, showing.at
        waiting = self._desk.fetch(ticket := shown[:TICKET_LENGTH])
        if waiting.proposal.hash != shown:
            raise InputError(_START_AGAIN)
        if request.approver not in self._desk.roster_for(ticket).approvers:
            where = f" at {waiting.gate}" if waiting.gate else ""
            advice = "See `gateseal team enrol`." if where else "See the Approvers page."
            raise InputError(f"That passkey is not enrolled{where}. {advice}")
        if request.scope and request.scope not in showing.waivers:
            raise InputError(f"No waiver for the {request.scope} was offered with this ticket.")
        lifetime = waiting.grant_lifetime(request.seconds and request.seconds * SECOND)
        try:
            attention = attest(waiting.proposal, request.typed, clock.uptime() - shown_at)
        except Inattentive as lapse:
            self._desk.record_lapse(ticket, UNPROVEN_APPROVER, lapse)
            raise
        grant = waiting.draft_grant(request.approver, attention, lifetime)
        to_sign, waiver = {"message": grant.message.decode()}, None
        if request.scope:
            draft = showing.waivers[request.scope]
            waiver = draft, draft.waiver(request.approver)
            to_sign |= {"waiver": waiver[1].message.decode(), "terms": draft.terms.text}
        # The check has been passed, so the person may still choose another passkey or scope.
        again = self._showings.put(showing)
        return {"draft": self._drafts.put(_Drafted(grant, waiver)), "showing": again, **to_sign}

    def approve(self, request: Approve) -> dict[str, Any]:
        drafted, offered = self._drafts.take(request.draft), None
        if drafted.waiver:
            if request.waiver_proof is None:
                raise InputError("The waiver was not signed, so nothing was approved.")
            draft, waiver = drafted.waiver
            offered = draft.signed(waiver, request.waiver_proof)
        seq = self._desk.approve(SignedGrant(drafted.grant, request.proof), offered)
        return {"seq": seq} | ({"waiver": offered.signed.waiver.id} if offered else {})

    def revoke(self, request: Revoke) -> dict[str, Any]:
        return {"seq": self._desk.revoke(request.waiver)}

    def reject(self, request: Reject) -> dict[str, Any]:
        return {"seq": self._desk.reject(request.ticket, request.message)}
