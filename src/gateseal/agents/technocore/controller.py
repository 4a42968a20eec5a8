"""The controller: a second identity, from which the operator sends the responder a command."""

from contextlib import suppress
from pathlib import Path

import msgspec

from gateseal import clock
from gateseal.agents.outbox import Absent, Finding, Intent, Landed, Outbox, Unknown, open_outbox
from gateseal.agents.technocore.access import read_capabilities
from gateseal.agents.technocore.commands import REPLIES
from gateseal.agents.technocore.delivery import Delivery, Unsettled
from gateseal.agents.technocore.mailbox import Mailbox
from gateseal.agents.technocore.protocol import Envelope, next_nonce
from gateseal.agents.technocore.room import Room, RoomError
from gateseal.agents.technocore.station import release
from gateseal.agents.technocore.waits import Waiter
from gateseal.errors import InputError
from gateseal.files import write_atomically
from gateseal.gate import Gatekeeper
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.policy.formats.capabilities import SCHEMA, Capabilities, Grant
from gateseal.store.working import Topic
from gateseal.text import sha256

GRANT = Grant(True, ("/ping", "/status", "/about", "/help"), (), max_requests_per_hour=10)
_NONCES = Topic("technocore-controller", int)


def grant(did: str, path: Path) -> None:
    """Only into a policy that is empty or not there yet, so that no other grant is touched."""
    if (path.exists() or path.is_symlink()) and read_capabilities(path).principals:
        raise InputError(f"{path} has grants already. To add another, edit it.")
    text = msgspec.json.format(msgspec.json.encode(Capabilities(SCHEMA, {did: GRANT})))
    write_atomically(path, text + b"\n")


def send_command(
    keeper: Gatekeeper, mailbox: Mailbox, key: SigningKey, command: str, waiter: Waiter
) -> int:
    """The command's `seq`. That it reached the room does not mean that a responder is running."""
    if command not in REPLIES:
        raise InputError(f"The controller sends exactly one of: {' '.join(REPLIES)}")
    if key.public.did == mailbox.config.did:
        raise InputError("That mailbox is the controller's own. Give another --identity.")
    mailbox.cursor()
    room = Room(mailbox.config.base_url, mailbox.config.room, waiter)
    with keeper.journal():
        nonce = next_nonce(_last_nonce(keeper.home, key.public.did))
        keep_nonce(keeper.home, key.public.did, nonce)
    finding = speak(keeper, mailbox, room, Envelope.sign(key, room.name, nonce, command))
    if isinstance(finding, Absent):
        raise RoomError(f"The command was not sent: {finding.reason}. Try again later.")
    return int(finding.reference)


def speak(keeper: Gatekeeper, mailbox: Mailbox, room: Room, envelope: Envelope) -> Landed | Absent:
    """Write to the responder's room as someone else, once."""
    with open_outbox(keeper, f"the controller of {mailbox.config.did}", remembers=False) as outbox:
        for interrupted in outbox.unsettled():
            _look(outbox, interrupted, room)
        delivery = Delivery(envelope=envelope, after=room.read(limit=1).end)
        answer, action = release(keeper, "send")
        finding = outbox.send(answer, action, delivery.key, delivery, lambda: room.post(envelope))
        if not isinstance(finding, Unknown):
            return finding
        if isinstance(seen := _look(outbox, outbox.unsettled()[0], room), Landed):
            return seen
        raise Unsettled(
            f"The message may or may not have been sent: {finding.reason}. It is not tried again."
        )


def keep_nonce(home: Home, did: str, nonce: int) -> None:
    home.store.remember(_NONCES, sha256(did), max(nonce, _last_nonce(home, did)))


def _last_nonce(home: Home, did: str) -> int:
    return home.store.recall(_NONCES, sha256(did), clock.now()) or 0


def _look(outbox: Outbox, intent: Intent, room: Room) -> Finding:
    """No cursor waits on a command, so one that is not found is left unknown: it may yet land."""
    seen: Finding = Unknown("the room could not be read")
    with suppress(RoomError):
        seen = Delivery.of(intent).look(room)
    if isinstance(seen, Landed):
        outbox.settle(intent, seen)
    else:
        outbox.give_up(intent, Unknown(seen.reason))
    return seen
