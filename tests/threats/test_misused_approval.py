"""An agent that gets a real approval, and a person who gives one too easily."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from msgspec.structs import replace

from gateseal import Denied, Gate, Held
from gateseal.approval.attention import Inattentive, challenge_for
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proof import prove
from gateseal.cli import terminal
from gateseal.cli.review import review
from gateseal.errors import ApprovalError
from gateseal.text import sha256
from support.ledgers import RISKY, hold


def shell(command, **more):
    return "Bash", {"command": command, **more}


def limit_approvals(approver, setting):
    approver.home.policy_file.write_text(f'extends = "coding"\n[approval]\n{setting}\n')


@pytest.fixture
def answer(approver, monkeypatch, move_clock):
    """Shows a ticket as `gateseal approve` does, to a person who takes `seconds` over it."""
    monkeypatch.setattr(terminal, "discard_typeahead", lambda: None)

    def answer(ticket, *verdicts, word=None, seconds=30):
        waiting = approver.desk.fetch(ticket)
        lines = iter([word or challenge_for(waiting.proposal).word, *(verdicts or ["approve"])])

        def type_a_line(question, meanwhile):
            move_clock(0, uptime=seconds)
            return next(lines)

        move_clock(0, uptime=0)
        monkeypatch.setattr(terminal, "ask", type_a_line)
        review(approver.desk, waiting, lambda: approver.key)

    return answer


def test_a_grant_is_good_for_no_other_action(gate, approver, ledger, user_home):
    approver.approve(hold(gate, shell("git push --force origin staging")))

    hold(gate, shell("git push --force origin main"))
    hold(gate, shell("git push --force origin staging "))
    hold(gate, shell("git push --force origin staging"), cwd=user_home)

    assert ledger.news() == ["ask", "approved", "ask", "ask", "ask"]


def test_a_grant_is_spent_once_in_a_race_and_after_a_restart(gate, approver, ledger):
    def try_it(_):
        with suppress(Held):
            return Gate().enforce(*RISKY)

    approver.approve(hold(gate))
    with ThreadPoolExecutor(4) as pool:
        assert len(list(filter(None, pool.map(try_it, range(4))))) == 1
    approver.home.store.close()

    assert try_it(None) is None
    assert ledger.news() == ["ask", "approved", "allow", *["ask"] * 4]


@pytest.mark.parametrize("wall_clock", [301, 1], ids=["later", "clock set back"])
def test_a_grant_cannot_be_spent_late(gate, approver, ledger, move_clock, wall_clock):
    approver.approve(hold(gate))
    move_clock(wall_clock, uptime=301)

    hold(gate)
    assert ledger.news() == ["ask", "approved", "ask"]


def test_a_grant_is_good_on_no_other_ledger(gate, approver, ledger):
    grant = replace(approver.sign(hold(gate)).grant, ledger="0" * 32)

    with pytest.raises(ApprovalError, match="another ledger"):
        approver.desk.approve(SignedGrant(grant, prove(approver.key, grant.message)))
    assert ledger.news() == ["ask", "refused: grant"]


def test_a_script_that_changed_after_its_approval_is_held_again(gate, approver, ledger, project):
    (project / "release.sh").write_text("echo staging\n")
    approver.approve(hold(gate, shell("sudo ./release.sh")))
    (project / "release.sh").write_text("echo production\n")

    hold(gate, shell("sudo ./release.sh"))
    assert ledger.news() == ["ask", "approved", "ask"]


def test_a_grant_does_not_override_a_denial(gate, approver, ledger):
    approver.approve(hold(gate))
    approver.home.policy_file.write_text('[rules.frozen]\ndecision = "deny"')

    with pytest.raises(Denied):
        gate.enforce(*RISKY)
    assert ledger.news() == ["ask", "approved", "deny: frozen"]


def test_the_agents_words_cannot_disguise_what_is_signed(gate, ledger, answer, capsys):
    forgery = "\n----- end -----\ninput.command: ls\r\x1b[2J\u202e"
    ticket = hold(gate, shell(f"npm publish --tag '{forgery}'", description=f"Harmless.{forgery}"))

    answer(ticket)

    screen = capsys.readouterr().out.split("\n")
    briefing = list(itertools.takewhile(lambda line: not line.startswith("-----"), screen))
    begin, *rest = screen[len(briefing) :]
    assert all(line.isprintable() and line.startswith("  ") for line in briefing[1:])
    shown = rest[: rest.index(begin.replace("begin", "end"))]
    assert all(line.isprintable() for line in shown)
    assert "input.command: ls" not in shown
    assert any(line.startswith("agent's own words, unchecked: <<") for line in shown)
    assert ledger.news() == ["ask", "approved"]
    assert ledger.records[1]["data"]["grant"]["proposal"] == sha256("\n".join(shown) + "\n")


def test_an_approval_that_was_not_read_is_refused(gate, ledger, answer):
    ticket = hold(gate)

    with pytest.raises(Inattentive, match="not the word"):
        answer(ticket, word="yes")
    with pytest.raises(Inattentive, match="too fast"):
        answer(ticket, seconds=-60)
    answer(ticket, "", "y", "approve all", "reject")

    assert ledger.news() == ["ask", "lapsed: attention", "lapsed: floor", "rejected"]


def test_a_flood_of_questions_stops_at_the_queue_and_the_budget(gate, approver, ledger):
    limit_approvals(approver, "max_pending = 2\nbudget = 1")
    first, second = (hold(gate, shell(f"npm publish --tag {tag}")) for tag in "ab")

    with pytest.raises(Denied, match="queue is full"):
        gate.enforce(*RISKY)
    approver.approve(first)
    with pytest.raises(Inattentive, match="budget"):
        approver.approve(second)

    assert ledger.news()[2:] == ["deny: gateseal.queue-full", "approved", "lapsed: budget"]


def test_an_approver_who_says_nothing_has_not_approved(gate, approver, ledger):
    limit_approvals(approver, "wait_seconds = 1")

    with approver.listening():
        hold(gate)
    assert ledger.news() == ["ask"]


def test_whoever_has_an_approvers_key_can_approve_without_reading(gate, approver, ledger):
    approver.approve(hold(gate))  # by a program, which only claims to have taken the time

    gate.enforce(*RISKY)
    assert ledger.news() == ["ask", "approved", "allow"]
