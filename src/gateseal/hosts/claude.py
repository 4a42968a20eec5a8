"""Claude Code."""

import codecs
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from gateseal.gate import Caller, GateInterface, Gatekeeper
from gateseal.home import Home
from gateseal.hosts.base import (
    Brought,
    Endpoint,
    Host,
    Keys,
    McpFormat,
    Places,
    Scope,
    State,
    Survey,
    Switch,
    survey,
    system_folder,
)
from gateseal.hosts.events import SILENCE, Event, Reply, blocking, specific_to
from gateseal.hosts.handlers import client_in, is_intact
from gateseal.hosts.settings import Entry, Handler, SettingsFile, hooks_in, with_hooks_added
from gateseal.policy import PolicySource

_OFF_VARIABLES = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_RESTRICTED")
_HANDLER_TYPES = ("command", "prompt", "agent", "mcp_tool", "http")
_Mode = Literal["default", "manual", "acceptEdits", "auto", "dontAsk", "plan", "bypassPermissions"]
# One value of another type makes it drop the whole file.
_SETTING_TYPES: tuple[tuple[Any, str], ...] = (
    (str, "model agent language outputStyle plansDirectory autoUpdatesChannel statusLine.type"),
    (str, "apiKeyHelper awsAuthRefresh awsCredentialExport otelHeadersHelper"),
    (bool, "alwaysThinkingEnabled autoMemoryEnabled disableAllHooks enableAllProjectMcpServers"),
    (bool, "includeCoAuthoredBy respectGitignore spinnerTipsEnabled sandbox.enabled"),
    (bool, "skipDangerousModePermissionPrompt skipWebFetchPreflight"),
    (dict, "attribution enabledPlugins env fileSuggestion permissions sandbox statusLine"),
    (list, "availableModels companyAnnouncements disabledMcpjsonServers enabledMcpjsonServers"),
    (list, "permissions.allow permissions.ask permissions.deny permissions.additionalDirectories"),
    (Annotated[int, Meta(ge=1)], "cleanupPeriodDays"),
    (_Mode, "permissions.defaultMode"),
)
_BY_HAND = (
    r"(?P<program>(?:[\w./~-]*/)?gateseal) hook claude"
    r"(?: --home (?P<home>[\w./~-]+)| --policy (?P<policy>[\w./~-]+))*"
)


class Claude(Host):
    name = "claude"
    title = "Claude Code"
    programs = ("claude",)

    before = "PreToolUse"
    reports = ("PostToolUse", "PostToolUseFailure", "SessionStart")
    prompt = "PermissionRequest"
    settings_changed = "ConfigChange"
    own_refusals = "Look for a deny rule under `permissions` in its settings, and leave plan mode."
    session_ended = "SessionEnd"
    takes_status_message = True

    folder_variable = "CLAUDE_CONFIG_DIR"
    user_files = ("settings.json",)
    project_files = (".claude/settings.local.json", ".claude/settings.json")
    looks_up_to = "repository"
    looks_in_main_checkout = True
    managed_files = ("managed-settings.json", "managed-settings.d/*.json")
    managed_folder = system_folder("claude-code", "ClaudeCode")
    fail_closed: ClassVar = {"onFailure": "block"}
    mcp = McpFormat(".claude.json", (".mcp.json",), default_seconds=600)
    state = State(
        ".credentials.json",
        code="agents commands hooks local plugins skills",
        per_session="rm-guard session-env shell-snapshots",
    )

    quiet_variables: ClassVar[Mapping[str, str]] = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def endpoints(self, found: Survey) -> list[Endpoint]:
        variables = dict(found.places.environment)
        for settings in found.own_settings():
            variables |= given if isinstance(given := settings.get("env"), dict) else {}
        keys = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
        model = Endpoint(
            str(variables.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"), keys
        )
        login = ("api.anthropic.com", "claude.ai", "console.anthropic.com", "platform.claude.com")
        return [model, *(Endpoint(f"https://{host}") for host in login)]

    def tells_outcome(self, event: Event, tool: str) -> bool:
        return not (isinstance(event.response, dict) and "backgroundTaskId" in event.response)

    def vouch(self, event: Event, password: str | None) -> Reply:
        if not self.asks_only_to_run(event):
            return SILENCE
        return specific_to(self.before, permissionDecision="allow")

    def asks_only_to_run(self, event: Event) -> bool:
        is_planning = event.text("permission_mode") == "plan"
        return not is_planning and event.tool not in ("AskUserQuestion", "ExitPlanMode")

    def block(self, reason: str) -> Reply:
        # Given only stderr, it shows the model the hook's whole command line too.
        return blocking(reason, decision="block", reason=reason)

    def mcp_tables(self, places: Places) -> Iterator[tuple[SettingsFile, list[Keys]]]:
        """The user's file also holds each project's private servers."""
        own = self.read(self._own_file(places))
        if places.project:
            yield from super().mcp_tables(places)
            yield own, [("projects", str(places.project), "mcpServers")]
        else:
            projects = listed if isinstance(listed := own.get("projects"), dict) else {}
            yield own, [("mcpServers",), *(("projects", each, "mcpServers") for each in projects)]

    def copied_files(self, places: Places) -> list[Path]:
        return [self._own_file(places)]

    def _own_file(self, places: Places) -> Path:
        """It lies beside the usual folder, but inside a moved one."""
        is_moved = places.environment.get(self.folder_variable)
        return (places.folder(self) if is_moved else places.user_home) / ".claude.json"

    def can_decode(self, file: SettingsFile) -> bool:
        return file.encoding == "utf-8" or file.mark == codecs.BOM_UTF16_LE

    def why_ignored(self, file: SettingsFile) -> str | None:
        if why := super().why_ignored(file):
            return why
        for hook in hooks_in(file):
            if hook.event == self.before and hook.handler.get("type") not in _HANDLER_TYPES:
                return f'a hook under "{hook.event}" has a type that {self.title} does not take'
        for kind, names in _SETTING_TYPES:
            for name in names.split():
                if not _has_type(file, name.split("."), kind):
                    return f'its "{name}" is not valid'
        return None

    def switches(self, found: Survey, scope: Scope, gate: Entry) -> Iterator[Switch]:
        for file in found.files_over(scope):
            if file.get("disableAllHooks"):
                yield Switch(str(file.path), '"disableAllHooks"')
            for name in _OFF_VARIABLES:
                if _is_on(file.get("env", name)):
                    yield Switch(str(file.path), f'"env": "{name}"')
        if scope == "managed":
            return
        for file in found.files["managed"]:
            if file.get("allowManagedHooksOnly"):
                yield Switch(str(file.path), '"allowManagedHooksOnly"')
        for name in _OFF_VARIABLES:
            if _is_on(found.places.environment.get(name)):
                yield Switch("the environment", name)
        source = "local" if gate.file.path.name == "settings.local.json" else scope
        for _, sources in found.flags("--setting-sources"):
            if source not in (sources or ""):
                yield Switch("the command line", "--setting-sources")

    def bring(
        self, brought: Brought, handlers: dict[str, Handler], found: Survey, folder: Path
    ) -> None:
        """Only the last `--settings` counts, so the user's own is merged into this one."""
        argv, file, own = brought.argv, folder / "settings.json", SettingsFile(Path("--settings"))
        for given in filter(None, (value for _, value in found.flags("--settings"))):
            own = SettingsFile.from_flag(given)
            for place, word in enumerate(argv):
                if word == f"--settings={given}":
                    argv[place] = f"--settings={file}"
                elif (argv[place - 1], word) == ("--settings", given):
                    argv[place] = str(file)
        if not own.text:
            argv.insert(1, f"--settings={file}")
        file.write_text(json.dumps(with_hooks_added(own.data, handlers)))
        brought.shown[file] = file

    def danger_in_reload(self, event: Event, keeper: GateInterface, caller: Caller) -> str | None:
        """It reloads its settings while it runs, so one edit could take the gate away.

        The event says which file changed, but not how or by whom. All the files count, since a
        reload also picks up any edit that was kept out earlier.
        """
        found = survey(self, _places_in(event, caller))
        if found.unreadable:  # Claude Code takes some such files, as one with a repeated key
            return next(iter(found.unreadable.values()))
        danger = "No settings file would still have Gateseal's hooks as they were installed."
        for scope, gate in found.gates:
            guarded = {
                entry.event
                for entry in self.entries_in(gate.file)
                if entry.sees_every_call and self._reaches(keeper, entry, caller.environment)
            }
            if why := self.why_ignored(gate.file):
                danger = (
                    f"Claude Code would drop Gateseal's hook in {gate.file.path}, because {why}."
                )
            elif switches := found.switches_against(scope, gate):
                danger = f"Gateseal's hook would be switched off by {switches[0]}."
            elif guarded >= {self.before, self.settings_changed}:
                return None
        return danger

    def _reaches(self, keeper: GateInterface, entry: Entry, environment: Mapping[str, str]) -> bool:
        """Whether an entry runs this very gate. The mark alone could follow any command."""
        import shutil

        if is_intact(self, entry) and (client := client_in(self, entry.command)):
            return _is_gate_of(keeper, Home(client.home), client.policy)
        written = re.fullmatch(_BY_HAND, entry.command)
        if written is None or entry.handler.get("type") != "command":
            return False
        path = entry.file.get("env", "PATH") or environment.get("PATH")
        program = shutil.which(os.path.expanduser(written["program"]), path=path)
        # Such an entry lacks the wrapper, so it passes only if it is what has run all along.
        if program is None or os.path.realpath(program) != os.path.realpath(sys.argv[0]):
            return False
        named = Home(written["home"] or entry.file.get("env", "GATESEAL_HOME"))
        return _is_gate_of(keeper, named, written["policy"])


def _is_gate_of(keeper: GateInterface, home: Home, policy: str | None) -> bool:
    if not isinstance(keeper, Gatekeeper):
        return True  # in an isolated run, every entry reaches the run's own gate
    if os.path.realpath(home.path) != os.path.realpath(keeper.home.path):
        return False
    if keeper.serves_a_launch:
        return True  # by the launch's policy, whichever the entry names
    named = PolicySource(policy or home.policy_file).current().name
    return os.path.realpath(named) == os.path.realpath(keeper.policy.current().name)


def _places_in(event: Event, caller: Caller) -> Places:
    """The payload gives away where the host looks, which its cwd stops telling after a `cd`."""
    changed, cwd = Path(event.text("file_path")), Path(event.cwd)
    transcript, environment = Path(event.text("transcript_path")), {}
    if event.text("source") == "user_settings":
        environment[Claude.folder_variable] = str(changed.parent)
    elif transcript.parent.parent.name == "projects":
        environment[Claude.folder_variable] = str(transcript.parents[2])
    if event.text("source") in ("project_settings", "local_settings"):
        project = changed.parent.parent
    else:
        project = next((each for each in (cwd, *cwd.parents) if (each / ".claude").is_dir()), cwd)
    return Places(Path(caller.user_home), project, environment)


def _has_type(file: SettingsFile, keys: list[str], kind: Any) -> bool:
    holder = file.get(*keys[:-1])
    if not (isinstance(holder, dict) and keys[-1] in holder):
        return True
    value = holder[keys[-1]]
    try:
        # In JavaScript, 30.0 is the same number as 30.
        msgspec.convert(
            int(value) if isinstance(value, float) and value.is_integer() else value, kind
        )
    except msgspec.ValidationError:
        return False
    return True


def _is_on(value: object) -> bool:
    return str(value).strip().lower() in ("1", "true", "yes", "on")
