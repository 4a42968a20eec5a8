"""Messages and headers that no honest peer writes. None may stop the proxy or leave a call open."""

import bisect
import json

import httpx
import pytest

from gateseal.errors import InputError
from gateseal.mcp import framing
from gateseal.mcp.endpoint import Access
from gateseal.mcp.headers import HeaderMismatch, with_mirrors
from gateseal.mcp.messages import read_leniently, read_strictly
from gateseal.mcp.remote import Refused
from support.mcp import request
from support.mcp_wired import Wired

ECHO = request(1, "tools/call", name="echo")
TOKEN = "a-token-that-is-long-enough"


def test_an_answer_whose_id_is_not_unicode_is_refused_to_both_sides():
    wired = Wired()

    wired.client_says({"id": "\ud800", "result": {}})

    assert "surrogate" in wired.heard()[0]["error"]["message"]
    assert json.loads(wired.forwarded[0])["id"] == "\ud800"
    assert wired.close() == ["deny"]


@pytest.mark.parametrize(
    "shape",
    [b'{"id":1,"error":{"message":%b}}', b'[{"id":1,"result":%b}]'],
)
def test_a_reply_that_is_nested_as_deeply_as_can_be_read_still_ends_its_call(shape):
    def reply(depth):
        return shape % (b"[" * depth + b"]" * depth)

    too_deep = bisect.bisect(
        range(2**20), False, key=lambda n: not read_leniently(reply(n)).messages
    )
    wired, depths = Wired(), range(too_deep - 8, too_deep + 2)

    for depth in depths:
        wired.client_says(ECHO)
        wired.server_says(reply(depth))

    assert [each.settles for each in wired.deliveries] == [1] * len(depths)
    assert len(wired.close()) == 2 * len(depths)


def test_a_refusal_to_list_tools_is_passed_on_as_valid_json():
    error = b'{"code":1,"message":"No","data":1e999}'
    wired = Wired()
    wired.server_says = lambda reply: wired.relay.router.from_server(
        b'{"id":"%b","error":%b}' % (reply["id"].encode(), error)
    )

    wired.client_says(ECHO)

    assert b'"data":1e999' in wired.deliveries[0].data and wired.close() == ["deny"]


@pytest.mark.parametrize(
    ("value", "header", "agrees"),
    [
        ("9007199254740992", "9007199254740993", False),
        ("0.1", "0.10000000000000001", False),
        ("1.0000000000000001", "1", False),
        ("1e99999999999999999999", "1", False),
        ("1e2", "100", True),
        ("1e+21", "1e+21", True),
        ("42", "42.0", True),
        ("1", "true", False),
    ],
)
def test_a_header_agrees_only_with_the_very_same_number(value, header, agrees):
    body = json.dumps(request(1, "tools/call", name="t", arguments={"n": "N"})).replace(
        '"N"', value
    )
    payload = read_strictly(body.encode(), {"mcp-param-n": header})

    try:
        passed = with_mirrors(payload, {"mcp-param-n": ("n",)}) is payload
    except HeaderMismatch:
        passed = False

    assert passed == agrees


@pytest.mark.parametrize("name", ["localhost:x", "localhost/x", "local\thost", "[localhost]", ""])
def test_a_host_or_origin_is_taken_only_whole(name):
    access = Access("8080", None)

    assert access.objection({"host": name})[0] == 403
    assert access.objection({"host": "localhost", "origin": f"http://{name}"})[0] == 403


def test_an_allowed_name_may_be_given_with_its_port():
    access = Access("8080", TOKEN, ["Gate.Test:8443"])

    assert not access.objection({"host": "gate.test:8443", "authorization": f"Bearer {TOKEN}"})


@pytest.mark.parametrize(
    ("token", "name", "complaint"),
    [
        (TOKEN, "", "--allow-host takes"),
        (TOKEN, "https://gate.test", "--allow-host takes"),
        (f"{TOKEN}\u00e9", "gate.test", "ASCII"),
        ("short", "gate.test", "at least 16"),
    ],
)
def test_a_name_or_token_that_no_request_could_match_is_refused(token, name, complaint):
    with pytest.raises(InputError, match=complaint):
        Access("8080", token, [name])


@pytest.mark.parametrize(("given", "passed"), [("30", {"retry-after": "30"}), ("30\u2009s", {})])
def test_retry_after_is_passed_on_only_if_a_response_can_carry_it(given, passed):
    answer = httpx.Response(429, headers={b"retry-after": given.encode()})

    assert Refused(answer, b"").status == (429, passed)


def test_a_stream_means_what_it_does_to_a_browser():
    reader, mark = framing.Reader(1000), b"\xef\xbb\xbf"

    events = reader.feed(b"%bid: 1\ndata: a\n\nid: 2\0\n%bdata: b\n\n" % (mark, mark))

    assert ([event.data for event in events], reader.last_id) == ([b"a"], b"1")
