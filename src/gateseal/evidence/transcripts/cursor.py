"""Cursor's conversations: in the editor's database, and in its agent's plainer transcripts.

Cursor documents neither. They follow what other tools that read them report.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from gateseal.errors import InputError
from gateseal.evidence.transcripts.items import (
    LARGEST_PIECE,
    Call,
    Item,
    Line,
    NotATranscript,
    Reader,
    as_output,
    count_in,
    object_in,
    objects_in,
    parse_object,
    prose_in,
    text_in,
    time_in,
)

_HOOKS_NAMES = {
    "Shell": "run_terminal_cmd run_terminal_command",
    "Read": "read_file ReadFile",
    "Write": "write edit_file search_replace StrReplace MultiEdit",
    "Delete": "delete_file",
    "Grep": "grep grep_search ripgrep_raw_search rg",
    "Task": "task",
    "apply_patch": "ApplyPatch",
}
_AT_HOOK = {name: tool for tool, names in _HOOKS_NAMES.items() for name in names.split()}
_PATHS = ("file_path", "path", "target_file", "targetFile", "relativeWorkspacePath")
_WITHOUT_A_HOOK = re.compile(
    r"(list_?dir|ls|glob(_file_search)?|(file|codebase|semantic|web)_?search\w*|read_?lints"
    r"|todo_?(read|write)|create_?plan|ask_?question|switch_?mode|await\w*|fetch_rules)",
    re.IGNORECASE,
)


class _Cursor(Reader):
    host = "cursor"

    def _call(self, key: str, name: str, arguments: object) -> Call:
        name = name.removesuffix("_v2")
        call = self.call(key, _AT_HOOK.get(name, name), arguments)
        call.call_id, call.is_approximate = "", True
        call.harmless = bool(_WITHOUT_A_HOOK.fullmatch(name))
        told = call.input
        if call.tool == "Shell":
            folder = text_in(told, "working_directory") or text_in(told, "cwd")
            call.input = {"command": told.get("command")} | ({"cwd": folder} if folder else {})
        elif call.tool in ("Read", "Write", "Delete"):
            path = next(filter(None, (text_in(told, each) for each in _PATHS)), "")
            call.input = {"file_path": path} | {k: v for k, v in told.items() if k not in _PATHS}
        elif name in ("CallMcpTool", "CallDynamicTool"):
            call.tool, call.input = (
                f"MCP:{text_in(told, 'toolName')}",
                {**object_in(told, "arguments")},
            )
        elif name.startswith(("mcp_", "mcp-")):
            call.tool = f"MCP:{name[4:]}"
        return call


# The agent's transcripts have no times, ids or results.

_QUERY = re.compile(r"</?user_query>")


class CursorReader(_Cursor):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # A subagent is taken to give its hooks the conversation of its parent.
        self.session = path.parent.parent.name if path.parent.name == "subagents" else path.stem
        self._messages = 0

    @staticmethod
    def recognises(line: Line) -> bool:
        return line.get("role") in ("user", "assistant") and "content" in object_in(line, "message")

    def read(self, line: Line, number: int) -> Iterator[Item]:
        # A call has been to its hook by the time that anything follows it.
        yield from self.waiting.values()
        self.waiting.clear()
        self._messages += 1
        key, message = f"{self.path.stem} {self._messages}", object_in(line, "message")
        text = prose_in(message, "content")
        if line.get("role") == "user":
            before, *inside = _QUERY.split(text)
            yield from self.text("prompt", key, (inside[0] if inside else before).strip())
            return
        for index, block in enumerate(blocks := objects_in(message, "content")):
            yield from self.text("reasoning", f"{key} {index}", text_in(block, "thinking"))
        yield from self.text("reply", key, text)
        for index, block in enumerate(blocks):
            if block.get("type") == "tool_use":
                call = self._call(f"{key} {index}", text_in(block, "name"), block.get("input"))
                self.waiting[call.key] = call

    def subagents(self) -> list[Path]:
        is_in_its_folder = self.path.parent.name == self.path.stem
        return sorted(self.path.parent.glob("subagents/*.jsonl")) if is_in_its_folder else []

    def started_in(self) -> str:
        for folder in self.path.absolute().parents:
            if folder.name == "agent-transcripts":
                return next(_folders_spelt(f"{folder.parent.name}-", "/"), "")
        return ""


def _folders_spelt(rest: str, below: str) -> Iterator[str]:
    """A project's folder is named by its path, with a hyphen for each run of other characters."""
    if not rest:
        yield below
        return
    with suppress(OSError):
        for name in sorted(os.listdir(below)):
            spelt = "".join(f"{word}-" for word in re.findall(r"[A-Za-z0-9]+", name))
            if spelt and rest.startswith(spelt) and os.path.isdir(os.path.join(below, name)):
                yield from _folders_spelt(rest.removeprefix(spelt), os.path.join(below, name))


# The editor's database holds every conversation. One of them goes by the path `state.vscdb/ID`.

DATABASE = "state.vscdb"
_ENDED = ("completed", "error", "cancelled", "rejected", "skipped")


def conversations_in(database: Path) -> dict[Path, int]:
    """Each that has a message, with when it last changed, in milliseconds."""
    found = {}
    with _opened(database) as connection:
        query = "SELECT key, value FROM cursorDiskKV WHERE key GLOB 'composerData:*'"
        for key, value in connection.execute(query):
            name, composer = str(key).partition(":")[2], _parsed(value) or {}
            if re.fullmatch(r"[\w-]{1,200}", name) and _bubbles(composer):
                found[database / name] = _changed(composer, database)
    return dict(sorted(found.items(), key=lambda each: each[1]))


class CursorDatabaseReader(_Cursor):
    """Here each subagent is a conversation of its own."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.session = path.name
        with _opened(path.parent) as connection:
            composer = _row(connection, f"composerData:{self.session}")
        if composer is None:
            raise InputError(f"{path.parent} has no conversation {self.session}. Leave the id out.")
        self._bubbles, self.changed = _bubbles(composer), _changed(composer, path.parent)
        self.time = time_in(composer, "createdAt")
        self.model = text_in(object_in(composer, "modelConfig"), "modelName")
        self.cwd = text_in(object_in(object_in(composer, "workspaceIdentifier"), "uri"), "fsPath")

    def lines(self) -> Iterator[tuple[int, Line | None]]:
        with _opened(self.path.parent) as connection:
            for number, bubble in enumerate(self._bubbles, 1):
                key = f"bubbleId:{self.session}:{text_in(bubble, 'bubbleId')}"
                # An older Cursor kept each message in this list, and not in a row of its own.
                yield number, {**bubble, **(_row(connection, key) or {})}

    def read(self, line: Line, number: int) -> Iterator[Item]:
        key, text = text_in(line, "bubbleId") or f"message {number}", text_in(line, "text")
        self.time = time_in(line, "createdAt") or self.time
        self.model = text_in(object_in(line, "modelInfo"), "modelName") or self.model
        if line.get("type") == 1:
            yield from self.text("prompt", key, text)
            return
        # A message is saved while it is still being written.
        thinking = text_in(object_in(line, "thinking"), "text")
        yield from self.text("reasoning", f"{key} thinks {len(thinking)}", thinking)
        yield from self.text("reply", f"{key} of {len(text)}", text)
        figures = object_in(line, "tokenCount")
        used = {name: count_in(figures, f"{name}Tokens") for name in ("input", "output")}
        if any(used.values()):
            yield self.usage(key, **used, cached=0, reasoning=0)
        if name := text_in(told := object_in(line, "toolFormerData"), "name"):
            call = self._call(key, name, _inner(told, "rawArgs") or _inner(told, "params"))
            if told.get("status") in _ENDED:
                yield _concluded(call, told)
            else:
                self.waiting[key] = call


def _concluded(call: Call, told: Line) -> Call:
    """A command that was rejected, or that failed, still has the status `completed`."""
    result = _inner(told, "result")
    words = (
        told["status"],
        object_in(told, "additionalData").get("status"),
        told.get("userDecision"),
    )
    call.output = as_output(told.get("result"))
    if result.get("rejected") is True or "rejected" in words or "skipped" in words:
        call.ran = False
    elif told["status"] == "completed":  # The others do not say whether it had started.
        call.ran = True
    call.failed = not call.ran or "error" in words or bool(result.get("exitCode"))
    return call


def _inner(members: Line, name: str) -> Line:
    """An object, which is mostly kept as text."""
    return parse_object(text_in(members, name)) or object_in(members, name)


def _bubbles(composer: Line) -> list[Line]:
    return objects_in(composer, "fullConversationHeadersOnly") or objects_in(
        composer, "conversation"
    )


def _changed(composer: Line, database: Path) -> int:
    told = composer.get("lastUpdatedAt")
    return told if type(told) is int else int(database.stat().st_mtime * 1000)


def _row(connection: sqlite3.Connection, key: str) -> Line | None:
    found = connection.execute("SELECT value FROM cursorDiskKV WHERE key = ?", [key]).fetchone()
    return _parsed(found[0]) if found else None


def _parsed(value: object) -> Line | None:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return parse_object(text)


@contextmanager
def _opened(database: Path) -> Iterator[sqlite3.Connection]:
    """In place, since it can be gigabytes. A reader does not hold Cursor up."""
    try:
        address = f"{database.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True)) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LARGEST_PIECE)
            connection.execute("PRAGMA trusted_schema=OFF")
            # Not a view, which would be a program that need never end.
            tables = "SELECT 1 FROM sqlite_master WHERE name = 'cursorDiskKV' AND rootpage > 0"
            if not connection.execute(tables).fetchone():
                raise NotATranscript(
                    f"{database} is not Cursor's. Name its globalStorage/{DATABASE}."
                )
            yield connection
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot read {database}: {error}. If Cursor is busy, try again. "
            "A copy needs the -wal file that was beside it."
        ) from None
