"""A host's settings file, and Gateseal's entries in it.

The file is the user's. Each edit changes one value in its text, and is then parsed again and
compared with what was meant. An edit that changed anything else is never saved.
"""

import codecs
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from gateseal import strictjson
from gateseal.errors import InputError
from gateseal.files import MB, read_bytes, write_atomically
from gateseal.hosts import jsontext
from gateseal.hosts.jsontext import Address
from gateseal.patterns import lazy_pattern
from gateseal.text import decode

MAX_SETTINGS_BYTES = 8 * MB

Handler = dict[str, Any]
"""One hook, as a host's settings spell it."""

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# An installed command ends with these words as a comment; one written by hand runs them.
_OURS = r"\bgateseal['\"]? +(?P<job>hook +(?P<host>[a-z]+)|ingest +--hook)\b"
_REMOVED = object()
_PLUGIN_SUFFIXES = (".js", ".py", ".sh")

HOOKS_LINE = lazy_pattern(r"^(?:const |# )?HOOKS[^=\n]* = (\{.*\});?\r?$", re.MULTILINE)
"""Where a plugin of Gateseal's keeps its entries, as JSON."""


class SettingsFile(Struct, frozen=True):
    """JSON, TOML, YAML or a plugin, by its name. One that is missing or blank has no `data`."""

    path: Path
    text: str = ""
    data: dict[str, Any] = {}
    mark: bytes = b""
    encoding: str = "utf-8"
    takes_comments: bool = False

    @classmethod
    def read(cls, path: Path, *, takes_comments: bool = False) -> Self:
        if not os.path.exists(path):
            return cls(path, takes_comments=takes_comments)
        if not path.is_file():
            raise InputError(f"{path} is not a regular file.")
        raw = read_bytes(path, "the settings file", MAX_SETTINGS_BYTES)
        mark = next(filter(raw.startswith, _MARKS), b"")
        encoding = _MARKS[mark] if mark else json.detect_encoding(raw[:4])
        blank = cls(path, mark=mark, encoding=encoding, takes_comments=takes_comments)
        return blank.with_text(decode(raw, str(path)))

    @classmethod
    def from_flag(cls, given: str, folder: Path = Path()) -> Self:
        """What Claude Code's `--settings` takes: JSON text, or a file's path from `folder`."""
        if given.lstrip().startswith("{"):
            return cls(Path("--settings")).with_text(given)
        return cls.read(folder / given)

    @property
    def is_toml(self) -> bool:
        return self.path.suffix == ".toml"

    @property
    def is_plugin(self) -> bool:
        return self.path.suffix in _PLUGIN_SUFFIXES

    def get(self, *address: str | int) -> Any:
        value: Any = self.data
        for step in address:
            if isinstance(value, list) and isinstance(step, int):
                value = value[step]
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return value

    def with_text(self, text: str) -> Self:
        return replace(self, text=text, data=self._parse(text))

    def with_value(self, address: Address, value: object, *, comment: str = "") -> Self:
        """Set a member, making any tables on the way. An index just past a list's end appends."""
        *outer, last = address
        holder = self.get(*outer)
        above = self.get(*outer[:-1])
        if holder is None and not (isinstance(above, dict) and outer[-1] in above):
            return self.with_value(outer, {last: value}, comment=comment)
        if not isinstance(holder, dict if isinstance(last, str) else list):
            raise InputError(f'"{outer[-1]}" in {self.path} is not an object.')
        if self.is_toml:
            from gateseal.hosts import tomltext

            ways: Iterable[str] = tomltext.ways_to_put(self.text, _keys(address), value, comment)
        elif last in (holder if isinstance(holder, dict) else range(len(holder))):
            ways = [jsontext.put(self.text, address, value)]
        else:
            key = last if isinstance(last, str) else None
            ways = [jsontext.add(jsontext.with_an_object(self.text), outer, value, key)]
        return self._meaning(_changed(self.data, address, value), address, ways)

    def without(self, address: Address) -> Self:
        if self.is_toml:
            from gateseal.hosts import tomltext

            ways: Iterable[str] = tomltext.ways_to_remove(self.text, _keys(address))
        else:
            ways = [jsontext.remove(self.text, address)]
        return self._meaning(_changed(self.data, address, _REMOVED), address, ways)

    def with_listed(self, keys: tuple[str, str], name: str, is_listed: bool) -> Self:
        """For YAML: a list with or without this name."""
        from gateseal.hosts import yamltext

        table, listed = self.get(keys[0]) or {}, self.get(*keys) or []
        if not (isinstance(table, dict) and isinstance(listed, list)):
            raise InputError(f"{'.'.join(keys)} in {self.path} is not a list.")
        if (name in listed) == is_listed:
            return self
        if is_listed:
            listed, ways = [name, *listed], yamltext.ways_to_add(self.text, keys, name)
        else:
            listed = [each for each in listed if each != name]
            ways = yamltext.ways_to_remove(self.text, name)
        return self._meaning(self.data | {keys[0]: table | {keys[1]: listed}}, keys, ways)

    def with_table(self, address: Address, wanted: Mapping[str, Any]) -> Self:
        """Make a table just this, and rewrite only the members that differ."""
        file, old = self, self.get(*address)
        if not isinstance(old, dict):
            return self.with_value(address, wanted)
        for key, value in wanted.items():
            if isinstance(value, dict):
                file = file.with_table((*address, key), value)
            elif key not in old or not _same(old[key], value):
                file = file.with_value((*address, key), value)
        for key in old:
            if key not in wanted:
                file = file.without((*address, key))
        return file

    def has_meaning(self, address: Address, value: object, earlier: "SettingsFile") -> bool:
        """Whether this is the earlier file, but for that one value."""
        return _same(self.data, _changed(earlier.data, address, value))

    def save(self, mode: int) -> None:
        """`mode` is for a new file. An old one keeps its mode, its owner and any link to it."""
        old = self.path.stat() if self.path.exists() else None
        for folder in reversed(Path(os.path.realpath(self.path)).parents):
            if not folder.exists():
                folder.mkdir()
                folder.chmod(mode | (mode & 0o444) >> 2)
        write_atomically(self.path, self.mark + self.text.encode(self.encoding), mode)
        if old and os.geteuid() == 0 and (old.st_uid, old.st_gid) != (0, os.getegid()):
            os.chown(self.path, old.st_uid, old.st_gid)

    def _meaning(self, wanted: Any, address: Address, ways: Iterable[str]) -> Self:
        for text in ways:
            with suppress(InputError):
                edited = self.with_text(text)
                # In TOML, a table that only its members' headers declared goes with the last one.
                if _same(_pruned(edited.data, address[:-1]), _pruned(wanted, address[:-1])):
                    return edited
        raise InputError(
            f"{self.path} is laid out so that {'.'.join(map(str, address[:2]))} cannot be edited "
            "without changing something else."
        )

    def _parse(self, text: str) -> dict[str, Any]:
        if self.is_toml:
            from gateseal.hosts import tomltext

            try:
                return tomltext.parse(text)
            except ValueError as error:
                raise InputError(f"{self.path} is not valid TOML: {error}.") from None
        if self.is_plugin:
            line = HOOKS_LINE.search(text)
            return {"hooks": strictjson.loads(line[1], str(self.path))} if line else {}
        if self.path.suffix == ".yaml":
            from gateseal.hosts import yamltext

            try:
                data = yamltext.parse(text) or {}
            except ValueError as error:
                raise InputError(f"{self.path} is not valid YAML: {error}.") from None
            if not isinstance(data, dict):
                raise InputError(f"{self.path} does not hold a table of settings.")
            return data
        bare = jsontext.without_comments(text) if self.takes_comments else text
        data = strictjson.loads(bare, str(self.path)) if bare.strip() else {}
        if not isinstance(data, dict):
            raise InputError(f"{self.path} does not hold a JSON object.")
        return data


class Change(Struct, frozen=True):
    before: SettingsFile
    after: SettingsFile

    @property
    def recodes(self) -> bool:
        return (self.before.mark, self.before.encoding) != (self.after.mark, self.after.encoding)

    def write(self, new_file_mode: int) -> None:
        path = self.before.path
        # A host that is running saves its own files, and what it saved must not be lost.
        if (
            SettingsFile.read(path, takes_comments=self.before.takes_comments).text
            != self.before.text
        ):
            raise InputError(f"{path} was changed by another program meanwhile. Try again.")
        is_empty = self.after.data == {"version": 1, "hooks": {}} and path.name == "gateseal.json"
        if (is_empty or not self.after.text) and not path.is_symlink():
            path.unlink()  # it was only ever ours
        else:
            self.after.save(new_file_mode)


def _keys(address: Address) -> list[str]:
    return list(map(str, address))


def _changed(data: Any, address: Address, value: object) -> Any:
    if not address:
        return value
    step, *inner = address
    changed = _changed(data[step], inner, value) if inner else value
    if isinstance(step, int):
        return [*data[:step], *[changed] * (changed is not _REMOVED), *data[step + 1 :]]
    return {key: each for key, each in (data | {step: changed}).items() if each is not _REMOVED}


def _pruned(data: Any, address: Address) -> Any:
    """Without the tables on this path that are empty."""
    if not (address and isinstance(data, dict) and address[0] in data):
        return data
    inner = _pruned(data[address[0]], address[1:])
    return _changed(data, address[:1], _REMOVED if inner == {} else inner)


def _same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells `true` from 1, and takes `nan` for itself."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    both_nan = one != one and other != other
    return both_nan or (one == other and isinstance(one, bool) == isinstance(other, bool))


class Entry(Struct, frozen=True):
    """One hook in a settings file."""

    file: SettingsFile
    event: str
    position: tuple[int, ...]
    """In the event's list, and then in its group, for hosts that have groups."""
    handler: Handler
    matcher: Any = None

    @property
    def address(self) -> Address:
        item = ("hooks", self.event, self.position[0])
        return item if len(self.position) == 1 else (*item, "hooks", self.position[1])

    @property
    def command(self) -> str:
        return command_of(self.handler)

    @property
    def ingests(self) -> bool:
        return [*re.finditer(_OURS, self.command)][-1]["host"] is None

    @property
    def sees_every_call(self) -> bool:
        narrowed = self.handler.get("if") or self.handler.get("async") or self.handler.get("once")
        return self.matcher in (None, "", "*", ".*") and not narrowed

    def is_gateseals(self, hosts: Iterable[str]) -> bool:
        """The names tell `gateseal hook claude` from a message that says "gateseal hook is off"."""
        return any(found["host"] in (None, *hosts) for found in re.finditer(_OURS, self.command))


def hooks_in(file: SettingsFile) -> Iterator[Entry]:
    """Every hook, whoever's it is."""
    events = file.get("hooks")
    for event, items in events.items() if isinstance(events, dict) else ():
        for index, item in enumerate(items if isinstance(items, list) else ()):
            match item:
                case {"hooks": list(handlers)}:
                    for inner, handler in enumerate(handlers):
                        if isinstance(handler, dict):
                            yield Entry(file, event, (index, inner), handler, item.get("matcher"))
                case dict():
                    yield Entry(file, event, (index,), item, item.get("matcher"))


def with_hooks_added(settings: dict[str, Any], handlers: dict[str, Handler]) -> dict[str, Any]:
    """For settings that are handed to a host, and never saved."""
    hooks = dict(given) if isinstance(given := settings.get("hooks"), dict) else {}
    for event, handler in handlers.items():
        others = hooks[event] if isinstance(hooks.get(event), list) else []
        hooks[event] = [*others, {"hooks": [handler]}]
    return settings | {"hooks": hooks}


def command_of(handler: Handler) -> str:
    command = handler.get("bash") or handler.get("command")
    return command if isinstance(command, str) else ""
