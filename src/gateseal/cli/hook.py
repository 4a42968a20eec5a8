"""`gateseal hook`, which neither uses the service nor starts it. It loads no Typer."""

import os

from gateseal.adapters.service import client
from gateseal.adapters.service.hook import answer_here
from gateseal.gate import Caller


def run_hook(host: str, home: str | None, policy: str | None) -> int:
    client.keep_deadline()
    try:
        payload = client.read_payload()
    except OSError:
        payload = b""  # which is refused
    caller = Caller(present=client.host_is_present, hook=os.getpid())
    return answer_here(host, home, policy, payload, caller)
