"""`gateseal run`."""

import os
import re
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateseal.cli.options import (
    EXIT_FAILED,
    EXIT_FOR_DECISION,
    HomeOption,
    JsonOption,
    PolicyOption,
    command_line,
)
from gateseal.cli.output import say, say_json, warn
from gateseal.errors import InputError
from gateseal.gate import is_isolated, open_gate
from gateseal.home import Home
from gateseal.policy import Ruling
from gateseal.text import shorten, visible

if TYPE_CHECKING:
    from gateseal.sandbox.launch import Cycle
    from gateseal.sandbox.request import Request

app = typer.Typer()

_SPAN = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([smh]?)", re.ASCII)
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_MOST_REASONS = 10
_ACCESS = {"write": "writable", "read": "read-only", "hide": "hidden"}


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- ENGINE", help="The engine, and its own arguments."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Decide, but neither launch nor record.")
    ] = False,
    isolate: Annotated[
        bool, typer.Option("--isolate", help="Have the kernel enforce the policy's paths (Linux).")
    ] = False,
    prompt_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Seal this file's hash as the prompt's.")
    ] = None,
    track: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Seal a state file's hash before and after. Repeatable."),
    ] = None,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help="End the engine's process group after 90, 30m or 2h."),
    ] = None,
    fail_on_held: Annotated[
        bool, typer.Option("--fail-on-held", help="Exit 4 if a held call is unanswered at the end.")
    ] = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", help="Add nothing to stderr unless it is not launched.")
    ] = False,
    policy: PolicyOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Launch an agent engine if the policy admits its mode, and seal the cycle.

    Exits 0 if the engine succeeds, 1 if it fails, 3 if it is refused and 4 if it is held.
    """
    from gateseal.sandbox.launch import Launcher
    from gateseal.sandbox.request import Request

    if not (command and command[0]):
        raise InputError(
            "Name the engine after --. For example: "
            "gateseal run -- claude -p 'fix the tests' --permission-mode acceptEdits"
        )
    if as_json and not dry_run:
        raise InputError("--json needs --dry-run, since a real run's output is the engine's own.")
    if fail_on_held and is_isolated():
        raise InputError("This is already an isolated run. Give --fail-on-held to the outer one.")
    request = Request(
        argv=tuple(command),
        prompt_file=prompt_file,
        tracked=tuple(dict.fromkeys(map(_tracked_file, track or ()))),
        isolated=isolate,
        timeout=None if timeout is None else _seconds(timeout),
    )
    if dry_run:
        raise typer.Exit(_dry_run(request, Home(home), policy, as_json))

    def tell(text: str) -> None:
        if not quiet:
            warn(visible(f"gateseal: {text}"))

    _fill_closed_streams()
    cycle = Launcher(request, open_gate(home, policy, create=True), tell).run()
    if cycle.ending is None:
        _warn_of_refusal(cycle, home)
        raise typer.Exit(EXIT_FOR_DECISION[cycle.answer.decision])
    tell(f"sealed as records {cycle.answer.seq} and {cycle.finished} ({cycle.outcome}).")
    if cycle.summary and not quiet:
        lines = cycle.summary.lines(
            lambda ticket: _approval_of(ticket, home),
            lambda name: command_line(home, name, "--cycle", str(cycle.answer.seq)),
        )
        for label, line in lines:
            warn(visible(f"  {label:<9}{line}"))
        if cycle.summary.held:
            from gateseal.cli.approver_keys import warn_if_nobody_can_approve

            warn_if_nobody_can_approve(Home(home))
    if cycle.ending.stopped_by == signal.SIGINT:
        _end_as_interrupted()
    if fail_on_held and cycle.summary and cycle.summary.held:
        raise typer.Exit(EXIT_FOR_DECISION["ask"])
    raise typer.Exit(0 if cycle.succeeded else EXIT_FAILED)


def _dry_run(request: "Request", home: Home, chosen: str | None, as_json: bool) -> int:
    from gateseal.sandbox.launch import rehearse

    action = request.action()
    ruling, mounts = rehearse(request, action, home, chosen)
    paths = {str(path): _ACCESS.get(access, access) for path, access in mounts.items()}
    launch = {name: action.input.get(name) for name in ("command", "program", "mode", "prompt")}
    if as_json:
        judged = {"decision": ruling.decision, "reasons": ruling.reasons, "effects": ruling.effects}
        say_json(judged | launch | ({"sandbox": paths} if paths else {}))
    else:
        say(ruling.decision, colour=ruling.decision)
        say(visible(f"  command    {launch['command']}"))
        say(visible(f"  program    {launch['program'] or '(not installed)'}"))
        say(visible(f"  mode       {launch['mode'] or '(none)'}"))
        for line in _reasons(ruling):
            say(f"  because    {line}")
        for path, access in paths.items():
            say(visible(f"  {access:<11}{path}"))
    return EXIT_FOR_DECISION[ruling.decision]


def _warn_of_refusal(cycle: "Cycle", home: Path | None) -> None:
    answer = cycle.answer
    word = "HELD" if answer.ticket else "REFUSED"
    for line in _reasons(answer.ruling) or [visible(answer.message)]:
        warn(f"gateseal: {word}: {line}")
    warn(f"gateseal: nothing was launched; sealed as record {answer.seq}.")
    if answer.ticket:
        warn(f"gateseal: run `{_approval_of(answer.ticket, home)}`, and then this again.")


def _approval_of(ticket: str, home: Path | None) -> str:
    return command_line(home, "approve", ticket)


def _reasons(ruling: Ruling) -> list[str]:
    """One line for each thing that is wrong."""
    lines: dict[tuple[str, str], str] = {}
    reasons = () if ruling.decision == "allow" else ruling.deciding_reasons
    # What the policy denies by name needs no second reason, least of all advice to admit it.
    for reason in sorted(reasons, key=lambda reason: "deny" not in reason.rule):
        effect = reason.effect
        subject = effect.note or effect.path or effect.program or ""
        topic = (reason.rule, subject)
        if reason.rule.startswith("launch.permission_modes"):
            subject, topic = f'mode "{effect.mode}"', ("mode", "")
        elif reason.rule.endswith("_flags"):
            subject = effect.source if "deny" in reason.rule else subject
            topic = ("flag", effect.source)
        about = f"{shorten(subject, 300)}: " if subject else ""
        lines.setdefault(topic, visible(f"{about}{reason.message} (rule {reason.rule})"))
    return list(lines.values())[:_MOST_REASONS]


def _seconds(text: str) -> float:
    match = _SPAN.fullmatch(text)
    if match is None or not float(match[1]):
        raise InputError(
            f'--timeout cannot be "{shorten(text, 40)}". Give seconds (90), or 30m or 2h.'
        )
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def _tracked_file(path: Path) -> Path:
    if os.path.isdir(path):
        raise InputError(f"--track takes a file, and {path} is a folder. Name the files in it.")
    return Path(os.path.abspath(path))


def _fill_closed_streams() -> None:
    """Under `<&-`, one of the gate's own files would get that number, and be the engine's."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _end_as_interrupted() -> None:
    """After Ctrl-C, a shell leaves its loop only if the command itself died of that signal."""
    from gateseal.sandbox.process import in_foreground

    if any(map(in_foreground, (0, 1, 2))):
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
