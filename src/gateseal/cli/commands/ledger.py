"""`gateseal ledger`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateseal.cli import terminal
from gateseal.cli.documents import check_destination, refuse_urls
from gateseal.cli.options import HomeOption, JsonOption, command_line, parse_moment
from gateseal.cli.output import say, say_json
from gateseal.errors import InputError
from gateseal.files import describe_size
from gateseal.home import Home
from gateseal.ledger.spans import describe
from gateseal.text import count_of, visible

if TYPE_CHECKING:
    from gateseal.evidence.recovery import Rebuilt

app = typer.Typer()
ledger = typer.Typer(no_args_is_help=True, help="Back up, restore, repair or archive the ledger.")
app.add_typer(ledger, name="ledger")

YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask.")]

_WORKING_STATE = {
    "backup": "Limits or pinned tools could not be read, and are as they were in the backup.",
    "none": "Limits may start afresh, and each MCP tool may be pinned again when it is next seen.",
}


@ledger.command()
def backup(
    path: Annotated[Path, typer.Argument(metavar="PATH", callback=refuse_urls, help="A new file.")],
    yes: Annotated[bool, typer.Option("--yes", help="Replace the file if it exists.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Verify the ledger and copy it to one file, while agents go on working."""
    from gateseal.evidence.recovery import back_up

    gate_home = Home(home)
    _ = gate_home.store
    check_destination(path, gate_home, "PATH")
    if path.exists():
        if not path.is_file():
            raise InputError(f"{path} is not a regular file. Name one that is.")
        _confirm(f"Replace {path}?", yes)
    count = back_up(gate_home, path)
    if as_json:
        say_json({"path": path, "records": count})
        return
    say(f"Verified {count_of(count, 'record')}, and copied them to {path}.")
    say("It holds no keys. Keep one copy of the home's keys/, home.json and policy too.")


@ledger.command()
def restore(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", callback=refuse_urls, help="From `ledger backup`.")
    ],
    yes: YesOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rebuild the ledger from a backup and all that is left of it, and seal what was lost."""
    from gateseal.evidence.recovery import rebuild

    gate_home = Home(home)
    _ = gate_home.ledger
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give one that `gateseal ledger backup` wrote.")
    _confirm(f"Rebuild the ledger from {path}? That ends every grant and waiver.", yes)
    _tell(gate_home, rebuild(gate_home, path), as_json)


@ledger.command()
def repair(yes: YesOption = False, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Rebuild a damaged ledger from all that is left of it, and seal what was lost."""
    from gateseal.evidence.recovery import diagnose, rebuild

    gate_home = Home(home)
    _ = gate_home.ledger
    if (fault := diagnose(gate_home)) is None:
        if as_json:
            say_json({"repaired": False})
        else:
            say("The ledger is sound. Nothing was changed.")
        return
    if not as_json:
        say(f"The ledger is damaged: {fault.split('. ')[0].rstrip('.')}.")
    _confirm("Rebuild it from what is left? That ends every grant and waiver.", yes)
    _tell(gate_home, rebuild(gate_home), as_json)


@ledger.command()
def archive(
    before: Annotated[str, typer.Option(metavar="TIME", help="All before 2026-12-25, or 90d ago.")],
    out: Annotated[
        Path,
        typer.Option(metavar="PATH", callback=refuse_urls, help="A new file, such as 2026.gz."),
    ],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask at a terminal.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move old records to a compressed file, while agents go on working."""
    from gateseal.evidence import archiving

    gate_home, moment = Home(home), parse_moment(before, "--before")
    check_destination(out, gate_home)
    with gate_home.using_reserve():
        end = archiving.boundary(gate_home, moment)
        if end and not yes and terminal.is_interactive():
            typer.confirm(f"Move the records before record {end} to {out}?", abort=True, err=True)
        done = archiving.archive(gate_home, end, out) if end else archiving.Archived()
    if as_json:
        path = out if done.records else None
        say_json({"archived": done.records, "kept": done.kept, "seq": done.seq, "path": path})
    elif not done.records:
        say("No record that old can be archived, so no file was written.")
    else:
        size = describe_size(out.stat().st_size)
        say(f"Moved {count_of(done.records, 'record')} to {out} ({size}). It is their only copy.")
        say(f"Still in the store, since they are in use: {count_of(done.kept, 'older record')}.")
        say("To check the archive anywhere:")
        say(f"  {command_line(None, 'verify', str(out), '--key', gate_home.first_key.did)}")


def _confirm(question: str, yes: bool) -> None:
    if not yes:
        if not terminal.is_interactive():
            raise InputError(f"{question} Nothing was changed. To go ahead, add --yes.")
        typer.confirm(question, abort=True, err=True)


def _tell(home: Home, done: "Rebuilt", as_json: bool) -> None:
    from gateseal.approver.enrolment import enrolled_names

    gap, approvers = done.gap, list(enrolled_names(home).values())
    if as_json:
        say_json(
            {"repaired": True, "seq": gap.seq, "records": done.records, "lost": gap.records}
            | {"lost_details": gap.details, "open_ended": gap.open_ended, "tickets": done.tickets}
            | {"approvers": approvers, "working_state": done.working_state, "kept_in": done.kept_in}
            | {"unfit": done.unfit, "approvers_in_doubt": done.approvers_in_doubt}
            | {"left_to_missing_archives": done.left_to_missing_archives}
        )
        return
    say(f"The ledger works again, with {count_of(done.records, 'record')}.", colour="green")
    say(f"Record {gap.seq} seals the gap, which `verify` will always report: {gap.describe()}.")
    say(f"Every grant and waiver has ended. Still open: {count_of(done.tickets, 'ticket')}.")
    say(f"Approvers: {', '.join(approvers) or 'none. Enrol one with `gateseal approver add`'}.")
    for warning in _warnings(done):
        say(warning, colour="yellow")
    if note := _WORKING_STATE.get(done.working_state):
        say(note)
    if done.contradicts_checkpoint:
        say("Earlier checkpoints show the loss, so whoever holds one will refuse new ones.")
    say(f"The old files are in {done.kept_in}.")


def _warnings(done: "Rebuilt") -> Iterator[str]:
    if done.approvers_in_doubt:
        yield (
            "Check that list, since a change of approvers may have been lost. "
            "If it names someone who was removed, run `gateseal approver remove`."
        )
    if done.unfit:
        yield (
            f"The ledger's key signed {describe(done.unfit)} that had to be left out. "
            f"Of the first: {visible(done.first_misfit)}. Unless a lost record explains that, "
            "suspect tampering, and keep the old files."
        )
    if spans := done.left_to_missing_archives:
        yield (
            f"Left out, since they were archived: {describe(spans)}. That archive was not found. "
            "If you no longer have it, keep your backup and the old files, which hold them."
        )
