"""A report as an in-toto statement, signed in a DSSE envelope."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from gateseal.errors import InputError, VerificationError
from gateseal.evidence.requirements import Requirements
from gateseal.files import MB, read_text
from gateseal.keys import PublicKey, SigningKey
from gateseal.ledger.chain import Verification
from gateseal.ledger.lineage import Lineage
from gateseal.ledger.records import Record
from gateseal.strictjson import Digest, parse_json, read_as

FORMAT = "gateseal.report/1"

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_LATER_VERSION = re.compile(r"urn:gateseal:report:(?!1\Z).*")
_LONGEST_ENVELOPE = 32 * MB


class _Signature(Struct, frozen=True):
    sig: str


class _Envelope(Struct, frozen=True, rename="camel"):
    payload: str
    payload_type: str
    signatures: Annotated[list[_Signature], Meta(max_length=16)]


class _Digests(Struct, frozen=True):
    sha256: Digest


class _Subject(Struct, frozen=True):
    name: str
    digest: _Digests


class _Predicate(Struct, frozen=True):
    report: dict[str, Any]
    key_records: list[Record]
    """`opened` and each `rotated`, which lead from the ledger's first key to the signer's."""


class _Statement(Struct, frozen=True, rename="camel", kw_only=True):
    type: Literal["https://in-toto.io/Statement/v1"] = field(name="_type")
    subject: tuple[_Subject]
    predicate_type: Literal["urn:gateseal:report:1"]
    predicate: _Predicate


class StatementVerification(Verification, kw_only=True):
    report: dict[str, Any] | None = None


def sign_statement(
    report: dict[str, Any], ledger: str, head: str, key_records: Sequence[Record], key: SigningKey
) -> dict[str, Any]:
    """The envelope. Its subject is the ledger's last record, which links to all the others."""
    payload = msgspec.json.encode(
        _Statement(
            type="https://in-toto.io/Statement/v1",
            subject=(_Subject(f"gateseal/{ledger}", _Digests(head)),),
            predicate_type="urn:gateseal:report:1",
            predicate=_Predicate(report, list(key_records)),
        )
    )
    signature = base64.b64encode(key.sign(_signed_bytes(payload))).decode()
    return {
        "payloadType": _PAYLOAD_TYPE,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [{"keyid": key.public.did, "sig": signature}],
    }


def verify_statement(path: Path, required: Requirements) -> Verification:
    key = required.require_key("A signed report")
    result = StatementVerification(format=FORMAT, key=key.did)
    try:
        statement = _open(read_text(path, "the report", _LONGEST_ENVELOPE), key)
        [subject] = statement.subject
        if required.expected_head not in (None, subject.digest.sha256):
            raise VerificationError(
                f"it was made at the head {subject.digest.sha256}, not that one"
            )
    except (VerificationError, InputError) as error:
        result.fail(None, str(error))
        return result
    result.ok, result.records = True, 1
    result.head, result.report = subject.digest.sha256, statement.predicate.report
    result.notes.append(f"A report on {subject.name}. Add --json to read it.")
    result.not_proved.append("that its figures follow from the ledger. Only an export shows that.")
    result.not_proved.append("that the key that signed it had not been retired by `key rotate`.")
    return result


def _open(text: str, trusted: PublicKey) -> _Statement:
    envelope = read_as(parse_json(text), _Envelope, "a DSSE envelope")
    if envelope.payload_type != _PAYLOAD_TYPE:
        raise VerificationError("it does not hold an in-toto statement")
    payload = _from_base64(envelope.payload)
    document = parse_json(payload, "its payload")
    match document:
        case {"predicateType": str(kind)} if _LATER_VERSION.fullmatch(kind):
            raise VerificationError(f"its format is not {FORMAT}; a newer Gateseal may read it")
    statement = read_as(document, _Statement, "a Gateseal report")
    signed = _signed_bytes(payload)
    if any(_signed_by(trusted, signed, each) for each in envelope.signatures):
        return statement
    successor = _successor(trusted, statement.predicate.key_records)
    if any(_signed_by(successor, signed, each) for each in envelope.signatures):
        return statement
    raise VerificationError("it was changed, or was not signed by the trusted key")


def _successor(first: PublicKey, key_records: list[Record]) -> PublicKey:
    if len(key_records) < 2:
        return first
    lineage = Lineage.opened_by(key_records[0], first)
    for record in key_records[1:]:
        lineage = lineage.rotated_by(record)
    return lineage.current


def _signed_by(key: PublicKey, signed: bytes, signature: _Signature) -> bool:
    try:
        key.verify(signed, _from_base64(signature.sig))
    except VerificationError:
        return False
    return True


def _signed_bytes(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding, whose prefix keeps it apart from a record's."""
    return b"DSSEv1 %d %b %d %b" % (
        len(_PAYLOAD_TYPE),
        _PAYLOAD_TYPE.encode(),
        len(payload),
        payload,
    )


def _from_base64(text: str) -> bytes:
    """DSSE allows either alphabet."""
    standard = text.replace("-", "+").replace("_", "/")
    try:
        return base64.b64decode(standard + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise VerificationError("it holds text that is not base64") from None
