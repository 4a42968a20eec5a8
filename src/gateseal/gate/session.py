"""What the gate keeps about a session from one call to the next."""

import os

from msgspec import Struct

from gateseal import clock, processes
from gateseal.clock import DAY
from gateseal.effects import find_project
from gateseal.effects.workplaces import ADDING_OPTIONS
from gateseal.gate.interface import Caller
from gateseal.home import Home
from gateseal.store.working import SESSION_FOLDERS, SESSION_PROJECTS

_KEPT = 90 * DAY
_NO_PROJECT = ""


class Session(Struct, frozen=True):
    id: str
    project: str | None
    """Fixed at the session's first event, so that a later `cd` does not move it."""
    added: tuple[str, ...] = ()
    """Folders that the user gave the host, which count as the project. Fixed likewise."""


class Sessions:
    def __init__(self, home: Home, project: str | None = None) -> None:
        """A launch gives `project`, which then holds for every session in it."""
        self._home = home
        self._project = project
        self.latest = ""
        """The last one that was entered."""
        self._last: dict[str, Session] = {}

    def find(self, id: str, cwd: str, caller: Caller) -> Session:
        """The session as it is, or as it would begin. Nothing is stored."""
        return self._recall(id) or Session(id, self._project or find_project(cwd, caller.user_home))

    def enter(self, id: str, cwd: str, caller: Caller) -> Session:
        """The session, which begins here if this is its first event."""
        self.latest = id or self.latest
        if id and self._recall(id) is None:
            added = _folders_given_to_host(caller.hook) if caller.hook else ()
            if self._project:
                added = added or self._home.store.recall(SESSION_FOLDERS, id, clock.now()) or ()
                self._last = {id: Session(id, self._project, added)}
            else:
                self._store(Session(id, find_project(cwd, caller.user_home), added))
        return self.find(id, cwd, caller)

    def _store(self, session: Session) -> None:
        store, now = self._home.store, clock.now()
        with store.transaction():
            # Another process may have been first.
            if store.recall(SESSION_PROJECTS, session.id, now) is None:
                project = session.project or _NO_PROJECT
                store.remember(SESSION_PROJECTS, session.id, project, now + _KEPT)
                if session.added:
                    store.remember(SESSION_FOLDERS, session.id, session.added, now + _KEPT)

    def _recall(self, id: str) -> Session | None:
        if id not in self._last and not self._project:
            store, now = self._home.store, clock.now()
            if (project := store.recall(SESSION_PROJECTS, id, now)) is not None:
                added = store.recall(SESSION_FOLDERS, id, now) or ()
                self._last = {id: Session(id, project or None, added)}
        return self._last.get(id)


def _folders_given_to_host(hook: int) -> tuple[str, ...]:
    """From the nearest of the hook's ancestors that is an agent host."""
    from gateseal.effects.engines import engine_named, read_command

    for argv, cwd in processes.ancestors(hook):
        # A host that is written in JavaScript comes second, after `node`.
        for start, word in enumerate(argv[:2]):
            if engine := engine_named(word):
                named = read_command(engine, argv[start:], {}).values(*ADDING_OPTIONS)
                return tuple(os.path.join(cwd, each) for text in named for each in text.split(","))
    return ()
