"""What a record's detail keeps of an action: secrets masked, and contents as hash and size."""

import re
import shlex
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from gateseal import strictjson
from gateseal.action import Action
from gateseal.approval.proposal import Proposal
from gateseal.files import KB
from gateseal.ledger.masking import MASK, mask, mask_value, masked_spans
from gateseal.ledger.records import Labels
from gateseal.ledger.shell_words import unquoted
from gateseal.ledger.shown import LONGEST_LINE, MAY_GO_UNSHOWN
from gateseal.secret_shapes import secrets_in
from gateseal.text import sha256, shorten

if TYPE_CHECKING:  # reading a ledger should not load the policy engine
    from gateseal.effects.model import Effect
    from gateseal.policy.ruling import Ruling

LONGEST_KEPT = 256 * KB
"""A longer string is kept as hash and size, whatever it is; so is an input four times this."""
MOST_EFFECTS = 100
"""A detail keeps this many of a ruling's effects, and as many of its reasons."""

_CONTENT_MEMBERS = frozenset(
    {"content", "contents", "file_text", "new_source", "edits", "patch", "diff"}
    | {"old_string", "new_string", "old_str", "new_str", "oldText", "newText"}
)
_TELLING_MEMBERS = ("command", "file_path", "url", "uri", "pattern", "request", "path")
_PATCH_START = "*** Begin Patch"
_MOST_KEPT = 4 * LONGEST_KEPT
_DEEPEST_KEPT = 32
_SHORTEST_SCRUBBED = 6
_LONGEST_SECRET = 8 * KB
_MOST_OTHER_LINES = 500
_MOST_ARGUMENTS = 50
_LONGEST_EXCERPT = 500


def digest(content: str | bytes) -> dict[str, Any]:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return {"sha256": sha256(data), "bytes": len(data)}


def excerpt(text: str, width: int = LONGEST_LINE, *, by_words: bool = True) -> str:
    """The masked start of a message. Masking comes first, or a cut could split a secret's shape."""
    start = shorten(mask(text[: width + _LONGEST_SECRET], by_words=by_words), width)
    return start.encode(errors="backslashreplace").decode()


def labels_of(action: Action) -> Labels:
    return Labels(mask(action.session) or None, excerpt(action.tool, 200) or None)


def describe_input(members: Mapping[str, Any]) -> dict[str, Any]:
    described: dict[str, Any] = mask_value(_without_contents(members))
    return described


def summarise_input(described: Mapping[str, Any]) -> str:
    """The most telling part of an input that has been through `describe_input`, for lists."""
    for member in _TELLING_MEMBERS:
        if isinstance(value := described.get(member), str):
            return shorten(value, _LONGEST_EXCERPT)
    return shorten(strictjson.dumps(described), _LONGEST_EXCERPT)


def describe_decision(action: Action, ruling: "Ruling") -> dict[str, Any]:
    plain = _abridged(action)
    masked = mask_value(plain)
    scrub = None if masked["input"] == plain["input"] else _scrubber(plain["input"])
    # Or passing a program's name as some option's password would hide that it ran.
    scrub_program = _scrubber(plain["input"], by_words=False) if scrub else excerpt
    effects = {
        effect: _describe_effect(effect, scrub, scrub_program)
        for effect in (
            *ruling.effects[:MOST_EFFECTS],
            *(reason.effect for reason in ruling.reasons[:MOST_EFFECTS]),
        )
    }
    reasons = [
        msgspec.structs.replace(
            reason, effect=effects[reason.effect], message=(scrub or mask)(reason.message)
        )
        for reason in ruling.reasons[:MOST_EFFECTS]
    ]
    return {"action": masked, "effects": list(effects.values()), "reasons": reasons}


def mask_proposal(proposal: Proposal, *, by_words: bool = True) -> str:
    """The form of a proposal that enters the ledger.

    It follows from the text alone, so an approver's own program can compute it and sign its hash.
    """
    kept = _without_contents(proposal.input)
    scrub = _scrubber(kept, by_words)

    def masked(name: str, value: str) -> str:
        return scrub(value) if name == "effect" else excerpt(value, by_words=by_words)

    return proposal.rewritten(mask_value(kept, by_words=by_words), masked, _MOST_OTHER_LINES)


def was_masked_by_shapes(proposal: Proposal, masked_hash: str) -> bool:
    """Whether an older Gateseal held this, and masked it otherwise than this one would."""
    if sha256(mask_proposal(proposal)) == masked_hash:
        return False
    return sha256(mask_proposal(proposal, by_words=False)) == masked_hash


def masked_alike(action: Action, masked: dict[str, Any], held: Mapping[str, Any]) -> dict[str, Any]:
    """A detail's action, masked as it was when it was held, since a verifier compares the two.

    They differ only if it was held before words were masked, and then nothing new is shown.
    """
    alike = dict(masked)
    for name, plain in (("tool", action.tool), ("cwd", action.cwd)):
        if held.get(name) == mask(plain, by_words=False):
            alike[name] = held[name]
    before = held.get("input", {})
    if any(before.get(name) != masked["input"][name] for name in masked["input"]):
        older = mask_value(_without_contents(action.input), by_words=False)
        unshown = {name: masked["input"][name] for name in MAY_GO_UNSHOWN.intersection(older)}
        if all(before.get(name) == older[name] for name in older.keys() - unshown):
            alike["input"] = older | unshown
    return alike


def _abridged(action: Action) -> dict[str, Any]:
    """The members that were given, each within its limit."""
    members = {name: value for name, value in msgspec.structs.asdict(action).items() if value}
    members["input"] = _without_contents(action.input)
    if action.evidence:
        members["evidence"] = [
            {name: excerpt(text) for name, text in msgspec.structs.asdict(each).items()}
            for each in action.evidence[:MOST_EFFECTS]
        ]
    if action.paths:
        members["paths"] = [excerpt(path) for path in action.paths[:MOST_EFFECTS]]
    if action.rationale:
        members["rationale"] = excerpt(action.rationale)
    return members


def _without_contents(members: Mapping[str, Any]) -> dict[str, Any]:
    """A held action's detail and its masked proposal both come from this, and have to agree.

    Only the detail has the members that may go unshown, so nothing else may depend on those.
    """
    kept: dict[str, Any] = {}
    for member, value in sorted(members.items()):
        if isinstance(value, str) and value.startswith(_PATCH_START):
            # A patch names its files on lines of its own, which are worth keeping.
            headings = "\n".join(line for line in value.split("\n") if line.startswith("*** "))
            kept[member] = shorten(headings, LONGEST_KEPT)
            kept[f"{member} (whole)"] = digest(value)
        else:
            # What may go unshown is left out of the total below, so it may not nest at all.
            kept[member] = _reduced(member, value, 0 if member in MAY_GO_UNSHOWN else _DEEPEST_KEPT)
    unshown = {name: kept.pop(name) for name in MAY_GO_UNSHOWN.intersection(kept)}
    # A proposal repeats a member's name on each line of its text.
    repeated = sum(len(name) * v.count("\n") for name, v in kept.items() if isinstance(v, str))
    if len(whole := strictjson.dumps(kept)) + repeated > _MOST_KEPT:
        kept = {"(whole)": digest(whole)}
    return kept | unshown


def _reduced(name: str, value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return digest(value) if name in _CONTENT_MEMBERS or len(value) > LONGEST_KEPT else value
    if not isinstance(value, dict | list | tuple):
        return value
    if name in _CONTENT_MEMBERS or not depth:
        return digest(strictjson.dumps(value))
    if isinstance(value, dict):
        return {key: _reduced(key, member, depth - 1) for key, member in value.items()}
    return [_reduced("", member, depth - 1) for member in value]


def _scrubber(members: Mapping[str, Any], by_words: bool = True) -> Callable[[str], str]:
    """For text that was worked out from an input. There a secret may have lost its shape."""
    texts = [value for value in members.values() if isinstance(value, str)]
    if by_words:
        texts += (shlex.join(value) for value in members.values() if _is_argv(value))
    found = {text[start:end] for text in texts for start, end in masked_spans(text, by_words)}
    # A short secret that has a shape is left to that shape.
    shapeless = found.difference(*map(secrets_in, texts)) if by_words else set()
    if by_words:
        found |= set(filter(None, map(unquoted, found)))
    secrets = sorted(found, key=lambda each: (-len(each), each))[:MOST_EFFECTS]

    def scrub(text: str) -> str:
        text = text[: LONGEST_LINE + _LONGEST_SECRET]
        for secret in secrets:
            if len(secret) >= _SHORTEST_SCRUBBED:
                text = text.replace(secret, MASK)
            elif secret in shapeless:
                # So short a text is the secret only where it is a whole argument or value.
                text = re.sub(rf"(?<=[\s'\"=:]){re.escape(secret)}(?![^\s'\"@`])", MASK, text)
        return excerpt(text, by_words=by_words)

    return scrub


def _is_argv(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(member, str) for member in value)


def _is_fit_to_keep(effect: "Effect") -> bool:
    """Whether it is short, and shows no secret even when its words are read together."""
    places = (effect.path, effect.real_path, effect.repository, *effect.push, *effect.followed)
    words = (effect.source, *places, effect.address, *effect.branches)
    words += (effect.note, *effect.arguments)
    whole = " ".join(filter(None, words))
    is_short = len(effect.source) <= _LONGEST_EXCERPT and len(whole) <= LONGEST_LINE
    is_short &= not effect.diff
    return is_short and len(effect.arguments) <= _MOST_ARGUMENTS and mask(whole) == whole


def _describe_effect(
    effect: "Effect", scrub: Callable[[str], str] | None, scrub_program: Callable[[str], str]
) -> "Effect":
    """`scrub` is None when the input has no secret."""
    if scrub is None and _is_fit_to_keep(effect):
        return effect
    scrub = scrub or excerpt
    return msgspec.structs.replace(
        effect,
        source=shorten(scrub(effect.source), _LONGEST_EXCERPT),
        path=effect.path and scrub(effect.path),
        real_path=effect.real_path and scrub(effect.real_path),
        program=effect.program and scrub_program(effect.program),
        script=effect.script and scrub(effect.script),
        followed=tuple(map(scrub, effect.followed[:_MOST_ARGUMENTS])),
        root=effect.root and scrub(effect.root),
        diff=(),
        host=effect.host and scrub(effect.host),
        repository=effect.repository and scrub(effect.repository),
        push=tuple(map(scrub, effect.push[:_MOST_ARGUMENTS])),
        address=effect.address and scrub(effect.address),
        branches=tuple(map(scrub, effect.branches[:_MOST_ARGUMENTS])),
        note=scrub(effect.note),
        arguments=(None,) if effect.arguments else (),
    )
