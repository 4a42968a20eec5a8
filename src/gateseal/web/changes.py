"""Diffs, and undo. An undo writes files as the user, so an approver signs for its exact plan."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta, Struct

from gateseal import strictjson
from gateseal.action import Action
from gateseal.errors import InputError
from gateseal.evidence.policy_history.replay import UNDO_TOOL
from gateseal.gate import Gatekeeper
from gateseal.home import Home
from gateseal.ledger.masking import mask
from gateseal.text import count_of, sha256
from gateseal.undo import git
from gateseal.undo.disk import as_text
from gateseal.undo.history import Choice, History, diff
from gateseal.undo.journal import Journal
from gateseal.undo.restore import NotUndone, Plan
from gateseal.web.errands import Errand, Errands

_MOST_PATHS = 200
_MOST_DIFF_LINES = 400


class Chosen(Struct, forbid_unknown_fields=True):
    """One action, or one session."""

    seq: Annotated[int, Meta(ge=0, le=strictjson.MAX_SAFE_INTEGER)] | None = None
    session: Annotated[str, Meta(min_length=1)] | None = None
    path: Annotated[str, Meta(pattern=r"^/[^\0]*\Z")] | None = None
    """Only this, and what is in it."""
    force: bool = False

    def __post_init__(self) -> None:
        if (self.seq is None) == (self.session is None):
            raise ValueError("name either a record or a session")


class Changes:
    def __init__(self, home: Home, errands: Errands) -> None:
        self._home, self._errands = home, errands

    def show(self, request: Chosen) -> dict[str, Any]:
        with self._history(request) as history:
            found, listed = history.net(), []
            for change in found[:_MOST_PATHS]:
                lines = list(islice(diff(history.journal.copies, change), _MOST_DIFF_LINES + 1))
                listed.append(
                    {
                        "path": as_text(change.path),
                        "change": change.word,
                        "seq": change.seq,
                        "how": change.how,
                        # A page may be read through a proxy, so it gets no secret of a known shape.
                        "diff": mask("\n".join(lines[:_MOST_DIFF_LINES])).split("\n"),
                        "is_cut": len(lines) > _MOST_DIFF_LINES,
                    }
                )
            return {"changes": listed, "more": len(found) - len(listed)}

    def plan(self, request: Chosen) -> dict[str, Any]:
        with self._history(request) as history:
            plan = Plan(history)
        return {
            "steps": _describe_steps(plan),
            "conflicts": _describe_conflicts(plan),
            "left": _few([f"{as_text(path)}: {why}" for path, why in plan.left.items()]),
            "beyond": _few(plan.beyond_reach()),
        }

    def undo(self, request: Chosen) -> dict[str, Any]:
        """Answers with a ticket. The files are put back once that is approved."""
        with self._history(request) as history:
            plan = Plan(history)
        if not plan.steps:
            raise InputError("There is nothing to put back.")
        if plan.conflicts and not request.force:
            raise InputError(
                f"This would overwrite {count_of(len(plan.conflicts), 'later edit')}. "
                "Plan it again, and choose whether to."
            )
        signed_for = _digest(plan)

        def put_back(_: Gatekeeper) -> dict[str, Any]:
            with self._history(request) as history:
                if _digest(fresh := Plan(history)) != signed_for:
                    raise NotUndone("The files have changed since you asked, so none was put back.")
                return {"seq": fresh.carry_out(force=request.force), "done": "Undone and sealed."}

        of = f"session {request.session}" if request.session else f"record {request.seq}"
        input = {"undo": of, "steps": "\n".join(_describe_steps(plan)), "plan_sha256": signed_for}
        if plan.conflicts:
            input["overwrites_later_edits"] = "\n".join(_describe_conflicts(plan))
        action = Action(tool=UNDO_TOOL, cwd="/", input=input, principal="console")
        return self._errands.start(Errand(action, "undo", "This puts files back.", put_back))

    @contextmanager
    def _history(self, request: Chosen) -> Iterator[History]:
        journal = Journal(self._home)
        paths = [os.fsencode(request.path)] if request.path else []
        choice = Choice(seq=request.seq, session=request.session, paths=paths)
        with journal.copies.turn():
            yield History(self._home, journal, choice)


def _digest(plan: Plan) -> str:
    """Of every step, with the bytes that it finds and those that it leaves."""
    return sha256(repr([list(plan.steps.values()), plan.conflicts]))


def _describe_steps(plan: Plan) -> list[str]:
    told = [
        f"{step.verb} {as_text(path)}"
        for path, step in plan.steps.items()
        if not git.is_plumbing(path)
    ]
    hidden = len(plan.steps) - len(told)
    return _few(told) + [f"and {hidden:,} of git's objects and logs"] * bool(hidden)


def _describe_conflicts(plan: Plan) -> list[str]:
    return _few([f"{as_text(path)}: {why}" for path, why in plan.conflicts.items()])


def _few(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_PATHS
    return [*lines[:_MOST_PATHS], f"and {more:,} more"] if more > 0 else lines
