"""`gateseal log` and `show`."""

import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer

from gateseal import strictjson
from gateseal.action import standard_tool_name
from gateseal.cli.fleet import AllOption, KeysOption, chosen_members
from gateseal.cli.options import HomeOption, JsonOption, parse_moment
from gateseal.cli.output import say, say_json
from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.ledger.masking import mask
from gateseal.ledger.records import Record
from gateseal.ledger.views import as_data, headline
from gateseal.store.base import Ledger
from gateseal.store.rows import Selection
from gateseal.text import shorten, visible

app = typer.Typer()

_POLL_SECONDS = 0.2
_FLEET_POLL_SECONDS = 1
_WIDTH = 240
_ALARMING = {"ungated": "deny", "refused": "deny", "lapsed": "ask", "unknown": "ask"}

_Found = tuple[Record, str | None]
"""A record, and the name of its gate if there are several."""


class _Source:
    def __init__(self, ledger: Ledger, gate: str | None) -> None:
        self.ledger, self.gate = ledger, gate
        self.filters: list[Callable[[Record], bool]] = []
        """For what the store has no index of."""
        self._read = 0

    def unread(self, wanted: Selection, newest_first: bool) -> Iterator[_Found]:
        start, self._read = self._read, self.ledger.size()
        selection = msgspec.structs.replace(wanted, start=start, end=self._read)
        found = self.ledger.records(selection, newest_first=newest_first)
        return ((each, self.gate) for each in found if all(fits(each) for fits in self.filters))


@app.command()
def log(
    session: Annotated[str | None, typer.Option(metavar="ID", help="Only this session.")] = None,
    decision: Annotated[
        Literal["allow", "ask", "deny"] | None, typer.Option(help="Only these decisions.")
    ] = None,
    tool: Annotated[
        str | None, typer.Option(metavar="GLOB", help="Only this tool, such as 'mcp:*'.")
    ] = None,
    principal: Annotated[
        str | None, typer.Option(metavar="GLOB", help="Only this agent's, such as 'codex'.")
    ] = None,
    path: Annotated[
        Path | None,
        typer.Option("--path", metavar="PATH", help="Only what touched this file or folder."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="From 2026-12-25T09:00, or 2h or 7d ago.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Before this time.")] = None,
    limit: Annotated[
        int,
        typer.Option("--limit", "-n", min=0, metavar="N", help="The last N that match; 0 for all."),
    ] = 100,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing new records.")
    ] = False,
    everyone: AllOption = False,
    key: KeysOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the latest records. This verifies nothing; `verify` does."""
    gate_home = Home(home)
    members = chosen_members(gate_home, everyone, key)
    ledgers: list[tuple[Ledger, str | None]] = [
        (each.ledger, each.pin.name) for each in members or ()
    ]
    sources = [_Source(ledger, name) for ledger, name in ledgers or [(gate_home.store, None)]]
    for source in sources:
        if principal is not None:
            source.filters.append(partial(_is_asked_by, principal, source.ledger))
        if path is not None:
            source.filters.append(_touching(gate_home, source.ledger, path))
    wanted = Selection(
        session=session and mask(session),
        decision=decision,
        tool=tool and standard_tool_name(tool),
        since=None if since is None else parse_moment(since, "--since"),
        until=None if until is None else parse_moment(until, "--until"),
    )
    width = max(len(source.gate or "") for source in sources)
    if limit:
        latest = itertools.islice(_unread(sources, wanted, newest_first=True), limit)
        records = iter(list(latest)[::-1])
    else:
        records = _unread(sources, wanted)
    if not _say_records(records, width, as_json) and not (as_json or follow):
        say("No record matches.")
    while follow:
        time.sleep(_FLEET_POLL_SECONDS if members else _POLL_SECONDS)
        _say_records(_unread(sources, wanted), width, as_json)


@app.command()
def show(
    seq: Annotated[
        int,
        typer.Argument(
            metavar="SEQ", min=0, max=strictjson.MAX_SAFE_INTEGER, help="Its number, from `log`."
        ),
    ],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print one record in full."""
    store = Home(home).store
    record = store.record(seq)
    if record is None:
        raise InputError(store.why_absent(seq))
    if as_json:
        say_json(as_data(record))
    else:
        say_record(record)


def say_record(record: Record) -> None:
    told = as_data(record)
    _say_line(record)
    detail = told["detail"] or {}
    detail.pop("salt", None)
    for line in _outline({"hash": record.hash, "kind": told["kind"]} | told["data"], 1):
        say(line)
    for line in _outline({"detail": detail} if detail else {}, 1):
        say(line)


def _is_asked_by(pattern: str, ledger: Ledger, record: Record) -> bool:
    """An outcome, or a person's answer, goes with the decision that it names."""
    match record.read_body().data:
        case {"after_the_fact": True, "host": str(host)}:
            return fnmatchcase(host, pattern)
        case {"decided": int(seq)} | {"held": int(seq)}:
            record = ledger.record(seq) or record
    match record.read_detail():
        case {"action": dict(action)} | {"executed": dict(action)}:
            return fnmatchcase(str(action.get("principal", "")), pattern)
    return False


def _touching(home: Home, ledger: Ledger, path: Path) -> Callable[[Record], bool]:
    from gateseal.undo.touches import Touches

    return Touches(home, ledger, str(path)).__contains__


def _unread(
    sources: list[_Source], wanted: Selection, *, newest_first: bool = False
) -> Iterator[_Found]:
    """Several gates' records are merged by their own clocks, each gate's staying in order."""
    streams = [source.unread(wanted, newest_first) for source in sources]
    if len(streams) == 1:
        return streams[0]
    return heapq.merge(*streams, key=lambda each: each[0].read_body().time, reverse=newest_first)


def _say_records(records: Iterator[_Found], width: int, as_json: bool) -> int:
    count = 0
    for record, gate in records:
        count += 1
        if as_json:
            origin = {"gate": gate, "ledger": record.read_body().ledger} if gate else {}
            say_json(origin | as_data(record))
        else:
            _say_line(record, f"{gate:<{width}} " if gate else "")
    return count


def _say_line(record: Record, prefix: str = "") -> None:
    body = record.read_body()
    word, text = headline(record)
    colour = "deny" if "input_changed" in body.data else _ALARMING.get(word, word)
    say(
        f"{prefix}{body.seq:>5}  {_local(body.time)}  {visible(word):<10}  "
        f"{visible(shorten(text, _WIDTH))}",
        colour=colour if colour in ("ask", "deny") else None,
    )


def _local(time: str) -> str:
    """Nothing here has been verified, so it may be no time at all."""
    try:
        return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):
        return visible(shorten(time, 19))


def _outline(members: dict[str, Any], depth: int) -> Iterator[str]:
    indent = "  " * depth
    for name, value in members.items():
        label = f"{indent}{visible(name)}:"
        if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            value = {str(number): each for number, each in enumerate(value, 1)}
        if isinstance(value, dict) and value:
            yield label
            yield from _outline(value, depth + 1)
        elif isinstance(value, str) and "\n" in value:
            yield label
            yield from (f"{indent}  | {visible(line)}" for line in value.rstrip("\n").split("\n"))
        else:
            yield f"{label} {visible(value if isinstance(value, str) else strictjson.dumps(value))}"
