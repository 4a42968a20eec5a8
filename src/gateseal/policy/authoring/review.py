"""Checking a policy as its author would want: errors, contradictions, and its own examples."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from gateseal.action import Action, standard_tool_name
from gateseal.effects import RISKS, UNKNOWN, Surroundings, effects_of
from gateseal.policy.evaluator import decide
from gateseal.policy.globs import Glob, GlobSet, expand
from gateseal.policy.loader import Loader
from gateseal.policy.model import PROJECT_PREFIX, Clause, ExampleCall, Place, Policy, Rule
from gateseal.policy.ruling import STRICTNESS
from gateseal.policy.syntax.problems import InvalidPolicy, Problem, in_order, nearest, quoted

_RUNS = {"run", "launch"}
_FILES = {"read", "write", "delete"}
_KINDS_WITH = {
    "path": _FILES,
    "program": _RUNS,
    "arguments": _RUNS,
    "host": {"reach"},
    "mode": {"launch"},
}

_Finding = tuple[Place, str, str]


class Review(Struct, frozen=True):
    policy: Policy | None
    """None if it could not be loaded."""
    problems: tuple[Problem, ...]
    examples: int = 0
    """How many were run."""

    @property
    def ok(self) -> bool:
        return all(problem.severity == "warning" for problem in self.problems)


def review(
    load: Callable[[Loader], Policy], surroundings: Callable[[Policy], Surroundings]
) -> Review:
    """Only what the user wrote is commented on. Examples are judged in these surroundings."""
    loader = Loader()
    try:
        policy = load(loader)
    except InvalidPolicy as error:
        return Review(None, error.problems)
    problems: list[Problem] = []
    examples, around = 0, surroundings(policy)
    for rule in policy.rules:
        for clause in (*rule.when, *rule.unless):
            if document := loader.documents.get(clause.origin):
                problems += (
                    document.problem((*clause.place, *inner), cause, advice, "warning")
                    for inner, cause, advice in _clause_doubts(clause)
                )
        document = loader.documents.get(rule.origins[-1])
        if document is None:
            continue
        place: Place = ("rules", rule.name.removeprefix(PROJECT_PREFIX))
        if policy.format not in ("gateseal", "project"):
            place = place[1:]  # a foreign format's rules are named after its members
        for inner, cause, suggestion in _doubts(policy, rule):
            problems.append(document.problem((*place, *inner), cause, suggestion, "warning"))
        for inner, expected, example in _examples(rule):
            examples += 1
            if failure := _run(policy, example, expected, around):
                advice = "Correct the rule or the example. `gateseal check` shows the effects."
                problems.append(document.problem((*place, *inner), failure, advice))
    if document := loader.documents.get(policy.name):
        problems += (document.problem(*finding, "warning") for finding in _gaps(policy))
    return Review(policy, in_order(problems), examples)


def _examples(rule: Rule) -> Iterator[tuple[Place, str, str | ExampleCall]]:
    for decision in STRICTNESS:
        for index, example in enumerate(getattr(rule.examples, decision, ())):
            yield ("examples", decision, index), decision, example


def _run(policy: Policy, example: str | ExampleCall, expected: str, around: Surroundings) -> str:
    call = ExampleCall("Bash", {"command": example}) if isinstance(example, str) else example
    action = Action(
        tool=standard_tool_name(call.tool),
        input=call.input,
        cwd=around.project or around.home,
        principal=call.principal,
        cost_cents=call.cost_cents,
    )
    ruling = decide(policy, action, effects_of(action, around), around)
    if ruling.decision == expected:
        return ""
    label = quoted(example if isinstance(example, str) else example.tool)
    return f"{label} gets {ruling.decision} (from {ruling.reasons[0].rule}), not {expected}"


def _doubts(policy: Policy, rule: Rule) -> Iterator[_Finding]:
    if all(any(_covers(exception, clause) for exception in rule.unless) for clause in rule.when):
        yield (
            ("unless",),
            "its exceptions cover all that it matches",
            "Narrow them, or remove the rule.",
        )
    if rule.limit and rule.decision == "deny":
        yield (
            ("limit",),
            "a denied action is never counted",
            'To allow some, say decision = "allow".',
        )
    elif (
        len(rule.origins) == 1
        and policy.format != "project"
        and (stricter := _overruling(policy, rule))
    ):
        name = quoted(stricter.name)
        cause = f"it says {rule.decision}, but {name} says {stricter.decision} to all it matches"
        yield (), cause, f"The strictest wins, so narrow {name} or remove this."
    elif rule.decision == policy.default == "allow" and not rule.limit and len(rule.origins) == 1:
        advice = "To loosen another rule, give that rule an `unless`."
        yield (
            ("decision",),
            "it changes nothing, as allow is the default and never overrides a rule",
            advice,
        )


def _clause_doubts(clause: Clause) -> Iterator[_Finding]:
    table = clause.table
    keys = [key for key in _KINDS_WITH if key in table]
    kinds = [_KINDS_WITH[key] for key in keys] + (
        [set(table["effect"])] if "effect" in table else []
    )
    if kinds and not set.intersection(*kinds):
        names = " and ".join([*keys, *["effect"] * ("effect" in table)])
        yield (
            (),
            f"no one effect can match this {names} together",
            "Each effect is judged on its own. Keep one of them.",
        )
    for pattern in table.get("risk", ()):
        globs = map(Glob, expand(pattern.removeprefix("!")))
        if not any(glob.matches(risk) for glob in globs for risk in RISKS):
            yield ("risk",), f"Gateseal knows no risk {quoted(pattern)}", nearest(pattern, RISKS)
    for pattern in table.get("program", ()):
        if " " in pattern or "/" in pattern:
            advice = 'Write it as in program = "git", arguments = "push *".'
            yield ("program",), f"{quoted(pattern)} is not a program's base name", advice
    for pattern in table.get("host", ()):
        if "/" in pattern:
            yield (
                ("host",),
                f"{quoted(pattern)} is not a host's name",
                "Leave out the scheme and path.",
            )
    for pattern in table.get("path", ()):
        if pattern.startswith("*") and "/" not in pattern and pattern != "**":
            cause = f"{quoted(pattern)} matches only at the top of the project"
            yield ("path",), cause, 'Start it with "**/" for any depth, or "./" if you mean that.'


def _gaps(policy: Policy) -> Iterator[_Finding]:
    own = [rule for rule in policy.written_rules if not rule.protected]
    clauses = [(rule.decision, clause.table) for rule in own for clause in rule.when]
    if policy.default == "deny":
        listing = [table for decision, table in clauses if decision != "deny"]
        if listing and not any("tool" in table or _can_match_a_call(table) for table in listing):
            advice = 'Name the tool in a rule, as in when = { tool = "Bash", program = "git" }.'
            yield (
                ("default",),
                "no rule lets the call itself through, so everything is denied",
                advice,
            )
    elif policy.default == "allow" and policy.format == "gateseal":
        guards_effects = any(
            decision != "allow" and table.keys() & _KINDS_WITH for decision, table in clauses
        )
        if guards_effects and not any(UNKNOWN in table.get("risk", ()) for _, table in clauses):
            advice = 'Extend a preset, or add an ask rule with when = { risk = "unknown" }.'
            yield (), "a command that cannot be worked out gets past every rule", advice


def _can_match_a_call(table: Any) -> bool:
    return "call" in table.get("effect", ["call"]) and not table.keys() & _KINDS_WITH


def _overruling(policy: Policy, rule: Rule) -> Rule | None:
    """A stricter rule that surely matches whenever this one does."""
    for other in policy.rules_for(rule.when[0].table.get("tool", [""])[0]):
        if STRICTNESS[other.decision] > STRICTNESS[rule.decision] and all(
            any(_covers(wide, clause) for wide in other.when)
            and all(_excludes(exception, clause) for exception in other.unless)
            for clause in rule.when
        ):
            return other
    return None


def _covers(wide: Clause, narrow: Clause) -> bool:
    return all(
        key in narrow.table
        and not any(isinstance(value, str) and value.startswith("!") for value in values)
        and all(any(_includes(key, each, value) for each in values) for value in narrow.table[key])
        for key, values in wide.table.items()
    )


def _includes(key: str, wide: object, narrow: object) -> bool:
    if not isinstance(wide, str) or not isinstance(narrow, str) or wide == narrow:
        return wide == narrow
    if key in ("path", "project"):
        return wide.endswith("/**") and narrow.startswith(wide[:-2]) and ".." not in narrow
    return all(any(Glob(each).covers(Glob(one)) for each in expand(wide)) for one in expand(narrow))


def _excludes(exception: Clause, clause: Clause) -> bool:
    """Whether an exception surely leaves alone the tools that a clause names."""
    if "tool" not in exception.table or "tool" not in clause.table:
        return False
    names = GlobSet(clause.table["tool"])
    return not names.wild and not any(map(GlobSet(exception.table["tool"]).matches, names.literals))
