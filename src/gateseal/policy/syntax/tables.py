"""The tables of a policy file, and how they become rules: new ones, or changes to inherited."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from gateseal.policy.conditions import INPUT_TYPES, KEYS, Condition, Input
from gateseal.policy.model import DEFAULT_RULE, Clause, Examples, Limit, Place, Rule
from gateseal.policy.ruling import Decision
from gateseal.policy.settings import Settings
from gateseal.policy.syntax.document import Document
from gateseal.policy.syntax.problems import nearest, quoted
from gateseal.policy.syntax.structs import report_type

VERSION = 1
RULE_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"

# Conditions are checked against `conditions.KEYS`, which also gives their JSON Schema.
Conditions = Annotated[Any, Meta(extra_json_schema={"$ref": "#/$defs/Conditions"})]
_Parent = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_ABBREVIATIONS = {
    "s": "second",
    "sec": "second",
    "m": "minute",
    "min": "minute",
    "h": "hour",
    "d": "day",
    "w": "week",
}
_LIMIT = r"(?P<count>[0-9]{1,15}) */ *(?:session|(?P<times>[1-9][0-9]{0,5})? *(?P<unit>[a-z]+?)s?)"
_ORDER = {key: position for position, key in enumerate(KEYS)}
_TYPE_NAMES = {str: "a string", bool: "true or false", int: "a whole number"}
_DEFAULT_REASONS = {
    "allow": "The policy allows this.",
    "ask": "The policy asks a person about this.",
    "deny": "The policy forbids this.",
}


class RuleTable(Struct, frozen=True, forbid_unknown_fields=True):
    """A new rule, or a change to an inherited rule of the same name."""

    decision: Annotated[Decision | None, Meta(description="A new rule must have one.")] = None
    reason: Annotated[
        Annotated[str, Meta(max_length=500)] | None,
        Meta(description="What the agent and the approver are told."),
    ] = None
    when: Annotated[Conditions, Meta(description="What it matches. By default, everything.")] = None
    unless: Annotated[Conditions, Meta(description="What it leaves alone.")] = None
    limit: Annotated[
        str | None, Meta(description='Denies once used up: "100/hour", "5/10m" or "90/session".')
    ] = None
    counter: Annotated[
        Annotated[str, Meta(min_length=1, max_length=100)] | None,
        Meta(description="Limits with the same counter and window share one count."),
    ] = None
    once: Annotated[
        bool | None, Meta(description="Ask each time: no waiver can cover this rule.")
    ] = None
    examples: Examples | None = None


class ExceptionTable(Struct, frozen=True, forbid_unknown_fields=True):
    """One more `unless` for a rule, in a form that can be appended to any policy."""

    rule: str
    unless: Conditions


class PolicyFile(Settings, frozen=True, forbid_unknown_fields=True, rename={"schema": "$schema"}):
    """A Gateseal policy."""

    schema: Annotated[str, Meta(description="For editors. Gateseal ignores it.")] = ""
    version: Annotated[
        int, Meta(ge=1, le=VERSION, description="The version of this format. By default, 1.")
    ] = 1
    extends: Annotated[
        _Parent | tuple[_Parent, ...], Meta(description="Presets, or paths relative to this file.")
    ] = ()
    default: Annotated[
        Decision | None, Meta(description="The decision for an effect that no rule matches.")
    ] = None
    rules: dict[str, RuleTable] = field(default_factory=dict)
    exceptions: tuple[ExceptionTable, ...] = ()


def add_rules(document: Document, tables: Mapping[str, RuleTable], rules: dict[str, Rule]) -> None:
    """Add a file's rules to the inherited ones. Mistakes are reported to the document."""
    for name, table in tables.items():
        place = ("rules", name)
        if name in rules:
            rules[name] = _amend(document, place, rules[name], table)
        else:
            _check_new(document, name, table, rules)
            rules[name] = _new_rule(document, name, table)
        if table.counter and not rules[name].limit and document.is_sound(*place, "limit"):
            document.report((*place, "counter"), "there is no limit to count for", "Add a limit.")


def add_exception(
    document: Document, index: int, table: ExceptionTable, rules: dict[str, Rule]
) -> None:
    place = ("exceptions", index)
    if table.rule in rules:
        rules[table.rule] = _amend(
            document, place, rules[table.rule], RuleTable(unless=table.unless)
        )
        return
    if document.is_sound("extends") and document.is_sound("rules", table.rule):
        advice = nearest(table.rule, rules)
        document.report((*place, "rule"), f"there is no rule {quoted(table.rule)}", advice)
    _clauses(document, (*place, "unless"), table.unless)  # for its mistakes


def _check_new(document: Document, name: str, table: RuleTable, rules: dict[str, Rule]) -> None:
    place = ("rules", name)
    if name == DEFAULT_RULE or not re.fullmatch(RULE_NAME, name):
        advice = f'Use up to 64 letters, digits, "-", "_" and ".", but not "{DEFAULT_RULE}".'
        document.report(place, f"{quoted(name)} cannot be a rule's name", advice)
    elif table.decision is None and document.is_sound("extends") and document.is_sound(*place):
        advice = 'Add decision = "allow", "ask" or "deny".'
        if table.when is None:
            advice = nearest(name, rules)
        document.report(place, "it has no decision, and no inherited rule has this name", advice)


def _new_rule(document: Document, name: str, table: RuleTable) -> Rule:
    place = ("rules", name)
    decision = table.decision or "deny"  # without one it is compiled only to find its mistakes
    everything = (Clause({}, (), document.name, place),)
    return Rule(
        name=name,
        decision=decision,
        reason=table.reason or _DEFAULT_REASONS[decision],
        when=_clauses(document, (*place, "when"), table.when) or everything,
        unless=_clauses(document, (*place, "unless"), table.unless),
        limit=_limit(document, (*place, "limit"), table.limit),
        counter=table.counter,
        once=bool(table.once),
        examples=table.examples,
        origins=(document.name,),
    )


def _amend(document: Document, place: Place, rule: Rule, table: RuleTable) -> Rule:
    """`when` and `unless` add to an inherited rule. Its other members are replaced."""
    if rule.protected:
        cause = f"{quoted(rule.name)} protects Gateseal, and holds under every policy"
        document.report(place, cause, "Remove this, or give a rule of your own another name.")
    elif table.when is not None and table.decision not in (None, rule.decision):
        # Most likely a new rule whose name is taken, and merging it would turn the old one around.
        cause = f"{rule.origins[0]} already has {quoted(rule.name)}, which says {rule.decision}"
        document.report(place, cause, "Give your rule another name.")
    decision = table.decision or rule.decision
    is_stock = rule.reason == _DEFAULT_REASONS[rule.decision]
    reason = _DEFAULT_REASONS[decision] if is_stock else rule.reason
    # Inherited examples are dropped, since the change may be meant to decide them differently.
    is_own = rule.origins[-1] == document.name
    return replace(
        rule,
        decision=decision,
        reason=table.reason or reason,
        when=rule.when + _clauses(document, (*place, "when"), table.when),
        unless=rule.unless + _clauses(document, (*place, "unless"), table.unless),
        limit=_limit(document, (*place, "limit"), table.limit) or rule.limit,
        counter=table.counter or rule.counter,
        once=rule.once if table.once is None else table.once,
        examples=rule.examples if is_own else table.examples,
        origins=rule.origins if is_own else (*rule.origins, document.name),
    )


def _limit(document: Document, place: Place, spelling: str | None) -> Limit | None:
    if spelling is None:
        return None
    if parts := re.fullmatch(_LIMIT, spelling.strip()):
        if parts["unit"] is None:
            return Limit(int(parts["count"]), None, spelling)
        if unit := _SECONDS.get(_ABBREVIATIONS.get(parts["unit"], parts["unit"])):
            return Limit(int(parts["count"]), unit * int(parts["times"] or 1), spelling)
    advice = f'Write it as "100/hour" or "5/10 minutes", by {", ".join(_SECONDS)} or session.'
    document.report(place, f"{quoted(spelling)} is not a limit", advice)
    return None


def _clauses(document: Document, place: Place, value: Any) -> tuple[Clause, ...]:
    if value is None:
        return ()
    clauses = []
    for inner, table in _elements(document, place, value):
        if not isinstance(table, dict):
            report_type(document, inner, table, "a table")
        elif not table:
            advice = "Name a condition. A rule with no `when` matches everything."
            document.report(inner, "an empty table would match everything", advice)
        else:
            clauses.append(_clause(document, inner, table))
    return tuple(clauses)


def _clause(document: Document, place: Place, table: dict[Any, Any]) -> Clause:
    written: dict[str, list[Any]] = {}
    conditions: dict[str, Condition] = {}
    for key, value in _flatten(table):
        inner = (*place, key)
        is_input = key.startswith("input.")
        if key in written:
            document.report(inner, "this key is given twice", "Keep one, with an array of values.")
        elif key == "input":
            document.report(inner, "it names no member", 'Write input.NAME = "VALUE".')
        elif not is_input and key not in KEYS:
            document.report(
                inner, f"unknown key {quoted(key)}", nearest(key, [*KEYS, "input.NAME"])
            )
        elif values := _values(document, inner, value, None if is_input else key):
            written[key] = values
            try:
                conditions[key] = (
                    Input(key.split(".")[1:], values) if is_input else KEYS[key].build(values)
                )
            except ValueError as error:
                cause, _, advice = str(error).partition(". ")
                document.report(inner, cause, f"{advice or 'Change the pattern'}.")
    order = sorted(conditions, key=lambda key: _ORDER.get(key, len(_ORDER)))
    tests = tuple(conditions[key] for key in order)
    return Clause(written, tests, document.name, place, document.is_preset)


def _flatten(table: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and value and name.partition(".")[0] == "input":
            yield from _flatten(value, f"{name}.")
        else:
            yield name, value


def _values(document: Document, place: Place, value: Any, key: str | None) -> list[Any]:
    """A condition's values, or none if any is wrong. `key` is None for a member of the input."""
    types, choices = (KEYS[key].types, KEYS[key].choices) if key else (INPUT_TYPES, ())
    known = len(document.problems)
    elements = _elements(document, place, value)
    for inner, each in elements:
        if not isinstance(each, types) or (isinstance(each, bool) and bool not in types):
            expected = _TYPE_NAMES[types[0]] if key else "a string, a number, true or false"
            report_type(document, inner, each, expected)
        elif isinstance(each, float) and not math.isfinite(each):
            report_type(document, inner, each, "a finite number")
        elif choices and each not in choices:
            document.report(inner, f"{quoted(each)} is not a choice here", nearest(each, choices))
    return [each for _, each in elements] if len(document.problems) == known else []


def _elements(document: Document, place: Place, value: Any) -> list[tuple[Place, Any]]:
    if not isinstance(value, list | tuple):
        return [(place, value)]
    if not value:
        document.report(place, "an empty array matches nothing", "Add a value, or remove the key.")
    return [((*place, index), each) for index, each in enumerate(value)]
