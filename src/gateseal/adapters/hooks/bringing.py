"""Giving a host Gateseal's hook for one launch, with no change to the user's settings."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from msgspec import Struct

from gateseal.adapters.hooks import codex
from gateseal.adapters.hooks.checkup import obstacles
from gateseal.adapters.hooks.handlers import Handler, client_in, handlers_for
from gateseal.adapters.hooks.hosts import CLAUDE, CODEX, GEMINI
from gateseal.adapters.hooks.settings import SettingsFile
from gateseal.adapters.hooks.survey import Entry, Survey, entries_in
from gateseal.effects.launch import read_launch
from gateseal.home import Home
from gateseal.policy.settings import HookSettings

_CODEX_FLAGS = Path("/<session-flags>/config.toml")
"""What Codex calls the settings on its command line, when it looks up whether to trust a hook."""

_GEMINI_RULE = """\
[[rule]]
toolName = "run_shell_command"
argsPattern = "{password}"
decision = "allow"
priority = 0
modes = ["default", "autoEdit"]
allowRedirection = true
allowCommandSubstitution = true
"""


class Brought(Struct):
    """How the engine has to be started."""

    argv: list[str]
    environment: dict[str, str] = {}
    shown: dict[Path, Path] = {}
    """For a sandbox: paths inside it, each with the file to show there, read-only."""
    password: str | None = None
    """For the cycle's gate. See `Caller.password`."""
    has_hook: bool = False
    """The hook that stands before each call was brought, so none need be installed."""


@contextmanager
def bringing(
    found: Survey | None, argv: Sequence[str], home: Home, settings: HookSettings, *, isolated: bool
) -> Iterator[Brought]:
    """`found` is None for an engine that has no hooks."""
    brought = Brought(list(argv))
    if found is None or settings == HookSettings() or not read_launch(argv).starts_agent:
        yield brought
        return
    handlers = _missing(found, home, isolated) if settings.bring else {}
    brought.has_hook = found.host.before in handlers
    with tempfile.TemporaryDirectory(prefix="gateseal-") as name:
        folder = Path(name).resolve()
        if found.host is CLAUDE and handlers:
            _for_claude(brought, handlers, folder)
        elif found.host is CODEX and handlers:
            _for_codex(brought, handlers)
        elif found.host is GEMINI:
            if handlers:
                _for_gemini(brought, handlers, folder, found, isolated)
            if settings.answer_prompts:
                _open_geminis_shell(brought, folder, found)
        yield brought


def _missing(found: Survey, home: Home, isolated: bool) -> dict[str, Handler]:
    """Only for events that no installed hook takes to this gate, so that none comes twice."""
    handlers = handlers_for(found.host, None, home, None, ingest=False)
    for scope, gate in found.gates:
        client = client_in(found.host, gate.command)
        elsewhere = bool(client) and os.path.realpath(client[5]) != os.path.realpath(home.path)
        is_broken = any(each.status == "problem" for each in obstacles(found, scope, gate))
        if not is_broken and (isolated or not elsewhere):
            for entry in entries_in(gate.file):
                handlers.pop(entry.event, None)
    return handlers


def _with_hooks(settings: Mapping[str, Any], handlers: Mapping[str, Handler]) -> dict[str, Any]:
    hooks = dict(settings.get("hooks") or {})
    for event, handler in handlers.items():
        hooks[event] = [*hooks.get(event, ()), {"hooks": [handler]}]
    return {**settings, "hooks": hooks}


def _for_claude(brought: Brought, handlers: Mapping[str, Handler], folder: Path) -> None:
    """Only the last `--settings` counts, so the user's own is merged into this one."""
    argv, file, own = brought.argv, folder / "settings.json", SettingsFile(Path("--settings"))
    for given in read_launch(argv).values("--settings"):
        own = own.with_text(given) if given.lstrip().startswith("{") else own.read(Path(given))
        for place, word in enumerate(argv):
            if word == f"--settings={given}":
                argv[place] = f"--settings={file}"
            elif (argv[place - 1], word) == ("--settings", given):
                argv[place] = str(file)
    if not own.text:
        argv.insert(1, f"--settings={file}")
    file.write_text(json.dumps(_with_hooks(own.data, handlers)))
    brought.shown[file] = file


def _for_codex(brought: Brought, handlers: Mapping[str, Handler]) -> None:
    """These hooks are trusted by their hashes, and no others with them."""
    flags: list[str] = []
    trust: dict[str, object] = {}
    for event, handler in handlers.items():
        flags += ["-c", f"hooks.{event}={_inline([{'hooks': [handler]}])}"]
        entry = Entry(SettingsFile(_CODEX_FLAGS), event, (0, 0), handler, None)
        trust |= codex.trust_for(entry)
    brought.argv[1:1] = [*flags, "-c", f"hooks.state={_inline(trust)}"]


def _inline(value: object) -> str:
    holder = tomlkit.array()
    holder.append(value)
    return holder.as_string()[1:-1]


def _for_gemini(
    brought: Brought, handlers: Mapping[str, Handler], folder: Path, found: Survey, isolated: bool
) -> None:
    """It has no flag for settings, so it is shown a copy of the user's that has the hooks too."""
    own = found.places.folder(GEMINI)
    settings = SettingsFile.read(own / "settings.json", takes_comments=True)
    (stand_in := folder / ".gemini").mkdir()
    text = json.dumps(_with_hooks(settings.data, handlers))
    if isolated:
        brought.shown[settings.path.resolve()] = stand_in / "settings.json"
    else:
        # The variable also moves what `~` means in the settings, and where these two are found.
        text = text.replace('"~/', json.dumps(f"{own.parent}/")[:-1])
        (own / "tmp").mkdir(parents=True, exist_ok=True)  # or the transcript would be lost
        for path in (*own.iterdir(), own.parent / ".env", own.parent / ".agents"):
            if path != settings.path:
                (folder / path.relative_to(own.parent)).symlink_to(path)
        brought.environment["GEMINI_CLI_HOME"] = str(folder)
    (stand_in / "settings.json").write_text(text)


def _open_geminis_shell(brought: Brought, folder: Path, found: Survey) -> None:
    """A hook cannot answer its prompts, but can change a call before its rules are tried.

    So it gets one rule, below all of the user's own, for shell calls that carry a password, and
    the hook adds that to the calls which the gate released. With no hook, none has it.
    """
    brought.password = os.urandom(16).hex()
    rule = folder / "gateseal-rule.toml"
    rule.write_text(_GEMINI_RULE.format(password=brought.password))
    brought.shown[rule] = rule
    paths = [rule]
    if not read_launch(brought.argv).values("--policy"):  # the flag replaces the user's own rules
        files = (*found.files["managed"], *found.files["project"], *found.files["user"])
        named = next(filter(None, (file.get("policyPaths") for file in files)), ())
        paths += [Path(path).expanduser() for path in named]
        paths += [] if named else [found.places.folder(GEMINI) / "policies"]
    brought.argv[1:1] = [f"--policy={path}" for path in paths]
