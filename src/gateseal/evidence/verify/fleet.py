"""Verifies the ledgers of a list of gates, one after another."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from gateseal.errors import InputError, VerificationError
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.ledgers import verify_home, verify_records, verify_stored
from gateseal.files import open_to_read
from gateseal.home import Home
from gateseal.ledger.chain import Verification
from gateseal.ledger.exports import read_export
from gateseal.ledger.records import FORMAT, Record
from gateseal.ledger.verify import LedgerVerification
from gateseal.team.fleet import Fleet, Pin

_OPENED = '"kind":"opened"'


class GateVerification(Struct, frozen=True):
    gate: str
    key: str
    result: LedgerVerification


class FleetVerification(Verification, kw_only=True):
    format: str = FORMAT
    gates: list[GateVerification] = msgspec.field(default_factory=list)


def verify_in_store(
    home: Home, pins: list[Pin], required: Requirements
) -> Iterator[GateVerification]:
    for pin, ledger in Fleet(home).ledgers(pins).items():
        own = msgspec.structs.replace(required, key=pin.key)
        if ledger is None:
            yield _missing(pin)
        elif ledger is home.store:
            yield GateVerification(pin.name, pin.key.did, verify_home(home, own))
        else:
            yield GateVerification(pin.name, pin.key.did, verify_stored(ledger, pin.key, own))


def verify_in_export(
    path: Path, pins: list[Pin], required: Requirements
) -> Iterator[GateVerification]:
    """`export --all` writes whole ledgers, one after another. One that is not listed fails."""
    listed = {pin.key.did: pin for pin in pins}
    unseen = dict(listed)
    try:
        with open_to_read(path, "the export") as file:
            for (_, key), records in itertools.groupby(read_export(file, str(path)), _Openings()):
                if pin := unseen.pop(key, None):
                    result = verify_records(records, pin.key, required, local=False)
                    yield GateVerification(pin.name, key, result)
                elif key in listed:
                    yield _failed(listed[key].name, key, "the file has its ledger twice")
                else:
                    yield _failed(str(path), key, "it has records of a gate that is not listed")
    except (VerificationError, InputError) as error:
        yield _failed(str(path), "", str(error))
    yield from map(_missing, unseen.values())


def sum_up(gates: Iterable[GateVerification]) -> FleetVerification:
    whole = FleetVerification(ok=True, gates=list(gates))
    for each in whole.gates:
        whole.records += each.result.records
        whole.quick |= each.result.quick
        for problem in each.result.problems:
            whole.fail(problem.seq, f"{each.gate}: {problem.reason}")
    return whole


class _Openings:
    """Tells, for each record in turn, which `opened` record it follows and the key named there."""

    def __init__(self) -> None:
        self._count, self._key = 0, ""

    def __call__(self, record: Record) -> tuple[int, str]:
        if _OPENED in record.canonical and (body := record.read_body()).kind == "opened":
            self._count, self._key = self._count + 1, str(body.data.get("key"))
        return self._count, self._key


def _missing(pin: Pin) -> GateVerification:
    return _failed(pin.name, pin.key.did, "its ledger is missing")


def _failed(gate: str, key: str, reason: str) -> GateVerification:
    result = LedgerVerification()
    result.fail(None, reason)
    return GateVerification(gate, key, result)
