"""Finds the command that was asked for, and turns faults into messages and exit codes."""

import io
import os
import sys
from collections.abc import Mapping
from typing import Annotated, Any, NoReturn

import typer

from gateseal.cli.completion import InstallCompletionOption, ShowCompletionOption
from gateseal.cli.help import Command, Group, Rows
from gateseal.cli.options import HomeOption
from gateseal.cli.output import say, warn
from gateseal.errors import GatesealError

# By task: each command and its line in `--help`.
_TASKS: Mapping[str, Rows] = {
    "Most people need only these": [
        ("demo", "Watch the whole loop, in a scratch folder."),
        ("install", "Put the gate in front of an agent, such as Claude Code."),
        ("run", "Launch an agent under the policy, to work unattended."),
        ("approve", "Read a held action, and sign for it."),
        ("changes", "List the files that an agent changed."),
        ("undo", "Put back what an action, a session or a cycle changed."),
        ("console", "Approve, read the ledger and edit the policy in a browser."),
        ("doctor", "Check that the gate is on, and how much it protects."),
    ],
    "Decide what may run": [
        ("check", "Show how a command would be decided, without running it."),
        ("policy", "Write a policy, validate it, and see what it does."),
        ("mcp", "Gate the tool calls that go to an MCP server."),
    ],
    "Answer held actions": [
        ("pending", "List the actions that wait for a person."),
        ("reject", "Turn down a held action."),
        ("waiver", "List and revoke answers that cover many actions."),
        ("approver", "Choose who may approve."),
    ],
    "See what happened": [
        ("log", "List the latest records."),
        ("show", "Print one record in full."),
        ("report", "Sum up a period, and what in it needs a look."),
        ("ingest", "Seal an agent's transcripts, and find calls that ran ungated."),
        ("erase", "Remove commands, paths and messages from records, for good."),
    ],
    "Prove it to others": [
        ("verify", "Check a ledger, an export or a receipt, offline."),
        ("export", "Write the ledger out, for anyone to verify."),
        ("checkpoint", "Sign the ledger's present state, to keep elsewhere."),
        ("prove", "Prove one record without disclosing the others."),
        ("witness", "Have another machine cosign checkpoints, or be that machine."),
        ("receipt", "Sign what a command did, or what a pull request held."),
        ("mcp-verifier", "Let a model verify evidence, through read-only MCP tools."),
    ],
    "Run the bundled agents": [
        ("remediate", "Turn CVE verdicts into Jira comments that a person signs."),
        ("technocore", "Answer commands in a Technocore room."),
    ],
    "Operate": [
        ("init", "Make the keys, a policy and an empty ledger."),
        ("uninstall", "Take the gate out of an agent's settings."),
        ("team", "Share one queue and one audit among many machines."),
        ("ledger", "Back up, restore, repair or archive the ledger."),
        ("key", "Show or rotate the keys that sign the ledger."),
        ("identity", "Keep the named keys that sign receipts."),
        ("health", "Print status codes for a monitor."),
        ("service", "Write a systemd or launchd unit."),
        ("serve", "Run or stop the service that keeps hooks fast."),
        ("hook", "Answer one hook event. `install` sets this up."),
    ],
}
COMMANDS = [name for rows in _TASKS.values() for name, _ in rows]


class _Root(Group):
    """Lists its commands from the table, and imports one only when it is asked for."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for rows in _TASKS.values():
            for name, summary in rows:
                self.add_command(Command(name, short_help=summary))

    def sections(self) -> Mapping[str, Rows]:
        return _TASKS

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.add_command(load_command(args[0]))
        return super().resolve_command(ctx, args)


def build() -> typer.Typer:
    app = typer.Typer(
        cls=_Root,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        epilog="`gateseal COMMAND --help` says more about a command.",
    )
    app.callback()(_main)
    return app


def load_command(name: str) -> Any:
    app = _import_group(name)
    _lay_out_help(app)
    return typer.main.get_group(app).commands[name]


def _import_group(command: str) -> typer.Typer:
    """Each import is spelled out, so that import-linter and mypy can see it."""
    match command:
        case "pending" | "approve" | "reject" | "waiver":
            from gateseal.cli.commands.approve import app
        case "approver":
            from gateseal.cli.commands.approver import app
        case "changes" | "undo":
            from gateseal.cli.commands.undo import app
        case "check":
            from gateseal.cli.commands.check import app
        case "checkpoint" | "prove":
            from gateseal.cli.commands.checkpoint import app
        case "console":
            from gateseal.cli.commands.console import app
        case "demo":
            from gateseal.cli.commands.demo import app
        case "doctor":
            from gateseal.cli.commands.doctor import app
        case "erase":
            from gateseal.cli.commands.erase import app
        case "export":
            from gateseal.cli.commands.export import app
        case "ledger":
            from gateseal.cli.commands.ledger import app
        case "health":
            from gateseal.cli.commands.health import app
        case "identity":
            from gateseal.cli.commands.identity import app
        case "ingest":
            from gateseal.cli.commands.ingest import app
        case "init":
            from gateseal.cli.commands.init import app
        case "install" | "uninstall":
            from gateseal.cli.commands.install import app
        case "key":
            from gateseal.cli.commands.key import app
        case "log" | "show":
            from gateseal.cli.commands.log import app
        case "mcp" | "mcp-verifier":
            from gateseal.cli.commands.mcp import app
        case "policy":
            from gateseal.cli.commands.policy import app
        case "receipt":
            from gateseal.cli.commands.receipt import app
        case "remediate":
            from gateseal.cli.commands.remediate import app
        case "report":
            from gateseal.cli.commands.report import app
        case "run":
            from gateseal.cli.commands.run import app
        case "serve" | "hook":
            from gateseal.cli.commands.serve import app
        case "service":
            from gateseal.cli.commands.service import app
        case "team":
            from gateseal.cli.commands.team import app
        case "technocore":
            from gateseal.cli.commands.technocore import app
        case "verify":
            from gateseal.cli.commands.verify import app
        case "witness":
            from gateseal.cli.commands.witness import app
        case _:
            raise KeyError(command)
    return app


def _lay_out_help(app: Any) -> None:
    for command in app.registered_commands:
        if not issubclass(command.cls or object, Command):
            command.cls = Command
    for group in app.registered_groups:
        group.cls = Group
        _lay_out_help(group.typer_instance)


def _say_version(wanted: bool, context: typer.Context) -> None:
    if wanted and not context.resilient_parsing:
        from importlib.metadata import version

        say(f"gateseal {version('gateseal')}")
        raise typer.Exit


def _main(
    home: HomeOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_say_version, help="Print the version.")
    ] = False,
    install_completion: InstallCompletionOption = False,
    show_completion: ShowCompletionOption = False,
) -> None:
    """Let an agent's harmless actions through, hold the risky ones, and seal every decision."""
    if home is not None:
        os.environ["GATESEAL_HOME"] = str(home)


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(build()(prog_name="gateseal", standalone_mode=False))
    except GatesealError as error:
        _fail(str(error), error.exit_code)
    except typer.TyperException as error:
        _fail_for_usage(error)
    except typer.Abort:
        _fail("The input ended before the question was answered.", 1)
    except UnicodeError:
        _fail("An argument or an answer is not valid UTF-8. Check the terminal's encoding.")
    except OSError as error:
        if _working_directory_is_gone():
            _fail("The working directory is gone. Change to one that exists.")
        _fail(f"{error.filename or 'The command failed'}: {error.strerror or error}.")


def _fail_for_usage(error: typer.TyperException) -> NoReturn:
    message = error.format_message()
    if message.startswith("Usage:"):  # a group was named with no command, and this is its help
        say(message)
        sys.exit(error.exit_code)
    context = getattr(error, "ctx", None)
    command = context.command_path if context else "gateseal"
    _fail(f"{message}\nSee `{command} --help`.", error.exit_code)


def _working_directory_is_gone() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False


def _fail(message: str, code: int = 2) -> NoReturn:
    warn(f"gateseal: {message}")
    sys.exit(code)
