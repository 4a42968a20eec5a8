"""What a host sends a hook, and what it gets back. Members have Claude Code's names."""

import codecs
import json
import re
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from gateseal import strictjson
from gateseal.action import MAX_ACTION_BYTES, Action, parse_action
from gateseal.errors import InputError
from gateseal.files import describe_size
from gateseal.patterns import lazy_pattern

Kind = Literal["before", "prompt", "after", "start", "settings", "other"]

BLOCK = 2
"""With a reason on stderr, the one refusal that survives a stray line on stdout."""

WHAT = "The hook's input"

# By name in lower case, since hosts differ in that. "other" is listed only for events that
# mention a tool: an unknown one that does is judged, as it may be the last chance to stop it.
_KINDS: Mapping[str, Kind] = {
    "pretooluse": "before",
    "beforetool": "before",
    "permissionrequest": "prompt",
    "posttooluse": "after",
    "posttoolusefailure": "after",
    "aftertool": "after",
    "sessionstart": "start",
    "configchange": "settings",
    "permissiondenied": "other",
    "aftermcpexecution": "other",
}
_ESCAPE = lazy_pattern(r"\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)|\\.", re.IGNORECASE)


class Event(Struct, frozen=True):
    sender: str
    """The host that sent it."""
    hooked: str
    """The host for which the hook was installed. Some also call another host's hooks."""
    members: Mapping[str, Any]

    @property
    def kind(self) -> Kind:
        name = self.members.get("hook_event_name")
        if isinstance(name, str) and name.lower() in _KINDS:
            return _KINDS[name.lower()]
        if "tool_name" in self.members or "tool_input" in self.members:
            return "before"
        if not (isinstance(name, str) and name):
            raise InputError(f"{WHAT} has no hook_event_name.")
        return "other"

    @property
    def session(self) -> str:
        return self.text("session_id")

    @property
    def cwd(self) -> str:
        cwd = self.text("cwd")
        if not cwd.startswith("/") or "\0" in cwd:
            raise InputError(f"{WHAT} does not give an absolute path as its cwd.")
        return cwd

    @property
    def tool(self) -> str:
        """A server's name may hold the very separator that joins it to its tool's name."""
        name = self.text("tool_name")
        match self.members:
            case {"mcp_context": {"server_name": str(server), "tool_name": str(tool)}}:
                return f"mcp:{server}/{tool}"
            case {"mcp_server": {"name": str(server)}} if name.startswith(f"mcp__{server}__"):
                return f"mcp:{server}/{name.removeprefix(f'mcp__{server}__')}"
        return name

    @property
    def response(self) -> Any:
        names = ("tool_response", "tool_output", "tool_result")
        return next((self.members[name] for name in names if name in self.members), None)

    def text(self, name: str) -> str:
        value = self.members.get(name)
        if value is not None and not isinstance(value, str):
            raise InputError(f"{WHAT} has a {name} that is not text.")
        return value or ""

    def action(self, tool: str, arguments: dict[str, Any]) -> Action:
        who = {"principal": self.sender, "session": self.session}
        who["subagent"] = (self.text("agent_type") or self.text("agent_id"))[:200]
        call = {"tool": tool, "cwd": self.cwd, "call_id": self.text("tool_use_id")}
        return replace(parse_action(call | who), input=arguments)


def read_payload(payload: bytes) -> tuple[dict[str, Any], InputError | None]:
    """Its members, and the fault in it if it could be read only after mending.

    A host may cut a tool's output in the middle of a character, and that must not lose the outcome.
    """
    if len(payload) > MAX_ACTION_BYTES:
        raise InputError(f"{WHAT} is over the limit of {describe_size(MAX_ACTION_BYTES)}.")
    if not json.detect_encoding(payload[:4]).startswith("utf-8"):
        raise InputError(f"{WHAT} is not UTF-8. It looks like UTF-16 or UTF-32.")
    payload = payload.removeprefix(codecs.BOM_UTF8)
    try:
        return _object_in(payload), None
    except InputError as fault:
        text = payload.decode(errors="replace")
        text = _ESCAPE.sub(lambda escape: r"\ufffd" if escape["half"] else escape[0], text)
        try:
            return _object_in(text), fault
        except InputError:
            raise fault from None


def _object_in(text: str | bytes) -> dict[str, Any]:
    if not isinstance(members := strictjson.loads(text, WHAT), dict):
        raise InputError(f"{WHAT} is not a JSON object.")
    return members


class Reply(Struct, frozen=True):
    code: int = 0
    stdout: str = ""
    stderr: str = ""


SILENCE = Reply()


def saying(**members: object) -> Reply:
    return Reply(stdout=json.dumps(members) + "\n")


def blocking(reason: str, /, **members: object) -> Reply:
    return Reply(BLOCK, saying(**members).stdout if members else "", reason + "\n")


def specific_to(event_name: str, **members: object) -> Reply:
    return saying(hookSpecificOutput={"hookEventName": event_name, **members})
