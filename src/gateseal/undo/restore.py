"""Putting changes back: a plan, its record, the steps, and the record of what they changed.

Undo writes as the user, at paths that an agent chose. So each step works within a folder that was
opened name by name with no link followed, and replaces a file instead of writing into it.
Each step is atomic, and a plan is worked out from the disk, so running it again finishes it.
"""

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from gateseal import clock
from gateseal.action import CONNECT_TOOL
from gateseal.effects.model import ENGINE
from gateseal.errors import GatesealError, HomeError
from gateseal.ledger.details import excerpt
from gateseal.ledger.kinds import Undo, Undone
from gateseal.ledger.masking import mask
from gateseal.ledger.spans import spans_of
from gateseal.store.rows import Selection
from gateseal.undo import disk, git
from gateseal.undo.copies import Copies
from gateseal.undo.disk import ABSENT, DRAFT, State, as_text, is_within, parents, split
from gateseal.undo.history import History, is_same
from gateseal.undo.journal import MOST_SEALED, Change, How, Span
from gateseal.undo.needs import Scope
from gateseal.undo.scan import is_as_seen, last_seen

_NEW_FOLDER = State("folder", 0o755)
_ON_THIS_MACHINE = frozenset({"opaque", "unknown", "scratch", "git.discard", "git.hooks"})


class NotUndone(GatesealError):
    exit_code = 1


class Step(NamedTuple):
    path: bytes
    now: State
    then: State
    how: How = "named"

    @property
    def verb(self) -> str:
        return "remove" if not self.then.kind else "revert" if self.now.kind else "restore"


class Plan:
    """Make and use it within the store's turn. It changes nothing but the store."""

    def __init__(self, history: History, force: bool = False) -> None:
        history.require_as_sealed(force)
        self._history, self._journal = history, history.journal
        self._copies = history.journal.copies
        self.steps: dict[bytes, Step] = {}
        self.conflicts: dict[bytes, str] = {}
        """The paths whose steps would overwrite something that is no part of these actions."""
        self.left: dict[bytes, str] = {}
        """What it cannot put back, or leaves alone, with why."""
        if not history.changes:
            return
        self._span = max(history.spans.values(), key=lambda span: span.seq)
        self._bounds = self._journal.bounds(self._span)
        wanted = history.by_path()
        wanted = self._objects_deleted_since(wanted) | wanted
        self._look_at(wanted)
        self._half_done = self._paths_of_an_unfinished_undo()
        for path, changes in sorted(wanted.items()):
            self._consider(path, changes)
        self._follow_changes_of_case(wanted)
        new_repositories = [
            path
            for path, step in self.steps.items()
            if path.endswith(b"/.git") and step.now.is_folder and not step.then.kind
        ]
        for step in list(self.steps.values()):
            if step.then.kind:
                self._make_way_to(step.path)
        for path in sorted(self.steps, reverse=True):
            self._check_what_it_holds(self.steps[path])
        for path in new_repositories:
            if path not in self.steps:
                self._leave_whole(path)
        for path in filter(git.is_index, self.steps):
            self._unhide_in_index(self.steps[path])
        self.steps = dict(sorted(self.steps.items()))

    def _paths_of_an_unfinished_undo(self) -> set[bytes]:
        """The last one may have stopped between removing a thing and replacing it."""
        for last in self._journal.spans("kind = 'undo'", order="seq DESC LIMIT 1"):
            ends = self._history.home.store.records(Selection(start=last.seq, kind=Undone.kind))
            if all(each.read_body().data["outcome"] != "succeeded" for each in ends):
                return set(last.scope.named)
        return set()

    def _objects_deleted_since(
        self, wanted: dict[bytes, list[Change]]
    ) -> dict[bytes, list[Change]]:
        """A ref is no use without its objects, and `git gc` may have run since."""
        folders = {each for path in wanted if git.is_internal(path) for each in parents(path)}
        since = (self._history.changes[0].id, min(self._history.spans))
        where = "(id > ? OR seq >= ?) AND new_kind = ''"
        deleted = self._journal.changes(where, *since) if folders else ()
        return {
            each.path: [each]
            for each in deleted
            if git.repository_of_object(each.path) in folders and each.old.hash
        }

    def _look_at(self, wanted: dict[bytes, list[Change]]) -> None:
        for path in wanted:
            is_plain = isinstance(path, bytes) and os.path.normpath(path) == path
            if not is_plain or path[:1] != b"/" or self._bounds.is_off_limits(path):
                raise HomeError(f"{self._copies.folder} names a path that undo never keeps.")
        places = {folder: False for path in wanted for folder in parents(path)}
        # All that is in a folder has to be known before the folder can go.
        places |= {path: not changes[0].old.is_folder for path, changes in wanted.items()}
        scope = Scope(
            named={
                path: deep
                for path, deep in places.items()
                if not any(map(places.get, parents(path)))
            }
        )
        with self._copies.transaction():
            self._journal.look(scope, self._bounds)

    def _now(self, path: bytes) -> State:
        seen = last_seen(self._copies, path)
        return seen.state if seen else ABSENT

    def _consider(self, path: bytes, changes: list[Change]) -> None:
        now, then, last = self._now(path), changes[0].old, changes[-1]
        if repository := git.repository_of_object(path):
            # Later commits may use an object that these actions added, so it stays with its git.
            whole = self.steps.get(repository)
            if not (whole and not whole.then.kind):
                lost = next((each.old for each in changes if each.old.kind), None)
                if lost and lost.is_kept and not now.kind:
                    self.steps[path] = Step(path, now, lost)
                return
        if is_same(self._copies, path, now, then):
            return
        if not (then.is_kept or (now.is_folder and then.is_folder)):
            self.left[path] = (
                "it is left out of what is kept"
                if then.is_folder
                else "it was too large to keep, or could not be read"
            )
        elif not (now.is_kept or (now.is_folder and then.is_folder)):
            self.left[path] = "what is there now is not kept, so that could not be undone in turn"
        elif not self._has_other_edits(path, changes, now):
            self.steps[path] = Step(path, now, then, last.how)
        elif not (git.is_bookkeeping(path) or is_same(self._copies, path, last.new, then)):
            self.steps[path] = Step(path, now, then, last.how)
            self.conflicts[path] = "it has been changed by something else too"

    def _has_other_edits(self, path: bytes, changes: list[Change], now: State) -> bool:
        """Whether the path has been in any state that these actions neither found nor left."""
        states = {changes[0].old}
        if path in self._half_done and (not now.kind or now.is_folder):
            states.add(now)
        for found, made in (*((each.old, each.new) for each in changes), (now, now)):
            if found not in states and not any(
                is_same(self._copies, path, found, each) for each in states
            ):
                return True
            states.add(made)
        return False

    def _follow_changes_of_case(self, wanted: dict[bytes, list[Change]]) -> None:
        """Where case is ignored, `notes` seems to be in place until `Notes` has been removed."""
        going = {
            os.fsdecode(path).casefold() for path, step in self.steps.items() if not step.then.kind
        }
        for path, changes in wanted.items():
            is_renamed = os.fsdecode(path).casefold() in going and not changes[-1].new.kind
            if is_renamed and changes[0].old.kind and path not in self.left:
                self.steps.setdefault(path, Step(path, ABSENT, changes[0].old))

    def _unhide_in_index(self, step: Step) -> None:
        """During an isolated run, the index tells git to overlook the files that are hidden."""
        in_a_cycle = any(span.cycle is not None for span in self._history.spans.values())
        if in_a_cycle and step.now.hash and step.then.hash:
            tree = step.path.rpartition(b".git/")[0]
            index = git.overlooking_no_more(
                self._copies.read(step.then.hash),
                than=self._copies.read(step.now.hash),
                sparing=lambda name: tree + name in self.steps,
            )
            with self._copies.transaction():
                if kept := self._copies.put(io.BytesIO(index).read, len(index)):
                    self.steps[step.path] = step._replace(then=step.then._replace(hash=kept[0]))

    def _make_way_to(self, path: bytes) -> None:
        for folder in parents(path):
            if (step := self.steps.get(folder)) and step.then.is_folder:
                return
            now = self._now(folder)
            if now.is_folder:
                self.steps.pop(folder, None)  # It was to go, but has to hold this.
                return
            if not now.is_kept:
                self.left[path] = f"{as_text(folder)} is in its way, and is not kept"
                del self.steps[path]
                return
            was = self._journal.changes("path = ? AND old_kind = 'folder'", folder)
            self.steps[folder] = Step(folder, now, next((each.old for each in was), _NEW_FOLDER))
            if now.kind:
                self.conflicts[folder] = f"it was a folder, and is now a {now.kind}"

    def _check_what_it_holds(self, step: Step) -> None:
        """A folder that is to go may hold what is no part of these actions."""
        if not step.now.is_folder or step.then.is_folder:
            return
        others = [
            each for each in self._inside(step.path, deep=False) if each.path not in self.steps
        ]
        if not others:
            return
        if step.then.kind and all(each.now.is_kept for each in self._inside(step.path, deep=True)):
            for each in self._inside(step.path, deep=True):
                self.steps[each.path] = each
                self.left.pop(each.path, None)
            self.conflicts[step.path] = "it has to become a file again, and holds other things"
        else:
            del self.steps[step.path]
            self.conflicts.pop(step.path, None)
            self.left[step.path] = f"it still holds {as_text(split(others[0].path)[1])}"

    def _leave_whole(self, repository: bytes) -> None:
        """The user's commits and stashes are no use without the parts that these actions made."""
        self.steps = {
            path: step for path, step in self.steps.items() if not is_within(path, repository)
        }
        self.left = {
            path: why for path, why in self.left.items() if not is_within(path, repository)
        }
        self.left[repository] = "this repository has been used since, so all of it stays"

    def _inside(self, folder: bytes, *, deep: bool) -> Iterator[Step]:
        statement = "SELECT name, kind, mode, size, hash FROM seen WHERE folder = ? AND kind != ''"
        for name, *state in self._copies.query(statement, folder):
            yield (step := Step(folder + b"/" + name, State(*state), ABSENT))
            if deep and step.now.is_folder:
                yield from self._inside(step.path, deep=True)

    # What a person should know besides

    def beyond_reach(self) -> list[str]:
        """What these actions did that is not a file on this machine, or was not kept."""
        history, found = self._history, list[str]()
        choice, spans = history.choice, history.spans
        if choice.session is None and spans:
            selection = Selection(start=min(spans), end=None if choice.cycle else max(spans) + 1)
        else:
            seq = choice.seq or 0
            session = choice.session and mask(choice.session)
            selection = Selection(start=seq, end=seq + 1 if choice.seq else None, session=session)
        for record in history.home.store.records(selection):
            body = record.read_body()
            cycle = body.data.get("cycle")
            is_meant = (
                choice.session is not None or body.seq in (*spans, choice.seq) or cycle in spans
            )
            if is_meant and body.data.get("decision") == "allow":
                detail = record.read_detail()
                effects = () if _is_to_the_model(detail) else detail.get("effects", ())
                words = dict.fromkeys(filter(None, map(_lasting, effects)))
                gaps = spans[body.seq].scope.gaps if body.seq in spans else []
                found += (f"record {body.seq}: {each}" for each in (*words, *gaps))
        return found

    # Carrying it out

    def carry_out(self, *, force: bool) -> int:
        """Returns the `seq` of the record by which this can be undone in turn."""
        if self.conflicts and not force:
            path, why = min(self.conflicts.items())
            raise NotUndone(f"Nothing was changed, because of {as_text(path)}: {why}.")
        steps, writer = list(self.steps.values()), self._history.home.writer
        for hash in {each.hash for step in steps for each in (step.now, step.then) if each.hash}:
            for _ in self._copies.pieces(hash):  # A damaged copy is found before anything changes.
                pass
        needed = sum(step.then.size for step in steps)
        listed = [f"{step.verb} {excerpt(as_text(step.path))}" for step in steps[:MOST_SEALED]]
        record = Undo(
            records=spans_of(sorted({each.seq for each in self._history.changes}))[:1000],
            paths=len(steps),
            forced=bool(self.conflicts),
        )
        with writer.entry() as entry:
            seq = entry.seal(record, {"plan": listed, "bytes": needed})
        scope = Scope(named=dict.fromkeys(self.steps, False))
        with self._copies.transaction():
            self._copies.query("UPDATE spans SET phase = 'ended' WHERE kind = 'undo'")
        self._journal.open(
            Span(seq, clock.now(), "", None, "undo", "open", scope, self._span.settings)
        )
        failure = None
        try:
            _take(steps, self._copies)
        except OSError as error:
            failure = f"{as_text(error.filename or b'')}: {error.strerror}"
        changed = None
        # A failure is sealed even if its cause, such as a full disk, keeps this from looking.
        with suppress(*((HomeError, OSError) if failure else ())):
            changed = self._journal.close(seq)
        with writer.entry() as entry:
            outcome = Undone(
                undo=seq,
                outcome="failed" if failure else "succeeded",
                changes=changed and changed.paths,
            )
            detail = {"changed": changed.detail} if changed else {}
            entry.seal(outcome, detail | ({"error": excerpt(failure)} if failure else {}))
        if failure:
            raise NotUndone(
                f"It stopped at {failure}. Mend that and run this again to finish, or run "
                f"`gateseal undo {seq}` to take back the part that was done."
            )
        return seq


def _is_to_the_model(detail: dict[str, Any]) -> bool:
    """Every cycle talks to its model, so saying that would only bury the rest."""
    action = detail.get("action", {})
    return (action.get("tool"), action.get("input", {}).get("named_by")) == (CONNECT_TOOL, ENGINE)


def _lasting(effect: dict[str, object]) -> str | None:
    """How an effect in a record's detail outlasts an undo, if it does."""
    listed = effect.get("risks")
    risks = (
        [each for each in listed if each not in _ON_THIS_MACHINE]
        if isinstance(listed, list)
        else []
    )
    source = excerpt(str(effect.get("source", "")), 100)
    if effect.get("push"):
        return f"`{source}` pushed to a remote"
    if effect.get("kind") == "call" and source.startswith("mcp:") and listed:
        return f"{source} may have changed something elsewhere"
    if effect.get("kind") == "launch" or any(each.startswith("launch.") for each in risks):
        return None
    if risks:
        return f"`{source}` ({', '.join(risks)})"
    return f"`{source}` reached {effect['host']}" if effect.get("host") else None


def _take(steps: list[Step], copies: Copies) -> None:
    """`steps` has each folder before what it holds."""
    for step in reversed(steps):
        if step.now.kind and (not step.then.kind or step.now.is_folder != step.then.is_folder):
            with _beside(step) as (folder, name):
                _require_as_seen(copies, folder, step)
                (_remove_folder if step.now.is_folder else os.unlink)(name, dir_fd=folder)
    # Git's objects come first, so that no ref is ever without them.
    folders = [step for step in steps if step.then.is_folder]
    files = sorted(
        (each for each in steps if each.then.hash),
        key=lambda each: not git.repository_of_object(each.path),
    )
    for step in folders:
        with _beside(step) as (folder, name):
            if not step.now.is_folder:
                os.mkdir(name, 0o700, dir_fd=folder)
            _set_mode(folder, name, step.then.mode | stat.S_IRWXU)
    for step in files:
        with _beside(step) as (folder, name):
            _require_as_seen(copies, folder, step)
            if _differs_only_in_mode(folder, name, step):
                _set_mode(folder, name, step.then.mode)
            else:
                _put_in_place(folder, name, step.then, copies)
    for step in reversed(folders):
        with _beside(step) as (folder, name):
            _set_mode(folder, name, step.then.mode)


@contextmanager
def _beside(step: Step) -> Iterator[tuple[int, bytes]]:
    """The step's folder, made writable meanwhile if it is the user's, and its name there."""
    path, name = split(step.path)
    try:
        with disk.opened(path) as folder:
            status = os.fstat(folder)
            is_closed = status.st_uid == os.geteuid() and not status.st_mode & stat.S_IWUSR
            if is_closed:
                os.chmod(".", stat.S_IMODE(status.st_mode) | stat.S_IWUSR, dir_fd=folder)
            try:
                _remove_draft(folder)
                yield folder, name
            finally:
                if is_closed:
                    os.chmod(".", stat.S_IMODE(status.st_mode), dir_fd=folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, step.path) from None


def _require_as_seen(copies: Copies, folder: int, step: Step) -> None:
    if not is_as_seen(copies, folder, step.path):
        raise OSError(errno.EBUSY, "something has just written to it")


def _differs_only_in_mode(folder: int, name: bytes, step: Step) -> bool:
    """A file with a second name is replaced all the same, since that name could be anywhere."""
    status = disk.status_in(folder, name)
    is_alone = status is not None and status.st_nlink == 1
    return (
        is_alone
        and step.then.kind == "file"
        and step.now._replace(mode=step.then.mode) == step.then
    )


def _set_mode(folder: int, name: bytes, mode: int) -> None:
    try:
        os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # which is how Python reports meeting a link
        raise OSError(errno.ELOOP, "it has just become a link") from None


def _remove_folder(name: bytes, *, dir_fd: int) -> None:
    with suppress(OSError):
        inner = os.open(name, disk.TO_LIST, dir_fd=dir_fd)
        try:
            _remove_draft(inner)
        finally:
            os.close(inner)
    try:
        os.rmdir(name, dir_fd=dir_fd)
    except OSError as error:
        # It holds what is never kept, such as a socket.
        if error.errno != errno.ENOTEMPTY:
            raise


def _put_in_place(folder: int, name: bytes, state: State, copies: Copies) -> None:
    try:
        if state.kind == "link":
            os.symlink(copies.read(state.hash or b""), DRAFT, dir_fd=folder)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(DRAFT, flags, 0o600, dir_fd=folder), "wb") as file:
                file.writelines(copies.pieces(state.hash or b""))
                file.flush()
                os.fchmod(file.fileno(), state.mode)
        os.rename(DRAFT, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        _remove_draft(folder)


def _remove_draft(folder: int) -> None:
    """An undo that was killed may have left one."""
    with suppress(OSError):
        os.unlink(DRAFT, dir_fd=folder)
