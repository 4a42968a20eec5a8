"""Codex. It skips a hook, without a word, until its hash is recorded as trusted in config.toml."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from gateseal import strictjson
from gateseal.action import Action
from gateseal.effects.patches import typed_patch
from gateseal.errors import InputError
from gateseal.hosts.base import (
    Brought,
    Endpoint,
    Host,
    McpFormat,
    Obstacle,
    Places,
    Scope,
    State,
    Survey,
    Switch,
    reinstall,
)
from gateseal.hosts.events import Event
from gateseal.hosts.settings import Change, Entry, Handler, SettingsFile, hooks_in
from gateseal.text import sha256

_HANDLER_TYPES = ("command", "prompt", "agent", "mcp_tool")
_TRUST_MEMBERS = ("trusted_hash", "enabled")
_PIN_COMMENT = "set by gateseal install"
_FLAGS_FILE = Path("/<session-flags>/config.toml")
"""What it calls the settings on its command line, when it looks up whether to trust a hook."""


class Codex(Host):
    name = "codex"
    title = "Codex"
    programs = ("codex",)

    before = "PreToolUse"
    reports = ("PostToolUse", "SessionStart")
    prompt = "PermissionRequest"
    own_refusals = "Look for a rule that forbids them in its `rules` folder."
    takes_status_message = True
    session_ended = "SessionEnd"
    session_end_seconds = 3  # it allows no more, and counts the lower figure when it hashes

    folder_variable = "CODEX_HOME"
    user_files = ("hooks.json", "config.toml")
    project_files = (".codex/hooks.json", ".codex/config.toml")
    looks_up_to = "repository"
    managed_files = ("hooks.json", "requirements.toml", "config.toml")
    managed_folder = "/etc/codex"
    uses_login_shell = True
    fail_closed: ClassVar = {"onFailure": "block"}
    mcp = McpFormat(
        "config.toml",
        (".codex/config.toml",),
        table="mcp_servers",
        headers="http_headers",
        timeout="tool_timeout_sec",
        timeout_units_a_second=1,
        default_seconds=300,
        clears_environment=True,
    )
    state = State(
        "auth.json",
        code="agents hooks packages plugins rules skills",
        per_session=".tmp shell_snapshots tmp",
        settings=".env",
    )
    builds_a_sandbox = True
    own_placeholders = (".agents", ".aws")

    def endpoints(self, found: Survey) -> list[Endpoint]:
        settings: dict[str, Any] = {}
        for data in found.own_settings():
            settings |= _dotted(data)
        for _, given in found.flags("-c", "--config"):
            name, _, value = (given or "").partition("=")
            settings[name.strip()] = value.strip().strip("'\"")
        chosen = settings.get(f"profiles.{settings.get('profile')}.model_provider")
        provider = f"model_providers.{chosen or settings.get('model_provider')}"
        url = (
            settings.get(f"{provider}.base_url")
            or settings.get("openai_base_url")
            or found.places.environment.get("OPENAI_BASE_URL")
        )
        keys = [str(settings.get(f"{provider}.env_key", "OPENAI_API_KEY")), "CODEX_API_KEY"]
        keys += (
            str(settings[each])
            for each in settings
            if each.startswith(f"{provider}.env_http_headers.")
        )
        login = ("https://auth.openai.com", "https://chatgpt.com", "https://ab.chatgpt.com")
        return [
            Endpoint(str(url or "https://api.openai.com"), tuple(dict.fromkeys(keys))),
            *(Endpoint(str(each)) for each in (*login, settings.get("chatgpt_base_url")) if each),
        ]

    def call(self, event: Event) -> Action:
        action = super().call(event)
        if action.tool == "Bash" and (patch := typed_patch(action.input.get("command"))):
            # As it comes a second time, so that one approval covers both.
            return event.action("apply_patch", {"command": patch})
        return action

    def has_stopped_before(self, event: Event) -> bool:
        """A patch that it finds in a shell command comes again, as that command's child."""
        return event.tool == "apply_patch" and bool(event.text("parent_tool_use_id"))

    def exit_status(self, event: Event, tool: str) -> int | None:
        if tool != "apply_patch" or not isinstance(event.response, str):
            return None
        found = re.match(r"Exit code: (-?\d{1,9})\n", event.response)
        return int(found[1]) if found else None

    def tells_outcome(self, event: Event, tool: str) -> bool:
        return tool != "Bash"

    def asks_only_to_run(self, event: Event) -> bool:
        """Not a request for one network host, for typing into a program, or for lasting rights."""
        if event.tool == "Bash":
            reason = str(event.members["tool_input"].get("description"))
            return not reason.startswith("network-access ")
        return event.tool == "apply_patch" or event.tool.startswith("mcp__")

    def asked_about(self, prompt: Event) -> list[Action]:
        """A prompt shows a patch without its last line end."""
        action = self.call(prompt)
        if action.tool != "apply_patch":
            return [action]
        return [action, prompt.action(action.tool, {"command": f"{action.input['command']}\n"})]

    def write_event(self, session: str, path: str) -> dict[str, object]:
        patch = f"*** Begin Patch\n*** Add File: {path}\n+\n*** End Patch\n"
        call = {"tool_name": "apply_patch", "tool_input": {"command": patch}}
        return super().write_event(session, path) | call

    def other_changes(self, scope: Scope, places: Places, hooks: Change) -> list[Change]:
        if scope == "managed":
            requirements = self.read(hooks.before.path.with_name("requirements.toml"))
            pinned = bool(self.entries_in(hooks.after))
            return [Change(requirements, _with_hooks_pinned(requirements, pinned))]
        config = self.read(places.folder(self) / "config.toml")
        return [Change(config, self._with_trust(config, hooks))]

    def _with_trust(self, config: SettingsFile, hooks: Change) -> SettingsFile:
        """Trust Gateseal's entries, and nothing else that was not trusted before."""
        recorded = config.get("hooks", "state") or {}
        if not (
            isinstance(recorded, dict) and all(isinstance(each, dict) for each in recorded.values())
        ):
            raise InputError(f"hooks.state in {config.path} is not a table of tables.")
        wanted = dict(recorded)
        for key in (key for hook in hooks_in(hooks.before) for key in _trust_keys(hook)):
            if strays := _strays(wanted.pop(key, {})):
                wanted[key] = strays
        # Trust goes by position, so it has to follow the hooks that move up when ours are removed.
        for old, new in zip(*map(self._others_keys, (hooks.before, hooks.after)), strict=True):
            if old in recorded:
                trust = {
                    name: recorded[old][name] for name in _TRUST_MEMBERS if name in recorded[old]
                }
                wanted[new] = _strays(wanted.get(new, {})) | trust
        for entry in self.entries_in(hooks.after):
            for key, trust in _trust_in(entry).items():
                wanted[key] = _strays(wanted.get(key, {})) | trust
        if wanted == recorded:
            return config
        return (
            config.with_table(("hooks", "state"), wanted)
            if wanted
            else config.without(("hooks", "state"))
        )

    def _others_keys(self, file: SettingsFile) -> list[str]:
        ours = [entry.address for entry in self.entries_in(file)]
        others = (hook for hook in hooks_in(file) if hook.address not in ours)
        return [key for hook in others for key in _trust_keys(hook)]

    def why_ignored(self, file: SettingsFile) -> str | None:
        for hook in hooks_in(file):
            if hook.handler.get("type") not in _HANDLER_TYPES:
                return f'a hook under "{hook.event}" has a type that {self.title} does not take'
        return super().why_ignored(file)

    def switches(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Switch]:
        # Its managed config.toml gives only defaults, which a user can override.
        binding = (file for file in found.files["managed"] if file.path.name != "config.toml")
        is_pinned = any(file.get("features", "hooks") is True for file in binding)
        for file_scope, file in found.every_file():
            if file_scope == "managed" != scope and file.get("allow_managed_hooks_only"):
                yield Switch(str(file.path), "allow_managed_hooks_only")
            if file.get("features", "hooks") is False and not is_pinned:
                yield Switch(str(file.path), "[features] hooks = false")

    def obstacles(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Obstacle]:
        config = next((file for file in found.files["user"] if file.is_toml), None)
        if config is None or scope == "managed":
            return
        if why := _distrust(config, gate):
            message = f"Codex skips the hook in {gate.file.path}, because it is {why}."
            yield Obstacle("problem", message, reinstall(self, scope))
        project = found.places.started_in or found.places.project
        if scope == "project" and project and not _trusts_project(config, project):
            message = f"Codex loads no hook from {project} until you trust that project."
            fix = "Start codex there, and answer yes when it asks."
            yield Obstacle("problem", message, fix, passes_by_itself=True)
        for key in (key for entry in self.entries_in(gate.file) for key in _trust_keys(entry)):
            if strays := _strays(config.get("hooks", "state", key)):
                message = (
                    f"In {config.path}, an earlier Gateseal left {', '.join(strays)} under a "
                    "[hooks.state] header, where Codex does not look."
                )
                yield Obstacle("warning", message, "Move those lines to the top of the file.")

    def bring(
        self, brought: Brought, handlers: dict[str, Handler], found: Survey, folder: Path
    ) -> None:
        """These hooks are trusted by their hashes, and no others with them."""
        from gateseal.hosts.tomltext import inline

        flags: list[str] = []
        trust: dict[str, object] = {}
        for event, handler in handlers.items():
            flags += ["-c", f"hooks.{event}={inline([{'hooks': [handler]}])}"]
            trust |= _trust_in(Entry(SettingsFile(_FLAGS_FILE), event, (0, 0), handler))
        brought.argv[1:1] = [*flags, "-c", f"hooks.state={inline(trust)}"]


def _trust_in(entry: Entry) -> dict[str, dict[str, str]]:
    """The members of `hooks.state` that make Codex run this entry.

    It hashes a handler's meaning, with its defaults filled in, as sorted compact JSON.
    """
    handler = {"async": False, "timeout": 600} | entry.handler
    group = {} if entry.matcher is None else {"matcher": entry.matcher}
    identity = {"event_name": _snake_case(entry.event), "hooks": [handler], **group}
    digest = f"sha256:{sha256(strictjson.dumps(identity))}"
    return {key: {"trusted_hash": digest} for key in _trust_keys(entry)}


def _trust_keys(entry: Entry) -> list[str]:
    """Codex resolves links in $CODEX_HOME but not in $HOME, so a folder may have two names."""
    path = entry.file.path
    folders = dict.fromkeys((str(path.parent), os.path.realpath(path.parent)))
    place = ":".join((_snake_case(entry.event), *map(str, entry.position)))
    return [f"{folder}/{path.name}:{place}" for folder in folders]


def _strays(state: object) -> dict[str, Any]:
    """The user's own keys, which an earlier Gateseal could put a header above. They are kept."""
    members = state.items() if isinstance(state, dict) else ()
    return {name: value for name, value in members if name not in _TRUST_MEMBERS}


def _distrust(config: SettingsFile, entry: Entry) -> str | None:
    for key, trust in _trust_in(entry).items():
        if config.get("hooks", "state", key, "enabled") is False:
            return "switched off"
        if config.get("hooks", "state", key, "trusted_hash") == trust["trusted_hash"]:
            return None
    return "not trusted"


def _trusts_project(config: SettingsFile, project: Path) -> bool:
    root = next((each for each in (project, *project.parents) if (each / ".git").exists()), project)
    levels = (config.get("projects", str(folder), "trust_level") for folder in (project, root))
    return next(filter(None, levels), None) == "trusted"


def _with_hooks_pinned(requirements: SettingsFile, pinned: bool) -> SettingsFile:
    """Without the pin, `--disable hooks` switches off even a managed hook."""
    current = requirements.get("features", "hooks")
    if pinned and current is None:
        return requirements.with_value(("features", "hooks"), True, comment=_PIN_COMMENT)
    if not pinned and current is True and f"hooks = true # {_PIN_COMMENT}" in requirements.text:
        is_alone = len(requirements.get("features")) == 1
        return requirements.without(("features",) if is_alone else ("features", "hooks"))
    return requirements


def _snake_case(event: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()


def _dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Its settings under the names that `-c` gives them."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        flat |= (
            _dotted(value, f"{prefix}{name}.")
            if isinstance(value, dict)
            else {prefix + name: value}
        )
    return flat
