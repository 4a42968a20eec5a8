"""Copilot CLI, from its documentation. It always runs a call whose hook timed out."""

from collections.abc import Iterator, Mapping
from typing import Any

from gateseal.hosts.base import Host, Keys, McpFormat, Places, Scope, Survey, Switch
from gateseal.hosts.events import Event, Reply, blocking
from gateseal.hosts.settings import Entry, Handler, SettingsFile

_DEFAULT_SECONDS = 30
_MEMBERS = {
    "sessionId": "session_id",
    "toolName": "tool_name",
    "toolArgs": "tool_input",
    "toolResult": "tool_result",
}
_TOOLS = {"bash": "Bash", "view": "Read", "create": "Write", "edit": "Edit"}


class Copilot(Host):
    name = "copilot"
    title = "Copilot CLI"
    programs = ("copilot",)
    experimental = True

    before = "preToolUse"
    reports = ("postToolUse", "postToolUseFailure", "sessionStart")
    patience = 20  # inside even its default timeout
    also_calls = ("claude",)
    sends_input_as_text = True

    folder_variable = "COPILOT_HOME"
    user_files = ("hooks/gateseal.json", "settings.json")
    project_files = (
        ".github/hooks/gateseal.json",
        ".github/copilot/settings.local.json",
        ".github/copilot/settings.json",
    )
    managed_files = ("policy.d/gateseal.json",)
    managed_folder = "/etc/github-copilot"
    skips_managed_unless_roots = True
    takes_comments = True
    flat = True
    mcp = McpFormat("mcp-config.json", (".mcp.json", ".github/mcp.json"))

    def recognises(self, members: Mapping[str, Any]) -> bool:
        return "toolName" in members or (
            "timestamp" in members and "transcript_path" not in members
        )

    def standardise(self, members: dict[str, Any]) -> dict[str, Any]:
        """Its own format does not name the event, and its Claude-like one renames the tools."""
        members = members | {new: members[old] for old, new in _MEMBERS.items() if old in members}
        if isinstance(tool := members.get("tool_name"), str):
            members["tool_name"] = _TOOLS.get(tool, tool)
        match members:
            case {"hook_event_name": _}:
                return members
            case {"tool_result": dict()} | {"tool_name": _, "error": str()}:
                name = "postToolUse"
            case {"tool_name": _} | {"tool_input": _}:
                name = "preToolUse"
            case {"source": _}:
                name = "sessionStart"
            case {"timestamp": _}:
                name = "another event"
            case _:
                return members
        return members | {"hook_event_name": name}

    def has_stopped_before(self, event: Event) -> bool:
        """It calls its own hook, and then Claude Code's, and gives the call no id."""
        return event.hooked != self.name

    def block(self, reason: str) -> Reply:
        return blocking(reason, permissionDecision="deny", permissionDecisionReason=reason)

    def handler(self, command: str, name: str, seconds: int) -> Handler:
        return {"type": "command", "bash": command, "timeoutSec": seconds}

    def gives_up_early(self, handler: Handler) -> bool:
        seconds = handler.get("timeoutSec", handler.get("timeout", _DEFAULT_SECONDS))
        return not isinstance(seconds, int | float) or seconds < _DEFAULT_SECONDS

    def mcp_tables(self, places: Places) -> Iterator[tuple[SettingsFile, list[Keys]]]:
        """A project's file may list its servers at the top, with no table around them."""
        for file, tables in super().mcp_tables(places):
            yield file, [()] if places.project and "mcpServers" not in file.data else tables

    def switches(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Switch]:
        for file in found.files_over(scope):
            if file.get("disableAllHooks"):
                yield Switch(str(file.path), '"disableAllHooks"')

    def write_event(self, session: str, path: str) -> dict[str, object]:
        arguments = {"path": path, "file_text": ""}
        return {"sessionId": session, "cwd": "/", "toolName": "create", "toolArgs": arguments}
