"""One message on its way through the outbox, and how to look for it in the room afterwards."""

from typing import Literal, Self

from msgspec import Struct

from gateseal.agents.outbox import Absent, Alongside, Finding, Intent, Landed, Unknown
from gateseal.agents.technocore.mailbox import Mailbox
from gateseal.agents.technocore.protocol import Envelope, Mark
from gateseal.agents.technocore.room import Deferred, Posted, Room
from gateseal.errors import GatesealError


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
