"""A verifier that follows "The chain" in ../ledger.md, and shares no code with Gateseal.

Usage: python verify.py ledger.jsonl KEY

It needs PyNaCl. It takes an export in UTF-8 with no gap, and the `hex` that
`gateseal key show --json` prints. It prints the number of records and the Merkle root, which are
the second and third lines of a checkpoint of that size. It checks no approval.
"""

import base64
import hashlib
import json
import sys
from pathlib import Path

from nacl.signing import VerifyKey

BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def need(holds: object, what: str) -> None:
    if not holds:
        sys.exit(f"FAILED at record {len(leaves)}: {what}")


def key_of(did: str) -> bytes:
    number = sum(BASE58.index(digit) * 58**place for place, digit in enumerate(did[:8:-1]))
    need(did.startswith("did:key:z") and number >> 256 == 0xED01, "key")
    return number.to_bytes(34, "big")[2:]


def root(hashes: list[bytes]) -> bytes:
    if len(hashes) == 1:
        return hashes[0]
    split = 1 << (len(hashes) - 1).bit_length() - 1
    return sha256(b"\1" + root(hashes[:split]) + root(hashes[split:]))


key, ledger, previous, leaves = bytes.fromhex(sys.argv[2]), None, None, []
for line in filter(bytes.strip, Path(sys.argv[1]).read_bytes().split(b"\n")):
    record = json.loads(line)
    text, detail, body = record["canonical"], record["detail"], json.loads(record["canonical"])
    need(sha256(text.encode()).hex() == record["hash"], "hash")
    canonical = json.dumps(body, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    need(canonical == text, "form")
    message = f"gateseal.record/1 {record['hash']}".encode()
    VerifyKey(key).verify(message, bytes.fromhex(record["signature"]))
    ledger = ledger or body["ledger"]
    need((body["format"], body["ledger"]) == ("gateseal/1", ledger), "format or ledger")
    need((body["seq"], body["previous"]) == (len(leaves), previous), "link")
    need(detail is None or sha256(detail.encode()).hex() == body["detail_hash"], "detail")
    need((body["kind"] == "opened") == (not leaves), "opening")
    need(leaves or key_of(body["data"]["key"]) == key, "first key")
    if body["kind"] == "rotated":
        key = key_of(body["data"]["key"])
    previous = record["hash"]
    leaves.append(sha256(b"\0" + text.encode()))
need(leaves, "the ledger is empty")
print(len(leaves), base64.b64encode(root(leaves)).decode(), sep="\n")
