"""A policy file that has been parsed, and the problems found in it so far."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, NoReturn

from gateseal import strictjson
from gateseal.errors import InputError
from gateseal.patterns import lazy_pattern
from gateseal.policy.model import Place
from gateseal.policy.syntax.problems import InvalidPolicy, Problem, in_order, spell_place

Syntax = Literal["toml", "json", "yaml"]

_MAX_PROBLEMS = 100
_TOO_LONG = 10**1000
_SURROGATE = lazy_pattern(r"[\ud800-\udfff]")
# tomllib takes quadratic time and memory over the parts of one dotted key.
_LONG_DOTTED_KEY = lazy_pattern(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?>[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}"""
)

# Signs in a parser's message, or in the lines where it stopped, of what people often get wrong.
_SYNTAX_ADVICE = (
    (r"^Cannot declare \('rules'", "Merge the two, or add the exception as [[exceptions]]."),
    ("[\u2018\u2019\u201c\u201d]", "Replace the curly quotes with straight ones."),
    ("\u00a0", "Replace the no-break space with a plain one."),
    ("```", "Remove the Markdown fence."),
    (r"^illegal trail|^expecting(?s:.*),\s*[\]}]", "Remove the comma after the last member."),
    (r"^expecting(?s:.*)\n *//", "JSON cannot hold comments. Remove it."),
    ("", "Correct the file, and check it with `gateseal policy validate`."),
)


class Document:
    def __init__(
        self, name: str, data: Mapping[str, Any], text: str = "", syntax: Syntax = "json"
    ) -> None:
        self.name = name
        self.data = data
        self.is_preset = False
        self.problems: list[Problem] = []
        self._spoilt: list[Place] = []
        self._text = text
        self._syntax = syntax

    @property
    def is_empty_object(self) -> bool:
        """The text `{}`. Unlike an empty file, that is never a policy caught half saved."""
        return not self.data and self._syntax == "json" and bool(self._text)

    def problem(
        self,
        place: Place,
        cause: str,
        suggestion: str = "",
        severity: Literal["error", "warning"] = "error",
    ) -> Problem:
        line, column = self._position(place)
        return Problem(
            file=self.name,
            line=line,
            column=column,
            place=spell_place(place),
            cause=cause,
            suggestion=suggestion,
            severity=severity,
        )

    def report(self, place: Place, cause: str, suggestion: str = "") -> None:
        """Note an error and carry on, so that one reading finds them all."""
        self.blame(place, [self.problem(place, cause, suggestion)])

    def blame(self, place: Place, problems: Iterable[Problem]) -> None:
        """Note errors that spoil this place, which may lie in a file that it names."""
        self._spoilt.append(place)
        self.problems += problems
        if len(self.problems) >= _MAX_PROBLEMS:
            raise self.failure()

    def is_sound(self, *place: str) -> bool:
        """False once an error is known at or below this place. What follows from it is no news."""
        return all(spoilt[: len(place)] != place for spoilt in self._spoilt)

    def raise_problems(self) -> None:
        if self.problems:
            raise self.failure()

    def failure(self) -> InvalidPolicy:
        return InvalidPolicy(in_order(self.problems))

    def _position(self, place: Place) -> tuple[int | None, int | None]:
        keys = tuple(
            part
            for step in place
            for part in (step.split(".") if isinstance(step, str) else [step])
        )
        while keys and keys not in self._offsets:
            keys = keys[:-1]
        if not keys:
            return None, None
        offset = self._offsets[keys]
        return self._text.count("\n", 0, offset) + 1, offset - self._text.rfind("\n", 0, offset)

    @cached_property
    def _offsets(self) -> dict[Place, int]:
        from gateseal.policy.syntax.positions import offsets

        return offsets(self._text, self._syntax)


def parse(name: str, text: str, syntax: Syntax | None = None) -> Document:
    """`syntax` is by default told from the name's ending, or else from the text."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    syntax = syntax or _syntax_of(name, text)
    try:
        data = _PARSERS[syntax](text)
        strictjson.check_depth(data)
        _check_values(data)
    except RecursionError:
        _refuse(name, syntax, f"it is nested more than {strictjson.MAX_DEPTH} levels deep")
    except (ValueError, InputError) as error:
        _refuse(name, syntax, str(error), text)
    if not isinstance(data, dict):
        _refuse(name, syntax, "it is not a table of keys and values")
    return Document(name, data, text, syntax)


def _check_values(value: object) -> None:
    """TOML and YAML can spell values that could be neither sealed as JSON nor shown in an error."""
    if isinstance(value, dict | list | tuple | set):
        for member in value.items() if isinstance(value, dict) else value:
            _check_values(member)
    elif isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError("a string holds half of a surrogate pair")
    elif isinstance(value, int) and abs(value) >= _TOO_LONG:
        raise ValueError("a number has more than 1,000 digits")


def _syntax_of(name: str, text: str) -> Syntax:
    ending = name.rpartition(".")[2].lower()
    if ending in ("yaml", "yml"):
        return "yaml"
    if ending == "json" or text.lstrip().startswith("{"):
        return "json"
    if (
        ending != "toml"
        and re.search(r"^(---$|\w+:(\s|$))", text, re.MULTILINE)
        and not re.search(r"^\w+ *=", text, re.MULTILINE)
    ):
        return "yaml"
    return "toml"


def _refuse(name: str, syntax: Syntax, message: str, text: str = "") -> NoReturn:
    line = column = None
    if found := re.search(r" \(?at (?:line (\d+), column (\d+)|end of document)\)?\.?$", message):
        message = message[: found.start()]
        line, column = int(found[1] or text.rstrip().count("\n") + 1), int(found[2] or 1)
    message = message.removeprefix("it is not valid JSON: ").rstrip(".")
    lines = "\n".join(text.split("\n")[max(line - 2, 0) : line]) if line else ""
    clues = f"{message}\n{lines[-2000:]}"
    suggestion = next(advice for sign, advice in _SYNTAX_ADVICE if re.search(sign, clues))
    cause = f"not valid {syntax.upper()}: {message[:300]}"
    problem = Problem(file=name, line=line, column=column, cause=cause, suggestion=suggestion)
    raise InvalidPolicy([problem]) from None


def _parse_toml(text: str) -> Any:
    import tomllib

    if _LONG_DOTTED_KEY.search(text):
        raise RecursionError
    return tomllib.loads(text)


def _parse_yaml(text: str) -> Any:
    from gateseal.policy.syntax.strict_yaml import loads

    return loads(text)


_PARSERS = {
    "toml": _parse_toml,
    "json": lambda text: strictjson.loads(text, "it"),
    "yaml": _parse_yaml,
}
