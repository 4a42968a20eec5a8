"""Reading a host's payload: who sent it, what kind of event it is, and the action in it."""

import codecs
import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gateseal import strictjson
from gateseal.action import MAX_ACTION_BYTES, Action, parse_action
from gateseal.adapters.hooks.hosts import CLAUDE, CODEX, COPILOT, CURSOR, GEMINI, Host
from gateseal.effects.password import without_password
from gateseal.effects.patches import typed_patch
from gateseal.errors import InputError
from gateseal.files import describe_size
from gateseal.text import sniff_encoding

Kind = Literal["before", "prompt", "after", "start", "settings", "other"]

_WHAT = "The hook's input"

# By name in lower case, since hosts differ in that. "other" is listed only for events that
# mention a tool: an unknown one that does is judged, as it may be the last chance to stop it.
_KINDS: Mapping[str, Kind] = {
    "pretooluse": "before",
    "beforetool": "before",
    "posttooluse": "after",
    "posttoolusefailure": "after",
    "aftertool": "after",
    "sessionstart": "start",
    "configchange": "settings",
    "permissionrequest": "prompt",
    "permissiondenied": "other",
    "aftermcpexecution": "other",
}
_COPILOT_MEMBERS = {
    "sessionId": "session_id",
    "toolName": "tool_name",
    "toolArgs": "tool_input",
    "toolResult": "tool_result",
}
_COPILOT_TOOLS = {"bash": "Bash", "view": "Read", "create": "Write", "edit": "Edit"}
_RESOURCE_READERS = ("ReadMcpResourceTool", "read_mcp_resource")
_ESCAPE = re.compile(r"\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)|\\.", re.IGNORECASE)


class Event(Struct, frozen=True):
    """A payload, with its members under Claude Code's names."""

    host: Host
    """Who sent it. Cursor and Copilot also call the hooks that were installed for Claude Code."""
    kind: Kind
    members: Mapping[str, Any]

    @property
    def session(self) -> str:
        return self.text("session_id")

    @property
    def cwd(self) -> str:
        cwd = self.text("cwd")
        if not cwd.startswith("/") or "\0" in cwd:
            raise InputError(f"{_WHAT} does not give an absolute path as its cwd.")
        return cwd

    def text(self, name: str) -> str:
        value = self.members.get(name)
        if value is not None and not isinstance(value, str):
            raise InputError(f"{_WHAT} has a {name} that is not text.")
        return value or ""

    def call(self) -> Action:
        tool, arguments = self._tool(), self.members.get("tool_input")
        if not tool:
            raise InputError(f"{_WHAT} has no tool_name.")
        if isinstance(arguments, str) and self.host.experimental:
            if arguments.startswith("*** Begin Patch"):
                tool, arguments = "apply_patch", {"command": arguments}
            else:
                arguments = strictjson.loads(arguments, "The tool's input")
        if not isinstance(arguments, dict):
            raise InputError(f"{_WHAT} has no object as its tool_input.")
        if tool == "AskUserQuestion":
            # The host adds the person's reply to the input, which is no change to the call.
            arguments = {"questions": arguments.get("questions")}
        elif tool in _RESOURCE_READERS and isinstance(server := arguments.get("server"), str):
            # As the MCP proxy names it, so that one rule and one approval cover both.
            tool, arguments = f"mcp:{server}/resources/read", {"uri": arguments.get("uri")}
        elif (
            self.host is CODEX
            and tool == "Bash"
            and (patch := typed_patch(arguments.get("command")))
        ):
            # As it comes a second time, so that one approval covers both.
            tool, arguments = "apply_patch", {"command": patch}
        elif self.host is GEMINI and tool == "run_shell_command":
            arguments = without_password(arguments)
        return self.action(tool, arguments)

    def action(self, tool: str, arguments: dict[str, Any]) -> Action:
        action = parse_action(
            {
                "tool": tool,
                "cwd": self.cwd,
                "principal": self.host.name,
                "session": self.session,
                "call_id": self.text("tool_use_id"),
            }
        )
        return msgspec.structs.replace(action, input=arguments)

    def _tool(self) -> str:
        """A server's name may hold the very separator that joins it to its tool's name."""
        name = self.text("tool_name")
        match self.members:
            case {"mcp_context": {"server_name": str(server), "tool_name": str(tool)}}:
                return f"mcp:{server}/{tool}"
            case {"mcp_server": {"name": str(server)}} if name.startswith(f"mcp__{server}__"):
                return f"mcp:{server}/{name.removeprefix(f'mcp__{server}__')}"
        return name


def read_event(hooked: Host, payload: bytes) -> Event:
    if len(payload) > MAX_ACTION_BYTES:
        raise InputError(f"{_WHAT} is over the limit of {describe_size(MAX_ACTION_BYTES)}.")
    if not sniff_encoding(payload[:4]).startswith("utf-8"):
        raise InputError(f"{_WHAT} is not UTF-8. It looks like UTF-16 or UTF-32.")
    payload = payload.removeprefix(codecs.BOM_UTF8)
    try:
        return _event(hooked, strictjson.loads(payload, _WHAT))
    except InputError:
        # A host may cut a tool's output in the middle of a character. That must not lose the
        # outcome, but nothing that could still be stopped is ever judged from mended text.
        event = _mended(hooked, payload)
        if event is None or event.kind in ("before", "prompt", "settings"):
            raise
        return event


def _mended(hooked: Host, payload: bytes) -> Event | None:
    text = payload.decode(errors="replace")
    text = _ESCAPE.sub(lambda escape: r"\ufffd" if escape["half"] else escape[0], text)
    try:
        return _event(hooked, strictjson.loads(text, _WHAT))
    except InputError:
        return None


def _event(hooked: Host, members: object) -> Event:
    if not isinstance(members, dict):
        raise InputError(f"{_WHAT} is not a JSON object.")
    host = _sender(members) if hooked is CLAUDE else hooked
    if host is CURSOR:
        members = _from_cursor(members)
    elif host is COPILOT:
        members = _from_copilot(members)
    name = members.get("hook_event_name")
    if isinstance(name, str) and name.lower() in _KINDS:
        return Event(host, _KINDS[name.lower()], members)
    if "tool_name" in members or "tool_input" in members:
        return Event(host, "before", members)
    if not (isinstance(name, str) and name):
        raise InputError(f"{_WHAT} has no hook_event_name.")
    return Event(host, "other", members)


def _sender(members: Mapping[str, Any]) -> Host:
    if "conversation_id" in members or "cursor_version" in members:
        return CURSOR
    if "toolName" in members or ("timestamp" in members and "transcript_path" not in members):
        return COPILOT
    return CLAUDE


def _from_cursor(members: dict[str, Any]) -> dict[str, Any]:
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


def _from_copilot(members: dict[str, Any]) -> dict[str, Any]:
    """Its own format does not name the event, and its Claude-like one renames the tools."""
    renamed = {new: members[old] for old, new in _COPILOT_MEMBERS.items() if old in members}
    members = members | renamed
    if isinstance(tool := members.get("tool_name"), str):
        members["tool_name"] = _COPILOT_TOOLS.get(tool, tool)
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
