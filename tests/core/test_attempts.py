"""One try at an action: what is sealed, what the agent is told, and what the ticket holds."""

import os
import re

import pytest
from msgspec.structs import replace

from gateseal.clock import HOUR, format_time
from gateseal.effects import Effect
from gateseal.gate import Caller, Delivery, judge
from gateseal.gate.bindings import script_digests
from gateseal.gate.messages import held
from gateseal.home import Home
from gateseal.ledger.records import Labels
from gateseal.store.rows import Selection
from gateseal.text import sha256
from support.ledgers import tampering
from support.rig import DEPLOY, DROP, LIST, call

TOKEN = "ghp_" + "a" * 36
NO_WORKAROUND = "Do not look for another way to do the same thing."


def test_a_release_is_sealed_with_its_rules_policy_and_project(rig):
    answer = rig.admit(LIST)

    assert (answer.decision, answer.seq, answer.message) == ("allow", 3, "")
    assert answer.ticket is answer.approved is None
    assert rig.data() == {"decision": "allow", "rules": ["default"], "policy": rig.data(2)["hash"]}
    assert (rig.detail()["action"]["tool"], rig.detail()["project"]) == ("list", "/work")


def test_a_denial_says_why_and_what_to_do(rig):
    answer = rig.admit(DROP)

    assert answer.decision == rig.data()["decision"] == "deny"
    assert (
        rig.data()["rules"] == [reason["rule"] for reason in rig.detail()["reasons"]] == ["drops"]
    )
    assert answer.message == (
        "Gateseal denied this action.\n"
        f"- {answer.ruling.effects[0].describe()}. It drops data. (rule drops)\n"
        f"{NO_WORKAROUND} Go on without it, or tell the user what you needed and why."
    )


def test_a_hold_names_its_ticket_and_the_command_to_run(rig, user_home):
    answer = rig.admit()

    assert answer.message == (
        f"Gateseal is holding this action for a person's approval (ticket {answer.ticket}). "
        f"It has not run.\n- {answer.ruling.effects[0].describe()}. It deploys. (rule deploys)\n"
        f"Ask the user to run this in their own terminal: gateseal approve {answer.ticket}\n"
        f"Once they have, repeat exactly the same call. {NO_WORKAROUND}"
    )
    assert "approve t --home '/a b'\n" in held(answer.ruling, "t", Home("/a b"), str(user_home))


@pytest.mark.parametrize(("count", "last"), [(5, "- delete /srv/4"), (7, "- and 2 more")])
def test_an_agent_is_given_five_reasons_at_most(rig, count, last):
    rig.use_policy('[rules.keep]\ndecision = "deny"\nwhen = { effect = "delete" }')
    paths = " ".join(f"/srv/{number}" for number in range(count))
    reasons = rig.admit(call("Bash", command=f"rm {paths}")).message.splitlines()[1:-1]

    assert len(reasons) == min(count, 6)
    assert reasons[-1].startswith(last)


def test_a_reason_is_masked_short_and_harmless_to_print(rig):
    rig.use_policy('[rules.odd]\ndecision = "deny"\nreason = "No."\nwhen = { tool = "odd*" }')
    reason = rig.admit(call(f"odd\x1b {TOKEN} {'x' * 400}")).message.splitlines()[1]

    assert reason == rf"- call odd\u001b [masked] {'x' * 278}.... No. (rule odd)"


def test_a_ticket_holds_the_whole_proposal_and_the_ledger_only_its_masked_form(rig):
    rig.use_policy("[approval]\ngrant_seconds = 7\nbudget = 3\nticket_seconds = 60")
    answer = rig.admit(call("deploy", command=f"ship {TOKEN}"))
    waiting, masked = rig.desk.fetch(answer.ticket), rig.detail()["proposal"]
    ticket, text = waiting.ticket, waiting.proposal.text

    assert f"ship {TOKEN}" in text and masked == text.replace(TOKEN, "[masked]")
    assert re.search(r"^nonce: [0-9a-f]{32}$", text, re.MULTILINE)
    assert rig.data() == {
        "decision": "ask",
        "rules": ["deploys"],
        "policy": rig.data(2)["hash"],
        "ticket": sha256(text)[:8],
        "proposal": sha256(text),
        "masked": sha256(masked),
        "expires": format_time(rig.now + 60_000),
    }
    assert (ticket.held, ticket.summary, ticket.rules) == (
        answer.seq,
        "ship [masked]",
        ("deploys",),
    )
    assert (ticket.grant_seconds, ticket.budget) == (7, 3)


def test_the_labels_that_a_ticket_and_a_record_are_found_by_are_masked(rig):
    answer = rig.admit(call("deploy", session=TOKEN))

    assert rig.ticket(answer.ticket).labels == Labels("[masked]", "deploy")
    assert len(list(rig.home.store.records(Selection(session="[masked]")))) == 1


def test_an_exception_is_offered_only_if_it_is_short_enough_to_paste(rig, monkeypatch):
    short = rig.ticket(rig.admit(call("deploy", env="a")).ticket).exception
    assert 'rule = "deploys"' in short

    monkeypatch.setattr(judge, "_LONGEST_EXCEPTION", len(short))
    assert rig.ticket(rig.admit(call("deploy", env="b")).ticket).exception
    assert rig.ticket(rig.admit(call("deploy", env="cc")).ticket).exception is None


def test_a_question_that_no_exception_can_end_is_still_held(rig, project):
    (project / "gateseal.toml").write_text('[rules.mine]\ndecision = "ask"')

    assert rig.ticket(rig.admit(call("list", cwd=str(project))).ticket).exception is None


def test_a_repeat_joins_and_a_spend_names_its_approval(rig):
    first = rig.admit()
    hold = rig.data()
    assert rig.admit().ticket == first.ticket
    del hold["expires"]
    assert rig.data() == hold | {"joins": first.seq}

    approved = rig.approver.approve(first.ticket)
    answer = rig.admit()
    assert (answer.decision, answer.approved) == ("allow", approved)
    assert rig.data() == hold | {"decision": "allow", "approved": approved}
    assert rig.ticket(first.ticket) is None


def test_two_tickets_never_share_an_id(rig, monkeypatch):
    first = rig.admit().ticket
    nonce = bytes.fromhex(dict(rig.desk.fetch(first).proposal.lines)["nonce"])
    rig.approver.reject(first)
    rig.admit()  # which hears the rejection, so the same proposal can be made again
    nonces, urandom = [nonce], os.urandom
    monkeypatch.setattr(os, "urandom", lambda size: (nonces or [urandom(size)]).pop())

    assert rig.admit().ticket not in (first, None)
    assert not nonces


def test_no_grant_is_spent_for_a_caller_who_has_gone(rig):
    ticket = rig.approve()

    assert rig.admit(present=lambda: False).ticket == ticket
    assert rig.admit().decision == "allow"


@pytest.mark.parametrize(("message", "told"), [("", "it."), ("Not now.", "it: Not now.")])
def test_a_rejection_is_told_once(rig, message, told):
    ticket = rig.admit().ticket
    rejected = rig.approver.reject(ticket, message)

    assert f"A person rejected {told} (rule gateseal.rejected)" in rig.admit().message
    assert (rig.data()["ticket"], rig.data()["rejected"]) == (ticket, rejected)
    assert rig.admit().ticket not in (ticket, None)


def test_only_open_tickets_fill_the_queue_and_expired_ones_are_deleted(rig):
    rig.use_policy("[approval]\nmax_pending = 2")
    rig.approve(call("deploy", n=0))
    first, _ = (rig.admit(call("deploy", n=number)).ticket for number in (1, 2))

    assert "2 actions are waiting already" in rig.admit().message
    assert rig.data()["rules"] == ["gateseal.queue-full"]
    rig.wait(24 * HOUR)
    assert rig.admit().decision == "ask"
    assert rig.home.store.proposal(first) is None


def test_an_action_too_large_to_show_is_denied_only_if_it_would_be_held(rig):
    rows = ["\n" * 500_001]

    assert rig.keeper.check(call("deploy", content=rows), Caller()).decision == "deny"
    assert "over 500,000 lines" in rig.admit(call("deploy", content=rows)).message
    assert rig.data()["rules"] == ["gateseal.too-large"]
    assert rig.admit(call("list", content=rows)).decision == "allow"


@pytest.mark.parametrize("tool", ["list", "deploy"])
def test_a_limit_is_charged_by_releases_and_rolls(rig, tool):
    rig.use_policy('[rules.few]\ndecision = "allow"\nlimit = "1/hour"')
    if tool == "deploy":
        rig.approve(call(tool))

    assert rig.admit(call(tool)).decision == "allow"
    rig.wait(HOUR - 1)
    assert "Its limit of 1/hour is used up. (rule few)" in rig.admit(call(tool)).message
    assert rig.keeper.check(call(tool), Caller()).decision == "deny"
    with rig.home.store.transaction():
        rig.home.store.sweep(rig.now)
    assert rig.admit(LIST).decision == "deny"
    rig.wait(1)
    with rig.home.store.transaction():
        rig.home.store.sweep(rig.now)
    with tampering(rig.home) as database:
        assert not database.execute("SELECT * FROM charges").fetchall()
    assert rig.admit(LIST).decision == "allow"


def test_a_limit_rolls_even_before_its_charges_are_swept(rig):
    rig.use_policy('[rules.few]\ndecision = "allow"\nlimit = "1/hour"')
    rig.admit(LIST)
    rig.wait(HOUR)

    assert rig.admit(LIST).decision == "allow"


def test_a_limit_for_a_session_never_comes_back(rig):
    rig.use_policy('[rules.few]\ndecision = "allow"\nlimit = "1/session"')
    rig.admit(call("Bash", command="ls; pwd"))
    rig.wait(1000 * HOUR)

    assert rig.admit(LIST).decision == "deny"
    assert rig.admit(call("list", session="two")).decision == "allow"


def test_a_late_denial_is_masked_like_any_other(rig):
    rig.use_policy('[rules.few]\ndecision = "allow"\nwhen = { program = "curl" }\nlimit = "1/day"')
    for _ in range(2):
        rig.admit(call("Bash", command=f"ls; curl {TOKEN}"))
    added, judged = rig.detail()["reasons"]

    assert (added["decision"], judged["decision"]) == ("deny", "allow")
    assert added["effect"] == judged["effect"]
    assert added["effect"]["source"] == "curl [masked]"


def test_a_rejection_is_sealed_against_the_call_itself(rig):
    script = call("Bash", command="./deploy.sh")
    rig.approver.reject(rig.admit(script).ticket)
    rig.admit(script)

    assert rig.detail()["reasons"][0]["effect"] == {"kind": "call", "source": "Bash"}


def test_a_limit_on_an_effect_that_the_detail_leaves_out_names_only_its_kind(rig):
    rig.use_policy(
        '[rules.any]\ndecision = "allow"\n'
        '[rules.few]\ndecision = "allow"\nwhen = { program = "curl" }\nlimit = "1/day"'
    )
    reads = " ".join(f"/srv/{number}" for number in range(100))
    for _ in range(2):
        rig.admit(call("Bash", command=f"cat {reads}; curl {TOKEN}"))

    assert rig.detail()["reasons"][0]["effect"] == {"kind": "run"}


def test_a_large_input_is_never_rendered_or_masked_under_the_lock(rig, monkeypatch):
    """Every other caller waits for that lock, so one large action would hold them all up."""
    locked = {}

    def watch(module, name):
        real = getattr(module, name)

        def watched(*arguments, **options):
            locked.setdefault(name, set()).add(rig.is_locked())
            return real(*arguments, **options)

        monkeypatch.setattr(module, name, watched)

    slow = {judge: ["decide", "describe_decision", "render", "mask_proposal"]}
    for module, names in slow.items():
        for name in names:
            watch(module, name)
    rig.use_policy(
        '[rules.few]\ndecision = "allow"\nwhen = { tool = "list" }\nlimit = "1/day"\n'
        "[approval]\nmax_pending = 1"
    )
    rig.approve()
    answers = [rig.admit(each) for each in (LIST, LIST, DROP, DEPLOY, DEPLOY, call("deploy"))]
    rig.approver.reject()
    answers.append(rig.admit())

    assert " ".join(each.decision for each in answers) == "allow deny deny allow ask deny deny"
    assert locked == {name: {False} for names in slow.values() for name in names}
    with rig.home.store.transaction():
        assert rig.is_locked()


@pytest.mark.parametrize(
    ("wall", "uptime", "decision"),
    [
        (299_999, 299_999, "allow"),
        (300_000, 0, "ask"),
        (0, 300_000, "ask"),
        (-2000, 0, "allow"),
        (-2001, 0, "ask"),
        (0, -1, "ask"),
    ],
)
def test_a_grant_is_spent_only_while_both_clocks_say_that_it_lives(rig, wall, uptime, decision):
    rig.approve()
    rig.now += wall
    rig.uptime += uptime

    assert rig.admit().decision == decision


def test_a_grant_that_a_later_record_saw_expire_stays_expired(rig):
    first = rig.approve()
    rig.now += 300_000
    rig.admit(LIST)
    rig.now -= 1

    assert rig.admit().ticket not in (first, None)


def test_other_releases_and_joins_leave_a_grant_alone(rig):
    rig.approve()
    rig.admit(LIST)
    rig.admit(present=lambda: False)

    assert rig.admit().decision == "allow"


@pytest.mark.parametrize("ending", ["spent", "withdrawn"])
def test_a_ticket_that_is_put_back_releases_nothing(rig, ending):
    store, ticket = rig.home.store, rig.ticket(rig.approve())
    text = store.proposal(ticket.id)
    rig.admit() if ending == "spent" else rig.approver.reject(ticket.id)
    with store.transaction():
        store.put_ticket(ticket, text)

    assert rig.admit().decision == "ask"


@pytest.mark.parametrize("answered", [None, 2, 99])
def test_a_ticket_that_points_at_no_approval_releases_nothing(rig, answered):
    store, ticket = rig.home.store, rig.ticket(rig.admit().ticket)
    with store.transaction():
        store.put_ticket(replace(ticket, state="approved", answered=answered))

    assert rig.admit().decision == "ask"


def test_a_ticket_that_is_filed_under_another_action_releases_nothing(rig):
    store, other = rig.home.store, call("deploy", env="other")
    wanted, approved = rig.ticket(rig.admit(other).ticket), rig.ticket(rig.approve())
    with store.transaction():
        store.drop_ticket(wanted.id)
        store.put_ticket(replace(approved, identity=wanted.identity))

    assert rig.admit(other).decision == "ask"


def test_an_approved_ticket_whose_proposal_is_gone_releases_nothing(rig):
    rig.approve()
    with tampering(rig.home) as database:
        database.execute("DELETE FROM proposals")

    assert rig.admit().decision == "ask"


def test_a_script_is_shown_by_its_hash_or_by_why_it_has_none(project, monkeypatch):
    def shown():
        effects = (Effect(kind="call"), Effect(kind="run", script=str(script)))
        [(path, digest)] = script_digests(effects).items()
        assert path == str(script)
        return digest

    script = project / "deploy.sh"
    assert shown() == "(missing or unreadable)"
    os.mkfifo(script)
    assert shown() == "(not an ordinary file)"
    script.unlink()
    monkeypatch.setattr("gateseal.gate.bindings._LARGEST_HASHED", 4)
    script.write_text("true")
    assert shown() == f"sha256:{sha256('true')}"
    script.write_text("false")
    assert shown() == f"(too large to hash: 5 bytes, changed {script.stat().st_ctime_ns})"


@pytest.mark.parametrize(
    ("tool", "again", "later", "decision"),
    [
        ("deploy", {"call_id": "another"}, 59_999, "allow"),
        ("deploy", {}, 60_000, "ask"),
        ("deploy", {"session": "other"}, 0, "ask"),
        ("deploy", {"cwd": "/other"}, 0, "ask"),
        ("deploy", {"input": {"n": 1}}, 0, "ask"),
        ("mcp:ops/deploy", {"session": "", "cwd": "/other"}, 0, "allow"),
        ("mcp:ops/deploy", {"input": {"n": 1}}, 0, "ask"),
        ("mcp:ops/deploy", {"risks": ("tool.changed",)}, 0, "ask"),
    ],
)
def test_a_pass_is_for_the_same_action_once_and_briefly(rig, tool, again, later, decision):
    rig.approve(call(tool))
    left = rig.admit(call(tool), delivery=Delivery(stop="first"))
    assert rig.data()["pass_expires"] == format_time(rig.now + 60_000)
    rig.wait(later)

    first, second = (
        rig.admit(replace(call(tool), **again), delivery=Delivery(stop="second")) for _ in range(2)
    )
    assert (first.decision, second.decision) == (decision, "ask")
    assert rig.data(first.seq).get("pass") == (left.seq if decision == "allow" else None)


@pytest.mark.parametrize(
    ("first", "second"), [("only", "second"), ("first", "only"), ("first", "first")]
)
def test_only_a_hook_leaves_a_pass_and_only_the_proxy_uses_it(rig, first, second):
    rig.approve()
    rig.admit(delivery=Delivery(stop=first))

    assert rig.admit(delivery=Delivery(stop=second)).decision == "ask"


def test_calls_under_a_clock_that_was_ahead_use_up_a_limit_for_one_window_only(rig):
    rig.use_policy('[rules.lists]\ndecision = "allow"\nwhen = { tool = "list" }\nlimit = "2/hour"')
    rig.now += 365 * 24 * HOUR
    assert [rig.admit(LIST).decision for _ in range(2)] == ["allow", "allow"]
    rig.now -= 365 * 24 * HOUR
    assert rig.admit(LIST).decision == "deny"
    rig.wait(HOUR - 1)
    assert rig.admit(LIST).decision == "deny"
    rig.wait(1)
    assert [rig.admit(LIST).decision for _ in range(3)] == ["allow", "allow", "deny"]
