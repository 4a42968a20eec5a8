"""The commands that change the shell itself. The rest, such as `echo`, are among the programs."""

import os
import re
from itertools import pairwise

from msgspec.structs import replace

from gateseal.effects import secrets, values
from gateseal.effects.findings import absolute
from gateseal.effects.programs import follow_call, scripts
from gateseal.effects.shell.interpreter import Builtin, Interpreter
from gateseal.effects.shell.state import Outcome, State, distinct, surely
from gateseal.effects.values import ANYTHING, Unknowable
from gateseal.patterns import lazy_pattern

_HARMLESS_ZSH_OPTIONS = values.word_set(
    """errexit errreturn pipefail unset xtrace verbose clobber nullglob cshnullglob match nomatch
    glob globdots dotglob caseglob numericglobsort markdirs banghist histexpand monitor notify beep
    localoptions interactivecomments rmstarsilent hup checkjobs aliases allexport"""
)
"""Options that leave words and commands meaning what they did, on or off."""
_ONLY_BASH_OPTIONS = values.word_set("errtrace functrace history posix")
_LINE_ENDS = lazy_pattern("[\n\0]")


def _split(argv: list[str], valued: str = "") -> tuple[str, list[str]]:
    """The option letters, and the operands."""
    letters, rest = "", argv[1:]
    while rest and len(rest[0]) > 1 and rest[0][0] == "-":
        option = rest.pop(0)
        if option == "--":
            break
        letters += option[1:]
        rest = rest[1:] if option[-1] in valued else rest
    return letters, rest


def _cd(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    letters, operands = _split(argv)
    found, expander = shell.found, shell.expander(state)
    stack = state.variables.get(" folders", ())
    shell.budget.spend(20 + 8 * state.steps_to_compare + (len(stack) + len(state.cwd)) // 16)
    if argv[0] == "popd" and not stack and len(argv) == 1:
        return Outcome([replace(state, unlikely=True)], [state])
    if argv[0] == "popd":
        target, stack = (ANYTHING if argv[1:] else stack[-1]), stack[:-1]
    elif argv[0] == "pushd":
        rotates = letters or not operands or operands[0].startswith("+")
        target, stack = (ANYTHING if rotates else operands[0]), (*stack, state.cwd)
        target = "".join(expander.variable("OLDPWD")) if target == "-" else target
    elif operands in ([], ["-"]):
        target = "".join(expander.variable("OLDPWD" if operands else "HOME"))
    elif len(operands) == 2 and shell.dialect.is_zsh():
        # `cd old new` replaces a part of the current folder's path.
        is_known = values.is_literal(state.cwd + operands[0])
        target = state.cwd.replace(operands[0], operands[1], 1) if is_known else ANYTHING
    elif re.fullmatch(r"\+\d+", operands[0]) and shell.dialect.is_zsh():
        target = ANYTHING
    else:
        target = operands[0]
    if letters.isdigit() and shell.dialect.is_zsh():
        target = ANYTHING  # `cd -2` goes to an earlier folder, as `cd +2` does.
    if "cdpath" in state.variables and not target.startswith(("/", ".")) and shell.dialect.is_zsh():
        target = ANYTHING
    if "CDPATH" in state.variables and not target.startswith(("/", ".")):
        target = ANYTHING
    cwd = absolute(target, state.cwd)
    if "P" in letters and not values.has_hole(cwd):
        cwd = found.resolve(os.path.join(state.cwd, target))
    moved = replace(state, cwd=cwd).assign("OLDPWD", state.cwd).assign(" folders", *stack)
    moved = moved.restore("PWD", State(cwd))
    # `cd gone; rm -r *` empties the folder that it started in.
    missing = values.is_literal(cwd) and not found.is_likely_folder(cwd)
    can_tell = found.place == "here" and found.may_be_folder(state.cwd)
    fails = (missing and can_tell) or len(operands) > 1
    arrived = [moved]
    if "chpwd" in state.functions and "chpwd()" not in shell.calling and shell.dialect.is_zsh():
        arrived = shell.invoke(["chpwd"], moved).either
    return Outcome(arrived, [state if fails else replace(state, unlikely=True)])


def _declare(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    letters, operands = _split(argv)
    if ("n" in letters and argv[0] != "export") or ("T" in letters and shell.dialect.is_zsh()):
        raise Unknowable("it makes one variable stand for another")
    if "p" in letters or not (operands or "f" in letters.lower()):
        shown = ("".join(shell.expander(state).variable(name)) for name in operands)
        return surely(
            shell.print(state, values.blurred(*shown) if operands else _all_variables(shell, state))
        )
    for operand in operands:
        shell.budget.spend(3 + 2 * state.steps_to_copy)
        name, equals, value = operand.partition("=")
        if not name.isidentifier():
            shell.expander(state).refuse_hidden_code(operand)
            shell.found.has_loaded_secrets |= values.SECRET in name
            if values.has_hole(name):
                state = _forget_variables(state)
            continue
        if equals:
            state = state.assign(name, value)
        if argv[0] == "export" or "x" in letters:
            state = replace(state, exported=state.exported | {name})
        if "i" in letters:
            shell.expander(state).refuse_hidden_code("")
        if set(letters) & set("ilu"):
            state = state.assign(name, values.NAME if "i" in letters else ANYTHING)
        # A later assignment to such a variable fails, or stores something else.
        if argv[0] == "readonly" or set(letters) & set("rlu"):
            state = state.assign(f"fixed {name}") if not shell.calling else state
        # In zsh these make a table, or pad and cut the value.
        if set(letters) & set("ALRZ") and shell.dialect.is_zsh():
            state = state.assign(name, ANYTHING).assign(f"fixed {name}")
    return surely(state)


def _all_variables(shell: Interpreter, state: State) -> str:
    shell.budget.spend(len(state.variables))
    return shell.found.all_variables(text for each in state.variables.values() for text in each)


def _forget_variables(state: State) -> State:
    known = [name for name in state.variables if name.isidentifier()]
    return replace(state, variables={**state.variables, **dict.fromkeys(known, (ANYTHING,))})


def _unset(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    letters, names = _split(argv)
    shell.expander(state).refuse_hidden_code(" ".join(names))
    for name in names:
        shell.budget.spend(8 * state.steps_to_compare)
        if "f" in letters or (name not in state.variables and "v" not in letters):
            functions = {key: body for key, body in state.functions.items() if key != name}
            state = replace(state, functions=functions)
        if "f" in letters:
            continue
        if name == "IFS":
            state = state.restore(name, State(""))
        elif name.isidentifier() and f"fixed {name}" not in state.variables:
            state = state.assign(name)
        else:
            state = state.assign(re.split(r"\W", name)[0], ANYTHING)
    return surely(state)


def _set(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    letters, operands = _split([re.sub(r"^\+(?=[a-zA-Z])", "-", word) for word in argv], "o")
    if not argv[1:]:
        return surely(shell.print(state, _all_variables(shell, state)))
    shell.found.is_traced |= bool({"x", "v"} & {*letters}) or "xtrace" in argv
    if "A" in letters and operands and shell.dialect.is_zsh():
        return surely(state.assign(operands[0], *operands[1:]).assign(f"array {operands[0]}"))
    _note_zsh_options(shell, [name for flag, name in pairwise(argv) if flag in ("-o", "+o")])
    if "a" in letters or "allexport" in argv:
        state = state.assign(" exports")
    return surely(state.assign("@", *operands) if operands or "--" in argv else state)


def _note_zsh_options(shell: Interpreter, options: list[str]) -> None:
    names = {option.lower().replace("_", "").removeprefix("no") for option in options}
    if names - _HARMLESS_ZSH_OPTIONS - _ONLY_BASH_OPTIONS and shell.dialect.is_zsh():
        shell.found.unknown("it changes how the shell works")
    shell.found.globs_match_dot_files |= not names.isdisjoint(("globdots", "dotglob"))


def _shift(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    arguments = state.variables.get("@", (ANYTHING,))
    count = argv[1] if argv[1:] else "1"
    if (
        arrays := [name for name in argv[1:] if name in state.variables]
    ) and shell.dialect.is_zsh():
        for name in dict.fromkeys(arrays):
            shell.budget.spend(state.steps_to_copy + len(state.variables[name]))
            state = state.assign(name, values.blurred(*state.variables[name]))
    if not count.isdigit() or values.has_hole("".join(arguments)):
        return surely(state.assign("@", values.blurred(*arguments)))
    # A glob stands for any number of words, so some of it may be left.
    globs = [each for each in arguments[: int(count[:9])] if values.has_glob(each)]
    if globs:
        return surely(state.assign("@", *arguments[arguments.index(globs[0]) :]))
    if int(count[:9]) > len(arguments):
        return Outcome([state], [state])
    return surely(state.assign("@", *arguments[int(count[:9]) :]))


def _read(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    letters, names = _split(argv, "dnuOsCc" if argv[0] != "read" else "dnNptui")
    shell.expander(state).refuse_hidden_code(" ".join(names))
    if "C" in letters:
        shell.found.unknown("it runs a command for each line that it reads")
    text = shell.input.text if shell.input.text is not None else ANYTHING
    shell.budget.spend_on_search(text)
    if ("A" in letters or "?" in "".join(names[:1])) and shell.dialect.is_zsh():
        # zsh reads an array with -A, and takes a prompt after the name: `read "name?Who? "`.
        letters, names = letters.replace("A", "a"), [name.partition("?")[0] for name in names]
    lines = list(dict.fromkeys(filter(None, _LINE_ENDS.split(text))))
    delimited = "d" in letters and "" not in argv
    if set(letters) & set("nNuCk") or delimited or not lines:
        lines = [values.blurred(text)]
    if "r" not in letters and argv[0] == "read":
        lines = [line.replace("\\", "") for line in lines]
    if argv[0] != "read":
        return surely(state.assign(names[0] if names else "MAPFILE", *lines))
    names = names or ["REPLY"]
    separators = "".join(shell.expander(state).variable("IFS"))
    read = []
    for line in lines:
        shell.budget.spend(4 + 2 * len(names) * state.steps_to_copy)
        if "a" in letters:
            fields = line.split() if separators.isspace() else [values.blurred(line)]
            read.append(state.assign(names[0], *fields))
            continue
        if len(names) == 1:
            fields = [line.strip(separators) if separators.isspace() else line]
        elif values.is_literal(line) and separators.isspace():
            fields = line.split(None, len(names) - 1) + [""] * len(names)
        else:
            fields = [values.blurred(line)] * len(names)
        each = state
        for name, field in zip(names, fields, strict=False):
            each = each.assign(name, field)
        read.append(each)
    at_end = state
    for name in names:
        at_end = at_end.assign(name, values.blurred(text))
    return Outcome(read, [at_end])


def _getopts(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    for name in (*argv[2:3], "OPTARG", "OPTIND"):
        state = state.assign(name, ANYTHING)
    return Outcome([state], [state])


def _printf(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    if argv[1:2] == ["-v"] and argv[2:]:
        shell.expander(state).refuse_hidden_code(argv[2])
        printed = follow_call(shell.call(["printf", *argv[3:]], state))
        return surely(state.assign(argv[2], printed))
    return _echo(shell, argv, state)


def _test(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    expander = shell.expander(state)
    if argv[0] == "let":
        expander.calculate(" ".join(argv[1:]))
    elif not {"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"}.isdisjoint(argv):
        expander.refuse_hidden_code(" ".join(argv[1:]))
    holds = _compared(argv) if shell.found.scripts_running else None
    return Outcome([expander.state] * (holds is not False), [expander.state] * (holds is not True))


def _compared(argv: list[str]) -> bool | None:
    """A test of known words, by which a script picks the job that it was asked to do."""
    words = argv[1:-1] if argv[0] == "[" else argv[1:]
    if any(not values.is_literal(word) or set(word) & set("*?[(") for word in words):
        return None
    match words:
        case [left, "=" | "==" | "!=" as operator, right]:
            return (left == right) != (operator == "!=")
        case ["-n" | "-z" as operator, word]:
            return bool(word) == (operator == "-n")
    return None


def _eval(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    return shell.evaluate(" ".join(argv[2:] if argv[1:2] == ["--"] else argv[1:]), state)


def _source(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    _, operands = _split(argv)
    if not operands:
        return Outcome([state], [state])
    call = shell.call(argv, state)
    found, code = shell.found, call.script_text(operands[0])
    if code is None and call.script and secrets.is_env_file(call.script):
        call.load(operands[0])
    elif code is None and call.script and found.scripts_running:
        code = scripts.text_of(call, call.script) or None
        found.files_followed += [call.script] * bool(code)
        found.sourced += [call.script] * bool(code)
    elif code is None and call.script:
        found.sourced.append(call.script)
        found.has_loaded_secrets |= bool(found.secret_in(operands[0], state.cwd))
        scripts.follow_file(
            call, call.script, "source", lambda by, text: by.run_shell(text, operands)
        )
    call.finish("source")
    if code is None:
        return Outcome([state], [state])
    return shell.evaluate(code, state.assign("@", *operands[1:]) if operands[1:] else state)


def _trap(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    letters, operands = _split(argv)
    if letters or len(operands) < 2 or operands[0] in ("", "-"):
        return surely(state)
    traps = dict.fromkeys((*state.variables.get(" traps", ()), operands[0]))
    return surely(state.assign(" traps", *traps))


def _alias(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    if set(_split(argv)[0]) & set("gs") and shell.dialect.is_zsh():
        shell.found.unknown("it changes what any word of a command means")
    for name, equals, value in (operand.partition("=") for operand in argv[1:]):
        shell.budget.spend(state.steps_to_copy)
        state = state.assign(f"alias {name}", value) if equals else state
    return surely(state)


def _jump(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    name = "break" if argv[0] == "continue" else argv[0]
    if name == "break" and argv[1:] not in ([], ["1"]):
        return Outcome([state], [state])
    shell.jumped[name] = distinct([*shell.jumped[name], state])
    if name == "exit" and shell.found.scripts_running:
        return Outcome([], [])
    # What follows is still judged: it would run if the jump were out of place.
    unreached = [replace(state, unlikely=True)]
    return Outcome(unreached, unreached)


def _command(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    letters, operands = _split(argv, "a" if argv[0] == "exec" else "")
    if argv[0] == "command" and set(letters) & set("vV"):
        operands = ["which", *operands]
    if not operands:
        return surely(state)
    is_own = argv[0] in ("noglob", "-") or (
        argv[0] == "exec" and operands[0] in state.functions and shell.dialect.is_zsh()
    )
    outcome = shell.invoke(operands, state, functions=is_own)
    # zsh's `command` looks only for a program, so `command cd` leaves the shell where it was.
    if argv[0] == "command" and operands[0] in BUILTINS and shell.dialect.is_zsh():
        return Outcome([state], [state])
    return outcome


def _rebind(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    letters, operands = _split(argv)
    assigns = "=" in "".join(operands)  # zsh's `hash ls=/bin/rm`
    if set(letters) & set("pfc") or assigns or (argv[0] in ("enable", "disable") and operands):
        shell.found.unknown("it changes what a command's name means")
    return surely(state)


def _shopt(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    if "-s" in argv and not {"cdable_vars", "lastpipe"}.isdisjoint(argv):
        shell.found.unknown("it changes how the shell works")
    shell.found.globs_match_dot_files |= "dotglob" in argv
    return surely(state)


def _nothing(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    return surely(state)


def _echo(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    return surely(shell.print(state, follow_call(shell.call(argv, state))))


def _print(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    letters, words = _split(argv, "fuvCxX")
    if "P" in letters and re.search(r"\$\(|`", "".join(words)):
        shell.found.unknown("it expands text as a prompt, which can run code")
    text = ("\n" if "l" in letters else " ").join(words)
    text = values.blurred(text) if set(letters) - set("rRnlv") else text
    if "r" not in letters.lower():
        shell.budget.spend(len(text) // 2)
        text = values.unescaped(text)
    if "v" in letters:
        return surely(state.assign(argv[-len(words) - 1], text))
    return surely(shell.print(state, text if "n" in letters else text + "\n"))


def _setopt(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    _note_zsh_options(shell, argv[1:])
    return surely(state.assign(" exports") if "export" in "".join(argv).lower() else state)


def _emulate(shell: Interpreter, argv: list[str], state: State) -> Outcome:
    if _split(argv)[1][:1] not in ([], ["zsh"]):
        shell.found.unknown("it changes how the shell works")
    return shell.evaluate(argv[-1], state) if argv[-2:-1] == ["-c"] else surely(state)


def _only_in_zsh(builtin: Builtin) -> Builtin:
    def follow(shell: Interpreter, argv: list[str], state: State) -> Outcome:
        is_builtin = shell.dialect.is_zsh()
        return builtin(shell, argv, state) if is_builtin else shell.run_program(argv, state)

    return follow


_BY_NAMES: dict[str, Builtin] = {
    "cd pushd popd": _cd,
    "export local declare typeset readonly": _declare,
    "unset": _unset,
    "set": _set,
    "shift": _shift,
    "read mapfile readarray": _read,
    "getopts": _getopts,
    "printf": _printf,
    "echo pwd": _echo,
    "[[ [ test let": _test,
    "eval": _eval,
    "source .": _source,
    "trap": _trap,
    "alias": _alias,
    "exit return break continue": _jump,
    "command builtin exec": _command,
    "hash enable": _rebind,
    "shopt": _shopt,
    ": true umask ulimit unalias disown": _nothing,
    "chdir": _only_in_zsh(_cd),
    "print": _only_in_zsh(_print),
    "setopt unsetopt": _only_in_zsh(_setopt),
    "emulate": _only_in_zsh(_emulate),
    "noglob -": _only_in_zsh(_command),
    "disable functions": _only_in_zsh(_rebind),
}
BUILTINS = {name: builtin for names, builtin in _BY_NAMES.items() for name in names.split()}
