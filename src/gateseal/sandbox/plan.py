"""From a policy to what a sandbox shows, hides and lets the engine write, on any system."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

import gateseal
from gateseal.effects import Surroundings
from gateseal.hosts import HOSTS, Host, Places
from gateseal.hosts.base import State
from gateseal.policy import Policy
from gateseal.sandbox.boundary import Boundary, CannotIsolate, real
from gateseal.sandbox.caches import EMPTY_SETTINGS, plan_caches, pnpm_variables
from gateseal.sandbox.git import Repositories
from gateseal.sandbox.ruled_paths import RuledPaths, is_channel, is_closed

_SOCKET_VARIABLES = ("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "GPG_AGENT_INFO", "TMUX")
# Claude Code prefers its own variable to TMPDIR, and does not start if it cannot write there.
_TEMPORARY_VARIABLES = ("CLAUDE_CODE_TMPDIR", "TMP", "TEMP")
# Where agents and daemons keep sockets that another network namespace may have bound.
_SOCKET_PLACES = (".ssh/*", ".ssh/agent/*", ".gnupg/S.*", ".docker/*/*.sock", ".1password/*.sock")
_SETTINGS_WHEN_EMPTY = {".json": b"{}\n", ".toml": b"", ".yaml": b""}
_XDG_FOLDERS = {"$XDG_DATA_HOME": ".local/share", "$XDG_STATE_HOME": ".local/state"}


class System(NamedTuple):
    """What a plan has to be told of the operating system."""

    private: Sequence[str]
    """Folders of which a sandbox gets empty ones. The first is for temporary files."""
    runtime: str | None
    """The folder for the sockets of the user's own services."""
    needed: Sequence[Path]
    sockets: Sequence[Path]


class Plan:
    """Works out what the engine can reach. It changes nothing on disk."""

    def __init__(
        self,
        policy: Policy,
        surroundings: Surroundings,
        host: Host | None,
        program: str | None,
        environment: Mapping[str, str],
        system: System,
    ) -> None:
        if surroundings.project is None:
            raise CannotIsolate(
                "There is no project here: the engine could write to your whole home folder. "
                "Change to the folder that it should work in."
            )
        self.project = real(surroundings.project)
        self.boundary = Boundary(self.project, real(surroundings.gate_home) / "caches")
        self._system = system
        self._policy, self._host, self._environment = policy, host, environment
        self._settings = policy.settings.isolate
        self._ruled = RuledPaths(policy, surroundings)
        self.user_home = Path(surroundings.home)
        self._places = Places(self.user_home, self.project, environment)
        self.gate_home = Path(surroundings.gate_home)

        self.git = Repositories(self.boundary, self.user_home, environment)
        self.nested = self._settings.nested or (host is not None and host.builds_a_sandbox)
        """The engine may build a sandbox of its own."""
        self.emptied = {real(self.user_home / name): text for name, text in EMPTY_SETTINGS.items()}
        """If these are hidden, they read as this text instead of failing."""

        workspaces = self._open_workspaces()
        self.git.open()
        self.caches = plan_caches(self.boundary, self.user_home, environment)
        self._show(program)
        self._apply_rules(workspaces)
        self._protect_hosts()
        self._apply_settings()
        self._protect_gateseal(program)
        self._hide_sockets()
        self.git.protect()

    def environment_inside(self, outside: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in outside.items() if name not in _SOCKET_VARIABLES}
        moved = ["TMPDIR", *(name for name in _TEMPORARY_VARIABLES if name in outside)]
        return pnpm_variables(self.project) | kept | dict.fromkeys(moved, self._system.private[0])

    def _open_workspaces(self) -> list[Path]:
        boundary = self.boundary
        for folder in filter(os.path.isdir, self._system.private):
            boundary.table[real(folder)] = "private"
        boundary.show(self.user_home)
        boundary.table[self.project] = "write" if self._ruled.may_write_in(self.project) else "read"
        for state in self._engines_folders():
            if real(self.user_home).is_relative_to(state):
                raise CannotIsolate(f"The engine's own folder, {state}, holds your home folder.")
            boundary.table[state] = "write"
            boundary.to_create[state] = None
        named = [path for path in self._ruled.writable() if not path.is_relative_to("/dev")]
        named += map(self._path, self._settings.write)
        boundary.named = {real(self._path(name)) for name in self._settings.write}
        added = [path for path in named if boundary.access(real(path)) != "write"]
        for path in added:
            boundary.table[real(path)] = "write"
            boundary.create(path, None)
        for path in added:
            if link := boundary.replaceable_link(path):
                raise CannotIsolate(
                    f"The policy names {path}, but {link} is a link that the engine could have "
                    "made. Name the real path instead."
                )
        if boundary.table[Path("/")] == "write":
            raise CannotIsolate("The policy makes / writable. Name narrower folders.")
        return [self.project, *(real(path) for path in added if not self._is_state(path))]

    def _engines_folders(self) -> Iterator[Path]:
        if host := self._host:
            yield real(self._places.folder(host))
            for place in host.state.elsewhere.split() if host.state else ():
                variable, _, name = place.partition("/")
                above = self._environment.get(variable[1:]) or _XDG_FOLDERS[variable]
                yield real(self.user_home / above / name)

    def _show(self, program: str | None) -> None:
        """What the engine needs may be under /tmp or /run."""
        folders = self._environment.get("PATH", "").split(os.pathsep)
        paths = [Path(folder) for folder in folders if os.path.isabs(folder)]
        for file in (Path(program), real(program)) if program else ():
            packages = [folder for folder in file.parents if folder.name == "node_modules"]
            paths += [*packages[-1:], file.parent, file]
        for path in (*_installation(), *paths, *self._system.needed):
            self.boundary.show(path)
            if self.boundary.access(real(path)) == "cache" and os.path.exists(path):
                self.boundary.table[real(path)] = "read"  # such as ~/.cargo/bin
        for path in map(self._path, self._settings.read):
            self.boundary.show(path)

    def _apply_rules(self, workspaces: list[Path]) -> None:
        boundary, ruled = self.boundary, self._ruled
        spared = set(map(self._path, self._settings.read))
        if self._host and self._host.state:
            folders = self._ruled.wherever_moved(self._places.usual_folder(self._host))
            for folder in (self._places.folder(self._host), *folders, *self._engines_folders()):
                spared.update(map(folder.joinpath, self._host.state.login.split()))
        hidden_in = set()
        for path, by_name in dict.fromkeys(ruled.suspects(workspaces)):
            # Hiding whatever a stray link leads to would let one run sabotage the next.
            if path in spared or (by_name and path.is_symlink() and path.is_dir()):
                continue
            unsearched = is_closed(path) and boundary.access(real(path)) == "write"
            if unsearched or is_channel(path) or ruled.denies("read", path):
                if real(path) not in workspaces:
                    boundary.hide(path, pin=not by_name)
                    hidden_in.add(path.parent)
            elif ruled.denies("write", path):
                boundary.cover(path)
        for folder in hidden_in - set(workspaces):
            # Hiding the folder itself also covers what is put in it later.
            is_needed = any(path.is_relative_to(folder) for path in spared)
            if not is_needed and ruled.denies_all_in(folder):
                boundary.hide(folder)

    def _protect_hosts(self) -> None:
        boundary = self.boundary
        for host in HOSTS.values():
            places = replace(self._places, started_in=Path.cwd() if host is self._host else None)
            if name := host.own_project_folder:
                for folder in places.project_folders():
                    self._protect_folder(folder / name, host)
            for file in (*places.files(host, "user"), *places.files(host, "project")):
                folder = file.parent
                is_in_use = host is self._host or (os.path.isdir(folder) and os.listdir(folder))
                # A host loads every file in a folder of hooks or plugins.
                if is_in_use and file.suffix in _SETTINGS_WHEN_EMPTY and file.stem != "gateseal":
                    boundary.create(file, _SETTINGS_WHEN_EMPTY[file.suffix])
                    boundary.protect(file)
                else:
                    # An empty folder keeps another host's settings out, and git does not list it.
                    self._protect_folder(folder)
        if self._host and self._host.state:
            self._protect_state(self._host, self._host.state)

    def _protect_state(self, host: Host, state: State) -> None:
        boundary, folder = self.boundary, self._places.folder(host)
        boundary.fix_links(folder)
        for name in host.own_placeholders:
            boundary.create(self.project / name, None)  # made here, they are sure to go
        for name in state.code.split():
            self._protect_folder(folder / name, host)
        for name in state.per_session.split():
            boundary.create(folder / name, None)
            boundary.fix_links(folder / name)
            boundary.cover(folder / name, "private")
        for file in map(folder.joinpath, state.settings.split()):
            boundary.create(file, _SETTINGS_WHEN_EMPTY.get(file.suffix, b""))
            boundary.protect(file)
        for entry in folder.iterdir() if folder.is_dir() else ():
            is_script = entry.suffix in (".sh", ".py", ".js") or os.access(entry, os.X_OK)
            if entry.is_file() and (is_script or entry.name.endswith((".config.toml", ".env"))):
                boundary.protect(entry)
            elif is_channel(entry):
                boundary.hide(entry)
        for file in map(real, host.copied_files(self._places)):
            boundary.to_create[file] = b"{}\n"
            if boundary.access(file) != "hide":
                boundary.table[file] = "read"
                boundary.copied.append(file)

    def _protect_folder(self, folder: Path, host: Host | None = None) -> None:
        self.boundary.create(folder, None)
        if host and host is self._host and host.state:
            for name in host.state.insists_on.split():
                self.boundary.create(folder / name, b"")
        self.boundary.protect(folder)

    def _apply_settings(self) -> None:
        for path in map(self._path, self._settings.hide):
            self.boundary.hide(path)
        for path in filter(os.path.exists, map(self._path, self._settings.read)):
            is_hidden = self.boundary.access(real(path)) == "hide"
            if is_hidden and not self.boundary.replaceable_link(path):
                self.boundary.table[real(path)] = "read"

    def _protect_gateseal(self, program: str | None) -> None:
        boundary = self.boundary
        for path in _installation():
            if real(path) == self.project:
                raise CannotIsolate(
                    f"Gateseal loads code from {path}, so that folder cannot be the engine's to "
                    "write. Install Gateseal apart, as with `uv tool install`, and run `gateseal`."
                )
            boundary.protect(path)
            if boundary.access(real(path)) == "hide":
                boundary.table[real(path)] = "read"  # the hooks inside are run from it
        for file in self._policy.files:
            boundary.protect(Path(file))
        if program:
            boundary.cover(Path(program))
        named = Path(self._environment.get("GATESEAL_HOME") or self.gate_home).expanduser()
        for home in (self.gate_home, self.user_home / ".gateseal", named.absolute()):
            inside = [path for path in boundary.table if path.is_relative_to(real(home))]
            if self.project in inside:
                raise CannotIsolate(f"The project is inside Gateseal's home, {home}. Move it.")
            for path in inside:
                del boundary.table[path]
            boundary.fix_links(home)
            boundary.hide(home)

    def _hide_sockets(self) -> None:
        paths = [path for place in _SOCKET_PLACES for path in self.user_home.glob(place)]
        paths += [Path(self._environment.get("SSH_AUTH_SOCK", "/")), *self._system.sockets]
        for path in filter(is_channel, paths):
            self.boundary.hide(path, pin=False)
        runtime = real(self._system.runtime or "/")
        if runtime.is_dir() and not real(self.user_home).is_relative_to(runtime):
            self.boundary.table.setdefault(runtime, "private")

    def _is_state(self, path: Path) -> bool:
        return any(path.is_relative_to(self._places.folder(host)) for host in HOSTS.values())

    def _path(self, written: str) -> Path:
        first, _, rest = written.removesuffix("/**").partition("/")
        roots = {"~": self.user_home, "{project}": self.project}
        return roots[first] / rest if first in roots else self.project / written.removesuffix("/**")


def _installation() -> list[Path]:
    """Everything that this process, or the next, would run as Gateseal."""
    holder = os.path.dirname(os.path.dirname(gateseal.__file__))
    folders = (sys.prefix, sys.base_prefix, *filter(None, sys.path), holder)
    paths = map(Path, (*folders, sys.executable, sys.argv[0]))
    return [path.absolute() for path in paths if os.path.exists(path)]
