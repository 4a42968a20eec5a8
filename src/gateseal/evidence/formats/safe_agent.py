"""Technocore Safe Agent's audit log, and its two kinds of receipt."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from gateseal.errors import InputError, VerificationError
from gateseal.evidence.formats.common import json_lines, open_regular
from gateseal.evidence.receipts import MAX_RECEIPT_BYTES, VerifiedReceipt, verify_receipt
from gateseal.evidence.receipts.wrapper import Did, Time, Wrapper, canonical, check_times
from gateseal.evidence.requirements import Requirements
from gateseal.files import KB
from gateseal.keys import PublicKey
from gateseal.ledger.chain import Link, Verification, walk
from gateseal.strictjson import Digest, read_as
from gateseal.text import sha256

AUDIT_FORMAT = "safe-agent-audit"
PR_FORMAT = "safe-agent-pr-receipt"
WORK_FORMAT = "safe-agent-work-receipt"

_LONGEST_LINE = 16 * KB
_GENESIS = "0" * 64
# The decision, the outcome, whether a receipt is named, and whether a response is.
_POSSIBLE = {
    ("ignore", "ignore", False, False),
    ("reply", "sent", False, True),
    ("receipt", "receipt_failed", False, False),
    ("receipt", "sent_receipt", True, True),
}

_Position = Annotated[int, Meta(ge=1)]


class _Entry(Struct, frozen=True, forbid_unknown_fields=True):
    schema: Literal["technocore-safe-agent-audit-v1"]
    issuer: Did
    observed_at: Time
    audit_sequence: _Position
    previous_entry_sha256: Digest
    input_sequence: _Position
    sender_authenticated: bool
    sender_fingerprint: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")] | None
    policy_reason: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]{0,63}\Z")]
    policy_decision: str
    outcome: str
    receipt_sha256: Digest | None
    response_sequence: _Position | None

    def check(self) -> None:
        check_times(self.observed_at)
        if self.sender_authenticated != (self.sender_fingerprint is not None):
            raise VerificationError("its sender's fingerprint contradicts `sender_authenticated`")
        named = self.receipt_sha256 is not None, self.response_sequence is not None
        if (self.policy_decision, self.outcome, *named) not in _POSSIBLE:
            raise VerificationError("its outcome cannot follow from its decision")


class ReceiptVerification(Verification, kw_only=True):
    signer_checked: bool = False
    receipt: VerifiedReceipt | None = None


def verify_audit(path: Path, required: Requirements) -> Verification:
    key = required.require_key("An audit log")
    result = Verification(
        format=AUDIT_FORMAT, key=key.did, quick=required.quick, not_proved=required.open_ends()
    )
    links = _audit_links(path, key)
    return walk(links, result, first_seq=1, genesis=_GENESIS, expected_head=required.expected_head)


def verify_pr_receipt(path: Path, required: Requirements) -> Verification:
    return _verify_lone(path, required, PR_FORMAT)


def verify_work_receipt(path: Path, required: Requirements) -> Verification:
    return _verify_lone(path, required, WORK_FORMAT)


def _audit_links(path: Path, key: PublicKey) -> Iterator[Link]:
    trusted = key.did
    for value in json_lines(path, _LONGEST_LINE):
        line = read_as(value, Wrapper[_Entry], "an audit entry")
        entry, signed = line.payload, canonical(line.payload)
        if sha256(signed) != line.payload_sha256:
            raise VerificationError("its content does not match its hash")
        if entry.issuer != trusted:
            raise VerificationError(f"it was issued by {entry.issuer}, not by the trusted key")
        entry.check()
        signature = (key, signed, line.raw_signature)
        yield Link(
            entry.audit_sequence, sha256(canonical(line)), entry.previous_entry_sha256, signature
        )


def _verify_lone(path: Path, required: Requirements, format: str) -> Verification:
    result = ReceiptVerification(format=format, key=required.key.did if required.key else None)
    try:
        with open_regular(path) as file:
            receipt = verify_receipt(file.read(MAX_RECEIPT_BYTES + 1), required.key)
        if required.expected_head:
            raise VerificationError("it is a lone receipt, so it has no head to expect")
    except (VerificationError, InputError) as error:
        result.fail(None, str(error))
        return result
    result.ok, result.records = True, 1
    result.receipt, result.signer_checked = receipt, receipt.signer_checked
    result.notes += _describe(receipt)
    if not receipt.signer_checked:
        result.not_proved.append("who signed it, since anyone can make a key. Give --key.")
    result.not_proved.append("that what its signer says is true.")
    return result


def _describe(receipt: VerifiedReceipt) -> Iterator[str]:
    if not receipt.signer_checked:
        yield f"Signer, not checked: {receipt.issuer}"
    if receipt.pull_number is None:
        yield f"Work in {receipt.repository} at {receipt.commit}: {receipt.result}"
    else:
        pull = f"{receipt.repository}#{receipt.pull_number}"
        yield f"Pull request {pull} at {receipt.commit}: CI {receipt.result}"
    for verifier in receipt.countersigners:
        yield f"Countersigned by {verifier} (compare this key yourself)"
