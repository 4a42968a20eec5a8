"""Finding the hosts' transcripts, and reading one."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from gateseal.clock import SECOND, parse_time
from gateseal.errors import InputError
from gateseal.evidence.transcripts.claude import ClaudeReader
from gateseal.evidence.transcripts.cline import ClineSessionReader, ClineTaskReader
from gateseal.evidence.transcripts.codex import CodexReader
from gateseal.evidence.transcripts.cursor import (
    DATABASE,
    CursorDatabaseReader,
    CursorReader,
    conversations_in,
)
from gateseal.evidence.transcripts.gemini import GeminiReader
from gateseal.evidence.transcripts.items import (
    LARGEST_PIECE,
    Item,
    Line,
    NotATranscript,
    Reader,
    objects_in,
    parse_object,
    read_document,
)
from gateseal.files import open_to_read, read_lines
from gateseal.home import Home

# Where the hosts keep their transcripts.

_EDITORS = ("Code", "Code - Insiders", "VSCodium", "Cursor")
_NAMES = ("*.jsonl", "*.messages.json", "ui_messages.json", DATABASE)


def _usual_places(user_home: Path, environment: Mapping[str, str]) -> list[tuple[Path, str, str]]:
    """Each folder, with the pattern of a main conversation in it, and then that of any."""

    def folder(variable: str, default: Path) -> Path:
        return Path(environment.get(variable) or default)

    cline = folder("CLINE_DATA_DIR", folder("CLINE_DIR", user_home / ".cline") / "data")
    settings = folder("XDG_CONFIG_HOME", user_home / ".config")
    if sys.platform == "darwin":
        settings = user_home / "Library" / "Application Support"
    storage = {editor: settings / editor / "User" / "globalStorage" for editor in _EDITORS}
    extensions = [each / "saoudrizwan.claude-dev" for each in storage.values()]
    lines, session, task = "**/*.jsonl", "*/*.messages.json", "*/ui_messages.json"
    chat = f"*/agent-transcripts/{lines}"
    return [
        (folder("CLAUDE_CONFIG_DIR", user_home / ".claude") / "projects", "*/*.jsonl", lines),
        (folder("CODEX_HOME", user_home / ".codex") / "sessions", "*/*/*/rollout-*.jsonl", lines),
        (folder("GEMINI_CLI_HOME", user_home) / ".gemini/tmp", "*/chats/session-*.jsonl", lines),
        (storage["Cursor"], DATABASE, DATABASE),
        (user_home / ".cursor/projects", chat, chat),
        (folder("CLINE_SESSION_DATA_DIR", cline / "sessions"), session, session),
        *((each / "tasks", task, task) for each in (cline, *extensions)),
    ]


def recent_transcripts(home: Home, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
    """Those written to since the ledger was opened. A parent comes before its subagents."""
    opened = parse_time(next(home.store.records()).read_body().time)
    places = _usual_places(user_home, environment)
    found = _conversations(file for folder, main, _ in places for file in sorted(folder.glob(main)))
    return [path for path, changed in found.items() if changed >= opened]


def every_transcript(
    below: Path | None, user_home: Path, environment: Mapping[str, str]
) -> list[Path]:
    """Those in one folder, or else in the usual ones. Oldest first, and subagents last."""
    places = [(folder, pattern) for folder, _, pattern in _usual_places(user_home, environment)]
    if below:
        places = [(below, f"**/{name}") for name in _NAMES]
    found = _conversations(file for folder, pattern in places for file in folder.glob(pattern))
    return sorted(found, key=lambda path: (len(path.parts), found[path]))


def transcripts_in(file: Path) -> list[Path]:
    """The file itself, unless it is a database of several conversations."""
    if file.suffix == ".vscdb" and file.is_file():
        with suppress(InputError):  # It is raised again when the file is read.
            return list(conversations_in(file))
    return [file]


def _conversations(files: Iterable[Path]) -> dict[Path, float]:
    """With when each last changed."""
    found: dict[Path, float] = {}
    in_a_database: set[str] = set()
    for file in filter(Path.is_file, files):
        found[file] = file.stat().st_mtime * SECOND
        if file.name == DATABASE:
            with suppress(InputError):
                found |= (inside := conversations_in(file))
                in_a_database.update(each.name for each in inside)
                del found[file]
    # Cursor's editor writes a conversation twice, and only its database has the results.
    return {
        path: changed
        for path, changed in found.items()
        if not (path.suffix == ".jsonl" and path.stem in in_a_database)
    }


# Reading a transcript that its host may still be writing.

_READERS: tuple[type[Reader], ...] = (GeminiReader, CodexReader, ClaudeReader, CursorReader)
_LINES_TO_RECOGNISE = 50
HOSTS = "Claude Code, Codex, Gemini CLI, Cursor or Cline"


class Transcript:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.unreadable: list[int] = []
        """The numbers of damaged lines. A last line that is half written is not one."""
        self._lines: Callable[[], Iterator[tuple[int, Line | None]]] = self._json_lines
        self.reader: Reader
        if path.parent.suffix == ".vscdb" and path.parent.is_file():
            self.reader = reader = CursorDatabaseReader(path)
            self._lines, self.changed, self._size = reader.lines, reader.changed / SECOND, 0
            return
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Name a transcript.")
        if path.suffix == ".vscdb":
            conversations_in(path)  # for what is wrong with it
        self.reader = (path.suffix.lower() == ".json" and self._as_document()) or self._as_lines()
        self.changed, self._size = path.stat().st_mtime, path.stat().st_size

    def _as_document(self) -> Reader | None:
        match document := read_document(self.path):
            case {"messages": list(), "sessionId": str(), "version": version}:
                if version != 1:
                    raise InputError(f"{self.path} is not of version 1. Upgrade Gateseal.")
                reader: Reader = ClineSessionReader(self.path, document)
            case [{"ts": _}, *_]:
                reader, document = ClineTaskReader(self.path), {"messages": document}
            case None if self.path.name.endswith("messages.json"):
                raise InputError(f"{self.path} is not whole JSON. If Cline is busy, try again.")
            case _:
                return None
        self._lines = partial(enumerate, objects_in(document, "messages"), 1)
        return reader

    def _as_lines(self) -> Reader:
        for _, line in islice(self._lines(), _LINES_TO_RECOGNISE):
            for reader in _READERS:
                if line and reader.recognises(line):
                    return reader(self.path)
        raise NotATranscript(
            f"{self.path} is not a transcript of {HOSTS}. "
            "Leave the path out, and the places where they keep them are searched."
        )

    def items(self, *, ended: bool) -> Iterator[Item]:
        """Calls without a result are kept for the next reading, unless the session has ended."""
        damaged = None
        for number, line in self._lines():
            self.unreadable += [damaged] if damaged else []
            damaged = number if line is None else None
            yield from self.reader.read(line or {}, number)
        if damaged and self._ends_with_a_whole_line(self._size):
            self.unreadable.append(damaged)
        yield from self.reader.finish()
        while ended and self.reader.waiting:
            yield self.reader.waiting.pop(next(iter(self.reader.waiting)))

    def _ends_with_a_whole_line(self, size: int) -> bool:
        """False too if the file has grown past `size`, since its host is then still writing."""
        with open_to_read(self.path, "the transcript") as file:
            file.seek(max(size - 1, 0))
            return file.read(2) == b"\n"

    def _json_lines(self) -> Iterator[tuple[int, Line | None]]:
        with open_to_read(self.path, "the transcript") as file:
            for number, line in read_lines(file, str(self.path), LARGEST_PIECE):
                yield number, parse_object(line.decode(errors="replace"))
