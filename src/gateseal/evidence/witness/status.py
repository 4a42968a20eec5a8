"""What came of the last delivery to each destination. Reading it needs no network."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from gateseal.errors import InputError
from gateseal.files import MB, read_bytes, write_atomically
from gateseal.home import Home
from gateseal.policy.settings import AnchorSettings


class Destination(Struct, frozen=True):
    kind: Literal["witness", "folder"]
    name: str
    """The witness's URL, or the folder."""
    key: str | None = None
    records: int = 0
    """The size of the last checkpoint that it took."""
    delivered: int | None = None
    problem: str | None = None
    """Why the last try failed, if it did."""
    conflict: bool = False
    """The problem is no outage: the ledger contradicts a checkpoint that was signed before."""


class Anchoring(Struct, frozen=True):
    records: int
    anchored: int
    destinations: list[Destination]


class _StatusFile(Struct, frozen=True):
    format: Literal["gateseal.anchors/1"]
    destinations: list[Destination]


def anchoring_status(home: Home, settings: AnchorSettings) -> Anchoring:
    """Of the destinations that `settings` names. It is the gate's own word, and no evidence."""
    named = [Destination("witness", each.url, each.key) for each in settings.witnesses]
    if settings.folder:
        named.append(Destination("folder", settings.folder))
    known = _load(home)
    destinations = [known.get((each.name, each.key), each) for each in named]
    anchored = max((each.records for each in destinations if not each.conflict), default=0)
    return Anchoring(home.store.size(), anchored, destinations)


def save_status(home: Home, destinations: list[Destination]) -> None:
    known = _load(home) | {(each.name, each.key): each for each in destinations}
    status = _StatusFile("gateseal.anchors/1", list(known.values()))
    write_atomically(_status_file(home), msgspec.json.encode(status) + b"\n")


def cosigned_file(home: Home) -> Path:
    """The latest checkpoint that any witness cosigned."""
    return home.anchors_folder / "cosigned.checkpoint"


def _status_file(home: Home) -> Path:
    return home.anchors_folder / "status.json"


def _load(home: Home) -> dict[tuple[str, str | None], Destination]:
    try:
        data = read_bytes(_status_file(home), "the status", MB)
        status = msgspec.json.decode(data, type=_StatusFile)
    except (InputError, ValueError, msgspec.DecodeError):
        return {}  # nothing counts as delivered, and the next delivery writes it afresh
    return {(each.name, each.key): each for each in status.destinations}
