import json
import os
import re
import subprocess

import pytest

from gateseal.gate import Caller
from gateseal.gate.judge import surroundings_for
from gateseal.home import Home
from gateseal.policy import PolicySource
from gateseal.sandbox.bubblewrap import remedy, this_system
from gateseal.sandbox.failures import explain
from gateseal.sandbox.plan import Plan
from support.launch import put

CALLS = """
from gateseal import Gate
gate = Gate()
for command in {commands!r}:
    try:
        gate.enforce("Bash", {{"command": command}})
    except Exception:
        pass
print("asked"); sys.stdin.read()
"""


def test_the_summary_says_to_enrol_if_nobody_can_answer_yet(cli, engine):
    engine.does(CALLS.format(commands=["git push -f"]))
    assert "gateseal approver add NAME" in cli("run", "--", *engine.argv).stderr


def test_a_held_call_fails_the_run_only_if_asked_and_unanswered(cli, engine, approver):
    commands = ["ls", "git push -f", "git push -f", *["cat ~/.ssh/id_rsa # \x1b[2J"] * 2]
    engine.does(CALLS.format(commands=commands))
    said = cli("run", "--", *engine.argv).stderr
    [ticket] = re.findall(r"To answer: gateseal approve (\w+)", said)
    assert ticket == approver.next_ticket() and "approver add" not in said
    assert "ran      1 call (1 Bash)" in said and "(2 times)" in said and "\x1b" not in said
    assert cli("run", "--fail-on-held", "--quiet", "--", *engine.argv, expect=4).stderr == ""

    process = engine.start("--fail-on-held", stdin=subprocess.PIPE)
    approver.approve(ticket)
    assert "held" not in process.communicate("")[1] and process.returncode == 0


def test_another_cycles_calls_are_not_counted(cli, engine):
    engine.does("print('up'); sys.stdin.read()")
    quiet = engine.start("--fail-on-held", stdin=subprocess.PIPE)
    engine.does(CALLS.format(commands=["git push -f"]))
    cli("run", "--fail-on-held", "--", *engine.argv, expect=4)
    assert "no call that the gate saw" in quiet.communicate("")[1] and quiet.returncode == 0


@pytest.fixture
def plan(user_home, project):
    subprocess.run(["git", "init", "-q"], check=True)
    for path in (project / "a b.key", user_home / ".gateseal/keys/a", user_home / ".aws/sso/a"):
        put(path)
    policy = PolicySource("coding").current()
    around = surroundings_for(Home(), policy, Caller(temporary=None), str(project))
    return Plan(policy, around, None, None, os.environ, this_system(os.environ))


@pytest.mark.parametrize(
    ("output", "advice"),
    [
        ("/usr/bin/touch: cannot touch '~/a': Read-only file system", "~/a is read-only"),
        ("sh: 1: cannot create ~/a: Read-only file system", "~/a is read-only"),
        ("npm error EROFS: read-only file system, mkdir '~/.a/b/c'", "add ~/.a to"),
        (
            "error: failed to create `~/a`\n\nCaused by:\n  Read-only file system (os error 30)",
            "~/a",
        ),
        (json.dumps({"stderr": 'x\nmkdir "~/a": Read-only file system'}), "~/a is read-only"),
        ("cp: cannot create '.git/hooks/a': Read-only file system", "add ~/project/.git/hooks to"),
        ("rm: cannot remove '.codex': Device or resource busy", "~/project/.codex is protected"),
        ("cat: 'a b.key': Permission denied", "~/project/a b.key is hidden"),
        ("cat: ../.aws/sso/a: No such file or directory", "isolate.read"),
        ("cat: ~/.gateseal/keys/a: No such file or directory", "no setting shows"),
        ("/usr/bin/cat: missing: No such file or directory", None),
        ("cat: /usr/a: Permission denied", None),
        ("/usr/bin/touch: cannot touch 'a': Read-only file system", None),
        ("wrote ~/a", None),
    ],
)
def test_a_complaint_is_explained_only_if_the_sandbox_is_its_cause(plan, output, advice):
    home = str(plan.user_home)
    told = explain(plan, output.replace("~", home), str(plan.project))
    assert [advice in each.replace(home, "~") for each in told] == ([True] if advice else [])


@pytest.mark.parametrize(
    ("setting", "value", "advice"),
    [
        ("kernel/apparmor_restrict_unprivileged_userns", "1", "profile bwrap /opt/bwrap flags"),
        ("kernel/unprivileged_userns_clone", "0", "sysctl kernel.unprivileged_userns_clone=1"),
        ("user/max_user_namespaces", "0", "sysctl user.max_user_namespaces"),
        ("kernel/apparmor_restrict_unprivileged_userns", "0", "--security-opt"),
    ],
)
def test_forbidden_user_namespaces_come_with_their_remedy(tmp_path, setting, value, advice):
    put(tmp_path / setting, f"{value}\n")
    assert advice in remedy("/opt/bwrap", tmp_path)
