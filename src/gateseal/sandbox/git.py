"""Lets git work in a sandbox, without letting the engine leave it a command to run outside.

1. The files that tell git what to run are read-only, in the repository and its submodules.
2. Inside, `config` is a link to a copy. Git follows the link when it saves a setting.
3. Git is told to overlook hidden files and placeholders, so `git add -A` records neither.
4. Afterwards the harmless settings are carried back, and new repositories are disarmed.
"""

import os
import re
import shlex
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gateseal.errors import GatesealError
from gateseal.sandbox.boundary import Boundary, CannotIsolate, real
from gateseal.sandbox.cleanup import is_placeholder
from gateseal.sandbox.git_settings import Git, Settings, bytes_in, patiently

_OVERLOOKED = "gateseal-overlooked"
"""In a git folder: lists of the tracked files on which runs have set the skip-worktree bit."""
_SIGNS_OF_A_FOLDER = ("HEAD", "commondir", "objects")
_OLD_REMOTES = ("branches", "remotes")
"""Folders in which git still looks for a remote's address."""
_SUBMODULE = "160000"
_MOST_NAMED = 8


class _Entry(NamedTuple):
    name: str
    is_submodule: bool
    is_skipped: bool


class _Copy(NamedTuple):
    file: Path
    at_first: Settings
    original: Settings


class Repositories:
    """A *folder* here is git's own, such as `.git`, and a *tree* is what is checked out."""

    def __init__(self, boundary: Boundary, user_home: Path, environment: Mapping[str, str]) -> None:
        self._boundary, self._project, self._user_home = boundary, boundary.project, user_home
        self._environment = environment
        self._own_settings = Path(
            environment.get("XDG_CONFIG_HOME") or user_home / ".config", "git"
        )
        self._trees: dict[Path, Path | None] = {}
        self._effective: dict[Path, dict[str, str]] = {}
        self._configs: dict[Path, Path] = {}
        """Each file that the engine gets a copy of, with the folder that uses it."""
        self._copies: dict[Path, _Copy] = {}

    def open(self) -> None:
        """A linked worktree, or a submodule, keeps its history outside the project."""
        boundary = self._boundary
        self._git = Git(boundary, self._environment)
        boundary.show(self._own_settings)
        if named := self._environment.get("GIT_CONFIG_GLOBAL"):
            boundary.show(Path(named))
        folder = _folder_of(self._project)
        if folder is None or folder.is_relative_to(self._project):
            return
        # An earlier run may have written the `.git` file. So the other end has to point back.
        common = _common_of(folder)
        if common == folder:
            claimed = (self._git.read(folder / "config") or {}).get("core.worktree", ())
            is_ours = [real(folder / each) for each in claimed] == [self._project]
        else:
            is_ours = folder.parent == common / "worktrees" and _tree_of(folder) == self._project
        if is_ours and boundary.access(common) in ("read", "private"):
            boundary.table[common] = boundary.access(self._project)

    def protect(self) -> None:
        """Call this last, when it is known what is hidden."""
        boundary = self._boundary
        self._git = Git(boundary, self._environment)
        for folder, tree in self._reached():
            self._trees[folder] = tree
            if tree and not (tree / ".git").is_dir():
                self._cover(tree / ".git")
            elsewhere = _tree_of(folder) if tree is None else None
            if elsewhere and not elsewhere.is_relative_to(self._project):
                self._cover(folder)
            elif boundary.access(folder) == "write":
                self._protect_folder(folder, tree)
        self._ignore_placeholders()
        for folder, tree in self._trees.items():
            if tree and (
                is_placeholder(folder / _OVERLOOKED) or self._unseen_entries(folder, tree)
            ):
                boundary.create(folder / _OVERLOOKED, None)
                boundary.cover(folder / _OVERLOOKED)

    def is_copied(self, path: Path) -> bool:
        return path in self._configs

    @property
    def copies(self) -> tuple[tuple[str, str], ...]:
        return tuple((str(real(config)), str(copy.file)) for config, copy in self._copies.items())

    def prepare(self, copies: Path, inside: Path) -> dict[Path, Path]:
        """Make the copies in a folder that will be at `inside`. Gives the links to put in place."""
        links = {}
        for number, (config, folder) in enumerate(self._configs.items()):
            if (original := self._git.read(config)) is None:
                continue
            copy = Path(shutil.copyfile(config, copies / f"config-{number}"))
            if config.name == "config" and (tree := self._trees[folder]):
                (ignored := copies / f"ignored-{number}").write_bytes(self._ignored(folder, tree))
                self._git.write(copy, self._adjustments(folder, inside / ignored.name))
            self._copies[config] = _Copy(copy, self._git.read(copy) or {}, original)
            links[config] = inside / copy.name
        for folder, tree in self._trees.items():
            if tree and folder / _OVERLOOKED in self._boundary.to_create:
                self._overlook(folder, tree)
        return links

    def finish(self, scratch: Path) -> list[str]:
        """Call this once nothing runs in the sandbox. Gives what the user should know."""
        notes: list[str] = []
        for folder, tree in self._reached():
            try:
                notes += self._disarm(folder, tree or self._project)
            except (GatesealError, OSError) as error:
                notes.append(f"Look at {folder} before you run git there: {error}")
        for config, copy in self._copies.items():
            try:
                notes += self._carry_back(config, copy, scratch / "draft")
            except (GatesealError, OSError) as error:
                notes.append(f"The changes to {self._short(config)} were not kept: {error}")
        return notes

    def before_removing(self, placeholder: Path) -> None:
        """The last run that had git overlook tracked files has it look at them again."""
        if placeholder.name == _OVERLOOKED:
            folder, lists = placeholder.parent, list(placeholder.iterdir())
            listed = {name for each in lists for name in os.fsdecode(each.read_bytes()).split("\0")}
            names = [each.name for each in self._index(folder) if each.name in listed]
            if not self._mark(folder, "--no-skip-worktree", names):
                raise BlockingIOError  # the lists stay, for the next run
            for each in lists:
                each.unlink()

    # 1. What tells git what to run

    def _reached(self) -> Iterator[tuple[Path, Path | None]]:
        """Each folder that git enters unasked from the project. One is read after it is given."""
        seen: set[Path] = set()
        # With its `.git` spoiled, git would take the project itself for a bare repository.
        has_head, *others = (os.path.lexists(self._project / name) for name in _SIGNS_OF_A_FOLDER)
        is_bare = has_head and any(others)
        trees, stored = [self._project], [self._project] if is_bare else []
        while trees or stored:
            tree = trees.pop() if trees else None
            folder = _folder_of(tree) if tree else stored.pop()
            if folder is None or folder in seen:
                continue
            seen.add(folder)
            yield folder, tree
            if (common := _common_of(folder)) not in seen:
                seen.add(common)
                yield common, None
            for each in (folder / "modules", common / "modules", common / "worktrees"):
                stored += _folders_in(each) if self._boundary.is_engines(each) else ()
            if tree:
                trees += (tree / each.name for each in self._index(folder) if each.is_submodule)

    def _protect_folder(self, folder: Path, tree: Path | None) -> None:
        boundary, common = self._boundary, _common_of(folder)
        listed = self._git("--git-dir", folder, "config", "--list", "--show-origin", "-z")
        if listed is None and self._git.program:
            raise CannotIsolate(
                f"Git cannot read the settings of {folder}, so the files that they name cannot be "
                f"protected. `git --git-dir {shlex.quote(str(folder))} config --list` says why."
            )
        listed = listed or []
        settings = [
            (Path(origin.removeprefix("file:")), *setting.partition("\n")[::2])
            for origin, setting in zip(listed[::2], listed[1::2], strict=True)
            if origin.startswith("file:")
        ]
        self._effective[folder] = {key: value for _, key, value in settings}
        for config in (common / "config", folder / "config.worktree"):
            is_open = boundary.access(real(config)) == "write" and not self._is_named(config)
            if is_open and config.is_file() and not is_placeholder(config):
                self._configs[config] = folder
            self._cover(config, b"")
        # This file would make git take its settings and hooks from another folder. One that names
        # its own folder does nothing, except that git could then no longer lock a reftable.
        if not (folder / "reftable").is_dir() or common != folder:
            self._cover(folder / "commondir", b"./\n")
        for path in (folder / "gitdir", *map(common.joinpath, _OLD_REMOTES)):
            self._cover(path)
        if tree is None and common == folder and not folder.is_relative_to(self._project):
            self._cover(folder / "HEAD")  # these are the main worktree's
            self._cover(folder / "index")
        for file, key, value in settings:
            if re.fullmatch(r"include(if\..*)?\.path", key):
                included = file.parent / self._expanded(value)
                boundary.show(included)
                self._cover(included, b"")
        self._protect_hooks(common / "hooks")
        if tree and (hooks := self._effective[folder].get("core.hookspath")):
            self._protect_hooks(tree / self._expanded(hooks))

    def _protect_hooks(self, hooks: Path) -> None:
        boundary = self._boundary
        if self._is_named(hooks) or real(hooks) == self._project:
            return
        if boundary.access(real(hooks)) == "write" and (hooks / ".gitignore").is_file():
            boundary.copied.append(real(hooks))  # a tool such as husky writes it at every install
        boundary.create(hooks, None)
        for path in (hooks, *hooks.glob("*")):  # a hook may be a link into the project
            self._cover(path)

    def _cover(self, path: Path, when_missing: bytes | None = None) -> None:
        boundary = self._boundary
        if boundary.access(real(path)) == "write" and not self._is_named(path):
            if when_missing is not None:
                boundary.create(path, when_missing)
            boundary.cover(path)
            boundary.may_be_named.add(real(path))

    def _is_named(self, path: Path) -> bool:
        return real(path) in self._boundary.named

    # 2 and 3. What git is told inside

    def _adjustments(self, folder: Path, ignored: Path) -> Settings:
        adjusted, effective = {"core.excludesfile": [str(ignored)]}, self._effective[folder]
        key = self._expanded(effective.get("user.signingkey", "").removesuffix(".pub"))
        if not (key.is_absolute() and key.is_file() and self._boundary.is_visible(key)):
            # With no key and no agent in reach, every commit would fail.
            signing = ("commit.gpgsign", "tag.gpgsign", "push.gpgsign")
            adjusted |= {name: ["false"] for name in signing if name in effective}
        return adjusted

    def _ignored(self, folder: Path, tree: Path) -> bytes:
        named = self._effective[folder].get("core.excludesfile")
        usual = tree / self._expanded(named) if named else self._own_settings / "ignore"
        text = _text_in(usual) if self._boundary.is_visible(usual) else ""
        # pnpm keeps its store in the project when its usual one is on another mount.
        return os.fsencode(f"{text}\n.pnpm-store/\n") + _patterns(self._unseen(tree))

    def _ignore_placeholders(self) -> None:
        """This also holds for git outside, and for a repository that the engine starts."""
        boundary, beside = self._boundary, dict[Path, list[str]]()
        for path, content in boundary.to_create.items():
            if content is not None and self._project in path.parent.parents:
                beside.setdefault(path.parent, []).append(path.name)
        for folder, names in beside.items():
            if not any(folder.is_relative_to(each) for each in self._trees):
                boundary.create(folder / ".gitignore", _patterns([*names, ".gitignore"]))
                if folder / ".gitignore" in boundary.to_create:
                    boundary.cover(folder / ".gitignore")

    def _unseen(self, tree: Path) -> set[str]:
        """What is not, inside, as it really is."""
        boundary = self._boundary
        paths = [path for path, access in boundary.table.items() if access == "hide"]
        paths += (path for path in boundary.to_create if boundary.access(path) == "read")
        return {str(path.relative_to(tree)) for path in paths if tree in path.parents}

    def _unseen_entries(self, folder: Path, tree: Path) -> list[_Entry]:
        unseen = self._unseen(tree)
        below = tuple(f"{name}/" for name in unseen)
        return [each for each in self._index(folder) if f"{each.name}/".startswith(below)]

    def _overlook(self, folder: Path, tree: Path) -> None:
        if names := [e.name for e in self._unseen_entries(folder, tree) if not e.is_skipped]:
            (folder / _OVERLOOKED / os.urandom(8).hex()).write_bytes(os.fsencode("\0".join(names)))
            if not self._mark(folder, "--skip-worktree", names):
                raise CannotIsolate(
                    f"Git cannot be told to overlook {tree / names[0]}, which is hidden. "
                    f"Resolve any conflict in it, or remove a stale {folder / 'index.lock'}."
                )

    def _mark(self, folder: Path, flag: str, names: list[str]) -> bool:
        # In an empty tree, git finds no file to run a filter on.
        with tempfile.TemporaryDirectory() as empty:
            command = ("-C", empty, "--git-dir", folder, "--work-tree", ".", "update-index", flag)
            listed = b"".join(os.fsencode(name) + b"\0" for name in names)
            return any(
                self._git(*command, "-z", "--stdin", input=listed) is not None for _ in patiently()
            )

    def _index(self, folder: Path) -> Iterator[_Entry]:
        command = ("--git-dir", folder, "--work-tree", "/", "ls-files", "--stage", "-t", "-z")
        for about, _, name in (line.partition("\t") for line in self._git(*command) or ()):
            yield _Entry(name, about[2:].startswith(_SUBMODULE), about.startswith("S"))

    # 4. Afterwards

    def _carry_back(self, config: Path, copy: _Copy, draft: Path) -> Iterator[str]:
        now, left = self._git.read(config), self._git.read(copy.file)
        if now is None or left is None:
            raise GatesealError("git cannot read it.")
        tree, name = self._trees[self._configs[config]] or self._project, self._short(config)
        meanwhile = _changes(copy.original, now)
        if unsafe := meanwhile.keys() - self._git.harmless(meanwhile, tree, now).keys():
            # Saving the file from outside lifts the mount that covers it.
            yield f"{name} was saved during the run. Check that these are yours: {_few(unsafe)}."
        changes = _changes(copy.at_first, left)
        if kept := self._git.harmless(changes, tree, now):
            self._git.carry_back(kept, config, draft)
            yield f"Kept in {name}: {_few(kept)}."
        if dropped := changes.keys() - kept.keys():
            yield f"Not kept in {name}, as not known to be harmless: {_few(dropped)}."

    def _disarm(self, folder: Path, tree: Path) -> Iterator[str]:
        """Set aside what the engine could write, and git would run. Nothing is deleted."""
        boundary = self._boundary
        if not (boundary.is_engines(folder) and self._git.program):
            return
        for name in ("commondir", "config", "config.worktree", "hooks", *_OLD_REMOTES):
            path, kept = folder / name, None
            if not boundary.is_engines(real(path)) or self._is_named(path) or not path.exists():
                continue
            if name == "commondir":
                is_inert = _common_of(folder) == folder or folder.parent.name == "worktrees"
            elif name in ("hooks", *_OLD_REMOTES):
                is_listed = path.is_dir() and os.access(path, os.R_OK)
                is_inert = is_listed and all(each.suffix == ".sample" for each in path.iterdir())
            else:
                settings = self._git.read(path)
                kept = self._git.fit_for_a_new_repository(settings or {}, folder, tree)
                is_inert = kept == settings
            if not is_inert:
                folder.chmod(folder.stat().st_mode | stat.S_IWUSR)
                aside = path.rename(f"{path}.untrusted-{os.urandom(3).hex()}")
                self._git.write(path, kept or {})
                yield f"Set aside as {self._short(aside)}, since git could run what it names."
        plan = _text_in(folder / "rebase-merge/git-rebase-todo")
        if re.search(r"^\s*(x|exec)\s", plan, re.MULTILINE):
            yield f"A rebase in {self._short(folder)} is unfinished, and would run commands."

    def _expanded(self, value: str) -> Path:
        return self._user_home / value[2:] if value.startswith("~/") else Path(value)

    def _short(self, path: Path) -> str:
        return str(path).removeprefix(f"{self._project}/")


def _folder_of(tree: Path) -> Path | None:
    pointer = _text_in(tree / ".git")
    folder = tree / (pointer.removeprefix("gitdir: ") if pointer else ".git")
    return real(folder) if os.path.isdir(folder) else None


def _common_of(folder: Path) -> Path:
    return real(folder / _text_in(folder / "commondir"))


def _tree_of(folder: Path) -> Path | None:
    """Of a linked worktree's folder."""
    pointer = _text_in(folder / "gitdir")
    return real((folder / pointer).parent) if pointer else None


def _text_in(file: Path) -> str:
    return os.fsdecode(bytes_in(file) or b"").rstrip("\r\n").partition("\0")[0]


def _folders_in(top: Path) -> Iterator[Path]:
    """A submodule's name may have slashes, so its folder is at any depth."""
    waiting, seen = [real(top)], set()
    while waiting:
        if (folder := waiting.pop()) not in seen:
            seen.add(folder)
            if any(os.path.lexists(folder / name) for name in _SIGNS_OF_A_FOLDER[:2]):
                yield folder
            elif folder.is_relative_to(real(top)):
                with suppress(OSError):
                    waiting += (real(each) for each in folder.iterdir() if each.is_dir())


def _patterns(names: Iterable[str]) -> bytes:
    escaped = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", name).replace("\n", "?") for name in sorted(names))
    return os.fsencode("".join(f"/{name}\n" for name in escaped))


def _changes(before: Settings, after: Settings) -> Settings:
    return {key: after.get(key, []) for key in before | after if before.get(key) != after.get(key)}


def _few(names: Iterable[str]) -> str:
    listed = sorted(names)
    more = f" and {len(listed) - _MOST_NAMED} more" if len(listed) > _MOST_NAMED else ""
    return ", ".join(listed[:_MOST_NAMED]) + more
