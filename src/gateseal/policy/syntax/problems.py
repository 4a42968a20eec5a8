"""What is wrong with a policy, as data that a terminal or an editor can show in place."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from gateseal.errors import PolicyError
from gateseal.policy.model import Place
from gateseal.text import shorten, visible

_MAX_SHOWN = 20


class Problem(Struct, frozen=True, kw_only=True):
    file: str
    line: int | None = None
    column: int | None = None
    place: str = ""
    """As in `rules.deploy.when[0].tool`."""
    cause: str
    suggestion: str = ""
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        where = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        parts = (where, "warning" * (self.severity == "warning"), self.place, self.cause)
        return visible(f"{': '.join(filter(None, parts))}. {self.suggestion}".rstrip())


class InvalidPolicy(PolicyError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(tuple(problems))
        self.problems = tuple(problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:_MAX_SHOWN]]
        if len(self.problems) > _MAX_SHOWN:
            lines.append(f"... and {len(self.problems) - _MAX_SHOWN} more.")
        return "\n".join(lines)


def in_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Each once, as a reader would meet them."""
    distinct = dict.fromkeys(problems)
    return tuple(sorted(distinct, key=lambda each: (each.file, each.line or 0, each.column or 0)))


def spell_place(place: Place) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{shorten(step, 70)}" for step in place)
    return "".join(steps).removeprefix(".")


def quoted(value: object) -> str:
    return f'"{shorten(str(value), 60)}"'


def nearest(name: object, valid: Iterable[str]) -> str:
    """A suggestion for a name that is not one of the valid ones."""
    import difflib

    by_folded = {each.lower(): each for each in valid}
    if close := difflib.get_close_matches(str(name)[:100].lower(), by_folded, n=1, cutoff=0.5):
        return f'Did you mean "{by_folded[close[0]]}"?'
    return f"Use one of: {shorten(', '.join(by_folded.values()), 400)}."
