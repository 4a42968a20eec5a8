"""`gateseal changes` and `undo`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from gateseal import strictjson
from gateseal.action import RUN_TOOL
from gateseal.cli import terminal
from gateseal.cli.options import EXIT_FAILED, HomeOption, JsonOption, command_line, parse_moment
from gateseal.cli.output import say, say_json, warn
from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.ledger.masking import mask
from gateseal.store.rows import Selection
from gateseal.text import count_of, shorten, visible
from gateseal.undo import git
from gateseal.undo.disk import as_text, real
from gateseal.undo.history import Choice, History, diff
from gateseal.undo.journal import Change, Journal
from gateseal.undo.restore import NotUndone, Plan

app = typer.Typer()

_MOST_SHOWN = 200
_COLOURS = {"added": "green", "deleted": "red", "+": "green", "-": "red", "@": "cyan"}
_DOUBTS = {
    "during": ("~", "It changed while that call ran. An editor may have done it instead."),
    "shared": ("?", "Several calls were running, and any of them may have done it."),
    "between": ("!", "It changed after that call: in the background, or by a person's hand."),
}

_SessionOption = Annotated[str | None, typer.Option(metavar="ID", help="All of this session.")]
_CycleOption = Annotated[
    int | None,
    typer.Option(metavar="SEQ", min=0, max=strictjson.MAX_SAFE_INTEGER, help="All of this `run`."),
]
_PathsOption = Annotated[
    list[Path] | None,
    typer.Option("--path", metavar="PATH", help="Only this file or folder."),
]
_UnpinnedOption = Annotated[
    bool, typer.Option("--unpinned", help="Also what changed while no call was known to run.")
]


@app.command()
def changes(
    session: _SessionOption = None,
    cycle: _CycleOption = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="From 2026-12-25T09:00, or 2h or 7d ago.")
    ] = None,
    paths: _PathsOption = None,
    unpinned: _UnpinnedOption = False,
    with_diff: Annotated[bool, typer.Option("--diff", help="Show the lines that differ.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the files and git refs that changed. By default, in the latest session or cycle."""
    start = None if since is None else parse_moment(since, "--since")
    choice = Choice(
        session=session, cycle=cycle, since=start, paths=_real(paths), unpinned=unpinned
    )
    gate_home = Home(home)
    with _history(gate_home, choice) as history:
        if mistake := _mistake_in(history, paths):
            warn(mistake)
        found = history.net()

    def lines_of(change: Change) -> list[str]:
        # The turn is not held while printing, or a pager would hold up the agent's calls.
        with history.journal.copies.turn():
            return list(diff(history.journal.copies, change))

    if as_json:
        listed = [_as_data(history, each) for each in found]
        for told, change in zip(listed, found, strict=True) if with_diff else ():
            told["diff"] = "\n".join(lines_of(change))
        say_json(listed)
        return
    for change in found:
        mark = _DOUBTS.get(change.how, " ")[0]
        name = _shown(change.path) + "/" * (change.new if change.new.kind else change.old).is_folder
        unkept = "" if change.old.is_kept else "  (not kept)"
        say(
            f"{change.seq:>5}{mark} {change.word:<9} {name}{unkept}",
            colour=_COLOURS.get(change.word),
        )
        for line in lines_of(change) if with_diff else ():
            say(visible(line.expandtabs()), colour=_COLOURS.get(line[:1]))
    if not found:
        say("No change is known.")
    _say_doubts(history, {change.how for change in found})
    if found and (words := _words_for(history)):
        say(visible(f"To put them back: {command_line(home, 'undo', *words)}"))


@app.command()
def undo(
    seq: Annotated[
        int | None,
        typer.Argument(
            metavar="[SEQ]",
            min=0,
            max=strictjson.MAX_SAFE_INTEGER,
            help="One action, or an earlier undo, by its number in `changes` or `log`.",
        ),
    ] = None,
    session: _SessionOption = None,
    cycle: _CycleOption = None,
    paths: _PathsOption = None,
    unpinned: _UnpinnedOption = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite later edits too. They are kept.")
    ] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put back what an action, a session or a cycle changed. This can itself be undone."""
    if [seq, session, cycle].count(None) != 2:
        raise InputError("Name one of a record, --session or --cycle. `gateseal changes` has them.")
    choice = Choice(seq=seq, session=session, cycle=cycle, paths=_real(paths), unpinned=unpinned)
    gate_home, sealed = Home(home), None
    with _history(gate_home, choice) as history:
        if mistake := _mistake_in(history, paths):
            raise InputError(mistake)
        plan = Plan(history, force)
    beyond, is_blocked = plan.beyond_reach(), bool(plan.conflicts) and not force
    if not as_json:
        _say_plan(history, plan, beyond)
    if plan.steps and not (dry_run or is_blocked):
        if not yes:
            terminal.require_terminal("Without --yes, undo")
            typer.confirm("Go ahead?", abort=True, err=True)
        # Nothing is locked while a person reads, so the plan is made again.
        with _history(gate_home, choice) as history:
            fresh = Plan(history, force)
            if (fresh.steps, fresh.conflicts) != (plan.steps, plan.conflicts):
                raise NotUndone("The files have changed since that plan was made. Run this again.")
            sealed = fresh.carry_out(force=force)
    if as_json:
        say_json(_plan_as_data(plan, beyond) | {"seq": sealed, "dry_run": dry_run})
    elif sealed is not None:
        again = command_line(home, "undo", str(sealed))
        say(visible(f"Done, and sealed as record {sealed}. To take this back: {again}"))
    if is_blocked:
        edits = count_of(len(plan.conflicts), "later edit")
        warn(
            f"Nothing was changed, since this would overwrite {edits}. "
            "Choose other files with --path, or add --force, which keeps what it overwrites."
        )
        raise typer.Exit(EXIT_FAILED)


@contextmanager
def _history(home: Home, choice: Choice) -> Iterator[History]:
    _ = home.store  # so that a missing home is reported as that
    if choice.cycle is not None and not _is_a_launch(home, choice.cycle):
        raise InputError(
            f"Record {choice.cycle} launched no cycle. `gateseal log --tool {RUN_TOOL}` lists them."
        )
    journal = Journal(home)
    with journal.copies.turn():
        yield History(home, journal, choice)


def _is_a_launch(home: Home, seq: int) -> bool:
    """A release whose detail has been erased may have been one."""
    record = home.writer.release_at(seq) and home.store.record(seq)
    return bool(record and record.read_detail().get("action", {}).get("tool", RUN_TOOL) == RUN_TOOL)


def _mistake_in(history: History, paths: Sequence[Path] | None) -> str | None:
    """A mistyped session or path would pass for one in which nothing has changed."""
    if (session := history.choice.session) is not None:
        records = history.home.store.records(Selection(session=mask(session), details=False))
        # Its records may all be lost, and its copies still there.
        if not session or not (next(records, None) or history.spans):
            name = shorten(session, 80)
            return f'There is no session "{name}". `gateseal changes` names the latest.'
    for path in paths or ():
        if not (os.path.lexists(path) or history.has_ever_changed(_real([path]))):
            return (
                f"{os.path.abspath(path)} does not exist, and no change to it is known. "
                "`gateseal changes` lists the paths."
            )
    return None


def _real(paths: Sequence[Path] | None) -> list[bytes]:
    """As written too, since a folder on the way may have been replaced by a link."""
    given = [os.path.abspath(each) for each in paths or ()]
    return [
        form
        for each in given
        for form in (os.fsencode(each).rstrip(b"/"), real(each, follow=False))
    ]


def _shown(path: bytes) -> str:
    try:
        here = os.getcwdb().rstrip(b"/") + b"/"
    except OSError:
        here = b""
    return visible(as_text(path.removeprefix(here)))


def _words_for(history: History) -> list[str]:
    """How `undo` is told of the same actions, if it can be."""
    spans, choice = history.spans.values(), history.choice
    if choice.since is not None or choice.paths:
        return []
    cycles, sessions = {span.cycle for span in spans}, {span.session for span in spans}
    if choice.session is None and len(cycles) == 1 and None not in cycles:
        words = ["--cycle", str(*cycles)]
    else:
        words = ["--session", *sessions] if len(sessions) == 1 and all(sessions) else []
    return words and words + ["--unpinned"] * choice.unpinned


def _as_data(history: History, change: Change) -> dict[str, Any]:
    span = history.spans[change.seq]
    return {
        "path": os.fsdecode(change.path),
        "change": change.word,
        "seq": change.seq,
        "kind": change.new.kind or change.old.kind,
        "how": change.how,
        "kept": change.old.is_kept,
        "session": span.session or None,
        "cycle": span.cycle,
    }


def _plan_as_data(plan: Plan, beyond: list[str]) -> dict[str, Any]:
    def reasons(found: dict[bytes, str]) -> list[dict[str, str]]:
        return [{"path": os.fsdecode(path), "why": why} for path, why in found.items()]

    steps = [{"path": os.fsdecode(path), "step": step.verb} for path, step in plan.steps.items()]
    return {
        "steps": steps,
        "conflicts": reasons(plan.conflicts),
        "left": reasons(plan.left),
        "cannot_take_back": beyond,
    }


def _say_plan(history: History, plan: Plan, beyond: list[str]) -> None:
    shown = [step for path, step in plan.steps.items() if not git.is_plumbing(path)]
    _say_few(
        [f"{step.verb:<8}{_DOUBTS.get(step.how, ' ')[0]} {_shown(step.path)}" for step in shown]
    )
    if hidden := len(plan.steps) - len(shown):
        say(f"and {hidden:,} of git's objects and logs")
    _say_few(
        [f"leave     {_shown(path)}: {visible(why)}" for path, why in plan.left.items()], "yellow"
    )
    _say_few([f"conflict  {_shown(path)}: {why}" for path, why in plan.conflicts.items()], "red")
    if not history.spans:
        say(
            "There is nothing to undo: no file was at stake, or its copy has been pruned or erased."
        )
    elif not plan.steps:
        say("There is nothing to put back.")
    _say_doubts(history, {step.how for step in shown})
    if beyond:
        say("Undo cannot take back:", colour="yellow")
        _say_few([f"  {visible(each)}" for each in beyond])


def _say_few(lines: list[str], colour: str | None = None) -> None:
    for line in lines[:_MOST_SHOWN]:
        say(line, colour=colour)
    if len(lines) > _MOST_SHOWN:
        say(f"and {len(lines) - _MOST_SHOWN:,} more, which --json lists", colour=colour)


def _say_doubts(history: History, kinds: set[Any]) -> None:
    for how, (mark, meaning) in _DOUBTS.items():
        if how in kinds:
            say(f"{mark} {meaning}")
    if unended := [span.seq for span in history.spans.values() if span.phase != "ended"]:
        listed = shorten(", ".join(map(str, unended)), 60)
        say(f"No end is known of record {listed}, so what it changed is not sealed.")
    if history.unpinned:
        say(
            f"{count_of(len(history.unpinned), 'path')} changed while no call was known to run: "
            "in the background, or by a person's hand. --unpinned includes such changes."
        )
