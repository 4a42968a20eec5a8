"""Hosts that load a file of Gateseal's, where others run a command from their settings.

The file holds the same entries as any host's settings, on one line, and starts their commands. So
it is found, checked and tried like those.
"""

import json
import shlex
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from gateseal.errors import InputError
from gateseal.hosts.base import Brought, Host, Obstacle, Scope, Survey, reinstall
from gateseal.hosts.events import Event
from gateseal.hosts.settings import HOOKS_LINE, Entry, Handler, SettingsFile, command_of


class PluginHost(Host):
    before = "PreToolUse"
    reports: tuple[str, ...] = ("PostToolUse", "SessionStart")
    wraps_servers = False
    sources: tuple[str, ...]
    """The files in `plugins/` that make up its plugin."""

    def exit_status(self, event: Event, tool: str) -> int | None:
        return status if isinstance(status := event.members.get("exit_status"), int) else None

    def handler(self, command: str, name: str, seconds: int) -> Handler:
        return {"command": command}

    def gives_up_early(self, handler: Handler) -> bool:
        return False

    def how_to_unhook(self, file: Path | None) -> str:
        return f"delete {file}"

    def rewritten(self, file: SettingsFile, handlers: Mapping[str, Handler]) -> SettingsFile:
        if file.text and not self.entries_in(file):
            if handlers:
                raise InputError(f"{file.path} is there already, and is not Gateseal's.")
            return file
        return file.with_text(self.plugin(handlers) if handlers else "")

    def plugin(self, handlers: Mapping[str, Handler]) -> str:
        folder = resources.files("gateseal.hosts.plugins")
        text = "".join(folder.joinpath(name).read_text("utf-8") for name in self.sources)
        for event, handler in handlers.items():  # for a shell script, which cannot read JSON
            text = text.replace(f"@{event}@", shlex.quote(command_of(handler)))
        table = json.dumps({event: [each] for event, each in handlers.items()}, ensure_ascii=False)
        return HOOKS_LINE.sub(lambda line: line[0].replace("{}", table), text, count=1)

    def plugin_for_launch(
        self, brought: Brought, handlers: Mapping[str, Handler], folder: Path
    ) -> Path:
        """Write it for a host that loads JavaScript, where a sandbox will show it too."""
        file = folder / "gateseal.js"
        file.write_text(self.plugin(handlers), "utf-8")
        brought.shown[file] = file
        return file

    def obstacles(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Obstacle]:
        """Trying its command says nothing of the code around that."""
        handlers = {entry.event: entry.handler for entry in self.entries_in(gate.file)}
        if gate.file.text.replace("\r\n", "\n") != self.plugin(handlers):
            message = f"{gate.file.path} is not the plugin that this Gateseal writes."
            yield Obstacle("problem", message, reinstall(self, scope))


def names_in(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []
