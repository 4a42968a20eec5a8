"""Reading one word by the shell's rules for quotes, escapes and expansions."""

import re
from abc import ABC, abstractmethod

from gateseal.effects import values
from gateseal.effects.budget import Budget
from gateseal.effects.shell.dialect import Dialect
from gateseal.effects.shell.syntax import (
    Arithmetic,
    Node,
    Parameter,
    Part,
    Passage,
    Qualifiers,
    Substitution,
    Text,
    Word,
)
from gateseal.effects.values import Unknowable
from gateseal.patterns import lazy_pattern

MOST_DEPTH = 32

MODIFIERS = "modifiers"
"""The operator of zsh's `$name:h`."""
NUMBER_RANGE = lazy_pattern(r"<\d*+-\d*+>")
EMPTY_PARENTHESES = lazy_pattern(r"[ \t]*+\([ \t]*+\)")

_PLAIN_WORD = lazy_pattern(
    r"(?!=[^\s=])[^ \t\n|&;()<>\\'\"`$*?\[{}~]++(?=[ \t\n|&;)]|[<>](?![(\d-])|\Z)"
)
_UNQUOTED = lazy_pattern(r"[^ \t\n|&;()<>\\'\"`$]+")
_IN_QUOTES = lazy_pattern(r'[^\\"`$]+')
_SIMPLE_EXPANSION = lazy_pattern(
    r"""(\\[^\0] | \$\{\w[\w :./%\#-]*+\}
    | \$(?:[A-Za-z_][A-Za-z0-9_]*+|[0-9@*\#?$!-](?!\w))(?!\\\n|\[|:[A-Za-z])
    | \$\([\w :./%+=,|-]*+\) | `[\w :./%+=,|-]*+` | \$\(\([\w */%+-]*+\)\))""",
    re.VERBOSE,
)
_PASSAGE = lazy_pattern(
    rf"(?>[^\\`$]++ | \$(?=[\s.,/'\")]) | {_SIMPLE_EXPANSION.pattern}){{1,2000}}", re.VERBOSE
)
_IN_BRACKETS = lazy_pattern(r"[^\\'\"`$(){}\[\]]+")
_NAME = lazy_pattern(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_PREFIX = lazy_pattern(r"[#!+](?=[\w@*]|\$[{(])|")
_BRACED_NAME = lazy_pattern(r"[A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*#?$!-]|(?=:)")
_OPERATOR = lazy_pattern(r"::=|:?[-=?+]|##?|%%?|/[/#%]?|\^\^?|,,?|~~?|:[#|*^/]?|[@*]|(?=\})")
_ZSH_FLAGS = lazy_pattern(r"(?:\((?>[^()]|\([^()]{0,16}+\)){0,64}+\))?[=~^]*+")
_ZSH_NAME = lazy_pattern(r"([=~^]*+)([#+]?)([A-Za-z_][A-Za-z0-9_]*+|[0-9]++|[@*])")
_ZSH_SUBSCRIPT = lazy_pattern(r"\[[^\]\n\"']{1,200}+\]")
_ZSH_MODIFIERS = lazy_pattern(
    r"(?>:[gfw]*+(?:[aAcehlPqQrtu]|[FW]\W|s([^\s\"'])(?>(?!\1)[^\s\"']){1,200}+\1"
    r"(?>(?!\1)[^\s\"';&|<>()$`\\]){0,200}+\1?))++"  # The whole is a (?> group too.
)
_BACKQUOTED = lazy_pattern(r"((?>[^\\`]++|\\.)*+)`", re.S)
_ANSI_QUOTED = lazy_pattern(r"((?>[^\\']++|\\.)*+)'", re.S)
_ESCAPABLE_IN_DOCUMENT = "$`\\"
_CLOSERS = {"(": ")", "[": "]"}


class SyntaxFault(Unknowable):
    def __init__(self, what: str) -> None:
        super().__init__(f"it does not parse ({what})")


class WordReader(ABC):
    def __init__(self, text: str, budget: Budget, dialect: Dialect, depth: int) -> None:
        self.text, self.at = text, 0
        self.budget, self.step = budget, budget.spend
        self.dialect, self.is_zsh = dialect, dialect.is_zsh
        self.depth = depth

    @abstractmethod
    def script_in_parentheses(self) -> Node:
        """Read commands up to and including the closing parenthesis."""

    @abstractmethod
    def script_of(self, text: str) -> Node:
        """Parse another text, one level down."""

    def word(self) -> Word | None:
        if plain := _PLAIN_WORD.match(self.text, self.at):
            self.at = plain.end()
            return plain[0]
        start = self.at
        parts: list[Part] = []
        while True:
            self.step()
            character = self.text[self.at : self.at + 1]
            if self.at == start and self.text.startswith("=(", start) and self.is_zsh():
                self.at += 2
                parts.append(Substitution("<", self.script_in_parentheses(), True))
            elif run := _UNQUOTED.match(self.text, self.at):
                self.at = run.end()
                parts.append(Text(run[0], False))
                if run[0][-1] in "?*+@!" and self.sees("(") and not self.is_zsh():
                    # An extended glob matches no more than a star does.
                    self.at += 1
                    parts[-1] = Text(run[0][:-1] + "*", False)
                    parts.append(Parameter("", True, operator="@(", operand=self.until(")")))
            elif self.take("<(") or self.take(">("):
                parts.append(Substitution(character, self.script_in_parentheses(), True))
            elif character in ("(", "<") and self._zsh_pattern(parts):
                continue
            elif not character or not self._quoting(parts, quoted=False):
                return tuple(parts) if self.at > start else None

    def _zsh_pattern(self, parts: list[Part]) -> bool:
        """Read `<1-9>`, `(a|b)` or a glob's qualifiers, if one starts here."""
        if (numbers := NUMBER_RANGE.match(self.text, self.at)) and self.is_zsh():
            self.at = numbers.end()
            parts.append(Text("*", False))
            return True
        if not self.sees("(") or EMPTY_PARENTHESES.match(self.text, self.at) or not self.is_zsh():
            return False
        self.at += 1
        inside = self.until(")")
        bare = "".join(part.text for part in inside if isinstance(part, Text) and not part.quoted)
        ends_word = self.text[self.at : self.at + 1] in " \t\n;&|)<>}"
        if parts and ends_word and "|" not in bare:
            parts.append(Qualifiers(inside))
        elif "(" in bare or "," in bare:
            parts += (Text("{,.}*", False), Parameter("", True, operator="@(", operand=inside))
        elif "|" in bare:
            # Braces make the same names, whether or not the files exist.
            parts += (Text("{", False), *map(_with_commas, inside), Text("}", False))
        else:
            parts += inside
        return True

    def document(self) -> Word:
        """The whole text, as the body of a here-document whose delimiter is not quoted."""
        parts: list[Part] = []
        while self.at < len(self.text):
            self.step()
            if run := _PASSAGE.match(self.text, self.at):
                self.at = run.end()
                pieces = _SIMPLE_EXPANSION.split(run[0])
                self.step(len(pieces))
                expansions = {each: self._alone(each) for each in dict.fromkeys(pieces[1::2])}
                parts.append(Passage(pieces, expansions))
            else:
                parts += self._special(_ESCAPABLE_IN_DOCUMENT)
        return tuple(parts)

    def _alone(self, expansion: str) -> Word:
        self.step()
        outer = self.text, self.at
        self.text, self.at = expansion, 0
        parts = self._special(_ESCAPABLE_IN_DOCUMENT)
        self.text, self.at = outer
        return parts

    def until(self, closer: str, *, quoted: bool = False) -> tuple[Part, ...]:
        """The inside of a bracket that has just been opened, where blanks separate nothing."""
        self.descend()
        parts: list[Part] = []
        nested = 0
        while True:
            self.step()
            character = self.text[self.at : self.at + 1]
            if not character:
                raise SyntaxFault(f"a `{closer}` is missing")
            if run := _IN_BRACKETS.match(self.text, self.at):
                self.at = run.end()
                parts.append(Text(run[0], quoted))
            elif character == "'" and quoted:
                # Here single quotes hide a closing bracket, and yet do not stop expansion.
                self.at += 1
                inside = self._single_quoted()
                if "$(" in inside or "`" in inside:
                    raise Unknowable("it has a substitution in doubtful quotes")
                parts.append(Text(values.ANYTHING if "$" in inside else f"'{inside}'", True))
            elif not self._quoting(parts, quoted=quoted):
                self.at += 1
                if character == closer and nested == 0:
                    self.depth -= 1
                    return tuple(parts)
                nested += (_CLOSERS.get(character) == closer) - (character == closer)
                parts.append(Text(character, quoted))

    def arithmetic(self) -> Arithmetic | None:
        """What stands in `((...))`, unless those turn out to be two subshells."""
        start = self.at
        if self.take("(("):
            self.step(40)
            depth = self.depth
            try:
                expression = self.until(")", quoted=True)
                if self.take(")"):
                    return Arithmetic(expression)
            except SyntaxFault:
                self.depth = depth
        self.at = start
        return None

    def sees(self, expected: str | tuple[str, ...]) -> bool:
        return self.text.startswith(expected, self.at)

    def take(self, expected: str) -> bool:
        found = self.text.startswith(expected, self.at)
        if found:
            self.at += len(expected)
        return found

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MOST_DEPTH:
            raise Unknowable("it is nested too deeply")

    def _quoting(self, parts: list[Part], *, quoted: bool) -> bool:
        """Read a quotation, an escape or an expansion, if one starts here."""
        character = self.text[self.at]
        if character not in "\\'\"`$":
            return False
        self.at += 1
        if character == "\\":
            escaped = self.text[self.at : self.at + 1]
            self.at += len(escaped)
            if escaped != "\n":
                parts.append(Text(escaped or "\\", True))
        elif character == "'":
            parts.append(Text(self._single_quoted(), True))
        elif character == "`":
            parts.append(self._backquoted(quoted, "$`\\"))
        elif character == '"' or self.take('"'):
            count = len(parts)
            self._double_quoted(parts)
            if not self.take('"'):
                raise SyntaxFault("a quotation is not closed")
            if len(parts) == count:
                parts.append(Text("", True))
        elif self.take("'"):
            text = values.unescaped(self._closed(_ANSI_QUOTED))
            self.step(len(text) // 2)
            parts.append(Text(text.partition("\0")[0], True))
        else:
            parts.append(self._dollar(quoted))
        return True

    def _double_quoted(self, parts: list[Part]) -> None:
        while self.at < len(self.text) and self.text[self.at] != '"':
            self.step()
            if run := _IN_QUOTES.match(self.text, self.at):
                self.at = run.end()
                parts.append(Text(run[0], True))
            else:
                parts += self._special('$`\\"')

    def _special(self, escapable: str) -> tuple[Part, ...]:
        """What a dollar, a backquote or a backslash starts, in text that is not split."""
        if self.take("$"):
            return (self._dollar(True),)
        if self.take("`"):
            return (self._backquoted(True, escapable),)
        escaped = self.text[self.at + 1 : self.at + 2]
        self.at += 1 + len(escaped)
        if escaped == "\n":
            return ()
        return (Text(escaped if escaped in escapable else "\\" + escaped, True),)

    def _single_quoted(self) -> str:
        end = self.text.find("'", self.at)
        if end < 0:
            raise SyntaxFault("a quotation is not closed")
        text, self.at = self.text[self.at : end], end + 1
        self.budget.spend_on_copy(text)
        return text

    def _closed(self, quotation: re.Pattern[str]) -> str:
        match = quotation.match(self.text, self.at)
        if match is None:
            raise SyntaxFault("a quotation is not closed")
        self.at = match.end()
        self.budget.spend_on_search(match[1])
        return match[1]

    def _backquoted(self, quoted: bool, escapable: str) -> Substitution:
        script = re.sub(f"\\\\([{re.escape(escapable)}])", r"\1", self._closed(_BACKQUOTED))
        return Substitution("$", self.script_of(script), quoted)

    def _dollar(self, quoted: bool) -> Part:
        name = _NAME.match(self.text, self.at)
        if (longer := _ZSH_NAME.match(self.text, self.at)) and (
            parameter := self._zsh_parameter(longer, name.end() if name else 0, quoted)
        ):
            return parameter
        if name:
            self.at = name.end()
            # Braces and continued lines are resolved first, and may make the name longer.
            if self.text.startswith("{", self.at) and not quoted:
                return Text(values.ANYTHING, False)
            if re.match(r"\\\n\w", self.text[self.at : self.at + 3]):
                return Text(values.ANYTHING, quoted)
            return Parameter(name[0], quoted)
        if self.take("\\\n"):
            raise Unknowable("an expansion is split over two lines")
        if arithmetic := self.arithmetic():
            return arithmetic
        if self.take("("):
            return Substitution("$", self.script_in_parentheses(), quoted)
        if self.take("["):
            return Arithmetic(self.until("]", quoted=True))
        return self._braced(quoted) if self.take("{") else Text("$", quoted)

    def _zsh_parameter(self, name: re.Match[str], end_in_bash: int, quoted: bool) -> Part | None:
        """zsh needs no braces for `$=name`, `$#name`, `$10`, `$name[1]` or `$name:h`."""
        end = name.end()
        has_index = _ZSH_SUBSCRIPT.match(self.text, end)
        goes_on = end != end_in_bash or has_index or _ZSH_MODIFIERS.match(self.text, end)
        if not (goes_on and self.is_zsh()):
            return None
        self.at = end + bool(has_index)
        parameter = Parameter(name[3], quoted, name[2], flags=name[1])
        parameter.index = self.until("]") if has_index else None
        if modifiers := _ZSH_MODIFIERS.match(self.text, self.at):
            self.at = modifiers.end()
            parameter.operator, parameter.operand = MODIFIERS, modifiers[0]
            if modifiers[1] and self.sees(("$", "`", "\\", "'")):
                return Text(values.ANYTHING, quoted)  # The replacement in `:s` may go on.
        return parameter

    def _braced(self, quoted: bool) -> Parameter:
        """The forms of both shells are read, since each one's own are errors in the other."""
        parameter = Parameter("", quoted, flags=self._expect(_ZSH_FLAGS))
        parameter.prefix = self._expect(_PREFIX)
        if self.sees(("${", "$(", '"')):
            inner: list[Part] = []
            self.descend()
            self._quoting(inner, quoted=quoted)
            self.depth -= 1
            parameter.inner = tuple(inner)
        else:
            parameter.name = self._expect(_BRACED_NAME)
        parameter.index = self.until("]") if self.take("[") else None
        if self.take("["):
            # zsh's `${name[1][2]}` is `${${name[1]}[2]}`.
            first = Parameter(parameter.name, quoted, index=parameter.index, inner=parameter.inner)
            parameter.name, parameter.inner, parameter.index = "", (first,), self.until("]")
        parameter.operator = self._expect(_OPERATOR)
        is_pattern = parameter.operator[:1] in "#%/^,"
        parameter.operand = self.until("}", quoted=quoted and not is_pattern)
        return parameter

    def _expect(self, piece: re.Pattern[str]) -> str:
        match = piece.match(self.text, self.at)
        if match is None:
            raise SyntaxFault("a `${` holds something unfamiliar")
        self.at = match.end()
        return match[0]


def _with_commas(part: Part) -> Part:
    if isinstance(part, Text) and not part.quoted:
        return Text(part.text.replace("|", ","), False)
    return part
