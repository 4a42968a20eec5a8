"""`gateseal erase`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateseal.cli import terminal
from gateseal.cli.documents import ArchiveOption
from gateseal.cli.options import HomeOption, JsonOption, parse_moment
from gateseal.cli.output import say, say_json, warn
from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.ledger.masking import mask
from gateseal.ledger.spans import common, describe, merged, spans_of
from gateseal.store.rows import Selection
from gateseal.text import shorten

if TYPE_CHECKING:
    from gateseal.evidence.erasure import Choice

app = typer.Typer()

_RECORDS = re.compile(r"([0-9]{1,16})(?:-([0-9]{1,16}))?")


@app.command()
def erase(
    records: Annotated[
        list[str] | None, typer.Argument(metavar="[SEQ]...", help="Records, such as 7 or 10-20.")
    ] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Every record of this session.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="All before 2026-12-25, or 90d ago.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the ledger.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask at a terminal.")] = False,
    archive: ArchiveOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove records' details (commands, paths, messages) for good. The ledger stays valid."""
    from gateseal.evidence import erasure
    from gateseal.evidence.known_archives import known_archives, out_of_reach

    gate_home = Home(home)
    with gate_home.using_reserve():
        by, selections = _choose(records or [], session, before, gate_home.store.size())
        archived = known_archives(gate_home.store, gate_home.ledger, archive or ())
        is_asked = not yes and terminal.is_interactive()
        chosen, is_scrubbed = [], True
        if dry_run or is_asked:
            chosen = erasure.erasable(gate_home, by, selections, archived)
        if not dry_run:
            if chosen:
                typer.confirm(f"Erase {_describe(chosen)}? This cannot be undone.", abort=True)
            done = erasure.erase(gate_home, by, selections, reason, archived)
            chosen, is_scrubbed = done.records, done.is_scrubbed
        beyond = common(
            out_of_reach(gate_home.store, archived),
            merged((each.start, each.stop - 1) for each in selections),
        )
    if beyond:
        warn(f"The archive of {describe(beyond)} was not found. To reach it, add --archive FILE.")
    # These can hold a detail that the ledger itself has lost, so this is said whatever matched.
    for old in filter(Path.exists, (gate_home.moved_ledger_file, gate_home.damaged_folder)):
        warn(f"Nothing is erased from the old copy in {old}. Delete it once you can spare it.")
    if not is_scrubbed:
        warn(
            "New records can now use that room. The disk was too full to write the ledger's file "
            "afresh, so traces may linger in it. Run this again once there is room."
        )
    if as_json:
        say_json({"erased": len(chosen), "records": spans_of(chosen), "dry_run": dry_run})
    elif not chosen:
        say("No record that matches has a detail to erase.")
    elif dry_run:
        say(f"This would erase {_describe(chosen)}.")
    else:
        say(f"Erased {_describe(chosen)}.")
        say("Earlier exports, proofs and backups still hold what they held.")
        if gate_home.is_shared:
            say("So do the database's files and WAL, until its administrator clears them.")


def _choose(
    records: list[str], session: str | None, before: str | None, size: int
) -> tuple["Choice", list[Selection]]:
    if bool(records) == (session is not None or before is not None) or session == "":
        raise InputError("Name either records, or --session, --before or both.")
    if records:
        return "record", [_range(text, size) for text in records]
    until = None if before is None else parse_moment(before, "--before")
    selection = Selection(end=size, session=session and mask(session), until=until)
    return "session" if session else "age", [selection]


def _range(text: str, size: int) -> Selection:
    match = _RECORDS.fullmatch(text)
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
    if first > last:
        raise InputError(f'"{shorten(text, 40)}" is not a record or a range. Give 7, or 10-20.')
    if last >= size:
        raise InputError(f"There is no record {last}. The last one is {size - 1}.")
    return Selection(start=first, end=last + 1)


def _describe(chosen: list[int]) -> str:
    return f"the detail of {describe(spans_of(chosen))}"
