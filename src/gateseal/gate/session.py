"""What the gate keeps about a session from one call to the next."""

from msgspec import Struct

from gateseal import clock
from gateseal.clock import DAY
from gateseal.effects import find_project
from gateseal.home import Home
from gateseal.store.working import SESSION_PROJECTS

_KEPT = 90 * DAY
_NO_PROJECT = ""


class Session(Struct, frozen=True):
    id: str
    project: str | None
    """Fixed at the session's first event, so that a later `cd` does not move it."""


class Sessions:
    def __init__(self, home: Home, project: str | None = None) -> None:
        """A launch gives `project`, which then holds for every session in it."""
        self._home = home
        self._project = project
        self.latest = ""
        """The last one that was entered."""
        self._last: dict[str, str | None] = {}

    def find(self, id: str, cwd: str, user_home: str) -> Session:
        """The session as it is, or as it would begin. Nothing is stored."""
        known = self._project or self._recall(id)
        return Session(id, find_project(cwd, user_home) if known is None else known or None)

    def enter(self, id: str, cwd: str, user_home: str) -> Session:
        """The session, which begins here if this is its first event."""
        self.latest = id or self.latest
        if id and not self._project and self._recall(id) is None:
            store, now, found = self._home.store, clock.now(), find_project(cwd, user_home)
            with store.transaction():
                # Another process may have been first.
                if store.recall(SESSION_PROJECTS, id, now) is None:
                    store.remember(SESSION_PROJECTS, id, found or _NO_PROJECT, now + _KEPT)
        return self.find(id, cwd, user_home)

    def _recall(self, id: str) -> str | None:
        known = self._last.get(id)
        if known is None:
            known = self._home.store.recall(SESSION_PROJECTS, id, clock.now())
            self._last = {id: known}
        return known
