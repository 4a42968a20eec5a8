"""The narrowest exceptions for what people keep approving."""

import os
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from gateseal.action import Action
from gateseal.effects import Surroundings
from gateseal.evidence.policy_history.decisions import (
    Recorded,
    SurroundingsOf,
    open_decision,
    rule_again,
)
from gateseal.ledger.masking import MASK, mask
from gateseal.policy import Policy, Ruling
from gateseal.policy.authoring.exceptions import exception_blocks, narrowest, toml
from gateseal.policy.globs import escape
from gateseal.store.base import Store
from gateseal.store.rows import Selection

# How a masked or hashed value shows in an exception, which could then never match.
_NOT_THE_REAL_THING = (toml(escape(MASK))[1:-1], MASK, ".sha256 =")


class Suggestion(Struct, frozen=True, kw_only=True):
    rule: str
    approvals: int
    records: tuple[int, ...]
    """The `seq` of each held action that a person approved."""
    toml: str


class _Question(Struct):
    """Reasons that differ at most in the name of a file, within one folder."""

    rule: str
    tool: str
    table: dict[str, Any]
    paths: dict[str, None] = {}
    approved: dict[int, None] = {}
    rejected: bool = False


class Questions:
    """Gathers questions, and gives the exceptions for those that keep coming."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._questions: dict[str, _Question] = {}

    def add(
        self,
        number: int,
        action: Action,
        ruling: Ruling,
        surroundings: Surroundings,
        *,
        rejected: bool = False,
    ) -> None:
        for reason in ruling.deciding_reasons:
            table = narrowest(reason, surroundings, action)
            if table is None or any(mark in mask(toml(table)) for mark in _NOT_THE_REAL_THING):
                continue
            written = table.pop("path", [])
            paths = written if isinstance(written, list) else [written]
            # Only a closed list names the tool in what is suggested.
            tool = "" if self._policy.default == "allow" else action.tool
            topic = toml([reason.rule, tool, table, *map(os.path.dirname, paths)])
            question = self._questions.setdefault(topic, _Question(reason.rule, tool, table))
            question.rejected |= rejected
            question.approved[number] = None
            question.paths |= dict.fromkeys(paths)

    def suggestions(self, at_least: int) -> list[Suggestion]:
        suggestions: list[Suggestion] = []
        printed: set[str] = set()
        for question in sorted(self._questions.values(), key=lambda each: -len(each.approved)):
            if len(question.approved) >= at_least and not question.rejected:
                table = question.table | _path_condition(list(question.paths))
                blocks = exception_blocks(question.rule, table, question.tool, self._policy)
                suggestions.append(
                    Suggestion(
                        rule=question.rule,
                        approvals=len(question.approved),
                        records=tuple(question.approved),
                        toml="\n".join(block for block in blocks if block not in printed),
                    )
                )
                printed.update(blocks)
        return suggestions


def suggest(
    store: Store, policy: Policy, surroundings: SurroundingsOf, at_least: int
) -> list[Suggestion]:
    """Exceptions for what was approved that often and never rejected, and is still asked about."""
    questions = Questions(policy)
    for verdict in ("approved", "rejected"):
        for held, detail in _answered(store, verdict):
            around = surroundings(detail.project)
            ruling = rule_again(policy, detail, around)
            questions.add(held, detail.action, ruling, around, rejected=verdict == "rejected")
    return questions.suggestions(at_least)


def _answered(store: Store, verdict: str) -> Iterator[tuple[int, Recorded]]:
    for answer in store.records(Selection(kind=verdict)):
        held = answer.check_hashes().data["held"]
        for record in store.records(Selection(start=held, end=held + 1)):
            if detail := open_decision(record)[1]:
                yield held, detail


def _path_condition(paths: list[str]) -> dict[str, Any]:
    return {"path": paths if len(paths) > 1 else paths[0]} if paths else {}
