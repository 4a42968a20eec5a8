"""OpenCode. A plugin stops a call by throwing, and may take as long as it likes."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from gateseal.effects.engines import OFF
from gateseal.gate import Caller
from gateseal.hosts.base import (
    Brought,
    Endpoint,
    McpFormat,
    Scope,
    State,
    Survey,
    Switch,
)
from gateseal.hosts.events import Event
from gateseal.hosts.plugin import PluginHost, names_in
from gateseal.hosts.providers import endpoints_of
from gateseal.hosts.settings import Entry, Handler, SettingsFile

_SETTINGS = ("config.json", "opencode.json", "opencode.jsonc")
_SETTINGS_VARIABLE = "OPENCODE_CONFIG_CONTENT"


class OpenCode(PluginHost):
    name = "opencode"
    title = "OpenCode"
    programs = ("opencode",)
    sources = ("send.js", "opencode.js")
    tools: ClassVar = {
        "bash": "Bash",
        "read": "Read",
        "write": "Write",
        "edit": "Edit",
        "list": "LS",
        "webfetch": "WebFetch",
        "websearch": "WebSearch",
        "todowrite": "TodoWrite",
        "question": "ask_user",
        "skill": "activate_skill",
    }

    usual_folder = ".config/opencode"
    folder_variable = "XDG_CONFIG_HOME"
    user_files = ("plugins/gateseal.js",)
    project_files = (".opencode/plugins/gateseal.js",)
    looks_up_to = "repository"
    takes_comments = True
    mcp = McpFormat("opencode.json", ("opencode.json",), table="mcp")
    own_project_folder = ".opencode"
    state = State(
        "auth.json mcp-auth.json",
        code=".",
        insists_on=".gitignore",
        elsewhere="$XDG_DATA_HOME/opencode $XDG_STATE_HOME/opencode",
    )
    quiet_variables: ClassVar[Mapping[str, str]] = {"OPENCODE_DISABLE_AUTOUPDATE": "1"}

    def endpoints(self, found: Survey) -> list[Endpoint]:
        own = self.readable(found.places.folder(self) / name for name in _SETTINGS)
        named = endpoints_of([file.get("provider") for file in own], found.places.environment)
        return [*named, Endpoint("https://opencode.ai"), Endpoint("https://models.dev")]

    def moved_folder(self, variable: str) -> Path:
        return Path(variable, "opencode")

    def standardise(self, members: dict[str, Any]) -> dict[str, Any]:
        match members:
            case {"tool_name": "read" | "write" | "edit", "tool_input": {"filePath": path, **rest}}:
                return members | {"tool_input": rest | {"file_path": path}}
        return members

    def tool_prefix(self, server: str) -> str:
        return re.sub(r"[^\w-]", "_", server, flags=re.ASCII) + "_"

    def server_names(self, event: Event, caller: Caller) -> Iterable[str]:
        """The plugin is told them, from all the places where they may be set."""
        return names_in(event.members.get("mcp_servers"))

    def switches(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Switch]:
        names = ["OPENCODE_PURE", *["OPENCODE_DISABLE_PROJECT_CONFIG"] * (scope == "project")]
        for name in names:
            if found.places.environment.get(name, "").lower() not in OFF:
                yield Switch("the environment", name)

    def bring(
        self, brought: Brought, handlers: dict[str, Handler], found: Survey, folder: Path
    ) -> None:
        """Settings in this variable are added to those in its files."""
        file = self.plugin_for_launch(brought, handlers, folder)
        given = found.places.environment.get(_SETTINGS_VARIABLE, "")
        own = SettingsFile(Path(_SETTINGS_VARIABLE), takes_comments=True).with_text(given)
        plugins = [*names_in(own.get("plugin")), file.as_uri()]
        brought.environment[_SETTINGS_VARIABLE] = json.dumps(own.data | {"plugin": plugins})
