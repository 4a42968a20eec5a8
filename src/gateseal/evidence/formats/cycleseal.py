"""cycleseal's `chain.jsonl`. One chain may mix receipts of versions 1 and 2."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from gateseal.errors import VerificationError
from gateseal.evidence.formats.common import json_lines
from gateseal.evidence.requirements import Requirements
from gateseal.files import MB
from gateseal.keys import PublicKey
from gateseal.ledger.chain import Link, Verification, walk
from gateseal.strictjson import Digest, HexSignature, read_as
from gateseal.text import sha256

FORMAT = "cycleseal"
CHAIN_FILE = "chain.jsonl"

_LONGEST_LINE = 8 * MB
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


class _Receipt(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """In the order that version 1 signs. A member that is not signed is not allowed."""

    version: Literal[1, 2]
    seq: int
    prev_hash: str
    started_at: str
    ended_at: str
    engine: str
    argv: list[str]
    permission_mode: str
    prompt_sha256: str
    policy_sha256: str
    policy_decision: Literal["allow", "deny"]
    policy_reason: str = ""
    exit_code: int
    output_sha256: str
    output_bytes: int
    public_key: Digest

    def canonical(self) -> str:
        text = json.dumps(
            msgspec.to_builtins(self),
            sort_keys=self.version == 2,
            ensure_ascii=False,
            separators=(",", ":"),
        )
        return text.translate(_GO_ESCAPES) if self.version == 1 else text


class _Line(Struct, frozen=True, forbid_unknown_fields=True):
    receipt: _Receipt
    hash: Digest
    signature: HexSignature


def verify_chain(path: Path, required: Requirements) -> Verification:
    """`path` is the chain or its state folder, whose `trusted.pub` is never read."""
    key = required.require_key("A cycleseal chain")
    result = Verification(
        format=FORMAT, key=key.did, quick=required.quick, not_proved=required.open_ends()
    )
    links = _links(path / CHAIN_FILE if path.is_dir() else path, key)
    return walk(links, result, genesis="", expected_head=required.expected_head)


def _links(path: Path, key: PublicKey) -> Iterator[Link]:
    for value in json_lines(path, _LONGEST_LINE):
        line = read_as(value, _Line, "a cycleseal receipt")
        receipt = line.receipt
        if sha256(receipt.canonical()) != line.hash:
            raise VerificationError("its content does not match its hash")
        if receipt.public_key != key.hex:
            raise VerificationError(
                f"it names the signer {receipt.public_key}, not the trusted key"
            )
        signature = (key, bytes.fromhex(line.hash), bytes.fromhex(line.signature))
        yield Link(receipt.seq, line.hash, receipt.prev_hash, signature)
