"""Folders beside the project's own that count as the project, and those that count as scratch."""

import json
import os
from functools import cached_property

from gateseal.effects import repository
from gateseal.effects.model import Surroundings
from gateseal.effects.relocations import relocations

ADDING_OPTIONS = ("--add-dir", "--include-directories")

# Each host's settings files, in the home folder and in a project, and the list that adds folders.
_ADDING_SETTINGS = (
    (".claude", ("settings.json", "settings.local.json"), "permissions", "additionalDirectories"),
    (".gemini", ("settings.json",), "context", "includeDirectories"),
)
_HOSTS_WORKTREES = ("/.codex/worktrees/", "/.cursor/worktrees/", "/.claude/worktrees/")
# What is put in these may be run or loaded without anybody asking for it.
_LIVE_FOLDERS = ("/.", "/bin/", "/Library/", "/Applications/")
_SYSTEM_FOLDERS = ("/etc/", "/usr/", "/bin/", "/sbin/", "/lib/", "/boot/", "/dev/", "/System/")


def is_within(path: str, folder: str | None) -> bool:
    return folder is not None and (path == folder or path.startswith(folder.rstrip("/") + "/"))


class Workplaces:
    """For one action. Every path here has had its links resolved."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._around = surroundings
        self.new_worktrees: list[str] = []

    def holding(self, path: str) -> str | None:
        """The worktree or added folder that a path outside the project lies in."""
        project = self._around.project
        if is_within(path, project) or path.startswith(_SYSTEM_FOLDERS):
            return None
        for folder in self.new_worktrees:
            if is_within(path, folder):
                return folder
        tree = repository.work_tree(path)
        if tree and project is None:
            # A session that starts in the home folder works on whichever repository it visits.
            return tree if is_within(tree, self._home) and self._is_ordinary(tree) else None
        if tree and project and repository.is_linked_worktree(tree, project):
            return tree
        return next((folder for folder in self._added if is_within(path, folder)), None)

    def add_worktree(self, path: str) -> None:
        """`git worktree add`. Git takes only a new or empty folder, and so hands over no file."""
        project = self._around.project
        if project is None or is_within(path, project) or not _is_vacant(path):
            return
        is_near = is_within(path, os.path.dirname(project)) or is_within(path, self._home)
        is_hosts = path.removeprefix(self._home).startswith(_HOSTS_WORKTREES)
        if is_hosts or self._is_temporary(path) or (is_near and self._is_ordinary(path)):
            self.new_worktrees.append(path)

    def is_scratch(self, path: str) -> bool:
        """In a temporary folder, and no part of the project, which may lie in one too."""
        project = self._around.project
        if is_within(path, project) or (project and is_within(project, path)):
            return False
        return self._is_temporary(path) and self.holding(path) is None

    def _is_temporary(self, path: str) -> bool:
        folders = map(os.path.realpath, self._around.temporary)
        return not is_within(path, self._home) and any(
            path.startswith(f"{each}/") for each in folders
        )

    def _is_ordinary(self, folder: str) -> bool:
        if is_within(self._home, folder) or f"{folder}/".startswith(_SYSTEM_FOLDERS):
            return False
        return not f"{folder}/".removeprefix(self._home).startswith(_LIVE_FOLDERS)

    @cached_property
    def _home(self) -> str:
        return os.path.realpath(self._around.home)

    @cached_property
    def _added(self) -> list[str]:
        around = self._around
        named, moved = list(around.added), dict(relocations(around))
        for folder, files, table, key in _ADDING_SETTINGS:
            users = moved.get(f"{around.home}/{folder}", f"{around.home}/{folder}")
            projects = [f"{around.project}/{folder}/{file}" for file in files if around.project]
            for path in (f"{users}/{files[0]}", *projects):
                named += _listed_in(path, table, key)
        start = around.project or around.home
        paths = (around.home + each[1:] if each.startswith("~/") else each for each in named)
        folders = (os.path.realpath(os.path.join(start, path)) for path in paths)
        # A project's settings may be a stranger's, so they cannot hand over the whole home.
        return list(filter(self._is_ordinary, folders))


def _listed_in(path: str, table: str, key: str) -> list[str]:
    try:
        listed = json.loads(repository.small_file(path) or "{}").get(table, {}).get(key)
    except (ValueError, AttributeError, RecursionError):
        return []
    names = listed if isinstance(listed, list) else []
    return [name for name in names if isinstance(name, str) and name.isprintable()]


def _is_vacant(path: str) -> bool:
    try:
        return not os.listdir(path)
    except OSError:
        return not os.path.lexists(path)
