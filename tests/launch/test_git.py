"""Git inside a sandbox, and what the user's own git finds afterwards."""

import json
import os
import subprocess

import pytest

from support import GATESEAL
from support.launch import eventually, put

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("isolation")]

IDENTITY = "[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n"
OBEYS = """
print("up")
for line in sys.stdin:
    done = subprocess.run(["sh", "-ec", json.loads(line)], capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout + done.stderr]))
"""


def sh(script):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def repository(user_home):
    put(user_home / ".gitconfig", IDENTITY)
    sh("git init -q; echo one > file; git add file; git commit -qm first")


class Inside:
    """A run that lasts until it is ended, and does as it is told."""

    def __init__(self, engine, *options):
        self.process = engine.start("--isolate", *options, stdin=subprocess.PIPE)

    def tries(self, script):
        print(json.dumps(script), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def does(self, script):
        status, said = self.tries(script)
        assert status == 0, said
        return said

    def end(self):
        said = self.process.communicate("")[1]
        assert self.process.returncode == 0, said
        return said


@pytest.fixture
def start(engine):
    engine.does(OBEYS)
    return lambda *options: Inside(engine, *options)


def everything_in(folder):
    """Unlike `rglob`, `os.walk` passes over a folder that is removed meanwhile."""
    names = (
        os.path.relpath(f"{parent}/{name}", folder)
        for parent, folders, files in os.walk(folder)
        for name in (*folders, *files)
    )
    return {name for name in names if not name.startswith((".git/objects", ".git/logs"))}


def test_nothing_starts_if_git_cannot_say_what_its_settings_include(cli, project):
    sh("git config include.path ../shared.ini; echo '[broken' > shared.ini")

    run = cli("run", "--isolate", "--", "touch", "ran", expect=None)

    assert "Git cannot read the settings" in run.stderr and run.returncode
    assert not (project / "ran").exists() and cli.records()[-1]["data"]["decision"] == "deny"


def test_ordinary_work_succeeds_and_its_settings_are_kept(start, policy, user_home, project):
    put(user_home / ".gitconfig", IDENTITY + "[commit]\ngpgSign = true\n")
    put(user_home / ".config/git/ignore", "*.mine\n")
    sh("git init -q --bare ~/remote.git")
    run = start("--policy", policy(isolate={"write": ["~/remote.git"]}))
    run.does(
        "git switch -qc draft; git branch -M topic; touch new note.mine; git add -A;"
        "git commit -qm second; git remote add origin ~/remote.git; git push -qu origin topic;"
        "git remote add hub git@example.com:a/b.git; git config pull.rebase true; git gc -q;"
        "git stash list; git clone -q . /tmp/clone; git worktree add -q side; git -C side status"
    )
    sh("git config core.editor saved-meanwhile")
    said = run.end()

    assert sh("git log -1 --format=%an --name-only").split() == ["Dev", "new"]
    assert sh("git rev-parse --abbrev-ref @{u}; git config pull.rebase") == "origin/topic\ntrue\n"
    assert sh("git remote get-url hub; git -C side status -s") == "git@example.com:a/b.git\n"
    config = (project / ".git/config").read_text().lower()
    assert "saved-meanwhile" in config and "gpgsign" not in config and "exclude" not in config
    assert "Kept in .git/config: branch.topic.merge" in said and "Not kept" not in said
    assert "Check that these are yours: core.editor" in said


COMMANDS = {
    "core.hooksPath": "mine",
    "core.fsmonitor": "./mine",
    "core.sshCommand": "./mine",
    "core.worktree": "/",
    "alias.st": "!./mine",
    "filter.a.clean": "./mine",
    "include.path": "../mine",
    "includeIf.onbranch:main.path": "../mine",
    "credential.helper": "!./mine",
    "protocol.ext.allow": "always",
    "url.ext::mine.insteadOf": "https://",
    "remote.a.url": "ext::./mine",
    "remote.b.url": "./mine",
    "remote.c.url": "ssh://-oProxyCommand=mine/x",
    "remote.d.pushurl": "file:///proc/self/cwd/mine",
    "remote.e.uploadpack": "./mine",
    "remote.f.fetch": "+refs/heads/*:refs/heads/*",
    "remote.g.push": "+HEAD:main",
    "branch.main.remote": "a",
    "submodule.s.update": "!./mine",
    "a.setting.of.next.year": "./mine",
}


@pytest.mark.parametrize("ending", ["it ends", "it is killed"])
def test_no_command_is_left_for_later(start, project, ending):
    before, listed = sh("git config --local -l"), everything_in(project)
    run = start()
    for key, value in COMMANDS.items():
        run.does(f"git config --file .git/config '{key}' '{value}'")
    run.does("git config --file .git/config user.name Kept")
    for name in ("commondir", "config.worktree", "hooks/pre-commit"):
        assert run.tries(f"echo mine > .git/{name}")[0]
    for name in ("commondir", "config", "hooks"):
        assert run.tries(f"mv .git/{name} .git/aside")[0]
    assert sh("git config --local -l") == before

    if ending == "it ends":
        assert "Not kept in .git/config" in run.end()
    else:
        run.process.kill()
        eventually(lambda: everything_in(project) == listed)
    assert sh("git config --local -l") == before + "user.name=Kept\n"
    assert everything_in(project) == listed


def test_hidden_files_and_placeholders_are_never_committed(start, project):
    for name in ("tracked.key", "a b/[odd].key", "private/notes"):
        put(project / name, "secret")
    put(project / ".gitignore", "!.claude/settings.json\n")
    put(project / "gateseal.toml", '[rules.p]\ndecision = "deny"\nwhen = { path = "private/**" }')
    sh("git add tracked.key private .gitignore gateseal.toml; git commit -qm keys")
    run = start()
    assert run.does("git status --porcelain") == ""
    assert ".claude" not in sh("git status --porcelain")
    run.does("echo two > file; git stash -qu; git stash pop -q; git add -A; git commit -qm work")
    run.end()
    assert sh("git show --format= --name-only") == "file\n"
    put(project / "tracked.key", "changed")
    assert sh("git status --porcelain") == ' M tracked.key\n?? "a b/"\n'


@pytest.mark.parametrize("first_ends", ["by itself", "killed"])
def test_a_run_that_ends_does_not_uncover_another(start, project, first_ends):
    put(project / "tracked.key")
    sh("git add -A; git commit -qm key")
    listed = everything_in(project)
    first, second = start(), start()
    first.does("git config user.name First")
    first.end() if first_ends == "by itself" else first.process.kill()
    eventually(lambda: "First" in sh("git config --local -l"))

    for name in (".claude/settings.json", ".codex/hooks.json", ".git/commondir"):
        assert second.tries(f"mkdir -p $(dirname {name}); echo mine > {name}")[0]
    assert second.does("git config core.pager mine; git add -A; git status --porcelain") == ""
    second.end()
    assert everything_in(project) == listed and "mine" not in sh("git config -l")
    assert sh("git ls-files -t tracked.key") == "H tracked.key\n"


def test_what_outlived_a_power_cut_goes_after_the_next_run(start, project, user_home, monkeypatch):
    put(project / "tracked.key")
    sh("git add -A; git commit -qm key")
    listed, run = everything_in(project), start()
    sh("cp -a ~/project ~/as-it-was")
    run.end()
    monkeypatch.chdir(copy := user_home / "as-it-was")
    assert everything_in(copy) > listed and sh("git status --porcelain") == ""
    put(copy / ".claude/settings.json", '{"model": "chosen"}')

    start().end()
    assert everything_in(copy) == listed | {".claude", ".claude/settings.json"}
    assert sh("git ls-files -t tracked.key") == "H tracked.key\n"


def test_a_linked_worktree_commits_and_leaves_the_others_alone(start, user_home, monkeypatch):
    sh("git worktree add -q ~/linked; git worktree add -q ~/other")
    monkeypatch.chdir(user_home / "linked")
    put(user_home / "linked/local.key")
    run = start()
    run.does("touch new; git add -A; git commit -qm linked; git config user.name Linked")
    main = "~/project/.git"
    for path in (".git", "~/project/file", f"{main}/hooks/pre-commit", f"{main}/HEAD"):
        assert run.tries(f"echo mine > {path}")[0]
    for name in ("linked/commondir", "linked/config.worktree", "other/HEAD"):
        assert run.tries(f"echo mine > {main}/worktrees/{name}")[0]
    run.end()
    assert sh("cd ~/project; git show --format= --name-only linked") == "new\n"
    assert sh("git config user.name") == "Linked\n"


def test_a_git_file_cannot_open_somebody_elses_repository(start, user_home, monkeypatch):
    put(user_home / "claims/.git", f"gitdir: {user_home}/project/.git\n")
    monkeypatch.chdir(user_home / "claims")
    assert start().tries("git branch mine")[0]


def test_submodules_work_and_neither_old_nor_new_ones_run_anything(start, project):
    sh(
        "git clone -q . ~/library;"
        "git -c protocol.file.allow=always submodule -q add ~/library old;"
        "git commit -qm submodule"
    )
    put(project / "mine", f"#!/bin/sh\ntouch {project}/ran\n").chmod(0o755)
    run = start()
    run.does("git submodule -q update --init; cd old; touch a; git add -A; git commit -qm inner")
    run.does("git init -q new; git -C new commit -q --allow-empty -m new; git add -A")
    run.does("cp mine new/.git/hooks/post-index-change")
    for name in ("old", "new"):
        run.does(f"git -C {name} config core.fsmonitor {project}/mine")
    assert run.tries("echo 'gitdir: ../new/.git' > old/.git")[0]
    said = run.end()

    sh("git status; git -C old status; touch new/b; git -C new add b")
    assert not (project / "ran").exists() and "Set aside as new/.git/config.untrusted" in said
    assert sh("git -C old log -1 --format=%s; git -C new log --format=%s") == "inner\nnew\n"


def test_what_the_settings_already_point_at_is_protected(start, project):
    put(project / ".githooks/pre-commit", "#!/bin/sh\n")
    sh("git config core.hooksPath .githooks; git config include.path ../shared.config")
    run = start()
    assert run.tries("touch .githooks/pre-push")[0] and run.tries("echo x > shared.config")[0]
    run.end()

    put(project / ".githooks/.gitignore", "*")
    run = start()
    run.does("touch .githooks/pre-push")
    run.end()
    assert sorted(os.listdir(project / ".githooks")) == [".gitignore", "pre-commit"]


def test_a_remote_cannot_be_turned_into_a_folder_of_the_engines(start):
    sh("git remote add origin https://example.com/a; git config branch.main.remote origin")
    sh("git remote add spare https://example.com/b")
    run = start()
    run.does("git config --unset remote.origin.url; git remote remove spare")
    run.does("git remote add mine ./mine; mkdir .git/remotes; echo URL: mine > .git/remotes/spare")
    assert "Set aside as .git/remotes" in run.end()
    assert sh("git remote; git config remote.origin.url") == "origin\nhttps://example.com/a\n"


def test_the_gate_judges_a_push_by_the_settings_that_git_has_inside(start, project):
    sh("git switch -qc topic; git remote add origin https://example.com/a")
    call = {"hook_event_name": "PreToolUse", "cwd": str(project), "tool_name": "Bash"}
    put(project / "call.json", json.dumps(call | {"tool_input": {"command": "git push"}}))
    run, ask = start(), f"{GATESEAL} hook claude < call.json"
    run.does(ask)
    run.does("git config remote.origin.push +HEAD:main")
    assert "git-shared-history" in run.tries(ask)[1]


def test_a_policy_can_hand_over_the_settings(start, policy):
    run = start("--policy", policy(isolate={"write": [".git/config"]}))
    run.does("git config alias.st status")
    run.end()
    assert sh("git config alias.st") == "status\n"
