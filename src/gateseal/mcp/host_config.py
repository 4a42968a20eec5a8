"""Putting the proxy in front of the servers in a host's configuration, and taking it out again.

Only a server's own entry is edited. The text that was there is kept in Gateseal's home, so that
it comes back character for character, whatever else has changed in the file since.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from gateseal import strictjson
from gateseal.errors import InputError
from gateseal.files import read_bytes, write_atomically
from gateseal.hosts import Host, Places, host_named
from gateseal.hosts.handlers import policy_argument
from gateseal.hosts.settings import MAX_SETTINGS_BYTES, Change, SettingsFile
from gateseal.mcp import entries
from gateseal.mcp.messages import members
from gateseal.text import sha256

Address = tuple[str, ...]


class _Original(Struct, frozen=True):
    """One wrapping: the entry as JSON, and the stretch of the file, before and after."""

    format: Literal["gateseal.wrapped/1"]
    host: str
    entry: str
    wrapped_entry: str
    text: str
    wrapped_text: str


def wrap_servers(
    host: str,
    *,
    user_home: str | Path,
    project: str | Path | None,
    gate_home: str | Path,
    policy: str | None = None,
) -> list[str]:
    """Wrap the user's servers, or with `project` that project's. Returns lines to print."""
    home = Path(os.path.abspath(gate_home))
    options = [] if policy is None else ["--policy", policy_argument(policy)]

    def wrap(file: SettingsFile, address: Address) -> tuple[SettingsFile, str | None]:
        if entries.is_wrapped(file.get(*address)):
            if _is_anothers(host, file, address):
                raise InputError("it goes through Gateseal already")
            file = _unwrapped(host, file, address)  # it may name another home or installation
        entry = file.get(*address)
        wrapped = file.with_table(
            address, entries.wrap(host_named(host).mcp, address[-1], entry, home, options)
        )
        _keep_original(host, file, wrapped, address)
        return wrapped, f"The MCP server {address[-1]} now goes through the gate ({file.path})."

    lines = _edit_each(host_named(host), user_home, project, wrap)
    return lines or [f"{host_named(host).title} has no MCP servers here to wrap."]


def unwrap_servers(host: str, *, user_home: str | Path, project: str | Path | None) -> list[str]:
    spent: list[Path] = []

    def unwrap(file: SettingsFile, address: Address) -> tuple[SettingsFile, str | None]:
        if not entries.is_wrapped(file.get(*address)) or _is_anothers(host, file, address):
            return file, None
        plain = _unwrapped(host, file, address)
        spent.append(_original_file(file, address))
        return plain, f"The MCP server {address[-1]} is as it was ({file.path})."

    lines = _edit_each(host_named(host), user_home, project, unwrap)
    for original in spent:
        original.unlink(missing_ok=True)
    return lines


def _edit_each(
    host: Host,
    user_home: str | Path,
    project: str | Path | None,
    edit: Callable[[SettingsFile, Address], tuple[SettingsFile, str | None]],
) -> list[str]:
    lines = []
    # Every file is read before any is written, so a broken one changes nothing.
    for before, addresses in list(_configurations(host, Path(user_home), project)):
        file = before
        for address in addresses:
            try:
                file, line = edit(file, address)
            except InputError as reason:
                line = f"The MCP server {address[-1]} is left as it is: {reason}."
            lines += [line] if line else []
        if file.text != before.text:
            Change(before, file).write(0o600)
    return lines


def _configurations(
    host: Host, user_home: Path, project: str | Path | None
) -> Iterator[tuple[SettingsFile, list[Address]]]:
    places = Places(user_home, None if project is None else Path(project), os.environ)
    for file, tables in host.mcp_tables(places) if host.wraps_servers else ():
        yield file, _servers(file, *tables)


def _servers(file: SettingsFile, *tables: Address) -> list[Address]:
    return [
        (*table, name)
        for table in tables
        for name, entry in members(file.get(*table)).items()
        if isinstance(entry, dict)
    ]


def _is_anothers(host: str, wrapped: SettingsFile, address: Address) -> bool:
    """Two hosts read `.mcp.json`. An entry stays with the one for which it was wrapped."""
    original = _original(wrapped, address)
    return original is not None and original.host != host


def _unwrapped(host: str, file: SettingsFile, address: Address) -> SettingsFile:
    entry, original = file.get(*address), _original(file, address)
    plain = strictjson.loads(original.entry, "the kept entry") if original else {}
    if original is None or original.wrapped_entry != strictjson.dumps(entry):
        return file.with_table(address, entries.unwrap(host_named(host).mcp, entry, plain))
    place = -1
    while (place := file.text.find(original.wrapped_text, place + 1)) >= 0:
        rest = file.text[place + len(original.wrapped_text) :]
        with suppress(InputError):
            restored = file.with_text(file.text[:place] + original.text + rest)
            if restored.has_meaning(address, plain, file):
                return restored
    return file.with_table(address, plain)  # the host has laid the file out afresh


def _original_file(wrapped: SettingsFile, address: Address) -> Path:
    home = dict(entries.options_of(wrapped.get(*address))).get("--home", "")
    name = sha256(strictjson.dumps([os.path.realpath(wrapped.path), *address]))[:32]
    return Path(home, "wrapped", f"{name}.json")


def _keep_original(host: str, plain: SettingsFile, wrapped: SettingsFile, address: Address) -> None:
    start = _alike_for(plain.text, wrapped.text)
    end = _alike_for(plain.text[start:][::-1], wrapped.text[start:][::-1])
    original = _Original(
        "gateseal.wrapped/1",
        host,
        *(strictjson.dumps(file.get(*address)) for file in (plain, wrapped)),
        *(file.text[start : len(file.text) - end] for file in (plain, wrapped)),
    )
    path = _original_file(wrapped, address)
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, msgspec.json.encode(original))


def _alike_for(one: str, other: str) -> int:
    """How many characters they have in common, from the start."""
    differing = (n for n, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))


def _original(wrapped: SettingsFile, address: Address) -> _Original | None:
    try:
        kept = read_bytes(_original_file(wrapped, address), "it", 8 * MAX_SETTINGS_BYTES)
        return msgspec.json.decode(kept, type=_Original)
    except (InputError, msgspec.MsgspecError):
        return None
