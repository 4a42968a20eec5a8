"""A witness: it cosigns a log's checkpoint only if that continues the last one it cosigned."""

from collections import defaultdict
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path

from msgspec import Struct

from gateseal import clock, locks
from gateseal.errors import VerificationError
from gateseal.evidence.witness.protocol import SIZE_TYPE, Submission, monitoring_path
from gateseal.files import write_atomically
from gateseal.keys import SigningKey, custody
from gateseal.ledger import merkle
from gateseal.ledger.checkpoints import SUFFIX, Checkpoint, read_note
from gateseal.ledger.notes import WITNESS, Note, NoteKey
from gateseal.text import sha256

_LOCK_SECONDS = 30


class Reply(Struct, frozen=True):
    status: HTTPStatus
    text: str
    content_type: str = "text/plain; charset=utf-8"


class Cosigner:
    """Its key and what it has cosigned are kept in `folder`, which several processes may share."""

    def __init__(self, folder: Path, logs: Iterable[NoteKey], name: str | None = None) -> None:
        self._folder = folder
        self._logs: dict[str, list[NoteKey]] = defaultdict(list)
        for log in logs:
            self._logs[log.name].append(log)
        self._monitored = {monitoring_path(origin): origin for origin in self._logs}
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        key_file = folder / "key.json"
        with locks.acquire(self._folder, _LOCK_SECONDS):
            if not key_file.exists():
                custody.save_key(key_file, SigningKey.generate())
        self._key = custody.load_key(key_file)
        public = self._key.public
        self.key = NoteKey(name or f"gateseal-witness/{public.hex[:8]}", WITNESS, public)

    def add(self, body: bytes) -> Reply:
        """The checks, and their statuses, come in the specification's order."""
        try:
            submission = Submission.parse(body)
            checkpoint = Checkpoint.claimed_by(submission.note)
        except VerificationError as error:
            return Reply(HTTPStatus.BAD_REQUEST, f"{error}\n")
        if checkpoint.origin not in self._logs:
            return Reply(HTTPStatus.NOT_FOUND, "this witness does not know that log\n")
        try:
            signers = submission.note.signed_by(self._logs[checkpoint.origin])
        except VerificationError:
            signers = []
        if not signers:
            return Reply(HTTPStatus.FORBIDDEN, "the log's key did not sign the checkpoint\n")
        if submission.old_size > checkpoint.size:
            return Reply(HTTPStatus.BAD_REQUEST, "the old size is above the checkpoint's\n")
        # One step, or two overlapping requests could move the stored head backwards.
        with locks.acquire(self._folder, _LOCK_SECONDS):
            return self._advance(submission, checkpoint, signers)

    def latest(self, path: str) -> Reply:
        origin = self._monitored.get(path)
        note = None if origin is None else self._stored(origin)
        if note is None:
            return Reply(HTTPStatus.NOT_FOUND, "this witness has no such checkpoint\n")
        return Reply(HTTPStatus.OK, str(note))

    def _advance(self, submission: Submission, new: Checkpoint, signers: list[NoteKey]) -> Reply:
        stored = self._stored(new.origin)
        old = Checkpoint.claimed_by(stored) if stored else Checkpoint("", 0, merkle.EMPTY_ROOT)
        if submission.old_size != old.size:
            return Reply(HTTPStatus.CONFLICT, f"{old.size}\n", SIZE_TYPE)
        try:
            merkle.check_consistency(old.size, old.root, new.size, new.root, submission.proof)
        except VerificationError as error:
            return Reply(HTTPStatus.UNPROCESSABLE_ENTITY, f"{error}\n")
        note = submission.note
        cosignature = note.cosign(self.key.name, self._key, clock.now() // clock.SECOND)
        checked = {(key.name, key.id) for key in signers}
        kept = [line for line in note.signatures if (line.name, line.key_id) in checked]
        cosigned = Note(note.text).adding(*kept, cosignature)
        write_atomically(self._file_of(new.origin), str(cosigned).encode())
        return Reply(HTTPStatus.OK, str(cosignature))

    def _stored(self, origin: str) -> Note | None:
        """A file that is damaged raises. Taking it for none would let any history in."""
        file = self._file_of(origin)
        return read_note(file) if file.exists() else None

    def _file_of(self, origin: str) -> Path:
        return self._folder / f"{sha256(origin)}{SUFFIX}"
