"""Changes as a person reads them: those of chosen actions, folded by path, and as a diff."""

import difflib
from collections.abc import Iterator, Sequence

from msgspec import Struct

from gateseal.errors import HomeError, InputError
from gateseal.files import MB
from gateseal.home import Home
from gateseal.ledger.masking import mask
from gateseal.store.rows import Selection
from gateseal.undo import git
from gateseal.undo.copies import Copies
from gateseal.undo.disk import State, as_text, is_within
from gateseal.undo.journal import BEGUN_IN, Change, Journal, Span
from gateseal.undo.needs import Scope

_DOUBT = ["named", "during", "shared", "between"]
_LARGEST_DIFFED = 1 * MB
_MOST_LINES_MATCHED = 5000


class Choice(Struct, frozen=True, kw_only=True):
    """Which actions are meant. By default, those of the latest session or cycle."""

    seq: int | None = None
    session: str | None = None
    cycle: int | None = None
    since: int | None = None
    paths: Sequence[bytes] = ()
    """Only these, and what is in them."""
    unpinned: bool = False
    """Also what changed between their calls."""


class History:
    """Make and use it within the store's turn."""

    def __init__(self, home: Home, journal: Journal, choice: Choice, *, look: bool = True) -> None:
        self.home, self.journal, self.choice = home, journal, choice
        self.spans = {span.seq: span for span in self._chosen()}
        if look:
            self._catch_up()
        self.changes: list[Change] = []
        self.unpinned: set[bytes] = set()
        """The paths that are left out for having changed between calls."""
        for change in sorted(
            each for seq in self.spans for each in journal.changes("seq = ?", seq)
        ):
            if not choice.paths or any(is_within(change.path, each) for each in choice.paths):
                if change.pinned or choice.unpinned:
                    self.changes.append(change)
                elif not git.is_internal(change.path):
                    self.unpinned.add(change.path)

    def _chosen(self) -> list[Span]:
        choice, spans = self.choice, self.journal.spans
        if choice.seq is not None:
            seq = self._action_at(choice.seq)
            return spans("seq = ?1 OR cycle = ?1", seq)
        terms = {
            "session = ?": None if choice.session is None else mask(choice.session),
            "cycle = ?": choice.cycle,
            "time >= ?": choice.since,
        }
        if given := {term: value for term, value in terms.items() if value is not None}:
            return spans(" AND ".join(given), *given.values())
        for latest in spans("kind != 'undo'", order="seq DESC LIMIT 1"):
            if latest.cycle is not None:
                return spans("cycle = ?", latest.cycle)
            return spans("session = ? AND kind = 'call'", latest.session)
        return []

    def _action_at(self, seq: int) -> int:
        """An outcome stands for its action."""
        if (record := self.home.store.record(seq)) is None:
            if self.journal.spans("seq = ?", seq) and self.home.writer.is_in_a_gap(seq):
                return seq
            raise InputError(self.home.store.why_absent(seq))
        body = record.read_body()
        return int(body.data[BEGUN_IN[body.kind]]) if body.kind in BEGUN_IN else seq

    def _catch_up(self) -> None:
        """A host that was killed never said that its call had ended, and others write too."""
        spans = self.spans.values()
        unended = [span for span in spans if span.phase != "ended"]
        projects = {root: span for span in spans for root in span.scope.projects}
        with self.journal.copies.transaction():
            for root, span in projects.items():
                self.journal.look(Scope([root]), self.journal.bounds(span))
            for span in unended:
                self.journal.look(Scope(named=span.scope.named), self.journal.bounds(span))

    def has_ever_changed(self, paths: Sequence[bytes]) -> bool:
        """Whether any action changed one of these, or anything in it."""
        return any(next(self.journal.changes_within(path), None) for path in paths)

    def by_path(self) -> dict[bytes, list[Change]]:
        found: dict[bytes, list[Change]] = {}
        for change in self.changes:
            found.setdefault(change.path, []).append(change)
        return dict(sorted(found.items()))

    def net(self) -> list[Change]:
        """One for each path that differs in the end, under the last call that changed it."""
        folded = (
            each[-1]._replace(old=each[0].old, how=max((one.how for one in each), key=_DOUBT.index))
            for path, each in self.by_path().items()
            if not git.is_plumbing(path)
        )
        copies = self.journal.copies
        return [each for each in folded if not is_same(copies, each.path, each.old, each.new)]

    def require_as_sealed(self, force: bool = False) -> None:
        """The store is not signed. What it says of each action that has ended, the ledger does.

        With `force`, the store's word is taken where the ledger has a gap.
        """
        writer, first = self.home.writer, min(self.spans, default=0)
        sealed: dict[int, str | None] = {}
        for kind, member in BEGUN_IN.items():
            for record in self.home.store.records(Selection(start=first, kind=kind)):
                if (seq := record.read_body().data.get(member)) in self.spans:
                    data = writer.open(record).data
                    has_changes = "changes" in data
                    # What stopped an undo halfway may have stopped it from looking too.
                    if kind == "undone" and data.get("outcome") == "failed" and not has_changes:
                        continue
                    told = record.read_detail().get("changed", {}) if has_changes else {}
                    if has_changes or seq not in sealed:
                        sealed[seq] = told.get("sha256")
        for seq, span in self.spans.items():
            found = self.journal.sealed_form(seq)
            digest = found.detail["sha256"] if found else None
            start = self.home.store.record(seq)
            is_real = writer.release_at(seq) or (start and writer.open(start).kind == "undo")
            # An outcome that says nothing of changes may have been sealed when looking had failed.
            is_compared = seq in sealed and (sealed[seq] or span.phase == "ended")
            if is_real and not (is_compared and sealed[seq] != digest):
                continue
            if (start is None and writer.is_in_a_gap(seq)) or self._has_lost_its_outcome(seq):
                if found and not force:
                    raise HomeError(
                        f"The ledger no longer holds all that it sealed of record {seq}, so the "
                        "copies cannot be checked. To use them anyway, add --force."
                    )
            else:
                raise HomeError(
                    f"What {self.journal.copies.folder} says of record {seq} is not what was "
                    "sealed, so nothing was changed. Other actions can still be undone singly."
                )

    def _has_lost_its_outcome(self, seq: int) -> bool:
        lost = [span for gap in self.home.store.gaps().all for span in gap.details]
        return any(
            record.read_body().data.get(member) == seq
            for first, last in lost
            for kind, member in BEGUN_IN.items()
            for record in self.home.store.records(Selection(start=first, end=last + 1, kind=kind))
        )


def is_same(copies: Copies, path: bytes, one: State, other: State) -> bool:
    if one.is_folder and other.is_folder:
        return one.mode == other.mode
    if one != other and one.hash and other.hash and git.is_index(path):
        entries = git.staged(copies.read(one.hash))
        return entries is not None and entries == git.staged(copies.read(other.hash))
    return one == other and one.is_kept


def diff(copies: Copies, change: Change) -> Iterator[str]:
    """Lines of a unified diff, or of why there is none."""
    old, new, name = change.old, change.new, as_text(change.path)
    if old.kind and new.kind and old.kind != new.kind:
        yield f"{name} was a {old.kind}, and is a {new.kind}"
    elif old.kind and new.kind and old.mode != new.mode:
        yield f"{name} had mode {old.mode:o}, and has mode {new.mode:o}"
    if not (old.is_kept and new.is_kept):
        yield f"{name} was not kept"
        return
    if old.hash == new.hash:
        return
    if max(old.size, new.size) > _LARGEST_DIFFED:
        yield f"{name} had {old.size:,} bytes, and has {new.size:,}"
        return
    before, after = (copies.read(each.hash) if each.hash else b"" for each in (old, new))
    if b"\0" in before or b"\0" in after:
        yield f"{name} is binary. It had {old.size:,} bytes, and has {new.size:,}"
        return
    lines = [[as_text(line) for line in each.splitlines(keepends=True)] for each in (before, after)]
    if (
        min(map(len, lines)) > _MOST_LINES_MATCHED
        and len({*lines[0]} ^ {*lines[1]}) > _MOST_LINES_MATCHED
    ):
        yield f"{name} had {len(lines[0]):,} lines, and has {len(lines[1]):,}. Few are alike"
        return
    was, now = (name if each.kind else "/dev/null" for each in (old, new))
    for line in difflib.unified_diff(lines[0], lines[1], was, now):
        yield line.removesuffix("\n")
        if not line.endswith(("\n", "\r")):
            yield "\\ No newline at end of file"
