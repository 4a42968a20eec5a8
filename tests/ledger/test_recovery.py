"""Backups, restores and repairs, through the real command."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from gateseal import Denied, Gate, locks
from gateseal.approval.proof import approver_for
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster, sign_for
from gateseal.errors import HomeError
from gateseal.evidence import archiving, recovery
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.ledger.records import Labels
from gateseal.store import connection
from gateseal.store.rows import Selection
from support import GATESEAL, does_not_apply
from support.ledgers import RISKY, grow, hold, live_a_little, new_home, tampering
from support.undo import Agent

PUBLISH = ("Bash", {"command": "npm publish"})
both_stores = pytest.mark.usefixtures("either_store")
ONCE_A_DAY = (
    'extends = "coding"\n[rules.few]\ndecision = "allow"\nwhen = { tool = "search" }\n'
    'limit = "1/day"\n'
)


def lose_everything(home):
    if home.is_shared:
        with tampering(home) as database:
            database.execute("DELETE FROM records; DELETE FROM details")
    else:
        home.store.close()
        home.store.path.unlink()


def closed_file(home):
    home.store.scrub()
    home.store.close()
    return home.store.path


def works(cli):
    Gate().enforce("Read", {"file_path": "afterwards"})
    cli("checkpoint")
    return cli.json("verify")


@both_stores
def test_a_sound_ledger_is_left_alone(cli):
    new_home(5)
    assert cli.json("ledger", "repair", "--yes") == {"repaired": False}
    assert len(cli.records()) == 5


@both_stores
def test_a_repair_of_a_ledger_that_is_gone_keeps_its_keys_approvers_and_length(cli, approver):
    home = live_a_little(approver)
    size = home.store.size()
    lose_everything(home)
    with pytest.raises((HomeError, Denied), match="gateseal ledger repair"):
        Gate().enforce("Read", {"file_path": "a"})
    assert "add --yes" in cli("ledger", "repair", expect=2).stderr

    done = cli.json("ledger", "repair", "--yes")

    assert (done["seq"], done["open_ended"], len(done["approvers"])) == (size, False, 1)
    approver.approve(hold(gate := Gate()))
    gate.enforce(*RISKY)
    result = works(cli)
    assert (result["lost"], result["rotations"]) == (done["lost"], 1)
    cli("export", "--out", "export.jsonl")
    for arguments in ([], ["--quick"], ["export.jsonl", "--key", home.first_key.did]):
        assert "GAP" in cli("verify", *arguments).stdout
    assert "repair" in cli("report", "--since", "1d").stdout
    assert "GAP" in cli("doctor", expect=None).stdout
    cli("policy", "replay", "coding")


@both_stores
def test_a_checkpoint_still_exposes_the_loss(cli):
    home = new_home(300)
    cli("checkpoint", "--out", "before")
    with tampering(home) as database:
        database.execute("DELETE FROM records WHERE seq BETWEEN 100 AND 110")

    assert cli.json("ledger", "repair", "--yes")["lost"] == [[100, 110]]

    assert "lost 11 records" in cli("verify", "--checkpoint", "before", expect=1).stdout
    works(cli)
    cli("checkpoint", "--out", "after")
    cli("verify", "--checkpoint", "after")
    cli("prove", 112, "--out", "proof")
    cli("verify", "proof", "--key", home.first_key.did)
    assert "was lost" in cli("show", 105, expect=2).stderr


@both_stores
def test_a_restore_keeps_later_records_and_mends_changed_ones(cli):
    home = new_home(300)
    cli("ledger", "backup", "backup")
    grow(home, 20, session="later")
    cli("checkpoint", "--out", "before")
    whole = cli("export").stdout
    with tampering(home) as database:
        database.execute("DELETE FROM records WHERE seq BETWEEN 100 AND 110")
        database.execute("UPDATE records SET canonical = 'junk' WHERE seq = 7")
        database.execute("UPDATE details SET detail = '{}' WHERE seq = 9")

    done = cli.json("ledger", "restore", "backup", "--yes")

    assert (done["lost"], done["lost_details"]) == ([], [])
    assert cli("export").stdout.startswith(whole)
    assert [gap["why"] for gap in cli.json("verify", "--checkpoint", "before")["gaps"]] == [
        "restore"
    ]
    assert len(list(Home().store.records(Selection(session="filler")))) == 299
    assert any(Path(done["kept_in"]).iterdir())


@both_stores
def test_a_restore_revives_no_grant_waiver_approver_key_or_erased_detail(cli, approver):
    home, gate = approver.home, Gate()
    gate.enforce("Bash", {"command": "echo private-words"})
    waiver = approver.waive(hold(gate, PUBLISH))
    approver.approve(hold(gate))
    cli("ledger", "backup", "backup")
    size = home.store.size()
    gate.enforce(*RISKY)
    cli("waiver", "revoke", waiver)
    cli("erase", 3)
    successor = approver_for(SigningKey.generate().public)
    change_roster(home, RosterChange("reset", successor), "successor")
    home.rotate_key()
    lose_everything(home)

    done = cli.json("ledger", "restore", "backup", "--yes")

    assert done["lost"] == [[size, size + 1]]
    for action in (RISKY, PUBLISH):
        hold(gate, action)
    assert list(Home().roster().approvers) == [successor.key]
    assert "private-words" not in cli("export").stdout
    works(cli)


@both_stores
def test_a_waiver_ends_although_its_revocation_is_lost(cli, approver):
    home, gate = approver.home, Gate()
    waiver = approver.waive(hold(gate, PUBLISH))
    gate.enforce(*PUBLISH)
    cli("waiver", "revoke", waiver)
    grow(home, 1)
    with tampering(home) as database:
        database.execute("DELETE FROM records WHERE kind = 'revoked'")
    cli("ledger", "repair", "--yes")
    hold(gate, PUBLISH)


@both_stores
def test_open_tickets_and_used_limits_survive_a_loss_before_them(cli, approver):
    home = approver.home
    home.policy_file.write_text(ONCE_A_DAY)
    grow(home, 10)
    (gate := Gate()).enforce("search", {})
    ticket = hold(gate)
    with tampering(home) as database:
        database.execute("DELETE FROM records WHERE seq = 5")

    assert cli.json("ledger", "repair", "--yes")["tickets"] == 1

    with pytest.raises(Denied, match="used up"):
        gate.enforce("search", {})
    approver.approve(ticket)
    gate.enforce(*RISKY)
    assert works(cli)["released_by_grant"] == 1


@both_stores
def test_a_repair_after_an_archive_leaves_the_archive_good(cli):
    home = new_home(700)
    time.sleep(0.002)
    cli("ledger", "archive", "--before", "0s", "--out", "old.gz")
    grow(home, 10)
    lose_everything(home)
    assert cli.json("ledger", "repair", "--yes")["lost"] == [[701, 709]]
    works(cli)
    assert cli.json("verify", "old.gz")["archived"] == []
    grow(Home(), 300)
    cli("ledger", "archive", "--before", "0s", "--out", "next.gz")
    cli("verify", "next.gz", "--key", home.first_key.did)
    assert works(cli)["lost"] == [[701, 709]]


@both_stores
def test_a_file_that_is_no_backup_of_this_ledger_changes_nothing(cli, project):
    new_home(5)
    other = new_home(5, project.parent / "other")
    cli("ledger", "backup", "others", "--home", other.path)
    (project / "empty").touch()
    cli("export", "--out", "export")
    for name in ("others", "empty", "export"):
        assert "not a backup of this" in cli("ledger", "restore", name, "--yes", expect=2).stderr
    assert len(cli.records()) == 5


@both_stores
def test_a_backup_is_private_and_never_silently_replaces_a_file_or_holds_damage(cli):
    home = new_home(20)
    cli("ledger", "backup", "backup")
    assert os.listdir() == ["backup"] and os.stat("backup").st_mode & 0o777 == 0o600
    good = Path("backup").read_bytes()
    assert "add --yes" in cli("ledger", "backup", "backup", expect=2).stderr
    with tampering(home) as database:
        database.execute("DELETE FROM records WHERE seq = 5")
    assert "does not verify" in cli("ledger", "backup", "backup", "--yes", expect=1).stderr
    assert os.listdir() == ["backup"] and Path("backup").read_bytes() == good


def test_a_restore_is_safe_from_the_log_that_a_killed_service_left(cli):
    new_home(50).store.close()
    cli("ledger", "backup", "backup")
    killed = "import os; from gateseal import Gate; gate = Gate()\n"
    killed += "for n in range(9): gate.enforce('Read', {'file_path': f'last{n}'})\nos._exit(0)"
    subprocess.run([sys.executable, "-c", killed], check=True)
    os.truncate(Home().path / "ledger.db", 0)

    assert cli.json("ledger", "restore", "backup", "--yes")["lost"] == []

    assert "last0" in cli("export").stdout
    works(cli)


def test_a_copy_that_was_put_back_by_hand_is_refused_until_it_is_repaired(cli, project):
    home = new_home(10)
    shutil.copy(closed_file(home), "copy")
    grow(home, 10)
    shutil.copy("copy", closed_file(home))
    with pytest.raises((HomeError, Denied), match=r"gone back.*ledger repair"):
        Gate().enforce("Read", {"file_path": "a"})
    assert cli.json("ledger", "repair", "--yes")["lost"] == [[10, 18]]


def test_a_zeroed_header_loses_no_record_or_long_detail_and_the_file_is_kept(cli):
    home = new_home(300)
    with home.writer.entry() as entry:
        entry._append("note", {}, {"text": "é" * 20_000}, Labels("long"))
    whole = cli("export").stdout
    with closed_file(home).open("r+b") as file:
        file.write(bytes(8192))
    damaged = home.store.path.read_bytes()

    done = cli.json("ledger", "repair", "--yes")

    assert cli("export").stdout.startswith(whole)
    assert Path(done["kept_in"], "ledger.db").read_bytes() == damaged


def test_a_home_with_no_second_copies_is_repaired_and_admits_what_it_cannot_know(cli):
    home = new_home(10)
    lose_everything(home)
    home.head_file.unlink()
    home.essentials_file.unlink()
    done = cli.json("ledger", "repair", "--yes")
    assert (done["lost"], done["open_ended"]) == ([[0, 0]], True)
    works(cli)
    assert "unknown number" in cli("verify").stdout


def test_a_repair_that_dies_while_it_swaps_the_files_can_be_run_again(cli):
    home = new_home(100)
    (aside := home.damaged_folder / ".unfinished").mkdir(parents=True)
    closed_file(home).rename(aside / "ledger.db")
    assert cli.json("ledger", "repair", "--yes")["lost"] == []


@pytest.mark.parametrize("moved", [1, 2, 3])
def test_a_repair_that_dies_after_any_move_loses_no_record_or_used_limit(cli, monkeypatch, moved):
    home = new_home(10)
    home.policy_file.write_text(ONCE_A_DAY)
    # An earlier repair died at its very end.
    (aside := home.damaged_folder / ".unfinished").mkdir(parents=True)
    shutil.copy(closed_file(home), aside)
    killed = "import os; from gateseal import Gate; Gate().enforce('search', {}); os._exit(0)"
    subprocess.run([sys.executable, "-c", killed], check=True)
    moves, set_aside = [], recovery._set_aside

    def dying(file, folder):
        set_aside(file, folder)
        moves.append(file)
        if len(moves) == moved:
            raise HomeError("killed")

    with monkeypatch.context() as patch, pytest.raises(HomeError, match="killed"):
        patch.setattr(recovery, "_set_aside", dying)
        patch.setattr(type(home.store), "is_newer", lambda _: False)  # it would fold the WAL in
        recovery.rebuild(Home())

    assert cli.json("ledger", "repair", "--yes")["lost"] == []
    with pytest.raises(Denied, match="used up"):
        Gate().enforce("search", {})


def test_an_older_store_does_not_give_back_a_limit_that_the_backup_shows_used(cli):
    home = new_home(10)
    home.policy_file.write_text(ONCE_A_DAY)
    shutil.copy(closed_file(home), "copy")
    Gate().enforce("search", {})
    cli("ledger", "backup", "backup")
    shutil.copy("copy", closed_file(home))
    cli("ledger", "restore", "backup", "--yes")
    with pytest.raises(Denied, match="used up"):
        Gate().enforce("search", {})


def test_a_repair_says_so_when_only_the_pinned_tools_are_lost(cli):
    with tampering(new_home(5)) as database:
        database.execute("DROP TABLE memos")
    assert "pinned again" in cli("ledger", "repair", "--yes").stdout


def test_a_signed_record_that_a_repair_leaves_out_is_not_passed_off_as_damage(cli):
    home = new_home(5)
    with home.writer.entry() as entry:
        entry._append("decided", {"decision": "allow", "approved": 2, "proposal": "0" * 64})
    grow(home, 2)
    told = cli("ledger", "repair", "--yes").stdout
    assert "signed 1 record (5)" in told and "never given" in told


def test_a_repair_warns_if_the_removal_of_an_approver_may_be_lost(cli, approver):
    home = approver.home
    second = approver_for(SigningKey.generate().public)
    for change in ("added", "removed"):
        removal = sign_for(home, change, second, "second", approver.key)
    grow(home, 2)
    for has_second_copy in (True, False):
        if not has_second_copy:
            lines = home.essentials_file.read_bytes().splitlines(keepends=True)
            lines[removal] = bytes(len(lines[removal]) - 1) + b"\n"
            home.essentials_file.write_bytes(b"".join(lines))
        with tampering(home := Home()) as database:
            database.execute(f"DELETE FROM records WHERE seq IN ({removal}, {removal + 1})")
        closed_file(home)
        told = cli("ledger", "repair", "--yes").stdout
        assert ("Check that list" in told) != has_second_copy


def test_a_restore_says_that_it_leaves_out_the_records_of_a_missing_archive(cli):
    new_home(10)
    cli("ledger", "backup", "backup")
    time.sleep(0.002)
    cli("ledger", "archive", "--before", "0s", "--out", "old.gz")
    assert cli.json("ledger", "restore", "backup", "--yes")["left_to_missing_archives"] == []
    os.unlink("old.gz")
    assert "9 records (1-9)" in cli("ledger", "restore", "backup", "--yes").stdout


def test_a_backup_that_is_cut_short_or_newer_changes_nothing(cli):
    new_home(300)
    cli("ledger", "backup", "backup")
    whole = Path("backup").read_bytes()
    for reason, content in {
        "cut short": whole[:-8192],
        "newer Gateseal": whole[:60] + (99).to_bytes(4) + whole[64:],
    }.items():
        Path("backup").write_bytes(content)
        assert reason in cli("ledger", "restore", "backup", "--yes", expect=2).stderr
    assert len(cli.records()) == 300


def test_a_restore_runs_no_query_that_a_backup_brings(cli):
    home = new_home(5)
    cli("ledger", "backup", "backup")
    with closing(sqlite3.connect("backup")) as doctored:
        doctored.executescript("DROP TABLE charges; CREATE VIEW charges AS SELECT 'a', 1, NULL")
    lose_everything(home)
    assert cli.json("ledger", "restore", "backup", "--yes")["working_state"] == "none"


def test_a_repair_waits_for_an_archive_or_an_erasure(cli, monkeypatch):
    home = new_home(5)
    cli("ledger", "backup", "backup")
    monkeypatch.setattr(archiving, "_LOCK_SECONDS", 0)
    with archiving.rearranging(home):
        assert "Wait for it" in cli("ledger", "restore", "backup", "--yes", expect=2).stderr


def test_erase_always_names_the_damaged_files_and_clears_what_a_killed_repair_left(cli):
    home = new_home(5)
    with tampering(home) as database:
        database.execute("DELETE FROM records WHERE seq = 3")
    cli("ledger", "repair", "--yes")
    (left := home.path / "scratch" / "killed").mkdir()
    (left / "found.db").write_text("private-words")
    for arguments in ([3], [2, "--json"]):
        assert str(home.damaged_folder) in cli("erase", *arguments).stderr
    assert not left.exists()


def test_undo_needs_force_once_the_record_of_the_change_is_lost(cli, project):
    (project / "a.txt").write_text("before")
    agent = Agent(project)
    seq = agent.run("echo after > a.txt")
    grow(agent.home, 1)
    lose_everything(agent.home)
    cli("ledger", "repair", "--yes")
    assert "--force" in cli("undo", seq, "--yes", expect=2).stderr
    cli("undo", "--session", "night", "--yes", "--force")
    assert (project / "a.txt").read_text() == "before"


def test_a_suspended_writer_is_waited_for_only_once(monkeypatch):
    gate, waits, acquire = Gate(), [], locks.acquire
    gate.enforce("Read", {"file_path": "a"})

    def counted(path, timeout):
        waits.append(timeout)
        return acquire(path, 0)

    with acquire(Home().path, 1):
        monkeypatch.setattr(locks, "acquire", counted)
        for name in "bc":
            with pytest.raises((HomeError, Denied), match="suspended"):
                gate.enforce("Read", {"file_path": name})
    assert waits == [connection.LOCK_TIMEOUT_SECONDS]
    gate.enforce("Read", {"file_path": "d"})


ON_A_FULL_DISK = """set -e
mount -t tmpfs -o size=8m none disk
cp -a "$GATESEAL_HOME" disk/home; export GATESEAL_HOME=disk/home
cat /dev/zero > disk/filler || true
if "$0" key rotate; then exit 9; fi
"$0" erase --before 0s; "$0" key rotate; "$0" verify --json"""


def test_erase_makes_room_on_a_full_disk(project):
    jail = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*jail, "true"]).returncode:
        does_not_apply("a small disk takes a mount namespace")
    home = new_home(1)
    with home.writer.entry() as entry:
        for _ in range(1500):
            entry._append("note", {}, {"text": "x" * 1500})
    closed_file(home)
    (project / "disk").mkdir()

    done = subprocess.run(
        [*jail, "sh", "-c", ON_A_FULL_DISK, GATESEAL], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert '"details_erased": 1500' in done.stdout
