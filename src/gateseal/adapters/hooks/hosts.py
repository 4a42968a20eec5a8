"""What differs between hosts: their events, their time limits and where their settings are."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from msgspec import Struct

from gateseal.errors import InputError
from gateseal.text import shorten

Scope = Literal["user", "project", "managed"]


class Host(Struct, frozen=True, kw_only=True, eq=False):
    name: str
    title: str
    programs: tuple[str, ...]
    experimental: bool = False
    """Written from its documentation, and never run against the real program."""

    before: str
    """The event that can stop a tool call."""
    reports: tuple[str, ...]
    """The events that only tell of something."""
    prompt: str | None = None
    """The event in which a hook may answer the host's own permission prompt."""
    settings_changed: str | None = None
    session_ended: str | None = None
    """Given only if `gateseal ingest` reads this host's transcripts."""
    patience: int = 3400
    """Seconds that a held call may wait. The client, and then the host, give up a little later."""

    flat: bool = False
    """Its handlers stand directly under their event, in a file with a `version`, not in groups."""
    uses_login_shell: bool = False
    """Which may be fish, so the command has to name `/bin/sh` itself."""
    fail_closed: Mapping[str, object] = {}
    """The members of a handler, if it has any, that make it block a call when the hook fails."""

    folder_variable: str | None = None
    """Moves the host's folder, which is otherwise `~/.NAME`."""
    user_files: tuple[str, ...]
    """In the host's folder. In each of these three lists, hooks are installed in the first."""
    project_files: tuple[str, ...]
    managed_files: tuple[str, ...] = ()
    managed_folder: str = ""
    mcp_files: tuple[str, ...] = ()
    """Where it lists MCP servers: first in the host's folder, and then in a project."""
    takes_comments: bool = False


def _system_folder(linux: str, macos: str) -> str:
    return f"/Library/Application Support/{macos}" if sys.platform == "darwin" else f"/etc/{linux}"


CLAUDE = Host(
    name="claude",
    title="Claude Code",
    programs=("claude",),
    before="PreToolUse",
    reports=("PostToolUse", "PostToolUseFailure", "SessionStart"),
    prompt="PermissionRequest",
    settings_changed="ConfigChange",
    session_ended="SessionEnd",
    fail_closed={"onFailure": "block"},
    folder_variable="CLAUDE_CONFIG_DIR",
    user_files=("settings.json",),
    project_files=(".claude/settings.local.json", ".claude/settings.json"),
    managed_files=("managed-settings.json", "managed-settings.d/*.json"),
    managed_folder=_system_folder("claude-code", "ClaudeCode"),
    mcp_files=(".claude.json", ".mcp.json"),
)
CODEX = Host(
    name="codex",
    title="Codex",
    programs=("codex",),
    before="PreToolUse",
    reports=("PostToolUse", "SessionStart"),
    prompt="PermissionRequest",
    session_ended="SessionEnd",
    uses_login_shell=True,
    fail_closed={"onFailure": "block"},
    folder_variable="CODEX_HOME",
    user_files=("hooks.json", "config.toml"),
    project_files=(".codex/hooks.json", ".codex/config.toml"),
    managed_files=("hooks.json", "requirements.toml", "config.toml"),
    managed_folder="/etc/codex",
    mcp_files=("config.toml", ".codex/config.toml"),
)
GEMINI = Host(
    name="gemini",
    title="Gemini CLI",
    programs=("gemini",),
    before="BeforeTool",
    reports=("AfterTool", "SessionStart"),
    session_ended="SessionEnd",
    folder_variable="GEMINI_CLI_HOME",
    user_files=("settings.json",),
    project_files=(".gemini/settings.json",),
    managed_files=("settings.json",),
    managed_folder=_system_folder("gemini-cli", "GeminiCli"),
    mcp_files=("settings.json", ".gemini/settings.json"),
    takes_comments=True,
)
CURSOR = Host(
    name="cursor",
    title="Cursor",
    programs=("cursor-agent", "cursor"),
    experimental=True,
    before="preToolUse",
    reports=("postToolUse", "postToolUseFailure", "sessionStart"),
    flat=True,
    uses_login_shell=True,
    fail_closed={"failClosed": True},
    user_files=("hooks.json",),
    project_files=(".cursor/hooks.json",),
    managed_files=("hooks.json",),
    managed_folder=_system_folder("cursor", "Cursor"),
    mcp_files=("mcp.json", ".cursor/mcp.json"),
)
COPILOT = Host(
    name="copilot",
    title="Copilot CLI",
    programs=("copilot",),
    experimental=True,
    before="preToolUse",
    reports=("postToolUse", "postToolUseFailure", "sessionStart"),
    # It always runs a call whose hook timed out, so stay inside even its default of 30 s.
    patience=20,
    flat=True,
    folder_variable="COPILOT_HOME",
    user_files=("hooks/gateseal.json", "settings.json"),
    project_files=(
        ".github/hooks/gateseal.json",
        ".github/copilot/settings.local.json",
        ".github/copilot/settings.json",
    ),
    managed_files=("policy.d/gateseal.json",),
    managed_folder="/etc/github-copilot",
    mcp_files=("mcp-config.json", ".mcp.json", ".github/mcp.json"),
    takes_comments=True,
)

HOSTS: Mapping[str, Host] = {host.name: host for host in (CLAUDE, CODEX, GEMINI, CURSOR, COPILOT)}


def host_named(name: str) -> Host:
    if name not in HOSTS:
        raise InputError(
            f'There is no host named "{shorten(name, 40)}". Choose from: {", ".join(HOSTS)}.'
        )
    return HOSTS[name]


class Places(Struct, frozen=True):
    """Where one user's hosts look for their settings, when started in one project."""

    user_home: Path
    project: Path | None = None
    environment: Mapping[str, str] = {}
    started_in: Path | None = None
    """If given, the folders from here up to the project count too, as hosts differ in that."""

    @classmethod
    def here(cls, user_home: Path | None = None) -> Self:
        """This process's. The home folder is no project: its settings are the user's own."""
        user_home, folder = user_home or Path.home(), Path.cwd()
        is_project = not user_home.resolve().is_relative_to(folder)
        return cls(user_home, folder if is_project else None, os.environ)

    def folder(self, host: Host) -> Path:
        moved = self.environment.get(host.folder_variable or "")
        if not moved:
            return self.user_home / f".{host.name}"
        # Gemini's variable stands for the home folder, and the others' for the host's own.
        return Path(moved, ".gemini" if host is GEMINI else "").absolute()

    def files(self, host: Host, scope: Scope) -> list[Path]:
        """The settings files of one scope, whether or not they exist."""
        if scope == "user":
            return [self.folder(host) / name for name in host.user_files]
        if scope == "project":
            return [each / name for each in self._project_folders() for name in host.project_files]
        folder = Path(host.managed_folder)
        return [
            file
            for name in host.managed_files
            for file in (sorted(folder.glob(name)) if "*" in name else [folder / name])
        ]

    def _project_folders(self) -> list[Path]:
        start = self.started_in or self.project
        top = self.project or start
        if start is None or top is None:
            return []
        return [each for each in (start, *start.parents) if each.is_relative_to(top)]
