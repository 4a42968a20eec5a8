"""Parsing a script by recursive descent, as bash or as zsh would.

A script is a list of chains (`a && b`), a chain is made of pipelines, and a pipeline of commands,
which are simple or compound. Words are read by `WordReader`.
"""

import re

from gateseal.effects import values
from gateseal.effects.budget import Budget
from gateseal.effects.shell.dialect import Dialect
from gateseal.effects.shell.syntax import (
    Assignment,
    Case,
    Chain,
    Command,
    For,
    Function,
    If,
    Negated,
    Node,
    Parameter,
    Pipeline,
    Redirect,
    Redirected,
    Sequence,
    Subshell,
    Text,
    While,
    Word,
)
from gateseal.effects.shell.words import EMPTY_PARENTHESES, NUMBER_RANGE, SyntaxFault, WordReader
from gateseal.effects.values import Unknowable
from gateseal.patterns import lazy_pattern

DECLARATIONS = frozenset({"export", "local", "declare", "typeset", "readonly"})

_TAKE_ARRAYS = (["eval"], ["let"], ["alias"])
_MOST_DELIMITER = 256
_STEPS_TO_FIND_A_DELIMITER = 150
_ANONYMOUS = "(anonymous)"
_END = r"(?=[ \t\n;&|()<>]|\\\n[ \t]|\Z)"
_BLANKS = lazy_pattern(r"(?>[ \t]+|\\\n)*+(?:#[^\n]*)?")
_KEYWORD = lazy_pattern(
    r"(?:if|then|elif|else|fi|while|until|do|done|for|select|case|esac|function|coproc|time"
    rf"|repeat|foreach|end|nocorrect|\[\[|[{{}}!]){_END}"
)
_ZSH_KEYWORDS = frozenset({"repeat", "foreach", "end", "nocorrect"})
_ENDS_A_LIST = frozenset({"then", "elif", "else", "fi", "do", "done", "esac", "end", "}"})
_TIME_OPTIONS = lazy_pattern(rf"(?:[ \t]+-p{_END})?(?:[ \t]+--{_END})?")
_COPROCESS_NAME = lazy_pattern(r"[ \t]+\w+(?=[ \t]+[{(])")
_END_OF_BRANCH = lazy_pattern(r";;&?|;[&|]")
_REDIRECT = lazy_pattern(r"([0-9]*+|\{\w++\})(<<<|<<-?|<>|<&|>&|>>|>\||[<>](?!\())|()(&>>?)")
_ZSH_REDIRECT = lazy_pattern(r"([0-9]?|\{\w++\})(>>&|&>>?(?=[|!])|>[>&]?(?=[|!]))[|!]?")
_ASSIGNMENT = lazy_pattern(r"([A-Za-z_][A-Za-z0-9_]*+|[1-9])(?:(\+?)=|\[(?=[^\n=]{0,500}\]\+?=))")
_END_OF_TEST = lazy_pattern(rf"\]\]{_END}")
_IN = lazy_pattern(r"in(?=[ \t\n;]|\Z)")
_LOOP_VARIABLE = lazy_pattern(rf"\w++{_END}")
_PATTERN_IN_PARENTHESES = lazy_pattern(r"\([^()\n]{0,200}+\)[^\s()]{0,200}+\)")
_PLAIN_ARGUMENTS = lazy_pattern(r"(?> *+(?!=)[\w./:=,@%+-]++(?=[ \n;&|)]|\Z)){1,64}+")
_ONLY_PLAIN_WORDS = lazy_pattern(r"[\w./-]{1,200}+(?: (?!=)[\w./:=,@%+-]{1,200}+){0,64}")
_NOTHING = Sequence([])


def parse(text: str, budget: Budget, dialect: Dialect, depth: int = 0) -> Node:
    if len(text) > values.MOST_LENGTH:
        raise Unknowable("it is too long to follow")
    if "\0" in text:
        raise SyntaxFault("it holds a zero byte")
    budget.spend_on_copy(text)
    if _ONLY_PLAIN_WORDS.fullmatch(text) and not _KEYWORD.match(text):
        words: list[Word] = [*text.split(" ")]
        if words[0] not in DECLARATIONS:
            return Command(text, [], words, [])
    parser = _Parser(text, budget, dialect, depth)
    try:
        return parser.script()
    except SyntaxFault as fault:
        if dialect.is_certain:
            raise
        try:
            in_the_other_shell = _Parser(text, budget, dialect.other(), depth).script()
        except SyntaxFault:
            raise fault from None
    # This shell runs the lines before the error. Some versions of it notice an error late and go
    # on, so the rest is followed too, in the shape that the other shell gives it.
    return Case([], [Sequence(parser.whole_lines), in_the_other_shell], False)


def _in_order(steps: list[Node]) -> Node:
    return steps[0] if len(steps) == 1 else Sequence(steps)


class _Parser(WordReader):
    def __init__(self, text: str, budget: Budget, dialect: Dialect, depth: int) -> None:
        super().__init__(text, budget, dialect, depth)
        self.whole_lines: list[Node] = []
        """The commands on the lines that have been read to their end."""
        self._documents: list[tuple[Redirect, str, bool]] = []
        """Here-documents whose bodies start on the next line; delimiter; whether it is quoted."""
        self._in_parentheses = self._in_braces = 0

    def script(self) -> Node:
        self._skip_lines()
        while self.at < len(self.text):
            line = self._line()
            if self.at < len(self.text) and not self.sees("\n"):
                raise self._out_of_place()
            self._skip_lines()
            self.whole_lines += line
        return _in_order(self.whole_lines)

    def script_of(self, text: str) -> Node:
        self.descend()
        self.depth -= 1
        return parse(text, self.budget, self.dialect, self.depth + 1)

    def script_in_parentheses(self) -> Node:
        outer, self._documents = self._documents, []
        self._in_parentheses += 1
        script = self._list_up_to(")", may_be_empty=True)
        self._in_parentheses -= 1
        self._documents = outer + self._documents
        return script

    # Lists, chains and pipelines

    def _list(self, *, may_be_empty: bool = False) -> Node:
        """Commands up to a closing keyword or bracket, or one that nothing joins to the last."""
        self.descend()
        steps: list[Node] = []
        self._skip_lines()
        while True:
            steps += self._line()
            if not self.sees("\n"):
                break
            self._skip_lines()
        self.depth -= 1
        if not (steps or may_be_empty or self.is_zsh()):
            raise self._out_of_place()
        return _in_order(steps)

    def _list_up_to(self, closer: str, *, may_be_empty: bool = False) -> Node:
        self._in_braces += closer == "}"
        body = self._list(may_be_empty=may_be_empty)
        self._in_braces -= closer == "}"
        if not (self.take(")") if closer == ")" else self._take_keyword(closer)):
            raise SyntaxFault(f"a `{closer}` is missing")
        return body

    def _line(self) -> list[Node]:
        steps: list[Node] = []
        while not self._at_end_of_commands():
            if self.sees(";") and self.is_zsh():
                self.step()
                self.at += 1  # zsh allows an empty command, as in `do; ls; done`.
                continue
            steps.append(self._chain())
            if self.take("&"):
                steps[-1] = Subshell(steps[-1])
                self.at += self.sees(("!", "|")) and self.is_zsh()
            elif _END_OF_BRANCH.match(self.text, self.at) or not self.take(";"):
                break
        return steps

    def _at_end_of_commands(self) -> bool:
        if self._skip_blanks() == len(self.text) or self.sees(("\n", ")", ";;", ";&", ";|")):
            return True
        return self._keyword() in _ENDS_A_LIST

    def _chain(self) -> Node:
        first, rest = self._pipeline(), []
        while self.sees(("&&", "||")):
            operator = self.text[self.at : self.at + 2]
            self.at += 2
            self._skip_lines()
            rest.append((operator, self._pipeline()))
        return Chain(first, rest) if rest else first

    def _pipeline(self) -> Node:
        stages = [self._command()]
        while self._skip_blanks() and self.sees("|") and not self.sees("||"):
            self.at += 1
            if self.take("&"):
                stages[-1] = Redirected("|&", stages[-1], [Redirect("2", ">&", "1")])
            self._skip_lines()
            stages.append(self._command())
        return stages[0] if len(stages) == 1 else Pipeline(stages)

    # Compound commands

    def _command(self) -> Node:
        self.step(13)
        self._skip_blanks()
        keyword = self._keyword()
        if not (keyword or self.sees("(") or (self.sees("{") and self._opens_zsh_group())):
            return self._simple_command()
        if keyword in ("!", "time", "coproc", "nocorrect"):
            return self._prefixed(keyword)
        node = self._compound(keyword)
        source, redirects = self._trailing_redirects()
        if redirects and isinstance(node, Command) and keyword in ("[[", ""):
            node.redirects = redirects
            return node
        return Redirected(source, node, redirects) if redirects else node

    def _opens_zsh_group(self) -> bool:
        """zsh needs no blank after a `{`."""
        return not _REDIRECT.match(self.text, self.at) and self.is_zsh()

    def _prefixed(self, keyword: str) -> Node:
        self.at += len(keyword)
        options = {"time": _TIME_OPTIONS, "coproc": _COPROCESS_NAME}.get(keyword)
        if options and (match := options.match(self.text, self.at)):
            self.at = match.end()
        if self._at_end_of_commands() or self.sees(";"):
            return _NOTHING
        self.descend()
        body = self._command()
        self.depth -= 1
        if keyword == "coproc":
            # Later commands can write anything at all to its input.
            return Subshell(Redirected(keyword, body, [Redirect("", "<<<", values.ANYTHING)]))
        # Before a pipeline `!` changes nothing here, since any pipeline may succeed or fail.
        return Negated(body) if keyword == "!" else body

    def _compound(self, keyword: str) -> Node:
        if keyword in _ENDS_A_LIST:
            raise self._out_of_place()
        start = self.at
        self.at += len(keyword)
        match keyword:
            case "if":
                return self._if()
            case "while" | "until":
                condition = self._list()
                return While(Negated(condition) if keyword == "until" else condition, self._body())
            case "for" | "select" | "foreach":
                names, words = self._loop_header()
                body = self._list_up_to("end") if keyword == "foreach" else self._body()
                return For(names, words, body)
            case "repeat":
                count = self._needed_word()
                self._skip_separator()
                return For([], [count, values.NAME], self._body())
            case "case":
                return self._case()
            case "function":
                return self._function(self._function_names())
            case "[[":
                return self._test(start)
        if keyword == "{" or self.take("{"):
            return self._group()
        if arithmetic := self.arithmetic():
            return Command(self.text[start : self.at], [], ["[[", (arithmetic,)], [])
        if EMPTY_PARENTHESES.match(self.text, self.at) and self.is_zsh():
            return self._function([])
        self.at += len("(")
        return Subshell(self._list_up_to(")"))

    def _group(self) -> Node:
        steps = [self._list_up_to("}")]
        if self._skip_blanks() and self.sees("always") and self.is_zsh():
            self.at += len("always")
            self._skip_lines()
            steps.append(self._body())
        return Sequence(steps)

    def _body(self) -> Node:
        """What a loop repeats. zsh takes any one chain in place of `do ... done`."""
        if self._take_keyword("do"):
            return self._list_up_to("done")
        if self._take_keyword("{"):
            return self._list_up_to("}")
        if not self.is_zsh():
            raise SyntaxFault("a `do` is missing")
        self.descend()
        body = self._chain()
        self.depth -= 1
        return body

    def _if(self) -> If:
        node = If([], _NOTHING)
        while True:
            condition = self._list()
            has_then = self._take_keyword("then")
            if not (has_then or self.is_zsh()):
                raise SyntaxFault("a `then` is missing")
            node.branches.append((condition, self._list() if has_then else self._body()))
            if not self._take_keyword("elif"):
                break
        # In zsh's short form, `if [[ a ]] { b } else { c }`, there is no `fi`.
        if self._take_keyword("else"):
            node.otherwise = self._list() if has_then else self._body()
        if has_then and not self._take_keyword("fi"):
            raise SyntaxFault("a `fi` is missing")
        return node

    def _loop_header(self) -> tuple[list[str], list[Word]]:
        self._skip_blanks()
        if arithmetic := self.arithmetic():
            self._skip_separator()
            return [], [(arithmetic,)]
        names: list[str] = []
        while name := _LOOP_VARIABLE.match(self.text, self._skip_blanks()):
            if names and (name[0] in ("in", "do") or not self.is_zsh()):
                break
            self.step()
            names.append(name[0])
            self.at = name.end()
        if not names:
            raise SyntaxFault("a loop has no variable")
        words: list[Word] = [(Parameter("@", True),)]
        if self.sees("(") and self.is_zsh():
            self.at += 1
            words = self._words_in_parentheses()
        else:
            self._skip_lines()
            if _IN.match(self.text, self.at):
                self.at += len("in")
                words = self._words()
        self._skip_separator()
        return names, words

    def _case(self) -> Case:
        case = Case([self._needed_word()], [], False)
        self._skip_lines()
        closer = "}" if self.sees("{") and self.is_zsh() else "esac"
        if not self.take("{" if closer == "}" else "in"):
            raise SyntaxFault("an `in` is missing")
        self._skip_lines()
        while not self._take_keyword(closer):
            patterns = self._patterns()
            case.words += patterns
            case.pattern_counts.append(len(patterns))
            case.branches.append(self._list(may_be_empty=True))
            if end := _END_OF_BRANCH.match(self.text, self.at):
                self.at = end.end()
                case.falls_through |= end[0] != ";;"
                self._skip_lines()
            elif self._keyword() != closer:
                raise SyntaxFault(f"a `{closer}` is missing")
        return case

    def _patterns(self) -> list[Word]:
        if not (_PATTERN_IN_PARENTHESES.match(self.text, self.at) and self.is_zsh()):
            self.take("(")
        patterns = [self._needed_word()]
        while self._skip_blanks() and self.take("|"):
            patterns.append(self._needed_word())
        if not self.take(")"):
            raise SyntaxFault("a pattern has no `)`")
        return patterns

    def _function_names(self) -> list[Word]:
        names: list[Word] = []
        while self._skip_blanks() and not self.sees(("{", "(")):
            if (names and (self._keyword() or not self.is_zsh())) or not (name := self.word()):
                break
            self.step()
            names.append(name)
        return names

    def _function(self, words: list[Word]) -> Node:
        names = [_plain_text(word) for word in words]
        if len(names) != 1 and not self.is_zsh():
            raise SyntaxFault("a function needs one name")
        if parentheses := EMPTY_PARENTHESES.match(self.text, self.at):
            self.at = parentheses.end()
        self._skip_lines()
        start = self.at
        self.descend()
        function = Function(names or [_ANONYMOUS], self._command())
        self.depth -= 1
        if names:
            return function
        # zsh calls a function with no name at once, with the words that follow it.
        arguments = [_ANONYMOUS, *self._words()]
        return Sequence([function, Command(self.text[start : self.at], [], arguments, [])])

    def _test(self, start: int) -> Command:
        words: list[Word] = ["[["]
        self._skip_lines()
        while not _END_OF_TEST.match(self.text, self.at):
            self.step()
            if not self.sees("(") and (word := self.word()) is not None:
                words.append(word)
            elif self.sees(tuple("()<>&|")):
                self.at += 1
            else:
                raise SyntaxFault("a `]]` is missing")
            self._skip_lines()
        self.at += len("]]")
        return Command(self.text[start : self.at], [], words, [])

    # Simple commands

    def _simple_command(self) -> Node:
        start = end = self.at
        command = Command("", [], [], [])
        words, may_assign = command.words, True
        while True:
            self.step()
            if not may_assign and (plain := _PLAIN_ARGUMENTS.match(self.text, self.at)):
                # Most arguments are plain, and are quicker taken together.
                self.at, taken = plain.end(), plain[0].split()
                self.step(len(taken))
                words += taken
            elif redirect := self._redirect():
                command.redirects.append(redirect)
            elif (
                may_assign
                and (assignment := _ASSIGNMENT.match(self.text, self.at))
                and (not assignment[1].isdigit() or self.is_zsh())
            ):
                command.assignments.append(self._assignment(assignment))
            elif not words and self.at > start and self._starts_compound() and self.is_zsh():
                return self._after_redirects(command, self.text[start:end])
            elif (word := self._argument()) is not None:
                words.append(self._with_array(word) if words[:1] in _TAKE_ARRAYS else word)
                may_assign = isinstance(words[0], str) and words[0] in DECLARATIONS
            else:
                break
            end = self.at
            if self._skip_blanks() == len(self.text) or self.text[self.at] in "\n;|)":
                break
        if words and EMPTY_PARENTHESES.match(self.text, self.at):
            return self._function(words)
        if end == start:
            raise self._out_of_place()
        command.source = self.text[start:end]
        return command

    def _with_array(self, word: Word) -> Word:
        """bash lets a few commands take `name=(...)` as a word."""
        if not (self.text[self.at - 1] == "=" and self.take("(")):
            return word
        start = (Text(word, False),) if isinstance(word, str) else word
        return (*start, Text("(", True), *self.until(")"), Text(")", True))

    def _starts_compound(self) -> bool:
        return self.sees("(") or self._keyword() not in ("", "time", *_ENDS_A_LIST)

    def _after_redirects(self, before: Command, source: str) -> Node:
        """zsh allows redirects in front of a compound command too."""
        self.descend()
        body = Sequence([Command(source, before.assignments, [], []), self._command()])
        self.depth -= 1
        return Redirected(source, body, before.redirects)

    def _argument(self) -> Word | None:
        """A word, less the `}` with which zsh can close a group: `{ ls }`, or `{ls}`."""
        word = self.word()
        if not (self._in_braces and isinstance(word, tuple) and self.text[self.at - 1] == "}"):
            return word
        bare = "".join(part.text for part in word if isinstance(part, Text) and not part.quoted)
        last = word[-1]
        if not isinstance(last, Text) or last.quoted or bare.count("}") <= bare.count("{"):
            return word
        if not self.is_zsh():
            return word
        self.at -= 1
        return (*word[:-1], Text(last.text[:-1], False)) if word[1:] or last.text[1:] else None

    def _words(self) -> list[Word]:
        words = []
        while self._skip_blanks() and (word := self._argument()) is not None:
            self.step()
            words.append(word)
        return words

    def _words_in_parentheses(self) -> list[Word]:
        words = []
        self._skip_lines()
        while not self.take(")"):
            words.append(self._needed_word())
            self._skip_lines()
        return words

    def _assignment(self, match: re.Match[str]) -> Assignment:
        self.at, index, appends = match.end(), None, bool(match[2])
        if match[0].endswith("["):
            index = self.until("]")
            appends = self.take("+")
            if not self.take("="):
                raise SyntaxFault("an assignment has no `=`")
        value = self._words_in_parentheses() if self.take("(") else self._argument() or ""
        return Assignment(match[1], value, appends, index)

    # Redirects and here-documents

    def _redirect(self) -> Redirect | None:
        match = _REDIRECT.match(self.text, self.at)
        if match is None:
            return None
        # To zsh, neither `10>` nor `<1-9>` starts a redirect.
        has_long_number = match[1] and match[1][1:].isdigit()
        if (has_long_number or NUMBER_RANGE.match(self.text, match.end() - 1)) and self.is_zsh():
            return None
        descriptor, operator = match[1] or "", match[2] or match[4]
        forced = _ZSH_REDIRECT.match(self.text, self.at)
        if forced and forced.end() > match.end() and self.is_zsh():
            match, operator = forced, "&>" if "&" in forced[2] else ">"
        self.at = match.end()
        start = self._skip_blanks()
        redirect = Redirect(descriptor, operator, self._needed_word())
        if redirect.operator in ("<<", "<<-"):
            spelling, word = self.text[start : self.at], redirect.target
            parts = (Text(word, False),) if isinstance(word, str) else word
            texts = [part.text for part in parts if isinstance(part, Text)]
            is_odd = len(texts) < len(parts) or "\n" in spelling or len(spelling) > _MOST_DELIMITER
            if is_odd or not values.is_literal("".join(texts)):
                raise Unknowable("a here-document has an odd delimiter")
            redirect.target = ""
            self._documents.append((redirect, "".join(texts), "".join(texts) != spelling))
        return redirect

    def _trailing_redirects(self) -> tuple[str, list[Redirect]]:
        start, redirects = self._skip_blanks(), []
        while self._skip_blanks() and (redirect := self._redirect()):
            redirects.append(redirect)
        return self.text[start : self.at].strip(), redirects

    def _read_documents(self) -> None:
        for redirect, delimiter, quoted in self._documents:
            self.step(_STEPS_TO_FIND_A_DELIMITER + 10 * len(delimiter))
            body = self._document_body(delimiter, redirect.operator == "<<-", quoted)
            if quoted or not ("$" in body or "`" in body or "\\" in body):
                redirect.target = body
            else:
                self.budget.spend_on_search(body)
                reader = _Parser(body, self.budget, self.dialect, self.depth + 1)
                redirect.target = reader.document()
        self._documents = []

    def _document_body(self, delimiter: str, indented: bool, quoted: bool) -> str:
        tabs = r"\t*+" if indented else ""
        # Inside `$(...)`, bash also stops at a delimiter that has the `)` on its line.
        ending = r"(?:\n|\Z|(?=[^\n)]*+\)))" if self._in_parentheses else r"(?:\n|\Z)"
        last_line = re.compile(rf"\n{tabs}{re.escape(delimiter)}{ending}")
        match = last_line.search(self.text, self.at - 1)
        body = self.text[self.at : match.start() + 1 if match else None]
        self.at = match.end() if match else len(self.text)
        if not quoted and "\\\n" in body:
            # Lines are joined before they are compared with the delimiter.
            joined = body.replace("\\\\", "\0").replace("\\\n", "")
            if last_line.search("\n" + joined) or not joined.endswith("\n"):
                raise Unknowable("a here-document's delimiter is on a continued line")
        self.step(body.count("\n") // 2)
        return re.sub(r"\n\t+", "\n", body).lstrip("\t") if indented else body

    # Keywords and blanks

    def _keyword(self) -> str:
        """The keyword that comes next, if any. It is not taken."""
        match = _KEYWORD.match(self.text, self.at)
        return match[0] if match and (match[0] not in _ZSH_KEYWORDS or self.is_zsh()) else ""

    def _take_keyword(self, keyword: str) -> bool:
        self._skip_blanks()
        return self._keyword() == keyword and self.take(keyword)

    def _needed_word(self) -> Word:
        self.step()
        self._skip_blanks()
        word = self._argument()
        if word is None:
            raise SyntaxFault("a word is missing")
        return word

    def _skip_blanks(self) -> int:
        if blanks := _BLANKS.match(self.text, self.at):
            self.at = blanks.end()
        return self.at

    def _skip_lines(self) -> None:
        while self._skip_blanks() < len(self.text) and self.take("\n"):
            self.step(2)
            self._read_documents()

    def _skip_separator(self) -> None:
        self._skip_blanks()
        self.take(";")
        self._skip_lines()

    def _out_of_place(self) -> SyntaxFault:
        if self.at == len(self.text):
            return SyntaxFault("it ends where a command is needed")
        line = self.text.count("\n", 0, self.at) + 1
        return SyntaxFault(
            f"`{self._keyword() or self.text[self.at]}` is out of place on line {line}"
        )


def _plain_text(name: Word) -> str:
    if isinstance(name, str):
        return name
    if len(name) == 1 and isinstance(name[0], Text):
        return name[0].text
    raise SyntaxFault("a function's name is not plain text")
