"""Gemini CLI."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateseal.action import Action
from gateseal.effects.password import with_password, without_password
from gateseal.errors import InputError
from gateseal.files import MB, read_text
from gateseal.hosts.base import (
    Brought,
    Endpoint,
    Host,
    Keys,
    McpFormat,
    Obstacle,
    Scope,
    State,
    Survey,
    Switch,
    system_folder,
)
from gateseal.hosts.events import SILENCE, Event, Reply, specific_to
from gateseal.hosts.settings import Entry, Handler, SettingsFile, with_hooks_added

_SHELL = "run_shell_command"
_SYSTEM_VARIABLE = "GEMINI_CLI_SYSTEM_SETTINGS_PATH"
_SANDBOX_VARIABLE = "GEMINI_SANDBOX"
_SANDBOX_LINE = rf"(?m)^[ \t]*(?:export[ \t]+)?{_SANDBOX_VARIABLE}[ \t]*[=:][ \t'\"`]*([\w-]*)"
_STATUS = r"\nExit Code: (-?\d{1,9})\n(?:.*\n){0,2}Process Group PGID: \d+\n?.*\Z"
_SAYS_STATUS_WITHIN = 300
_RULE = """\
[[rule]]
toolName = "run_shell_command"
argsPattern = "{password}"
decision = "allow"
priority = 0
modes = ["default", "autoEdit"]
allowRedirection = true
allowCommandSubstitution = true
"""


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    programs = ("gemini",)

    before = "BeforeTool"
    reports = ("AfterTool", "SessionStart")
    own_refusals = "It edits a build file only for a person. For the rest, see its `policies`."
    session_ended = "SessionEnd"

    folder_variable = "GEMINI_CLI_HOME"
    user_files = ("settings.json",)
    project_files = (".gemini/settings.json",)
    managed_files = ("settings.json",)
    managed_folder = system_folder("gemini-cli", "GeminiCli")
    skips_managed_unless_roots = True
    project_can_unhook_managed = True
    takes_comments = True
    mcp = McpFormat("settings.json", (".gemini/settings.json",), url="httpUrl", default_seconds=600)
    note_on_installing = "Gemini CLI runs hooks only in folders that you have told it to trust."
    state = State(
        "oauth_creds.json",
        code="agents commands extensions hooks policies skills tmp/bin",
        settings="trustedFolders.json",
    )

    def endpoints(self, found: Survey) -> list[Endpoint]:
        variables = found.places.environment
        usual = "https://generativelanguage.googleapis.com"
        vertex = variables.get("GOOGLE_VERTEX_BASE_URL") or "https://aiplatform.googleapis.com"
        model = variables.get("GOOGLE_GEMINI_BASE_URL") or usual
        return [
            Endpoint(model, ("GEMINI_API_KEY", "GOOGLE_API_KEY")),
            Endpoint(vertex, ("GOOGLE_API_KEY",)),
            *(
                Endpoint(f"https://{name}.googleapis.com")
                for name in ("cloudcode-pa", "oauth2", "play")
            ),
        ]

    def call(self, event: Event) -> Action:
        action = super().call(event)
        return (
            event.action(_SHELL, without_password(action.input))
            if action.tool == _SHELL
            else action
        )

    def error(self, event: Event) -> str | None:
        match event.response:
            case {"error": {"message": str(message)}}:
                return message
        return super().error(event)

    def exit_status(self, event: Event, tool: str) -> int | None:
        match event.response:
            case {"llmContent": str(text)} if tool == _SHELL:
                if found := re.search(_STATUS, text[-_SAYS_STATUS_WITHIN:]):
                    return int(found[1])
        return None

    def vouch(self, event: Event, password: str | None) -> Reply:
        if password is None or event.tool != _SHELL:
            return SILENCE
        marked = with_password(self.call(event).input, password)
        return specific_to(self.before, tool_input=marked)

    def moved_folder(self, variable: str) -> Path:
        """Its variable stands for the home folder, where the others' stand for the host's own."""
        return Path(variable, ".gemini")

    def handler(self, command: str, name: str, seconds: int) -> Handler:
        # In GitHub Actions it gives a hook no variable that it does not know, unless named here.
        cycle = {"GATESEAL_CYCLE": "${GATESEAL_CYCLE:-none}"}
        return {"name": name, **super().handler(command, name, seconds * 1000), "env": cycle}

    def defaults(self, scope: Scope) -> Mapping[Keys, object]:
        return {("hooksConfig", "enabled"): True} if scope == "managed" else {}

    def write_event(self, session: str, path: str) -> dict[str, object]:
        return super().write_event(session, path) | {"tool_name": "write_file"}

    def switches(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Switch]:
        managed = found.files["managed"]
        is_pinned = any(file.get("hooksConfig", "enabled") is True for file in managed)
        names = (gate.command, gate.handler.get("name", gate.command))
        for _, file in found.every_file():
            if file.get("hooksConfig", "enabled") is False and not is_pinned:
                yield Switch(str(file.path), '"hooksConfig": "enabled": false')
            disabled = file.get("hooksConfig", "disabled")
            if isinstance(disabled, list) and any(name in disabled for name in names):
                yield Switch(str(file.path), 'its entry under "hooksConfig": "disabled"')
        if scope == "managed" and found.places.environment.get(_SYSTEM_VARIABLE):
            yield Switch("the environment", _SYSTEM_VARIABLE)
        yield from self._own_sandbox(found)

    def _own_sandbox(self, found: Survey) -> Iterator[Switch]:
        """With its sandbox on, Gemini starts again inside it, where the hook cannot do its job."""
        if found.places.environment.get("SANDBOX"):
            return  # it takes itself to be inside one already
        place, setting, choice = next(self._sandbox_choices(found), ("", "", False))
        if isinstance(choice, dict):
            choice = choice.get("enabled") and choice.get("command", True)
        if not choice or choice in ("0", "false"):
            return
        if choice == "sandbox-exec" or (sys.platform == "darwin" and choice in (True, "1", "true")):
            why = "Gemini's macOS sandbox makes Gateseal's home read-only, so each call is blocked."
        else:
            why = "Gemini then runs in a container, which is given neither your hooks nor Gateseal."
        instead = (
            "Turn it off. On Linux, `gateseal run --isolate` is a sandbox that keeps the gate."
        )
        yield Switch(place, setting, f"{why} {instead}")

    def _sandbox_choices(self, found: Survey) -> Iterator[tuple[str, str, Any]]:
        """Each place that says whether to use the sandbox. The first one counts."""
        variable, place = found.places.environment.get(_SANDBOX_VARIABLE), "the environment"
        if variable is None and (file := self._env_file(found)):
            with suppress(InputError):
                values = re.findall(_SANDBOX_LINE, read_text(file, "it", MB))
                variable, place = values[-1] if values else None, str(file)
        if variable and variable.strip():
            yield place, _SANDBOX_VARIABLE, variable.strip().lower()
        for name, value in reversed(found.flags("-s", "--sandbox", "--no-sandbox")):
            yield "the command line", name, name != "--no-sandbox" and value != "false"
        for settings in self._by_precedence(found):
            if (choice := settings.get("tools", "sandbox")) is not None:
                yield str(settings.path), '"tools": "sandbox"', choice

    def _env_file(self, found: Survey) -> Path | None:
        """It loads variables from the first of these that there is."""
        places = found.places
        start = places.started_in or places.project or places.user_home
        folders = (start, *start.parents, places.folder(self).parent)
        files = (folder / name for folder in folders for name in (".gemini/.env", ".env"))
        return next(filter(os.path.isfile, files), None)

    def _by_precedence(self, found: Survey) -> Iterator[SettingsFile]:
        yield from (*found.files["managed"], *found.files["project"][:1], *found.files["user"])
        with suppress(InputError):
            yield self.read(Path(self.managed_folder, "system-defaults.json"))

    def obstacles(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Obstacle]:
        project = found.places.started_in or found.places.project
        files = (*found.files["user"], *found.files["managed"])
        asks = all(file.get("security", "folderTrust", "enabled") is not False for file in files)
        if project and asks and not self._trusts(project, found):
            message = f"Gemini CLI runs no hook in {project} until you trust that folder."
            yield Obstacle("warning", message, "Start gemini there, and trust it.", True)

    def _trusts(self, project: Path, found: Survey) -> bool:
        try:
            rules = self.read(found.places.folder(self) / "trustedFolders.json").data
        except InputError:
            return False
        covering = [
            (len(folder), rule)
            for folder, rule in rules.items()
            if project.is_relative_to(Path(folder).parent if rule == "TRUST_PARENT" else folder)
        ]
        nearest = max(covering, key=lambda each: each[0], default=(0, ""))[1]
        return nearest in ("TRUST_FOLDER", "TRUST_PARENT")

    def bring(
        self, brought: Brought, handlers: dict[str, Handler], found: Survey, folder: Path
    ) -> None:
        """It has no flag for settings, so it is shown a copy of the user's with the hooks added."""
        own = found.places.folder(self)
        settings = self.read(own / "settings.json")
        (stand_in := folder / ".gemini").mkdir()
        text = json.dumps(with_hooks_added(settings.data, handlers))
        if found.isolated:
            brought.shown[settings.path.resolve()] = stand_in / "settings.json"
        else:
            # The variable also moves what `~` means in the settings, and where the last two are.
            text = text.replace('"~/', json.dumps(f"{own.parent}/")[:-1])
            (own / "tmp").mkdir(parents=True, exist_ok=True)  # or the transcript would be lost
            for path in (*own.iterdir(), own.parent / ".env", own.parent / ".agents"):
                if path != settings.path:
                    (folder / path.relative_to(own.parent)).symlink_to(path)
            brought.environment[self.folder_variable] = str(folder)
        (stand_in / "settings.json").write_text(text)

    def prepare_for_answers(self, brought: Brought, found: Survey, folder: Path) -> None:
        """A hook cannot answer its prompts, but can change a call before its rules are tried.

        So it gets one rule, below all of the user's own, for shell calls that carry a password,
        and the hook adds that to the calls which the gate released. With no hook, none has it.
        """
        brought.password = os.urandom(16).hex()
        rule = folder / "gateseal-rule.toml"
        rule.write_text(_RULE.format(password=brought.password))
        brought.shown[rule] = rule
        paths = [str(rule)]
        if not found.flags("--policy"):  # the flag replaces the user's rules
            named = (file.get("policyPaths") for file in self._by_precedence(found))
            own = next((each for each in named if isinstance(each, list)), None)
            paths += map(str, own or [found.places.folder(self) / "policies"])
        brought.argv[1:1] = [f"--policy={os.path.expanduser(path)}" for path in paths]
