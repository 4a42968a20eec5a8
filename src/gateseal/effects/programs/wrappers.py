"""Programs that start another program, as `sudo`, `env`, `ssh` and `xargs` do."""

import re

from gateseal.effects.findings import Place
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.effects.programs.entries import known_name


def run(call: Call, argv: list[str]) -> str:
    """Follow a program that this one starts, and return what it prints."""
    call.has_handed_on = True
    return call.followers.program(call.child(argv)) if argv else ""


def hand_on(call: Call, arguments: Arguments, place: Place | None = None) -> None:
    """Follow the command that a wrapper was given."""
    rest, found = arguments.rest, call.found
    inner, outer = call.child(rest), found.place
    if place:
        found.place, inner.environment = place, {}
        inner.cwd = call.home if place == "remote" else "/tmp/container"
    if arguments.roles[-1] == "shell...":
        call.printed = inner.run_shell(" ".join(rest))
    else:
        rest = rest[1:] if rest[0] == "--" else rest
        while rest and re.match(r"[A-Za-z_]\w*=", rest[0]):
            name, _, value = rest[0].partition("=")
            inner.environment, rest = {**inner.environment, name: value}, rest[1:]
        call.printed = run(inner, rest)
        if arguments.rest_is_doubtful and rest[1:] and not known_name(rest[0]):
            after = [index for index, each in enumerate(rest) if index and each[:1] != "-"]
            if after and known_name(rest[after[0]]):
                run(inner, rest[after[0] :])
    found.place, call.has_handed_on = outer, True
