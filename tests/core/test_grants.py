"""What a grant does and does not release."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace

from gateseal import Denied, Gate, Held, clock
from gateseal.approval.attention import Inattentive
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proof import approver_for, prove
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster, signed_change
from gateseal.errors import ApprovalError, InputError
from gateseal.keys import SigningKey
from support.approver import ScriptedApprover
from support.ledgers import verified

pytestmark = pytest.mark.usefixtures("either_store")

DEPLOY = ("deploy", {"env": "prod"})
POLICY = """
default = "allow"
[rules.deploys]
decision = "ask"
when = [{ tool = "deploy" }, { program = "deploy.sh" }]
"""


@pytest.fixture
def policy(approver):
    approver.home.policy_file.write_text(POLICY)
    return approver.home.policy_file


@pytest.fixture
def gate(policy, approver):
    yield Gate()
    assert verified(approver.home).ok


@pytest.fixture
def move_clock(monkeypatch):
    """Moves the wall clock, and with `uptime` the clock that cannot be set."""
    real_now, real_uptime = clock.now, clock.uptime

    def move(seconds, uptime=0):
        monkeypatch.setattr(clock, "now", lambda: real_now() + seconds * 1000)
        monkeypatch.setattr(clock, "uptime", lambda: real_uptime() + uptime * 1000)

    return move


def ticket_for(gate, tool="deploy", input=DEPLOY[1], **more):
    with pytest.raises(Held) as held:
        gate.enforce(tool, input, **more)
    return held.value.ticket


def resigned(approver, ticket, /, key=None, **changes):
    grant = replace(approver.sign(ticket).grant, **changes)
    return SignedGrant(grant, prove(key or approver.key, grant.message))


def test_an_approval_admits_one_call_and_can_be_given_afresh(gate, approver):
    first = ticket_for(gate)
    approved = approver.approve(first)

    gate.enforce(*DEPLOY)
    assert gate.latest(1)[0]["data"]["approved"] == approved
    second = ticket_for(gate)
    assert second != first
    approver.approve(second)
    gate.enforce(*DEPLOY)


def test_a_repeated_request_joins_its_ticket(gate, approver):
    push = {"command": "./deploy.sh"}
    first = ticket_for(gate, "Bash", push | {"description": "Ship", "timeout": 1}, session="a")
    again = ticket_for(gate, "Bash", push | {"description": "Ship it"}, session="b")

    assert first == again
    assert [ticket.id for ticket in approver.desk.pending()] == [first]


@pytest.mark.parametrize(
    ("input", "more"),
    [
        ({"env": "prod "}, {}),
        ({"env": "prod", "description": "text that gets published"}, {}),
        ({"env": ["prod"]}, {}),
        ({"env": "prod"}, {"cwd": "/somewhere/else"}),
        ({"env": "prod"}, {"principal": "another"}),
        ({"env": "prod"}, {"cost_cents": 1}),
    ],
)
def test_a_grant_covers_nothing_but_the_action_shown(gate, approver, input, more):
    approved = ticket_for(gate)
    approver.approve(approved)

    assert ticket_for(gate, "deploy", input, **more) != approved
    gate.enforce(*DEPLOY)


def test_a_script_edited_after_approval_is_held_again(gate, approver, project):
    call = ("Bash", {"command": "./deploy.sh"})
    (project / "deploy.sh").write_text("echo staging\n")
    approver.approve(ticket_for(gate, *call))
    (project / "deploy.sh").write_text("echo production\n")

    ticket_for(gate, *call)


def test_a_grant_never_overrides_a_denial(gate, approver, policy):
    approver.approve(ticket_for(gate))
    policy.write_text(POLICY.replace('"ask"', '"deny"'))

    with pytest.raises(Denied):
        gate.enforce(*DEPLOY)


def test_a_grant_does_not_answer_a_rule_that_its_approver_never_saw(gate, approver, policy):
    approver.approve(ticket_for(gate))
    policy.write_text(POLICY + '[rules.prod]\ndecision = "ask"\nwhen = { input.env = "prod" }\n')

    ticket_for(gate)


def test_a_grant_expires(gate, approver, move_clock):
    approver.approve(ticket_for(gate))
    move_clock(301)

    ticket_for(gate)


def test_a_clock_set_back_does_not_revive_a_grant_that_the_ledger_saw_expire(
    gate, approver, move_clock
):
    approver.approve(ticket_for(gate))
    move_clock(400)
    gate.enforce("list")
    move_clock(100)

    ticket_for(gate)


def test_a_clock_set_back_unseen_does_not_revive_a_grant(gate, approver, move_clock):
    approver.approve(ticket_for(gate))
    move_clock(10, uptime=400)

    ticket_for(gate)


def test_a_ticket_expires_and_its_proposal_goes(gate, approver, move_clock):
    ticket = ticket_for(gate)
    signed = approver.sign(ticket)
    move_clock(86_401)

    assert approver.desk.pending() == []
    with pytest.raises(InputError, match="expired"):
        approver.desk.approve(signed)
    assert ticket_for(gate) != ticket
    assert approver.home.store.proposal(ticket) is None


def test_rows_put_back_after_a_spend_release_nothing(gate, approver):
    approver.approve(ticket_for(gate))
    with closing(sqlite3.connect(approver.home.store.path, isolation_level=None)) as database:
        saved = {
            table: database.execute(f"SELECT * FROM {table}").fetchone()
            for table in ("tickets", "proposals")
        }
        gate.enforce(*DEPLOY)
        for table, row in saved.items():
            database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)

    ticket_for(gate)


def test_a_row_marked_approved_by_hand_releases_nothing(gate, approver):
    other = approver.approve(ticket_for(gate, "deploy", {"env": "test"}))
    ticket = approver.desk.fetch(ticket_for(gate)).ticket
    store = approver.home.store
    with store.transaction():
        store.put_ticket(
            replace(ticket, state="approved", answered=other, answered_at_uptime=clock.uptime())
        )

    ticket_for(gate)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ledger": "0" * 32}, "another ledger"),
        ({"masked": "0" * 64}, "another proposal"),
        ({"expires": "2999-01-01T00:00:00Z"}, "longer than the policy"),
        ({"issued": "2020-01-01T00:00:00Z", "expires": "2020-01-01T00:01:00Z"}, "expired"),
        ({"key": SigningKey.generate()}, "signature"),
    ],
)
def test_a_wrong_grant_approves_nothing(gate, approver, changes, cause):
    ticket = ticket_for(gate)

    with pytest.raises(ApprovalError, match=cause):
        approver.desk.approve(resigned(approver, ticket, **changes))
    assert ticket_for(gate) == ticket


def test_the_gates_own_key_cannot_approve(gate, approver):
    from gateseal.keys.custody import load_key

    ticket, key = ticket_for(gate), load_key(approver.home.record_key_file)

    with pytest.raises(ApprovalError, match="not an enrolled approver"):
        approver.desk.approve(resigned(approver, ticket, key, approver=key.public.did))


def test_a_grant_cannot_be_submitted_twice(gate, approver):
    signed = approver.sign(ticket_for(gate))
    approver.desk.approve(signed)
    gate.enforce(*DEPLOY)
    ticket_for(gate)

    with pytest.raises(InputError, match="spent"):
        approver.desk.approve(signed)


def test_a_grant_that_understates_the_floor_is_refused_and_sealed(gate, approver):
    ticket = ticket_for(gate)
    hasty = replace(approver.sign(ticket).grant.attention, elapsed_ms=5, floor_ms=0)

    with pytest.raises(Inattentive, match="too fast"):
        approver.desk.approve(resigned(approver, ticket, attention=hasty))
    assert gate.latest(1)[0]["data"]["check"] == "floor"


def test_an_approvers_budget_runs_out_and_comes_back(gate, approver, policy, move_clock):
    policy.write_text(POLICY + "[approval]\nbudget = 2\nticket_seconds = 9000\n")
    tickets = [ticket_for(gate, "deploy", {"n": number}) for number in range(3)]
    approver.approve(tickets[0])
    approver.approve(tickets[1])

    with pytest.raises(Inattentive, match="budget"):
        approver.approve(tickets[2])
    assert gate.latest(1)[0]["data"]["check"] == "budget"
    move_clock(3601)
    approver.approve(tickets[2])


def test_a_full_queue_denies(gate, approver, policy):
    policy.write_text(POLICY + "[approval]\nmax_pending = 2\n")
    first, _ = (ticket_for(gate, "deploy", {"n": number}) for number in range(2))

    with pytest.raises(Denied, match="queue is full"):
        gate.enforce(*DEPLOY)
    assert gate.latest(1)[0]["data"]["rules"] == ["gateseal.queue-full"]
    assert ticket_for(gate, "deploy", {"n": 0}) == first


def test_the_agent_hears_a_rejection_and_may_then_ask_again(gate, approver, cli):
    ticket = ticket_for(gate)
    cli("reject", ticket, "-m", "Use staging.")

    with pytest.raises(Denied, match="Use staging"):
        gate.enforce(*DEPLOY)
    assert ticket_for(gate) != ticket


def test_rejecting_withdraws_an_unspent_grant(gate, approver):
    ticket = ticket_for(gate)
    approver.approve(ticket)
    approver.reject(ticket)

    with pytest.raises(Denied, match="rejected"):
        gate.enforce(*DEPLOY)


def test_a_call_waits_while_an_approver_listens(gate, approver):
    with approver.approving_everything() as shown:
        permit = gate.enforce(*DEPLOY)

    assert len(shown) == 1
    assert "approved" in gate.latest(1)[0]["data"]
    assert permit.ruling.decision == "allow"


def test_silence_is_never_a_yes(gate, approver, policy):
    policy.write_text(POLICY + "[approval]\nwait_seconds = 1\n")
    with approver.listening():
        ticket_for(gate)


def test_a_wait_ends_when_the_approver_leaves(gate, approver):
    with ThreadPoolExecutor() as pool:
        with approver.listening():
            call = pool.submit(gate.enforce, *DEPLOY)
            approver.next_ticket()
        with pytest.raises(Held):
            call.result(timeout=60)


def test_a_removed_approvers_grant_ends_with_them(gate, approver):
    home, second = approver.home, SigningKey.generate()
    change_roster(
        home, signed_change(home.roster(), "added", approver_for(second.public), approver.key), "b"
    )
    approver.approve(ticket_for(gate))
    leaving = approver_for(approver.key.public)
    change_roster(home, signed_change(home.roster(), "removed", leaving, second), "scripted")

    ticket_for(gate)


def test_only_the_first_approver_is_enrolled_on_trust(gate, approver):
    with pytest.raises(ApprovalError, match="not signed"):
        ScriptedApprover()
    stranger = SigningKey.generate()
    own_word = signed_change(
        approver.home.roster(), "added", approver_for(stranger.public), stranger
    )
    with pytest.raises(ApprovalError, match="not an enrolled"):
        change_roster(approver.home, own_word, "stranger")


def test_an_old_enrolment_cannot_be_replayed(gate, approver):
    home, second = approver.home, approver_for(SigningKey.generate().public)
    enrolment = signed_change(home.roster(), "added", second, approver.key)
    change_roster(home, enrolment, "second")
    change_roster(home, signed_change(home.roster(), "removed", second, approver.key), "second")

    with pytest.raises(ApprovalError, match="signature"):
        change_roster(home, enrolment, "second")


def test_the_last_approver_stays(gate, approver):
    home, only = approver.home, approver_for(approver.key.public)
    with pytest.raises(ApprovalError, match="last approver"):
        change_roster(home, signed_change(home.roster(), "removed", only, approver.key), "scripted")
    with pytest.raises(ApprovalError, match="not signed"):
        change_roster(home, RosterChange("removed", only), "scripted")


def test_of_two_calls_waiting_for_one_grant_the_other_is_held_afresh(gate, approver):
    with ThreadPoolExecutor() as pool, approver.listening():
        calls = [pool.submit(gate.enforce, *DEPLOY) for _ in range(2)]
        while not any("joins" in record["data"] for record in gate.latest(1)):
            time.sleep(0.02)
        approver.approve()
        approver.approve()
        assert [call.result(timeout=60).decision for call in calls] == ["allow"] * 2
