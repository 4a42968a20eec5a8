"""A hook that decides in its own process."""

from collections.abc import Callable
from contextlib import suppress

from gateseal.adapters.hooks import respond
from gateseal.adapters.service import client
from gateseal.adapters.service.lifecycle import cycle_socket, start_service
from gateseal.gate import Caller, Delivery, Keeper, is_isolated, keeper_for
from gateseal.gate.remote import RemoteKeeper
from gateseal.home import Home


def run_hook(host: str, home: str | None, policy: str | None) -> int:
    """`gateseal hook`, which neither uses the service nor starts it."""
    client.keep_deadline(host)
    try:
        payload = client.read_payload()
    except OSError:
        payload = b""  # which is refused
    return _answer(host, home, policy, payload, Caller(present=client.host_is_present))


def decide_here(
    arguments: list[str], nonce: str, payload: bytes, present: Callable[[], bool]
) -> int:
    """For the client. If the service sealed an answer before it went quiet, the nonce finds it."""
    host, home, *policy = arguments
    if not is_isolated():
        start_service(Home(home))
    caller = Caller(present=present, delivery=Delivery(nonce))
    return _answer(host, home, policy[0] if policy else None, payload, caller)


def _keeper(home: str | None, policy: str | None, cycle: int | None) -> Keeper:
    if cycle is not None and not is_isolated() and cycle_socket(Home(home), cycle).exists():
        return RemoteKeeper(cycle_socket(Home(home), cycle))
    return keeper_for(home, policy)


def _answer(host: str, home: str | None, policy: str | None, payload: bytes, caller: Caller) -> int:
    reply = respond(host, payload, lambda: _keeper(home, policy, caller.cycle), caller)
    for descriptor, text in ((2, reply.stderr), (1, reply.stdout)):
        # The exit code is the answer. A failed write must not turn a 2 into a 1, which allows.
        with suppress(OSError), open(descriptor, "wb", closefd=False) as stream:
            stream.write(text.encode())
    return reply.code
