"""Whoever administers the database can stop a gate, and cannot make it do anything."""

import shutil

import pytest
from msgspec.structs import replace

from gateseal import Denied, Gate
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proof import approver_for, prove
from gateseal.approval.roster import RosterChange
from gateseal.approver import open_desk
from gateseal.approver.enrolment import change_roster, signed_change
from gateseal.errors import GatesealError, VerificationError
from gateseal.gate.relayed import Approval, Enrolment, Lapsed, collect
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.store.tickets import SignedTicket
from support.ledgers import hold, verified
from support.team import DEPLOY, kinds

TABLES = ("records", "details", "queue", "parcels")


def test_a_grant_by_a_stranger_or_for_another_ledger_approves_nothing(team):
    (home, gate), (_, other) = team.add_gate("one"), team.add_gate("two")
    ticket, stranger = hold(gate, DEPLOY), SigningKey.generate()
    grant = team.approver.sign(ticket).grant
    team.plant(home, Approval(SignedGrant(grant, prove(stranger, grant.message))))
    team.plant(home, Approval(team.approver.sign(hold(other, DEPLOY))))
    team.plant(home, Lapsed(ticket, "words of the administrator's choosing", "floor"))
    endless = replace(grant, attention=replace(grant.attention, elapsed_ms=2**63))
    team.plant(home, Approval(SignedGrant(endless, prove(stranger, b""))))
    for junk in ("", "[" * 5000, '{"type": "approval/1"}', '{"type": "approval/9"}'):
        team.plant(home, junk)

    assert hold(gate, DEPLOY) == ticket
    assert not {"approved", "lapsed"} & set(kinds(home))
    assert team.database.sql("SELECT FROM parcels") == []


def test_a_replayed_grant_is_sealed_and_spent_once(team):
    home, gate = team.add_gate()
    approval = Approval(team.approver.sign(hold(gate, DEPLOY)))
    team.plant(home, approval)
    team.plant(home, approval)
    gate.enforce(*DEPLOY)
    for _ in range(2):
        team.plant(home, approval)
        hold(gate, DEPLOY)
    assert (kinds(home).count("approved"), verified(home).released_by_grant) == (1, 1)


def test_an_added_row_enrols_nobody_even_at_a_gate_with_no_approver(team):
    key = SigningKey.generate()
    intruder = approver_for(key.public)
    for home in (team.add_gate()[0], team.join("bare")):
        before = home.roster().approvers
        team.plant(home, Enrolment(RosterChange("added", intruder), "intruder"))
        team.plant(home, Enrolment(RosterChange("reset", intruder), "intruder"))
        team.plant(
            home, Enrolment(signed_change(home.roster(), "added", intruder, key), "intruder")
        )
        assert (collect(home), home.roster().approvers) == (0, before)


@pytest.mark.parametrize(
    "statement",
    ["UPDATE records SET kind = 'decided' WHERE hash = %s", "DELETE FROM records WHERE hash = %s"],
)
def test_a_hidden_removal_brings_no_approver_back(team, statement):
    (home, gate), second, alice = team.add_gate(), SigningKey.generate(), team.approver.key
    change_roster(
        home, signed_change(home.roster(), "added", approver_for(second.public), alice), "bob"
    )
    removal = signed_change(home.roster(), "removed", approver_for(alice.public), second)
    removed = home.store.record(change_roster(home, removal, "alice"))
    ticket = hold(gate, DEPLOY)
    team.database.sql(statement, removed.hash)
    team.approver.approve(ticket)

    with pytest.raises(GatesealError):
        Gate(home=home.path).enforce(*DEPLOY)
    assert "approved" not in kinds(home)


def test_an_added_or_edited_ticket_asks_nothing(team):
    home, gate = team.add_gate()
    ticket = team.approver.desk.fetch(hold(gate, DEPLOY)).ticket
    forged = SignedTicket.of(ticket, SigningKey.generate())
    sql, desk = team.database.sql, open_desk(team.desk)

    sql("INSERT INTO queue SELECT ledger, 'ffffffff', expires, ticket, signature FROM queue")
    assert desk.pending() == [ticket]
    sql("UPDATE queue SET proposal = replace(proposal, 'prod', 'test')")
    with pytest.raises(VerificationError, match="has been changed"):
        desk.fetch(ticket.id)
    sql("UPDATE queue SET ticket = replace(ticket, 'prod', 'test')")
    assert desk.pending() == []
    sql("UPDATE queue SET ticket = %s, signature = %s", forged.text, forged.signature)
    assert desk.pending() == []
    assert home.store.ticket(ticket.id, 0) == ticket


def test_one_gates_tickets_cannot_be_passed_off_as_a_pinned_gates(team):
    (pinned, _), (stranger, gate) = team.add_gate(), team.add_gate("stranger", trusted=False)
    hold(gate, DEPLOY)
    team.database.sql("DELETE FROM ledgers WHERE id = %s", pinned.ledger)
    rename = "UPDATE ledgers SET first_key = %s WHERE id = %s"
    team.database.sql(rename, pinned.first_key.did, stranger.ledger)
    assert team.approver.desk.pending() == []


def test_a_restored_backup_cannot_replay_a_grant(team, cli):
    home, gate = team.add_gate()
    team.approver.approve(hold(gate, DEPLOY))
    collect(home)
    for table in TABLES:
        team.database.sql(f"CREATE TABLE saved_{table} AS TABLE {table}")
    gate.enforce(*DEPLOY)
    for table in TABLES:
        team.database.sql(f"DELETE FROM {table}")
        team.database.sql(f"INSERT INTO {table} OVERRIDING SYSTEM VALUE TABLE saved_{table}")

    assert "gone backwards" in cli("verify", "--home", home.path, expect=1).stdout
    assert "gone backwards" in cli("report", "--home", home.path, expect=1).stderr
    for each in (Gate(home=home.path), gate):
        for action in (DEPLOY, ("list",)):
            with pytest.raises(GatesealError, match="gone backwards"):
                each.enforce(*action)


def test_emptying_the_shared_tables_gives_back_no_quota(team):
    _, gate = team.add_gate()
    for _ in range(5):
        gate.enforce("search")
    team.database.sql("TRUNCATE details, queue, parcels, listeners")
    with pytest.raises(Denied, match="used up"):
        gate.enforce("search")


def test_a_home_from_a_backup_catches_up_with_its_own_records_and_replays_no_grant(team):
    (home, gate), second = team.add_gate(), approver_for(SigningKey.generate().public)
    team.approver.approve(hold(gate, DEPLOY))
    collect(home)
    home.store.close()
    restored = Home(shutil.copytree(home.path, team.folder / "restored"))
    gate.enforce(*DEPLOY)
    change_roster(home, signed_change(home.roster(), "added", second, team.approver.key), "bob")

    hold(Gate(home=restored.path), DEPLOY)
    assert second.key in restored.roster().approvers
    assert verified(restored).released_by_grant == 1


def test_a_home_from_before_an_approval_does_not_take_its_spent_grant_again(team):
    home, gate = team.add_gate()
    approval = Approval(team.approver.sign(hold(gate, DEPLOY)))
    home.store.close()
    restored = Home(shutil.copytree(home.path, team.folder / "restored"))
    team.plant(home, approval)
    gate.enforce(*DEPLOY)

    team.plant(home, approval)
    hold(Gate(home=restored.path), DEPLOY)
    assert (kinds(restored).count("approved"), verified(restored).released_by_grant) == (1, 1)
