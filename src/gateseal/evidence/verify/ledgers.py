"""Feeding Gateseal's own ledgers to the verifier, and making things from what it has verified."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import msgspec
from msgspec import DecodeError

from gateseal.errors import HomeError, Unreachable, VerificationError
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.parallel import count_parts, skim
from gateseal.home import Home
from gateseal.keys import PublicKey, SigningKey, custody
from gateseal.ledger.anchors import Anchors
from gateseal.ledger.archives import Archive, joined
from gateseal.ledger.gaps import Gap
from gateseal.ledger.records import Record
from gateseal.ledger.runs import Run
from gateseal.ledger.spans import common, merged
from gateseal.ledger.verify import LedgerVerification, verify
from gateseal.store.base import Ledger
from gateseal.store.tree import Tree
from gateseal.text import count_of

Progress = Callable[[float], None]
"""Told what share of the work is done, now and then."""

_PROGRESS_EVERY = 4096


def verify_records(
    records: Iterator[Record | Run],
    key: PublicKey,
    required: Requirements,
    *,
    local: bool,
    whole_before: int | None = None,
) -> LedgerVerification:
    if required.archives:  # and so nothing has been skimmed
        records = joined(cast(Iterator[Record], records), required.archives)
    result = verify(
        records,
        key,
        approvers=required.approvers,
        anchors=required.anchors,
        expected_head=required.expected_head,
        quick=required.quick,
        local=local,
        whole_before=whole_before,
    )
    result.notes += [f"With the archive {each.path}" for each in required.archives]
    return result


def verify_archive(archive: Archive, key: PublicKey, required: Requirements) -> LedgerVerification:
    """By itself. Its heading is not signed, so it is held to the `gap` record that it ends with."""
    before, sealed = archive.heading.before, list[Record]()

    def noting() -> Iterator[Record]:
        for record in archive.records():
            if '"kind":"gap"' in record.canonical:
                sealed.append(record)
            yield record

    result = verify_records(noting(), key, required, local=False, whole_before=before)
    result.format = archive.heading.format
    if result.ok:
        bodies = (body for record in sealed if (body := record.read_body()).kind == "gap")
        own = [gap for gap in map(Gap.read, bodies) if gap.is_archive and gap.before == before]
        if not own or result.ledger != archive.heading.ledger:
            result.fail(None, "it lacks the record that seals it, so it has been cut short")
        elif all(missing := [common(merged(gap.records), result.archived) for gap in own]):
            result.fail(missing[-1][0][0], "it is missing from the archive")
        result.not_proved.append(f"anything from record {before} on, where the archive ends.")
    return result


def skimmed(
    source: Path, size: int, required: Requirements, progress: Progress | None
) -> Iterator[Record | Run] | None:
    """None if the check needs every record, or the ledger is too short to share out."""
    # A checkpoint's root is made from every record.
    if not required.quick or required.anchors.paths or required.anchors.own or required.archives:
        return None
    parts = count_parts(source, size)
    return skim(source, parts, progress) if parts else None


def reporting(
    records: Iterator[Record], progress: Progress | None, share: Callable[[int], float]
) -> Iterator[Record]:
    def reported(progress: Progress) -> Iterator[Record]:
        for count, record in enumerate(records, 1):
            if count % _PROGRESS_EVERY == 0:
                progress(share(count))
            yield record

    return reported(progress) if progress else records


# Verifies a ledger where it is kept: in a home, or in a team's database.

_NO_REQUIREMENTS = Requirements()


def verify_home(
    home: Home, required: Requirements = _NO_REQUIREMENTS, progress: Progress | None = None
) -> LedgerVerification:
    try:
        remembered = home.store.remembered_head()
        key, size = required.key or home.first_key, home.store.size()
    except Unreachable:
        raise
    except HomeError as error:
        result = LedgerVerification()
        result.fail(None, str(error))
        return result
    required = msgspec.structs.replace(required, anchors=with_own(home, required.anchors))
    records = skimmed(home.path, size, required, progress) or reporting(
        home.store.records(), progress, lambda count: count / size
    )
    result = verify_records(_blaming_the_ledger(records), key, required, local=True)
    if result.ok and remembered:
        hold_to_memory(home.store, remembered, result)
    return result


def with_own(home: Home, anchors: Anchors) -> Anchors:
    """With the home's last checkpoint, and the leaves that it has kept of archived records."""
    own = home.last_checkpoint_file if home.last_checkpoint_file.exists() else None
    return msgspec.structs.replace(anchors, own=own, leaves=Tree(home.store, home.ledger).leaves)


def verify_stored(ledger: Ledger, key: PublicKey, required: Requirements) -> LedgerVerification:
    """Another gate's ledger, in a shared store."""
    return verify_records(_blaming_the_ledger(ledger.records()), key, required, local=True)


def hold_to_memory(ledger: Ledger, head: Record, result: LedgerVerification) -> None:
    """Fail a ledger that verifies, but does not have the head that its own gate remembers."""
    seq = head.read_body().seq
    if result.size <= seq:
        sealed = count_of(seq + 1, "record")
        result.fail(result.size, f"it has gone backwards: this gate has sealed {sealed}")
    elif (found := ledger.record(seq)) and found.canonical != head.canonical:
        result.fail(seq, "it is not the record that this gate sealed in that place")


def _blaming_the_ledger(records: Iterator[Record | Run]) -> Iterator[Record | Run]:
    """A store that cannot be read is one that fails, at the record where the reading stopped."""
    try:
        yield from records
    except Unreachable:
        raise
    except HomeError as error:
        raise VerificationError(str(error)) from None


# Making something from a ledger in the same pass that verifies it.
#
# Whatever is signed afresh must come from verified records, or a forged one would gain a signature.


def follow_verified(
    home: Home, records: Iterable[Record], see: Callable[[Record], None], *, local: bool
) -> LedgerVerification:
    """Show `see` each record. What it made may be used only once this has returned."""
    remembered, anchors = home.store.remembered_head(), with_own(home, Anchors())
    result = follow_ledger(records, home.first_key, see, anchors, local=local)
    if remembered and local:
        hold_to_memory(home.store, remembered, result)
    return _require_ok(result)


def follow_ledger(
    records: Iterable[Record],
    key: PublicKey,
    see: Callable[[Record], None],
    anchors: Anchors,
    *,
    local: bool,
) -> LedgerVerification:
    """The same, for a ledger that need not be this home's."""

    def shown() -> Iterator[Record]:
        for record in records:
            yield record
            with blaming_the_record():
                see(record)

    return _require_ok(verify(shown(), key, anchors=anchors, local=local))


@contextmanager
def blaming_the_record() -> Iterator[None]:
    """The verifier checks only the members that tell the story. The others may be anything."""
    try:
        yield
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
        DecodeError,
    ) as error:
        raise VerificationError(f"a record cannot be understood ({error!r})") from None


def _require_ok(result: LedgerVerification) -> LedgerVerification:
    if not result.ok:
        problem = result.problems[0]
        raise VerificationError(
            f"The ledger does not verify{problem.place}, so nothing was written: "
            f"{problem.reason.rstrip('.')}. See `gateseal verify`."
        )
    return result


def current_record_key(home: Home) -> SigningKey:
    # An empty entry completes a change of key that was interrupted.
    with home.writer.entry():
        return custody.load_key(home.record_key_file)
