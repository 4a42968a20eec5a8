"""HTTP on the server's side, on the client's, and on both."""

import base64
import json
import os
import signal
import socket
import subprocess
import threading
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateseal.mcp import framing
from gateseal.mcp.endpoint import Access
from support import GATESEAL
from support.mcp import REVISIONS, STATELESS, eventually, listening, request, story, text_of

pytestmark = pytest.mark.slow

MB = 1024 * 1024
TOKEN = "a-token-that-is-long-enough"


def headers_for(body, **more):
    named = body["params"].get("name") or body["params"].get("uri")
    headers = {"mcp-protocol-version": STATELESS, "mcp-method": body["method"], "mcp-name": named}
    headers |= {"content-type": "application/json"}
    headers |= {name.replace("_", "-"): value for name, value in more.items()}
    return {name: value for name, value in headers.items() if value is not None}


def call(name, arguments=None, id=1, revision=STATELESS, **params):
    return request(id, "tools/call", revision, name=name, arguments=arguments or {}, **params)


def post(url, body, **headers):
    return httpx.post(
        url, json=body, headers=headers_for(body, **headers), timeout=90, trust_env=False
    )


def start_post(url, body, headers):
    """A request that has begun to be answered with a stream. Closing it hangs up."""
    connection = HTTPConnection(urlsplit(url).netloc, timeout=90)
    connection.request("POST", "/mcp", json.dumps(body), headers)
    connection.response = connection.getresponse()
    assert connection.response.getheader("content-type") == "text/event-stream"
    return closing(connection)


def last_event(connection):
    lines = connection.response.read().decode().split("\n\n")[-2].splitlines()
    return json.loads("".join(line[5:] for line in lines if line.startswith("data:")))


def open_session(url, revision="2025-11-25"):
    opened = httpx.post(
        url, json=request(0, "initialize", protocolVersion=revision), timeout=90, trust_env=False
    )
    assert opened.json()["result"]["protocolVersion"] == revision
    session = opened.headers["mcp-session-id"]
    headers = {"mcp-session-id": session, "content-type": "application/json"}
    return httpx.Client(headers=headers, timeout=90, trust_env=False)


@pytest.fixture(params=["stdio server", "http server"])
def target(request, server):
    if request.param == "stdio server":
        return ["--", *server.command]
    return ["--url", request.getfixturevalue("http_server").url]


# A client on stdio, and a server on HTTP.


@pytest.mark.parametrize("revision", REVISIONS)
def test_an_http_server_is_fronted_in_every_revision(connect, http_server, server, cli, revision):
    client = connect(to=["--url", http_server.url], revision=revision)

    assert text_of(client.call("regional", {"region": "Zürich"})) == "ran regional"
    assert client.call("launch")["result"]["isError"]
    assert client.close() == 0

    [sent] = http_server.headers_of("tools/call")
    assert sent["mcp-protocol-version"] == revision
    if revision == STATELESS:
        assert (sent["mcp-method"], sent["mcp-name"]) == ("tools/call", "regional")
        assert sent["mcp-param-region"] == "=?base64?WsO8cmljaA==?="
        assert "mcp-session-id" not in sent
    else:
        assert sent["mcp-session-id"] == "s-1" and http_server.seen[-1][0] == "DELETE"
    assert sorted(story(cli)) == ["allow", "ask", "succeeded"]


def test_streams_overlap_and_carry_the_servers_questions(connect, http_server):
    client = connect(to=["--url", http_server.url])
    slow = client.hold("slow")

    asking = client.start("tools/call", name="ask_client")
    client.send({"jsonrpc": "2.0", "id": client.notice("roots/list")["id"], "result": {"k": 1}})

    assert '"k": 1' in text_of(client.reply(asking))
    client.call("release")
    assert text_of(client.reply(slow)) == "ran slow"


def test_cancelling_a_stateless_call_closes_its_response(connect, http_server, server):
    arrived, closed = threading.Event(), threading.Event()

    def never_answer(handler, body):
        if body.get("method") == "tools/call":
            arrived.set()
            handler.rfile.read(1)
            closed.set()
            return True
        return False

    http_server.script = never_answer
    client = connect(to=["--url", http_server.url], revision=STATELESS)
    waiting = client.start("tools/call", name="echo")
    assert arrived.wait(60)

    client.cancel(waiting)

    assert closed.wait(60) and server.received("notifications/cancelled") == []


def test_a_stream_that_breaks_is_resumed_and_the_call_is_not_repeated(connect, http_server):
    def break_off(handler, body):
        if body.get("method") == "tools/call":
            return handler.answer(200, "id: e1\nretry: 10\ndata:\n\ndata: {", "text/event-stream")
        if handler.headers.get("last-event-id") == "e1":
            reply = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"resumed": True}})
            return handler.answer(200, f"id: e2\ndata: {reply}\n\n", "text/event-stream")
        return False

    http_server.script = break_off

    assert connect(to=["--url", http_server.url]).call("echo")["result"] == {"resumed": True}
    assert len(http_server.headers_of("tools/call")) == 1


def test_a_server_that_is_down_when_its_stream_is_resumed_may_have_run_the_call(
    connect, http_server, cli
):
    def go_down(handler, body):
        if body.get("method") != "tools/call":
            return False
        http_server.shutdown()
        http_server.socket.close()
        return handler.answer(200, "id: e1\nretry: 10\ndata:\n\n", "text/event-stream")

    http_server.script = go_down
    client = connect(to=["--url", http_server.url])

    assert "127.0.0.1 failed" in client.call("echo")["error"]["message"]
    client.close()
    assert story(cli) == ["allow", "unknown"]


def test_a_call_that_found_its_server_down_never_started(connect, http_server, cli):
    client = connect(to=["--url", http_server.url])
    client.ask("tools/list")
    http_server.shutdown()
    http_server.socket.close()

    assert "127.0.0.1 failed" in client.call("echo")["error"]["message"]
    client.close()
    assert story(cli) == ["allow", "abandoned"]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((500, "Out of order"), "HTTP 500. Out of order"),
        ((401, "{}"), "--bearer-from"),
        ((307, ""), "Redirects are not followed"),
        ((200, "data: half", "text/event-stream"), "without a reply"),
        ((200, "<html>"), "without a reply"),
        ((404, ""), "ended the session"),
    ],
)
def test_an_http_failure_is_an_error_and_an_unknown_outcome(
    connect, http_server, cli, answer, said
):
    http_server.script = lambda handler, body: (
        body.get("method") == "tools/call" and handler.answer(*answer, location="/elsewhere")
    )

    client = connect(to=["--url", http_server.url])

    assert said in client.call("echo")["error"]["message"]
    client.close()
    assert story(cli) == ["allow", "unknown"]
    assert len(http_server.headers_of("tools/call")) == 1


def test_only_message_events_are_heard_on_the_servers_own_stream(connect, http_server):
    events = 'event: ping\ndata: {"method": "other"}\n\ndata: {"method": "message"}\n\n'
    http_server.script = lambda handler, body: (
        handler.command == "GET" and handler.answer(200, events, "text/event-stream")
    )

    assert connect(to=["--url", http_server.url]).next() == {"method": "message"}


def test_a_server_that_is_down_gives_an_error(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp?key=hunter2"
        reply = connect(to=["--url", url], opened=False).open()

    assert "127.0.0.1 failed" in reply["error"]["message"] and "hunter2" not in str(reply)


def test_a_call_is_refused_when_its_server_will_not_list_tools(connect, http_server, server, cli):
    refusal = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "Not now"}}
    http_server.script = lambda handler, body: (
        body.get("method") == "tools/list" and handler.answer(400, json.dumps(refusal))
    )

    error = connect(to=["--url", http_server.url]).call("launch")["error"]

    assert error["code"] == -32000 and error["message"].endswith("refused tools/list: Not now")
    assert server.calls() == [] and story(cli) == ["deny"]


def test_a_list_with_two_readings_is_never_shown(connect, http_server):
    twofold = '{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"a","name":"b"}]}}'
    http_server.script = lambda handler, body: (
        body.get("method") == "tools/list" and handler.answer(200, twofold)
    )

    reply = connect(to=["--url", http_server.url]).ask("tools/list")

    assert "duplicate key" in reply["error"]["message"]


def test_credentials_come_from_the_environment(connect, http_server):
    secrets = {"WHERE": http_server.url, "KEY": "k-1", "TOKEN": "t-1"}
    options = ["--url-from", "WHERE", "--header-from", "X-Api-Key=KEY", "--bearer-from", "TOKEN"]

    connect(to=options, env=os.environ | secrets)

    [sent] = http_server.headers_of("initialize")
    assert (sent["x-api-key"], sent["authorization"]) == ("k-1", "Bearer t-1")


@pytest.mark.parametrize(
    ("variable", "value"), [("https_proxy", "ftp://127.0.0.1:1"), ("SSL_CERT_FILE", "missing.pem")]
)
def test_a_proxy_or_certificate_that_cannot_be_used_is_explained(cli, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)

    done = cli("mcp", "--url", "https://gate.test/mcp", input="", expect=2)

    assert variable.upper() in done.stderr


@given(
    st.lists(st.text("ab :é\n", min_size=1).map(lambda text: f"{{{text}}}".encode()), max_size=4),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.integers(1, 9),
)
def test_events_come_out_whole_however_they_are_cut(messages, line_end, size):
    wire = framing.KEEP_ALIVE.join(map(framing.encode, messages)).replace(b"\n", line_end)
    reader = framing.Reader(MB)

    chunks = (wire[start : start + size] for start in range(0, len(wire), size))

    assert [event.data for chunk in chunks for event in reader.feed(chunk)] == messages


# A client on HTTP.


def test_sessions_of_every_revision_are_gated_and_kept_apart(target, server, cli):
    with listening(*target) as url:
        sessions = [open_session(url, revision) for revision in REVISIONS[:-1]]
        for session in sessions:
            pretty = json.dumps(call("echo", revision=None), indent=2)
            assert text_of(session.post(url, content=pretty).json()) == "ran echo"
            assert "holding" in text_of(
                session.post(url, json=call("launch", revision=None)).json()
            )
        pings = [request(n, "ping") for n in (1, 2)]
        if "--" in target:
            assert len(sessions[1].post(url, json=pings).json()) == 2
        assert sessions[1].post(url, json=[*pings, call("echo", id=3)]).status_code == 400

        assert sessions[0].delete(url).status_code == 200
        assert sessions[0].post(url, json=pings[0]).status_code == 404
        assert sessions[1].post(url, json=pings[0]).json()["result"] == {}

    assert server.calls() == ["echo"] * 4
    assert story(cli).count("succeeded") == 4


def test_stateless_clients_may_use_the_same_id_at_once(target):
    slow = call("slow", meta={"progressToken": 1})
    with listening(*target) as url, start_post(url, slow, headers_for(slow)) as first:
        assert text_of(post(url, call("echo")).json()) == "ran echo"
        post(url, call("release", id=2))

        assert text_of(last_event(first)) == "ran slow"


def test_32_mb_pass_over_http(http_server, server):
    body = json.dumps(call("big", {"text": "x" * 32 * MB})).encode()
    with listening("--url", http_server.url) as url:
        reply = httpx.post(
            url, content=body, headers=headers_for(call("big")), timeout=200, trust_env=False
        )

    assert reply.text.count("y") >= 32 * MB and server.lines()[-1] == body


@pytest.mark.parametrize("in_session", [False, True])
def test_a_held_call_streams_progress_and_dies_with_its_connection(
    target, server, approver, cli, in_session
):
    body = call("launch", revision=None if in_session else STATELESS, meta={"progressToken": 1})
    with listening(*target) as url, approver.listening():
        headers = dict(open_session(url).headers) if in_session else headers_for(body)
        with start_post(url, body, headers) as waiting:
            approver.approve()
            assert text_of(last_event(waiting)) == "ran launch"
        with start_post(url, body, headers) as abandoned:
            abandoned.response.close()
        again = request(1, "ping", None if in_session else STATELESS)
        headers = headers if in_session else headers_for(again)
        eventually(
            lambda: "result" in httpx.post(url, json=again, headers=headers, trust_env=False).json()
        )
        approver.approve()
        post(url, call("echo", id=2))

    assert server.calls() == ["launch", "echo"]
    assert cli.json("verify")["released_by_grant"] == 1


def test_headers_that_disagree_with_the_body_are_refused(target, server):
    body = call("regional", {"region": "north"})
    wrapped = f"=?base64?{base64.b64encode(b'north').decode()}?="
    with listening(*target) as url:
        for wrong in (
            {"mcp_method": "tools/list"},
            {"mcp_method": None},
            {"mcp_name": "echo"},
            {"mcp_name": None},
            {"mcp_name": "=?base64?***?="},
            {"mcp_protocol_version": "2025-11-25"},
            {"mcp_param_region": "south"},
            {"mcp_param_region": None},
        ):
            reply = post(url, body, **{"mcp_param_region": "north", **wrong})
            assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32020), wrong
        in_session = open_session(url).post(
            url, json=call("echo", revision=None), headers={"mcp-name": "launch"}
        )
        assert in_session.status_code == 400 and server.calls() == []

        assert text_of(post(url, body, mcp_param_region=wrapped).json()) == "ran regional"
        assert post(url, request(1, "no/such", STATELESS)).json()["error"]["code"] == -32601


def test_strangers_are_turned_away_and_the_token_goes_no_further(http_server, server):
    body, bearer = call("echo"), f"Bearer {TOKEN}"
    environment = os.environ | {"GATESEAL_MCP_TOKEN": TOKEN}
    with listening("--url", http_server.url, env=environment) as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        for status, headers in (
            (401, {"authorization": None}),
            (401, {"authorization": f"{bearer}x"}),
            (403, {"host": "evil.example"}),
            (403, {"host": "localhost.evil.example"}),
            (403, {"origin": "https://evil.example"}),
            (403, {"origin": "null"}),
            (415, {"content_type": "text/plain"}),
        ):
            assert post(url, body, **{"authorization": bearer, **headers}).status_code == status
        assert http_server.seen == []

        allowed = post(url, body, authorization=bearer, origin=url[:-4], mcp_param_other="kept")

    [sent] = http_server.headers_of("tools/call")
    assert allowed.status_code == 200
    assert "authorization" not in sent and sent["mcp-param-other"] == "kept"


def test_off_loopback_an_address_or_a_given_name_is_needed_with_the_token():
    access, bearer = Access("0.0.0.0:80", TOKEN, ["gate.example"]), f"Bearer {TOKEN}"

    def status(**headers):
        return (access.objection({"authorization": bearer, **headers}) or (200,))[0]

    assert status(host="192.0.2.7:80") == status(host="Gate.Example") == 200
    assert status(host="other.example") == status(host="[::1]", origin="http://192.0.2.9") == 403
    assert status(host="192.0.2.7", authorization="") == 401


def test_a_session_resumes_a_stream_that_broke(target, server):
    body = call("slow", revision=None, meta={"progressToken": 1})
    with listening(*target) as url:
        session = open_session(url)
        session.headers["mcp-protocol-version"] = "2025-11-25"
        with session.stream("POST", url, json=body) as broken:
            primed = next(broken.iter_lines()).removeprefix("id: ")
        session.post(url, json=call("release", id=2, revision=None))

        rest = eventually(
            lambda: session.get(url, headers={"last-event-id": primed}).text.partition("event:")[2]
        )

    assert "notifications/progress" in rest and "ran slow" in rest
    assert server.calls() == ["slow", "release"]


@pytest.mark.parametrize(("before", "serves_on"), [([], False), (["nohup"], True)])
def test_a_hangup_ends_the_endpoint_unless_it_runs_under_nohup(server, before, serves_on):
    command = [*before, GATESEAL, "mcp", "--listen", "0", "--", *server.command]
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as proxy:
        try:
            url = proxy.stderr.readline().split()[-1]
            proxy.send_signal(signal.SIGHUP)
            if serves_on:
                # Were it stopping, it would not outlast the start of a server for each of these.
                assert all(open_session(url).delete(url).is_success for _ in range(3))
                assert text_of(post(url, call("echo")).json()) == "ran echo"
                proxy.terminate()
            assert proxy.wait(60) == 0
        finally:
            proxy.kill()


def test_a_session_hears_what_the_server_says_unprompted(server):
    with listening("--", *server.command) as url:
        session = open_session(url)
        with session.stream("GET", url) as unprompted:
            assert "result" in session.post(url, json=call("announce", revision=None)).json()

            assert any("tools/list_changed" in line for line in unprompted.iter_lines())
