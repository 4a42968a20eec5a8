"""What `gateseal run` would start, read strictly: each doubt is an effect with a risk of its own.

An engine that an agent starts from a shell is read from the same table, but more leniently.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gateseal import strictjson
from gateseal.effects.engines import (
    ENGINES,
    OFF,
    Engine,
    Launch,
    base_name,
    engine_named,
    parse_launch,
)
from gateseal.effects.findings import Findings, absolute
from gateseal.effects.model import Effect
from gateseal.effects.workplaces import is_within
from gateseal.errors import InputError
from gateseal.files import MB, read_text
from gateseal.text import shorten

_TEXT_FLAGS = ("--system-prompt", "--append-system-prompt", "--agents", "--system")
_OTHER_ENGINES_MODE = ("--permission-mode", "--sandbox", "-s")
_OTHER_ENGINES_SETTING = ("--config", "-c")
_READING_TOOLS = frozenset({"Read", "Glob", "Grep", "read_file", "glob", "grep_search"})
_SWITCH_HOOKS_OFF = (
    "disableAllHooks",
    *(f"env.CLAUDE_CODE_{name}" for name in ("SIMPLE", "SAFE_MODE", "RESTRICTED", "SHELL_PREFIX")),
)


def variables_of(program: str, environment: Mapping[str, str], home: str) -> dict[str, str]:
    """Those that bear on this engine's settings. Its API keys are not among them."""
    if (engine := engine_named(program)) is None:
        return {}
    names = f"{engine.hooks_off_variables} {engine.bypass_variables} {engine.widening_variables}"
    usual = os.path.dirname(engine.settings_file.partition("data/")[0]).replace("~", home, 1)
    return {
        name: value
        for name in names.split()
        if (value := environment.get(name, "")).lower() not in OFF
        and name != "HOME"
        and os.path.normpath(value)
        != (os.path.dirname(usual) if name == engine.home_variable else usual)
    }


def read_launch(argv: Sequence[str]) -> Launch:
    """An engine that has no table is read as cycleseal reads it."""
    if launch := parse_launch(argv, {}):
        return launch
    launch = Launch(engine=base_name(argv[0]))
    words = list(argv[1 : argv.index("--", 1)] if "--" in argv[1:] else argv[1:])
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        name, equals, value = word.partition("=")
        value = value if equals else following
        key, _, setting = value.partition("=")
        if name in ("-p", "--prompt") and launch.prompt is None and value[:1] != "-":
            launch.prompt = value
        elif name in _OTHER_ENGINES_MODE and not equals and value.startswith("-"):
            launch.missing_values.append(name)
        elif name in _OTHER_ENGINES_MODE:
            launch.modes.append(value.strip("\"'"))
        elif name in _OTHER_ENGINES_SETTING and key.strip() == "sandbox_mode":
            launch.modes.append(setting.strip().strip("\"'"))
    return launch


def without_prompts(argv: Sequence[str]) -> list[str]:
    """The command as it may be kept. What was said to the model is sealed only as a hash."""
    launch = read_launch(argv)
    engine = engine_named(argv[0])
    flags = (*_TEXT_FLAGS, *(engine.prompt.split() if engine else ()))
    texts = {*launch.operands, *launch.values(*flags), launch.prompt or ""} - {""}

    def kept(word: str) -> str:
        if word in texts:
            return "[prompt]"
        if word.startswith("-"):
            for start in (word.find("=") + 1, 2, 3):
                if start and word[start:] in texts:
                    return f"{word[:start]}[prompt]"
        return word

    return [argv[0], *map(kept, argv[1:])]


def follow_launch(found: Findings, input: Mapping[str, Any], cwd: str) -> None:
    match input:
        case {"contents": [str(), *_] as argv} if all(isinstance(word, str) for word in argv):
            pass
        case {"command": str(command)} if command.strip():
            # A record has the whole command only as a hash, and this without its prompts.
            argv = _split(command)
        case _:
            argv = [""]
    _StrictReading(found, argv, cwd).follow(input)


def _split(command: str) -> list[str]:
    with suppress(ValueError):
        return shlex.split(command)
    return [""]


class _StrictReading:
    def __init__(self, found: Findings, argv: Sequence[str], cwd: str) -> None:
        self._found, self._argv, self._cwd = found, argv, cwd
        self._name = base_name(argv[0])
        self._launch = read_launch(argv)
        self._mode = next(filter(None, self._launch.modes), None)

    def follow(self, input: Mapping[str, Any]) -> None:
        self._add("launch.engine")
        if isinstance(program := input.get("program"), str) and program.startswith("/"):
            self._add("launch.program", path=os.path.realpath(program))
        self._modes()
        for word in self._words():
            self._add(word=word)
        if engine := engine_named(self._argv[0]):
            self._flags(engine)
        if isinstance(variables := input.get("environment"), Mapping):
            for name in variables:
                self._add("launch.environment", f"{name} changes which settings load", name)
        if isinstance(switch := input.get("hooks_off"), str):
            self._add("hooks.off", f"Gateseal's hook is switched off by {switch}")
        if self._launch.risk:
            self._add(*self._launch.risk)
        if self._launch.command:
            self._add("launch.unclear", "it starts another program, and no agent")
        if self._launch.changes_settings:
            file = self._launch.changes_settings.replace("~", self._found.surroundings.home, 1)
            self._found.touch("write", file, self._cwd)

    def _add(self, risk: str = "", note: str = "", word: str = "", path: str | None = None) -> None:
        self._found.add(
            Effect(
                kind="launch",
                source=word or self._name,
                program=self._name,
                mode=self._mode,
                path=path,
                arguments=(word,) if word else (),
                risks=(risk,) if risk else (),
                note=shorten(note or word, 200),
            )
        )

    def _modes(self) -> None:
        modes, engine = self._launch.modes, engine_named(self._argv[0])
        for flag in self._launch.missing_values:
            self._add("launch.unclear", f"{flag} has no value")
        if len(modes) > 1:
            self._add("launch.unclear", f"the mode is stated more than once ({', '.join(modes)})")
        elif "" in modes:
            self._add("launch.unclear", "the mode is empty")
        elif not (modes or self._launch.missing_values or (engine and not engine.mode)):
            self._add("launch.no-mode", "no mode is stated, so its own default would hold")

    def _words(self) -> Iterator[str]:
        """Whatever a list of denied flags could name."""
        words = without_prompts(self._argv)[1:]
        if engine_named(self._argv[0]) and "--" in words:
            words = words[: words.index("--")]
        yield from (name for name, _ in self._launch.flags)
        for word in words:
            if word.startswith("-") or word == self._launch.subcommand:
                yield from (word.partition("=")[0], word)

    def _flags(self, engine: Engine) -> None:
        launch = self._launch
        owners = [other for other in ENGINES.values() if self._mode in other.modes.split()]
        if owners and engine.modes and engine not in owners:
            self._add("launch.unclear", f"{self._mode} is a mode of another engine")
        for flag in launch.unknown_flags:
            self._add("launch.unknown-flag", f"{flag} is not a flag that Gateseal knows", flag)
        for word, following in zip(self._argv, self._argv[1:], strict=False):
            if word in launch.unknown_flags and following.partition("=")[0] in engine.mode.split():
                self._add("launch.unclear", f"{word} may take the mode as its value; swap them")
        for cause in launch.hooks_off:
            self._add("hooks.off", f"{cause} keeps hooks from loading")
        for name, value in launch.flags:
            for word in self._widening(engine, name, value or ""):
                self._add("launch.wide-flag", f"{word} can grant more than the mode does", word)

    def _widening(self, engine: Engine, name: str, value: str) -> Iterator[str]:
        """The flag, or else the settings in it, that a policy would have to admit."""
        if name == "--settings":
            # A sandboxed agent can have this judged too, and must learn nothing of a hidden file.
            keys = list(self._settings(engine, value))
            yield from keys if value.lstrip().startswith("{") else [name] * bool(keys)
        elif name in engine.one_setting.split():
            key = value.partition("=")[0].strip()
            yield from _not_plain(engine, key or name)
        elif name in engine.start_folder.split():
            folder = os.path.realpath(absolute(value.replace("\0", ""), self._cwd))
            project = self._found.surroundings.project
            yield from () if is_within(folder, project and os.path.realpath(project)) else [name]
        elif name in ("--allowedTools", "--allowed-tools"):
            yield from () if set(re.split(r"[,\s]+", value)) <= _READING_TOOLS else [name]
        elif (name, value) != ("--permission-prompts", "none"):
            yield from [name] if name in f"{engine.bypass} {engine.widening}".split() else ()

    def _settings(self, engine: Engine, value: str) -> Iterator[str]:
        try:
            if not value.lstrip().startswith("{"):
                path = Path(absolute(value, self._cwd))
                value = read_text(path, "the settings", MB) if path.is_file() else ""
            settings = strictjson.loads(value, "the settings")
        except (InputError, OSError, ValueError):
            settings = None
        if not isinstance(settings, dict):
            self._add("launch.unclear", "--settings is neither a JSON object nor a file with one")
            return
        for key, setting in _dotted(settings):
            if key not in _SWITCH_HOOKS_OFF:
                yield from _not_plain(engine, key)
            elif str(setting).lower() not in OFF:
                self._add("hooks.off", f"the setting {key} keeps hooks from loading")


def _dotted(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", member) for inner, member in value.items())
        else:
            yield name, value


def _not_plain(engine: Engine, key: str) -> Iterator[str]:
    if not any(fnmatchcase(key, pattern) for pattern in engine.plain_settings.split()):
        yield key
