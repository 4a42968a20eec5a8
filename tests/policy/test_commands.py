import json
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import jsonschema
import pytest

import gateseal.policy
from gateseal import Denied, Gate, Held
from gateseal.clock import format_time, now
from support import DATA

CONTRACTS = DATA / "agentcontract"


def test_init_writes_a_valid_policy_and_never_replaces_one_unasked(cli, gate_home):
    for _ in range(2):
        cli("policy", "init")
    assert "is valid" in cli("policy", "validate", "--strict").stdout
    (gate_home / "policy.toml").write_text("mine")
    assert "--force" in cli("policy", "init", expect=2).stderr
    assert (gate_home / "policy.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "path"),
    [
        (["--contract"], "project/my-agent.json"),
        (["bot", "--contract", "--hermes"], ".hermes/contracts/bot.json"),
    ],
)
def test_a_scaffolded_contract_is_useful_and_not_wide_open(cli, user_home, arguments, path):
    cli("policy", "init", *arguments)
    gate = Gate(user_home / path)
    assert gate.check("write_file", {"path": "a.py"}).decision == "allow"
    assert gate.check("terminal", {"command": "make"}).decision == "ask"
    for tool, input in (
        ("read_file", {"path": ".env"}),
        ("write_file", {"path": "~/a"}),
        ("x", {}),
    ):
        assert gate.check(tool, input).decision == "deny"


def test_check_says_where_a_link_leads(cli, user_home, project):
    (project / "notes").symlink_to(user_home / ".ssh/id_rsa")

    told = cli("check", "cat notes", expect=3).stdout

    assert f"read {project}/notes (really {user_home}/.ssh/id_rsa)" in told


def test_validate_checks_the_projects_file_too(cli, project):
    cli("policy", "init")
    cli("policy", "init", "gateseal.toml")
    assert cli("policy", "validate").stdout.count("is valid") == 2
    (project / "gateseal.toml").write_text('[rules.a]\ndecision = "allow"')
    assert "gateseal.toml:1:8: rules.a" in cli("policy", "validate", expect=2).stderr


def test_a_file_is_taken_by_itself_and_a_policy_with_the_projects_file(cli, project):
    (project / "gateseal.toml").write_text("broken")
    cli("policy", "validate", "coding")
    assert "gateseal.toml" in cli("policy", "validate", "--policy", "coding", expect=2).stderr
    assert "not both" in cli("policy", "show", "coding", "--policy", "read-only", expect=2).stderr


def test_a_broken_projects_file_denies_its_line_of_a_batch_and_no_other(cli, project, tmp_path):
    (project / "gateseal.toml").write_text("broken")
    lines = [json.dumps({"tool": "t", "cwd": str(folder)}) for folder in (project, tmp_path)]
    done = cli("check", "--batch", "-", input="\n".join(lines))
    assert [json.loads(line)["decision"] for line in done.stdout.splitlines()] == ["deny", "allow"]
    assert "line 1" in done.stderr


def test_validate_runs_examples_and_gives_problems_as_data(cli, project):
    (project / "p.toml").write_text(
        'extends = "coding"\n[rules.r]\ndecision = "deny"\nwhen.program = "make"\n'
        'examples.deny = ["make", { tool = "Bash", input.command = "ninja" }]\n'
    )
    result = cli.json("policy", "validate", "p.toml", expect=2)
    (problem,) = result["problems"]
    assert (result["ok"], result["examples"]) == (False, 2)
    assert (problem["line"], problem["column"]) == (5, 26)
    assert "gets allow" in problem["cause"]


def test_validate_refuses_a_contract_that_contradicts_itself(cli):
    cli("policy", "validate", CONTRACTS / "contract-valid.json")
    failed = cli("policy", "validate", CONTRACTS / "contract-invalid-overlap.json", expect=2)
    assert '"shell" is in both' in failed.stderr


def test_the_schema_accepts_what_loads_and_refuses_misspellings(cli):
    schema = json.loads(cli("policy", "schema").stdout)
    assert jsonschema.validators.validator_for(schema) is jsonschema.Draft202012Validator
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for preset in Path(gateseal.policy.__file__).with_name("presets").glob("*.toml"):
        validator.validate(tomllib.loads(preset.read_text()))
    validator.validate({"rules": {"a": {"when": {"input": {"a": {"b": [1]}}, "input.c": "x"}}}})
    for bad in ({"tol": "x"}, {"effect": "wirte"}, {"path": []}, {}):
        assert not validator.is_valid({"rules": {"a": {"when": bad}}})
    for bad in ({"input": {}}, {"input": {"a": None}}, {"tool": 1}, {"recursive": "yes"}):
        assert not validator.is_valid({"rules": {"a": {"when": bad}}})
    for bad in ({"defualt": "ask"}, {"rules": {"a b": {}}}, {"version": 2}):
        assert not validator.is_valid(bad)
    contract_schema = json.loads(cli("policy", "schema", "--contract").stdout)
    jsonschema.validate(
        json.loads((CONTRACTS / "contract-valid.json").read_text()), contract_schema
    )


def test_show_gives_the_merged_rules_and_their_origins(cli, project):
    (project / "p.toml").write_text('extends = "coding"\n[rules.publish]\nunless.program = "npm"')
    (project / "gateseal.toml").write_text('[rules.all]\ndecision = "ask"')
    shown = cli("policy", "show", "--policy", "p.toml").stdout
    assert f'{{ program = "npm" }},  # from {project / "p.toml"}' in shown
    assert {"publish", "protect-hooks", "project:all"} < tomllib.loads(shown)["rules"].keys()
    (rule,) = cli.json("policy", "show", "p.toml", "--rule", "publish")["rules"]
    assert rule["origins"] == ["coding", str(project / "p.toml")]


def attempt(gate, approver, command, answer=None):
    try:
        gate.enforce("Bash", {"command": command})
    except Held as held:
        if answer:
            getattr(approver, answer)(held.ticket)
            attempt(gate, approver, command)
    except Denied:
        pass


@pytest.mark.parametrize("name", [".", "/", ".."])
def test_a_folder_is_no_name_for_a_contract(cli, name):
    assert "folder" in cli("policy", "init", "--contract", name, expect=2).stderr


def test_replay_lists_what_would_change_and_changes_nothing(cli, approver, project):
    gate = Gate()
    for command in ("ls", "make", "date", "date", "date", "cat ~/.ssh/id_rsa", "touch /srv/a"):
        attempt(gate, approver, command)
    attempt(gate, approver, "npm publish", "approve")
    attempt(gate, approver, "sudo id", "reject")
    attempt(gate, approver, "make TOKEN=ghp_" + "a1" * 18)
    with suppress(Denied):
        gate.enforce("Bash", ["not an object"])
    before = cli.records()
    assert cli.json("policy", "replay", "coding") == {"changes": [], "replayed": 10, "skipped": 1}

    (project / "new.toml").write_text(
        'extends = "coding"\n[rules]\noutside-project.unless.path = "/srv/**"\n'
        'no-make = { decision = "deny", when.program = "make" }\n'
        'dates = { decision = "allow", when.program = "date", limit = "2/hour" }\n'
    )
    changes = cli.json("policy", "replay", "new.toml")["changes"]
    assert [(c["summary"], c["before"], c["after"], c["approximate"]) for c in changes] == [
        ("make", "allow", "deny", False),
        ("date", "allow", "deny", False),
        ("touch /srv/a", "ask", "allow", False),
        ("make TOKEN=[masked]", "allow", "deny", True),
    ]
    assert "4 of 10 recorded actions would change" in cli("policy", "replay", "new.toml").stdout
    assert cli.records() == before


def test_replay_since_a_time_counts_what_had_used_up_a_limit_before(cli, approver, project):
    (project / "limit.toml").write_text(
        '[rules]\ndates = { decision = "allow", when.program = "date", limit = "1/day" }\n'
    )
    gate = Gate("limit.toml")
    attempt(gate, approver, "date")
    time.sleep(0.002)
    since = format_time(now())
    attempt(gate, approver, "date")

    replayed = cli.json("policy", "replay", "limit.toml", "--since", since)

    assert [(each["before"], each["after"]) for each in replayed["changes"]] == [("allow", "deny")]
    replayed = cli.json("policy", "replay", "limit.toml", "--since", since, "--policy=limit.toml")
    assert replayed == {"changes": [], "replayed": 1, "skipped": 0}


def test_a_projects_file_is_replayed_on_top_of_the_policy_and_for_that_project(
    cli, approver, project, tmp_path
):
    rule = '[rules]\nown = {{ decision = "deny", when.program = "{}" }}\n'
    (project / "gateseal.toml").write_text(rule.format("date"))
    gate = Gate()
    for command in ("date", "make", "cat ~/.ssh/id_rsa"):
        attempt(gate, approver, command)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    gate.enforce("Bash", {"command": "make other"}, cwd=str(elsewhere), session="other")
    (project / "gateseal.toml").write_text(rule.format("make"))

    changes = cli.json("policy", "replay", "gateseal.toml")["changes"]

    assert [(c["summary"], c["after"]) for c in changes] == [("date", "allow"), ("make", "deny")]


def test_suggest_prints_exceptions_that_work_for_what_is_approved_again_and_again(
    cli, approver, gate_home
):
    gate, file = Gate(), gate_home / "policy.toml"
    wanted = ["npm publish", "npm publish", "touch /srv/notes/a", "touch /srv/notes/b"]
    for command in [*wanted, "touch /etc/once", "cargo publish", "cargo publish"]:
        attempt(gate, approver, command, "approve")
    attempt(gate, approver, "cargo publish", "reject")
    before = file.read_text()
    suggested = cli("policy", "suggest").stdout
    assert file.read_text() == before

    file.write_text(before + suggested)
    for command in wanted:
        assert gate.check("Bash", {"command": command}).decision == "allow"
    for command in ("touch /etc/once", "cargo publish", "touch /srv/notes/c"):
        assert gate.check("Bash", {"command": command}).decision == "ask"
    assert cli.json("policy", "suggest") == []
