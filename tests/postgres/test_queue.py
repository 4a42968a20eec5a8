"""One queue for many gates, answered from a machine that has none of their keys."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateseal import Denied, Gate, clock
from gateseal.approval.attention import Inattentive
from gateseal.errors import ApprovalError, InputError
from gateseal.store.postgres import signals
from gateseal.team.fleet import Pin, save_trusted_gates
from support.ledgers import hold, verified
from support.team import DEPLOY, POLICY, kinds


def test_an_approver_sees_every_pinned_gate_and_each_seals_its_own_approval(team, cli):
    (laptop, first), (runner, second) = team.add_gate("laptop"), team.add_gate("runner")
    hold(team.add_gate("stranger", trusted=False)[1], DEPLOY)
    tickets = [hold(first, DEPLOY), hold(second, DEPLOY)]
    listed = cli.json("pending", "--home", team.desk.path)
    assert [(each["gate"], each["ticket"]) for each in listed] == [
        ("laptop", tickets[0]),
        ("runner", tickets[1]),
    ]

    assert team.approver.approve(tickets[0]) is None
    assert [each.id for each in team.approver.desk.pending()] == tickets[1:]
    assert hold(second, DEPLOY) == tickets[1]
    first.enforce(*DEPLOY)
    assert hold(first, DEPLOY) != tickets[0]
    assert (verified(laptop).released_by_grant, verified(runner).released_by_grant) == (1, 0)
    assert "approved" not in kinds(team.desk)


def test_a_waiting_call_is_woken_by_notify_and_not_by_polling(team, monkeypatch):
    monkeypatch.setattr(signals, "_LOOK_AGAIN_SECONDS", 3600)
    _, gate = team.add_gate()
    listens = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND query = 'SELECT'"
    with team.approver.listening(), ThreadPoolExecutor() as pool:
        call = pool.submit(gate.enforce, *DEPLOY)
        while not team.database.sql(listens):
            assert not call.done()
            time.sleep(0.05)
        time.sleep(0.5)
        team.approver.approve()
        assert call.result(timeout=30).decision == "allow"


def test_a_call_waits_only_for_an_approver_who_trusts_its_gate(team):
    trusted, stranger = team.add_gate()[0], team.add_gate("stranger", trusted=False)[0]
    with team.approver.listening():
        assert (trusted.store.has_listener(), stranger.store.has_listener()) == (True, False)
    assert not trusted.store.has_listener()


def test_a_rejection_reaches_the_agent_and_withdraws_a_grant_not_yet_collected(team, cli):
    home, gate = team.add_gate()
    team.approver.approve(ticket := hold(gate, DEPLOY))
    cli("reject", ticket, "-m", "Use staging.", "--home", team.desk.path)

    with pytest.raises(Denied, match=r"Use staging\..*not signed"):
        gate.enforce(*DEPLOY)
    assert gate.latest(2)[0]["data"]["relayed"] is True
    assert verified(home).released_by_grant == 0
    assert team.database.sql("SELECT proposal FROM queue") == [(None,)]


def test_a_spent_ticket_leaves_nothing_in_the_database(team):
    _, gate = team.add_gate()
    team.approver.approve(hold(gate, DEPLOY))
    gate.enforce(*DEPLOY)
    assert team.database.sql("SELECT FROM queue UNION ALL SELECT FROM parcels") == []


def test_an_approver_is_told_when_a_gate_has_not_enrolled_them(team):
    home = team.join("laptop")
    save_trusted_gates(team.desk, [Pin(home.first_key, "laptop")])
    with pytest.raises(ApprovalError, match="laptop has not enrolled you"):
        team.approver.approve(hold(Gate(home=home.path), DEPLOY))


def test_an_approvers_budget_covers_all_gates_and_a_lapse_is_sealed_at_the_gate(team):
    gates = [team.add_gate(name) for name in ("one", "two")]
    for home, _ in gates:
        home.policy_file.write_text(POLICY + "[approval]\nbudget = 1\n")
    team.approver.approve(hold(gates[0][1], DEPLOY))
    with pytest.raises(Inattentive, match="budget"):
        team.approver.approve(hold(gates[1][1], DEPLOY))
    hold(gates[1][1], DEPLOY)
    assert "lapsed" in kinds(gates[1][0])


def test_tickets_outlive_a_change_of_the_gates_key(team):
    home, gate = team.add_gate()
    ticket = hold(gate, DEPLOY)
    home.rotate_key()
    team.approver.approve(ticket)
    gate.enforce(*DEPLOY)


def test_a_grant_that_ran_out_in_the_queue_is_not_revived_by_the_clock(team, monkeypatch):
    home, gate = team.add_gate()
    team.approver.approve(ticket := hold(gate, DEPLOY))
    later = clock.uptime() + 400_000
    monkeypatch.setattr(clock, "uptime", lambda: later)
    assert hold(gate, DEPLOY) == ticket
    assert "approved" not in kinds(home)


def test_quotas_are_each_gates_own(team):
    (_, first), (_, second) = team.add_gate("one"), team.add_gate("two")
    for _ in range(5):
        first.enforce("search")
    with pytest.raises(Denied, match="used up"):
        first.enforce("search")
    second.enforce("search")


def test_a_gate_is_not_held_up_by_the_lock_on_another_ledger(team):
    (blocked, _), (_, free) = team.add_gate("one"), team.add_gate("two")
    with team.database.as_administrator() as database, database.transaction():
        database.execute("SELECT FROM ledgers WHERE id = %s FOR UPDATE", (blocked.ledger,))
        free.enforce("list")


def test_an_unknown_ticket_is_named(team):
    with pytest.raises(InputError, match="unknown"):
        team.approver.desk.reject("00000000")


def test_odd_text_survives_the_database(team, cli):
    home, gate = team.add_gate()
    session = "nul\0 \U0001f602 " + "".join(chr(0x20000 + 37 * each) for each in range(1000))
    hold(gate, ("deploy", {"text": "a\0b \\u0000 caf\u00e9 '; --"}), session=session)
    team.approver.approve()
    gate.enforce("mcp:db/a[1].b")
    found = cli("log", "--tool", "mcp:[c-e]b/a[[]1].?", "--json", "--home", home.path).stdout
    assert len(found.splitlines()) == 1 and verified(home).ok


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_and_its_parent_both_go_on(team):
    home, gate = team.add_gate()
    gate.enforce("before")
    if (child := os.fork()) == 0:
        try:
            gate.enforce("child")
            os._exit(0)
        finally:
            os._exit(1)
    gate.enforce("parent")
    assert os.waitpid(child, 0)[1] == 0
    assert kinds(home).count("decided") == 3 and verified(home).ok
