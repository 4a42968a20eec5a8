"""The record format, `gateseal/1`. docs/ledger.md specifies it for other implementations."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from gateseal import strictjson
from gateseal.clock import format_time
from gateseal.errors import InputError, VerificationError
from gateseal.files import MB
from gateseal.keys import PublicKey, SigningKey
from gateseal.strictjson import MAX_SAFE_INTEGER, limit_values
from gateseal.text import sha256

FORMAT = "gateseal/1"
MAX_LINE_BYTES = 64 * MB

Outcome = Literal["succeeded", "failed", "abandoned", "unknown"]
"""`abandoned`: the action was released, and is known not to have been started."""

_MOST_IN_A_DETAIL = 1_000_000
"""Values. The largest input that a detail keeps has fewer."""
_SIGNATURE_PREFIX = b"gateseal.record/1 "
_Integer = Annotated[int, Meta(ge=-MAX_SAFE_INTEGER, le=MAX_SAFE_INTEGER)]


class Labels(Struct, frozen=True):
    """What `log` filters on. They are user text, so they are stored and erased with the detail."""

    session: str | None = None
    tool: str | None = None


class Body(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """The members of `canonical`, in canonical order."""

    data: dict[str, Any]
    detail_hash: str | None
    format: str
    kind: str
    ledger: str
    previous: str | None
    seq: int
    time: str


class _FlatBody(Body, frozen=True, gc=False):
    """Most bodies are this plain, and then the parser itself keeps the limits on numbers."""

    data: dict[str, str | _Integer | bool | list[str] | None]
    format: Literal["gateseal/1"]
    seq: _Integer


class Record(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """One line of an export."""

    canonical: str
    hash: str
    signature: str
    detail: str | None

    def read_body(self) -> Body:
        """What the record says, with nothing checked but its shape."""
        limit_values(self.canonical, "it")
        try:
            return _BODY_DECODER.decode(self.canonical)
        except (msgspec.DecodeError, RecursionError) as error:
            raise VerificationError(f"it is not a Gateseal record ({error})") from None

    def read_detail(self) -> dict[str, Any]:
        """The detail, unchecked. It is empty when there is none."""
        text = self.detail or "{}"
        limit_values(text, "its detail", _MOST_IN_A_DETAIL)
        try:
            detail = strictjson.loads(text, "the detail")
        except InputError:
            detail = None
        if not isinstance(detail, dict):
            raise VerificationError("its detail is not a JSON object")
        return detail

    def check_hashes(self) -> Body:
        """The body, once it has only one reading and both hashes are known to be right."""
        canonical = self.canonical.encode()
        if sha256(canonical) != self.hash:
            raise VerificationError("its content does not match its hash")
        limit_values(canonical, "it")
        body = _read_if_flat(canonical)
        if body is None or _SORTED_ENCODER.encode(body) != canonical:
            body = self._read_strictly(canonical)
        if self.detail is not None and sha256(self.detail) != body.detail_hash:
            raise VerificationError("its detail does not match the hash that was sealed")
        return body

    def signature_by(self, key: PublicKey) -> tuple[PublicKey, bytes, bytes]:
        """The key, the message and the signature, for whoever will check them."""
        try:
            signature = bytes.fromhex(self.signature)
        except ValueError:
            signature = b""
        if signature.hex() != self.signature:
            raise VerificationError("its signature is not lowercase hex")
        return key, _SIGNATURE_PREFIX + self.hash.encode(), signature

    def check_signature(self, key: PublicKey) -> None:
        _, message, signature = self.signature_by(key)
        key.verify(message, signature)

    def as_line(self) -> bytes:
        return _ENCODER.encode(self) + b"\n"

    def without_detail(self) -> "Record":
        return Record(self.canonical, self.hash, self.signature, None)

    def _read_strictly(self, canonical: bytes) -> Body:
        with suppress(InputError, ValueError):
            members = strictjson.loads(canonical, "it")
            if strictjson.canonical(members) == canonical:
                require_format(members, FORMAT)
                return self.read_body()
        raise VerificationError("it is not canonical JSON, so two readers could differ over it")


def require_format(document: object, known: str) -> None:
    """This comes before any check of its shape, which a later format is free to change."""
    if not isinstance(document, dict) or document.get("format") != known:
        raise VerificationError(f"its format is not {known}; a newer Gateseal may read it")


def seal(
    key: SigningKey,
    *,
    ledger: str,
    seq: int,
    previous: str | None,
    moment: int,
    kind: str,
    data: dict[str, Any],
    detail: Mapping[str, Any] | None,
) -> Record:
    # The salt keeps a short command from being guessed from its hash once it has been erased.
    salted = None if detail is None else strictjson.dumps({**detail, "salt": os.urandom(16).hex()})
    # A record that a verifier would refuse to read must never enter the chain.
    limit_values(salted or "", "A record's detail", _MOST_IN_A_DETAIL)
    detail_hash = None if salted is None else sha256(salted)
    body = Body(data, detail_hash, FORMAT, kind, ledger, previous, seq, format_time(moment))
    canonical = _SORTED_ENCODER.encode(body)
    if _read_if_flat(canonical) is None:
        canonical = strictjson.canonical(msgspec.structs.asdict(body))
    digest = sha256(canonical)
    signature = key.sign(_SIGNATURE_PREFIX + digest.encode())
    return Record(canonical.decode(), digest, signature.hex(), salted)


def parse_line(line: bytes) -> Record:
    try:
        record = _RECORD_DECODER.decode(line)
        # The fast parser keeps the last of two equal keys. A line that it would write back
        # unchanged has none; any other is read again by the strict one.
        if _ENCODER.encode(record) != line:
            limit_values(line, "its line")
            strictjson.loads(line, "the line")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, InputError) as error:
        raise VerificationError(f"its line is not exactly one Gateseal record ({error})") from None
    return record


def _read_if_flat(text: bytes) -> Body | None:
    try:
        return _FLAT_DECODER.decode(text) if text.isascii() else None
    except msgspec.DecodeError:
        return None


_BODY_DECODER = msgspec.json.Decoder(Body)
_FLAT_DECODER = msgspec.json.Decoder(_FlatBody)
_RECORD_DECODER = msgspec.json.Decoder(Record)
_ENCODER = msgspec.json.Encoder()
_SORTED_ENCODER = msgspec.json.Encoder(order="deterministic")
