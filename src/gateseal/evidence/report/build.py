"""Putting a report together, with the provisions that its facts bear on."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from gateseal import clock
from gateseal.errors import VerificationError
from gateseal.evidence.formats.statement import sign_statement
from gateseal.evidence.recent import check_recent, note_whole_check
from gateseal.evidence.report.model import Anchor, Event, LedgerFacts, Period, Provision, Report
from gateseal.evidence.report.tally import Tally, shared_signs
from gateseal.evidence.verify.ledgers import (
    blaming_the_record,
    current_record_key,
    follow_ledger,
    follow_verified,
)
from gateseal.evidence.witness import anchoring_status
from gateseal.home import Home
from gateseal.ledger.anchors import Anchors
from gateseal.ledger.records import Record
from gateseal.ledger.verify import LedgerVerification
from gateseal.policy import Policy
from gateseal.team.fleet import Member
from gateseal.text import count_of

# Which of a report's facts bear on which provision. Whether they satisfy it is not said.

_ACT, _ISO = "EU AI Act, Article", "ISO/IEC 42001,"


def provisions(report: Report) -> list[Provision]:
    ledger, decisions, holds = report.ledger, report.decisions, report.holds
    logged = (
        f"{count_of(report.records, 'record')} in the period; {ledger.anchored:,} of the "
        f"ledger's {ledger.records:,} anchored; {count_of(ledger.details_erased, 'detail')} erased"
    )
    ungated = report.ungated.without_release + report.ungated.input_changed
    anomalies = (
        f"{decisions.deny:,} denied; {count_of(ungated, 'ungated call')}; "
        f"{count_of(report.outcomes.unknown, 'unknown outcome')}"
    )
    answers = (
        f"{holds.held:,} held for a person; {holds.approved:,} approved; "
        f"{holds.rejected:,} rejected; {holds.unanswered:,} unanswered; "
        f"{report.waivers.released:,} released by a waiver"
    )
    fatigue = f"{count_of(len(report.fatigue), 'sign')} of approval fatigue"
    return [
        Provision(f"{_ACT} 12(1)", "automatic recording of events", logged),
        Provision(f"{_ACT} 12(2)", "tracing risky situations", anomalies),
        Provision(f"{_ACT} 14(4)(a)", "noticing anomalies", anomalies),
        Provision(f"{_ACT} 14(4)(b)", "automation bias", fatigue),
        Provision(f"{_ACT} 14(4)(d), (e)", "overriding and intervening", answers),
        Provision(f"{_ISO} A.6.2.6", "operation and monitoring", anomalies),
        Provision(f"{_ISO} A.6.2.8", "recording of event logs", logged),
        Provision(f"{_ISO} A.9.2", "processes for responsible use", answers),
    ]


# From a home to its report.

_LISTED = 1000
"""Of each kind of event, the latest. Only CSV lists them all."""


class _Latest:
    def __init__(self, also: Callable[[Event], None] | None) -> None:
        self._also = also
        self._kept: dict[str, deque[Event]] = defaultdict(lambda: deque(maxlen=_LISTED))
        self.seen = 0

    def add(self, event: Event) -> None:
        self.seen += 1
        self._kept[event.kind].append(event)
        if self._also:
            self._also(event)

    def events(self) -> list[Event]:
        return sorted((each for kind in self._kept.values() for each in kind), key=lambda e: e.seq)


def compile_report(
    home: Home, policy: Policy, period: Period, on_event: Callable[[Event], None] | None = None
) -> Report:
    """Raises `VerificationError` if the ledger does not verify, whatever `on_event` has seen."""
    recent = period.since is not None and _compile_recent(home, policy, period, on_event)
    return recent or _compile(home, policy, period, on_event)[0]


def compile_member_report(
    member: Member, period: Period, on_event: Callable[[Event], None] | None = None
) -> Report:
    """Of a gate in a shared store. Only that gate knows where its checkpoints have gone."""
    latest = _Latest(on_event)
    tally = Tally(period, member.ledger.record, latest.add)
    records, key = member.ledger.records(), member.pin.key
    try:
        verified = follow_ledger(records, key, tally.see, Anchors(), local=True)
    except VerificationError as error:
        raise VerificationError(f"{member.pin.name}: {error}") from None
    return _report(period, tally, latest, _ledger_facts(verified, []))


def signed_report(home: Home, policy: Policy, period: Period) -> dict[str, Any]:
    """The report as a DSSE envelope. It goes to strangers, so it rests on no earlier check."""
    key = current_record_key(home)
    report, key_records = _compile(home, policy, period, None)
    ledger = report.ledger
    return sign_statement(msgspec.to_builtins(report), ledger.id, ledger.head, key_records, key)


def _compile(
    home: Home, policy: Policy, period: Period, on_event: Callable[[Event], None] | None
) -> tuple[Report, list[Record]]:
    latest = _Latest(on_event)
    tally = Tally(period, home.store.record, latest.add)
    try:
        verified = follow_verified(home, home.store.records(), tally.see, local=True)
    except VerificationError:
        note_whole_check(home, None)
        raise
    note_whole_check(home, verified)
    facts = _ledger_facts(verified, _anchors(home, policy))
    return _report(period, tally, latest, facts), tally.key_records


def _compile_recent(
    home: Home, policy: Policy, period: Period, on_event: Callable[[Event], None] | None
) -> Report | None:
    def signed_record(seq: int) -> Record | None:
        """An event may quote an action from before the records that were checked."""
        if (record := home.store.record(seq)) and home.writer.open(record).seq != seq:
            raise VerificationError(f"another record is in the place of record {seq}")
        return record

    # `on_event` hears nothing until it is known that no whole check will tell it all again.
    events: list[Event] = []
    latest = _Latest(events.append if on_event else None)
    tally = Tally(period, signed_record, latest.add)
    if not (checked := check_recent(home, period.since, tally.see)):
        return None
    facts = replace(_ledger_facts(checked[0], _anchors(home, policy)), resting=checked[1])
    report = _report(period, tally, latest, facts)
    if on_event:
        for event in events:
            on_event(event)
    return report


def _report(period: Period, tally: Tally, latest: _Latest, facts: LedgerFacts) -> Report:
    with blaming_the_record():
        tally.finish()
    rules = dict(
        sorted(tally.rules.items(), key=lambda rule: (-rule[1].ask - rule[1].deny, rule[0]))
    )
    names, events = tally.names, latest.events()
    signs = [
        sign for key, habits in tally.habits.items() for sign in habits.signs(names.get(key, key))
    ]
    report = Report(
        made=clock.format_time(clock.now()),
        since=None if period.since is None else clock.format_time(period.since),
        until=None if period.until is None else clock.format_time(period.until),
        records=tally.records,
        ledger=facts,
        decisions=tally.decisions,
        rules=rules,
        holds=tally.holds,
        waivers=tally.waivers,
        approvers=[habits.figures(key, names.get(key, "")) for key, habits in tally.habits.items()],
        fatigue=[*signs, *shared_signs(tally.longest_streak, rules)],
        outcomes=tally.outcomes,
        ungated=tally.ungated,
        unanswered_messages=dict(tally.unanswered_messages),
        network=dict(sorted(tally.network.items(), key=lambda each: -each[1].sent)),
        events=events,
        events_left_out=latest.seen - len(events),
    )
    report.bears_on = provisions(report)
    return report


def _anchors(home: Home, policy: Policy) -> list[Anchor]:
    anchoring = anchoring_status(home, policy.settings.anchor)
    return [
        # One that took more records than there are holds a tail that has been cut off here.
        Anchor(
            to.name, to.kind, to.records, to.problem, to.conflict or to.records > anchoring.records
        )
        for to in anchoring.destinations
    ]


def _ledger_facts(verified: LedgerVerification, anchors: list[Anchor]) -> LedgerFacts:
    anchored = max((anchor.records for anchor in anchors if not anchor.conflict), default=0)
    return LedgerFacts(
        id=verified.ledger or "",
        first_key=verified.key or "",
        head=verified.head or "",
        records=verified.size,
        # The ledger may have grown, and been anchored further, since the pass ended.
        anchored=min(anchored, verified.size),
        anchors=anchors,
        details_erased=verified.details_erased,
        approvers_on_trust=len(verified.approvers_on_trust),
        gaps=[gap.notice() for gap in verified.gaps] or msgspec.UNSET,
        absent=verified.size - verified.records or msgspec.UNSET,
    )
