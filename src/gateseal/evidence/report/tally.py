"""The figures of a report, counted in one pass over the ledger."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from statistics import median_low
from typing import Any, get_args

import msgspec

from gateseal.approval.attention import Attention
from gateseal.approval.grant import Grant
from gateseal.approval.waiver import Waiver
from gateseal.clock import SECOND, parse_time
from gateseal.errors import VerificationError
from gateseal.evidence.report.model import (
    ApproverFigures,
    Decisions,
    Event,
    EventKind,
    Holds,
    Outcomes,
    Period,
    RuleFigures,
    Sign,
    Ungated,
    Waivers,
)
from gateseal.ledger.details import summarise_input
from gateseal.ledger.kinds import Traffic, traffic_in
from gateseal.ledger.records import Body, Outcome, Record
from gateseal.ledger.spans import Marks
from gateseal.text import count_of, shorten

# How each approver went about approving, and which patterns suggest that attention ran out.

_HASTY_WITHIN = 1.5
"""Times the least reading time that the gate accepts."""
_HASTY_FROM = 5
_BURST, _BURST_MINUTES = 10, 10
_SPEEDING_FROM = 12
_STREAK = 20
_ROUTINE = 10


class Habits:
    """One approver's. People approve slowly enough for three numbers each time to be kept."""

    def __init__(self) -> None:
        self.lapses = 0
        self._moments, self._reading, self._waited = array("q"), array("q"), array("q")
        self._hasty = 0

    def note_approval(self, moment: int, attention: Attention, waited_ms: int | None) -> None:
        self._moments.append(moment)
        self._reading.append(attention.elapsed_ms)
        if waited_ms is not None:
            self._waited.append(waited_ms)
        self._hasty += attention.elapsed_ms < _HASTY_WITHIN * attention.floor_ms

    def figures(self, key: str, name: str) -> ApproverFigures:
        return ApproverFigures(
            key=key,
            name=name,
            approvals=len(self._reading),
            lapses=self.lapses,
            median_reading_ms=median_low(self._reading) if self._reading else None,
            fastest_reading_ms=min(self._reading, default=None),
            median_waited_ms=median_low(self._waited) if self._waited else None,
        )

    def signs(self, who: str) -> Iterator[Sign]:
        total = len(self._reading)
        if total >= _HASTY_FROM and 2 * self._hasty >= total:
            detail = f"{self._hasty:,} of {total:,} approvals took barely the least time allowed"
            yield Sign("hasty", who, detail)
        if (burst := self._longest_burst()) >= _BURST:
            yield Sign("burst", who, f"{burst:,} approvals within {_BURST_MINUTES} minutes")
        if total >= _SPEEDING_FROM:
            third = total // 3
            early, late = median_low(self._reading[:third]), median_low(self._reading[-third:])
            if 2 * late <= early:
                detail = f"reading time fell from {early / SECOND:.1f} s to {late / SECOND:.1f} s"
                yield Sign("speeding", who, detail)
        if self.lapses:
            refused = count_of(self.lapses, "approval")
            yield Sign("lapses", who, f"{refused} refused for a wrong word, haste or the budget")

    def _longest_burst(self) -> int:
        moments, first, longest = sorted(self._moments), 0, 0
        for last, moment in enumerate(moments):
            while moment - moments[first] > _BURST_MINUTES * 60 * SECOND:
                first += 1
            longest = max(longest, last - first + 1)
        return longest


def shared_signs(longest_streak: int, rules: Mapping[str, RuleFigures]) -> Iterator[Sign]:
    """A rejection is not signed, so whatever counts rejections is about all approvers at once."""
    if longest_streak >= _STREAK:
        detail = f"{longest_streak:,} approvals in a row with no rejection"
        yield Sign("streak", "all approvers", detail)
    for name, rule in rules.items():
        if rule.approved >= _ROUTINE and not rule.rejected:
            detail = f"approved {rule.approved:,} times and never rejected"
            yield Sign("routine", f"rule {name}", detail)


# Counting a ledger's records as they stream past. It keeps two bits at most for each.

_NO_RULE = "(no rule)"
_LONGEST_TEXT = 300


class Tally:
    def __init__(
        self,
        period: Period,
        record_at: Callable[[int], Record | None],
        on_event: Callable[[Event], None],
    ) -> None:
        self.records = 0
        self.decisions, self.holds = Decisions(), Holds()
        self.waivers = Waivers()
        self.outcomes, self.ungated = Outcomes(), Ungated()
        self.rules: dict[str, RuleFigures] = defaultdict(RuleFigures)
        self.habits: dict[str, Habits] = defaultdict(Habits)
        self.names: dict[str, str] = {}
        self.key_records: list[Record] = []
        self.longest_streak = self._streak = 0
        self._period, self._record_at, self._on_event = period, record_at, on_event
        self._awaiting_answer, self._awaiting_outcome = Marks(), Marks()
        self.unanswered_messages: dict[str, int] = defaultdict(int)
        self.network: dict[str, Traffic] = defaultdict(Traffic)
        # A write whose outcome was unknown may be looked for again. The last finding counts.
        self._last_findings: dict[int, tuple[Record, Body]] = {}

    def see(self, record: Record) -> None:
        body = record.read_body()
        self._note_context(record, body)
        if not self._in_period(body):
            return
        self.records += 1
        match body.kind:
            case "decided":
                self._decided(body)
            case "approved":
                self._approved(body)
            case "rejected":
                self._rejected(record, body)
            case "waiver":
                self._waiver(record, body)
            case "revoked":
                self.waivers.revoked += 1
                self._emit("revocation", body, note=f"waiver {body.data['waiver']}")
            case "lapsed":
                self._lapsed(body)
            case "finished" if "intended" in body.data:
                self._note_finding(record, body)
            case "finished":
                self._finished(record, body)
            case "unanswered":
                for reason, count in msgspec.convert(body.data["counts"], dict[str, int]).items():
                    self.unanswered_messages[reason] += count
            case "connected":
                whole = {"(detail erased)": msgspec.convert(body.data, Traffic)}
                for host, traffic in (traffic_in(record.read_detail()) or whole).items():
                    self.network[host].add(traffic)
            case "ungated":
                self._ungated(body, record.read_detail().get("executed"), changed=False)
            case "transcript":
                self._transcript(record, body)

    def finish(self) -> None:
        for finding in self._last_findings.values():
            self._finished(*finding)
        self.holds.unanswered = len(self._awaiting_answer)
        self.outcomes.not_reported = len(self._awaiting_outcome)

    def _in_period(self, body: Body) -> bool:
        since, until = self._period.since, self._period.until
        if since is None and until is None:
            return True
        moment = parse_time(body.time)
        return (since is None or since <= moment) and (until is None or moment < until)

    def _note_context(self, record: Record, body: Body) -> None:
        """What counts wherever it falls: an answer or an outcome may come after the period."""
        match body.kind:
            case "opened" | "rotated":
                self.key_records.append(record.without_detail())
            case "approver":
                if name := record.read_detail().get("name"):
                    self.names[body.data["key"]] = msgspec.convert(name, str)
            case "approved" | "rejected" | "withdrawn":
                self._awaiting_answer.take(held := _earlier(body, "held"), held)
            case "finished":
                self._awaiting_outcome.take(decided := _earlier(body, "decided"), decided)

    def _decided(self, body: Body) -> None:
        data = body.data
        decision = data["decision"]
        for figures in (self.decisions, *(self.rules[name] for name in _rules(body))):
            _count(figures, decision)
        if decision == "allow":
            self._awaiting_outcome.add(body.seq)
            self.holds.released_by_grant += "approved" in data
            self.waivers.released += "waivers" in data
        elif decision == "ask" and "joins" not in data:
            self._awaiting_answer.add(body.seq)
            self.holds.held += 1

    def _approved(self, body: Body) -> None:
        grant = msgspec.convert(body.data["grant"], Grant)
        facts = self._answered(body)
        self.holds.approved += 1
        for name in facts["rules"]:
            self.rules[name].approved += 1
        self._streak += 1
        self.longest_streak = max(self.longest_streak, self._streak)
        attention, habits = grant.attention, self.habits[grant.approver]
        habits.note_approval(parse_time(body.time), attention, facts["waited_ms"])
        self._emit("approval", body, grant.approver, reading_ms=attention.elapsed_ms, **facts)

    def _rejected(self, record: Record, body: Body) -> None:
        facts = self._answered(body)
        self.holds.rejected += 1
        for name in facts["rules"]:
            self.rules[name].rejected += 1
        self._streak = 0
        message = msgspec.convert(record.read_detail().get("message", ""), str)
        self._emit("rejection", body, note=shorten(message, _LONGEST_TEXT), **facts)

    def _waiver(self, record: Record, body: Body) -> None:
        waiver, terms = msgspec.convert(body.data["waiver"], Waiver), record.read_detail()
        words = waiver.read_terms(terms.get("terms")).words if terms else "(detail erased)"
        self.waivers.signed += 1
        facts = {"action": words, "rules": tuple(waiver.rules), "note": f"waiver {waiver.id}"}
        self._emit("waiver", body, waiver.approver, **facts)

    def _lapsed(self, body: Body) -> None:
        data, approver = body.data, msgspec.convert(body.data["approver"], str)
        self.habits[approver].lapses += 1
        note = f"ticket {data['ticket']} failed the {data['check']} check"
        self._emit("lapse", body, approver, note=note)

    def _note_finding(self, record: Record, body: Body) -> None:
        self._last_findings[body.data["decided"]] = (record, body)
        if body.data["outcome"] == "succeeded":  # nothing follows that, so it need not be kept
            self._finished(*self._last_findings.pop(body.data["decided"]))

    def _finished(self, record: Record, body: Body) -> None:
        outcome = body.data["outcome"]
        if outcome not in get_args(Outcome):
            outcome = "unknown"
        _count(self.outcomes, outcome)
        if outcome == "unknown":
            _, action = self._decision_named(body, "decided")
            note = f"released by record {body.data['decided']}"
            self._emit("unknown_outcome", body, action=action, note=note)
        if "input_changed" in body.data:
            self._ungated(body, record.read_detail().get("executed"), changed=True)

    def _transcript(self, record: Record, body: Body) -> None:
        gate = body.data.get("gate")
        # One that a hook reported has a record of its own, and is counted there.
        if gate in ("ungated", "changed") and "reported" not in body.data:
            self._ungated(body, record.read_detail(), changed=gate == "changed")

    def _ungated(self, body: Body, executed: dict[str, Any] | None, *, changed: bool) -> None:
        _count(self.ungated, "input_changed" if changed else "without_release")
        note = "ran with other input than was judged" if changed else "ran without being released"
        self._emit("ungated_call", body, action=_describe(executed), note=note)

    def _answered(self, answer: Body) -> dict[str, Any]:
        held, action = self._decision_named(answer, "held")
        if held is None:
            return {"action": action, "rules": (), "waited_ms": None}
        waited = max(0, parse_time(answer.time) - parse_time(held.time))
        return {"action": action, "rules": _rules(held), "waited_ms": waited}

    def _decision_named(self, body: Body, member: str) -> tuple[Body | None, str]:
        """Read again when needed, since remembering every action would grow with the ledger."""
        record = self._record_at(_earlier(body, member))
        if record is None:
            return None, "(no longer in the store)"
        return record.check_hashes(), _describe(record.read_detail().get("action"))

    def _emit(self, kind: EventKind, body: Body, approver: str = "", **facts: Any) -> None:
        name = self.names.get(approver, "")
        self._on_event(
            Event(kind=kind, seq=body.seq, time=body.time, approver=approver, name=name, **facts)
        )


def _count(figures: object, name: str) -> None:
    setattr(figures, name, getattr(figures, name) + 1)


def _rules(decided: Body) -> tuple[str, ...]:
    return msgspec.convert(decided.data.get("rules") or [_NO_RULE], tuple[str, ...])


def _earlier(body: Body, member: str) -> int:
    seq: int = body.data[member]
    if not 0 <= seq < body.seq:
        raise VerificationError(f"record {body.seq} names one that does not come before it")
    return seq


def _describe(action: dict[str, Any] | None) -> str:
    if not action or "tool" not in action:
        return "(detail erased)"
    return shorten(f"{action['tool']} {summarise_input(action.get('input', {}))}", _LONGEST_TEXT)
