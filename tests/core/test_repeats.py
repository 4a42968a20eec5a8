"""A call that comes more than once is paid for once, and gets nothing that it was not given."""

import pytest
from msgspec.structs import replace

from gateseal.clock import HOUR
from gateseal.gate import Caller, Delivery, Result, Round
from support.rig import DEPLOY, LIST, call

FORBID = '[rules.never]\ndecision = "deny"\n'
DOUBT = '[rules.doubt]\ndecision = "ask"\n'
ONCE_A_DAY = '[rules.few]\ndecision = "allow"\nlimit = "1/day"\n'


def at(hook, nonce=None):
    return {"delivery": Delivery(nonce, call_id="id", hook=hook)}


def test_one_grant_covers_a_call_at_each_hook_once(rig):
    rig.approve()
    first, second = (rig.admit(**at(hook)) for hook in ("own", "other"))

    assert (second.decision, second.seq, second.approved) == ("allow", first.seq, first.approved)
    assert rig.kinds()[-2:] == ["approved", "decided"]
    assert rig.admit(**at("other")).decision == rig.data()["decision"] == "ask"


@pytest.mark.parametrize("nonces", [(None, None), ("one", "two")])
def test_a_call_id_that_comes_to_one_hook_again_is_a_new_call(rig, nonces):
    rig.approve()

    assert [rig.admit(**at("own", nonce)).decision for nonce in nonces] == ["allow", "ask"]


def test_each_hook_can_resend_its_own_request(rig):
    rig.approve()
    arrivals = [("own", "a"), ("other", "b"), ("own", "a"), ("other", "b")]

    assert len({rig.admit(**at(*each)).seq for each in arrivals}) == 1
    assert rig.admit(**at("own", "b")).decision == "ask"


@pytest.mark.parametrize("other", [{"cwd": "/other"}, {"session": "two"}, {"input": {"n": 1}}])
def test_the_same_id_on_another_call_is_judged_and_sealed_afresh(rig, other):
    first = rig.admit(LIST, **at("own"))

    assert rig.admit(replace(LIST, **other), **at("other")).seq == first.seq + 1


@pytest.mark.parametrize("action", [LIST, DEPLOY])
@pytest.mark.parametrize("again", [at("other"), at("own", "nonce")])
@pytest.mark.parametrize(("rule", "decision"), [(FORBID, "deny"), (DOUBT, "ask")])
def test_an_earlier_release_does_not_outrank_a_new_objection(rig, action, again, rule, decision):
    rig.approve()
    assert rig.admit(action, **at("own", "nonce")).decision == "allow"
    rig.use_policy(rule)

    assert rig.admit(action, **again).decision == rig.data()["decision"] == decision


def test_a_second_hook_is_not_charged_again_and_hears_the_same_refusal(rig):
    rig.use_policy(ONCE_A_DAY)
    assert [rig.admit(LIST, **at(hook)).decision for hook in ("own", "other")] == ["allow"] * 2

    first, second = (rig.admit(call("list", n=2), **at(hook)) for hook in ("own", "other"))
    assert (second.decision, second.seq, second.message) == ("deny", first.seq, first.message)


def test_both_hooks_hear_a_rejection(rig):
    rig.approver.reject(rig.admit(**at("own", "a")).ticket, "No.")

    assert all("No." in rig.admit(**at(*each)).message for each in (("own", "a"), ("other", "b")))


def test_a_hold_that_has_been_answered_is_not_given_again(rig):
    held = rig.admit(**at("own", "a"))
    assert rig.admit(**at("other", "b")).seq == held.seq
    rig.approver.approve(held.ticket)

    first, second = (rig.admit(**at(*each)) for each in (("own", "a"), ("other", "b")))
    assert (first.decision, second.seq) == ("allow", first.seq)


def test_once_the_policy_allows_it_a_release_stands_and_a_hold_does_not(rig):
    other = call("deploy", env="other")
    rig.approve()
    release = rig.admit(**at("own"))
    rig.admit(other, **at("own"))
    rig.home.policy_file.write_text('default = "allow"')

    assert rig.admit(**at("other")).seq == release.seq
    assert rig.admit(other, **at("other")).decision == "allow"


@pytest.fixture
def script(project):
    (project / "deploy.sh").write_text("true")
    return call("Bash", str(project), command="./deploy.sh > log")


FIRST, SECOND = ({"delivery": Delivery(stop=stop)} for stop in ("first", "second"))


@pytest.mark.parametrize(("first", "second"), [(FIRST, SECOND), (at("own"), at("other"))])
@pytest.mark.parametrize("text", ["true", "false"])
def test_a_script_that_has_changed_since_the_first_arrival_asks_again(
    rig, project, script, first, second, text
):
    rig.approve(script)
    rig.admit(script, **first)
    (project / "deploy.sh").write_text(text)

    assert rig.admit(script, **second).decision == ("allow" if text == "true" else "ask")


def test_a_pass_does_not_follow_a_link_that_has_been_planted_since(rig, project, script):
    rig.approve(script)
    rig.admit(script, **FIRST)
    (project / "log").symlink_to("elsewhere")

    assert rig.admit(script, **SECOND).decision == "ask"


def test_a_pass_does_not_outrank_a_denial(rig):
    rig.approve()
    rig.admit(**FIRST)
    rig.use_policy(FORBID)

    assert rig.admit(**SECOND).decision == "deny"


def covers(rig, release, number=2, action=DEPLOY, **caller):
    answer = rig.admit(action, delivery=Delivery(round=Round(release, number)), **caller)
    return (answer.decision, answer.seq) == ("allow", release)


def test_a_release_covers_further_rounds_until_the_policy_objects_afresh(rig):
    rig.use_policy(ONCE_A_DAY)
    rig.approve()
    release = rig.admit().seq

    assert covers(rig, release, 32) and rig.home.store.size() == release + 1
    assert not covers(rig, release, 33)
    rig.use_policy(ONCE_A_DAY + '[rules.more]\ndecision = "allow"')
    assert covers(rig, release)
    for objection in (DOUBT, FORBID):
        rig.use_policy(ONCE_A_DAY + objection)
        assert not covers(rig, release)


def test_a_release_by_a_pass_covers_further_rounds_too(rig):
    rig.approve()
    rig.admit(**FIRST)

    assert covers(rig, rig.admit(**SECOND).seq)


@pytest.mark.parametrize(("number", "facts"), [(2, {}), (3, {"rounds": 2})])
@pytest.mark.parametrize("change", [DOUBT, "broken ="])
def test_a_round_that_is_not_covered_first_ends_the_call_before_it(rig, change, number, facts):
    rig.use_policy('[rules.doubt]\ndecision = "allow"')
    release = rig.admit(LIST).seq
    assert covers(rig, release, action=LIST)
    rig.use_policy(change)

    assert not covers(rig, release, number, action=LIST)
    assert rig.data(-2) == {"decided": release, "outcome": "unknown"}
    assert rig.detail(-2) == {"error": "Its next round had to be judged afresh.", **facts}


def test_a_round_that_waits_for_a_person_ends_the_call_before_it_only_once(rig):
    release = rig.admit(LIST).seq
    with rig.desk.listening():
        assert not covers(rig, release, on_wait=rig.approver.approve)

    assert rig.kinds()[2:] == ["finished", "decided", "approved", "decided"]


def test_a_tool_that_changes_between_rounds_asks_again(rig):
    rig.keeper.pin_tools({"deploy": "1"})
    rig.approve(definition="2")
    release = rig.admit(definition="2").seq

    assert covers(rig, release, definition="2") and not covers(rig, release, definition="3")


# A host's own prompt

ANSWERING = "[hooks]\nanswer_prompts = true\n"


def prompted(rig, action):
    return rig.keeper.answer_prompt(action, Caller())


@pytest.mark.parametrize(("policy", "final"), [("", False), (ANSWERING, True)])
def test_a_prompt_is_answered_once_for_a_signed_call_or_if_the_policy_says_so(rig, policy, final):
    rig.use_policy(policy)
    rig.approve()
    finals = [
        rig.admit(replace(each, call_id=each.tool), reports_back=True).final
        for each in (DEPLOY, LIST)
    ]

    assert finals == [prompted(rig, each) for each in (DEPLOY, LIST)] == [True, final]
    assert not (prompted(rig, DEPLOY) or prompted(rig, LIST))


def test_each_release_of_a_call_stands_for_one_prompt_until_it_ends(rig):
    rig.use_policy(ANSWERING)
    for id in "abc":
        rig.admit(replace(LIST, call_id=id), reports_back=True)
    rig.keeper.finish_call(replace(LIST, call_id="b"), Result("succeeded"), Caller())
    rig.wait(HOUR - 1)

    assert [prompted(rig, LIST) for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize("other", [{"cwd": "/other"}, {"session": "two"}, {"principal": "other"}])
def test_a_prompt_about_another_call_or_a_late_one_is_left_to_the_host(rig, other):
    rig.use_policy(ANSWERING)
    rig.admit(LIST, reports_back=True)
    assert not prompted(rig, replace(LIST, **other))

    rig.wait(HOUR)
    assert not prompted(rig, LIST)


@pytest.mark.parametrize("action", [LIST, DEPLOY])
@pytest.mark.parametrize("objection", [FORBID, DOUBT])
def test_a_prompt_is_not_answered_over_a_new_objection(rig, action, objection):
    rig.use_policy(ANSWERING)
    rig.approve()
    rig.admit(action, reports_back=True)
    rig.use_policy(ANSWERING + objection)

    assert not prompted(rig, action)


@pytest.mark.parametrize(("action", "answered"), [(LIST, False), (DEPLOY, True)])
def test_only_a_signature_answers_a_prompt_once_the_policy_no_longer_does(rig, action, answered):
    rig.use_policy(ANSWERING)
    rig.approve()
    rig.admit(action, reports_back=True)
    rig.home.policy_file.write_text('default = "allow"')

    assert prompted(rig, action) == answered


def test_a_release_that_answers_no_prompt_stays_so_when_the_policy_changes(rig):
    rig.admit(LIST, reports_back=True)
    rig.use_policy(ANSWERING)

    assert not prompted(rig, LIST)
