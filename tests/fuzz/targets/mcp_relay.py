"""Whatever a client and a server say, no call passes unsealed, and no request is left open."""

import functools
import json
import os

from fuzz.edits import Edits, scripts
from fuzz.readers import calls_in
from gateseal.gate import open_gate
from support.mcp import STATELESS, request
from support.mcp_wired import Wired

LISTING = {
    "result": {
        "tools": [
            {"name": "echo", "inputSchema": {"properties": {"to": {"x-mcp-header": "To"}}}},
            {"name": "launch", "annotations": {"destructiveHint": True}},
        ]
    }
}


def _call(id, name="echo", **params):
    return {
        "client": request(id, "tools/call", STATELESS, {"progressToken": id}, name=name, **params)
    }


def _notice(side, method, **params):
    return {side: {"method": f"notifications/{method}", "params": params}}


CONVERSATIONS = [
    [
        _call(1, arguments={"to": "a"}),
        _notice("server", "progress", progressToken=1),
        {"server": {"id": 1, "result": {"resultType": "input_required", "requestState": "s"}}},
        _call(2, arguments={"to": "a"}, requestState="s", inputResponses={}),
        {"server": {"id": None, "error": {"code": 1, "message": "No"}}, "about": 2},
    ],
    [
        _call(1, task={}),
        {"server": {"id": 1, "result": {"task": {"taskId": "t", "status": "working"}}}},
        {"client": request(2, "tasks/result", taskId="t")},
        _notice("server", "tasks/status", taskId="t", status="failed"),
        {"server": [{"id": 2, "result": {"isError": False}}, {"id": 0, "method": "roots/list"}]},
        {"client": {"id": 0, "result": {}, "error": None}},
    ],
    [
        {"client": [request(1, "tools/list", cursor=None), request(2, "ping")]},
        {"server": [{"id": 1, **LISTING}, {"id": 2, "result": {}}]},
        _notice("server", "tools/list_changed"),
        _call(3, "launch"),
        {"client": request(4, "resources/read", uri="file:///a")},
        _notice("client", "cancelled", requestId=4),
        {"server": {"id": 4, "result": {}}},
    ],
    [{"listing": {"error": {"code": 1, "message": "No"}}}, _call(1)],
    [{"listing": LISTING}, _call(1, arguments={"to": 1})],
]


def seeds():
    return scripts(len(CONVERSATIONS))


def feed(data):
    edits = Edits(data)
    steps = [step for step in edits.to_lines(edits.pick(CONVERSATIONS)) if isinstance(step, dict)]
    listing = next((step["listing"] for step in steps if "listing" in step), None)
    # A server that does not answer for its list is waited for, which has a test of its own.
    is_whole = isinstance(listing, dict) and not listing.keys() - {"result", "error"}
    wired = Wired(_keeper(os.environ["HOME"]), listing if is_whole else LISTING)
    for step in steps:
        for side in step.keys() & {"client", "server"}:
            line = json.dumps(step[side]).encode()
            line = edits.to_bytes(line) if edits.below(8) == 1 else line
            if side == "server":
                wired.server_says(line, step["about"] if type(step.get("about")) is int else None)
            else:
                _client_says(wired, line.replace(b"\n", b" "))
    sealed = wired.close()

    assert not wired.relay.open.is_busy
    assert len(sealed) - sealed.count("ask") - sealed.count("deny") == 2 * sealed.count("allow")


def _client_says(wired, line):
    before = len(wired.forwarded)
    wired.client_says(line)
    for forwarded in wired.forwarded[before:]:
        if any(calls_in(forwarded)):
            assert forwarded == line
            released = wired.relay.open.get(json.loads(line)["id"]).release
            sealed = wired.keeper.home.store.record(released.answer.seq)
            assert sealed.read_body().data["decision"] == "allow"


@functools.cache
def _keeper(home):
    return open_gate(None, create=True)
