"""What a program's words give away when the catalog does not know it, or this part of it."""

import os
import re

from gateseal.effects import values, verbs
from gateseal.effects.findings import Place
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call, Input
from gateseal.effects.programs.entries import known_name
from gateseal.effects.programs.wrappers import run
from gateseal.effects.values import word_set
from gateseal.patterns import lazy_pattern

EVERYDAY_WORDS = word_set(
    """init install batch watch link script env at test open time service route ip host mail pass op
    security defaults console migrate task q k render profiles mount umount patch split sort convert
    view ex help type file tree sync history clear wait jobs top free last groups look join fold
    expand column paste diff date id which dir as port pkg auto stack pod just make rename strip
    compress zip trash wipe shutdown halt reboot poweroff command builtin exec screen expect java go
    cap copilot kind atlas http https links lt more less head tail find installer leaks
    shortcuts arch rush hatch truncate unlink touch kill parallel cross bundle snap sg age vault"""
)
"""Programs whose names are as likely to be another program's subcommands."""

_STARTS_A_COMMAND = word_set("-- -c --command --cmd --exec --run exec run ssh shell x proxy")
_SURELY_STARTS_ONE = word_set("-- -c --command --cmd --exec exec ssh shell")
_REMOTE = word_set("ssh shell remote")
_MOST_WORDS_SEARCHED, _MOST_GUESSES, _MOST_SUBCOMMANDS = 16, 3, 4

_SUBCOMMAND = lazy_pattern(r"[A-Za-z][\w:-]*")
_DESTROYING_OPTION = lazy_pattern(
    r"--(enable-|allow-|force-)?(delete|destroy|purge|remove|drop|wipe|erase)(-all)?|--.*data-loss"
)
_EMPTYING = word_set("clear flush reset empty")
_HARMLESS_VERBS = word_set(
    """apply run add create new list ls get show search find grep test help generate gen init check
    lint format build describe explain view install update edit set comment close log docs
    capture send open start attach status switch checkout wait"""
)
_CHEAP_TO_LOSE = word_set(
    """cache caches dep deps dependency dependencies import imports unused label labels tag plugin
    plugins package packages module component breakpoint cookies console alias hook hooks"""
)
_SECRET_NOUNS = word_set("secret secrets token password credentials apikey apikeys")
_SHOWING = word_set("get show access reveal print view read export download decrypt pull")
_CONTROLS_A_SERVICE = word_set("start stop restart reload down up kill rm pause scale recreate")


def follow_as_wrapper(call: Call, *, is_known: bool) -> bool:
    """Judge the known command among a program's arguments, and say whether there was one."""
    argv, guesses = call.argv, 0
    # Programs that run a command on many machines are named after ssh: pdsh, pssh, clush.
    implied = ["ssh"] if re.fullmatch(r"[\w-]*(ssh|dsh|clush)", argv[0]) else []
    for index, word in enumerate(argv[1:_MOST_WORDS_SEARCHED], start=1):
        before, (name, *more) = implied + argv[1:index], word.split(None, 1) or [""]
        is_announced = argv[index - 1] in _SURELY_STARTS_ONE
        if is_known and _SURELY_STARTS_ONE.isdisjoint(before):
            continue
        program = name.rpartition("/")[2] if "bin/" in name else name
        if not program.islower() or not known_name(program):
            continue
        if more and not _STARTS_A_COMMAND.isdisjoint(before):
            _guess(call, before, word, [])
            return True
        is_everyday = name in EVERYDAY_WORDS and not (is_announced and name != "init")
        if more or not argv[index + 1 :] or (is_everyday and not _is_a_task(argv[index:])):
            continue
        _guess(call, before, "", argv[index:])
        guesses += 1
        # After an option it may have been only a value, with the real command still to come.
        if is_announced or not argv[index - 1].startswith("-") or guesses == _MOST_GUESSES:
            # `vendor rm NAME` is that vendor's own `rm`.
            return name != "rm" or is_announced or any("/" in each for each in argv[index:])
    return False


def _is_a_task(argv: list[str]) -> bool:
    return argv[0] in ("make", "just", "find", "head", "tail", "bundle", "go", "vault")


def _guess(call: Call, before: list[str], script: str, argv: list[str]) -> None:
    found, inner = call.found, call.child(call.argv)
    outer: tuple[Place, bool] = found.place, found.is_guessing
    if not _REMOTE.isdisjoint(before) and "nix" not in call.argv[0]:
        found.place, inner.cwd = "remote", call.home
    found.is_guessing = True
    if argv[1:] == ["-"]:
        inner.input = Input("")  # `lint --shell bash -` names a language, and runs nothing.
    if argv:
        printed = run(inner, argv)
    else:
        # It may be prose that only starts with a program's name.
        printed = inner.run_shell(script) if call.followers.parses(script, found) else ""
    found.place, found.is_guessing = outer
    call.printed, call.has_handed_on = values.blurred(printed), True


def judge_by_verbs(call: Call, arguments: Arguments) -> None:
    """A vendor's program says in its subcommand that it destroys something, or shows a secret."""
    subcommands: list[str] = []
    for operand in arguments.all_operands[:_MOST_WORDS_SEARCHED]:
        if _SUBCOMMAND.fullmatch(operand.text) and len(subcommands) < _MOST_SUBCOMMANDS:
            subcommands.append(operand.text)
            if operand.text in _HARMLESS_VERBS and not operand.doubtful:
                break
    words = {word for each in subcommands for word in verbs.words_in(each)}
    if not (words.isdisjoint(_SECRET_NOUNS) or words.isdisjoint(_SHOWING)):
        call.flag("secrets", "its subcommand says that it shows a secret")
    options = [name for name, _, _ in arguments.options if _DESTROYING_OPTION.fullmatch(name)]
    own_name = verbs.words_in(os.path.basename(call.argv[0]))[1:]
    # Further on, a long hyphenated word is the name of a thing, such as a branch.
    subcommands[1:] = [each for each in subcommands[1:] if each.count("-") < 2]
    said = [each for each in subcommands if verbs.destroys(each) or _empties(each, call.argv)]
    said += [*options, *verbs.DESTROYING.intersection(own_name)]
    if said and words.isdisjoint(_CHEAP_TO_LOSE) and not _acts_on_the_project(call, arguments):
        call.flag("destructive", f"it is told to `{said[0]}`")


def _empties(subcommand: str, argv: list[str]) -> bool:
    """These are too common to count alone. They do with a thing to empty, or with force."""
    words = verbs.words_in(subcommand)
    return not _EMPTYING.isdisjoint(words[:1] + words[-1:]) and len(argv) + len(words) > 3


def _acts_on_the_project(call: Call, arguments: Arguments) -> bool:
    """Its last operand is a file or a folder in the project, other than the project itself."""
    project, last = call.found.surroundings.project, "".join(arguments.operands[-1:])
    path = call.path(last)
    if not (project and path.startswith(project + "/")) or verbs.destroys(last) or ":" in last:
        return False
    if arguments.all_operands[-1].doubtful:
        return False  # It may be the value of an option, such as a file of settings.
    call.found.looked_at.add(path)
    return last.startswith(("./", "src/")) or (values.is_literal(path) and os.path.lexists(path))


def judge_on_another_machine(call: Call, arguments: Arguments) -> None:
    """Whatever runs there is somebody's service, whichever program stops or starts it."""
    words = [os.path.basename(call.argv[0]), *(each.text for each in arguments.all_operands[:3])]
    signals = words[0] in ("kill", "pkill", "killall") and "-0" not in call.argv
    if signals or not _CONTROLS_A_SERVICE.isdisjoint([*words[1:], *arguments.values("-s")]):
        call.flag("infrastructure", "it stops or starts a service on another machine")
