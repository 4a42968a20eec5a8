"""Runs a real agent host against a scripted model, in a sandbox.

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

import certifi
import pytest
import yaml

from gateseal.hosts import HOSTS, Places
from support import GATESEAL, REPOSITORY, hosts_model, needs_a_real_program

REAL_HOSTS = ("claude", "codex", "gemini")
"""Those that have permission modes, and whose transcripts the tests read."""
EVERY_HOST = (*REAL_HOSTS, "copilot", "hermes", "opencode", "pi", "cline")
UNPROMPTED = {
    "claude": ("--permission-mode", "bypassPermissions"),
    "codex": ("--yolo",),
    **dict.fromkeys(("gemini", "copilot", "hermes"), ("--yolo",)),
    "opencode": ("--auto",),
    "pi": (),
    "cline": ("--act", "--auto-approve", "true"),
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
    "copilot": "copilot/node_modules/@github/copilot-linux-*/copilot",
    "hermes": "hermes/bin/hermes",
    "opencode": "opencode/node_modules/opencode-linux-*/bin/opencode",
    "pi": "pi/node_modules/.bin/pi",
    "cline": "cline/node_modules/@cline/cli-linux-*/bin/cline",
}
_HEADLESS = {
    "claude": ("-p", "Begin."),
    "codex": ("exec", "--skip-git-repo-check", "Begin."),
    **dict.fromkeys(("gemini", "copilot", "pi"), ("-p", "Begin.")),
    "hermes": ("--oneshot", "Begin."),
    "opencode": ("run", "Begin."),
    "cline": ("Begin now.",),
}
# The shell tool, the tool that writes a file, and that one's two arguments.
_TOOLS = {
    "claude": ("Bash", "Write", "file_path", "content"),
    "gemini": ("run_shell_command", "write_file", "file_path", "content"),
    "copilot": ("bash", "create", "path", "file_text"),
    "hermes": ("terminal", "write_file", "path", "content"),
    "opencode": ("bash", "write", "filePath", "content"),
    "pi": ("bash", "write", "path", "content"),
    "cline": ("run_commands", "editor", "path", "new_text"),
}
_MCP_NAMES = {"gemini": "mcp_{}_{}", "copilot": "{}-{}", "opencode": "{}_{}", "cline": "{}__{}"}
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
    "copilot": {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{_MODEL}/v1",
        "COPILOT_MODEL": "scripted",
        "SSL_CERT_FILE": certifi.where(),  # It does not start with none.
    },
    "hermes": {},
    # It would spend a minute on trying to fetch a package for plugins, which ours does not need.
    "opencode": {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"},
    "pi": {"PI_OFFLINE": "1"},
    "cline": {"CLINE_TELEMETRY_DISABLED": "1"},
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
        if node := shutil.which("node", path=f"{INSTALLED}/node/bin:{os.environ['PATH']}"):
            (self.bin / "node").symlink_to(node)
        self.variables |= _VARIABLES[name]
        servers = (mcp_servers or {}).items()
        entries = {
            server: {"command": str(program), "args": list(map(str, arguments))}
            for server, (program, *arguments) in servers
        }
        self._save(_settings_of(name, entries, self.project))

    def run(self, calls, *, flags=None, wrapper=()):
        """One headless conversation. `wrapper` goes in front of the host's command line."""
        flags = UNPROMPTED[self.name] if flags is None else flags
        return self.execute(*wrapper, self.name, *_HEADLESS[self.name], *flags, calls=calls)

    def shell(self, command):
        if self.name == "codex":
            return {"name": "exec_command", "input": {"cmd": command}}
        members = {"commands": [command]} if self.name == "cline" else {"command": command}
        members |= {"description": "Work"} if self.name == "copilot" else {}
        return {"name": _TOOLS[self.name][0], "input": members}

    def write(self, path, line):
        if self.name == "codex":
            patch = f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n"
            return {"name": "apply_patch", "input": patch}
        _, tool, where, what = _TOOLS[self.name]
        return {"name": tool, "input": {where: str(path), what: f"{line}\n"}}

    def mcp(self, server, tool, arguments):
        server = server.replace("-", "_") if self.name in ("codex", "pi", "hermes") else server
        if self.name == "codex":
            return {"name": tool, "namespace": f"mcp__{server}", "input": arguments}
        name = _MCP_NAMES.get(self.name, "mcp__{}__{}").format(server, tool)
        return {"name": name, "input": arguments}

    def trust(self, *projects):
        """As a person would, so that the host loads these projects' own hooks."""
        names = list(map(str, projects))
        if self.name == "codex":
            with (self.home / ".codex/config.toml").open("a") as config:
                config.writelines(
                    f'\n[projects."{each}"]\ntrust_level = "trusted"\n' for each in names
                )
        files = {
            "gemini": {"trustedFolders.json": dict.fromkeys(names, "TRUST_FOLDER")},
            "copilot": {"config.json": {"trustedFolders": names}},
            "pi": {"trust.json": dict.fromkeys(names, True)},
        }
        self._save(files.get(self.name, {}))

    def _save(self, files):
        folder = Places(self.home).folder(HOSTS[self.name])
        for name, settings in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = settings if isinstance(settings, str) else json.dumps(settings, indent=2)
            (folder / name).write_text(text)


def _settings_of(name, servers, project):
    """Files in the host's folder that give it the scripted model, and these MCP servers."""
    url = f"{_MODEL}/v1"

    def each_with(**more):
        return {"mcpServers": {server: entry | more for server, entry in servers.items()}}

    match name:
        case "claude":
            return {"../.claude.json": each_with()}
        case "codex":
            tables = (
                f"\n[mcp_servers.{name}]\ncommand = {json.dumps(server['command'])}\n"
                f"args = {json.dumps(server['args'])}\n"
                "required = true\nstartup_timeout_sec = 120\n"
                for name, server in servers.items()
            )
            return {"config.toml": _CODEX_CONFIG + "".join(tables)}
        case "gemini":
            trusted = {str(project): "TRUST_FOLDER"}
            return {"settings.json": _GEMINI_SETTINGS | each_with(), "trustedFolders.json": trusted}
        case "copilot":
            return {"mcp-config.json": each_with(tools=["*"])}
        case "hermes":
            model = {"provider": "custom", "default": "scripted", "base_url": url}
            model |= {"api_key": "dummy", "context_length": 200_000}
            security = {"tirith_enabled": False, "allow_lazy_installs": False}
            config = {"model": model, "security": security, "mcp_servers": servers}
            return {"config.yaml": yaml.safe_dump(config)}
        case "opencode":
            provider = {"npm": "@ai-sdk/openai-compatible", "models": {"scripted": {}}}
            provider["options"] = {"baseURL": url, "apiKey": "dummy"}
            listed = {
                server: {"type": "local", "command": [entry["command"], *entry["args"]]}
                for server, entry in servers.items()
            }
            config = {"model": "local/scripted", "provider": {"local": provider}}
            return {"opencode.json": config | {"mcp": listed}}
        case "pi":
            provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "dummy"}
            return {
                "models.json": {
                    "providers": {"local": provider | {"models": [{"id": "scripted"}]}}
                },
                "settings.json": {"defaultProvider": "local", "defaultModel": "scripted"},
                "mcp.json": each_with(exposure="direct"),
            }
        case "cline":
            kind = "openai-compatible"
            provider = {"provider": kind, "apiKey": "dummy", "model": "scripted", "baseUrl": url}
            saved = {"settings": provider, "updatedAt": "2026-01-01T00:00:00.000Z"}
            providers = {"version": 1, "lastUsedProvider": kind, "providers": {kind: saved}}
            return {
                "data/settings/providers.json": providers,
                "data/settings/cline_mcp_settings.json": each_with(),
            }
