"""`--all`."""

import csv
import json
import time

import pytest

from gateseal.evidence.checkpoints import sign_checkpoint
from gateseal.keys import SigningKey
from gateseal.ledger.checkpoints import Checkpoint, file_name
from support.ledgers import cut, hold
from support.team import DEPLOY


@pytest.fixture
def homes(team, monkeypatch):
    (one, first), (two, second) = team.add_gate("one"), team.add_gate("two")
    for number, gate in enumerate((first, second, first)):
        gate.enforce(f"step{number}")
        time.sleep(0.002)
    team.approver.approve(hold(second, DEPLOY))
    second.enforce(*DEPLOY)
    monkeypatch.setenv("GATESEAL_HOME", str(team.desk.path))
    return one, two


def test_log_merges_the_gates_by_time(homes, cli):
    for limit, expected in ((0, ["one", "two", "one"]), (2, ["two", "one"])):
        lines = cli("log", "--all", "--tool", "step*", "-n", limit, "--json").stdout.splitlines()
        assert [json.loads(line)["gate"] for line in lines] == expected
    only = cli("log", "--all", "--key", homes[1].first_key.did).stdout.splitlines()
    assert {line.split()[0] for line in only} == {"two"}


def test_report_sums_up_the_gates(homes, cli):
    report = cli.json("report", "--all")
    assert [each["report"]["decisions"]["allow"] for each in report["gates"]] == [2, 2]
    assert (report["totals"]["allow"], report["totals"]["approved"]) == (4, 1)
    rows = csv.DictReader(cli("report", "--all", "--format", "csv").stdout.splitlines())
    assert [row["gate"] for row in rows if row["section"] == "approver"][:1] == ["two"]
    assert "(all)" in cli("report", "--all").stdout


def test_an_export_of_the_fleet_verifies_with_no_home_or_database(homes, team, cli, project):
    cli("export", "--all", "--out", "fleet.jsonl")
    keys = team.desk.trusted_gates_file.read_text().replace("\n", "\r\n\r\n")
    (project / "keys").write_bytes(f"# our gates\r\n{keys}".encode("utf-16"))
    check = ("verify", "fleet.jsonl", "--all", "--key", "keys", "--home", project / "none")
    result = cli.json(*check)
    assert result["records"] == sum(home.store.size() for home in homes)
    assert cli.json("verify", "--all")["records"] == result["records"]

    lines = (project / "fleet.jsonl").read_text().splitlines(keepends=True)
    first = homes[0].store.size()
    for kept, cause in (
        (lines[:first], "two: its ledger is missing"),
        (lines[:2] + lines[3:], "one: "),
        (lines + lines[:first], "twice"),
        (lines[1:], "not listed"),
    ):
        (project / "fleet.jsonl").write_text("".join(kept))
        assert cause in cli.json(*check, expect=1)["problems"][0]["reason"]


@pytest.mark.parametrize("command", ["log", "report", "export", "verify"])
def test_a_listed_gate_whose_ledger_is_missing_fails(homes, team, cli, command):
    unknown = cli(command, "--all", "--key", SigningKey.generate().public.did, expect=1)
    assert "missing" in unknown.stdout + unknown.stderr
    team.database.sql("DELETE FROM records WHERE ledger = %s", homes[1].ledger)
    emptied = cli(command, "--all", expect=1)
    assert "two" in emptied.stdout + emptied.stderr


def test_only_a_checkpoint_shows_an_auditor_that_a_tail_was_cut(
    homes, team, cli, project, monkeypatch
):
    (project / "kept").mkdir()
    for home in homes:
        note = sign_checkpoint(home)
        name = file_name(Checkpoint.open(note, home.writer.lineage().log))
        (project / "kept" / name).write_text(str(note))
    cli("verify", "--all", "--checkpoint", "kept")
    monkeypatch.setattr("support.ledgers.DATABASE", team.database)
    cut(homes[0], 4)
    cli("verify", "--all")
    assert "it was cut" in cli("verify", "--all", "--checkpoint", "kept", expect=1).stdout


def test_all_needs_keys_and_an_auditors_login(homes, cli):
    at_a_gate = ("verify", "--all", "--home", homes[0].path)
    assert "team trust" in cli(*at_a_gate, expect=2).stderr
    assert "auditor" in cli(*at_a_gate, "--key", homes[1].first_key.did, expect=2).stderr
