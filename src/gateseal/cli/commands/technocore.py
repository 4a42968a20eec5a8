"""`gateseal technocore`. Each command prints JSON events, one a line."""

import signal
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateseal.agents.technocore.mailbox import CONTROLLER, DEFAULT_RESPONDER, Mailbox
from gateseal.agents.technocore.protocol import PUBLIC_SERVER
from gateseal.agents.technocore.waits import Waiter
from gateseal.cli.options import AlwaysJsonOption, HomeOption, PolicyOption
from gateseal.cli.output import say_json, warn
from gateseal.errors import InputError
from gateseal.evidence.receipts.identities import create_identity, load_identity, public_identity
from gateseal.gate import Gatekeeper
from gateseal.home import Home
from gateseal.policy import PolicySource

if TYPE_CHECKING:
    from gateseal.agents.technocore.station import Station

app = typer.Typer()
technocore = typer.Typer(
    no_args_is_help=True, help="Answer five exact commands in a Technocore room, through the gate."
)
controller = typer.Typer(no_args_is_help=True, help="A second identity, to send commands from.")
app.add_typer(technocore, name="technocore")
technocore.add_typer(controller, name="controller")

IdentityOption = Annotated[
    str, typer.Option("--identity", metavar="NAME", help="The responder's identity.")
]


class StartAt(StrEnum):
    latest = "latest"
    saved = "saved"
    zero = "zero"


@technocore.command()
def provision(
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The name that it announces itself by.")
    ] = "Gateseal",
    base_url: Annotated[
        str, typer.Option(metavar="URL", help="The Technocore server.")
    ] = PUBLIC_SERVER,
    room: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The room to answer in. By default, a new unlisted one."),
    ] = None,
    identity: IdentityOption = DEFAULT_RESPONDER,
    policy: PolicyOption = None,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Make an identity and its mailbox, and post one signed marker there."""
    from gateseal.agents.technocore import setup

    setup.provision(_keeper(home, policy), identity, name, base_url, room, Waiter(_emit))


@technocore.command("take-over")
def take_over(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Technocore Safe Agent's folder.")
    ],
    seed_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Its key's seed in hex, where there is no Keychain."),
    ] = None,
    identity: IdentityOption = DEFAULT_RESPONDER,
    policy: PolicyOption = None,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Go on with the identity, mailbox and cursor of a Technocore Safe Agent."""
    from gateseal.agents.technocore import takeover

    takeover.take_over(_keeper(home, policy), identity, folder, seed_file, _emit)


@technocore.command()
def recover(
    retry: Annotated[
        bool, typer.Option("--retry", help="Send the marker once more, if it is not there.")
    ] = False,
    give_up: Annotated[
        bool, typer.Option("--give-up", help="Leave it unknown, so as to provision afresh.")
    ] = False,
    identity: IdentityOption = DEFAULT_RESPONDER,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Finish a provisioning whose write may or may not have landed."""
    from gateseal.agents.technocore import setup

    if retry and give_up:
        raise InputError("Give --retry or --give-up, not both.")
    station = _station(home, None, identity, Waiter(_emit))
    setup.recover(station, retry=retry, give_up=give_up)


@technocore.command()
def run(
    send: Annotated[
        bool, typer.Option("--send", help="Send the replies. Otherwise, only report them.")
    ] = False,
    allow_did: Annotated[
        list[str] | None, typer.Option(metavar="DID", help="Answer this sender. Repeatable.")
    ] = None,
    allow_any_signed: Annotated[
        bool, typer.Option("--allow-any-signed", help="Answer anyone who has a key.")
    ] = False,
    capability_policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Each sender's commands, repositories and quota."),
    ] = None,
    start_at: Annotated[
        StartAt, typer.Option(help="Where the first live run starts. Later ones resume.")
    ] = StartAt.latest,
    once: Annotated[bool, typer.Option("--once", help="Deal with what is there, and end.")] = False,
    require_signatures: Annotated[
        bool,
        typer.Option("--require-signatures", help="Never take the server's word for a sender."),
    ] = False,
    identity: IdentityOption = DEFAULT_RESPONDER,
    policy: PolicyOption = None,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Read the mailbox, and answer the senders that you allow. A dry run, unless --send."""
    from gateseal.agents.technocore import access
    from gateseal.agents.technocore.responder import Responder

    choices = sum(map(bool, (allow_did, allow_any_signed, capability_policy)))
    if choices > 1 or (send and not choices):
        raise InputError(
            "Say who is answered with exactly one of --allow-did, --allow-any-signed "
            "and --capability-policy."
        )
    waiter = Waiter(_emit, endless=not once)
    station = _station(home, policy, identity, waiter)
    base, names = _base_policy(home, policy), station.mailbox.names
    if capability_policy:
        senders = access.capability_file(base, capability_policy.absolute(), names)
    else:
        senders = access.allowlist(base, allow_did, names) if allow_did else access.any_signed(base)
    waiter.catch_signals()
    with station.sending() if send else nullcontext() as outbox:
        responder = Responder(station, senders, outbox, require_signatures=require_signatures)
        responder.run(start_at.value)
    raise typer.Exit(130 if waiter.signal == signal.SIGINT else 0)


@technocore.command("recover-delivery")
def recover_delivery(
    apply: Annotated[
        bool, typer.Option("--apply", help="Record a reply that is found, and move the cursor.")
    ] = False,
    confirm_retry: Annotated[
        bool,
        typer.Option("--confirm-retry", help="With --apply: send a reply that is proved absent."),
    ] = False,
    give_up: Annotated[
        bool, typer.Option("--give-up", help="With --apply: go on without a reply not found.")
    ] = False,
    identity: IdentityOption = DEFAULT_RESPONDER,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Look in the room for a reply that may or may not have been sent."""
    from gateseal.agents.technocore import delivery

    if (confirm_retry or give_up) and not (apply and confirm_retry != give_up):
        raise InputError("Give --apply with --confirm-retry, or --apply with --give-up.")
    consent: delivery.Consent = "apply" if apply else "look"
    if confirm_retry or give_up:
        consent = "retry" if confirm_retry else "give up"
    delivery.recover_delivery(_station(home, None, identity, Waiter(_emit)), consent)


@technocore.command()
def pilot(
    pull_request: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Try one receipt of this pull request instead."),
    ] = None,
    send: Annotated[bool, typer.Option("--send", help="Write to the room.")] = False,
    identity: IdentityOption = DEFAULT_RESPONDER,
    policy: PolicyOption = None,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Try the mailbox end to end, with at most five writes. Exits 1 if it does not behave."""
    from gateseal.agents.technocore.pilot import most_writes, run_pilot
    from gateseal.evidence.receipts.pull_request import PullRequest

    target = None if pull_request is None else PullRequest.parse(pull_request)
    station = _station(home, policy, identity, Waiter(_emit))
    if send:
        run_pilot(station, _base_policy(home, policy), target)
    else:
        _emit("would_pilot", most_writes=most_writes(target))
        warn("Nothing was written. To run the pilot, add --send.")


@controller.command()
def create(home: HomeOption = None, _json: AlwaysJsonOption = False) -> None:
    """Make the controller's identity. It never replaces one."""
    if not create_identity(Home(home), CONTROLLER):
        raise InputError("There is a controller already. `controller grant` lets it send commands.")
    _emit("controller_created", did=public_identity(Home(home), CONTROLLER).did)


@controller.command()
def grant(
    capability_policy: Annotated[
        Path, typer.Option(metavar="FILE", help="A policy with no grants, or a new file.")
    ],
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Let the controller send /ping, /status, /about and /help, ten times an hour."""
    from gateseal.agents.technocore import controller

    did = public_identity(_with_controller(home), CONTROLLER).did
    controller.grant(did, capability_policy)
    _emit("controller_granted", did=did, grant=controller.GRANT)


@controller.command("send")
def send_(
    command: Annotated[str, typer.Argument(metavar="COMMAND", help="Such as /status.")],
    identity: IdentityOption = DEFAULT_RESPONDER,
    policy: PolicyOption = None,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Post one command to the mailbox. The responder has to be running to answer it."""
    from gateseal.agents.technocore.controller import send_command

    key = load_identity(_with_controller(home), CONTROLLER)
    keeper = _keeper(home, policy)
    seq = send_command(keeper, Mailbox.load(keeper.home, identity), key, command, Waiter(_emit))
    _emit("command_acknowledged", command=command, seq=seq)


def _emit(event: str, **facts: object) -> None:
    say_json({"event": event, **facts})


def _base_policy(home: Path | None, policy: str | None) -> str:
    return str(Home(home).policy_file) if policy is None else policy


def _keeper(home: Path | None, policy: str | None) -> Gatekeeper:
    return Gatekeeper(Home(home), PolicySource(_base_policy(home, policy)))


def _station(home: Path | None, policy: str | None, identity: str, waiter: Waiter) -> "Station":
    from gateseal.agents.technocore.station import Station

    keeper = _keeper(home, policy)
    return Station(keeper, Mailbox.load(keeper.home, identity), waiter)


def _with_controller(home: Path | None) -> Home:
    if not Home(home).identity_key_file(CONTROLLER).exists():
        raise InputError("There is no controller. Run `gateseal technocore controller create`.")
    return Home(home)
