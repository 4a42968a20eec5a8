"""Sending a message at most once, and finding out afterwards whether it arrived."""

from typing import Literal, Self

from msgspec import Struct

from gateseal.agents.outbox import Absent, Alongside, Finding, Intent, Landed, Outbox, Unknown
from gateseal.agents.technocore.mailbox import Mailbox
from gateseal.agents.technocore.protocol import Envelope, Mark
from gateseal.agents.technocore.room import Deferred, Posted, Room, RoomError
from gateseal.agents.technocore.station import Station
from gateseal.errors import GatesealError

# One message on its way through the outbox, and how to look for it in the room afterwards.


class Unsettled(GatesealError):
    """A write whose outcome is not known. Nothing more is sent until someone has looked."""

    exit_code = 3


class Duplicated(Unknown, frozen=True):
    """The room holds the message more than once, which its nonce should have ruled out."""


class Delivery(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    version: Literal[1] = 1
    envelope: Envelope
    after: Mark
    """A record that was in the room before this was sent."""
    opens: bool = False
    """It is the mailbox's first message, and the cursor starts at it."""
    answers: Mark | None = None
    """Where the cursor goes once this is settled."""
    request: tuple[str, int] | None = None
    """The principal and the nonce of the command that it answers."""
    acknowledged: int | None = None
    """Its `seq`, if Safe Agent had got that far."""

    @classmethod
    def of(cls, intent: Intent) -> Self:
        return intent.read_payload(cls)

    @property
    def key(self) -> str:
        return f"{self.envelope.sender} {self.envelope.nonce}"

    def look(self, room: Room) -> Finding:
        """It concludes only from every record since `after`, in the same life of the room."""
        if self.acknowledged is not None:
            return Landed(str(self.acknowledged))
        page = room.history(max(self.after.seq - 1, 0))
        copies = [message for message in page.messages if message.carries(self.envelope)]
        if len(copies) > 1:
            return Duplicated("the room holds it more than once")
        first, seen = max(self.after.seq, 1), [message.seq for message in page.messages]
        # An empty reply is also what a deleted room gives.
        if self.after.is_contradicted_by(page) or (self.after.seq and not seen):
            return Unknown("the room has been deleted since")
        if seen != list(range(first, first + len(seen))):
            return Unknown("the server no longer gives every record since")
        if copies:
            return Posted(str(copies[0].seq), page.mark_of(copies[0]))
        return Absent("the room's whole history since does not hold it")

    def alongside(self, mailbox: Mailbox) -> Alongside:
        def move_on(finding: Landed | Absent) -> None:
            mailbox.update(deliveries=mailbox.state().deliveries + 1)
            if self.opens and isinstance(finding, Posted):
                mailbox.update(cursor=finding.mark)
            elif not isinstance(finding, Deferred):
                self.close(mailbox)

        return move_on

    def close(self, mailbox: Mailbox) -> None:
        """Its command has been dealt with, and will not be answered again."""
        if self.answers is not None:
            mailbox.update(cursor=self.answers)
        if self.request is not None:
            mailbox.note_nonce(*self.request)


# Settling a reply whose outcome is unknown, by looking in the room.

Consent = Literal["look", "apply", "retry", "give up"]
"""How far the operator has said to go."""


def recover_delivery(station: Station, consent: Consent) -> None:
    """Raises `Unsettled` if the look cannot tell, or what was asked for cannot be done."""
    with station.sending() as outbox:
        station.mailbox.cursor()  # the marker is `recover`'s
        intent = next(iter(outbox.unsettled()), None)
        if intent is None:
            station.emit("no_pending_delivery")
            return
        delivery = Delivery.of(intent)
        seen = delivery.look(station.room)
        if isinstance(seen, Landed):
            _found(station, outbox, intent, seen, consent)
        elif consent == "give up":
            given_up = Unknown(f"given up: {seen.reason}")
            outbox.give_up(intent, given_up, lambda: delivery.close(station.mailbox))
            station.emit("delivery_given_up", reason=seen.reason)
        elif isinstance(seen, Absent):
            _absent(station, outbox, intent, seen, consent)
        else:
            twice = isinstance(seen, Duplicated)
            event = "duplicate_delivery_records" if twice else "delivery_history_incomplete"
            station.emit(event, reason=seen.reason)
            raise Unsettled(
                f"Nothing was sent or changed, because {seen.reason}. To go on without this reply, "
                "and leave its outcome unknown, add --apply --give-up."
            )


def _found(
    station: Station, outbox: Outbox, intent: Intent, seen: Landed, consent: Consent
) -> None:
    delivery, reply_seq = Delivery.of(intent), int(seen.reference)
    if consent == "look":
        event = "delivery_found" if delivery.acknowledged is None else "delivery_acknowledged"
        station.emit(event, reply_seq=reply_seq)
        return
    outbox.settle(intent, seen, delivery.alongside(station.mailbox))
    station.emit("delivery_recovered", reply_seq=reply_seq)


def _absent(
    station: Station, outbox: Outbox, intent: Intent, seen: Absent, consent: Consent
) -> None:
    if consent != "retry":
        station.emit("delivery_not_found")
        if consent == "apply":
            raise Unsettled("The reply is not in the room. To send it, add --confirm-retry.")
        return
    delivery = Delivery.of(intent)
    finding = outbox.send_again(
        intent,
        seen,
        lambda: station.room.post(delivery.envelope, again=True),
        delivery.alongside(station.mailbox),
    )
    if isinstance(finding, Unknown):
        station.emit("delivery_unknown", reason=finding.reason)
        raise Unsettled(f"The reply may or may not have been sent: {finding.reason}. Look again.")
    if isinstance(finding, Absent):
        station.emit("reply_refused", reason=finding.reason)
        raise RoomError(f"The reply was not sent: {finding.reason}. The responder can start again.")
    station.emit("delivery_retried", reply_seq=int(finding.reference))
