"""Opening a mailbox: an unlisted room that takes only signed writes, begun with one marker."""

import os

import msgspec

from gateseal.addresses import parse_address
from gateseal.agents.outbox import Absent, Finding, Landed, Outbox, Unknown
from gateseal.agents.technocore.delivery import Delivery, Unsettled
from gateseal.agents.technocore.mailbox import (
    Config,
    Mailbox,
    MailboxError,
    advice_to_run,
    new_salt,
)
from gateseal.agents.technocore.protocol import AgentName, RoomName
from gateseal.agents.technocore.room import RoomError
from gateseal.agents.technocore.station import Station, release
from gateseal.agents.technocore.waits import Waiter
from gateseal.errors import InputError
from gateseal.evidence.receipts.identities import create_identity, public_identity
from gateseal.gate import Gatekeeper


def marker_text(config: Config) -> str:
    """Safe Agent's, word for word, since peers look for it."""
    return (
        f"safe-responder-online-v1 agent:{config.name} did:{config.did} "
        "commands:/ping,/status,/about,/help policy:signed-commands-only no-tools"
    )


def provision(
    keeper: Gatekeeper, identity: str, name: str, server: str, room: str | None, waiter: Waiter
) -> None:
    home, server = keeper.home, parse_address(server, "--base-url")
    _check(name, AgentName, "--name takes up to 48 letters, digits, - and _")
    _check(room, RoomName | None, "--room takes up to 48 small letters, digits, - and _")
    create_identity(home, identity)
    did = public_identity(home, identity).did
    # Peers may have been told of the room, and their nonces and quotas are kept under the salt.
    earlier = _earlier_config(keeper, identity)
    room = room or (earlier.room if earlier else f"mb-p-{os.urandom(12).hex()}")
    salt = earlier.salt if earlier else new_salt()
    config = Config(did=did, name=name, room=room, base_url=server, salt=salt)
    station = Station(keeper, Mailbox(home, identity, config), waiter)
    with station.sending() as outbox:
        require_no_mailbox(keeper, identity, outbox)
        _open(station, outbox)


def require_no_mailbox(keeper: Gatekeeper, identity: str, outbox: Outbox) -> None:
    try:
        Mailbox.load(keeper.home, identity).cursor()
    except MailboxError as error:
        if error.code == "config_invalid":
            raise
    else:
        raise InputError(
            f"The identity {identity} has a mailbox already. For another, give a new --identity."
        )
    if outbox.unsettled():
        recover = advice_to_run(keeper.home, identity, "recover")
        raise Unsettled(f"An earlier write may or may not have been made. Run {recover}.")


def recover(station: Station, *, retry: bool, give_up: bool) -> None:
    """Look for a marker whose fate is unknown. Only one known to be absent is sent again."""
    mailbox, room = station.mailbox, station.room
    with station.sending() as outbox:
        if mailbox.state().cursor is not None:
            _announce(station, "mailbox_active")
            return
        intent = next(iter(outbox.unsettled()), None)
        if intent is None:
            raise InputError(f"No write is pending. Run {mailbox.command('provision')} again.")
        delivery = Delivery.of(intent)
        seen = delivery.look(room)
        if give_up and not isinstance(seen, Landed):
            outbox.give_up(intent, Unknown(f"given up: {seen.reason}"))
            station.emit("mailbox_given_up", reason=seen.reason)
            return
        if isinstance(seen, Unknown):
            station.emit("mailbox_history_incomplete", reason=seen.reason)
            raise Unsettled(
                f"Whether the marker was written cannot be told: {seen.reason}. It will not be "
                "sent again. To start afresh, add --give-up, and then run "
                f"{mailbox.command('provision')}."
            )
        if isinstance(seen, Absent) and not retry:
            station.emit("mailbox_write_not_found")
            raise Unsettled("The marker is not in the room. To send it once more, add --retry.")
        alongside = delivery.alongside(mailbox)
        if isinstance(seen, Landed):
            outbox.settle(intent, seen, alongside)
            _announce(station, "mailbox_recovered")
        else:
            finding = outbox.send_again(
                intent, seen, lambda: room.post(delivery.envelope, again=True), alongside
            )
            _conclude(station, finding)


def _open(station: Station, outbox: Outbox) -> None:
    mailbox, room = station.mailbox, station.room
    end = room.read(limit=1).end
    answer, action = release(station.keeper, "provision")
    mailbox.save_config()
    with station.keeper.journal():
        mailbox.start_state()
    delivery = Delivery(envelope=station.sign(marker_text(mailbox.config)), after=end, opens=True)
    finding = outbox.send(
        answer,
        action,
        delivery.key,
        delivery,
        lambda: room.post(delivery.envelope),
        delivery.alongside(mailbox),
    )
    _conclude(station, finding)


def _conclude(station: Station, finding: Finding) -> None:
    if isinstance(finding, Unknown):
        station.emit("mailbox_write_unknown", reason=finding.reason)
        recover = station.mailbox.command("recover")
        raise Unsettled(f"The marker may or may not be written: {finding.reason}. Run {recover}.")
    if isinstance(finding, Absent):
        raise RoomError(f"The mailbox was not made: {finding.reason}. Try again later.")
    _announce(station, "provisioned")


def _announce(station: Station, event: str) -> None:
    config, cursor = station.mailbox.config, station.mailbox.cursor()
    station.emit(
        event, did=config.did, room=config.room, base_url=config.base_url, cursor=cursor.seq
    )


def _earlier_config(keeper: Gatekeeper, identity: str) -> Config | None:
    try:
        return Mailbox.load(keeper.home, identity).config
    except MailboxError:
        return None


def _check(value: object, shape: object, rule: str) -> None:
    try:
        msgspec.convert(value, shape)
    except msgspec.ValidationError:
        raise InputError(f"{rule}, and starts with a letter or digit.") from None
