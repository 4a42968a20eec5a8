"""A hook that decides in its own process."""

import os
from collections.abc import Callable
from contextlib import suppress

from gateseal.adapters.service.lifecycle import cycle_socket, start_service
from gateseal.gate import Caller, Delivery, GateInterface, is_isolated, open_gate
from gateseal.gate.remote import RemoteGate
from gateseal.home import Home
from gateseal.hosts.respond import respond


def decide_here(
    arguments: list[str], nonce: str, payload: bytes, present: Callable[[], bool]
) -> int:
    """For the client. If the service sealed an answer before it went quiet, the nonce finds it."""
    host, home, *policy = arguments
    if not is_isolated():
        start_service(Home(home))
    caller = Caller(present=present, delivery=Delivery(nonce), hook=os.getpid())
    return answer_here(host, home, policy[0] if policy else None, payload, caller)


def _keeper(home: str | None, policy: str | None, cycle: int | None) -> GateInterface:
    if cycle is not None and not is_isolated() and cycle_socket(Home(home), cycle).exists():
        return RemoteGate(cycle_socket(Home(home), cycle))
    return open_gate(home, policy)


def answer_here(
    host: str, home: str | None, policy: str | None, payload: bytes, caller: Caller
) -> int:
    """Write the reply to this process's streams, and give its exit code."""
    reply = respond(host, payload, lambda: _keeper(home, policy, caller.cycle), caller)
    for descriptor, text in ((2, reply.stderr), (1, reply.stdout)):
        # The exit code is the answer. A failed write must not turn a 2 into a 1, which allows.
        with suppress(OSError), open(descriptor, "wb", closefd=False) as stream:
            stream.write(text.encode())
    return reply.code
