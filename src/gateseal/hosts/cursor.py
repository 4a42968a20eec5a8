"""Cursor, from its documentation."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from gateseal.gate import Caller
from gateseal.hosts.base import (
    Host,
    McpFormat,
    Obstacle,
    Places,
    Scope,
    Survey,
    survey,
    system_folder,
)
from gateseal.hosts.events import Event, Reply, blocking, saying
from gateseal.hosts.settings import Entry, Handler


class Cursor(Host):
    name = "cursor"
    title = "Cursor"
    programs = ("cursor-agent", "cursor")
    experimental = True

    before = "preToolUse"
    reports = ("postToolUse", "postToolUseFailure", "sessionStart")
    also_calls = ("claude",)
    sends_input_as_text = True

    user_files = ("hooks.json",)
    project_files = (".cursor/hooks.json",)
    looks_up_to = "repository"
    managed_files = ("hooks.json",)
    managed_folder = system_folder("cursor", "Cursor")
    flat = True
    uses_login_shell = True
    fail_closed: ClassVar = {"failClosed": True}
    mcp = McpFormat("mcp.json", (".cursor/mcp.json",))

    def recognises(self, members: Mapping[str, Any]) -> bool:
        return "conversation_id" in members or "cursor_version" in members

    def standardise(self, members: dict[str, Any]) -> dict[str, Any]:
        told = {"session_id": members.get("conversation_id") or members.get("session_id")}
        match members:
            case {"workspace_roots": [root, *_]} if not members.get("cwd"):
                told["cwd"] = root
        match members.get("hook_event_name"):
            case "beforeShellExecution":
                told |= {"tool_name": "Shell", "tool_input": {"command": members.get("command")}}
            case "beforeReadFile":
                told |= {"tool_name": "Read", "tool_input": {"file_path": members.get("file_path")}}
            case "beforeMCPExecution" if tool := members.get("tool_name"):
                told["tool_name"] = f"MCP:{tool}"
        return members | told

    def shared_id(self, event: Event) -> str | None:
        return event.text("tool_use_id") or None

    def is_idle_report(self, event: Event, caller: Caller) -> bool:
        """It reports calls that were denied, and repeats its reports to Claude Code's hooks."""
        if event.members.get("failure_type") == "permission_denied":
            return True
        if event.hooked == self.name:
            return False
        return bool(survey(self, Places(Path(caller.user_home), Path(event.cwd))).gates)

    def exit_status(self, event: Event, tool: str) -> int | None:
        if tool != "Shell" or not isinstance(event.response, str):
            return None
        found = re.match(r'\{"exitCode": ?(-?\d{1,9})\b', event.response)
        return int(found[1]) if found else None

    def let_through(self) -> Reply:
        """With `failClosed`, silence blocks."""
        return saying(permission="allow")

    def block(self, reason: str) -> Reply:
        return blocking(reason, permission="deny", user_message=reason, agent_message=reason)

    def handler(self, command: str, name: str, seconds: int) -> Handler:
        return {"command": command, "timeout": seconds}

    def obstacles(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Obstacle]:
        if (path := gate.file.path).is_symlink():
            message = f"Cursor is reported to pass over a hooks file that is a link, as {path} is."
            yield Obstacle("warning", message, "Put the file itself there.")

    def write_event(self, session: str, path: str) -> dict[str, object]:
        return super().write_event(session, path) | {"conversation_id": session}
