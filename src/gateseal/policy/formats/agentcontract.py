"""agentcontract's contracts, compiled to rules, and its ActionContext, turned into an action."""

import json
import re
from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any

from msgspec import Meta, Struct

from gateseal.action import RUN_TOOL, Action, standard_tool_name
from gateseal.effects.model import UNKNOWN
from gateseal.errors import InputError
from gateseal.policy.globs import escape
from gateseal.policy.syntax.document import Document
from gateseal.policy.syntax.problems import InvalidPolicy, quoted
from gateseal.policy.syntax.structs import convert, salvage

ENDINGS = (".json", ".yaml", ".yml")  # JSON is YAML too

_Count = Annotated[int, Meta(ge=0, le=10**14)]
_MAX_INNER_STARS = 6
# A rule that names one of Claude Code's tools covers every host's tool for the same job.
_EQUIVALENTS = {"shell": ["Bash"], "read_file": ["Read"], "write_file": ["Write", "Edit"]}
_FILE_EFFECTS = ["read", "write", "delete"]
# Starting the agent is not one of its calls. An MCP server could give a tool the same bare name.
_A_PERSONS_LAUNCH = {"tool": [RUN_TOOL, "!mcp:*", "!MCP:*"]}


class Contract(
    Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, rename={"schema": "$schema"}
):
    """An agentcontract capability contract."""

    schema: str = ""
    version: Annotated[str, Meta(pattern=r"^\d+\.\d+$")] = "1.0"
    agent_id: Annotated[str, Meta(min_length=1, max_length=100)]
    description: Annotated[str, Meta(max_length=500)] = ""
    allow_tools: tuple[str, ...] | None = None
    deny_tools: tuple[str, ...] = ()
    allow_paths: tuple[str, ...] | None = None
    deny_paths: tuple[str, ...] = ()
    allow_network: bool = True
    max_cost_per_action_cents: _Count | None = None
    require_approval: tuple[str, ...] = ()
    max_iterations: Annotated[int, Meta(ge=1, le=10**14)] | None = None


class ActionContext(Struct, frozen=True, forbid_unknown_fields=True):
    tool_name: Annotated[str, Meta(min_length=1)]
    arguments: dict[str, Any] = {}
    estimated_cost_cents: _Count = 0
    paths_touched: tuple[str, ...] = ()
    requires_network: bool = False


def action_from_context(context: Mapping[str, Any], cwd: str) -> Action:
    """The action that an agentcontract ActionContext describes."""
    try:
        parsed = convert(Document("The action", dict(context)), ActionContext)
    except InvalidPolicy as error:
        raise InputError(str(error)) from None
    return Action(
        tool=standard_tool_name(parsed.tool_name),
        input=parsed.arguments,
        cwd=cwd,
        cost_cents=parsed.estimated_cost_cents,
        paths=parsed.paths_touched,
        network=parsed.requires_network,
    )


def starter(agent_id: str) -> dict[str, Any]:
    """A contract that is of use as it stands: it reads and edits one project, and asks to run."""
    return {
        "version": "1.0",
        "agent_id": agent_id,
        "description": "Reads and edits its own project, and asks before running a command.",
        "allow_tools": ["read_file", "search_files", "write_file", "patch", "shell", "terminal"],
        "deny_tools": ["execute_code"],
        "allow_paths": ["./"],
        "deny_paths": ["~/.ssh/", "~/.aws/", "~/.hermes/.env", "*/.env", "*.pem"],
        "allow_network": False,
        "max_cost_per_action_cents": 100,
        "require_approval": ["shell", "terminal"],
        "max_iterations": 90,
    }


def starter_text(agent_id: str) -> str:
    return json.dumps(starter(agent_id), indent=2) + "\n"


def is_contract(data: Mapping[str, Any]) -> bool:
    if "agent_id" in data:
        return True
    is_native = not {"rules", "extends", "default"}.isdisjoint(data)
    members = set(Contract.__struct_fields__) - {"version"}  # which both kinds of file have
    return not is_native and not members.isdisjoint(data)


def translate(document: Document) -> dict[str, Any]:
    """The same contract as a Gateseal policy. Each rule is named after its member."""
    contract = salvage(document, Contract)
    _check(document, contract)
    rules: dict[str, Any] = {}

    def add(name: str, decision: str, reason: str, when: Any, **members: Any) -> None:
        members = {key: value for key, value in members.items() if value}
        reason = f"The contract for {contract.agent_id} {reason}."
        rules[name] = {"decision": decision, "reason": reason, "when": when, **members}

    call = {"effect": "call"}
    if contract.allow_tools is not None:
        add(
            "allow_tools",
            "deny",
            "does not list this tool",
            call,
            unless=[*_tools(contract.allow_tools), _A_PERSONS_LAUNCH],
        )
    if denied := _tools(contract.deny_tools, sparing=contract.allow_tools or ()):
        add("deny_tools", "deny", "forbids this tool", [call | each for each in denied])
    if held := _tools(contract.require_approval):
        when = [call | each for each in held]
        add("require_approval", "ask", "needs a person to approve this tool", when, once=True)
    if contract.allow_paths is not None:
        paths = [each for path in contract.allow_paths for each in _patterns(path, denying=False)]
        add(
            "allow_paths",
            "deny",
            "does not list this path",
            {"effect": _FILE_EFFECTS},
            unless=paths and {"path": paths},
        )
    if contract.deny_paths:
        paths = [each for path in contract.deny_paths for each in _patterns(path, denying=True)]
        add("deny_paths", "deny", "forbids this path", {"path": paths})
        add(
            "unknown_path",
            "ask",
            "forbids some paths, and which one this would touch cannot be worked out",
            {"effect": _FILE_EFFECTS},
            unless={"path": "/**"},
        )
    if not contract.allow_network:
        add("allow_network", "deny", "forbids using the network", {"effect": "reach"})
    if (cap := contract.max_cost_per_action_cents) is not None:
        add(
            "max_cost_per_action_cents",
            "deny",
            f"caps an action at {cap} cents",
            call | {"cost_above": cap},
        )
    if contract.max_iterations is not None:
        add(
            "max_iterations",
            "allow",
            "allows this",
            call,
            unless=_A_PERSONS_LAUNCH,
            limit=f"{contract.max_iterations}/session",
        )
    if rules.keys() & {"allow_paths", "deny_paths", "allow_network"}:
        add(
            "unknown_effects",
            "ask",
            "limits paths or the network, and what this would touch cannot be worked out",
            {"risk": UNKNOWN},
        )
    return {"default": "allow", "rules": rules}


def _check(document: Document, contract: Contract) -> None:
    allowed = set(contract.allow_tools or ())
    for index, tool in enumerate(contract.deny_tools):
        if tool in allowed:
            cause = f"{quoted(tool)} is in both allow_tools and deny_tools"
            document.report(("deny_tools", index), cause, "Remove it from one of them.")
    for member in ("allow_paths", "deny_paths"):
        for index, path in enumerate(getattr(contract, member) or ()):
            if not path.strip():
                document.report((member, index), "a path cannot be blank", "Remove it.")
            elif len(re.findall(r"\*+", path.strip("*"))) > _MAX_INNER_STARS:
                cause = f"a path can hold at most {_MAX_INNER_STARS} stars"
                document.report((member, index), cause, "Simplify it.")
    document.raise_problems()


def _tools(names: tuple[str, ...], sparing: tuple[str, ...] = ()) -> list[dict[str, Any]]:
    """The names, which are not globs, and then their equivalents but for those that are spared."""
    patterns = [escape(name) for name in names if name]
    if others := [other for name in names for other in _EQUIVALENTS.get(name, ())]:
        others += (f"!{escape(name)}" for name in sparing if name)
    return [{"tool": each} for each in (patterns, others) if each]


def _patterns(path: str, *, denying: bool) -> list[str]:
    """A contract's `*` also crosses `/`, and a folder covers both itself and its contents."""
    covers_contents = denying or path.endswith(("/", "*")) or not re.search(r"[*?\[]", path)
    path = re.sub(r"[{},\\]", r"\\\g<0>", path.rstrip("/") or "/")
    if path.startswith("*"):
        rest = path.lstrip("*")
        starts, path = ["**" if rest.startswith("/") else "**/*"], rest
    elif path.startswith(("/", "~")):
        starts = [""]
    else:
        starts = ["{project}/", "{cwd}/"] if denying else ["{project}/"]
    end = "*" * path.endswith("*") + "/**" * covers_contents
    first, *pieces = re.split(r"\*+", path.rstrip("*"))
    return [
        start + first + "".join(map(str.__add__, stars, pieces)) + end
        for start in starts
        for stars in product(("*", "*/**/*"), repeat=len(pieces))
    ]
