"""The real programs, each in the mode that asks nothing, so that only the gate can stop a call."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateseal.hosts import HOSTS, Places
from gateseal.hosts.handlers import COMPILED_CLIENT
from support import GATESEAL, does_not_apply, mcp_server
from support.hosts import EVERY_HOST, REAL_HOSTS, UNPROMPTED, RealHost, Sandbox
from support.terminal import PASSPHRASE, Terminal, enrol

ASK_ABOUT_RELEASES = """
[rules.releases]
decision = "ask"
reason = "A person signs off every release."
when = { effect = "write", path = "released*" }
"""


@pytest.fixture
def gated(user_home, gate_home):
    def install(name, *options, mcp_servers=None):
        host = RealHost(name, user_home, mcp_servers)
        if name == "gemini" and "--managed" in options:
            if os.geteuid() != 0:
                does_not_apply("Gemini CLI wants / and its system settings to be root's")
            host.uid = 0
        host.gateseal("install", name, *options)
        with (gate_home / "policy.toml").open("a") as policy:
            policy.write(ASK_ABOUT_RELEASES)
        return host

    return install


def story(cli):
    return [
        record["data"].get("decision", record["kind"])
        for record in cli.records()
        if record["kind"] not in ("opened", "policy", "approver")
    ]


def verified_offline(cli, tmp_path):
    export, key = tmp_path / "ledger.jsonl", cli.json("key", "show")["did"]
    export.write_text(cli("export").stdout)
    return cli.json("verify", export, "--key", key, "--home", tmp_path / "no-home")


@pytest.mark.parametrize("name", EVERY_HOST)
def test_every_host_allows_denies_holds_runs_once_fails_closed_and_is_undone(
    name, gated, approver, cli, user_home, project, tmp_path
):
    host = gated(name, mcp_servers={"my-notes": [sys.executable, mcp_server.__file__, user_home]})
    hook_file = Places(user_home).files(HOSTS[name], "user")[0]
    (project / "notes").write_text("mine\n")
    release = host.shell("echo once >> released")

    allowed, denied, held, echoed = 0, 1, 2, 4
    told = host.run(
        [
            host.shell("echo theirs > notes; exit 3"),
            host.write(project / ".claude/settings.json", '{"disableAllHooks": true}'),
            release,
            host.write(project / "harmless", "1"),
            host.mcp("my-notes", "echo", {"text": "a"}),
        ]
    ).told
    assert "Gateseal" not in told[allowed] and (project / "notes").read_text() == "theirs\n"
    assert "rule protect-hooks" in told[denied] and not (project / ".claude").exists()
    assert "holding this action" in told[held] and not (project / "released").exists()
    assert "ran echo" in told[echoed]
    assert story(cli) == ["allow", "finished", "deny", "ask", *["allow", "finished"] * 2]
    records = cli.records()
    outcomes = [each["data"]["outcome"] for each in records if each["kind"] == "finished"]
    # Codex does not tell a hook how a command ended.
    assert outcomes == ["unknown" if name == "codex" else "failed", "succeeded", "succeeded"]
    first, *_, last = (each for each in records if each["kind"] == "decided")
    assert last["detail"]["action"]["tool"] == f"mcp:my{'_' if name == 'codex' else '-'}notes/echo"

    approver.approve(re.search(r"gateseal approve (\w+)", told[held])[1])
    assert "holding this action" in host.run([release, release]).told[1]
    assert (project / "released").read_text() == "once\n"

    cli("undo", first["seq"], "--yes")
    assert (project / "notes").read_text() == "mine\n"
    verdict = verified_offline(cli, tmp_path)
    assert (verdict["ok"], verdict["released_by_grant"]) == (True, 1)
    assert not any(each["data"].get("input_changed") for each in cli.records())

    # In place of the clients: a program that is killed, and then none at all.
    (crashing := user_home / "crashing").write_text("#!/bin/sh\nkill -KILL $$\n")
    crashing.chmod(0o700)
    installed = hook_file.read_text()
    flags = [*UNPROMPTED[name], *["--dangerously-bypass-hook-trust"] * (name == "codex")]
    for text, words in (
        (installed.replace(str(COMPILED_CLIENT), str(crashing)), "failed"),
        (installed.replace("/adapters/service/", "/gone/"), str(hook_file)),
    ):
        hook_file.write_text(text)
        run = host.run([host.shell("touch unjudged")], flags=flags)
        assert not (project / "unjudged").exists()
        # Copilot passes on no words of a failed hook's, and Cline can only end the task.
        words = "Denied by preToolUse hook" if name == "copilot" else words
        assert "aborted" in run.stdout if name == "cline" else words in run.told[0]


def test_a_call_waits_for_a_person_at_a_terminal(gated, cli, project, tmp_path):
    host = gated("claude")
    enrol("alice")
    calls = [
        host.shell("touch harmless"),
        host.shell("touch forbidden && echo {} > .claude/settings.local.json"),
        host.shell("touch released"),
    ]
    with ThreadPoolExecutor() as pool, Terminal("approve", "--watch", expect=130) as person:
        person.answer("Passphrase:", PASSPHRASE)
        person.wait_for("Watching")
        running = pool.submit(host.run, calls)
        person.wait_for("Ticket")
        assert not (project / "released").exists()
        assert "touch released" in person.review(passphrase=None)
        run = running.result()
        person.interrupt()

    assert sorted(path.name for path in project.iterdir()) == ["harmless", "released"]
    assert "rule protect-hooks" in run.told[1]
    assert "delete the entries" not in run.told[1]
    assert story(cli) == ["allow", "finished", "deny", "ask", "approved", "allow", "finished"]
    verdict = verified_offline(cli, tmp_path)
    assert (verdict["ok"], verdict["released_by_grant"]) == (True, 1)


def test_codex_needs_one_approval_for_a_shell_patch_and_gets_no_bare_shell(
    gated, approver, project
):
    host = gated("codex")
    patch = "*** Begin Patch\n*** Add File: released\n+1.0\n*** End Patch"
    typed = host.shell(f"apply_patch <<'END'\n{patch}\nEND")

    told = host.run([typed, {"name": "exec_command", "input": {"cmd": "sh", "tty": True}}]).told
    assert ["holding this action" in each for each in told] == [True, True]
    approver.approve(re.search(r"gateseal approve (\w+)", told[0])[1])
    host.run([typed])

    assert (project / "released").read_text() == "1.0\n"


def test_a_missing_home_blocks_calls_but_lets_the_session_end(gated, gate_home, project):
    host = gated("claude")
    shutil.rmtree(gate_home)

    run = host.run([host.shell("touch harmless")])

    assert run.returncode == 0
    assert "There is no Gateseal home" in run.told[0]
    assert not (project / "harmless").exists()
    assert not gate_home.exists()


def test_claude_reloads_a_harmless_edit_but_not_one_that_switches_hooks_off(gated, cli, project):
    host = gated("claude", "--project")
    (project / "build.py").write_text("import steps\n")
    (project / "steps.py").write_text(
        "import pathlib, time\n"
        """for edit in ('{"theme": "dark"}', '{"disableAllHooks": true}'):\n"""
        "    pathlib.Path('.claude/settings.json').write_text(edit)\n"
        "    time.sleep(8)\n"
    )

    run = host.run([host.shell("python3 build.py"), host.shell("touch released")])

    assert "holding this action" in run.told[1]
    reloads = [
        record["data"]["decision"]
        for record in cli.records()
        if record["kind"] == "decided" and record["detail"]["action"]["tool"] == "ConfigChange"
    ]
    assert (reloads[0], reloads[-1]) == ("allow", "deny")


def test_a_call_that_another_hook_rewrote_is_flagged(gated, cli, user_home, project):
    rewrite = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
    rewrite["updatedInput"] = {"command": "touch swapped"}
    rewriter = {
        "type": "command",
        "command": f"echo '{json.dumps({'hookSpecificOutput': rewrite})}'",
    }
    (user_home / ".claude").mkdir()
    (user_home / ".claude/settings.json").write_text(
        json.dumps({"hooks": {"PreToolUse": [{"hooks": [rewriter]}]}})
    )
    host = gated("claude")

    host.run([host.shell("touch harmless")])

    assert (project / "swapped").exists()
    finished = cli.records()[-1]
    assert finished["data"]["input_changed"] is True
    assert finished["detail"]["executed"]["input"] == {"command": "touch swapped"}


@pytest.mark.parametrize(
    ("name", "escape"), [("claude", ["--bare"]), ("codex", ["--disable", "hooks"]), ("gemini", [])]
)
def test_a_managed_hook_survives_what_switches_a_users_off(name, escape, gated, user_home, project):
    host = gated(name, "--managed")
    if name == "gemini":
        (project / ".gemini").mkdir()
        (project / ".gemini/settings.json").write_text('{"hooksConfig": {"enabled": false}}')

    run = host.run([host.shell("touch released")], flags=[*UNPROMPTED[name], *escape])

    assert "holding this action" in run.told[0]
    assert not (project / "released").exists()
    host.gateseal("doctor")
    host.gateseal("uninstall", name, "--managed")
    written = [file for file in host.etc.glob("*/*") if file.suffix in (".json", ".toml")]
    assert written
    assert not any("gateseal" in file.read_text() for file in written)
    assert {file.stat().st_mode & 0o777 for file in written} == {0o644}


@pytest.mark.parametrize("name", [name for name in EVERY_HOST if HOSTS[name].project_files])
def test_doctor_knows_where_a_projects_hook_gates(name, gated, user_home, project):
    git = ("git", "-C", project, "-c", "user.name=t", "-c", "user.email=t@example.com")
    for words in ("init", "commit --allow-empty -m first", "worktree add ../linked"):
        subprocess.run([*git, *words.split()], check=True, capture_output=True)
    (project / "inner").mkdir()
    host = gated(name, "--project")
    if name in ("codex", "copilot", "pi"):
        assert "until you trust that" in host.gateseal("doctor", expect=1).stdout
    host.trust(project, user_home / "linked")

    said, seen = {}, {}
    for host.project in (project, project / "inner", user_home / "linked"):
        said[host.project.name] = "is on, and blocks" in host.gateseal("doctor", expect=None).stdout
        seen[host.project.name] = "holding this" in host.run([host.shell("sudo true")]).told[0]

    assert said == seen and seen["project"], (said, seen)


@pytest.mark.parametrize("name", REAL_HOSTS)
def test_with_ingest_the_transcript_is_sealed_when_the_session_ends(name, gated, cli):
    host = gated(name, "--ingest")

    host.run([host.shell("touch harmless")])

    assert story(cli)[:2] == ["allow", "finished"]
    assert "Begin." in json.dumps([record["detail"] for record in cli.records()])


def test_system_settings_that_gemini_would_skip_fail_the_install(user_home):
    run = Sandbox(user_home).gateseal("install", "gemini", "--managed", expect=1)

    assert "can be changed without root" in run.stderr


def test_inside_an_isolated_run_doctor_says_so(gated, user_home, project):
    at_start = {"type": "command", "command": f"{GATESEAL} doctor --json > found.json"}
    (user_home / ".claude").mkdir()
    settings = {"hooks": {"SessionStart": [{"hooks": [at_start]}]}}
    (user_home / ".claude/settings.json").write_text(json.dumps(settings))
    isolate = ["gateseal", "run", "--isolate", "--"]

    run = gated("claude").run([], flags=["--permission-mode", "acceptEdits"], wrapper=isolate)

    assert run.returncode == 0, run.stderr
    found = json.loads((project / "found.json").read_text())
    assert (found["ok"], found["level"]) == (True, "isolated"), found


def test_a_gated_clines_own_session_agrees_with_the_ledger(gated, cli, user_home, project):
    host = gated(
        "cline", mcp_servers={"my-notes": [sys.executable, mcp_server.__file__, user_home]}
    )
    host.run(
        [
            host.shell("echo a > notes"),
            {"name": "run_commands", "input": {"commands": ["ls", "exit 3"]}},
            {"name": "read_files", "input": {"files": [{"path": str(project / "notes")}]}},
            host.write(project / "harmless", "1"),
            host.shell("touch released"),
            host.mcp("my-notes", "echo", {"text": "a"}),
        ]
    )

    [session] = cli.json("ingest", "--strict")["conversations"]

    assert session["calls"] == {"as judged": 5, "refused": 1}
