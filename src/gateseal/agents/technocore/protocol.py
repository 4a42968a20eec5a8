"""What passes between a Technocore server and its clients, without any I/O."""

import base64
import re
import time
from typing import Annotated, Self
from urllib.parse import quote

from msgspec import Meta, Struct, field

from gateseal.errors import InputError, VerificationError
from gateseal.keys import PublicKey, SigningKey
from gateseal.policy.formats.capabilities import is_did
from gateseal.strictjson import MAX_SAFE_INTEGER

PUBLIC_SERVER = "https://technocore.chat"

RoomName = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_-]{0,47}\Z")]
AgentName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,47}\Z")]
Seq = Annotated[int, Meta(ge=0, le=MAX_SAFE_INTEGER)]
Nonce = Annotated[int, Meta(ge=0)]

# The last character has four spare bits, which not every server requires to be zero.
_SIGNATURE = re.compile(r"[A-Za-z0-9_-]{86}")


class Envelope(Struct, frozen=True):
    """One message, as it is sent. Without a nonce it is unsigned, and `sender` is a nickname."""

    sender: str
    text: str
    nonce: Nonce | None = None
    signature: str | None = None

    @classmethod
    def sign(cls, key: SigningKey, room: str, nonce: int, text: str) -> Self:
        signature = base64.urlsafe_b64encode(key.sign(_signed_bytes(room, nonce, text)))
        return cls(key.public.did, text, nonce, signature.rstrip(b"=").decode())

    @property
    def path(self) -> str:
        signed = ("say-signed", self.sender, self.signature or "", str(self.nonce), self.text)
        parts = ("say", self.sender, self.text) if self.nonce is None else signed
        return "".join(f"/{quote(part, safe='')}" for part in parts)

    def is_signed_for(self, room: str) -> bool:
        if self.nonce is None or not _SIGNATURE.fullmatch(self.signature or ""):
            return False
        signature = base64.urlsafe_b64decode(f"{self.signature}==")
        try:
            key = PublicKey.parse(self.sender)
            key.verify(_signed_bytes(room, self.nonce, self.text), signature)
        except (InputError, VerificationError):
            return False
        return True


class Message(Struct, frozen=True, kw_only=True):
    """One record of a room. Later servers add members, which are passed over."""

    seq: Seq
    ts: Annotated[str, Meta(max_length=64)]
    sender: str = field(name="from")
    text: str
    nonce: Nonce | None = None
    sig: str | None = None

    @property
    def claims_a_signer(self) -> bool:
        return self.nonce is not None and is_did(self.sender)

    def is_signed_for(self, room: str) -> bool:
        return Envelope(self.sender, self.text, self.nonce, self.sig).is_signed_for(room)

    def carries(self, envelope: Envelope) -> bool:
        sent = envelope.sender, envelope.nonce, envelope.text
        return (self.sender, self.nonce, self.text) == sent


class Page(Struct, frozen=True):
    messages: list[Message]
    posted: Message | None = None
    generation: int | str | None = None
    """Later servers change it when a room starts again."""

    def mark_of(self, message: Message) -> "Mark":
        return Mark(message.seq, message.ts, message.nonce, self.generation)

    @property
    def end(self) -> "Mark":
        return self.mark_of(self.messages[-1]) if self.messages else Mark()


class Mark(Struct, frozen=True, forbid_unknown_fields=True):
    """A place in a room, and what was there: a room that is deleted starts again from 1."""

    seq: Seq = 0
    ts: str | None = None
    nonce: Nonce | None = None
    generation: int | str | None = None

    def is_contradicted_by(self, page: Page) -> bool:
        if page.messages and _differ(self.generation, page.generation):
            return True
        return any(
            _differ(self.ts, message.ts) or self.nonce not in (None, message.nonce)
            for message in page.messages
            if message.seq == self.seq
        )


def next_nonce(last: int) -> int:
    """In nanoseconds, as Safe Agent's are, so that a key taken over from it goes on counting up."""
    return max(time.time_ns(), last + 1)


def _signed_bytes(room: str, nonce: int, text: str) -> bytes:
    return f"{room}|{nonce}|{text}".encode(errors="surrogatepass")


def _differ(one: object, other: object) -> bool:
    return one is not None and other is not None and one != other
