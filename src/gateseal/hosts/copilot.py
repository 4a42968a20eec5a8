"""Copilot CLI. It blocks a call whose hook fails, but runs one whose hook timed out."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from gateseal.gate import Caller
from gateseal.hosts.base import (
    HOLD_SECONDS,
    Brought,
    Endpoint,
    Host,
    Keys,
    McpFormat,
    Obstacle,
    Places,
    Scope,
    State,
    Survey,
    Switch,
    survey,
)
from gateseal.hosts.events import Event, Reply, blocking, saying
from gateseal.hosts.plugin import names_in
from gateseal.hosts.settings import Entry, Handler, SettingsFile
from gateseal.patterns import lazy_pattern

_DEFAULT_SECONDS = 30
_SHORT_PATIENCE = 20
_MEMBERS = {
    "sessionId": "session_id",
    "toolName": "tool_name",
    "toolArgs": "tool_input",
    "toolResult": "tool_result",
}
_STATUS = lazy_pattern(r"<(?:shellId: [^<>\n]* completed|exited) with exit code (-?\d{1,9})>\Z")


class Copilot(Host):
    name = "copilot"
    title = "Copilot CLI"
    programs = ("copilot",)

    before = "preToolUse"
    reports = ("postToolUse", "postToolUseFailure", "sessionStart")
    own_refusals = "Look for --deny-tool or --deny-url on its command line."
    also_calls = ("claude",)
    sends_input_as_text = True
    tools: ClassVar = {
        "bash": "Bash",
        "view": "Read",
        "create": "Write",
        "edit": "Edit",
        "skill": "activate_skill",
        # The session's own list of things to do. It refuses statements that reach other files.
        "sql": "TodoWrite",
    }

    folder_variable = "COPILOT_HOME"
    user_files = ("hooks/gateseal.json", "settings.json")
    project_files = (
        ".github/hooks/gateseal.json",
        ".github/copilot/settings.local.json",
        ".github/copilot/settings.json",
    )
    looks_up_to = "top"
    managed_files = ("policy.d/gateseal.json",)
    managed_folder = "/etc/github-copilot"
    skips_managed_unless_roots = True
    takes_comments = True
    flat = True
    mcp = McpFormat("mcp-config.json", (".mcp.json", ".github/mcp.json"))
    state = State(
        "config.json",
        code="agents extensions installed-plugins skills",
        settings="lsp-config.json mcp-config.json permissions-config.json",
    )
    quiet_variables: ClassVar = {"COPILOT_AUTO_UPDATE": "false"}

    def endpoints(self, found: Survey) -> list[Endpoint]:
        if own := found.places.environment.get("COPILOT_PROVIDER_BASE_URL"):
            return [Endpoint(own, ("COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"))]
        plans = ("", "individual.", "business.", "enterprise.")
        models = (Endpoint(f"https://api.{plan}githubcopilot.com") for plan in plans)
        return [*models, Endpoint("https://api.github.com", ("COPILOT_GITHUB_TOKEN",))]

    def recognises(self, members: Mapping[str, Any]) -> bool:
        return "toolName" in members or (
            "timestamp" in members and "transcript_path" not in members
        )

    def standardise(self, members: dict[str, Any]) -> dict[str, Any]:
        """Its own format does not name the event."""
        members = members | {new: members[old] for old, new in _MEMBERS.items() if old in members}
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

    def tool_prefix(self, server: str) -> str:
        return re.sub(r"[^\w-]", "-", server, flags=re.ASCII) + "-"

    def servers_in(self, file: SettingsFile) -> Iterable[str]:
        listed = super().servers_in(file) if self.mcp.table in file.data else file.data
        return [*listed, "github-mcp-server"]

    def server_of(self, event: Event, caller: Caller) -> tuple[str, str] | None:
        """None of its own tools has a hyphen. A flag or a plugin may have added the server."""
        server, _, tool = event.text("tool_name").rpartition("-")
        return super().server_of(event, caller) or ((server, tool) if server else None)

    def patience_for(self, event: Event, caller: Caller) -> float:
        """An entry that was written by hand may have the default timeout."""
        gates = survey(self, Places.of(event, caller)).gates
        is_short = any(_seconds_for(gate.handler) < HOLD_SECONDS for _, gate in gates)
        return _SHORT_PATIENCE if is_short else self.patience

    def exit_status(self, event: Event, tool: str) -> int | None:
        match event.response:
            case {"textResultForLlm": str(text)} | {"text_result_for_llm": str(text)}:
                if tool == "Bash" and (found := _STATUS.search(text[-300:])):
                    return int(found[1])
        return None

    def tells_outcome(self, event: Event, tool: str) -> bool:
        return tool != "Bash"  # which has an exit status, unless it is still running

    def vouch(self, event: Event, password: str | None) -> Reply:
        return saying(permissionDecision="allow")

    def greet(self, text: str) -> Reply:
        return saying(additionalContext=text)

    def advise(self, report: Event, text: str) -> Reply:
        return saying(additionalContext=text)

    def block(self, reason: str) -> Reply:
        return blocking(reason, permissionDecision="deny", permissionDecisionReason=reason)

    def handler(self, command: str, name: str, seconds: int) -> Handler:
        return {"type": "command", "bash": command, "timeoutSec": seconds}

    def gives_up_early(self, handler: Handler) -> bool:
        return _seconds_for(handler) < _DEFAULT_SECONDS

    def mcp_tables(self, places: Places) -> Iterator[tuple[SettingsFile, list[Keys]]]:
        """A project's file may list its servers at the top, with no table around them."""
        for file, tables in super().mcp_tables(places):
            yield file, [()] if places.project and "mcpServers" not in file.data else tables

    def switches(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Switch]:
        for file in found.files_over(scope):
            if file.get("disableAllHooks"):
                yield Switch(str(file.path), '"disableAllHooks"')

    def obstacles(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Obstacle]:
        if scope == "project" and not self._trusts(project := gate.file.path.parents[2], found):
            message = f"Copilot CLI loads no hook from {project} until you trust that folder."
            yield Obstacle("problem", message, "Start copilot there, and trust it.", True)

    def _trusts(self, project: Path, found: Survey) -> bool:
        folder = found.places.folder(self)
        files = self.readable([folder / "config.json", folder / "settings.json"])
        trusted = (each for file in files for each in names_in(file.get("trustedFolders")))
        return bool(found.flags("--trust-folder")) or any(map(project.is_relative_to, trusted))

    def bring(
        self, brought: Brought, handlers: dict[str, Handler], found: Survey, folder: Path
    ) -> None:
        hooks = {"version": 1, "hooks": {event: [each] for event, each in handlers.items()}}
        (folder / "hooks.json").write_text(json.dumps(hooks))
        (folder / "plugin.json").write_text('{"name": "gateseal", "hooks": "hooks.json"}')
        brought.shown |= {file: file for file in folder.iterdir()}
        brought.argv.insert(1, f"--plugin-dir={folder}")

    def write_event(self, session: str, path: str) -> dict[str, object]:
        arguments = {"path": path, "file_text": ""}
        return {"sessionId": session, "cwd": "/", "toolName": "create", "toolArgs": arguments}


def _seconds_for(handler: Handler) -> float:
    seconds = handler.get("timeoutSec", handler.get("timeout", _DEFAULT_SECONDS))
    return seconds if isinstance(seconds, int | float) else 0
