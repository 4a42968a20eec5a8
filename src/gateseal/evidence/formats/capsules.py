"""agent-capsule's chains and its meta-chain, wherever they are stored.

Only a capsule's canonical text is signed. Positions and links are taken from there, and all that
is stored around it is a claim, to be compared.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct

from gateseal.errors import VerificationError
from gateseal.evidence.requirements import Requirements
from gateseal.files import MB
from gateseal.keys.signing import CAPSULE_KEY
from gateseal.ledger.chain import Link, Verification, walk
from gateseal.strictjson import Digest, HexSignature, parse_json, read_as
from gateseal.text import count_of, shorten

LONGEST_CAPSULE = 16 * MB

_MOST_PROBLEMS = 100


class Capsule(Struct, frozen=True):
    canonical: str
    hash: Digest
    signature: HexSignature
    copies: dict[str, Any] = {}
    """Members of the canonical text that are stored beside it as well."""


class Seal(Struct, frozen=True):
    """What the meta-chain says that a conversation had come to."""

    tool: str
    session_id: str
    head_hash: Digest
    capsule_count: Annotated[int, Meta(ge=1)]
    db: str | None = None


class CapsuleVerification(Verification, kw_only=True):
    chains: int = 0
    meta_records: int = 0


class _Signed(Struct, frozen=True):
    sequence: int
    previous_hash: str | None


def capsule_hash(canonical: str) -> str:
    return hashlib.sha3_256(canonical.encode()).hexdigest()


class Collection:
    """Chains under one key. Walk the meta-chain first, then each chain, then `conclude`."""

    def __init__(self, format: str, required: Requirements) -> None:
        self._key = required.require_key(
            "An agent-capsule chain", f"{CAPSULE_KEY} `gateseal export` prints the key of its own."
        )
        self._required = required
        self.result = CapsuleVerification(format=format, key=self._key.did, quick=required.quick)
        self._seals: dict[str, Seal] = {}
        self._found: set[str] = set()
        self._unsealed = 0
        self._meta_head: str | None = None

    def walk_meta(self, capsules: Iterable[Capsule]) -> None:
        seals: dict[str, Seal] = {}

        def collect(_: Link, content: dict[str, Any]) -> None:
            if _member(content, "outcome", "result", "kind") == "conversation_seal":
                seal = read_as(content["outcome"]["result"], Seal, "a conversation's seal")
                seals[f"{seal.tool}-{seal.session_id}"] = seal

        walked = self._walk("the meta-chain", capsules, collect)
        self.result.meta_records = walked.records
        if walked.ok:
            self._seals, self._meta_head = seals, walked.head

    def walk_chain(self, name: str, capsules: Iterable[Capsule]) -> None:
        # Also by the name that is signed, so that renaming a file does not free it of its seal.
        names, reached = {name}, {}

        def follow(link: Link, content: dict[str, Any]) -> None:
            if link.seq == 0:
                names.add(f"{content.get('domain')}-{_member(content, 'context', 'session_id')}")
            for each in names & self._seals.keys():
                if link.seq + 1 == self._seals[each].capsule_count:
                    reached[each] = link.hash

        walked = self._walk(name, capsules, follow)
        sealed = {each: self._seals[each] for each in names if each in self._seals}
        self._found.update(sealed)
        self.result.chains += 1
        self.result.records += walked.records
        self.result.head = walked.head
        if walked.ok:
            for each, seal in sealed.items():
                self._compare(name, seal, reached.get(each), walked.records)
            covered = max((seal.capsule_count for seal in sealed.values()), default=0)
            self._unsealed += max(0, walked.records - covered)

    def fail(self, name: str, seq: int | None, reason: str) -> None:
        if len(self.result.problems) < _MOST_PROBLEMS:
            self.result.fail(seq, f"{shorten(name, 100)}: {reason}")

    def conclude(self, belongs_here: Callable[[Seal], bool], *, whole: bool) -> Verification:
        """With `whole`, the head is that of the meta-chain, which stands for all the rest."""
        result, expected = self.result, self._required.expected_head
        for name, seal in self._seals.items():
            if name not in self._found and belongs_here(seal):
                reason = "the meta-chain seals it, but it is not here. If it was left out on "
                self.fail(name, None, reason + "purpose, verify the other chains one by one")
        if not result.chains and not result.problems:
            result.fail(None, "it holds no chain, which proves nothing")
        if result.chains != 1 or (whole and self._meta_head):
            result.head = self._meta_head
        if not result.problems and expected not in (None, result.head):
            found = f"its head is {result.head}" if result.head else "it has no single head"
            result.fail(None, f"{found}, not the one expected")
        result.ok = not result.problems
        self._explain()
        return result

    def _explain(self) -> None:
        result = self.result
        meta = "a" if self._meta_head else "no"
        result.notes.append(f"{count_of(result.chains, 'chain')}, with {meta} meta-chain")
        if self._meta_head and self._unsealed:
            unsealed = count_of(self._unsealed, "capsule")
            result.notes.append(f"Not sealed in the meta-chain yet: {unsealed}")
        if result.head:
            result.not_proved += self._required.open_ends()
        else:
            result.not_proved.append("that no chain was cut short or removed.")

    def _compare(self, name: str, seal: Seal, reached: str | None, length: int) -> None:
        """A chain may have grown since it was sealed."""
        if reached is None:
            sealed = count_of(seal.capsule_count, "capsule")
            self.fail(name, length, f"it was cut short: the meta-chain seals {sealed}")
        elif reached != seal.head_hash:
            self.fail(name, seal.capsule_count - 1, "it is not the one that the meta-chain seals")

    def _walk(
        self, name: str, capsules: Iterable[Capsule], see: Callable[[Link, dict[str, Any]], None]
    ) -> Verification:
        def links() -> Iterator[Link]:
            for capsule in capsules:
                link, content = self._open(capsule)
                see(link, content)
                yield link

        walked = walk(links(), Verification(format=self.result.format, quick=self.result.quick))
        for problem in walked.problems:
            self.fail(name, problem.seq, problem.reason)
        return walked

    def _open(self, capsule: Capsule) -> tuple[Link, dict[str, Any]]:
        if capsule_hash(capsule.canonical) != capsule.hash:
            raise VerificationError("its content does not match its hash")
        content = parse_json(capsule.canonical)
        signed = read_as(content, _Signed, "a capsule")
        for member, copy in capsule.copies.items():
            if content.get(member) != copy:
                raise VerificationError(f"its stored `{member}` is not the one that was signed")
        signature = (self._key, capsule.hash.encode(), bytes.fromhex(capsule.signature))
        return Link(signed.sequence, capsule.hash, signed.previous_hash, signature), content


def _member(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value
