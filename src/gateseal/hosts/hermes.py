"""Hermes Agent. The plugin runs a command, so Gateseal need not be in Hermes's environment."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gateseal.effects.engines import OFF
from gateseal.errors import InputError
from gateseal.files import MB, read_text
from gateseal.gate import Result
from gateseal.hosts.base import (
    Endpoint,
    McpFormat,
    Obstacle,
    Places,
    Scope,
    State,
    Survey,
    Switch,
    reinstall,
)
from gateseal.hosts.events import Event
from gateseal.hosts.plugin import PluginHost, names_in
from gateseal.hosts.providers import endpoints_of
from gateseal.hosts.settings import Change, Entry, SettingsFile

_PLUGIN = "gateseal-hook"
_LIBRARY = "gateseal"
"""The plugin that Gateseal's package offers, if it is installed in Hermes's own environment."""
_ENABLED = ("plugins", "enabled")
_MANIFEST = f"name: {_PLUGIN}\ndescription: Hands each tool call to Gateseal.\n"
_ASK_THE_LIBRARY = """\
import json, sys
from gateseal.adapters.frameworks.hermes import HermesHook
call = json.load(sys.stdin)
said = HermesHook().pre_tool_call("write_file", call["tool_input"], call["session_id"])
print(said["message"], file=sys.stderr)
sys.exit(2)
"""


class Hermes(PluginHost):
    name = "hermes"
    title = "Hermes"
    programs = ("hermes",)
    sources = ("hermes.py",)
    patience = 20  # After 0.19 it blocks a call whose hook takes 30 s, and leaves the hook running.

    folder_variable = "HERMES_HOME"
    user_files = (f"plugins/{_PLUGIN}/__init__.py", "config.yaml")
    project_files = ()
    mcp = McpFormat("config.yaml", (), table="mcp_servers")
    state = State(
        "auth.json .env",
        code="bin contracts cron hermes-agent hooks plugins profiles scripts",
        settings="active_profile",
    )

    def endpoints(self, found: Survey) -> list[Endpoint]:
        own = [each.get("model") for each in found.own_settings()]
        return endpoints_of(own, found.places.environment)

    def tool_prefix(self, server: str) -> str:
        return "mcp__" + re.sub(r"\W", "_", server, flags=re.ASCII) + "__"

    def result(self, event: Event, tool: str) -> Result:
        if (status := event.text("status")) not in ("", "ok", "error"):
            return Result("unknown", error=f"Hermes reported the call as {status}.")
        return super().result(event, tool)

    def tells_outcome(self, event: Event, tool: str) -> bool:
        return tool != "terminal"  # which has an exit status, unless it is still running

    def other_changes(self, scope: Scope, places: Places, hooks: Change) -> list[Change]:
        is_wanted = bool(hooks.after.text)
        manifest = self.read(hooks.before.path.with_name("plugin.yaml"))
        config = self.read(places.folder(self) / "config.yaml")
        return [
            Change(manifest, manifest.with_text(_MANIFEST if is_wanted else "")),
            Change(config, config.with_listed(_ENABLED, _PLUGIN, is_wanted)),
        ]

    def can_decode(self, file: SettingsFile) -> bool:
        return file.encoding == "utf-8"

    def entries_in(self, file: SettingsFile) -> list[Entry]:
        """The library counts too. Its command makes the same call, in Hermes's own Python."""
        if file.path.name != "config.yaml":
            return super().entries_in(file)
        if _LIBRARY not in names_in(file.get(*_ENABLED)):
            return []
        words = shlex.join([_python_of_hermes(file.path.parent), "-I", "-c", _ASK_THE_LIBRARY])
        handler = {"command": f"{words} # gateseal hook {self.name}"}
        return [Entry(file, event, (0,), handler) for event in (self.before, *self.reports)]

    def switches(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Switch]:
        folder, name = found.places.folder(self), _name_of(gate)
        for config in self.readable([folder / "config.yaml"]):
            if name in names_in(config.get("plugins", "disabled")):
                yield Switch(str(config.path), f"{name} under plugins.disabled")
            elif name not in names_in(config.get(*_ENABLED)):
                setting = f"the lack of {name} under plugins.enabled"
                yield Switch(str(config.path), setting, reinstall(self, scope))
        for variable in ("HERMES_SAFE_MODE", "HERMES_IGNORE_USER_CONFIG"):
            if found.places.environment.get(variable, "").lower() not in OFF:
                yield Switch("the environment", variable)
        profile = ""
        with suppress(InputError):
            profile = read_text(folder / "active_profile", "it", MB).strip()
        if profile not in ("", "default"):
            there = shlex.quote(str(folder / "profiles" / profile))
            fix = f"A profile has its own plugins. Set HERMES_HOME={there}, and install again."
            yield Switch(str(folder / "active_profile"), "the profile", fix)

    def obstacles(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Obstacle]:
        if _name_of(gate) == _PLUGIN:
            yield from super().obstacles(found, scope, gate)
            if not (manifest := gate.file.path.with_name("plugin.yaml")).is_file():
                message = f"Hermes does not load the plugin without {manifest}."
                yield Obstacle("problem", message, reinstall(self, scope))


def _name_of(gate: Entry) -> str:
    return _LIBRARY if gate.file.path.name == "config.yaml" else _PLUGIN


def _python_of_hermes(folder: Path) -> str:
    """Its own installer makes the first, and pip puts the second beside the program."""
    program = Path(os.path.realpath(shutil.which("hermes") or "/hermes"))
    pythons = (folder / "hermes-agent/venv/bin/python", program.with_name("python"))
    return str(next(filter(os.path.exists, pythons), "python3"))
