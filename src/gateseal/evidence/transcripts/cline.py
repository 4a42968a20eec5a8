"""Cline's conversations: the sessions that it writes now, and its extension's older tasks.

Each is one JSON document, which Cline writes again whole as it grows.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from pathlib import Path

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
    read_document,
    text_in,
    time_in,
)


class _Cline(Reader):
    host = "cline"

    def _beside(self, name: str) -> Line:
        """Another file of the conversation. A list comes as `messages`."""
        file = self.path.parent / name
        found = read_document(file) if file.is_file() else None
        return found if isinstance(found, dict) else {"messages": found}


# A session: `ID.messages.json`, in version 1 of the contract that Cline publishes.

_HOOKS_NAMES = {
    "editor": "Edit",
    "read_files": "Read",
    "search_codebase": "Grep",
    "fetch_web_content": "WebFetch",
    "ask_question": "ask_user",
    "skills": "activate_skill",
}
_BARE_INPUTS = {"run_commands": "commands", "read_files": "files", "apply_patch": "input"}
_NEVER_RAISE = ("run_commands", "apply_patch", "Edit", "Read", "Grep", "WebFetch")
_USER_INPUT = re.compile(r"\A<user_input\b[^>]{0,200}>|</user_input>\Z")
_NOT_STARTED = re.compile(r"was not approved|is disabled|blocked by|Invalid input|Unknown tool")


class ClineSessionReader(_Cline):
    def __init__(self, path: Path, document: Line) -> None:
        super().__init__(path)
        self.cwd = text_in(self._beside(f"{path.parent.name}.json"), "cwd")
        self._is_lead = document.get("agent", "lead") == "lead"
        # A subagent's hooks give the first session, in whose folder it is.
        self.session = text_in(document, "sessionId") if self._is_lead else path.parent.name

    def subagents(self) -> list[Path]:
        is_in_its_folder = self._is_lead and self.path.parent.name == self.session
        return sorted(self.path.parent.glob("*.messages.json")) if is_in_its_folder else []

    def read(self, line: Line, number: int) -> Iterator[Item]:
        self.time = time_in(line, "ts") or self.time
        key = text_in(line, "id") or f"message {number}"
        if line.get("role") == "assistant":
            yield from self._assistant(key, line)
            return
        if object_in(line, "metadata").get("userRunSpan") != 0:  # or Cline itself wrote it
            yield from self.text("prompt", key, _USER_INPUT.sub("", prose_in(line, "content")))
        for result in objects_in(line, "content"):
            if call := self.waiting.pop(text_in(result, "tool_use_id"), None):
                yield _concluded(call, result)

    def _assistant(self, key: str, message: Line) -> Iterator[Item]:
        self.model = text_in(object_in(message, "modelInfo"), "id") or self.model
        for index, block in enumerate(objects_in(message, "content")):
            yield from self.text("reasoning", f"{key} {index}", text_in(block, "thinking"))
            yield from self.text("reply", f"{key} {index}", text_in(block, "text"))
            if block.get("type") == "tool_use":
                call_id, tool = text_in(block, "id") or f"{key} {index}", text_in(block, "name")
                call = self.call(call_id, *_at_hook(tool, block.get("input")))
                call.key += f" in {key}"  # Some models number their calls afresh in each turn.
                call.harmless = tool in ("submit_and_exit", "ask_question")
                if unanswered := self.waiting.get(call_id):
                    yield unanswered
                self.waiting[call_id] = call
        if figures := object_in(message, "metrics"):
            yield self.usage(
                key,
                input=count_in(figures, "inputTokens"),
                output=count_in(figures, "outputTokens"),
                cached=count_in(figures, "cacheReadTokens"),
                reasoning=0,
            )


def _at_hook(tool: str, given: object) -> tuple[str, object]:
    """As `hosts/cline.py` tells a call to the gate, so that the two can be compared."""
    if isinstance(given, str | list) and tool in _BARE_INPUTS:
        given = {_BARE_INPUTS[tool]: given}
    match tool, given:
        case "run_commands", {"commands": [str(command)] | str(command), **others} if not others:
            given = {"command": command}
    return f"mcp__{tool}" if "__" in tool else _HOOKS_NAMES.get(tool, tool), given


def _concluded(call: Call, result: Line) -> Call:
    call.output = as_output(result.get("content"))
    parts = objects_in(result, "content") or [parse_object(call.output) or {}]
    is_error = result.get("is_error") is True
    call.failed = is_error or any(part.get("success") is False for part in parts)
    # These report a failure as `success`, so an error means that one never started.
    call.ran = not (is_error and (call.tool in _NEVER_RAISE or _NOT_STARTED.search(call.output)))
    return call


# A task: `ui_messages.json` has what the person was shown, and the model's history has the results.

_SHOWN_TOOLS = {
    "readFile": "read_file",
    "newFileCreated": "write_to_file",
    "editedExistingFile": "replace_in_file",
    "fileDeleted": "delete_file",
    "listFilesTopLevel": "list_files",
    "listFilesRecursive": "list_files",
    "listCodeDefinitionNames": "list_code_definition_names",
    "searchFiles": "search_files",
    "webFetch": "web_fetch",
    "webSearch": "web_search",
}
_JUDGED_AS = {
    "execute_command": "Bash",
    "write_to_file": "Write",
    "replace_in_file": "Edit",
    "list_files": "LS",
    "list_code_definition_names": "LS",
    "browser_action": "WebFetch",
}
_SIGNS_OF_RUNNING = ("command_output", "mcp_server_response", "browser_action_result")
_NEXT_STEP = ("api_req_started", "completion_result")
_SUBJECTS = ("command", "regex", "url", "query", "path", "server_name")
_RESULT = re.compile(r"\[\w+ for '(.*?)'(?: in '[^'\n]*')?\](?: Result:\n?)?", re.DOTALL)
_FOLDER = re.compile(r"^# Current Working Directory \((/.*)\) Files$", re.MULTILINE)
_REFUSED = ("The user denied this operation", "Tool was interrupted", "Skipping tool")


class ClineTaskReader(_Cline):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.session = path.absolute().parent.name
        for used in objects_in(self._beside("task_metadata.json"), "model_usage")[:1]:
            self.model = text_in(used, "model_id")
        self._met: Counter[str] = Counter()
        self._results: defaultdict[str, deque[str]] = defaultdict(deque)
        """By what each call was about, since a message on the screen has no call's id."""
        self._read_history(objects_in(self._beside("api_conversation_history.json"), "messages"))

    def tool_at_hook(self, call: Call) -> str:
        return _JUDGED_AS.get(call.tool, call.tool)

    def read(self, line: Line, number: int) -> Iterator[Item]:
        if line.get("partial") is True:
            return
        self.time = time_in(line, "ts") or self.time
        self.model = text_in(object_in(line, "modelInfo"), "modelId") or self.model
        kind, text = text_in(line, "say") or text_in(line, "ask"), text_in(line, "text")
        self._met[key := f"{self.time} {kind}"] += 1
        key += f" {self._met[key]}"
        while kind in _NEXT_STEP and self.waiting:
            yield self.waiting.pop(next(iter(self.waiting)))
        match "task" if (number, kind) == (1, "text") else kind:
            case "task" | "user_feedback":
                yield from self.text("prompt", key, text)
            case "text" | "completion_result":
                yield from self.text("reply", key, text.removesuffix("HAS_CHANGES"))
            case "plan_mode_respond" | "followup":
                told = parse_object(text) or {"response": text}
                yield from self.text(
                    "reply", key, text_in(told, "response") or text_in(told, "question")
                )
            case "reasoning":
                yield from self.text("reasoning", key, text or text_in(line, "reasoning"))
            case "api_req_started":
                yield from self._usage(key, parse_object(text) or {})
            case _ if kind in _SIGNS_OF_RUNNING and self.waiting:
                next(reversed(self.waiting.values())).ran = True
            case _ if shown := _shown_call(kind, text):
                self._begin(key, *shown, was_asked="ask" in line)

    def _begin(self, key: str, tool: str, input: Line, subject: str, *, was_asked: bool) -> None:
        """That a person was asked does not say what they answered."""
        call = self.waiting[key] = self.call(key, tool, input)
        call.call_id, call.ran = "", None if was_asked else True
        call.harmless = tool in ("summarizeTask", "useSkill")
        if results := self._results.get(_topic(subject)):
            call.output = results.popleft()
            call.ran = not call.output.startswith(_REFUSED)
            call.failed = not call.ran or call.output.startswith("The tool execution failed")

    def _usage(self, key: str, figures: Line) -> Iterator[Item]:
        if "tokensIn" in figures:  # It is filled in once the request has ended.
            cached = count_in(figures, "cacheReads")
            yield self.usage(
                key,
                input=count_in(figures, "tokensIn") + count_in(figures, "cacheWrites") + cached,
                output=count_in(figures, "tokensOut"),
                cached=cached,
                reasoning=0,
            )

    def _read_history(self, messages: list[Line]) -> None:
        """A result names its call by an id, or else in its first words."""
        subjects: dict[str, str] = {}
        for message in messages:
            blocks = objects_in(message, "content")
            texts = [text_in(block, "text") or prose_in(block, "content") for block in blocks]
            for block, text, following in zip(blocks, texts, [*texts[1:], ""], strict=False):
                if block.get("type") == "tool_use":
                    told = (text_in(object_in(block, "input"), name) for name in _SUBJECTS)
                    subjects[text_in(block, "id")] = next(filter(None, told), "")
                elif message.get("role") != "user":
                    continue
                elif heading := _RESULT.match(text):
                    self._results[_topic(heading[1])].append(text[heading.end() :] or following)
                elif subject := subjects.pop(text_in(block, "tool_use_id"), None):
                    self._results[_topic(subject)].append(text)
                elif not self.cwd and (folder := _FOLDER.search(text)):
                    self.cwd = folder[1]


def _topic(subject: str) -> str:
    """The model may spell a path in full, where the screen has it from the project."""
    subject = subject.strip()
    return subject if " " in subject else subject.rpartition("/")[2]


def _shown_call(kind: str, text: str) -> tuple[str, Line, str] | None:
    """Its tool, its input, and what it is about."""
    if kind == "command":
        command = text.removesuffix("REQ_APP")
        return "execute_command", {"command": command}, command
    if kind == "browser_action_launch":
        return "browser_action", {"url": text}, "launch"
    if kind not in ("tool", "use_mcp_server", "browser_action"):
        return None
    told = parse_object(text) or {"input": text}
    if kind == "browser_action":
        return "browser_step", told, text_in(told, "action")
    if kind == "use_mcp_server":
        server, tool = text_in(told, "serverName"), text_in(told, "toolName") or "read_resource"
        arguments = parse_object(text_in(told, "arguments")) or object_in(told, "arguments")
        return f"mcp:{server}/{tool}", arguments or _only(told, "uri"), server
    tool, path = _SHOWN_TOOLS.get(name := text_in(told, "tool"), name), text_in(told, "path")
    match tool:
        case "write_to_file" | "replace_in_file":
            return tool, _only(told, "path", "content", "diff"), path
        case "web_fetch" | "web_search":
            return tool, {"url" if tool == "web_fetch" else "query": path}, path
    # For the others, `content` is what they found.
    return tool, _only(told, "path", "regex", "filePattern"), text_in(told, "regex") or path


def _only(members: Line, *names: str) -> Line:
    return {name: members[name] for name in names if name in members}
