"""Reading a piece of Python, JavaScript, Perl, Ruby or PHP, to find the calls that it makes.

This is no interpreter. It follows literals through variables and joins into the calls that
`inline_calls` knows, which is what an agent's one-off script consists of.
"""

import re

from gateseal.effects import values
from gateseal.effects.programs.call import Call
from gateseal.effects.programs.inline_calls import (
    JOBS,
    TELLING_WORDS,
    TEMPORARY_NAME,
    Library,
    Value,
    each_of,
    flat,
    job_of,
    joined,
)
from gateseal.effects.values import ANYTHING, Unknowable
from gateseal.patterns import lazy_pattern

_KNOWN_NAMES = {"sys.executable": "python", "process.execPath": "node", "__dirname": "."}
_STRING = (
    r'''"""(?>[^"\\]++|\\.|"(?!""))*+"""|\'\'\'(?>[^'\\]++|\\.|'(?!''))*+\'\'\''''
    r"""|"(?>[^"\\\n]++|\\.)*+"|'(?>[^'\\\n]++|\\.)*+'|`(?>[^`\\]++|\\.)*+`"""
)
_TOKEN = rf"(?:\b[rRbBfFuU]{{1,2}})?(?<!\\)(?:{_STRING})|[$@]?\w+|[=!<>]=+|=>|::|->|\n|\S"
_REPLACEMENT = "|".join(
    rf"\bs[{mark}](?:(?>[^\\{mark}\n]++|\\.)*+[{mark}]){{2}}(?![a-z]*e)" for mark in "/|#"
)
_TOKENS = {
    "python": lazy_pattern(rf"#[^\n]*|({_TOKEN})", re.S),
    "javascript": lazy_pattern(rf"//[^\n]*|({_TOKEN})", re.S),
    "perl": lazy_pattern(rf"(?<!\S)#[^\n]*|{_REPLACEMENT}|({_TOKEN})", re.S),
}
_INTERPOLATION = lazy_pattern(r"\$ENV\{\w+\}|[$#]?\{([^{}]*)\}|\$(\w+)")
_USES_GATESEAL = lazy_pattern(
    r"(?:import|from)\s+gateseal(\.|\s+import\s+)"
    r"(cli|approval|approver|keys|home|store|gate|web|__main__)\b"
    r"|(?:import|from)\s+gateseal\.evidence(\.|\s+import\s+)(recovery|archiving|erasure|retention)"
    r"|run_module\(.gateseal"
)
_RUNS_WHAT_IT_FETCHES = lazy_pattern(r"\.then\((eval\)|\(?\w+\)? ?=> ?eval\()")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MOST_DEPTH = 64


def follow_code(call: Call, code: str, language: str, arguments: list[str]) -> None:
    call.found.budget.spend_on_search(code)
    if not any(word in code for word in TELLING_WORDS):
        return
    if _USES_GATESEAL.search(code):
        call.flag("gateseal.admin", "the code drives Gateseal's own machinery")
    if _RUNS_WHAT_IT_FETCHES.search(code) and "fetch" in code:
        call.flag("download.run", "the code comes from the network")
    tokens, starts = [], []
    for token in _TOKENS[language].finditer(code):
        call.found.budget.spend(2)
        if token[1]:
            tokens.append(token[1])
            starts.append(token.start())
    library = Library(call, tokens, language, lambda by, text: follow_code(by, text, language, []))
    _Reader(library, arguments, code, starts).block("")


class _Reader:
    def __init__(
        self, library: Library, arguments: list[str], code: str, starts: list[int]
    ) -> None:
        self._code, self._starts = code, starts
        self.library, self.call, self.language = library, library.call, library.language
        self.tokens, self.at = [*library.tokens, "", ""], 0
        self.variables: dict[str, Value] = {}
        for path, _ in self.call.found.scripts_running[-1:]:
            if path.endswith((".py", "js", "ts")):
                self.variables = {"__file__": path, "__dirname": path.rpartition("/")[0]}
        self.arguments = arguments
        self._loop_variables: set[str] = set()
        self._depth = 0

    def block(self, closer: str) -> list[Value]:
        """The values up to a closing bracket."""
        found: list[Value] = []
        while (token := self.tokens[self.at]) and token != closer:
            following = self.tokens[self.at + 1]
            if token in (",", ";", "\n", ")", "]", "}"):
                self.at += 1
            elif following in ("=", "in", "of") and _is_name(token):
                self.at += 2
                if not {"Map", "Set", "URLSearchParams"}.isdisjoint(
                    self.tokens[self.at : self.at + 2]
                ):
                    self.library.collections.add(token)
                value = self.variables[token] = self._expression()
                if following != "=":
                    self._loop_variables.add(token)
                if closer == ")" and following == "=":
                    is_plain = token in ("mode", "args", "file", "path")
                    found.append(value if is_plain else [token, *each_of(value)])
            elif token == "as" and found:
                self.variables[following] = found[-1]
                self.at += 1
            else:
                found.append(self._expression())
        self.at += bool(token)
        return found

    def _expression(self) -> Value:
        value = self._chain()
        while (operator := self.tokens[self.at]) in ("+", "/") or (
            operator == "." and self.language == "perl"
        ):
            self.at += 1
            right = self._chain()
            if isinstance(value, list) and isinstance(right, list) and operator == "+":
                value = value + right
            else:
                value = joined([value, right], "/" if operator == "/" else "")
            self._pay_for(value)
        return value

    def _pay_for(self, value: Value) -> None:
        texts = each_of(value)
        self.call.found.budget.spend(2 + len(texts) // 2 + sum(map(len, texts)) // 64)

    def _chain(self) -> Value:
        self._depth += 1
        if self._depth > _MOST_DEPTH:
            raise Unknowable("its code is nested too deeply")
        value = self._term()
        self._depth -= 1
        self._pay_for(value)
        return value

    def _term(self) -> Value:
        token = self.tokens[self.at]
        if not token or token in ",;\n)]}":
            return ANYTHING
        self.at += 1
        name, receiver = "", None
        value: Value = ANYTHING
        if token in _CLOSERS:
            inside = self.block(_CLOSERS[token])
            value = inside[0] if len(inside) == 1 and token == "(" else flat(inside)
        elif len(token) > 1 and token[-1] in "'\"`":
            value = self._string(token)
        elif _is_name(token):
            name, value = token, self.variables.get(token, _KNOWN_NAMES.get(token, ANYTHING))
        while True:
            token = self.tokens[self.at]
            if token in (".", "::", "->", "("):
                self._pay_for(value)
            following = self.tokens[min(self.at + 1, len(self.tokens) - 1)]
            is_member = following.isidentifier() and not (
                following in JOBS and not name and token == "." and self.language == "perl"
            )
            if token in (".", "::", "->") and is_member:
                self.at += 2
                receiver, name = value, f"{name.rpartition('.')[2]}.{following}"
                value = self._member(name, value)
                if self.language == "perl" and self.tokens[self.at] in ("", "\n", ";", "}"):
                    self.library.unlisted(name, [])  # Ruby calls a method with no parentheses.
            elif token == "(":
                opened, self.at = self.at, self.at + 1
                given = self.block(")")
                self._note_line(opened)
                value = self.library.invoke(name, receiver, given)
                is_import = name in ("require", "__import__") and given
                name = each_of(given[0])[0].removeprefix("node:") if is_import else ""
                receiver = None
            elif token in ("[", "{") and name.endswith(("environ", "env", "ENV", "argv", "ARGV")):
                self.at += 1
                key = following.strip("'\"")
                self.block(_CLOSERS[token])
                index = int(key[:4]) - name.endswith("argv") if key.isdecimal() else -1
                is_argument = 0 <= index < len(self.arguments)
                value = self.arguments[index] if is_argument else self.library.environment(key)
                name = ""
            elif self.language == "perl" and job_of(name) and _starts_argument(token):
                given = [self._expression()]
                while self.tokens[self.at] == ",":
                    self.at += 1
                    given.append(self._expression())
                return self.library.invoke(name, None, given)
            else:
                return value

    def _note_line(self, token: int) -> None:
        """In a script on the disk, each effect is told with the line that it is on."""
        found = self.call.found
        if found.scripts_running:
            start = self._starts[token]
            line = self._code.rfind("\n", max(0, start - 200), start) + 1 or max(0, start - 200)
            found.source = self._code[line : line + 300].partition("\n")[0].strip()

    def _member(self, name: str, owner: Value) -> Value:
        member = name.rpartition(".")[2]
        if name.startswith("env."):
            return self.library.environment(member)
        if name in ("os.environ", "process.env") and self.tokens[self.at] == ")":
            return values.blurred(values.SECRET * self.call.found.has_loaded_secrets)
        if JOBS.get(name) in ("home", "here"):
            return self.library.invoke(name, None, [])
        if member == "name" and isinstance(owner, str) and owner.endswith(TEMPORARY_NAME):
            return owner
        if member == "parent":
            return joined([owner, ".."], "/")
        return _KNOWN_NAMES.get(name) or values.blurred(*each_of(owner))

    def _string(self, token: str) -> Value:
        body = token.lstrip("rRbBfFuU")
        prefix, quote = token[: len(token) - len(body)].lower(), body[0]
        text = body[3:-3] if body.startswith(quote * 3) and len(body) >= 6 else body[1:-1]
        self.call.found.budget.spend(text.count("\\") + text.count("{") + text.count("$"))
        text = text if "r" in prefix else values.unescaped(text)
        if "f" in prefix or quote == "`" or (quote == '"' and self.language == "perl"):
            if quote != "`" or self.language != "perl":
                return self._filled_in(text)
            text = "\n".join(each_of(self._filled_in(text)))
        if quote == "`" and self.language == "perl":
            return self.call.run_shell(text)
        return text

    def _filled_in(self, text: str) -> Value:
        """One text for each value that a loop's variable takes."""
        names = {match[1] or match[0] for match in _INTERPOLATION.finditer(text)}
        lists = [name for name in names if name in self._loop_variables]
        if len(lists) != 1 or not isinstance(choices := self.variables[lists[0]], list):
            return _INTERPOLATION.sub(self._interpolated, text)
        texts = []
        for self.variables[lists[0]] in choices:
            self.call.found.budget.spend_on_search(text)
            texts.append(_INTERPOLATION.sub(self._interpolated, text))
        self.variables[lists[0]] = choices
        return texts

    def _interpolated(self, match: re.Match[str]) -> str:
        if "HOME" in match[0] or "home" in (match[1] or "").partition(".")[2]:
            return self.call.home
        value = self.variables.get(match[1] or match[0], ANYTHING)
        self._pay_for(value)
        return value if isinstance(value, str) else ANYTHING


def _is_name(token: str) -> bool:
    return token.lstrip("$@").isidentifier()


def _starts_argument(token: str) -> bool:
    return (len(token) > 1 and (token[-1] in "'\"" or _is_name(token))) or token.isupper()
