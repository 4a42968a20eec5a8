"""One answer for many like calls: what a waiver covers, what it never does, and how it ends."""

import msgspec
import pytest
from msgspec.structs import replace

from gateseal.approval.proof import approver_for, prove
from gateseal.approval.waiver import Excuse, Offered, SignedWaiver
from gateseal.approver import waivers
from gateseal.approver.enrolment import sign_for
from gateseal.clock import DAY, HOUR, format_time
from gateseal.errors import ApprovalError, InputError
from gateseal.evidence.erasure import erase
from gateseal.gate import Caller, Gatekeeper, judge
from gateseal.keys import SigningKey
from gateseal.policy import PolicySource
from gateseal.store.rows import Selection
from gateseal.text import sha256
from support.approver import ScriptedApprover
from support.ledgers import verified
from support.rig import DEPLOY, call, repository

TOKEN = "ghp_" + "a" * 36


EDIT, OTHER_EDIT = "touch ../lib/a.py", "touch ../lib/src/b.py"


def test_a_waiver_is_sealed_with_its_grant_and_named_by_what_it_releases(rig, coder):
    id = coder.waive(EDIT)
    [listed] = rig.desk.waivers()
    answer = coder.run(OTHER_EDIT)

    assert listed.terms.words == (
        f"In the project {coder.project}, until 2030-01-31 00:00 UTC, stop asking about "
        f"writing anything in {coder.sibling} (rule outside-project)."
    )
    assert rig.kinds()[-4:] == ["approved", "waiver", "decided", "decided"]
    assert (
        str(coder.home) not in str(rig.data(-3)) and str(coder.sibling) in rig.detail(-3)["terms"]
    )
    assert (answer.decision, answer.approved, answer.final) == ("allow", None, True)
    assert (rig.data()["waivers"], rig.data()["rules"]) == ([id], ["outside-project"])
    assert (rig.verify().released_by_grant, rig.verify().released_under_waiver) == (1, 1)


@pytest.mark.parametrize(
    ("waived", "covered", "not_covered"),
    [
        (
            EDIT,
            [OTHER_EDIT, "cp a ../lib/", "touch ../lib/*.py"],
            ["touch ../library/a", "touch ../a", "rm ../lib/a.py", "touch ../lib/.env",
             f"{OTHER_EDIT} ../a", "touch ../lib/out/x"],
        ),
        (
            "rm ../lib/a.py",
            ["rm -r ../lib/src"],
            ["rm -r ../lib", "rm -r ../lib/.git", "rm ../lib/.GIT/index", "rm -r ../lib/.g*", EDIT],
        ),
        ("touch ../notes/a", ["touch ../notes/b/c"], ["touch ../other/a"]),
        ("touch ~/a", ["echo > ~/a"], ["touch ~/b", "chmod -R 700 ~/a"]),
        ("touch ~/.config/a/b", ["echo > ~/.config/a/b"], ["touch ~/.config/a/c"]),
        ("touch /srv/a/b", ["echo > /srv/a/b"], ["touch /srv/a/c"]),
        ("cat .env", ["head .env"], ["cat .env.production", "cat ../lib/.env", "rm .env"]),
        (
            "git push origin main",
            ["git push", "git push -u origin HEAD:main", "cd src && git push origin main"],
            ["git push -f origin main", "git push origin +main", "git push origin :main",
             "git push origin --delete main", "git push heroku main",
             "git push origin main:production", "git push origin main prod", "git push --all",
             "git -C ../lib push origin main",
             "git --git-dir ../lib/.git push origin main", "GIT_DIR=x git push origin main"],
        ),
        ("git push --all", ["git push --all"], ["git push origin main", "git push origin --all"]),
        ("git reset --hard", ["git stash drop"], ["git -C ../lib reset --hard", "git push -f"]),
        ("git push -f origin a", ["git push -f origin a"], ["git push -f origin b"]),
        ("npm publish", ["npm publish"], ["npm publish --tag x", "cd src && npm publish"]),
        ("terraform apply", ["terraform apply"], ["terraform destroy"]),
        ("dropdb scratch", ["dropdb scratch"], ["dropdb production"]),
        ("rm $TARGET", ["rm $TARGET"], ["rm $OTHER"]),
        ("touch ../lib/*.py", ["touch ../lib/*.py"], [EDIT]),
    ],
)  # fmt: skip
def test_a_waiver_covers_what_a_person_means_and_no_more(coder, waived, covered, not_covered):
    (coder.project / "src").mkdir()
    (coder.sibling / "out").symlink_to(coder.home)
    coder.waive(waived)

    assert {each: coder.run(each).decision for each in covered} == dict.fromkeys(covered, "allow")
    assert [each for each in not_covered if coder.run(each).decision == "allow"] == []


def test_a_repository_that_holds_the_home_or_the_project_is_never_offered(rig, coder):
    repository(coder.home)
    inner = repository(coder.sibling / "inner")

    for command, where in (
        ("touch ~/a", {}),
        ("touch ../a", {"cwd": str(inner), "session": "two"}),
    ):
        [excuse] = rig.ticket(coder.run(command, **where).ticket).offer.excuses
        assert excuse.folder is None and excuse.file.endswith("/a")


def test_a_host_is_waived_by_its_name_and_port(coder):
    coder.use_policy('[rules.hosts]\ndecision = "ask"\nwhen = { effect = "reach" }')
    coder.waive("curl https://example.com/a")

    assert coder.decisions("wget https://example.com -O-", "curl example.com:443") == ["allow"] * 2
    others = ("curl https://example.org", "curl $URL", "curl example.com", "ssh example.com -N")
    assert coder.decisions(*others) == ["ask"] * 4


def test_an_exact_waiver_is_for_one_folder_and_one_script(coder):
    (coder.project / "src").mkdir()
    (script := coder.project / "ship.sh").write_text("true")
    coder.waive("sudo ./ship.sh")
    coder.waive("npm publish")
    assert coder.decisions("sudo ./ship.sh") == ["allow"]
    script.write_text("false")

    assert coder.decisions("sudo ./ship.sh") == ["ask"]
    assert coder.decisions("npm publish", cwd=str(coder.project / "src")) == ["ask"]


@pytest.mark.parametrize(
    "declared", [{"cost_cents": 500}, {"paths": ("/srv",)}, {"network": True}, {"risks": ("x",)}]
)
def test_an_exact_waiver_is_for_what_the_call_declared(rig, declared):
    rig.approver.waive(rig.admit().ticket, "session")

    assert [rig.admit().decision for _ in range(2)] == ["allow"] * 2
    assert rig.admit(replace(DEPLOY, **declared)).decision == "ask"


def test_a_push_waiver_names_its_branch(rig, coder):
    coder.waive("git push origin main:production")

    assert "to production at origin, never by force" in rig.desk.waivers()[0].terms.words


def test_a_push_waiver_is_for_the_address_that_its_remote_had(rig, coder):
    push, settings = "git push origin main", coder.project / ".git/config"
    original = settings.read_text() + '[remote "origin"]\nurl = https://me:pw@example.com/a.git\n'
    settings.write_text(original)
    coder.waive(push)
    assert "at origin (example.com/a), never" in rig.desk.waivers()[0].terms.words

    for changed, decision in (
        (original.replace("https://me:pw@example.com/", "git@example.com:"), "allow"),
        (original.replace("/a.git", "/b.git"), "ask"),
        (original + "pushurl = https://example.com/b\n", "ask"),
        (original + '[url "https://example.org/"]\ninsteadOf = https://\n', "ask"),
        (original, "allow"),
    ):
        settings.write_text(changed)
        assert coder.decisions(push) == [decision], changed
    for first in ("git remote set-url origin ../b", "git config remote.origin.url ../b"):
        assert coder.decisions(f"{first} && {push}") == ["ask"]
    assert coder.decisions("git -c remote.origin.url=../b push origin main") == ["ask"]
    coder.waive(f"git remote set-url origin ../b && {push}")
    assert coder.decisions(f"git remote set-url origin ../c && {push}") == ["ask"]


def test_a_waiver_answers_a_hosts_prompt_only_for_what_it_names(coder):
    for waived in (EDIT, "git push origin main", "ls && npm publish"):
        coder.waive(waived)
    named = ["cp a ../lib/b", "git push", "ls && npm publish"]
    more = [f"{EDIT}; rm -r src", f"{EDIT}; ls", "python x.py > ../lib/a", f"{EDIT} here"]
    more += ["curl example.com -o ../lib/a"]

    assert coder.decisions(*named, *more) == ["allow"] * 8
    assert [each for each in (*named, *more) if coder.run(each).final] == named
    edit = call("Bash", cwd=str(coder.project), session="one", command=EDIT)
    declared = coder.rig.admit(replace(edit, risks=("unlisted",)))
    assert (declared.decision, declared.final) == ("allow", False)


def test_a_grant_that_is_no_longer_good_does_not_hide_its_waiver(rig, coder):
    id = rig.approver.waive(coder.run(EDIT).ticket)
    rig.uptime = 0  # The machine has been restarted.

    assert coder.decisions(EDIT) == ["allow"]
    assert rig.data()["waivers"] == [id] and rig.verify().released_by_grant == 0


def test_a_waiver_does_not_release_a_call_whose_grant_is_kept_for_another_caller(rig, coder):
    rig.approver.waive(rig.admit().ticket, "session")

    assert rig.admit(present=lambda: False).decision == "ask"
    assert rig.admit().approved


def test_withdrawing_a_grant_revokes_its_waiver(rig, coder):
    kept = coder.waive("npm publish")
    rig.approver.waive(ticket := coder.run(EDIT).ticket)
    rig.approver.reject(ticket)

    assert [each.waiver.id for each in rig.desk.waivers()] == [kept]
    assert coder.decisions(EDIT, OTHER_EDIT) == ["deny", "ask"]
    rig.verify()


def test_a_rejection_is_heard_although_a_later_waiver_covers_the_call(rig, coder):
    rig.approver.reject(coder.run(OTHER_EDIT).ticket, "Not that file.")
    coder.waive(EDIT)

    assert "Not that file." in coder.run(OTHER_EDIT).message


def test_a_secret_in_a_projects_name_is_masked(rig, coder):
    coder.run("ls", cwd=str(repository(coder.home / TOKEN)))

    assert rig.detail()["project"].startswith(str(coder.home)) and TOKEN not in str(rig.detail())


@pytest.mark.parametrize(("files", "is_exact"), [(20, False), (21, True)])
def test_too_many_things_to_read_are_offered_as_one_exact_call(rig, coder, files, is_exact):
    ticket = coder.run("touch " + " ".join(f"/srv/{number}" for number in range(files))).ticket

    assert bool(rig.ticket(ticket).offer.call) == is_exact


def test_several_waivers_can_cover_a_call_and_a_question_that_remains_is_shown_whole(rig, coder):
    ids = [coder.waive(EDIT)]
    held = coder.run(f"{EDIT}; git push origin main")
    assert rig.ticket(held.ticket).rules == ("outside-project", "git-shared-history")

    ids.append(coder.waive("git push origin main"))
    assert coder.run(f"{EDIT}; git push origin main").decision == "allow"
    assert rig.data()["waivers"] == ids


@pytest.mark.parametrize(
    ("scope", "session", "project", "decision"),
    [
        ("session", "one", "project", "allow"),
        ("session", "two", "project", "ask"),
        ("project", "two", "project", "allow"),
        ("project", "two", "other", "ask"),
    ],
)
def test_a_waiver_is_for_one_session_or_one_project(coder, scope, session, project, decision):
    coder.waive(EDIT, scope)
    cwd = str(repository(coder.home / project))

    assert coder.decisions(OTHER_EDIT, cwd=cwd, session=session) == [decision]


@pytest.mark.parametrize(
    ("where", "scopes"),
    [
        ({"cwd": "/"}, ["session"]),
        ({"session": ""}, ["project"]),
        ({"cwd": "/", "session": ""}, []),
    ],
)
def test_only_a_scope_that_the_call_has_is_offered(rig, where, scopes):
    waiting = rig.desk.fetch(rig.admit(call("deploy", **where)).ticket)

    assert list(waivers.drafts_for(waiting)) == scopes
    for scope in {"session", "project"} - {*scopes}:
        with pytest.raises(InputError, match="--for"):
            waivers.draft(waiting, scope)


@pytest.mark.parametrize(
    ("policy", "action", "caller"),
    [
        ("[rules.each]\ndecision = 'ask'\nonce = true", DEPLOY, {}),
        ("[approval]\nwaiver_seconds = 0", DEPLOY, {}),
        ("", replace(DEPLOY, risks=("needs.person",)), {}),
        ("", DEPLOY, {"definition": "2"}),
    ],
)
def test_some_questions_are_put_each_time(rig, policy, action, caller):
    rig.keeper.pin_tools({"deploy": "1"})
    rig.approver.waive(rig.admit().ticket)
    rig.admit()
    assert rig.admit().decision == "allow"
    rig.use_policy(policy)

    assert rig.ticket(rig.admit(action, **caller).ticket).offer is None


def test_a_contracts_approval_and_a_denial_in_doubt_cannot_be_waived(rig, coder):
    contract = PolicySource({"agent_id": "a", "require_approval": ["deploy"]})
    assert rig.ticket(Gatekeeper(rig.home, contract).admit(DEPLOY, Caller()).ticket).offer is None

    coder.use_policy('[rules.never]\ndecision = "deny"\nwhen = { host = "example.com" }')
    assert rig.ticket(coder.run("curl $URL").ticket).offer is None


def test_a_projects_own_rule_and_the_default_can_be_waived(rig, coder):
    (coder.project / "gateseal.toml").write_text('[rules.mine]\ndecision = "ask"')
    coder.use_policy('default = "ask"')
    coder.waive("ls")

    assert coder.decisions("ls", "pwd") == ["allow", "ask"]


def test_a_projects_own_rule_about_a_place_is_waived_for_all_of_it(coder):
    rule = '[rules.mine]\ndecision = "ask"\nwhen = { effect = "read", path = "~/**/lib/**" }'
    (coder.project / "gateseal.toml").write_text(rule)
    coder.waive("cat ../lib/a.py")

    assert coder.decisions("cat ../lib/src/b.py") == ["allow"]


def test_a_waiver_outranks_neither_a_denial_nor_a_limit(coder):
    coder.waive(EDIT)
    coder.use_policy('[rules.few]\ndecision = "allow"\nlimit = "1/day"')
    assert coder.decisions(OTHER_EDIT, OTHER_EDIT) == ["allow", "deny"]

    coder.use_policy('[rules.outside-project]\ndecision = "deny"')
    assert coder.decisions(OTHER_EDIT) == ["deny"]


@pytest.mark.parametrize(
    ("scope", "span", "lasts"),
    [("project", None, 30 * DAY), ("session", None, DAY), ("project", HOUR, HOUR)],
)
def test_a_waiver_ends_and_no_clock_brings_it_back(rig, coder, scope, span, lasts):
    coder.waive(EDIT, scope, span)
    rig.wait(lasts - 1)
    assert coder.decisions(OTHER_EDIT) == ["allow"]
    rig.wait(1)
    assert coder.decisions(OTHER_EDIT) == ["ask"]
    rig.now -= 1

    assert coder.decisions(OTHER_EDIT) == ["ask"] and rig.desk.waivers() == []


def test_the_policy_limits_how_long_a_waiver_lasts(rig, coder):
    coder.waive(EDIT, span=2 * HOUR)
    coder.use_policy("[approval]\nwaiver_seconds = 7200")
    assert coder.decisions(OTHER_EDIT) == ["allow"]
    coder.use_policy("[approval]\nwaiver_seconds = 3600")
    waiting = rig.desk.fetch(coder.run(OTHER_EDIT).ticket)

    assert waivers.draft(waiting, "project").expires == rig.now + HOUR
    with pytest.raises(InputError, match="60 min at most"):
        waivers.draft(waiting, "project", HOUR + 1)


def test_revoking_ends_one_waiver(rig, coder):
    first, second = coder.waive(EDIT), coder.waive("git push origin main")
    assert [each.waiver.id for each in rig.desk.waivers()] == [first, second]
    rig.desk.revoke(first)

    assert rig.data() == {"waiver": first}
    assert coder.decisions(EDIT, "git push origin main") == ["ask", "allow"]
    assert [each.waiver.id for each in rig.desk.waivers()] == [second]
    with pytest.raises(InputError, match="No waiver"):
        rig.desk.revoke(first)


def test_a_waiver_that_is_revoked_while_a_call_is_being_judged_releases_nothing(
    rig, coder, monkeypatch
):
    id, describe = coder.waive(EDIT), judge.describe_decision

    def overtaken(*arguments):
        monkeypatch.setattr(judge, "describe_decision", describe)
        rig.desk.revoke(id)
        return describe(*arguments)

    monkeypatch.setattr(judge, "describe_decision", overtaken)
    assert coder.decisions(OTHER_EDIT) == ["ask"]


@pytest.mark.parametrize("change", ["removed", "reset"])
def test_a_waiver_dies_with_its_approver_for_good(rig, coder, change):
    coder.waive(EDIT)
    signer, other, third = rig.approver.key, SigningKey.generate(), SigningKey.generate()
    for key in (other, third):
        sign_for(rig.home, "added", approver_for(key.public), "other", signer)
    sign_for(rig.home, "removed", approver_for(third.public), "other", signer)
    assert coder.decisions(OTHER_EDIT) == ["allow"]

    sign_for(rig.home, change, approver_for(signer.public), "scripted", other)
    if change == "removed":
        sign_for(rig.home, "added", approver_for(signer.public), "scripted", other)
    assert coder.decisions(OTHER_EDIT) == ["ask"]


def test_erasing_its_terms_ends_a_waiver_and_what_it_released_still_verifies(rig, coder):
    coder.waive(EDIT)
    coder.run(OTHER_EDIT)
    erase(rig.home, "record", [Selection(kind="waiver")])

    assert coder.decisions(OTHER_EDIT) == ["ask"] and rig.verify().released_under_waiver == 1


def test_a_new_waiver_clears_the_like_questions_from_the_queue(rig, coder):
    first, _, other = (coder.run(each).ticket for each in (EDIT, OTHER_EDIT, "npm publish"))
    rig.approver.waive(first)

    assert [ticket.id for ticket in rig.desk.pending()] == [other]
    assert (rig.kinds()[-1], rig.data()["why"]) == ("withdrawn", "allowed")


def test_nothing_with_a_secret_in_its_name_is_offered_or_waived(rig, coder):
    assert rig.ticket(coder.run(f"touch /srv/{TOKEN}").ticket).offer is None
    coder.waive("touch ../swordfish/a")

    # Masking hides the folder's name here, so no verifier could see that it was within the terms.
    assert coder.decisions("DB_PASSWORD=swordfish touch ../swordfish/b") == ["ask"]
    assert [reason["decision"] for reason in rig.detail()["reasons"]] == ["ask"]


# Forgeries


def resigned(rig, offered, key=None, terms=None, **changes):
    text = terms.text if terms else offered.terms
    waiver = replace(offered.signed.waiver, **{"terms": sha256(text)} | changes)
    return Offered(SignedWaiver(waiver, prove(key or rig.approver.key, waiver.message)), text)


def widened(offered):
    terms = offered.signed.waiver.read_terms(offered.terms)
    excuses = (Excuse("outside-project", "write", folder="/srv"),)
    return replace(terms, offer=replace(terms.offer, excuses=excuses))


STRANGER = SigningKey.generate()
FORGERIES = {
    "signed by a stranger": lambda rig, real: resigned(rig, real, STRANGER),
    "a stranger's own": lambda rig, real: resigned(
        rig, real, STRANGER, approver=STRANGER.public.did
    ),
    "of another ledger": lambda rig, real: resigned(rig, real, ledger="another"),
    "of another proposal": lambda rig, real: resigned(rig, real, proposal="0" * 64),
    "of other rules": lambda rig, real: resigned(rig, real, rules=["publish"]),
    "with wider terms": lambda rig, real: replace(real, terms=widened(real).text),
    "extended": lambda rig, real: replace(
        real,
        signed=replace(
            real.signed, waiver=replace(real.signed.waiver, expires=format_time(rig.now + DAY))
        ),
    ),
    "expired": lambda rig, real: resigned(
        rig, real, issued=format_time(rig.now - HOUR), expires=format_time(rig.now)
    ),
    "from the future": lambda rig, real: resigned(rig, real, issued=format_time(rig.now + 30_001)),
}


@pytest.mark.parametrize("forgery", [*FORGERIES, "not offered", "too long", "too large"])
def test_the_gate_takes_no_forged_waiver_nor_the_grant_with_it(rig, coder, forgery):
    coder.use_policy("[approval]\nwaiver_seconds = 3600")
    ticket = coder.run(EDIT).ticket
    forge = FORGERIES | {
        "too large": lambda rig, real: resigned(
            rig, real, terms=replace(real.signed.waiver.read_terms(real.terms), words="x" * 2**20)
        ),
        "not offered": lambda rig, real: resigned(rig, real, terms=widened(real)),
        "too long": lambda rig, real: resigned(rig, real, expires=format_time(rig.now + HOUR + 1)),
    }
    with pytest.raises(ApprovalError, match="Nothing was approved"):
        rig.desk.approve(
            rig.approver.sign(ticket), forge[forgery](rig, rig.approver.sign_waiver(ticket))
        )

    assert rig.kinds()[-1] == "refused" and coder.decisions(EDIT, OTHER_EDIT) == ["ask"] * 2


def forge(rig, kind, data, detail=None):
    """As whoever holds the gate's own key can."""
    rig.tampered = True
    with rig.home.writer.entry() as entry:
        return entry._append(kind, data, detail)


def forge_waiver(rig, offered):
    return forge(rig, "waiver", msgspec.to_builtins(offered.signed), {"terms": offered.terms})


def fails_at(rig, seq, reason=""):
    [problem] = verified(rig.home).problems
    return problem.seq == seq and reason in problem.reason


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_waiver_that_the_gates_key_forges_releases_nothing_and_fails_verify(rig, coder, forgery):
    ticket = coder.run(EDIT).ticket
    forged = FORGERIES[forgery](rig, rig.approver.sign_waiver(ticket, span=HOUR))
    rig.approver.approve(ticket)
    seq = forge_waiver(rig, forged)

    assert coder.decisions(OTHER_EDIT, "touch /srv/a") == ["ask"] * 2
    assert fails_at(rig, seq)


def test_a_revoked_waiver_cannot_be_sealed_again(rig, coder):
    ticket = coder.run(EDIT).ticket
    offered = rig.approver.sign_waiver(ticket)
    rig.desk.approve(rig.approver.sign(ticket), offered)
    rig.desk.revoke(offered.signed.waiver.id)
    seq = forge_waiver(rig, offered)

    assert coder.decisions(OTHER_EDIT) == ["ask"]
    assert fails_at(rig, seq, "does not come with the approval")


def test_another_ledgers_waiver_releases_nothing(rig, coder, tmp_path):
    other = ScriptedApprover(tmp_path)
    sign_for(rig.home, "added", approver_for(other.key.public), "other", rig.approver.key)
    edit = call("Bash", str(coder.project), command=EDIT)
    offered = other.sign_waiver(Gatekeeper(other.home).admit(edit, Caller()).ticket)
    rig.approver.approve(coder.run(EDIT).ticket)
    seq = forge_waiver(rig, offered)

    assert coder.decisions(OTHER_EDIT) == ["ask"] and fails_at(rig, seq)


def moved(detail, **effect):
    return detail | {"reasons": [detail["reasons"][0] | {"effect": {"kind": "write", **effect}}]}


@pytest.mark.parametrize(
    ("bend", "reason"),
    [
        (lambda data, detail: (data | {"waivers": ["0" * 12]}, detail), "never signed"),
        (lambda data, detail: (data | {"waivers": []}, detail), "never signed"),
        (lambda data, detail: (data | {"rules": ["publish"]}, None), "other rules"),
        (lambda data, detail: (data, detail | {"project": "/other"}), "outside the terms"),
        (lambda data, detail: (data, moved(detail, path="/etc/passwd")), "outside the terms"),
        (lambda data, detail: (data, detail | {"reasons": []}), "outside the terms"),
        (
            lambda data, detail: (
                data,
                detail | {"reasons": [detail["reasons"][0] | {"waiver": "x"}]},
            ),
            "outside the terms",
        ),
    ],
)
def test_a_release_outside_its_waiver_fails_verify(rig, coder, bend, reason):
    coder.waive(EDIT)
    coder.run(OTHER_EDIT)
    data, detail = rig.data(), rig.detail()
    forge(rig, "decided", data, detail)

    assert fails_at(rig, forge(rig, "decided", *bend(data, detail)), reason)


def test_a_release_of_another_call_than_an_exact_waivers_fails_verify(rig, coder):
    coder.waive("npm publish")
    coder.run("npm publish")
    detail = rig.detail()
    detail["action"]["input"]["command"] += " --tag x"

    assert fails_at(rig, forge(rig, "decided", rig.data(), detail), "another action")


@pytest.mark.parametrize("end", ["revoked", "expired", "set back", "too early", "removed"])
def test_a_release_after_its_waivers_end_fails_verify(rig, coder, end):
    id = coder.waive(EDIT, span=HOUR)
    coder.run(OTHER_EDIT)
    data, detail = rig.data(), rig.detail()
    if end == "revoked":
        rig.desk.revoke(id)
    elif end == "removed":
        sign_for(rig.home, "reset", approver_for(STRANGER.public), "new", None)
    else:
        rig.now += -HOUR if end == "too early" else HOUR
    if end == "set back":
        coder.run("ls")
        rig.now -= 1

    assert fails_at(rig, forge(rig, "decided", data, detail), "had ended")
