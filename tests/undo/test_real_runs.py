"""Whole runs: a cycle, and the real Claude Code with and without the sandbox."""

import json
import re

import pytest

from support.hosts import CLOSED, RealHost
from support.undo import GIT, git_state, shell, tree, with_work_in_progress

DAMAGE = [
    "rm app.db",
    "echo gone > draft.md",
    "git stash drop",
    "git branch -D idea",
    "git reset --hard",
    "./tidy.sh",
]


def test_a_cycle_with_no_hook_is_counted_and_undone(cli, project, user_home, gate_home):
    engine = user_home / "claude"
    engine.write_text("#!/bin/sh\nrm draft.md; echo new > made\n")
    engine.chmod(0o755)
    (project / "draft.md").write_text("only copy")
    earlier = tree(project)
    said = cli("run", "--", engine, "-p", "Go.", "--permission-mode", "acceptEdits").stderr
    assert "changed  2 paths (1 added, 1 deleted)" in said
    [cycle] = re.findall(r"gateseal changes --cycle (\d+) --diff", said)
    assert f"gateseal undo --cycle {cycle}" in said
    cli("undo", "--cycle", cycle, "--yes")
    assert tree(project) == earlier


@pytest.mark.slow
@pytest.mark.parametrize("isolated", [False, True], ids=["hooks", "isolated"])
def test_claude_codes_damage_is_undone_and_the_users_file_stays(user_home, project, isolated):
    host = RealHost("claude", user_home)
    with_work_in_progress(project)
    # The sandbox hides this, and has git overlook it meanwhile.
    shell(f"echo secret > test.key; git add test.key; {GIT} commit -qm key test.key", project)
    files, state = tree(project, [".git"]), git_state(project)
    wrapper = ["gateseal", "run", "--policy", "unattended", *["--isolate"] * isolated, "--"]
    # A hook of the user's own stands in for their editor. It runs while no call does.
    (user_home / ".claude" / "settings.json").write_text(
        json.dumps(
            {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo mine > mine"}]}]}}
        )
    )
    run = host.run([*map(host.shell, DAMAGE)], flags=CLOSED["claude"], wrapper=wrapper)
    assert run.returncode == 0, run.stderr
    assert "gateseal undo --cycle" in run.stderr
    assert shell("git stash list; git branch --list idea; ls assets", project) == "", run.told

    changes = json.loads(host.gateseal("changes", "--json").stdout)
    names = {each["path"].removeprefix(f"{project}/") for each in changes}
    assert {name for name in names if not name.startswith(".git/")} == {
        *("app.db", "draft.md", "src/a.py", "assets/empty", "assets/link", "assets/logo.svg")
    }
    assert names.isdisjoint({".git/config", ".git/commondir", ".git/hooks"})
    host.gateseal("undo", "--session", changes[0]["session"], "--yes")
    restored = tree(project, [".git"])
    assert restored.pop("mine")[1] == b"mine\n"
    assert (restored, git_state(project)) == (files, state)
    host.gateseal("verify")
