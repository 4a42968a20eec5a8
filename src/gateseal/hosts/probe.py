"""Proof that an installed command blocks: it is sent a call that every policy denies."""

import json
import os
import pwd
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateseal import locks
from gateseal.errors import VerificationError
from gateseal.evidence.home_checks import check_custody
from gateseal.home import Home
from gateseal.hosts.base import Host
from gateseal.hosts.events import BLOCK
from gateseal.hosts.handlers import handlers_for
from gateseal.hosts.settings import command_of
from gateseal.scratch import scratch_folder
from gateseal.text import shorten

SESSION = "gateseal-probe"

_FORBIDDEN = "/a-test-by-gateseal-doctor/.claude/settings.json"
_RULE = "protect-hooks"
_SECONDS = 60


def failure_to_block(host: Host, command: str, home: Home) -> str | None:
    """What went wrong, if anything. Only the hook is run, so the call itself never happens."""
    if "\0" in command:
        return "it could not be started: its command holds a zero byte."
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", command],
            input=json.dumps(host.write_event(SESSION, _FORBIDDEN)),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
            cwd="/",
            **_as_owner_of(home),
        )
    except subprocess.TimeoutExpired:
        return f"it gave no answer in {_SECONDS} s."
    except OSError as error:
        return f"it could not be started: {error.strerror}."
    if done.returncode != BLOCK or not done.stderr.strip():
        return f"it let a forbidden call through (exit {done.returncode})."
    if f"(rule {_RULE})" not in done.stderr:
        return f"it blocks every call without judging it:\n{shorten(done.stderr.strip(), 1500)}"
    return None


def prove_installed(host: Host, file: Path, home: Home) -> None:
    """Raises `VerificationError` unless the hook that was just written to `file` blocks."""
    if belongs_to_another(home):
        # Only the real command, run as that user, shows that they can reach all that it needs.
        gate = next(
            entry for entry in host.entries_in(host.read(file)) if entry.event == host.before
        )
        failure = failure_to_block(host, gate.command, home)
    elif (custody := check_custody(home)).status == "problem":
        raise VerificationError(f"Nothing was installed. {custody.message}")
    else:
        failure = _failure_in_rehearsal(host, file, home)
    if failure:
        raise VerificationError(f"Nothing was installed. The hook was tried, and {failure}")


def _failure_in_rehearsal(host: Host, file: Path, home: Home) -> str | None:
    """The same proof on a throwaway home, so that the real ledger gets no made-up call."""
    with scratch_folder(home) as folder:
        stand_in = Home(folder / "home").ensure()
        handler = handlers_for(host, file, stand_in, None, ingest=False)[host.before]
        stand_in.service_lock_file.touch()
        with locks.acquire(stand_in.service_lock_file, 0):  # so that no service is started for it
            return failure_to_block(host, command_of(handler), stand_in)


def belongs_to_another(home: Home) -> bool:
    """Under sudo. Files that root made in such a home would lock its owner out."""
    return os.geteuid() == 0 and home.path.exists() and home.path.stat().st_uid != 0


def _as_owner_of(home: Home) -> dict[str, Any]:
    if not belongs_to_another(home):
        return {}
    owner = home.path.stat()
    environment = {"HOME": str(home.path.parent), "PATH": os.defpath}
    with suppress(KeyError):
        environment["HOME"] = pwd.getpwuid(owner.st_uid).pw_dir
    return {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": [], "env": environment}
