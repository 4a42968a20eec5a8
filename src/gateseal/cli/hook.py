"""`gateseal hook`, which neither uses the service nor starts it. It loads no Typer."""

import os
from contextlib import suppress


def run_hook(host: str, home: str | None, policy: str | None) -> int:
    """The exit code. Hosts run the call on any other failure than 2, so every fault gives 2."""
    try:
        return _answer(host, home, policy)
    except BaseException as fault:
        with suppress(OSError):
            os.write(2, f"Gateseal blocked this action: it failed with {fault!a}.\n".encode())
        return 2


def _answer(host: str, home: str | None, policy: str | None) -> int:
    # These are imported here so that a broken installation blocks the call too.
    from gateseal.adapters.service import client
    from gateseal.adapters.service.hook import answer_here
    from gateseal.gate import Caller

    client.keep_deadline()
    try:
        payload = client.read_payload()
    except OSError:
        payload = b""  # which is refused
    caller = Caller(present=client.host_is_present, hook=os.getpid())
    return answer_here(host, home, policy, payload, caller)
