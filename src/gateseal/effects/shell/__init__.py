"""Following a shell command without running it."""

from collections.abc import Callable
from functools import partial

from gateseal.effects.findings import Findings
from gateseal.effects.shell.builtins import BUILTINS
from gateseal.effects.shell.dialect import Dialect
from gateseal.effects.shell.interpreter import Interpreter
from gateseal.effects.shell.state import State
from gateseal.effects.values import MOST_LENGTH, Unknowable
from gateseal.patterns import lazy_pattern
from gateseal.text import shorten

_RESERVED_CHARACTERS = lazy_pattern("[\ufdd0-\ufdef]")


def follow_script(found: Findings, script: str, cwd: str) -> None:
    _in_either_shell(
        found, script, lambda shell: shell.whole_shell(partial(shell.evaluate, script), State(cwd))
    )


def follow_arguments(found: Findings, argv: list[str], cwd: str) -> None:
    """A command that is started with no shell in between. It may start one, as `ssh` does."""
    if argv:
        _in_either_shell(found, " ".join(argv), lambda shell: shell.invoke(list(argv), State(cwd)))


def _in_either_shell(
    found: Findings, command: str, follow: Callable[[Interpreter], object]
) -> None:
    source = found.source = shorten(command, 300)
    if len(command) > MOST_LENGTH:
        raise Unknowable("it is too long to follow")
    if not command.isascii() and _RESERVED_CHARACTERS.search(command):
        raise Unknowable("it holds characters that are not text")
    bash = Dialect(zsh=False, is_certain=False)
    follow(Interpreter(found, bash, BUILTINS))
    if bash.mattered:
        follow(Interpreter(found.afresh(source), bash.other(), BUILTINS))
