"""Asking a person. Every answer comes from a terminal, never from a flag, a pipe or a variable."""

import getpass
import os
import select
import shutil
import sys
import termios
from collections.abc import Callable

from gateseal.cli.output import say
from gateseal.errors import InputError

_UNPAGED_ROWS = 100
_POLL_SECONDS = 0.25


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def require_terminal(purpose: str) -> None:
    if not is_interactive():
        raise InputError(f"{purpose} needs a person at a terminal. Run the command in one.")


def ask(question: str, meanwhile: Callable[[], None] | None = None) -> str:
    """`meanwhile` is called now and then until a line has been typed. It may raise."""
    print(question, end=" ", flush=True)
    while meanwhile and not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        meanwhile()
    return input()


def ask_secret(question: str) -> str:
    return getpass.getpass(f"{question} ")


def discard_typeahead() -> None:
    """What was typed before a question appeared is no answer to it."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)


def say_framed(text: str) -> None:
    """Show all of a text, between two lines that its author could not have forged."""
    boundary = os.urandom(16).hex()
    columns, rows = shutil.get_terminal_size()
    lines = text.removesuffix("\n").split("\n")
    say(f"----- begin {boundary} -----", colour="cyan")
    # A little scrolls back well enough. More could push the part that matters out of reach.
    if sum(len(line) // columns + 1 for line in lines) <= max(rows, _UNPAGED_ROWS):
        say("\n".join(lines))
    else:
        _say_paged(
            [line[at : at + columns] for line in lines for at in range(0, len(line), columns)], rows
        )
    say(f"----- end {boundary} -----", colour="cyan")


def _say_paged(rows: list[str], height: int) -> None:
    step = max(height - 2, 1)
    for start in range(0, len(rows), step):
        say("\n".join(rows[start : start + step]))
        left = len(rows) - start - step
        if left > 0 and ask(f"-- {left:,} more lines. Enter: next page, a: all --").strip() == "a":
            say("\n".join(rows[start + step :]))
            return
