"""`gateseal report`."""

import io
import shlex
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Literal

import typer

from gateseal.cli.documents import OutOption, check_destination, json_line, write_out
from gateseal.cli.fleet import AllOption, KeysOption, chosen_members
from gateseal.cli.options import HomeOption, JsonOption, parse_moment
from gateseal.cli.output import warn
from gateseal.cli.reports import fleet_report, say_report
from gateseal.errors import InputError
from gateseal.evidence.report.as_csv import Table
from gateseal.evidence.report.build import compile_report, signed_report
from gateseal.evidence.report.model import Period
from gateseal.home import Home
from gateseal.policy import Policy, PolicySource

app = typer.Typer()


@app.command()
def report(
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="From 2026-12-25T09:00, or 2h or 7d ago.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Before this time.")] = None,
    format: Annotated[
        Literal["text", "json", "csv", "in-toto"],
        typer.Option(help="in-toto is a statement signed with the gate's key."),
    ] = "text",
    out: OutOption = None,
    everyone: AllOption = False,
    key: KeysOption = None,
    policy: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The policy that says where checkpoints go."),
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Verify the ledger, and sum up a period: decisions, approvals, and what needs a look."""
    if as_json and format == "csv":
        raise InputError("Give either --json or --format csv.")
    if everyone and format == "in-toto":
        raise InputError("Only a gate can sign its own report, so in-toto cannot go with --all.")
    if as_json and format == "text":
        format = "json"
    period, gate_home = _period(since, until), Home(home)
    first_key = gate_home.first_key
    check_destination(out, gate_home)
    if members := chosen_members(gate_home, everyone, key):
        # Nothing is shown until every ledger has verified, and only one report is in memory.
        with TemporaryFile() as spool:
            spool.writelines(fleet_report(members, period, format))
            spool.seek(0)
            write_out(spool, out, gate_home)
    else:
        current = PolicySource(policy or gate_home.policy_file).current()
        _write_own(gate_home, current, period, format, out)
    if out is not None:
        warn(f"Wrote the report to {out}.")
        if format == "in-toto":
            warn(f"  To check it: gateseal verify {shlex.quote(str(out))} --key {first_key.did}")


def _write_own(home: Home, policy: Policy, period: Period, format: str, out: Path | None) -> None:
    if format == "in-toto":
        write_out([json_line(signed_report(home, policy, period))], out, home)
    elif format == "json":
        write_out([json_line(compile_report(home, policy, period))], out, home)
    elif format == "csv":
        with TemporaryFile() as spool:
            table = Table(spool)
            write_out(table.lines(compile_report(home, policy, period, table.add)), out, home)
    elif out is None:
        say_report(compile_report(home, policy, period))
    else:
        with redirect_stdout(io.StringIO()) as text:
            say_report(compile_report(home, policy, period))
        write_out([text.getvalue().encode()], out, home)


def _period(since: str | None, until: str | None) -> Period:
    start = None if since is None else parse_moment(since, "--since")
    end = None if until is None else parse_moment(until, "--until")
    if start is not None and end is not None and start >= end:
        raise InputError("The period is empty. Give a --since that is before --until.")
    return Period(start, end)
