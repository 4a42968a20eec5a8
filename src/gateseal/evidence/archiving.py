"""Moves a ledger's old records to an archive, while its gate goes on working.

1. Write them to the file, verifying them on the way. This holds no lock.
2. Seal a `gap` record that lists them, with their Merkle roots, and add it to the file.
3. Remove them from the store, a few at a time.

So whenever this is cut short, each record is in the store, in the file, or in both.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gateseal import clock, locks
from gateseal.action import RUN_TOOL
from gateseal.errors import GatesealError, HomeError, InputError, VerificationError
from gateseal.files import replacing, sync
from gateseal.gate.waivers import in_force
from gateseal.home import Home
from gateseal.ledger import archives, merkle
from gateseal.ledger.archives import ArchiveWriter, Heading
from gateseal.ledger.checkpoints import Checkpoint, read_note
from gateseal.ledger.gaps import ESSENTIAL_KINDS
from gateseal.ledger.kinds import GapLeft
from gateseal.ledger.masking import mask
from gateseal.ledger.records import Record
from gateseal.ledger.spans import Span, count
from gateseal.ledger.verify import verify
from gateseal.store.essentials import essentials_of
from gateseal.store.rows import BLOCK, Selection
from gateseal.store.tree import Tree
from gateseal.undo.journal import BEGUN_IN, Journal

_AT_ONCE = 512
"""Records that are removed in one transaction, and so the largest subtree that a gap lists."""
_PAUSE_SECONDS = 0.005
_LOCK_SECONDS = 30


class Archived(Struct, frozen=True, kw_only=True):
    records: int = 0
    kept: int = 0
    """Old records that stay in the store, since something still needs them."""
    seq: int | None = None


def boundary(home: Home, before: int) -> int:
    """The first record that stays. A clock that was set back moves no newer record with the old."""
    store = home.store
    size, newer = store.size(), next(store.records(Selection(since=before, details=False)), None)
    # A grant is checked by following the links back to it.
    granted = [each.held for each in store.tickets(clock.now()) if each.state == "approved"]
    return min(size, newer.read_body().seq if newer else size, *granted)


def archive(home: Home, end: int, out: Path) -> Archived:
    """Of the records before `end`. With none to move, no file is left."""
    home.store.require_gaps()
    with rearranging(home):
        if os.path.lexists(out):
            raise InputError(
                f"{out} exists, and may be the only copy of its records. Name a new file."
            )
        chosen = _Chosen(home)
        with suppress(_NothingToMove), replacing(out) as file:
            with archives.writing(file, Heading(archives.FORMAT, home.ledger, end)) as writer:
                _write(home, end, writer, chosen)
            if not chosen.subtrees:
                raise _NothingToMove
        if not chosen.subtrees:
            return Archived(kept=chosen.kept)
        spans = [span for span, _ in chosen.subtrees]
        _keep_leaves(home, spans)
        seq = _seal(home, end, out, chosen)
        for step in _steps(spans):
            home.store.remove(step, seq)
            time.sleep(_PAUSE_SECONDS)  # so that a call which waits for the lock gets it
        home.store.shrink_if_quick()
    return Archived(records=count(spans), kept=chosen.kept, seq=seq)


def rearranging(home: Home) -> locks.Lock:
    """An erasure would miss an archive that is being written, and a repair would undermine it."""
    try:
        return locks.acquire(manifest := home.path / "home.json", _LOCK_SECONDS)
    except TimeoutError:
        raise HomeError(
            f"{locks.holder(manifest)} is archiving, erasing or repairing. Wait for it to end."
        ) from None


class _NothingToMove(Exception):
    pass


class _Chosen:
    """The records that will leave the store, as whole subtrees of the Merkle tree."""

    def __init__(self, home: Home) -> None:
        self.subtrees: list[tuple[Span, bytes]] = []
        self.kept = 0
        self._needed = _still_needed(home)
        self._stretch = merkle.Stretch(0)
        self._anchored = 0
        with suppress(GatesealError):
            self._anchored = Checkpoint.claimed_by(read_note(home.last_checkpoint_file)).size

    def consider(self, record: Record) -> None:
        body = record.read_body()
        begun = body.data.get(BEGUN_IN[body.kind]) if body.kind in BEGUN_IN else body.seq
        if body.kind in ESSENTIAL_KINDS or begun in self._needed:
            self.kept += 1
            return
        # A subtree that ends where the last checkpoint does lets an export be held to that.
        if body.seq != self._stretch.end or body.seq % _AT_ONCE == 0 or body.seq == self._anchored:
            self.close()
            self._stretch = merkle.Stretch(body.seq)
        self._stretch.append(merkle.leaf_hash(record.canonical.encode()))

    def close(self) -> None:
        first = self._stretch.start
        for level, root in self._stretch.subtrees:
            self.subtrees.append(((first, first + (1 << level) - 1), root))
            first += 1 << level


def _still_needed(home: Home) -> set[int]:
    """What a ticket, a waiver, a run in progress or a change that can be undone rests on."""
    store, now = home.store, clock.now()
    needed = {ticket.held for ticket in store.tickets(now)} | Journal(home).undoable()
    for waiver in in_force(home.writer, now):
        if approval := store.record(waiver.seq - 1):
            needed |= {waiver.seq, waiver.seq - 1, approval.read_body().data["held"]}
    running: set[int] = set()
    for record in store.records(Selection(tool=RUN_TOOL, details=False)):
        body = record.read_body()
        if body.data.get("decision") == "allow":
            running.add(body.seq)
        elif body.kind == "finished":
            running.discard(body.data.get("decided"))
    return needed | running


def _write(home: Home, end: int, writer: ArchiveWriter, chosen: _Chosen) -> None:
    """Their roots are about to be signed, so the records have to be the ledger's own."""

    def written() -> Iterator[Record]:
        for record, labels in home.store.labelled(end):
            yield record
            writer.add(record, labels.session)
            chosen.consider(record)
        # The next record ties them to the rest, and the essential ones say what is absent.
        if following := home.store.record(end):
            yield following
        yield from essentials_of(home.store, end + 1, details=True)

    result = verify(written(), home.first_key, local=True, whole_before=end)
    if not result.ok:
        problem = result.problems[0]
        raise VerificationError(
            f"Nothing was archived, since the ledger does not verify{problem.place}: "
            f"{problem.reason.rstrip('.')}. See `gateseal verify`."
        )
    chosen.close()


def _keep_leaves(home: Home, spans: list[Span]) -> None:
    tree = Tree(home.store, home.ledger)
    for block in sorted({seq // BLOCK for span in spans for seq in span}):
        leaves = tree.leaves_in(block)
        with home.store.transaction():
            tree.keep_leaves(block, leaves)


def _seal(home: Home, end: int, out: Path, chosen: _Chosen) -> int:
    spans = [span for span, _ in chosen.subtrees]
    roots = [root.hex() for _, root in chosen.subtrees]
    place = mask(os.fsencode(os.path.realpath(out)).decode(errors="replace"))
    with home.writer.entry() as entry:
        entry.root()  # so that the tree has taken them in before they go
        gap = GapLeft(why="archive", records=spans, roots=roots, before=end)
        seq = entry.seal(gap, {"path": place})
    whole = out.stat().st_size
    try:
        with out.open("ab") as file:
            with archives.writing(file) as writer:
                for record in essentials_of(home.store, end, details=True):
                    writer.add(record)
            file.flush()
            sync(file.fileno())
    except OSError as error:
        os.truncate(out, whole)  # half an ending would fail every check that reads the file
        raise InputError(
            f"Cannot finish {out}: {error.strerror}. Its records are still in the store. "
            "Keep the file, and run this again with another --out."
        ) from None
    return seq


def _steps(spans: list[Span]) -> Iterable[list[Span]]:
    """Oldest first, so that no revocation goes before the waiver that it ended."""
    steps: dict[int, list[Span]] = {}
    for span in spans:
        steps.setdefault(span[0] // _AT_ONCE, []).append(span)
    return steps.values()
