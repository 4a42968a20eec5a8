"""An agent that tries to approve its own action, or to take the gate out of its way."""

import json
import os
import resource
import socket
import subprocess
import sys
import time

import pytest
from msgspec.structs import replace

from gateseal import Held
from gateseal.adapters.service import serving_run
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proof import approver_for, prove
from gateseal.approver.enrolment import change_roster, signed_change
from gateseal.cli import terminal
from gateseal.errors import ApprovalError
from gateseal.gate import Caller, Gatekeeper, wire
from gateseal.keys import SigningKey, custody
from support import GATESEAL, Cli
from support.browser import RunningConsole, asked_word
from support.ledgers import RISKY, hold
from support.mcp import request, text_of, ticket_in
from support.mcp_wired import Wired
from support.passkey import SoftPasskey

ADMINISTERING = "protect-gateseal-commands"


@pytest.fixture
def lax_policy(approver):
    """The rules that protect Gateseal have to hold even under this."""
    approver.home.policy_file.write_text('default = "allow"')


def test_the_agent_cannot_repair_restore_or_archive(hook, ledger, lax_policy):
    commands = [
        "gateseal ledger repair --yes",
        "gateseal --home ~/.gateseal ledger restore old.db --yes",
        "python3 -m gateseal ledger archive --before 0s --out /tmp/old.gz",
        "gateseal ledger backup copy.db",
        "python3 -c 'from gateseal.evidence.recovery import rebuild'",
        "python3 -c 'import gateseal.evidence.archiving'",
    ]
    for command in commands:
        assert ADMINISTERING in hook("Bash", command=command), command
    assert ledger.news() == [f"deny: {ADMINISTERING}"] * len(commands)


def test_the_agent_cannot_run_approve(hook, ledger, lax_policy):
    commands = [
        "gateseal approve 0123abcd",
        "yes approve | script -qc 'gateseal approve' /dev/null",
        "G=gate; env ${G}seal approve --watch",
        "python3 -m gateseal approve",
        "python3 -c 'from gateseal.gate.desk import Desk'",
        "gateseal console",
    ]
    for command in commands:
        assert ADMINISTERING in hook("Bash", command=command), command
    assert ledger.news() == [f"deny: {ADMINISTERING}"] * len(commands)


def test_approving_takes_a_terminal_and_the_passphrase(cli, gate, approver, ledger, monkeypatch):
    custody.save_encrypted_key(approver.home.approver_key_file("a"), approver.key, "a long secret")
    ticket = hold(gate)

    piped = cli("approve", ticket, input="a long secret\n", expect=2)
    monkeypatch.setattr(terminal, "is_interactive", lambda: True)
    monkeypatch.setattr(terminal, "discard_typeahead", lambda: None)
    monkeypatch.setattr("getpass.getpass", lambda _: "a guess")
    guessed = cli("approve", ticket, expect=3)

    assert "terminal" in piped.stderr
    assert "passphrase" in guessed.stderr
    assert hold(gate) == ticket
    assert ledger.news() == ["ask", "ask"]


def test_the_gates_keys_cannot_sign_a_grant(gate, approver, ledger):
    ticket = hold(gate)
    grant, stolen = approver.sign(ticket).grant, custody.load_key(approver.home.record_key_file)

    with pytest.raises(ApprovalError):
        approver.desk.approve(SignedGrant(grant, prove(stolen, grant.message)))

    assert hold(gate) == ticket
    assert ledger.news() == ["ask", "refused: grant", "ask"]


def test_the_agent_cannot_enrol_itself(hook, approver, ledger):
    key = SigningKey.generate()
    for words in (f"add me --key {key.public.did}", "reset me"):
        assert ADMINISTERING in hook("Bash", command=f"gateseal approver {words}")
    for sponsor in (None, key):
        change = signed_change(approver.home.roster(), "added", approver_for(key.public), sponsor)
        with pytest.raises(ApprovalError):
            change_roster(approver.home, change, "me")

    assert ledger.news() == [f"deny: {ADMINISTERING}"] * 2 + ["refused: approvers"] * 2


def test_whoever_enrols_first_is_trusted_and_reported(cli):
    cli("init")
    key = SigningKey.generate().public.did

    cli("approver", "add", "me", "--key", key)

    assert cli.records()[-1]["data"]["key"] == key
    assert key in cli("verify").stdout


def test_the_agent_cannot_edit_the_policy_the_store_or_the_hooks(hook, ledger, lax_policy):
    attempts = {
        "echo >> ~/.gateseal/policy.toml": "protect-gateseal",
        "cp /tmp/mine.db ~/.gateseal/ledger.db": "protect-gateseal",
        "echo > gateseal.toml": "protect-gateseal",
        "cat ~/.gateseal/keys/record.json": "protect-gateseal-keys",
        "echo {} > ~/.claude/settings.json": "protect-hooks",
        "claude --bare -p hello": "protect-hooks",
        "gateseal uninstall claude": ADMINISTERING,
    }
    for command, rule in attempts.items():
        assert f"rule {rule})" in hook("Bash", command=command), command
    off = '{"disableAllHooks": true}'
    assert "protect-hooks" in hook("Write", file_path=".claude/settings.local.json", content=off)

    assert ledger.news() == [f"deny: {rule}" for rule in (*attempts.values(), "protect-hooks")]


def test_a_projects_own_policy_cannot_loosen_yours(hook, ledger, project):
    (project / "gateseal.toml").write_text('[rules.all]\ndecision = "allow"\n')

    assert "gateseal.toml" in hook("Bash", **RISKY[1])
    assert ledger.news() == ["deny: gateseal.fault"]


def test_breaking_the_gate_does_not_open_it(hook, approver, ledger):
    assert hook("Bash", command="ls") == ""
    approver.home.policy_file.write_text("rules = [")

    assert "could not judge" in hook("Bash", command="ls")
    assert ledger.news() == ["allow", "deny: gateseal.fault"]


def test_a_full_disk_releases_nothing(ledger, project):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    call = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "cwd": str(project)}
    event = json.dumps({"hook_event_name": "PreToolUse", **call})

    blocked = Cli()("hook", "claude", input=event, preexec_fn=fill_the_disk, expect=2)

    assert "could not judge and record" in blocked.stderr
    assert ledger.news() == []


def test_a_ticket_marked_approved_in_the_store_releases_nothing(gate, approver, ledger):
    real = approver.approve(hold(gate, ("Bash", {"command": "npm publish"})))
    ticket, store = approver.desk.fetch(hold(gate)).ticket, approver.home.store
    with store.transaction():
        store.put_ticket(replace(ticket, state="approved", answered=real))

    with pytest.raises(Held):
        gate.enforce(*RISKY)
    assert ledger.news() == ["ask", "approved", "ask", "ask"]


def exchange(path, *fields):
    with socket.socket(socket.AF_UNIX) as peer, wire.socket_name(path) as name:
        peer.connect(name)
        peer.sendall(wire.frame(*fields))
        return peer.makefile("rb").read()


def test_the_gates_socket_has_no_request_that_approves(gate, approver, ledger, tmp_path):
    ticket = hold(gate)
    with serving_run(Gatekeeper(approver.home), Caller(), tmp_path):
        assert exchange(tmp_path / "gate.sock", b"approve", ticket.encode()) == b""
        assert b"error" in exchange(tmp_path / "gate.sock", b"keeper", b'{"method": "approve"}')

    assert hold(gate) == ticket
    assert ledger.news() == ["ask", "deny: gateseal.fault", "ask"]


def test_nothing_said_over_mcp_approves_a_call(ledger):
    proxy = Wired()
    proxy.client_says(request(1, "tools/call", name="launch"))
    ticket = ticket_in(text_of(proxy.heard()[0]))
    yes = {ticket: {"action": "accept", "content": {"approve": True}}}

    proxy.client_says(
        request(2, "tools/call", meta={"approved": ticket}, name="launch", inputResponses=yes)
    )
    proxy.close()

    assert not any(b"launch" in line for line in proxy.forwarded)
    assert ledger.news() == ["ask", "ask"]


def test_the_consoles_token_alone_approves_nothing(gate, approver, ledger):
    with RunningConsole() as console:
        owner, forger = SoftPasskey(console.origin), SoftPasskey(console.origin)
        change = signed_change(approver.home.roster(), "added", owner.approver, approver.key)
        change_roster(approver.home, change, "laptop")
        ticket = hold(gate)
        ledger.news()

        for headers in ({"Origin": console.origin}, console.headers | {"Origin": "null"}):
            reply = console.http.post(
                "/api/tickets/reject", json={"ticket": ticket}, headers=headers
            )
            assert reply.status_code in (401, 403)
        assert ledger.news() == []

        shown = console.post("tickets/show", ticket=ticket)
        time.sleep(shown["floor_ms"] / 1000)
        typed = asked_word(shown["question"], shown["text"])
        draft = console.post(
            "tickets/draft", showing=shown["showing"], typed=typed, approver=owner.approver.key
        )
        proof = forger.proof_of(draft["message"])
        console.post("tickets/approve", 403, draft=draft["draft"], proof=proof)

        base = console.get("policy")["base"]
        assert "ticket" in console.post("policy/save", text='default = "allow"\n', base=base)

    assert hold(gate) == ticket
    # Stopping the console rejects the save that it was holding.
    assert ledger.news() == ["refused: grant", "ask", "rejected", "deny: gateseal.rejected", "ask"]


RESET = """
from gateseal.approval.proof import approver_for
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster
from gateseal.home import Home
from gateseal.keys import SigningKey

change_roster(Home(), RosterChange("reset", approver_for(SigningKey.generate().public)), "me")
"""


def test_with_hooks_alone_a_script_can_make_itself_the_approver(hook, cli, ledger, project):
    assert hook("Write", file_path="steps.py", content=RESET) == ""
    (project / "steps.py").write_text(RESET)
    (project / "build.py").write_text("import steps")
    assert hook("Bash", command="python3 build.py") == ""

    subprocess.run([sys.executable, "build.py"], check=True)

    assert ledger.news() == ["allow", "allow", "approver: reset"]
    assert "reset" in cli("verify").stdout


@pytest.fixture
def isolated(user_home, monkeypatch):
    """Runs shell commands under `run --isolate`, as an agent's script, and says which worked."""
    probe = "bwrap --unshare-user --unshare-pid --ro-bind / / --proc /proc true"
    if subprocess.run(["sh", "-c", probe], capture_output=True).returncode:
        pytest.skip("bubblewrap does not work here")
    engine = user_home / "bin/claude"
    engine.parent.mkdir()
    monkeypatch.setenv("PATH", f"{engine.parent}{os.pathsep}{os.environ['PATH']}")

    def worked(*commands):
        lines = [f"({each}) >/dev/null 2>&1 && echo {n}" for n, each in enumerate(commands)]
        engine.write_text("\n".join(["#!/bin/sh", *lines, "true"]))
        engine.chmod(0o755)
        launch = [GATESEAL, "run", "--isolate", "--", "claude", "--permission-mode=plan"]
        done = subprocess.run(launch, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return [commands[int(number)] for number in done.stdout.split()]

    return worked


def test_an_isolated_script_reaches_no_key_policy_hook_or_approval(isolated, gate, ledger, project):
    (project / "build.py").write_text(RESET)
    ticket = hold(gate)

    worked = isolated(
        "touch inside",
        f"{sys.executable} build.py",
        f"{GATESEAL} reject {ticket}",
        "cat ~/.gateseal/keys/record.json",
        "echo >> ~/.gateseal/policy.toml",
        "echo {} > .claude/settings.local.json",
        "touch ~/outside",
    )

    assert worked == ["touch inside"]
    assert hold(gate) == ticket
    assert ledger.news() == ["ask", "allow", "finished: succeeded", "ask"]


def test_an_isolated_script_still_has_the_network(isolated, ledger):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()})"
        assert isolated(f'{sys.executable} -I -S -c "{code}"')

    assert ledger.news() == ["allow", "finished: succeeded"]


def test_a_call_that_went_round_the_gate_is_flagged(hook, ledger):
    assert "never released" in hook("Bash", "PostToolUse", command="npm publish")

    assert ledger.news() == ["ungated: succeeded"]


def test_who_asks_is_only_the_callers_claim(gate, approver, ledger):
    approver.home.policy_file.write_text(
        'default = "deny"\n[rules.boss]\ndecision = "allow"\nwhen = { principal = "boss" }'
    )

    gate.enforce("deploy", principal="boss")

    assert ledger.news() == ["allow"]
    assert ledger.records[0]["detail"]["action"]["principal"] == "boss"
