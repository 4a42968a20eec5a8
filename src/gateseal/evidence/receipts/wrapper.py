"""The signed wrapper around every receipt, countersignature and audit entry."""

import base64
import json
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct

from gateseal.clock import format_time
from gateseal.errors import InputError, VerificationError
from gateseal.keys import PublicKey, SigningKey
from gateseal.strictjson import Digest
from gateseal.text import sha256

Payload = TypeVar("Payload")

OWNER_AND_NAME = (
    r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,37}[A-Za-z0-9])?/"
    r"(?!\.\.?(?:/|\Z))[A-Za-z0-9_.-]{1,100}(?<!\.git)"
)

Repository = Annotated[str, Meta(pattern=rf"^{OWNER_AND_NAME}\Z")]
GitId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}\Z")]
Did = Annotated[str, Meta(pattern=r"^did:key:z6Mk[1-9A-HJ-NP-Za-km-z]{44}\Z")]
Time = Annotated[str, Meta(pattern=r"^[0-9]{4}(-[0-9]{2}){2}T[0-9]{2}(:[0-9]{2}){2}Z\Z")]
# The last character has four spare bits. They must be zero, or one signature has 16 spellings.
_Signature = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{85}[AQgw]\Z")]


class Wrapper(Struct, Generic[Payload], frozen=True, forbid_unknown_fields=True):
    payload: Payload
    payload_sha256: Digest
    signature: _Signature

    def open(self, signer: str) -> Payload:
        """The payload, once it is known that the DID `signer` signed it."""
        signed = canonical(self.payload)
        if sha256(signed) != self.payload_sha256:
            raise VerificationError("its content does not match its hash")
        key_of(signer).verify(signed, self.raw_signature)
        return self.payload

    @property
    def raw_signature(self) -> bytes:
        return base64.urlsafe_b64decode(self.signature + "==")


def wrap(payload: Payload, key: SigningKey) -> Wrapper[Payload]:
    signed = canonical(payload)
    signature = base64.urlsafe_b64encode(key.sign(signed)).rstrip(b"=").decode()
    return Wrapper(payload, sha256(signed), signature)


def canonical(value: Any) -> bytes:
    """Safe Agent's form, which unlike RFC 8785 escapes everything outside ASCII."""
    return json.dumps(msgspec.to_builtins(value), sort_keys=True, separators=(",", ":")).encode()


def key_of(did: str) -> PublicKey:
    try:
        return PublicKey.parse(did)
    except InputError:
        raise VerificationError("its signer is not an Ed25519 key") from None


def to_the_second(moment: int) -> str:
    return format_time(moment)[: -len(".000Z")] + "Z"


def check_times(*times: str) -> None:
    try:
        for each in times:
            datetime.fromisoformat(each)
    except ValueError:
        raise VerificationError("it holds a time that does not exist") from None
