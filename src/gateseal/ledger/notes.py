"""Signed notes (c2sp.org/signed-note) and their cosignatures (c2sp.org/tlog-cosignature)."""

import base64
from collections.abc import Iterable
from hashlib import sha256
from typing import Self

from msgspec import Struct

from gateseal.errors import InputError, VerificationError
from gateseal.files import MB
from gateseal.keys import PublicKey, SigningKey
from gateseal.keys.signing import NOT_SHOWN
from gateseal.patterns import lazy_pattern
from gateseal.text import shorten

LOG, WITNESS = 0x01, 0x04
"""The types of key: Ed25519 over a note's text, and Ed25519 over a timestamped cosignature."""

MAX_NOTE_BYTES = 1 * MB

_MOST_SIGNATURES = 100
_NAME = lazy_pattern(r"[^\s+\x00-\x1f\ud800-\udfff]+")
_SIGNATURE_LINE = lazy_pattern(rf"\u2014 ({_NAME.pattern}) (\S+)")
_CONTROL = lazy_pattern(r"[\x00-\x09\x0b-\x1f]")


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str, size: int | None = None) -> bytes:
    """Only the one standard spelling is read."""
    try:
        data = base64.b64decode(text)
    except ValueError:
        data = b""
    if to_base64(data) != text or size not in (None, len(data)):
        raise VerificationError(f'"{shorten(text, 50)}" is not base64 of the right length')
    return data


class NoteKey(Struct, frozen=True):
    """A named public key. Its text form is the standard's verifier key."""

    name: str
    type: int
    public: PublicKey

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise InputError("A key's name cannot be empty, or hold a space or a plus sign.")

    @classmethod
    def parse(cls, text: str, type: int) -> Self:
        try:
            name, _, encoded = text.split("+", 2)
            key = cls(name, type, PublicKey(from_base64(encoded, 33)[1:]))
        except (ValueError, VerificationError, InputError):
            key = None
        if key is None or str(key) != text:
            whose, source = ("log", "key show") if type == LOG else ("witness", "witness serve")
            raise InputError(
                f"That is not the verifier key of a {whose}. {NOT_SHOWN} "
                f"Give NAME+ID+BASE64, as `gateseal {source}` prints."
            )
        return key

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + self._typed).digest()[:4]

    @property
    def _typed(self) -> bytes:
        return bytes([self.type]) + self.public.raw

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(self._typed)}"


class SignatureLine(Struct, frozen=True):
    name: str
    key_id: bytes
    signature: bytes

    def __str__(self) -> str:
        return f"\u2014 {self.name} {to_base64(self.key_id + self.signature)}\n"


class Note(Struct, frozen=True):
    """Nothing in it is to be believed before `signed_by` has said whose it is."""

    text: str
    signatures: tuple[SignatureLine, ...] = ()

    @classmethod
    def parse(cls, note: str) -> Self:
        text, blank, lines = note.rpartition("\n\n")
        if _CONTROL.search(note) or not blank:
            raise VerificationError("it is not a signed note")
        return cls(text + "\n", parse_signatures(lines))

    def signed_by(self, keys: Iterable[NoteKey]) -> list[NoteKey]:
        """Which of these keys signed, each once. Raises if a signature in their name is bad."""
        known = {(key.name, key.id): key for key in keys}
        signers: dict[PublicKey, NoteKey] = {}
        for line in self.signatures:
            if key := known.get((line.name, line.key_id)):
                try:
                    self._check(key, line.signature)
                except VerificationError:
                    raise VerificationError(f"the signature of {key.name} is bad") from None
                # A cosignature leaves out the name, so two names for one key are one witness.
                signers.setdefault(key.public, key)
        return list(signers.values())

    def sign(self, name: str, key: SigningKey) -> SignatureLine:
        return SignatureLine(name, NoteKey(name, LOG, key.public).id, key.sign(self.text.encode()))

    def cosign(self, name: str, key: SigningKey, seconds: int) -> SignatureLine:
        signature = seconds.to_bytes(8) + key.sign(self.cosigned_message(seconds))
        return SignatureLine(name, NoteKey(name, WITNESS, key.public).id, signature)

    def cosigned_message(self, seconds: int) -> bytes:
        return f"cosignature/v1\ntime {seconds}\n{self.text}".encode()

    def adding(self, *lines: SignatureLine) -> "Note":
        """With these signatures too, in place of any earlier ones by the same keys."""
        by_key = {(line.name, line.key_id): line for line in (*self.signatures, *lines)}
        return Note(self.text, tuple(by_key.values()))

    def __str__(self) -> str:
        return self.text + "\n" + "".join(map(str, self.signatures))

    def _check(self, key: NoteKey, signature: bytes) -> None:
        if key.type == LOG:
            key.public.verify(self.text.encode(), signature)
            return
        seconds = int.from_bytes(signature[:8])
        if seconds >= 1 << 63:
            raise VerificationError("its time is out of range")
        key.public.verify(self.cosigned_message(seconds), signature[8:])


def parse_signatures(text: str) -> tuple[SignatureLine, ...]:
    *lines, rest = text.split("\n")
    if rest or not 0 < len(lines) <= _MOST_SIGNATURES:
        raise VerificationError(f"a signed note ends with 1 to {_MOST_SIGNATURES} signature lines")
    signatures = []
    for line in lines:
        match = _SIGNATURE_LINE.fullmatch(line)
        if match is None or len(blob := from_base64(match[2])) < 5:
            raise VerificationError("a signature line is malformed")
        signatures.append(SignatureLine(match[1], blob[:4], blob[4:]))
    return tuple(signatures)
