"""`gateseal service`: the jobs that can be left to a supervisor, and their units.

A unit is for systemd or for launchd. Neither kind goes through a shell or sets a variable.
"""

import os
import plistlib
import pwd
import re
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from gateseal.agents.technocore.mailbox import DEFAULT_RESPONDER
from gateseal.errors import GatesealError, InputError
from gateseal.home import Home
from gateseal.operations.health import EXIT_CODES, Expectations, check_health
from gateseal.policy import PolicySource

_RESTART_SECONDS = 30
# A stop lets a reply that has begun run its course: three requests to GitHub, and the write.
_STOP_SECONDS = 90
_DELIBERATE_EXITS = "2 3 4 130"
_TEMPORARY = ("/tmp", "/var/tmp")

_HARDENING = (
    "UMask=0077",
    "NoNewPrivileges=yes",
    "CapabilityBoundingSet=",
    "ProtectSystem=strict",
    "ProtectHome=read-only",
    "ProtectClock=yes",
    "ProtectControlGroups=yes",
    "ProtectHostname=yes",
    "ProtectKernelLogs=yes",
    "ProtectKernelModules=yes",
    "ProtectKernelTunables=yes",
    "ProtectProc=invisible",
    "LockPersonality=yes",
    "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6",
    "RestrictNamespaces=yes",
    "RestrictRealtime=yes",
    "RestrictSUIDSGID=yes",
    "SystemCallArchitectures=native",
    "SystemCallFilter=@system-service",
    "SystemCallErrorNumber=EPERM",
)


class Job(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    program: Path
    arguments: tuple[str, ...]
    writes: tuple[Path, ...]
    reads: tuple[Path, ...] = ()
    before: tuple[str, ...] = ()
    """Arguments of a command to run first, where the supervisor can."""
    serves_hooks: bool = False
    """It judges other programs' paths, so it has to see the files that they see, and be quick."""


def check_program(path: Path) -> Path:
    """Whoever can change it decides what the supervisor runs."""
    path = path.absolute()
    try:
        status, folder = path.stat(), path.resolve().parent.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name `gateseal` with --executable.") from None
    if not (stat.S_ISREG(status.st_mode) and os.access(path, os.X_OK)):
        raise InputError(f"{path} is not a program. Name `gateseal` with --executable.")
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022 or folder.st_mode & 0o002:
        raise InputError(f"Other users can change {path}. Take that away with chmod go-w.")
    return path


def systemd_unit(job: Job, *, system: bool) -> str:
    _check_words(job)
    if re.search(r"""["'\\$]""", str(job.program)):
        raise InputError("systemd runs no program whose path holds a quote, \\ or $. Move it.")
    service = [
        "Type=exec",
        *([f"ExecStartPre={_command(job.program, job.before)}"] if job.before else []),
        f"ExecStart={_command(job.program, job.arguments)}",
        "Restart=on-failure",
        f"RestartPreventExitStatus={_DELIBERATE_EXITS}",
        f"RestartSec={_RESTART_SECONDS}",
        f"TimeoutStopSec={_STOP_SECONDS}",
        # A user's own manager can restrict mounts only inside a user namespace.
        f"User={_user()}" if system else "PrivateUsers=yes",
        *_HARDENING,
        # With the dash, a disk that is not mounted does not keep the job from starting.
        *(f"ReadWritePaths={_quoted(f'-{path}')}" for path in job.writes),
    ]
    if not job.serves_hooks:
        service.append("PrivateDevices=yes")
        paths = (job.program, *job.writes, *job.reads)
        if not any(path.resolve().is_relative_to(each) for path in paths for each in _TEMPORARY):
            service.append("PrivateTmp=yes")
    network = ["Wants=network-online.target", "After=network-online.target"] if system else []
    sections = {
        "Unit": [f"Description={job.description}", *network],
        "Service": service,
        "Install": [f"WantedBy={'multi-user' if system else 'default'}.target"],
    }
    return "\n".join("\n".join([f"[{name}]", *lines, ""]) for name, lines in sections.items())


def launchd_plist(job: Job, *, logs: Path) -> str:
    """`logs` is a folder that only this user can reach."""
    _check_words(job)
    label = f"dev.gateseal.{job.name}"
    stdout, stderr = (_log_file(logs / f"{label}.{each}.log") for each in ("stdout", "stderr"))
    members = {
        "Label": label,
        "Program": str(job.program),
        "ProgramArguments": [str(job.program), *job.arguments],
        "RunAtLoad": True,
        "KeepAlive": {"Crashed": True},
        "ThrottleInterval": _RESTART_SECONDS,
        "ExitTimeOut": _STOP_SECONDS,
        "ProcessType": "Interactive" if job.serves_hooks else "Background",
        "LowPriorityIO": not job.serves_hooks,
        "LimitLoadToSessionType": "Aqua",
        "Umask": "077",
        "StandardOutPath": stdout,
        "StandardErrorPath": stderr,
    }
    return plistlib.dumps(members, sort_keys=False).decode()


def _log_file(path: Path) -> str:
    """No file of Gateseal's has such a name, so only a link could lead a log onto one."""
    if os.path.lexists(path):
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            raise InputError(f"{path} is a link or a folder, so no log can go there. Remove it.")
    return str(path)


def _check_words(job: Job) -> None:
    for word in (str(job.program), *job.arguments, *map(str, job.writes)):
        if not word.isprintable():
            raise InputError(f'A unit cannot hold the unprintable "{word}". Rename that.')


def _command(program: Path, arguments: Iterable[str]) -> str:
    return " ".join(_quoted(word).replace("$", "$$") for word in (str(program), *arguments))


def _quoted(word: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_./=+-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'


def _user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


class Unhealthy(GatesealError):
    def __init__(self, problems: Sequence[str], exit_code: int) -> None:
        super().__init__(
            f"No unit was made, because the health check fails: {', '.join(problems)}. "
            "See `gateseal health` and `gateseal doctor`."
        )
        self.exit_code = exit_code


def responder_job(
    home: Home, program: Path, identity: str, capabilities: Path, options: Sequence[str]
) -> Job:
    capabilities = capabilities.absolute()
    _require_health(home, Expectations(identity=identity, capability_policy=capabilities))
    return Job(
        name="responder" if identity == DEFAULT_RESPONDER else f"responder.{identity}",
        description="Gateseal's Technocore responder",
        program=program,
        arguments=(
            *("technocore", "run", "--send", "--start-at", "saved", *options),
            *("--capability-policy", str(capabilities), "--identity", identity),
            *("--home", str(home.path)),
        ),
        writes=_gate_folders(home),
        reads=(capabilities,),
    )


def serve_job(home: Home, program: Path) -> Job:
    _require_health(home, Expectations())
    return Job(
        name="serve",
        description="Gateseal's warm service",
        program=program,
        arguments=("serve", "--home", str(home.path)),
        before=("serve", "--stop", "--home", str(home.path)),  # a hook may have started one
        writes=_gate_folders(home),
        serves_hooks=True,
    )


def witness_job(home: Home, program: Path, logs: Sequence[str], options: Sequence[str]) -> Job:
    _require_health(home, Expectations())
    files = {log: Path(log).absolute() for log in logs if os.path.isfile(log)}
    named = [word for log in logs for word in ("--log", str(files.get(log, log)))]
    return Job(
        name="witness",
        description="Gateseal's witness",
        program=program,
        arguments=("witness", "serve", *named, *options, "--home", str(home.path)),
        writes=(home.path,),
        reads=tuple(files.values()),
    )


def _require_health(home: Home, expected: Expectations) -> None:
    health = check_health(home, expected)
    if health.problems:
        raise Unhealthy(health.problems, EXIT_CODES[health.status])


def _gate_folders(home: Home) -> tuple[Path, ...]:
    folder = PolicySource(home.policy_file).current().settings.anchor.folder
    return (home.path, Path(folder).expanduser()) if folder else (home.path,)
