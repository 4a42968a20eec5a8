"""Ed25519 keys, and `did:key` as their name."""

import os
from typing import NoReturn, Self

from msgspec import Struct
from nacl import bindings
from nacl.exceptions import CryptoError

from gateseal.errors import InputError, VerificationError
from gateseal.patterns import lazy_pattern

NOT_SHOWN = "It is not shown, in case it is a private one."
CAPSULE_KEY = (
    "agent-capsule keeps no file of its public key: take `public_key` from the index.json that "
    "the signer's own `agent-capsule export` writes."
)

_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_DID_PREFIX = "did:key:z"
_DID = lazy_pattern(f"{_DID_PREFIX}[{_BASE58}]{{47}}")
_HEX_KEY = lazy_pattern("[0-9a-fA-F]{64}")
_ED25519_MULTICODEC = b"\xed\x01"
_SIGNATURE_BYTES = 64


class PublicKey(Struct, frozen=True):
    raw: bytes

    def __post_init__(self) -> None:
        if len(self.raw) != bindings.crypto_sign_PUBLICKEYBYTES:
            raise InputError(f"An Ed25519 public key has 32 bytes, not {len(self.raw)}.")

    @classmethod
    def parse(cls, text: str) -> Self:
        """From a `did:key` or 64 hex digits."""
        if _HEX_KEY.fullmatch(text):
            return cls(bytes.fromhex(text))
        if _DID.fullmatch(text):
            number = 0
            for digit in text.removeprefix(_DID_PREFIX):
                number = number * 58 + _BASE58.index(digit)
            tagged = number.to_bytes(35).lstrip(b"\0")
            if len(tagged) == 34 and tagged.startswith(_ED25519_MULTICODEC):
                return cls(tagged[2:])
        raise InputError(
            f"That is not an Ed25519 public key. {NOT_SHOWN} "
            "Give a did:key:z6Mk... or 64 hex digits, as `gateseal key show` prints."
        )

    @property
    def did(self) -> str:
        number, digits = int.from_bytes(_ED25519_MULTICODEC + self.raw), ""
        while number:
            number, digit = divmod(number, 58)
            digits = _BASE58[digit] + digits
        return _DID_PREFIX + digits

    @property
    def hex(self) -> str:
        return self.raw.hex()

    @property
    def has_a_private_key(self) -> bool:
        """False for 15 in 16 of the private keys that are mistaken for a public one."""
        return bool(bindings.crypto_core_ed25519_is_valid_point(self.raw))

    def verify(self, message: bytes, signature: bytes) -> None:
        """Raise `VerificationError` unless this key signed the message."""
        # libsodium takes the two joined, so a wrong length would move the line between them.
        if len(signature) != _SIGNATURE_BYTES:
            raise VerificationError("the signature has the wrong length")
        try:
            bindings.crypto_sign_open(signature + message, self.raw)
        except CryptoError:
            raise VerificationError(f"the signature was not made by {self.did}") from None


class SigningKey:
    """A private key that stays out of reprs, tracebacks and pickles."""

    __slots__ = ("_secret", "public")

    def __init__(self, seed: bytes) -> None:
        public, self._secret = bindings.crypto_sign_seed_keypair(seed)
        self.public = PublicKey(public)

    @classmethod
    def generate(cls) -> Self:
        return cls(os.urandom(bindings.crypto_sign_SEEDBYTES))

    def sign(self, message: bytes) -> bytes:
        return bindings.crypto_sign(message, self._secret)[:_SIGNATURE_BYTES]

    def reveal_seed(self) -> bytes:
        """For custody alone."""
        return bindings.crypto_sign_ed25519_sk_to_seed(self._secret)

    def __repr__(self) -> str:
        return f"SigningKey({self.public.did})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a signing key cannot be pickled")
