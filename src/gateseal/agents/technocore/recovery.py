"""Settling a reply whose outcome is unknown, by looking in the room."""

from typing import Literal

from gateseal.agents.outbox import Absent, Intent, Landed, Outbox, Unknown
from gateseal.agents.technocore.delivery import Delivery, Duplicated, Unsettled
from gateseal.agents.technocore.room import RoomError
from gateseal.agents.technocore.station import Station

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
