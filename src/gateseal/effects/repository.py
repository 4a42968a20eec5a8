"""The little that is read from a git repository on disk."""

import json
import os
import stat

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
    tree = work_tree(folder)
    if tree is None:
        return ""
    git = tree + "/.git"
    if (pointer := small_file(git)).startswith("gitdir:"):
        git = os.path.join(tree, pointer.removeprefix("gitdir:").strip())
        if name != "HEAD":
            git = os.path.join(git, small_file(git + "/commondir").strip())
    path = os.path.join(git, name)
    return small_file(dict(copies).get(os.path.realpath(path), path) if copies else path)


def current_branch(folder: str) -> str | None:
    head = git_file(folder, "HEAD").strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None


def small_file(path: str) -> str:
    """The start of a regular file, or nothing."""
    try:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
        with open(path, "rb") as file:
            start = file.read(_MOST_BYTES)
    except (OSError, ValueError):
        return ""
    return start.decode(json.detect_encoding(start[:4]), errors="replace")
