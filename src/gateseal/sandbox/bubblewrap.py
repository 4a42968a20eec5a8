"""A boundary, as bubblewrap builds it, with the run's own gate listening inside."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gateseal.adapters.service import serving_run
from gateseal.files import KB
from gateseal.gate import Caller, Gatekeeper
from gateseal.home import ISOLATED_FOLDER
from gateseal.sandbox import starter
from gateseal.sandbox.mounts import CannotIsolate, real
from gateseal.sandbox.plan import SOCKET_VARIABLES, Boundary
from gateseal.sandbox.process import Confinement
from gateseal.scratch import scratch_folder
from gateseal.text import shorten

_ENDED_SESSIONS = "ended-sessions"
"""The one file in the gate's folder that is writable: `ingest --hook` lists transcripts in it."""

_NAMESPACES = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"),
    *("--unshare-cgroup-try", "--cap-drop", "ALL", "--die-with-parent"),
)
_KERNEL_FOLDERS = ("--proc", "/proc", "--dev", "/dev")
# Claude Code prefers its own variable to TMPDIR, and does not start if it cannot write there.
_TEMPORARY_VARIABLES = ("CLAUDE_CODE_TMPDIR", "TMP", "TEMP")
_PROBE_SECONDS = 30
_MOST_LISTED = 256 * KB


class Sandbox:
    def __init__(self, boundary: Boundary, *, nested: bool) -> None:
        """Raises `CannotIsolate` unless bubblewrap works here.

        With `nested`, the engine can build a sandbox of its own, which Landlock's rule on named
        sockets would forbid.
        """
        self.boundary = boundary
        self.transcripts: list[Path] = []
        self._bubblewrap = _find_bubblewrap(boundary)
        version = starter.landlock_version()
        if version >= starter.NAMED_SOCKETS_SINCE and not nested:
            self.wall = "named"
        else:
            self.wall = "abstract" if version >= starter.ABSTRACT_SOCKETS_SINCE else "mounts"

    @contextmanager
    def running(
        self, keeper: Gatekeeper, caller: Caller, shown: Mapping[Path, Path]
    ) -> Iterator[Confinement]:
        """`shown` maps paths inside to the files that stand there instead, read-only."""
        self.boundary.mounts.make_missing()
        with scratch_folder(keeper.home) as scratch:
            (gate := scratch / "gate").mkdir()
            (gate / _ENDED_SESSIONS).touch()
            with serving_run(keeper, caller, gate):
                yield Confinement(self._command(scratch, gate, shown), self.wall)
            with (gate / _ENDED_SESSIONS).open("rb") as file:
                names = file.read(_MOST_LISTED).split(b"\0")[:-1]
            self.transcripts = [real(os.fsdecode(name)) for name in dict.fromkeys(names)]

    def _command(self, scratch: Path, gate: Path, shown: Mapping[Path, Path]) -> list[str]:
        mounts = self.boundary.mounts.needed()
        command: list[str | Path] = [self._bubblewrap, *_NAMESPACES]
        closed = [real("/run")]
        for path, access in mounts.items():
            if access in ("read", "write"):
                command += ["--bind" if access == "write" else "--ro-bind", path, path]
            elif access == "private":
                command += ["--tmpfs", path]
            elif path.is_dir():
                command += ["--tmpfs", path]
                closed.append(path)
            elif path.exists():
                # Unlike an empty file, this cannot be read, and so be committed in place of it.
                command += ["--ro-bind", "/dev/null", path]
            if path == Path("/"):
                command += _KERNEL_FOLDERS
        for number, path in enumerate(self.boundary.copied):
            command += ["--bind", shutil.copy(path, scratch / f"copy-{number}"), path]
        for path, file in shown.items():
            command += ["--ro-bind", file, path]
        command += ["--ro-bind", gate, ISOLATED_FOLDER]
        command += ["--bind", gate / _ENDED_SESSIONS, ISOLATED_FOLDER / _ENDED_SESSIONS]
        for path in closed:
            command += ["--remount-ro", path]
        return [*map(str, command), "--chdir", os.getcwd(), "--"]


def leave_for_launcher(transcript: Path) -> None:
    """Inside a sandbox there is no ledger, so the launcher seals this once the engine has ended."""
    with (ISOLATED_FOLDER / _ENDED_SESSIONS).open("ab") as file:
        file.write(bytes(transcript.absolute()) + b"\0")


def environment_inside(outside: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in outside.items() if name not in SOCKET_VARIABLES}
    moved = {name: "/tmp" for name in _TEMPORARY_VARIABLES if name in outside}
    return kept | moved | {"TMPDIR": "/tmp"}


def _find_bubblewrap(boundary: Boundary) -> str:
    if sys.platform != "linux":
        raise CannotIsolate("Isolation needs Linux. Run without --isolate, or in a Linux machine.")
    found = shutil.which("bwrap")
    if found is None:
        raise CannotIsolate("Isolation needs bubblewrap. Install it: apt install bubblewrap.")
    mounts, path = boundary.mounts, Path(found).absolute()
    if mounts.access(real(path)) == "write" or mounts.replaceable_link(path):
        raise CannotIsolate(f"{path} is where the engine can write. Take its folder off PATH.")
    try:
        probe = subprocess.run(
            [path, *_NAMESPACES, "--ro-bind", "/", "/", *_KERNEL_FOLDERS, "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
        problem = probe.stderr.decode(errors="replace").strip() or f"exit {probe.returncode}"
        if probe.returncode == 0:
            return str(path)
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    raise CannotIsolate(
        f"bubblewrap does not work here ({shorten(problem, 300)}). It needs unprivileged user "
        "namespaces, which containers and AppArmor often forbid."
    )
