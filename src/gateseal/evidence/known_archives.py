"""Finds a ledger's archives again, for the commands that read them."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gateseal.errors import GatesealError, InputError
from gateseal.home import Home
from gateseal.ledger.archives import Archive
from gateseal.ledger.gaps import Gaps
from gateseal.ledger.records import Record
from gateseal.ledger.spans import Span, merged, without
from gateseal.store.base import Ledger
from gateseal.store.rows import Selection


def known_archives(ledger: Ledger, id: str, given: Iterable[Path] = ()) -> list[Archive]:
    """Those that are given, and those that are still where they were written."""
    found = {path.resolve(): Archive(path) for path in given}
    for each in found.values():
        if each.heading.ledger != id:
            raise InputError(f"{each.path} is an archive of another ledger. Check --home.")
    for record in ledger.records(Selection(kind="gap")):
        with suppress(GatesealError):
            path = Path(str(record.read_detail().get("path")))
            if path.is_absolute() and path.is_file() and Archive(path).heading.ledger == id:
                found.setdefault(path.resolve(), Archive(path))
    return list(found.values())


def out_of_reach(ledger: Ledger, archived: Iterable[Archive]) -> list[Span]:
    """The records that an archive other than these may hold.

    One holds all that was in the store before its end, even what stayed there. Two can have the
    same end, if the first was cut short.
    """
    sealed = [gap for gap in ledger.gaps().all if gap.is_archive]
    missing = Counter(gap.before for gap in sealed) - Counter(e.heading.before for e in archived)
    held: list[Span] = []
    for number, gap in enumerate(sealed):
        if gap.before in missing:
            held += gap.records + without([(0, gap.before - 1)], Gaps(sealed[:number]).archived)
    return merged(held)


def find_record(home: Home, seq: int, archived: Iterable[Archive]) -> Record | None:
    """Unchecked."""
    covering = (each for each in archived if seq < each.heading.before)
    found = (record for each in covering for record in each.records())
    return home.store.record(seq) or next((r for r in found if r.read_body().seq == seq), None)
