"""Codex skips a hook, without a word, until its hash is recorded as trusted in config.toml."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gateseal import strictjson
from gateseal.adapters.hooks.settings import SettingsFile, handlers_in
from gateseal.adapters.hooks.survey import Entry, entries_in
from gateseal.errors import InputError
from gateseal.text import sha256

TRUST_THE_PROJECT = "Start codex there, and answer yes when it asks."

_PIN_COMMENT = "set by gateseal install"


def trust_hash(entry: Entry) -> str:
    """Codex hashes a handler's meaning, with its defaults filled in, as sorted compact JSON."""
    handler = {"async": False, "timeout": 600} | entry.handler
    group = {} if entry.matcher is None else {"matcher": entry.matcher}
    identity = {"event_name": _snake_case(entry.event), "hooks": [handler], **group}
    return f"sha256:{sha256(strictjson.dumps(identity))}"


def trust_for(entry: Entry) -> dict[str, dict[str, str]]:
    """The members of `hooks.state` that make Codex run this entry."""
    keys = _keys(entry.file.path, entry.event, entry.position)
    return {key: {"trusted_hash": trust_hash(entry)} for key in keys}


def distrust(config: SettingsFile, entry: Entry) -> str | None:
    """Why Codex would skip this entry, if it would."""
    for key in _keys(entry.file.path, entry.event, entry.position):
        state = config.get("hooks", "state", key)
        if isinstance(state, dict) and state.get("enabled") is False:
            return "switched off"
        if isinstance(state, dict) and state.get("trusted_hash") == trust_hash(entry):
            return None
    return "not trusted"


def trusts_project(config: SettingsFile, project: Path) -> bool:
    root = next((each for each in (project, *project.parents) if (each / ".git").exists()), project)
    levels = (config.get("projects", str(folder), "trust_level") for folder in (project, root))
    return next(filter(None, levels), None) == "trusted"


def with_trust(config: SettingsFile, before: SettingsFile, after: SettingsFile) -> SettingsFile:
    """Trust Gateseal's entries in `after`, and nothing else that was not trusted `before`."""
    recorded = config.get("hooks", "state") or {}
    if not isinstance(recorded, dict):
        raise InputError(f"hooks.state in {config.path} is not a table.")
    wanted = dict(recorded)
    for event, position, _, _ in handlers_in(before):
        for key in _keys(before.path, event, position):
            wanted.pop(key, None)
    # Trust goes by position, so it has to follow the hooks that move up when ours are removed.
    for old, new in zip(_foreign_keys(before), _foreign_keys(after), strict=True):
        if old in recorded:
            wanted[new] = recorded[old]
    for entry in entries_in(after):
        wanted |= trust_for(entry)
    if wanted == recorded:
        return config
    with _editing(config) as document:
        hooks = document.setdefault("hooks", tomlkit.table(is_super_table=True))
        state = hooks.setdefault("state", tomlkit.table(is_super_table=True))
        for key in recorded.keys() - wanted.keys():
            del state[key]
        for key, value in wanted.items():
            if recorded.get(key) != value:
                state[key] = value
        return _saved(config, document)


def with_hooks_pinned(requirements: SettingsFile, pinned: bool) -> SettingsFile:
    """Without the pin, `--disable hooks` switches off even a managed hook."""
    current = requirements.get("features", "hooks")
    with _editing(requirements) as document:
        if pinned and current is None:
            document.setdefault("features", tomlkit.table())["hooks"] = True
            document["features"].item("hooks").comment(_PIN_COMMENT)
        elif (
            not pinned and current is True and f"hooks = true # {_PIN_COMMENT}" in requirements.text
        ):
            del document["features"]["hooks"]
            if not document["features"]:
                del document["features"]
        else:
            return requirements
        return _saved(requirements, document)


@contextmanager
def _editing(file: SettingsFile) -> Iterator[Any]:
    try:
        yield tomlkit.parse(file.text)
    except (TOMLKitError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{file.path} is laid out in a way that cannot be edited: {error}."
        ) from None


def _saved(file: SettingsFile, document: Any) -> SettingsFile:
    text = tomlkit.dumps(document)
    if not file.text.endswith(("\n\n", "\n\r\n")):
        text = text.rstrip("\r\n") + "\n" if text.strip() else ""
    return file.with_text(re.sub(r"\r?\n", "\r\n", text) if "\r\n" in file.text else text)


def _foreign_keys(file: SettingsFile) -> list[str]:
    ours = {(entry.event, entry.position) for entry in entries_in(file)}
    return [
        key
        for event, position, _, _ in handlers_in(file)
        if (event, position) not in ours
        for key in _keys(file.path, event, position)
    ]


def _keys(path: Path, event: str, position: tuple[int, ...]) -> list[str]:
    """Codex resolves links in $CODEX_HOME but not in $HOME, so a folder may have two names."""
    folders = dict.fromkeys((str(path.parent), os.path.realpath(path.parent)))
    place = ":".join((_snake_case(event), *map(str, position)))
    return [f"{folder}/{path.name}:{place}" for folder in folders]


def _snake_case(event: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
