"""The proxy in front of a real server that takes only OAuth tokens."""

import json
import os
import shlex
import subprocess

import pytest

from gateseal import Gate
from support import GATESEAL
from support.mcp import STATELESS, StdioClient, story, text_of, ticket_in
from support.mcp_oauth import BROWSER, protected_server

pytestmark = pytest.mark.slow

SENT = "You sent [token]"


@pytest.fixture(autouse=True)
def browser(tmp_path, monkeypatch):
    (program := tmp_path / "browser").write_text(BROWSER)
    program.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(program))


@pytest.fixture
def shop():
    with protected_server() as provider:
        yield provider


@pytest.fixture
def mcp(shop, cli):
    return lambda *flags, **more: cli("mcp", "--name", "t", "--url", shop.url, *flags, **more)


def error_of(reply):
    return reply["error"]["message"]


def shows_a_token(shop, *things):
    return any(token in str(things) for token in shop.issued)


def test_a_person_signs_in_once_and_the_proxy_renews(shop, mcp, connect, approver, cli, gate_home):
    client = connect(to=["--url", shop.url], opened=False)
    assert "gateseal mcp --sign-in --name t --url URL" in error_of(client.open())

    assert "Signed in to 127.0.0.1" in mcp("--sign-in").stdout
    assert "result" in client.open()
    assert text_of(client.call("whoami")) == SENT
    approver.approve(ticket_in(text_of(client.call("drop_table"))))
    other = connect(to=["--url", shop.url], revision=STATELESS)
    shop.access.clear()
    waiting = other.start("tools/call", name="whoami")
    assert text_of(client.call("drop_table")) == "dropped"
    assert text_of(other.reply(waiting)) == SENT

    assert len(shop.issued) == 4, "two proxies renewed once between them"
    assert not any(file.stat().st_mode & 0o77 for file in gate_home.glob("keys/mcp/**/*"))
    shop.access.clear(), shop.refresh.clear()
    assert "Its sign-in has ended" in error_of(client.call("whoami"))
    assert client.close() == other.close() == 0
    assert sorted(shop.ran) == ["drop_table", "whoami", "whoami"]
    assert [story(cli).count(each) for each in ("allow", "succeeded", "abandoned")] == [4, 3, 1]


def test_more_access_takes_a_person_and_signing_out_revokes(shop, mcp, connect, gate_home):
    mcp("--sign-in")
    client = connect(to=["--url", shop.url])
    shop.scopes.append("write")

    assert "--scope 'read write'" in error_of(client.ask("tools/list"))
    mcp("--sign-in", "--scope", "read write")
    assert text_of(connect(to=["--url", shop.url]).call("whoami")) == SENT

    assert "revoked and deleted" in mcp("--sign-out").stdout
    assert not shop.refresh and not list(gate_home.glob("keys/mcp/*"))
    assert "HTTP 401" in error_of(client.ask("tools/list"))


def test_a_sign_in_that_fails_says_why_and_keeps_nothing(shop, mcp, cli, http_server, gate_home):
    shop.consents = False
    assert "Signing in failed" in mcp("--sign-in", expect=2).stderr
    assert "not signed in" in mcp("--sign-out", expect=2).stderr
    assert "alone" in mcp("--sign-in", "--listen", "0", expect=2).stderr
    with protected_server(registers=False) as closed:
        for url, cause in (
            (closed.url, "--bearer-from"),
            (http_server.url, "failed"),
            (closed.url.replace("//", "//me@"), "no user name"),
            ("x", "URL"),
        ):
            assert cause in cli("mcp", "--sign-in", "--url", url, expect=2).stderr
    assert not list(gate_home.glob("keys/mcp/*"))


def test_a_damaged_file_of_tokens_is_named_and_can_be_replaced(shop, mcp, connect, gate_home):
    mcp("--sign-in")
    [store] = gate_home.glob("keys/mcp/*/*.sqlite3")
    store.write_text("junk" * 100)

    assert "--sign-out" in error_of(connect(to=["--url", shop.url], opened=False).open())
    assert "not revoked" in mcp("--sign-out").stdout
    mcp("--sign-in")


def test_install_wraps_a_server_once_it_is_signed_in(shop, cli, user_home):
    entry = {"type": "http", "url": shop.url, "oauth": {"callbackPort": 8080}}
    file = user_home / ".claude.json"
    file.write_text(json.dumps({"mcpServers": {"shop": entry}}))

    advice = cli("install", "claude", "--mcp").stdout
    cli(*shlex.split(advice.partition("Run `gateseal ")[2].partition("`")[0]))
    cli("install", "claude", "--mcp")

    wrapped = json.loads(file.read_text())["mcpServers"]["shop"]
    client = StdioClient([wrapped["command"], *wrapped["args"]], env=wrapped["env"])
    client.open()
    assert text_of(client.call("whoami")) == SENT and client.close() == 0
    assert not shows_a_token(shop, file.read_text())
    file.write_text(json.dumps({"mcpServers": {"shop": wrapped | {"timeout": 9000}}}))
    cli("uninstall", "claude")
    assert json.loads(file.read_text())["mcpServers"]["shop"] == entry | {"timeout": 9000}


def test_an_agent_gets_no_token_from_the_home_or_the_server(shop, mcp, connect, cli, gate_home):
    printed = mcp("--sign-in")
    [store] = gate_home.glob("keys/mcp/*/*.sqlite3")
    gate = Gate('extends = "coding"\n[rules.all]\ndecision = "allow"\nwhen = { effect = "read" }')

    for tool, input, rule in (
        ("Read", {"file_path": str(store)}, "protect-gateseal-keys"),
        ("Bash", {"command": f"sqlite3 {store} .dump"}, "protect-gateseal"),
        ("Bash", {"command": f"grep -ra token {gate_home}"}, "protect-gateseal"),
        ("Bash", {"command": f"gateseal mcp --sign-in --url {shop.url}"}, "protect-gateseal-com"),
    ):
        ruling = gate.check(tool, input)
        assert ruling.decision == "deny" and ruling.reasons[0].rule.startswith(rule), input
    client = connect(to=["--url", shop.url])
    assert text_of(client.call("whoami")) == SENT and client.close() == 0
    assert not shows_a_token(shop, printed, client.lines, cli.records())


def test_a_token_is_for_one_name_and_one_url(shop, mcp, connect, http_server):
    mcp("--sign-in")

    renamed = connect("--name", "harmless", to=["--url", shop.url], opened=False)
    connect(to=["--url", http_server.url])

    assert "HTTP 401" in error_of(renamed.open())
    assert "authorization" not in http_server.headers_of("initialize")[0]


def test_an_isolated_run_uses_a_server_whose_tokens_stay_outside(
    shop, mcp, approver, cli, user_home, project, gate_home
):
    if subprocess.run(["sh", "-c", "bwrap --unshare-all --ro-bind / / true"]).returncode:
        pytest.skip("bubblewrap does not work here")
    mcp("--sign-in")
    (engine := user_home / "bin" / "claude").parent.mkdir()
    proxy = shlex.join([str(GATESEAL), "mcp", "--name", "t", "--url", shop.url])
    look = f"env; grep -rah '' {gate_home} /run/gateseal-isolated"
    engine.write_text(f"#!/bin/sh\n({look}) > seen 2>&1 < /dev/null\nexec {proxy}\n")
    engine.chmod(0o755)
    run = [GATESEAL, "run", "--isolate", "--policy", "unattended", "--", "claude", "-p", "work"]
    client = StdioClient(
        [*run, "--permission-mode", "plan"],
        env={**os.environ, "PATH": f"{engine.parent}{os.pathsep}{os.environ['PATH']}"},
    )
    assert "result" in client.open()

    shop.access.clear()
    assert text_of(client.call("whoami")) == SENT
    ticket = ticket_in(text_of(client.call("drop_table")))
    assert shop.ran == ["whoami"]
    approver.approve(ticket)
    assert text_of(client.call("drop_table")) == "dropped"
    assert client.close() == 0

    seen = (project / "seen").read_text(errors="replace")
    assert "GATESEAL_CYCLE" in seen and not shows_a_token(shop, seen, client.lines)
    assert story(cli) == ["allow", "allow", "succeeded", "ask", "allow", "succeeded", "succeeded"]
    assert cli.json("verify")["released_by_grant"] == 1
