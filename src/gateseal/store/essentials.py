"""A second copy, outside the store, of the few records without which it cannot be repaired.

They say whose keys sign, who may approve, what was erased and what is absent. So a restore from
an old backup brings back no approver who has been removed, and no detail that has been erased.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gateseal.errors import GatesealError, VerificationError
from gateseal.files import write_atomically
from gateseal.ledger.gaps import ESSENTIAL_KINDS
from gateseal.ledger.records import Record, parse_line
from gateseal.store.base import Ledger, Store
from gateseal.store.rows import Selection


def essentials_of(ledger: Ledger, start: int = 0, *, details: bool = False) -> list[Record]:
    wanted = (Selection(start=start, kind=kind, details=details) for kind in ESSENTIAL_KINDS)
    found = [record for selection in wanted for record in ledger.records(selection)]
    return sorted(found, key=lambda record: record.read_body().seq)


def copy_essentials(store: Store, file: Path, *, afresh: bool = False) -> None:
    """Add those that the file lacks. If that fails or is cut short, the next writer does it."""
    with suppress(OSError, GatesealError), store.locked():
        kept, start = b"", 0
        with suppress(FileNotFoundError, VerificationError):
            kept = b"" if afresh else file.read_bytes()
            start = parse_line(kept[kept.rfind(b"\n", 0, -1) + 1 :]).read_body().seq + 1
        if lines := b"".join(map(Record.as_line, essentials_of(store, start))):
            write_atomically(file, (kept.rstrip(b"\n") + b"\n" + lines).lstrip(b"\n"))


def is_intact(file: Path) -> bool:
    """Whether it begins with the first record, and every line of it is a whole one."""
    with suppress(OSError, VerificationError), file.open("rb") as lines:
        return [parse_line(line).check_hashes().seq for line in lines][:1] == [0]
    return False


def read_essentials(file: Path) -> Iterator[Record]:
    """Unchecked, and only those that can be read."""
    with suppress(OSError), file.open("rb") as lines:
        for line in lines:
            with suppress(VerificationError):
                yield parse_line(line)
