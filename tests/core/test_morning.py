"""Questions that wait for a person: who is still there, what leaves the queue, and what is told."""

import os
import subprocess
import time

import pytest
from msgspec.structs import replace

from gateseal.action import Action
from gateseal.approval.attention import Inattentive
from gateseal.approver import errands
from gateseal.approver.briefing import brief
from gateseal.clock import DAY, HOUR
from gateseal.effects import Effect
from gateseal.errors import ApprovalError, InputError
from gateseal.gate import Caller, Gatekeeper, Result, presence
from gateseal.gate.bindings import push_lines
from gateseal.gate.held_calls import revive
from gateseal.policy import PolicySource
from gateseal.text import sha256
from support.rig import DEPLOY, LIST, call

ALLOW_ALL = 'default = "allow"'
SHIPPING = '[rules.ships]\ndecision = "ask"\nwhen = { program = "tee" }'


def git(coder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    done = subprocess.run(
        ["git", *identity, *arguments],
        cwd=coder.project,
        check=True,
        capture_output=True,
        text=True,
    )
    return done.stdout.strip()


def commit(coder, message):
    git(coder, "commit", "--allow-empty", "-m", message)
    return git(coder, "rev-parse", "HEAD")


def lines(rig, ticket, name):
    return [value for each, value in rig.desk.fetch(ticket).proposal.lines if each == name]


def ids(rig):
    return [ticket.id for ticket in rig.desk.pending()]


# Waiting until morning


def test_a_ticket_waits_a_day_and_so_can_a_grant(rig):
    ticket = rig.admit().ticket
    rig.wait(DAY - 1)
    rig.desk.approve(rig.approver.sign(ticket, lifetime=DAY))
    rig.wait(DAY - 1)

    assert [rig.admit().decision for _ in range(2)] == ["allow", "ask"]
    with pytest.raises(InputError, match="24 h at most"):
        rig.desk.fetch(rig.admit().ticket).grant_lifetime(DAY + 1)


def test_a_caller_is_waiting_has_moved_on_or_has_gone_with_its_cycle(rig):
    launch = Action(tool="gateseal:run", cwd="/work")
    earlier, cycle = (rig.admit(LIST).seq for _ in range(2))
    seen = []
    with rig.desk.listening():
        held = rig.admit(
            cycle=cycle,
            present=lambda: not seen,
            on_wait=lambda id: seen.append(rig.desk.presence(rig.ticket(id))),
        )
    for ended in (earlier, cycle):
        rig.keeper.finish(ended, launch, Result("succeeded"))
        seen.append(rig.desk.presence(rig.ticket(held.ticket)))

    assert seen == ["waiting", "moved on", "gone"] and ids(rig) == [held.ticket]


def cancel(rig, **caller):
    """The caller goes while its call is waiting."""
    probes = iter([True, False])
    with rig.desk.listening():
        return rig.admit(present=probes.__next__, **caller).ticket


def test_a_cancelled_call_leaves_the_queue_unless_it_comes_back(rig):
    ticket = cancel(rig)
    assert ids(rig) == []
    assert rig.admit().ticket == ticket and ids(rig) == [ticket]

    cancel(rig)
    [left] = (rig.home.path / "waiting").iterdir()
    os.utime(left, (0, left.stat().st_mtime - 16))
    assert ids(rig) == ids(rig) == [] and not left.exists() and rig.ticket(ticket) is None
    assert (rig.kinds()[-1], rig.data()["why"]) == ("withdrawn", "cancelled")


def test_a_caller_that_leaves_with_its_ticket_has_cancelled_nothing(rig):
    assert [cancel(rig, has_cancelled=lambda: False)] == ids(rig)


def test_a_call_that_its_cycle_takes_with_it_is_kept_for_the_morning(rig):
    ticket = cancel(rig, cycle=rig.admit(LIST).seq)
    [left] = (rig.home.path / "waiting").iterdir()
    os.utime(left, (0, 0))

    assert ids(rig) == [ticket] and left.exists()
    rig.approver.reject(ticket)
    assert ids(rig) == [] and not left.exists()


def test_a_call_that_the_policy_now_allows_is_no_longer_a_question(rig):
    held = rig.admit()
    hold = rig.data()
    assert ids(rig) == [held.ticket]
    rig.home.policy_file.write_text("broken =")
    assert ids(rig) == [held.ticket]
    rig.home.policy_file.write_text(ALLOW_ALL)

    with pytest.raises(InputError, match="unknown"):
        rig.desk.reject(held.ticket)
    assert rig.data() == {
        "ticket": held.ticket,
        "proposal": hold["proposal"],
        "held": held.seq,
        "why": "allowed",
    }


def test_a_waiting_call_runs_as_soon_as_the_policy_allows_it(rig):
    def loosen(_):
        rig.home.policy_file.write_text(ALLOW_ALL)
        rig.desk.pending()

    with rig.desk.listening():
        assert rig.admit(on_wait=loosen).decision == "allow"


@pytest.mark.parametrize("kind", ["read once", "inline"])
def test_a_call_whose_caller_does_not_follow_the_file_stays_a_question(rig, kind):
    source = rig.keeper.policy.current() if kind == "read once" else {"default": "ask"}
    held = Gatekeeper(rig.home, PolicySource(source)).admit(DEPLOY, Caller())
    rig.home.policy_file.write_text(ALLOW_ALL)

    assert ids(rig) == [held.ticket]
    assert (rig.ticket(held.ticket).exception is None) == (kind == "inline")


def test_a_call_under_a_programs_own_policy_cannot_be_revived(rig):
    held = Gatekeeper(rig.home, PolicySource({"default": "ask"})).admit(DEPLOY, Caller())
    assert revive(rig.home, rig.ticket(held.ticket)) is None


def test_a_revived_call_never_waits_and_loses_its_sandboxs_copies_with_its_cycle(rig):
    cycle, copies = rig.admit(LIST).seq, (("/work/settings", "/copies/settings"),)
    ticket = rig.ticket(rig.admit(cycle=cycle, copies=copies).ticket)
    during = revive(rig.home, ticket).caller
    rig.keeper.finish(cycle, Action(tool="gateseal:run", cwd="/work"), Result("succeeded"))

    assert (during.copies, during.patience) == (copies, 0)
    assert revive(rig.home, ticket).caller.copies == ()


@pytest.mark.parametrize("caller", [{}, {"reports_back": True}, {"for_a_host": True}])
def test_a_revived_call_is_kept_for_undo_as_its_caller_would_have_been(rig, caller):
    ticket = rig.ticket(rig.admit(**caller).ticket)
    assert revive(rig.home, ticket).caller.is_hosted == bool(caller)


def test_a_raised_budget_holds_for_what_is_waiting(rig):
    rig.use_policy("[approval]\nbudget = 1")
    rig.approve(call("deploy", n=1))
    ticket = rig.admit().ticket
    with pytest.raises(ApprovalError, match=r"approval\.budget"):
        rig.approver.approve(ticket)
    rig.use_policy("[approval]\nbudget = 2")

    assert rig.approver.approve(ticket)


@pytest.mark.parametrize("sign_of_life", ["approve", "reject", "watch", "lapse"])
def test_a_watcher_with_nobody_at_it_stalls_one_call(rig, sign_of_life, monkeypatch):
    passed = []
    monkeypatch.setattr(time, "sleep", lambda seconds: passed.append(seconds))
    monkeypatch.setattr(time, "monotonic", lambda: sum(passed))
    waited = []
    with rig.desk.listening():
        rig.use_policy("[approval]\nwait_seconds = 0")
        rig.admit()
        rig.use_policy("[approval]\nwait_seconds = 1")
        rig.admit(patience=0.1)
        rig.admit(on_wait=lambda id: (rig.approver.approve(id), time.sleep(2)))
        for number in range(3):
            rig.admit(call("deploy", n=number), on_wait=waited.append)
        assert len(waited) == 1

        if sign_of_life == "watch":
            rig.desk.listening()
        elif sign_of_life == "lapse":
            rig.desk.record_lapse(waited[0], "someone", Inattentive("attention", ""))
        else:
            getattr(rig.approver, sign_of_life)(waited[0])
        assert not presence.is_away(rig.home.store)


# Pushes


def test_an_approval_of_a_push_is_for_the_commits_that_were_shown(rig, coder):
    git(coder, "update-ref", "refs/remotes/origin/main", commit(coder, "Pushed already"))
    tip = commit(coder, "Fix the parser")
    ticket = coder.run("git push origin main").ticket
    assert lines(rig, ticket, "push") == [f"main to origin, at {tip}"]
    assert lines(rig, ticket, "push commit") == [f"{tip[:7]} Fix the parser"]
    rig.approver.approve(ticket)
    commit(coder, "Newer")

    newer = coder.run("git push origin main")
    assert newer.decision == "ask" and newer.ticket != ticket
    rig.approver.approve(newer.ticket)
    assert coder.decisions("git push origin main") == ["allow"]


def test_an_approval_of_a_push_is_for_the_address_that_was_shown(rig, coder):
    git(coder, "remote", "add", "origin", "git@example.com:shop.git")
    tip = commit(coder, "First")
    ticket = coder.run("git push origin main").ticket
    assert lines(rig, ticket, "push") == [f"main to origin (example.com/shop), at {tip}"]
    rig.approver.approve(ticket)
    git(coder, "remote", "set-url", "origin", "git@example.com:other.git")

    assert coder.decisions("git push origin main") == ["ask"]


def test_an_open_ticket_for_a_push_is_replaced_when_its_commits_change(rig, coder):
    commit(coder, "First")
    old = coder.run("git push").ticket
    assert coder.run("git push").ticket == old
    commit(coder, "Second")
    new = coder.run("git push").ticket

    assert ids(rig) == [new] != [old] and rig.data(-2)["why"] == "outdated"


@pytest.mark.parametrize(
    ("command", "pushed"),
    [
        ("git push -f origin side:other", "side to origin, at SIDE"),
        ("cd src && git push origin +side", "side to origin, at SIDE"),
        ("git push --all backup", "--branches to backup, at 2 refs, sha256:"),
        ("git push origin missing:main", "missing to origin, at (unknown)"),
        ("git push -f origin :/First:main", None),
        ("git push -f origin 'side^{/First}'", "side^{/First} to origin, at SIDE"),
        ("git push -f origin 'a*:a*'", "a* to origin, at (unknown)"),
        ("git --git-dir elsewhere push origin main", "main to origin, at (unknown)"),
        ("git push -f origin side 'a*:a*'", "side a* to origin, at (unknown)"),
        ("git push -f origin side -- --verify", "side --verify to origin, at (unknown)"),
        ("git push origin --delete main", None),
    ],
)
def test_a_push_is_bound_to_its_sources_or_says_that_they_are_unknown(rig, coder, command, pushed):
    (coder.project / "src").mkdir()
    git(coder, "branch", "side", side := commit(coder, "First"))
    commit(coder, "Second")
    shown = lines(rig, coder.run(command).ticket, "push")

    assert shown == [] if pushed is None else shown[0].startswith(pushed.replace("SIDE", side))


@pytest.mark.parametrize(("count", "last"), [(10, "Commit 0"), (11, "and earlier ones")])
def test_a_proposal_lists_ten_commits_and_warns_of_any_to_come(rig, coder, count, last):
    for number in range(count):
        commit(coder, f"Commit {number}")

    listed = lines(rig, coder.run("git status; git push").ticket, "push commit")
    assert len(listed) == count and listed[-1].endswith(last)
    assert (
        "makes first"
        in lines(rig, coder.run("git commit -am x; git push").ticket, "push commit")[-1]
    )


@pytest.mark.parametrize(
    "command", ["echo commit; git push", "git push -f origin merge", "sudo git commit"]
)
def test_no_commit_is_foretold_unless_git_makes_one_beside_a_push(rig, coder, command):
    assert lines(rig, coder.run(command).ticket, "push commit") == []


def test_many_refs_are_bound_by_one_digest_and_many_pushes_are_not_all_read(coder):
    git(coder, "branch", "side", tip := commit(coder, "First"))
    push = Effect(kind="run", repository=str(coder.project), push=("origin", "--branches"))
    bound = [text for name, text in push_lines([push] * 21) if name == "push"]

    assert bound[19] == f"--branches to origin, at 2 refs, sha256:{sha256(f'{tip} {tip}')}"
    assert bound[20].endswith("(unknown)")


def test_reading_the_commits_runs_nothing_that_the_repository_names(rig, coder):
    commit(coder, "First")
    planted = f"touch {coder.home}/ran"
    for key in ("core.fsmonitor", "core.pager", "gpg.program", "remote.origin.uploadpack"):
        git(coder, "config", key, planted)
    for key, value in {"url": ".", "promisor": "true"}.items():
        git(coder, "config", f"remote.origin.{key}", value)
    git(coder, "config", "log.showSignature", "true")

    coder.run(f"git push -f origin main {'1' * 40}:refs/heads/other")
    assert not (coder.home / "ran").exists()


# Running it oneself


def run_it(rig, ticket):
    errand = errands.prepare(rig.desk, rig.desk.fetch(ticket))
    rig.approver.approve(ticket)
    return errands.run(rig.desk, errand)


@pytest.mark.parametrize(("end", "outcome"), [(0, "succeeded"), (3, "failed")])
def test_a_person_can_run_a_held_command_once_in_its_folder(rig, coder, end, outcome):
    coder.use_policy(SHIPPING)
    (coder.project / "src").mkdir()
    command = f"echo once | tee -a out; exit {end}"
    action = call("run_shell_command", str(coder.project), command=command, dir_path="src")
    ticket = rig.admit(action, sandboxed=True).ticket
    assert "outside any sandbox" in lines(rig, ticket, "if you run it")[0]

    assert run_it(rig, ticket) == end
    assert (coder.project / "src" / "out").read_text() == "once\n"
    assert rig.kinds()[-3:] == ["approved", "decided", "finished"] and "approved" in rig.data(-2)
    detail = rig.detail()
    assert [each["change"] for each in detail.pop("changed")["paths"]] == ["added"]
    assert (rig.data()["outcome"], detail) == (
        outcome,
        {"exit_code": end, "run_by": "approver"},
    )
    assert rig.admit(action, sandboxed=True).ticket not in (ticket, None)


@pytest.mark.parametrize(
    "action",
    [
        call("Write", file_path="/srv/a", content=""),
        call("write_stdin", command="sudo ls"),
        call("Bash", command="sudo", args=["ls"]),
        call("Bash", command=["sudo", "ls"]),
        call("Bash", command="sudo ls", workdir="~/a"),
    ],
)
def test_only_a_plain_shell_command_can_be_run(rig, coder, action):
    ticket = rig.admit(action).ticket

    assert lines(rig, ticket, "if you run it") == []
    with pytest.raises(InputError, match="is for a shell command"):
        errands.prepare(rig.desk, rig.desk.fetch(ticket))


def test_a_command_that_has_changed_or_whose_caller_waits_is_not_run(rig, coder):
    coder.use_policy(SHIPPING)
    (script := coder.project / "ship.sh").write_text("true")
    ship = call("Bash", str(coder.project), command="./ship.sh | tee out")
    refusals = []

    def try_to_run(ticket):
        with pytest.raises(InputError) as refusal:
            errands.prepare(rig.desk, rig.desk.fetch(ticket))
        refusals.append(str(refusal.value))

    with rig.desk.listening():
        ticket = rig.admit(
            ship,
            patience=30,
            on_wait=try_to_run,
            present=lambda: not refusals,
            has_cancelled=lambda: False,
        ).ticket
    script.write_text("false")
    try_to_run(ticket)

    assert "is waiting to run it" in refusals[0] and "no longer says" in refusals[1]
    shown = rig.desk.fetch(ticket).proposal
    assert not rig.keeper.would_ask(LIST, Caller(), shown)


def test_a_command_whose_grant_its_agent_has_just_spent_is_not_run_twice(rig, coder):
    coder.use_policy(SHIPPING)
    ticket = coder.run("tee out").ticket
    errand = errands.prepare(rig.desk, rig.desk.fetch(ticket))
    rig.approver.approve(ticket)
    assert coder.run("tee out").approved

    with pytest.raises(ApprovalError, match="Nothing was run"):
        errands.run(rig.desk, errand)
    assert not (coder.project / "out").exists()


# The next session


def test_the_next_session_in_the_project_hears_each_answer_once(rig, coder):
    coder.use_policy(SHIPPING)
    ran, left, refused, _ = (coder.run(f"true | tee {name}").ticket for name in "abcd")
    rig.wait(8 * HOUR)
    run_it(rig, ran)
    rig.desk.approve(rig.approver.sign(left, lifetime=12 * HOUR))
    rig.approver.reject(refused, "Use the token: from the vault")
    assert "from the vault" not in str(rig.detail())

    assert rig.keeper.start_session("elsewhere", str(coder.sibling), Caller()) == ""
    there = f"in {coder.project}"
    assert rig.keeper.start_session("two", str(coder.project), Caller()).splitlines()[1:] == [
        f"- Run by the person: Bash `true | tee a` {there} (ticket {ran}). It exited with 0. "
        "Do not repeat it.",
        f"- Approved: Bash `true | tee b` {there} (ticket {left}). It has not run. "
        "Repeat exactly that call within 12 h.",
        f"- Rejected: Bash `true | tee c` {there} (ticket {refused}). "
        "A person rejected it: Use the token: from the vault",
    ]
    assert rig.keeper.start_session("three", str(coder.project), Caller()) == ""
    assert coder.run("true | tee b", session="two").approved
    assert "the token: from the vault" in coder.run("true | tee c", session="two").message
    assert "from the vault" not in str(rig.detail())


@pytest.mark.parametrize(("count", "last"), [(20, "- Rejected"), (22, "- and 2 earlier ones")])
def test_the_news_is_brief(rig, count, last):
    for number in range(count):
        rig.approver.reject(rig.admit(call("deploy", n=number)).ticket)
    news = rig.keeper.start_session("two", "/work", Caller()).splitlines()[1:]

    assert len(news) == min(count, 21) and news[-1].startswith(last)


def test_the_news_names_the_folder_that_a_grant_is_good_in(rig, coder):
    coder.run("true")
    rig.approver.approve(coder.run("npm publish", cwd=f"{coder.project}/web").ticket)
    news = rig.keeper.start_session("two", str(coder.project), Caller())

    assert f"`npm publish` in {coder.project}/web (" in news
    assert coder.run("npm publish", session="two", cwd=f"{coder.project}/web").approved


@pytest.mark.parametrize("why", ["its time is up", "the clock was set back", "a restart"])
def test_a_grant_that_can_no_longer_be_spent_is_no_news(rig, why):
    rig.approve()
    if why == "its time is up":
        rig.wait(HOUR)
    else:
        rig.uptime += -HOUR if why == "a restart" else HOUR

    assert rig.keeper.start_session("two", "/work", Caller()) == ""
    assert rig.admit().decision == "ask"


def test_an_approval_that_is_withdrawn_is_news_again(rig):
    ticket = rig.approve()
    assert "- Approved" in rig.keeper.start_session("two", "/work", Caller())
    rig.approver.reject(ticket)

    assert "- Rejected" in rig.keeper.start_session("three", "/work", Caller())


def test_a_diff_says_when_it_has_not_looked_at_the_end(rig):
    old = "same\n" * 2000
    edit = call("deploy", file_path="a", old_string=old, new_string=old + "new")
    proposal = rig.desk.fetch(rig.admit(edit).ticket).proposal

    assert "Only the first 2,000 lines" in brief(proposal, is_local=True).diff[1]


def test_a_session_outside_any_project_hears_nothing(rig):
    rig.approver.reject(rig.admit(replace(DEPLOY, cwd="/")).ticket)

    assert rig.keeper.start_session("two", "/", Caller()) == ""
