"""What a command's redirects open, and where they leave its input and output."""

from typing import NamedTuple

from gateseal.effects import values
from gateseal.effects.findings import Findings
from gateseal.effects.programs import Input
from gateseal.effects.shell.expansion import Expander
from gateseal.effects.shell.syntax import Redirect
from gateseal.effects.values import ANYTHING, FILE_TEXT
from gateseal.patterns import lazy_pattern

ANOTHER_DESCRIPTOR = "/dev/stderr"

_SOCKET = lazy_pattern(r"/dev/(?:tcp|udp)/([^/]*)")
_STANDARD_OUTPUT = ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
_STANDARD_ERROR = ("/dev/stderr", "/dev/fd/2", "/proc/self/fd/2")


class Streams(NamedTuple):
    input: Input
    outputs: list[str]
    """The files that the command's output is sent to. bash keeps the last, and zsh them all."""
    gathers: bool
    """Another descriptor is joined to its output, as by `2>&1`."""


def follow_redirects(
    redirects: list[Redirect], found: Findings, expander: Expander, given: Input, *, is_piped: bool
) -> Streams:
    cwd, gathers = expander.state.cwd, False
    inputs, outputs = [given], []
    for redirect in redirects:
        operator, descriptor = redirect.operator, redirect.descriptor
        is_input, is_output = descriptor in ("", "0"), descriptor in ("", "1")
        if operator.startswith("<<"):
            text = expander.text(redirect.target) + ("\n" if operator == "<<<" else "")
            found.budget.spend_on_copy(text)
            inputs += [Input(text)] if is_input else []
            found.contents[f"/dev/fd/{descriptor or 0}"] = text
            continue
        for target in expander.arguments([redirect.target]):
            if operator[-1] == "&" and (target.rstrip("-").isdigit() or target == "-"):
                if operator == "<&":
                    inputs.append(Input(found.contents.get(f"/dev/fd/{target}", ANYTHING)))
                elif is_output and target == "2":
                    outputs.append(ANOTHER_DESCRIPTOR)
                gathers |= target == "1"
                continue
            if socket := _SOCKET.match(target):
                found.is_traced = True  # What is written to it is not followed.
                found.reach(values.shown(socket[1]), sending=operator != "<")
                inputs += [Input(values.DOWNLOADED)] if operator[0] == "<" else []
                continue
            if operator[0] == "<":
                found.touch("read", target, cwd)
                text = found.content_of(target, cwd) + found.secret_in(target, cwd)
                found.contents[f"/dev/fd/{descriptor or 0}"] = text
                if is_input:
                    inputs.append(Input(text, None if target == "/dev/null" else target))
            if operator in ("<", "<&"):
                continue
            found.touch("write", target, cwd, spares=">>" in operator or operator == "<>")
            gathers |= operator.startswith("&") or target in _STANDARD_OUTPUT
            if not is_output:
                found.store(target, cwd, ANYTHING + FILE_TEXT)  # only stdout is followed
            elif target not in _STANDARD_OUTPUT:
                outputs.append(ANOTHER_DESCRIPTOR if target in _STANDARD_ERROR else target)
    # zsh reads every input in turn, starting with the pipe that leads straight to this command.
    texts = [each.text for each in inputs[not is_piped :] if each.text]
    if inputs[1:] and texts and texts != [inputs[-1].text] and expander.is_zsh():
        inputs.append(Input(values.joined(texts)))
    return Streams(inputs[-1], outputs, gathers)
