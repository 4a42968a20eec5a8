"""What follows a commit and is never waited for: telling of a hold, and anchoring new records.

Each runs in a process of its own, which outlives a hook. Nothing that it does or says comes back.
"""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from gateseal import locks
from gateseal.home import Home
from gateseal.policy.settings import AnchorSettings, NotifySettings
from gateseal.processes import python_command
from gateseal.text import sha256

# A program that is started, and never imported here.
_ANCHORING = "gateseal.evidence.witness.background"

_TIMEOUT_SECONDS = 30
# An agent chooses the tool's name, and it ends up in an argument or a chat message.
_UNSAFE_IN_A_NAME = re.compile(r"[^\w:./-]|^-", re.ASCII)
_PLACEHOLDER = re.compile(r"\{(ticket|tool|link)\}")


def notify(
    settings: NotifySettings, ticket: str, tool: str, environment: Mapping[str, str]
) -> None:
    if not (settings.command or settings.webhook):
        return
    job = {
        "command": settings.command,
        "webhook": settings.webhook,
        "ticket": ticket,
        "tool": _UNSAFE_IN_A_NAME.sub("_", tool[:100]),
        # Never with the console's token: a notice passes through other people's servers.
        "link": settings.console and f"{settings.console.rstrip('/')}/#ticket={ticket}",
    }
    with suppress(OSError):
        # A webhook's URL is a secret, so the job is no argument.
        process = _start(python_command(__name__), stdin=subprocess.PIPE, env=environment)
        if process.stdin:
            with process.stdin:
                process.stdin.write(json.dumps(job).encode())


def anchor_soon(home: Home, settings: AnchorSettings) -> None:
    """Start a process that delivers checkpoints, unless one is about."""
    job = msgspec.json.encode(settings).decode()
    # Policies that share a home may name different destinations, so each set has its own turn.
    turn_file = f"{home.path}/anchor-{sha256(job)[:16]}.lock"
    with suppress(OSError, RuntimeError):
        if turn := locks.claim(turn_file, patience=0):
            command = python_command(_ANCHORING, str(home.path), str(turn.descriptor), job)
            try:
                _start(command, stdin=subprocess.DEVNULL, pass_fds=[turn.descriptor])
            finally:
                turn.leave_to_child()


def _start(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    process = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
        **options,
    )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def deliver(
    command: list[str], webhook: str | None, ticket: str, tool: str, link: str | None
) -> None:
    import httpx

    text = f"Gateseal is holding a call to {tool}. Run: gateseal approve {ticket}"
    notice = {"ticket": ticket, "tool": tool, "text": text}
    if link:
        notice |= {"link": link, "text": f"Gateseal is holding a call to {tool}. Read it: {link}"}
    if webhook:
        with suppress(httpx.HTTPError, httpx.InvalidURL):
            httpx.post(webhook, json=notice, timeout=_TIMEOUT_SECONDS)
    if command:
        subprocess.run(
            [_PLACEHOLDER.sub(lambda name: notice.get(name[1], ""), word) for word in command],
            input=json.dumps(notice).encode(),
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )


if __name__ == "__main__":
    deliver(**json.load(sys.stdin))
