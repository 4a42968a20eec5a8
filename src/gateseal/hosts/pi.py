"""pi. It has no permission checks of its own, and it blocks a call whose extension throws."""

import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from gateseal.action import Action
from gateseal.hosts.base import (
    Brought,
    Endpoint,
    McpFormat,
    Obstacle,
    Scope,
    State,
    Survey,
    Switch,
)
from gateseal.hosts.events import Event
from gateseal.hosts.plugin import PluginHost, names_in
from gateseal.hosts.providers import endpoints_of
from gateseal.hosts.settings import Entry, Handler


class Pi(PluginHost):
    name = "pi"
    title = "pi"
    programs = ()  # Another program has its name, so only its folder shows that it is in use.
    sources = ("send.js", "pi.js")
    tools: ClassVar = {
        "bash": "Bash",
        "read": "Read",
        "write": "Write",
        "edit": "Edit",
        "ls": "LS",
        "find": "Glob",
    }

    usual_folder = ".pi/agent"
    folder_variable = "PI_CODING_AGENT_DIR"
    user_files = ("extensions/gateseal.js", "settings.json")
    project_files = (".pi/extensions/gateseal.js", ".pi/settings.json")
    mcp = McpFormat("mcp.json", (".pi/mcp.json",))
    own_project_folder = ".pi"
    state = State(
        "auth.json", code="bin git npm prompts skills", settings="mcp.json models.json trust.json"
    )
    quiet_variables: ClassVar[Mapping[str, str]] = {"PI_OFFLINE": "1"}

    def endpoints(self, found: Survey) -> list[Endpoint]:
        own = self.readable([found.places.folder(self) / "models.json"])
        return endpoints_of([file.get("providers") for file in own], found.places.environment)

    def call(self, event: Event) -> Action:
        """Its file tools take a URL for a path, and decode it."""
        action = super().call(event)
        path = action.input.get("path")
        if isinstance(path, str) and path.startswith("file://") and ":" not in action.tool:
            return replace(action, input={**action.input, "path": unquote(urlsplit(path).path)})
        return action

    def tool_prefix(self, server: str) -> str:
        return "mcp__" + re.sub(r"\W", "_", server, flags=re.ASCII) + "__"

    def moved_folder(self, variable: str) -> Path:
        return Path(os.path.expanduser(variable))

    def switches(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Switch]:
        path = gate.file.path
        names = (path.name, f"extensions/{path.name}", f"./extensions/{path.name}", str(path))
        for _, file in found.every_file():
            for item in names_in(file.get("extensions")):
                pattern = item[1:].removeprefix("**/")
                if item[:1] in ("!", "-") and any(fnmatchcase(name, pattern) for name in names):
                    yield Switch(str(file.path), f'"{item}" under "extensions"')
        if scope == "project" and found.flags("-na", "--no-approve"):
            yield Switch("the command line", "--no-approve")

    def obstacles(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Obstacle]:
        yield from super().obstacles(found, scope, gate)
        if scope == "project" and not self._trusts(project := gate.file.path.parents[2], found):
            message = f"pi loads no extension from {project} until you trust that project."
            yield Obstacle("problem", message, "Start pi there, and trust it.", True)

    def _trusts(self, project: Path, found: Survey) -> bool:
        if found.flags("-a", "--approve"):
            return True
        for file in self.readable([found.places.folder(self) / "trust.json"]):
            for folder in map(str, (project, *project.parents)):
                if isinstance(choice := file.get(folder), bool):
                    return choice
        return any(each.get("defaultProjectTrust") == "always" for each in found.own_settings())

    def bring(
        self, brought: Brought, handlers: dict[str, Handler], found: Survey, folder: Path
    ) -> None:
        file = self.plugin_for_launch(brought, handlers, folder)
        brought.argv[1:1] = ["--extension", str(file)]
