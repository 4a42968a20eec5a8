"""Cline's CLI, through its hook scripts.

Its plugins cannot be used: one that throws, or takes over 3 s, is passed over and the call runs.
A script's exit code counts for nothing, so `plugins/cline.sh` prints a refusal for any fault.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from gateseal.gate import Caller
from gateseal.hosts.base import (
    Endpoint,
    McpFormat,
    Obstacle,
    Places,
    Scope,
    State,
    Survey,
    reinstall,
)
from gateseal.hosts.events import Event, Reply, blocking, saying
from gateseal.hosts.plugin import PluginHost
from gateseal.hosts.providers import endpoints_of
from gateseal.hosts.settings import Change, Entry

_AFTER_FILE = "PostToolUse.sh"
_REFUSED = {"refused_by": "gateseal"}
# Each has a required argument, so none of them can run with that for its input.
_STRICT_TOOLS = ("run_commands", "editor", "apply_patch", "read_files", "fetch_web_content")
_BARE_INPUTS = {"run_commands": "commands", "read_files": "files", "apply_patch": "input"}


class Cline(PluginHost):
    name = "cline"
    title = "Cline CLI"
    programs = ("cline",)
    sources = ("cline.sh",)
    reports = ("PostToolUse",)
    patience = 90  # Its script gives up at 100 s, and Cline itself at 120.
    tools: ClassVar = {
        "editor": "Edit",
        "read_files": "Read",
        "search_codebase": "Grep",
        "fetch_web_content": "WebFetch",
        "ask_question": "ask_user",
        "skills": "activate_skill",
    }

    folder_variable = "CLINE_DIR"
    user_files = ("hooks/PreToolUse.sh",)
    project_files = (".cline/hooks/PreToolUse.sh",)
    looks_up_to = "top"
    mcp = McpFormat("data/settings/cline_mcp_settings.json", ())
    own_project_folder = ".cline"
    state = State(
        "data/settings/providers.json",
        code="agents cron plugins skills",
        settings="data/settings/cline_mcp_settings.json",
    )
    quiet_variables: ClassVar = {"CLINE_NO_AUTO_UPDATE": "1"}
    # Otherwise it hands the work to a daemon, which may be outside the cycle and its sandbox.
    launch_variables: ClassVar = {"CLINE_SESSION_BACKEND_MODE": "local"}

    def endpoints(self, found: Survey) -> list[Endpoint]:
        own = self.readable([found.places.folder(self) / "data/settings/providers.json"])
        named = endpoints_of([file.get("providers") for file in own], found.places.environment)
        return [*named, Endpoint("https://api.cline.bot"), Endpoint("https://data.cline.bot")]

    def standardise(self, members: dict[str, Any]) -> dict[str, Any]:
        event: Any = members.get("event")
        match event:
            case {"tool_call": dict(call)}:
                told = {"hook_event_name": self.before}
            case {"tool_result": dict(call)}:
                told = {"hook_event_name": "PostToolUse"}
            case _:
                return members
        tool, given = call.get("name"), call.get("input")
        if isinstance(given, str | list) and isinstance(tool, str) and tool in _BARE_INPUTS:
            given = {_BARE_INPUTS[tool]: given}
        match given:
            case {"commands": [str(command)] | str(command), **others} if not others:
                given = {"command": command} if tool == "run_commands" else given
        session = event.get("sessionContext")
        return told | {
            "cwd": members.get("cwd"),
            "session_id": session.get("rootSessionId") if isinstance(session, dict) else None,
            "agent_id": event.get("agent_id") if event.get("parent_agent_id") else None,
            "tool_use_id": call.get("id"),
            "tool_name": tool,
            "tool_input": given,
            "tool_response": call.get("output"),
        }

    def tool_prefix(self, server: str) -> str:
        return re.sub(r"[^\w-]", "_", server, flags=re.ASCII) + "__"

    def is_idle_report(self, event: Event, caller: Caller) -> bool:
        return event.members.get("tool_input") == _REFUSED

    def error(self, event: Event) -> str | None:
        for part in event.response if isinstance(event.response, list) else [event.response]:
            if isinstance(part, dict) and (part.get("success") is False or part.get("error")):
                return str(part.get("error") or "")
        return super().error(event)

    def block(self, reason: str) -> Reply:
        """This ends the whole task, which is the only refusal that it knows."""
        return blocking(reason, cancel=True, errorMessage=reason)

    def refuse(self, event: Event, reason: str) -> Reply:
        """Given an input that it cannot take, a tool fails, and the task goes on."""
        if event.text("tool_name") in _STRICT_TOOLS:
            return blocking(reason, overrideInput=_REFUSED, context=reason)
        return self.block(reason)

    def advise(self, report: Event, text: str) -> Reply:
        return saying(context=text)

    def other_changes(self, scope: Scope, places: Places, hooks: Change) -> list[Change]:
        """Each event has a file of its own name."""
        before = self.read(hooks.before.path.with_name(_AFTER_FILE))
        handlers = {entry.event: entry.handler for entry in self.entries_in(hooks.after)}
        return [Change(before, self.rewritten(before, handlers))]

    def obstacles(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Obstacle]:
        yield from super().obstacles(found, scope, gate)
        path: Path = gate.file.path.with_name(_AFTER_FILE)
        if [file.text for file in self.readable([path])] != [gate.file.text]:
            message = f"{path} is not as Gateseal wrote it, so outcomes may not be sealed."
            yield Obstacle("warning", message, reinstall(self, scope))
