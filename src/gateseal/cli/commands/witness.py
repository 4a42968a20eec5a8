"""`gateseal witness`."""

import contextlib
import sys
from typing import Annotated

import typer

from gateseal.cli.documents import OutOption, parse_note_keys, write_checkpoint
from gateseal.cli.options import EXIT_FAILED, HomeOption, JsonOption, PolicyOption
from gateseal.cli.output import say, say_json, warn
from gateseal.clock import format_time
from gateseal.errors import InputError
from gateseal.evidence.witness import Anchoring, anchoring_status
from gateseal.home import Home
from gateseal.ledger.checkpoints import origin_of
from gateseal.ledger.notes import LOG
from gateseal.policy import PolicySource
from gateseal.policy.settings import AnchorSettings
from gateseal.text import count_of, visible

app = typer.Typer()
witness = typer.Typer(no_args_is_help=True, help="Keep checkpoints elsewhere, or be that place.")
app.add_typer(witness, name="witness")


@witness.command()
def serve(
    log: Annotated[
        list[str],
        typer.Option(
            metavar="KEY",
            help="A ledger's `key show --checkpoint`, or a file of such keys. Repeatable.",
        ),
    ],
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Its name, such as witness.example.com."),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="0 picks a free one.")
    ] = 7380,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cosign other machines' checkpoints, for as long as their ledgers only grow."""
    from gateseal.evidence.witness.server import Cosigner, WitnessServer

    logs = parse_note_keys(log, LOG)
    cosigner = Cosigner(Home(home).path / "witness", logs, name)
    try:
        server = WitnessServer(cosigner, host, port, warn)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --host or --port."
        ) from None
    if as_json:
        say_json({"url": server.url, "key": str(cosigner.key)})
    else:
        say(f"Witnessing {count_of(len(logs), 'ledger')}. Add this to each gate's policy:\n")
        say(f'[[anchor.witnesses]]\nurl = "{server.url}"\nkey = "{cosigner.key}"')
        sys.stdout.flush()
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


@witness.command()
def push(policy: PolicyOption = None, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Send a checkpoint now to the witnesses and the folder that the policy names."""
    from gateseal.evidence.witness.delivery import deliver

    gate_home = Home(home)
    settings = _settings(gate_home, policy)
    if not (settings.witnesses or settings.folder):
        raise InputError("The policy names no witness or folder. Add an [anchor] table to it.")
    _report(deliver(gate_home, settings), as_json)


@witness.command()
def status(
    policy: PolicyOption = None, home: HomeOption = None, as_json: JsonOption = False
) -> None:
    """Say how far the ledger is anchored, and how the last deliveries went. It stays offline."""
    gate_home = Home(home)
    _report(anchoring_status(gate_home, _settings(gate_home, policy)), as_json)


@witness.command()
def fetch(
    url: Annotated[str, typer.Argument(metavar="URL", help="The witness's address.")],
    origin: Annotated[
        str | None,
        typer.Option(metavar="gateseal/ID", help="The ledger. By default, this home's."),
    ] = None,
    out: OutOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Get a witness's latest checkpoint of a ledger, for `verify --checkpoint`."""
    from gateseal.evidence.witness.client import DestinationFailed, fetch_checkpoint

    gate_home = Home(home)
    try:
        note = fetch_checkpoint(url, origin or origin_of(gate_home.ledger))
    except DestinationFailed as error:
        raise InputError(f"Nothing came from the witness: {error}. Check its address.") from None
    write_checkpoint(note, as_json, out, gate_home)


def _settings(home: Home, policy: str | None) -> AnchorSettings:
    _ = home.store  # so that a missing home is reported as that
    return PolicySource(policy or home.policy_file).current().settings.anchor


def _report(anchoring: Anchoring, as_json: bool) -> None:
    if as_json:
        say_json(anchoring)
    else:
        say(f"Anchored: {anchoring.anchored:,} of {count_of(anchoring.records, 'record')}.")
        if not anchoring.destinations:
            say("The policy names no witness or folder. To change that, add an [anchor] table.")
        for each in anchoring.destinations:
            held = "nothing yet"
            if each.delivered is not None:
                held = f"{count_of(each.records, 'record')}, at {format_time(each.delivered)}"
            say(visible(f"  {each.kind} {each.name}: {held}"))
            if each.problem:
                word, colour = ("CONFLICT", "red") if each.conflict else ("Failed", "yellow")
                say(visible(f"    {word}: {each.problem.rstrip('.')}."), colour=colour)
    raise typer.Exit(EXIT_FAILED if any(each.problem for each in anchoring.destinations) else 0)
