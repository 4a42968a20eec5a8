"""What a policy says of an action."""

from typing import Literal

from msgspec import Struct

from gateseal.effects.model import Effect

Decision = Literal["allow", "ask", "deny"]

STRICTNESS: dict[Decision, int] = {"allow": 0, "ask": 1, "deny": 2}


class Reason(Struct, frozen=True, omit_defaults=True):
    """A rule, and the effect that it matched. The rule is `default` where none did."""

    rule: str
    decision: Decision
    effect: Effect
    message: str
    waiver: str | None = None
    """The id of the waiver for which this rule did not ask."""


class Quota(Struct, frozen=True):
    """A rule's `limit`, as it applies to one action."""

    rule: str
    effect: Effect
    counter: str
    """Actions with the same counter share the allowance."""
    count: int
    seconds: int | None
    """The length of the rolling window, or None if the allowance never comes back."""
    spelling: str
    """As the policy has it: `100/hour`."""


class Ruling(Struct, frozen=True):
    """A decision, with its reasons (strictest first) and every effect that was judged."""

    decision: Decision
    reasons: tuple[Reason, ...]
    effects: tuple[Effect, ...]
    quotas: tuple[Quota, ...] = ()
    """What releasing the action would charge."""

    @property
    def deciding_reasons(self) -> tuple[Reason, ...]:
        return tuple(reason for reason in self.reasons if reason.decision == self.decision)

    def tightened(self, reason: Reason) -> "Ruling":
        """This ruling with one more reason, which can make it stricter and never looser."""
        reasons = sorted((reason, *self.reasons), key=lambda each: -STRICTNESS[each.decision])
        decision = max(self.decision, reason.decision, key=STRICTNESS.__getitem__)
        return Ruling(decision, tuple(reasons), self.effects, self.quotas)
