"""A client's message is refused, or every reader finds in it just the call that is judged."""

from fuzz.readers import calls_in
from gateseal.errors import InputError
from gateseal.mcp.framing import on_one_line
from gateseal.mcp.messages import read_leniently, read_strictly

CALL = b'"method":"tools/call","params":{"name":"echo","arguments":{"path":"a","n":[1.0]}}'


def seeds():
    return [
        b'{"jsonrpc":"2.0","id":1,%b}' % CALL,
        b'{"id":"a","method":"resources\\/read","params":{"uri":"file:///a","_meta":{}}}',
        b'[{"id":1,"method":"ping"},{"method":"notifications/initialized"}]',
        b'{"id":1,"method":"ping","params":\r\n{"id":2,%b}\n}' % CALL,
        b'{"id":1,"method":"ping","x\\u0000":"\xe2\x80\xa8","Other":"tools/call"}',
        b'{"id":1,"result":{"method":"tools/call"}}',
    ]


def feed(data):
    read_leniently(data)
    _check(data.partition(b"\n")[0], headers=None)
    _check(data, headers={})


def _check(data, headers):
    try:
        [first, *_] = read_strictly(data, headers).messages
    except InputError:
        return
    # Over HTTP a server reads the whole body, which a line of it means the same as.
    found = list(calls_in(on_one_line(data)))
    assert bool(found) == first.is_gated
    for call in found:
        assert call["method"] == first.method
        for member in ("name", "uri"):
            if isinstance(judged := first.params.get(member), str):
                assert call["params"][member] == judged
        assert _count(call["params"].get("arguments")) == _count(first.params.get("arguments"))


def _count(value):
    """No reader may lose a value by taking two keys for one."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count, inner))
