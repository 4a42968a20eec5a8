"""The ledger as an agent-capsule bundle: one chain with a capsule for each record, and its seal.

The bundle is signed with the record key. A capsule's signature covers 64 hex digits and nothing
else, so it can never pass for a record's, which covers a prefix too.
"""

import json
import shlex
import uuid
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from gateseal import clock, strictjson
from gateseal.errors import InputError
from gateseal.evidence.formats.capsule_bundle import INDEX_FILE, META_FILE
from gateseal.evidence.formats.capsules import capsule_hash
from gateseal.evidence.verify.ledgers import current_record_key, follow_verified
from gateseal.files import MB, replacing, write_atomically
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.ledger.records import Body, Record
from gateseal.ledger.views import headline
from gateseal.text import count_of, shorten

_TOOL = "gateseal"
_LONGEST_DETAIL = 1 * MB
"""A longer one is withheld. Escaped twice more, it could pass what readers take for a capsule."""

_STOPPED = ("ask", "deny", "rejected", "lapsed", "refused", "not run")
_WENT_WRONG = ("failed", "abandoned", "unknown", "ungated", "changed")
_FOLLOWS = ("prompt", "decided", "held")
_LONGEST_REPEATED = 2000
"""Of a prompt, in the capsules that follow it. Its own has it whole."""
_MOST_THREADS = 20_000


class _Chain:
    """Streams one chain's file. Its summary comes last, once it is known."""

    def __init__(self, file: BinaryIO, key: SigningKey, domain: str, session: str) -> None:
        self._file, self._key, self._domain, self._session = file, key, domain, session
        self._now = clock.format_time(clock.now())
        self.length = 0
        self.head: str | None = None
        self._genesis: str | None = None
        file.write(b'{"capsules": [')

    def append(self, sections: dict[str, Any]) -> None:
        canonical = strictjson.dumps(self._blank() | sections)
        self.head = capsule_hash(canonical)
        self._genesis = self._genesis or self.head
        entry = {
            "hash": self.head,
            "signature": self._key.sign(self.head.encode()).hex(),
            "signature_pq": "",
            "signed_at": self._now,
            "signed_by": _fingerprint(self._key),
            "canonical": canonical,
        }
        self._file.write((b",\n" if self.length else b"\n") + json.dumps(entry).encode())
        self.length += 1

    def close(self, id: str, title: str) -> dict[str, Any]:
        summary = {
            "id": id,
            "tool": self._domain,
            "title": title,
            "length": self.length,
            "head_hash": self.head,
            "genesis_hash": self._genesis,
            "all_hashes_ok": True,
            "signed_by": [_fingerprint(self._key)],
            "started_at": self._now,
            "ended_at": self._now,
        }
        self._file.write(b"\n], " + json.dumps(summary).encode().removeprefix(b"{") + b"\n")
        return summary

    def _blank(self) -> dict[str, Any]:
        name = f"{_TOOL}/{self._domain}/{self._session}/{self.length}"
        return {
            "id": str(uuid.uuid5(uuid.NAMESPACE_URL, name)),
            "type": "system",
            "domain": self._domain,
            "parent_id": None,
            "sequence": self.length,
            "previous_hash": self.head,
            "spec_version": "1.0",
            "trigger": {"type": "user_request", "source": self._session, "request": ""},
            "context": {"agent_id": _TOOL, "session_id": self._session, "environment": {}},
            "reasoning": {"analysis": "", "reasoning": "", "model": ""},
            "authority": {"type": "autonomous", "policy_reference": ""},
            "execution": {"tool_calls": [], "duration_ms": 0, "resources_used": {}},
        }


def write_bundle(home: Home, records: Iterable[Record], folder: Path) -> list[str]:
    """Write the bundle, and return what to tell the user. `records` is the whole ledger."""
    id, key = f"{_TOOL}-{home.ledger}", current_record_key(home)
    _make_room(folder, {INDEX_FILE, META_FILE, f"{id}.json"})
    with replacing(folder / f"{id}.json") as file:
        chain = _Chain(file, key, _TOOL, home.ledger)
        sections = _Translator().sections
        follow_verified(home, records, lambda record: chain.append(sections(record)), local=False)
        summary = chain.close(id, f"Gateseal ledger {home.ledger}")
    with replacing(folder / META_FILE) as file:
        meta = _Chain(file, key, "meta", home.ledger)
        meta.append(_seal(chain, home.ledger))
        # agent-capsule gives this file no id, though its own published verifier needs one.
        meta.close("meta", "Meta-chain")
    index = {
        "generated_at": clock.format_time(clock.now()),
        "public_key": key.public.hex,
        "fingerprint": _fingerprint(key),
        "keys": {_fingerprint(key): key.public.hex},
        "chain_count": 1,
        "capsule_count": chain.length,
        "meta": {"length": meta.length, "head_hash": meta.head, "all_hashes_ok": True},
        "chains": [summary],
    }
    write_atomically(folder / INDEX_FILE, json.dumps(index, indent=2).encode() + b"\n")
    return [
        f"Wrote {count_of(chain.length, 'capsule')} to {folder}.",
        f"Their public key is `public_key` in {INDEX_FILE}. Hand it over by another way too.",
        "To check them anywhere:",
        f"  gateseal verify {shlex.quote(str(folder))} --key {key.public.did}",
    ]


def _make_room(folder: Path, ours: set[str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"A bundle is a folder, but {folder} is a file. Choose another --out.")
    present = {file.name for file in folder.glob("*.json")}
    # Verifiers take every JSON file in the folder for a chain.
    if present and present != ours:
        raise InputError(f"{folder} holds other JSON files. Give --out a new or empty folder.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


class _Thread(NamedTuple):
    """What a capsule repeats from the records before it."""

    session: str
    request: str = ""
    model: str = ""


class _Translator:
    """From records, in order, to the sections of their capsules."""

    def __init__(self) -> None:
        self._threads: OrderedDict[int, _Thread] = OrderedDict()
        """By the `seq` of a prompt or a decision."""

    def sections(self, record: Record) -> dict[str, Any]:
        if record.detail is not None and len(record.detail) > _LONGEST_DETAIL:
            record = record.without_detail()
        body, detail = record.read_body(), record.read_detail()
        word, line = headline(record)
        action = detail.get("action") or detail.get("executed") or {}
        if body.data.get("item") == "call":
            action, word = detail, body.data["gate"]
        good = word not in (*_STOPPED, *_WENT_WRONG) and not detail.get("failed")
        thread = self._follow(body, action or detail)
        calls = [_tool_call(action, word, good)] if "tool" in action else []
        text = {body.data.get("item"): detail.get("text", "")}
        sections: dict[str, Any] = {
            "type": "tool" if calls else "chat" if "text" in detail else "system",
            "trigger": {
                "type": "user_request",
                "source": thread.session,
                "request": text.get("prompt", thread.request),
            },
            "context": {
                "agent_id": action.get("principal") or body.data.get("host", _TOOL),
                "session_id": thread.session,
                "environment": {
                    "timestamp": detail.get("time") or body.time,
                    "cwd": action.get("cwd"),
                    "model": thread.model,
                    "record": record,
                },
            },
            "reasoning": {
                "analysis": text.get("reply", ""),
                "reasoning": text.get("reasoning", ""),
                "model": thread.model,
            },
            "execution": {
                "tool_calls": calls,
                "duration_ms": 0,
                "resources_used": {
                    f"{name}_tokens": count for name, count in body.data.get("tokens", {}).items()
                },
            },
            "outcome": {
                "status": "success" if good else "failure",
                "summary": detail.get("summary") or f"{word}: {line}",
                "side_effects": [],
            },
        }
        if body.kind in ("decided", "approved"):
            by_a_person = body.kind == "approved" or "approved" in body.data
            sections["authority"] = {
                "type": "human_approved" if by_a_person else "policy",
                "policy_reference": ", ".join(body.data.get("rules", ())),
            }
        return sections

    def _follow(self, body: Body, told: dict[str, Any]) -> _Thread:
        origin = next((body.data[name] for name in _FOLLOWS if name in body.data), body.seq)
        earlier = self._threads.get(origin, _Thread(body.ledger))
        is_prompt = body.data.get("item") == "prompt"
        thread = _Thread(
            told.get("session") or earlier.session,
            shorten(told.get("text", ""), _LONGEST_REPEATED) if is_prompt else earlier.request,
            told.get("model") or earlier.model,
        )
        if is_prompt or body.kind == "decided":
            self._threads[body.seq] = thread
        elif "prompt" in body.data:  # Older records name the model only with token use.
            self._threads[origin] = thread
        if len(self._threads) > _MOST_THREADS:
            self._threads.popitem(last=False)
        return thread


def _tool_call(action: dict[str, Any], word: str, good: bool) -> dict[str, Any]:
    # All as text, so that no number or nesting of an agent's choosing can trip a verifier's parser.
    arguments = {
        name: value if isinstance(value, str) else strictjson.dumps(value)
        for name, value in action["input"].items()
    }
    return {
        "tool": action["tool"],
        "arguments": arguments,
        "result": word,
        "success": good,
        "duration_ms": 0,
        "error": None,
    }


def _seal(chain: _Chain, ledger: str) -> dict[str, Any]:
    seal = {
        "kind": "conversation_seal",
        "tool": _TOOL,
        "session_id": ledger,
        "head_hash": chain.head,
        "capsule_count": chain.length,
    }
    summary = f"{_TOOL}/{ledger}: {count_of(chain.length, 'capsule')}"
    return {
        "outcome": {"status": "success", "summary": summary, "side_effects": [], "result": seal}
    }


def _fingerprint(key: SigningKey) -> str:
    return key.public.hex[:16]
