"""Asks a witness to cosign a checkpoint, or for the last one that it cosigned."""

from collections.abc import Callable
from http import HTTPStatus

from gateseal.errors import GatesealError, InputError, VerificationError
from gateseal.evidence.witness.protocol import ADD_PATH, Submission, monitoring_path
from gateseal.http_client import Client, NoReply
from gateseal.ledger.checkpoints import Checkpoint, parse_size
from gateseal.ledger.notes import MAX_NOTE_BYTES, Note, NoteKey, SignatureLine, parse_signatures

_TIMEOUT_SECONDS = 10
_TRIES = 3
_CONTRADICTED = "it has cosigned a different history of this ledger"


class DestinationFailed(GatesealError):
    """A destination that is down, or does not answer as it should."""


def request_cosignature(
    url: str, key: NoteKey, note: Note, old_size: int, prove_from: Callable[[int], list[bytes]]
) -> SignatureLine:
    """Raises `VerificationError` only if the witness knows a history that contradicts this one."""
    size = Checkpoint.claimed_by(note).size
    old_size = min(old_size, size)
    for _ in range(_TRIES):
        submission = Submission(old_size, prove_from(old_size), note)
        status, text = _exchange("POST", url, ADD_PATH, bytes(submission))
        if status == HTTPStatus.OK:
            return _cosignature_in(text, key, note)
        if status == HTTPStatus.UNPROCESSABLE_ENTITY:
            raise VerificationError(_CONTRADICTED)
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            raise DestinationFailed(
                f"it does not know this ledger (HTTP {status}); give it the key that "
                "`gateseal key show --checkpoint` prints"
            )
        if status != HTTPStatus.CONFLICT:
            raise DestinationFailed(f"it answered HTTP {status}")
        sent, old_size = old_size, _size_in(text)
        if old_size > size:
            raise VerificationError(
                f"it has cosigned {old_size:,} records, and the ledger has {size:,}: "
                "history was lost, or the key is in use elsewhere"
            )
        if old_size == sent:  # how version 1.0.0 of the protocol refuses another root
            raise VerificationError(_CONTRADICTED)
    raise DestinationFailed("its size keeps changing, so the key may be in use elsewhere")


def fetch_checkpoint(url: str, origin: str) -> Note:
    """Unchecked: `verify` holds it to the ledger's key and the witness's."""
    status, text = _exchange("GET", url, monitoring_path(origin), None)
    if status != HTTPStatus.OK:
        raise DestinationFailed(f"it has no checkpoint of {origin} to give (HTTP {status})")
    try:
        note = Note.parse(text)
        if Checkpoint.claimed_by(note).origin == origin:
            return note
    except VerificationError:
        pass
    raise DestinationFailed(f"its answer is not a checkpoint of {origin}")


def _cosignature_in(text: str, key: NoteKey, note: Note) -> SignatureLine:
    try:
        for line in parse_signatures(text):
            if Note(note.text, (line,)).signed_by([key]):
                return line
    except VerificationError:
        pass
    raise DestinationFailed("its answer has no good cosignature by the key in the policy")


def _size_in(text: str) -> int:
    try:
        return parse_size(text.removesuffix("\n"))
    except VerificationError:
        raise DestinationFailed("it answered HTTP 409 without a size") from None


def _exchange(method: str, url: str, path: str, body: bytes | None) -> tuple[int, str]:
    try:
        reply = Client(trust_environment=True).request(
            method,
            url.rstrip("/") + path,
            content=body,
            seconds=_TIMEOUT_SECONDS,
            limit=MAX_NOTE_BYTES,
        )
    except NoReply as error:
        raise DestinationFailed(f"it {error}") from None
    except InputError:
        raise DestinationFailed("the proxy or certificate variables cannot be used") from None
    return reply.status, reply.body.decode(errors="replace")
