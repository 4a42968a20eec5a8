"""Gemini CLI's chats. A message is written again, whole, each time that it changes."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from gateseal.effects.password import without_password
from gateseal.effects.repository import small_file
from gateseal.evidence.transcripts.items import (
    Item,
    Line,
    Reader,
    as_output,
    count_in,
    object_in,
    objects_in,
    prose_in,
    text_in,
)

_NOT_STARTED = re.compile(
    r"Tool execution (blocked|denied|for )|Agent execution stopped|Tool \"[^\"]*\" not found"
    r"|params[ /]|\[Operation Cancelled\] Reason: User denied"
)


class GeminiReader(Reader):
    host = "gemini"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._latest: Line = {}

    @staticmethod
    def recognises(line: Line) -> bool:
        return "projectHash" in line

    def read(self, line: Line, number: int) -> Iterator[Item]:
        if "projectHash" in line:
            # A subagent's hooks give its parent's session, after which its folder is named.
            is_subagent = line.get("kind") == "subagent" and self.path.parent.name != "chats"
            self.session = self.path.parent.name if is_subagent else text_in(line, "sessionId")
        for message in (line, *objects_in(object_in(line, "$set"), "messages")):
            if text_in(message, "id"):
                if message["id"] != self._latest.get("id"):
                    yield from self.finish()
                self._latest = message

    def finish(self) -> Iterator[Item]:
        message, self._latest = self._latest, {}
        key, text = text_in(message, "id"), prose_in(message, "content")
        self.time = text_in(message, "timestamp") or self.time
        if message.get("type") == "user" and not text.startswith("<session_context>"):
            yield from self.text("prompt", key, text)
        if message.get("type") != "gemini":
            return
        self.model = text_in(message, "model") or self.model
        for index, thought in enumerate(objects_in(message, "thoughts")):
            parts = filter(None, (text_in(thought, "subject"), text_in(thought, "description")))
            yield from self.text("reasoning", f"{key} {index}", "\n".join(parts))
        yield from self.text("reply", f"{key} of {len(text)}", text)
        if figures := object_in(message, "tokens"):
            thoughts = count_in(figures, "thoughts")
            yield self.usage(
                key,
                input=count_in(figures, "input"),
                output=count_in(figures, "output") + thoughts,
                cached=count_in(figures, "cached"),
                reasoning=thoughts,
            )
        for index, told in enumerate(objects_in(message, "toolCalls")):
            yield from self._call(f"{key} {text_in(told, 'id') or index}", told)

    def started_in(self) -> str:
        notes = (small_file(str(folder / ".project_root")) for folder in self.path.parents[1:3])
        return next(filter(None, notes), "").strip()

    def subagents(self) -> list[Path]:
        if not re.fullmatch(r"[\w-]{1,64}", self.session):
            return []
        return sorted(self.path.parent.glob(f"{glob.escape(self.session)}/*.jsonl"))

    def _call(self, key: str, told: Line) -> Iterator[Item]:
        tool, arguments = text_in(told, "name"), told.get("args")
        if tool == "run_shell_command" and isinstance(arguments, dict):
            arguments = without_password(arguments)
        call = self.waiting[key] = self.call(key, tool, arguments)
        call.call_id = ""  # its hooks are given none
        if told.get("status") in ("success", "error", "cancelled"):
            results = objects_in(told, "result")
            response = (
                object_in(object_in(results[0], "functionResponse"), "response") if results else {}
            )
            call.output, call.failed = as_output(response), told["status"] != "success"
            call.ran = not (call.failed and _NOT_STARTED.match(text_in(response, "error")))
            yield self.waiting.pop(key)
