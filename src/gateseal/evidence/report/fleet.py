"""The reports of several gates as one document, and the figures that are summed across them."""

import json
from collections.abc import Iterator
from tempfile import TemporaryFile

import msgspec

from gateseal.evidence.report.as_csv import Table, fleet_headings
from gateseal.evidence.report.build import compile_member_report
from gateseal.evidence.report.model import Period, Report
from gateseal.team.fleet import Member

_FORMAT = "gateseal.fleet-report/1"
FIGURES = ("records", "allow", "ask", "deny", "approved", "rejected", "unanswered")


def fleet_json(members: list[Member], period: Period) -> Iterator[bytes]:
    figures: list[tuple[int, ...]] = []
    yield f'{{"format": "{_FORMAT}", "gates": ['.encode()
    for member in members:
        report = compile_member_report(member, period)
        told = json.dumps({"gate": member.pin.name, "report": msgspec.to_builtins(report)})
        yield f"{',' if figures else ''}\n{told}".encode()
        figures.append(figures_of(report))
    totals = json.dumps(dict(zip(FIGURES, add_up(figures), strict=True)))
    yield f'\n], "totals": {totals}}}\n'.encode()


def fleet_csv(members: list[Member], period: Period) -> Iterator[bytes]:
    yield fleet_headings()
    for member in members:
        with TemporaryFile() as spool:
            table = Table(spool, member.pin.name)
            yield from table.lines(compile_member_report(member, period, table.add))


def figures_of(report: Report) -> tuple[int, ...]:
    decisions, holds = report.decisions, report.holds
    return (
        *(report.records, decisions.allow, decisions.ask, decisions.deny),
        *(holds.approved, holds.rejected, holds.unanswered),
    )


def add_up(figures: list[tuple[int, ...]]) -> list[int]:
    return [sum(column) for column in zip(*figures, strict=True)]
