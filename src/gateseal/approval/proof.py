"""Approvers, and the proof that one of them signed a message."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from gateseal.approval import passkey
from gateseal.errors import InputError, VerificationError
from gateseal.keys import PublicKey, SigningKey
from gateseal.patterns import lazy_pattern
from gateseal.text import sha256

PASSKEY_NAME = lazy_pattern(r"passkey:[0-9a-f]{64}")
"""A passkey goes by the hash of its public key, since an RSA key is too long to be a name."""

Hex = Annotated[str, Meta(pattern=r"^(?:[0-9a-f]{2})+\Z", max_length=8192)]


class Approver(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An approver's public half, which is all that a gate ever holds."""

    key: str
    algorithm: Literal["ed25519", "ES256", "EdDSA", "RS256"]

    # A passkey has all of these, and a passphrase's key has none.
    public_key: Hex | None = None
    credential: Hex | None = None
    rp_id: str | None = field(default=None, name="rpId")
    origin: str | None = None

    def __post_init__(self) -> None:
        members = (self.public_key, self.credential, self.rp_id, self.origin)
        if any(bool(member) != self.is_passkey for member in members):
            raise ValueError("a passkey, and only a passkey, has a credential, rpId and origin")
        if self.public_key and self.key != _passkey_name(bytes.fromhex(self.public_key)):
            raise ValueError("a passkey's name is not the hash of its public key")
        if not self.is_passkey and not self.key.startswith("did:key:"):
            raise ValueError("an approver's key is not a did:key")

    @property
    def is_passkey(self) -> bool:
        return self.algorithm != "ed25519"


class Ed25519Proof(Struct, frozen=True, forbid_unknown_fields=True, tag="ed25519"):
    signature: Annotated[str, Meta(pattern=r"^[0-9a-f]{128}\Z")]


class WebAuthnProof(Struct, frozen=True, forbid_unknown_fields=True, tag="webauthn"):
    """An assertion whose challenge is the SHA-256 of the message."""

    authenticator_data: Hex
    client_data: Hex
    signature: Hex


Proof = Ed25519Proof | WebAuthnProof
"""Told apart by `type`. A type that is not listed here does not parse, and so never verifies."""


def approver_for(key: PublicKey) -> Approver:
    return Approver(key.did, "ed25519")


def passkey_approver(
    algorithm: passkey.Algorithm, public_key: bytes, credential: bytes, *, rp_id: str, origin: str
) -> Approver:
    name = _passkey_name(public_key)
    return Approver(name, algorithm, public_key.hex(), credential.hex(), rp_id, origin)


def prove(key: SigningKey, message: bytes) -> Proof:
    return Ed25519Proof(key.sign(message).hex())


def check_proof(approver: Approver, message: bytes, proof: Proof) -> None:
    if approver.is_passkey != isinstance(proof, WebAuthnProof):
        raise VerificationError("the proof is not of the type that its approver's key makes")
    if isinstance(proof, WebAuthnProof):
        _check_assertion(approver, message, proof)
        return
    try:
        key = PublicKey.parse(approver.key)
    except InputError:
        raise VerificationError("the approver's key is not an Ed25519 key") from None
    key.verify(message, bytes.fromhex(proof.signature))


def _check_assertion(approver: Approver, message: bytes, proof: WebAuthnProof) -> None:
    authenticator_data = bytes.fromhex(proof.authenticator_data)
    client_data = bytes.fromhex(proof.client_data)
    passkey.check_client_data(client_data, message, approver.origin or "")
    passkey.check_authenticator_data(authenticator_data, approver.rp_id or "")
    passkey.check_signature(
        approver.algorithm,
        bytes.fromhex(approver.public_key or ""),
        authenticator_data + bytes.fromhex(sha256(client_data)),
        bytes.fromhex(proof.signature),
    )


def _passkey_name(public_key: bytes) -> str:
    return f"passkey:{sha256(public_key)}"
