"""What Gateseal needs to know of a host, with the answers that most hosts share.

A host states facts and translates. It decides nothing, and it never chooses how a call is released.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args

from msgspec import Struct
from msgspec.structs import replace

from gateseal import strictjson
from gateseal.action import Action
from gateseal.effects import find_project
from gateseal.effects.repository import git_path
from gateseal.effects.tool_table import HOSTS_TOOLS
from gateseal.errors import InputError
from gateseal.gate import Caller, GateInterface, Result
from gateseal.hosts.events import SILENCE, WHAT, Event, Reply, blocking, saying, specific_to
from gateseal.hosts.settings import Change, Entry, Handler, SettingsFile, hooks_in

Scope = Literal["user", "project", "managed"]
Keys = tuple[str, ...]

HOLD_SECONDS = 3600
"""The host's timeout before a call. The client refuses by itself before that."""

_NAMES: set[str] = set()
"""Of every host. Each adds its own, since this module cannot import the list of them."""
_RESOURCE_READERS = ("ReadMcpResourceTool", "read_mcp_resource")


class State(Struct, frozen=True):
    """What is in a host's own folder, besides its hook settings and its history.

    Each member is a list of names, with spaces between them.
    """

    login: str
    """The files that sign it in."""
    code: str
    """Folders whose contents a later session would run."""
    per_session: str = ""
    """Folders with scripts that a session writes and runs, and so keeps to itself."""
    settings: str = ""
    """Other files that say what a later session runs or trusts."""
    insists_on: str = ""
    """Files that it cannot start without, in its own folder and in `own_project_folder`."""
    elsewhere: str = ""
    """Other folders that it has to write, each below one of XDG's."""


class Endpoint(Struct, frozen=True):
    """A server that an engine needs for itself."""

    url: str
    keys: tuple[str, ...] = ()
    """The variables that may hold its key for that server."""


class McpFormat(Struct, frozen=True):
    """How a host lists its MCP servers."""

    user_file: str
    """In the host's folder."""
    project_files: tuple[str, ...]
    table: str = "mcpServers"
    url: str = "url"
    """The member that gives a server's address, unless that is for the older SSE transport."""
    headers: str = "headers"
    timeout: str = "timeout"
    timeout_units_a_second: int = 1000
    default_seconds: int | None = None
    clears_environment: bool = False
    """A server gets only the variables that its entry names in `env_vars`."""


class Obstacle(Struct, frozen=True):
    """Something that stands between an installed hook and its job."""

    status: Literal["warning", "problem"]
    message: str
    fix: str
    passes_by_itself: bool = False
    """The host will ask the user about it, so `install` does not fail for it."""


class Switch(Struct, frozen=True):
    """A setting that keeps a hook from running."""

    place: str
    setting: str
    fix: str = "Remove that setting."

    def __str__(self) -> str:
        return f"{self.setting} in {self.place}"


class Brought(Struct):
    """How an engine has to be started, so that it has the hook for one cycle."""

    argv: list[str]
    environment: dict[str, str] = {}
    shown: dict[Path, Path] = {}
    """For a sandbox: paths inside it, each with the file to show there, read-only."""
    password: str | None = None
    """For the cycle's gate. See `Caller.password`."""
    has_hook: bool = False
    """The hook that stands before each call was brought, so none need be installed."""


class Host:
    name: str
    title: str
    programs: tuple[str, ...]
    experimental = False
    """Written from its documentation, and never run against the real program."""

    def __init__(self) -> None:
        _NAMES.add(self.name)

    # Its events

    before: str
    """The event that can stop a tool call."""
    reports: tuple[str, ...]
    """The events that only tell of something."""
    prompt: str | None = None
    """The event in which a hook may answer the host's own permission prompt."""
    own_refusals = "Look at its own permission settings."
    """What to do about a call that it refuses even when the gate answers its prompts."""
    settings_changed: str | None = None
    session_ended: str | None = None
    """Given only if `gateseal ingest` reads this host's transcripts."""
    session_end_seconds = 60
    patience = 3400
    """Seconds that a held call may wait. The client, and then the host, give up a little later."""
    also_calls: tuple[str, ...] = ()
    """The hosts whose hooks it calls as well as its own."""
    sends_input_as_text = False
    tools: ClassVar[Mapping[str, str]] = {}
    """Its tools whose names could be anyone's, each with a name in `effects/tool_table.py`."""
    takes_status_message = False
    """It shows a handler's `statusMessage` while that hook runs."""

    # Its settings

    usual_folder = ""
    """In the home folder, if it is not `.NAME`."""
    folder_variable: str | None = None
    user_files: tuple[str, ...]
    """In the host's folder. In each of these three lists, hooks are installed in the first."""
    project_files: tuple[str, ...]
    looks_up_to: Literal["start", "top", "repository"] = "start"
    """For a project's hook: where it starts, only the top of the repository, or all the way."""
    looks_in_main_checkout = False
    """When it starts in a linked worktree."""
    managed_files: tuple[str, ...] = ()
    managed_folder = ""
    skips_managed_unless_roots = False
    """It passes over system settings that anyone but root could change."""
    project_can_unhook_managed = False
    takes_comments = False
    flat = False
    """Its handlers stand directly under their event, in a file with a `version`, not in groups."""
    uses_login_shell = False
    """Which may be fish, so the command has to name `/bin/sh` itself."""
    fail_closed: ClassVar[Mapping[str, object]] = {}
    """The members of a handler, if it has any, that make it block a call when the hook fails."""
    mcp: McpFormat
    wraps_servers = True
    """`install --mcp` can edit its list of them."""
    note_on_installing = ""

    # In a sandbox

    state: State | None = None
    builds_a_sandbox = False
    own_project_folder = ""
    """A folder in a project from which it loads code in more ways than are worth listing."""
    own_placeholders: tuple[str, ...] = ()
    """Empty folders that it makes in a project for its own sandbox, and may fail to remove."""

    quiet_variables: ClassVar[Mapping[str, str]] = {}
    """These turn off traffic that it can do without, and that a person would be asked about."""

    def endpoints(self, found: "Survey") -> list[Endpoint]:
        """A project's settings have no say in this, since a stranger could have the key sent on."""
        return []

    # Reading its events

    def recognises(self, members: Mapping[str, Any]) -> bool:
        """Whether it sent this to the hook of a host in `also_calls`."""
        return False

    def standardise(self, members: dict[str, Any]) -> dict[str, Any]:
        """The payload, with its members under Claude Code's names."""
        return members

    def tool_prefix(self, server: str) -> str | None:
        """What it puts before that MCP server's tools, if its events do not name the server."""
        return None

    def server_names(self, event: Event, caller: Caller) -> Iterable[str]:
        places = Places.of(event, caller)
        folders = places.project_folders()
        listed = (folder / name for folder in folders for name in self.mcp.project_files)
        files = self.readable([places.folder(self) / self.mcp.user_file, *listed])
        return (name for file in files for name in self.servers_in(file))

    def servers_in(self, file: SettingsFile) -> Iterable[str]:
        return map(str, table) if isinstance(table := file.get(self.mcp.table), dict) else ()

    def server_of(self, event: Event, caller: Caller) -> tuple[str, str] | None:
        """The MCP server and its tool. Only the host's settings show where one name ends."""
        tool, separator = event.text("tool_name"), (self.tool_prefix("") or "")[-1:]
        if not separator or separator not in tool or tool in HOSTS_TOOLS:
            return None
        names = self.server_names(event, caller)
        prefixes = {self.tool_prefix(name) or "": name for name in names}
        prefix = max(filter(tool.startswith, prefixes), key=len, default=None)
        return (prefixes[prefix], tool.removeprefix(prefix)) if prefix else None

    def patience_for(self, event: Event, caller: Caller) -> float:
        return self.patience

    def call(self, event: Event) -> Action:
        tool, arguments = self.tools.get(event.tool, event.tool), event.members.get("tool_input")
        if not tool:
            raise InputError(f"{WHAT} has no tool_name.")
        if isinstance(arguments, str) and self.sends_input_as_text:
            if arguments.startswith("*** Begin Patch"):
                tool, arguments = "apply_patch", {"command": arguments}
            else:
                arguments = strictjson.loads(arguments, "The tool's input")
        if not isinstance(arguments, dict):
            raise InputError(f"{WHAT} has no object as its tool_input.")
        if tool == "AskUserQuestion":
            # The host adds the person's reply to the input, which is no change to the call.
            arguments = {"questions": arguments.get("questions")}
        elif tool in _RESOURCE_READERS and isinstance(server := arguments.get("server"), str):
            # As the MCP proxy names it, so that one rule and one approval cover both.
            tool, arguments = f"mcp:{server}/resources/read", {"uri": arguments.get("uri")}
        return event.action(tool, arguments)

    def shared_id(self, event: Event) -> str | None:
        """The call's id, if the host hands the call to several hooks under that id."""
        return None

    def has_stopped_before(self, event: Event) -> bool:
        """Whether this call has been to the gate already, with no id in common."""
        return False

    def is_idle_report(self, event: Event, caller: Caller) -> bool:
        """Whether this after-event is of a call that never ran, or that another hook reports."""
        return False

    def result(self, event: Event, tool: str) -> Result:
        response = event.response
        output = response if isinstance(response, str | None) else strictjson.dumps(response)
        if (error := self.error(event)) is not None:
            facts = {"interrupted": True} if event.members.get("is_interrupt") else {}
            return Result("failed", output, error or None, facts)
        if (status := self.exit_status(event, tool)) is not None:
            outcome: Literal["failed", "succeeded"] = "failed" if status else "succeeded"
            return Result(outcome, output, facts={"exit_status": status})
        return Result("succeeded" if self.tells_outcome(event, tool) else "unknown", output)

    def error(self, event: Event) -> str | None:
        """None unless the call failed. It is empty if the host gives no words for the failure."""
        if error := event.members.get("error") or event.members.get("error_message"):
            return str(error)
        match event.response:
            case {"isError": True} | {"interrupted": True}:
                return ""
            case {"resultType": kind} | {"result_type": kind} if kind != "success":
                return ""
        return "" if event.text("hook_event_name").endswith("Failure") else None

    def exit_status(self, event: Event, tool: str) -> int | None:
        """Only from the host's own words, at a place where a command's output cannot be."""
        return None

    def tells_outcome(self, event: Event, tool: str) -> bool:
        """Whether a report with no error in it means that the call succeeded."""
        return True

    def danger_in_reload(self, event: Event, keeper: GateInterface, caller: Caller) -> str | None:
        """Why the settings, as they now stand, would take this gate out of a running session."""
        return None

    # Answering it

    def let_through(self) -> Reply:
        """Silence where that is enough, so that the host's own checks still apply."""
        return SILENCE

    def vouch(self, event: Event, password: str | None) -> Reply:
        """Let a call through, and spare it the host's own prompt if that can be done from here."""
        return self.let_through()

    def asks_only_to_run(self, event: Event) -> bool:
        """Hosts also use their prompts to put a question, or to ask for more than the one call."""
        return False

    def asked_about(self, prompt: Event) -> list[Action]:
        """The call, in each spelling that it may have had before the host put it in a prompt."""
        return [self.call(prompt)]

    def say_yes(self) -> Reply:
        return specific_to(self.prompt or "", decision={"behavior": "allow"})

    def block(self, reason: str) -> Reply:
        return blocking(reason)

    def refuse(self, event: Event, reason: str) -> Reply:
        """Block a call that was read and judged."""
        return self.block(reason)

    def greet(self, text: str) -> Reply:
        """For the agent, as its session starts."""
        said = {"hookEventName": "SessionStart", "additionalContext": text}
        return SILENCE if self.experimental else saying(hookSpecificOutput=said)

    def warn(self, text: str) -> Reply:
        """For the user, about something that can no longer be stopped. It holds nothing up."""
        shown = SILENCE if self.experimental else saying(systemMessage=text)
        return replace(shown, stderr=text + "\n")

    def advise(self, report: Event, text: str) -> Reply:
        """For the agent, beside the output of the call that has just ended."""
        name = report.text("hook_event_name")
        return SILENCE if self.experimental else specific_to(name, additionalContext=text)

    # Installing

    def moved_folder(self, variable: str) -> Path:
        return Path(variable)

    def handler(self, command: str, name: str, seconds: int) -> Handler:
        return {"type": "command", "command": command, "timeout": seconds}

    def gives_up_early(self, handler: Handler) -> bool:
        """Whether it could time the hook out while a call is held, and then run that call."""
        if self.fail_closed and self.fail_closed.items() <= handler.items():
            return False
        timeout, needed = handler.get("timeout"), self.handler("", "", HOLD_SECONDS)["timeout"]
        # Past 32 bits, a timer in JavaScript expires at once.
        return not (isinstance(timeout, int | float) and needed <= timeout < 2**31)

    def entries_in(self, file: SettingsFile) -> list[Entry]:
        """Gateseal's own. One that was copied from another host's settings counts too."""
        return [entry for entry in hooks_in(file) if entry.is_gateseals(_NAMES)]

    def how_to_unhook(self, file: Path | None) -> str:
        return f"delete the entries marked [gateseal hook {self.name}] under hooks in {file}"

    def defaults(self, scope: Scope) -> Mapping[Keys, object]:
        """What the file with the hooks has to say besides, unless it says otherwise."""
        return {("version",): 1} if self.flat else {}

    def other_changes(self, scope: Scope, places: "Places", hooks: Change) -> list[Change]:
        """What has to change in its other files, when the one with the hooks changes so."""
        return []

    def mcp_tables(self, places: "Places") -> Iterator[tuple[SettingsFile, list[Keys]]]:
        """Each file with the tables in it that list servers: a project's, or else the user's."""
        paths = [places.folder(self) / self.mcp.user_file]
        if places.project:
            paths = [places.project / name for name in self.mcp.project_files]
        for path in paths:
            yield self.read(path), [(self.mcp.table,)]

    def read(self, path: Path) -> SettingsFile:
        return SettingsFile.read(path, takes_comments=self.takes_comments)

    def readable(self, paths: Iterable[Path]) -> Iterator[SettingsFile]:
        for path in paths:
            with suppress(InputError):
                yield self.read(path)

    # Checking

    def can_decode(self, file: SettingsFile) -> bool:
        return file.encoding == "utf-8" and (file.is_toml or not file.mark)

    def why_ignored(self, file: SettingsFile) -> str | None:
        """Why it would pass over a whole file, hooks and all, without saying so.

        Hosts publish no complete schema. These are faults that the real ones were seen to punish.
        """
        return None if self.can_decode(file) else "it is not plain UTF-8"

    def switches(self, found: "Survey", scope: Scope, gate: Entry) -> Iterator[Switch]:
        """The settings, variables and flags that keep this hook from running."""
        return iter(())

    def obstacles(self, found: "Survey", scope: Scope, gate: Entry) -> Iterator[Obstacle]:
        """Whatever else is wrong with this hook, that only this host minds."""
        return iter(())

    def write_event(self, session: str, path: str) -> dict[str, object]:
        """The payload that it would send before writing that file."""
        call = {"tool_name": "Write", "tool_input": {"file_path": path, "content": ""}}
        return {"session_id": session, "cwd": "/", "hook_event_name": self.before, **call}

    # Launching

    launch_variables: ClassVar[Mapping[str, str]] = {}

    def bring(
        self, brought: Brought, handlers: dict[str, Handler], found: "Survey", folder: Path
    ) -> None:
        """Give one launch these hooks. `folder` is empty, and lasts as long as the launch."""
        raise InputError(f"{self.title} cannot be given a hook. Run: gateseal install {self.name}")

    def prepare_for_answers(self, brought: Brought, found: "Survey", folder: Path) -> None:
        """Whatever one launch needs, so that the hook can answer its prompts."""

    def copied_files(self, places: "Places") -> list[Path]:
        """Files that it has to write, but that also say what a later session runs."""
        return []


class Places(Struct, frozen=True):
    """Where one user's hosts look for their settings, when started in one project."""

    user_home: Path
    project: Path | None = None
    environment: Mapping[str, str] = {}
    started_in: Path | None = None
    """If given, the folders from here up to the project count too, as hosts differ in that."""

    @classmethod
    def here(cls, user_home: Path | None = None) -> Self:
        """This process's. The home folder is no project: its settings are the user's own."""
        user_home, folder = user_home or Path.home(), Path.cwd()
        is_project = not user_home.resolve().is_relative_to(folder)
        return cls(user_home, folder if is_project else None, os.environ)

    @classmethod
    def around(cls, start: Path, user_home: Path, environment: Mapping[str, str]) -> Self:
        """For a host that starts in that folder, which may be anywhere in a repository."""
        project = find_project(str(start), str(user_home))
        if not project:
            return cls(user_home, None, environment)
        return cls(user_home, Path(project), environment, start)

    @classmethod
    def of(cls, event: Event, caller: Caller) -> Self:
        return cls.around(Path(event.cwd), Path(caller.user_home), caller.environment)

    def folder(self, host: Host) -> Path:
        moved = self.environment.get(host.folder_variable or "")
        return host.moved_folder(moved).absolute() if moved else self.usual_folder(host)

    def usual_folder(self, host: Host) -> Path:
        return self.user_home / (host.usual_folder or f".{host.name}")

    def files(self, host: Host, scope: Scope) -> list[Path]:
        """The settings files of one scope, whether or not they exist."""
        if scope == "user":
            return [self.folder(host) / name for name in host.user_files]
        if scope == "project":
            files = [each / name for each in self.project_folders() for name in host.project_files]
            main = self._main_checkout() if host.looks_in_main_checkout else None
            return [*files, main / host.project_files[0]] if main else files
        folder = Path(host.managed_folder)
        return [
            file
            for name in host.managed_files
            for file in (sorted(folder.glob(name)) if "*" in name else [folder / name])
        ]

    def loads_hooks_from(self, host: Host, file: Path) -> bool:
        """For one of a project's files."""
        folders = self.project_folders()
        passed_over = {"start": folders[1:], "top": folders[:-1], "repository": []}
        names = host.project_files
        return all(file != each / name for each in passed_over[host.looks_up_to] for name in names)

    def _main_checkout(self) -> Path | None:
        if not (self.project and self.started_in):
            return None
        git = Path(os.path.normpath(git_path(str(self.project), "config"))).parent
        is_another = git.name == ".git" and git.parent not in (self.project, self.user_home)
        return git.parent if is_another else None

    def project_folders(self) -> list[Path]:
        start = self.started_in or self.project
        top = self.project or start
        if start is None or top is None:
            return []
        return [each for each in (start, *start.parents) if each.is_relative_to(top)]


class Survey(Struct, frozen=True):
    """All of one host's settings, as they stand."""

    host: Host
    places: Places
    files: dict[Scope, list[SettingsFile]]
    unreadable: dict[Path, str]
    argv: Sequence[str] = ()
    """The command line, if the host is about to be launched."""
    isolated: bool = False

    @property
    def gates(self) -> list[tuple[Scope, Entry]]:
        """Gateseal's entries that stand before tool calls."""
        return [
            (scope, entry)
            for scope, file in self.every_file()
            for entry in self.host.entries_in(file)
            if entry.event == self.host.before and not entry.ingests
            if scope != "project" or self.places.loads_hooks_from(self.host, file.path)
        ]

    def flags(self, *names: str) -> list[tuple[str, str | None]]:
        """Each use of these on the command line, in order, with its value."""
        from gateseal.effects.launch import read_launch  # which a hook has no need to load

        given = read_launch(self.argv).flags if self.argv else []
        return [(name, value) for name, value in given if name in names]

    def every_file(self) -> list[tuple[Scope, SettingsFile]]:
        return [(scope, file) for scope, files in self.files.items() for file in files]

    def own_settings(self) -> list[dict[str, Any]]:
        """The user's, and then the system's, which outrank those."""
        files = (*self.files.get("user", ()), *self.files.get("managed", ()))
        return [file.data for file in files]

    def files_over(self, scope: Scope) -> list[SettingsFile]:
        """Those that can switch off a hook of this scope, if managed files outrank the rest."""
        return self.files[scope] if scope == "managed" else [file for _, file in self.every_file()]

    def switches_against(self, scope: Scope, gate: Entry) -> list[Switch]:
        return list(self.host.switches(self, scope, gate))


def survey(
    host: Host, places: Places, argv: Sequence[str] = (), *, isolated: bool = False
) -> Survey:
    files: dict[Scope, list[SettingsFile]] = {scope: [] for scope in get_args(Scope)}
    unreadable: dict[Path, str] = {}
    for scope, found in files.items():
        for path in places.files(host, scope):
            try:
                found.append(host.read(path))
            except InputError as error:
                unreadable[path] = str(error)
    return Survey(host, places, files, unreadable, argv, isolated)


def system_folder(linux: str, macos: str) -> str:
    return f"/Library/Application Support/{macos}" if sys.platform == "darwin" else f"/etc/{linux}"


def flag_for(scope: Scope) -> str:
    return "" if scope == "user" else f" --{scope}"


def reinstall(host: Host, scope: Scope) -> str:
    return f"Run: gateseal install {host.name}{flag_for(scope)}"
