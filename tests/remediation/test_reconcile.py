import subprocess
import time

import pytest

from gateseal import clock
from gateseal.agents.outbox import open_outbox
from gateseal.agents.remediation.jira import Jira
from gateseal.agents.remediation.recovery import CHANNEL, reconcile
from gateseal.gate import Gatekeeper
from gateseal.home import Home
from gateseal.store.working import Topic
from support import GATESEAL, forks
from support.remediation import EMAIL, TOKEN, FakeJira, Fault


@pytest.fixture
def attempt(run, jira, approver):
    def attempt(fault):
        jira.fail("POST", fault)
        with approver.approving_everything():
            assert run(expect=1)[0]["status"] == "unknown"

    return attempt


def test_a_dropped_reply_is_settled_from_the_last_page(cli, run, jira, attempt, sealed):
    for number in range(10):
        jira.add_comment("SEC-1", f"Remark {number}")
    attempt(Fault(handled=True))
    assert run(expect=1)[0]["status"] == "unknown"

    [settled] = cli.json("remediate", "reconcile")

    assert settled["status"] == "landed"
    assert settled["comment"] == jira.issues["SEC-1"]["comments"][-1]["id"]
    assert run()[0]["status"] == "already_posted"
    assert len(jira.sent("POST")) == 1
    assert [record["data"]["outcome"] for record in sealed("finished")] == ["unknown", "succeeded"]
    assert "No attempt" in cli("remediate", "reconcile").stdout
    cli("verify")


def test_a_run_killed_during_the_write_never_posts_twice(cli, run, jira, approver, verdicts):
    run(expect=4)
    approver.approve()
    jira.fail("POST", Fault(handled=True, then=lambda: process.kill()))
    process = forks.popen([GATESEAL, "remediate", "run", verdicts], stdout=subprocess.DEVNULL)
    assert process.wait() == -9

    assert run(expect=1)[0]["status"] == "unknown"
    assert "landed" in cli("remediate", "reconcile").stdout
    assert len(jira.comments("SEC-1")) == 1


def test_an_error_while_looking_leaves_the_attempt_open(cli, jira, attempt):
    attempt(Fault(502, handled=True))
    jira.fail("GET", Fault(500))

    assert cli.json("remediate", "reconcile", expect=1)[0]["status"] == "unknown"
    assert cli.json("remediate", "reconcile")[0]["status"] == "landed"


def test_an_attempt_that_is_damaged_is_named_and_stays_open(cli, attempt, sealed):
    attempt(Fault(502, handled=True))
    with Home().writer.entry() as entry:
        [intent] = entry.store.recall(Topic("outbox", object), "", entry.now)
        entry.store.remember(Topic("outbox", object), "", [intent | {"payload": {"issue": 1}}])

    done = cli("remediate", "reconcile", expect=2)

    assert f"The write of record {intent['intended']} is damaged" in done.stderr
    assert [record["data"]["outcome"] for record in sealed("finished")] == ["unknown"]


def test_absence_is_believed_only_later_and_then_needs_a_new_grant(
    cli, run, jira, attempt, approver, monkeypatch
):
    attempt(Fault(500))
    assert "could still land" in cli("remediate", "reconcile", expect=1).stdout

    with monkeypatch.context() as later, open_outbox(Gatekeeper(approver.home), CHANNEL) as outbox:
        later.setattr(clock, "now", lambda: int(time.time() + 181) * clock.SECOND)
        [settled] = reconcile(outbox, Jira(jira.address, EMAIL, TOKEN))

    assert settled.status == "absent"
    assert run(expect=4)[0]["status"] == "held"
    assert len(jira.sent("POST")) == 1


def test_only_a_person_can_close_an_attempt_on_a_deleted_issue(
    cli, jira, attempt, sealed, monkeypatch
):
    attempt(Fault())
    del jira.issues["SEC-1"]
    [open_attempt] = cli.json("remediate", "reconcile", expect=1)
    cli("remediate", "reconcile", "--absent", 0, expect=2)
    too_soon = cli("remediate", "reconcile", "--absent", open_attempt["seq"], expect=1)
    assert "could still land" in too_soon.stdout

    with monkeypatch.context() as later, open_outbox(Gatekeeper(Home()), CHANNEL) as outbox:
        later.setattr(clock, "now", lambda: int(time.time() + 181) * clock.SECOND)
        [closed] = reconcile(outbox, Jira(jira.address, EMAIL, TOKEN), [open_attempt["seq"]])

    assert closed.status == "absent"
    assert "on the user's word" in sealed("finished")[-1]["detail"]["summary"]


def test_a_persons_word_does_not_outweigh_the_comment(cli, attempt, sealed):
    attempt(Fault(handled=True))
    seq = sealed("intended")[0]["seq"]
    assert cli.json("remediate", "reconcile", "--absent", seq)[0]["status"] == "landed"


def test_looking_needs_credentials_for_the_same_site(cli, attempt, monkeypatch):
    attempt(Fault(handled=True))
    other = FakeJira()
    monkeypatch.setenv("GATESEAL_JIRA_BASE_URL", other.address)
    assert "another site" in cli("remediate", "reconcile", expect=1).stdout
    other.close()
    assert not other.requests

    for name in ("BASE_URL", "EMAIL", "TOKEN"):
        monkeypatch.delenv(f"GATESEAL_JIRA_{name}")
    assert "needs Jira's credentials" in cli("remediate", "reconcile", expect=2).stderr
