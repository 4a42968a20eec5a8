"""What approvers on other machines leave for a gate, in the store that they share.

Anyone with the database can add, repeat or withhold a message, so it counts only for what is
signed in it and fits this gate's own state.
"""

from contextlib import suppress

import msgspec
from msgspec import Struct

from gateseal.approval.attention import Inattentive, Lapse
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proposal import TICKET_LENGTH
from gateseal.approval.roster import RosterChange
from gateseal.approval.waiver import Offered
from gateseal.errors import ApprovalError, InputError, VerificationError
from gateseal.gate.answers import (
    require_ticket,
    seal_change,
    seal_grant,
    seal_lapse,
    seal_rejection,
    seal_revocation,
)
from gateseal.home import Home, is_name
from gateseal.store.base import SharedStore
from gateseal.store.writer import Entry

UNPROVEN_APPROVER = "console"
"""A lapse in the console comes before the passkey is used, so nobody can be named."""


class Approval(Struct, frozen=True, tag="approval/1", omit_defaults=True):
    signed: SignedGrant
    waiver: Offered | None = None


class Revocation(Struct, frozen=True, tag="revocation/1"):
    waiver: str


class Rejection(Struct, frozen=True, tag="rejection/1"):
    ticket: str
    message: str


class Lapsed(Struct, frozen=True, tag="lapse/1"):
    ticket: str
    approver: str
    check: Lapse


class Enrolment(Struct, frozen=True, tag="enrolment/1"):
    change: RosterChange
    name: str


Message = Approval | Rejection | Revocation | Lapsed | Enrolment


def collect(home: Home) -> int:
    """Seal what has been left for this gate and holds, and discard the rest. Counts the sealed."""
    store = home.store
    if not (isinstance(store, SharedStore) and store.messages_for(home.ledger)):
        return 0
    with home.writer.entry() as entry:
        before = entry.head.size
        for number, text in store.messages_for(home.ledger):
            store.dismiss(number)
            if message := read_message(text):
                # Each check comes before the first write, so a refusal leaves nothing behind.
                with suppress(ApprovalError, InputError, VerificationError, ValueError):
                    _seal_relayed(home, entry, message)
        return entry.head.size - before


def encode(message: Message) -> str:
    return msgspec.json.encode(message).decode()


def read_message(text: str) -> Message | None:
    try:
        message: Message = msgspec.json.decode(text, type=Message)
    except (msgspec.DecodeError, RecursionError):
        return None
    return message


def _seal_relayed(home: Home, entry: Entry, message: Message) -> None:
    match message:
        case Approval(signed, waiver):
            try:
                seal_grant(entry, signed, waiver, relayed=True)
            except Inattentive as lapse:
                ticket = signed.grant.proposal[:TICKET_LENGTH]
                seal_lapse(entry, ticket, signed.grant.approver, lapse.lapse, relayed=True)
        case Rejection(ticket, text):
            seal_rejection(entry, ticket, text, relayed=True)
        case Revocation(id):
            seal_revocation(entry, home.writer, id, relayed=True)
        case Lapsed(ticket, approver, check):
            require_ticket(entry, ticket, "lapse")
            if approver != UNPROVEN_APPROVER:
                entry.roster().require(approver)
            seal_lapse(entry, ticket, approver, check, relayed=True)
        # What is taken on trust at the gate's own terminal is never taken from the database.
        case Enrolment(change, name) if change.proof and change.change != "reset":
            seal_change(entry, change, name if is_name(name) else change.approver.key)
