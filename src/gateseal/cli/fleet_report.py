"""`gateseal report --all`: each gate's report in turn, and then their sums."""

import io
import json
from collections.abc import Iterator
from contextlib import redirect_stdout
from tempfile import TemporaryFile

import msgspec

from gateseal.cli.output import say, say_table
from gateseal.cli.report_text import say_report
from gateseal.evidence.report.as_csv import Table, fleet_headings
from gateseal.evidence.report.compiling import compile_member_report
from gateseal.evidence.report.model import Period, Report
from gateseal.team.fleet import Member

_FORMAT = "gateseal.fleet-report/1"
_SUMS = ("records", "allow", "ask", "deny", "approved", "rejected", "unanswered")


def fleet_report(members: list[Member], period: Period, format: str) -> Iterator[bytes]:
    return {"text": _as_text, "json": _as_json, "csv": _as_csv}[format](members, period)


def _as_text(members: list[Member], period: Period) -> Iterator[bytes]:
    figures = []
    for member in members:
        report = compile_member_report(member, period)
        figures.append(_figures(report))
        with redirect_stdout(io.StringIO()) as text:
            say(f"=== {member.pin.name} ===")
            say_report(report)
            say()
        yield text.getvalue().encode()
    rows = [(member.pin.name, *each) for member, each in zip(members, figures, strict=True)]
    with redirect_stdout(io.StringIO()) as text:
        say("=== All gates ===")
        say_table(("GATE", *map(str.upper, _SUMS)), [*rows, ("(all)", *_sums(figures))])
        say("\nOnly a gate knows how far it is anchored: run `gateseal report` there for that.")
    yield text.getvalue().encode()


def _as_json(members: list[Member], period: Period) -> Iterator[bytes]:
    figures: list[tuple[int, ...]] = []
    yield f'{{"format": "{_FORMAT}", "gates": ['.encode()
    for member in members:
        report = compile_member_report(member, period)
        told = json.dumps({"gate": member.pin.name, "report": msgspec.to_builtins(report)})
        yield f"{',' if figures else ''}\n{told}".encode()
        figures.append(_figures(report))
    totals = json.dumps(dict(zip(_SUMS, _sums(figures), strict=True)))
    yield f'\n], "totals": {totals}}}\n'.encode()


def _as_csv(members: list[Member], period: Period) -> Iterator[bytes]:
    yield fleet_headings()
    for member in members:
        with TemporaryFile() as spool:
            table = Table(spool, member.pin.name)
            yield from table.lines(compile_member_report(member, period, table.add))


def _figures(report: Report) -> tuple[int, ...]:
    decisions, holds = report.decisions, report.holds
    return (
        *(report.records, decisions.allow, decisions.ask, decisions.deny),
        *(holds.approved, holds.rejected, holds.unanswered),
    )


def _sums(figures: list[tuple[int, ...]]) -> list[int]:
    return [sum(column) for column in zip(*figures, strict=True)]
