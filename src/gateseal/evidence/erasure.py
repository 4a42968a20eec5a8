"""Takes details out of a ledger and its archives, and seals that it was done."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gateseal import clock
from gateseal.errors import HomeError, InputError, VerificationError
from gateseal.evidence.archiving import rearranging
from gateseal.files import replacing
from gateseal.home import Home
from gateseal.ledger import archives
from gateseal.ledger.archives import Archive
from gateseal.ledger.details import excerpt
from gateseal.ledger.kinds import Erased
from gateseal.ledger.records import Body
from gateseal.ledger.spans import Span, count, holds, spans_of
from gateseal.scratch import clear_abandoned
from gateseal.store.connection import DiskFull
from gateseal.store.essentials import essentials_of
from gateseal.store.rows import Selection
from gateseal.text import count_of
from gateseal.undo.journal import BEGUN_IN, Journal

Choice = Literal["record", "session", "age"]

_SPANS_IN_A_RECORD = 1000
_STILL_IN_FORCE = ("approver", "policy", "gap")
_DETAILS_AT_ONCE = 2048


class Erasure(Struct, frozen=True):
    records: list[int]
    is_scrubbed: bool
    """False if there was no room to write the store's file afresh."""


def erasable(
    home: Home, by: Choice, selections: list[Selection], archived: Sequence[Archive] = ()
) -> list[int]:
    """The records that would lose their detail. Age spares names, policies and archives' places."""
    sparing = _sparing(by)
    stored = {seq for each in selections for seq in home.store.detailed(each, sparing)}
    return sorted(stored.union(*(_detailed(each, selections, sparing) for each in archived)))


def erase(
    home: Home,
    by: Choice,
    selections: list[Selection],
    reason: str = "",
    archived: Sequence[Archive] = (),
    *,
    gently: bool = False,
) -> Erasure:
    """The files are scrubbed even if there is nothing to erase, so that running it again finishes
    an erasure that was cut short. `gently` never holds the lock for long, and so does not scrub."""
    with rearranging(home):
        clear_abandoned(home)  # a repair that was killed leaves two copies of every detail
        # The copies go first, while the records still say which session they are of.
        copied = _spans_selected(home, selections)
        with suppress(DiskFull):  # then it is tried again below, once there is room
            Journal(home).erase(copied)
            copied = []
        in_archives = {each: list(_detailed(each, selections, _sparing(by))) for each in archived}
        chosen = sorted(set(erasable(home, by, selections)).union(*in_archives.values()))
        _erase_in_steps(home, by, chosen, reason, _DETAILS_AT_ONCE if gently else len(chosen))
        if copied:
            Journal(home).erase(copied)
        for archive in filter(in_archives.get, archived):
            _rewrite(home, archive, spans_of(chosen))
        try:
            if not gently:
                home.store.scrub()
        except DiskFull:
            home.store.empty_log()
            return Erasure(chosen, is_scrubbed=False)
        except HomeError as error:
            raise HomeError(
                f"The details are out of the ledger, but may linger in its files. {error} "
                "Then run this command again."
            ) from None
    return Erasure(chosen, is_scrubbed=not gently)


def _erase_in_steps(home: Home, by: Choice, chosen: list[int], reason: str, step: int) -> None:
    """A transaction needs room for all that it changes, so on a full disk each is made smaller."""
    done, is_tight = 0, False
    while True:
        try:
            _erase_and_seal(home, by, spans_of(chosen[done : done + step]), reason)
            done += step
        except DiskFull:
            if step <= 1:
                raise
            step, is_tight = step // 2, True
        if is_tight:
            home.store.empty_log()
        if done >= len(chosen):
            return


def _erase_and_seal(home: Home, by: Choice, spans: list[Span], reason: str) -> None:
    with home.writer.entry() as entry:
        home.store.erase(spans)
        for start in range(0, len(spans), _SPANS_IN_A_RECORD):
            some = spans[start : start + _SPANS_IN_A_RECORD]
            summary = _summary(some, by, reason)
            entry.seal(Erased(by=by, records=some), {"summary": summary})
        home.store.sweep(entry.now)


def _sparing(by: Choice) -> Sequence[str]:
    return _STILL_IN_FORCE if by == "age" else ()


def _detailed(archive: Archive, wanted: list[Selection], sparing: Sequence[str]) -> Iterator[int]:
    try:
        for record, session in archive.in_sessions():
            if record.detail is None or (body := record.read_body()).kind in sparing:
                continue
            if any(_selects(each, body, session) for each in wanted):
                yield body.seq
    except (VerificationError, ValueError) as error:
        raise InputError(
            f"Nothing was erased, since the archive {archive.path} cannot be read: {error}. "
            "Put back a good copy, or move it away."
        ) from None


def _selects(selection: Selection, body: Body, session: str | None) -> bool:
    return (
        selection.start <= body.seq < selection.stop
        and selection.session in (None, session)
        and (selection.until is None or clock.parse_time(body.time) < selection.until)
    )


def _rewrite(home: Home, archive: Archive, erased: list[Span]) -> None:
    """It gains the `erased` records too, so that it still verifies alone."""
    with replacing(archive.path) as file, archives.writing(file, archive.heading) as writer:
        seq = 0
        for record, session in archive.in_sessions():
            seq = record.read_body().seq
            writer.add(record.without_detail() if holds(erased, seq) else record, session)
        for record in essentials_of(home.store, seq + 1, details=True):
            writer.add(record)


def _spans_selected(home: Home, selections: list[Selection]) -> list[Span]:
    """An outcome stands for its action, since it is the outcome that names what changed."""
    if not home.undo_folder.exists():
        return []
    selected = set()
    for selection in selections:
        for record in home.store.records(replace(selection, details=False)):
            body = record.read_body()
            selected.add(body.data[BEGUN_IN[body.kind]] if body.kind in BEGUN_IN else body.seq)
    return spans_of(sorted(selected))


def _summary(spans: list[Span], by: Choice, reason: str) -> str:
    told = f"{count_of(count(spans), 'detail')}, by {by}"
    return told + (f": {excerpt(reason, 500)}" if reason else "")
