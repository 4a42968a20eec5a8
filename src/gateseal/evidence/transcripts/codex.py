"""Codex's rollouts. A call made from a script shows only as an item that was completed."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gateseal.effects.patches import typed_patch
from gateseal.evidence.transcripts.items import (
    Call,
    Item,
    Line,
    Reader,
    as_output,
    count_in,
    object_in,
    objects_in,
    parse_object,
    prose_in,
    text_in,
)

_NOT_STARTED = re.compile(
    r"[\w ]{1,40} blocked by PreToolUse hook|unsupported (custom tool )?call|failed to parse"
)
_EXIT_STATUS = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
_WITHOUT_EFFECT = frozenset({"exec", "wait", "update_plan", "request_user_input", "tool_search"})
_SHELLS = frozenset({"exec_command", "shell", "shell_command", "local_shell"})
_WRITES_TO_STDIN = re.compile(r"\bwrite_stdin\b")
_KEYS_TYPED = re.compile(
    r"""\s*\(\s*\{[^{}]{0,200}?\bchars["']?\s*:\s*(["'`])"""
    # Before 3.11.5, Python repeats a group possessively only if the group is atomic.
    r"(?P<chars>(?>\\.|(?!\1)[^\\])*+)\1\s*[,}]"
)
_POLLS = re.compile(r"\s*\(\s*\{(?:(?!chars|\.\.\.)[^{}\[]){0,200}\}")


class CodexReader(Reader):
    host = "codex"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._thread = ""
        self._children: dict[str, None] = {}
        self._commands_run = 0
        self._commands_before: dict[str, int] = {}

    @staticmethod
    def recognises(line: Line) -> bool:
        return line.get("type") in ("session_meta", "response_item", "event_msg", "turn_context")

    def read(self, line: Line, number: int) -> Iterator[Item]:
        payload = object_in(line, "payload")
        self.time = text_in(line, "timestamp") or self.time
        key = f"{self._thread} {text_in(payload, 'id') or number}"
        match line.get("type"), payload.get("type"):
            case "session_meta", _ if not self._thread:
                self._thread = text_in(payload, "id")
                # A subagent's hooks give its parent's session, and so does this.
                self.session = text_in(payload, "session_id") or self._thread
                self.cwd = text_in(payload, "cwd")
            case "turn_context", _:
                self.cwd = text_in(payload, "cwd") or self.cwd
                self.model = text_in(payload, "model") or self.model
            case "response_item", "message" | "agent_message":
                yield from self._message(key, payload)
            case "response_item", "reasoning":
                thoughts = prose_in(payload, "content") or prose_in(payload, "summary")
                yield from self.text("reasoning", key, thoughts)
            case "response_item", "function_call" | "custom_tool_call":
                call = self._call(text_in(payload, "call_id") or key, payload)
                self.waiting[call.call_id] = call
                self._commands_before[call.call_id] = self._commands_run
            case "response_item", "function_call_output" | "custom_tool_call_output":
                yield from self._output(payload)
            case "response_item", "web_search_call":
                call = self.call(key, "web_search", payload.get("action"))
                call.ran = call.harmless = True
                yield call
            case "event_msg", "item_completed":
                yield from self._completed(object_in(payload, "item"))
            case "event_msg", "token_count":
                yield from self._usage(object_in(payload, "info"))

    def subagents(self) -> list[Path]:
        days = self.path.parents[3:4] if self.path.parent.name.isdigit() else ()
        places = [(folder, "*/*/*/") for folder in days] or [(self.path.parent, "")]
        return [
            path
            for thread in self._children
            for folder, depth in places
            for path in folder.glob(f"{depth}rollout-*-{glob.escape(thread)}.jsonl")
        ]

    def input_at_hook(self, call: Call) -> dict[str, Any] | None:
        match call.tool, call.input:
            case "write_stdin", _:
                return None
            case "apply_patch", {"files": list(files)}:
                # Of a patch that a script applied, only the names of its files are kept.
                changes = "".join(f"*** Update File: {file}\n" for file in files)
                return {"command": f"*** Begin Patch\n{changes}*** End Patch\n"}
        return super().input_at_hook(call)

    def _message(self, key: str, message: Line) -> Iterator[Item]:
        text = prose_in(message, "content")
        notes = object_in(message, "internal_chat_message_metadata_passthrough")
        sources = objects_in(notes, "content_item_metadata")
        from_codex = any(object_in(each, "provenance").get("type") == "harness" for each in sources)
        if message.get("role") == "assistant":
            yield from self.text("reply", key, text)
        elif message.get("role") == "user" and not (from_codex or text.startswith(_CONTEXT)):
            yield from self.text("prompt", key, text)
        elif "recipient" in message:
            # From a parent it is a task, and from a subagent the answer to one.
            is_task = len(text_in(message, "author")) < len(text_in(message, "recipient"))
            yield from self.text("prompt" if is_task else "reply", key, text)

    def _call(self, call_id: str, payload: Line) -> Call:
        name, namespace = text_in(payload, "name"), text_in(payload, "namespace")
        arguments = parse_object(text_in(payload, "arguments"))
        if arguments is None:
            arguments = {"command": text_in(payload, "input") or text_in(payload, "arguments")}
        if namespace.startswith("mcp__"):
            return self.call(call_id, f"{namespace.removesuffix('__')}__{name}", arguments)
        call = self.call(call_id, namespace + name, arguments)
        if call.tool in _SHELLS:
            command = call.input.get("cmd", call.input.get("command"))
            call.tool, call.input = "Bash", {"command": _script_of(command)}
            if patch := typed_patch(call.input["command"]):
                call.tool, call.input = "apply_patch", {"command": patch}
        polls = call.tool == "write_stdin" and not call.input.get("chars")
        call.harmless = polls or call.tool in _WITHOUT_EFFECT
        return call

    def _output(self, payload: Line) -> Iterator[Item]:
        if not (call := self.waiting.pop(text_in(payload, "call_id"), None)):
            return
        said = prose_in(payload, "output")
        call.output = as_output(payload.get("output"))
        call.ran = call.ran or not _NOT_STARTED.match(said)
        status = _EXIT_STATUS.search(said[:200])
        call.failed |= not call.ran or said.startswith("Script failed")
        call.failed |= bool(status and status[1] != "0")
        yield call
        ran_commands = self._commands_run > self._commands_before.pop(call.call_id, 0)
        if call.tool == "exec":
            yield from self._keys_typed(call, ran=ran_commands or not call.failed)

    def _keys_typed(self, script: Call, *, ran: bool) -> Iterator[Item]:
        """Typing into a running program raises no hook and leaves no item, only this script."""
        code = text_in(script.input, "command")
        for index, use in enumerate(_WRITES_TO_STDIN.finditer(code)):
            typed = _KEYS_TYPED.match(code, use.end())
            chars = typed["chars"] if typed else "(worked out by the script)"
            if chars and not _POLLS.match(code, use.end()):
                call = self.call(f"{script.call_id} stdin {index}", "write_stdin", {"chars": chars})
                call.ran, call.prompt = ran, script.prompt
                yield call

    def _completed(self, item: Line) -> Iterator[Item]:
        call_id, output = text_in(item, "id"), None
        match item:
            case {"type": "CommandExecution"}:
                self._commands_run += 1
                done = self.call(call_id, "Bash", {"command": _script_of(item.get("command"))})
                output = text_in(item, "aggregated_output")
            case {"type": "FileChange"}:
                changes = object_in(item, "changes")
                moved = (text_in(object_in(changes, path), "move_path") for path in changes)
                files = sorted({*changes, *filter(None, moved)})
                done = self.call(call_id, "apply_patch", {"files": files})
            case {"type": "McpToolCall", "server": str(server), "tool": str(tool)}:
                done = self.call(call_id, f"mcp:{server}/{tool}", item.get("arguments") or {})
                output = as_output(item.get("result"))
            case {"agent_thread_id": str(thread)} if re.fullmatch(r"[\w-]{1,64}", thread):
                self._children[thread] = None
                return
            case _:
                return
        call = self.waiting.get(call_id, done)
        call.ran = item.get("status") != "declined"
        call.failed = item.get("status") != "completed"
        if call is done:
            call.output = output
            yield call
        elif done.tool == call.tool == "Bash":
            call.input = done.input  # what ran, which another hook may have rewritten

    def _usage(self, info: Line) -> Iterator[Item]:
        total = object_in(info, "total_token_usage")
        if figures := object_in(info, "last_token_usage"):
            # The same figures are repeated whenever a rate limit changes.
            yield self.usage(
                f"{self._thread} {count_in(total, 'total_tokens') or self.time}",
                input=count_in(figures, "input_tokens"),
                output=count_in(figures, "output_tokens"),
                cached=count_in(figures, "cached_input_tokens"),
                reasoning=count_in(figures, "reasoning_output_tokens"),
            )


def _script_of(command: object) -> str:
    match command:
        case [_, "-c" | "-lc", str(script)] | str(script):
            return script
    return as_output(command)
