import json
import sqlite3

import pytest

from gateseal.approval.proof import approver_for
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster
from gateseal.evidence import home_checks
from gateseal.home import Home
from gateseal.hosts import HOSTS, Places
from gateseal.hosts.doctor import diagnose
from gateseal.hosts.install import plan_install
from gateseal.keys import SigningKey, custody


@pytest.fixture
def home(approver):
    return approver.home


def install(name, home, scope="user"):
    plan = plan_install(HOSTS[name], scope, Places.here(), home, None, ingest=False)
    with plan.applied():
        return plan.hooks_file


def faults(home):
    """Each one that is found, with its fix."""
    found = diagnose(Home(home.path), None, Places.here())
    assert all(each.fix for each in found.findings if each.status != "ok")
    return "\n".join(
        f"{each.status} {each.check}: {each.message} {each.fix}"
        for each in found.findings
        if each.status != "ok"
    )


def test_a_sound_set_up_is_guarded_and_says_who_is_on_trust(cli, home, approver):
    install("claude", home)

    found = cli.json("doctor")

    assert (found["ok"], found["level"]) == (True, "guarded")
    passed = {each["check"] for each in found["findings"] if each["status"] == "ok"}
    assert passed == {
        *("home", "custody", "modes", "policy", "ledger", "approvers", "undo", "claude", "client")
    }
    assert f"on trust: {approver.key.public.did}" in cli("doctor").stdout
    assert cli.records()[-1]["data"]["rules"] == ["protect-hooks"]


def test_doctor_makes_no_home(cli, gate_home):
    found = cli.json("doctor", expect=1)

    assert (found["level"], found["findings"][0]["fix"]) == ("none", "Run: gateseal init")
    assert not gate_home.exists()


def test_a_host_without_its_hook_is_a_problem_unless_another_has_one(home, user_home):
    (user_home / ".claude").mkdir()
    assert "problem claude: Claude Code is not gated. Run: gateseal install claude" in faults(home)

    install("gemini", home)
    assert "warning claude" in faults(home)


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "finding"),
    [
        ("claude", "settings.json", "{", '{"disableAllHooks": true,', '"disableAllHooks" in'),
        ("claude", "settings.json", "{", '{"model": 5,', 'its "model" is not valid'),
        ("claude", "settings.json", "{", "{,", "not valid JSON"),
        ("claude", "settings.json", '"hooks": [', '"matcher": "Bash", "hooks": [', "misses some"),
        ("claude", "settings.json", '"command": "', '"command": "exit 0; ', "call through"),
        ("claude", "settings.json", "client.py", "gone.py", "without judging"),
        ("codex", "hooks.json", "3600", "3601", "it is not trusted"),
        ("codex", "config.toml", "trusted_hash", "enabled = false\ntrusted_hash", "switched off"),
        ("codex", "config.toml", "[", "[features]\nhooks = false\n[", "[features] hooks"),
        ("gemini", "settings.json", "3600000", "60000", "could run unapproved"),
        ("gemini", "settings.json", "{", '{"hooksConfig": {"enabled": false},', '"enabled"'),
        (
            *("gemini", "settings.json", "{"),
            *('{"hooksConfig": {"disabled": ["gateseal hook gemini"]},', '"disabled"'),
        ),
    ],
)
def test_a_hook_that_would_not_block_is_found(home, name, file, old, new, finding):
    path = install(name, home).with_name(file)
    path.write_text(path.read_text().replace(old, new, 1))

    found = diagnose(home, None, Places.here())

    assert (found.ok, found.level) == (False, "none")
    assert any(finding in each.message and each.fix for each in found.findings)


def test_a_command_in_a_projects_settings_is_never_run(home, project):
    handler = {"type": "command", "command": f"touch {project}/ran # gateseal hook claude"}
    (project / ".claude").mkdir()
    settings = {"hooks": {"PreToolUse": [{"hooks": [handler]}]}}
    (project / ".claude/settings.json").write_text(json.dumps(settings))

    assert "was not tried" in faults(home)
    assert not (project / "ran").exists()


def test_a_hook_in_two_scopes_is_reported(home):
    install("claude", home)
    install("claude", home, "project")

    assert "an approval for each. Keep one: gateseal uninstall claude" in faults(home)


def test_faults_in_the_gate_itself_are_found(home, project):
    home.path.chmod(0o755)
    custody.save_key(home.record_key_file, SigningKey.generate())
    home.policy_file.write_text("extend = 1")
    (project / "gateseal.toml").write_text("[")

    found = faults(home)

    assert f"Run: chmod 700 {home.path}" in found
    assert "problem custody" in found
    assert found.count("problem policy") == 2


def test_an_edited_record_is_found(home):
    with sqlite3.connect(home.store.path) as database:
        triggers = database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
        for (name,) in triggers.fetchall():
            database.execute(f"DROP TRIGGER {name}")
        database.execute("UPDATE records SET canonical = replace(canonical, 'added', 'reset')")
    database.close()

    assert "problem ledger: It fails at record 1" in faults(home)
    assert home_checks.check_head(Home(home.path)).status == "problem"


def test_a_reset_is_always_reported(home):
    key = SigningKey.generate().public
    change_roster(home, RosterChange("reset", approver_for(key)), "someone")

    assert f"The approvers were reset, and nobody signed for {key.did}" in faults(home)


def test_a_checkpoint_kept_elsewhere_makes_it_witnessed(cli, home, user_home):
    (user_home / "elsewhere").mkdir()
    with home.policy_file.open("a") as policy:
        policy.write(f'\n[anchor]\nfolder = "{user_home}/elsewhere"\n')
    assert "no checkpoint has reached it" in faults(home)

    cli("witness", "push")

    assert diagnose(home, None, Places.here()).level == "witnessed"


def test_the_gates_checks_need_no_private_key(home):
    for file in (home.record_key_file, home.checkpoint_key_file):
        file.write_text("not a key")
    fresh = Home(home.path)

    findings = [
        home_checks.check_home(fresh),
        home_checks.check_head(fresh),
        home_checks.check_chain(fresh),
    ]
    findings += [*home_checks.check_modes(fresh), *home_checks.check_approvers(fresh)]

    assert {each.status for each in findings} == {"ok"}
    assert home_checks.check_custody(fresh).status == "problem"


def test_a_folder_that_gemini_does_not_trust_is_reported(home, user_home, project):
    rules = install("gemini", home).with_name("trustedFolders.json")

    rules.write_text(json.dumps({str(user_home): "TRUST_FOLDER"}))
    assert "until you trust" not in faults(home)
    rules.write_text(json.dumps({str(user_home): "TRUST_FOLDER", str(project): "DO_NOT_TRUST"}))
    assert "until you trust" in faults(home)


def test_a_database_that_is_down_is_one_finding_among_the_others(home, postgres_server):
    database = postgres_server.new_database()
    home.share(database.login("gate"))
    database.drop()
    home.path.chmod(0o755)

    found = diagnose(Home(home.path), None, Places.here())

    by_check = {each.check: each for each in found.findings}
    assert by_check["ledger"].status == "problem"
    assert "Cannot reach the database" in by_check["ledger"].message
    assert (by_check["modes"].status, by_check["policy"].status) == ("problem", "ok")
    assert not any("backup" in (each.fix or "") for each in found.findings)


@pytest.mark.parametrize("scope", ["user", "project"])
def test_a_command_with_a_zero_byte_is_a_finding(home, scope):
    file = install("claude", home, scope)
    file.write_text(file.read_text().replace("/.gateseal", "/\\u0000"))

    assert "problem claude: The hook in" in faults(home)


@pytest.mark.parametrize("name", ["claude", "gemini"])
def test_entries_as_the_last_release_wrote_them_still_guard(home, name):
    file = install(name, home, "project")
    settings = json.loads(file.read_text())
    settings["hooks"].pop("PermissionRequest", None)
    for [group] in settings["hooks"].values():
        group["hooks"][0].pop("env", None)
    file.write_text(json.dumps(settings))

    assert diagnose(home, None, Places.here()).level == "guarded"
    assert ("too old to answer" in faults(home)) == (name == "claude")
