"""Whether a call in a transcript is one that the gate released."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from gateseal import strictjson
from gateseal.action import Action
from gateseal.effects.tool_table import HOSTS_TOOLS
from gateseal.evidence.transcripts.items import Call, object_in, text_in
from gateseal.home import Home
from gateseal.ledger.masking import mask, mask_value
from gateseal.ledger.records import Record
from gateseal.store.rows import Selection
from gateseal.text import sha256

Standing = Literal["as judged", "changed", "ungated", "refused", "not run", "exempt", "unknown"]

_PATH_MEMBERS = frozenset({"file_path", "notebook_path", "path", "dir_path"})
_PATCHED_FILE = re.compile(r"^\*\*\* (?:\w+ File|Move to): (.+)$", re.MULTILINE)


class Verdict(NamedTuple):
    gate: Standing
    decided: int | None = None
    reported: int | None = None
    """The record in which a hook has already said that this ran ungated or changed."""


class Decisions:
    """What the gate sealed about one session. Each decision accounts for one call at most."""

    def __init__(self, home: Home, session: str, *, roughly: bool) -> None:
        self._home, self._label, self._roughly = home, mask(session), roughly
        self._name = _gist if roughly else _name
        self._read = 0
        self._released: defaultdict[str, dict[int, None]] = defaultdict(dict)
        self._stopped: defaultdict[str, dict[int, None]] = defaultdict(dict)
        self._reports: defaultdict[str, dict[int, None]] = defaultdict(dict)
        self._changed: dict[int, int] = {}

    def catch_up(self) -> None:
        """A decision is sealed before its call runs, so this finds those of all calls read."""
        end = self._home.store.size()
        for kind in ("decided", "finished", "ungated"):
            selection = Selection(start=self._read, end=end, kind=kind, session=self._label)
            for record in self._home.store.records(selection):
                body = self._home.writer.open(record)
                if kind == "decided":
                    known = self._released if body.data["decision"] == "allow" else self._stopped
                    known[self._name_in(record, "action")][body.seq] = None
                elif kind == "ungated":
                    self._reports[self._name_in(record, "executed")][body.seq] = None
                elif body.data.get("input_changed"):
                    self._changed[body.data["decided"]] = body.seq
        self._read = end

    def account_for(self, call: Call, input: Mapping[str, Any]) -> Verdict:
        """`input` is the call's, as a record would keep it."""
        name = self._name(call.call_id, call.tool, input)
        if call.ran is False and (refused := _take(self._stopped[name])) is not None:
            return Verdict("refused", refused)
        if (released := _take(self._released[name])) is not None:
            if call.ran is False:
                return Verdict("not run", released)
            if released in self._changed or not self._is_as_judged(released, call, input):
                return Verdict("changed", released, self._changed.get(released))
            return Verdict("as judged", released)
        refused, reported = _take(self._stopped[name]), _take(self._reports[name])
        if call.harmless and refused is None:
            return Verdict("exempt")
        if call.ran or reported is not None:
            return Verdict("ungated", refused, reported)
        if refused is not None:
            return Verdict("refused", refused)
        return Verdict("unknown" if call.ran is None else "not run")

    def already_accounted(self, call: Call, input: Mapping[str, Any], verdict: Verdict) -> None:
        name = self._name(call.call_id, call.tool, input)
        for known in (self._released, self._stopped, self._reports):
            for seq in (verdict.decided, verdict.reported):
                known.get(name, {}).pop(seq or -1, None)

    def _name_in(self, record: Record, member: str) -> str:
        action = object_in(record.read_detail(), member)
        call_id, tool = text_in(action, "call_id"), text_in(action, "tool")
        return self._name(call_id, tool, object_in(action, "input"))

    def _is_as_judged(self, seq: int, call: Call, input: Mapping[str, Any]) -> bool:
        if self._roughly:
            return True
        record = self._home.store.record(seq)
        action = object_in(record.read_detail() if record else {}, "action")
        cwd, judged = text_in(action, "cwd"), object_in(action, "input")
        if _plain_name(text_in(action, "tool")) != _plain_name(call.tool):
            return False
        if call.tool == "apply_patch" and "files" in input:
            names = _PATCHED_FILE.findall(text_in(judged, "command"))
            return {_absolute(name.strip(), cwd) for name in names} >= set(input["files"])
        # Before it asks a hook, a host fills in defaults and makes paths absolute.
        # And an older release masked less than this one does.
        forms = (judged, mask_value(judged))
        return all(
            _spelling(name, value, cwd) in (_spelling(name, form.get(name), cwd) for form in forms)
            for name, value in _material(call.tool, input).items()
        )


def _take(records: dict[int, None]) -> int | None:
    seq = next(iter(records), None)
    records.pop(seq or -1, None)
    return seq


def _gist(call_id: str, tool: str, input: Mapping[str, Any]) -> str:
    """What a call is about, in whichever form it is told."""
    if tool.startswith("MCP:"):
        # A transcript joins the server's name to the tool's, and a hook leaves it out.
        return "MCP"
    path = os.path.basename(text_in(input, "file_path") or text_in(input, "path"))
    match job := HOSTS_TOOLS.get(tool, tool):
        case "shell":
            return f"{job} {text_in(input, 'command')}"
        case "read" | "write" | "delete":
            return f"{job} {path}"
    return job


def _name(call_id: str, tool: str, input: Mapping[str, Any]) -> str:
    """Without a call id, only the input itself can tell which call a record is about."""
    return mask(call_id) or sha256(strictjson.dumps([_plain_name(tool), _material(tool, input)]))


def _plain_name(tool: str) -> str:
    """Transcripts and hooks join an MCP server's name to its tool's in different ways."""
    return re.sub(r"[\W_]+", "_", tool)


def _material(tool: str, input: Mapping[str, Any]) -> Mapping[str, Any]:
    return Action(tool=tool, input=input, cwd="/").material_input


def _spelling(name: str, value: object, cwd: str) -> str:
    if not value:
        return ""
    if isinstance(value, str):
        return _absolute(value, cwd) if name in _PATH_MEMBERS else value
    return strictjson.dumps(_with_plain_numbers(value))


def _with_plain_numbers(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    if isinstance(value, dict):
        return {name: _with_plain_numbers(member) for name, member in value.items()}
    return list(map(_with_plain_numbers, value)) if isinstance(value, list) else value


def _absolute(path: str, cwd: str) -> str:
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(path.replace("\0", ""))))
