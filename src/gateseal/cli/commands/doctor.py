"""`gateseal doctor`."""

import os
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from gateseal.cli.options import EXIT_FAILED, HomeOption, JsonOption, PolicyOption
from gateseal.cli.output import say, say_json
from gateseal.home import Home
from gateseal.text import count_of

app = typer.Typer()

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@app.command()
def doctor(
    notify: Annotated[
        bool, typer.Option("--notify", help="Also send a trial notification to each destination.")
    ] = False,
    policy: PolicyOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the keys, policy, ledger and each host's hook, and say how much they protect."""
    from gateseal.hosts import Places
    from gateseal.hosts.doctor import diagnose
    from gateseal.operations.identities import check_identities

    places = Places.around(Path.cwd(), Path.home(), os.environ)
    found = diagnose(Home(home), policy, places, notify=notify)
    if any(finding.check == "custody" for finding in found.findings):  # the home is within reach
        keys = list(check_identities(Home(home)))
        is_ok = found.ok and all(finding.status == "ok" for finding in keys)
        found = replace(found, ok=is_ok, findings=found.findings + keys)
    if as_json:
        say_json(found)
    else:
        for finding in found.findings:
            message = finding.message.replace("\n", "\n" + " " * 20)
            say(f"{finding.status:9}{finding.check:11}{message}", colour=_COLOURS[finding.status])
            if finding.fix:
                say(f"{'':20}Fix: {finding.fix}")
        say(f"\nProtection level: {found.level}")
        for level in found.levels:
            say(f"  {level.name:11}{'yes' if level.holds else 'no':5}{level.note}")
        if problems := sum(finding.status == "problem" for finding in found.findings):
            say(f"\n{count_of(problems, 'problem')} to fix.", colour="red")
    if not found.ok:
        raise typer.Exit(EXIT_FAILED)
