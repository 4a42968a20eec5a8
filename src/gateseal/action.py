"""The one thing that every way in is translated into."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from gateseal.errors import InputError
from gateseal.files import MB
from gateseal.patterns import lazy_pattern

MAX_ACTION_BYTES = 64 * MB
RUN_TOOL = "gateseal:run"
"""The tool of a launch by `gateseal run`."""
CONNECT_TOOL = "gateseal:connect"
"""The tool of the calls that an isolated run's proxy makes."""

_Name = Annotated[str, Meta(max_length=1024)]
_MCP_TOOL = lazy_pattern(r"mcp__(?P<server>.+?)__(?P<tool>.+)")

# Members that a host's own tools vary between two tries at the same thing. For any other tool a
# `description` may be the very text that gets published, so it stays part of the action.
_SHELL_INCIDENTALS = frozenset({"description", "timeout", "timeout_ms"})
_INCIDENTAL_MEMBERS: Mapping[str, frozenset[str]] = {
    "Bash": _SHELL_INCIDENTALS,
    "Monitor": _SHELL_INCIDENTALS,
    "Shell": _SHELL_INCIDENTALS,
    "bash": _SHELL_INCIDENTALS,
    "run_shell_command": _SHELL_INCIDENTALS,
    "Agent": frozenset({"description"}),
    "Task": frozenset({"description"}),
}


class Evidence(Struct, frozen=True):
    """Something that an action rests on. It is shown to the approver, and signed with the rest."""

    source: str
    reference: str
    digest: str
    note: str = ""


class Action(Struct, frozen=True, kw_only=True):
    """One thing that an agent wants to do."""

    tool: Annotated[str, Meta(min_length=1, max_length=1024)]
    cwd: Annotated[str, Meta(max_length=4096)]
    input: Mapping[str, Any] = field(default_factory=dict)

    # Who asks.
    principal: _Name = ""
    session: _Name = ""
    call_id: _Name = ""
    subagent: _Name = ""
    """Its kind or its id, if the call is not the main agent's own."""
    rationale: str = ""
    """Why, in the agent's own words. It is shown to the approver, and never judged."""

    # What the caller declares. Each adds to what is worked out from the input, and hides nothing.
    cost_cents: Annotated[int, Meta(ge=0)] = 0
    paths: tuple[str, ...] = ()
    network: bool = False
    risks: Annotated[tuple[_Name, ...], Meta(max_length=100)] = ()
    evidence: tuple[Evidence, ...] = ()

    @property
    def material_input(self) -> Mapping[str, Any]:
        """The input without the members that do not change what would happen."""
        incidental = _INCIDENTAL_MEMBERS.get(self.tool)
        if incidental is None:
            return self.input
        return {name: value for name, value in self.input.items() if name not in incidental}

    @property
    def prose(self) -> str:
        """What the agent says of the action, as opposed to the action itself."""
        if self.rationale or self.tool not in _INCIDENTAL_MEMBERS:
            return self.rationale
        return str(self.input.get("description") or "")


def parse_action(members: object, cwd: str | None = None) -> Action:
    """Check an action that came from outside. A relative or absent `cwd` starts from `cwd`."""
    try:
        action = msgspec.convert(
            {"cwd": ".", **members} if isinstance(members, dict) else members, Action
        )
        directory = (
            action.cwd
            if os.path.isabs(action.cwd)
            else os.path.join(cwd or os.getcwd(), action.cwd)
        )
        directory.encode()
    except UnicodeEncodeError:
        raise InputError("The working directory's name is not UTF-8. Rename it.") from None
    except msgspec.ValidationError as error:
        raise InputError(
            f'That is not an action: {error}. One looks like {{"tool": "Bash", "input": '
            '{"command": "ls"}, "cwd": "/work"}.'
        ) from None
    except FileNotFoundError:
        raise InputError("The working directory is gone. Change to one that exists.") from None
    return msgspec.structs.replace(
        action, tool=standard_tool_name(action.tool), cwd=os.path.normpath(directory)
    )


def standard_tool_name(tool: str) -> str:
    """Hosts spell an MCP tool `mcp__NAME__TOOL`; rules and records say `mcp:NAME/TOOL`."""
    match = _MCP_TOOL.fullmatch(tool)
    return f"mcp:{match['server']}/{match['tool']}" if match else tool
