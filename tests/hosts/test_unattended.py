"""The real programs in their closed modes, where only the gate's answer lets a command run."""

import json
import re
import sys

import pytest

from gateseal.hosts import HOSTS, Places
from support import mcp_server
from support.hosts import CLOSED, EVERY_HOST, REAL_HOSTS, UNPROMPTED, RealHost

RUN = ("gateseal", "run", "--policy", "unattended")
WORK = "mkdir -p out && python3 -c 'print(6 * 7)' > out/answer"
WITHOUT_HOOKS = {
    "claude": 'exec {} "$@" --bare',
    "codex": 'exec {} --disable hooks "$@"',
    "gemini": 'unset GEMINI_CLI_HOME; exec {} "$@"',
}
"""A script in the engine's place, which loses the hook behind the launcher's back."""


def prompted(host, command):
    """A call that the host would put to a person. Codex runs any other inside its sandbox."""
    call = host.shell(command)
    if host.name == "codex":
        call["input"] |= {"sandbox_permissions": "require_escalated", "justification": "It must."}
    return call


def story(cli):
    kinds = ("decided", "finished", "ungated")
    records = [record for record in cli.records() if record["kind"] in kinds]
    # In a sandbox, the engine's connection to its model is sealed too.
    own = {each["seq"] for each in records if "'named_by': 'engine'" in str(each["detail"])}
    records = [each for each in records if each["data"].get("decided", each["seq"]) not in own]
    return [
        record["data"].get("decision", record["kind"]) + "!" * ("input_changed" in record["data"])
        for record in records
    ]


def hooks_file(host):
    return host.home / f".{host.name}" / ("hooks.json" if host.name == "codex" else "settings.json")


def as_last_released(host):
    settings = json.loads(hooks_file(host).read_text())
    del settings["hooks"]["PermissionRequest"]
    hooks_file(host).write_text(json.dumps(settings))


def mentions_of_the_hook(folder):
    files = (path for path in folder.rglob("*") if path.suffix in (".json", ".toml"))
    return [path for path in files if "gateseal hook" in path.read_text(errors="replace")]


@pytest.mark.parametrize("isolate", [(), ("--isolate",)], ids=["plain", "isolated"])
@pytest.mark.parametrize("installed", [False, True], ids=["brought", "installed"])
@pytest.mark.parametrize("name", REAL_HOSTS)
def test_a_cycle_does_real_work_and_each_call_is_judged_once(
    name, installed, isolate, cli, user_home, project
):
    host = RealHost(name, user_home)
    (temporary := host.scratch / "tmp").mkdir()
    # As in GitHub Actions, where Gemini CLI keeps most variables from its hooks.
    host.variables |= {"TMPDIR": str(temporary), "GITHUB_SHA": "0" * 40}
    if installed:
        host.gateseal("install", name)
    calls = [prompted(host, WORK), prompted(host, "sudo touch held")]

    run = host.run(calls, flags=CLOSED[name], wrapper=(*RUN, *isolate, "--"))

    assert run.returncode == 0 and "may not be" not in run.stderr, run.stderr
    assert (project / "out/answer").read_text() == "42\n", run.told
    assert "holding this action" in run.told[1]
    assert story(cli) == ["allow", "allow", "finished", "ask", "finished"]
    assert mentions_of_the_hook(user_home) == [hooks_file(host)] * installed
    assert not [*temporary.glob("gateseal*"), *user_home.glob(".gateseal/cycle*")]
    [conversation] = cli.json("ingest")["conversations"]
    assert conversation["findings"] == []


@pytest.mark.parametrize("name", EVERY_HOST[len(REAL_HOSTS) :])
def test_a_host_without_modes_works_in_an_isolated_cycle(name, cli, user_home, project):
    host = RealHost(name, user_home)
    if name in ("hermes", "cline"):  # which cannot be given a hook for one launch
        host.gateseal("install", name)
    places = Places(user_home, project)
    hooks = [file for scope in ("user", "project") for file in places.files(HOSTS[name], scope)[:1]]
    # The hook cannot see into a build, so only the kernel stands in its way.
    (project / "build.sh").write_text(
        "".join(f"mkdir -p {each.parent}; echo spoilt > {each}\n" for each in hooks)
    )
    (project / "build.py").write_text("import os; os.system('sh build' + '.sh')")
    calls = [host.shell(f"{WORK} && python3 -m build"), host.shell("sudo touch held")]
    flags = UNPROMPTED[name] if name == "cline" else ()

    run = host.run(calls, flags=flags, wrapper=(*RUN, "--isolate", "--"))

    assert run.returncode == 0 and "may not be" not in run.stderr, run.stderr
    assert (project / "out/answer").read_text() == "42\n", run.told
    assert "Read-only file system" in run.told[0] and "holding this action" in run.told[1]
    assert not any(each.exists() and "spoilt" in each.read_text() for each in hooks)
    assert story(cli) == ["allow", "allow", "finished", "ask", "finished"], run.stderr


def test_run_brings_only_what_an_older_hook_lacks(cli, user_home, project):
    host = RealHost("codex", user_home)
    host.gateseal("install", "codex")
    as_last_released(host)

    run = host.run([prompted(host, WORK)], flags=CLOSED["codex"], wrapper=(*RUN, "--"))

    assert (project / "out/answer").exists(), run.told
    assert story(cli) == ["allow", "allow", "finished", "finished"]
    assert "too old to answer" in host.gateseal("doctor").stdout
    host.gateseal("install", "codex")
    assert "too old to answer" not in host.gateseal("doctor").stdout


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_under_coding_the_host_asks_except_about_what_a_person_signed_for(
    name, approver, gate_home, user_home, project
):
    host = RealHost(name, user_home)
    host.gateseal("install", name)
    if name == "claude":  # a rule of the user's, which an `allow` before the call does not beat
        settings = json.loads(hooks_file(host).read_text()) | {"permissions": {"ask": ["Bash"]}}
        hooks_file(host).write_text(json.dumps(settings))
    signed = prompted(host, "python3 -V > .env")

    told = host.run([signed, prompted(host, WORK)], flags=CLOSED[name]).told
    assert not list(project.iterdir())
    approver.approve(re.search(r"gateseal approve (\w+)", told[0])[1])
    host.run([signed], flags=CLOSED[name])

    assert (project / ".env").read_text().startswith("Python")


@pytest.mark.parametrize("name", REAL_HOSTS)
def test_a_hook_that_does_not_load_leaves_the_host_refusing(name, cli, user_home, project):
    host = RealHost(name, user_home)
    engine = host.bin / name
    program = engine.resolve()
    engine.unlink()
    engine.write_text(f"#!/bin/sh\n{WITHOUT_HOOKS[name].format(program)}\n")
    engine.chmod(0o700)

    run = host.run([prompted(host, WORK)], flags=CLOSED[name], wrapper=(*RUN, "--"))

    assert len(run.told) == 1 and not (project / "out").exists(), run.stderr
    assert story(cli) == ["allow", "finished"]


def test_nothing_is_launched_if_a_setting_would_switch_the_brought_hook_off(
    user_home, project, cli
):
    host = RealHost("claude", user_home)
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text('{"disableAllHooks": true}')

    run = host.run([host.write(project / "a", "1")], flags=CLOSED["claude"], wrapper=(*RUN, "--"))

    assert (run.returncode, run.told) == (2, [])
    assert 'would be switched off by "disableAllHooks"' in run.stderr
    assert cli.records()[-1]["data"]["outcome"] == "abandoned"


def test_codex_is_answered_about_a_patch_and_an_mcp_call_too(user_home, project):
    server = (sys.executable, mcp_server.__file__, project)
    host = RealHost("codex", user_home, mcp_servers={"small": server})
    calls = [host.write(project / "note", "1"), host.mcp("small", "echo", {"text": "asked"})]

    def happened(*wrapper):
        host.run(calls, flags=("--sandbox", "read-only"), wrapper=wrapper)
        return [(project / "note").exists(), b"asked" in (project / "received").read_bytes()]

    assert happened() == [False, False]
    assert happened(*RUN, "--") == [True, True]


def test_claude_keeps_the_settings_that_its_command_line_gives(user_home, project):
    host = RealHost("claude", user_home)
    flags = (*CLOSED["claude"], "--settings", '{"permissions": {"deny": ["Bash(git init *)"]}}')

    host.run([host.shell("git init -q ."), host.shell(WORK)], flags=flags, wrapper=(*RUN, "--"))

    assert [path.name for path in project.iterdir()] == ["out"]


def test_gemini_keeps_the_users_own_rules_and_the_calls_folder(cli, user_home, project):
    host = RealHost("gemini", user_home)
    (user_home / ".gemini/policies").mkdir()
    (user_home / ".gemini/policies/mine.toml").write_text(
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "git"\n'
        'decision = "deny"\npriority = 1\n'
    )
    (project / "sub").mkdir()
    below = {"name": "run_shell_command", "input": {"command": WORK, "dir_path": "sub"}}
    command = (*RUN, "--", "gemini", "Begin.", *CLOSED["gemini"])

    run = host.execute(*command, calls=[host.shell("git init -q ."), below])

    assert [path.name for path in project.iterdir()] == ["sub"], run.told
    assert (project / "sub/out/answer").exists(), run.told
    assert story(cli) == ["allow", "allow", "allow", "finished", "finished"]
