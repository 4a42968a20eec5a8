"""What a tool call would do, worked out from its job and its arguments."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from gateseal.action import CONNECT_TOOL, RUN_TOOL, Action
from gateseal.effects import secrets, sql, values
from gateseal.effects.findings import Findings, absolute, host_of, port_of
from gateseal.effects.host_paths import gemini_finds, gemini_readings, spelt_out
from gateseal.effects.model import UNFINISHED, UNKNOWN, Effect, Kind, Surroundings
from gateseal.effects.patches import codex_patch, hermes_patch
from gateseal.effects.search import follow_search
from gateseal.effects.shell import follow_arguments, follow_script
from gateseal.effects.tool_table import HOSTS_TOOLS, Job, meaning_of
from gateseal.effects.values import Unknowable, word_set
from gateseal.patterns import lazy_pattern
from gateseal.strictjson import MAX_DEPTH

_READING_JOBS = frozenset({"read", "list", "search", "fetch", "websearch", "inert"})
_GEMINI_FILE_TOOLS = word_set("read_file write_file replace glob grep_search search_file_content")
_RUNNING_WORDS = word_set("shell bash terminal command cmd exec execute run process")
_DATABASE_WORDS = lazy_pattern(
    r"sql|postgres|database|mongo|redis|supabase|snowflake|bigquery|db\b"
)
_HOST_SETTINGS = lazy_pattern(r"/\.(claude/settings(\.local)?|gemini/settings|codex/hooks)\.json$")
_PUBLISHING_VERBS = frozenset({"merge", "publish", "deploy"})

# Argument names, in lower case and without separators.
_PATH = lazy_pattern(
    r"(\w*(file|dir|absolute|relative|notebook|local|image))?paths?|(target)?(file(name)?s?)"
    r"|(target)?(dir|directory|folder)"
)
_SOURCE = lazy_pattern(r"(source|src|from|old|input)(path|file|dir)?|attachments?")
_DESTINATION = lazy_pattern(
    r"(destination|dest|dst)(path|file|dir)?|(to|new|target|out|output|save)(path|dir)|out(put)?file"
)
_FOLDER = ("dir_path", "workdir", "cwd", "working_directory", "directory")
_COMMAND = ("command", "cmd", "commands", "command_line", "script", "chars", "input")
_ADDRESS = frozenset({"url", "urls", "uri", "uris", "href", "endpoint", "imageurl", "videourl"})
_REMOTE = frozenset({"owner", "repo", "repository", "projectid", "bucket", "url", "endpoint"})
_URL_IN_PROSE = lazy_pattern(r"\b(?:https?|ftp|file)://[^\s<>\"'`)]+", re.I)


def effects_of(action: Action, surroundings: Surroundings) -> tuple[Effect, ...]:
    """The call itself, then all that it would do. What cannot be worked out is `unknown`."""
    found = Findings(surroundings)
    call = _Call(action, found)
    stopped = ""
    try:
        call.follow()
    except Unknowable as why:
        stopped = str(why)
    except RecursionError:
        stopped = "it is nested too deeply"
    except Exception as fault:
        # A fault in a model must stop the action, and must not stop the gate.
        stopped = f"following it failed with {type(fault).__name__}"
    if stopped:
        found.add(
            Effect(kind="run", source=found.source, risks=(UNKNOWN, UNFINISHED), note=stopped)
        )
    risks = tuple(dict.fromkeys((*action.risks, *call.risks)))
    return (
        Effect(kind="call", source=action.tool, risks=risks, note=call.note),
        *found.concluded(),
    )


class _Call:
    def __init__(self, action: Action, found: Findings) -> None:
        self.action, self.input, self.found = action, action.input, found
        self.job, self.words = meaning_of(action.tool)
        if action.tool == "str_replace_editor" and action.input.get("command") == "view":
            self.job = "read"
        self.cwd = action.cwd if action.cwd.startswith("/") else values.ANYTHING
        self.risks: list[str] = []
        self.note = ""

    def follow(self) -> None:
        self._declared()
        if self.action.tool == RUN_TOOL:
            from gateseal.effects.launch import follow_launch

            follow_launch(self.found, self.input, self.cwd)
        elif self.action.tool == CONNECT_TOOL:
            from gateseal.effects.connections import follow_connection

            follow_connection(self.found, self.input, self.cwd)
        elif self.job == "shell":
            self._shell()
        elif self.job == "patch":
            self._patch()
        elif self.action.tool == "patch" and self.input.get("patch") is not None:
            self._hermes_patch()
        elif self.action.tool == "process" and self.input.get("action") in ("write", "submit"):
            self._typed_into_a_process()
        elif self.job in ("skill", "subagent", "schedule"):
            self._load_definition()
        elif self.job == "worktree":
            self._worktree()
        elif self.job == "python":
            code = self.input.get("code")
            argv = ["python", "-c", code] if isinstance(code, str) else ["python"]
            follow_arguments(self.found, argv, self.cwd)
        elif self.job == "websearch":
            self.found.use_network()
        elif self.action.tool not in HOSTS_TOOLS:
            self._unfamiliar()
        elif self.job == "fetch":
            self._fetch()
        elif self.job != "inert":
            self._file_tool()

    def _declared(self) -> None:
        self.found.source = "declared"
        for path in self.action.paths:
            self._touch("read", path)
            if self.job not in _READING_JOBS:
                self._touch("write", path)
        if self.action.network:
            self.found.use_network()
        self.found.source = self.action.tool

    def _cannot_tell(self, why: str) -> None:
        self.risks.append(UNKNOWN)
        self.note = why

    def _shell(self) -> None:
        if self.action.tool.lower().endswith("powershell"):
            self._cannot_tell("PowerShell is not followed")
            return
        if self.action.tool == "Monitor" and "ws" in self.input and "command" not in self.input:
            self._fetch()
            return
        cwd = self.cwd
        for name in _FOLDER:
            if isinstance(folder := self.input.get(name), str) and folder:
                cwd = absolute(self._spelt_out(folder), self.cwd)
                break
        commands = [(name, self.input[name]) for name in _COMMAND if name in self.input]
        if not commands and (self.input or self.action.tool != "shell"):
            self._cannot_tell("it has no command")
        for name, command in commands:
            if isinstance(command, str):
                self._command_with_arguments(command, cwd)
            elif not _is_text_list(command):
                self._cannot_tell("its command is not text")
            elif name == "commands" and self.action.tool == "run_commands":
                for each in command:  # Cline gives each a shell of its own.
                    follow_script(self.found, each, cwd)
            elif name == "commands":
                follow_script(self.found, "\n".join(command), cwd)
            else:
                follow_arguments(self.found, command, cwd)

    def _command_with_arguments(self, command: str, cwd: str) -> None:
        """Some tools take the arguments apart from the command, as a list or as one text."""
        extra = self.input.get("args") or self.input.get("arguments")
        if not extra or isinstance(extra, Mapping):  # Named arguments are no words of a command.
            follow_script(self.found, command, cwd)
        elif isinstance(extra, str):
            follow_script(self.found, f"{command} {extra}", cwd)
        elif not _is_text_list(extra):
            self._cannot_tell("its arguments are not text")
            follow_script(self.found, command, cwd)
        elif " " in command:
            follow_script(self.found, f"{command} {shlex.join(extra)}", cwd)
        else:
            follow_arguments(self.found, [command, *extra], cwd)

    def _patch(self) -> None:
        patches = [text for _, text in _texts(self.input) if "*** " in text]
        for patch in patches or [""]:
            codex_patch(self.found, patch, self.cwd)

    def _hermes_patch(self) -> None:
        """Its `mode` picks between a patch and a plain edit of `path`. Both are judged."""
        if isinstance(path := self.input.get("path"), str) and path:
            self._path(path, "write")
        if self.input["patch"] or not path:
            hermes_patch(self.found, self._text("patch"), self.cwd)

    def _typed_into_a_process(self) -> None:
        """Hermes sends this to a program that is already running, which may well be a shell."""
        self.risks.append("opaque")
        follow_script(self.found, self._text("data"), self.cwd)

    def _load_definition(self) -> None:
        from gateseal.effects import skills

        if self.job == "subagent":
            skills.follow_subagent(self.found, self._text("subagent_type"), self.cwd)
        elif "skill" in self.input:
            skills.follow_skill(self.found, self._text("skill"), self._text("args"), self.cwd)
        elif self.job == "skill":
            skills.follow_slash_command(self.found, "/" + self._text("command"), self.cwd)
        else:
            self.risks.append("opaque")
            skills.follow_slash_command(self.found, self._text("prompt"), self.cwd)

    def _worktree(self) -> None:
        # Without `discard_changes`, the host refuses to remove a worktree that holds any work.
        if self.input.get("discard_changes") and self.input.get("action") != "keep":
            self.risks.append("git.discard")
            self.note = "it removes the worktree with its uncommitted files and its branch"
        else:
            self.risks.append("opaque")

    def _text(self, name: str) -> str:
        return value if isinstance(value := self.input.get(name), str) else ""

    def _fetch(self) -> None:
        addresses = [text for name, text in _texts(self.input) if name in _ADDRESS]
        if not addresses:
            addresses = [
                url for _, text in _texts(self.input) for url in _URL_IN_PROSE.findall(text)
            ]
        for address in addresses or [""]:
            self._address(address)

    def _address(self, address: str) -> None:
        self.found.budget.spend()
        if address[:5].lower() == "file:":
            from urllib.parse import unquote

            path = re.sub(r"^//[^/]*|[?#].*", "", address[5:])
            self._path(unquote(path), self.job if self.job in ("write", "delete") else "read")
        elif address.startswith(("/", "~")):
            self._path(address, "read")
        else:
            self.found.reach(host_of(address), port=port_of(address))

    def _file_tool(self) -> None:
        paths = [text for name, text in _texts(self.input) if _PATH.fullmatch(name) and text]
        paths += self._as_gemini_reads_it()
        if self.action.tool == "read_many_files":
            paths += [text for name, text in _texts(self.input) if name == "include"]
            for path in paths:
                self.found.touch("read", values.globbing(self._spelt_out(path)), self.cwd)
        elif self.job in ("search", "list"):
            self._search(paths or ["."])
        elif paths:
            for path in paths:
                self._path(path, self.job)
                if self.job == "read":
                    self.found.show(self.found.secret_in(self._spelt_out(path), self.cwd))
            if self.job == "write" and len(paths) == 1 and paths[0].endswith(".json"):
                self._offer_edit_of_settings()
        elif not self.action.paths and self.job != "read":
            self._cannot_tell("it names no path")
        elif not self.action.paths:
            self.found.touch("read", values.ANYTHING, self.cwd)

    def _offer_edit_of_settings(self) -> None:
        effects = list(self.found.effects)
        if len(effects) == 1 and _HOST_SETTINGS.search(path := effects[0].path or ""):
            from gateseal.effects.host_settings import diff_of_safe_edit

            if diff := diff_of_safe_edit(path, self.input):
                marked = replace(effects[0], risks=("settings.edit",), diff=diff)
                self.found.effects = {marked: None}

    def _as_gemini_reads_it(self) -> list[str]:
        """Where that is somewhere else. Hermes has tools of the same names, which take `path`."""
        path = self._text("file_path") or self._text("dir_path")
        if self.action.tool not in _GEMINI_FILE_TOOLS or not path or not values.is_literal(path):
            return []
        readings = gemini_readings(path, self.cwd)
        if self.action.tool == "replace" and self.input.get("old_string") != "":
            readings += gemini_finds(self.found, path, self.cwd)
        return [each for each in readings if each != absolute(path, self.cwd)]

    def _search(self, folders: list[str]) -> None:
        filters = ("glob", "include", "includepattern", "fileglob")
        globs = [text for name, text in _texts(self.input) if name in filters]
        for folder in folders:
            self._path(folder, "read")
            if self.job == "search":
                follow_search(self.found, self._spelt_out(folder), self.cwd, globs)
                self.found.show(self.found.secret_in(self._spelt_out(folder), self.cwd))
        if self.job == "search" and self._search_shows_no_value():
            self.found.is_exposed = False
            self.found.used.update((each.source, each.path or "") for each in self._env_reads())

    def _env_reads(self) -> list[Effect]:
        return [each for each in self.found.effects if ".env" in os.path.basename(each.path or "")]

    def _search_shows_no_value(self) -> bool:
        """Claude Code's Grep lists only the files' names, unless it is asked for their content."""
        if self.action.tool == "Grep" and self.input.get("output_mode") != "content":
            return True
        if not {"-A", "-B", "-C", "context", "multiline"}.isdisjoint(self.input):
            return False
        paths = [*self.found.secret_files, *(each.path or "" for each in self._env_reads())]
        return secrets.finds_only_settings([self._text("pattern")], paths)

    def _unfamiliar(self) -> None:
        texts = list(_texts(self.input))
        names = {name for name, _ in texts}
        if self.job not in _READING_JOBS:
            self.risks.append("opaque")
        if not _PUBLISHING_VERBS.isdisjoint(self.words[:2]) and self.job == "other":
            self.risks.append("publish")
        database = _DATABASE_WORDS.search(self.action.tool.lower().replace("_", " "))
        runs = not _RUNNING_WORDS.isdisjoint(self.words)
        if runs and not database and self.job != "search" and names & {*_COMMAND[:3], "script"}:
            self._shell()
            return
        # In a call that names a repository or a bucket, `path` is a path over there.
        remote = not _REMOTE.isdisjoint(names)
        before = len(self.found.effects)
        for name, text in texts:
            self.found.budget.spend()
            if name in _ADDRESS:
                is_media = name.endswith("url") and text.startswith(("/", "~"))
                if "://" in text or text.startswith("file:") or name.startswith("url") or is_media:
                    self._address(text)
            elif name in ("sql", "statement", "statements", "query", "command"):
                if database or name == "sql" or self.job == "other" or "query" in self.words:
                    self._query(text)
            elif text and "\n" not in text:
                self._maybe_path(name, text, remote)
        if self.job == "delete" and (remote or len(self.found.effects) == before):
            self.risks.append("destructive")
        if self.input.get("branch") in ("main", "master") and self.job not in _READING_JOBS:
            self.risks.append("git.push-main")

    def _query(self, text: str) -> None:
        self.found.budget.spend_on_search(text)
        if words := sql.destruction_in(text):
            self.risks.append("database")
            self.note = f"the query has {words}"
        elif not sql.only_reads(text) and "query" in self.words:
            self.risks.append("opaque")

    def _maybe_path(self, name: str, text: str, remote: bool) -> None:
        moves = self.job in ("move", "copy")
        looks_local = text.startswith(("/", "~", "./", "../"))
        if _DESTINATION.fullmatch(name) or (moves and name in ("to", "target")):
            if looks_local or (moves and not remote):
                self._path(text, "write", recursive=moves)
        elif _SOURCE.fullmatch(name):
            if looks_local or (moves and not remote):
                self._path(text, self.job if moves else "read")
        elif _PATH.fullmatch(name):
            if "upload" in self.words:
                self._path(text, "copy")
                self.risks.append("upload")
            elif "download" in self.words and looks_local:
                self._path(text, "write")
            elif not remote or (name != "path" and looks_local):
                self._path(text, "read" if remote else self.job)

    def _path(self, path: str, job: Job, *, recursive: bool = False) -> None:
        if job in ("search", "move", "copy"):
            self._touch("read", path, recursive=True)
        if job in ("delete", "move"):
            self._touch("delete", path, recursive=True)
        elif job == "write":
            self._touch("write", path, recursive=recursive)
        elif job not in ("search", "copy"):
            self._touch("read", path)

    def _touch(self, kind: Kind, path: str, *, recursive: bool = False) -> None:
        if not values.is_literal(path):
            raise Unknowable("a path holds characters that are not text")
        meant = self._spelt_out(path)
        self.found.touch(kind, meant, self.cwd, recursive=recursive)
        # Some hosts leave spaces in, and some fold `..` before the links in front of it are met.
        if path != path.strip():
            self.found.touch(kind, path, self.cwd, recursive=recursive)
        if ".." in meant:
            self.found.touch(kind, absolute(meant, self.cwd), self.cwd, recursive=recursive)

    def _spelt_out(self, path: str) -> str:
        return spelt_out(path, self.found.surroundings.home)


def _is_text_list(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


def _texts(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """Every string in an input, with the name of the argument that holds it."""
    if isinstance(value, str):
        yield name, value
    elif depth > MAX_DEPTH:
        raise Unknowable("its input is nested too deeply")
    elif isinstance(value, Mapping):
        for key, member in value.items():
            yield from _texts(member, str(key).lower().replace("_", "").replace("-", ""), depth + 1)
    elif isinstance(value, list | tuple):
        for member in value:
            yield from _texts(member, name, depth + 1)


def shell_command_of(action: Action) -> tuple[str, str] | None:
    """The command and its folder, if the call is one plain shell command and nothing more."""
    members = dict(action.material_input)
    folders = [members.pop(name) for name in _FOLDER if members.get(name)]
    commands = [members.pop(name) for name in ("command", "cmd") if name in members]
    # The others type into a program that is running already, or speak another language.
    is_bash = not (action.tool.startswith("write_") or "powershell" in action.tool.lower())
    if (
        meaning_of(action.tool)[0] != "shell"
        or not is_bash
        or {*members} & {*_COMMAND, "args", "arguments"}
    ):
        return None
    match commands, folders:
        case [str(command)], []:
            return command, action.cwd
        case [str(command)], [str(folder)] if not folder.startswith(("~", "$")):
            return command, absolute(folder, action.cwd)
    return None
