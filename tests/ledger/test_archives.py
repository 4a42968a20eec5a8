"""Old records moved out of the store, and all that has to go on working."""

import errno
import gzip
import json
import os
import re
import time
from pathlib import Path

import pytest

from gateseal import Gate, clock
from gateseal.errors import HomeError
from gateseal.evidence import archiving, retention
from gateseal.evidence.checkpoints import require_growth, sign_checkpoint
from gateseal.home import Home
from gateseal.ledger.checkpoints import Checkpoint
from support.ledgers import RISKY, grow, hold, live_a_little, new_home, tampering
from support.undo import Agent

pytestmark = pytest.mark.usefixtures("either_store")


def archive(cli, name="old.gz"):
    time.sleep(0.002)
    return cli.json("ledger", "archive", "--before", "0s", "--out", name)


def edit(path, change):
    lines = gzip.decompress(Path(path).read_bytes()).splitlines(keepends=True)
    Path(path).write_bytes(gzip.compress(b"".join(change(lines))))


def test_an_archive_verifies_alone_and_with_the_store_and_with_an_export(cli, approver, project):
    home = live_a_little(approver)
    grow(home, 700)
    size, key = home.store.size(), ("--key", home.first_key.did)

    done = archive(cli)

    assert (done["archived"] + done["kept"], done["seq"]) == (size, size)
    assert len(cli.records()) == done["kept"] + 1 < 10
    alone, whole = cli.json("verify", "old.gz", *key), cli.json("verify")
    assert (alone["format"], alone["records"]) == ("gateseal.archive/1", size + 1)
    assert (whole["records"], whole["archived"], whole["released_by_grant"]) == (size + 1, [], 1)

    (project / "old.gz").rename("moved.gz")
    assert "in an archive. Give it with --archive" in cli("verify").stdout
    cli("export", "--out", "export.jsonl")
    for given in (["moved.gz"], ["--archive", "moved.gz"]):
        assert cli.json("verify", *given)["records"] == size + 1
    assert cli.json("verify", "export.jsonl", "--archive", "moved.gz", *key)["archived"] == []


def test_only_what_is_old_enough_goes_and_a_second_archive_follows_the_first(cli):
    home = new_home(300)
    time.sleep(0.002)
    older = ("ledger", "archive", "--before", clock.format_time(clock.now()), "--out")
    grow(home, 300)

    assert cli.json(*older, "a.gz")["archived"] == 299
    assert cli.json(*older, "b.gz")["archived"] == 0
    assert not Path("b.gz").exists()
    assert archive(cli, "b.gz")["archived"] == 300

    assert cli.json("verify")["records"] == 602
    for name in ("a.gz", "b.gz"):
        cli("verify", name, "--key", home.first_key.did)
    assert (
        "only copy" in cli("ledger", "archive", "--before", "0s", "--out", "a.gz", expect=2).stderr
    )
    assert "moved to an archive" in cli("show", 5, expect=2).stderr


def test_checkpoints_and_proofs_carry_on_without_the_archive(cli, project):
    home, notes = new_home(1), []
    for number, count in enumerate((76, 300, 401)):
        grow(home, count)
        notes.append(note := sign_checkpoint(home))
        (project / f"{number}.checkpoint").write_text(str(note))
    grow(home, 30)
    archive(cli)
    cli("prove", 90, "--checkpoint", "1.checkpoint", "--out", "proof.json")
    (project / "old.gz").rename("away.gz")
    grow(home, 300)

    for number, note in enumerate(notes):
        size = Checkpoint.claimed_by(note).size
        assert cli.json("verify", "--checkpoint", f"{number}.checkpoint")["anchored"] == size
    cli("export", "--out", "export.jsonl")
    exported = ("verify", "export.jsonl", "--key", home.first_key.did, "--checkpoint")
    cli(*exported, "2.checkpoint")
    assert "--archive" in cli(*exported, "1.checkpoint", expect=1).stdout
    latest = Checkpoint.claimed_by(sign_checkpoint(home))
    for note in notes:  # which is all that a witness asks
        require_growth(home, Checkpoint.claimed_by(note), latest)
    cli("verify", "proof.json", "--key", home.first_key.did, "--checkpoint", "1.checkpoint")
    cli("prove", 900, "--out", "new.json")
    cli("verify", "new.json", "--key", home.first_key.did)
    assert "moved to an archive" in cli("prove", 90, expect=2).stderr
    cli("prove", 90, "--archive", "away.gz")


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda lines: lines[:9] + lines[10:], id="one taken out"),
        pytest.param(lambda lines: lines[:-3] + lines[-1:], id="the last taken out"),
        pytest.param(lambda lines: [each.replace(b"deny", b"ask") for each in lines], id="edited"),
        pytest.param(lambda lines: lines[:-1], id="cut short"),
        pytest.param(
            lambda lines: [lines[0].replace(b":40}", b":8}"), *lines[1:9], lines[-1]],
            id="its heading made to fit",
        ),
    ],
)
def test_an_archive_that_was_changed_fails(cli, change):
    home = new_home(40)
    archive(cli)
    edit("old.gz", change)
    assert "FAILED" in cli("verify", "old.gz", "--key", home.first_key.did, expect=1).stdout


def test_an_archive_that_is_not_whole_gzip_fails_without_a_traceback(cli):
    home = new_home(400)
    archive(cli)
    os.truncate("old.gz", os.path.getsize("old.gz") // 2)
    cli("verify", "old.gz", "--key", home.first_key.did, expect=1)
    cli("verify", "old.gz", expect=1)
    assert "old.gz" in cli("verify", expect=1).stdout


def test_a_ledger_that_does_not_verify_is_not_archived(cli):
    home = new_home(20)
    with tampering(home) as database:
        database.execute("DELETE FROM records WHERE seq = 7")
    told = cli("ledger", "archive", "--before", "0s", "--out", "old.gz", expect=1).stderr
    assert "record 7" in told and os.listdir() == [] and home.store.size() == 20


def test_tickets_grants_and_waivers_outlive_an_archive(cli, approver, project):
    gate, waived = Gate(), ("Bash", {"command": "npm publish"})
    waiver = approver.waive(hold(gate, waived))
    gate.enforce(*waived)
    ticket = hold(gate)
    grow(approver.home, 20)
    granted = ("Bash", {"command": "cargo publish"})
    approver.approve(hold(gate, granted))

    assert archive(cli)["archived"] >= 20

    approver.approve(ticket)
    for action in (RISKY, granted, waived):
        gate.enforce(*action)
    (project / "old.gz").unlink()
    result = cli.json("verify", "--approver", approver.key.public.did)
    assert (result["released_by_grant"], result["released_under_waiver"]) == (2, 1)
    cli("waiver", "revoke", waiver)
    archive(cli, "next.gz")
    hold(gate, waived)


def test_a_call_that_began_before_it_can_still_end(cli):
    with Gate().enforce("Read", {"file_path": "a"}):
        archive(cli)
    assert cli.records()[-1]["kind"] == "finished"
    for command in (["verify"], ["log"], ["policy", "suggest"], ["report", "--format", "in-toto"]):
        cli(*command)
    assert "2 archived or lost" in cli("report").stdout


def test_a_change_can_still_be_undone(cli, project):
    (project / "a.txt").write_text("before")
    agent = Agent(project)
    agent.run("ls")
    agent.run("echo after > a.txt")
    assert archive(cli, project.parent / "old.gz")["archived"] >= 2
    cli("undo", "--session", "night", "--yes")
    assert (project / "a.txt").read_text() == "before"


def test_one_that_is_cut_short_loses_nothing_and_can_be_run_again(cli, monkeypatch):
    home = new_home(1300)
    sign_checkpoint(home)
    remove = home.store.remove

    def stop_after_one(spans, gap):
        remove(spans, gap)
        raise HomeError("killed")

    monkeypatch.setattr(home.store, "remove", stop_after_one)
    with pytest.raises(HomeError, match="killed"):
        archiving.archive(home, 1300, Path("first.gz"))

    assert cli.json("verify")["records"] == 1301
    assert archive(cli)["archived"] == 1300 - 512
    assert cli.json("verify")["records"] == 1302


def test_erase_reaches_an_archive_by_record_session_and_age(cli):
    gate = Gate()
    for session in ("first", "second", "third"):
        with gate.enforce("Bash", {"command": f"echo {session}-words"}, session=session):
            pass
    third = next(each["seq"] for each in cli.records() if "third-words" in json.dumps(each))
    archive(cli)

    def text():
        return gzip.decompress(Path("old.gz").read_bytes()).decode()

    assert cli.json("erase", "--session", "first")["erased"] == 2
    assert not re.search(r'"first|first-words', text()) and "second-words" in text()
    assert cli.json("erase", third)["erased"] == 1
    assert "third-words" not in text()
    Path("old.gz").rename("moved.gz")
    assert "add --archive" in cli("erase", "--before", "0s").stderr
    cli("erase", "--before", "0s", "--archive", "moved.gz")
    Path("moved.gz").rename("old.gz")
    assert not re.search(r'"second\b|second-words', text())
    for arguments in ([], ["old.gz", "--key", Home().first_key.did]):
        result = cli.json("verify", *arguments)
        assert result["details_erased"] >= 6 and result["details_withheld"] == 0


def test_the_policy_s_retention_period_erases_old_details_in_the_background(cli, monkeypatch):
    now = clock.now
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: now() - 10 * clock.DAY)
        home = new_home(10)
    grow(home, 5)
    home.policy_file.write_text('extends = "coding"\n[ledger]\ndetail_days = 7\n')

    Gate().enforce("Read", {"file_path": "a"})

    deadline = time.monotonic() + 60
    while home.store.record(9).detail is not None:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert cli.json("verify")["details_erased"] == 9


def test_reports_and_checks_work_over_an_archive_and_rest_on_the_verified_checkpoint(cli):
    home = new_home(4200)
    archive(cli)
    grow(home, 600)
    Gate().enforce("Read", {"file_path": "a"})
    for command in (
        ["report", "--since", "1d"],
        ["health"],
        ["policy", "replay", "coding"],
        ["log"],
    ):
        cli(*command)
    assert "rest on the last verified checkpoint" in cli("doctor", expect=None).stdout


def test_a_gap_record_that_no_check_reports_cannot_excuse_a_missing_detail(cli):
    home = new_home(5)
    with home.writer.entry() as entry:
        entry._append("gap", {"why": "archive", "records": [], "details": [[2, 2]]})
    with tampering(home) as database:
        database.execute("DELETE FROM details WHERE seq = 2")
    for how in ([], ["--quick"]):
        assert "not a valid gap record" in cli("verify", *how, expect=1).stdout


def test_no_command_writes_over_an_archive(cli):
    new_home(5)
    archive(cli)
    only_copy = Path("old.gz").read_bytes()
    for command in (["ledger", "backup", "--yes"], ["export", "--out"], ["checkpoint", "--out"]):
        assert "only copy" in cli(*command, "old.gz", expect=2).stderr
    assert Path("old.gz").read_bytes() == only_copy


@pytest.mark.parametrize("filler", [b"\n", b'{"session":null}\n'])
def test_an_archive_that_unpacks_to_filler_is_refused(cli, filler):
    home = new_home(5)
    archive(cli)
    edit("old.gz", lambda lines: [*lines[:2], filler * 100_000, *lines[2:]])
    assert "more lines" in cli("verify", "old.gz", "--key", home.first_key.did, expect=1).stdout


def test_a_disk_that_fills_as_the_archive_is_ended_leaves_the_home_sound(cli, monkeypatch):
    home, real = new_home(20), archiving.sync

    def fill_up(descriptor):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size - 20)
        monkeypatch.setattr(archiving, "sync", real)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(archiving, "sync", fill_up)
    told = cli("ledger", "archive", "--before", "0s", "--out", "old.gz", expect=2).stderr
    assert cli.json("verify")["records"] == home.store.size() == 21
    assert "still in the store" in told


def test_erase_warns_of_a_missing_archive_that_shares_the_record_with_the_store(cli):
    hold(Gate())
    held = (home := Home()).store.size() - 1
    grow(home, 5)
    archive(cli)
    Path("old.gz").rename("moved.gz")
    assert "add --archive" in cli("erase", held).stderr


def test_erase_warns_of_a_missing_archive_that_shares_the_record_with_another(cli, monkeypatch):
    home = new_home(10)
    with monkeypatch.context() as patch:
        patch.setattr(home.store, "remove", lambda *_: None)
        archiving.archive(home, 10, Path("first.gz"))
    archiving.archive(home, 10, Path("second.gz"))
    assert "add --archive" not in cli("erase", 4).stderr
    Path("first.gz").rename("moved.gz")
    assert "add --archive" in cli("erase", 5).stderr


def test_a_damaged_archive_does_not_stop_the_retention_period(cli, monkeypatch):
    home = new_home(400)
    archive(cli)
    grow(home, 1)
    os.truncate("old.gz", os.path.getsize("old.gz") - 20)
    home.policy_file.write_text('extends = "coding"\n[ledger]\ndetail_days = 7\n')
    later = clock.now() + 10 * clock.DAY
    monkeypatch.setattr(clock, "now", lambda: later)
    retention.expire_details(home)
    assert home.store.record(401).detail is None
