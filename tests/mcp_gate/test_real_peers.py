"""The official clients and servers, and real hosts, with the proxy between them."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, types

import support
from support import GATESEAL
from support.hosts import REAL_HOSTS, RealHost
from support.mcp import PEERS, everything_over_http, listening, peer, story, ticket_in

SUPPORT = Path(support.__file__).parent
CLIENTS = ["python", "sdk", "client"]
RULES = """
[rules.no-environment]
decision = "deny"
when = { tool = "mcp:everything/get-env" }

[rules.sums]
decision = "ask"
when = { tool = "get-sum" }
"""


class Said(NamedTuple):
    failed: bool
    text: str
    progress: list


def proxy(*arguments):
    return [GATESEAL, "mcp", *map(str, arguments)]


def python_client(target, **options):
    if isinstance(target, str):
        return Client(target, **options)
    command = StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ))
    return Client(command, **options)


@contextmanager
def real_client(flavour, target):
    """Yields a function that calls a tool. `target` is a URL or a command."""
    if flavour == "python":
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(python_client(target)) as client,
        ):

            async def call(name, arguments):
                progress = []

                async def note(done, total, message):
                    progress.append(done)

                result = await client.call_tool(name, arguments, progress_callback=note)
                return Said(result.is_error, result.content[0].text, progress)

            yield lambda name, **arguments: portal.call(call, name, arguments)
        return
    driver = [peer("server-everything")[0], SUPPORT / "mcp_client.mjs", PEERS, flavour]
    driver += [target] if isinstance(target, str) else target
    with subprocess.Popen(driver, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:

        def call(name, **arguments):
            print(json.dumps({"name": name, "arguments": arguments}), file=node.stdin, flush=True)
            return Said(**json.loads(node.stdout.readline()))

        yield call
        node.stdin.close()
        assert node.wait(60) == 0


@pytest.mark.parametrize("flavour", CLIENTS)
def test_the_filesystem_server_is_allowed_denied_and_held(flavour, project, approver, cli):
    notes, key = project / "notes.txt", project / "id_rsa"
    notes.write_text("first")
    key.write_text("private")
    write = {"path": str(notes), "content": "second"}

    with real_client(flavour, proxy("--", *peer("server-filesystem", project))) as call:
        assert call("read_text_file", path=str(notes)).text == "first"
        denied = call("read_multiple_files", paths=[str(notes), str(key)])
        assert denied.failed and "rule credentials" in denied.text

        held = call("write_file", **write)
        assert held.failed and "destructive" in held.text and notes.read_text() == "first"
        approver.approve(ticket_in(held.text))
        assert not call("write_file", **write).failed and notes.read_text() == "second"

        notes.write_text("third")
        assert call("write_file", **write).failed and notes.read_text() == "third"

    assert story(cli).count("succeeded") == 2
    assert cli.json("verify")["released_by_grant"] == 1


@pytest.mark.parametrize(
    ("flavour", "client_side", "server_side"),
    [
        *((flavour, "stdio", "stdio") for flavour in CLIENTS),
        *((flavour, "http", "streamableHttp") for flavour in CLIENTS),
        ("python", "stdio", "streamableHttp"),
        ("python", "http", "stdio"),
        ("sdk", "stdio", "sse"),
    ],
)
def test_the_everything_server_is_allowed_denied_and_held(
    flavour, client_side, server_side, approver, write_policy, cli
):
    write_policy(RULES)
    with ExitStack() as stack:
        options = ["--name", "everything"]
        if server_side == "stdio":
            options += ["--", *peer("server-everything")]
        else:
            options += ["--url", stack.enter_context(everything_over_http(server_side))]
        target = (
            proxy(*options) if client_side == "stdio" else stack.enter_context(listening(*options))
        )
        call = stack.enter_context(real_client(flavour, target))

        assert call("echo", message="héllo").text == "Echo: héllo"
        assert call("trigger-long-running-operation", duration=1, steps=3).progress[:2] == [1, 2]
        assert "rule no-environment" in call("get-env").text
        approver.approve(ticket_in(call("get-sum", a=1, b=2).text))
        assert "is 3" in call("get-sum", a=1, b=2).text
        assert call("get-sum", a=1, b=2).failed
        with approver.approving_everything():
            assert "is 4" in call("get-sum", a=2, b=2).text

    assert story(cli).count("succeeded") == 4
    assert cli.json("verify")["released_by_grant"] == 2


@pytest.mark.parametrize("client_side", ["stdio", "http"])
def test_the_sdks_own_rounds_spend_one_grant(client_side, project, approver, cli):
    launches = project / "launches"
    options = ["--", sys.executable, "-I", SUPPORT / "mcp_sdk_server.py", launches]

    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"code": "1234"})

    async def converse(target):
        async with python_client(target, elicitation_callback=answer) as client:
            await client.call_tool("launch", {})
            approver.approve()
            return [(await client.call_tool("launch", {})).is_error for _ in range(2)]

    with ExitStack() as stack:
        target = (
            proxy(*options) if client_side == "stdio" else stack.enter_context(listening(*options))
        )
        assert asyncio.run(converse(target)) == [False, True]

    assert launches.read_text() == "1234\n"
    assert sorted(story(cli)) == ["allow", "ask", "ask", "succeeded"]


def test_a_real_servers_task_is_sealed_when_it_ends(connect, cli):
    client = connect(to=["--", *peer("server-everything")])

    task = client.call("simulate-research-query", {"topic": "gates"}, task={"ttl": 60_000})
    result = client.ask("tasks/result", taskId=task["result"]["task"]["taskId"])

    client.close()
    assert "gates" in result["result"]["content"][0]["text"]
    assert story(cli) == ["allow", "succeeded"]


def test_the_conformance_suite_does_no_worse_through_the_proxy(project):
    if subprocess.run(peer("conformance", "--version"), capture_output=True).returncode:
        pytest.skip("the conformance suite does not start; it needs Node 22")
    (project / "allow.toml").write_text('default = "allow"')

    def passed(url, folder):
        suite = peer("conformance", "server", "--url", url, "--output-dir", project / folder)
        subprocess.run(suite, capture_output=True, timeout=200)
        reports = (json.loads(file.read_text()) for file in project.glob(f"{folder}/*/checks.json"))
        return {
            check["id"] for report in reports for check in report if check["status"] == "SUCCESS"
        }

    with (
        everything_over_http() as direct,
        listening("--policy", "allow.toml", "--url", direct) as url,
    ):
        directly, proxied = passed(direct, "direct"), passed(url, "proxied")

    assert len(directly) > 10 and directly <= proxied
    assert "localhost-host-rebinding-rejected" in proxied - directly


@pytest.mark.parametrize("name", REAL_HOSTS)
def test_a_real_host_with_hook_and_proxy_asks_once_and_runs_once(
    name, user_home, project, approver, cli
):
    (project / "notes.txt").write_text("plain words")
    (project / "id_rsa").write_text("private words")
    (project / ".env").write_text("KEY=guarded")
    host = RealHost(name, user_home, mcp_servers={"files": peer("server-filesystem", project)})
    host.gateseal("install", name, "--mcp")

    def read(file):
        return host.mcp("files", "read_text_file", {"path": str(project / file)})

    # The hook cannot see the server's hint, so only the proxy holds this one.
    write = host.mcp("files", "write_file", {"path": str(project / "new.txt"), "content": "new"})
    first = host.run([read("notes.txt"), read("id_rsa"), read(".env"), write])

    assert "plain words" in first.told[0], first
    assert "rule credentials" in first.told[1] and not (project / "new.txt").exists()
    for told in first.told[2:]:
        approver.approve(ticket_in(told))
    second = host.run([read(".env"), write, read(".env"), write])

    assert "KEY=guarded" in second.told[0] and (project / "new.txt").read_text() == "new", second
    assert "holding" in second.told[2] and "holding" in second.told[3]
    assert sum("pass" in record["data"] for record in cli.records()) == 1
    assert cli.json("verify")["ok"]
