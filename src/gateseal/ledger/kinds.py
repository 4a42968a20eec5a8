"""The `data` of each kind of record, as the writer takes it. docs/ledger.md says what they mean.

`data` is signed and stays for good, so it holds no commands, paths or messages. A member that is
left at its default is not written. The verifier does not use these types: it reads any gate's
records, by the specification alone.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct, field

from gateseal.approval.attention import Lapse
from gateseal.approval.grant import Grant
from gateseal.approval.proof import Proof
from gateseal.approval.roster import RosterChange
from gateseal.approval.waiver import Waiver
from gateseal.files import describe_size
from gateseal.ledger.gaps import Why
from gateseal.ledger.records import Outcome
from gateseal.ledger.spans import Span
from gateseal.text import count_of


class Data(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: ClassVar[str]

    def members(self) -> dict[str, Any]:
        """As they are written. A constructor checks no types, so they are checked here."""
        members: dict[str, Any] = msgspec.to_builtins(self)
        msgspec.convert(members, type(self))
        return members


# The ledger's own affairs


class Opened(Data, frozen=True, kw_only=True):
    kind = "opened"
    key: str
    checkpoint_key: str


class Rotated(Data, frozen=True, kw_only=True):
    kind = "rotated"
    key: str


class Erased(Data, frozen=True, kw_only=True):
    kind = "erased"
    by: Literal["record", "session", "age"]
    records: list[Span]


class GapLeft(Data, frozen=True, kw_only=True):
    kind = "gap"
    why: Why
    records: list[Span]

    # Of an archive.
    roots: list[str] | None = None
    before: int | None = None

    # Of a repair or a restore.
    details: list[Span] | None = None
    open_ended: bool = False


class PolicyUsed(Data, frozen=True, kw_only=True):
    kind = "policy"
    hash: str


class ApproversChanged(Data, frozen=True, kw_only=True):
    kind = "approver"
    change: RosterChange

    def members(self) -> dict[str, Any]:
        return self.change.as_data()


# Decisions


class Decided(Data, frozen=True, kw_only=True, tag_field="decision"):
    kind = "decided"
    rules: list[str]
    policy: str | None
    """The policy's hash. A fault may come before there is one."""
    cycle: int | None = None
    """The record that launched the agent."""


class Denied(Decided, frozen=True, kw_only=True, tag="deny"):
    ticket: str | None = None
    rejected: int | None = None
    """The record in which a person turned that ticket down."""


class _Asked(Decided, frozen=True, kw_only=True, tag="ask"):
    ticket: str
    proposal: str
    masked: str


class Held(_Asked, frozen=True, kw_only=True):
    expires: str


class Joined(_Asked, frozen=True, kw_only=True):
    """The same question is open already."""

    joins: int


class Allowed(Decided, frozen=True, kw_only=True, tag="allow"):
    """A release by the ruling alone. Each other ground for a release is a subclass."""

    waivers: list[str] | None = None
    """Those that the ruling rests on."""
    reach_expires: str | None = None
    """Until then, its own connections need no second answer."""


class AllowedByGrant(Allowed, frozen=True, kw_only=True):
    ticket: str
    proposal: str
    masked: str
    approved: int
    pass_expires: str | None = None


class AllowedByPass(Allowed, frozen=True, kw_only=True):
    left_by: int = field(name="pass")


class AllowedAsPart(Allowed, frozen=True, kw_only=True):
    """A connection that a call makes, once a person has answered for that call."""

    part_of: int


# What approvers say


class Approved(Data, frozen=True, kw_only=True):
    kind = "approved"
    ticket: str
    held: int
    grant: Grant
    proof: Proof


class Rejected(Data, frozen=True, kw_only=True):
    kind = "rejected"
    ticket: str
    proposal: str
    held: int
    relayed: bool = False


class Waived(Data, frozen=True, kw_only=True):
    kind = "waiver"
    waiver: Waiver
    proof: Proof


class Revoked(Data, frozen=True, kw_only=True):
    kind = "revoked"
    waiver: str
    relayed: bool = False


class Withdrawn(Data, frozen=True, kw_only=True):
    """A ticket that the gate ended itself, with no answer."""

    kind = "withdrawn"
    ticket: str
    proposal: str
    held: int
    why: Literal["cancelled", "allowed", "outdated"]


class Lapsed(Data, frozen=True, kw_only=True):
    kind = "lapsed"
    ticket: str
    approver: str
    check: Lapse
    relayed: bool = False


class Refused(Data, frozen=True, kw_only=True):
    kind = "refused"
    what: Literal["grant", "approvers"]
    ticket: str | None = None


# Undo


class Undo(Data, frozen=True, kw_only=True):
    """A person is about to put back what these records' actions changed."""

    kind = "undo"
    records: list[Span]
    paths: int
    forced: bool = False


class Undone(Data, frozen=True, kw_only=True):
    kind = "undone"
    undo: int
    outcome: Outcome
    changes: int | None = None


# Observations. None of these can release anything, or change who may.


class Observation(Data, frozen=True, kw_only=True):
    """What the code outside the gate may seal."""


class Finished(Observation, frozen=True, kw_only=True):
    kind = "finished"
    decided: int
    outcome: Outcome
    input_changed: bool = False
    changes: int | None = None
    """How many were seen. With this, the detail's `changed` is the gate's own word."""

    # Of a write that went through the outbox.
    intended: int | None = None
    looked: bool | None = None
    given_up: bool = False


class Ungated(Observation, frozen=True, kw_only=True):
    kind = "ungated"
    outcome: Outcome


class Intended(Observation, frozen=True, kw_only=True):
    kind = "intended"
    decided: int
    again: int | None = None


class Unanswered(Observation, frozen=True, kw_only=True):
    kind = "unanswered"
    counts: dict[str, int]


class Planned(Observation, frozen=True, kw_only=True):
    kind = "planned"
    mode: str
    origin: str
    producer: str | None
    rehearsal: bool
    budget: int
    verdicts: int
    proposals: int


class Drifted(Observation, frozen=True, kw_only=True):
    kind = "drifted"
    since: int
    cycle: int


class Traffic(Struct):
    """To one host, or to many. Bytes are counted as the proxy sees them."""

    connections: int = 0
    sent: int = 0
    received: int = 0

    def add(self, more: "Traffic") -> None:
        self.connections += more.connections
        self.sent += more.sent
        self.received += more.received

    def describe(self) -> str:
        sizes = f"{describe_size(self.sent)} out, {describe_size(self.received)} in"
        return f"{count_of(self.connections, 'connection')}, {sizes}"


class Connected(Observation, frozen=True, kw_only=True):
    """What an isolated run's proxy carried. Its detail has the same for each host."""

    kind = "connected"
    cycle: int
    connections: int
    sent: int
    received: int


def traffic_in(detail: Mapping[str, Any]) -> dict[str, Traffic]:
    """By host and port, from a `connected` record's detail."""
    return msgspec.convert(detail.get("hosts", {}), dict[str, Traffic])


class TranscriptItem(Observation, frozen=True, kw_only=True):
    kind = "transcript"
    host: str
    after_the_fact: bool
    item: str
    prompt: int | None = None
    tokens: dict[str, int] | None = None

    # Of a call: whether the gate saw it, and in which records.
    gate: str | None = None
    decided: int | None = None
    reported: int | None = None
