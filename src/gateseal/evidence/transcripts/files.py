"""Finding the hosts' transcripts, and reading one."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from gateseal.clock import SECOND, parse_time
from gateseal.errors import InputError
from gateseal.evidence.transcripts.claude import ClaudeReader
from gateseal.evidence.transcripts.codex import CodexReader
from gateseal.evidence.transcripts.gemini import GeminiReader
from gateseal.evidence.transcripts.items import Item, Line, Reader, parse_object
from gateseal.files import MB, open_to_read, read_lines
from gateseal.home import Home

# Where the hosts keep their transcripts.


def _usual_places(user_home: Path, environment: Mapping[str, str]) -> list[tuple[Path, str]]:
    """Each folder, with the pattern of a main conversation in it."""
    claude = Path(environment.get("CLAUDE_CONFIG_DIR") or user_home / ".claude")
    codex = Path(environment.get("CODEX_HOME") or user_home / ".codex")
    gemini = Path(environment.get("GEMINI_CLI_HOME") or user_home, ".gemini")
    return [
        (claude / "projects", "*/*.jsonl"),
        (codex / "sessions", "*/*/*/rollout-*.jsonl"),
        (gemini / "tmp", "*/chats/session-*.jsonl"),
    ]


def recent_transcripts(home: Home, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
    """Those written to since the ledger was opened. A parent comes before its subagents."""
    opened = parse_time(next(home.store.records()).read_body().time)
    return [
        path
        for folder, pattern in _usual_places(user_home, environment)
        for path in sorted(folder.glob(pattern))
        if path.is_file() and path.stat().st_mtime * SECOND >= opened
    ]


def every_transcript(
    below: Path | None, user_home: Path, environment: Mapping[str, str]
) -> list[Path]:
    """Those in one folder, or else in the usual ones. Oldest first, and subagents last."""
    folders = [below] if below else [each for each, _ in _usual_places(user_home, environment)]
    files = [file for folder in folders for file in folder.rglob("*.jsonl") if file.is_file()]
    return sorted(files, key=lambda file: (len(file.parts), file.stat().st_mtime))


# Streaming a transcript that its host may still be writing.

MAX_LINE_BYTES = 64 * MB

_READERS: tuple[type[Reader], ...] = (GeminiReader, CodexReader, ClaudeReader)
_LINES_TO_RECOGNISE = 50


class NotATranscript(InputError):
    """A file in no format that is read here."""


class Transcript:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.unreadable: list[int] = []
        """The numbers of damaged lines. A last line that is half written is not one."""
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Name a transcript.")
        for _, line in islice(self._lines(), _LINES_TO_RECOGNISE):
            for reader in _READERS:
                if line and reader.recognises(line):
                    self.reader = reader(path)
                    return
        raise NotATranscript(
            f"{path} is not a transcript of Claude Code, Codex or Gemini CLI. "
            "Those are .jsonl files under ~/.claude/projects, ~/.codex/sessions and ~/.gemini/tmp."
        )

    def items(self, *, ended: bool) -> Iterator[Item]:
        """Calls without a result are kept for the next reading, unless the session has ended."""
        damaged, size = None, self.path.stat().st_size
        for number, line in self._lines():
            self.unreadable += [damaged] if damaged else []
            damaged = number if line is None else None
            yield from self.reader.read(line or {}, number)
        if damaged and self._ends_with_a_whole_line(size):
            self.unreadable.append(damaged)
        yield from self.reader.finish()
        while ended and self.reader.waiting:
            yield self.reader.waiting.pop(next(iter(self.reader.waiting)))

    def _ends_with_a_whole_line(self, size: int) -> bool:
        """False too if the file has grown past `size`, since its host is then still writing."""
        with open_to_read(self.path, "the transcript") as file:
            file.seek(max(size - 1, 0))
            return file.read(2) == b"\n"

    def _lines(self) -> Iterator[tuple[int, Line | None]]:
        with open_to_read(self.path, "the transcript") as file:
            for number, line in read_lines(file, str(self.path), MAX_LINE_BYTES):
                yield number, parse_object(line.decode(errors="replace"))
