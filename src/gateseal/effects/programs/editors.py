"""Programs that edit files by a script or a patch, which may name more files, or run commands."""

import re

from gateseal.effects import values
from gateseal.effects.patches import codex_patch, unified_diff
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call, Input
from gateseal.effects.repository import small_file
from gateseal.effects.values import NAME
from gateseal.patterns import lazy_pattern

_SED_FILE = lazy_pattern(
    r"(?:^|[;\n{]|[/|#][gip\d]{0,8}|[\d$])[ \t]{0,80}+([rRwW])\s++([/~.][^\n;}]*)"
)
_SED_RUNS = lazy_pattern(r"(?:^|[;\n{])[ \t]*+[\d$,]*+e(?:\s+([^\n]+)|$)")
_SED_SUBSTITUTION = lazy_pattern(r"s(\W)(?:(?>\\.|(?!\1).)*+\1){2}([a-zA-Z\d]*+)")
_AWK_STRING = r'(?<!\\)"((?>[^"\\]++|\\.)*+)"'
_AWK_RUNS = lazy_pattern(
    rf"system\s*\(\s*(?:{_AWK_STRING}\s*(\))?)?|(?<!\|)\|&?\s*{_AWK_STRING}(\s*[;}}\n])"
)
_AWK_READS_FROM = lazy_pattern(rf"{_AWK_STRING}(\s*+\|\s*+getline)?")
_AWK_FILE = lazy_pattern(
    rf"(printf?\b[^;{{}}]{{0,200}}?>|getline\b[^;{{}}]{{0,40}}?<)\s*{_AWK_STRING}"
)


def _pay_for_program(call: Call, program: str) -> None:
    """The patterns for sed, awk and editors look some way ahead from many places."""
    call.found.budget.spend(4 + 2 * len(program))


def sed(call: Call, arguments: Arguments) -> None:
    operands, scripts = list(arguments.operands), arguments.values("-e", "--expression")
    in_place = arguments.has("-i", "-I", "--in-place")
    if in_place and operands[:1] in ([""], [".bak"]):
        operands.pop(0)  # On macOS, -i always takes a suffix.
    if not scripts and not arguments.has("-f", "--file") and operands:
        scripts = [operands.pop(0)]
    for script in scripts:
        _pay_for_program(call, script)
        only = _SED_SUBSTITUTION.fullmatch(script)
        for letter, path in _SED_FILE.findall(script):
            if not (only and re.fullmatch(r"[gip\d]*", only[2])):
                (call.read if letter in "rR" else call.write)(path.strip())
        if only and "e" in only[2]:
            call.run_shell(values.ANYTHING)
        for command in _SED_RUNS.findall(script):
            call.run_shell(command or values.ANYTHING)
    for path in operands:
        call.read(path)
        if in_place:
            changed = call.seen[-1] != values.FILE_TEXT
            call.write(path, values.blurred(call.seen[-1]) if changed else None)


def awk(call: Call, arguments: Arguments) -> None:
    operands = list(arguments.operands)
    program = "\n".join(arguments.values("-e", "--source"))
    if not program and not arguments.has("-f", "--file") and operands:
        program = operands.pop(0)
    _pay_for_program(call, program)
    for text, closed, piped, _ in _AWK_RUNS.findall(program):
        inner = call.child(call.argv)
        inner.input = Input(values.blurred(call.input.text or "")) if piped else call.input
        inner.run_shell(piped or (text if closed else f"{text}{values.ANYTHING}"))
    for text, read in _AWK_READS_FROM.findall(program) if "getline" in program else ():
        if read:
            call.run_shell(text)
    for how, path in _AWK_FILE.findall(program):
        (call.write if how.endswith(">") else call.read)(path)
    for path in operands:
        if not re.match(r"\w+=", path):
            call.read(path)
            if "inplace" in arguments.values("-i", "--include"):
                call.write(path)


def patch(call: Call, arguments: Arguments) -> None:
    """patch and `git apply`, whose targets are named inside the patch."""
    files = [*arguments.values("-i", "--input"), *arguments.operands[call.argv[0] == "patch" :]]
    call.write(NAME)
    for path in files or [call.input.file or "-"]:
        text = call.content_of(path)
        unified_diff(
            call.found, small_file(call.path(path)) if text == values.FILE_TEXT else text, call.cwd
        )


def apply_patch(call: Call, arguments: Arguments) -> None:
    codex_patch(call.found, "\n".join(call.argv[1:]) or call.content_of("-"), call.cwd)


def editor(call: Call, arguments: Arguments) -> None:
    """vi and its kin take commands from their arguments and their input, and `!` runs a shell."""
    given = [word[1:] for word in arguments.operands if word.startswith("+")]
    commands = "\n".join([*given, *arguments.values("-c", "--cmd"), call.input.text or ""])
    _pay_for_program(call, commands)
    for path in arguments.operands:
        if not path.startswith("+"):
            call.read(path)
            call.write(path)
    for command in re.findall(r"(?m)^:?(?:silent|[rw%]) ?!(.+)|^:?!(.+)", commands):
        call.run_shell("".join(command))
    for verb, path in re.findall(r"(?m)^:?(w|wq|r|e|sav\w*)!? +([^\s!|]+)", commands):
        (call.read if verb in "re" else call.write)(re.sub("^~", call.home, path))
    if not commands.strip() and not arguments.has("--version"):
        call.cannot_tell("an editor can run whatever is typed into it")


def plist_buddy(call: Call, arguments: Arguments) -> None:
    """It changes its file, unless every command that it is given only prints."""
    commands = [command.split() for command in arguments.values("-c")]
    for verb, *words in filter(None, commands):
        if verb.lower() in ("merge", "import"):
            for word in words:
                call.mention(word)
    if not commands or any("".join(words[:1]).lower() != "print" for words in commands):
        for path in arguments.operands:
            call.write(path)
