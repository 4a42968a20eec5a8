"""Recorded calls, and a disk to judge them on. They are data: none is ever run.

A line has `tool`, `input`, `session`, `host`, `home`, `project`, `source`, `cwd`, `branch` and
`expect`. Rulings depend on the disk, so a benchmark starts again under bubblewrap in an empty root,
and makes stand-ins there for the folders that the calls name.
"""

import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
USUAL = REPOSITORY.parent / "shared" / "cases" / "traffic.jsonl.gz"
INSIDE = "--in-an-empty-root"
ENTERED = re.compile(r"""\bcd ["']?(/[\w./-]+)""")


def in_an_empty_root(measure: Callable[[Iterator[dict]], None]) -> None:
    """Give it the calls of the file that the command line names."""
    match sys.argv[1:]:
        case [flag, traffic] if flag == INSIDE:
            measure(_calls_in(traffic))
        case [traffic] if os.path.isfile(traffic):
            sys.exit(_start_again_inside(os.path.abspath(traffic)))
        case [] if USUAL.exists():
            sys.exit(_start_again_inside(str(USUAL)))
        case []:
            print(f"skipped {Path(sys.argv[0]).stem}, which needs a file of recorded calls")
        case _:
            sys.exit(f"Usage: {sys.argv[0]} TRAFFIC.jsonl.gz")


def _start_again_inside(traffic: str) -> int:
    needed = ("/usr", "/bin", "/lib", "/lib64", sys.base_prefix, sys.prefix, REPOSITORY, traffic)
    mounts = [word for path in needed for word in ("--ro-bind-try", path, path)]
    apart = ["--unshare-user", "--unshare-net", "--unshare-pid", "--die-with-parent"]
    script = [sys.executable, "-u", os.path.abspath(sys.argv[0]), INSIDE, traffic]
    # On a real disk, where a sync costs something.
    with tempfile.TemporaryDirectory(prefix="gateseal-bench-", dir="/var/tmp") as root:
        view = ["--bind", root, "/", "--dev", "/dev", "--proc", "/proc", *mounts]
        return subprocess.call(["bwrap", *apart, *view, *script])


def _calls_in(traffic: str) -> Iterator[dict]:
    with gzip.open(traffic, "rt") as lines:
        for case in map(json.loads, lines):
            _make_stand_ins(case)
            yield case


def _link_work_tree(tree: Path, entry: Path) -> None:
    notes = {"gitdir": tree / ".git", "commondir": "../..", "HEAD": f"ref: refs/heads/{tree.name}"}
    for folder in (tree, entry):
        folder.mkdir(parents=True, exist_ok=True)
    (tree / ".git").write_text(f"gitdir: {entry}\n")
    for name, text in notes.items():
        (entry / name).write_text(f"{text}\n")


def _make_stand_ins(case: dict) -> None:
    git, given = Path(case["project"], ".git"), case["input"]
    folders = [case["cwd"], os.path.dirname(str(given.get("file_path")))]
    for folder in filter(os.path.isabs, folders + ENTERED.findall(str(given.get("command")))):
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
    # A linked work tree counts as part of its project, so it has to be there once it is made.
    named = rf"{re.escape(case['project'])}[._]+worktrees/[\w.-]+"
    for tree in map(Path, re.findall(named, f"{case['cwd']} {json.dumps(given)}")):
        if "worktree add" not in str(given.get("command")):
            _link_work_tree(tree, git / "worktrees" / tree.name)
    if case["project"] != case["home"]:
        git.mkdir(parents=True, exist_ok=True)
        (git / "HEAD").write_text(f"ref: refs/heads/{case.get('branch') or 'main'}\n")
        origin = f"https://github.com/{case['source']}.git"
        (git / "config").write_text(f'[remote "origin"]\n\turl = {origin}\n')
