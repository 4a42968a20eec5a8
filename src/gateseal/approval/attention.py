"""Signs that a person read a proposal: a word copied from it, and the time that reading takes."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gateseal.approval.proposal import Proposal
from gateseal.clock import SECOND
from gateseal.errors import ApprovalError
from gateseal.patterns import lazy_pattern

_LONGEST_FLOOR = 10 * SECOND
_LAST_POSITION = 12
_SHORT_WORD = lazy_pattern(r"[A-Za-z0-9_./:=@~+-]{2,20}")
_INPUT_FIELD = lazy_pattern(r"input\.[A-Za-z0-9_-]+( \(JSON\))?")
_ABOUT = ("tool", "effect", "rule")

Lapse = Literal["attention", "floor", "budget"]


class Inattentive(ApprovalError):
    """An approval that failed one of the checks against rubber-stamping."""

    def __init__(self, lapse: Lapse, message: str) -> None:
        super().__init__(message)
        self.lapse = lapse


class Challenge(Struct, frozen=True):
    field: str
    position: int
    word: str

    @property
    def question(self) -> str:
        return f'Type word {self.position} of "{self.field}":'

    def check(self, typed: str) -> None:
        if typed.strip() != self.word:
            raise Inattentive(
                "attention", "That is not the word, so nothing was approved. Read it and try again."
            )


class Attention(Struct, frozen=True, forbid_unknown_fields=True):
    """The figures that go into a grant."""

    elapsed_ms: int
    floor_ms: int
    word: int


def challenge_for(proposal: Proposal) -> Challenge:
    """A word of the action itself. The hash covers a nonce, so the agent cannot foresee which."""
    inputs = [line for line in proposal.lines if _INPUT_FIELD.fullmatch(line[0])]
    # Only a short word is asked for, since nobody types out a long path. Failing one in the input,
    # it comes from a line about the action that stands only once, and at last from the format.
    names = Counter(name for name, _ in proposal.lines)
    about = [line for line in proposal.lines if line[0] in _ABOUT and names[line[0]] == 1]
    candidates = list(_words(inputs)) or list(_words(about)) or list(_words(proposal.lines[:1]))
    return candidates[int(proposal.hash, 16) % len(candidates)]


def reading_floor(proposal: Proposal) -> int:
    """Two seconds, and two more for each kilobyte."""
    return min(2 * SECOND + 2 * SECOND * len(proposal.text.encode()) // 1024, _LONGEST_FLOOR)


def check_reading_time(proposal: Proposal, elapsed_ms: int) -> None:
    floor = reading_floor(proposal)
    if elapsed_ms < floor:
        raise Inattentive(
            "floor",
            f"That was too fast: reading this proposal takes at least {floor / SECOND:.1f} s, and "
            f"{elapsed_ms / SECOND:.1f} s had passed. Nothing was approved. Read it and try again.",
        )


def attest(proposal: Proposal, typed: str, elapsed_ms: int) -> Attention:
    """The only route to the figures that a grant needs."""
    challenge = challenge_for(proposal)
    challenge.check(typed)
    check_reading_time(proposal, elapsed_ms)
    return Attention(elapsed_ms, reading_floor(proposal), challenge.position)


def _words(lines: list[tuple[str, str]]) -> Iterator[Challenge]:
    for name, value in lines:
        for position, word in enumerate(value.split(" ", _LAST_POSITION)[:_LAST_POSITION], 1):
            if not word:
                break  # after a double space, people would count differently
            if _SHORT_WORD.fullmatch(word):
                yield Challenge(name, position, word)
