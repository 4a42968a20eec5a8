"""Wording a waiver for the person who may sign it, and listing those that they have signed."""

import os

from msgspec import Struct

from gateseal import clock
from gateseal.approval.proof import Proof
from gateseal.approval.waiver import Excuse, Offer, Offered, Scope, SignedWaiver, Terms, Waiver
from gateseal.clock import DAY, SECOND, format_time
from gateseal.errors import InputError
from gateseal.gate.desk import Listed, Waiting
from gateseal.text import sha256, shorten

_DEFAULT_SPANS: dict[Scope, int] = {"session": DAY, "project": 30 * DAY}
_VERBS = {"read": "reading", "write": "writing", "delete": "deleting"}


class Draft(Struct, frozen=True):
    """A waiver as it is shown. Its end is fixed now, so that what is signed is what was read."""

    waiting: Waiting
    terms: Terms
    issued: int
    expires: int

    def waiver(self, approver: str) -> Waiver:
        return Waiver(
            ledger=self.waiting.ticket.ledger,
            proposal=self.waiting.proposal.hash,
            terms=sha256(self.terms.text),
            rules=list(dict.fromkeys(excuse.rule for excuse in self.terms.offer.excuses)),
            approver=approver,
            issued=format_time(self.issued),
            expires=format_time(self.expires),
        )

    def signed(self, waiver: Waiver, proof: Proof) -> Offered:
        return Offered(SignedWaiver(waiver, proof), self.terms.text)


def drafts_for(waiting: Waiting) -> dict[Scope, Draft]:
    """Each waiver that can be signed with this ticket's grant."""
    return {scope: draft(waiting, scope) for scope in _scopes(waiting.ticket.offer)}


def draft(waiting: Waiting, scope: Scope, span: int | None = None) -> Draft:
    ticket, longest = waiting.ticket, waiting.ticket.waiver_seconds * SECOND
    if ticket.is_from_first_release:
        raise InputError(
            f"Ticket {ticket.id} was held by an earlier release of Gateseal, which offered no "
            "waiver. Approve it without --for. The next call like it can be waived."
        )
    if ticket.offer is None:
        raise InputError(
            f"No waiver can cover ticket {ticket.id}: it needs a person each time "
            f"({', '.join(ticket.rules)}). Approve it without --for."
        )
    if scope not in _scopes(ticket.offer):
        [other] = _scopes(ticket.offer)
        raise InputError(f"Ticket {ticket.id} was held outside any {scope}. Use --for {other}.")
    if span is not None and span > longest:
        raise InputError(
            f"A waiver lasts {clock.describe_span(longest)} at most, by the policy's "
            "approval.waiver_seconds. Give a shorter --until."
        )
    now = clock.now()
    expires = now + min(span or _DEFAULT_SPANS[scope], longest)
    words = _words(ticket.offer, scope, expires, ticket.summary)
    return Draft(waiting, Terms(words, scope, ticket.offer, os.urandom(16).hex()), now, expires)


def describe(listed: Listed) -> dict[str, object]:
    waiver, terms = listed.waiver, listed.terms
    return {
        "id": waiver.id,
        "scope": terms.scope,
        "project": terms.offer.project,
        "session": terms.offer.session if terms.scope == "session" else None,
        "rules": waiver.rules,
        "words": terms.words,
        "approver": waiver.approver,
        "issued": waiver.issued,
        "expires": waiver.expires,
        "gate": listed.gate,
    }


def _scopes(offer: Offer | None) -> list[Scope]:
    named: dict[Scope, str | None] = (
        {"session": offer.session, "project": offer.project} if offer else {}
    )
    return [scope for scope, name in named.items() if name]


def _words(offer: Offer, scope: Scope, expires: int, summary: str) -> str:
    where = f"the session {offer.session}" if scope == "session" else f"the project {offer.project}"
    until = format_time(expires)[:16].replace("T", " ")
    return f"In {where}, until {until} UTC, stop asking about {subject_of(offer, summary)}."


def subject_of(offer: Offer, summary: str) -> str:
    if offer.call:
        rules = ", ".join(excuse.rule for excuse in offer.excuses)
        return f"exactly this call, from the same folder: {shorten(summary, 200)} (rule {rules})"
    return "; ".join(f"{_deed(excuse)} (rule {excuse.rule})" for excuse in offer.excuses)


def _deed(excuse: Excuse) -> str:
    if excuse.remote:
        branches = " and ".join(excuse.branches)
        remote = excuse.remote + (f" ({excuse.address})" if excuse.address else "")
        return f"pushing {excuse.repository} to {branches} at {remote}, never by force"
    if excuse.repository:
        return f"throwing away git work in {excuse.repository}"
    if excuse.host:
        return f"reaching {excuse.host}" + (f" on port {excuse.port}" if excuse.port else "")
    verb = _VERBS.get(excuse.kind or "", excuse.kind)
    return f"{verb} anything in {excuse.folder}" if excuse.folder else f"{verb} {excuse.file}"
