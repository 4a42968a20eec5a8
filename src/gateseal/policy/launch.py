"""The rules that follow from the `[launch]` table."""

from collections.abc import Iterable
from typing import Any

from gateseal.action import RUN_TOOL
from gateseal.policy.globs import escape
from gateseal.policy.settings import LaunchSettings

# An MCP server could give one of its tools the same name.
_ONLY_RUN = [RUN_TOOL, "!mcp:*"]


def launch_rules(settings: LaunchSettings) -> dict[str, Any]:
    """Rule tables, each named after the key that changes it. They match only `gateseal run`."""
    rules: dict[str, Any] = {}

    def add(key: str, reason: str, when: dict[str, Any], **unless: Iterable[str]) -> None:
        table = {"decision": "deny", "reason": reason[:500], "when": {"tool": _ONLY_RUN, **when}}
        exceptions = {name: list(values) for name, values in unless.items() if values}
        rules[f"launch.{key}"] = table | ({"unless": exceptions} if exceptions else {})

    rules["launch"] = {
        "decision": "allow",
        "reason": "The [launch] table admits this.",
        "when": {"tool": _ONLY_RUN, "effect": "launch"},
    }
    add(
        "engines",
        f"This engine is not in launch.engines ({_listed(settings.engines)}).",
        {"risk": "launch.engine"},
        program=_literal(settings.engines),
    )
    add(
        "permission_modes_allow",
        "This mode is not in launch.permission_modes_allow "
        f"({_listed(settings.permission_modes_allow)}).",
        {"risk": "launch.engine", "mode": "*"},
        mode=_literal(settings.permission_modes_allow),
    )
    add(
        "allow_flags",
        "To admit it, add it to launch.allow_flags in the policy.",
        {"risk": ["launch.unknown-flag", "launch.wide-flag"]},
        arguments=_literal(settings.allow_flags),
    )
    add(
        "allow_environment",
        "Unset this variable, or add it to launch.allow_environment in the policy.",
        {"risk": "launch.environment"},
        arguments=_literal(settings.allow_environment),
    )
    add("unclear", "Correct the command.", {"risk": "launch.unclear"})
    if denied := _literal(settings.permission_modes_deny):
        when = {"risk": "launch.engine", "mode": denied}
        add("permission_modes_deny", "The policy denies this mode.", when)
    if denied := _literal(settings.deny_flags):
        add("deny_flags", "The policy denies this flag.", {"effect": "launch", "arguments": denied})
    if settings.require_explicit_mode:
        add(
            "require_explicit_mode",
            f"State a mode ({_listed(settings.permission_modes_allow)}).",
            {"risk": "launch.no-mode"},
        )
    if settings.programs:
        add(
            "programs",
            "The engine's file is not in launch.programs.",
            {"risk": "launch.program"},
            path=settings.programs,
        )
    return rules


def _literal(names: Iterable[str]) -> list[str]:
    return [escape(name) for name in names]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "which is empty"
