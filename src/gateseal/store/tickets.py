"""The queue as it is stored: tickets, and their signed form."""

from typing import Literal, Self

import msgspec
from msgspec import Struct

from gateseal.approval.waiver import Offer
from gateseal.errors import VerificationError
from gateseal.keys import PublicKey, SigningKey
from gateseal.ledger.records import Labels

State = Literal["open", "approved", "rejected", "told", "ran"]
"""`told`: rejected, and the agent has been given the message. See `gate/tickets.py`."""

_TICKET_PREFIX = b"gateseal.ticket/1 "


class Ticket(Struct, frozen=True, kw_only=True):
    """A held action. Its proposal is kept whole, outside the ledger, until the ticket ends."""

    id: str
    identity: str
    ledger: str
    proposal_hash: str
    masked_hash: str
    held: int
    """The `seq` of the record that held it."""
    created: int
    expires: int
    created_at_uptime: int = 0

    labels: Labels
    summary: str
    rules: tuple[str, ...]
    exception: str | None
    """Policy text that would stop this question from recurring."""

    # The terms of the policy that held it.
    grant_seconds: int
    budget: int
    longest_grant_seconds: int = 86_400
    waiver_seconds: int = 0

    project: str | None = None
    cwd: str = ""
    cycle: int | None = None
    call: str = ""
    """A digest of the exact call, whichever rules ask about it."""
    offer: Offer | None = None
    is_waited_for: bool = False
    """For approvers on other machines, who cannot see for themselves."""

    state: State = "open"
    answered: int | None = None
    """The `seq` of its `approved` or `rejected` record."""
    answered_at_uptime: int = 0
    message: str = ""
    """For the agent: the person's reason for a rejection, or how their own run of it ended."""
    is_announced: bool = False
    """A later session in its project has been told of the answer."""

    @property
    def is_from_first_release(self) -> bool:
        """Such a ticket has only what an ordinary grant needs, and no `call` or `offer`."""
        return not self.call


class SignedTicket(Struct, frozen=True):
    """A ticket as other machines see it. Only `text` is signed; the rest is for finding it."""

    ledger: str
    id: str
    expires: int
    text: str
    signature: str
    gate: str = ""
    """The first key of the gate that the store says it is from."""
    answered: bool = False
    """An answer has been left for it, which its gate has yet to collect."""

    @classmethod
    def of(cls, ticket: Ticket, key: SigningKey) -> Self:
        # A person's message is as they typed it, so it stays at the gate.
        text = msgspec.json.encode(msgspec.structs.replace(ticket, message=""))
        signature = key.sign(_TICKET_PREFIX + text).hex()
        return cls(ticket.ledger, ticket.id, ticket.expires, text.decode(), signature)

    def open(self, key: PublicKey) -> Ticket:
        try:
            key.verify(_TICKET_PREFIX + self.text.encode(), bytes.fromhex(self.signature))
            ticket = msgspec.json.decode(self.text, type=Ticket)
        except (ValueError, msgspec.DecodeError):
            raise VerificationError("it is not a signed ticket") from None
        if (ticket.ledger, ticket.id) != (self.ledger, self.id):
            raise VerificationError("it is another ticket")
        return ticket
