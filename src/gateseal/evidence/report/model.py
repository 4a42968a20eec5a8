"""What a report says. docs/reports.md defines each figure."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field

from gateseal.evidence.recent import Resting
from gateseal.ledger.kinds import Traffic

EventKind = Literal[
    "approval", "rejection", "lapse", "waiver", "revocation", "unknown_outcome", "ungated_call"
]


class Period(Struct, frozen=True):
    """In milliseconds. It includes its start and leaves out its end."""

    since: int | None = None
    until: int | None = None


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that is listed as well as counted."""

    kind: EventKind
    seq: int
    time: str
    action: str = ""
    rules: tuple[str, ...] = ()
    approver: str = ""
    name: str = ""
    note: str = ""
    reading_ms: int | None = None
    waited_ms: int | None = None


class Decisions(Struct):
    allow: int = 0
    ask: int = 0
    deny: int = 0


class RuleFigures(Decisions):
    approved: int = 0
    rejected: int = 0


class Holds(Struct):
    held: int = 0
    approved: int = 0
    rejected: int = 0
    unanswered: int = 0
    released_by_grant: int = 0


class Waivers(Struct):
    signed: int = 0
    revoked: int = 0
    released: int = 0
    """Actions that ran under one, with no question."""


class Outcomes(Struct):
    succeeded: int = 0
    failed: int = 0
    abandoned: int = 0
    unknown: int = 0
    not_reported: int = 0


class Ungated(Struct):
    without_release: int = 0
    input_changed: int = 0


class ApproverFigures(Struct, frozen=True, kw_only=True):
    key: str
    name: str
    approvals: int
    lapses: int
    median_reading_ms: int | None
    fastest_reading_ms: int | None
    median_waited_ms: int | None


class Sign(Struct, frozen=True):
    """Of approval fatigue: a reason to look, never a finding."""

    sign: Literal["hasty", "burst", "speeding", "lapses", "streak", "routine"]
    about: str
    detail: str


class Anchor(Struct, frozen=True):
    name: str
    kind: str
    records: int
    problem: str | None
    conflict: bool


class LedgerFacts(Struct, frozen=True, kw_only=True):
    """Of the whole ledger, whatever the period."""

    id: str
    first_key: str
    head: str
    records: int
    anchored: int
    anchors: list[Anchor]
    details_erased: int
    approvers_on_trust: int
    resting: Resting | UnsetType = UNSET
    gaps: list[str] | UnsetType = UNSET
    """Each repair and restore, in words."""
    absent: int | UnsetType = UNSET
    """How many records are archived or lost. `records` counts them, and no other figure does."""


class Provision(Struct, frozen=True):
    provision: str
    topic: str
    facts: str


class Report(Struct, kw_only=True):
    format: str = "gateseal.report/1"
    made: str
    since: str | None
    until: str | None
    records: int
    """In the period."""
    ledger: LedgerFacts
    decisions: Decisions
    rules: dict[str, RuleFigures]
    holds: Holds
    waivers: Waivers = field(default_factory=Waivers)
    approvers: list[ApproverFigures]
    fatigue: list[Sign]
    outcomes: Outcomes
    ungated: Ungated
    unanswered_messages: dict[str, int] = field(default_factory=dict)
    """Those that the room responder sealed only as counts, by reason."""
    network: dict[str, Traffic] = field(default_factory=dict)
    """What isolated runs' proxies carried, by host and port."""
    events: list[Event]
    events_left_out: int
    bears_on: list[Provision] = field(default_factory=list)
    disclaimer: str = (
        "These are facts from one ledger, not an assessment. They do not show or claim "
        "compliance with any law or standard."
    )
