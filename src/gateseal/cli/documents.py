"""The files and keys that commands are given, and the documents that they write."""

import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from gateseal.cli.output import say
from gateseal.errors import InputError
from gateseal.files import MB, read_text, replacing
from gateseal.home import Home
from gateseal.ledger.archives import is_archive
from gateseal.ledger.checkpoints import Checkpoint
from gateseal.ledger.notes import Note, NoteKey, to_base64

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+:/")  # a Path has folded the two slashes into one


def refuse_urls(given: Path | list[Path] | None) -> Path | list[Path] | None:
    """A callback for paths. Messages quote a path, and a database's URL may hold a password."""
    for path in given if isinstance(given, list) else [given]:
        if _URL.match(str(path)):
            raise typer.BadParameter("This takes a file on this machine, not a URL.")
    return given


OutOption = Annotated[
    Path | None,
    typer.Option(
        "--out", metavar="FILE", callback=refuse_urls, help="Write here, and not to stdout."
    ),
]
ArchiveOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--archive",
        metavar="FILE",
        callback=refuse_urls,
        help="An archive that is no longer where it was written. Repeatable.",
    ),
]


def check_destination(out: Path | None, home: Home, option: str = "--out") -> None:
    """Call it before doing any work for the file."""
    if out is None:
        return
    target = Path(os.path.realpath(out))
    if target.is_relative_to(os.path.realpath(home.path)):
        raise InputError(f"Writing inside the home could overwrite it. Choose another {option}.")
    if out.is_dir() or not (out.exists() or target.parent.is_dir()):
        raise InputError(f"Cannot write {out}. Give {option} a file in a folder that exists.")
    if is_archive(out):
        raise InputError(
            f"{out} is an archive, maybe the only copy of its records. Choose another {option}."
        )


def write_out(pieces: Iterable[bytes], out: Path | None, home: Home) -> int:
    """Write whole lines of UTF-8, exactly, unless a terminal would act on them. Counts them."""
    if out is not None:
        check_destination(out, home)
        with replacing(out) as file:
            return sum(bool(file.write(piece)) for piece in pieces)
    count, on_terminal = 0, sys.stdout.isatty()
    for piece in pieces:
        count += 1
        if on_terminal:
            say(piece.decode().removesuffix("\n"))
        else:
            sys.stdout.buffer.write(piece)
    sys.stdout.flush()
    return count


def json_line(value: object) -> bytes:
    return json.dumps(msgspec.to_builtins(value)).encode() + b"\n"


def write_checkpoint(note: Note, as_json: bool, out: Path | None, home: Home) -> None:
    claim = Checkpoint.claimed_by(note)
    told = {"origin": claim.origin, "size": claim.size, "root": to_base64(claim.root)}
    document = json_line(told | {"note": str(note)}) if as_json else str(note).encode()
    write_out([document], out, home)


# Verifier keys of logs and witnesses, as options give them.


def parse_note_keys(given: list[str], type: int) -> list[NoteKey]:
    """Each is a key, or a file with a key on each line that is not blank or a comment."""
    keys = []
    for text in given:
        lines = [text]
        if os.path.isfile(text):
            lines = read_text(Path(text), "the key file", MB).split("\n")
            lines = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
            if not lines:
                raise InputError(f"{text} holds no key. Put one on each line.")
        keys += [NoteKey.parse(line.strip(), type) for line in lines]
    return keys
