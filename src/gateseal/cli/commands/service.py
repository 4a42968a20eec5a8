"""`gateseal service`."""

import sys
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gateseal.cli.documents import parse_note_keys
from gateseal.cli.options import HomeOption, JsonOption
from gateseal.cli.output import say_json
from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.ledger.notes import LOG, WITNESS, NoteKey

app = typer.Typer()
service = typer.Typer(no_args_is_help=True, help="Leave a job to systemd or launchd.")
app.add_typer(service, name="service")


class JobName(StrEnum):
    responder = "responder"
    serve = "serve"
    witness = "witness"


class Supervisor(StrEnum):
    systemd = "systemd"
    launchd = "launchd"


_NATIVE = Supervisor.launchd if sys.platform == "darwin" else Supervisor.systemd


@service.command()
def render(
    job: Annotated[JobName, typer.Argument(metavar="JOB", help="responder, serve or witness.")],
    format: Annotated[Supervisor, typer.Option(help="The supervisor that it is for.")] = _NATIVE,
    system: Annotated[
        bool, typer.Option("--system", help="For systemd's system manager, not your own.")
    ] = False,
    executable: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The `gateseal` to run. By default, this one."),
    ] = None,
    capability_policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="responder: who is answered. Required.")
    ] = None,
    identity: Annotated[
        str | None, typer.Option(metavar="NAME", help="responder: its identity.")
    ] = None,
    require_signatures: Annotated[
        bool,
        typer.Option("--require-signatures", help="responder: as for `technocore run`."),
    ] = False,
    log: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="witness: a ledger's key. Required; repeatable."),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="witness: its name.")
    ] = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="witness: where to listen.")
    ] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="witness: its port.")] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a systemd unit or a launchd plist, if the health check passes. It installs nothing."""
    from gateseal.agents.technocore.mailbox import DEFAULT_RESPONDER
    from gateseal.operations import units

    listening = {"--name": name, "--host": host, "--port": port}
    answering = {
        "--capability-policy": capability_policy,
        "--identity": identity,
        "--require-signatures": require_signatures,
    }
    _refuse_strays(answering, JobName.responder, job)
    _refuse_strays({"--log": log, **listening}, JobName.witness, job)
    _refuse_strays({"--system": system}, Supervisor.systemd, format)

    gate_home = Home(home)
    program = units.check_program(executable or Path(sys.executable).with_name("gateseal"))
    if job is JobName.responder:
        if capability_policy is None:
            raise InputError("A responder that runs unattended needs --capability-policy.")
        options = ["--require-signatures"] if require_signatures else []
        identity = identity or DEFAULT_RESPONDER
        work = units.responder_job(gate_home, program, identity, capability_policy, options)
    elif job is JobName.witness:
        if not (keys := parse_note_keys(log or [], LOG)):
            raise InputError("A witness needs --log, with a ledger's `key show --checkpoint`.")
        if name:
            NoteKey(name, WITNESS, keys[0].public)  # refuses a name that the witness would
        options = [f"{flag}={value}" for flag, value in listening.items() if value]
        work = units.witness_job(gate_home, program, log or [], options)
    else:
        work = units.serve_job(gate_home, program)

    if format is Supervisor.systemd:
        text = units.systemd_unit(work, system=system)
    else:
        text = units.launchd_plist(work, logs=gate_home.path)
    if as_json:
        say_json({"job": job, "format": format, "text": text})
    else:
        sys.stdout.write(text)


def _refuse_strays(options: Mapping[str, object], owner: str, chosen: str) -> None:
    for flag, value in options.items():
        if value and owner != chosen:
            raise InputError(f"{flag} applies only to {owner}. Leave it out.")
