"""Proof that an installed command blocks: it is sent a call that every policy denies."""

import json
import os
import pwd
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateseal.adapters.hooks.handlers import handlers_for
from gateseal.adapters.hooks.hosts import CODEX, COPILOT, CURSOR, GEMINI, Host
from gateseal.adapters.hooks.replies import BLOCK
from gateseal.adapters.hooks.settings import SettingsFile
from gateseal.adapters.hooks.survey import command_of, entries_in
from gateseal.adapters.scratch import scratch_folder
from gateseal.adapters.service.lifecycle import take_lock
from gateseal.errors import VerificationError
from gateseal.evidence.home_checks import check_custody
from gateseal.home import Home
from gateseal.text import shorten

SESSION = "gateseal-probe"

_RULE = "protect-hooks"
_SECONDS = 60


def failure_to_block(host: Host, command: str, home: Home) -> str | None:
    """What went wrong, if anything. Only the hook is run, so the call itself never happens."""
    if "\0" in command:
        return "it could not be started: its command holds a zero byte."
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", command],
            input=json.dumps(_forbidden_call(host)),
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
        saved = SettingsFile.read(file, takes_comments=host.takes_comments)
        gate = next(entry for entry in entries_in(saved) if entry.event == host.before)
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
        lock = take_lock(stand_in)  # so that no service is started for it
        try:
            return failure_to_block(host, command_of(handler), stand_in)
        finally:
            if lock is not None:
                lock.release()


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


def _forbidden_call(host: Host) -> dict[str, object]:
    path = "/a-test-by-gateseal-doctor/.claude/settings.json"
    tool, arguments = "Write", {"file_path": path, "content": ""}
    if host is CODEX:
        patch = f"*** Begin Patch\n*** Add File: {path}\n+\n*** End Patch\n"
        tool, arguments = "apply_patch", {"command": patch}
    elif host is GEMINI:
        tool = "write_file"
    elif host is COPILOT:
        arguments = {"path": path, "file_text": ""}
        return {"sessionId": SESSION, "cwd": "/", "toolName": "create", "toolArgs": arguments}
    return {
        "conversation_id" if host is CURSOR else "session_id": SESSION,
        "cwd": "/",
        "hook_event_name": host.before,
        "tool_name": tool,
        "tool_input": arguments,
    }
