"""The little that is read from a git repository on disk."""

import json
import os
import re
import stat
from fnmatch import fnmatchcase
from functools import lru_cache

from gateseal.stamps import Stamp, settled_stamp

_MOST_BYTES = 64 * 1024


def find_project(cwd: str, home: str) -> str | None:
    """The enclosing git work tree, else `cwd`; never `/`, the home folder or one of its parents."""
    cwd = os.path.normpath(cwd)
    homes = (os.path.normpath(home) + "/", os.path.realpath(home) + "/")
    for folder in (work_tree(cwd), cwd):
        if folder and not any(each.startswith(folder.rstrip("/") + "/") for each in homes):
            return folder
    return None


def work_tree(folder: str) -> str | None:
    while folder not in ("/", "//", ""):
        if os.path.lexists(folder + "/.git"):
            return folder
        folder = os.path.dirname(folder)
    return None


def git_file(folder: str, name: str, copies: tuple[tuple[str, str], ...] = ()) -> str:
    """The text of a file such as HEAD in the repository around `folder`, or nothing."""
    path = git_path(folder, name)
    return small_file(dict(copies).get(os.path.realpath(path), path) if copies else path)


def git_path(folder: str, name: str) -> str:
    tree = work_tree(folder)
    if tree is None:
        return ""
    git = folder_elsewhere(tree)
    if git and name != "HEAD":
        git = os.path.join(git, small_file(git + "/commondir").strip())
    return os.path.join(git or tree + "/.git", name)


def folder_elsewhere(tree: str) -> str | None:
    """Where `.git` points, if it is a file, as in a linked worktree or a submodule."""
    pointer = small_file(tree + "/.git")
    is_pointer = pointer.startswith("gitdir:")
    return os.path.join(tree, pointer.removeprefix("gitdir:").strip()) if is_pointer else None


def is_linked_worktree(tree: str, project: str) -> bool:
    """Whether the project's repository and this tree name each other. Either alone could lie."""
    if (entry := folder_elsewhere(tree)) is None:
        return False
    entry, own = os.path.realpath(entry), folder_elsewhere(project)
    shared = os.path.join(own, "../..") if own else project + "/.git"
    back = os.path.join(entry, small_file(entry + "/gitdir").strip())
    is_listed = os.path.dirname(entry) == os.path.realpath(shared + "/worktrees")
    return is_listed and os.path.realpath(back) == tree + "/.git"


def is_ignored(path: str, tree: str) -> bool:
    """By the tree's own lists. The last pattern that fits a name, or a folder above it, decides."""
    names = path.removeprefix(tree + "/").split("/")
    lists = [(0, _ignore_list(f"{tree}/.git/info/exclude"))]
    for depth, name in enumerate(names):
        folder = "/".join([tree, *names[:depth]])
        lists.append((depth, _ignore_list(folder + "/.gitignore")))
        verdict = name == ".git"
        for start, patterns in lists:
            below = "/".join(names[start : depth + 1])
            for glob, needle, is_anchored, ignores in patterns:
                subject = below if is_anchored else name
                if needle in subject and fnmatchcase(subject, glob):
                    verdict = ignores
        if verdict:
            return True
    return False


def _ignore_list(path: str) -> list[tuple[str, str, bool, bool]]:
    if settled := settled_stamp(path):
        return _ignore_patterns(path, settled)
    return _ignore_patterns.__wrapped__(path, ()) if os.access(path, os.F_OK) else []


@lru_cache(maxsize=64)
def _ignore_patterns(path: str, _: Stamp) -> list[tuple[str, str, bool, bool]]:
    """Each glob, its longest plain part, whether it is a whole path, and whether it ignores."""
    patterns = []
    for line in map(str.strip, small_file(path).splitlines()):
        glob = line.removeprefix("!").rstrip("/").removeprefix("**/").replace("/**/", "/*")
        if glob and not line.startswith("#"):
            needle = max(re.split(r"[*?]|\[.*\]", glob.lstrip("/")), key=len)
            patterns.append((glob.lstrip("/"), needle, "/" in glob, not line.startswith("!")))
    return patterns


def current_branch(folder: str) -> str | None:
    head = git_file(folder, "HEAD").strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None


def default_branch(folder: str) -> str:
    """The branch that `origin` names as its own, or nothing."""
    head = git_file(folder, "refs/remotes/origin/HEAD")
    return head.strip().removeprefix("ref: refs/remotes/origin/")


def small_file(path: str, most: int = _MOST_BYTES) -> str:
    """The start of a regular file, or nothing."""
    try:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
        with open(path, "rb") as file:
            start = file.read(most)
    except (OSError, ValueError):
        return ""
    return start.decode(json.detect_encoding(start[:4]), errors="replace")
