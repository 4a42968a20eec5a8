"""Checks that rest on the last verified checkpoint."""

import json
from contextlib import ExitStack, contextmanager

import pytest

from gateseal import Gate, clock
from gateseal.evidence import recent
from gateseal.home import Home
from gateseal.store.rows import BLOCK, Selection
from support.approver import ScriptedApprover
from support.ledgers import RISKY, cut, grow, hold, insert, signed, successor, tampering

PUSH = ("Bash", {"command": "git push origin main"})
in_either_store = pytest.mark.usefixtures("back_then", "either_store")
DAILY = ("report", "--since", "1d")


@pytest.fixture
def ago(monkeypatch):
    @contextmanager
    def travel(span):
        now = clock.now
        with monkeypatch.context() as patch:
            patch.setattr(clock, "now", lambda: now() - span)
            yield

    return travel


@pytest.fixture
def back_then(ago):
    """Whatever is set up between this and `person` happened three days ago."""
    with ExitStack() as stack:
        stack.enter_context(ago(3 * clock.DAY))
        yield stack


@pytest.fixture
def person(back_then, cli, monkeypatch):
    """Their ledger has three old blocks, with a waiver and a change of key, and is verified."""
    monkeypatch.setattr(recent, "_SHORT", 2 * BLOCK)
    with back_then:
        person = ScriptedApprover()
        person.waive(hold(Gate(), PUSH), span=5 * clock.DAY)
        person.home.rotate_key()
        grow(person.home, 3 * BLOCK + 20)
    cli("verify")
    return person


def checkpoint_file():
    return Home().path / "verified.json"


def both_ways(cli, *command):
    """The report that rests on the checkpoint, once it is known to equal a whole one."""
    resting = cli.json(*command)
    checkpoint_file().unlink()
    whole = cli.json(*command)
    assert "resting" not in whole["ledger"]
    skipped = resting["ledger"].pop("resting")["records"]
    for report in (resting, whole):
        del report["made"], report["since"]
        del report["ledger"]["head"]
    assert resting == whole
    return resting, skipped


def edit(seq):
    with tampering(Home()) as database:
        database.execute(f"UPDATE details SET detail = '{{}}' WHERE seq = {seq}")


@in_either_store
def test_a_days_report_is_the_same_without_reading_the_old_records(cli, person):
    gate = Gate()
    gate.enforce(*PUSH)
    person.approve(hold(gate))
    person.home.rotate_key()
    with gate.enforce(*RISKY):
        pass
    cli("erase", "30", "--yes")

    report, skipped = both_ways(cli, *DAILY)

    assert skipped == 2 * BLOCK
    assert (report["waivers"]["released"], report["holds"]["released_by_grant"]) == (1, 1)
    assert (report["events"][0]["name"], report["ledger"]["details_erased"]) == ("scripted", 1)


@in_either_store
def test_each_command_says_what_it_rests_on(cli, person):
    said = f"The first {2 * BLOCK} records rest on the last verified checkpoint"

    assert said in cli(*DAILY).stdout
    assert said in cli("doctor", expect=None).stdout
    assert said in cli("policy", "replay", "coding", "--since", "1d").stdout
    assert cli.json("health")["resting"]["records"] == 2 * BLOCK
    assert f"ledger,resting,records,{2 * BLOCK}" in cli(*DAILY, "--format", "csv").stdout
    assert "resting" not in cli("report", "--json").stdout
    assert cli.json("verify")["records"] == Home().store.size()


def test_the_checkpoint_moves_on_and_an_earlier_period_still_counts_in_full(cli, person):
    grow(person.home, 3 * BLOCK)
    cli.json("health")

    assert cli.json("health")["resting"]["records"] == 5 * BLOCK
    assert both_ways(cli, *DAILY)[0]["decisions"]["deny"] == 3 * BLOCK


def test_a_hold_and_a_release_from_before_the_period_are_followed_into_it(cli, person):
    gate = Gate()
    with gate.enforce("Bash", {"command": "make"}):
        grow(person.home, BLOCK)
        ticket = hold(gate)
        held = person.home.store.size() - 1
        grow(person.home, 3 * BLOCK)
        cli.json("health")
        person.approve(ticket)

    assert cli.json("health")["resting"]["records"] == held


def test_records_sealed_before_the_clock_was_set_back_still_count(cli, person, ago):
    grow(person.home, 7)
    with ago(2 * clock.DAY):
        grow(person.home, 3 * BLOCK)
    cli("verify")

    assert both_ways(cli, *DAILY)[0]["decisions"]["deny"] == 7


def test_an_edit_in_the_period_is_always_found(cli, person):
    grow(person.home, 3 * BLOCK)
    cli("verify")
    edit(3 * BLOCK + 100)

    result = cli(*DAILY, expect=1)

    assert result.stdout == ""
    assert f"at record {3 * BLOCK + 100}" in result.stderr
    assert "audit_invalid" in cli("health", expect=2).stdout


def test_the_keys_holder_cannot_get_a_forged_approval_counted(cli, person):
    person.approve(hold(Gate()))
    [approved] = person.home.store.records(Selection(kind="approved", start=BLOCK))
    again = successor(person.home, kind="approved", data=approved.read_body().data)
    insert(person.home, signed(*again))

    assert "approved before" in cli(*DAILY, expect=1).stderr


def test_an_old_edit_is_found_by_verify_and_then_by_everything(cli, person):
    edit(30)
    cli(*DAILY)
    cli("health")

    cli("verify", expect=1)
    cli(*DAILY, expect=1)
    assert "audit_invalid" in cli("health", expect=2).stdout
    assert "It fails at record 30" in cli("doctor", expect=None).stdout


def test_a_tail_cut_from_under_a_signed_checkpoint_is_found(cli, person):
    cli("checkpoint")
    assert "resting" in cli.json("health")
    cut(person.home, 3 * BLOCK + 5)

    assert "it was cut" in cli(*DAILY, expect=1).stderr


@pytest.mark.parametrize(
    "change",
    [{"latest": [0] * 6}, {"latest": [0] * 99}, {"latest": []}, {"head": "0" * 64}, {"whole": "x"}],
)
def test_a_changed_checkpoint_changes_no_figure(cli, person, change):
    grow(person.home, 3 * BLOCK)
    cli("verify")
    checkpoint_file().write_text(json.dumps(json.loads(checkpoint_file().read_text()) | change))

    report = cli.json(*DAILY)

    assert (report["decisions"]["deny"], "resting" in report["ledger"]) == (3 * BLOCK, False)
    assert "resting" in cli.json(*DAILY)["ledger"]


@pytest.mark.parametrize(("limit", "denied"), [("2/session", 1), ("2/day", 1), ("2/hour", 0)])
def test_a_replay_counts_what_was_used_of_a_limit_before_its_period(
    cli, person, ago, tmp_path, limit, denied
):
    for hours in (20, 20, 0):
        with ago(hours * clock.HOUR):
            Gate().enforce("lookup", session="long")
            grow(person.home, 2 * BLOCK)
    cli("verify")
    tried = tmp_path / "tried.toml"
    tried.write_text(
        f'[rules.few]\ndecision = "allow"\nwhen = {{ tool = "lookup" }}\nlimit = "{limit}"\n'
    )

    replay = cli.json("policy", "replay", str(tried), "--since", "1h")

    assert [each["after"] for each in replay["changes"]] == ["deny"] * denied
    assert replay["resting"]["records"] >= 2 * BLOCK
