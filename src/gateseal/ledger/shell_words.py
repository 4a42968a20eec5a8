"""Where each word of each command lies in a text, so that a word can be masked in place.

The parser in effects/ keeps no positions, and refuses what is not a whole script. This takes any
text, such as a command that was cut short, and says from where on it may have misread the quotes.
"""

import re

from msgspec import Struct

_QUOTED = r"""\$'(?>[^\\']|\\.)*+'|'[^']*+'|"(?>[^\\"]|\\.)*+"|\\."""
_TOKEN = (
    r"(?s)(?P<blank>[ \t]++|\\\n|#[^\n]*+)|(?P<redirect>\d?(?:<<<|<<-?|&>>?|[<>][>&|]?))"
    rf"|(?P<end>\|\||[\n;&|()`])|(?P<word>(?>[^ \t\n;&|()<>`'\"\\$]++|{_QUOTED}|\$)++)|(?P<odd>.)"
)
# Quotes start afresh inside an expansion, unless it is as simple as these.
_NESTING = r"\$\((?![^()'\"\\#`<]*+\))|\$\{(?!\w++\})|\$\[|`"


class Word(Struct, frozen=True):
    start: int
    raw: str
    """As it is written, with its quotes."""

    @property
    def text(self) -> str:
        return unquoted(self.raw)


class Command(Struct):
    words: list[Word] = []
    given: list[Word] = []
    """What `<<<` gives it, or each line of a here-document."""
    files: list[Word] = []
    piped_to: "Command | None" = None
    is_certain: bool = True
    """Whether a shell is sure to see these same words."""
    depth: int = 0
    """How many parentheses are around it."""

    @property
    def is_plain(self) -> bool:
        """In parentheses, what it prints may become a command."""
        return self.is_certain and not self.depth


def unquoted(raw: str) -> str:
    if "'" not in raw and '"' not in raw and "\\" not in raw:
        return raw
    return re.sub(rf"(?s){_QUOTED}", lambda part: _inside(part[0]), raw)


def _inside(quoted: str) -> str:
    return quoted[1:] if quoted[0] == "\\" else quoted.removeprefix("$")[1:-1]


def commands_in(text: str) -> list[Command]:
    commands, at, redirect = [Command()], 0, ""
    documents: list[tuple[Command, str]] = []
    tokens = re.compile(_TOKEN)
    while token := tokens.match(text, at):
        command, word, at = commands[-1], Word(at, token[0]), token.end()
        if token.lastgroup == "redirect":
            redirect = word.raw.lstrip("0123456789")
        elif token.lastgroup == "word":
            if '"' in word.raw or "${" in word.raw:
                command.is_certain &= not re.search(_NESTING, word.raw)
            if redirect in ("<<", "<<-"):
                documents.append((command, word.text))
            else:
                {"": command.words, "<<<": command.given}.get(redirect, command.files).append(word)
            redirect = ""
        elif token.lastgroup == "end":
            command.is_certain &= word.raw != "`"
            # A pattern of `case` closes a parenthesis that it never opened.
            command.is_certain &= not (command.depth and "case" in (w.raw for w in command.words))
            depth = max(0, command.depth + (word.raw == "(") - (word.raw == ")"))
            commands.append(Command(is_certain=command.is_certain, depth=depth))
            command.piped_to = commands[-1] if word.raw == "|" else None
            redirect = ""
            if word.raw == "\n":
                for reader, delimiter in documents:
                    at = _read_document(text, at, delimiter, reader.given)
                documents = []
        elif token.lastgroup == "odd":
            command.is_certain = False
    return commands


def _read_document(text: str, at: int, delimiter: str, lines: list[Word]) -> int:
    """Adds to `lines`, and gives the place after the delimiter."""
    for line in re.compile(r"(.*)\n?").finditer(text, at):
        if line[1].lstrip("\t") == delimiter:
            return line.end()
        lines.append(Word(line.start(), line[1]))
    return len(text)
