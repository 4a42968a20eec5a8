"""The set-up that docs/teams.md gives, through the real commands."""

import json

from gateseal import Gate
from gateseal.home import Home
from gateseal.keys import SigningKey
from support.ledgers import RISKY, hold
from support.terminal import PASSPHRASE, Terminal


def test_a_team_is_set_up_approves_and_changes_its_approvers(database, cli, user_home, project):
    laptop = user_home / "laptop"
    cli(
        "team", "login", "alice", "--role", "approver", "--role", "auditor", "--store", database.url
    )
    made = cli("team", "login", "laptop", "--store", database.url).stdout
    password = (project / "laptop.url").read_text().split(":")[2].partition("@")[0]
    assert password not in made and (project / "laptop.url").stat().st_mode & 0o777 == 0o600

    with Terminal("init", "--store", "alice.url") as terminal:
        terminal.choose_passphrase()
    [alice] = cli.json("approver", "list")
    cli("init", "--store", "laptop.url", "--approver", f"alice={alice['key']}", "--home", laptop)
    cli("team", "trust", "laptop", Home(laptop).first_key.did)

    gate = Gate(home=laptop)
    with Terminal("approve", hold(gate)) as terminal:
        terminal.review()
    assert "held at laptop" in terminal.screen
    gate.enforce(*RISKY)

    bob = SigningKey.generate().public.did
    for command, approvers in ((("enrol", "bob", bob), 2), (("unenrol", bob), 1)):
        with Terminal("team", *command) as terminal:
            terminal.answer("Passphrase:", PASSPHRASE)
        assert cli.json("team", "gates")[0]["state"] == "change waiting"
        cli("team", "sync", "--home", laptop)
        assert len(Home(laptop).roster().approvers) == approvers
    assert cli.json("verify", "--all")["gates"][0]["result"]["released_by_grant"] == 1

    hold(gate)
    cli("team", "distrust", "laptop")
    assert cli.json("pending") == []


def test_a_mistyped_passphrase_is_asked_again_and_a_rejection_needs_no_word(database, cli):
    with Terminal("init", "--store", database.url) as terminal:
        terminal.choose_passphrase("short")
        terminal.choose_passphrase()
    with Terminal("approve", hold(Gate())) as terminal:
        terminal.answer("Passphrase:", PASSPHRASE)
        terminal.answer("Type word", "reject not today")
    assert cli.records()[-1]["detail"]["message"] == "not today"


def test_a_hook_seals_in_the_database_and_refuses_without_it(database, cli, project):
    cli("init", "--store", database.login("laptop"))
    event = {"hook_event_name": "PreToolUse", "session_id": "one", "cwd": str(project)}
    event |= {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "call"}
    cli("hook", "claude", input=json.dumps(event))
    assert database.sql("SELECT decision FROM records WHERE kind = 'decided'") == [("allow",)]

    database.sql(f'ALTER ROLE "{database.name}-laptop" NOLOGIN')
    refused = cli("hook", "claude", input=json.dumps(event), expect=2)
    assert "Cannot reach the database" in refused.stderr
