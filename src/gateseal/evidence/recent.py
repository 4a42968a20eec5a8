"""Checking a long ledger at the cost of its recent records.

Each whole check that passes leaves a *verified checkpoint* in the home: how far it got, and the
latest time in each block of records. A later check reads from shortly before its period, or from
that checkpoint if it is earlier, and treats what it reads as `verify` would.

The checkpoint only ever saves reading. It vouches for nothing that is read, and whenever anything
does not fit, the whole ledger is checked instead. It is unsigned, as the `home.json` beside it is,
which says whose ledger this is. So `health` needs no key, and no stranger should believe it.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from gateseal import clock
from gateseal.errors import GatesealError, Unreachable, VerificationError
from gateseal.evidence.checkpoints import require_growth
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.ledgers import blaming_the_record, hold_to_memory, verify_home
from gateseal.files import MB, read_bytes, write_atomically
from gateseal.home import Home
from gateseal.ledger import merkle
from gateseal.ledger.chain import Link, walk
from gateseal.ledger.checkpoints import Checkpoint, read_note
from gateseal.ledger.erasure import MissingDetails, erased_by
from gateseal.ledger.gaps import Gap
from gateseal.ledger.records import Body, Record
from gateseal.ledger.spans import count
from gateseal.ledger.story import Story
from gateseal.ledger.verify import LedgerVerification
from gateseal.store.rows import BLOCK, Selection
from gateseal.store.tree import Tree

_SHORT = 16 * BLOCK
"""A ledger of fewer records is always checked whole, which takes a fraction of a second."""
_LARGEST_FILE = 64 * MB
_CONTINUES = ("held", "approved", "pass", "part_of")
"""The members by which a record names the hold or the grant that it uses up."""

See = Callable[[Record], None]


class _Verified(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal["gateseal.verified/1"]
    whole: int
    """When every record was last read."""
    head: str
    """Of the last full block."""
    latest: list[int]
    """For each block. Times need not rise, since a clock can be set back."""
    gaps: int = 0
    """How many `gap` records there were. Another calls for a whole check."""
    absent: int = 0

    @property
    def size(self) -> int:
        return len(self.latest) * BLOCK


class Resting(Struct, frozen=True):
    """What a check did not read."""

    records: int
    verified: str
    """When the whole ledger was last verified."""

    def __str__(self) -> str:
        return (
            f"The first {self.records:,} records rest on the last verified checkpoint, and were "
            f"not read again. The last whole check was at {self.verified}. "
            "For another, run `gateseal verify`."
        )


def check_ledger(home: Home, required: Requirements) -> tuple[LedgerVerification, Resting | None]:
    """Check what is new since the verified checkpoint, or else everything."""
    if (recent := check_recent(home)) and required.expected_head in (None, recent[0].head):
        return recent
    result = verify_home(home, required)
    note_whole_check(home, result)
    return result, None


def check_recent(
    home: Home, since: int | None = None, see: See = lambda _: None
) -> tuple[LedgerVerification, Resting] | None:
    """Show `see` every record from `since` on, with some earlier ones, in order.

    None means that only a whole check can tell, and that whatever `see` made must be dropped.
    """
    try:
        verified = msgspec.json.decode(read_bytes(_file(home), "it", _LARGEST_FILE), type=_Verified)
        with blaming_the_record():
            if (start := _start(home, verified, since)) <= 0:
                return None
            result = _Stretch(home, verified, start, since).check(see)
            resting = Resting(start, clock.format_time(verified.whole))
    except Unreachable:
        raise
    except (GatesealError, msgspec.DecodeError, ValueError):
        return None
    _save(home, result, verified)
    return result, resting


def note_whole_check(home: Home, result: LedgerVerification | None) -> None:
    """After a failure nothing rests on the checkpoint, so every command sees that failure too."""
    if result is None or not result.ok:
        with suppress(OSError):
            _file(home).unlink()
    elif not result.quick:
        gaps = sum(gap.seq < result.size for gap in home.store.gaps().all)
        absent = result.size - result.records
        _save(home, result, _Verified("gateseal.verified/1", clock.now(), "", [], gaps, absent))


def _file(home: Home) -> Path:
    return home.path / "verified.json"


def _save(home: Home, result: LedgerVerification, before: _Verified) -> None:
    """A home that cannot be written is only slower to check."""
    end = result.size // BLOCK * BLOCK
    # A monitor that runs as root must not leave a file of root's.
    if end < _SHORT or end <= before.size or home.path.stat().st_uid != os.geteuid():
        return
    latest, head = before.latest + [0] * ((end - before.size) // BLOCK), ""
    with suppress(OSError, GatesealError, IndexError):
        for record in home.store.records(Selection(start=before.size, end=end, details=False)):
            body, head = record.read_body(), record.hash
            block = body.seq // BLOCK
            latest[block] = max(latest[block], clock.parse_time(body.time))
        after = msgspec.structs.replace(before, head=head, latest=latest)
        write_atomically(_file(home), msgspec.json.encode(after) + b"\n")


def _start(home: Home, verified: _Verified, since: int | None) -> int:
    """One block before the first that matters, or earlier if a later record names a hold or a
    grant from before that."""
    in_period = (n for n, time in enumerate(verified.latest) if since is not None and time >= since)
    start = (next(in_period, len(verified.latest)) - 1) * BLOCK
    if start <= 0:
        return 0
    for record in home.store.records(Selection(details=False), newest_first=True):
        body = record.read_body()
        if body.kind in ("decided", "approved", "rejected", "waiver"):
            named = (body.data[member] for member in _CONTINUES if member in body.data)
            start = min(start, body.seq - (body.kind == "waiver"), *named)
        if body.seq <= start:
            break
    return start


class _Stretch:
    """The records from `start` to the head, given to the parts that the verifier is made of."""

    def __init__(self, home: Home, verified: _Verified, start: int, since: int | None) -> None:
        self._home, self._verified, self._start, self._since = home, verified, start, since
        self._lineage = home.writer.lineage()
        self._story, self._missing = Story(home.ledger), MissingDetails()
        self._tree = Tree(home.store, home.ledger).frontier(start)
        self._first = home.writer.open(self._record(start))
        self._began = clock.parse_time(self._first.time)

    def check(self, see: See) -> LedgerVerification:
        home, own = self._home, self._home.last_checkpoint_file
        if self._since is not None and self._began >= self._since:
            raise VerificationError("the period begins earlier than the checkpoint says")
        # These two are read first, since the ledger may grow meanwhile.
        remembered = home.store.remembered_head()
        signed = Checkpoint.open(read_note(own), self._lineage.log) if own.exists() else None
        sealed = home.store.records(Selection(kind="gap", details=False))
        gaps = [Gap.read(self._lineage.open(record)) for record in sealed]
        if len(gaps) != self._verified.gaps:
            raise VerificationError("it has been archived or repaired since")
        for record in self._still_in_force():
            self._story.follow(record, self._lineage.open(record))
            if record.read_body().kind == "approver":
                see(record)
        result = LedgerVerification(key=home.first_key.did, ledger=home.ledger)
        walk(self._links(see), result, first_seq=self._start, genesis=self._first.previous)
        result.size = result.records + self._start
        result.records = result.size - self._verified.absent
        result.gaps = [gap for gap in gaps if not gap.is_archive]
        if result.ok and remembered:
            hold_to_memory(home.store, remembered, result)
        if not result.ok or self._missing.unexplained or result.size < self._verified.size:
            raise VerificationError("its recent records do not verify")
        if signed:
            require_growth(home, signed, Checkpoint("", self._tree.size, self._tree.root()))
        result.approvers_on_trust = self._story.on_trust
        erasures = home.store.records(Selection(kind="erased", end=result.size))
        result.details_erased = sum(count(erased_by(each.check_hashes())) for each in erasures)
        return result

    def _still_in_force(self) -> Iterator[Record]:
        """The earlier records that later ones may rest on: approvers, and live waivers."""
        wanted: set[int] = set()
        for kind in ("approver", "revoked", "waiver"):
            earlier = Selection(kind=kind, end=self._start, details=False)
            for body in map(Record.read_body, self._home.store.records(earlier)):
                if kind != "waiver":
                    wanted.add(body.seq)
                elif clock.parse_time(body.data["waiver"]["expires"]) > self._began:
                    approval = self._record(body.seq - 1).read_body()
                    wanted |= {approval.data["held"], approval.seq, body.seq}
        return map(self._record, sorted(wanted))

    def _links(self, see: See) -> Iterator[Link]:
        lineage = self._lineage
        for record in self._home.store.records(Selection(start=self._start)):
            body = record.check_hashes()
            lineage.require_own(body.ledger)
            key = lineage.key_at(body.seq)
            yield Link(body.seq, record.hash, body.previous, record.signature_by(key))
            self._follow(record, body)
            see(record)

    def _follow(self, record: Record, body: Body) -> None:
        self._tree.append(merkle.leaf_hash(record.canonical.encode()))
        if body.seq + 1 == self._verified.size and record.hash != self._verified.head:
            raise VerificationError("it is not the record that was verified")
        if record.detail is None and body.detail_hash is not None:
            self._missing.unexplained.add(body.seq)
        match body.kind:
            case "opened" | "rotated" if body.seq not in self._lineage.rotations:
                raise VerificationError("it is a change of key that was not followed")
            case "erased":
                self._missing.explain(body)
            case "approved" if clock.parse_time(body.data["grant"]["issued"]) < self._began:
                raise VerificationError("its grant is older than its hold, so may be a used one")
            case "finished" if body.data["decided"] < self._start:
                if not self._home.writer.release_at(body.data["decided"]):
                    raise VerificationError("it is the outcome of no release")
                return
        self._story.follow(record, body)

    def _record(self, seq: int) -> Record:
        if (record := self._home.store.record(seq)) is None:
            raise VerificationError(f"record {seq} is not in the store")
        return record
