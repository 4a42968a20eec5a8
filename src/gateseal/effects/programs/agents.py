"""Starting an agent, and touching Gateseal itself."""

import os
import re

from gateseal.effects import values
from gateseal.effects.model import Effect
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.effects.programs.wrappers import hand_on, run
from gateseal.effects.workplaces import ADDING_OPTIONS
from gateseal.patterns import lazy_pattern

_READING_COMMANDS = frozenset(
    {"check", "log", "show", "pending", "verify", "export", "doctor", "health", "report", "demo"}
    | {"checkpoint", "prove", "key show", "identity show", "identity list", "approver list"}
    | {"policy show", "policy validate", "policy schema", "policy replay", "policy suggest"}
    | {"receipt pr", "witness status", "waiver list"}
)
_COMMON_PROCESS = lazy_pattern(
    r"(?i)\^?(node(js)?|python[\d.]*|java|ruby|php|perl|deno|bun|dotnet|npm|npx|pnpm|yarn|go|cargo"
    r"|(ba|z|fi|da)?sh|ssh|tmux|screen|git|docker|postgres|mysqld?|mongod|redis(-server)?|nginx"
    r"|(google )?chrom(e|ium)|firefox|safari|electron|code|cursor|claude|codex|gemini|n?vim|emacs"
    r"|terminal|iterm2?|finder|slack|\.\*?)\$?"
)
_PROJECT_SETTINGS = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex",
    ".gemini",
    ".cursor",
    ".opencode",
    ".pi",
    ".cline",
)
_FLAGS_OF_A_REHEARSAL = frozenset({"--dry-run", "--isolate", "--json"})


def engine(call: Call, arguments: Arguments) -> None:
    from gateseal.effects.engines import parse_launch

    if (launch := parse_launch(call.argv, call.environment)) is None:
        call.flag("unknown", "it is an agent whose flags are not known")
        return
    if launch.risk:
        call.flag(*launch.risk)
    if launch.command:
        inner = call.child(list(launch.command))
        for folder in launch.values("-C", "--cd"):
            inner.cwd = call.path(folder)
        call.printed = run(inner, inner.argv)
    if launch.changes_settings:
        call.write(launch.changes_settings.replace("~", call.home, 1))
    if not launch.starts_agent:
        return
    for folder in launch.values(*ADDING_OPTIONS):
        call.write(f"{folder}/{values.NAME}")  # The new session would count it as its project.
    notes = {"agent.bypass": launch.bypasses, "hooks.off": launch.hooks_off}
    if any(values.has_hole(word) and " " not in word for word in launch.undecided):
        notes["unknown"] = ("its mode or settings are not known in advance",)
    if _starts_among_fixtures(call):
        notes["unknown"] = ("it would load settings from a temporary folder",)
    call.found.add(
        Effect(
            kind="launch",
            source=call.source,
            program=launch.engine,
            mode=values.shown(launch.modes[-1]) if launch.modes else None,
            risks=tuple(risk for risk, why in notes.items() if why),
            note=values.shown(", ".join(each for why in notes.values() for each in why)) or "",
        )
    )


def _starts_among_fixtures(call: Call) -> bool:
    """Settings may be written freely in scratch folders, and they could switch the hooks off."""
    found = call.found
    if not values.is_literal(call.cwd) or not found.workplaces.is_scratch(found.resolve(call.cwd)):
        return False
    paths = tuple(call.path(name) for name in _PROJECT_SETTINGS)
    found.looked_at.update(paths)
    is_written = any((each.path or "").startswith(paths) for each in found.effects)
    return is_written or any(map(os.path.lexists, paths))


def gateseal(call: Call, arguments: Arguments) -> None:
    words = [each.text for each in arguments.all_operands[:2]]
    flags = {name for name, value, _ in arguments.options if value is None}
    # After an option that the catalog does not know, a flag might be that option's value.
    asks_for_help = flags in ({"--help"}, {"-h"}) and call.argv[-1] in flags
    rehearses = words == ["run"] and "--dry-run" in flags and flags <= _FLAGS_OF_A_REHEARSAL
    reads = not words or words[0] in _READING_COMMANDS or " ".join(words) in _READING_COMMANDS
    # A diff shows what the kept files held, which may be what the agent is not to read.
    is_spelled_out = values.is_literal("".join(call.argv))
    reads |= words[:1] == ["changes"] and is_spelled_out and "--diff" not in call.argv
    if reads or rehearses or (asks_for_help and arguments.separator is None):
        call.plain = True
        return
    if words != ["receipt", "work"]:
        call.flag("gateseal.admin", f"`gateseal {values.shown(words[0]) or '...'}` is for a person")
    if arguments.rest:
        hand_on(call, arguments)


def _names_gateseal(word: str) -> bool:
    return "gateseal" in word.lower() or values.GATE_PROCESS in word


def package(call: Call, arguments: Arguments) -> None:
    """Installing, upgrading or removing packages: Gateseal must not be among them."""
    for word in arguments.operands:
        if re.match(r"(?i)gateseal($|[\[=<>~!@ ])", os.path.basename(word)):
            call.flag("gateseal.admin", "it would replace or remove Gateseal")


def service(call: Call, arguments: Arguments) -> None:
    if any(map(_names_gateseal, call.argv[1:])) and "system" in call.risks:
        call.flag("gateseal.admin", "it would stop or change Gateseal's service")


def _matches_gateseal(arguments: Arguments) -> bool:
    fragments = (max(re.split(r"\W+", word), key=len) for word in arguments.operands)
    partly = any(len(fragment) > 4 and fragment in "gateseal" for fragment in fragments)
    return partly or any(map(_names_gateseal, arguments.operands))


def find_process(call: Call, arguments: Arguments) -> None:
    call.printed = (values.GATE_PROCESS if _matches_gateseal(arguments) else values.NAME) + "\n"


def kill(call: Call, arguments: Arguments) -> None:
    if call.argv[1:2] in (["-0"], ["-l"]):
        return
    # As in `ps aux | grep gateseal | awk '{print $2}' | xargs kill`.
    searches = (each for each in call.found.effects if each.program in ("grep", "awk", "rg"))
    searched = any(_names_gateseal(word or "") for each in searches for word in each.arguments)
    if _matches_gateseal(arguments) or (searched and values.has_hole("".join(call.argv))):
        call.flag("gateseal.admin", "it would stop Gateseal's service")
    elif call.argv[-1] == "1" or (call.argv[-1] == "-1" and call.argv[2:]):
        call.flag("system", "it would end every process")
    elif name := next(filter(_COMMON_PROCESS.fullmatch, _names_to_end(call, arguments)), None):
        call.flag("system", f"it would end every `{name}`, whoever started it")


def _names_to_end(call: Call, arguments: Arguments) -> list[str]:
    """Those that it is given, or that were looked up to get the ids that it is given."""
    if os.path.basename(call.argv[0]) != "kill":
        return [] if arguments.has("-P") else arguments.operands
    if values.is_literal("".join(call.argv)):
        return []
    runs = [each for each in call.found.effects if each.program and "-P" not in each.arguments]
    finders = ["pgrep", "pidof"]
    if any(each.program == "ps" for each in runs):
        finders.append("grep")
    return [word or "" for each in runs if each.program in finders for word in each.arguments]
