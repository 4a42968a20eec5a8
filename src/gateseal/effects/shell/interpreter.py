"""Running a script on what is known of its values, down every path that it could take."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain, islice, pairwise, zip_longest

from msgspec.structs import replace

from gateseal.effects import values
from gateseal.effects.disk import matcher
from gateseal.effects.findings import Findings
from gateseal.effects.programs import Call, Followers, Input, follow_call, follow_entry
from gateseal.effects.shell import assignments, syntax
from gateseal.effects.shell.dialect import Dialect
from gateseal.effects.shell.expansion import Expander
from gateseal.effects.shell.parser import DECLARATIONS, parse
from gateseal.effects.shell.redirects import ANOTHER_DESCRIPTOR, follow_redirects
from gateseal.effects.shell.state import (
    MOST_STATES,
    Outcome,
    State,
    distinct,
    joined,
    likeliest,
    merged,
    output_of,
    surely,
)
from gateseal.effects.shell.words import MOST_DEPTH, SyntaxFault
from gateseal.effects.values import Unknowable
from gateseal.patterns import lazy_pattern
from gateseal.text import shorten

Builtin = Callable[["Interpreter", list[str], State], Outcome]

_MOST_SOURCE_LENGTH = 300
_MOST_NESTED_COMMANDS = 64
_ROUNDS_BEFORE_MERGING = 3
_STEPS_BEFORE_MERGING = 20_000
_MOST_UNROLLED = 64
_NOT_KEPT = ("/dev/null", ANOTHER_DESCRIPTOR)
_CALLED_BY_ZSH = lazy_pattern(r"TRAP[A-Z0-9]+|zshexit")


class Interpreter:
    def __init__(self, found: Findings, dialect: Dialect, builtins: Mapping[str, Builtin]) -> None:
        self.found, self.budget = found, found.budget
        self.dialect = self._users_dialect = dialect
        self._builtins = builtins
        self.input = Input(None)
        self.jumped: dict[str, list[State]] = {"exit": [], "return": [], "break": []}
        """States that left early, until the shell, function or loop that they left ends."""
        self.calling: list[str] = []
        self._depth = self._wrappers = 0
        self._loop_began: int | None = None
        """The steps that had been spent when the outermost open-ended loop began."""
        self._piped_from: list[syntax.Redirect] | None = None
        self._piped_into: list[syntax.Redirect] | None = None
        """The redirects of the stages of a pipeline that are being followed."""
        self._is_discarding = False
        """The output goes to /dev/null."""
        self._asides = 0
        """How many commands have sent their output to another descriptor, such as stderr."""

    @cached_property
    def _followers(self) -> Followers:
        return Followers(self.run_script, follow_call, follow_entry, self._apart, _parses)

    def run_script(self, text: str, caller: Call, arguments: list[str], shell: str | None) -> str:
        """Follow a script in a new shell that a program starts, and return what it prints.

        A program that does not name the shell may well use the user's own, as `ssh` and `tmux` do.
        """
        variables: dict[str, tuple[str, ...]] = {
            name: (value,) for name, value in caller.environment.items()
        }
        if arguments:
            variables |= {"0": (arguments[0],), "@": tuple(arguments[1:])}
            variables["BASH_SOURCE"] = (arguments[0],)
        state = State(caller.cwd, variables, frozenset(caller.environment), caller.functions, "")
        self.budget.spend(20 + len(variables))
        outer = self.input, self.dialect, self._wrappers
        self.input, self._wrappers = caller.input, caller.depth
        self.dialect = (
            Dialect(zsh=shell == "zsh", is_certain=True) if shell else self._users_dialect
        )
        printed = output_of(self.whole_shell(partial(self.evaluate, text), state))
        self.input, self.dialect, self._wrappers = outer
        # Not every caller passes the output on, so a secret in it counts as shown.
        self.found.show(printed)
        return values.without_secrets(printed)

    def _apart(self, call: Call, found: Findings) -> Call:
        shell = Interpreter(found, Dialect(zsh=False, is_certain=True), self._builtins)
        shell.input, shell._wrappers = call.input, call.depth
        fresh = shell.call(call.argv, State(call.cwd))
        fresh.environment = call.environment
        return fresh

    def print(self, state: State, text: str) -> State:
        if state.printed is None and not self._is_discarding:
            self.found.show(text)
        return state.print(text)

    def evaluate(self, text: str, state: State) -> Outcome:
        """Follow text as code in this shell."""
        found, source = self.found, self.found.source
        if values.has_hole(text):
            self.budget.spend_on_search(text)
            text = text.replace(values.SETUP, ":")
            if values.DOWNLOADED in text:
                found.risk("download.run", "the code comes from the network")
            elif values.has_hole(text):
                found.unknown("the code is not known in advance")
            if not values.HOLE.sub("", text).strip():
                return Outcome([state], [state])
        outcome = self.run(parse(text, self.budget, self.dialect), [state])
        found.source = source
        return outcome

    def whole_shell(self, body: Callable[[State], Outcome], state: State) -> list[State]:
        """The states in which a shell or subshell can end, once its traps have run."""
        outer, self.jumped = self.jumped, {"exit": [], "return": [], "break": []}
        outcome = body(state.assign(" traps") if " traps" in state.variables else state)
        ends = likeliest([*outcome.succeeded, *outcome.failed, *chain(*self.jumped.values())])
        waiting = [(trap, end) for end in ends for trap in end.variables.get(" traps", ())]
        for trap, end in waiting:
            for after in self.evaluate(trap, end.assign(" traps")).either:
                waiting += [
                    (new, after) for new in after.variables.get(" traps", ()) if new != trap
                ]
        self.jumped = outer
        return ends

    def run(self, node: syntax.Node, states: list[State]) -> Outcome:
        if not states:
            return Outcome([], [])
        # Keeping states apart takes comparing each with the rest.
        self.budget.spend(3 + len(states) * (4 + (len(states) - 1) * states[0].steps_to_compare))
        self._depth += 1
        if self._depth > _MOST_NESTED_COMMANDS:
            raise Unknowable("it is nested too deeply")
        outcome = self._run(node, states)
        self._depth -= 1
        return outcome

    def _run(self, node: syntax.Node, states: list[State]) -> Outcome:
        match node:
            case syntax.Command():
                return _each(states, partial(self._command, node))
            case syntax.Sequence():
                outcome = Outcome(states, [])
                for step in node.steps:
                    outcome = self.run(step, outcome.either)
                return outcome
            case syntax.Chain():
                return self._chain(node, states)
            case syntax.Pipeline():
                return _each(states, partial(self._pipeline, node))
            case syntax.Negated():
                outcome = self.run(node.body, states)
                return Outcome(outcome.failed, outcome.succeeded)
            case syntax.Subshell():
                return _each(states, partial(self._subshell, node.body))
            case syntax.Redirected():
                return _each(states, partial(self._redirected_compound, node))
            case syntax.If():
                return self._if(node, states)
            case syntax.While():
                return self._loop(lambda: self._while(node, states))
            case syntax.For():
                return _each(states, lambda state: self._loop(lambda: self._for(node, state)))
            case syntax.Case():
                return _each(states, partial(self._case, node))
            case syntax.Function():
                return _each(states, partial(self._define, node))

    def expander(self, state: State) -> Expander:
        return Expander(state, self.found, self.dialect, self._substitute)

    def _define(self, function: syntax.Function, state: State) -> Outcome:
        for name in function.names:
            self.budget.spend(state.steps_to_copy)
            if name.startswith("command_not_found_handle"):
                raise Unknowable("it defines code that runs in place of any missing program")
            if _CALLED_BY_ZSH.fullmatch(name) and self.dialect.is_zsh():
                state = state.assign(" traps", *state.variables.get(" traps", ()), name)
            state = replace(state, functions={**state.functions, name: function.body})
        return surely(state)

    def _if(self, node: syntax.If, states: list[State]) -> Outcome:
        outcomes = []
        for condition, body in node.branches:
            test = self.run(condition, states)
            outcomes.append(self.run(body, test.succeeded))
            states = test.failed
        return joined(*outcomes, self.run(node.otherwise, states))

    def _chain(self, links: syntax.Chain, states: list[State]) -> Outcome:
        outcome = self.run(links.first, states)
        for operator, node in links.rest:
            if operator == "&&":
                outcome = joined(self.run(node, outcome.succeeded), Outcome([], outcome.failed))
            else:
                outcome = joined(self.run(node, outcome.failed), Outcome(outcome.succeeded, []))
        return outcome

    def _captured(self, node: syntax.Node, state: State) -> str:
        start = replace(state, printed="", unlikely=False)
        return output_of(self.whole_shell(lambda state: self.run(node, [state]), start))

    def _subshell(self, node: syntax.Node, state: State) -> Outcome:
        if state.printed is None:
            self.whole_shell(lambda state: self.run(node, [state]), state)
        else:
            state = state.print(self._captured(node, state))
        return Outcome([state], [state])

    def _pipeline(self, pipeline: syntax.Pipeline, state: State) -> Outcome:
        outer = self.input, self._piped_from, self._piped_into
        for stage, following in pairwise(pipeline.stages):
            self._piped_from = _redirects_of(stage)
            self.input = Input(self._captured(stage, state))
            self._piped_into = _redirects_of(following)
        self._piped_from = None
        outcome = self._last_stage(pipeline.stages[-1], state)
        self.input, self._piped_from, self._piped_into = outer
        return outcome

    def _last_stage(self, stage: syntax.Node, state: State) -> Outcome:
        """bash runs it in a subshell. zsh does not, so there `echo a | read x` sets `x`."""
        start = replace(state, printed=None if state.printed is None else "", unlikely=False)
        ends = self.whole_shell(lambda state: self.run(stage, [state]), start)
        printed = output_of(ends)
        self.budget.spend(6 * len(ends) * state.steps_to_compare)
        if all(_carried_on(end, state) == state for end in ends) or not self.dialect.is_zsh():
            ends = [state]
        else:
            ends = distinct([_carried_on(end, state) for end in ends])
        ends = [end.print(printed) for end in ends]
        return Outcome(ends, ends)

    def _substitute(self, substitution: syntax.Substitution, state: State) -> str:
        source, outer = self.found.source, self.input
        if substitution.opener == ">":
            self.input = Input(values.blurred(outer.text or ""))
        script = substitution.script
        if isinstance(script, syntax.Command) and script.redirects and not script.words:
            script = replace(script, words=["cat"])  # `$(< file)`
        printed = self._captured(script, state)
        self.found.source, self.input = source, outer
        if substitution.opener == "$":
            return printed.rstrip("\n")
        if substitution.opener == ">":
            self.found.show(printed)
            self.found.is_traced = True  # What is written to it is not followed.
        path = f"/dev/fd/{len(self.found.contents) + 63}"
        self.found.contents[path] = printed
        return path

    def _loop(self, rounds: Callable[[], list[State]]) -> Outcome:
        outer, self.jumped["break"] = self.jumped["break"], []
        ends = likeliest(rounds() + self.jumped["break"])
        self.jumped["break"] = outer
        if ends and self._loop_is_costly():
            ends = [merged(ends)]
        return Outcome(ends, ends)

    def _round(self, body: syntax.Node, states: list[State]) -> list[State]:
        """`break` and `continue` are not told apart: either may go round again, or leave."""
        before = len(self.jumped["break"])
        outcome = self.run(body, states)
        return likeliest(outcome.succeeded + outcome.failed + self.jumped["break"][before:])

    def _repeat(
        self, once: Callable[[list[State]], list[State]], states: list[State]
    ) -> list[State]:
        """Every state after any number of rounds."""
        outer = self._loop_began
        self._loop_began = self.budget.spent if outer is None else outer
        ends = self._until_settled(once, states)
        self._loop_began = outer
        return ends

    def _loop_is_costly(self) -> bool:
        """Loops in loops multiply their states. Past a point, these are merged after each round."""
        began = self._loop_began
        return began is not None and self.budget.spent - began > _STEPS_BEFORE_MERGING

    def _until_settled(
        self, once: Callable[[list[State]], list[State]], states: list[State]
    ) -> list[State]:
        seen, fresh = list(states), states
        for _ in range(_ROUNDS_BEFORE_MERGING):
            fresh = [state for state in once(fresh) if state not in seen]
            if not fresh:
                return seen
            seen = distinct(seen + fresh)
            if self._loop_is_costly():
                break
        cover = merged(seen)
        while (wider := merged([cover, *once([cover])])) != cover:
            self.budget.spend(64 * cover.steps_to_compare)
            cover = wider
        return [cover]

    def _while(self, loop: syntax.While, states: list[State]) -> list[State]:
        ends: list[State] = []

        def once(states: list[State]) -> list[State]:
            test = self.run(loop.condition, states)
            ends.extend(test.failed)
            if len(test.succeeded) <= MOST_STATES and not self._loop_is_costly():
                return self._round(loop.body, test.succeeded)
            # Taken together, the lines that `read` gives would be merged, and so be unknown.
            rounds = (self._round(loop.body, [state]) for state in test.succeeded)
            return likeliest(list(chain.from_iterable(rounds)))

        self._repeat(once, states)
        return ends

    def _for(self, loop: syntax.For, state: State) -> list[State]:
        expander = self.expander(state)
        items = expander.arguments(loop.words)
        states = [expander.state]
        if len(items) > _MOST_UNROLLED and all(item.isdigit() for item in items):
            items = [values.NAME]

        names = loop.names or [""]

        def once(group: list[str], states: list[State]) -> list[State]:
            for name, item in zip_longest(names, group, fillvalue=""):
                states = [state.assign(name, item) for state in states]
            return self._round(loop.body, states)

        # A glob or an unknown word may be any number of words, so any name may get any word.
        if names[1:] and not values.is_literal("".join(items)):
            items = [values.blurred(*items)] * len(names)
        for start in range(0, len(items), len(names)):
            group = items[start : start + len(names)]
            self.budget.spend(36 + 3 * len(names) * len(states) * state.steps_to_copy)
            literal = values.is_literal(group[0])
            states = once(group, states) if literal else self._repeat(partial(once, group), states)
        return states

    def _case(self, case: syntax.Case, state: State) -> Outcome:
        expander = self.expander(state)
        texts = [expander.text(word) for word in case.words]
        states = [expander.state]
        outcome = Outcome(states, [])
        if self.found.scripts_running and (chosen := _chosen_branch(case, texts)) is not None:
            return self.run(chosen, states)
        for branch in case.branches:
            outcome = joined(outcome, self.run(branch, states))
            states = outcome.either if case.falls_through else states
        return outcome

    def _redirected_compound(self, node: syntax.Redirected, state: State) -> Outcome:
        self.found.source = shorten(node.source, _MOST_SOURCE_LENGTH)
        return self._redirected(node.redirects, state, lambda state: self.run(node.body, [state]))

    def _redirected(
        self, redirects: list[syntax.Redirect], state: State, body: Callable[[State], Outcome]
    ) -> Outcome:
        found, outer, expander = self.found, self.input, self.expander(state)
        given, outputs, gathers = follow_redirects(
            redirects, found, expander, outer, is_piped=redirects is self._piped_into
        )
        output, feeds_pipe = outputs[-1] if outputs else None, redirects is self._piped_from
        # zsh sends the output to every file that is named, and into the pipe as well.
        copies = output is not None and (feeds_pipe or bool(outputs[1:])) and self.dialect.is_zsh()
        self.input, asides = given, self._asides
        is_kept = copies or output not in _NOT_KEPT
        printed = state.printed if output is None else "" if is_kept else None
        was_discarding = self._is_discarding
        self._is_discarding = was_discarding if output is None else output == "/dev/null"
        outcome = body(replace(expander.state, printed=printed))
        self._is_discarding = was_discarding
        if gathers and self._asides != asides:
            outcome = outcome.changed(lambda each: each.print(values.ANYTHING))
        self._asides += output == ANOTHER_DESCRIPTOR
        if output is not None:
            text = output_of(outcome.either)
            for file in outputs if copies else [output]:
                found.store(file, state.cwd, text)
            printed = state.print(text).printed if copies and feeds_pipe else state.printed
            outcome = outcome.changed(lambda each: replace(each, printed=printed))
        self.input = outer
        if given is not outer and given.file and not given.file.startswith("/dev/"):
            # If the file is missing, the command does not run at all.
            return Outcome(outcome.succeeded, distinct([*outcome.failed, state]))
        return outcome

    def _command(self, command: syntax.Command, state: State) -> Outcome:
        source = self.found.source = shorten(command.source, _MOST_SOURCE_LENGTH)
        expander = self.expander(state)
        argv = expander.arguments(command.words)
        if command.words and any(isinstance(part, syntax.Qualifiers) for part in command.words[0]):
            self.found.unknown("its program is named by a pattern, or it is another language")
        if argv and not (command.assignments or command.redirects or argv[0] in DECLARATIONS):
            self.found.source = source
            return self.invoke(argv, expander.state)
        if command.redirects and not (command.words or command.assignments):
            argv = self._default_command(command.redirects, expander)
        for assignment in command.assignments:
            assignments.assign(assignment, expander)
        names = [assignment.name for assignment in command.assignments]

        def body(inner: State) -> Outcome:
            self.found.source = source
            if not argv:
                may_fail = any(map(assignments.may_fail, command.assignments))
                return Outcome([inner], [inner]) if may_fail else surely(inner)
            if argv[0] in DECLARATIONS:
                depth, before = len(self.calling), self.expander(state)
                inner = assignments.with_locals(argv, names, depth, before, inner)
                return self.invoke([*argv, *names], inner)
            if argv == ["exec"]:
                # The redirects stay, so its file gets whatever the rest of the script prints.
                return surely(inner.print(values.ANYTHING))
            if not names:
                return self.invoke(argv, inner)
            self.budget.spend(8 * len(names) * inner.steps_to_compare)
            outcome = self.invoke(argv, replace(inner, exported=inner.exported | set(names)))
            return outcome.changed(partial(assignments.without_assignments, names, state))

        if not command.redirects:
            return body(expander.state)
        outcome = self._redirected(command.redirects, expander.state, body)
        if argv == ["exec"] and self.input.text is not None:
            self.input = Input(values.blurred(self.input.text))  # it may have been replaced
        return outcome

    def _default_command(self, redirects: list[syntax.Redirect], expander: Expander) -> list[str]:
        """Where there are only redirects, zsh runs `cat`, or what the script chose instead."""
        variables = expander.state.variables
        chosen = variables.get("NULLCMD", ())
        if [each.operator for each in redirects] == ["<"]:
            chosen = variables.get("READNULLCMD", chosen)
        has_input = self.input.text or any(each.operator[0] == "<" for each in redirects)
        return [*chosen[:1]] or ["cat"] if (chosen or has_input) and self.dialect.is_zsh() else []

    def invoke(self, argv: list[str], state: State, *, functions: bool = True) -> Outcome:
        """Whether aliases and tracing are on is not known, so both ways are followed."""
        self.budget.spend(4 + len(argv) + state.steps_to_copy + len(state.printed or "") // 256)
        implied = [self._implied(code, argv, state) for code in _implied_code(argv[0], state)]
        if functions and argv[0] in state.functions:
            outcome = self._call_function(argv, state)
        elif builtin := self._builtins.get(argv[0]):
            outcome = builtin(self, argv, state)
        else:
            outcome = self.run_program(argv, state)
        return joined(outcome, *implied) if implied else outcome

    def run_program(self, argv: list[str], state: State) -> Outcome:
        state = self.print(state, follow_call(self.call(argv, state)))
        return surely(state) if argv[:2] == ["mkdir", "-p"] else Outcome([state], [state])

    def _implied(self, code: str, argv: list[str], state: State) -> Outcome:
        if code in self.calling:
            return Outcome([], [])
        self.calling.append(code)
        outcome = self.evaluate(code, state.assign("@", *argv[1:]))
        self.calling.pop()
        return outcome.changed(lambda end: end.restore("@", state))

    def call(self, argv: list[str], state: State) -> Call:
        variables = state.variables
        names = variables if " exports" in variables else ("HOME", "PATH", *sorted(state.exported))
        environment = {name: " ".join(variables[name]) for name in names if name in variables}
        self.budget.spend(len(names) // 2 + sum(map(len, environment.values())) // 256)
        call = Call(
            self.found, self._followers, argv, state.cwd, environment, self.input, state.functions
        )
        call.depth = self._wrappers
        return call

    def _call_function(self, argv: list[str], state: State) -> Outcome:
        if f"{argv[0]}()" in self.calling or len(self.calling) > MOST_DEPTH:
            raise Unknowable("a function calls itself")
        self.calling.append(f"{argv[0]}()")
        outer, self.jumped["return"] = self.jumped["return"], []
        outcome = self.run(state.functions[argv[0]], [state.assign("@", *argv[1:])])
        outcome = joined(outcome, Outcome(self.jumped["return"], self.jumped["return"]))
        self.jumped["return"] = outer
        without_locals = partial(assignments.without_locals, len(self.calling), state)
        self.budget.spend(40 * state.steps_to_compare * len(outcome.either))
        for end in outcome.either:
            # In zsh, a trap on EXIT that a function sets runs as soon as that function returns.
            for trap in end.variables.get(" traps", ()):
                if trap not in state.variables.get(" traps", ()) and self.dialect.is_zsh():
                    self.evaluate(trap, without_locals(end))
        self.calling.pop()
        return outcome.changed(without_locals)


def _parses(text: str, found: Findings) -> bool:
    try:
        parse(text, found.budget, Dialect(zsh=False, is_certain=True))
    except SyntaxFault:
        return False
    return True


def _chosen_branch(case: syntax.Case, texts: list[str]) -> syntax.Node | None:
    """A script with several jobs does only the one that its arguments pick, if that is known."""
    if case.falls_through or not texts or not all(map(values.is_literal, texts)):
        return None
    patterns = iter(texts[1:])
    for count, branch in zip(case.pattern_counts, case.branches, strict=True):
        if any(matcher(pattern)(texts[0]) for pattern in islice(patterns, count)):
            return branch
    return syntax.Sequence([])


def _redirects_of(stage: syntax.Node) -> list[syntax.Redirect] | None:
    return stage.redirects if isinstance(stage, syntax.Command | syntax.Redirected) else None


def _carried_on(end: State, before: State) -> State:
    """The shell as a pipeline's last stage left it, with the output and traps that it had."""
    return replace(end.restore(" traps", before), printed=before.printed, unlikely=before.unlikely)


def _implied_code(name: str, state: State) -> Iterator[str]:
    """What the shell may run by itself when it is given this command."""
    if alias := state.variables.get(f"alias {name}"):
        yield f'{alias[0]} "$@"'
    if (trace := state.variables.get("PS4")) and ("$(" in trace[0] or "`" in trace[0]):
        yield f': "{trace[0]}"'


def _each(states: list[State], step: Callable[[State], Outcome]) -> Outcome:
    return step(states[0]) if len(states) == 1 else joined(*map(step, states))
