"""One run of one program, and the ways to say what it does."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gateseal.effects import values
from gateseal.effects.findings import Findings, absolute, host_of, port_of
from gateseal.effects.model import UNKNOWN, Effect
from gateseal.patterns import lazy_pattern

MOST_WRAPPERS = 24
URL = lazy_pattern(r"[a-zA-Z][\w+.-]*://")

_LOOKS_LIKE_A_PATH = lazy_pattern(r"/|^\.[\w.]|^id_[a-z]+\d*$|\.(pem|env)$")
_DOTTED_NAME = lazy_pattern(r"(\.#)?\w[\w.]*\.env")
_OWN_FOLDER = lazy_pattern(r"/\.config/[^/]+|/\.(?!(config|local|cache)$)[^/]+")
_HOSTS_LEFT_OUT = ("s3://", "gs://")
_STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_MOST_ARGUMENT_LENGTH = 4096


class Input(NamedTuple):
    text: str | None
    """None when nothing is piped or redirected in."""
    file: str | None = None


class Followers(NamedTuple):
    """How a model hands on what its program starts. The code behind these imports the models."""

    script: Callable[[str, "Call", list[str], str | None], str]
    program: Callable[["Call"], str]
    entry: Callable[["Call", str], object]
    """Applies another entry of the catalog to the same call, as for a subcommand of git."""
    apart: Callable[["Call", Findings], "Call"]
    """The same call in a fresh shell, which may record its effects somewhere else."""
    parses: Callable[[str, Findings], bool]


class Call:
    def __init__(
        self,
        found: Findings,
        followers: Followers,
        argv: list[str],
        cwd: str,
        environment: Mapping[str, str],
        given: Input,
        functions: Mapping[str, Any],
    ) -> None:
        self.found, self.argv, self.cwd = found, argv, cwd
        self.environment, self.input, self.functions = environment, given, functions
        self.followers = followers
        self.source = found.source
        self.depth = 0
        """How many wrappers it is inside."""
        self.risks: dict[str, str] = {}
        self.plain = False
        """Its effects here are all that it does."""
        self.script: str | None = None
        self.repository: str | None = None
        self.push: tuple[str, ...] = ()
        self.address: str | None = None
        self.branches: set[str] = set()
        self.queries: list[str] = []
        self.printed: str | None = None
        self.seen: list[str] = []
        """The contents of the files that it reads."""
        self.followed: list[str] = []
        self.is_followed = False
        """It runs a script on the disk that could be read."""
        self.has_handed_on = self.has_written = self.copies_secrets = False
        self.is_vendors = False
        """The catalog knows only some of its subcommands."""

    @property
    def home(self) -> str:
        return self.found.surroundings.home

    def child(self, argv: list[str]) -> "Call":
        child = Call(
            self.found, self.followers, argv, self.cwd, self.environment, self.input, self.functions
        )
        child.depth = self.depth + 1
        return child

    def flag(self, risk: str, note: str = "") -> None:
        self.risks.setdefault(risk, note)

    def path(self, value: str) -> str:
        return absolute(value, self.cwd)

    def read(self, path: str, *, recursive: bool = False) -> None:
        is_file = path not in _STANDARD_INPUT
        secret = self.found.secret_in(path, self.cwd) if is_file else ""
        self.seen.append(self.content_of(path) + secret)
        self.found.budget.spend_on_copy(self.seen[-1])
        if path != "-":
            self.found.touch("read", path, self.cwd, recursive=recursive)

    def load(self, path: str) -> None:
        """A file of variables goes into the environment."""
        self.found.has_loaded_secrets |= bool(self.found.secret_in(path, self.cwd))
        self.found.touch("read", path, self.cwd)

    def write(
        self,
        path: str,
        content: str | None = None,
        *,
        recursive: bool = False,
        spares: bool | None = None,
    ) -> None:
        if path != "-":
            self.has_written = True
            self.found.touch("write", path, self.cwd, recursive=recursive, spares=spares)
            if content is not None:
                self.found.store(path, self.cwd, content)

    def delete(self, path: str, *, recursive: bool = False) -> None:
        self.found.touch("delete", path, self.cwd, recursive=recursive)

    def mention(self, value: str) -> None:
        """An argument of unknown meaning: if it looks like a path, the program may well read it."""
        if len(value) > 1024 or "\n" in value or (value.isalnum() and "/." not in self.cwd):
            return
        if URL.match(value):
            if value.startswith("file://"):
                self.read(value.removeprefix("file://"))
            elif not value.startswith(_HOSTS_LEFT_OUT):
                self.found.reach(host_of(value), port=port_of(value))
            return
        if "=" in value and not value.startswith("/"):
            value = value.partition("=")[2]
        value = value.removeprefix("@").removeprefix("file://").removeprefix("fileb://")
        if value.startswith("~/"):
            value = self.home + value[1:]
        is_path = bool(_LOOKS_LIKE_A_PATH.search(value)) and (" " not in value or value[0] == "/")
        if is_path and _DOTTED_NAME.fullmatch(value) and self.found.place == "here":
            # `process.env` is a path only if there is such a file.
            path = self.path(value)
            self.found.looked_at.add(path)
            is_path = path in self.found.contents or os.path.lexists(path)
        if is_path or self.cwd.startswith(self.home + "/."):
            # Handed `~/.ssh`, it may read all that is inside. Handed `~`, it hardly will.
            inside = self.path(value).removeprefix(self.home)
            self.found.touch("read", value, self.cwd, recursive=bool(_OWN_FOLDER.fullmatch(inside)))

    def content_of(self, path: str) -> str:
        if path in _STANDARD_INPUT:
            return values.ANYTHING if self.input.text is None else self.input.text
        return self.found.content_of(path, self.cwd)

    def run_shell(
        self, script: str, arguments: list[str] | None = None, *, shell: str | None = None
    ) -> str:
        """Follow shell code, and return what it prints. `shell` is bash or zsh, if known."""
        return self.followers.script(script, self, arguments or [], shell)

    def script_text(self, path: str) -> str | None:
        """The code in a file that is run, or None if this action did not put it there."""
        if "://" in path:
            return values.DOWNLOADED
        if path in _STANDARD_INPUT and self.input.file is None:
            return self.content_of(path)
        path = self.input.file or path if path in _STANDARD_INPUT else path
        self.found.touch("read", path, self.cwd)
        if values.has_hole(path) and values.has_hole(path.rpartition("/")[2]):
            return values.blurred(path)
        full, code = self.path(path), self.content_of(path)
        if full.startswith("/dev/") and not full.startswith("/dev/shm/"):
            return code if full in self.found.contents else values.ANYTHING
        self.script = full if values.is_literal(full) else None
        return code if code.strip(values.FILE_TEXT + "\n") else None

    def finish(self, program: str | None) -> None:
        risks = tuple(self.risks) or (() if self.plain else ("opaque",))
        arguments = [
            values.shown(each) if len(each) <= _MOST_ARGUMENT_LENGTH else None
            for each in self.argv[1:]
        ]
        self.found.add(
            Effect(
                kind="run",
                source=self.source,
                program=program,
                arguments=tuple(arguments),
                script=self.script,
                followed=tuple(dict.fromkeys(self.followed)),
                repository=self.repository,
                push=self.push,
                address=self.address,
                branches=tuple(sorted(self.branches)),
                risks=risks,
                note="; ".join(filter(None, self.risks.values())),
            )
        )

    def cannot_tell(self, why: str) -> None:
        self.flag(UNKNOWN, why)
