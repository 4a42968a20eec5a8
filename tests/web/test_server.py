"""The console's server, spoken to as its pages speak to it, and as they never would."""

import json
import socket
import time

import pytest

from gateseal import Held
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster
from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.web.guard import parse_origin
from support.browser import RunningConsole, asked_word
from support.passkey import SoftPasskey
from support.undo import Agent

STRICTER = 'extends = "coding"\n[rules.no-ls]\ndecision = "deny"\nwhen = { program = "ls" }\n'


@pytest.fixture
def passkey(console):
    made = SoftPasskey(console.origin)
    change_roster(Home(), RosterChange("added", made.approver), "laptop")
    return made


def draft(console, passkey, ticket, *, read=True, typed=None, expect=200):
    shown = console.post("tickets/show", ticket=ticket)
    time.sleep(shown["floor_ms"] / 1000 if read else 0)
    typed = typed or asked_word(shown["question"], shown["text"])
    asked = {"showing": shown["showing"], "typed": typed, "approver": passkey.approver.key}
    return console.post("tickets/draft", expect, **asked)


def approve(console, passkey, ticket, expect=200):
    drafted = draft(console, passkey, ticket)
    proof = passkey.proof_of(drafted["message"])
    return console.post("tickets/approve", expect, draft=drafted["draft"], proof=proof)


def of_kind(cli, kind):
    return [record["data"] for record in cli.records() if record["kind"] == kind]


def test_a_request_needs_the_token_and_the_consoles_own_host_and_origin(console, hold, cli):
    ticket = hold()

    def status(method, path, **changed):
        headers = {name: value for name, value in (console.headers | changed).items() if value}
        body = {"ticket": ticket} if method == "POST" else None
        return console.http.request(method, path, headers=headers, json=body).status_code

    for method, path in [("GET", "/api/records/0"), ("POST", "/api/tickets/reject")]:
        assert status(method, path, Authorization=None) == 401
        assert status(method, path, Authorization="Bearer wrong") == 401
        for origin in ("https://evil.example", "http://localhost:1", "null"):
            assert status(method, path, Origin=origin) == 403
        rebound = f"evil.example:{console.port}"
        assert status(method, path, Host=rebound, Origin=f"http://{rebound}") == 403
    assert status("POST", "/api/tickets/reject", Origin=None) == 403
    assert status("GET", "/", Host=f"127.0.0.1:{console.port}", Origin=None) == 403
    assert status("GET", "/static/%2e%2e/guard.py") == 404
    assert of_kind(cli, "rejected") == []
    assert status("POST", "/api/tickets/reject") == 200

    front = console.http.get("/")
    assert console.token not in front.text
    assert "frame-ancestors 'none'" in front.headers["content-security-policy"]
    assert "unsafe" not in front.headers["content-security-policy"]


def test_a_malformed_request_is_refused_with_a_reason(console):
    for body in (b"", b"[]", b'{"ticket": 1}', b'{"ticket": "a", "ticket": "b"}', b"\xff"):
        response = console.http.post("/api/tickets/show", content=body, headers=console.headers)
        assert response.status_code == 400
        assert response.json()["error"]
    assert "at most 16 MB" in console.post("policy/check", 400, text="#" * 17_000_000)["error"]
    begun = console.post("approvers/begin", name="laptop", origin=console.origin)
    junk = dict.fromkeys(("credential", "client_data", "attestation"), "00")
    refusal = console.post("approvers/register", 403, ceremony=begun["ceremony"], **junk)
    assert refusal["error"].endswith("what the browser sent cannot be read.")
    console.post("approvers/begin", 400, name="laptop", origin="https://evil.example")
    trial = {"text": STRICTER, "action": "ls", "cwd": "~a\0b"}
    assert "NUL" in console.post("policy/try", 400, **trial)["error"]
    for start in ("-1", "\u0663", "9" * 5000):
        response = console.http.get(f"/api/records/{start}", headers=console.headers)
        assert response.status_code == 400 and "`seq`" in response.json()["error"]


def test_the_server_makes_the_attention_check_and_keeps_the_time(console, passkey, hold, cli):
    ticket = hold()

    assert "too fast" in draft(console, passkey, ticket, read=False, expect=403)["error"]
    assert "not the word" in draft(console, passkey, ticket, typed="yes", expect=403)["error"]
    assert [lapse["check"] for lapse in of_kind(cli, "lapsed")] == ["floor", "attention"]
    assert [each["ticket"] for each in cli.json("pending")] == [ticket]


def test_the_budget_holds_in_the_console(console, passkey, hold, gate_home, cli):
    (gate_home / "policy.toml").write_text('extends = "coding"\n[approval]\nbudget = 1\n')

    approve(console, passkey, hold())
    assert "budget" in approve(console, passkey, hold("npm publish"), 403)["error"]
    assert len(of_kind(cli, "approved")) == 1


def test_the_token_alone_neither_approves_nor_changes_the_approvers(console, passkey, hold, cli):
    stranger = SoftPasskey(console.origin)
    drafted = draft(console, passkey, hold())
    proof = stranger.proof_of(drafted["message"])
    console.post("tickets/approve", 403, draft=drafted["draft"], proof=proof)

    change = {"change": "removed", "subject": passkey.approver.key}
    proof = stranger.proof_of(console.post("approvers/describe", **change)["message"])
    for signer in (stranger, passkey):
        console.post("approvers/change", 403, signer=signer.approver.key, proof=proof, **change)
    assert of_kind(cli, "approved") == []
    assert len(of_kind(cli, "approver")) == 1


def test_a_policy_is_saved_only_as_it_was_signed_for(console, passkey, gate, gate_home, cli):
    opened = console.get("policy")
    ticket = console.post("policy/save", text=STRICTER, base=opened["base"])["ticket"]
    assert "+[rules.no-ls]" in console.post("tickets/show", ticket=ticket)["text"]
    assert "ticket" in console.post("policy/save", text='default = "allow"\n', base=opened["base"])
    assert (gate_home / "policy.toml").read_text() == opened["text"]

    approve(console, passkey, ticket)
    seq = console.post("errands/outcome", ticket=ticket)["seq"]
    assert (gate_home / "policy.toml").read_text() == STRICTER
    assert gate.check("Bash", {"command": "ls"}).decision == "deny"
    released, sealed, finished = cli.records()[seq:]
    assert "approved" in released["data"]
    assert finished["data"] == {"decided": seq, "outcome": "succeeded"}
    assert "no-ls" in sealed["detail"]["text"]
    assert cli.json("verify")["released_by_grant"] == 1


def test_a_save_that_expires_or_loses_its_console_leaves_no_ticket(
    console, passkey, gate_home, cli
):
    def save():
        return console.post("policy/save", text=STRICTER, base=console.get("policy")["base"])

    file = gate_home / "policy.toml"
    file.write_text('extends = "coding"\n[approval]\nticket_seconds = 1\n')
    ticket = save()["ticket"]
    time.sleep(1.1)
    assert "has expired" in console.post("errands/outcome", ticket=ticket)["error"]
    assert console.get("state")["tickets"] == []

    file.write_text(before := 'extends = "coding"\n')
    save()
    console.stop()
    assert cli.json("pending") == []
    assert file.read_text() == before


def test_a_signed_save_does_not_overwrite_an_edit_made_meanwhile(console, passkey, gate_home):
    ticket = console.post("policy/save", text=STRICTER, base=console.get("policy")["base"])[
        "ticket"
    ]
    (gate_home / "policy.toml").write_text(meanwhile := 'extends = "read-only"\n')
    approve(console, passkey, ticket)

    assert "has changed" in console.post("errands/outcome", ticket=ticket)["error"]
    assert (gate_home / "policy.toml").read_text() == meanwhile


def test_the_token_alone_undoes_nothing(console, passkey, project):
    seq = Agent(project).run("echo kept > notes.txt")
    for nonsense in ({}, {"seq": seq, "session": "night"}, {"seq": 999}, {"session": "none"}):
        console.post("changes/undo", 400, **nonsense)

    [ticket] = {console.post("changes/undo", seq=seq)["ticket"] for _ in range(2)}
    console.post("tickets/reject", ticket=ticket)
    assert "Nothing was changed" in console.post("errands/outcome", ticket=ticket)["error"]
    (project / "notes.txt").write_text("by hand\n")
    assert "1 later edit" in console.post("changes/undo", 400, seq=seq)["error"]
    assert (project / "notes.txt").read_text() == "by hand\n"


def test_a_save_loses_nothing(console, gate_home):
    file, base = gate_home / "policy.toml", console.get("policy")["base"]
    file.write_text(meanwhile := 'extends = "read-only"\n')

    assert "has changed" in console.post("policy/save", 400, text=STRICTER, base=base)["error"]
    base = console.get("policy")["base"]
    failing_example = STRICTER + 'examples = { allow = ["ls"] }\n'
    for broken in ("", "extends = ", 'extends = "policy.toml"', failing_example):
        assert "has errors" in console.post("policy/save", 400, text=broken, base=base)["error"]
    assert file.read_text() == meanwhile


def test_the_studio_mends_the_one_file_that_it_was_started_with(gate, project, gate_home, cli):
    file, untouched = project / "team.toml", (gate_home / "policy.toml").read_text()
    file.write_bytes("extends = \r\n".encode("utf-16"))
    with RunningConsole("--policy", file) as console:
        base = console.get("policy")["base"]
        console.post("policy/save", 400, text=STRICTER, base=base, file=str(project / "other"))
        console.post("policy/save", text=STRICTER, base=base)
        trial = {"text": STRICTER, "action": f"echo x > {file}", "cwd": "."}
        assert console.post("policy/try", **trial)["decision"] != "allow"

    assert file.read_text() == STRICTER
    assert (gate_home / "policy.toml").read_text() == untouched
    assert [each["decision"] for each in of_kind(cli, "decided")] == ["allow"]


def test_the_studio_quotes_no_other_file(console, project):
    (project / "secrets.toml").write_text('hunter2 = 1\ndefault = "hunter2"\n')

    found = console.post("policy/check", text=f'extends = "{project}/secrets.toml"\n')
    assert not found["ok"]
    assert "hunter2" not in json.dumps(found)


def test_a_notice_links_to_its_ticket(gate, gate_home, project):
    (gate_home / "policy.toml").write_text(
        'extends = "coding"\n[notify]\nconsole = "https://gate.example.com/"\n'
        f"""command = ["sh", "-c", 'cd "$1" && (echo "$0"; cat) > draft && mv draft notice', """
        f'"{{link}}", "{project}"]\n'
    )
    with pytest.raises(Held) as held:
        gate.enforce("Bash", {"command": "npm publish"})
    deadline = time.monotonic() + 60
    while not (project / "notice").exists() and time.monotonic() < deadline:
        time.sleep(0.05)

    argument, notice = (project / "notice").read_text().splitlines()
    link = f"https://gate.example.com/#ticket={held.value.ticket}"
    assert argument == json.loads(notice)["link"] == link


@pytest.mark.parametrize("origin", ["http://gate.test", "https://127.0.0.1", "https://gate.test/a"])
def test_an_origin_that_no_passkey_can_be_bound_to_is_refused(origin):
    with pytest.raises(InputError, match="--origin takes"):
        parse_origin(origin)


def test_the_console_says_why_it_cannot_start(cli, project):
    assert "gateseal init" in cli("console", expect=2).stderr
    cli("init")
    assert "Cannot read" in cli("console", "--policy", project / "absent.toml", expect=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in cli("console", "--port", taken.getsockname()[1], expect=2).stderr
