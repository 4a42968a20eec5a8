"""`gateseal check`."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from gateseal import strictjson
from gateseal.action import MAX_ACTION_BYTES, Action, parse_action
from gateseal.cli.options import EXIT_FOR_DECISION, HomeOption, JsonOption, PolicyOption
from gateseal.cli.output import say, say_json, warn
from gateseal.effects import Effect
from gateseal.errors import InputError, PolicyError
from gateseal.files import open_to_read, read_lines
from gateseal.gate import Caller
from gateseal.gate.judge import fault_ruling, policy_without_a_home, preview
from gateseal.home import Home
from gateseal.policy import Policy
from gateseal.policy.formats.agentcontract import action_from_context
from gateseal.policy.ruling import Reason, Ruling
from gateseal.text import shorten, visible

_MOST_SHOWN = 20
_WIDTH = 200


def _say_ruling(ruling: Ruling) -> None:
    """A ruling, for a person: the part of the command, its effect, and the rule."""
    say(ruling.decision, colour=ruling.decision)
    stopping: dict[Effect, list[Reason]] = {}
    for reason in ruling.reasons:
        if reason.decision != "allow":
            stopping.setdefault(reason.effect, []).append(reason)
    for effect, reasons in list(stopping.items())[:_MOST_SHOWN]:
        say()
        _say_field("part", effect.source)
        _say_field("effect", effect.describe())
        for reason in reasons:
            _say_field("rule", f"{reason.rule} ({reason.decision}): {reason.message}")
    if len(stopping) > _MOST_SHOWN:
        say(f"\n  and {len(stopping) - _MOST_SHOWN} more; --json lists them all")
    if not stopping:
        _say_harmless(ruling)


def _say_harmless(ruling: Ruling) -> None:
    rules = {reason.effect: reason.rule for reason in ruling.reasons}
    effects = ruling.effects[1:] or ruling.effects
    for effect in effects[:_MOST_SHOWN]:
        _say_field("effect", f"{effect.describe()}  ({rules.get(effect, 'default')})")
    if len(effects) > _MOST_SHOWN:
        say(f"  and {len(effects) - _MOST_SHOWN} more; --json lists them all")


def _say_field(name: str, value: str) -> None:
    if value:
        say(f"  {name:<7}{visible(shorten(value, _WIDTH))}")


app = typer.Typer()


@app.command()
def check(
    command: Annotated[
        str | None, typer.Argument(metavar="COMMAND", help="A shell command, in quotes.")
    ] = None,
    action: Annotated[
        str | None,
        typer.Option(metavar="JSON", help='{"tool", "input", "cwd"}, or an agentcontract action.'),
    ] = None,
    batch: Annotated[
        str | None, typer.Option(metavar="FILE", help="Actions as JSON Lines; - for stdin.")
    ] = None,
    cwd: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Judge as if run in this folder.")
    ] = None,
    policy: PolicyOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what an action would do, and how it would be decided.

    Nothing is run or recorded. Exits 0 for allow, 3 for deny and 4 for ask.
    """
    if sum(form is not None for form in (command, action, batch)) != 1:
        raise InputError(
            "Give one of a command, --action or --batch. For example: gateseal check 'git push -f'"
        )
    gate_home = Home(home)
    rules = policy_without_a_home(gate_home, policy).current()
    directory = os.path.abspath(cwd) if cwd else None
    if batch is not None:
        _check_batch(batch, gate_home, rules, directory)
        return
    text = action or strictjson.dumps({"tool": "Bash", "input": {"command": _text(command)}})
    ruling = preview(gate_home, rules, _read_action(text, "--action", directory), Caller())
    if as_json:
        say_json(_as_data(ruling))
    else:
        _say_ruling(ruling)
    raise typer.Exit(EXIT_FOR_DECISION[ruling.decision])


def _check_batch(source: str, home: Home, policy: Policy, cwd: str | None) -> None:
    caller = Caller()
    with ExitStack() as stack:
        if source != "-":
            stream = stack.enter_context(open_to_read(Path(source), "the batch"))
        elif sys.stdin is None:
            raise InputError("stdin is closed. Pipe the actions in, or give --batch a file.")
        else:
            stream = sys.stdin.buffer
        for number, line in read_lines(stream, "the batch", MAX_ACTION_BYTES):
            try:
                ruling = preview(home, policy, _read_action(line, "It", cwd), caller)
            except (InputError, PolicyError) as error:
                # Every line gets an answer, so that answers stay in step with their actions.
                warn(f"gateseal: line {number}: {error}")
                ruling = fault_ruling(str(error))
            say_json(_as_data(ruling))


def _text(command: str | None) -> str:
    if command is None:
        raise InputError("--action is empty. Give it a JSON object.")
    try:
        return os.fsencode(command).decode()
    except UnicodeDecodeError:
        raise InputError("The command is not valid UTF-8.") from None


def _read_action(text: str | bytes, what: str, cwd: str | None) -> Action:
    members = strictjson.loads(text, what)
    if isinstance(members, dict) and "tool_name" in members:
        return action_from_context(members, cwd or os.getcwd())
    return parse_action(members, cwd)


def _as_data(ruling: Ruling) -> dict[str, Any]:
    return {"decision": ruling.decision, "reasons": ruling.reasons, "effects": ruling.effects}
