"""A file of verdicts: who signed it, and what it says."""

import base64
import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from gateseal.errors import InputError, VerificationError
from gateseal.files import KB, MB, read_bytes
from gateseal.keys import PublicKey
from gateseal.strictjson import parse_json, read_as
from gateseal.text import decode, sha256

# Who made a verdict file: a detached Ed25519 signature over its exact bytes.

_SIGNATURE_BYTES = 64


class Producer(Struct, frozen=True):
    key: PublicKey
    signature_file: Path | None = None
    """By default the verdict file's name with `.sig` added."""

    def check(self, data: bytes, path: Path) -> None:
        file = self.signature_file or Path(f"{path}.sig")
        if not file.exists():
            raise InputError(
                f"A producer's key is set, so {path} needs a signature, and there is no {file}. "
                "Get it from the producer, or name it with --signature."
            )
        try:
            self.key.verify(data, _read_signature(file))
        except VerificationError:
            raise InputError(
                f"{path} is refused: {file} is not {self.key.did}'s signature over these bytes. "
                "Even a changed line end breaks it. Get both files from the producer again."
            ) from None


def _read_signature(file: Path) -> bytes:
    data = read_bytes(file, "the signature", 4 * KB)
    if len(data) == _SIGNATURE_BYTES:
        return data
    try:
        text = "".join(decode(data, "it").split())
        is_hex = len(text) == 2 * _SIGNATURE_BYTES
        signature = bytes.fromhex(text) if is_hex else base64.b64decode(text, validate=True)
    except (InputError, ValueError):
        signature = b""
    if len(signature) != _SIGNATURE_BYTES:
        raise InputError(
            f"{file} is not an Ed25519 signature. Give its 64 bytes raw, in hex or in base64."
        )
    return signature


# `cve-digest.verdict/1`, read as hostile input. One bad member refuses the whole file.

SCHEMA = "cve-digest.verdict/1"
CVE_ID = "CVE-[0-9]{4}-[0-9]{4,19}"

_LARGEST_FILE = 16 * MB
_MOST_VERDICTS = 10_000

_CveId = Annotated[str, Meta(pattern=rf"^{CVE_ID}\Z")]
_NvdUrl = Annotated[
    str, Meta(pattern=r"^https://nvd\.nist\.gov/[A-Za-z0-9._~:/?#@!$&()*+,;=%-]{0,500}\Z")
]

_EXPECTED = {
    "schema": f'"{SCHEMA}"',
    "verdicts": f"an array of up to {_MOST_VERDICTS:,} objects",
    "review_lane": "an array of CVE ids, or of objects with a cve_id",
    "notices": "an array",
    "cve_id": "an id such as CVE-2024-3094",
    "priority": "P1, P2 or P3",
    "score": "a number from 0 to 100",
    "in_kev": "true or false",
    "epss": "a number from 0 to 1",
    "cvss": "a number from 0 to 10, or null",
    "cvss_pending": "true or false",
    "estate_state": "present, absent or unknown",
    "vex_status": "affected, not_affected, fixed or under_investigation",
    "triage_note": "a string",
    "recommended_action": "a string",
    "nvd_url": "a plain URL under https://nvd.nist.gov/",
}
_MEMBER_AT_FAULT = re.compile(r"(\w+)(?:\[\d+\])?` ")


class Verdict(Struct, frozen=True, kw_only=True):
    cve_id: _CveId
    priority: Literal["P1", "P2", "P3"]
    score: Annotated[float, Meta(ge=0, le=100)]
    in_kev: bool
    epss: Annotated[float, Meta(ge=0, le=1)]
    cvss: Annotated[float, Meta(ge=0, le=10)] | None = None
    cvss_pending: bool
    estate_state: Literal["present", "absent", "unknown"]
    vex_status: Literal["affected", "not_affected", "fixed", "under_investigation"]
    triage_note: str
    recommended_action: str
    nvd_url: _NvdUrl

    @property
    def digest(self) -> str:
        """Of the values, so that it is the same however the file was laid out or saved.

        Idempotency keys derive from it: changing it would have old comments proposed again.
        """
        return sha256(msgspec.json.encode(self, order="sorted"))


class _InReview(Struct):
    cve_id: _CveId


class _Document(Struct):
    schema: Literal["cve-digest.verdict/1"]
    verdicts: Annotated[list[Verdict], Meta(max_length=_MOST_VERDICTS)]
    review_lane: list[_CveId | _InReview] = []
    notices: list[Any] = []


class VerdictFile(Struct, frozen=True, kw_only=True):
    verdicts: list[Verdict]
    """In the producer's order, which is its ranking."""
    review_lane: frozenset[str]
    notices: list[str]
    sha256: str
    signer: PublicKey | None


def read_verdicts(path: Path, producer: Producer | None) -> VerdictFile:
    data = read_bytes(path, "the verdicts", _LARGEST_FILE)
    if producer:
        producer.check(data, path)  # first, so that a stranger's bytes never reach a parser
    document = _parse(decode(data, str(path)), path)
    return VerdictFile(
        verdicts=document.verdicts,
        review_lane=frozenset(
            entry if isinstance(entry, str) else entry.cve_id for entry in document.review_lane
        ),
        notices=[notice for notice in document.notices if isinstance(notice, str)],
        sha256=sha256(data),
        signer=producer.key if producer else None,
    )


def _parse(text: str, path: Path) -> _Document:
    try:
        parse_json(text)  # this refuses what is ambiguous, but keeps numbers as they were spelt
        document = read_as(json.loads(text, parse_int=float), _Document, f"a {SCHEMA} file")
    except VerificationError as error:
        problem = str(error).rstrip(".")
        if (member := _MEMBER_AT_FAULT.search(problem)) and member[1] in _EXPECTED:
            problem += f". It has to be {_EXPECTED[member[1]]}"
        raise _refusal(path, problem) from None
    for index, verdict in enumerate(document.verdicts):
        if verdict.cvss_pending != (verdict.cvss is None):
            raise _refusal(
                path, f"`verdicts[{index}].cvss` has to be null exactly when `cvss_pending` is true"
            )
    return document


def _refusal(path: Path, problem: str) -> InputError:
    return InputError(f"{path} is refused: {problem}. Have its producer correct it.")
