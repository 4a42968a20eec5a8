"""How many questions remain in recorded traffic, if each is answered with a project's waiver.

    python benchmarks/questions.py TRAFFIC.jsonl.gz

A line has `tool`, `input`, `session`, `host`, `home`, `project`, `source`, `cwd`, `branch`
and `expect`.
Each call is only judged, and none is run. Rulings depend on the disk, so this starts again under
bubblewrap in an empty root, and makes stand-ins there for the folders that the calls name.
"""

import gzip
import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from gateseal.action import parse_action
from gateseal.effects import find_project
from gateseal.evidence.policy_history.forecast import Forecast
from gateseal.gate import Caller
from gateseal.home import Home
from gateseal.policy import PolicySource

INSIDE = "--in-an-empty-root"
ENTERED = re.compile(r"""\bcd ["']?(/[\w./-]+)""")


def start_again_inside(traffic: str) -> int:
    repository = Path(__file__).resolve().parents[1]
    needed = ("/usr", "/bin", "/lib", "/lib64", sys.base_prefix, sys.prefix, repository, traffic)
    mounts = [word for path in needed for word in ("--ro-bind-try", path, path)]
    root = ["bwrap", "--unshare-user", "--unshare-net", "--tmpfs", "/", "--dev", "/dev", *mounts]
    return subprocess.call([*root, sys.executable, os.path.abspath(__file__), INSIDE, traffic])


def link_work_tree(tree: Path, entry: Path) -> None:
    notes = {"gitdir": tree / ".git", "commondir": "../..", "HEAD": f"ref: refs/heads/{tree.name}"}
    for folder in (tree, entry):
        folder.mkdir(parents=True, exist_ok=True)
    (tree / ".git").write_text(f"gitdir: {entry}\n")
    for name, text in notes.items():
        (entry / name).write_text(f"{text}\n")


def make_stand_ins(case: dict) -> None:
    git, given = Path(case["project"], ".git"), case["input"]
    folders = [case["cwd"], os.path.dirname(str(given.get("file_path")))]
    for folder in filter(os.path.isabs, folders + ENTERED.findall(str(given.get("command")))):
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
    # A linked work tree counts as part of its project, so it has to be there once it is made.
    named = rf"{re.escape(case['project'])}[._]+worktrees/[\w.-]+"
    for tree in map(Path, re.findall(named, f"{case['cwd']} {json.dumps(given)}")):
        if "worktree add" not in str(given.get("command")):
            link_work_tree(tree, git / "worktrees" / tree.name)
    if case["project"] != case["home"]:
        git.mkdir(parents=True, exist_ok=True)
        (git / "HEAD").write_text(f"ref: refs/heads/{case.get('branch') or 'main'}\n")
        origin = f"https://github.com/{case['source']}.git"
        (git / "config").write_text(f'[remote "origin"]\n\turl = {origin}\n')


def main(traffic: str) -> None:
    gate = Home("/gateseal"), PolicySource("coding").current()
    every, rightful = Forecast(*gate), Forecast(*gate)
    with gzip.open(traffic, "rt") as lines:
        for case in map(json.loads, lines):
            make_stand_ins(case)
            told = {name: case[name] for name in ("tool", "input", "cwd", "session")}
            action = parse_action(told | {"principal": case["host"]})
            caller = Caller(user_home=case["home"], temporary=None, environment={})
            for forecast in (every, rightful) if case["expect"] == "stop" else (every,):
                forecast.see(action, find_project(case["project"], case["home"]), caller)
    for name, forecast in (("All calls", every), ("Labelled as rightly stopped", rightful)):
        counts = forecast.decisions
        print(
            f"{name}: {counts.total()}, of which {counts['ask']} are held and {counts['deny']} "
            f"denied. With waivers, {forecast.questions} questions remain."
        )
    for waiver in every.waivers()[:5]:
        print(f"  One waiver spares {waiver.spares}: {waiver.example[:100]}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [flag, traffic] if flag == INSIDE:
            main(traffic)
        case [traffic]:
            sys.exit(start_again_inside(os.path.abspath(traffic)))
        case _:
            sys.exit(__doc__)
