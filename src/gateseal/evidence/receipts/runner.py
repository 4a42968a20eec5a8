"""Running a command in a clean checkout, and signing or countersigning what it did."""

import hashlib
import os
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec import Struct

from gateseal import clock
from gateseal.errors import InputError, VerificationError
from gateseal.evidence.receipts.work import (
    MAX_DURATION_MS,
    MAX_OUTPUT_BYTES,
    Work,
    command_problem,
    result_of,
)
from gateseal.evidence.receipts.wrapper import OWNER_AND_NAME, to_the_second
from gateseal.files import KB, describe_size
from gateseal.keys import PublicKey
from gateseal.processes import INERT_GIT
from gateseal.text import shorten

# A Git checkout that holds exactly one commit of a GitHub repository, and nothing else.

_ORIGIN = re.compile(
    rf"(?:https://github\.com/|git@github\.com:|ssh://git@github\.com/)({OWNER_AND_NAME})"
)
# These would have Git describe another tree than the one where the command runs.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_TIMEOUT_SECONDS = 300


class Checkout(Struct, frozen=True):
    root: Path
    repository: str
    commit: str

    @classmethod
    def inspect(cls, folder: Path) -> Self:
        """The clean checkout that holds `folder`. Anything less raises `InputError`."""
        top = _git(folder, "rev-parse", "--show-toplevel")
        if not top:
            raise InputError(
                f"{folder.absolute()} is not in a Git checkout. Go to one, or give --repository."
            )
        root = Path(top)
        commit = _git(root, "rev-parse", "--verify", "HEAD^{commit}") or ""
        if not re.fullmatch("[0-9a-f]{40}", commit):
            raise InputError(f"{root} has no commit with a SHA-1 id. Commit the work first.")
        origin = _git(root, "config", "--get", "remote.origin.url") or ""
        found = _ORIGIN.fullmatch(origin.removesuffix("/").removesuffix(".git"))
        if not found:
            # The address is not shown, since it may hold a token.
            raise InputError(
                f"The origin of {root} is not a plain GitHub address. Set it with "
                "`git remote set-url origin https://github.com/OWNER/REPO`."
            )
        _require_clean(root)
        return cls(root, found[1], commit)


def _require_clean(root: Path) -> None:
    changes = _git(
        root, "status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none"
    )
    files = _git(root, "ls-files", "-v")
    if changes is None or files is None:
        raise InputError(f"Git cannot tell the state of {root}. Run `git status` there.")
    if changes:
        first, *others = changes.split("\n")
        more = f" and {len(others):,} more" if others else ""
        raise InputError(
            f"The checkout is not clean: {shorten(first[3:], 200)}{more}. Commit, remove or ignore "
            "such files, and keep receipts outside the checkout."
        )
    # `git status` does not look at files that are marked assume-unchanged or skip-worktree.
    if unwatched := re.search("^[a-zS] (.*)", files, re.MULTILINE):
        raise InputError(
            f"The checkout is not known to be clean: Git was told not to look at "
            f"{shorten(unwatched[1], 200)}. Use a full, fresh clone."
        )


def _git(folder: Path, *arguments: str) -> str | None:
    """What Git printed, or None if it failed."""
    try:
        done = subprocess.run(
            ["git", *INERT_GIT, "-C", folder, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={name: value for name, value in os.environ.items() if name not in _REDIRECTIONS},
            timeout=_TIMEOUT_SECONDS,
        )
    except FileNotFoundError:
        raise InputError("Work receipts need Git. Install it, and put it on the PATH.") from None
    except subprocess.TimeoutExpired:
        return None
    return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else None


# Running a command for a work receipt.
#
# This is no sandbox: the command has its caller's environment and rights. Only the command line may
# import this module, never anything that a room or an MCP client can reach.

Echo = Callable[[bytes], object]

_POLL_SECONDS = 0.05


class _Output:
    """One stream, kept as hash and size."""

    def __init__(self, echo: Echo) -> None:
        self.hash = hashlib.sha256()
        self.size = 0
        self._echo = echo

    def take(self, chunk: bytes) -> None:
        self.hash.update(chunk)
        self.size += len(chunk)
        if self.size > MAX_OUTPUT_BYTES:
            raise InputError(
                f"The command printed more than {describe_size(MAX_OUTPUT_BYTES)} on one stream, "
                "so it was stopped and nothing was signed. Make it quieter."
            )
        self._echo(chunk)


def perform(
    checkout: Checkout,
    command: Sequence[str],
    timeout_ms: int,
    issuer: PublicKey,
    echo: Echo,
) -> Work:
    """Run a command at the root of a checkout, and say what `issuer` can then sign for."""
    if problem := command_problem(command):
        raise InputError(f"The command {problem}, so a receipt cannot hold it.")
    _require_unchanged(checkout, "before the command started")
    stdout, stderr = _Output(echo), _Output(echo)
    started, began = clock.now(), time.monotonic()
    exit_code = _run(checkout, command, began + timeout_ms / clock.SECOND, stdout, stderr)
    duration = min(round((time.monotonic() - began) * clock.SECOND), MAX_DURATION_MS)
    completed = max(started, clock.now())
    _require_unchanged(checkout, "while the command ran")
    return Work(
        schema="work-receipt-v1",
        issuer=issuer.did,
        repository=checkout.repository,
        commit=checkout.commit,
        command=tuple(command),
        timeout_ms=timeout_ms,
        result=result_of(exit_code),
        exit_code=exit_code,
        stdout_sha256=stdout.hash.hexdigest(),
        stdout_bytes=stdout.size,
        stderr_sha256=stderr.hash.hexdigest(),
        stderr_bytes=stderr.size,
        started_at=to_the_second(started),
        completed_at=to_the_second(completed),
        duration_ms=duration,
    )


def checkout_for_rerun(checkout: Checkout, work: Work) -> Checkout:
    """The checkout under the receipt's spelling of its name, if it is where the work was done."""
    if (checkout.repository.lower(), checkout.commit) != (work.repository.lower(), work.commit):
        raise VerificationError(
            f"The receipt is for {work.repository} at {work.commit}, but the checkout is "
            f"{checkout.repository} at {checkout.commit}. Check out that commit first."
        )
    return Checkout(checkout.root, work.repository, work.commit)


def _require_unchanged(checkout: Checkout, when: str) -> None:
    problem = f"The checkout changed {when}, so nothing was signed."
    try:
        now = Checkout.inspect(checkout.root)
    except InputError as error:
        raise VerificationError(f"{problem} {error}") from None
    if (now.repository.lower(), now.commit) != (checkout.repository.lower(), checkout.commit):
        raise VerificationError(f"{problem} It is now {now.repository} at {now.commit}.")


def _run(
    checkout: Checkout, command: Sequence[str], deadline: float, *outputs: _Output
) -> int | None:
    """The exit status, or None if time ran out. Nothing of the process group is left running."""
    try:
        process = subprocess.Popen(
            command,
            cwd=checkout.root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise InputError(
            f"Cannot run {command[0]}: {error.strerror}. It is run without a shell, "
            f"in {checkout.root}."
        ) from None
    with process, selectors.DefaultSelector() as pipes:
        try:
            for pipe, output in zip((process.stdout, process.stderr), outputs, strict=True):
                if pipe is not None:
                    pipes.register(pipe, selectors.EVENT_READ, output)
            while (status := process.poll()) is None and (left := deadline - time.monotonic()) > 0:
                _read_ready(pipes, min(left, _POLL_SECONDS))
        finally:
            # macOS refuses to signal a group that holds only zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        # A daemon that left the group may hold the pipes open for ever, so no end is waited for.
        while _read_ready(pipes, 0):
            pass
    return status


def _read_ready(pipes: selectors.BaseSelector, wait: float) -> bool:
    ready = pipes.select(wait)
    for pipe, _ in ready:
        if chunk := os.read(pipe.fd, 64 * KB):
            pipe.data.take(chunk)
        else:
            pipes.unregister(pipe.fileobj)
    return bool(ready)
