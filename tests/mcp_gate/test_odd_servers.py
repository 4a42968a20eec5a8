"""Servers that keep little of the protocol, and clients that write everything and leave."""

import json
import subprocess
import sys
import time

import pytest

from gateseal.home import Home
from support import GATESEAL, forks
from support.mcp import STATELESS, StdioClient, eventually, request, story, text_of, ticket_in
from support.mcp_wired import Wired

SERVER = """
import json, sys, time
for line in sys.stdin:
    asked = json.loads(line)
    def reply(**members):
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **members}), flush=True)
    if asked["method"] == "tools/list":
        %s
    elif asked["method"] == "tools/call":
        %s
"""


def scripted(listing='reply(result={"tools": [{"name": "echo"}]})', call="reply(result=asked)"):
    return [sys.executable, "-I", "-c", SERVER % (listing, call)]


def impatient(module, limit):
    """`gateseal`, with one of its time limits cut to two seconds."""
    shorten = f"import gateseal.mcp.{module} as module; module.{limit} = 2"
    return [
        sys.executable,
        "-c",
        f"{shorten}; import runpy; runpy.run_module('gateseal', run_name='__main__')",
    ]


def calls(count):
    return [request(n, "tools/call", name="echo") for n in range(count)]


def piped(server, messages, program=(GATESEAL,)):
    command, lines = [*program, "mcp", "--", *server], "\n".join(map(json.dumps, messages))
    done = forks.run(command, lines, text=True)
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, done.stdout.splitlines())), done.stderr


@pytest.mark.parametrize(
    "listing", ["reply(result=asked)", 'reply(error={"code": -32601, "message": "What?"})']
)
def test_a_server_with_no_list_is_still_gated(listing, cli):
    secret = request(1, "tools/call", name="read_file", arguments={"path": "~/.ssh/id_rsa"})

    replies, _ = piped(scripted(listing), [*calls(1), secret])

    by_id = {reply["id"]: reply for reply in replies}
    assert by_id[0]["result"] == calls(1)[0] and "rule credentials" in text_of(by_id[1])
    assert sorted(story(cli)) == ["allow", "deny", "succeeded"]


def test_calls_behind_a_list_that_never_comes_are_refused_together(cli):
    server = scripted(listing='print("listing", file=sys.stderr, flush=True)')

    replies, errors = piped(server, calls(3), impatient("discovery", "LISTING_SECONDS"))

    assert ["did not answer tools/list" in text_of(reply) for reply in replies] == [True] * 3
    assert errors.count("listing") == 1 and story(cli) == ["deny"] * 3


def test_calls_that_wait_their_turn_take_no_thread_each(connect, cli):
    client = connect(to=["--", *scripted(listing="pass")], opened=False)

    for call in calls(300):
        client.send(call)
    client.send(b"read after all those")
    assert client.next()["id"] is None

    listing = "-M" if sys.platform == "darwin" else "-L"
    threads = subprocess.check_output(["ps", listing, "-p", str(client.process.pid)])
    assert len(threads.splitlines()) < 20


def test_a_client_that_has_left_is_answered_for_as_long_as_replies_come(cli):
    server = scripted(call="time.sleep(0.2); reply(result={})")

    replies, _ = piped(server, calls(20), impatient("stdio", "_LAST_SILENCE_SECONDS"))

    assert [reply.get("result") for reply in replies] == [{}] * 20


def test_a_reply_that_never_comes_is_given_up_once_the_client_has_left(cli):
    program = impatient("stdio", "_LAST_SILENCE_SECONDS")

    (reply,), errors = piped(scripted(call="pass"), calls(1), program)

    assert "error" in reply and "keep the input open" in errors
    assert story(cli) == ["allow", "unknown"]


def test_a_server_that_never_reads_does_not_keep_the_proxy_after_its_client():
    more_than_a_pipe_holds = request(1, "ping", padding="x" * 2**20)
    program = impatient("stdio", "_LAST_SILENCE_SECONDS")

    (reply,), _ = piped(["sleep", "300"], [more_than_a_pipe_holds], program)

    assert reply["id"] == 1 and "error" in reply


def test_the_gates_own_slowness_is_not_taken_for_the_servers_silence(gate_home, cli):
    cli("init")
    program = impatient("stdio", "_LAST_SILENCE_SECONDS")
    client = StdioClient([*program, "mcp", "--", *scripted()])
    client.call("echo")

    with Home(gate_home).store.transaction():
        waiting = client.start("tools/call", name="echo")
        client.process.stdin.close()
        time.sleep(3)

    assert client.reply(waiting)["result"]["method"] == "tools/call"
    assert client.process.wait(60) == 0


def test_a_subscription_does_not_keep_the_proxy_after_its_client():
    _, errors = piped(scripted(), [request(1, "subscriptions/listen", STATELESS)])

    assert errors == ""


@pytest.mark.parametrize(
    "call", ["""print('{"jsonrpc":"2.0","id":0,"result":{"cut', flush=True)""", "reply()"]
)
def test_a_broken_reply_ends_its_call_as_unknown(connect, cli, call):
    client = connect(to=["--", *scripted(call=call)], opened=False)

    assert "result" not in client.call("echo")

    client.close()
    assert story(cli) == ["allow", "unknown"]


def test_a_held_call_whose_client_has_left_names_its_ticket(server, approver):
    with approver.listening():
        (reply,), _ = piped(server.command, [request(1, "tools/call", name="launch")])

    assert ticket_in(text_of(reply)) == approver.next_ticket() and server.calls() == []


def test_time_spent_on_the_list_counts_towards_the_wait(approver):
    slow = 'time.sleep(2); reply(result={"tools": []})'
    client = StdioClient([GATESEAL, "mcp", "--wait", "2", "--", *scripted(slow)])

    with approver.listening():
        reply = client.call("read_file", {"path": ".env"}, meta={"progressToken": 1})

    client.close()
    assert "holding" in text_of(reply) and len(client.lines) == 1


FIRST_PAGE = {"result": {"tools": [{"name": "echo"}], "nextCursor": ""}}
DESTRUCTIVE = {"name": "tidy", "annotations": {"destructiveHint": True}}


@pytest.mark.parametrize(
    ("second_page", "decision"),
    [
        ({"result": {"tools": [DESTRUCTIVE]}}, "ask"),
        (FIRST_PAGE, "allow"),
        ({"result": {"tools": [], "nextCursor": ""}}, "allow"),
        ({"error": {"code": -32602, "message": "Invalid cursor"}}, "allow"),
        ({"error": {"code": -32603, "message": "Try later"}}, "deny"),
    ],
    ids=["goes on", "starts again", "is empty", "refuses it", "fails"],
)
def test_an_empty_cursor_is_followed_but_not_for_ever(second_page, decision):
    proxy = Wired(listing={None: FIRST_PAGE, "": second_page}.get)

    proxy.client_says(request(1, "tools/call", name="tidy"))

    assert sum(b"tools/list" in line for line in proxy.forwarded) == 2
    assert proxy.close()[0] == decision


def test_each_outcome_is_sealed_though_no_decision_follows_it(cli):
    proxy = Wired()
    for count, ids in ((2, [1, 2]), (3, [3])):
        for id in ids:
            proxy.client_says(request(id, "tools/call", name="echo"))
            proxy.server_says({"jsonrpc": "2.0", "id": id, "result": {"content": []}})
        eventually(lambda count=count: story(cli) == ["allow", "succeeded"] * count)
    proxy.close()
