"""The narrowest exception for what a person approved, as TOML to append to a policy."""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from gateseal.action import Action
from gateseal.effects.model import UNKNOWN, Effect, Surroundings
from gateseal.errors import PolicyError
from gateseal.policy.conditions import INPUT_TYPES
from gateseal.policy.globs import escape, expand
from gateseal.policy.loader import MAX_POLICY_BYTES, Loader, protect_rules, read
from gateseal.policy.model import DEFAULT_RULE, PROJECT_PREFIX, Policy
from gateseal.policy.ruling import Reason
from gateseal.policy.syntax.document import parse
from gateseal.text import sha256, visible

Table = dict[str, Any]


def exception_for(
    reasons: Iterable[Reason], surroundings: Surroundings, action: Action, policy: Policy
) -> str | None:
    """TOML that, appended to the policy, stops these questions from recurring, and little else.

    There is none for a denial, or if a project's file asks, or if what is asked about cannot be
    told apart from other things.
    """
    if policy.format != "gateseal":
        return None
    blocks: list[str] = []
    for reason in reasons:
        if reason.decision != "allow":
            table = narrowest(reason, surroundings, action)
            if table is None:
                return None
            blocks += exception_blocks(reason.rule, table, action.tool, policy)
    return "\n".join(dict.fromkeys(blocks)) or None


def can_append(policy: Policy, text: str) -> bool:
    """Whether the policy is a file that would still load with this at its end.

    A preset has no file, and JSON or an inline array cannot grow. Trying it covers every such case.
    """
    if policy.origin not in policy.files or policy.origin is None:
        return False
    try:
        longer = f"{read(policy.origin, MAX_POLICY_BYTES).text()}\n{text}"
        Loader().document(parse(policy.origin, longer), os.path.dirname(policy.origin))
    except PolicyError:
        return False
    return True


def addressed(exception: str, policy: Policy, usual_file: str) -> str | None:
    """The exception as it is offered, if the policy that asked can take it.

    In any other policy it would change nothing, and its rule might not exist.
    """
    if not can_append(policy, exception):
        return None
    if policy.origin == usual_file:
        return exception
    return f"# This belongs in {toml(policy.origin)}, the policy that asked.\n{exception}"


def exception_blocks(rule: str, table: Table, tool: str | None, policy: Policy) -> list[str]:
    blocks = []
    if rule != DEFAULT_RULE:
        # `[rules.NAME]` can appear only once in a file, but an array of tables can always grow.
        blocks.append(f"[[exceptions]]\nrule = {toml(rule)}\nunless = {toml(table)}\n")
    if policy.default != "allow":
        # An effect that is excepted from its rule falls to the default, so it has to be listed.
        when = toml(({"tool": escape(tool)} if tool else {}) | table)
        name = f"approved-{sha256(when)[:8]}"
        if all(each.name != name for each in policy.rules):
            blocks.append(f'[rules.{name}]\ndecision = "allow"\nwhen = {when}\n')
    return blocks


def narrowest(reason: Reason, surroundings: Surroundings, action: Action | None) -> Table | None:
    """Conditions that surely hold for the reason's effect, and for as little else as can be."""
    is_fixed = reason.rule.startswith(PROJECT_PREFIX) or reason.rule in protect_rules()
    if is_fixed or reason.decision != "ask":
        return None
    effect = reason.effect
    subject = _subject(effect, surroundings)
    if subject is None or effect.kind == "call" or UNKNOWN in effect.risks:
        # The effect alone does not say what was approved, so the whole call has to.
        call = _call(action) if action else None
        if call is None and (action or subject is None or UNKNOWN in effect.risks):
            return None
        subject = (subject or {}) | (call or {})
    table: Table = {"effect": effect.kind, **subject}
    if effect.risks:
        # The same words can do more another day, as `git push` does once it is set to force.
        table["risk"] = _one_or_all([escape(risk) for risk in effect.risks])
    if project := surroundings.project:
        # A yes in one project says nothing of the next.
        table["project"] = _path_pattern(project, Effect(kind="read"), surroundings)
    return table if _is_writable(table) else None


def _subject(effect: Effect, surroundings: Surroundings) -> Table | None:
    if effect.kind == "call":
        return {"tool": escape(effect.source)}
    if effect.kind == "reach":
        port = {"port": effect.port} if effect.port else {}
        return {"host": escape(effect.host.removesuffix(".")), **port} if effect.host else None
    if effect.kind in ("run", "launch"):
        words = [word for word in effect.arguments if word is not None]
        if effect.program is None or len(words) < len(effect.arguments):
            return None
        table: Table = {
            "program": escape(effect.program.rpartition("/")[2]),
            "arguments": escape(" ".join(words)),
        }
        return table | ({"mode": escape(effect.mode)} if effect.mode else {})
    if effect.path is None:
        return None
    forms = dict.fromkeys(filter(None, (effect.path, effect.real_path)))
    patterns = [_path_pattern(path, effect, surroundings) for path in forms]
    return {"path": _one_or_all(patterns)}


def _one_or_all(patterns: list[str]) -> str | list[str]:
    return patterns[0] if len(patterns) == 1 else patterns


def _path_pattern(path: str, effect: Effect, surroundings: Surroundings) -> str:
    # Never `{project}`: in the user's policy that would loosen every project at once.
    home = surroundings.home.rstrip("/") + "/"
    start, path = ("~/", path[len(home) :]) if path.startswith(home) else ("", path)
    path = (
        re.sub(r"(\\.)|[{},]", lambda mark: mark[1] or "\\" + mark[0], path)
        if effect.wildcard
        else escape(path)
    )
    return f"{start}{path.rstrip('/')}/**" if effect.recursive else start + path


def _call(action: Action) -> Table | None:
    """The tool and its input, unless some of the input is beyond what a condition can say."""
    table: Table = {"tool": escape(action.tool)}
    waiting = [("input", action.material_input)]
    for prefix, members in waiting:
        for name, value in members.items():
            values = value if isinstance(value, list | tuple) else [value]
            if value is None or not values:
                continue
            if not re.fullmatch(r"[\w-]+", name, re.ASCII):
                return None
            if isinstance(value, Mapping):
                waiting.append((f"{prefix}.{name}", value))
            elif all(isinstance(each, INPUT_TYPES) for each in values):
                patterns = [escape(each) if isinstance(each, str) else each for each in values]
                table[f"{prefix}.{name}"] = patterns if values is value else patterns[0]
            else:
                return None
    return table if len(table) > 1 or not action.material_input else None


def _is_writable(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_writable, value.values() if isinstance(value, dict) else value))
    if isinstance(value, str):
        try:
            expand(value)
            value.encode()
        except ValueError:
            return False
    return not isinstance(value, float) or math.isfinite(value)


def toml(value: object, indent: int | None = None) -> str:
    """A value as TOML, in letters and ASCII, so that what a person copies is what they saw.

    It takes one line, unless `indent` says how far in it stands: then long arrays are broken up.
    """
    if isinstance(value, Mapping):
        members = (f"{_key(name)} = {toml(each, indent)}" for name, each in value.items())
        return f"{{ {', '.join(members)} }}"
    if isinstance(value, list | tuple):
        line = f"[{', '.join(map(toml, value))}]"
        if indent is None or len(line) <= 70:
            return line
        margin = "\n" + " " * indent
        return "[" + "".join(f"{margin}    {toml(each)}," for each in value) + f"{margin}]"
    return re.sub(r"[^\x20-\x7e]", _unicode_escape, json.dumps(value, ensure_ascii=False))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+(\.[\w-]+)*", name, re.ASCII) else toml(name)


def _unicode_escape(character: re.Match[str]) -> str:
    if character[0].isalnum() and visible(character[0]) == character[0]:
        return character[0]
    code = ord(character[0])
    return f"\\u{code:04x}" if code < 1 << 16 else f"\\U{code:08x}"
