"""Around a decision: faults, sessions, runs, resent requests, outcomes and tool definitions."""

import json
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from gateseal.clock import DAY
from gateseal.errors import HomeError, InputError, Undelivered
from gateseal.gate import Caller, Delivery, Gatekeeper, Result, open_gate, session
from gateseal.gate.interface import cycle_in
from gateseal.policy import PolicySource
from gateseal.store.rows import Selection
from gateseal.text import sha256
from support.ledgers import tampering
from support.rig import DEPLOY, DROP, LIST, call

TOKEN = "ghp_" + "a" * 36
DONE = Result("succeeded")


def fail_next_commit(rig, monkeypatch, fault, *, after=False):
    real = rig.home.store.transaction

    @contextmanager
    def failing():
        monkeypatch.setattr(rig.home.store, "transaction", real)
        with real():
            yield
            if not after:
                raise fault
        raise fault

    monkeypatch.setattr(rig.home.store, "transaction", failing)


def sealed_for(rig, **labels):
    return [record.read_body().kind for record in rig.home.store.records(Selection(**labels))]


# Faults


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (InputError(f"Odd {TOKEN}."), "Odd [masked]."),
        (KeyError(TOKEN), "Gateseal failed unexpectedly (KeyError: '[masked]')."),
    ],
)
def test_a_fault_becomes_a_sealed_denial(rig, monkeypatch, fault, cause):
    rig.admit(DROP)
    fail_next_commit(rig, monkeypatch, fault)
    answer = rig.admit(LIST)

    assert (answer.decision, answer.seq) == ("deny", 4)
    assert answer.message.splitlines()[:2] == [
        "Gateseal blocked this action because it could not judge and record it.",
        cause,
    ]
    assert rig.data() == {"decision": "deny", "rules": ["gateseal.fault"], "policy": None}
    assert [(each["decision"], each["message"]) for each in rig.detail()["reasons"]] == [
        ("deny", cause)
    ]
    assert sealed_for(rig, tool="list") == ["decided"]


def test_a_fault_of_the_store_is_raised_and_nothing_is_sealed(rig, monkeypatch):
    rig.admit(DROP)
    fail_next_commit(rig, monkeypatch, HomeError("The disk is full."))

    with pytest.raises(HomeError, match="full"):
        rig.admit(LIST)
    assert rig.kinds() == ["policy", "decided"]


@pytest.mark.parametrize("action", [None, call("list", cwd="/\udcff")])
def test_a_fault_is_sealed_even_if_its_action_cannot_be_described(rig, action):
    assert rig.keeper.refuse(InputError("Odd."), action).decision == "deny"
    assert rig.detail()["action"] == {"input": {}}


@pytest.mark.parametrize(
    ("action", "caller", "outcomes"),
    [(LIST, {}, ["abandoned"]), (LIST, {"delivery": Delivery("nonce")}, []), (DROP, {}, [])],
)
def test_a_release_that_arrives_too_late_to_act_on_is_sealed_as_abandoned(
    rig, monkeypatch, action, caller, outcomes
):
    rig.keeper.finish_soon(rig.admit(LIST).seq, LIST, DONE)
    fail_next_commit(rig, monkeypatch, Undelivered("Later."), after=True)
    with pytest.raises(Undelivered):
        rig.admit(action, **caller)
    rig.keeper.flush()

    finished = rig.home.store.records(Selection(kind="finished"))
    assert [each.read_body().data["outcome"] for each in finished] == ["succeeded", *outcomes]


def test_an_undelivered_transaction_that_decided_nothing_abandons_nothing(rig, monkeypatch):
    rig.admit(LIST, delivery=Delivery("nonce"))
    fail_next_commit(rig, monkeypatch, Undelivered("Later."), after=True)

    with pytest.raises(Undelivered):
        rig.admit(LIST, delivery=Delivery("nonce"))


# Policies and sessions


def test_a_policy_is_sealed_masked_when_it_is_first_used(rig):
    rig.use_policy(f'[rules.odd]\ndecision = "allow"\nreason = "Use {TOKEN}"')
    rig.admit(LIST)
    Gatekeeper(rig.home).admit(LIST, Caller())
    rig.use_policy()
    rig.admit(LIST)

    assert rig.kinds() == ["policy", "decided", "decided", "policy", "decided"]
    assert "Use [masked]" in rig.detail(2)["text"]


def test_a_keeper_takes_the_policy_that_it_is_given_and_makes_a_home_only_if_asked(gate_home):
    open_gate(None)
    assert not gate_home.exists()

    assert open_gate(None, create=True).check(LIST, Caller()).decision == "allow"
    assert open_gate(gate_home, {"default": "deny"}).check(LIST, Caller()).decision == "deny"


def project_of(rig, cwd, session="one", keeper=None):
    (keeper or Gatekeeper(rig.home)).admit(call("list", cwd, session), Caller())
    return rig.detail()["project"]


@pytest.mark.parametrize(("first", "project"), [("/srv/a", "/srv/a"), ("/", None)])
def test_a_session_keeps_its_first_project_for_90_days(rig, first, project):
    rig.keeper.check(call("list", "/srv/checked"), Caller())
    rig.keeper.start_session("one", first, Caller())
    rig.wait(90 * DAY - 1)

    assert project_of(rig, "/srv/b") == project
    assert project_of(rig, "/srv/b", "two", rig.keeper) == "/srv/b"
    rig.wait(1)
    assert project_of(rig, "/srv/b") == "/srv/b"


def test_calls_with_no_session_share_no_project(rig):
    assert [project_of(rig, cwd, "") for cwd in ("/srv/a", "/srv/b")] == ["/srv/a", "/srv/b"]


def test_of_two_first_events_the_one_that_commits_first_fixes_the_project(rig, monkeypatch):
    real = session.find_project

    def overtaken(cwd, user_home):
        monkeypatch.setattr(session, "find_project", real)
        Gatekeeper(rig.home).start_session("one", "/srv/first", Caller())
        return real(cwd, user_home)

    monkeypatch.setattr(session, "find_project", overtaken)
    assert project_of(rig, "/srv/second") == "/srv/first"


def test_a_decision_in_a_known_session_takes_one_transaction(rig, monkeypatch):
    rig.admit(LIST)
    real, begun = rig.home.store.transaction, []
    monkeypatch.setattr(rig.home.store, "transaction", lambda: begun.append(1) or real())

    rig.admit(LIST)
    rig.admit()
    rig.keeper.flush()
    rig.keeper.pin_tools({})
    assert len(begun) == 2


def test_a_launch_fixes_the_project_whatever_the_session_says(rig):
    launched = Gatekeeper(rig.home, PolicySource("coding"), project="/srv/fixed")
    write = call("Write", "/srv/a", file_path="/srv/fixed/a", content="")
    launched.start_session("one", "/srv/a", Caller())

    assert launched.check(write, Caller()).decision == "allow"
    assert project_of(rig, "/srv/a", keeper=launched) == "/srv/fixed"
    assert project_of(rig, "/srv/b") == "/srv/b"


def test_a_check_goes_by_the_sessions_project(rig):
    keeper = Gatekeeper(rig.home, PolicySource("coding"))
    write = call("Write", "/srv/b", file_path="a", content="")
    assert keeper.check(write, Caller()).decision == "allow"

    keeper.start_session("one", "/srv/a", Caller())
    assert keeper.check(write, Caller()).decision == "ask"


# Runs


@pytest.mark.parametrize(
    ("text", "cycle"),
    [("7", 7), ("9" * 15, 10**15 - 1), ("9" * 16, None), ("-1", None), ("²", None), ("", None)],
)
def test_a_cycle_is_a_plain_number(text, cycle):
    assert cycle_in({"GATESEAL_CYCLE": text}) == cycle


def test_a_call_is_linked_only_to_a_record_that_released_something(rig):
    launch, denial = rig.admit(LIST).seq, rig.admit(DROP).seq

    for claimed, linked in [(launch, launch), (denial, None), (0, None), (10**6, None)] * 2:
        rig.admit(LIST, cycle=claimed)
        assert rig.data().get("cycle") == linked


def test_a_run_links_every_call_and_accepts_outcomes_only_of_its_own_releases(rig):
    launch = rig.admit(LIST).seq
    run = Gatekeeper(rig.home, cycle=launch)
    assert run.serves_a_launch and not rig.keeper.serves_a_launch
    own, denied = (run.admit(each, Caller(cycle=1)).seq for each in (LIST, DROP))
    fault = run.refuse(InputError("Odd.")).seq

    assert [rig.data(seq)["cycle"] for seq in (own, denied, fault)] == [launch] * 3
    run.require_released(own)
    for seq in (launch, denied, -1, 10**6, 2**64):
        with pytest.raises(InputError, match="did not release"):
            run.require_released(seq)


def test_a_release_that_is_copied_to_another_place_is_found_out(rig):
    release, denial = rig.admit(LIST).seq, rig.admit(DROP).seq
    rig.tampered = True
    with tampering(rig.home) as database:
        database.execute(
            "UPDATE records SET (canonical, hash, signature) = (SELECT canonical, hash, signature "
            f"FROM records WHERE seq = {release}) WHERE seq = {denial}"
        )
        database.execute(f"DELETE FROM details WHERE seq = {denial}")

    with pytest.raises(HomeError, match=f"in the place of record {denial}"):
        rig.keeper.require_released(denial)


# Resent requests


def test_a_resent_request_gets_the_sealed_answer_for_five_minutes(rig):
    secret = call("deploy", token=TOKEN)
    rig.approve(secret)
    first = rig.admit(secret, delivery=Delivery("nonce"))
    rig.wait(299_999)
    again = rig.admit(secret, delivery=Delivery("nonce"))

    assert (again.decision, again.seq, again.ruling.reasons) == ("allow", first.seq, ())
    assert rig.admit(DROP, delivery=Delivery("nonce")).decision == "deny"
    assert rig.admit(secret, delivery=Delivery("other")).decision == "ask"
    rig.wait(1)
    assert rig.admit(secret, delivery=Delivery("nonce")).decision == "ask"


def test_a_resent_hold_is_not_sealed_twice_and_a_memo_keeps_no_input(rig):
    secret = call("deploy", token=TOKEN)
    first = rig.admit(secret, delivery=Delivery("nonce"))

    assert rig.admit(secret, delivery=Delivery("nonce")).seq == first.seq
    with tampering(rig.home) as database:
        assert TOKEN not in str(database.execute("SELECT * FROM memos").fetchall())


def test_a_request_with_no_nonce_leaves_no_memo(rig):
    rig.admit(LIST)

    with tampering(rig.home) as database:
        assert not database.execute("SELECT * FROM memos WHERE topic != 'policy'").fetchall()[1:]


# Outcomes


def test_an_outcome_keeps_a_digest_of_output_and_masks_the_rest(rig):
    decided = rig.admit(LIST).seq
    result = Result("failed", "output", f"No {TOKEN}", {"status": 1, "note": TOKEN})

    assert rig.keeper.finish(decided, LIST, result) == decided + 1
    assert rig.data() == {"decided": decided, "outcome": "failed"}
    assert rig.detail() == {
        "output": {"sha256": sha256("output"), "bytes": 6},
        "error": "No [masked]",
        "status": 1,
        "note": "[masked]",
    }
    assert sealed_for(rig, tool="list") == ["decided", "finished"]


def test_deferred_outcomes_are_sealed_once_in_order_even_after_a_failure(rig, monkeypatch):
    releases = [rig.admit(LIST).seq for _ in range(2)]
    for seq in releases:
        rig.keeper.finish_soon(seq, LIST, DONE)
    fail_next_commit(rig, monkeypatch, HomeError("The disk is full."))
    with pytest.raises(HomeError):
        rig.keeper.flush()
    rig.admit(DROP)
    rig.keeper.flush()

    assert rig.kinds()[3:] == ["finished", "finished", "decided"]
    assert [rig.data(seq)["decided"] for seq in (-3, -2)] == releases
    assert rig.detail(-2) == {}


def test_reports_are_matched_to_releases_in_order_and_once(rig):
    releases = [rig.admit(LIST, reports_back=True).seq for _ in range(2)]
    rig.wait(DAY - 1)

    for seq in releases:
        assert rig.keeper.finish_call(replace(LIST, cwd="/moved"), DONE, Caller()) == "as judged"
        assert rig.data() == {"decided": seq, "outcome": "succeeded"}
    assert rig.keeper.finish_call(LIST, DONE, Caller()) == "ungated"
    with tampering(rig.home) as database:
        assert not database.execute("SELECT * FROM memos WHERE topic = 'call'").fetchall()


@pytest.mark.parametrize(
    ("judged", "caller", "later"),
    [
        (DROP, {"reports_back": True}, 0),
        (DEPLOY, {"reports_back": True}, 0),
        (LIST, {}, 0),
        (LIST, {"reports_back": True}, DAY),
    ],
)
def test_a_report_of_a_call_that_is_not_awaited_is_sealed_as_ungated(rig, judged, caller, later):
    rig.admit(judged, **caller)
    rig.wait(later)

    assert rig.keeper.finish_call(judged, DONE, Caller()) == "ungated"
    assert sealed_for(rig, tool=judged.tool) == ["decided", "ungated"]


@pytest.mark.parametrize("other", [call("list", session="two"), call("list", all=True)])
def test_a_report_without_a_call_id_is_matched_by_session_and_input(rig, other):
    rig.admit(LIST, reports_back=True)

    assert rig.keeper.finish_call(other, DONE, Caller()) == "ungated"


def test_a_call_that_ran_with_another_input_is_sealed_with_what_ran(rig):
    decided = rig.admit(replace(LIST, call_id="c"), reports_back=True).seq
    ran = replace(call("list", f"/{TOKEN}", token="secret"), call_id="c")

    for _ in range(2):
        assert rig.keeper.finish_call(
            ran, Result("failed", error="No"), Caller(delivery=Delivery("n"))
        ) == ("changed")
    assert rig.data() == {"decided": decided, "outcome": "failed", "input_changed": True}
    executed = {"tool": "list", "cwd": "/[masked]", "call_id": "c", "input": {"token": "[masked]"}}
    assert rig.detail() == {"error": "No", "executed": executed}
    assert sealed_for(rig, tool="list") == ["decided", "finished"]


def test_the_labels_of_every_record_about_a_call_are_masked(rig):
    action = replace(call("list", session=TOKEN), call_id="c")
    rig.keeper.finish(rig.admit(action, reports_back=True).seq, action, DONE)
    for _ in range(2):
        rig.keeper.finish_call(replace(action, input={"changed": 1}), DONE, Caller())
    rig.keeper.refuse(InputError("Odd."), action)

    kinds = ["decided", "finished", "finished", "ungated", "decided"]
    assert sealed_for(rig, session="[masked]") == kinds


def test_a_pass_and_an_awaited_report_are_filed_under_digests(rig):
    rig.approve()
    rig.admit(delivery=Delivery(stop="first"), reports_back=True)

    with tampering(rig.home) as database:
        keys = database.execute("SELECT key FROM memos WHERE topic IN ('pass', 'call')").fetchall()
    assert [len(bytes.fromhex(key)) for (key,) in keys] == [32, 32]


# Tool definitions


def test_a_definition_is_pinned_when_first_seen_and_a_change_needs_approval(rig):
    old, new = '{"a": 1}', '{"a": 2}'
    rig.keeper.pin_tools({"list": "null"})
    rig.keeper.pin_tools({"list": old})
    rig.keeper.pin_tools({"list": new, "other": new})

    assert rig.admit(LIST, definition=old).decision == "allow"
    assert rig.detail()["action"]["evidence"] == [
        {
            "source": "tool definition",
            "reference": "list",
            "digest": f"sha256:{sha256(old)}",
            "note": "",
        }
    ]
    assert rig.admit(call("unseen"), definition=old).decision == "allow"
    assert rig.keeper.check(call("other"), Caller(definition=old)).decision == "ask"
    rig.approve(LIST, definition=new)
    assert rig.admit(LIST, definition=new).approved
    assert [rig.admit(LIST, definition=each).decision for each in (new, old)] == ["allow", "ask"]


def test_a_spend_with_no_definition_leaves_the_pin_alone(rig):
    rig.keeper.pin_tools({"deploy": "1"})
    rig.approve()
    rig.admit()

    assert "changed-tool" in rig.admit(definition="2").message


def test_a_changed_definition_is_shown_member_by_member(rig):
    old = {"same": 1, "gone": {}, "in": {"a b": "é"}, "k" * 999: {"a": 1, "b": {}}}
    new = {"same": 1, "new": [{"z": 1, "a": 2}], "in": {"a b": "è"}}
    new["k" * 999] = {"a": {"a": 1}, "b": 2}
    rig.keeper.pin_tools({"list": json.dumps(old)})
    proposal = rig.desk.fetch(rig.admit(LIST, definition=json.dumps(new)).ticket).proposal

    assert [value for name, value in proposal.lines if name.startswith("evidence note[")] == [
        r"- gone: {}\n",
        r'- in."a b": "é"\n',
        r'+ in."a b": "è"\n',
        rf"- {'k' * 197}....a: 1\n",
        rf'+ {"k" * 197}....a: {{"a": 1}}\n',
        rf"- {'k' * 197}....b: {{}}\n",
        rf"+ {'k' * 197}....b: 2\n",
        '+ new: [{"a": 2, "z": 1}]',
    ]


def test_an_outcome_of_no_release_is_never_sealed_and_holds_nothing_up(rig):
    denial = rig.admit(DROP).seq
    with pytest.raises(InputError, match="released nothing"):
        rig.keeper.finish(denial, DROP, DONE)
    rig.keeper.finish_soon(denial, DROP, DONE)

    assert rig.admit(LIST).seq == denial + 1
