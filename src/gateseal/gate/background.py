"""What follows a commit and is never waited for: telling of a hold, anchoring, and retention.

Each runs in a process of its own, which outlives a hook. Nothing that it does or says comes back.
"""

import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from gateseal import locks, notices
from gateseal.home import Home
from gateseal.policy.settings import AnchorSettings, NotifySettings
from gateseal.processes import python_command
from gateseal.store.tickets import Ticket
from gateseal.text import sha256

# Programs that are started, and never imported here.
_ANCHORING = "gateseal.evidence.witness.background"
_RETENTION = "gateseal.evidence.retention"
_DAY_SECONDS = 86_400


def notify(
    home: Home, settings: NotifySettings, ticket: Ticket, environment: Mapping[str, str]
) -> None:
    if not notices.destinations(settings, environment):
        return
    about = (ticket.id, ticket.labels.tool or "", ticket.project, ticket.rules)
    job = notices.Job(settings, notices.notice_of(settings, *about), str(home.path))
    with suppress(OSError):
        # A destination's URL is a secret, so the job is no argument.
        process = _start(python_command(notices.__name__), stdin=subprocess.PIPE, env=environment)
        if process.stdin:
            with process.stdin:
                process.stdin.write(msgspec.json.encode(job))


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


def expire_details_daily(home: Home) -> None:
    stamp = home.path / "retention.lock"
    with suppress(OSError, RuntimeError):
        if not (stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _DAY_SECONDS):
            stamp.touch(0o600)
            _start(python_command(_RETENTION, str(home.path)), stdin=subprocess.DEVNULL)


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
