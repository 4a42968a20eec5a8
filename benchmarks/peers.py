"""Finds the peers that scripts/install-benchmark-peers has installed, and starts their hooks."""

import importlib
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType

FOLDER = Path(__file__).resolve().parents[1] / ".cache" / "peers"
LIBRARIES = FOLDER / "libraries"
_call_ids = itertools.count()


def find(name: str, place: str) -> Path | None:
    if (FOLDER / place).exists():
        return FOLDER / place
    print(f"skipped {name}, which is not installed")
    return None


def library(name: str) -> ModuleType | None:
    if find(name, f"libraries/{name}") is None:
        return None
    sys.path.append(str(LIBRARIES))
    return importlib.import_module(name)


def cc_safety_net(file: str) -> Path | None:
    return find("cc-safety-net", f"node/node_modules/cc-safety-net/dist/{file}")


def event(tool: str, input: dict[str, object], name: str = "PreToolUse") -> bytes:
    """What Claude Code gives a hook."""
    members = {"hook_event_name": name, "session_id": "bench", "cwd": os.getcwd()}
    call = {"tool_name": tool, "tool_input": input, "tool_use_id": f"call-{next(_call_ids)}"}
    return json.dumps(members | call).encode()


@contextmanager
def hooks(user_home: Path) -> Iterator[dict[str, list[str]]]:
    """The command of each peer's Claude Code hook, with its default settings."""
    with ExitStack() as stack:
        commands = {}
        if script := cc_safety_net("bin/cc-safety-net.js"):
            commands["cc-safety-net"] = ["node", str(script), "hook", "--claude-code"]
        if program := find("HOL Guard", "hol-guard/bin/hol-guard"):
            commands["HOL Guard"] = stack.enter_context(_hol_guard(program, user_home))
        yield commands


@contextmanager
def _hol_guard(program: Path, user_home: Path) -> Iterator[list[str]]:
    try:
        subprocess.run([program, "install", "claude-code"], capture_output=True, check=True)
        installed = json.loads((user_home / ".claude" / "settings.json").read_text())["hooks"]
        start, before = (
            [hook["command"], *hook.get("args", [])]
            for hook in (installed[name][0]["hooks"][0] for name in ("SessionStart", "PreToolUse"))
        )
        subprocess.run(start, input=event("", {}, "SessionStart"), capture_output=True)
        yield before
    finally:
        subprocess.run([program, "daemon", "stop"], capture_output=True)
