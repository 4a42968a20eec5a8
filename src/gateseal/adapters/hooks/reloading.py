"""Claude Code reloads its settings while it runs, so one edit could take the gate away.

The event says which file changed, but not how or by whom. So the question put to the gate is
whether the settings, as they now stand, would still run its hook. A person's ordinary edit
passes. One that would not is kept out of the running session, and the file is left alone.
"""

import os
import re
import shutil
import sys
from pathlib import Path

from msgspec.structs import replace

from gateseal.adapters.hooks.events import Event
from gateseal.adapters.hooks.handlers import client_in, is_intact
from gateseal.adapters.hooks.hosts import CLAUDE, Places
from gateseal.adapters.hooks.replies import SILENCE, Reply, block
from gateseal.adapters.hooks.settings import SettingsFile
from gateseal.adapters.hooks.survey import Entry, entries_in, survey
from gateseal.adapters.hooks.validity import why_ignored
from gateseal.gate import Caller, Gatekeeper, Keeper
from gateseal.home import Home
from gateseal.policy import PolicySource
from gateseal.text import visible_lines

_BY_HAND = re.compile(
    r"(?P<program>(?:[\w./~-]*/)?gateseal) hook claude"
    r"(?: --home (?P<home>[\w./~-]+)| --policy (?P<policy>[\w./~-]+))*"
)


def guard_reload(event: Event, keeper: Keeper, caller: Caller) -> Reply:
    changed = event.text("file_path")
    action = event.action("ConfigChange", {"source": event.text("source"), "file_path": changed})
    danger = _danger(_places(event, Path(changed), caller), keeper, caller)
    if danger:
        action = replace(action, risks=("hooks.off",), rationale=danger)
    answer = keeper.admit(action, replace(caller, patience=0))
    if answer.decision == "allow":
        return SILENCE
    return block(
        event.host,
        visible_lines(
            f"Gateseal kept the change to {changed or 'the settings'} out of this session.\n"
            f"{danger or answer.message}\n"
            "If it is your own change, restart Claude Code to apply it. If not, undo it."
        ),
    )


def _danger(places: Places, keeper: Keeper, caller: Caller) -> str | None:
    """All the files count: a reload also picks up any edit that was kept out earlier."""
    found = survey(CLAUDE, places)
    if found.unreadable:  # Claude Code takes some such files, as one with a repeated key
        return next(iter(found.unreadable.values()))
    danger = "No settings file would still have Gateseal's hooks as they were installed."
    for scope, gate in found.gates:
        if why := why_ignored(CLAUDE, gate.file):
            danger = f"Claude Code would drop Gateseal's hook in {gate.file.path}, because {why}."
        elif switches := found.switches_against(scope, gate):
            danger = f"Gateseal's hook would be switched off by {switches[0]}."
        elif _guarding_events(gate.file, keeper, caller) >= {
            CLAUDE.before,
            CLAUDE.settings_changed,
        }:
            return None
    return danger


def _guarding_events(file: SettingsFile, keeper: Keeper, caller: Caller) -> set[str | None]:
    return {
        entry.event
        for entry in entries_in(file)
        if entry.sees_every_call and (target := _target(entry, caller)) and _is(keeper, *target)
    }


def _target(entry: Entry, caller: Caller) -> tuple[Home, str | None] | None:
    """Its home and policy, if it runs this Gateseal. The mark alone could follow any command."""
    if is_intact(CLAUDE, entry):
        home, *policy = client_in(CLAUDE, entry.command)[5:]
        return Home(home), next(iter(policy), None)
    written = _BY_HAND.fullmatch(entry.command)
    if written is None or entry.handler.get("type") != "command":
        return None
    path = entry.file.get("env", "PATH") or caller.environment.get("PATH")
    program = shutil.which(os.path.expanduser(written["program"]), path=path)
    # Such an entry lacks the wrapper, so it passes only if it is what has been running all along.
    if program is None or os.path.realpath(program) != os.path.realpath(sys.argv[0]):
        return None
    return Home(written["home"] or entry.file.get("env", "GATESEAL_HOME")), written["policy"]


def _is(keeper: Keeper, home: Home, policy: str | None) -> bool:
    """Whether these are the home and policy of the gate that this session has had so far."""
    if not isinstance(keeper, Gatekeeper):
        return True  # in an isolated run, every entry reaches the run's own gate
    if os.path.realpath(home.path) != os.path.realpath(keeper.home.path):
        return False
    if keeper.serves_a_launch:
        return True  # by the launch's policy, whichever the entry names
    named = PolicySource(policy or home.policy_file).current().name
    return os.path.realpath(named) == os.path.realpath(keeper.policy.current().name)


def _places(event: Event, changed: Path, caller: Caller) -> Places:
    """The payload gives away where the host looks, which its cwd stops telling after a `cd`."""
    transcript, cwd = Path(event.text("transcript_path")), Path(event.cwd)
    environment = {}
    if event.text("source") == "user_settings":
        environment["CLAUDE_CONFIG_DIR"] = str(changed.parent)
    elif transcript.parent.parent.name == "projects":
        environment["CLAUDE_CONFIG_DIR"] = str(transcript.parents[2])
    if event.text("source") in ("project_settings", "local_settings"):
        project = changed.parent.parent
    else:
        project = next((each for each in (cwd, *cwd.parents) if (each / ".claude").is_dir()), cwd)
    return Places(Path(caller.user_home), project, environment)
