"""A shell script, parsed."""

from __future__ import annotations

from msgspec import Struct


class Text(Struct):
    text: str
    quoted: bool


class Parameter(Struct):
    """`$name`, or `${<prefix>name[index]<operator>operand}`."""

    name: str
    quoted: bool
    prefix: str = ""
    index: Word | None = None
    operator: str = ""
    operand: Word = ""
    flags: str = ""
    """zsh's, as in `${(f)name}` and `${=name}`."""
    inner: Word | None = None
    """What zsh allows in place of the name, as in `${$(pwd):h}`."""


class Substitution(Struct):
    """`$(...)` and backquotes, with the opener `$`; or `<(...)` and `>(...)`."""

    opener: str
    script: Node
    quoted: bool


class Arithmetic(Struct):
    expression: Word


class Passage(Struct):
    """A stretch of a here-document, where the same few expansions may recur thousands of times."""

    pieces: list[str]
    """Plain text and expansions as they were written, by turns."""
    expansions: dict[str, Word]


class Qualifiers(Struct):
    """The parentheses that end a glob in zsh, as in `*.log(N)`."""

    inside: Word


Part = Text | Parameter | Substitution | Arithmetic | Passage | Qualifiers
Word = str | tuple[Part, ...]
"""A plain string is a word with nothing in it to expand."""


class Assignment(Struct):
    name: str
    value: Word | list[Word]
    appends: bool
    index: Word | None


class Redirect(Struct):
    descriptor: str
    operator: str
    target: Word
    """For a here-document, its body."""


class Command(Struct):
    source: str
    assignments: list[Assignment]
    words: list[Word]
    redirects: list[Redirect]


class Sequence(Struct):
    steps: list[Node]


class Pipeline(Struct):
    stages: list[Node]


class Chain(Struct):
    """`first && a || b`."""

    first: Node
    rest: list[tuple[str, Node]]


class Negated(Struct):
    body: Node


class Subshell(Struct):
    """Parentheses, and what `&` puts in the background."""

    body: Node


class Redirected(Struct):
    source: str
    body: Node
    redirects: list[Redirect]


class If(Struct):
    branches: list[tuple[Node, Node]]
    """Each condition, with what it leads to."""
    otherwise: Node


class While(Struct):
    condition: Node
    body: Node


class For(Struct):
    names: list[str]
    """zsh allows several, which take the words in turn. A loop that only counts has none."""
    words: list[Word]
    body: Node


class Case(Struct):
    words: list[Word]
    """The subject, and every pattern."""
    branches: list[Node]
    falls_through: bool
    pattern_counts: list[int] = []
    """How many of the patterns each branch has."""


class Function(Struct):
    names: list[str]
    body: Node


Node = (
    Command | Sequence | Pipeline | Chain | Negated | Subshell | Redirected
    | If | While | For | Case | Function
)  # fmt: skip
