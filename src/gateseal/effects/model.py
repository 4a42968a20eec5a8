"""What an action would do, and the surroundings that this is worked out in."""

from typing import Literal

from msgspec import Struct

Kind = Literal["call", "read", "write", "delete", "run", "reach", "launch"]

UNKNOWN = "unknown"
"""The risk of anything that could not be worked out."""
UNFINISHED = "unfinished"
"""Comes with `unknown` when following an action stopped early, so the rest could be anything."""
PRIVATE_ADDRESS = "network.private"
"""Marks a sandbox's connection to this machine or its own network, which a rule has to name."""
ENGINE = "engine"
"""What such a call is `named_by`, if it goes to the agent's own model."""


class Surroundings(Struct, frozen=True, kw_only=True):
    """Where an action happens. Paths are absolute, and none of them needs to exist."""

    home: str
    project: str | None
    temporary: tuple[str, ...]
    gate_home: str
    gate_files: tuple[str, ...] = ()
    """The rest of what Gateseal depends on: its installation, and the policy files in use."""
    variables: tuple[tuple[str, str], ...] = ()
    """The caller's variables that move a place which rules name. See `relocations.py`."""
    copies: tuple[tuple[str, str], ...] = ()
    """Git's settings files that a sandbox has copies of: each real path, and the copy's."""
    added: tuple[str, ...] = ()
    """Folders that the user gave the host on its command line, as with `--add-dir`."""
    root: str | None = None
    """One more folder that `{project}` stands for, while an effect in it is judged."""


class Effect(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One consequence of an action. A member that its kind needs is None when it is unknown."""

    kind: Kind
    source: str = ""
    """The part of the command or input that causes it."""

    path: str | None = None
    """Absolute, with `.` and `..` folded, and links left as written."""
    real_path: str | None = None
    """Where the operating system would really end up, if links make that differ from `path`."""
    wildcard: bool = False
    """The paths are shell globs, and stand for everything that they could match.

    On a `reach`, the action names a host that could be any, as in `curl "$URL"`. With neither this
    nor a host, the program goes where it is set up to go, as `git fetch` does.
    """
    recursive: bool = False
    """It reaches everything below the path too."""
    spares: bool | None = None
    """Of a write: True if what the file holds stays, as with `>>`, and False if it is emptied
    before the program can read it, as with `>`."""
    root: str | None = None
    """The linked worktree or added folder that the path lies in, which counts as the project."""
    diff: tuple[str, ...] = ()
    """Of an edit to a host's settings: the lines that change."""

    program: str | None = None
    arguments: tuple[str | None, ...] = ()
    script: str | None = None
    """The path of the local script that is run, if one is named directly."""
    followed: tuple[str, ...] = ()
    """The files that were read to see what it runs: scripts, and files of tasks."""

    host: str | None = None
    port: int | None = None
    method: str | None = None
    """Of an HTTP request, in capitals."""
    mode: str | None = None
    """The permission mode that an engine is launched in."""
    repository: str | None = None
    """The work tree that a risky git command acts on."""
    push: tuple[str, ...] = ()
    """Of a push: the remote, and then each local name or option that says what is sent."""
    address: str | None = None
    """Of a push to a named remote: where the name leads, or `?` if that cannot be told."""
    branches: tuple[str, ...] = ()
    """Of a push: the main branches that it names, such as `main` and `production`."""

    risks: tuple[str, ...] = ()
    note: str = ""
    """A few words for a person on why it carries its risks."""
    kept: bool | None = None
    """The gate fills it in. True if undo will hold the git work that this discards, and False if
    this destroys a file that undo cannot keep."""

    @property
    def may_change_files(self) -> bool:
        """A program or tool with any risk is one whose own code decides what it does."""
        if self.kind in ("run", "call"):
            return bool(self.risks)
        return self.kind in ("write", "delete", "launch")

    def describe(self) -> str:
        subject = self.path or self.program or self.host
        if self.kind == "call":
            text = f"call {self.source}"
        else:
            text = f"{self.kind} {subject or '(unknown)'}"
        if self.recursive:
            text += " and everything in it"
        if self.mode:
            text += f" in mode {self.mode}"
        if self.risks:
            text += f" [{', '.join(self.risks)}]"
        if self.note:
            text += f": {self.note}"
        return f"{text} (really {self.real_path})" if self.real_path else text
