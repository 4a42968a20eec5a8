"""`gateseal export`."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

from gateseal.cli.documents import check_destination, refuse_urls, write_out
from gateseal.cli.fleet import AllOption, KeysOption, chosen_members
from gateseal.cli.options import HomeOption, JsonOption
from gateseal.cli.output import warn
from gateseal.errors import HomeError, InputError
from gateseal.files import replacing
from gateseal.home import Home
from gateseal.ledger.records import Record
from gateseal.ledger.spans import Span, spans_of
from gateseal.store.connection import RECOVER
from gateseal.store.rows import Selection, Unread
from gateseal.text import count_of

app = typer.Typer()


@app.command()
def export(
    format: Annotated[
        Literal["jsonl", "html", "capsule"],
        typer.Option(help="JSON Lines, a page that verifies itself, or an agent-capsule bundle."),
    ] = "jsonl",
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", callback=refuse_urls, help="A file, or a bundle's folder."),
    ] = None,
    no_details: Annotated[
        bool, typer.Option("--no-details", help="Withhold every command, path and message.")
    ] = False,
    everyone: AllOption = False,
    key: KeysOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the ledger out, for anyone to verify offline."""
    if as_json and format != "jsonl":
        raise InputError(f"--json means JSON Lines, so it cannot go with --format {format}.")
    gate_home = Home(home)
    if everyone and format != "jsonl":
        raise InputError(f"--format {format} holds one ledger, so it cannot go with --all.")
    wanted = Selection(details=not no_details)
    records = gate_home.store.records(wanted)
    if members := chosen_members(gate_home, everyone, key):
        lines = (record.as_line() for each in members for record in each.ledger.records(wanted))
        count = write_out(lines, out, gate_home)
        if out:
            told = f"{count_of(count, 'record')} of {count_of(len(members), 'gate')}"
            warn(f"Wrote {told} to {out}. To check them anywhere, with a file of the gates' keys:")
            warn(f"  gateseal verify {shlex.quote(str(out))} --all --key gates.txt")
    elif format == "html":
        _write_page(gate_home, records, out)
    elif format == "capsule":
        _write_capsules(gate_home, records, out)
    else:
        records = gate_home.store.salvage(unread := Unread(), details=wanted.details)
        count = write_out(map(Record.as_line, records), out, gate_home)
        if unread != Unread():
            raise _incomplete(unread, count)
        if out:
            warn(f"Wrote {count_of(count, 'record')} to {out}. To check them anywhere:")
            warn(f"  gateseal verify {shlex.quote(str(out))} --key {gate_home.first_key.did}")


def _incomplete(unread: Unread, count: int) -> HomeError:
    told = [f"The ledger is damaged, so this export of {count_of(count, 'record')} is incomplete."]
    spans = _in_words(unread.records)
    if unread.end:
        # The last run ends where the search did, which says nothing of the ledger.
        spans[-1:] = [f"{first} onwards" for first, _ in unread.records[-1:]]
    if spans:
        told.append(f"These records could not be read: {', '.join(spans)}.")
    if unread.end:
        told.append("Nor could the ledger's length, so there may be more than was found.")
    if unread.details:
        runs = _in_words(spans_of(unread.details))
        told.append(f"The details of these records could not be read: {', '.join(runs)}.")
    return HomeError(f"{' '.join(told)} {RECOVER}")


def _in_words(spans: Iterable[Span]) -> list[str]:
    return [f"{first}-{last}" if last > first else str(first) for first, last in spans]


def _write_page(home: Home, records: Iterator[Record], out: Path | None) -> None:
    from gateseal.web.explorer import write_explorer

    if out is None:
        if sys.stdout.isatty():
            raise InputError("A page needs a file. Add --out ledger.html.")
        write_explorer(records, home.first_key, sys.stdout.buffer)
        return
    check_destination(out, home)
    with replacing(out) as file:
        count = write_explorer(records, home.first_key, file)
    warn(f"Wrote {count_of(count, 'record')} to {out}. To explore and check them, open:")
    warn(f"  {out.absolute().as_uri()}#key={home.first_key.did}")


def _write_capsules(home: Home, records: Iterator[Record], out: Path | None) -> None:
    from gateseal.evidence.capsule_export import write_bundle

    if out is None:
        raise InputError("A bundle is a folder. Name one with --out.")
    check_destination(out / "index.json" if out.is_dir() else out, home)
    for line in write_bundle(home, records, out):
        warn(line)
