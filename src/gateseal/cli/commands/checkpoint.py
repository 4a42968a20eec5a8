"""`gateseal checkpoint` and `prove`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from gateseal.cli.documents import ArchiveOption, OutOption, write_checkpoint, write_out
from gateseal.cli.options import AlwaysJsonOption, HomeOption, JsonOption
from gateseal.cli.output import warn
from gateseal.errors import InputError
from gateseal.evidence.witness.status import cosigned_file
from gateseal.home import Home
from gateseal.ledger.checkpoints import Checkpoint, read_note
from gateseal.ledger.notes import Note

app = typer.Typer()


@app.command()
def checkpoint(
    cosigned: Annotated[
        bool, typer.Option("--cosigned", help="Print the last one that witnesses cosigned.")
    ] = False,
    out: OutOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sign the ledger's size and Merkle root. Kept elsewhere, that exposes a cut or a rewrite."""
    from gateseal.evidence.checkpoints import sign_checkpoint

    gate_home = Home(home)
    note = _cosigned(gate_home) if cosigned else sign_checkpoint(gate_home)
    if note is None:
        raise InputError("No witness has cosigned a checkpoint. See `gateseal witness status`.")
    write_checkpoint(note, as_json, out, gate_home)


@app.command()
def prove(
    seq: Annotated[
        int, typer.Argument(metavar="SEQ", min=0, help="The record's number, from `log`.")
    ],
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Prove it against this checkpoint."),
    ] = None,
    no_details: Annotated[
        bool, typer.Option("--no-details", help="Withhold the record's own detail too.")
    ] = False,
    archive: ArchiveOption = None,
    out: OutOption = None,
    home: HomeOption = None,
    _json: AlwaysJsonOption = False,
) -> None:
    """Write a proof of one record, as JSON, that discloses no other action."""
    from gateseal.evidence import checkpoints
    from gateseal.evidence.known_archives import find_record, known_archives

    gate_home = Home(home)
    archived = known_archives(gate_home.store, gate_home.ledger, archive or ())
    if seq >= gate_home.store.size() or not (record := find_record(gate_home, seq, archived)):
        raise InputError(gate_home.store.why_absent(seq))
    if checkpoint:
        note = read_note(checkpoint)
    elif (cosigned := _cosigned(gate_home)) and seq < Checkpoint.claimed_by(cosigned).size:
        note = cosigned
    else:
        note = checkpoints.sign_checkpoint(gate_home)
        if cosigned:
            warn("No witness has cosigned this record yet. To have them: gateseal witness push")
    proof = checkpoints.prove(gate_home, seq, note, detail=not no_details, record=record)
    text = json.dumps(msgspec.to_builtins(proof), indent=2) + "\n"
    write_out([text.encode()], out, gate_home)
    if out:
        warn(f"Wrote a proof of record {seq} to {out}. To check it anywhere:")
        warn(f"  gateseal verify {shlex.quote(str(out))} --key {gate_home.first_key.did}")


def _cosigned(home: Home) -> Note | None:
    file = cosigned_file(home)
    return read_note(file) if file.exists() else None
