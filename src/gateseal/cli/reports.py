"""Printing a report, of one gate or of many."""

import io
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout

from msgspec.structs import astuple

from gateseal.cli.output import say, say_table
from gateseal.clock import SECOND
from gateseal.evidence.report.build import compile_member_report
from gateseal.evidence.report.fleet import FIGURES, add_up, figures_of, fleet_csv, fleet_json
from gateseal.evidence.report.model import Event, EventKind, Period, Report
from gateseal.team.fleet import Member
from gateseal.text import count_of, shorten, visible

# A report, for a person at a terminal.

_SHOWN = 10
_WIDEST_ACTION = 60


def say_report(report: Report) -> None:
    since, until = report.since or "the ledger's start", report.until or report.made
    say(f"Oversight from {since} to {until}: {count_of(report.records, 'record')}")
    sections = (_actions, _approvals, _waivers, _fatigue, _outcomes, _ungated, _ledger, _provisions)
    for section in sections:
        section(report)


def _actions(report: Report) -> None:
    _heading("Actions")
    decisions = report.decisions
    say(f"{decisions.allow:,} allowed, {decisions.ask:,} asked about, {decisions.deny:,} denied")
    if unanswered := report.unanswered_messages:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in unanswered.items())
        say(visible(f"Messages left unanswered, with no decision of their own: {counts}"))
    _table(
        ("RULE", "ALLOW", "ASK", "DENY", "APPROVED", "REJECTED"),
        [(name, *astuple(figures)) for name, figures in report.rules.items()],
    )
    _table(
        ("HOST REACHED", "CONNECTIONS", "BYTES OUT", "BYTES IN"),
        [(host, *astuple(traffic)) for host, traffic in list(report.network.items())[:_SHOWN]],
    )
    _say_rest(len(report.network), f"the {_SHOWN} that were sent the most,")


def _approvals(report: Report) -> None:
    _heading("Approvals")
    holds = report.holds
    say(
        f"{holds.held:,} held, {holds.approved:,} approved, {holds.rejected:,} rejected, "
        f"{holds.unanswered:,} unanswered, {holds.released_by_grant:,} released by a grant"
    )
    _table(
        ("APPROVER", "APPROVALS", "LAPSES", "MEDIAN READING", "FASTEST", "MEDIAN WAIT"),
        [
            (
                *(each.name or each.key, each.approvals, each.lapses),
                *map(_span, (each.median_reading_ms, each.fastest_reading_ms)),
                _span(each.median_waited_ms),
            )
            for each in report.approvers
        ],
    )
    _table(
        ("RECORD", "TIME (UTC)", "ANSWER", "READ", "WAITED", "ACTION"),
        [
            (
                *_place(each),
                f"approved by {each.name or each.approver}" if each.approver else "rejected",
                *(_span(each.reading_ms), _span(each.waited_ms)),
                shorten(each.action, _WIDEST_ACTION),
            )
            for each in _latest(report, "approval", "rejection")
        ],
    )
    _say_rest(holds.approved + holds.rejected)


def _waivers(report: Report) -> None:
    _heading("Waivers")
    waivers = report.waivers
    say(
        f"{waivers.signed:,} signed, {waivers.revoked:,} revoked, "
        f"{count_of(waivers.released, 'action')} released by one"
    )
    for each in _latest(report, "waiver", "revocation"):
        what = f"by {each.name or each.approver}: {each.action}" if each.approver else "revoked"
        say(visible(f"  {each.seq}  {_place(each)[1]}  {each.note}, {what}"))
    _say_rest(waivers.signed + waivers.revoked)


def _fatigue(report: Report) -> None:
    _heading("Signs of approval fatigue")
    for sign in report.fatigue:
        say(visible(f"{sign.about}: {sign.detail}"), colour="yellow")
    say("To be asked less, run `gateseal policy suggest`." if report.fatigue else "None")


def _outcomes(report: Report) -> None:
    _heading("Outcomes")
    outcomes = report.outcomes
    say(
        f"{outcomes.succeeded:,} succeeded, {outcomes.failed:,} failed, "
        f"{outcomes.abandoned:,} abandoned, {outcomes.unknown:,} unknown, "
        f"{outcomes.not_reported:,} not reported"
    )
    _list(report, "unknown_outcome", "OUTCOME UNKNOWN", outcomes.unknown)


def _ungated(report: Report) -> None:
    _heading("Ungated calls")
    ungated = report.ungated
    say(
        f"{ungated.without_release:,} ran without being released, "
        f"{ungated.input_changed:,} with other input than was judged"
    )
    _list(report, "ungated_call", "WHAT RAN", ungated.without_release + ungated.input_changed)


def _ledger(report: Report) -> None:
    _heading("Ledger")
    ledger = report.ledger
    read = ledger.records - (ledger.resting.records if ledger.resting else ledger.absent or 0)
    say(f"{count_of(read, 'record')} verified, from the key {ledger.first_key}")
    if ledger.resting:
        say(str(ledger.resting))
    for gap in ledger.gaps or ():
        say(visible(gap), colour="yellow")
    if ledger.absent:
        say(f"{ledger.absent:,} archived or lost, which this report leaves out", colour="yellow")
    say(f"{ledger.anchored:,} anchored elsewhere")
    for anchor in ledger.anchors:
        trouble = "it holds ANOTHER HISTORY" if anchor.conflict else anchor.problem
        line = f"  {anchor.kind} {anchor.name}: {count_of(anchor.records, 'record')}"
        say(visible(f"{line}; {trouble}" if trouble else line), colour="red" if trouble else None)
    if loose := ledger.records - ledger.anchored:
        say(f"The key's holder could cut or rewrite the last {loose:,} unnoticed.", colour="yellow")
    say(
        f"{count_of(ledger.details_erased, 'detail')} erased, "
        f"{count_of(ledger.approvers_on_trust, 'approver')} enrolled on trust"
    )


def _provisions(report: Report) -> None:
    _heading("What these facts bear on")
    provisions: dict[str, list[str]] = {}
    for each in report.bears_on:
        provisions.setdefault(each.facts, []).append(f"{each.provision} ({each.topic})")
    for facts, named in provisions.items():
        say("\n  ".join((facts, *named)))
    say(f"\n{report.disclaimer}")


def _heading(title: str) -> None:
    say(f"\n{title}", colour="cyan")


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say()
        say_table(headings, rows)


def _list(report: Report, kind: EventKind, heading: str, total: int) -> None:
    rows = [
        (*_place(each), shorten(each.action, _WIDEST_ACTION), each.note)
        for each in _latest(report, kind)
    ]
    _table(("RECORD", "TIME (UTC)", heading, ""), rows)
    _say_rest(total)


def _latest(report: Report, *kinds: EventKind) -> list[Event]:
    return [each for each in report.events if each.kind in kinds][-_SHOWN:]


def _say_rest(total: int, which: str = f"the last {_SHOWN}") -> None:
    if total > _SHOWN:
        say(f"These are {which} of {total:,}. --format csv lists them all.")


def _place(event: Event) -> tuple[int, str]:
    return event.seq, event.time[: len("YYYY-MM-DDTHH:MM")].replace("T", " ")


def _span(milliseconds: int | None) -> str:
    if milliseconds is None:
        return "-"
    seconds = milliseconds / SECOND
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


# `gateseal report --all`: each gate's report in turn, and then their sums.


def fleet_report(members: list[Member], period: Period, format: str) -> Iterator[bytes]:
    return {"text": _as_text, "json": fleet_json, "csv": fleet_csv}[format](members, period)


def _as_text(members: list[Member], period: Period) -> Iterator[bytes]:
    figures = []
    for member in members:
        report = compile_member_report(member, period)
        figures.append(figures_of(report))
        with redirect_stdout(io.StringIO()) as text:
            say(f"=== {member.pin.name} ===")
            say_report(report)
            say()
        yield text.getvalue().encode()
    rows = [(member.pin.name, *each) for member, each in zip(members, figures, strict=True)]
    with redirect_stdout(io.StringIO()) as text:
        say("=== All gates ===")
        say_table(("GATE", *map(str.upper, FIGURES)), [*rows, ("(all)", *add_up(figures))])
        say("\nOnly a gate knows how far it is anchored: run `gateseal report` there for that.")
    yield text.getvalue().encode()
