"""Whoever has the gate's keys can sign any record. That crashes no reader, and mints no grant."""

import io
import json
from contextlib import redirect_stdout, suppress
from types import SimpleNamespace

import msgspec

from fuzz.edits import Edits, compact, scripts
from fuzz.verdicts import genuine_ledger, verdict
from gateseal.cli.commands.log import say_record
from gateseal.cli.reports import say_report
from gateseal.errors import VerificationError
from gateseal.evidence.capsule_export import write_bundle
from gateseal.evidence.formats.statement import sign_statement
from gateseal.evidence.report.as_csv import Table
from gateseal.evidence.report.build import compile_member_report
from gateseal.evidence.report.model import Period
from gateseal.keys import SigningKey
from gateseal.team.fleet import Pin
from gateseal.text import sha256
from support.ledgers import save, signed

FORGER = SigningKey(b"\x33" * 32)
# Kinds that the genuine ledger lacks, and that a report counts.
MORE = [
    ("lapsed", {"approver": "did:key:z6Mk", "ticket": "0a1b2c3d", "check": "word"}, None),
    ("unanswered", {"counts": {"not_allowed": 3}}, None),
    ("ungated", {}, {"executed": {"tool": "Bash", "input": {"command": "id"}}}),
    ("transcript", {"gate": "changed"}, {"tool": "Bash", "input": {"command": "id"}}),
    ("erased", {"by": "record", "records": [[1, 1]]}, {"summary": "1 detail"}),
]


def contents(ledger):
    for record in ledger.records:
        body = json.loads(record.canonical)
        told = {name: body[name] for name in ("kind", "time", "data")}
        yield told | {"detail": json.loads(record.detail or "null")}
    for kind, data, detail in MORE:
        yield {"kind": kind, "time": body["time"], "data": data, "detail": detail}


def sealed(ledger, entries, forged_from=None):
    key, previous = ledger.keys[0], None
    for seq, entry in enumerate(each for each in entries if isinstance(each, dict)):
        key = FORGER if seq == forged_from else key
        detail = entry.get("detail")
        detail = None if detail is None else encodable(compact(detail, ensure_ascii=False))
        body = {"format": "gateseal/1", "ledger": ledger.home.ledger, "seq": seq}
        body |= {"previous": previous, "detail_hash": detail and sha256(detail)}
        body |= {name: value for name, value in entry.items() if name != "detail"}
        yield (record := signed(key, encodable(compact(body, ensure_ascii=False)), detail))
        key, previous = ledger.keys[1] if entry.get("kind") == "rotated" else key, record.hash


def encodable(text):
    return text.encode(errors="backslashreplace").decode()


def grants_in(records):
    bodies = (record.read_body() for record in records)
    return {compact(body.data["grant"]) for body in bodies if body.kind == "approved"}


def report_on(ledger, records):
    stored = SimpleNamespace(records=lambda: iter(records), record=records.__getitem__)
    member = SimpleNamespace(pin=Pin.unnamed(ledger.home.first_key), ledger=stored)
    table = Table(io.BytesIO())
    report = compile_member_report(member, Period(), table.add)
    say_report(report)
    list(table.lines(report))
    key, path = ledger.keys[0], ledger.folder / "report"
    statement = sign_statement(msgspec.to_builtins(report), "id", records[-1].hash, [], key)
    path.write_text(json.dumps(statement))
    assert verdict(path, key=key.public).ok


def seeds():
    return scripts(1, each=12)


def feed(data):
    ledger, edits = genuine_ledger(), Edits(data[1:])
    entries = list(contents(ledger))
    # Mostly within one record, so that short records get their share of the edits.
    if (place := edits.below(len(entries) + 4)) < len(entries):
        entries[place] = edits.to_json(entries[place])
    else:
        entries = edits.to_lines(entries)
    records, forged = list(sealed(ledger, entries)), list(sealed(ledger, entries, place))
    if forged != records:
        assert not verdict(save(ledger.folder / "forged", forged), key=ledger.home.first_key).ok

    result = verdict(save(ledger.folder / "signed", records), key=ledger.home.first_key)

    assert result.ok or edits.changed
    if result.ok:
        assert result.released_by_grant <= 1 and grants_in(records) <= grants_in(ledger.records)
    with redirect_stdout(io.StringIO()):
        for record in records[place : place + 1]:
            with suppress(VerificationError):
                say_record(record)
        with suppress(VerificationError):
            report_on(ledger, records)
            assert result.ok
    if edits.take(1) == b"\0":  # seldom, since it syncs three files
        with suppress(VerificationError):
            write_bundle(ledger.home, records, ledger.folder / "bundle")
            assert result.ok and verdict(ledger.folder / "bundle", key=ledger.keys[1].public).ok
