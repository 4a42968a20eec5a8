"""The hook during one launch: whether it will run, and bringing it if it is not installed."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gateseal.effects.launch import read_launch
from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.hosts.base import Brought, Survey
from gateseal.hosts.doctor import first_problem
from gateseal.hosts.handlers import handlers_for, other_home_in
from gateseal.hosts.settings import Entry, Handler, SettingsFile
from gateseal.policy import Policy
from gateseal.policy.settings import HookSettings


def why_switched_off(found: Survey) -> str | None:
    """What keeps every installed hook of Gateseal's from running, if anything does."""
    causes = []
    for scope, gate in found.gates:
        switches = list(map(str, found.switches_against(scope, gate)))
        if scope != "managed" or found.host.project_can_unhook_managed:
            # A host takes some files that are refused here, such as one with a repeated key.
            switches += (
                f"{path}, or may be, since that cannot be read" for path in found.unreadable
            )
        causes.append(switches)
    return causes[0][0] if causes and all(causes) else None


def why_ungated(found: Survey) -> str | None:
    """None if the settings show one hook with nothing in its way. Nothing is run."""
    why = f"Run: gateseal install {found.host.name}"
    for scope, gate in found.gates:
        if (problem := first_problem(found, scope, gate)) is None:
            return None
        why = f"{problem.message} {problem.fix}"
    return why


@contextmanager
def bringing(
    found: Survey | None, argv: Sequence[str], home: Home, policy: Policy
) -> Iterator[Brought]:
    """No file of the user's is changed. `found` is None for an engine that has no hooks."""
    brought, settings = Brought(list(argv)), policy.settings.hooks
    if found is None or settings == HookSettings() or not read_launch(argv).starts_agent:
        yield brought
        return
    host, handlers = found.host, _missing(found, home, policy) if settings.bring else {}
    if handler := handlers.get(host.before):
        brought.has_hook = True
        gate = Entry(SettingsFile(Path()), host.before, (), handler)
        for switch in found.switches_against("user", gate):
            raise InputError(f"The hook would be switched off by {switch}. {switch.fix}")
    with tempfile.TemporaryDirectory(prefix="gateseal-") as name:
        folder = Path(name).resolve()
        if handlers:
            host.bring(brought, handlers, found, folder)
        if settings.answer_prompts:
            host.prepare_for_answers(brought, found, folder)
        yield brought


def _missing(found: Survey, home: Home, policy: Policy) -> dict[str, Handler]:
    """Only for events that no installed hook takes to this gate, so that none comes twice."""
    handlers = handlers_for(found.host, None, home, policy.name, ingest=False)
    for scope, gate in found.gates:
        comes_here = found.isolated or other_home_in(found.host, gate.command, home) is None
        if comes_here and not first_problem(found, scope, gate):
            for entry in found.host.entries_in(gate.file):
                handlers.pop(entry.event, None)
    return handlers
