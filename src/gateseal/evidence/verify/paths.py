"""Finds out what a file or folder holds, and verifies it."""

import io
import json
import re
from pathlib import Path
from typing import BinaryIO, cast

from gateseal.errors import InputError
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.ledgers import (
    Progress,
    reporting,
    skimmed,
    verify_archive,
    verify_records,
)
from gateseal.files import KB, open_to_read
from gateseal.home import Home
from gateseal.ledger.archives import MAGIC, Archive
from gateseal.ledger.chain import Verification
from gateseal.ledger.exports import read_export
from gateseal.ledger.proofs import PROOF_FORMAT, verify_proof
from gateseal.ledger.records import FORMAT, MAX_LINE_BYTES
from gateseal.text import decode

_BUFFER = 256 * KB
# The other readers open their file a second time.
_NOT_FROM_A_PIPE = "Only an export or a proof can come from a pipe. Save anything else to a file."
_EXPORT = re.compile(r'\{\s*"canonical"\s*:\s*"\{\\"data\\":|(?i:<!doctype html>)')
# Its members may come in any order.
_PROOF = re.compile(
    r'\{\s*"(format"\s*:\s*"gateseal\.proof/|checkpoint"\s*:\s*"gateseal/|proved"|keys"\s*:\s*\[)'
)
_PLAIN_REPORT = re.compile(r'\{\s*"format"\s*:\s*"gateseal\.(fleet-)?report/')


def verify_path(
    path: Path, required: Requirements, progress: Progress | None = None
) -> Verification:
    if path.is_dir():
        return _verify_foreign(path, required) or _unreadable(_advice_for_folder(path))
    try:
        file = open_to_read(path, "the ledger")
    except InputError as error:
        return _unreadable(str(error))
    with io.BufferedReader(cast(io.RawIOBase, file), _BUFFER) as stream:
        head = stream.peek(KB)[:KB]
        start = head.decode(json.detect_encoding(head[:4]), errors="replace").lstrip()
        if not head:
            return _unreadable("the ledger is empty, which proves nothing", FORMAT)
        if head.startswith(MAGIC) and path.is_file():
            return _verify_archive(path, required)
        if _PROOF.match(start):
            return _verify_proof(path, stream, required)
        if start and not _EXPORT.match(start) and (other := _verify_other(path, start, required)):
            return other
        return _verify_export(path, stream, required, progress)


def _verify_archive(path: Path, required: Requirements) -> Verification:
    try:
        archive = Archive(path)
    except InputError as error:
        return _unreadable(f"{error} If it is a compressed export, unpack it first.")
    return verify_archive(archive, required.require_key("An archive"), required)


def _verify_other(path: Path, start: str, required: Requirements) -> Verification | None:
    """None if it may yet be an export, whose first record is damaged."""
    if start.startswith("gateseal/"):
        return _unreadable(f"{path} is a checkpoint. Give it with --checkpoint.")
    if _PLAIN_REPORT.match(start):
        return _unreadable(f"{path} is a report with no signature. Ask for --format in-toto.")
    if start.startswith("SQLite") and Home(path.parent).exists:
        return _unreadable(_advice_for_folder(path.parent))
    if not path.is_file():
        return None if required.key else _unreadable(_NOT_FROM_A_PIPE)
    if foreign := _verify_foreign(path, required):
        return foreign
    if required.key is None or start.startswith("SQLite"):
        return _unreadable(
            f"{path} is no ledger, proof or receipt that Gateseal knows. "
            "For a home's own ledger, leave out PATH."
        )
    return None


def _verify_export(
    path: Path,
    stream: "io.BufferedReader[io.RawIOBase]",
    required: Requirements,
    progress: Progress | None,
) -> Verification:
    size = path.stat().st_size
    is_plain = path.is_file() and stream.peek().startswith(b'{"')
    records = (is_plain and skimmed(path.resolve(), size, required, progress)) or reporting(
        read_export(stream, str(path)), progress if size else None, lambda _: stream.tell() / size
    )
    result = verify_records(records, required.require_key("A ledger"), required, local=False)
    if result.ledger is None and not path.is_file():
        result.notes.append(_NOT_FROM_A_PIPE)
    return result


def _verify_proof(path: Path, stream: BinaryIO, required: Requirements) -> Verification:
    key = required.require_key("A proof")
    if required.archives:
        raise InputError("--archive goes with a ledger, not a proof.")
    if required.approvers or required.expected_head:
        raise InputError("--approver and --expected-head need the whole ledger, not a proof.")
    try:
        if len(data := stream.read(MAX_LINE_BYTES + 1)) > MAX_LINE_BYTES:
            raise InputError(f"{path} is too large to be a proof.")
        text = decode(data, str(path))
    except InputError as error:
        return _unreadable(str(error), PROOF_FORMAT)
    return verify_proof(text, key, required.anchors)


def _verify_foreign(path: Path, required: Requirements) -> Verification | None:
    from gateseal.evidence.formats import recognise

    reader = recognise(path)
    if reader is None:
        return None
    # A requirement that was passed over would let a file of another format stand in for a ledger.
    if required.approvers or required.anchors.paths or required.anchors.quorum.witnesses:
        return _unreadable(
            f"{path} is not a Gateseal ledger, so it cannot meet --approver, --checkpoint "
            "or --witness."
        )
    return reader(path, required)


def _advice_for_folder(path: Path) -> str:
    if Home(path).exists:
        return f"{path} is a Gateseal home. To verify its ledger, give it with --home."
    return f"The folder {path} holds no ledger that Gateseal knows. Name the file itself."


def _unreadable(reason: str, format: str = "unknown") -> Verification:
    result = Verification(format=format)
    result.fail(None, reason)
    return result
