"""The whole command line, as Typer holds it."""

import functools

import typer

from gateseal.cli.app import COMMANDS, build, load_command


@functools.cache
def root_command():
    root = typer.main.get_command(build())
    root.commands = {name: load_command(name) for name in COMMANDS}
    return root


def every_command(words=(), command=None):
    """Each command and group, with the words that lead to it."""
    command = command or root_command()
    yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from every_command((*words, name), inner)
