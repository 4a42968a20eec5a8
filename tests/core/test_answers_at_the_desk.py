"""What an approver says: at the gate's own desk, or in a message that anyone could have left."""

import itertools

import msgspec
import pytest
from msgspec.structs import replace

from gateseal.approval.attention import Inattentive
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proof import approver_for, prove
from gateseal.approval.roster import RosterChange
from gateseal.approver import open_desk
from gateseal.approver.enrolment import change_roster, signed_change
from gateseal.clock import HOUR, format_time
from gateseal.errors import ApprovalError, InputError, VerificationError
from gateseal.gate import Caller, relayed
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.store.base import SharedStore
from gateseal.store.rows import Selection
from gateseal.store.sqlite import SqliteStore
from support.ledgers import tampering
from support.rig import LIST, call

TOKEN = "ghp_" + "a" * 36
STRANGER = SigningKey(b"s" * 32)


def resigned(rig, ticket, key=None, **changes):
    grant = replace(rig.approver.sign(ticket).grant, **changes)
    return SignedGrant(grant, prove(key or rig.approver.key, grant.message))


def hasty(rig, ticket):
    attention = replace(rig.approver.sign(ticket).grant.attention, elapsed_ms=5, floor_ms=0)
    return resigned(rig, ticket, attention=attention)


def test_the_queue_lists_open_tickets_oldest_first(rig):
    rig.approve(call("deploy", n=0))
    second = rig.admit(call("deploy", n=1)).ticket
    rig.now -= 1
    first = rig.admit(call("deploy", n=2)).ticket

    assert [(ticket.id, gate) for ticket, gate in rig.desk.queue()] == [
        (first, None),
        (second, None),
    ]
    assert rig.desk.fetch(first).gate is None
    assert list(rig.desk.roster_for(first).approvers) == [rig.approver.key.public.did]


def test_an_approval_is_sealed_with_its_grant_and_ends_its_ticket_with_it(rig):
    held = rig.admit(call("deploy", token=TOKEN))
    signed = rig.approver.sign(held.ticket)
    seq = rig.desk.approve(signed)

    assert (signed.grant.issued, signed.grant.lifetime) == (format_time(rig.now), 300_000)
    assert rig.data(seq) == {"ticket": held.ticket, "held": held.seq} | msgspec.to_builtins(signed)
    assert rig.ticket(held.ticket).expires == rig.now + 300_000
    with pytest.raises(InputError, match="has been answered"):
        rig.desk.approve(signed)


def test_an_unknown_ticket_is_named_briefly(rig):
    rig.admit()
    with pytest.raises(InputError, match=rf"Ticket {'x' * 17}\.\.\. is unknown, spent or expired"):
        rig.desk.fetch("x" * 100)


def test_a_stored_proposal_that_was_changed_is_never_shown(rig):
    ticket = rig.admit().ticket
    for statement in ("UPDATE proposals SET text = text || ' '", "DELETE FROM proposals"):
        with tampering(rig.home) as database:
            database.execute(statement)
        with pytest.raises(VerificationError, match="has been changed"):
            rig.desk.fetch(ticket)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"key": STRANGER}, "not made by"),
        ({"expires": "2030-01-02T00:00:00.001Z"}, "longer than the policy allows"),
        ({"approver": TOKEN}, r"is not an enrolled"),
    ],
)
def test_a_grant_that_does_not_hold_is_sealed_as_refused(rig, changes, cause):
    ticket = rig.admit().ticket

    with pytest.raises(ApprovalError, match=cause):
        rig.desk.approve(resigned(rig, ticket, **changes))
    assert (rig.kinds()[-1], rig.data()) == ("refused", {"what": "grant", "ticket": ticket})
    assert cause in rig.detail()["summary"] and TOKEN not in rig.detail()["summary"]
    assert rig.ticket(ticket).state == "open"


def test_a_hasty_grant_is_sealed_as_a_lapse_and_as_nothing_else(rig):
    ticket = rig.admit().ticket

    with pytest.raises(Inattentive, match="too fast"):
        rig.desk.approve(hasty(rig, ticket))
    assert rig.kinds() == ["policy", "decided", "lapsed"]
    assert rig.data() == {
        "ticket": ticket,
        "approver": rig.approver.key.public.did,
        "check": "floor",
    }


def test_a_budget_rolls_over_an_hour(rig):
    rig.use_policy("[approval]\nbudget = 1")
    rig.approve(call("deploy", n=0))
    rig.wait(HOUR - 1)
    ticket = rig.admit().ticket

    with pytest.raises(Inattentive, match="budget of 1"):
        rig.approver.approve(ticket)
    rig.wait(1)
    rig.approver.approve(ticket)


def test_a_rejection_is_masked_and_kept_for_a_day_without_its_proposal(rig):
    held = rig.admit()
    proposal = rig.data()["proposal"]
    seq = rig.desk.reject(held.ticket, f"Not {TOKEN}")

    assert rig.data(seq) == {"ticket": held.ticket, "proposal": proposal, "held": held.seq}
    assert rig.detail() == {"message": "Not [masked]"}
    assert rig.home.store.proposal(held.ticket) is None
    assert rig.ticket(held.ticket).expires == rig.now + 24 * HOUR


def test_a_change_of_approvers_is_sealed_whether_or_not_it_holds(rig):
    home, new = rig.home, approver_for(STRANGER.public)
    with pytest.raises(ApprovalError, match="not signed"):
        change_roster(home, RosterChange("added", new), "bo")
    assert (rig.kinds(), rig.data()) == (["refused"], {"what": "approvers"})

    seq = change_roster(home, signed_change(home.roster(), "added", new, rig.approver.key), "bo")
    assert list(home.approver_names().values()) == ["scripted", "bo"]
    assert new.key in home.roster().approvers
    rig.tampered = True
    with tampering(home) as database:
        database.execute(f"DELETE FROM details WHERE seq = {seq}")
    assert list(home.approver_names().values()) == ["scripted"]


def test_a_grant_ends_with_its_approver(rig):
    rig.approve()
    change_roster(rig.home, RosterChange("reset", approver_for(STRANGER.public)), "bo")

    assert rig.admit().decision == "ask"


class Shared(SqliteStore, SharedStore):
    """A store in which messages can be left, with no database behind it."""

    def messages_for(self, ledger):
        return list(self.left.items())

    def dismiss(self, message):
        del self.left[message]


def leaving_for(home):
    home.store.__class__, home.store.left, numbers = Shared, {}, itertools.count()

    def leave(*messages):
        for each in messages:
            text = each if isinstance(each, str) else msgspec.json.encode(each).decode()
            home.store.left[next(numbers)] = text

    return leave


@pytest.fixture
def leave(rig):
    yield leaving_for(rig.home)
    assert not rig.home.store.left


def test_a_relayed_grant_is_collected_by_the_call_that_needs_it(rig, leave):
    signed = rig.approver.sign(rig.admit().ticket)
    leave("{", "[" * 100_000, '{"type": "approval/2"}', *[relayed.Approval(signed)] * 2)
    rig.admit(LIST)
    assert "approved" not in rig.kinds()

    assert rig.admit(patience=0).decision == "allow"
    assert rig.kinds().count("approved") == 1


def test_a_waiting_call_collects_its_answer(rig, leave):
    def answer(ticket):
        leave(relayed.Approval(rig.approver.sign(ticket)))

    with rig.desk.listening():
        assert rig.admit(on_wait=answer).decision == "allow"


def test_the_desk_collects_before_it_lists(rig, leave):
    leave(relayed.Rejection(rig.admit().ticket, ""))

    assert open_desk(rig.home).pending() == []


@pytest.mark.parametrize(
    ("message", "told"),
    [("", "it. ("), ("No.", "it: No. (This came through the team's queue, and is not signed.) (")],
)
def test_a_relayed_rejection_says_that_it_is_not_signed(rig, leave, message, told):
    leave(relayed.Rejection(rig.admit().ticket, message))

    assert relayed.collect(rig.home) == 1
    assert rig.data()["relayed"] is True
    assert f"rejected {told}rule" in rig.admit().message


def test_a_relayed_lapse_needs_an_open_ticket_and_a_known_approver(rig, leave):
    ticket, known = rig.admit().ticket, rig.approver.key.public.did
    leave(
        relayed.Lapsed("00000000", known, "budget"),
        relayed.Lapsed(ticket, STRANGER.public.did, "budget"),
        relayed.Lapsed(ticket, known, "attention"),
        relayed.Lapsed(ticket, "console", "attention"),
        relayed.Approval(hasty(rig, ticket)),
    )

    assert [relayed.collect(rig.home) for _ in range(2)] == [3, 0]
    assert [rig.data(seq) for seq in (-3, -2, -1)] == [
        {"ticket": ticket, "approver": approver, "check": check, "relayed": True}
        for approver, check in [(known, "attention"), ("console", "attention"), (known, "floor")]
    ]


@pytest.mark.parametrize(("name", "sealed"), [("bo", "bo"), ("\x1b[2J", STRANGER.public.did)])
def test_only_a_signed_change_of_approvers_is_taken_from_a_relayed_message(
    rig, leave, name, sealed
):
    new, key = approver_for(STRANGER.public), rig.approver.key
    changes = [signed_change(rig.home.roster(), kind, new, key) for kind in ("reset", "added")]
    leave(*(relayed.Enrolment(each, name) for each in [RosterChange("reset", new), *changes]))

    assert relayed.collect(rig.home) == 1
    assert (rig.data()["change"], rig.detail()["name"]) == ("added", sealed)


def test_a_relayed_message_enrols_nobody_on_trust(tmp_path):
    home, first = Home(tmp_path).ensure(), RosterChange("added", approver_for(STRANGER.public))
    leaving_for(home)(relayed.Enrolment(first, "bo"))

    assert relayed.collect(home) == 0
    assert not list(home.store.records(Selection(kind="approver")))


@pytest.mark.parametrize("witness", ["uptime", "record"])
def test_a_grant_that_ran_out_in_the_queue_is_not_revived_by_the_clock(rig, leave, witness):
    signed = rig.approver.sign(rig.admit().ticket)
    if witness == "uptime":
        rig.uptime += 300_000
    else:
        rig.now += 300_000
        rig.admit(LIST)
        rig.now -= 300_000
    leave(relayed.Approval(signed))

    assert relayed.collect(rig.home) == 0


@pytest.mark.parametrize(
    ("queued", "later", "decision"),
    [(100_000, 199_999, "allow"), (100_000, 200_000, "ask"), (0, 299_999, "allow")],
)
def test_time_in_the_queue_counts_against_a_grant(rig, leave, queued, later, decision):
    leave(relayed.Approval(rig.approver.sign(rig.admit().ticket)))
    rig.uptime += queued
    relayed.collect(rig.home)
    rig.uptime += later

    assert rig.admit().decision == decision


def test_a_grant_from_a_clock_that_is_ahead_gains_no_time(rig, leave):
    ticket = rig.admit().ticket
    times = {"issued": format_time(rig.now + 10_000), "expires": format_time(rig.now + 310_000)}
    leave(relayed.Approval(resigned(rig, ticket, **times)))

    assert rig.admit().decision == "allow"


def test_a_grant_given_at_the_desk_goes_by_the_clock_alone(rig):
    """After a restart the uptime says nothing about how long a ticket has been open."""
    ticket = rig.admit().ticket
    rig.uptime += HOUR
    rig.approver.approve(ticket)
    rig.wait(299_999)

    assert rig.admit().decision == "allow"


def test_a_new_session_hears_of_an_answer_that_was_left_for_the_gate(rig, leave):
    leave(relayed.Rejection(rig.admit().ticket, "Not tonight."))

    assert "Not tonight." in rig.keeper.start_session("two", "/work", Caller())


def test_there_is_no_roster_for_a_ticket_that_is_not_open(rig):
    with pytest.raises(InputError, match="has been answered"):
        rig.desk.roster_for(rig.approve())
