"""A report as one CSV table: its figures, then every event."""

import csv
import io
import re
from collections.abc import Iterator
from typing import BinaryIO

from msgspec import Struct, UnsetType
from msgspec.structs import asdict

from gateseal.evidence.report.model import Event, Report
from gateseal.text import visible

COLUMNS = (
    *("section", "name", "measure", "value"),
    *("seq", "time", "approver", "action", "rules", "reading_ms", "waited_ms"),
)
# Where a comma is the decimal mark, a spreadsheet starts a new cell at a semicolon, quoted or not.
_BEFORE_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*+[=+\-@\uff1d\uff0b\uff0d\uff20])')

_Row = tuple[object, ...]


class Table:
    """Events wait in `spool` until the figures, which come first, are known."""

    def __init__(self, spool: BinaryIO, gate: str | None = None) -> None:
        """A `gate` is named in a first column, and then the headings are left to the caller."""
        self._spool = spool
        self._start = () if gate is None else (gate,)

    def add(self, event: Event) -> None:
        row = (
            *(event.kind, event.name, "note" if event.note else "", event.note),
            *(event.seq, event.time, event.approver, event.action, " ".join(event.rules)),
            *(event.reading_ms, event.waited_ms),
        )
        self._spool.write(_line(row, self._start))

    def lines(self, report: Report) -> Iterator[bytes]:
        if not self._start:
            yield _line(COLUMNS)
        yield from (_line(row, self._start) for row in _figures(report))
        self._spool.seek(0)
        yield from self._spool


def _figures(report: Report) -> Iterator[_Row]:
    for measure in ("format", "made", "since", "until", "records", "disclaimer"):
        yield "report", "", measure, getattr(report, measure)
    for section in ("ledger", "decisions", "holds", "waivers", "outcomes", "ungated"):
        for measure, value in asdict(getattr(report, section)).items():
            if isinstance(value, Struct):
                yield from ((section, measure, *item) for item in asdict(value).items())
            elif not isinstance(value, list | UnsetType):
                yield section, "", measure, value
    for section, named in (
        ("anchor", [(each.name, asdict(each)) for each in report.ledger.anchors]),
        ("rule", [(name, asdict(each)) for name, each in report.rules.items()]),
        ("approver", [(each.name or each.key, asdict(each)) for each in report.approvers]),
    ):
        for name, figures in named:
            yield from ((section, name, *item) for item in figures.items() if item[0] != "name")
    for reason, count in report.unanswered_messages.items():
        yield "unanswered_messages", reason, "count", count
    for host, traffic in report.network.items():
        yield from (("network", host, *item) for item in asdict(traffic).items())
    for sign in report.fatigue:
        yield "fatigue", sign.about, sign.sign, sign.detail
    for each in report.bears_on:
        yield "bears_on", each.provision, each.topic, each.facts


def fleet_headings() -> bytes:
    return _line(COLUMNS, ("gate",))


def _line(row: _Row, start: _Row = ()) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(
        [*map(_cell, (*start, *row)), *[""] * (len(COLUMNS) - len(row))]
    )
    return text.getvalue().encode()


def _cell(value: object) -> object:
    return _BEFORE_FORMULA.sub("'", visible(value)) if isinstance(value, str) else value
