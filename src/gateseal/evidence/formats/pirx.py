"""Pirx's ledger, versions 1 and 2. It is linked but not signed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from gateseal import strictjson
from gateseal.errors import VerificationError
from gateseal.evidence.formats.common import fail_if_keyed, json_lines
from gateseal.evidence.requirements import Requirements
from gateseal.files import MB
from gateseal.ledger.chain import Link, Verification, walk
from gateseal.strictjson import Digest, read_as
from gateseal.text import sha256

FORMAT = "pirx-ledger"

_LONGEST_LINE = 8 * MB
_VERSION_BY_GENESIS = {sha256(f"pirx.ledger/{version} genesis"): version for version in (1, 2)}


class PirxVerification(Verification, kw_only=True):
    signed: bool = False
    version: int | None = None


class _Record(Struct, frozen=True, forbid_unknown_fields=True):
    event: str
    payload: dict[str, Any]
    prev_hash: Digest
    seq: int
    ts: str


def verify_ledger(path: Path, required: Requirements) -> Verification:
    result = PirxVerification(format=FORMAT)
    result.notes.append("This ledger is unsigned: only its links were checked.")
    result.not_proved.append("who wrote it.")
    if not required.expected_head:
        result.not_proved.append(
            "that it was not rewritten, cut, or changed in its last record. "
            "Keep its head elsewhere, for --expected-head."
        )
    walk(_links(path, result), result, expected_head=required.expected_head)
    fail_if_keyed(result, required)
    return result


def _links(path: Path, result: PirxVerification) -> Iterator[Link]:
    for value in json_lines(path, _LONGEST_LINE):
        record = read_as(value, _Record, "a Pirx record")
        previous: str | None = record.prev_hash
        if result.version is None:
            if record.prev_hash not in _VERSION_BY_GENESIS:
                raise VerificationError("it is not the start of a Pirx ledger of version 1 or 2")
            result.version, previous = _VERSION_BY_GENESIS[record.prev_hash], None
        yield Link(record.seq, sha256(strictjson.dumps(value)), previous)
