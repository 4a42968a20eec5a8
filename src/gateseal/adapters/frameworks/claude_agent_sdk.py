"""The Claude Agent SDK. It drives Claude Code, whose events are answered as its hook's are."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from claude_agent_sdk import ClaudeAgentOptions, HookInput, HookJSONOutput, HookMatcher
from claude_agent_sdk.types import HookEvent

from gateseal.api import Gate
from gateseal.api.asynchronous import ask_async
from gateseal.api.gate import keeper_of
from gateseal.errors import InputError
from gateseal.gate import Caller
from gateseal.hosts import Places, host_named
from gateseal.hosts.base import HOLD_SECONDS, Scope, Survey, survey
from gateseal.hosts.events import Reply
from gateseal.hosts.respond import respond
from gateseal.hosts.settings import SettingsFile

__all__ = ["gated"]

_HOST = host_named("claude")
_BARE = "CLAUDE_CODE_SIMPLE"
_OTHER_EVENTS: tuple[HookEvent, ...] = ("PermissionRequest", "PostToolUse", "PostToolUseFailure")


def gated(gate: Gate, options: ClaudeAgentOptions | None = None) -> ClaudeAgentOptions:
    """A copy of these options, with which every tool call goes past the gate.

    The model is told of a denial or a hold.
    """
    options = options or ClaudeAgentOptions()
    environment = {**os.environ, **options.env}
    caller = Caller(
        user_home=environment.get("HOME") or str(Path.home()),
        temporary=environment.get("TMPDIR"),
        environment=environment,
    )
    project = Path(options.cwd or ".").absolute()
    found = survey(_HOST, Places(Path(caller.user_home), project, environment))
    _refuse_bare_mode(options, found)
    _refuse_a_second_hook(options, found)

    async def answer(event: HookInput, call_id: str | None, context: object) -> HookJSONOutput:
        def ask(caller: Caller) -> Reply:
            return respond(_HOST.name, json.dumps(event).encode(), lambda: keeper_of(gate), caller)

        # A release that comes too late stays without an outcome, as when a host dies.
        reply = await ask_async(ask, caller, too_late=lambda _: None)
        return cast(HookJSONOutput, _output(reply))

    hooks = dict(options.hooks or {})
    # Otherwise a callback that raises, or times out, lets the call run.
    before = HookMatcher(hooks=[answer], timeout=HOLD_SECONDS, on_failure="block")
    hooks["PreToolUse"] = [*hooks.get("PreToolUse", ()), before]
    for name in _OTHER_EVENTS:
        hooks[name] = [*hooks.get(name, ()), HookMatcher(hooks=[answer])]
    return dataclasses.replace(options, hooks=hooks)


def _output(reply: Reply) -> Mapping[str, Any]:
    """A callback has no exit code, so a block has to be said in words."""
    if reply.code:
        return {"decision": "block", "reason": reply.stderr.strip()}
    return cast(Mapping[str, Any], json.loads(reply.stdout or "{}"))


def _is_loaded(scope: Scope, file: SettingsFile, options: ClaudeAgentOptions) -> bool:
    source = "local" if file.path.name == "settings.local.json" else scope
    return options.setting_sources is None or source in ("managed", *options.setting_sources)


def _refuse_bare_mode(options: ClaudeAgentOptions, found: Survey) -> None:
    """Of the switches that keep installed hooks from loading, this one silences callbacks too."""
    files = [file for scope, file in found.every_file() if _is_loaded(scope, file, options)]
    for given in filter(None, (options.settings, options.extra_args.get("settings"))):
        files.append(SettingsFile.from_flag(given, Path(options.cwd or ".")))
    values = [found.places.environment.get(_BARE), *(file.get("env", _BARE) for file in files)]
    is_set = any(str(value or 0).strip().lower() not in ("0", "false") for value in values)
    if is_set or "bare" in options.extra_args:
        raise InputError(
            f"With --bare, or {_BARE} in the environment or in settings, Claude Code calls no "
            "hook, so nothing would be gated. Leave it out."
        )


def _refuse_a_second_hook(options: ClaudeAgentOptions, found: Survey) -> None:
    """An approval is good once. Of two hooks, one would spend it and the other hold the call."""
    for scope, entry in found.gates:
        if _is_loaded(scope, entry.file, options):
            raise InputError(
                f"Gateseal's hook in {entry.file.path} would judge each call too, and a held one "
                "could then never run. Use these options without `gated`, and that hook gates "
                "them; or leave that file out, as with setting_sources=[]."
            )
