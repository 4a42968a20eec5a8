"""A recorded decision, read back so that a policy can judge its action again."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from gateseal.action import Action
from gateseal.effects import Effect, Surroundings, effects_of
from gateseal.gate.judge import FAULT_RULE
from gateseal.ledger.details import MOST_EFFECTS
from gateseal.ledger.records import Body, Record
from gateseal.policy import Policy, Reason, Ruling, decide
from gateseal.policy.model import PROJECT_PREFIX

SurroundingsOf = Callable[[str | None], Surroundings]
"""The surroundings of a project."""


class Recorded(Struct, frozen=True):
    """The detail of a `decided` record."""

    action: Action
    effects: tuple[Effect, ...]
    reasons: tuple[Reason, ...]
    project: str | None = None


def open_decision(record: Record) -> tuple[Body, Recorded | None]:
    body = record.check_hashes()
    if FAULT_RULE in body.data.get("rules", ()):
        return body, None
    try:
        return body, msgspec.convert(record.read_detail(), Recorded)
    except msgspec.ValidationError:
        return body, None


def rule_again(
    policy: Policy, detail: Recorded, surroundings: Surroundings, own: Policy | None = None
) -> Ruling:
    effects = detail.effects
    # A record keeps only so many effects, and drops arguments that are long or hold a secret.
    if len(effects) >= MOST_EFFECTS or any(each.arguments == (None,) for each in effects):
        effects = effects_of(detail.action, surroundings)
    ruling = decide(policy, detail.action, effects, surroundings, own)
    for reason in detail.reasons:
        if own is None and reason.rule.startswith(PROJECT_PREFIX):
            ruling = ruling.tightened(reason)
    return ruling
