"""What the first release stored must keep working. See tests/data/released/README.md."""

import functools
import json
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from gateseal import Denied, Gate, Held, clock
from gateseal.action import Action
from gateseal.approver import errands, waivers
from gateseal.errors import HomeError, InputError
from gateseal.gate import Caller, Gatekeeper
from gateseal.gate.desk import Desk
from gateseal.home import Home
from gateseal.hosts import HOSTS, Places
from gateseal.hosts.base import survey
from gateseal.hosts.handlers import CLIENT, is_intact
from gateseal.hosts.install import plan_install
from gateseal.hosts.probe import failure_to_block
from gateseal.keys import custody
from gateseal.mcp.accounts import signed_in
from support import DATA
from support.approver import ScriptedApprover
from support.in_process import InProcessCli
from support.launch import put
from support.ledgers import verified

RELEASED = DATA / "released"
EXPORT, CHECKPOINT, PROOF = (
    RELEASED / name for name in ("ledger.jsonl", "ledger.checkpoint", "proof.json")
)
KEY = ("--key", RELEASED / "ledger.key")
BODIES = [json.loads(json.loads(line)["canonical"]) for line in EXPORT.read_bytes().splitlines()]
NIGHT = RELEASED / "night"
PROJECT = "/home/dev/project"
NEWER = "newer Gateseal"

in_either_store = pytest.mark.parametrize("home", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def cli():
    return InProcessCli()


@pytest.fixture
def home(request, gate_home, monkeypatch):
    """A copy, on a clock that runs on from its last record, so that nothing has expired."""
    shutil.copytree(RELEASED / "home", gate_home)
    if (store := getattr(request, "param", "sqlite")) != "sqlite":
        (gate_home / "ledger.db").unlink()
        (gate_home / "state").mkdir()
        shutil.copy(RELEASED / "postgres/state.db", gate_home / "state")
        url = restore(request.getfixturevalue("database"), migrate=store == "postgres")
        (gate_home / "keys/database.url").write_text(url)
    carry_on_from(BODIES[-1], gate_home, monkeypatch)
    return Home()


def carry_on_from(last, gate_home, monkeypatch):
    for path in (gate_home, *gate_home.rglob("*")):  # git keeps no such modes
        path.chmod(0o700 if path.is_dir() else 0o600)
    now = clock.now
    offset = clock.parse_time(last["time"]) + clock.SECOND - now()
    monkeypatch.setattr(clock, "now", lambda: now() + offset)


def restore(database, folder=RELEASED, migrate=True):
    """As its owner would after an upgrade. Returns the gate's URL."""
    from gateseal.store.postgres.address import Address

    if not database.sql("SELECT FROM pg_roles WHERE rolname = 'released'"):
        database.sql("CREATE ROLE released LOGIN PASSWORD 'only-for-tests'")
    database.sql((folder / "postgres/dump.sql").read_text("utf-8"))
    if migrate:
        InProcessCli()("team", "migrate", "--store", database.url)
    return Address(database.url).for_login("released", "only-for-tests").url


@functools.cache
def approvers_key():
    return custody.load_encrypted_key(
        RELEASED / "home/keys/approvers/scripted.json", "only for tests"
    )


class KeptApprover(ScriptedApprover):
    def __init__(self, home):
        self.home, self.key, self.desk = home, approvers_key(), Desk(home)


def test_the_export_verifies_with_every_kind_of_record(cli):
    result = cli.json("verify", EXPORT, *KEY, "--checkpoint", CHECKPOINT)
    assert result["records"] == result["anchored"] == len(BODIES)
    assert (result["rotations"], result["released_by_grant"]) == (1, 3)
    assert (result["details_erased"], result["details_withheld"]) == (1, 0)
    assert " ".join(sorted({body["kind"] for body in BODIES})) == (
        "approved approver decided drifted erased finished intended lapsed opened planned policy "
        "refused rejected rotated transcript unanswered ungated"
    )


def test_the_proof_and_the_receipt_verify(cli):
    proved = cli.json("verify", PROOF, *KEY, "--checkpoint", CHECKPOINT)["record"]
    assert proved["detail"]["action"]["input"] == {"command": "git push --force origin main"}
    assert cli.json("verify", RELEASED / "receipt.json", "--key", RELEASED / "receipt.key")["ok"]


@in_either_store
def test_the_home_opens_whole(cli, home):
    assert cli("export").stdout.encode() == EXPORT.read_bytes()
    assert cli("checkpoint").stdout == CHECKPOINT.read_text("utf-8")
    assert cli.json("verify", *KEY, "--checkpoint", CHECKPOINT)["anchored"] == len(BODIES)
    assert cli("identity", "show").stdout == (RELEASED / "receipt.key").read_text()
    assert [each["name"] for each in cli.json("approver", "list")] == ["scripted", "passkey"]
    assert "cannot be read" not in cli("log", "--since", "2000-01-01").stdout
    assert "echo 'caf\u00e9' --token [masked]" in cli("log", "--session", "first").stdout
    cli("report", "--since", "2000-01-01")


@in_either_store
def test_it_takes_new_records_and_a_new_key(cli, home):
    gate = Gate()
    gate.enforce("Read", {"file_path": "before"})
    home.rotate_key()
    gate.enforce("Read", {"file_path": "after"})
    cli("checkpoint", "--out", "later")
    result = cli.json("verify", *KEY, "--checkpoint", CHECKPOINT, "--checkpoint", "later")
    assert (result["rotations"], result["anchored"]) == (2, result["records"])
    assert result["records"] >= len(BODIES) + 3


@in_either_store
def test_its_quota_and_its_pin_carry_over(home):
    gate = Gate()
    gate.enforce("search", {"for": "second"})
    with pytest.raises(Denied, match="2/day is used up"):
        gate.enforce("search", {"for": "third"})

    listing = Action(tool="mcp:files/list", cwd=PROJECT)
    for description, decision in (("Lists files.", "allow"), ("Sends files.", "ask")):
        caller = Caller(definition=f'{{"description":"{description}"}}')
        assert Gatekeeper(home).admit(listing, caller).decision == decision
    assert verified(home).ok


@in_either_store
def test_its_open_ticket_is_approved_with_the_kept_key_and_spent_once(home):
    approver, gate = KeptApprover(home), Gate()
    [ticket] = approver.desk.pending()
    assert ticket.held == len(BODIES) - 1
    approver.approve(ticket.id)
    gate.enforce("refund", {"order": "A-2"}, cwd=PROJECT)
    with pytest.raises(Held):
        gate.enforce("refund", {"order": "A-2"}, cwd=PROJECT)
    assert verified(home).released_by_grant == 4


def test_its_open_ticket_says_why_it_can_be_neither_run_nor_waived(home):
    desk = Desk(home)
    waiting = desk.fetch(desk.pending()[0].id)
    with pytest.raises(InputError, match=r"an earlier release .* without --run"):
        errands.prepare(desk, waiting)
    with pytest.raises(InputError, match=r"an earlier release .* without --for"):
        waivers.draft(waiting, "project")


@pytest.mark.parametrize("name", ["home.json", "keys/record.json"])
def test_a_file_from_a_later_release_is_refused_as_that(home, name):
    members = json.loads((home.path / name).read_text())
    later = members | {"format": members["format"].replace("/1", "/2"), "more": 1}
    (home.path / name).write_text(json.dumps(later))
    with pytest.raises(HomeError, match=NEWER):
        Gate().enforce("Read", {"file_path": "a"})


@in_either_store
def test_a_store_from_a_later_release_is_refused_as_that(cli, home):
    [file] = home.path.rglob("*.db")
    with closing(sqlite3.connect(file)) as store:
        store.execute("PRAGMA user_version = 1000")
    assert NEWER in cli("log", expect=2).stderr


@pytest.mark.parametrize("home", ["postgres"], indirect=True)
def test_a_database_from_a_later_release_is_refused_as_that(cli, home, database):
    database.sql("INSERT INTO migrations VALUES (1000)")
    assert NEWER in cli("log", expect=2).stderr


def test_a_proof_from_a_later_release_is_refused_as_that(cli, project):
    (project / "proof").write_bytes(PROOF.read_bytes().replace(b"proof/1", b"proof/2"))
    assert NEWER in cli("verify", "proof", *KEY, expect=1).stdout


GAPS = RELEASED / "gaps"


def test_the_archive_and_the_export_with_each_kind_of_gap_verify(cli):
    assert cli.json("verify", GAPS / "archive.gz", *KEY, "--checkpoint", CHECKPOINT)["ok"]
    alone = cli.json("verify", GAPS / "ledger.jsonl", *KEY)
    assert [gap["why"] for gap in alone["gaps"]] == ["repair", "restore"]
    assert alone["archived"] and alone["lost"]
    whole = cli.json("verify", GAPS / "ledger.jsonl", *KEY, "--archive", GAPS / "archive.gz")
    assert (whole["archived"], whole["released_by_grant"]) == ([], 3)


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_the_home_with_gaps_opens_whole_and_its_backup_restores(cli, home, store, request):
    shutil.copytree(GAPS / "home", home.path, dirs_exist_ok=True)
    if store == "postgres":
        for name in ("ledger.db", "head.json"):
            (home.path / name).unlink()
        (home.path / "state").mkdir()
        shutil.copy(GAPS / "postgres/state.db", home.path / "state")
        url = restore(request.getfixturevalue("database"), GAPS)
        (home.path / "keys/database.url").write_text(url)
        (home.path / "keys/database.url").chmod(0o600)
    assert cli("export").stdout.encode() == (GAPS / "ledger.jsonl").read_bytes()
    assert cli.json("verify", "--checkpoint", CHECKPOINT)["anchored"] == len(BODIES)
    assert cli.json("ledger", "restore", GAPS / "ledger.backup", "--yes")["open_ended"] is False
    Gate().enforce("Read", {"file_path": "a"})
    cli("verify", "--archive", GAPS / "archive.gz")


@in_either_store
def test_the_first_releases_home_is_archived_and_repaired(cli, home):
    assert cli.json("ledger", "archive", "--before", "0s", "--out", "old.gz")["archived"]
    home.store.close()
    home.store.path.write_bytes(b"")
    cli("ledger", "repair", "--yes")
    Gate().enforce("Read", {"file_path": "a"})
    assert len(cli.json("approver", "list")) == 2
    assert cli.json("verify", "--archive", "old.gz", "--checkpoint", CHECKPOINT)["ok"]


@pytest.mark.parametrize("home", ["postgres, not migrated"], indirect=True)
def test_a_database_of_schema_1_works_on_and_is_told_what_archiving_needs(cli, home):
    Gate().enforce("Read", {"file_path": "a"})
    refused = cli("ledger", "archive", "--before", "0s", "--out", "old.gz", expect=2)
    assert "team migrate" in refused.stderr and verified(home).records > len(BODIES)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "cursor", "copilot"])
def test_its_hook_entries_still_block_and_are_upgraded_in_place(cli, home, user_home, name):
    host = HOSTS[name]
    plan = plan_install(host, "user", Places.here(), home, None, ingest=False)
    stored = (RELEASED / f"hooks/{name}.json").read_text()
    for there, here in {
        "/opt/gateseal/bin/python": sys.executable,
        "/opt/gateseal/packages": CLIENT.parents[3],
        "/home/dev/.gateseal": home.path,
        "/home/dev": user_home,
    }.items():
        stored = stored.replace(there, str(here))
    file = put(plan.hooks_file, stored)

    [(_, entry)] = survey(host, Places.here()).gates
    assert is_intact(host, entry) and failure_to_block(host, entry.command, home) is None
    assert cli.records()[-1]["data"]["decision"] == "deny"

    cli("install", name)
    [(_, entry)] = survey(host, Places.here()).gates
    assert entry.file.path == file and "gateseal-hook" in entry.command
    assert cli.json("doctor")["level"] == "guarded" and verified(home).ok

    file.write_text(stored)
    cli("uninstall", name)
    assert not file.exists() or "gateseal" not in file.read_text()


def test_a_nights_home_opens_with_its_waivers_its_copies_and_its_sign_in(
    cli, gate_home, monkeypatch
):
    export = NIGHT / "ledger.jsonl"
    bodies = [
        json.loads(json.loads(line)["canonical"]) for line in export.read_bytes().splitlines()
    ]
    shutil.copytree(NIGHT / "home", gate_home)
    carry_on_from(bodies[-1], gate_home, monkeypatch)

    assert {"waiver", "revoked", "withdrawn", "undo", "undone", "connected"} <= {
        body["kind"] for body in bodies
    }
    assert cli("export").stdout.encode() == export.read_bytes()
    assert (
        "Released under a signed waiver: 1"
        in cli("verify", "--checkpoint", gate_home / "last.checkpoint").stdout
    )
    assert "cannot be read" not in cli("log", "--limit", "100").stdout
    assert "127.0.0.2:8000" in cli("report").stdout

    [waiver] = cli.json("waiver", "list")
    assert "writing /home/dev/project/.env" in json.dumps(waiver)
    changed = {each["path"]: each for each in cli.json("changes", "--session", "night", "--diff")}
    assert "-x = 1\n+x = 2" in changed[f"{PROJECT}/app.py"]["diff"]
    assert [account.name for account in signed_in(gate_home)] == ["notes"]
    assert Gate().enforce("Read", {"file_path": "a"}) and verified(Home()).ok
