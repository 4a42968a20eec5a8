"""Working out one program's run: apply its entry in the catalog, then its model if it has one."""

import os
from collections.abc import Callable
from functools import cache
from types import ModuleType

from gateseal.effects import values
from gateseal.effects.findings import host_of, port_of
from gateseal.effects.model import Effect
from gateseal.effects.programs import exposure, scripts, unfamiliar
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import MOST_WRAPPERS, URL, Call
from gateseal.effects.programs.entries import Entry, Line, entry_for, known_name
from gateseal.effects.programs.wrappers import hand_on, run
from gateseal.effects.search import follow_search
from gateseal.effects.values import FOLDERS, NAME, STAR, Unknowable
from gateseal.patterns import lazy_pattern

Model = Callable[[Call, Arguments], None]

_STEPS_A_RUN = 25
_SYSTEM_FOLDER = lazy_pattern(r"(/usr(/local)?|/opt/homebrew)?/s?bin|/usr/libexec")
_SHEBANG = lazy_pattern(r"#!\s*(?:\S*/env\s+(?:-S\s+)?)?(\S+)")
_PRINTED = {
    "name": NAME + "\n",
    "setup": values.SETUP,
    "download": values.DOWNLOADED,
    "private": values.FILE_TEXT,
    "unknown": values.ANYTHING,
    "nothing": "",
}
_ALSO_NAMES_OF_SCRIPTS = frozenset({"init", "install", "batch", "watch", "link", "script", "env"})
_FOLDER_ROLES = ("read", "tree", "searched")
_FIXED_PATHS = frozenset({"reads", "writes", "deletes", "loads"})


def follow_call(call: Call) -> str:
    """Record what a call does, and return what it prints."""
    if call.depth > MOST_WRAPPERS:
        raise Unknowable("it is nested too deeply")
    call.found.budget.spend(_steps_to_follow(call))
    word, hosts = call.argv[0], len(call.found.hosts_reached)
    folder, _, name = word.rpartition("/")
    if (folder and URL.match(word)) or values.DOWNLOADED in word:
        call.flag("download.run", "the program comes from the network")
    elif not values.is_literal(name) and not _is_one_of_some_scripts(call, word):
        call.cannot_tell("the program is not known in advance")
    is_local = "/" in word and not _SYSTEM_FOLDER.fullmatch(folder)
    known = known_name(name)
    if is_local or word in call.found.origins or (known is None and word.endswith(".py")):
        known = _follow_local_file(call, known)
    if known is None and not is_local and name.startswith("create-"):
        known = "(scaffolder)"
    if known is None and not is_local:
        _follow_sourced_function(call)
    arguments = follow_entry(call, known or "(other)")
    if not (call.plain or call.is_followed or call.has_handed_on or _only_talks(arguments)):
        _judge_by_words(call, arguments, known)
    call.plain &= not is_local
    call.finish(values.shown(name))
    printed = call.printed
    if printed is None:
        printed = values.blurred(call.input.text or "", *call.seen)
    return exposure.printed_by(call, known, arguments, printed, hosts)


def _judge_by_words(call: Call, arguments: Arguments, known: str | None) -> None:
    if call.found.place == "remote":
        unfamiliar.judge_on_another_machine(call, arguments)
    if call.risks or not call.argv[1:]:
        return
    may_wrap = known is None or call.is_vendors
    if may_wrap and unfamiliar.follow_as_wrapper(call, is_known=known is not None):
        return
    if may_wrap:
        unfamiliar.judge_by_verbs(call, arguments)


def _follow_sourced_function(call: Call) -> None:
    for path in call.found.sourced:
        text = scripts.text_of(call, path)
        call.found.budget.spend_on_copy(text)
        if f"{call.argv[0]}()" in text or f"function {call.argv[0]}" in text:
            scripts.follow_text(
                call,
                path,
                text,
                "function",
                lambda inner, code: inner.run_shell(code + '\n"$@"', ["sh", *inner.argv]),
            )


def _steps_to_follow(call: Call) -> int:
    """Options are sorted and tried, and models search their text, with no count on the way."""
    steps = _STEPS_A_RUN + len(call.environment) + len(call.input.text or "") // 32
    for word in call.argv:
        steps += 2 + (2 * len(word) if word[:1] == "-" != word[1:2] else len(word) // 8)
    return steps


def follow_entry(call: Call, name: str) -> Arguments:
    entry = entry_for(name) or Entry()
    call.found.budget.spend(len(call.argv) * len(entry.lines) // 8)
    arguments = Arguments(entry, call.argv)
    lines = arguments.lines_met(entry.lines)
    verbs = {line.verb: line.words for line in lines}
    call.plain, call.is_vendors = "plain" in verbs, "vendor" in verbs
    if "risk" in verbs and "rehearsal" not in verbs and not _only_talks(arguments):
        for line in lines:
            if line.verb == "risk":
                call.flag(line.words[0], " ".join(line.words[1:]))
    if arguments.all_operands and not values.is_literal("".join(call.argv)):
        _doubt_subcommand(call, entry, arguments)
    for name, value, _ in arguments.options:
        if value is not None and entry.roles.get(name) == "folder":
            call.cwd = call.path(value)
    recursive = "recursive" in verbs
    for name, value, _ in arguments.options:
        if value is not None and (role := entry.roles.get(name, "mention")) != "folder":
            apply_role(call, role, value)
    for role, value in arguments.with_roles():
        if role == "searched" and recursive:
            _search(call, value, arguments)
        else:
            apply_role(call, role, value, recursive=recursive)
    if "searches" in verbs and not (verbs["searches"] == ("unless-piped",) and call.input.text):
        _search(call, ".", arguments)
    for line in lines:
        if line.verb in _FIXED_PATHS:
            _fixed_paths(call, line, recursive)
    if "reaches" in verbs:
        call.found.use_network()
    if "prints" in verbs:
        call.printed = _printed(call, verbs["prints"][0], arguments)
    if "issuers" in verbs and "credentials" in call.risks:
        _issue_token(call, verbs["issuers"])
    if "model" in verbs:
        model(verbs["model"][0])(call, arguments)
    elif arguments.rest:
        hand_on(call, arguments, "container" if "elsewhere" in verbs else None)
    return arguments


def _issue_token(call: Call, issuers: tuple[str, ...]) -> None:
    """The risk stands only if the token is shown, or sent to anyone but those who issued it."""
    found, note = call.found, call.risks.pop("credentials")
    found.issuers, call.printed = issuers, values.SECRET + "\n"
    program = values.shown(os.path.basename(call.argv[0]))
    found.tokens.append(
        Effect(kind="run", source=call.source, program=program, risks=("credentials",), note=note)
    )


@cache
def model(name: str) -> Model:
    module, _, function = name.partition(".")
    found: Model = getattr(_models_in(module), function)
    return found


def _models_in(name: str) -> ModuleType:
    """Each is imported when first needed, since most commands need none."""
    match name:
        case "agents":
            from gateseal.effects.programs import agents

            return agents
        case "containers":
            from gateseal.effects.programs import containers

            return containers
        case "databases":
            from gateseal.effects.programs import databases

            return databases
        case "editors":
            from gateseal.effects.programs import editors

            return editors
        case "files":
            from gateseal.effects.programs import files

            return files
        case "finders":
            from gateseal.effects.programs import finders

            return finders
        case "exposure":
            return exposure
        case "forges":
            from gateseal.effects.programs import forges

            return forges
        case "targets":
            from gateseal.effects.programs import targets

            return targets
        case "git":
            from gateseal.effects.programs import git

            return git
        case "interpreters":
            from gateseal.effects.programs import interpreters

            return interpreters
        case "keys":
            from gateseal.effects.programs import keys

            return keys
        case "network":
            from gateseal.effects.programs import network

            return network
        case "output":
            from gateseal.effects.programs import output

            return output
    raise ValueError(f"The catalog names {name}, which is no module of models.")


def apply_role(call: Call, role: str, value: str, *, recursive: bool = False) -> None:
    match role:
        case "text":
            pass
        case "mention":
            call.mention(value)
        case "output":
            is_path = value.startswith(".") or ("/" in value and ":" not in value.partition("/")[0])
            if is_path and not values.has_hole(value):
                call.write(value)
            else:
                call.mention(value)
        case "read" | "tree" | "searched":
            call.read(value, recursive=recursive or role == "tree")
        case "write":
            call.write(value, recursive=recursive)
        case "adjust":
            call.write(value, recursive=recursive, spares=True)
        case "edit":
            call.read(value, recursive=recursive)
            known = call.seen[-1] != values.FILE_TEXT
            call.write(value, values.blurred(call.seen[-1]) if known else None, recursive=recursive)
        case "delete":
            call.delete(value, recursive=recursive)
        case "shell":
            call.printed = call.run_shell(value)
        case "script":
            if values.DOWNLOADED in (call.script_text(value) or ""):
                call.flag("download.run", "the code comes from the network")
        case "sql" | "sqlfile":
            from gateseal.effects.programs import databases

            databases.query(call, value if role == "sql" else databases.file_text(call, value))
        case "load":
            call.load(value)
        case "url":
            call.found.reach(host_of(value), port=port_of(value))
        case "send":
            call.read(value, recursive=True)
            call.flag("upload")


def _is_one_of_some_scripts(call: Call, word: str) -> bool:
    """As in `for test in tests/*.sh; do "$test"; done`."""
    project = call.found.surroundings.project
    inside = project is not None and call.path(word).startswith(project + "/")
    return inside and "/" in word and not values.has_hole(word) and "bin/" not in word


def _follow_local_file(call: Call, known: str | None) -> str | None:
    """Follow a script that is run by its path. Return the program that the file really is."""
    word, found = call.argv[0], call.found
    path = call.path(word)
    if values.has_hole(path):
        return known
    origin = found.origins.get(path) or found.resolve(path)
    known = known_name(os.path.basename(origin)) or known if origin != path else known
    if known in _ALSO_NAMES_OF_SCRIPTS and origin == path:
        known = None
    code = call.script_text(word)
    if known and "/bin/" in path:
        call.script = None  # An installed program is not worth hashing for the approver.
    if code is not None:
        shebang = _SHEBANG.match(code)
        run(call, [shebang[1] if shebang else "sh", *call.argv])
    elif known is None or known in unfamiliar.EVERYDAY_WORDS:
        scripts.follow_file(call, path, "program", _run_by_first_line)
    return known


def _run_by_first_line(call: Call, text: str) -> None:
    shebang = _SHEBANG.match(text)
    call.found.contents[call.path(call.argv[0])] = text
    usual = "python" if call.argv[0].endswith(".py") else "sh"
    run(call, [shebang[1] if shebang and "uv" not in shebang[1] else usual, *call.argv])


def _only_talks(arguments: Arguments) -> bool:
    """Whether it was asked only for help, or to say what it would do."""
    options = arguments.options
    # After another option, `--help` might be that option's value.
    if len(options) == 1 and options[0][0] in ("--help", "-help"):
        return True
    rehearsals = [value for name, value, _ in options if name in ("--dry-run", "--dryrun")]
    if not rehearsals or rehearsals[-1] not in (None, "true", "client", "server"):
        return False
    return not arguments.has("--no-dry-run") and "false" not in arguments.operands


def _doubt_subcommand(call: Call, entry: Entry, arguments: Arguments) -> None:
    first = next((each.text for each in arguments.all_operands if not each.doubtful), "")
    if values.has_hole(first[:1]) and "/" not in first:
        risky = (line.condition.sequence for line in entry.lines if line.verb == "risk")
        if any(sequence and sequence[0] is not None for sequence in risky):
            call.cannot_tell("its subcommand is not known in advance")


def _search(call: Call, folder: str, arguments: Arguments) -> None:
    call.seen.append(call.content_of(folder))
    if folder != "-":
        call.seen[-1] += call.found.secret_in(folder, call.cwd)
        filters = arguments.values("--include", "-g", "--glob", "--iglob")
        follow_search(call.found, folder, call.cwd, filters)


def _fixed_paths(call: Call, line: Line, recursive: bool) -> None:
    for word in line.words:
        path = values.globbing(call.home + word[1:] if word.startswith("~") else word)
        if not values.has_hole(call.path(path)):
            apply_role(call, line.verb.removesuffix("s"), path, recursive=recursive)


def _printed(call: Call, what: str, arguments: Arguments) -> str:
    if what == "lines":
        # Some of the lines that it was given. Taking them all can only add effects.
        texts = call.seen or [call.content_of("-")]
        return values.joined([text if text.endswith("\n") else text + "\n" for text in texts])
    if what == "files":
        folders = [value for role, value in arguments.with_roles() if role in _FOLDER_ROLES]
        return "".join(
            f"{folder}\n" if STAR in folder else f"{folder}/{FOLDERS}/{NAME}\n"
            for folder in folders or ["."]
        )
    return _PRINTED[what]
