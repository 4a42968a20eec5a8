"""`gateseal policy`: writing a policy, and seeing what it does."""

import json
import os
import shlex
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from gateseal.cli.help import Command
from gateseal.cli.options import (
    AlwaysJsonOption,
    HomeOption,
    JsonOption,
    PolicyOption,
    parse_moment,
)
from gateseal.cli.output import say, say_json, say_table, warn
from gateseal.effects import Surroundings, find_project
from gateseal.errors import GatesealError, InputError, PolicyError
from gateseal.evidence import policy_history as history
from gateseal.files import write_atomically
from gateseal.gate import Caller
from gateseal.gate.judge import policy_without_a_home, surroundings_for
from gateseal.home import Home
from gateseal.policy import STARTER, Policy, project_policy
from gateseal.policy.authoring.exceptions import toml
from gateseal.policy.formats import agentcontract
from gateseal.policy.loader import PROJECT_FILE, Loader, load_function
from gateseal.policy.model import SETTINGS_ORIGINS, Rule
from gateseal.policy.syntax.problems import nearest, quoted
from gateseal.text import count_of, shorten

app = typer.Typer()
commands = typer.Typer(no_args_is_help=True, help="Write a policy, and see what it does.")
app.add_typer(commands, name="policy")

FileArgument = Annotated[
    str | None,
    typer.Argument(metavar="[FILE]", help="One policy file or preset, by itself."),
]

_PROJECT_STARTER = """\
# This project's own rules. They add to each user's policy, and can only ask or deny.

version = 1

[rules.migrations]
decision = "ask"
reason = "A migration that has been applied should not change."
when = { effect = ["write", "delete"], path = "migrations/**" }
"""


@commands.command()
def init(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]",
            help="Where to write; - for stdout. By default, the home's policy. "
            "With --contract it may be just the agent's name.",
        ),
    ] = None,
    as_contract: Annotated[
        bool, typer.Option("--contract", help="Write an agentcontract file.")
    ] = False,
    hermes: Annotated[
        bool, typer.Option("--hermes", help="Put the contract in ~/.hermes/contracts.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is there.")] = False,
    home: HomeOption = None,
) -> None:
    """Write a commented policy to start from."""
    if as_contract or hermes:
        path, text = _contract_starter(name or "my-agent", hermes)
    else:
        path = Path(os.path.expanduser(name)) if name else Home(home).policy_file
        text = _PROJECT_STARTER if path.name == PROJECT_FILE else STARTER
        if path.suffix in agentcontract.ENDINGS:
            text = json.dumps({"version": 1, "extends": "coding", "rules": {}}, indent=2) + "\n"
    if name == "-":
        say(text.rstrip())
        return
    is_untouched = (
        path.is_file() and path.stat().st_size == len(text) and path.read_bytes() == text.encode()
    )
    if os.path.lexists(path) and not (force or is_untouched):
        raise InputError(f"{path} is already there. Name another file, or replace it with --force.")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, text.encode(), 0o644 if name or as_contract else 0o600)
    say(f"Wrote {path}. Edit it, then run: gateseal policy validate {shlex.quote(str(path))}")


def _contract_starter(name: str, hermes: bool) -> tuple[Path, str]:
    path = Path(os.path.expanduser(name))
    if path.name in ("", ".."):
        raise InputError("That is a folder. Give the agent's name, or the file to write.")
    if path.suffix not in agentcontract.ENDINGS:
        path = path.with_name(f"{path.name}.json")
    agent_id = "my-agent" if name == "-" else path.stem
    if len(agent_id) > 100 or (hermes and len(path.parts) > 1):
        raise InputError("Give the agent a name of up to 100 characters, with no folder.")
    folder = Path.home() / ".hermes" / "contracts" if hermes else Path()
    return folder / path, agentcontract.starter_text(agent_id)


@commands.command()
def validate(
    file: FileArgument = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    policy: PolicyOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find errors and contradictions, and run the rules' examples. Exits 2 if any is wrong.

    With no FILE, it checks what is in force here: the policy, and the project's gateseal.toml.
    """
    from gateseal.policy.authoring.review import review

    gate_home, caller = Home(home), Caller()
    project = _this_project() or os.path.join(caller.user_home, "project")
    files = [_one_of(file, policy) or str(gate_home.policy_file)]
    if not file and os.path.lexists(own := os.path.join(project, PROJECT_FILE)):
        files.append(own)

    def surroundings(loaded: Policy) -> Surroundings:
        root = os.path.dirname(loaded.name) if loaded.format == "project" else project
        return surroundings_for(gate_home, loaded, caller, root)

    reviews = [review(_load_function(each), surroundings) for each in files]
    problems = [problem for each in reviews for problem in each.problems]
    ok = not problems if strict else all(each.ok for each in reviews)
    if as_json:
        say_json(
            {"ok": ok, "problems": problems, "examples": sum(each.examples for each in reviews)}
        )
    else:
        for problem in problems:
            warn(str(problem))
        for each in reviews:
            if each.policy and each.ok and not (strict and each.problems):
                rules, examples = len(each.policy.written_rules), each.examples
                counts = f"{count_of(rules, 'rule')}, {count_of(examples, 'example')} run"
                say(f"{each.policy.name} is valid: {counts}.")
    raise typer.Exit(0 if ok else GatesealError.exit_code)


def _one_of(file: str | None, policy: str | None) -> str | None:
    if file and policy:
        raise InputError(
            "Give FILE for that file by itself, or --policy for it together with this "
            "project's gateseal.toml, but not both."
        )
    return file or policy


def _load_function(file: str) -> Callable[[Loader], Policy]:
    if os.path.basename(file) == PROJECT_FILE:
        return lambda loader: loader.project_file(os.path.abspath(file))
    return load_function(file)


@commands.command()
def schema(
    of_contract: Annotated[
        bool, typer.Option("--contract", help="The schema of an agentcontract file.")
    ] = False,
    as_json: AlwaysJsonOption = False,
) -> None:
    """Print the JSON Schema (2020-12) of a policy file, for editors and CI."""
    from gateseal.policy.authoring.json_schema import contract_schema, policy_schema

    print(json.dumps(contract_schema() if of_contract else policy_schema(), indent=2))


@commands.command()
def show(
    file: FileArgument = None,
    only: Annotated[
        str | None, typer.Option("--rule", metavar="NAME", help="Just this rule.")
    ] = None,
    policy: PolicyOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the rules in force here, merged, and where each came from."""
    chosen = _one_of(file, policy)
    base = (
        _load_function(chosen)(Loader())
        if chosen
        else policy_without_a_home(Home(home), None).current()
    )
    own = None if file else project_policy(_this_project())
    rules = [*base.rules, *(own.rules if own else ())]
    if only is not None:
        names = [rule.name for rule in rules]
        if only not in names:
            raise InputError(f"There is no rule {quoted(only)}. {nearest(only, names)}")
        rules = [rules[names.index(only)]]
    if as_json:
        described = [
            {
                "name": rule.name,
                **rule.as_table(),
                "origins": rule.origins,
                "protected": rule.protected,
            }
            for rule in rules
        ]
        say_json(
            {"name": base.name, "hash": base.hash, **json.loads(base.text), "rules": described}
        )
        return
    if only is None:
        say(f"# {base.name}\n# hash {base.hash}\ndefault = {toml(base.default)}")
        for name, table in msgspec.to_builtins(base.settings.without_secrets()).items():
            given = {key: value for key, value in table.items() if value is not None}
            say(f"{name} = {toml(given)}")
    for rule in rules:
        if only or rule.origins != SETTINGS_ORIGINS:
            _say_rule(rule)


def _say_rule(rule: Rule) -> None:
    origin = ", changed by ".join(rule.origins) + " (holds under every policy)" * rule.protected
    name = toml(rule.name) if {".", ":"} & set(rule.name) else rule.name
    say(f"\n[rules.{name}]  # from {origin}", colour=rule.decision)
    for member, value in rule.as_table().items():
        if member not in ("when", "unless"):
            say(f"{member} = {toml(value)}")
            continue
        say(f"{member} = [")
        for clause in getattr(rule, member):
            note = "" if clause.origin == rule.origins[0] else f"  # from {clause.origin}"
            table = {key: each if len(each) > 1 else each[0] for key, each in clause.table.items()}
            say(f"    {toml(table, indent=4)},{note}")
        say("]")


class _Replay(Command):
    """Its --transcripts takes a value or none, and makes NEW optional. Typer can say neither."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [
            "--transcripts=" if word == "--transcripts" and following.startswith("-") else word
            for word, following in pairwise([*args, "-"])
        ]
        [new] = (each for each in self.params if each.name == "new")
        new.required = not any(word.partition("=")[0] == "--transcripts" for word in words)
        return super().parse_args(ctx, words)


@commands.command(cls=_Replay)
def replay(
    new: Annotated[
        str, typer.Argument(metavar="NEW", help="The policy to try. Optional with --transcripts.")
    ],
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="From 2026-12-25T09:00, or 2h or 7d ago.")
    ] = None,
    transcripts: Annotated[
        str | None,
        typer.Option(metavar="[PATH]", help="Judge your agents' own history, not the ledger."),
    ] = None,
    policy: PolicyOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the recorded actions that a new policy would decide differently. It changes nothing.

    With --transcripts it needs no home, and says what would have been stopped, and how often.
    """
    gate_home = Home(home)
    start = None if since is None else parse_moment(since, "--since")
    if transcripts is not None:
        from gateseal.cli.forecast import replay_transcripts

        tried = policy_without_a_home(gate_home, _one_of(new, policy)).current()
        path = Path(transcripts).expanduser() if transcripts else None
        replay_transcripts(gate_home, tried, path, start, as_json)
        return
    tried, own, saved = _load_function(new)(Loader()), None, None
    try:
        saved = policy_without_a_home(gate_home, policy).current()
    except PolicyError:
        if policy or tried.format == "project":
            raise
        warn("The saved policy is broken, so this compares with what was decided at the time.")
    if saved and tried.format == "project":
        tried, own = saved, tried
    caller = Caller()
    run = history.Replay(
        gate_home,
        saved,
        tried,
        lambda each, project: surroundings_for(gate_home, each, caller, project),
        start,
        own,
    )
    changes = list(run)
    if as_json:
        extra = {name: value for name in ("waived", "resting") if (value := getattr(run, name))}
        say_json({"changes": changes, "replayed": run.replayed, "skipped": run.skipped} | extra)
        return
    if changes:
        rows = (
            (
                each.seq,
                f"{each.before} -> {each.after}{'?' * each.approximate}",
                ", ".join(each.rules),
                shorten(each.tool, 40),
                shorten(each.summary, 70),
            )
            for each in changes
        )
        say_table(("SEQ", "CHANGE", "RULE", "TOOL", "ACTION"), rows)
        say()
    say(f"{len(changes):,} of {count_of(run.replayed, 'recorded action')} would change.")
    if run.waived:
        say(f"{run.waived:,} would pass only by a waiver that was in force at the time.")
    if any(each.approximate for each in changes):
        say("? Part of the input was masked or kept only as a hash, and was judged in that form.")
    if run.skipped:
        say(f"{run.skipped:,} more could not be replayed: erased, or not understood at the time.")
    if run.resting:
        say(str(run.resting))


@commands.command()
def suggest(
    at_least: Annotated[
        int, typer.Option("--min", metavar="N", min=1, help="The fewest approvals that count.")
    ] = 2,
    policy: PolicyOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the narrowest exceptions for what people keep approving. It changes nothing."""
    gate_home = Home(home)
    current = policy_without_a_home(gate_home, policy).current()
    if current.format != "gateseal":
        raise InputError(
            f"This {current.format} file cannot hold exceptions. Use a policy that extends it: "
            f"extends = {toml(current.name)}"
        )
    surroundings = partial(surroundings_for, gate_home, current, Caller())
    suggestions = history.suggest(gate_home.store, current, surroundings, at_least)
    if as_json:
        say_json(suggestions)
        return
    if not suggestions:
        times = count_of(at_least, "time")
        say(f"# Nothing that is still asked about was approved {times} and never rejected.")
        return
    from gateseal.cli.forecast import say_where_exceptions_go

    say_where_exceptions_go(current, "\n".join(each.toml for each in suggestions))
    for each in suggestions:
        records = shorten(", ".join(map(str, each.records)), 60)
        say(f"\n# Approved {count_of(each.approvals, 'time')} (records {records}).")
        say(each.toml.rstrip())


def _this_project() -> str | None:
    return find_project(os.getcwd(), Caller().user_home)
