"""The story at its edges, to the millisecond, in ledgers that are kept in memory."""

import msgspec
import pytest
from msgspec.structs import replace

from gateseal.approval.attention import Attention
from gateseal.approval.grant import Grant
from gateseal.approval.proof import approver_for, prove
from gateseal.approval.roster import Roster, RosterChange
from gateseal.clock import DAY, HOUR, format_time
from gateseal.keys import SigningKey
from gateseal.ledger import story
from gateseal.ledger.story import OnTrust
from gateseal.text import sha256
from support.chains import START, Chain, fails
from support.ledgers import signed

SHOWN = "tool: Bash\ninput.command: ls\ncwd: /w\\\\x\n"
ACTION = {"tool": "Bash", "cwd": "/w\\x", "input": {"command": "ls"}}
HOLD_ENDS, GRANT_LASTS, PASS_ENDS = START + HOUR, 300_000, START + 60_000


class Teller(Chain):
    """Each method seals one record, and returns its `seq`."""

    def __init__(self):
        super().__init__()
        self.approver, self.roster = SigningKey.generate(), Roster(self.ledger)
        self.change("added", self.approver)

    def change(self, kind, key, signer=None):
        change = RosterChange(kind, approver_for(key.public))
        if signer:
            proof = prove(signer, self.roster.message_for(kind, change.approver))
            change = replace(change, signer=signer.public.did, proof=proof)
        seq = self.seal("approver", change.as_data())
        self.roster.apply(change, self.records[seq].hash)
        return seq

    def hold(self, name="p", shown=SHOWN, expires=HOLD_ENDS):
        self.masked = sha256(shown)
        data = {"proposal": name, "masked": self.masked, "expires": format_time(expires)}
        return self.seal("decided", {"decision": "ask"} | data, {"proposal": shown})

    def approve(self, name="p"):
        times = map(format_time, (self.now, self.now + GRANT_LASTS))
        who = self.approver.public.did
        grant = Grant(self.ledger, name, who, *times, self.masked, Attention(1, 1, 1))
        data = {"grant": grant, "proof": prove(self.approver, grant.message)}
        self.approved = self.seal("approved", msgspec.to_builtins(data))
        return self.approved

    def spend(self, name="p", action=ACTION, **more):
        data = {"decision": "allow", "proposal": name, "approved": self.approved}
        return self.seal("decided", data | more, {"action": action})

    def use_pass(self, left, action=ACTION):
        return self.seal("decided", {"decision": "allow", "pass": left}, {"action": action})

    def is_caught(self, words):
        """At its last record."""
        return fails(self.verify(), len(self.records) - 1, words)


@pytest.fixture
def teller():
    return Teller()


@pytest.fixture
def approved(teller):
    teller.hold()
    teller.approve()
    return teller


def test_a_hold_can_be_approved_until_it_expires(teller):
    teller.hold("p"), teller.hold("q")
    teller.now = HOLD_ENDS - 1
    teller.approve("p")
    teller.now = HOLD_ENDS
    teller.approve("q")
    assert teller.is_caught("not waiting")


def test_a_rejected_hold_cannot_be_approved(teller):
    teller.hold()
    teller.seal("rejected", {"proposal": "p"})
    teller.approve()
    assert teller.is_caught("not waiting")


@pytest.mark.parametrize(
    ("noted", "spent", "live"),
    [
        (GRANT_LASTS - 1, GRANT_LASTS - 1, True),
        (0, GRANT_LASTS, False),
        (GRANT_LASTS, 0, False),
        (0, -30_000, True),
        (0, -30_001, False),
    ],
)
def test_a_grant_is_spent_while_it_is_live_by_every_record_since(approved, noted, spent, live):
    approved.now = START + noted
    approved.seal("note")
    approved.now = START + spent
    approved.spend()
    assert approved.verify().ok if live else approved.is_caught("expired")


def test_the_end_of_one_grant_is_not_the_end_of_another(approved):
    approved.spend()
    approved.now += GRANT_LASTS - 2
    for name in "qr":
        approved.hold(name), approved.approve(name)
        approved.now += 1
    approved.spend("r")
    result = approved.verify()
    assert (result.ok, result.released_by_grant) == (True, 2)
    assert "Released by a signed grant: 2 actions" in result.notes and len(result.not_proved) == 1


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"decision": "allow", "proposal": "p"}, "'approved' is missing"),
        ({"decision": "allow", "approved": 3}, "'proposal' is missing"),
        ({"decision": "allow", "proposal": "p", "approved": 2}, "never given"),
        ({"decision": "allow", "pass": True}, "record: 'pass' has the wrong type"),
        ({"decision": "maybe"}, "none of allow, ask and deny"),
    ],
)
def test_a_decision_that_does_not_add_up_is_refused(approved, data, words):
    approved.seal("decided", data)
    assert approved.is_caught(words)
    assert words.endswith("missing") == approved.verify().problems[0].reason.endswith("missing")


def test_a_time_must_be_valid(teller):
    text = teller.records.pop(teller.seal("note")).canonical
    teller.records.append(signed(teller.key, text.replace("2026-01", "2026-13")))
    assert teller.is_caught("not a valid note record")


@pytest.mark.parametrize(
    ("change", "covered"),
    [
        ({"input": {"command": "ls", "timeout": 1, "description (whole)": {}}}, True),
        ({"input": {"command": "ls", "more": 1}}, False),
        ({"input": {"command": "rm"}}, False),
        ({"input": {}}, False),
        ({"tool": "Other"}, False),
        ({"cwd": "/elsewhere"}, False),
    ],
)
def test_a_grant_covers_the_action_that_was_shown(approved, change, covered):
    approved.spend(action=ACTION | change)
    assert approved.verify().ok if covered else approved.is_caught("another action")


def test_a_description_that_was_shown_is_part_of_the_action(teller):
    for name in "pq":
        teller.hold(name, SHOWN + "input.description: p\n"), teller.approve(name)
        teller.spend(name, ACTION | {"input": {"command": "ls", "description": name}})
    assert teller.is_caught("another action")


@pytest.mark.parametrize("shown", ["tool: Bash\n", SHOWN + "tool: Read\n"])
def test_a_proposal_has_one_tool_and_one_directory(teller, shown):
    teller.hold(shown=shown)
    assert teller.is_caught("exactly one")


@pytest.mark.parametrize("seq", [2, 4])
def test_without_a_detail_the_action_is_not_compared_and_verify_says_so(approved, seq):
    approved.spend(action=ACTION | {"tool": "Other"})
    approved.withhold(seq)
    result = approved.verify()
    assert result.ok and "the one that was approved" in result.not_proved[-1]


def test_a_pass_is_good_in_any_directory_until_it_expires(approved):
    left = approved.spend(pass_expires=format_time(PASS_ENDS))
    for moment, change, words in (
        (PASS_ENDS, {}, "used up"),
        (START, {"tool": "Other"}, "another action"),
    ):
        approved.now = moment
        approved.use_pass(left, ACTION | change)
        assert approved.is_caught(words)
        approved.records.pop()
    approved.now = PASS_ENDS - 1
    approved.use_pass(left, ACTION | {"cwd": "/elsewhere"})
    approved.use_pass(left)
    assert approved.is_caught("used up")


@pytest.mark.parametrize("decided", [-1, 0, 2, 3, 4, 5, 6, 7])
def test_only_a_released_action_has_an_outcome(decided):
    chain = Chain(2)
    for data in ({"decision": "allow"}, {"decision": "deny"}, {"decision": "ask", "joins": 1}):
        chain.seal("decided", data)
    chain.seal("decided", {"decision": "allow"})
    chain.seal("finished", {"decided": decided})
    result = chain.verify()
    assert result.ok if decided in (2, 5) else fails(result, 6, "never released")


def test_only_the_approvers_that_the_reader_trusts_count(approved):
    assert approved.verify(approvers=frozenset([approved.approver.public.did])).ok
    assert fails(approved.verify(approvers=frozenset()), 3, "not one that you trust")


def test_approvers_on_trust_are_reported_as_far_as_the_ledger_is_sound(teller):
    first, second, third = teller.approver, SigningKey.generate(), SigningKey.generate()
    teller.change("added", second, signer=first)
    teller.change("reset", third, signer=first)
    enrolment = OnTrust(1, "first enrolment", first.public.did)
    assert teller.verify().approvers_on_trust == [enrolment, OnTrust(3, "reset", third.public.did)]

    teller.records[3] = replace(teller.records[3], signature="00" * 64)
    result = teller.verify()
    assert (result.ok, result.approvers_on_trust) == (False, [enrolment])
    assert result.notes == [f"Approver on trust (first enrolment, record 1): {first.public.did}"]


@pytest.mark.parametrize(
    ("holds", "later", "remembered"), [(2, DAY, True), (3, DAY - 1, True), (3, DAY, False)]
)
def test_among_many_holds_one_that_ended_a_day_ago_is_forgotten(
    teller, monkeypatch, holds, later, remembered
):
    monkeypatch.setattr(story, "_FEW_HOLDS", 3)
    teller.hold()
    teller.now = HOLD_ENDS + later
    for number in range(1, holds):
        teller.hold(str(number), expires=teller.now + HOUR)
    teller.now = START
    teller.approve()
    assert teller.verify().ok if remembered else teller.is_caught("not waiting")


def test_holds_are_looked_over_only_each_time_that_their_number_doubles(teller, monkeypatch):
    sizes, forget = [], story.Story._forget_before

    def forgetting(self, moment):
        sizes.append(len(self._holds))
        forget(self, moment)

    monkeypatch.setattr(story, "_FEW_HOLDS", 3)
    monkeypatch.setattr(story.Story, "_forget_before", forgetting)
    for number in range(12):
        teller.hold(str(number))
    assert teller.verify().ok and sizes == [3, 6, 12]
