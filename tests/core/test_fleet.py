"""The desk's view of other gates, in a real shared database."""

import msgspec
import pytest
from msgspec.structs import replace

from gateseal import Gate, clock
from gateseal.approval.attention import Inattentive
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proof import prove
from gateseal.approver import open_desk
from gateseal.errors import ApprovalError, InputError, VerificationError
from gateseal.gate import Caller, Gatekeeper, relayed
from gateseal.gate.answers import NotEnrolled
from gateseal.home import Home
from gateseal.keys import SigningKey, custody
from gateseal.store.tickets import SignedTicket
from gateseal.team import fleet
from gateseal.team.fleet import Fleet, Pin, open_member, read_pins, save_trusted_gates
from support.ledgers import hold, verified
from support.rig import call
from support.team import DEPLOY, POLICY, Team, kinds

ADA, BO = (SigningKey(letter * 32).public for letter in (b"a", b"b"))


@pytest.fixture
def team(database, user_home):
    return Team(database, user_home)


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\r"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")]
)
def test_a_list_of_keys_has_names_comments_and_no_repeats(project, encoding, end):
    file = project / "nos clés.txt"
    lines = ["# ours", "", f"{ADA.did}  Ada's  laptop # old", BO.hex, f"{ADA.hex} again"]
    file.write_bytes(end.join(lines).encode(encoding))
    assert read_pins(file) == [Pin(ADA, "Ada's laptop"), Pin(BO, BO.did[-8:])]

    file.write_text(f"{ADA.did}\nlaptop\n")
    with pytest.raises(InputError, match="Line 2 of"):
        read_pins(file)


def test_a_ledger_is_a_members_only_if_it_is_there_and_its_key_opened_it():
    home = Home().ensure()
    own, other = Pin(home.first_key, "own"), Pin(ADA, "other")

    assert [each.lineage.ledger for each in Fleet(home).members([own])] == [home.ledger]
    assert Fleet(home).trusted_keys() == []
    with pytest.raises(VerificationError, match=r"other .* is missing"):
        Fleet(home).members([own, other])
    with pytest.raises(VerificationError, match="other does not verify"):
        open_member(other, home.store)


def test_another_gates_ticket_is_answered_through_the_database(team):
    (home, gate), desk, approver = team.add_gate(), team.approver.desk, team.approver
    home.policy_file.write_text(POLICY + "[approval]\nbudget = 1")
    first, second = (hold(gate, ("deploy", {"n": number})) for number in range(2))
    assert (desk.fetch(first).gate, desk.roster_for(first).ledger) == ("laptop", home.ledger)
    signed = approver.sign(first)

    with pytest.raises(ApprovalError, match="not made by"):
        desk.approve(SignedGrant(signed.grant, prove(approver.key, b"")))
    assert desk.approve(signed) is None
    assert [(ticket.id, name) for ticket, name in desk.queue()] == [(second, "laptop")]
    with pytest.raises(Inattentive, match="budget"):
        approver.approve(second)
    assert desk.reject(second, "password=hunter2") is None
    assert "hunter2" not in str(team.database.sql("SELECT parcel FROM parcels"))

    assert relayed.collect(home) == 3
    assert kinds(home)[-3:] == ["approved", "lapsed", "rejected"]
    assert kinds(team.desk) == ["opened", "approver"]
    team.database.sql(
        "INSERT INTO parcels (ledger, answers, parcel) VALUES (%s, %s, '')", home.ledger, second
    )
    with pytest.raises(InputError, match="has been answered"):
        desk.reject(second)


def test_only_live_signed_tickets_of_pinned_gates_are_listed(team, monkeypatch):
    (home, gate), (stranger, other) = team.add_gate(), team.add_gate("stranger", trusted=False)
    ticket, foreign, desk = hold(gate, DEPLOY), hold(other, DEPLOY), team.approver.desk
    [listed] = desk.pending()
    assert listed.id == ticket

    with monkeypatch.context() as patch:  # a ticket that has been checked is not checked again
        patch.setattr(fleet, "open_member", None)
        patch.setattr(Fleet, "ledgers", None)
        assert desk.pending() == [listed]
    save_trusted_gates(team.desk, [Pin(stranger.first_key, "stranger")])
    assert [each.id for each in desk.pending()] == [foreign]

    save_trusted_gates(team.desk, [Pin(home.first_key, "laptop")])
    team.database.sql("UPDATE queue SET expires = expires + 1000")
    monkeypatch.setattr(clock, "now", lambda: listed.expires)
    assert desk.pending() == []


def test_an_approver_is_told_when_a_gate_has_not_enrolled_them(team):
    home = team.join("laptop")
    save_trusted_gates(team.desk, [Pin(home.first_key, "laptop")])

    with pytest.raises(NotEnrolled, match="laptop has not enrolled you"):
        team.approver.approve(hold(Gate(home=home.path), DEPLOY))


def test_a_ticket_id_that_gates_share_is_answered_only_at_its_own_gate(team):
    desk, (first, gate), (second, _) = team.approver.desk, team.add_gate(), team.add_gate("runner")
    ticket = first.store.ticket(hold(gate, DEPLOY), clock.now())

    def copy_to(home):
        with home.writer.entry() as entry:
            copy = msgspec.structs.replace(ticket, ledger=home.ledger)
            entry.put_ticket(copy, first.store.proposal(ticket.id))

    copy_to(second)
    with pytest.raises(InputError, match="Several gates"):
        desk.fetch(ticket.id)
    copy_to(team.desk)
    assert desk.fetch(ticket.id).gate is None


def test_a_ticket_that_a_gate_signed_for_another_ledger_is_not_listed(team, monkeypatch):
    home, gate = team.add_gate()
    ticket = home.store.ticket(hold(gate, DEPLOY), clock.now())
    key = custody.load_key(home.record_key_file)
    rows = [
        msgspec.structs.replace(SignedTicket.of(each, key), gate=key.public.did)
        for each in (ticket, msgspec.structs.replace(ticket, ledger="another"))
    ]
    monkeypatch.setattr(team.desk.store, "published", lambda: rows)

    assert team.approver.desk.pending() == [ticket]


def test_a_waiver_is_signed_listed_and_revoked_from_another_machine(team):
    (home, gate), desk = team.add_gate(), team.approver.desk
    ticket = hold(gate, DEPLOY)
    offered = team.approver.sign_waiver(ticket)
    with pytest.raises(ApprovalError, match="not the ones that were signed"):
        desk.approve(team.approver.sign(ticket), replace(offered, terms="{}"))
    id = team.approver.waive(ticket)
    for _ in range(2):
        gate.enforce(*DEPLOY)
    assert [(each.waiver.id, each.gate) for each in desk.waivers()] == [(id, "laptop")]
    assert [(each.waiver.id, each.gate) for each in open_desk(home).waivers()] == [(id, None)]

    assert desk.revoke(id) is None
    hold(gate, DEPLOY)
    assert kinds(home)[-2:] == ["revoked", "decided"] and desk.waivers() == []
    assert verified(home).released_under_waiver == 1


def test_an_approver_elsewhere_sees_whether_a_caller_is_waiting(team):
    (home, _), desk, seen = team.add_gate(), team.approver.desk, []

    def look(_=None):
        seen.extend(map(desk.presence, desk.pending()))

    probes = iter([True, False])
    with open_desk(home).listening():
        Gatekeeper(home).admit(call("deploy"), Caller(on_wait=look, present=probes.__next__))
    look()

    assert seen == ["waiting", "moved on"]
