"""Keeping before a release, and pinning each change that is seen on the call that made it.

A *span* runs from an action's release to its end. The gate sees only that a path differs between
two looks, and not who wrote it, so each change says how it came to be pinned:

| `how`     | The path changed                                                               |
|-----------|--------------------------------------------------------------------------------|
| `named`   | While one call was running that names it                                       |
| `during`  | While one call was running whose code is unseen. Anyone else may have done it  |
| `shared`  | While several calls were running that could each have done it                  |
| `between` | While none was: by a background process, or a person. It is pinned on no call  |
"""

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from gateseal import clock
from gateseal.clock import DAY, HOUR
from gateseal.errors import HomeError
from gateseal.files import describe_size
from gateseal.home import Home
from gateseal.ledger.details import excerpt
from gateseal.policy.settings import UndoSettings
from gateseal.undo import git
from gateseal.undo.copies import SPARE_DISK, Copies
from gateseal.undo.disk import Bounds, State, as_text, is_within, parents, real
from gateseal.undo.needs import MOST_FILES, Needs, Scope, fits
from gateseal.undo.scan import Scan, last_seen

MOST_SEALED = 200
"""A detail lists this many changes. Its digest covers them all."""
BEGUN_IN = {"finished": "decided", "undone": "undo"}
"""For each kind of record that ends a span, the member that names its start."""

How = Literal["named", "during", "shared", "between"]
SpanKind = Literal["call", "cycle", "undo"]
Phase = Literal["open", "overdue", "ended"]
"""A span is overdue once another look has met it open. Its host may have refused the call."""

_SPAN = "seq, time, session, cycle, kind, phase, scope, settings"
_PAGE = 2000
_MOST_OVERDUE = 50


class Span(Struct):
    seq: int
    time: int
    session: str
    cycle: int | None
    kind: SpanKind
    phase: Phase
    scope: Scope
    settings: UndoSettings


class Change(NamedTuple):
    id: int
    seq: int
    pinned: bool
    how: How
    path: bytes
    old: State
    new: State

    @property
    def word(self) -> Literal["added", "modified", "deleted"]:
        if not self.new.kind:
            return "deleted"
        return "modified" if self.old.kind else "added"


class Changed(NamedTuple):
    """What an outcome seals."""

    seq: int
    paths: int
    detail: dict[str, Any]


class Journal:
    def __init__(self, home: Home) -> None:
        self.copies = Copies(home.undo_folder)
        self._home = home

    # Before and after an action

    def keep(self, needs: Needs, session: str, cycle: int | None) -> None:
        """Raises `HomeError`, unless all that the ruling relies on is now held."""
        with self.copies.turn():
            self._prune(needs.bounds)
            with self.copies.transaction():
                self._drop_vast_folders(needs)
                insisted = {place for place, _ in needs.promised}
                self.look(needs.scope, needs.bounds, (session, cycle), insisted)
            for place, matters in needs.promised:
                if missing := next(filter(matters, self._unkept(place)), None):
                    raise HomeError(f"{as_text(missing)} could not be copied. {self._why_not()}")

    def begin(
        self, seq: int, kind: SpanKind, needs: Needs, session: str, cycle: int | None
    ) -> None:
        """Once this returns, the copies would outlast a power cut."""
        with self.copies.turn():
            scope, settings = needs.scope, needs.bounds.settings
            self.open(Span(seq, clock.now(), session, cycle, kind, "open", scope, settings))

    def open(self, span: Span) -> None:
        project = span.scope.projects[0] if span.scope.projects else None
        packed = map(msgspec.msgpack.encode, (span.scope, span.settings))
        with self.copies.transaction():
            self.copies.query(
                "INSERT OR IGNORE INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                *(span.seq, span.time, span.session, span.cycle, span.kind, span.phase, project),
                *packed,
            )
        self.copies.sync()

    def end(self, seq: int) -> Changed | None:
        with self.copies.turn():
            return self.close(seq)

    def close(self, seq: int) -> Changed | None:
        with self.copies.transaction():
            for span in self.spans("seq = ? AND phase != 'ended'", seq):
                self.look(span.scope, self.bounds(span), (span.session, span.cycle), ending=span)
                self.copies.query("UPDATE spans SET phase = 'ended' WHERE seq = ?", seq)
                # It was running all that time after all.
                self.copies.query(
                    "UPDATE changes SET pinned = 1 WHERE seq = ? AND how != 'between'", seq
                )
        return self.sealed_form(seq)

    def sealed_form(self, seq: int) -> Changed | None:
        digest, count, listed = hashlib.sha256(), 0, list[dict[str, Any]]()
        for change in self.changes("seq = ? AND pinned", seq):
            states = [_described(change.old), _described(change.new)]
            digest.update(msgspec.json.encode([change.path.hex(), *states]) + b"\n")
            count += 1
            if len(listed) < MOST_SEALED and not git.repository_of_object(change.path):
                told = {"path": excerpt(as_text(change.path)), "change": change.word}
                listed.append(told | {"how": change.how, "before": states[0], "after": states[1]})
        return (
            Changed(seq, count, {"sha256": digest.hexdigest(), "paths": listed}) if count else None
        )

    def bounds(self, span: Span) -> Bounds:
        return Bounds(span.settings, real(str(self._home.path)))

    def _drop_vast_folders(self, needs: Needs) -> None:
        """With no repository, a project is only where the agent started, such as ~/Downloads."""
        for root in needs.scope.projects[:1]:
            seen, mark, now = last_seen(self.copies, root), b"vast " + root, clock.now()
            if os.path.lexists(root + b"/.git") or (seen and seen.kind and seen.knows_its_entries):
                continue
            if self.copies.mark(mark) < now:
                if fits([root], needs.bounds, needs.bounds.one_action, most_files=MOST_FILES):
                    continue
                self.copies.set_mark(mark, now + DAY)
            needs.scope.projects.remove(root)
            needs.scope.gaps.append(f"{as_text(root)} has no repository, and too much to keep")

    def _unkept(self, place: bytes) -> list[bytes]:
        rows = self.copies.query(
            "SELECT folder, name FROM seen WHERE hash IS NULL AND kind IN ('file', 'link') AND"
            " ((folder = ?1 AND name = ?2) OR folder = ?3 OR (folder >= ?4 AND folder < ?5))",
            *(*place.rpartition(b"/")[::2], place, place + b"/", place + b"0"),
        )
        return [folder + b"/" + name for folder, name in rows]

    def _why_not(self) -> str:
        if self.copies.room_on_disk() < SPARE_DISK:
            return f"The disk of {self.copies.folder} is nearly full. Free some space."
        held = describe_size(self.copies.size())
        return f"The store holds {held}. Raise store_megabytes under [undo] in the policy."

    # Looking

    def look(
        self,
        scope: Scope,
        bounds: Bounds,
        asker: tuple[str, int | None] | None = None,
        insisted: Collection[bytes] = (),
        ending: Span | None = None,
    ) -> None:
        """Bring these places up to date. `asker` is a session and its cycle, or else a person."""
        owners = _Owners(self, asker, ending)
        scan = Scan(self.copies, bounds, owners.note)
        for root in scope.projects:
            scan.project(root, insist=root in insisted)
        scan.named(scope.named, scope.most_bytes or bounds.one_action)
        for span in owners.running:
            is_met = all(map(scope.covers, (*span.scope.projects, *span.scope.named)))
            if is_met and span != ending:
                self.copies.query("UPDATE spans SET phase = 'overdue' WHERE seq = ?", span.seq)

    def spans(self, where: str = "1", *values: object, order: str = "seq") -> list[Span]:
        rows = self.copies.query(
            f"SELECT {_SPAN} FROM spans WHERE {where} ORDER BY {order}", *values
        )
        try:
            return [
                Span(
                    *row[:6],
                    scope=msgspec.msgpack.decode(row[6], type=Scope),
                    settings=msgspec.msgpack.decode(row[7], type=UndoSettings),
                )  # type: ignore[misc]
                for row in rows
            ]
        except (msgspec.DecodeError, TypeError):
            raise HomeError(
                f"{self.copies.folder} is damaged. Delete it to start afresh."
            ) from None

    def changes(self, where: str, *values: object) -> Iterator[Change]:
        """In the order in which they were seen."""
        last, statement = -1, f"SELECT * FROM changes WHERE {where} AND id > ? ORDER BY id LIMIT ?"
        while rows := self.copies.query(statement, *values, last, _PAGE):
            for id, seq, pinned, how, path, *states in rows:
                yield Change(id, seq, pinned, how, path, State(*states[:4]), State(*states[4:]))
            last = rows[-1][0]

    def changes_within(self, path: bytes) -> Iterator[Change]:
        """Those to this path, or to anything in it. "0" is the character after "/"."""
        where = "(path = ? OR (path >= ? AND path < ?))"
        return self.changes(where, path, path + b"/", path + b"0")

    # Forgetting

    def undoable(self) -> set[int]:
        """The records of the actions that changed something, and of their cycles."""
        if not self.copies.exists:
            return set()
        rows = self.copies.query(
            "SELECT seq, cycle FROM spans WHERE seq IN (SELECT seq FROM changes)"
        )
        return {seq for row in rows for seq in row if seq is not None}

    def erase(self, records: Sequence[tuple[int, int]]) -> None:
        """Forget these records' changes, and each copy that no other change or call needs."""
        if not self.copies.exists:
            return
        with self.copies.turn():
            with self.copies.transaction():
                if sum(self._drop(first, last) for first, last in records):
                    self._forget_all_but(self.spans("phase = 'open'"))
            self.copies.scrub()

    def _prune(self, bounds: Bounds) -> None:
        """By age, once a day. By size, the oldest third at a time, until there is room."""
        copies, now = self.copies, clock.now()
        if copies.mark(b"pruned") < now - DAY:
            with copies.transaction():
                oldest = now - bounds.settings.days * DAY
                [(last,)] = copies.query("SELECT max(seq) FROM spans WHERE time < ?", oldest)
                self._drop(0, last or -1)
                self._forget_all_but(self.spans())
                copies.set_mark(b"pruned", now)
        while copies.size() > bounds.store - bounds.one_action:
            with copies.transaction():
                ended = copies.query("SELECT seq FROM spans WHERE phase != 'open' ORDER BY seq")
                for (seq,) in ended[: len(ended) // 3 + 1]:
                    self._drop(seq, seq)
                self._forget_all_but(self.spans())
            if not ended:
                return

    def _drop(self, first: int, last: int) -> int:
        [(count,)] = self.copies.query(
            "SELECT count(*) FROM spans WHERE seq BETWEEN ? AND ?", first, last
        )
        for table in ("spans", "changes"):
            self.copies.query(f"DELETE FROM {table} WHERE seq BETWEEN ? AND ?", first, last)
        return int(count)

    def _forget_all_but(self, spans: Sequence[Span]) -> None:
        query, named = self.copies.query, {path for span in spans for path in span.scope.named}
        deep = {path for span in spans for path, is_deep in span.scope.named.items() if is_deep}
        deep.update(*(span.scope.projects for span in spans))
        for (folder,) in query("SELECT DISTINCT folder FROM seen"):
            if folder in deep or not deep.isdisjoint(parents(folder)):
                continue
            for (name,) in query("SELECT name FROM seen WHERE folder = ?", folder):
                if (path := folder + b"/" + name) not in deep:
                    unlist = "UPDATE seen SET stamp = x'' WHERE kind = 'folder' AND"
                    verb = unlist if path in named else "DELETE FROM seen WHERE"
                    query(f"{verb} folder = ? AND name = ?", folder, name)
        query("DELETE FROM marks WHERE name BETWEEN ? AND ?", b"vast ", b"vast!")
        self.copies.drop_unused()
        self.copies.renew()


class _Owners:
    """Decides whose each change is, for one look."""

    def __init__(
        self, journal: Journal, asker: tuple[str, int | None] | None, ending: Span | None
    ) -> None:
        self._journal, self._asker, self._ending = journal, asker, ending
        self.running = journal.spans("phase = 'open'", order="seq DESC")
        self._has_calls: dict[int, bool] = {}
        self._lately = clock.now() - HOUR

    @cached_property
    def _unended(self) -> list[Span]:
        """The one that is ending, and then the others, newest first."""
        overdue = self._journal.spans("phase = 'overdue'", order=f"seq DESC LIMIT {_MOST_OVERDUE}")
        ending = [self._ending] if self._ending else []
        return [*ending, *(span for span in (*self.running, *overdue) if span not in ending)]

    @cached_property
    def _latest(self) -> list[Span]:
        """The last in each project."""
        newest = "SELECT max(seq) FROM spans WHERE project NOT NULL GROUP BY project"
        return self._journal.spans(f"seq IN ({newest})", order="seq DESC")

    def _has_run(self, span: Span) -> bool:
        return span.phase == "open" or span is self._ending

    def note(self, path: bytes, old: State, new: State) -> None:
        if found := self._call_behind(path) or self._nearest_to(path, new):
            span, pinned, how = found
            self._journal.copies.query(
                f"INSERT INTO changes VALUES (NULL{', ?' * 12})",
                *(span.seq, pinned, how, path, *old, *new),
            )

    def _call_behind(self, path: bytes) -> tuple[Span, bool, How] | None:
        spans = self._unended
        able = [each for each in spans if each.kind != "cycle" and each.scope.covers(path)]
        if not able:
            return None
        # One that may never have run comes after those that surely have.
        surely = [span for span in able if self._has_run(span)] or able
        naming = [span for span in surely if span.scope.names(path)]
        span = (naming or surely)[0]
        # A call that names a path is far likelier to have written it than one that does not.
        rivals = [each for each in able if each.scope.names(path)] if naming else able
        rivals = [each for each in rivals if self._has_run(each) or each.time > self._lately]
        how: How = "shared" if len(rivals) > 1 else "named" if naming else "during"
        return span, self._has_run(span), how

    def _nearest_to(self, path: bytes, new: State) -> tuple[Span, bool, How] | None:
        journal = self._journal
        for span in self._unended:
            if span.kind == "cycle" and span.scope.covers(path):
                if span.seq not in self._has_calls:
                    found = journal.spans("cycle = ?1 AND seq != ?1", span.seq, order="seq LIMIT 1")
                    self._has_calls[span.seq] = bool(found)
                # An engine with no hook makes all of its changes itself.
                if not self._has_calls[span.seq]:
                    return span, self._has_run(span), "during"
        for span in self._latest:
            if any(is_within(path, each) for each in span.scope.projects):
                session, cycle = self._asker or (span.session, span.cycle)
                goes_on = session == span.session or (cycle is not None and cycle == span.cycle)
                # What happens between sessions is the user's affair. But a ref that is put back
                # needs its objects, whoever has had git delete them.
                is_needed = not new.kind and git.repository_of_object(path)
                return (span, False, "between") if goes_on or is_needed else None
        return None


def _described(state: State) -> dict[str, Any] | None:
    if not state.kind:
        return None
    described: dict[str, Any] = {"kind": state.kind, "mode": f"{state.mode:o}"}
    if not state.is_folder:
        described |= {"bytes": state.size, "sha256": state.hash and state.hash.hex()}
    return described
