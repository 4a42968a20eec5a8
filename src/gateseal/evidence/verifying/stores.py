"""Verifies a ledger where it is kept: in a home, or in a team's database."""

from collections.abc import Iterator

import msgspec

from gateseal.errors import HomeError, Unreachable, VerificationError
from gateseal.evidence.verifying.demands import Demands
from gateseal.evidence.verifying.records import Progress, reporting, skimmed, verify_records
from gateseal.home import Home
from gateseal.keys import PublicKey
from gateseal.ledger.records import Record
from gateseal.ledger.runs import Run
from gateseal.ledger.verify import LedgerVerification
from gateseal.store.base import Ledger
from gateseal.text import count_of

_NO_DEMANDS = Demands()


def verify_home(
    home: Home, demands: Demands = _NO_DEMANDS, progress: Progress | None = None
) -> LedgerVerification:
    try:
        remembered = home.store.remembered_head()
        key, size = demands.key or home.first_key, home.store.size()
    except Unreachable:
        raise
    except HomeError as error:
        result = LedgerVerification()
        result.fail(None, str(error))
        return result
    if home.last_checkpoint_file.exists():
        anchors = msgspec.structs.replace(demands.anchors, own=home.last_checkpoint_file)
        demands = msgspec.structs.replace(demands, anchors=anchors)
    records = skimmed(home.path, size, demands, progress) or reporting(
        home.store.records(), progress, lambda count: count / size
    )
    result = verify_records(_blaming_the_ledger(records), key, demands, local=True)
    if result.ok and remembered:
        hold_to_memory(home.store, remembered, result)
    return result


def verify_stored(ledger: Ledger, key: PublicKey, demands: Demands) -> LedgerVerification:
    """Another gate's ledger, in a shared store."""
    return verify_records(_blaming_the_ledger(ledger.records()), key, demands, local=True)


def hold_to_memory(ledger: Ledger, head: Record, result: LedgerVerification) -> None:
    """Fail a ledger that verifies, but does not have the head that its own gate remembers."""
    seq = head.read_body().seq
    if result.records <= seq:
        sealed = count_of(seq + 1, "record")
        result.fail(result.records, f"it has gone backwards: this gate has sealed {sealed}")
    elif (found := ledger.record(seq)) is None or found.canonical != head.canonical:
        result.fail(seq, "it is not the record that this gate sealed in that place")


def _blaming_the_ledger(records: Iterator[Record | Run]) -> Iterator[Record | Run]:
    """A store that cannot be read is one that fails, at the record where the reading stopped."""
    try:
        yield from records
    except Unreachable:
        raise
    except HomeError as error:
        raise VerificationError(str(error)) from None
