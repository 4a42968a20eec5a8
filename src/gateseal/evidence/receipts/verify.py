"""Verifying a receipt of either kind, offline."""

from typing import Any, Literal

from msgspec import Struct

from gateseal.errors import InputError, VerificationError
from gateseal.evidence.receipts.pull_request import open_pr_receipt
from gateseal.evidence.receipts.work import WorkReceipt
from gateseal.files import KB, describe_size
from gateseal.keys import PublicKey
from gateseal.strictjson import parse_json
from gateseal.text import decode

MAX_RECEIPT_BYTES = 128 * KB


class VerifiedReceipt(Struct, frozen=True, kw_only=True):
    """Every member has a fixed shape, so none can carry a stranger's prose."""

    format: Literal["safe-agent-pr-receipt", "safe-agent-work-receipt"]
    schema: str
    issuer: str
    signer_checked: bool
    """False when no key was given: the receipt is then whole, but anyone could have made it."""
    payload_sha256: str
    repository: str
    commit: str
    result: str
    pull_number: int | None = None
    countersigners: tuple[str, ...] = ()


def verify_receipt(document: bytes, key: PublicKey | None = None) -> VerifiedReceipt:
    """Raise `VerificationError` unless the receipt holds, and was issued by `key` if given."""
    parsed = parse_receipt(document)
    is_work = isinstance(parsed, dict) and "receipt" in parsed
    receipt = (_verify_work if is_work else _verify_pull_request)(parsed, key is not None)
    if key is not None and receipt.issuer != key.did:
        raise VerificationError(f"it was issued by {receipt.issuer}, not by {key.did}")
    return receipt


def parse_receipt(document: bytes) -> Any:
    if len(document) > MAX_RECEIPT_BYTES:
        raise VerificationError(f"it is over the limit of {describe_size(MAX_RECEIPT_BYTES)}")
    try:
        return parse_json(decode(document, "it"))
    except InputError as error:
        raise VerificationError(str(error)) from None


def _verify_pull_request(parsed: object, signer_checked: bool) -> VerifiedReceipt:
    receipt = open_pr_receipt(parsed)
    seen = receipt.payload
    return VerifiedReceipt(
        format="safe-agent-pr-receipt",
        schema=seen.schema,
        issuer=seen.issuer,
        signer_checked=signer_checked,
        payload_sha256=receipt.payload_sha256,
        repository=seen.repository,
        commit=seen.head_sha,
        result=seen.ci,
        pull_number=seen.pull_number,
    )


def _verify_work(parsed: object, signer_checked: bool) -> VerifiedReceipt:
    envelope = WorkReceipt.open(parsed)
    work = envelope.work
    return VerifiedReceipt(
        format="safe-agent-work-receipt",
        schema=work.schema,
        issuer=work.issuer,
        signer_checked=signer_checked,
        payload_sha256=envelope.receipt.payload_sha256,
        repository=work.repository,
        commit=work.commit,
        result=work.result,
        countersigners=envelope.countersigners,
    )
