"""Without the gate's key, no edit makes an export, proof, checkpoint or report say anything new."""

import base64
import functools
import json

import msgspec

from fuzz.edits import Edits, as_lines, from_lines, scripts
from fuzz.verdicts import genuine_ledger, verdict
from gateseal.evidence.checkpoints import prove, sign_checkpoint
from gateseal.evidence.report.build import signed_report
from gateseal.evidence.report.model import Period
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.fleet import sum_up, verify_in_export
from gateseal.keys import SigningKey
from gateseal.ledger.anchors import Anchors
from gateseal.ledger.checkpoints import Quorum
from gateseal.ledger.notes import WITNESS, NoteKey
from gateseal.ledger.views import as_data
from gateseal.policy import PolicySource
from gateseal.team.fleet import Pin
from gateseal.text import decode

COSIGNER = SigningKey(b"\x44" * 32)
QUORUM = Quorum([NoteKey("witness", WITNESS, COSIGNER.public)], 1)


@functools.cache
def genuine():
    ledger = genuine_ledger()
    home, note = ledger.home, sign_checkpoint(ledger.home)
    ledger.note = note.adding(note.cosign("witness", COSIGNER, 1_800_000_000))
    ledger.export = b"".join(record.as_line() for record in ledger.records)
    ledger.proof = msgspec.to_builtins(prove(home, len(ledger.records) - 1, ledger.note))
    ledger.envelope = signed_report(home, PolicySource("coding").current(), Period())
    ledger.statement = json.loads(base64.b64decode(ledger.envelope["payload"]))
    return ledger


def saved(data, name="evidence"):
    (path := genuine().folder / name).write_bytes(data)
    return path


def edited(edits, document):
    if edits.pick([False, False, True]):
        return edits.to_bytes(json.dumps(document).encode())
    return json.dumps(edits.to_json(document)).encode()


def export(edits):
    ledger, quick = genuine(), edits.pick([False, True])
    if edits.pick([False, True]):
        data = edits.to_bytes(ledger.export)
    else:
        data = as_lines(edits.to_lines(from_lines(ledger.export)))
    path, key = saved(data), ledger.home.first_key
    result = verdict(path, key=key, quick=quick)
    in_fleet = sum_up(verify_in_export(path, [Pin.unnamed(key)], Requirements(quick=quick)))
    if result.ok or in_fleet.ok:
        lines = from_lines(decode(data, "it").encode())
        assert len(lines) == result.records == in_fleet.records <= len(ledger.records)
        for line, record in zip(lines, ledger.records, strict=False):
            assert line["canonical"] == record.canonical and line["detail"] in (None, record.detail)
            assert quick or line["signature"] == record.signature
    return result


def proof(edits):
    ledger = genuine()
    path = saved(edited(edits, ledger.proof))
    result = verdict(path, key=ledger.home.first_key, anchors=Anchors((), QUORUM))
    if result.ok:
        record = ledger.records[result.record["seq"]]
        assert result.record in (as_data(record), as_data(record.without_detail()))
        assert (result.size, result.witnesses) == (len(ledger.records), ["witness"])
    return result


def checkpoint(edits):
    ledger = genuine()
    data = edits.to_bytes(str(ledger.note).encode())
    anchors = Anchors([saved(data, "checkpoint")], QUORUM)
    result = verdict(saved(ledger.export), key=ledger.home.first_key, anchors=anchors, quick=True)
    if result.ok:
        text = decode(data, "it").replace("\r\n", "\n").strip() + "\n"
        assert text.startswith(ledger.note.text + "\n")
        assert all(str(line) in text for line in ledger.note.signatures)
    return result


def report(edits):
    ledger = genuine()
    if edits.pick([False, True]):
        payload = base64.b64encode(edited(edits, ledger.statement)).decode()
        data = json.dumps(ledger.envelope | {"payload": payload}).encode()
    else:
        data = edited(edits, ledger.envelope)
    result = verdict(saved(data), key=ledger.home.first_key)
    if result.ok:
        assert result.report == ledger.statement["predicate"]["report"]
        assert result.head == ledger.records[-1].hash
    return result


KINDS = (export, proof, checkpoint, report)


def seeds():
    return scripts(len(KINDS), each=4)


def feed(data):
    edits = Edits(data)
    result = edits.pick(KINDS)(edits)
    assert result.ok or len(data) > 1
