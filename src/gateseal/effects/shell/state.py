"""One state that the shell could be in. Where the script may go two ways, both are kept."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gateseal.effects import values
from gateseal.effects.shell.syntax import Node

MOST_STATES = 32


class State(Struct, frozen=True):
    cwd: str
    variables: Mapping[str, tuple[str, ...]] = {}
    """Each is an array. `@` holds the arguments; names with a space in them are bookkeeping."""
    exported: frozenset[str] = frozenset()
    functions: Mapping[str, Node] = {}
    printed: str | None = None
    """The output so far, if a pipe, a file or a substitution is going to receive it."""
    unlikely: bool = False
    """Reached only if, say, `echo` fails. It is followed unless a likelier state goes that way."""

    @property
    def steps_to_copy(self) -> int:
        return 1 + (len(self.variables) + len(self.functions) + len(self.exported)) // 128

    @property
    def steps_to_compare(self) -> int:
        return 1 + (len(self.variables) + len(self.functions) + len(self.exported)) // 48

    def assign(self, name: str, *elements: str) -> "State":
        return replace(self, variables={**self.variables, name: elements})

    def restore(self, name: str, earlier: "State") -> "State":
        variables = {key: value for key, value in self.variables.items() if key != name}
        if name in earlier.variables:
            variables[name] = earlier.variables[name]
        return replace(self, variables=variables)

    def print(self, text: str) -> "State":
        if self.printed is None or not text:
            return self
        if self.printed.endswith(text) and not values.is_literal(text):
            return self
        return replace(self, printed=values.bounded(self.printed + text))


class Outcome(NamedTuple):
    succeeded: list[State]
    failed: list[State]

    @property
    def either(self) -> list[State]:
        return likeliest(self.succeeded + self.failed)

    def changed(self, change: Callable[[State], State]) -> "Outcome":
        return Outcome(*(distinct([change(state) for state in states]) for states in self))


def joined(*outcomes: Outcome) -> Outcome:
    return Outcome(
        likeliest([state for outcome in outcomes for state in outcome.succeeded]),
        likeliest([state for outcome in outcomes for state in outcome.failed]),
    )


def surely(state: State) -> Outcome:
    return Outcome([state], [replace(state, unlikely=True)])


def distinct(states: list[State]) -> list[State]:
    if len(states) < 2:
        return states
    kept: list[State] = []
    for state in states:
        if state not in kept:
            kept.append(state)
        if len(kept) > MOST_STATES:
            return [merged(states)]
    return kept


def likeliest(states: list[State]) -> list[State]:
    if len(states) == 2 and states[0] is states[1]:
        return states[:1]  # As after most commands, which leave the shell as it was.
    return distinct([state for state in states if not state.unlikely] or states)


def merged(states: list[State]) -> State:
    """One state that stands for all of these: whatever differs between them is unknown."""
    first = states[0]
    variables = {}
    for name in {name for state in states for name in state.variables}:
        seen = {state.variables.get(name, (values.ANYTHING,)) for state in states}
        variables[name] = seen.pop() if len(seen) == 1 else (_covering(seen),)
    if any(state.functions != first.functions for state in states):
        raise values.Unknowable("its functions are defined in too many ways")
    return State(
        first.cwd if all(state.cwd == first.cwd for state in states) else values.ANYTHING,
        variables,
        frozenset.intersection(*(state.exported for state in states)),
        first.functions,
        None if first.printed is None else output_of(states),
        all(state.unlikely for state in states),
    )


def output_of(states: list[State]) -> str:
    outputs = list(dict.fromkeys(state.printed for state in states if state.printed))
    if len(outputs) < 2:
        return outputs[0] if outputs else ""
    # Lists of files from different rounds of a loop, or branches, make one longer list.
    if all(output.endswith("\n") and values.has_glob(output) for output in outputs):
        return values.bounded("".join(dict.fromkeys("".join(outputs).splitlines(keepends=True))))
    return _covering({(output,) for output in outputs})


def _covering(arrays: set[tuple[str, ...]]) -> str:
    texts = [text.strip() for array in arrays for text in array]
    if all(text == values.NAME or text.isdigit() for text in texts):
        return values.NAME
    return values.blurred(*texts)
