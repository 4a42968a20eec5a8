"""Adding Gateseal's entries to a host's settings, and taking them out again."""

import difflib
import errno
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.hosts import jsontext
from gateseal.hosts.base import Host, Keys, Places, Scope, flag_for
from gateseal.hosts.handlers import CLIENT, Client, client_in, handlers_for
from gateseal.hosts.plugin import PluginHost
from gateseal.hosts.settings import Change, Entry, Handler, SettingsFile

_REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


class ReadOnly(InputError):
    """A file that has to change cannot be written. None was changed."""


class Plan(Struct, frozen=True):
    """Everything is worked out before anything is written, so a bad file changes none."""

    hooks_file: Path
    changes: list[Change]
    new_file_mode: int
    replaced: list[Client]
    """What each hook that was there before ran."""

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Write the changes, and take them back if that, or the body, fails."""
        written: list[tuple[SettingsFile, bool]] = []
        try:
            for change in self.changes:
                existed = change.before.path.exists()
                # Root could write it anyway, and so could anyone who may write to its folder.
                if existed and not change.before.path.stat().st_mode & 0o222:
                    raise PermissionError(errno.EACCES, "It is read-only")
                change.write(self.new_file_mode)
                written.append((change.before, existed))
            yield
        except BaseException as error:
            for before, existed in written:
                if existed:
                    before.save(self.new_file_mode)
                else:
                    before.path.resolve().unlink(missing_ok=True)
            was_writing = len(written) < len(self.changes)
            if was_writing and isinstance(error, OSError) and error.errno in _REFUSALS:
                path = self.changes[len(written)].before.path
                raise ReadOnly(
                    f"Cannot write {path}: {error.strerror}. Nothing was changed."
                ) from None
            raise

    def by_hand(self) -> Iterator[str]:
        """What to add to each file, for settings that another program makes, as nix does."""
        for change in self.changes:
            before, after = change.before, change.after
            if after.path.suffix == ".json":
                added = json.dumps(_added(before.data, after.data), indent=2)
            elif after.is_plugin:
                added = after.text
            else:
                lines = difflib.ndiff(before.text.splitlines(), after.text.splitlines())
                added = "\n".join(line[2:] for line in lines if line.startswith("+ "))
            yield f"For {after.path}:\n{added}\n"


def _added(before: Any, after: Any) -> Any:
    if isinstance(before, dict) and isinstance(after, dict):
        changed = (key for key in after if after[key] != before.get(key))
        return {key: _added(before.get(key), after[key]) for key in changed}
    if isinstance(before, list) and isinstance(after, list):
        return [item for item in after if item not in before]
    return after


def plan_install(
    host: Host, scope: Scope, places: Places, home: Home, policy: str | None, *, ingest: bool
) -> Plan:
    path = _hooks_file(host, scope, places)
    with _changing_nothing():
        after = before = host.read(path)
        ingest = ingest or any(entry.ingests for entry in host.entries_in(before))
        for keys, value in host.defaults(scope).items():
            after = _with_default(after, keys, value)
        after = _with_handlers(host, after, handlers_for(host, path, home, policy, ingest=ingest))
        hooks = Change(before, after)
        changes = [hooks, *host.other_changes(scope, places, hooks)]
    plan = _plan(host, scope, [_in_usable_encoding(host, change) for change in changes])
    for client in plan.replaced:
        if _is_another_machines(client, path):
            elsewhere = f"set {host.folder_variable} to a folder of this machine's own, or "
            raise InputError(
                f"The hook in {path} runs {client.python}, which is not on this machine. If "
                "another machine or a container shares that file, installing would block every "
                f"call there. Nothing was changed. Either {elsewhere * bool(host.folder_variable)}"
                f"run `gateseal uninstall {host.name}{flag_for(scope)}` first."
            )
    return plan


def _is_another_machines(client: Client, file: Path) -> bool:
    """An installation that was only removed has left its home, which is older than its hook."""
    if os.path.exists(client.python) and os.path.exists(client.script):
        return False
    return not Home(client.home).is_older_than(file)


def other_installations(plan: Plan) -> set[str]:
    return {client.python for client in plan.replaced if client.script != str(CLIENT)}


def plan_uninstall(host: Host, scope: Scope, places: Places) -> Plan:
    path = _hooks_file(host, scope, places)
    with _changing_nothing():
        before = host.read(path)
        hooks = Change(before, _with_handlers(host, before, {}))
        others = host.other_changes(scope, places, hooks) if hooks.after != before else []
    return _plan(host, scope, [hooks, *others])


def _plan(host: Host, scope: Scope, changes: list[Change]) -> Plan:
    real = [change for change in changes if change.after != change.before]
    before = changes[0].before
    gates = (entry for entry in host.entries_in(before) if entry.event == host.before)
    clients = list(filter(None, (client_in(host, gate.command) for gate in gates)))
    return Plan(before.path, real, 0o644 if scope == "managed" else 0o600, clients)


def _hooks_file(host: Host, scope: Scope, places: Places) -> Path:
    if scope == "project" and places.project is None:
        raise InputError("This folder is not a project. Change to one, or leave out --project.")
    if scope == "project" and not host.project_files:
        raise InputError(f"{host.title} has no settings for one project. Leave out --project.")
    if scope == "managed" and not host.managed_files:
        raise InputError(f"{host.title} has no system-wide hooks. Leave out --managed.")
    return places.files(host, scope)[0]


@contextmanager
def _changing_nothing() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} Nothing was changed. Mend it, and try again.") from None


def _in_usable_encoding(host: Host, change: Change) -> Change:
    if host.can_decode(change.after):
        return change
    return Change(change.before, replace(change.after, mark=b"", encoding="utf-8"))


def _with_handlers(host: Host, file: SettingsFile, wanted: Mapping[str, Handler]) -> SettingsFile:
    """Leave exactly these entries of Gateseal's. One that is there already keeps its place."""
    if isinstance(host, PluginHost):
        return host.rewritten(file, wanted)
    kept: set[str] = set()
    for entry in reversed(host.entries_in(file)):  # from the end, so that no position moves
        grouped_as_expected = len(entry.position) == (1 if host.flat else 2)
        if entry.event not in wanted.keys() - kept or entry.matcher or not grouped_as_expected:
            file = _without(host, file, entry)
            continue
        kept.add(entry.event)
        if entry.handler != wanted[entry.event]:
            file = file.with_value(entry.address, wanted[entry.event])
    for event, handler in wanted.items():
        if event not in kept:
            file = _with_default(file, ("hooks", event), [])
            if not isinstance(items := file.get("hooks", event), list):
                raise InputError(f'"{event}" in {file.path} is not a list.')
            item = handler if host.flat else {"hooks": [handler]}
            file = file.with_value(("hooks", event, len(items)), item)
    return file


def _without(host: Host, file: SettingsFile, entry: Entry) -> SettingsFile:
    """Remove an entry, along with whatever held nothing else, not even a comment."""
    address = entry.address
    items = file.get("hooks", entry.event)
    holders = (
        (address[:3], len(entry.position) == 1 or len(items[entry.position[0]]["hooks"]) == 1),
        (address[:2], len(items) == 1),
        (address[:1], len(file.get("hooks")) == 1 and not host.flat),
    )
    for holder, holds_no_other in holders:
        if not holds_no_other or jsontext.has_comments(file.text, holder):
            break
        address = holder
    return file.without(address)


def _with_default(file: SettingsFile, keys: Keys, value: object) -> SettingsFile:
    holder = file.get(*keys[:-1])
    return file if isinstance(holder, dict) and keys[-1] in holder else file.with_value(keys, value)
