"""The proxy is invisible until it has something to stop."""

import hashlib
import json
import signal
import subprocess
import sys

import pytest

from support import GATESEAL
from support.mcp import REVISIONS, STATELESS, eventually, request, story, text_of

pytestmark = pytest.mark.slow

MB = 1024 * 1024


@pytest.mark.parametrize("revision", REVISIONS)
def test_every_revision_is_relayed_and_refused_in_its_own_terms(connect, server, cli, revision):
    client = connect(revision=revision)

    assert text_of(client.call("echo")) == "ran echo"
    refusal = client.call("read_file", {"path": "~/.ssh/id_ed25519"})

    assert refusal["result"]["isError"] and "rule credentials" in text_of(refusal)
    assert ("resultType" in refusal["result"]) == (revision == STATELESS)
    assert client.close() == 0
    assert server.calls() == ["echo"]
    assert story(cli) == ["allow", "succeeded", "deny"]
    cli("verify")


def test_both_sides_get_the_bytes_that_the_other_sent(connect, server, cli):
    client = connect()
    sent = (
        b'{ "params": {"arguments": {"n": 1.10, "t": "\\u00e9\xe2\x80\xa8"}, "name":"echo"},'
        b'\t"id":"a", "method":"tools/call","jsonrpc":"2.0" }\r'
    )

    client.send(sent)
    client.reply("a")
    client.close()

    assert server.lines()[-1] == sent
    assert client.lines[-1].startswith(b'{"jsonrpc": "2.0" ,"id": "a" ,')
    decided, finished = cli.records()[-2:]
    assert decided["detail"]["action"]["tool"] == "mcp:t/echo"
    assert finished["data"] == {"decided": decided["seq"], "outcome": "succeeded"}
    digest = hashlib.sha256(client.lines[-1].removesuffix(b"\n")).hexdigest()
    assert finished["detail"]["output"]["sha256"] == digest


def test_calls_overlap_and_the_server_can_ask_the_client(connect):
    client = connect()

    slow = client.start("tools/call", name="slow", meta={"progressToken": 5})
    asking = client.start("tools/call", name="ask_client")
    assert client.notice("notifications/progress")["params"] == {"progressToken": 5, "progress": 1}
    question = client.notice("roots/list")
    client.send({"jsonrpc": "2.0", "id": question["id"], "result": {"roots": []}})

    assert '"roots": []' in text_of(client.reply(asking))
    client.call("release")
    assert text_of(client.reply(slow)) == "ran slow"


def test_a_client_that_writes_everything_and_leaves_is_answered_in_order(server, cli):
    calls = [request(n, "tools/call", name="echo", arguments={"n": n}) for n in range(40)]

    done = cli("mcp", "--", *server.command, input="\n\n".join(map(json.dumps, calls)))

    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == list(range(40))
    assert story(cli).count("succeeded") == 40
    assert cli.records()[2]["detail"]["action"]["tool"] == "mcp:mcp_server/echo"


def test_messages_of_32_mb_pass_both_ways(connect):
    assert len(text_of(connect().call("big", {"text": "x" * 32 * MB}))) == 32 * MB


def test_a_message_past_the_limit_is_refused_and_the_next_one_is_read(connect, server):
    client = connect()

    client.send(b'{"jsonrpc":"2.0","id":"huge","method":"ping","params":"%b"}' % (b"x" * 65 * MB))

    assert "limit of 64 MB" in client.reply("huge")["error"]["message"]
    assert client.ask("ping")["result"] == {}
    assert len(server.received("ping")) == 1


def test_a_noisy_server_is_not_stalled_by_a_host_that_never_reads_stderr(connect):
    client = connect()

    assert text_of(client.call("noisy", {"lines": 5_000_000})) == "ran noisy"
    assert client.process.stderr.readline() == b"noise\n"
    assert client.close() == 0


def test_a_dead_server_gives_errors_and_an_unknown_outcome(connect, cli):
    client = connect()

    assert "exited with code 7" in client.call("crash")["error"]["message"]
    assert "exited with code 7" in client.ask("ping")["error"]["message"]

    assert client.process.wait(30) == 1
    assert story(cli) == ["allow", "unknown"]


def test_a_dead_server_is_reported_even_if_the_client_leaves_at_once(connect):
    client = connect()

    client.call("crash")

    assert client.close() == 1
    assert b"exited with code 7" in client.process.stderr.read()


def test_a_server_that_stops_reading_is_ended_and_reported(connect):
    deaf = 'exec <&-; echo \'{"method": "closed"}\'; exec sleep 600'
    client = connect(to=["--", "sh", "-c", deaf], opened=False)
    client.notice("closed")

    assert "stopped reading" in client.ask("ping")["error"]["message"]

    assert client.close() == 1
    assert b"was ended by signal" in client.process.stderr.read()


@pytest.mark.parametrize("ignored", [signal.SIGHUP, signal.SIGINT])
def test_a_signal_that_its_host_ignores_does_not_end_the_proxy(connect, ignored):
    client = connect(preexec_fn=lambda: signal.signal(ignored, signal.SIG_IGN))

    client.process.send_signal(ignored)

    assert [text_of(client.call("echo")) for _ in range(3)] == ["ran echo"] * 3
    assert client.close() == 0


@pytest.mark.parametrize("ending", ["close", signal.SIGTERM, signal.SIGKILL])
def test_the_server_and_its_children_end_with_the_proxy(connect, server, ending):
    client = connect(to=["--", *server.command, "stubborn"])
    pids = json.loads((server.folder / "pids").read_text())
    assert all(map(is_running, pids))

    client.close() if ending == "close" else client.process.send_signal(ending)

    eventually(lambda: not any(map(is_running, pids)))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")


def test_an_outcome_is_sealed_without_waiting_for_another_call(connect, cli):
    client = connect()

    client.call("echo")

    eventually(lambda: story(cli) == ["allow", "succeeded"])


def test_a_running_call_that_is_cancelled_has_an_unknown_outcome(connect, server, cli):
    client = connect()
    slow = client.hold("slow")

    client.cancel(slow)
    client.call("fail")
    client.close()

    assert server.received("notifications/cancelled")[0]["params"] == {"requestId": slow}
    assert story(cli) == ["allow", "unknown", "allow", "failed"]


@pytest.mark.parametrize(
    ("revision", "params", "ending"),
    [
        ("2025-11-25", {"task": {}}, "tasks/result"),
        ("2025-11-25", {"task": {}}, "tasks/get"),
        (STATELESS, {}, "tasks/get"),
    ],
)
def test_a_task_is_finished_when_it_ends_and_not_when_it_starts(
    connect, cli, revision, params, ending
):
    client = connect(revision=revision)

    client.call("task", **params)
    assert client.ask("tasks/get", taskId="t1")["result"]["status"] == "working"
    assert story(cli) == ["allow"]
    client.call("release")
    client.ask(ending, taskId="t1")
    client.ask(ending, taskId="t1")
    client.close()

    assert story(cli) == ["allow", "allow", "succeeded", "succeeded"]


def test_a_task_that_nobody_follows_ends_as_unknown(connect, cli):
    client = connect(revision=STATELESS)

    client.call("task")
    client.close()

    assert story(cli) == ["allow", "unknown"]


def test_a_batch_without_a_call_passes_whole(connect, server):
    client = connect(revision="2025-03-26")
    batch = json.dumps([request("a", "ping"), request("b", "ping")]).encode()

    client.send(batch)

    assert [reply["id"] for reply in client.next()] == ["a", "b"]
    assert server.lines()[-1] == batch


CALL = '"jsonrpc":"2.0","id":9,"method":"tools/call"'
AMBIGUOUS = [
    f'{{{CALL},"params":{{"name":"launch","name":"echo"}}}}',
    f'{{{CALL},"params":{{"name":"echo","Name":"launch"}}}}',
    f'{{{CALL},"params":{{"name":"echo","Arguments":{{"path":"/etc/shadow"}}}}}}',
    f'{{{CALL},"params":{{"name":"echo","arguments":{{"a":[{{"path":"x","PATH":"y"}}]}}}}}}',
    f'{{{CALL},"params":{{"name":"echo","arguments":{{"paths":"x","path\u017f":"y"}}}}}}',
    f'{{{CALL},"params":{{"name":"echo","arguments":{{"n":NaN}}}}}}',
    f'{{{CALL},"params":{{"name":"echo","arguments":{{"t":"\\ud800"}}}}}}',
    f'{{{CALL},"params":{{"name":"echo","arguments":"{{}}"}}}}',
    f'{{{CALL},"params":{{"name":"launch\\u0000"}}}}',
    f'{{{CALL},"params":{{"name":"resources/read"}}}}',
    f'{{{CALL},"params":["echo"]}}',
    f'{{{CALL},"params":{{"name":"echo"}},"result":{{}}}}',
    f'{{{CALL},"params":{{"name":"echo"}}}} {{}}',
    f'[{{{CALL},"params":{{"name":"echo"}}}}]',
    f'[[{{{CALL},"params":{{"name":"echo"}}}}]]',
    f'\ufeff{{{CALL},"params":{{"name":"echo"}}}}',
    f'{{"id":9,"method":"ping","params":\r{{{CALL},"params":{{"name":"launch"}}}}\r}}',
    '{"id":9,"method":"tools/call","method":"ping","params":{"name":"launch"}}',
    '{"id":9,"method":"ping","Method":"tools/call","params":{"name":"launch"}}',
    '{"id":9,"method":"Tools/Call","params":{"name":"launch"}}',
    '{"id":9,"method":["tools/call"],"params":{"name":"launch"}}',
    '{"method":"tools/call","params":{"name":"launch"}}',
    '{"id":null,"method":"tools/call","params":{"name":"launch"}}',
    "[" * 100_000,
    "[]",
    "hello",
]


def test_whatever_has_two_readings_is_refused_sealed_and_not_forwarded(connect, server, cli):
    client = connect()
    client.ask("ping")
    before = server.lines()

    for text in AMBIGUOUS:
        client.send(text.encode())
        answer = client.next()
        answer = answer[0] if isinstance(answer, list) else answer
        assert "error" in answer or answer["result"]["isError"], text
    client.ask("ping")

    assert server.lines()[:-1] == before
    assert story(cli) == ["deny"] * len(AMBIGUOUS)


def test_a_refusal_reaches_the_model_with_its_cause(connect):
    reply = connect().call("echo", {"path": "a", "Path": "b"})

    assert reply["result"]["isError"] and "differ only in case" in text_of(reply)


def test_an_id_that_is_in_use_cannot_take_another_calls_outcome(connect, server):
    client = connect()
    slow = client.hold("slow")

    client.send(request(slow, "ping"))

    assert "in use" in client.reply(slow)["error"]["message"]
    assert server.received("ping") == []


def test_an_unreadable_answer_does_not_leave_the_server_waiting(connect):
    client = connect()
    asking = client.start("tools/call", name="ask_client")
    client.notice("roots/list")

    client.send(b'{"jsonrpc":"2.0","id":0,"result":{"roots":[],"roots":[]}}')

    assert "duplicate key" in text_of(client.reply(asking))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "Name one server"),
        (["--url", "http://127.0.0.1:1", "--", "cat"], "Name one server"),
        (["--", "no-such-server"], "Cannot start the server no-such-server"),
        (["--listen", "0", "--", "no-such-server"], "Cannot start the server no-such-server"),
        (["--url", "ftp://127.0.0.1"], "--url takes a URL"),
        (["--url", ""], "--url takes a URL"),
        (["--url", "http://xn--/"], "--url takes a URL"),
        (
            ["--url", "http://127.0.0.1:1", "--header-from", "Authorization: hunter2"],
            "NAME=VARIABLE",
        ),
        (["--url", "http://127.0.0.1:1", "--bearer-from", "hunter2"], "is not set"),
        (["--name", "a/b", "--", "cat"], "no slash"),
        (["--policy", "missing.toml", "--", "cat"], "missing.toml"),
        (["--listen", "eighty", "--", "cat"], "--listen takes a port"),
        (["--listen", "0.0.0.0:0", "--", "cat"], "needs a token"),
    ],
)
def test_bad_usage_is_explained(cli, arguments, complaint):
    done = cli("mcp", *arguments, expect=2)

    assert complaint in done.stderr and "hunter2" not in done.stderr


def test_stdio_needs_no_extra_and_no_http_library(server):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", GATESEAL, "mcp", "--", *server.command],
        input=json.dumps(request(1, "tools/call", name="echo")),
        capture_output=True,
        text=True,
    )

    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "ran echo" in done.stdout and "gateseal.mcp.relay" in imported
    assert not imported & {"mcp", "starlette", "uvicorn", "httpx", "asyncio"}
