"""Which of git's settings may leave a sandbox, and carrying those into the real file.

Git has dozens of settings that name a command, and gains more. So nothing is carried back unless
it is listed here, with a value of the listed shape.
"""

import itertools
import os
import re
import shutil
import stat
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gateseal.errors import GatesealError
from gateseal.files import MB
from gateseal.processes import INERT_GIT
from gateseal.sandbox.boundary import Boundary, real

Settings = dict[str, list[str]]

_LARGEST = 1 * MB
_MOST_CHANGES, _MOST_VALUES = 1000, 10
_PATIENCE_SECONDS, _LOCK_TRIES, _LOCK_PAUSE_SECONDS = 60, 40, 0.05

_NAME, _WORD, _TEXT = r"\w[\w./@+#-]*", r"[\w-]*", r"[^\x00-\x1f\x7f]*"
_REF = r"[\w./@+#*-]+"
_ADDRESS = "an address"
_HARMLESS = {
    r"(user|author|committer)\.(name|email)": _TEXT,
    rf"remote\.{_NAME}\.(url|pushurl)|submodule\.{_NAME}\.url": _ADDRESS,
    rf"branch\.{_NAME}\.(remote|pushremote)|remote\.pushdefault": _ADDRESS,
    # Any other destination would let the next fetch overwrite a branch.
    rf"remote\.{_NAME}\.fetch": rf"\+?refs/{_REF}:refs/remotes/{_REF}",
    rf"remote\.{_NAME}\.(tagopt|prune|gh-resolved)|submodule\.{_NAME}\.active": _WORD,
    rf"branch\.{_NAME}\.merge": rf"refs/{_REF}",
    rf"branch\.{_NAME}\.description": _TEXT,
    rf"branch\.{_NAME}\.rebase|branch\.autosetup(merge|rebase)": _WORD,
    r"push\.default": "simple|current|upstream|nothing",
    r"push\.autosetupremote|pull\.(rebase|ff)|fetch\.prune|init\.defaultbranch": _WORD,
    r"merge\.(ff|conflictstyle)|rebase\.auto(stash|squash)|rerere\.enabled": _WORD,
    r"diff\.(algorithm|renames|colormoved)|color\.\w+|advice\.\w+": _WORD,
    r"core\.(autocrlf|safecrlf|eol|filemode|ignorecase|quotepath|abbrev|longpaths)": _WORD,
}
# What `git init` and `git clone` write. A repository needs them, but they are not to be changed.
_STRUCTURE = re.compile(
    r"core\.(repositoryformatversion|bare|logallrefupdates|symlinks|precomposeunicode"
    r"|sparsecheckout(cone)?)|extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees)"
)
_HOST = r"(\w[\w.-]*@)?\w[\w.-]*"
_REMOTE_ADDRESS = re.compile(
    rf"(https?|ssh|git)://{_HOST}(:\d+)?(/[\w./~%+@-]*)?|{_HOST}:(?!//)[\w~/][\w./~+@-]*"
)
_LOCAL_ADDRESS = re.compile(r"(?:file://(?=/))?(?!/+(?:proc|dev)/)([\w./][\w./+@ -]*)")


class Git:
    """Runs git outside the sandbox, where nothing that the engine wrote may get to run."""

    def __init__(self, boundary: Boundary, environment: Mapping[str, str]) -> None:
        self._boundary = boundary
        search = boundary.safe_search_path(environment.get("PATH", os.defpath))
        found = shutil.which("git", path=search)
        self.program = None if found is None or boundary.is_engines(Path(found)) else found
        kept = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
        self._environment = {name: environment[name] for name in kept if name in environment}
        self._environment |= {"PATH": search, "GIT_ALLOW_PROTOCOL": "none"}

    def __call__(self, *arguments: str | Path, input: bytes = b"") -> list[str] | None:
        """What it prints with `-z`, or None if it fails."""
        if self.program is None:
            return None
        try:
            done = subprocess.run(
                [self.program, *INERT_GIT, *arguments],
                input=input,
                capture_output=True,
                cwd="/",
                env=self._environment,
                timeout=_PATIENCE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        return None if done.returncode else os.fsdecode(done.stdout).split("\0")[:-1]

    def read(self, file: Path) -> Settings | None:
        """One file's own settings. It may be anything that the engine cared to put there."""
        if file.is_symlink() or (text := bytes_in(file)) is None:
            return None
        listed = self("config", "--file", "-", "--no-includes", "--list", "-z", input=text)
        if listed is None:
            return None
        settings: Settings = {}
        for key, has_value, value in (each.partition("\n") for each in listed):
            settings.setdefault(key, []).append(value if has_value else "true")
        return settings

    def write(self, file: Path, settings: Settings) -> None:
        for key, values in settings.items():
            self("config", "--file", file, "--unset-all", "--", key)
            for value in values:
                if self("config", "--file", file, "--add", "--", key, value) is None:
                    raise GatesealError(f"git could not set {key} in {file}.")

    def harmless(self, settings: Settings, tree: Path, remotes: Settings) -> Settings:
        """Those of `settings` that are safe. `remotes` has the addresses that are set already."""
        settings = dict(itertools.islice(settings.items(), _MOST_CHANGES))

        def is_safe(key: str, value: str) -> bool:
            shape = next((_HARMLESS[each] for each in _HARMLESS if re.fullmatch(each, key)), None)
            if shape != _ADDRESS:
                return shape is not None and re.fullmatch(shape, value) is not None
            if key.endswith("url"):
                return self._is_safe_address(value, tree)
            # A name that no remote has is taken for a folder.
            url = f"remote.{value}.url"
            named = settings.get(url) and all(is_safe(url, each) for each in settings[url])
            return bool(value == "." or named or remotes.get(url))

        safe = {
            key: values
            for key, values in settings.items()
            if any(re.fullmatch(each, key) for each in _HARMLESS)
            and len(values) <= _MOST_VALUES
            and all(is_safe(key, value) for value in values)
        }
        # A remote is kept whole or not at all, and is not taken from under a branch that uses it.
        after = remotes | safe
        used = {name for key in after if key.endswith(("remote", "default")) for name in after[key]}
        for url in filter(re.compile(r"remote\..+\.url").fullmatch, settings):
            name = url.removeprefix("remote.").removesuffix(".url")
            if url not in safe or (
                not safe[url] and (name in used or os.path.lexists(tree / name))
            ):
                safe = {key: safe[key] for key in safe if not key.startswith(f"remote.{name}.")}
        return safe

    def fit_for_a_new_repository(self, settings: Settings, folder: Path, tree: Path) -> Settings:
        kept = {key: values for key, values in settings.items() if _STRUCTURE.fullmatch(key)}
        places = [real(folder / each) for each in settings.get("core.worktree", ())]
        if places and all(each.is_relative_to(self._boundary.project) for each in places):
            kept["core.worktree"] = settings["core.worktree"]
        return kept | self.harmless(settings, tree, {})

    def carry_back(self, changes: Settings, file: Path, draft: Path) -> None:
        with _locked(file):
            shutil.copyfile(file, draft)
            self.write(draft, changes)
            # In place, since a new file would not be covered in a sandbox that is still running.
            with file.open("r+b") as stream:
                stream.write(draft.read_bytes())
                stream.truncate()
                os.fsync(stream.fileno())

    def _is_safe_address(self, address: str, tree: Path) -> bool:
        """A push to a folder runs that repository's hooks, so it must not be the engine's own."""
        if _REMOTE_ADDRESS.fullmatch(address):
            return True
        if not (local := _LOCAL_ADDRESS.fullmatch(address)):
            return False
        path, boundary = tree / local[1], self._boundary
        if real(path).is_relative_to("/proc") or boundary.replaceable_link(path):
            return False
        return real(path) in boundary.named or not any(
            boundary.is_engines(each) for each in (path, Path(f"{path}.git"))
        )


def bytes_in(file: Path) -> bytes | None:
    """None unless it is an ordinary file, and not too large."""
    with suppress(OSError), open(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
        if stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            return text if len(text := stream.read(_LARGEST + 1)) <= _LARGEST else None
    return None


def patiently() -> Iterator[None]:
    """Tries at something that another git may have locked for a moment."""
    for _ in range(_LOCK_TRIES):
        yield
        time.sleep(_LOCK_PAUSE_SECONDS)


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    """As git itself locks it."""
    lock = Path(f"{file}.lock")
    for _ in patiently():
        try:
            lock.touch(exist_ok=False)
        except FileExistsError:
            continue
        try:
            yield
        finally:
            lock.unlink()
        return
    raise GatesealError(f"{lock} is in the way. Remove it, unless git is running.")
