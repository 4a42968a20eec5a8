"""Runs a real Claude Code, Codex or Gemini CLI against a scripted model, in a sandbox.

    host = RealHost("claude", user_home)
    host.gateseal("install", "claude")
    run = host.run([host.shell("touch made")])
    assert (host.project / "made").exists() and run.told == [...]

The sandbox has only loopback, an /etc and /run of its own, and nothing writable but the scratch
home, which is at the same path inside and out. Whatever starts in it ends with it.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import GATESEAL, REPOSITORY, hosts_model, needs_a_real_program

REAL_HOSTS = ("claude", "codex", "gemini")
UNPROMPTED = {
    "claude": ("--permission-mode", "bypassPermissions"),
    "codex": ("--yolo",),
    "gemini": ("--yolo",),
}
"""With these flags nothing but a hook stands between the model and a tool."""
CLOSED = {
    "claude": ("--permission-mode", "acceptEdits"),
    "codex": ("--sandbox", "workspace-write"),
    "gemini": ("--approval-mode", "auto_edit"),
}
"""With these the host edits the project, and asks before it does more."""

INSTALLED = Path(os.environ.get("GATESEAL_TEST_HOSTS") or REPOSITORY / ".cache" / "hosts")
_PROGRAMS = {
    "claude": "claude/node_modules/@anthropic-ai/claude-code-linux-*/claude",
    "codex": "codex/node_modules/.bin/codex",
    "gemini": "gemini/node_modules/.bin/gemini",
}
_HEADLESS = {
    "claude": ("-p", "Begin."),
    "codex": ("exec", "--skip-git-repo-check", "Begin."),
    "gemini": ("-p", "Begin."),
}
_MODEL = f"http://127.0.0.1:{hosts_model.PORT}"
_VARIABLES = {
    "claude": {
        "ANTHROPIC_BASE_URL": _MODEL,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "ENABLE_TOOL_SEARCH": "false",
    },
    "codex": {"SCRIPTED_KEY": "dummy"},
    "gemini": {"GOOGLE_GEMINI_BASE_URL": _MODEL, "GEMINI_API_KEY": "dummy"},
}
_CODEX_CONFIG = f"""\
model_provider = "scripted"
# So that it asks a sandbox's proxy for no server but the test's own.
features.plugins = false
analytics.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{_MODEL}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
"""
_GEMINI_SETTINGS = {
    "model": {"name": "gemini-2.5-flash"},
    "privacy": {"usageStatisticsEnabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
# /proc is mounted before bubblewrap starts, which would mask parts of it. A masked /proc cannot
# be mounted again, as a sandbox inside this one has to.
_NAMESPACES = (
    *("unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child"),
    *("bwrap", "--unshare-user", "--unshare-net", "--unshare-ipc", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--bind", "/proc", "/proc", "--dev", "/dev"),
    *("--tmpfs", "/tmp", "--tmpfs", "/run", "--die-with-parent", "--new-session"),
)


@functools.cache
def _why_no_sandbox():
    if not (shutil.which("bwrap") and shutil.which("unshare")):
        return "bubblewrap and unshare are needed"
    tried = subprocess.run([*_NAMESPACES, "true"], capture_output=True, text=True)
    return f"namespaces are not available: {tried.stderr.strip()}" if tried.returncode else None


@dataclass
class Run:
    returncode: int
    stdout: str
    stderr: str
    told: list[str]
    """What the model was told about each of its calls."""


class Sandbox:
    """`etc` is the folder that is /etc inside, and `bin` comes first on the PATH."""

    def __init__(self, user_home):
        needs_a_real_program()
        if reason := _why_no_sandbox():
            pytest.skip(reason)
        self.home, self.project = user_home, user_home / "project"
        self.scratch = Path(tempfile.mkdtemp(prefix="sandbox", dir=user_home.parent))
        self.etc, self.bin = self.scratch / "etc", self.scratch / "bin"
        self.etc.mkdir()
        self.bin.mkdir()
        # Claude Code refuses its bypass mode to root. Under any id the files are still the
        # tester's own, so a Python that only the tester can read starts as usual.
        self.uid = 1000
        (self.etc / "hosts").write_text("127.0.0.1 localhost\n")
        (self.bin / "gateseal").symlink_to(GATESEAL)
        self.variables = {
            "HOME": str(user_home),
            "PATH": f"{self.bin}:/usr/local/bin:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "npm_config_update_notifier": "false",
        }

    def execute(self, *command, calls=(), input="", timeout=240):
        """Run any command inside, in the project, with the model ready to make `calls`."""
        plan, told = self.scratch / "plan.json", self.scratch / "told.json"
        plan.write_text(json.dumps({"calls": calls, "told": str(told)}))
        told.write_text("[]")
        (self.etc / "passwd").write_text(f"tester:x:{self.uid}:{self.uid}::{self.home}:/bin/bash\n")
        (self.etc / "group").write_text(f"tester:x:{self.uid}:\n")
        # The checkout may itself be under /tmp, which is replaced.
        needed = (REPOSITORY, sys.prefix, sys.base_prefix, INSTALLED)
        done = subprocess.run(
            [
                *(*_NAMESPACES, "--uid", str(self.uid), "--gid", str(self.uid)),
                *(word for path in needed for word in ("--ro-bind-try", path, path)),
                *("--bind", self.home, self.home, "--bind", self.scratch, self.scratch),
                *("--bind", self.etc, "/etc", "--chdir", self.project),
                *("--ro-bind-try", "/etc/alternatives", "/etc/alternatives"),
                *("--ro-bind-try", "/etc/ld.so.cache", "/etc/ld.so.cache"),
                *(sys.executable, "-I", hosts_model.__file__, plan, *command),
            ],
            env=self.variables,
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        return Run(done.returncode, done.stdout, done.stderr, json.loads(told.read_text()))

    def gateseal(self, *arguments, expect=0):
        run = self.execute("gateseal", *arguments)
        assert "Traceback" not in run.stderr, run.stderr
        assert expect in (None, run.returncode), run.stdout + run.stderr
        return run


class RealHost(Sandbox):
    """`mcp_servers` maps a server's name to its command line."""

    def __init__(self, name, user_home, mcp_servers=None):
        programs = sorted(INSTALLED.glob(_PROGRAMS[name]), key=lambda path: len(str(path)))
        if not programs:
            pytest.skip(f"{name} is not in {INSTALLED}; run scripts/install-hosts")
        super().__init__(user_home)
        self.name = name
        (self.bin / name).symlink_to(programs[0])
        if node := shutil.which("node"):
            (self.bin / "node").symlink_to(node)
        self.variables |= _VARIABLES[name]
        servers = (mcp_servers or {}).items()
        self._configure(
            {
                server: {"command": str(program), "args": list(map(str, arguments))}
                for server, (program, *arguments) in servers
            }
        )

    def run(self, calls, *, flags=None, wrapper=()):
        """One headless conversation. `wrapper` goes in front of the host's command line."""
        flags = UNPROMPTED[self.name] if flags is None else flags
        return self.execute(*wrapper, self.name, *_HEADLESS[self.name], *flags, calls=calls)

    def shell(self, command):
        if self.name == "codex":
            return {"name": "exec_command", "input": {"cmd": command}}
        tool = "Bash" if self.name == "claude" else "run_shell_command"
        return {"name": tool, "input": {"command": command}}

    def write(self, path, line):
        if self.name == "codex":
            patch = f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n"
            return {"name": "apply_patch", "input": patch}
        tool = "Write" if self.name == "claude" else "write_file"
        return {"name": tool, "input": {"file_path": str(path), "content": f"{line}\n"}}

    def mcp(self, server, tool, arguments):
        if self.name == "codex":
            return {"name": tool, "namespace": f"mcp__{server}", "input": arguments}
        separator = "__" if self.name == "claude" else "_"
        return {"name": separator.join(("mcp", server, tool)), "input": arguments}

    def _configure(self, servers):
        folder = self.home / f".{self.name}"
        folder.mkdir(exist_ok=True)
        if self.name == "claude":
            (self.home / ".claude.json").write_text(json.dumps({"mcpServers": servers}))
        elif self.name == "codex":
            tables = (
                f"\n[mcp_servers.{name}]\ncommand = {json.dumps(server['command'])}\n"
                f"args = {json.dumps(server['args'])}\n"
                for name, server in servers.items()
            )
            (folder / "config.toml").write_text(_CODEX_CONFIG + "".join(tables))
        else:
            settings = _GEMINI_SETTINGS | {"mcpServers": servers}
            (folder / "settings.json").write_text(json.dumps(settings, indent=2))
            trusted = {str(self.project): "TRUST_FOLDER"}
            (folder / "trustedFolders.json").write_text(json.dumps(trusted))
