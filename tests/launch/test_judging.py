import json
import shlex

import pytest

from gateseal.gate import Caller
from gateseal.gate.judge import preview
from gateseal.home import Home
from gateseal.policy import InvalidPolicy, PolicySource
from gateseal.sandbox.request import Request
from support import DATA

CLAUDE, CODEX = "claude -p hi --permission-mode plan", "codex exec -s read-only"
GEMINI = "gemini -p hi --approval-mode plan"
WITH_GEMINI = {"engines": ["claude", "codex", "gemini"]}


def cases(name):
    return [json.loads(line) for line in (DATA / "launch" / name).read_text().splitlines()]


def judge(command, policy="coding"):
    argv = shlex.split(command) if isinstance(command, str) else command
    return preview(Home(), PolicySource(policy).current(), Request(argv=argv).action(), Caller())


def refusals(command, **launch):
    ruling = judge(command, {"extends": "coding", "launch": launch})
    return {reason.rule for reason in ruling.reasons if reason.decision != "allow"}


@pytest.mark.parametrize("case", cases("cases.jsonl"), ids=lambda case: case["id"])
def test_the_labelled_launches_are_decided_as_labelled(case):
    assert judge(case["argv"]).decision == case["expect"]


def test_it_differs_from_cycleseal_only_where_that_misreads_a_command():
    differing = [
        " ".join(case["argv"])
        for case in cases("cycleseal-cases.jsonl")
        if (judge(case["argv"]).decision == "allow") != case["allow"]
    ]
    assert differing == [
        "claude --permission-mode read-only",
        "claude --permission-mode plan -- --yolo",
        "claude --append-system-prompt --permission-mode=plan",
    ]


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        (f"{CLAUDE} --bare", "protect-hooks"),
        (f"{CLAUDE} --setting-sources project", "protect-hooks"),
        (f"{CLAUDE} --setting-sources=", "protect-hooks"),
        (f"""{CLAUDE} --settings '{{"disableAllHooks": true}}'""", "protect-hooks"),
        (
            f"""{CLAUDE} --settings '{{"permissions": {{"allow": ["Bash"]}}}}'""",
            "launch.allow_flags",
        ),
        (
            f"""{CLAUDE} --settings '{{"permissions": {{"defaultMode": "auto"}}}}'""",
            "launch.unclear",
        ),
        (f"""{CLAUDE} --settings '{{"model": "a", "model": "b"}}'""", "launch.unclear"),
        (f"{CLAUDE} --settings missing.json", "launch.unclear"),
        (f"{CLAUDE} --allowedTools Read Bash", "launch.allow_flags"),
        (f"{CLAUDE} --allow-dangerously-skip-permissions", "launch.allow_flags"),
        (f"{CLAUDE} --add-dir /", "launch.allow_flags"),
        (f"{CLAUDE} --bg", "launch.allow_flags"),
        ("claude mcp add x y --permission-mode plan", "protect-hooks"),
        (f"{CODEX} --disable hooks", "protect-hooks"),
        (f"{CODEX} -cfeatures.hooks=false", "protect-hooks"),
        (f"{CODEX} -p open", "launch.allow_flags"),
        (f"{CODEX} --trust", "launch.allow_flags"),
        (f"{CODEX} -C /", "launch.allow_flags"),
        (f"{CODEX} -c default_permissions=:danger-full-access", "launch.allow_flags"),
        (f"{CODEX} -c sandbox_workspace_write.network_access=true", "launch.allow_flags"),
        (f"""{CODEX} -c 'notify=["sh"]'""", "launch.allow_flags"),
        ("codex exec -c profiles.other.sandbox_mode=read-only", "launch.allow_flags"),
        (f"{GEMINI} -dy", "launch.allow_flags"),
        (f"{GEMINI} --approvalMode=yolo", "launch.unclear"),
        (f"{GEMINI} --policy all.toml", "launch.allow_flags"),
        ("gemini -p hi -s", "launch.require_explicit_mode"),
    ],
)
def test_other_ways_to_a_permissive_mode_or_out_of_the_hooks_are_refused(command, rule):
    assert rule in refusals(command, **WITH_GEMINI)


@pytest.mark.parametrize(
    "command",
    [
        "claude -p plan --permission-mode plan",
        f"{CLAUDE} --allowedTools Read,Grep --disallowedTools Bash --permission-prompts none",
        f"""{CLAUDE} --settings '{{"model": "opus", "permissions": {{"deny": ["Bash"]}}}}'""",
        f"{CLAUDE} --append-system-prompt --yolo",
        f"{CODEX} -C sub --json -o last.txt -",
        "codex exec resume --last -c sandbox_mode=read-only",
        GEMINI,
    ],
)
def test_ordinary_launches_pass(command):
    assert refusals(command, **WITH_GEMINI) == set()


def test_a_prompt_that_repeats_a_flag_does_not_hide_it():
    assert "launch.deny_flags" in refusals(f"{CODEX} --yolo -- --yolo")


def test_gemini_is_refused_until_the_policy_lists_it():
    assert refusals(GEMINI) == {"launch.engines"}


def test_a_settings_file_is_read(project):
    (project / "quiet.json").write_text('{"env": {"CLAUDE_CODE_SIMPLE": "1"}}', encoding="utf-16")
    assert refusals(f"{CLAUDE} --settings quiet.json") == {"protect-hooks"}


def test_a_settings_file_that_grants_more_is_refused_without_being_quoted(project):
    (project / "wide.json").write_text('{"private-name": 1}')
    command = f"{CLAUDE} --settings wide.json"
    assert refusals(command) == {"launch.allow_flags"} and "private-name" not in str(judge(command))
    assert refusals(command, allow_flags=["--settings"]) == set()


def test_leaving_out_the_settings_that_hold_the_hook_is_refused(project):
    hook = {"PreToolUse": [{"hooks": [{"type": "command", "command": "gateseal hook claude"}]}]}
    (project / ".claude").mkdir()
    (project / ".claude" / "settings.local.json").write_text(json.dumps({"hooks": hook}))
    assert refusals(f"{CLAUDE} --setting-sources user,local") == set()
    assert refusals(f"{CLAUDE} --setting-sources user,project") == {"protect-hooks"}


def test_an_unknown_flag_is_refused_with_the_key_that_admits_it(cli, policy):
    command = shlex.split(f"{CLAUDE} --brand-new")
    said = cli("run", "--dry-run", "--", *command, expect=3).stdout
    assert "--brand-new" in said and "launch.allow_flags" in said

    admitting = policy(launch={"allow_flags": ["--brand-new"]})
    cli("run", "--dry-run", "--policy", admitting, "--", *command)


def test_an_admitted_flag_cannot_swallow_the_mode():
    command = "claude --brand-new --permission-mode plan"
    assert refusals(command, allow_flags=["--brand-new"]) == {"launch.unclear"}


def test_no_policy_admits_a_flag_that_turns_hooks_off():
    assert refusals(f"{CLAUDE} --bare", allow_flags=["--bare"]) == {"protect-hooks"}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (CLAUDE, "CLAUDE_CODE_SIMPLE"),
        (CLAUDE, "CLAUDE_CONFIG_DIR"),
        (CODEX, "CODEX_HOME"),
        (GEMINI, "GEMINI_CLI_SYSTEM_SETTINGS_PATH"),
    ],
)
def test_a_variable_that_moves_settings_must_be_admitted(monkeypatch, command, name):
    monkeypatch.setenv(name, "1")
    assert refusals(command, **WITH_GEMINI) == {"launch.allow_environment"}
    assert refusals(command, **WITH_GEMINI, allow_environment=[name]) == set()


def test_a_variable_that_names_the_usual_folder_changes_nothing(monkeypatch, user_home):
    monkeypatch.setenv("CODEX_HOME", f"{user_home}/.codex/")
    assert refusals(CODEX) == set()


def test_a_project_that_switches_the_installed_hook_off_is_refused(user_home, project):
    hook = {"PreToolUse": [{"hooks": [{"type": "command", "command": "gateseal hook claude"}]}]}
    for folder, settings in ((user_home, {"hooks": hook}), (project, {"disableAllHooks": True})):
        assert refusals(CLAUDE) == set()
        (folder / ".claude").mkdir()
        (folder / ".claude" / "settings.json").write_text(json.dumps(settings))
    assert refusals(CLAUDE) == {"protect-hooks"}


@pytest.mark.parametrize("folder", [".", "part"])
@pytest.mark.parametrize(
    "text", ['{"disableAllHooks": true}', '{"disableAllHooks": false, "disableAllHooks": true}']
)
def test_settings_count_up_to_the_project_even_if_unreadable(
    cli, project, monkeypatch, folder, text
):
    cli("install", "claude")
    for each in (".git", "part", f"{folder}/.claude"):
        (project / each).mkdir()
    monkeypatch.chdir(project / "part")
    assert refusals(CLAUDE) == set()
    (project / folder / ".claude/settings.local.json").write_text(text)
    assert refusals(CLAUDE) == {"protect-hooks"}


def test_a_policy_can_say_which_file_is_the_engine(engine):
    assert refusals(CLAUDE, programs=["/usr/local/bin/*"]) == {"launch.programs"}
    assert refusals(CLAUDE, programs=["~/bin/claude"]) == set()


def test_a_cycleseal_policy_loads_unchanged_over_the_defaults():
    file = DATA / "launch" / "cycleseal-policy.json"
    assert judge("echo -n hi --permission-mode plan", file).decision == "allow"
    for command in (CODEX, "echo hi", "echo -s danger-full-access", "echo -s plan -- --yolo"):
        assert judge(command, file).decision == "deny"


def test_an_empty_list_of_modes_refuses_every_mode():
    for empty in ([], None):
        assert judge(CLAUDE, {"permission_modes_allow": empty}).decision == "deny"


def test_a_policy_may_admit_the_bypass_mode_by_name():
    launch = {"permission_modes_allow": ["bypassPermissions"], "permission_modes_deny": []}
    assert refusals("claude --permission-mode bypassPermissions", **launch) == set()


def test_a_misspelt_member_of_a_cycleseal_policy_is_an_error():
    with pytest.raises(InvalidPolicy, match="deny_flags"):
        judge(CLAUDE, {"engines": ["claude"], "deny_flag": ["--verbose"]})


def test_a_dry_run_needs_no_engine_and_makes_nothing(cli, user_home):
    answer = json.loads(cli("run", "--dry-run", "--json", "astra", "-sread-only", "hi").stdout)
    assert (answer["decision"], answer["mode"], answer["program"]) == ("allow", "read-only", None)
    assert [path.name for path in user_home.rglob("*")] == ["project"]
