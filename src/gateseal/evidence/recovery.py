"""Backs a ledger up, and rebuilds one that has been damaged.

A restore is a repair that has a backup to draw on as well. So it never goes back in time: it
keeps whatever the damaged store still holds, and no `seq` that was used is used again.

1. Gather all that can be found: in the store's files, the backup, and the home's second copies.
2. Sift that into a new store, and seal a `gap` record that lists what is missing.
3. Carry over the working state, but for anything that could release a call.
4. Verify the new store, set the old one aside, and put the new one in its place.
"""

import os
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from gateseal import clock
from gateseal.errors import GatesealError, HomeError, InputError, Unreachable, VerificationError
from gateseal.evidence.archiving import rearranging
from gateseal.evidence.checkpoints import require_growth
from gateseal.evidence.known_archives import known_archives, out_of_reach
from gateseal.evidence.verify.ledgers import follow_verified, verify_home
from gateseal.evidence.witness.status import cosigned_file
from gateseal.files import open_to_read, sync_folder
from gateseal.gate.gatekeeper import SEALED_POLICIES
from gateseal.gate.repeats import RELEASING
from gateseal.home import Home
from gateseal.keys import custody
from gateseal.ledger.checkpoints import Checkpoint, read_note
from gateseal.ledger.gaps import Gap
from gateseal.ledger.kinds import GapLeft, Opened
from gateseal.ledger.lineage import Lineage
from gateseal.ledger.records import Record, seal
from gateseal.ledger.spans import Span, common, merged, without
from gateseal.ledger.verify import verify
from gateseal.scratch import scratch_folder
from gateseal.store.base import Store
from gateseal.store.carving import carve, read_header
from gateseal.store.connection import FILE_SUFFIXES, DiskFull
from gateseal.store.essentials import copy_essentials, is_intact, read_essentials
from gateseal.store.rows import Detail, Labelled, Selection
from gateseal.store.schema import SCHEMA_VERSION
from gateseal.store.sieve import Sieve
from gateseal.store.sqlite import SqliteStore
from gateseal.store.tree import forget_tree
from gateseal.store.working import WORKING
from gateseal.store.writer import Writer, entry_after

if TYPE_CHECKING:
    from gateseal.store.postgres.store import PostgresStore

_UNFINISHED = ".unfinished"
_IS_STORED = "SELECT 1 FROM sqlite_master WHERE name = ? AND type = 'table' AND rootpage"

Origin = Literal["store", "backup", "none"]


class Rebuilt(Struct, frozen=True, kw_only=True):
    gap: Gap
    records: int
    kept_in: Path
    """Where the old files are."""
    tickets: int
    """How many questions are still open."""
    working_state: Origin
    """Where the limits' counts and the pinned tools came from. If they differ, the poorer."""
    contradicts_checkpoint: bool
    unfit: list[Span]
    """The records that were found whole and signed, but do not fit the others."""
    first_misfit: str
    approvers_in_doubt: bool
    """Whether a change of approvers may be among what was lost."""
    left_to_missing_archives: list[Span]


def back_up(home: Home, out: Path) -> int:
    """Writes a SQLite store, whichever kind the home has, and takes no lock. Counts the records."""
    target = Path(os.path.realpath(out))
    with tempfile.TemporaryDirectory(prefix=".gateseal-", dir=target.parent) as folder:
        with closing(SqliteStore(Path(folder, "ledger.db"))) as copy:
            copy.create()
            result = follow_verified(
                home, copy.loading(home.store.labelled()), lambda _: None, local=True
            )
            copy.copy_working_state(home.store)
        os.replace(copy.path, target)
    sync_folder(target.parent)
    return result.records


def diagnose(home: Home) -> str | None:
    """What a repair would mend, if anything. A fault that it cannot mend is raised."""
    store = home.unchecked_store()
    with suppress(FileNotFoundError):
        if not store.path.stat().st_size:  # SQLite would take it for new, and delete its WAL
            return f"{store.path} is empty"
    if store.is_newer():
        store.check_version()
    try:
        if problems := verify_home(home).problems:
            place = "" if problems[0].seq is None else f"at record {problems[0].seq}, "
            return place + problems[0].reason
        home.store.check_pages()
        with home.writer.entry() as entry:
            entry.root()
    except (Unreachable, DiskFull):
        raise
    except (HomeError, VerificationError) as error:
        return str(error)
    return None


def rebuild(home: Home, backup: Path | None = None) -> Rebuilt:
    if backup:
        _require_whole(backup)
    store = home.unchecked_store()
    if store.is_newer():
        store.check_version()
    store.path.parent.mkdir(mode=0o700, exist_ok=True)
    if shared := _as_shared(store):
        from gateseal.store.postgres import mending

        mending.prepare(shared, home.ledger, home.first_key)
    with (
        rearranging(home),
        _workroom(home) as scratch,
        store.locked(),
        closing(Sieve(scratch / "found.db", home.ledger, home.first_key)) as sieve,
        closing(SqliteStore(scratch / "ledger.db")) as rebuilt,
    ):
        job = _Rebuilding(home, store, backup, sieve, rebuilt)
        job.take_back()
        has_second_copies = is_intact(home.essentials_file)
        job.gather()
        gap = job.sift_and_seal()
        working_state = job.carry_over(gap)
        result = verify(rebuilt.records(), home.first_key, local=True)
        if not result.ok:
            raise HomeError(
                "Nothing was changed, since what is left does not verify: "
                f"{result.problems[0].reason}. Restore a later backup, or start a new home."
            )
        tickets = len(rebuilt.tickets(clock.now()))
        kept_in, contradicts = job.swap(scratch)
    is_short = bool(gap.records) or gap.open_ended
    missing = out_of_reach(home.store, known_archives(home.store, home.ledger))
    return Rebuilt(
        gap=gap,
        records=result.records,
        kept_in=kept_in,
        tickets=tickets,
        working_state=working_state,
        contradicts_checkpoint=contradicts,
        unfit=sieve.unfit,
        first_misfit=sieve.first_misfit,
        approvers_in_doubt=sieve.has_unfit_approver or (is_short and not has_second_copies),
        left_to_missing_archives=common(sieve.left_to_archives, missing),
    )


def _require_whole(backup: Path) -> None:
    """Carving would take what it could from any file, and the rest would be sealed as lost."""
    open_to_read(backup, "the backup").close()
    version, length = read_header(backup)
    if version > SCHEMA_VERSION:
        raise InputError(f"{backup} was written by a newer Gateseal, or another program. Upgrade.")
    if backup.stat().st_size < length:
        raise InputError(
            f"{backup} is cut short, so nothing was changed. Give a whole copy. If there is none, "
            f"pad this one with `truncate -s {length} FILE` to restore what it has."
        )


class _Rebuilding:
    def __init__(
        self, home: Home, old: Store, backup: Path | None, sieve: Sieve, new: SqliteStore
    ) -> None:
        self._home, self._old, self._backup = home, old, backup
        self._sieve, self._new = sieve, new
        self._shared = _as_shared(old)
        # The old files go here first. If the process dies then, the next one finds them.
        self._aside = home.damaged_folder / _UNFINISHED
        self._head: Record | None = None

    def take_back(self) -> None:
        """Undo a swap that died before the new store was in place."""
        path = self._old.path
        names = [path.name + suffix for suffix in reversed(FILE_SUFFIXES)]
        moved = [name for name in names if (self._aside / name).exists()]
        if path.name in moved and not any(path.with_name(name).exists() for name in moved):
            for name in moved:
                (self._aside / name).replace(path.with_name(name))

    def gather(self) -> None:
        sieve, home = self._sieve, self._home
        with suppress(HomeError):
            self._head = self._old.remembered_head()
        self._old.close()
        sieve.add([*filter(None, [self._head]), *read_essentials(home.essentials_file)])
        if self._shared:
            from gateseal.store.postgres import mending

            sieve.add(_taken_apart(mending.remains(self._shared)))
        else:
            sieve.add(carve(self._old.path))
            sieve.add(carve(self._aside / self._old.path.name))
        if self._backup and not sieve.add(carve(self._backup)):
            raise InputError(
                f"{self._backup} is not a backup of this ledger, so nothing was changed. "
                "Give a file that `gateseal ledger backup` wrote for this home."
            )

    def sift_and_seal(self) -> Gap:
        sieve, home, new = self._sieve, self._home, self._new
        lineage, replaced = sieve.lineage(), []
        if lineage is None:
            lineage, replaced = self._open_again(), [(0, 0)]
        try:
            key = home.load_record_key(lineage.current)
        except HomeError as error:
            raise HomeError(f"Nothing was changed. {error}") from None
        new.create()
        for _ in new.loading(sieve.sift(lineage)):
            pass
        size = max(sieve.size, self._known_size(lineage))
        end = [(sieve.size, size - 1)] if size > sieve.size else []
        lost = without(merged([*replaced, *sieve.holes, *end]), sieve.gaps.archived)
        data = GapLeft(
            why="restore" if self._backup else "repair",
            records=lost,
            details=sieve.lost_details or None,
            open_ended=self._head is None or self._head.read_body().seq >= size,
        )
        writer = Writer(new, home.ledger, home.first_key, lambda _: key)
        with new.transaction(), new.rearranging():
            new.summarise(size)
            entry = entry_after(writer, key, size, new.record(size - 1))
            entry.seal(data)
        return new.gaps().all[-1]

    def _open_again(self) -> Lineage:
        """Only where an earlier release kept no second copy. The gap lists the first record."""
        home = self._home
        key = custody.load_key(home.record_key_file)
        if key.public != home.first_key:
            raise HomeError(
                "The records that lead from this ledger's first key to its present one are lost. "
                "Run `gateseal ledger restore BACKUP`, or start a new home."
            )
        checkpoint_key = custody.read_key_file(home.checkpoint_key_file).public.did
        data = Opened(key=key.public.did, checkpoint_key=checkpoint_key).members()
        record = seal(
            key,
            ledger=home.ledger,
            seq=0,
            previous=None,
            moment=clock.now(),
            kind=Opened.kind,
            data=data,
            detail=None,
        )
        self._sieve.add([record])
        return Lineage.opened_by(record, key.public)

    def _known_size(self, lineage: Lineage) -> int:
        """The most records that the database or a checkpoint says the ledger has had."""
        sizes = [self._shared.size() if self._shared else 0]
        for file in (self._home.last_checkpoint_file, cosigned_file(self._home)):
            with suppress(GatesealError):
                sizes.append(Checkpoint.open(read_note(file), lineage.log).size)
        return max(sizes)

    def carry_over(self, gap: Gap) -> Origin:
        home, new = self._home, self._new
        origins: dict[str, Origin] = {"charges": "none", "memos": "none"}
        sources: dict[Origin, Path | None] = {"backup": self._backup, "store": self._old.path}
        charges: Counter[Any] = Counter()
        for origin, path in sources.items():
            for table, rows in _readable_tables(path) if path else ():
                # Either copy may be the later one, so a charge counts if either has it.
                kept = [*(charges | Counter(rows)).elements()] if table == "charges" else rows
                if new.adopt(table, kept) and table in origins:
                    origins[table] = origin
                    if table == "charges":
                        charges = Counter(kept)
        writer = Writer(new, home.ledger, home.first_key, home.load_record_key)
        with writer.entry() as entry:
            new.forget_all(*RELEASING, SEALED_POLICIES)
            forget_tree(new)
            new.forget_erased()
            for ticket in new.tickets(entry.now):
                if not _is_unanswered(new, ticket.id, ticket.held, gap) or ticket.state != "open":
                    new.drop_ticket(ticket.id)
            entry.root()
        return min(origins.values(), key=("none", "backup", "store").index)

    def swap(self, scratch: Path) -> tuple[Path, bool]:
        """Gives where the old files went, and whether the last checkpoint went with them."""
        home, old, aside = self._home, self._old, self._aside
        home.damaged_folder.mkdir(mode=0o700, exist_ok=True)
        if (aside / old.path.name).exists():  # left by a repair that died after its swap
            self._shelve()
        aside.mkdir(mode=0o700, exist_ok=True)
        replacement: Store = self._new
        if self._shared:
            from gateseal.store.postgres import mending

            mending.mend(self._shared, self._new, home.ledger, home.first_key, aside / "rows.jsonl")
            replacement = self._shared.kept_in(scratch / "state.db")
            mending.remember(replacement, self._new)
        replacement.close()
        old.close()
        # The database moves first. Left without its WAL, it would pass for a sound, older one.
        for suffix in FILE_SUFFIXES:
            if (file := Path(f"{old.path}{suffix}")).exists():
                _set_aside(file, aside)
        os.replace(replacement.path, old.path)
        sync_folder(old.path.parent)
        home.forget_store()
        home.store.remember_own_head()
        if self._shared:
            mending.clear_queue(self._shared, home.ledger)
        copy_essentials(home.store, home.essentials_file, afresh=True)
        contradicts = self._set_aside_contradicted()
        return self._shelve(), contradicts

    def _shelve(self) -> Path:
        stamp = time.strftime("%Y-%m-%dT%H%M%SZ-", time.gmtime())
        return self._aside.replace(tempfile.mkdtemp(prefix=stamp, dir=self._home.damaged_folder))

    def _set_aside_contradicted(self) -> bool:
        """Or no checkpoint could ever be signed again. The copies kept elsewhere still tell."""
        home, any_was = self._home, False
        with home.writer.entry() as entry:
            log = home.writer.lineage().log
            now = Checkpoint(log.name, entry.head.size, entry.root())
            for file in filter(Path.exists, (home.last_checkpoint_file, cosigned_file(home))):
                try:
                    require_growth(home, Checkpoint.open(read_note(file), log), now)
                except (VerificationError, InputError):
                    _set_aside(file, self._aside)
                    any_was = True
        return any_was


@contextmanager
def _workroom(home: Home) -> Iterator[Path]:
    """A database locks its folder, and a scratch folder is locked already."""
    with scratch_folder(home) as scratch:
        (scratch / "new").mkdir()
        yield scratch / "new"


def _as_shared(store: Store) -> "PostgresStore | None":
    if isinstance(store, SqliteStore):  # and then psycopg need not be installed
        return None
    from gateseal.store.postgres.store import PostgresStore

    return store if isinstance(store, PostgresStore) else None


def _taken_apart(records: Iterable[Labelled]) -> Iterator[Record | Detail]:
    for record, labels in records:
        yield record
        if record.detail is not None:
            yield Detail(record.detail, labels)


def _set_aside(file: Path, folder: Path) -> None:
    name = file.name
    while (folder / name).exists():
        name = f"later-{name}"
    file.replace(folder / name)
    sync_folder(folder)


def _readable_tables(path: Path) -> Iterator[tuple[str, list[Any]]]:
    """Each table of working state that can be read whole."""
    # A file with no WAL is opened so that SQLite leaves none beside it.
    mode = "ro" if Path(f"{path}-wal").exists() else "ro&immutable=1"
    with suppress(sqlite3.Error):
        source = sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True)
        with closing(source):
            for table in WORKING:
                with suppress(sqlite3.Error, UnicodeDecodeError):
                    # A view in a table's place could run for ever, while every gate waits.
                    if source.execute(_IS_STORED, [table]).fetchall():
                        yield table, source.execute(f"SELECT * FROM {table}").fetchall()


def _is_unanswered(store: Store, ticket: str, held: int, gap: Gap) -> bool:
    """By the ledger, since the ticket itself may be from the backup."""
    if gap.open_ended or store.proposal(ticket) is None:
        return False
    if any(last >= held for _, last in (*gap.records, *store.gaps().archived)):
        return False
    answers = (Selection(start=held, kind=kind) for kind in ("approved", "rejected", "withdrawn"))
    return held < gap.seq and not any(
        record.read_body().data.get("ticket") == ticket
        for selection in answers
        for record in store.records(selection)
    )
