"""The approver's commands, on a real terminal."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from gateseal import Denied, Gate, Held
from gateseal.approval.proof import approver_for
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster
from gateseal.home import Home
from gateseal.keys import SigningKey, custody
from support.ledgers import verified
from support.rig import repository
from support.terminal import PASSPHRASE, Terminal

pytestmark = pytest.mark.slow

PUSH = ("Bash", {"command": "git push --force origin main"})


@pytest.fixture
def gate(gate_home, cheap_passphrases):
    home, key = Home(gate_home).ensure(), SigningKey.generate()
    custody.save_encrypted_key(home.approver_key_file("ada"), key, PASSPHRASE)
    change_roster(home, RosterChange("added", approver_for(key.public)), "ada")
    yield Gate()
    assert verified(home).ok


def ticket_for(gate, call=PUSH):
    with pytest.raises(Held) as held:
        gate.enforce(*call)
    return held.value.ticket


def test_init_without_a_terminal_asks_nothing_and_warns(cli):
    assert "nobody can approve" in cli("init").stderr
    assert "Found" in cli("init").stdout
    assert [record["kind"] for record in cli.records()] == ["opened"]


def test_init_on_a_terminal_enrols_the_first_approver(cli, gate_home):
    with Terminal("init") as terminal:
        terminal.choose_passphrase()

    [approver] = cli.json("approver", "list")
    assert cli.json("verify")["approvers_on_trust"][0]["key"] == approver["key"]
    [key_file] = (gate_home / "keys" / "approvers").iterdir()
    assert '"seed"' not in key_file.read_text()


def test_approving_releases_the_call_and_prints_an_exception_that_works(gate, gate_home, cli):
    ticket = ticket_for(gate)
    assert [each["ticket"] for each in cli.json("pending")] == [ticket]

    with Terminal("approve", ticket) as terminal:
        shown = terminal.review()

    gate.enforce(*PUSH)
    assert cli.json("pending") == []
    grant = next(each for each in cli.records() if each["kind"] == "approved")["data"]["grant"]
    assert grant["proposal"] == sha256(shown.encode()).hexdigest()
    assert PASSPHRASE not in terminal.screen
    with (gate_home / "policy.toml").open("a") as policy:
        policy.write(terminal.screen.split("to your policy:")[1])
    assert gate.check(*PUSH).decision == "allow"


def test_a_wrong_passphrase_a_wrong_word_and_haste_each_approve_nothing(gate, cli):
    # Long enough for the full ten-second floor, so that a slow machine is still too fast.
    call = ("Bash", {"command": "git push --force origin " + "b" * 4000})
    ticket = ticket_for(gate, call)
    with Terminal("approve", ticket, expect=3) as terminal:
        terminal.answer("Passphrase:", "not the passphrase")
    assert "Wrong passphrase" in terminal.screen
    with Terminal("approve", ticket, expect=3) as terminal:
        terminal.answer("Passphrase:", PASSPHRASE)
        terminal.answer("Type word", "nonsense")
    with Terminal("approve", ticket, expect=3) as terminal:
        terminal.review(read=False)
    assert "too fast" in terminal.screen

    assert ticket_for(gate, call) == ticket
    lapses = [each["data"]["check"] for each in cli.records() if each["kind"] == "lapsed"]
    assert lapses == ["attention", "floor"]


def test_a_watch_takes_one_passphrase_and_calls_wait_for_it(gate):
    with Terminal("approve", "--watch", expect=130) as terminal, ThreadPoolExecutor() as pool:
        terminal.answer("Passphrase:", PASSPHRASE)
        terminal.wait_for("Watching")
        first = pool.submit(gate.enforce, *PUSH)
        terminal.review(passphrase=None)
        assert first.result().decision == "allow"
        second = pool.submit(gate.enforce, *PUSH)
        terminal.review(passphrase=None, verdict="reject open a pull request", read=False)
        with pytest.raises(Denied, match="open a pull request"):
            second.result()
        terminal.wait_for("Watching")
        terminal.interrupt()


def test_a_long_proposal_is_paged_to_its_end(gate):
    content = "".join(f"line {number}\n" for number in range(300))
    ticket = ticket_for(gate, ("Write", {"file_path": ".env", "content": content}))

    with Terminal("approve", ticket, expect=130) as terminal:
        terminal.answer("more lines", "")
        terminal.wait_for("more lines")
        assert "line 299" not in terminal.screen
        terminal.send("a")
        terminal.wait_for("Passphrase:")
        time.sleep(0.2)
        terminal.interrupt()
    signed = terminal.screen.split("----- begin")[1]
    assert re.findall(r"line (\d+)", signed) == [str(number) for number in range(300)]


def test_nothing_is_approved_or_enrolled_through_a_pipe(gate, cli):
    ticket, answers = ticket_for(gate), f"{PASSPHRASE}\n" * 3
    for command in (("approve", ticket), ("approver", "add", "x"), ("approver", "reset", "x")):
        assert "terminal" in cli(*command, input=answers, expect=2).stderr
    assert ticket_for(gate) == ticket


def test_later_approvers_come_and_go_by_an_existing_ones_signature(gate, cli):
    with Terminal("approver", "add", "bo") as terminal:
        terminal.answer("Passphrase:", PASSPHRASE)
        terminal.choose_passphrase("another passphrase")
    with Terminal("approver", "remove", "ada") as terminal:
        terminal.answer("Passphrase:", "another passphrase")

    assert [each["name"] for each in cli.json("approver", "list")] == ["bo"]
    assert len(cli.json("verify")["approvers_on_trust"]) == 1


def test_a_reset_recovers_a_lost_passphrase_and_is_always_reported(gate, cli):
    with Terminal("approver", "reset", "ada") as terminal:
        terminal.answer("Type reset", "reset")
        terminal.choose_passphrase("a new passphrase")
    with Terminal("approve", ticket_for(gate)) as terminal:
        terminal.review(passphrase="a new passphrase")

    gate.enforce(*PUSH)
    assert "reset" in cli("verify").stdout


@pytest.mark.parametrize(("first", "second"), [("short", "short"), (PASSPHRASE, "a typing slip")])
def test_a_weak_or_mistyped_passphrase_enrols_nobody(cli, first, second):
    cli("init")
    with Terminal("approver", "add", "ada", expect=2) as terminal:
        terminal.answer("passphrase", first)
        terminal.answer("passphrase", second)
    assert cli.json("approver", "list") == []


def sibling_edit(user_home, name="a.py", old="one\n", new="two\n"):
    path = repository(user_home / "lib") / name
    return "Edit", {"file_path": str(path), "old_string": old, "new_string": new}


@pytest.mark.parametrize(
    ("options", "verdict", "scope"),
    [(["--for", "project"], "approve", "project"), ([], "approve session", "session")],
)
def test_a_waiver_is_signed_as_it_was_shown_and_can_be_revoked(
    gate, cli, user_home, options, verdict, scope
):
    first, second = sibling_edit(user_home), sibling_edit(user_home, "b.py")
    with Terminal("approve", ticket_for(gate, first), *options) as terminal:
        terminal.review(verdict=verdict)
    [waiver] = cli.json("waiver", "list")

    assert waiver["scope"] == scope and waiver["words"] in terminal.screen.split("Type approve")[0]
    assert f"writing anything in {user_home}/lib" in waiver["words"]
    gate.enforce(*first)
    assert gate.enforce(*second).ruling.reasons[0].waiver == waiver["id"]
    assert "under a signed waiver: 1 action" in cli("verify").stdout
    cli("waiver", "revoke", waiver["id"])
    ticket_for(gate, first)
    assert cli.json("waiver", "list") == []
    assert f"waiver {waiver['id']}" in cli("log").stdout


def test_the_prompt_opens_with_what_matters_and_a_diff(gate, user_home, project):
    tool, edit = sibling_edit(user_home, old="same\none\n", new="same\ntwo\x1b[2J\n")
    with Terminal("approve", ticket_for(gate, (tool, edit)), expect=130) as terminal:
        terminal.wait_for("Passphrase:")
        time.sleep(0.2)
        terminal.interrupt()
    opening = [
        " ".join(line.split()) for line in terminal.screen.split("----- begin")[0].splitlines()
    ]

    assert [line.split()[0] for line in opening[1:6]] == [
        "Project",
        "Target",
        "Effect",
        "Held",
        "Asked",
    ]
    assert opening[1:3] == [f"Project {project}", f"Target Edit {edit['file_path']}"]
    assert opening[6].startswith("--- ") and opening[8:] == ["same", "-one", r"+two\u001b[2J"]


def test_a_held_command_is_run_there_and_then(gate, cli, user_home):
    command = ("Bash", {"command": "echo once >> ~/out"})
    ticket = ticket_for(gate, command)
    assert [(each["project"], each["caller"]) for each in cli.json("pending")] == [
        (str(user_home / "project"), "moved on")
    ]
    with Terminal("approve", ticket, "--run") as terminal:
        assert "outside any sandbox" in terminal.review()

    assert (user_home / "out").read_text() == "once\n"
    assert cli.records()[-1]["data"]["outcome"] == "succeeded" and ticket_for(gate, command)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--until", "25h"], "24 h at most"),
        (["--until", "soon"], "Give a span"),
        (["--for", "project", "--until", "31d"], "30 days at most"),
        (["--run", "--until", "1h"], "at once"),
    ],
)
def test_a_wish_that_cannot_be_met_is_refused_before_anything_is_typed(gate, options, cause):
    with Terminal("approve", ticket_for(gate), *options, expect=2) as terminal:
        pass

    assert cause in terminal.screen and "Passphrase" not in terminal.screen


def test_a_dead_prompt_goes_and_an_idle_one_gives_way(gate, cli):
    dead, idle = (ticket_for(gate, ("Bash", {"command": f"sudo {name}"})) for name in ("ls", "id"))
    with Terminal("approve", "--watch", expect=130) as terminal, ThreadPoolExecutor() as pool:
        terminal.answer("Passphrase:", PASSPHRASE)
        terminal.wait_for("Type word")
        cli("reject", dead)
        terminal.wait_for(f"Ticket {dead} has left the queue")
        terminal.wait_for("Type word")
        live = pool.submit(gate.enforce, *PUSH)
        terminal.wait_for(f"Ticket {idle} comes back")
        assert "git push" in terminal.review(passphrase=None)
        assert live.result().decision == "allow"
        terminal.wait_for(f"Ticket {idle}, held")
        terminal.wait_for("Type word")
        terminal.interrupt()


def test_a_budget_warns_and_running_out_of_it_does_not_end_the_watch(gate, gate_home):
    (gate_home / "policy.toml").write_text('extends = "coding"\n[approval]\nbudget = 1')
    _, second = (ticket_for(gate, ("Bash", {"command": f"sudo {name}"})) for name in ("ls", "id"))
    with Terminal("approve", "--watch", expect=130) as terminal:
        terminal.review()
        terminal.wait_for("0 approvals left this hour. The limit is approval.budget")
        terminal.wait_for("You have used your budget")
        terminal.wait_for("Watching")
        assert terminal.screen.count("Type word") == 1
        (gate_home / "policy.toml").write_text('extends = "coding"')
        terminal.wait_for(f"Ticket {second}, held")
        terminal.wait_for("Type word")
        terminal.interrupt()


def test_a_span_typed_at_the_prompt_is_the_grants_and_a_wrong_one_is_asked_again(gate):
    with Terminal("approve", ticket_for(gate)) as terminal:
        terminal.review(verdict="approve 2d")
        terminal.wait_for("24 h at most")
        terminal.answer("Type approve or reject:", "approve 12 hours")
        terminal.wait_for("Give a span")
        terminal.answer("Type approve or reject:", "approve for 12h")
    assert "good for one run, within 12 h" in terminal.screen
