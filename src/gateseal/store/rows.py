"""How records are asked for, and how any store reads its rows of them a page at a time."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from gateseal.files import MB
from gateseal.ledger.records import Labels, Record
from gateseal.ledger.spans import extend

BLOCK_LEVEL = 8
BLOCK = 1 << BLOCK_LEVEL
"""Records are indexed and hashed into the tree this many at a time, not in every commit."""

_ENDLESS = 1 << 62
_FIRST_PAGE = 32
_LONGEST_PAGE = 500
_PAGE_BYTES = 1 * MB

Page = Callable[[int, int, int], list[Any]]
"""Given a start, an end and a limit: rows of `seq`, then the members of a `Record`."""

Labelled = tuple[Record, Labels]


class Detail(Struct, frozen=True):
    """One that was found apart from its record."""

    text: str
    labels: Labels


class Selection(Struct, frozen=True, kw_only=True):
    """Which records to read. Ranges include their start and leave out their end."""

    start: int = 0
    end: int | None = None
    kind: str | None = None
    decision: str | None = None
    session: str | None = None
    tool: str | None = None
    """A glob."""
    since: int | None = None
    until: int | None = None
    details: bool = True
    """Without them, each record comes as if its detail were withheld."""

    @property
    def stop(self) -> int:
        """`end`, as a number even if there is none."""
        return _ENDLESS if self.end is None else self.end

    @property
    def is_a_search(self) -> bool:
        """Whether it asks for more than a range and a kind."""
        terms = (self.decision, self.session, self.tool, self.since, self.until)
        return any(term is not None for term in terms)


class Unread(Struct):
    """What damage kept from a reader."""

    records: list[tuple[int, int]] = []
    """The first and last of each run."""
    details: list[int] = []
    end: bool = False
    """Whether the ledger's length is unknown, so that there may be more."""

    def add(self, first: int, last: int) -> None:
        extend(self.records, first, last)


def paged(
    page: Page, start: int, end: int, *, newest_first: bool, until_empty: bool = False
) -> Iterator[Record]:
    """Pages grow as the reading goes on, but one of large details is kept short.

    A page that is not full is the last, unless `until_empty` says to ask again.
    """
    limit = _FIRST_PAGE
    while start < end and (rows := page(start, end, limit)):
        for _, canonical, hash, signature, detail in rows:
            yield Record(canonical, hash, signature, detail)
        if len(rows) < limit and not until_empty:
            return
        start, end = (start, rows[-1][0]) if newest_first else (rows[-1][0] + 1, end)
        weight = sum(len(row[-1] or "") for row in rows) // len(rows) + 1
        limit = max(1, min(2 * limit, _LONGEST_PAGE, _PAGE_BYTES // weight))
