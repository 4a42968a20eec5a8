"""The exact text that a person is shown, and signs for.

Every line is `name: value`. Names are ours and values are escaped, so nothing that an agent
writes can start a line of its own, move the cursor or reorder what is on the screen.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gateseal import strictjson
from gateseal.action import Action
from gateseal.files import MB, describe_size
from gateseal.patterns import lazy_pattern
from gateseal.text import sha256, visible

if TYPE_CHECKING:  # the verifier reads proposals, and should not load the policy engine for that
    from gateseal.policy.ruling import Ruling

FORMAT = "gateseal.proposal/1"
TICKET_LENGTH = 8

LARGEST_SHOWN = 16 * MB
MOST_LINES = 500_000
MOST_VALUES = 50_000

Line = tuple[str, str]

_PROSE = "agent's own words, unchecked"
_BY_HAND = "if you run it"
_BY_HAND_NOTE = "With `approve --run` it runs as you, outside any sandbox."
_UNDO = "undo"
_UNDO_NOTE = "A copy is kept first, so `gateseal undo` can bring back what git discards here."
_SANDBOX_NOTE = "Approving does not widen this run's sandbox: what it hides or locks stays so."
# These may differ between two tries at the same thing. Every other line has to be equal.
_INCIDENTAL_NAMES = frozenset(
    {"nonce", "session", "subagent", "project", "policy", "push", "push commit", _BY_HAND, _PROSE}
    | {_UNDO}
)
_LONGEST_GAP = " " * 24
_ODD_IN_A_NAME = lazy_pattern(r"[^A-Za-z0-9_-]")
_ESCAPED_IN_A_NAME = lazy_pattern(r"\\u\{(\w+)\}")
_INPUT_NAME = lazy_pattern(r"input\.(?P<member>[^ \[]*)(?P<json> \(JSON\))?")


class Proposal:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def hash(self) -> str:
        return sha256(self.text)

    @property
    def ticket(self) -> str:
        return self.hash[:TICKET_LENGTH]

    @cached_property
    def lines(self) -> list[Line]:
        parts = (line.partition(": ") for line in self.text.removesuffix("\n").split("\n"))
        return [(name, value) for name, _, value in parts]

    @cached_property
    def identity(self) -> str:
        """Equal for two proposals of the same action, which one ticket serves."""
        return sha256(_join([line for line in self.lines if line[0] not in _INCIDENTAL_NAMES]))

    def stands_for(self, fresh: "Proposal") -> bool:
        """Whether a grant for this is good for the action as it would be proposed now.

        A push has to send the commits that were shown, if any were. And a copy that was promised
        has to be kept.
        """
        if (_UNDO, _UNDO_NOTE) in self.lines and (_UNDO, _UNDO_NOTE) not in fresh.lines:
            return False
        return self.identity == fresh.identity and self._pushes in ([], fresh._pushes)

    @property
    def _pushes(self) -> list[Line]:
        return [line for line in self.lines if line[0] == "push"]

    @cached_property
    def input(self) -> dict[str, Any]:
        """The action's input, read back. That this can be done shows that nothing was left out."""
        members: dict[str, Any] = {}
        texts: dict[str, list[str]] = {}
        for name, value in self.lines:
            if match := _INPUT_NAME.match(name):
                member = _ESCAPED_IN_A_NAME.sub(lambda code: chr(int(code[1], 16)), match["member"])
                if match["json"]:
                    members[member] = strictjson.loads(value, "the proposal")
                else:
                    texts.setdefault(member, []).append(value)
        return members | {member: unescape("".join(lines)) for member, lines in texts.items()}

    def rewritten(
        self, input: Mapping[str, Any], other: Callable[[str, str], str], most: int
    ) -> str:
        """The text with another input, and with `other` applied to up to `most` other lines."""
        lines = []
        others = [line for line in self.lines if not _INPUT_NAME.match(line[0])]
        for name, value in others[:most]:
            lines.append((name, _escape(other(name, unescape(value)))))
            if name == "tool":
                lines += _input_lines(input)
        if len(others) > most:
            lines.append(("left out", f"{len(others) - most} lines"))
        return _join(lines)


def too_large_to_show(action: Action) -> str | None:
    """The limit that an action is past, if any. These bound the time that holding one takes."""
    encoded = strictjson.dumps(action)
    # A member's name is repeated on every line of its text.
    names = sum(
        len(_input_name(member)) * value.count("\n")
        for member, value in action.input.items()
        if isinstance(value, str)
    )
    if max(len(encoded.encode()), names) > LARGEST_SHOWN:
        return describe_size(LARGEST_SHOWN)
    if encoded.count("\\n") > MOST_LINES:
        return f"{MOST_LINES:,} lines"
    values = [*action.input.values(), *action.paths, *action.evidence]
    for value in values:  # which grows on the way
        if isinstance(value, dict | list | tuple):
            values += value.values() if isinstance(value, dict) else value
        if len(values) > MOST_VALUES:
            return f"{MOST_VALUES:,} values"
    return None


def render(
    action: Action,
    ruling: "Ruling",
    *,
    policy_hash: str,
    scripts: Mapping[str, str],
    nonce: str,
    sandboxed: bool = False,
    project: str | None = None,
    pushes: Iterable[Line] = (),
    can_be_run: bool = False,
) -> Proposal:
    """`scripts` gives the digest of each local script that the action runs, by its path."""
    lines = [("format", FORMAT), ("nonce", nonce)]
    # The agent's prose comes first, so that however long it is, the facts end up on the screen.
    # The agent cannot close a fence made from a nonce that it has never seen.
    if prose := action.prose:
        lines.append((_PROSE, f"<<{nonce[:8]} {_escape(prose)} {nonce[:8]}>>"))
    lines.append(("tool", _escape(action.tool)))
    lines += _input_lines(action.material_input)
    lines += [("cwd", _escape(action.cwd)), ("principal", _escape(action.principal or "(unnamed)"))]
    if action.session:
        lines.append(("session", _escape(action.session)))
    if action.subagent:
        lines.append(("subagent", _escape(action.subagent)))
    if project:
        lines.append(("project", _escape(project)))
    lines += _declared_lines(action)
    lines += dict.fromkeys(_reason_lines(ruling))
    lines += [("diff", _escape(line)) for effect in ruling.effects for line in effect.diff]
    for evidence in action.evidence:
        cited = f"{evidence.source}, {evidence.reference}, {evidence.digest}"
        lines.append(("evidence", _escape(cited)))
        if evidence.note:
            lines += _text_lines("evidence note", evidence.note)
    lines += [("script", f"{_escape(path)} {digest}") for path, digest in sorted(scripts.items())]
    lines += [(name, _escape(text)) for name, text in pushes]
    discards = [effect for effect in ruling.effects if "git.discard" in effect.risks]
    if discards and all(effect.kept for effect in discards):
        lines.append((_UNDO, _UNDO_NOTE))
    if can_be_run:
        lines.append((_BY_HAND, _BY_HAND_NOTE))
    if sandboxed:
        lines.append(("sandbox", _SANDBOX_NOTE))
    lines.append(("policy", policy_hash))
    return Proposal(_join(lines))


def _join(lines: list[Line]) -> str:
    return "".join(f"{name}: {value}\n" for name, value in lines)


def _input_lines(members: Mapping[str, Any]) -> Iterator[Line]:
    for member, value in sorted(members.items()):
        name = _input_name(member)
        if isinstance(value, str):
            yield from _text_lines(name, value)
        else:
            # Marked, so that the number 3 and the string "3" never look alike.
            yield f"{name} (JSON)", _unpadded(visible(strictjson.dumps(value)))


def _input_name(member: str) -> str:
    return "input." + _ODD_IN_A_NAME.sub(lambda odd: f"\\u{{{ord(odd[0]):x}}}", member)


def _text_lines(name: str, text: str) -> list[Line]:
    *whole, last = map(_escape, text.split("\n"))
    first, *rest = [f"{line}\\n" for line in whole] + ([last] if last or not whole else [])
    return [(name, first), *((f"{name}[{number}]", line) for number, line in enumerate(rest, 2))]


def _declared_lines(action: Action) -> Iterator[Line]:
    if action.cost_cents:
        yield "cost", f"{action.cost_cents} cents"
    for path in action.paths:
        yield "declared path", _escape(path)
    if action.network:
        yield "declared network", "yes"


def _reason_lines(ruling: "Ruling") -> Iterator[Line]:
    reasons = ruling.deciding_reasons
    for effect in (reason.effect for reason in reasons):
        yield "effect", _escape(effect.describe())
    for reason in reasons:
        yield "rule", _escape(f"{reason.rule}: {reason.message}")


def _escape(text: str) -> str:
    # Doubling comes first, or a typed backslash-n could pass for a line break.
    return _unpadded(visible(text.replace("\\", "\\\\")))


def _unpadded(text: str) -> str:
    """Enough spaces would wrap to a new row of the screen, where text could pose as a line."""
    return text.replace(_LONGEST_GAP + " ", _LONGEST_GAP + "\\u0020")


def unescape(value: str) -> str:
    text: str = json.loads('"' + value.replace('"', '\\"') + '"')
    return text
