"""Reading catalog/*.txt, which says what each program does with its arguments.

An entry is compiled when its program is first met, so a new process pays only for what it uses.
This one says that `-n` takes a word and `-f` a file to read, and what four subcommands do:

    [widgetctl wctl]
    text -n --namespace; read -f --file; folder -C
    list|show -> plain
    export -> operands text write
    delete|purge !--local -> risk infrastructure it deletes widgets
    exec -> operands text command

A heading names the programs. Each line has statements, separated by `;`, and may start with a
condition and `->`. An indented line continues the one before it. `--help` and `--dry-run` cancel
an entry's risks.

Conditions:

    a|b*                  The next operand is one of these. `...` skips any number of operands,
                          and `END` allows no more.
    -f|--force, --mode=w* The option is given, with such a value.
    !-f, !word            The option is not given; no operand is this word.

Statements:

    ROLE OPTIONS          These options take a value, which has that role.
    flags OPTIONS         These take no value.
    attached OPTIONS      These take one only in the same word: `-i.bak`.
    pairs OPTIONS         These take a name before their value: `--arg NAME VALUE`.
    operands ROLES        The operands' roles, after the subcommand. `ROLE...` repeats. The last
                          such line that holds wins.
    risk NAME [WHY]       The run carries this risk.
    rehearsal             It carries none of them.
    plain                 These effects are all that it does, so it is not `opaque`.
    recursive             It goes into folders.
    reaches               It uses the network.
    elsewhere             It runs its command in a container.
    searches              It searches the folder that it runs in. `unless-piped` may follow.
    reads, writes, deletes, loads PATHS
                          It touches paths that it is not handed.
    vendor                Subcommands that the entry does not list are judged by their names.
    issuers HOSTS         It prints a token. Its `credentials` risk stands only if that goes
                          anywhere but to these hosts.
    prints WHAT           Its output is `lines` of its input, `files`, a `name`, a `download`,
                          shell `setup`, `private`, `unknown` or `nothing`.
    ordered               Options end at the first operand.
    long-options          `-abc` is one option.
    abbreviates           `--rec` is `--recursive`.
    plus-options          `+stable` is an option.
    model MODULE.FUNCTION Python in this package works out the rest. A new module is also named
                          in dispatch.py.

Roles:

    text                  Data.
    read, write, delete   A path.
    tree, edit            A folder that is read whole; a path that is both read and written.
    adjust                A path whose mode, owner or time is changed, and not its content.
    searched              A path that is read. With `recursive`, only the files that `--include`
                          or `--glob` names.
    mention, output       Read, or written, if it looks like a path. `mention` is the default.
    load                  A file of variables that goes into the environment.
    folder                Where the program runs.
    command               The start of another command line.
    shell, script         Shell code; a file of code.
    sql, sqlfile          A query; a file of them.
    url, send             An address; a path that is uploaded.
"""

import os
import re
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from msgspec import Struct, field

from gateseal.effects.values import word_set
from gateseal.patterns import lazy_pattern

ROLES = word_set(
    """text mention output read tree searched write edit adjust delete folder command shell script
    sql sqlfile url send load"""
)
SWITCHES = frozenset({"abbreviates", "long-options", "ordered", "plus-options"})
STATEMENTS = word_set(
    """operands risk plain rehearsal recursive searches reads writes deletes loads prints reaches
    model elsewhere vendor issuers"""
)

_CATALOG = os.path.join(os.path.dirname(__file__), "catalog")
_WILDCARD = lazy_pattern(r"[*?]|\[.*?\]")
_VERSION = lazy_pattern(
    r"(?<=[a-z])([-.]?\d[\d.]*t?|(@|==).*|\.exe|\.c?js)$|(?<=^mkfs)\.(?!sh|py)\w+$"
)
_COMMENT = lazy_pattern(r"(?m)^ *#.*\n")


class Choice(NamedTuple):
    """`a|b|c*`: any of these words."""

    words: frozenset[str]
    globs: tuple[tuple[str, str], ...]
    """Each with its longest plain part, which rules out most words with nothing to compile."""

    def covers(self, word: str) -> bool:
        for part, glob in self.globs:
            if part in word and fnmatchcase(word, glob):
                return True
        return word in self.words


class Condition(NamedTuple):
    sequence: tuple[Choice | None, ...] = ()
    """The leading operands. None stands for any number of others."""
    ends: bool = False
    options: tuple[tuple[bool, Choice], ...] = ()
    """Whether each must be present, or absent. A choice may be `--name=GLOB`."""
    without: tuple[Choice, ...] = ()
    """Words that no operand may be."""


ALWAYS = Condition()


class Line(NamedTuple):
    condition: Condition
    verb: str
    words: tuple[str, ...]
    subcommands: frozenset[str]
    """What the first operand has to be, if the condition spells that out."""


class Entry(Struct):
    roles: dict[str, str] = field(default_factory=dict)
    """The options that take a value, and what that value is."""
    flags: set[str] = field(default_factory=set)
    attached: set[str] = field(default_factory=set)
    """Options whose value, if they have one, is in the same word: `-i.bak`."""
    pairs: set[str] = field(default_factory=set)
    """Options that take a name, and then their value: `--arg NAME VALUE`."""
    switches: set[str] = field(default_factory=set)
    operands: list[Line] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)


@cache
def sections() -> dict[str, list[str]]:
    """Each program's text. A program may be named in several headings, and gets them all."""
    found: dict[str, list[str]] = {}
    for name in sorted(os.listdir(_CATALOG)):
        with open(os.path.join(_CATALOG, name), encoding="utf-8") as file:
            for section in file.read().split("\n[")[1:]:
                heading, _, body = section.partition("]")
                for program in heading.split():
                    found.setdefault(program, []).append(body)
    return found


def entry_for(program: str) -> Entry | None:
    return _compiled(program) if program in sections() else None


def known_name(name: str) -> str | None:
    """The catalog's name for a program, such as `python` for `python3.12`."""
    if entry_for(name):
        return name
    # A disk that ignores case runs `RM` as `rm`.
    name = _VERSION.sub("", name.lower()[:100])
    return name if entry_for(name) else None


@cache
def _compiled(program: str) -> Entry:
    entry = Entry()
    text = _COMMENT.sub("", "\n".join(sections()[program]) + "\n")
    for line in re.sub(r"\n +(\|?)", lambda wrap: wrap[1] or " ", text).split("\n"):
        terms, _, statements = line.rpartition(" -> ")
        condition = _condition(terms.split(), entry) if terms else ALWAYS
        first = condition.sequence[0] if condition.sequence else None
        subcommands = first.words if first and not first.globs else frozenset()
        for verb, *words in filter(None, map(str.split, statements.split(";"))):
            if verb in ROLES and not terms:
                entry.roles |= dict.fromkeys(words, verb)
            elif verb == "flags":
                entry.flags.update(words)
            elif verb == "attached":
                entry.attached.update(words)
                entry.flags.update(words)
            elif verb == "pairs":
                entry.pairs.update(words)
            elif verb in SWITCHES:
                entry.switches.add(verb)
            elif verb in STATEMENTS:
                lines = entry.operands if verb == "operands" else entry.lines
                lines.append(Line(condition, verb, tuple(words), subcommands))
            else:
                raise ValueError(f"The catalog's entry for {program} has the unknown word {verb}.")
    entry.flags -= entry.roles.keys()
    return entry


def _condition(terms: list[str], entry: Entry) -> Condition:
    sequence: list[Choice | None] = []
    options, without = [], []
    for term in terms:
        wanted, text = not term.startswith("!"), term.removeprefix("!")
        if text.startswith("-"):
            options.append((wanted, _choice(text)))
            entry.flags.update(name for name in text.split("|") if not set(name) & set("=*"))
        elif not wanted:
            without.append(_choice(text))
        elif text != "END":
            sequence.append(None if text == "..." else _choice(text))
    return Condition(tuple(sequence), "END" in terms, tuple(options), tuple(without))


def _choice(text: str) -> Choice:
    words = text.split("|")
    globs = (word for word in words if "*" in word or "[" in word)
    parts = ((max(_WILDCARD.split(glob), key=len), glob) for glob in globs)
    return Choice(frozenset(words), tuple(parts))
