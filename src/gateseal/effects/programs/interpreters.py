"""Shells and language interpreters: where their code comes from, and what it is."""

import re
import shlex
from functools import partial

from gateseal.effects import values
from gateseal.effects.programs import scripts
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call, Input
from gateseal.effects.programs.entries import entry_for
from gateseal.effects.programs.wrappers import hand_on, run
from gateseal.patterns import lazy_pattern

_INFORMATION = ("--version", "--help", "-V", "-version")
_UNKNOWN_LINE = lazy_pattern(f"^{values.HOLE.pattern}+$", re.MULTILINE)
_INTERACTIVE = "it runs whatever is typed into it"


def shell(call: Call, arguments: Arguments) -> None:
    words = arguments.rest
    if words[1:] and words[0].startswith("+"):
        # `+e` and `+o NAME` switch options off; whatever follows is read afresh.
        rest = words[2 if words[0] in ("+o", "+O") else 1 :]
        call.printed = run(call, [*call.argv[: -len(words)], *rest])
        return
    if arguments.has("-n", *_INFORMATION):
        return
    dialect = "zsh" if "zsh" in call.argv[0].rpartition("/")[2].lower() else "bash"
    if dialect == "zsh":
        _zsh_start(call, arguments)
    for name in ("BASH_ENV", "ENV"):
        file = call.environment.get(name, "")
        names_a_file = "/" in file if name == "ENV" else bool(file)  # unlike ENV=production
        if names_a_file and (code := call.script_text(file)):
            call.run_shell(code, shell=dialect)
    call.found.is_traced |= arguments.has("-x")
    if arguments.has("-c"):
        call.has_handed_on = True
        call.printed = call.run_shell(words[0], words[1:], shell=dialect) if words else ""
        return
    inner = call.child(call.argv)
    if words and not arguments.has("-s") and words[0] != "-":
        code = call.script_text(words[0])
    elif call.input.text is None:
        call.cannot_tell(_INTERACTIVE)
        return
    else:
        code, words, inner.input = call.script_text("-"), ["sh", *words], Input(values.ANYTHING)
    if code is None:
        call.plain = False
        for word in words[1:]:
            call.mention(word)
        if call.script:
            scripts.follow_file(
                call,
                call.script,
                "shell",
                lambda by, text: by.run_shell(text, words, shell=dialect),
            )
    else:
        call.printed = inner.run_shell(code, words, shell=dialect)


def _zsh_start(call: Call, arguments: Arguments) -> None:
    """zsh takes options for its language, and runs `.zshenv` even when it is given a command."""
    for option in arguments.values("-o"):
        call.run_shell('setopt "$1"', ["zsh", option], shell="zsh")
    if "ZDOTDIR" in call.environment and (
        code := call.script_text(call.environment["ZDOTDIR"] + "/.zshenv")
    ):
        call.run_shell(code, shell="zsh")


def env(call: Call, arguments: Arguments) -> None:
    removed = arguments.values("-u", "--unset")
    call.environment = {key: text for key, text in call.environment.items() if key not in removed}
    if (line := arguments.value("-S", "--split-string")) is not None:
        call.printed = call.run_shell(f"env {line} {shlex.join(arguments.rest)}")
    elif arguments.rest:
        arguments.rest = arguments.rest[arguments.rest[0] == "-" :] or ["true"]
        if arguments.rest[1:] and _is_a_file_of_variables(arguments.rest[0]):
            call.found.has_loaded_secrets, arguments.rest = True, arguments.rest[1:]
        hand_on(call, arguments)
    else:
        call.printed = call.found.all_variables(call.environment.values())


def _is_a_file_of_variables(word: str) -> bool:
    """As in `env $(cat .env) npm start`."""
    return values.SECRET in word and not values.HOLE.sub("", word)


def python(call: Call, arguments: Arguments) -> None:
    # Whatever follows `-m MODULE` or `-c CODE` belongs to that, not to Python.
    for name, value, position in arguments.options:
        if name in ("-m", "-c") and value is not None:
            rest = call.argv[position + 1 :]
            rest = (
                rest[1:] if call.argv[position].endswith(name[1]) and rest[:1] == [value] else rest
            )
            if name == "-c":
                _interpret(call, [value], rest, "python")
            else:
                package = value.partition(".")[0]
                program = package if package in ("gateseal", "pip") else value
                call.printed = run(call, [program, *rest])
            return
    _code_or_script(call, arguments, (), "python")


def javascript(call: Call, arguments: Arguments) -> None:
    for code in arguments.values("-p", "--print", "-pe"):
        for name in re.findall(r"process\.env\b\.?(\w*)", code):
            call.found.show(call.found.variable(name))
    if not arguments.has("--test", "--check", "-c", "-v", "--run"):
        _code_or_script(call, arguments, ("-e", "--eval", "-p", "--print", "-pe"), "javascript")


def javascript_operand(call: Call, arguments: Arguments) -> None:
    _interpret(call, arguments.operands[:1], [], "javascript")


def perl(call: Call, arguments: Arguments) -> None:
    """Perl and Ruby, whose options are much alike."""
    # Given a script, Ruby prints its version and goes on to run it.
    only_talks = arguments.has("-c") or (arguments.has("-v") and not arguments.rest)
    if only_talks and not arguments.has("-e"):
        return
    _code_or_script(call, arguments, ("-e", "-E"), "perl")
    if arguments.has("-i", "-p", "-n", "-a"):
        for path in arguments.rest:
            call.read(path)
            if arguments.has("-i"):
                call.write(path)


def other(call: Call, arguments: Arguments) -> None:
    """PHP, Lua, R, Julia and the like."""
    is_php = call.argv[0].rpartition("/")[2].startswith("php")
    if is_php and arguments.separator == len(call.argv) - len(arguments.rest) - 1:
        arguments.rest = ["-", *arguments.rest]  # `php -- WORDS` reads its code from stdin
    if not arguments.has("-v", "-l", "-S", "-m", "-i"):
        _code_or_script(call, arguments, ("-r", "-e", "--eval"), "perl")


def _code_or_script(
    call: Call, arguments: Arguments, options: tuple[str, ...], language: str
) -> None:
    words = arguments.rest
    if code := arguments.values(*options):
        _interpret(call, code, words, language)
    elif words and words[0] != "-":
        name = words[0].rpartition("/")[2]
        is_known = entry_for(name) is not None
        if is_known:
            run(call, [name, *words[1:]])  # `python manage.py flush` is `manage.py flush`.
        text = call.script_text(words[0])
        # A file that some program of the project has just generated is a project script too.
        is_generated = call.script is not None and text == values.ANYTHING
        _interpret(call, [] if text is None or is_generated else [text], words[1:], language)
        if text is None and call.script and not is_known:
            follow = partial(_follow_source, words[1:], language)
            scripts.follow_file(call, call.script, language, follow)
    elif call.input.text is not None:
        _interpret(call, [call.script_text("-") or ""], words[1:], language)
    elif not arguments.has(*_INFORMATION, "-h"):
        call.cannot_tell(_INTERACTIVE)


def _follow_source(words: list[str], language: str, call: Call, code: str) -> None:
    _interpret(call, [code], words, language)


def _interpret(call: Call, pieces: list[str], words: list[str], language: str) -> None:
    for word in words:
        call.mention(word)
    code = "\n".join(pieces)
    # A hole inside a line is taken for data. One that is a whole line is code.
    if _UNKNOWN_LINE.search(code) and values.DOWNLOADED in code:
        call.flag("download.run", "the code comes from the network")
    elif _UNKNOWN_LINE.search(code) and _UNKNOWN_LINE.search(code.strip().rpartition("\n")[2]):
        call.cannot_tell("the code is not known in advance")
    if code:
        from gateseal.effects.programs.inline_code import follow_code

        follow_code(call, code, language, words)
