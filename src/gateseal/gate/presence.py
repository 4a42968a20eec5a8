"""Who is there: a held call's caller, and a person at the watcher.

Each call that waits keeps a file locked, so that a desk can tell whether its caller is there. A
file that nobody has locked is what a cancelled call leaves behind.
"""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from gateseal import clock, locks
from gateseal.action import RUN_TOOL
from gateseal.clock import DAY
from gateseal.errors import HomeError
from gateseal.home import Home
from gateseal.store.base import SharedStore, Store
from gateseal.store.rows import Selection
from gateseal.store.tickets import Ticket
from gateseal.store.working import Topic

Presence = Literal["waiting", "moved on", "gone", "cancelled"]
"""`moved on`: it was told of the hold, and may try again. `gone`: its cycle has ended."""

# A hook whose service has died comes back for its ticket within moments.
_COMES_BACK_SECONDS = 15
_AWAY = Topic("away", bool)


@contextmanager
def waiting_for(home: Home, ticket: str) -> Iterator[Callable[[bool], None]]:
    """Gives a function to tell, again and again, whether the call is still wanted."""
    (folder := home.path / "waiting").mkdir(mode=0o700, exist_ok=True)
    file, is_wanted = folder / f"{ticket}.{os.urandom(8).hex()}", True

    def note(wanted: bool) -> None:
        nonlocal is_wanted
        is_wanted = wanted
        with suppress(OSError):
            os.utime(file)

    # It gets its name only once it is locked, or it could be taken for a cancelled call's.
    (draft := file.with_name(f".{file.name}")).touch(0o600)
    try:
        with locks.acquire(draft, timeout=1):
            draft.rename(file)
            _tell_the_team(home, ticket)
            try:
                yield note
            finally:
                if is_wanted:
                    file.unlink(missing_ok=True)
    finally:
        _tell_the_team(home, ticket)


def _tell_the_team(home: Home, id: str) -> None:
    if isinstance(home.store, SharedStore):
        with suppress(HomeError), home.writer.entry() as entry:
            if (ticket := entry.store.ticket(id, entry.now)) and ticket.state == "open":
                is_waited_for = any(map(locks.is_locked, _files(home, id)))
                entry.put_ticket(replace(ticket, is_waited_for=is_waited_for))


def presence_of(home: Home, ticket: Ticket) -> Presence:
    files = _files(home, ticket.id)
    if any(map(locks.is_locked, files)):
        return "waiting"
    if ticket.cycle is not None:
        # A cycle that times out takes its calls with it, and those are for the morning.
        return "gone" if _has_ended(home.store, ticket) else "moved on"
    return "cancelled" if files else "moved on"


def is_cancelled_for_good(home: Home, ticket: Ticket) -> bool:
    with suppress(OSError):
        last = max((file.stat().st_mtime for file in _files(home, ticket.id)), default=0)
        return time.time() - last > _COMES_BACK_SECONDS and presence_of(home, ticket) == "cancelled"
    return False


def forget_callers(home: Home, ticket: str) -> None:
    """The call has come again, or its ticket has ended, so it no longer matters who left."""
    for file in _files(home, ticket):
        if not locks.is_locked(file):
            file.unlink(missing_ok=True)


def forget_all_but(home: Home, open_tickets: Collection[str]) -> None:
    for ticket in {file.stem for file in _files(home, "[!.]*")}.difference(open_tickets):
        with suppress(OSError):
            forget_callers(home, ticket)


def _files(home: Home, ticket: str) -> list[Path]:
    return list((home.path / "waiting").glob(f"{ticket}.*"))


def _has_ended(store: Store, ticket: Ticket) -> bool:
    ends = Selection(start=ticket.held, kind="finished", tool=RUN_TOOL, details=False)
    return any(each.read_body().data["decided"] == ticket.cycle for each in store.records(ends))


# A watcher can be open with nobody at it. One call finds that out, and the rest need not.


def is_away(store: Store) -> bool:
    return bool(store.recall(_AWAY, "", clock.now()))


def note_away(store: Store, away: bool) -> None:
    """This belongs in a transaction."""
    if away:
        store.remember(_AWAY, "", True, clock.now() + DAY)
    else:
        store.forget(_AWAY, "")
