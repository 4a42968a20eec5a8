"""A policy once it has been read: its rules, ready to be tried, and its settings."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from gateseal import effects, strictjson
from gateseal.effects.model import Effect
from gateseal.policy.conditions import Condition, Settled, Tests, Tool
from gateseal.policy.ruling import Decision
from gateseal.policy.settings import Settings
from gateseal.text import sha256

DEFAULT_RULE = "default"
PROJECT_PREFIX = "project:"
SETTINGS_ORIGINS = ("[launch]",)
"""The `origins` of a rule that follows from a table of settings."""

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value in a policy's file."""

_MAX_PLANS = 4096
_MAX_PLANNED_NAME = 256


class Clause(Struct, frozen=True):
    """One table of a `when` or an `unless`: conditions that must all hold."""

    table: Mapping[str, list[Any]]
    """As it was written, with dotted `input` keys, and a list for every value."""
    conditions: tuple[Condition, ...]
    origin: str
    place: Place
    built_in: bool = False
    """It comes from a preset."""


class Limit(Struct, frozen=True):
    count: int
    seconds: int | None
    """None for an allowance that lasts a session."""
    spelling: str


class ExampleCall(Struct, frozen=True, forbid_unknown_fields=True):
    """A call to any tool."""

    tool: Annotated[str, Meta(min_length=1)]
    input: dict[str, Any] = {}
    principal: str = ""
    cost_cents: Annotated[int, Meta(ge=0)] = 0


class Examples(Struct, frozen=True, forbid_unknown_fields=True):
    """Shell commands or calls, under the decision that the whole policy must give them."""

    allow: tuple[str | ExampleCall, ...] = ()
    ask: tuple[str | ExampleCall, ...] = ()
    deny: tuple[str | ExampleCall, ...] = ()


class Rule(Struct, frozen=True, kw_only=True):
    name: str
    decision: Decision
    reason: str
    when: tuple[Clause, ...]
    unless: tuple[Clause, ...] = ()
    limit: Limit | None = None
    counter: str | None = None
    examples: Examples | None = None
    origins: tuple[str, ...]
    """The preset or file that made it, then those that changed it."""
    protected: bool = False
    once: bool = False
    """Each approval is for one action: no waiver covers this rule."""

    def as_table(self) -> dict[str, Any]:
        """The rule as a policy file would have it."""
        members = {
            "decision": self.decision,
            "reason": self.reason,
            "when": [clause.table for clause in self.when if clause.table],
            "unless": [clause.table for clause in self.unless],
            "limit": self.limit and self.limit.spelling,
            "counter": self.counter,
            "once": self.once,
        }
        return {name: value for name, value in members.items() if value}


class Candidate(Struct, frozen=True):
    """A rule, cut down to what is left to try once the tool and the kind of effect are known."""

    rule: Rule
    when: Tests
    when_naming_tool: Tests
    when_written_by_user: Tests
    """Only these ask about a gap. A preset's would ask about every `cat "$file"` in a loop."""
    unless: Tests


class Policy:
    """An effective policy, with whatever it extends merged in. It never changes."""

    def __init__(
        self,
        name: str,
        rules: Iterable[Rule],
        default: Decision,
        settings: Settings,
        *,
        files: Sequence[str] = (),
        format: str = "gateseal",
    ) -> None:
        self.name = name
        self.rules = tuple(sorted(rules, key=lambda rule: rule.name))
        self.default = default
        self.settings = settings
        self.files = tuple(files)
        self.origin: str | None = None
        """The preset or file that it can be loaded from again, if there is one."""
        self.format = format
        """`gateseal`, or the name of the foreign format that it was compiled from."""
        self._plans: dict[tuple[str, str, bool], tuple[Candidate, ...]] = {}

    def __repr__(self) -> str:
        return f"<Policy {self.name}: {len(self.rules)} rules>"

    @property
    def written_rules(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.origins != SETTINGS_ORIGINS]

    @cached_property
    def text(self) -> str:
        """Everything that bears on a decision, as deterministic JSON."""
        rules = {rule.name: rule.as_table() for rule in self.rules}
        settings = structs.asdict(self.settings.without_secrets())
        return strictjson.dumps({"default": self.default, "rules": rules, **settings})

    @cached_property
    def hash(self) -> str:
        return sha256(self.text)

    def rules_for(self, tool: str) -> list[Rule]:
        """Every rule but those that name only other tools."""
        names = (None, *effects.tool_names(tool))
        positions = {position for name in names for position in self._by_tool.get(name, ())}
        return [self.rules[position] for position in sorted(positions)]

    def candidates(self, tool: str, effect: Effect) -> tuple[Candidate, ...]:
        """The rules that could match this effect of a call to this tool."""
        key = (tool, effect.kind, bool(effect.risks))
        plan = self._plans.get(key)
        if plan is None:
            plan = self._plan(*key)
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            if len(tool) <= _MAX_PLANNED_NAME:
                self._plans[key] = plan
        return plan

    def _plan(self, tool: str, kind: str, risky: bool) -> tuple[Candidate, ...]:
        def possible(clauses: Iterable[Clause]) -> Tests:
            return tuple(
                tuple(each for each in clause.conditions if not isinstance(each, Settled))
                for clause in clauses
                if all(each.could_hold(tool, kind, risky) for each in clause.conditions)
            )

        return tuple(
            Candidate(
                rule,
                when,
                possible(clause for clause in rule.when if "tool" in clause.table),
                possible(clause for clause in rule.when if not clause.built_in),
                possible(rule.unless),
            )
            for rule in self.rules_for(tool)
            if (when := possible(rule.when))
        )

    @cached_property
    def _by_tool(self) -> dict[str | None, list[int]]:
        """Where the rules are that name each tool outright. The rest are under None."""
        index: dict[str | None, list[int]] = {}
        for position, rule in enumerate(self.rules):
            for clause in rule.when:
                tool = next((each for each in clause.conditions if isinstance(each, Tool)), None)
                for name in tool.names.literals if tool and not tool.names.wild else [None]:
                    index.setdefault(name, []).append(position)
        return index
