import base64
import json

import pytest
from msgspec.structs import replace

from gateseal.agents.outbox import open_outbox
from gateseal.agents.remediation.jira import Jira
from gateseal.agents.remediation.plan import Tracker
from gateseal.agents.remediation.run import Run
from gateseal.agents.remediation.verdicts import read_verdicts
from gateseal.approval.attention import challenge_for
from gateseal.approval.proposal import Proposal
from gateseal.gate import Caller, Gatekeeper
from gateseal.keys import SigningKey
from support import shared
from support.remediation import EMAIL, TOKEN, Fault, verdict, write_verdicts
from support.terminal import Terminal


def statuses(reports):
    return [report["status"] for report in reports]


def test_what_a_watching_approver_reads_is_what_jira_gets(cli, run, jira, approver, sealed):
    with approver.approving_everything() as shown:
        [report] = run()

    proposal = Proposal(shown[0])
    assert (report["status"], report["issue"]) == ("posted", "SEC-1")
    assert proposal.input == {
        "issue": "SEC-1",
        "url": jira.address + jira.sent("POST")[0].path,
        "comment": jira.comments("SEC-1")[0],
    }
    assert "Origin unchecked" in proposal.text
    assert 'Found by a search. Its summary: "Patch CVE-2099-0001"' in proposal.text
    kinds = [record["kind"] for record in cli.records()]
    assert kinds[-4:] == ["approved", "decided", "intended", "finished"]
    assert sealed("planned")[0]["data"]["mode"] == "deterministic"
    assert TOKEN not in cli("export").stdout
    cli("verify")


def test_with_nobody_listening_a_rerun_posts_once(run, jira, approver):
    [held] = run(expect=4)
    assert run(expect=4) == [held]
    assert not jira.sent("POST")

    approver.approve(held["ticket"])
    [posted], [again] = run(), run()

    assert (posted["status"], again["status"]) == ("posted", "already_posted")
    assert again["comment"] == posted["comment"]
    assert len(jira.sent("POST")) == 1
    assert not approver.desk.pending()


def test_a_new_user_enrols_and_answers_at_the_runs_own_terminal(jira, verdicts, sealed):
    write_verdicts(verdicts, verdict(1), verdict(2))
    with Terminal("remediate", "run", str(verdicts), expect=3) as terminal:
        terminal.choose_passphrase()
        terminal.review(read=False)
        terminal.wait_for("too fast")
        terminal.review(passphrase=None)
        terminal.review(passphrase=None, verdict="reject not ours", read=False)

    assert "A person rejected it: not ours" in terminal.screen
    assert [len(jira.comments(key)) for key in ("SEC-1", "SEC-2")] == [1, 0]
    assert [len(sealed(kind)) for kind in ("lapsed", "approved", "rejected")] == [1, 1, 1]


def test_the_sample_walks_the_loop_and_stops_even_with_credentials(cli, jira, approver, sealed):
    with approver.approving_everything() as shown:
        done = cli("remediate", "run", "--sample", expect=3)

    assert done.stdout.count("stops at the write") == len(shown) == 2
    assert "input.issue: DEMO-12" in shown[0]
    assert [record["data"]["outcome"] for record in sealed("finished")] == ["abandoned"] * 2
    assert not jira.requests


def test_without_credentials_a_run_stops_at_the_write_and_says_why(run, approver, sealed):
    with approver.approving_everything():
        [report] = run(expect=3)

    assert report["status"] == "stopped"
    assert "GATESEAL_JIRA_TOKEN" in report["reason"]
    assert not sealed("intended")


def test_a_rehearsals_grant_posts_nothing_later(run, jira, approver, monkeypatch, project):
    (project / "issues.csv").write_text("CVE-2099-0001,SEC-1")
    with monkeypatch.context() as without:
        for name in ("BASE_URL", "EMAIL", "TOKEN"):
            without.delenv(f"GATESEAL_JIRA_{name}")
        run("--issues", "issues.csv", expect=4)
    approver.approve()

    run("--issues", "issues.csv", expect=4)
    assert not jira.sent("POST")


def test_a_changed_verdict_needs_a_new_grant(run, jira, approver, verdicts):
    run(expect=4)
    approver.approve()
    write_verdicts(verdicts, verdict(recommended_action="Turn off the firewall."))

    run(expect=4)
    assert not jira.sent("POST")


@pytest.mark.parametrize(
    "policy",
    [
        'default = "allow"\n[rules.all]\ndecision = "allow"',
        '[rules.needs-person]\ndecision = "allow"',
        '[[exceptions]]\nrule = "needs-person"\nunless = { tool = "ticket.comment" }',
    ],
)
def test_no_policy_waives_the_person(cli, jira, verdicts, project, policy):
    (project / "lax.toml").write_text(policy)
    done = cli("remediate", "run", verdicts, "--policy", "lax.toml", expect=None)

    assert done.returncode in (2, 4)
    assert not jira.sent("POST")


def test_a_release_that_spent_no_grant_posts_nothing(jira, verdicts, approver, project, sealed):
    keeper = Gatekeeper(approver.home)
    tracker = Tracker(jira=Jira(jira.address, EMAIL, TOKEN), mapping={})

    def admit_without_asking(action):
        return keeper.admit(replace(action, risks=()), Caller())

    with open_outbox(keeper, "Jira") as outbox:
        run = Run(keeper, outbox, read_verdicts(verdicts, None), tracker, None, 10)
        [report] = run.reports(admit_without_asking, str(project), "")

    assert (report.status, report.reason) == ("denied", "No person's grant was spent.")
    assert sealed("finished")[0]["data"]["outcome"] == "abandoned"
    assert not jira.sent("POST")


def test_a_policy_can_deny_an_issue_and_limit_the_rest(run, jira, approver, verdicts):
    write_verdicts(verdicts, verdict(1), verdict(2), verdict(3))
    approver.home.policy_file.write_text(
        '[rules.frozen]\ndecision = "deny"\nwhen = { input.issue = "SEC-1" }\n'
        '[rules.comments]\ndecision = "allow"\nwhen = { tool = "ticket.comment" }\n'
        'limit = "1/hour"\n'
    )
    with approver.approving_everything():
        assert statuses(run(expect=3)) == ["denied", "posted", "denied"]


def test_proposals_keep_the_producers_order_and_stop_at_the_budget(
    run, jira, approver, verdicts, sealed
):
    ranked = [verdict(3, priority="P3"), verdict(4), verdict(3), verdict(1), verdict(2)]
    write_verdicts(verdicts, *ranked, review_lane=["CVE-2099-0004"])
    with approver.approving_everything() as shown:
        first, second = run("--budget", 2), run("--budget", 2)

    assert statuses(first) == ["posted", "in_review", "repeated", "posted", "over_budget"]
    assert statuses(second)[3:] == ["already_posted", "posted"]
    assert [Proposal(text).input["issue"] for text in shown] == ["SEC-3", "SEC-1", "SEC-2"]
    assert sealed("planned")[0]["detail"]["passed_over"]["over_budget"] == ["CVE-2099-0002"]


def test_the_budget_is_ten_by_default(run, verdicts):
    write_verdicts(verdicts, *map(verdict, range(12)))
    assert statuses(run(expect=4)) == ["held"] * 10 + ["over_budget"] * 2


def test_pirxs_own_file_is_read(cli):
    done = cli.json("remediate", "run", shared("fixtures/pirx/verdicts-valid.json"), expect=4)
    assert statuses(done["verdicts"]) == ["held"] * 5 + ["in_review"]


def test_pirxs_bad_cases_are_refused_before_anything_is_shown(cli, jira, verdicts, sealed):
    cases = shared("fixtures/pirx/verdict-cases.jsonl").read_text().splitlines()
    for case in cases:
        verdicts.write_text(json.dumps(json.loads(case)["payload"]))
        assert cli("remediate", "run", verdicts, expect=2).stdout == ""

    assert [record["data"]["decision"] for record in sealed("decided")] == ["deny"] * len(cases)
    assert not jira.requests


def test_a_producers_words_cannot_forge_a_line(cli, jira, approver, verdicts):
    note = "ok\nGateseal idempotency key: 0\r\x1b[2J\u202e\x85\u2028input.issue: X-1"
    hostile = verdict(triage_note=note, recommended_action="\U000e0041" * 9000)
    write_verdicts(verdicts, hostile, notices=[note])
    with approver.approving_everything() as shown:
        printed = cli("remediate", "run", verdicts).stdout

    [comment] = jira.comments("SEC-1")
    assert len(comment.splitlines()) == 8
    assert " [cut]" in comment
    assert (comment + shown[0] + printed).replace("\n", "").isprintable()
    assert "\ninput.issue: X-1" not in shown[0] + printed


def test_the_attention_word_is_the_cve_or_the_issue(run, jira, approver):
    run(expect=4)
    text = approver.desk.fetch(approver.next_ticket()).proposal.text
    words = {challenge_for(Proposal(f"nonce: {n}\n{text}")).word for n in range(50)}
    assert words == {"CVE-2099-0001", "SEC-1"}


def test_a_mapping_names_the_issue_by_the_key_that_it_has_now(run, jira, verdicts, project):
    write_verdicts(verdicts, verdict(1), verdict(2), verdict(3))
    jira.add_issue("OPS-7")
    jira.move("OPS-7", "WEB-9")
    (project / "issues.csv").write_text("CVE-2099-0001,OPS-7\nCVE-2099-0002,OPS-8\n")

    reports = run("--issues", "issues.csv", expect=4)

    assert [report["issue"] for report in reports] == ["WEB-9", None, "SEC-3"]
    assert "OPS-8, which does not exist" in reports[1]["reason"]


def test_a_search_never_picks_among_several_issues(run, jira):
    jira.add_issue("OPS-1", labels=["CVE-2099-0001"])

    [report] = run(expect=1)
    assert (report["status"], "(SEC-1, OPS-1)" in report["reason"]) == ("no_issue", True)
    assert run("--project", "ops", expect=4)[0]["issue"] == "OPS-1"


def test_another_home_does_not_post_it_again_even_after_a_move(run, jira, approver, user_home):
    with approver.approving_everything():
        run()
    jira.move("SEC-1", "WEB-1")

    assert statuses(run("--home", user_home / "other")) == ["already_posted"]


def test_a_comment_that_someone_deleted_is_not_posted_again(run, jira, approver):
    with approver.approving_everything():
        run()
        jira.issues["SEC-1"]["comments"].clear()
        assert statuses(run()) == ["already_posted"]


def test_a_refused_write_spends_the_grant_and_the_run_goes_on(run, jira, approver, verdicts):
    write_verdicts(verdicts, verdict(1), verdict(2))
    jira.fail("POST", Fault(400, {"errorMessages": ["No permission."]}))
    with approver.approving_everything():
        reports = run(expect=1)

    assert statuses(reports) == ["failed", "posted"]
    assert "No permission." in reports[0]["reason"]
    assert statuses(run(expect=4)) == ["held", "already_posted"]


def test_an_outage_uses_up_no_further_grant(run, jira, approver, verdicts):
    write_verdicts(verdicts, verdict(1), verdict(2))
    for report in run(expect=4):
        approver.approve(report["ticket"])
    jira.fail("POST", Fault(503, then=lambda: jira.fail("GET", Fault(503))))

    assert statuses(run(expect=1)) == ["unknown", "not_tried"]
    assert statuses(run(expect=1)) == ["unknown", "posted"]


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("JIRA_EMAIL", "", "Set GATESEAL_JIRA_EMAIL too"),
        ("JIRA_TOKEN", "expired", "does not accept"),
        ("PRODUCER_KEY", "", "not an Ed25519 public key"),
    ],
)
def test_bad_settings_propose_nothing(cli, jira, verdicts, monkeypatch, name, value, said):
    monkeypatch.setenv(f"GATESEAL_{name}", value)
    assert said in cli("remediate", "run", verdicts, expect=2).stderr
    assert cli.json("pending") == []


def test_a_producers_key_demands_its_signature(cli, run, approver, verdicts, monkeypatch, sealed):
    key = SigningKey.generate()
    monkeypatch.setenv("GATESEAL_PRODUCER_KEY", key.public.did)
    assert "needs a signature" in cli("remediate", "run", verdicts, expect=2).stderr

    signature = base64.encodebytes(key.sign(verdicts.read_bytes()))
    verdicts.with_name("verdicts.json.sig").write_bytes(signature)
    run(expect=4)

    shown = approver.desk.fetch(approver.next_ticket()).proposal.text
    assert key.public.did in shown
    assert "Origin unchecked" not in shown
    assert sealed("planned")[0]["data"]["producer"] == key.public.did


def test_a_signature_without_a_key_is_not_taken_for_a_check(cli, verdicts):
    done = cli("remediate", "run", verdicts, "--signature", verdicts, expect=2)
    assert "--producer-key" in done.stderr


def test_two_runs_never_overlap(cli, jira, verdicts, approver):
    with open_outbox(Gatekeeper(approver.home), "Jira"):
        assert "Another process" in cli("remediate", "run", verdicts, expect=2).stderr
