"""A plan, as bubblewrap builds it on Linux, with the run's own gate listening inside."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from gateseal.adapters.service import serving_run
from gateseal.effects.repository import git_file
from gateseal.files import KB
from gateseal.gate import Caller, Gatekeeper
from gateseal.home import ISOLATED_FOLDER
from gateseal.hosts import Host
from gateseal.mcp.isolated import serving_accounts
from gateseal.sandbox import caches, starter
from gateseal.sandbox.boundary import Access, CannotIsolate, real
from gateseal.sandbox.cleanup import Placeholders, afterwards
from gateseal.sandbox.failures import explain
from gateseal.sandbox.network.admission import Admission
from gateseal.sandbox.network.plan import NetworkPlan
from gateseal.sandbox.network.serving import serving_network
from gateseal.sandbox.plan import Plan, System
from gateseal.sandbox.process import Confinement, python_running
from gateseal.scratch import scratch_folder
from gateseal.text import sha256, shorten

Words = list[str | Path]

_ENDED_SESSIONS = "ended-sessions"
"""The one file in the gate's folder that is writable: `ingest --hook` lists transcripts in it."""
_GIT_COPIES = Path("/run/gateseal-git")

_NAMESPACES = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"),
    *("--unshare-cgroup-try", "--cap-drop", "ALL", "--die-with-parent"),
)
_KERNEL_FOLDERS = ("--proc", "/proc", "--dev", "/dev")
_PROBE_SECONDS = 30
_MOST_LISTED = 256 * KB
# bubblewrap takes at most 9,000 arguments, and a mount needs up to five.
_MOST_MOUNTS = 1500

_KERNEL_SETTINGS = Path("/proc/sys")
_REMEDIES = {
    ("kernel/apparmor_restrict_unprivileged_userns", "1"): (
        "AppArmor forbids user namespaces, as it does on Ubuntu 24.04. Allow them to bubblewrap: "
        "echo 'abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}' "
        "| sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
    ),
    ("kernel/unprivileged_userns_clone", "0"): (
        "User namespaces are switched off. Run: sudo sysctl kernel.unprivileged_userns_clone=1"
    ),
    ("user/max_user_namespaces", "0"): (
        "User namespaces are switched off. Run: sudo sysctl user.max_user_namespaces=15000"
    ),
}
_IN_A_CONTAINER = (
    "It needs unprivileged user namespaces. In Docker, start the container with --security-opt "
    "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined."
)


def this_system(environment: Mapping[str, str]) -> System:
    return System(
        private=("/tmp", "/var/tmp", "/run"),
        runtime=environment.get("XDG_RUNTIME_DIR"),
        needed=(Path("/etc/resolv.conf"),),
        sockets=tuple(_bound_sockets()),
    )


class Sandbox:
    def __init__(self, plan: Plan, network: NetworkPlan, host: Host | None) -> None:
        """Raises `CannotIsolate` unless bubblewrap works here. Nothing on disk changes yet."""
        self.plan, self.network, self._host = plan, network, host
        self.mounts = _mounts_for(plan)
        self.transcripts: list[Path] = []
        self.withheld: list[str] = []
        """The names of the variables that were left outside."""
        self.notes: list[str] = []
        """For the user, once the run has ended."""
        self._program = _find_bubblewrap(plan)
        version = starter.landlock_version()
        # Landlock's rule on named sockets would forbid the engine a sandbox of its own.
        if version >= starter.NAMED_SOCKETS_SINCE and not plan.nested:
            self.wall = "named"
        else:
            self.wall = "abstract" if version >= starter.ABSTRACT_SOCKETS_SINCE else "mounts"

    def environment_inside(self, outside: Mapping[str, str]) -> dict[str, str]:
        remotes = git_file(str(self.plan.project), "config")
        offered = self.plan.environment_inside(outside)
        inside = self.network.environment_inside(offered, remotes)
        self.withheld = sorted(offered.keys() - inside)
        quiet = self._host.quiet_variables if self._host and self.network.is_judged else {}
        return {**quiet, **inside}

    @contextmanager
    def running(
        self, keeper: Gatekeeper, caller: Caller, cycle: int, shown: Mapping[Path, Path]
    ) -> Iterator[Confinement]:
        """`shown` maps paths inside to the files that stand there instead, read-only."""
        plan, placeholders = self.plan, Placeholders()
        with ExitStack() as stack:
            scratch = stack.enter_context(scratch_folder(keeper.home))
            layers = stack.enter_context(caches.layers_for(plan.boundary))
            for name in ("gate", "git", "links"):
                (scratch / name).mkdir()
            (ended := scratch / "gate" / _ENDED_SESSIONS).touch()

            def tidy() -> list[str]:
                try:
                    return plan.git.finish(scratch)
                finally:
                    placeholders.release(plan.git.before_removing)

            try:
                placeholders.hold(plan.boundary.placeholders(), self.mounts)
                links = plan.git.prepare(scratch / "git", _GIT_COPIES)
                words = self._arguments(scratch, layers, shown)
            except BaseException as fault:
                placeholders.release(plan.git.before_removing)
                if isinstance(fault, OSError):
                    cause = f"Cannot prepare {fault.filename} for the sandbox: {fault.strerror}."
                    raise CannotIsolate(cause) from None
                raise
            news = stack.enter_context(afterwards(tidy, self.notes))
            command = [self._program, *_NAMESPACES, "--info-fd", str(news), *map(str, words), "--"]
            caller = replace(caller, copies=plan.git.copies)
            project, principal = str(plan.project), self._host.name if self._host else ""
            admission = Admission(keeper, caller, cycle, project, principal)
            steps: list[Callable[[int], None]] = [partial(self._link, scratch, links)]
            if self.network.is_judged:
                command.insert(1, "--unshare-net")
                proxy = serving_network(self.network, admission, project, scratch / "gate")
                steps.append(stack.enter_context(proxy))

            sandboxed = replace(caller, sandboxed=True)
            stack.enter_context(serving_accounts(keeper, sandboxed, scratch / "gate"))

            def advise(output: str, cwd: str) -> list[str]:
                return [*explain(plan, output, cwd), *admission.take_refusals()]

            def complete(pid: int) -> None:
                for step in steps:
                    step(pid)

            with serving_run(keeper, caller, scratch / "gate", advise):
                yield Confinement(command, self.wall, (news,), complete)
            with ended.open("rb") as file:
                names = file.read(_MOST_LISTED).split(b"\0")[:-1]
            self.transcripts = [real(os.fsdecode(name)) for name in dict.fromkeys(names)]

    def _arguments(self, scratch: Path, layers: Path, shown: Mapping[Path, Path]) -> Words:
        words: Words = []
        closed, cached = [real("/run")], self._caches(layers)
        for path, access in self.mounts.items():
            if access in ("read", "write"):
                words += ["--bind" if access == "write" else "--ro-bind", path, path]
            elif access == "cache":
                words += cached[path]
            elif access == "private":
                words += ["--tmpfs", path]
            elif path.is_dir():
                words += ["--tmpfs", path]
                closed.append(path)
            elif path in self.plan.emptied:
                (empty := scratch / sha256(bytes(path))).write_bytes(self.plan.emptied[path])
                words += ["--ro-bind", empty, path]
            elif path.exists():
                # Unlike an empty file, this cannot be read, and so be committed in place of it.
                words += ["--ro-bind", "/dev/null", path]
            if path in self.plan.boundary.copied:
                copy = partial(shutil.copytree, symlinks=True) if path.is_dir() else shutil.copy
                words += ["--bind", copy(path, scratch / sha256(bytes(path))), path]
            if path == Path("/"):
                words += _KERNEL_FOLDERS
        for path, file in shown.items():
            words += ["--ro-bind", file, path]
        words += ["--bind", scratch / "git", _GIT_COPIES]
        words += ["--ro-bind", scratch / "links", f"{_GIT_COPIES}-links"]
        words += ["--ro-bind", scratch / "gate", ISOLATED_FOLDER]
        words += ["--bind", scratch / "gate" / _ENDED_SESSIONS, ISOLATED_FOLDER / _ENDED_SESSIONS]
        for path in closed:
            words += ["--remount-ro", path]
        return [*words, "--chdir", os.getcwd()]

    def _caches(self, layers: Path) -> dict[Path, Words]:
        """An overlay shows what the user has downloaded already. It needs bubblewrap 0.11."""
        folders = {
            path: layers / sha256(bytes(path))[:16]
            for path, access in self.mounts.items()
            if access == "cache"
        }
        overlays: dict[Path, Words] = {}
        for path, folder in folders.items():
            for name in ("over", "work", "alone"):
                (folder / name).mkdir(parents=True, exist_ok=True)
            for mount in self._mounts_below(path):
                caches.clear_the_way(folder / "over", mount)
            overlays[path] = ["--overlay-src", path, "--overlay", folder / "over", folder / "work"]
            overlays[path].append(path)
        if not _problem(self._program, [word for each in overlays.values() for word in each]):
            return overlays
        return {path: self._fresh_cache(path, folder / "alone") for path, folder in folders.items()}

    def _fresh_cache(self, path: Path, layer: Path) -> Words:
        words: Words = ["--bind", layer, path]
        below = self._mounts_below(path)
        for mount in below:
            caches.clear_the_way(layer, mount)
        # A folder in the layer could be renamed, with whatever is protected in it.
        covered = {each.parts[0] for each in below if self.mounts[path / each] == "read"}
        for entry in path.iterdir():
            is_written = any(fnmatchcase(entry.name, each) for each in self.plan.caches[path])
            if entry.name in covered or not is_written:
                caches.clear_the_way(layer, Path(entry.name))
                if entry.is_symlink():
                    words += ["--symlink", entry.readlink(), entry]
                else:
                    words += ["--ro-bind-try", entry, entry]
        return words

    def _mounts_below(self, folder: Path) -> list[Path]:
        return [path.relative_to(folder) for path in self.mounts if folder in path.parents]

    def _link(self, scratch: Path, links: Mapping[Path, Path], pid: int) -> None:
        """If this fails, the files stay as bubblewrap left them, which is read-only."""
        words = []
        for file, target in links.items():
            (scratch / "links" / target.name).symlink_to(target)
            words += [f"{_GIT_COPIES}-links/{target.name}", str(real(file))]
        if words:
            command = [*python_running(Path(__file__).with_name("relink.py")), str(pid), *words]
            if problem := _failure_of(command):
                self.notes.append(f"Git's settings were read-only in this run ({problem}).")


def leave_for_launcher(transcript: Path) -> None:
    """Inside a sandbox there is no ledger, so the launcher seals this once the engine has ended."""
    with (ISOLATED_FOLDER / _ENDED_SESSIONS).open("ab") as file:
        file.write(bytes(transcript.absolute()) + b"\0")


def _mounts_for(plan: Plan) -> dict[Path, Access]:
    """The mounts that change something, parents first."""
    boundary = plan.boundary
    mounts: dict[Path, Access] = {}
    for path, access in boundary.table.items():
        above = boundary.access(path.parent) if path != path.parent else None
        is_gone = access == "hide" and above in ("hide", "private")
        if (access != above or path in boundary.pinned or path in boundary.copied) and not is_gone:
            mounts[path] = access
    # A mount point cannot be renamed. Any other folder could be moved aside with a protected
    # file in it, and made anew.
    for path in boundary.pinned & mounts.keys():
        for folder in path.parents:
            if boundary.access(folder) == "write":
                mounts[folder] = "write"
    if len(mounts) > _MOST_MOUNTS:
        raise CannotIsolate(
            f"The policy covers {len(mounts):,} separate paths here, and a sandbox takes "
            f"{_MOST_MOUNTS:,}. Name their folders in isolate.hide."
        )
    return dict(sorted(mounts.items()))


def _find_bubblewrap(plan: Plan) -> str:
    if sys.platform != "linux":
        raise CannotIsolate("Isolation needs Linux. Run without --isolate, or in a Linux machine.")
    found = shutil.which("bwrap")
    if found is None:
        raise CannotIsolate("Isolation needs bubblewrap. Install it: apt install bubblewrap.")
    path = Path(found).absolute()
    if plan.boundary.is_engines(path):
        raise CannotIsolate(f"{path} is where the engine can write. Take its folder off PATH.")
    if problem := _problem(str(path), []):
        raise CannotIsolate(f"bubblewrap does not work here ({problem}). {remedy(real(path))}")
    return str(path)


def remedy(program: Path, settings: Path = _KERNEL_SETTINGS) -> str:
    for (name, forbidding), advice in _REMEDIES.items():
        with suppress(OSError):
            if (settings / name).read_text().strip() == forbidding:
                return advice.format(program=program)
    return _IN_A_CONTAINER


def _problem(program: str, words: Words) -> str | None:
    base = (*_NAMESPACES, "--ro-bind", "/", "/", *_KERNEL_FOLDERS)
    return _failure_of([program, *base, *words, "/bin/sh", "-c", ":"])


def _failure_of(command: Sequence[str | Path]) -> str | None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return shorten(str(error), 120)
    said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return shorten(said or f"exit {done.returncode}", 120) if done.returncode else None


def _bound_sockets() -> Iterator[Path]:
    with suppress(OSError), open("/proc/net/unix", "rb") as table:
        for line in table:
            fields = line.rstrip(b"\n").split(None, 7)
            if len(fields) == 8 and fields[7].startswith(b"/"):
                yield Path(os.fsdecode(fields[7]))
