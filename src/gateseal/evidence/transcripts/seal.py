"""Sealing a transcript's items, each exactly once."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from gateseal.evidence.transcripts.comparison import Decisions, Verdict
from gateseal.evidence.transcripts.files import Transcript
from gateseal.evidence.transcripts.items import Call, Item, NotATranscript, Text, Usage
from gateseal.files import MB
from gateseal.home import Home
from gateseal.ledger.details import LONGEST_KEPT, describe_input, digest, excerpt, summarise_input
from gateseal.ledger.kinds import TranscriptItem
from gateseal.ledger.masking import mask
from gateseal.ledger.records import Labels
from gateseal.store.working import Topic
from gateseal.store.writer import Entry
from gateseal.text import sha256, shorten

_SEALED = Topic("transcript", int)
"""The `seq` of each item that has been sealed."""

# Hooks wait for the same lock, so a transaction stays short.
_BATCH_ITEMS, _BATCH_BYTES = 100, 2 * MB
_ABANDONED_SECONDS = 24 * 3600
_SUMMARY_WIDTH = 160
# Not `output`: a call may have been sealed before it had one.
_NEVER_REVISED = ("text", "whole", "tool", "input")


class Finding(Struct, frozen=True, omit_defaults=True):
    """`ungated` or `changed` for a call; `rewritten` for what no longer reads as sealed."""

    problem: str
    seq: int
    summary: str
    call_id: str = ""
    decided: int | None = None


class Ingested(Struct, kw_only=True):
    """About a conversation and its subagents as they stand. Only `sealed` counts what is new."""

    path: str
    host: str
    session: str = ""
    sealed: int = 0
    items: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    tokens: Counter[str] = field(default_factory=Counter)
    waiting: int = 0
    """Calls that have no result yet, and are left for the next time."""
    findings: list[Finding] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


class _Draft(NamedTuple):
    item: Item
    data: TranscriptItem
    detail: dict[str, Any]


def ingest(home: Home, path: Path, *, ended: bool = False) -> Ingested:
    """`ended` says that the session is over, so a call without a result will never get one."""
    waiting, seen = [Transcript(path)], {os.path.realpath(path)}
    result = Ingested(path=str(path), host=waiting[0].reader.host)
    sealer = _Sealer(home, result)
    for transcript in waiting:
        result.files.append(str(transcript.path))
        abandoned = time.time() - transcript.changed > _ABANDONED_SECONDS
        for batch in _batches(result.host, transcript.items(ended=ended or abandoned)):
            sealer.seal(batch)
        result.session = result.session or excerpt(transcript.reader.session, 200)
        result.waiting += len(transcript.reader.waiting)
        result.unreadable += (f"{transcript.path}:{number}" for number in transcript.unreadable)
        for other in transcript.reader.subagents():
            try:
                # By its real path, or a link could make a transcript its own subagent for ever.
                if other.is_file() and (real := os.path.realpath(other)) not in seen:
                    seen.add(real)
                    waiting.append(Transcript(other))
            except NotATranscript:
                result.unreadable.append(f"{other}:1")
    return result


class _Sealer:
    def __init__(self, home: Home, result: Ingested) -> None:
        self._home, self._result = home, result
        self._decisions: dict[str, Decisions] = {}
        self._met: set[int] = set()

    def seal(self, batch: list[_Draft]) -> None:
        calls = {draft.item.session: draft.item for draft in batch if isinstance(draft.item, Call)}
        for session, call in calls.items():
            decisions = Decisions(self._home, session, roughly=call.is_approximate)
            self._decisions.setdefault(session, decisions).catch_up()
        # Looking for an item and sealing it are one transaction, so two at once seal it once.
        with self._home.writer.entry() as entry:
            for draft in batch:
                seq = self._seq_of(entry, draft.item.session, draft.item.key)
                if seq is None:
                    self._seal_new(entry, draft)
                elif seq not in self._met:
                    self._meet_again(entry, draft, seq)

    def _seal_new(self, entry: Entry, draft: _Draft) -> None:
        item, detail = draft.item, draft.detail
        prompt = self._seq_of(entry, item.session, item.prompt) if item.prompt else None
        data = replace(draft.data, prompt=prompt)
        if isinstance(item, Call):
            verdict = self._decisions[item.session].account_for(item, detail["input"])
            data = replace(data, **verdict._asdict())
            detail["summary"] = f"{verdict.gate}: {detail['summary']}"
        seq = entry.seal(data, detail, Labels(detail["session"], detail.get("tool")))
        entry.store.remember(_SEALED, self._memo(item.session, item.key), seq)
        self._result.sealed += 1
        self._count(seq, data.members(), detail)

    def _meet_again(self, entry: Entry, draft: _Draft, seq: int) -> None:
        if (record := entry.store.record(seq)) is None:
            return
        data, detail = record.read_body().data, record.read_detail()
        if isinstance(draft.item, Call) and "gate" in data:
            verdict = Verdict(data["gate"], data.get("decided"), data.get("reported"))
            decisions = self._decisions[draft.item.session]
            decisions.already_accounted(draft.item, draft.detail["input"], verdict)
        if detail and any(detail.get(name) != draft.detail.get(name) for name in _NEVER_REVISED):
            self._result.findings.append(Finding("rewritten", seq, draft.detail["summary"]))
        self._count(seq, data, detail)

    def _count(self, seq: int, data: dict[str, Any], detail: dict[str, Any]) -> None:
        result, gate = self._result, data.get("gate")
        self._met.add(seq)
        result.items[data["item"]] += 1
        result.tokens.update(data.get("tokens"))
        result.calls.update([gate] if gate else [])
        if gate in ("ungated", "changed"):
            summary = detail.get("summary", "(detail erased)").removeprefix(f"{gate}: ")
            call_id = detail.get("call_id", "")
            result.findings.append(Finding(gate, seq, summary, call_id, data.get("decided")))

    def _seq_of(self, entry: Entry, session: str, key: str) -> int | None:
        return entry.store.recall(_SEALED, self._memo(session, key), entry.now)

    def _memo(self, session: str, key: str) -> str:
        """It holds nothing of the conversation, so it outlives an erasure, which then lasts."""
        return sha256(f"{self._result.host}\0{session}\0{key}")[:32]


def _batches(host: str, items: Iterator[Item]) -> Iterator[list[_Draft]]:
    batch, size = [], 0
    for item in items:
        batch.append(draft := _draft(host, item))
        size += len(str(draft.detail))
        if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _draft(host: str, item: Item) -> _Draft:
    """Masking is the slow part, so it is done before the lock is taken."""
    detail: dict[str, Any] = {"session": mask(item.session), "time": mask(item.time)}
    data = TranscriptItem(host=host, after_the_fact=True, item="call")
    if item.model or isinstance(item, Usage):
        detail["model"] = excerpt(item.model, 200)
    if isinstance(item, Text):
        data = replace(data, item=item.kind)
        detail["text"] = excerpt(item.text, LONGEST_KEPT)
        if len(item.text) > LONGEST_KEPT:
            detail["whole"] = digest(item.text)
        summary = f"{item.kind}: {detail['text']}"
        item = replace(item, text="")
    elif isinstance(item, Usage):
        data = replace(data, item="usage", tokens=item.tokens)
        summary = f"usage: {item.tokens['input']:,} tokens in, {item.tokens['output']:,} out"
    elif isinstance(item, Call):
        detail |= {"tool": excerpt(item.tool, 200), "call_id": mask(item.call_id)}
        detail |= {"input": describe_input(item.input), "failed": item.failed}
        if item.output is not None:
            detail["output"] = digest(item.output)
        summary = f"{detail['tool']} {summarise_input(detail['input'])}"
        item = replace(item, input={}, output=None)  # or a batch would hold whole files
    detail["summary"] = shorten(" ".join(summary[: 4 * _SUMMARY_WIDTH].split()), _SUMMARY_WIDTH)
    return _Draft(item, data, detail)
