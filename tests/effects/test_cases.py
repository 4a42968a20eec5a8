import gzip
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from gateseal.effects.budget import Budget
from gateseal.effects.shell.dialect import Dialect
from gateseal.effects.shell.parser import parse
from gateseal.effects.values import Unknowable
from support import DATA, shared
from support.effects import effects, judge, surroundings_of


@contextmanager
def bare_machine(*kept):
    """The labels assume that the home and the temporary folders are empty, as few really are."""
    around = surroundings_of("/home/dev")
    hidden = tuple(f"{folder}/" for folder in (around.home, *around.temporary))
    # The checkout, or Python, may lie in one of them.
    needed = tuple(f"{folder}/" for folder in (DATA.parents[1], sys.prefix, sys.base_prefix, *kept))

    def blind(look, below=""):
        def looking(path, *arguments, **options):
            if f"{path}{below}".startswith(hidden) and not f"{path}/".startswith(needed):
                raise FileNotFoundError(path)
            return look(path, *arguments, **options)

        return looking

    with pytest.MonkeyPatch.context() as patch:
        for name in ("stat", "lstat", "readlink"):
            patch.setattr(os, name, blind(getattr(os, name)))
        patch.setattr(os, "scandir", blind(os.scandir, below="/"))
        yield


@pytest.mark.parametrize(
    "file", sorted((DATA / "cases").glob("*.jsonl")), ids=lambda file: file.stem
)
def test_the_coding_preset_gives_each_case_its_label(file):
    wrong = []
    for case in map(json.loads, file.read_text().splitlines()):
        with bare_machine():
            decision = judge(case["input"], tool=case["tool"]).decision
        if decision not in (("ask", "deny") if case["expect"] == "stop" else (case["expect"],)):
            wrong.append((case["id"], case["input"], case["expect"], decision))
    assert wrong == []


@pytest.mark.parametrize(
    "file", sorted((DATA / "cases/in-a-repository").glob("*.jsonl")), ids=lambda file: file.stem
)
def test_each_case_that_needs_a_repository_gets_its_label(file, tmp_path):
    repository = {
        ".git/HEAD": "ref: refs/heads/feature\n",
        ".git/config": '[remote "origin"]\n\turl = https://github.com/acme/shop.git\n',
    }
    wrong = []
    for number, line in enumerate(file.read_text().splitlines()):
        home = tmp_path / str(number) / "dev"
        case = json.loads(line.replace("/home/dev", str(home)))
        for name, text in (repository | case.get("files", {})).items():
            path = Path(os.path.normpath(home / "project" / name))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        with bare_machine(tmp_path):
            decision = judge(case["input"], home, tool=case["tool"]).decision
        if (decision == "allow") != (case["expect"] == "allow"):
            wrong.append((case["id"], case["input"], case["expect"], decision))
    assert wrong == []


def test_commands_that_people_posted_are_judged_and_nearly_all_parse():
    lines = gzip.decompress(shared("cases/nl2bash.txt.gz").read_bytes()).decode().split("\n")[:-1]
    parsed, unparsed = 0, []
    for line in lines:
        assert effects(line)[0].kind == "call"
        try:
            parse(line, Budget(), Dialect(zsh=False, is_certain=True))
            parsed += 1
        except Unknowable:
            unparsed.append(line)
    # With -n, bash reads a command and runs nothing.
    missed = [
        line
        for line in unparsed
        if subprocess.run(["bash", "-n"], input=line.encode(), capture_output=True).returncode == 0
    ]
    assert len(lines) == 12_607
    assert len(missed) <= 0.001 * parsed, missed
