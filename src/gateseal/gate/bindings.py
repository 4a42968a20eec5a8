"""What an approval covers besides the call's own text: its scripts, and the commits it pushes."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence

from gateseal.effects import Effect
from gateseal.files import MB
from gateseal.patterns import lazy_pattern
from gateseal.processes import INERT_GIT
from gateseal.text import sha256, shorten

_LARGEST_HASHED = 256 * MB
_MOST_TIPS, _MOST_COMMITS, _LONGEST_LINE = 1000, 10, 120
_MOST_PUSHES = 20
_GIT_SECONDS = 10
_REVISION = lazy_pattern(r"--(all|branches|tags)|[\w@][\w./~^@{}+-]*")
_MAKES_COMMITS = frozenset(
    {"commit", "merge", "pull", "rebase", "cherry-pick", "am", "revert", "reset"}
)
# The agent can write a repository's settings, so git may start no program and fetch nothing.
GIT = ("git", *INERT_GIT, "-c", "safe.directory=*")
GIT_ENVIRONMENT = {
    "PATH": f"{os.defpath}:/usr/local/bin:/opt/homebrew/bin",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_LAZY_FETCH": "1",
}


def script_digests(effects: Sequence[Effect]) -> dict[str, str]:
    paths = {path for effect in effects for path in (effect.script, *effect.followed) if path}
    return {path: _digest(path) for path in paths}


def push_lines(effects: Sequence[Effect]) -> Iterator[tuple[str, str]]:
    """For a proposal. A `push` line binds what is sent, and the others only tell of it."""
    pushes = [effect for effect in effects if len(effect.push) > 1]
    for number, effect in enumerate(pushes):
        remote, *sources = effect.push
        is_plain = number < _MOST_PUSHES and all(map(_REVISION.fullmatch, sources))
        tips = _git(effect.repository, "rev-parse", *sources) if is_plain else []
        at = tips[0] if len(tips) == 1 else f"{len(tips)} refs, sha256:{sha256(' '.join(tips))}"
        named = shorten(" ".join(sources), _LONGEST_LINE)
        to = f"{remote} ({effect.address})" if effect.address else remote
        yield "push", f"{named} to {to}, at {at if tips else '(unknown)'}"
        if tips:
            count, form = f"--max-count={_MOST_COMMITS + 1}", "--pretty=oneline"
            unsent = [*tips[:_MOST_TIPS], "--not", f"--remotes={remote}", "--"]
            commits = _git(effect.repository, "rev-list", count, form, "--abbrev-commit", *unsent)
            yield from (
                ("push commit", shorten(each, _LONGEST_LINE)) for each in commits[:_MOST_COMMITS]
            )
            if len(commits) > _MOST_COMMITS:
                yield "push commit", "and earlier ones"
    others = (each for each in effects if each.program == "git" and not each.push)
    if pushes and any(_MAKES_COMMITS.intersection(each.arguments) for each in others):
        yield "push commit", "and any that this command makes first, which cannot be shown"


def _git(repository: str | None, *arguments: str) -> list[str]:
    """What it prints, or nothing if it fails."""
    import subprocess

    if repository is None:
        return []
    try:
        done = subprocess.run(
            [*GIT, *arguments],
            cwd=repository,
            env=GIT_ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return done.stdout.decode(errors="replace").split("\n")[:-1]


def _digest(path: str) -> str:
    try:
        # Without O_NONBLOCK, a named pipe in a script's place would hang the gate.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return "(not an ordinary file)"
            if status.st_size > _LARGEST_HASHED:
                return f"(too large to hash: {status.st_size} bytes, changed {status.st_ctime_ns})"
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    except (OSError, ValueError):
        return "(missing or unreadable)"
