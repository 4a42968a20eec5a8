"""Turning words into arguments: braces, tildes, parameters, substitutions, splitting and globs."""

import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from gateseal.effects import values
from gateseal.effects.findings import Findings
from gateseal.effects.shell import zsh
from gateseal.effects.shell.dialect import Dialect
from gateseal.effects.shell.state import State
from gateseal.effects.shell.syntax import (
    Arithmetic,
    Command,
    Parameter,
    Passage,
    Qualifiers,
    Substitution,
    Text,
    Word,
)
from gateseal.effects.shell.words import MODIFIERS
from gateseal.effects.values import ANYTHING, FOLDERS, NAME, STAR, Unknowable
from gateseal.patterns import lazy_pattern

_MOST_LISTED_NUMBERS = 16
_MOST_TRIMMED_LENGTH = 512
_MOST_SEPARATORS = 16

# These last only while one word is expanded. They mark what was not quoted, and what was.
_OPEN, _COMMA, _CLOSE, _TILDE, _SPLIT, _QUOTED = "\ufde0\ufde1\ufde2\ufde3\ufde4\ufde5"
_ACTIVATE = {"{": _OPEN, ",": _COMMA, "}": _CLOSE, "~": _TILDE}
_SETTLE = {_QUOTED: "", _OPEN: "{", _COMMA: ",", _CLOSE: "}", _TILDE: "~", _SPLIT: " "}
_BRACES = lazy_pattern(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}")
_RANGE = lazy_pattern(r"(-?\d{1,9}|[A-Za-z])\.\.(-?\d{1,9}|[A-Za-z])(\.\.-?\d+)?")
_LEADING_TILDE = lazy_pattern(f"^(\\w+=)?{_TILDE}([\\w.+-]*)(?=/|$)")
_PROGRAM_BY_NAME = lazy_pattern(f"={_QUOTED}?(?=[\\w.])")
_ANY_DEPTH = lazy_pattern(f"(?<![^/]){STAR}{{2,3}}(?=/)")
_SPAN = lazy_pattern(r"(\d{1,9})(?::(\d{1,9}))?")
_BLANKS = dict.fromkeys(" \t\n", _SPLIT)
_FIELD = lazy_pattern(f"[^{_SPLIT}]+")
_ASSIGNED_IN_ARITHMETIC = lazy_pattern(
    r"\b([A-Za-z_]\w*+)\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)|(?:\+\+|--)\s*([A-Za-z_]\w*)"
)
_HIDDEN_SUBSTITUTION = lazy_pattern(r"\[[^\]]{0,200}(\$\(|`)")

_WORDS = "$ ! ? # - RANDOM SECONDS LINENO PPID BASHPID UID EUID EPOCHSECONDS HOSTNAME OSTYPE"
_USUAL_VALUES = dict.fromkeys(_WORDS.split(), NAME) | {
    "HOME": "~",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "CLAUDE_CONFIG_DIR": "~/.claude",
    "CODEX_HOME": "~/.codex",
    "GNUPGHOME": "~/.gnupg",
    "KUBECONFIG": "~/.kube/config",
    "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
    "GOOGLE_APPLICATION_CREDENTIALS": "~/.config/gcloud/application_default_credentials.json",
    "HISTFILE": "~/.bash_history",
    "BASH": "/bin/bash",
    "0": "bash",
    "IFS": " \t\n",
}


class Expander:
    """Expands the words of one command. Expansion can assign, so read `state` afterwards."""

    def __init__(
        self,
        state: State,
        found: Findings,
        dialect: Dialect,
        substitute: Callable[[Substitution, State], str],
    ) -> None:
        self.state = state
        self._found, self._surroundings, self.budget = found, found.surroundings, found.budget
        self.is_zsh = dialect.is_zsh
        self._substitute = substitute

    def arguments(self, words: list[Word]) -> list[str]:
        arguments: list[str] = []
        self.budget.spend(len(words))
        for word in words:
            if isinstance(word, str):
                arguments.append(word)
            elif word and isinstance(word[-1], Qualifiers):
                arguments += self._qualified(self.arguments([word[:-1]]), word[-1])
            else:
                for choice in self._expand_braces(self._marked(word, splits=True)):
                    self.budget.spend(4 + choice.count(_SPLIT))
                    arguments += map(self._argument, _FIELD.findall(self._expand_start(choice)))
        return arguments

    def _argument(self, field: str) -> str:
        if STAR * 2 + "/" in field and self.is_zsh():
            return _ANY_DEPTH.sub(FOLDERS, _settled(field))
        return _settled(field)

    def _qualified(self, patterns: list[str], qualifiers: Qualifiers) -> list[str]:
        text = self.text(qualifiers.inside)
        self.budget.spend(len(text))
        selection = zsh.selection(text)
        if not selection.is_valid:
            # Neither shell would run it, but Codex can hand a command to any interpreter.
            raise Unknowable("its parentheses are a syntax error in both bash and zsh")
        self._found.globs_match_dot_files |= selection.matches_dot_files
        for code in selection.code:
            for pattern in patterns:
                command = Command(code, [], ["eval", code], [])
                self._substitute(
                    Substitution("$", command, True), self.state.assign("REPLY", pattern)
                )
        patterns = [self._modified(pattern, selection.modifiers) for pattern in patterns]
        return [*selection.added_words, *patterns, *([ANYTHING] if selection.code else [])]

    def text(self, word: Word) -> str:
        """A word where nothing is split or globbed, as in an assignment."""
        if isinstance(word, str):
            return word
        return _settled(self._expand_start(self._marked(word, splits=False)))

    def variable(self, name: str) -> tuple[str, ...]:
        variables = self.state.variables
        name = "*" if name == "argv" and self.is_zsh() else name
        if name == "*" or (name.isdigit() and name != "0"):
            arguments = variables.get("@", (ANYTHING,))
            if name == "*" or arguments == (ANYTHING,):
                return arguments
            if any(map(values.has_glob, arguments[: int(name[:9]) - 1])):
                return (values.blurred(*arguments),)  # A glob is any number of words.
            return arguments[int(name[:9]) - 1 : int(name[:9])]
        return variables[name] if name in variables else (self._inherited(name),)

    def assign(self, name: str, *elements: str) -> None:
        self.budget.spend(2 * self.state.steps_to_copy + len(elements))
        self.state = self.state.assign(name, *elements)

    def is_array(self, name: str) -> bool:
        marked = name in ("@", "*", "argv") or f"array {name}" in self.state.variables
        return marked or len(self.variable(name)) > 1

    def calculate(self, expression: str) -> str:
        self.refuse_hidden_code(expression)
        self.budget.spend_on_search(expression)
        for match in _ASSIGNED_IN_ARITHMETIC.finditer(expression):
            self.assign(match[1] or match[2], NAME)
        return NAME

    def refuse_hidden_code(self, expression: str) -> None:
        """bash evaluates variables named in arithmetic, and runs `$(...)` in their subscripts."""
        stored = (text for array in self.state.variables.values() for text in array)
        for text in (expression, *stored):
            self.budget.spend(1 + len(text) // 1000)
            if "[" in text and ("$(" in text or "`" in text):
                self.budget.spend(len(text) // 5 + 4 * text.count("["))
                if _HIDDEN_SUBSTITUTION.search(text):
                    raise Unknowable("it may run code from an array subscript")

    def _inherited(self, name: str) -> str:
        around = self._surroundings
        if value := dict(around.variables).get(name):
            return value
        if name in _USUAL_VALUES:
            return _USUAL_VALUES[name].replace("~", around.home, 1)
        if name == "SHELL":
            return "/bin/zsh" if self.is_zsh() else "/bin/sh"
        if name == "PWD":
            return self.state.cwd
        if name == "TMPDIR":
            return values.temporary_folder(around)
        if name in ("USER", "LOGNAME"):
            return os.path.basename(around.home)
        if name in ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"):
            return around.project or ANYTHING
        return around.gate_home if name == "GATESEAL_HOME" else self._found.variable(name)

    def _marked(self, word: Word, *, splits: bool) -> str:
        if isinstance(word, str):
            return word
        pieces = []
        length = 0
        for part in word:
            if isinstance(part, Text):
                if part.quoted:
                    piece = _QUOTED + part.text
                else:
                    piece = values.replaced(part.text, _ACTIVATE)
                    piece = values.globbing(piece, bracket=len(word) > 1) if splits else piece
            elif isinstance(part, Passage):
                piece = _QUOTED + self._passage(part)
            elif isinstance(part, Arithmetic):
                piece = self.calculate(self.text(part.expression))
            elif isinstance(part, Substitution):
                piece = self._result((self._substitute(part, self.state),), part.quoted, splits)
            elif isinstance(part, Qualifiers):
                piece = f"{_QUOTED}({self.text(part.inside)})"
            else:
                piece = self._parameter_result(part, splits)
            self.budget.spend(4 + len(piece) // 10)
            pieces.append(piece)
            length += len(piece)
            values.check_length(length)
        return "".join(pieces)

    def _passage(self, passage: Passage) -> str:
        results = {spelling: self.text(word) for spelling, word in passage.expansions.items()}
        self.budget.spend(len(passage.pieces) // 4)
        pieces = passage.pieces.copy()
        pieces[1::2] = map(results.__getitem__, pieces[1::2])
        return values.joined(pieces)

    def _parameter_result(self, parameter: Parameter, splits: bool) -> str:
        elements = self._parameter(parameter)
        result = self._result(elements, parameter.quoted, splits)
        if parameter.quoted or not splits:
            return result
        if (result == _SPLIT.join(elements) and not parameter.flags) or not self.is_zsh():
            return result
        # zsh neither splits a value nor takes it for a glob, unless a flag says so.
        if "~" in parameter.flags:
            elements = tuple(
                self._expand_start(values.globbing(re.sub("^~", _TILDE, each))) for each in elements
            )
        words = [_QUOTED + each for each in elements if each]
        if "^" in parameter.flags and words[1:]:
            return _OPEN + _COMMA.join(words) + _CLOSE
        return _SPLIT.join(words)

    def _result(self, elements: tuple[str, ...], quoted: bool, splits: bool) -> str:
        if quoted or not splits:
            return _SPLIT.join(_QUOTED + element for element in elements)
        text = _SPLIT.join(elements)
        if "IFS" not in self.state.variables:
            return values.globbing(values.replaced(text, _BLANKS))
        separators = "".join(self.state.variables["IFS"])
        if not values.is_literal(separators) or len(separators) > _MOST_SEPARATORS:
            return values.blurred(text)
        return values.globbing(values.replaced(text, dict.fromkeys(separators, _SPLIT)))

    def _expand_start(self, text: str) -> str:
        """A leading `~`, or zsh's `=name` for the path of a program."""
        if text[:1] == "=" and (equals := _PROGRAM_BY_NAME.match(text)) and self.is_zsh():
            return ("" if "/" in text else "/usr/bin/") + text[equals.end() :]
        match = _LEADING_TILDE.match(text) if _TILDE in text else None
        if match is None:
            return text
        home, user = self._surroundings.home, match[2]
        if user in ("", "+", "-"):
            folder = "".join(self.variable({"": "HOME", "+": "PWD", "-": "OLDPWD"}[user]))
        elif user.lstrip("+-").isdigit():
            folder = ANYTHING
        elif user in self.state.variables and self.is_zsh():
            folder = "".join(self.variable(user))  # To zsh, any variable can name a folder.
        elif user == os.path.basename(home):
            folder = home
        else:
            folder = "/root" if user == "root" else f"{os.path.dirname(home)}/{user}"
        return (match[1] or "") + folder + text[match.end() :]

    def _parameter(self, parameter: Parameter) -> tuple[str, ...]:
        if parameter.operator == "@(":
            self.text(parameter.operand)
            return ()
        name, flags = parameter.name, parameter.flags
        if parameter.inner is None:
            elements = self.variable(name) if name else ()
        else:
            inner = self._marked(parameter.inner, splits=True)
            elements = tuple(map(_settled, _FIELD.findall(inner)))
        self.budget.spend(4 + len(elements) + sum(map(len, elements)) // 64)
        if flags.startswith("(P)"):
            elements, flags = self._named_by(elements), flags.removeprefix("(P)")
        index = name if parameter.index is None else self.text(parameter.index)
        if index not in ("@", "*"):
            if parameter.index is not None:
                is_array = len(elements) > 1 or self.is_array(name)
                elements = self._subscripted(elements, index, is_array)
            elif name and len(elements) > 1 and not self.is_zsh():
                elements = elements[:1]
        if parameter.prefix == "!":
            elements = self._named_by(elements)[:1]
        stay_apart = index == "@" or "@" in flags
        if parameter.quoted and not stay_apart and len(elements) > 1 and self.is_zsh():
            elements = (" ".join(elements),)
        if parameter.operator:
            elements = self._operate(parameter, elements)
        if flags:
            self.budget.spend(sum(map(len, elements)) // 4)
            elements = zsh.flagged(elements, flags)
        if parameter.prefix in ("#", "+"):
            return (NAME,)
        if stay_apart or (len(elements) > 1 and (flags or self.is_zsh())):
            return elements
        return (" ".join(elements),)

    def _named_by(self, elements: tuple[str, ...]) -> tuple[str, ...]:
        self.refuse_hidden_code("")
        name = "".join(elements)
        return self.variable(name) if name.isidentifier() else (ANYTHING,)

    def _subscripted(
        self, elements: tuple[str, ...], index: str, is_array: bool
    ) -> tuple[str, ...]:
        if index.isdecimal() and all(map(values.is_literal, elements)):
            in_bash = elements[int(index[:9]) : int(index[:9]) + 1]
        else:
            self.calculate(index)
            in_bash = elements if len(elements) == 1 else (values.blurred(*elements),)
        in_zsh = zsh.subscripted(elements, index, is_array=is_array)
        return in_zsh if in_zsh != in_bash and self.is_zsh() else in_bash

    def _modified(self, value: str, modifiers: str) -> str:
        self.budget.spend(modifiers.count(":") * (4 + len(value) // 8))
        return zsh.modified(value, modifiers, self.state.cwd, self._found.resolve)

    def _operate(self, parameter: Parameter, elements: tuple[str, ...]) -> tuple[str, ...]:
        operator, whole = parameter.operator, "".join(elements)
        if operator == "::=":
            self.assign(parameter.name, self.text(parameter.operand))
            return self.variable(parameter.name)
        if operator[-1] in "-=+?":
            operand = self.text(parameter.operand)
            if values.has_hole(whole) and not values.HOLE.sub("", whole):
                whole = values.without_secrets(whole) if operator[-1] == "+" else whole
                return (values.blurred(whole, operand),) if operator[-1] in "-=+" else elements
            is_set = bool(whole if operator[0] == ":" else elements)
            if operator[-1] == "+":
                return (operand,) if is_set else ()
            if operator[-1] == "=" and not is_set:
                self.assign(parameter.name, operand)
            return elements if is_set or operator[-1] == "?" else (operand,)
        operand = self._marked(parameter.operand, splits=True)
        if operator == "@" and operand == "P":
            raise Unknowable("it expands a variable as a prompt, which can run code")
        is_letter = operand.lstrip(_QUOTED)[:1].isalpha()
        if operator == MODIFIERS or (operator == ":" and is_letter and self.is_zsh()):
            modifiers = ":" + _settled(operand).removeprefix(":")
            return tuple(self._modified(element, modifiers) for element in elements)
        if operator == ":":
            self.calculate(operand)
            if parameter.index is not None or len(elements) > 1 or parameter.name in ("@", "*"):
                return (values.blurred(whole),)
        edited = []
        for element in elements:
            # Trimming tries every place to cut, with a pattern that has to be compiled.
            length = min(len(element) + 10 * len(operand), 10 * _MOST_TRIMMED_LENGTH)
            self.budget.spend(20 + 6 * length + len(operand) // 16)
            edited.append(_edited(element, operator, self._expand_start(operand)))
        return tuple(edited)

    def _expand_braces(self, text: str) -> list[str]:
        if _CLOSE not in text:
            return [text]
        finished: dict[str, None] = {}
        waiting = [text]
        while waiting:
            text = waiting.pop()
            if match := _BRACES.search(text):
                before, after = text[: match.start()], text[match.end() :]
                choices = _choices(match[1])
                self.budget.spend(len(choices) * (4 + len(text) // 16))
                waiting += [before + choice + after for choice in reversed(choices)]
            else:
                finished[text] = None
        return list(finished)


def _settled(text: str) -> str:
    return text if text.isascii() else values.replaced(text, _SETTLE)


def _edited(value: str, operator: str, marked_operand: str) -> str:
    operand = _settled(marked_operand)
    if values.has_hole(value) or max(len(value), len(operand)) > _MOST_TRIMMED_LENGTH:
        return values.blurred(value, operand)
    if operator in ("/", "//"):
        old, new = (
            _settled(side)
            for side in [*re.split(f"(?<!{_QUOTED})/", marked_operand, maxsplit=1), ""][:2]
        )
        if old and values.is_literal(old) and "&" not in new:
            return value.replace(old, values.unglobbed(new), 1 if operator == "/" else -1)
    elif values.has_hole(operand) or NAME in operand:
        return values.blurred(value, operand)
    elif operator in ("#", "##", "%", "%%"):
        return _trimmed(value, operator, values.as_glob(operand))
    elif operator in ("^^", ",,") and not operand:
        return value.upper() if operator == "^^" else value.lower()
    elif operator == ":" and values.is_literal(value) and (span := _SPAN.fullmatch(operand)):
        return value[int(span[1]) :][: int(span[2]) if span[2] else None]
    return NAME if value == NAME and operator[0] != "/" else values.blurred(value)


def _trimmed(value: str, operator: str, pattern: str) -> str:
    if "[:" in pattern or "[^" in pattern:
        return values.blurred(value)
    cuts = range(len(value) + 1)
    for cut in cuts if operator in ("#", "%%") else reversed(cuts):
        removed, kept = value[:cut], value[cut:]
        if operator[0] == "%":
            removed, kept = kept, removed
        if fnmatchcase(removed, pattern):
            return kept
    return value


def _choices(inside: str) -> list[str]:
    if _COMMA in inside:
        return inside.split(_COMMA)
    span = _RANGE.fullmatch(inside)
    if span is None or span[1].isalpha() != span[2].isalpha():
        return ["{" + inside + "}"]
    first, last = (ord(end) if end.isalpha() else int(end) for end in (span[1], span[2]))
    steps = range(first, last + 1) if first <= last else range(first, last - 1, -1)
    if span[1].isalpha():
        return [chr(step) for step in steps]
    padded = re.search(r"(?<!\d)0\d", inside)
    return [NAME] if padded or len(steps) > _MOST_LISTED_NUMBERS else [str(step) for step in steps]
