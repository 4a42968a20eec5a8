"""Waivers and held actions in `policy replay` and `report`, and replaying hosts' transcripts."""

import json
import shutil
from contextlib import suppress

import pytest

from gateseal import Gate, Held
from support import DATA
from support.rig import repository


def run(command):
    with suppress(Held):
        Gate().enforce("Bash", {"command": command}, session="one")


def test_a_hold_and_its_release_are_one_action_and_the_saved_policy_is_the_measure(
    cli, approver, project
):
    for _ in range(2):
        run("touch /srv/a")
        run("touch /srv/a")
        exception = approver.desk.pending()[0].exception
        approver.approve()
        run("touch /srv/a")
    for _ in range(5):
        run("ls")
    saved, new = approver.home.policy_file, project / "new.toml"
    new.write_text(saved.read_text() + exception)
    assert "2 of 7 recorded actions would change" in cli("policy", "replay", new).stdout

    shutil.copy(new, saved)
    assert cli.json("policy", "replay", new) == {"changes": [], "replayed": 7, "skipped": 0}
    saved.write_text("broken")
    assert "2 of 7" in cli("policy", "replay", new).stdout


def test_waivers_count_in_replay_and_in_the_report(cli, approver, project, user_home):
    repository(user_home / "lib")
    run("touch ../lib/a")
    run("touch ../lib/b")
    id = approver.waive()
    assert approver.desk.pending() == []
    for name in "abcd":
        run(f"touch ../lib/{name}")
    approver.desk.revoke(id)

    replayed = cli.json("policy", "replay", "coding")
    assert replayed == {"changes": [], "replayed": 4, "skipped": 0, "waived": 2}
    for stricter in ("rules.outside-project.once = true", "approval.waiver_seconds = 60"):
        (project / "new.toml").write_text(f'extends = "coding"\n{stricter}')
        changes = cli.json("policy", "replay", "new.toml")["changes"]
        assert [(each["summary"][-1], each["after"]) for each in changes] == [
            ("c", "ask"),
            ("d", "ask"),
        ]

    report = cli.json("report")
    assert report["waivers"] == {"signed": 1, "revoked": 1, "released": 3}
    assert report["holds"]["unanswered"] == 0
    assert [each["kind"] for each in report["events"]] == ["approval", "waiver", "revocation"]
    assert f"waiver {id}, by scripted: In the project {project}," in cli("report").stdout
    assert "waivers,,released,3" in cli("report", "--format", "csv").stdout


def write_claude(file, cwd, commands):
    file.parent.mkdir(parents=True, exist_ok=True)
    lines = (
        {
            "type": "assistant",
            "sessionId": file.stem,
            "cwd": str(cwd),
            "timestamp": f"2026-01-{number + 1:02}T12:00:00.000Z",
            "message": {"content": [{"type": "tool_use", "id": f"c{number}", **call}]},
        }
        for number, command in enumerate(commands)
        for call in [{"name": "Bash", "input": {"command": command}}]
    )
    file.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def test_history_is_judged_with_no_home_and_the_best_waivers_are_named(cli, user_home, project):
    lib, other = repository(user_home / "lib"), repository(user_home / "other")
    token, history = "ghp_" + "a1" * 18, user_home / ".claude" / "projects"
    edits = [f"touch ../lib/{name}" for name in "abcd"]
    rest = ["ls", "cat ~/.ssh/id_rsa", f"npm publish --token={token}", "git push origin main"]
    write_claude(history / "a" / "one.jsonl", project, edits + rest)
    write_claude(history / "b" / "two.jsonl", other, edits[:1])
    before = sorted(user_home.rglob("*"))

    found = cli.json("policy", "replay", "--transcripts")
    assert found["decisions"] == {"allow": 1, "ask": 7, "deny": 1}
    assert (found["sessions"], found["questions_with_waivers"]) == (2, 4)
    words = f"writing anything in {lib} (rule outside-project)"
    assert found["waivers"] == [{"project": str(project), "words": words, "spares": 3}]
    printed = cli("policy", "replay", "--transcripts").stdout
    assert words in printed and "npm publish" in printed and token not in printed
    assert sorted(user_home.rglob("*")) == before

    recent = cli.json("policy", "replay", "--transcripts", history / "a", "--since", "2026-01-08")
    assert recent["replayed"] == 1


def test_an_example_from_history_hides_what_is_under_a_secrets_name(cli, project):
    (policy := project / "p.toml").write_text(
        'default = "allow"\n[rules.logins]\ndecision = "deny"\nwhen = { tool = "log_in" }\n'
    )
    call = {"type": "tool_use", "name": "log_in", "input": {"user": "ada", "password": "tulips"}}
    line = {"type": "assistant", "sessionId": "s", "message": {"content": [call]}}
    (project / "one.jsonl").write_text(f"{json.dumps(line)}\n")

    printed = cli("policy", "replay", policy, "--transcripts", "one.jsonl").stdout
    assert "ada" in printed and "tulips" not in printed


def test_what_no_waiver_covers_gets_an_exception_that_works(cli, project):
    (policy := project / "p.toml").write_text('extends = "coding"\nrules.publish.once = true\n')
    write_claude(project / "one.jsonl", project, ["npm publish"] * 3)
    arguments = ("policy", "replay", policy, "--transcripts", "one.jsonl")

    found = cli.json(*arguments)
    [exception] = found["exceptions"]
    assert (found["waivers"], exception["spares"]) == ([], 3)
    policy.write_text(policy.read_text() + exception["toml"])
    assert cli.json(*arguments)["decisions"] == {"allow": 3, "ask": 0, "deny": 0}


@pytest.mark.parametrize("host", ["claude", "codex", "gemini"])
def test_each_hosts_real_transcript_is_read(cli, project, host):
    (project / "p.toml").write_text(
        'extends = "coding"\n[rules.own]\ndecision = "deny"\nwhen.input.command = "*exit 3*"'
    )
    path = DATA / "transcripts" / f"{host}.jsonl"
    found = cli.json("policy", "replay", "p.toml", "--transcripts", path)
    assert found["decisions"]["allow"] > 2 and found["skipped"] == 0
    assert {each["rule"]: each["stops"] for each in found["rules"]}["own"] == 1
    # Codex started a bare `sh`. Its patches are understood, and its typing raises no hook.
    assert found["decisions"]["ask"] == (1 if host == "codex" else 0)


def test_geminis_calls_are_judged_in_the_folder_that_it_notes(cli, user_home, project):
    (chats := user_home / ".gemini/tmp/app/chats").mkdir(parents=True)
    (chats.parent / ".project_root").write_text("/srv/app")
    shutil.copy(DATA / "transcripts" / "gemini.jsonl", chats / "session-1.jsonl")
    (project / "p.toml").write_text('[rules.own]\ndecision = "deny"\nwhen.project = "/srv/app"')
    found = cli.json("policy", "replay", "p.toml", "--transcripts")
    assert found["decisions"]["deny"] == found["replayed"] > 0


def test_a_wrong_path_or_no_policy_is_explained(cli, project):
    (project / "notes.jsonl").write_text("{}\n")
    assert (
        "not a transcript" in cli("policy", "replay", "--transcripts=notes.jsonl", expect=2).stderr
    )
    assert "gone" in cli("policy", "replay", "--transcripts", "gone", expect=2).stderr
    assert "skipped" in cli("policy", "replay", "--transcripts", ".").stderr
    assert "NEW" in cli("policy", "replay", expect=2).stderr
