"""Checkpoints (c2sp.org/tlog-checkpoint): signed statements of a ledger's size and root."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from msgspec import Struct

from gateseal.errors import InputError, VerificationError
from gateseal.files import read_text
from gateseal.keys import PublicKey
from gateseal.ledger.notes import LOG, MAX_NOTE_BYTES, Note, NoteKey, from_base64, to_base64
from gateseal.patterns import lazy_pattern
from gateseal.text import shorten

SUFFIX = ".checkpoint"

_DECIMAL = lazy_pattern(r"0|[1-9][0-9]{0,18}")


def origin_of(ledger: str) -> str:
    return f"gateseal/{ledger}"


def log_key(ledger: str, checkpoint_key: PublicKey) -> NoteKey:
    return NoteKey(origin_of(ledger), LOG, checkpoint_key)


def parse_size(text: str) -> int:
    if not _DECIMAL.fullmatch(text):
        raise VerificationError(f'"{shorten(text, 30)}" is not a size')
    return int(text)


class Checkpoint(Struct, frozen=True):
    origin: str
    size: int
    root: bytes

    @classmethod
    def claimed_by(cls, note: Note) -> Self:
        """What a note says, with nothing checked but its shape."""
        lines = note.text.split("\n")[:-1]
        if len(lines) < 3 or not all(lines):
            raise VerificationError("it is not a checkpoint")
        return cls(lines[0], parse_size(lines[1]), from_base64(lines[2], 32))

    @classmethod
    def open(cls, note: Note, log: NoteKey) -> Self:
        checkpoint = cls.claimed_by(note)
        # One key could sign for several logs, so the signature alone is not enough.
        if checkpoint.origin != log.name:
            raise VerificationError(f"it is of another ledger, {shorten(checkpoint.origin, 80)}")
        if not note.signed_by([log]):
            raise VerificationError("it is not signed by this ledger's checkpoint key")
        return checkpoint

    def as_note(self) -> Note:
        return Note(f"{self.origin}\n{self.size}\n{to_base64(self.root)}\n")


class Quorum(Struct, frozen=True):
    """The witnesses that a verifier trusts, and how many of them must have cosigned."""

    witnesses: Sequence[NoteKey] = ()
    needed: int = 0

    def shortfall(self, cosigners: int) -> str:
        return f"{cosigners} of your witnesses cosigned the checkpoint, and {self.needed} must"


def read_note(path: Path) -> Note:
    """A checkpoint file, however an editor or a shell has saved it."""
    lines = read_text(path, "the checkpoint", MAX_NOTE_BYTES).strip().split("\n")
    try:
        return Note.parse("".join(f"{line.rstrip()}\n" for line in lines))
    except VerificationError as error:
        raise VerificationError(f"{path} is not a checkpoint: {error}") from None


def file_name(checkpoint: Checkpoint) -> str:
    """Each size has a file of its own, so that a later checkpoint never replaces an earlier."""
    return f"{_file_prefix(checkpoint.origin)}{checkpoint.size:012}{SUFFIX}"


def files_in(folder: Path, origin: str) -> list[Path]:
    """One ledger's checkpoints, oldest first, in a folder that many ledgers may share."""
    try:
        names = [path.name for path in folder.iterdir()]
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    prefix = _file_prefix(origin)
    wanted = (name for name in names if name.startswith(prefix) and name.endswith(SUFFIX))
    return [folder / name for name in sorted(wanted)]


def none_in(folder: Path, origin: str) -> VerificationError:
    return VerificationError(
        f"{folder} holds no checkpoint of {origin} (a file named {_file_prefix(origin)}*{SUFFIX})"
    )


def _file_prefix(origin: str) -> str:
    return origin.replace("/", "-") + "-"
