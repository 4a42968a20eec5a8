"""The other side: a witness, and its HTTP server."""

import socket
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

from msgspec import Struct

from gateseal import clock, locks
from gateseal.errors import GatesealError, VerificationError
from gateseal.evidence.witness.protocol import ADD_PATH, SIZE_TYPE, Submission, monitoring_path
from gateseal.files import write_atomically
from gateseal.keys import SigningKey, custody
from gateseal.ledger import merkle
from gateseal.ledger.checkpoints import SUFFIX, Checkpoint, parse_size, read_note
from gateseal.ledger.notes import MAX_NOTE_BYTES, WITNESS, Note, NoteKey
from gateseal.text import sha256

# A witness: it cosigns a log's checkpoint only if that continues the last one it cosigned.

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


# Puts a `Cosigner` on HTTP.

_SILENCE_SECONDS = 10
_MOST_CONNECTIONS = 64


class WitnessServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(
        self, cosigner: Cosigner, host: str, port: int, report: Callable[[str], None]
    ) -> None:
        """`report` is told of each fault, and of each checkpoint that contradicts an earlier."""
        self.cosigner, self.report = cosigner, report
        self._places = threading.Semaphore(_MOST_CONNECTIONS)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), Handler)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"

    def process_request(self, request: Any, client_address: Any) -> None:
        self._places.acquire()
        super().process_request(request, client_address)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exception(), ConnectionError):
            self.report(f"A request failed: {error!r}")


class Handler(BaseHTTPRequestHandler):
    server: WitnessServer
    timeout = _SILENCE_SECONDS

    def do_GET(self) -> None:
        self._answer(lambda: self.server.cosigner.latest(self.path))

    def do_POST(self) -> None:
        try:
            length = parse_size(self.headers.get("Content-Length", ""))
        except VerificationError:
            self._send(Reply(HTTPStatus.LENGTH_REQUIRED, "give a Content-Length\n"))
            return
        if length > MAX_NOTE_BYTES:
            self._send(Reply(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the limit is 1 MB\n"))
            return
        body = self.rfile.read(length)
        if self.path == ADD_PATH:
            self._answer(lambda: self.server.cosigner.add(body))
        else:
            self._send(Reply(HTTPStatus.NOT_FOUND, f"post to {ADD_PATH}\n"))

    def log_message(self, format: str, *args: Any) -> None:
        """Requests come from anyone, so they are not echoed to a terminal."""

    def _answer(self, work: Callable[[], Reply]) -> None:
        try:
            reply = work()
        except (GatesealError, OSError) as error:
            self.server.report(f"Nothing was cosigned: {error}")
            reply = Reply(HTTPStatus.INTERNAL_SERVER_ERROR, "the witness's state is unusable\n")
        if reply.status == HTTPStatus.UNPROCESSABLE_ENTITY:
            self.server.report(f"Refused a signed checkpoint: {reply.text.strip()}.")
        self._send(reply)

    def _send(self, reply: Reply) -> None:
        body = reply.text.encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)
