"""Assignments, and the scopes in which they hold: one command, or one call of a function."""

from msgspec.structs import replace

from gateseal.effects import values
from gateseal.effects.shell.expansion import Expander
from gateseal.effects.shell.state import State
from gateseal.effects.shell.syntax import Assignment, Text

_ZSH_TABLES = values.word_set(
    """functions aliases galiases saliases commands options nameddirs mapfile chpwd_functions
    zshexit_functions"""
)
"""Arrays through which zsh defines commands, sets options, writes files or calls functions."""


def assign(assignment: Assignment, expander: Expander) -> None:
    name, value = assignment.name, assignment.value
    if name in _ZSH_TABLES and (assignment.index or isinstance(value, list)) and expander.is_zsh():
        raise values.Unknowable(f"it changes how the shell works, through `{name}`")
    if isinstance(value, list):
        name = "@" if name == "argv" and expander.is_zsh() else name
        elements = tuple(expander.arguments(value))
        if any(element.startswith(values.BRACKET) for element in elements):
            elements = (values.blurred(*elements),)
        elif assignment.appends:
            elements = expander.state.variables.get(name, ()) + elements
        expander.assign(f"array {name}")
    elif name.isdigit():
        name, elements = "@", (values.blurred(expander.text(value), *expander.variable("@")),)
    elif assignment.index is not None:
        expander.calculate(expander.text(assignment.index))
        elements = (values.blurred(expander.text(value), *expander.variable(name)),)
    else:
        text = expander.text(value)
        first, *rest = expander.variable(name) or ("",)
        elements = (values.bounded(first + text) if assignment.appends else text, *rest)
        if expander.is_array(name) and expander.is_zsh():
            # bash changes only an array's first element. zsh adds one, or replaces the array.
            elements = (first, *rest, text) if assignment.appends else (text,)
            if not assignment.appends:
                expander.state = expander.state.restore(f"array {name}", State(""))
    if f"fixed {name}" in expander.state.variables:
        elements = (values.blurred(*elements),)
    expander.assign(name, *elements)


def may_fail(assignment: Assignment) -> bool:
    """An assignment takes the status of a command that is substituted into it."""
    return any(not isinstance(part, str | Text) for part in assignment.value)


def without_assignments(names: list[str], before: State, state: State) -> State:
    """After `NAME=value command`."""
    for name in names:
        state = state.restore(name, before)
    return replace(state, exported=state.exported - (set(names) - before.exported))


def with_locals(
    argv: list[str], assigned: list[str], depth: int, before: Expander, state: State
) -> State:
    """Keep the values that a declaration hides, in a function that is `depth` calls deep."""
    if depth and argv[0] in ("local", "declare", "typeset") and "-g" not in argv:
        for name in (*filter(str.isidentifier, argv[1:]), *assigned):
            key = f"local {depth} {name}"
            if key not in state.variables:
                before.budget.spend(2 * state.steps_to_copy)
                state = state.assign(key, *before.variable(name))
                state = state if name in assigned else state.assign(name)
    return state


def without_locals(depth: int, before: State, state: State) -> State:
    """After that function has returned."""
    prefix = f"local {depth} "
    for key, saved in state.variables.items():
        if key.startswith(prefix):
            state = state.assign(key.removeprefix(prefix), *saved).restore(key, before)
    return state.restore("@", before)
