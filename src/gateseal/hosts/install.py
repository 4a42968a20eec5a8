"""Adding Gateseal's entries to a host's settings, and taking them out again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.hosts import jsontext
from gateseal.hosts.base import Host, Keys, Places, Scope
from gateseal.hosts.handlers import handlers_for
from gateseal.hosts.settings import Change, Entry, Handler, SettingsFile


class Plan(Struct, frozen=True):
    """Everything is worked out before anything is written, so a bad file changes none."""

    hooks_file: Path
    changes: list[Change]
    new_file_mode: int

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Write the changes, and take them back if that, or the body, fails."""
        written: list[tuple[SettingsFile, bool]] = []
        try:
            for change in self.changes:
                existed = change.before.path.exists()
                change.write(self.new_file_mode)
                written.append((change.before, existed))
            yield
        except BaseException as error:
            for before, existed in written:
                if existed:
                    before.save(self.new_file_mode)
                else:
                    before.path.resolve().unlink()
            if isinstance(error, PermissionError):
                raise InputError(
                    f"Cannot write {error.filename}: {error.strerror}. Nothing was changed. "
                    "System-wide settings need sudo."
                ) from None
            raise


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
    return _plan(scope, [_in_usable_encoding(host, change) for change in changes])


def plan_uninstall(host: Host, scope: Scope, places: Places) -> Plan:
    path = _hooks_file(host, scope, places)
    with _changing_nothing():
        before = host.read(path)
        hooks = Change(before, _with_handlers(host, before, {}))
        others = host.other_changes(scope, places, hooks) if hooks.after != before else []
    return _plan(scope, [hooks, *others])


def _plan(scope: Scope, changes: list[Change]) -> Plan:
    real = [change for change in changes if change.after != change.before]
    return Plan(changes[0].before.path, real, 0o644 if scope == "managed" else 0o600)


def _hooks_file(host: Host, scope: Scope, places: Places) -> Path:
    if scope == "project" and places.project is None:
        raise InputError("This folder is not a project. Change to one, or leave out --project.")
    if scope == "managed" and not host.managed_files:
        raise InputError(f"{host.title} has no system-wide settings. Leave out --managed.")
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
