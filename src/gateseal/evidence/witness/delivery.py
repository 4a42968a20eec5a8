"""Sends a checkpoint to every destination that the policy names, and notes how each went."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from gateseal import clock, locks
from gateseal.errors import GatesealError, HomeError, VerificationError
from gateseal.evidence.checkpoints import consistency_proof, require_growth, sign_checkpoint
from gateseal.evidence.witness.client import DestinationFailed, request_cosignature
from gateseal.evidence.witness.status import (
    Anchoring,
    Destination,
    anchoring_status,
    cosigned_file,
    save_status,
)
from gateseal.files import write_atomically
from gateseal.home import Home
from gateseal.ledger.checkpoints import Checkpoint, file_name, files_in, read_note
from gateseal.ledger.notes import WITNESS, Note, NoteKey, SignatureLine
from gateseal.policy.settings import AnchorSettings

_LOCK_SECONDS = 120


def deliver(home: Home, settings: AnchorSettings) -> Anchoring:
    """One at a time, so that no witness is sent an older checkpoint after a newer one."""
    _ = home.store  # so that a missing home is reported as that
    home.anchors_folder.mkdir(mode=0o700, exist_ok=True)
    try:
        lock = locks.acquire(home.anchors_folder, _LOCK_SECONDS)
    except TimeoutError:
        raise HomeError("An earlier delivery is stuck. Check that the folder responds.") from None
    with lock:
        save_status(home, _deliver(home, anchoring_status(home, settings).destinations))
    return anchoring_status(home, settings)


def _deliver(home: Home, destinations: list[Destination]) -> list[Destination]:
    try:
        note = sign_checkpoint(home)
    except (GatesealError, OSError) as error:
        return [_failed(each, error) for each in destinations]
    # Side by side, so that one which is down holds up no other.
    with ThreadPoolExecutor(len(destinations)) as pool:
        outcomes = list(pool.map(lambda each: _send(home, each, note), destinations))
    if cosignatures := [line for _, line in outcomes if line]:
        _keep_cosigned(home, note, cosignatures)
    return [destination for destination, _ in outcomes]


def _send(home: Home, to: Destination, note: Note) -> tuple[Destination, SignatureLine | None]:
    checkpoint, cosignature = Checkpoint.claimed_by(note), None
    try:
        if to.key is None:
            _put_in_folder(home, Path(os.path.expanduser(to.name)), note)
        else:
            cosignature = request_cosignature(
                to.name,
                NoteKey.parse(to.key, WITNESS),
                note,
                to.records,
                lambda old_size: consistency_proof(home, old_size, checkpoint.size),
            )
    except (GatesealError, OSError) as error:
        return _failed(to, error), None
    return Destination(to.kind, to.name, to.key, checkpoint.size, clock.now()), cosignature


def _failed(destination: Destination, error: Exception) -> Destination:
    # An outage that follows a conflict must not make it look settled.
    if destination.conflict and not isinstance(error, VerificationError):
        return destination
    problem = error.strerror if isinstance(error, OSError) else None
    conflict = isinstance(error, VerificationError)
    return replace(destination, problem=problem or str(error), conflict=conflict)


def _put_in_folder(home: Home, folder: Path, note: Note) -> None:
    if folder.resolve().is_relative_to(home.path.resolve()):
        raise DestinationFailed("it is inside the home, where a checkpoint anchors nothing")
    folder.mkdir(exist_ok=True)  # but not its parents, which may be a disk that is not mounted
    checkpoint = Checkpoint.claimed_by(note)
    if earlier := files_in(folder, checkpoint.origin):
        try:
            last = Checkpoint.open(read_note(earlier[-1]), home.writer.lineage().log)
            require_growth(home, last, checkpoint)
        except VerificationError as error:
            raise VerificationError(
                f"the ledger does not continue {earlier[-1].name}: {error}"
            ) from None
        if last == checkpoint:
            return
    write_atomically(folder / file_name(checkpoint), str(note).encode(), 0o644)


def _keep_cosigned(home: Home, note: Note, cosignatures: list[SignatureLine]) -> None:
    try:
        kept = read_note(cosigned_file(home))
    except GatesealError:
        kept = note
    cosigned = (kept if kept.text == note.text else note).adding(*cosignatures)
    write_atomically(cosigned_file(home), str(cosigned).encode())
