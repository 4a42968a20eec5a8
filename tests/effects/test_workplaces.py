"""What counts as the project, what counts as scratch, and edits to a host's settings."""

import json
import subprocess
import sys

import pytest
from msgspec.structs import replace

from gateseal.action import Action
from gateseal.approval.proposal import render
from gateseal.effects import effects_of
from gateseal.home import Home
from gateseal.policy import PolicySource, decide
from support.effects import judge, surroundings_of


def git(folder, *arguments):
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    subprocess.run(["git", *identity, "-C", folder, *arguments], check=True, capture_output=True)


@pytest.fixture
def home(tmp_path):
    for name in ("project", "other"):
        git(tmp_path, "init", name)
        git(tmp_path / name, "commit", "--allow-empty", "-m", "a")
        git(tmp_path / name, "worktree", "add", f"../{name}-fix")
    (tmp_path / "project/.claude").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("rm -r ../project-fix/build", "allow"),
        ("git worktree add ../new && touch ../new/a", "allow"),
        ("rm -r ../project-fix", "ask"),
        ("touch ../other-fix/a", "ask"),
        ("git worktree add ../other; touch ../other/a", "ask"),
        ("git worktree add ~/.config/autostart", "ask"),
        ("git -C ../other worktree add ../new", "ask"),
        ("git -C ../project-fix reset --hard", "ask"),
        ("git worktree add /var/tmp/side && git -C /var/tmp/side branch -D topic", "ask"),
        ("git clone . /var/tmp/trial && git -C /var/tmp/trial clean -fdx", "allow"),
        ("mkdir -p /var/tmp/f/.claude && echo {} > /var/tmp/f/.claude/settings.json", "allow"),
        ("cd /var/tmp/f && echo {} > .claude/settings.json && claude -p hi", "ask"),
        ("claude -p hi --add-dir ../other", "ask"),
    ],
)
def test_worktrees_are_the_project_and_clones_in_temporary_folders_are_scratch(
    home, command, decision
):
    assert judge(command, home).decision == decision


def test_a_folder_cannot_be_claimed_as_a_worktree_from_one_side(home):
    (home / "project/.git/worktrees/project-fix/gitdir").write_text(f"{home}/other/.git\n")

    assert judge("touch ../other/a", home).decision == "ask"
    assert judge("touch ../project-fix/a", home).decision == "ask"


def test_a_host_setting_adds_folders_but_never_the_home(home):
    added = {"permissions": {"additionalDirectories": ["../other", "~/", "/", "~/.config"]}}
    (home / "project/.claude/settings.local.json").write_text(json.dumps(added))

    assert judge("touch ../other/a", home).decision == "allow"
    assert {judge(f"touch {path}", home).decision for path in ("~/a", "~/.config/a")} == {"ask"}


def test_a_folder_on_the_hosts_command_line_lasts_for_its_session(home):
    Home(home / ".gateseal").ensure()

    def hook(session, *flags):
        event = {
            "hook_event_name": "PreToolUse",
            "session_id": session,
            "cwd": f"{home}/project",
            "tool_name": "Bash",
            "tool_input": {"command": "touch ../other/a"},
        }
        # A stand-in with the host's name and flags, which starts the hook as the host would.
        (home / "claude").write_text(f"{sys.executable} -m gateseal hook claude; exit $?\n")
        return subprocess.run(
            ["/bin/sh", home / "claude", *flags],
            input=json.dumps(event).encode(),
            cwd=home / "project",
            env={"HOME": str(home), "GATESEAL_HOME": f"{home}/.gateseal"},
            capture_output=True,
        ).returncode

    assert [hook("a", "--add-dir", "../other"), hook("a"), hook("b")] == [0, 0, 2]


def test_a_session_in_the_home_folder_may_work_in_its_repositories(home):
    around = replace(surroundings_of(home), project=None)

    def decision(command):
        action = Action(tool="Bash", input={"command": command}, cwd=str(home))
        policy = PolicySource("coding").current()
        return decide(policy, action, effects_of(action, around), around).decision

    assert decision("touch other/a") == "allow"
    assert {decision("touch .zshrc"), decision("touch notes/a"), decision("rm -r other")} == {"ask"}


OWN_HOOK = {"matcher": "*", "hooks": [{"type": "command", "command": "/opt/gateseal/hook"}]}
SETTINGS = {"hooks": {"PreToolUse": [OWN_HOOK]}, "permissions": {"allow": ["Bash(ls)"]}}


@pytest.fixture
def settings(home):
    path = home / "project/.claude/settings.json"
    path.write_text(json.dumps(SETTINGS, indent=1))
    return str(path)


def test_an_edit_that_leaves_the_hook_whole_asks_with_its_diff(home, settings):
    edit = {"file_path": settings, "old_string": "Bash(ls)", "new_string": "Bash(make)"}
    ruling = judge(edit, home, tool="Edit")
    action = Action(tool="Edit", input=edit, cwd=str(home))
    shown = render(action, ruling, policy_hash="", scripts={}, nonce="0" * 32).text

    assert (ruling.decision, ruling.reasons[0].rule) == ("ask", "edit-host-settings")
    assert 'diff: -   "Bash(ls)"\ndiff: +   "Bash(make)"\n' in shown


@pytest.mark.parametrize(
    "change",
    [
        {"hooks": {}},
        {"hooks": {"PreToolUse": [OWN_HOOK | {"matcher": "Read"}]}},
        {"hooks": {"PostToolUse": [OWN_HOOK]}},
        {"hooks": {"PreToolUse": [OWN_HOOK, {"hooks": [{"type": "command"}]}]}},
        {"disableAllHooks": True},
        {"env": {"GATESEAL_HOME": "/tmp/a"}},
        {"permissions": {"allow": 1}},
        {"cleanupPeriodDays": "never"},
    ],
)
def test_any_other_edit_there_is_denied(home, settings, change):
    content = json.dumps(SETTINGS | change)

    assert judge({"file_path": settings, "content": content}, home, tool="Write").decision == "deny"
