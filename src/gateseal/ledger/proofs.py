"""A proof of one record: that it is in a checkpointed ledger, with no other action disclosed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from gateseal import strictjson
from gateseal.errors import InputError, VerificationError
from gateseal.keys import PublicKey
from gateseal.ledger import merkle
from gateseal.ledger.anchors import Anchors
from gateseal.ledger.chain import Verification
from gateseal.ledger.checkpoints import Checkpoint, file_name, read_note
from gateseal.ledger.lineage import Lineage
from gateseal.ledger.notes import Note, from_base64
from gateseal.ledger.records import Record, require_format
from gateseal.ledger.signatures import BrokenRecord
from gateseal.ledger.views import as_data
from gateseal.strictjson import limit_values
from gateseal.text import count_of

PROOF_FORMAT = "gateseal.proof/1"


class Included(Struct, frozen=True, forbid_unknown_fields=True):
    record: Record
    path: list[str]
    """The inclusion proof, in base64, from the leaf up."""


class Proof(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal["gateseal.proof/1"]
    checkpoint: str
    keys: list[Included]
    """The `opened` record, and each `rotated` one before the record that is proved."""
    proved: Included


class ProofVerification(Verification, kw_only=True):
    format: str = PROOF_FORMAT
    ledger: str | None = None
    size: int = 0
    """Of the ledger, at the proof's checkpoint."""
    witnesses: list[str] = field(default_factory=list)
    record: dict[str, Any] | None = None


def verify_proof(text: str, key: PublicKey, anchors: Anchors) -> ProofVerification:
    result = ProofVerification(key=key.did)
    try:
        proof = _parse(text)
        opened = proof.keys[0] if proof.keys else proof.proved
        with _blaming(0):
            lineage = Lineage.opened_by(opened.record, key)
        checkpoint, result.witnesses = _open_checkpoint(proof, lineage, anchors)
        _check_records(proof, lineage, checkpoint)
    except BrokenRecord as error:
        result.fail(error.seq, error.reason)
    except (VerificationError, InputError) as error:
        result.fail(None, str(error))
    else:
        result.ok, result.records = True, 1
        result.ledger, result.size = lineage.ledger, checkpoint.size
        result.record = as_data(proof.proved.record)
        _describe(result, proof.proved.record)
    return result


@contextmanager
def _blaming(seq: int) -> Iterator[None]:
    try:
        yield
    except VerificationError as error:
        raise BrokenRecord(seq, str(error)) from None


def _parse(text: str) -> Proof:
    limit_values(text, "the proof")
    members = strictjson.loads(text, "the proof")
    require_format(members, PROOF_FORMAT)
    try:
        return msgspec.convert(members, Proof)
    except msgspec.ValidationError as error:
        raise VerificationError(f"it is not a Gateseal proof ({error})") from None


def _open_checkpoint(
    proof: Proof, lineage: Lineage, anchors: Anchors
) -> tuple[Checkpoint, list[str]]:
    try:
        note = Note.parse(proof.checkpoint)
        checkpoint = Checkpoint.open(note, lineage.log)
    except VerificationError as error:
        raise VerificationError(f"the proof's checkpoint does not count: {error}") from None
    for path in anchors.paths:
        kept = read_note(path / file_name(checkpoint) if path.is_dir() else path)
        if Checkpoint.open(kept, lineage.log) != checkpoint:
            raise VerificationError(
                f"the proof leads to another checkpoint than {path}. "
                "Ask for one that is made with `gateseal prove SEQ --checkpoint FILE`"
            )
        note = note.adding(*kept.signatures)
    cosigners = note.signed_by(anchors.quorum.witnesses)
    if len(cosigners) < anchors.quorum.needed:
        raise VerificationError(anchors.quorum.shortfall(len(cosigners)))
    return checkpoint, sorted(key.name for key in cosigners)


def _check_records(proof: Proof, lineage: Lineage, checkpoint: Checkpoint) -> None:
    proved = proof.proved.record.read_body().seq
    for place, included in enumerate(proof.keys):
        with _blaming(seq := included.record.read_body().seq):
            _check_included(included, lineage, checkpoint)
            if seq >= proved:
                raise VerificationError("it does not come before the record that is proved")
            if place:
                lineage = lineage.rotated_by(included.record)
    with _blaming(proved):
        _check_included(proof.proved, lineage, checkpoint)


def _check_included(included: Included, lineage: Lineage, checkpoint: Checkpoint) -> None:
    body = lineage.open(included.record)
    leaf = merkle.leaf_hash(included.record.canonical.encode())
    path = [from_base64(each, 32) for each in included.path]
    merkle.check_inclusion(leaf, body.seq, checkpoint.size, checkpoint.root, path)


def _describe(result: ProofVerification, record: Record) -> None:
    body = record.read_body()
    result.notes.append(
        f"It is record {body.seq} ({body.kind}, {body.time}) of ledger {body.ledger}, "
        f"at a checkpoint of {count_of(result.size, 'record')}"
    )
    if result.witnesses:
        result.notes.append(f"Cosigned by {', '.join(result.witnesses)}")
    else:
        result.not_proved.append("that others were shown this same ledger. That takes a witness.")
    result.not_proved.append("anything of the other records, such as an approval that it names.")
