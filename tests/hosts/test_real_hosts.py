"""The real programs, each in the mode that asks nothing, so that only the gate can stop a call."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import GATESEAL, does_not_apply
from support.hosts import REAL_HOSTS, UNPROMPTED, RealHost, Sandbox
from support.terminal import PASSPHRASE, Terminal, enrol

ASK_ABOUT_RELEASES = """
[rules.releases]
decision = "ask"
reason = "A person signs off every release."
when = { effect = "write", path = "released*" }
"""


@pytest.fixture
def gated(user_home, gate_home):
    def install(name, *options):
        host = RealHost(name, user_home)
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


def test_claude_is_gated_from_the_first_call_to_the_verified_ledger(gated, cli, project, tmp_path):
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


@pytest.mark.parametrize("name", ["codex", "gemini"])
def test_one_policy_means_the_same_on_other_hosts(name, gated, approver, cli, project, tmp_path):
    host = gated(name)
    calls = [
        host.shell("touch harmless"),
        host.write(project / ".claude/settings.json", '{"disableAllHooks": true}'),
        host.write(project / "released", "1.0"),
    ]
    with approver.approving_everything() as shown:
        run = host.run(calls)

    assert sorted(path.name for path in project.iterdir()) == ["harmless", "released"]
    assert "rule protect-hooks" in run.told[1]
    assert len(shown) == 1
    assert story(cli) == ["allow", "finished", "deny", "ask", "approved", "allow", "finished"]
    assert verified_offline(cli, tmp_path)["released_by_grant"] == 1


def test_with_nobody_listening_the_same_call_runs_once_after_approval(gated, approver, project):
    host = gated("claude")
    release = host.shell("echo once >> released")

    told = host.run([release]).told[0]
    assert not (project / "released").exists()
    approver.approve(re.search(r"gateseal approve (\w+)", told)[1])

    assert "holding this action" in host.run([release, release]).told[1]
    assert (project / "released").read_text() == "once\n"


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


@pytest.mark.parametrize("name", REAL_HOSTS)
def test_when_gateseal_is_gone_calls_are_blocked_and_the_entry_is_named(
    name, gated, user_home, project
):
    host = gated(name)
    file = user_home / f".{name}" / ("hooks.json" if name == "codex" else "settings.json")
    file.write_text(file.read_text().replace("client.py", "gone.py"))
    flags = ["--dangerously-bypass-hook-trust"] if name == "codex" else []

    run = host.run([host.shell("touch harmless")], flags=[*UNPROMPTED[name], *flags])

    assert not (project / "harmless").exists()
    assert f"[gateseal hook {name}] under hooks in {file}" in run.told[0]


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


def test_codex_runs_a_project_hook_once_the_project_is_trusted(gated, user_home, project):
    host = gated("codex", "--project")
    assert "until you trust that project" in host.gateseal("doctor", expect=1).stdout
    with (user_home / ".codex/config.toml").open("a") as config:
        config.write(f'\n[projects."{project}"]\ntrust_level = "trusted"\n')

    host.gateseal("doctor")
    assert "holding this action" in host.run([host.shell("touch released")]).told[0]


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
