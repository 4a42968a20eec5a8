"""The commands behind a target, in the two languages of recipes: make's and just's.

Variables, prerequisites and plain conditions are worked out. The rest is left unknown.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gateseal.effects import values
from gateseal.effects.budget import Budget
from gateseal.effects.values import ANYTHING
from gateseal.patterns import lazy_pattern

_MOST_DEPTH = 16

_ASSIGNMENT = lazy_pattern(r"(?:(?:export|override) +)*([\w.-]+)\s*(:{0,3}=|[?+!]=)\s*(.*)", re.S)
_RULE = lazy_pattern(r"([^:=]+?)::?(?!=)([^;=]*)(?:;(.*))?", re.S)
_CONDITION = lazy_pattern(r"(else\s+)?if(n?)(eq|def)\b\s*(.*)")
_REFERENCE = lazy_pattern(r"\$(?:[({]|(.))", re.S)
_BRACKET = lazy_pattern(r"[(){}]")
_BUILT_IN = {"MAKE": "make", "RM": "rm -f", "CC": "cc", "CXX": "c++", "DESTDIR": ""}

_RECIPE = lazy_pattern(r"""@?([\w-]+)((?>[^:'"]|'[^']*'|"[^"]*")*+):(?!=)(.*)""")
_JUST_SETTING = lazy_pattern(r"(?:(export|alias)\s+)?([\w-]+)\s*:=\s*(.*)")
_PARAMETER = lazy_pattern(r"""([+*]?)\$?([\w-]+)(?:=('[^']*'|"[^"]*"|\S+))?""")
_JUST_WORD = lazy_pattern(r"""'[^']*'|"[^"]*"|[\w-]+""")


class Step(NamedTuple):
    code: str
    line: int
    arguments: Sequence[str] = ()
    interpreter: str = ""
    """The program that reads the code, unless that is a shell."""


class _Rule(NamedTuple):
    needs: list[str]
    steps: list[Step]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each with its number, and with the lines that continue it."""
    number = 1
    for line in re.split(r"(?<!\\)\n", text.replace("\r\n", "\n")):
        yield number, re.sub(r"\\\n\s*", " ", line)
        number += 1 + line.count("\n")


class Makefile:
    def __init__(
        self,
        text: str,
        environment: Mapping[str, str],
        settings: Mapping[str, str],
        include: Callable[[str], str],
        budget: Budget,
    ) -> None:
        self._variables = {**_BUILT_IN, **environment}
        self._settings, self._include, self._budget = settings, include, budget
        self.rules: dict[str, _Rule] = {}
        self._done: set[str] = set()
        self._read(text, 0, None)

    @property
    def default_goal(self) -> list[str]:
        first = [name for name in self.rules if name[0] != "." and "%" not in name][:1]
        return self._variables.get(".DEFAULT_GOAL", "").split() or first

    def steps(self, goal: str) -> Iterator[Step]:
        if goal in self._done:
            return
        self._done.add(goal)
        self._budget.spend(4 + len(self.rules) // 8)
        rule, stem = self._rule_for(goal)
        needs = [need.replace("%", stem) for need in rule.needs]
        for need in needs:
            yield from self.steps(need)
        own = {"@": goal, "*": stem, "<": "".join(needs[:1]), "^": " ".join(needs)}
        steps = [
            Step(self._expand(each.code, own).lstrip("@+- \t"), each.line) for each in rule.steps
        ]
        if ".ONESHELL" in self.rules and steps:
            steps = [Step("\n".join(each.code for each in steps), steps[0].line)]
        yield from steps

    def _rule_for(self, goal: str) -> tuple[_Rule, str]:
        if goal in self.rules:
            return self.rules[goal], ""
        for name, rule in self.rules.items():
            before, percent, after = name.partition("%")
            if percent and before and goal.startswith(before) and goal.endswith(after):
                return rule, goal.removeprefix(before).removesuffix(after)
        return _Rule([], []), ""

    def _read(self, text: str, depth: int, included_at: int | None) -> None:
        current: list[_Rule] = []
        taken: list[bool | None] = []  # For each open condition. None takes both branches.
        defined: str | None = None
        for number, line in _lines(text):
            self._budget.spend(4 + len(line) // 16)
            bare, number = line.partition("#")[0].strip(), included_at or number
            if defined is not None:
                self._variables[defined] += "" if bare == "endef" else line.lstrip("@\t ") + "\n"
                defined = None if bare == "endef" else defined
            elif line.startswith("\t") and current:
                for rule in current if False not in taken else ():
                    rule.steps.append(Step(line, number))
            elif self._branch(bare, taken) or False in taken or not bare:
                continue
            elif bare.startswith("define "):
                defined = bare.split()[1]
                self._variables[defined] = ""
            elif assignment := _ASSIGNMENT.fullmatch(bare):
                self._assign(*assignment.groups())
                current = []
            elif bare.startswith(("include ", "-include ", "sinclude ")) and depth < _MOST_DEPTH:
                for name in self._expand(bare, {}).split()[1:]:
                    self._read(self._include(name), depth + 1, number)
            else:
                current = self._add_rule(bare, number)

    def _add_rule(self, line: str, number: int) -> list[_Rule]:
        head, _, code = line.partition(";")
        match = _RULE.fullmatch(self._expand(head, {}))
        names = match[1].split() if match else []
        rules = [self.rules.setdefault(name, _Rule([], [])) for name in names]
        for rule in rules if match else ():
            self._budget.spend_on_copy(line)
            rule.needs.extend(match[2].replace("|", " ").split() if match else ())
            rule.steps.extend([Step(code, number)] if code else [])
        return rules

    def _branch(self, line: str, taken: list[bool | None]) -> bool:
        """Whether the line opens, turns or closes a condition."""
        if condition := _CONDITION.fullmatch(line):
            holds = self._holds(condition[3], condition[4])
            holds = holds if holds is None else holds != bool(condition[2])
            if condition[1] and taken:
                taken[-1] = False if taken[-1] else holds and None
            else:
                taken.append(holds)
        elif line == "else" and taken:
            taken[-1] = None if taken[-1] is None else not taken[-1]
        elif line == "endif" and taken:
            taken.pop()
        return bool(condition) or line in ("else", "endif")

    def _holds(self, test: str, subject: str) -> bool | None:
        if test == "def":
            return bool(self._settings.get(subject) or self._variables.get(subject)) or None
        left, comma, right = self._expand(subject, {})[1:-1].partition(",")
        return left.strip() == right.strip() if comma and values.is_literal(left + right) else None

    def _assign(self, name: str, operator: str, value: str) -> None:
        if operator == "+=":
            value = f"{self._variables.get(name, '')} {value}"
        elif operator.startswith(":"):
            value = self._expand(value, {}).replace("$", "$$")
        if operator != "?=" or name not in self._variables:
            self._variables[name] = ANYTHING if operator == "!=" else values.bounded(value)

    def _expand(self, text: str, own: Mapping[str, str], depth: int = 0) -> str:
        pieces, at = [], 0
        while match := _REFERENCE.search(text, at):
            end = match.end() if match[1] else _closing(text, match.end())
            name = match[1] or text[match.end() : end - 1]
            pieces += [text[at : match.start()], self._value(name, own, depth + 1)]
            self._budget.spend(3 + (end - at + len(pieces[-1])) // 16)
            at = end
        return values.joined([*pieces, text[at:]])

    def _value(self, name: str, own: Mapping[str, str], depth: int) -> str:
        if name == "$" or depth > _MOST_DEPTH:
            return "$" if name == "$" else ANYTHING
        if name.startswith("call "):
            called, *given = self._expand(name[len("call ") :], own, depth).split(",")
            own = {**own, **{str(index): each for index, each in enumerate(given, start=1)}}
            name = called.strip()
        elif "$" in name and " " not in name:
            name = self._expand(name, own, depth)
        value = own.get(name, self._settings.get(name, self._variables.get(name, ANYTHING)))
        return self._expand(value, own, depth)


def _closing(text: str, start: int) -> int:
    depth = 1
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] in "({" else -1
        if not depth:
            return bracket.end()
    return len(text)


class _Recipe(NamedTuple):
    parameters: list[tuple[str, str, str]]
    """Each with its `+` or `*`, its name and its default."""
    needs: str
    steps: list[Step]


class Justfile:
    def __init__(self, text: str, budget: Budget) -> None:
        self._budget = budget
        self._variables: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        self._recipes: dict[str, _Recipe] = {}
        self.missing: list[str] = []
        steps: list[Step] = []
        for number, line in _lines(text):
            budget.spend(4 + len(line) // 16)
            if line[:1] in (" ", "\t"):
                steps.append(Step(line, number))
            elif setting := _JUST_SETTING.fullmatch(line.rstrip()):
                if setting[1] == "alias":
                    self._aliases[setting[2]] = setting[3]
                else:
                    self._variables[setting[2]] = _just_value(setting[3], self._variables)
            elif recipe := _RECIPE.fullmatch(line):
                steps, needs = [], recipe[3].partition("#")[0]
                self._recipes[recipe[1]] = _Recipe(_PARAMETER.findall(recipe[2]), needs, steps)

    def steps_for(self, words: list[str]) -> Iterator[Step]:
        """A command line: settings, then recipes, each followed by its arguments."""
        while words and "=" in words[0]:
            name, _, self._variables[name] = words[0].partition("=")
            words = words[1:]
        words = words or list(self._recipes)[:1]
        while words:
            name, *words = words
            recipe = self._recipes.get(self._aliases.get(name, name))
            if recipe is None:
                self.missing.append(name)
                return
            takes_all = any(many for many, _, _ in recipe.parameters)
            count = len(words) if takes_all else len(recipe.parameters)
            yield from self._steps(recipe, words[:count], 0)
            words = words[count:]

    def _steps(self, recipe: _Recipe, given: list[str], depth: int) -> Iterator[Step]:
        self._budget.spend(10 + len(self._variables) + 4 * len(recipe.steps))
        known = dict(self._variables)
        for index, (many, name, default) in enumerate(recipe.parameters):
            words = given[index:] if many else given[index : index + 1]
            known[name] = " ".join(words) if words or not default else _just_value(default, known)
        for need in re.findall(r"\([^()]*\)|[\w-]+", recipe.needs) if depth < _MOST_DEPTH else ():
            name, *words = _JUST_WORD.findall(need) or [""]
            if name in self._recipes:
                arguments = [_just_value(word, known) for word in words]
                yield from self._steps(self._recipes[name], arguments, depth + 1)

        def fill(match: re.Match[str]) -> str:
            self._budget.spend_on_copy(value := _just_value(match[1], known))
            return value

        lines = [re.sub(r"\{\{([^{}]*)\}\}", fill, each.code) for each in recipe.steps]
        if lines and lines[0].lstrip().startswith("#!"):
            indent = len(lines[0]) - len(lines[0].lstrip())
            language = re.search(r"python|node|perl|ruby", lines[0])
            code = "\n".join(line[indent:] for line in lines[1:])
            yield Step(code, recipe.steps[0].line, given, language[0] if language else "")
        else:
            for line, step in zip(lines, recipe.steps, strict=True):
                yield Step(line.lstrip("@- \t"), step.line, given)


def _just_value(expression: str, known: Mapping[str, str]) -> str:
    expression = expression.strip()
    if re.fullmatch(r"""'[^']*'|"[^"]*\"""", expression):
        return expression[1:-1]
    return known.get(expression, ANYTHING)
