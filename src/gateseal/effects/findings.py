"""The effects found so far in one action."""

import os
from collections.abc import Hashable, Iterable
from typing import Literal

from msgspec.structs import replace

from gateseal.addresses import USUAL_PORTS
from gateseal.effects import repository, secrets, values
from gateseal.effects.budget import Budget
from gateseal.effects.disk import MOST_PATH_LENGTH, TELLING_NAME, Disk, is_possible, matcher
from gateseal.effects.model import UNFINISHED, UNKNOWN, Effect, Kind, Surroundings
from gateseal.effects.values import FOLDERS, NAME, NAMED_SECRET, SECRET, STAR
from gateseal.effects.workplaces import Workplaces, is_within
from gateseal.patterns import lazy_pattern

Place = Literal["here", "remote", "container"]

# The steps that a policy will take to judge an effect, its path, and each wildcard in that.
_STEPS_AN_EFFECT = 15
_STEPS_A_PATH = 20
_STEPS_A_WILDCARD = 400

_NOT_A_FILE = lazy_pattern(
    r"/dev/(null|zero|u?random|tty|std(in|out|err)|fd/\d+)|/proc/self/fd/\d+"
)
# The gate's own /proc/self is not the command's, so these two links are followed by hand.
_PROCESS_LINK = lazy_pattern(r"/proc/[^/]+/(root|cwd)(?=/|$)")
_HOLE_IN_A_NAME = lazy_pattern(
    f"(?<=[\\w-]){values.HOLE.pattern}+|(?<=\\w\\.){values.HOLE.pattern}+"
)
_HOLE_BEFORE_EXTENSION = lazy_pattern(
    f"(?<=[\\w.]/){values.HOLE.pattern}+(?=[\\w-]*\\.(log|txt|out|csv|md|png|bak|tmp)$)"
)
_EVERY_DOT_FILE = lazy_pattern(f"/\\.({values.BRACKET}[!^]\\.\\]|{values.QUESTION}+)?{STAR}$")
_HOST = lazy_pattern(r"(?:[a-zA-Z][\w+.-]*://)?(?:[^/?#\\]*@)?(\[[^\]/]*\]|[^/:?#\\]*)")
_PORT = lazy_pattern(r":([0-9]{1,5})(?:[/?#]|$)")
_LOOPBACK = lazy_pattern(r"(.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|::1")


def host_of(address: str) -> str | None:
    """The host in a URL, or in `user@host:path`."""
    match = _HOST.match(address.strip()[:MOST_PATH_LENGTH])
    host = match[1].strip("[]").rstrip(".").lower() if match else ""
    return host if host and values.is_literal(host) else None


def port_of(address: str) -> int | None:
    """The port in a URL, or else its scheme's."""
    address = address.strip()[:MOST_PATH_LENGTH]
    rest = address[match.end() :] if (match := _HOST.match(address)) else ""
    if written := _PORT.match(rest):
        return int(written[1])
    return None if rest[:1] == ":" else USUAL_PORTS.get(address.partition("://")[0].lower())


def is_loopback(host: str | None) -> bool:
    return host is not None and _LOOPBACK.fullmatch(host) is not None


def absolute(value: str, cwd: str) -> str:
    """Joined and folded. What has a hole in it is only joined, since `..` cannot undo a hole."""
    joined = value if value.startswith("/") or values.has_hole(value[:1]) else f"{cwd}/{value}"
    if values.has_hole(joined):
        return joined
    if FOLDERS in joined and ".." in joined.partition(FOLDERS)[2]:
        # Any number of folders may be none at all.
        joined = joined.replace(f"/{FOLDERS}/", "/")
    return "/" + os.path.normpath(joined).lstrip("/")


class Findings(Disk):
    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__()
        self.surroundings = surroundings
        self.effects: dict[Effect, None] = {}
        self._readings: list[Findings] = []
        self.source = ""
        self.place: Place = "here"
        """Where the command that is being followed runs."""
        self.downloads: set[str] = set()
        """Folders that it unpacks a download into."""
        self.git_settings: dict[str, str] = {}
        self.temporary_names = 0
        """How many names `mktemp` has given out."""
        self.branch: str | None = None
        """The git branch that the action switches to."""
        self.workplaces = Workplaces(surroundings)
        self.is_guessing = False
        """The command is one that an unfamiliar program only seems to run."""

        self.scripts_running: tuple[tuple[str, Hashable], ...] = ()
        """The scripts on the disk that this is inside. See `programs/scripts.py`."""
        self.script_steps = 0
        self.files_followed: list[str] = []
        self.lines: dict[str, int] = {}
        """The line of the script that each source is on, where a search would not find it."""
        self.sourced: list[str] = []
        """Files whose functions the shell has taken in."""

        self.secret_files: dict[str, Effect | None] = {}
        """The files of secrets that it reads. One that rules do not know by its name maps to the
        effect that is added if a secret is exposed."""
        self.used: set[tuple[str, str]] = set()
        """The source and path of each use of such a file whose values are followed."""
        self.has_loaded_secrets = False
        self.issuers: tuple[str, ...] = ()
        """The hosts that issued a token which the action has asked for."""
        self.tokens: list[Effect] = []
        """What asking for those tokens amounts to, if they go anywhere else."""
        self.hosts_reached: list[str | None] = []
        self.is_traced = False
        """The shell prints each command with its values, as after `set -x`."""
        self.is_exposed = False
        """A secret has reached the output, a file or another machine."""

    def apart(self, budget: Budget) -> "Findings":
        """For a script on the disk, which starts from what this action has done so far."""
        other = Findings(self.surroundings)
        other.take_changes(self)
        other.budget, other.branch, other.source = budget, self.branch, self.source
        other.has_loaded_secrets = self.has_loaded_secrets
        other.workplaces.new_worktrees += self.workplaces.new_worktrees
        if self.scripts_running:
            other.looked_at, other._links_on_disk = self.looked_at, self._links_on_disk
            other._listings = self._listings
        return other

    @property
    def is_untouched(self) -> bool:
        moved = self.branch or self.has_loaded_secrets or self.workplaces.new_worktrees
        return self.is_unchanged and not moved

    def depends_on_git(self, cwd: str) -> None:
        if self.scripts_running and values.is_literal(cwd):
            names = ("HEAD", "config", "packed-refs", "refs/heads", "refs/remotes/origin/HEAD")
            self.looked_at.update(filter(None, (repository.git_path(cwd, each) for each in names)))
            self.looked_at.add(self.surroundings.home + "/.gitconfig")

    def concluded(self) -> list[Effect]:
        """The effects, once it is known whether any secret has been exposed."""
        for other in self._readings:
            self.is_exposed |= other.is_exposed
            self.secret_files |= other.secret_files
            self.tokens += other.tokens
        if self.is_exposed or (self.is_traced and (self.used or self.tokens)):
            shown = filter(None, self.secret_files.values())
            return list(dict.fromkeys([*self.effects, *shown, *self.tokens]))
        if not self.used:
            return list(self.effects)
        return [
            replace(each, risks=("unshown",))
            if (each.source, each.path) in self.used and not each.risks and each.kind != "delete"
            else each
            for each in self.effects
        ]

    def secret_in(self, value: str, cwd: str) -> str:
        """The mark for a file's text if it holds secrets, which are followed from here on."""
        path = absolute(value, cwd)
        if not values.is_literal(path) or not is_possible(path):
            return ""
        if path in self.contents and not os.path.lexists(path):
            # It holds only what this action has put there.
            if secrets.is_env_file(path) and self.workplaces.is_scratch(self.resolve(path)):
                self.used.add((self.source, path))
            return ""
        if secrets.is_env_file(path):
            self.secret_files[path] = None
            self.used.add((self.source, path))
            return SECRET
        if self.place != "here" or self.scripts_running or path.startswith(("/dev/", "/proc/")):
            return ""
        if path not in self.secret_files:
            self.budget.spend(4)
            if not self._is_private(self.origins.get(path, path)):
                return ""
            note = "the file holds a secret"
            shown = Effect(kind="read", source=self.source, path=path, note=note)
            self.secret_files[path] = replace(shown, risks=("secrets",))
        return SECRET

    def _is_private(self, path: str) -> bool:
        """A small file that holds a secret, and that is not part of what the project shares."""
        size = secrets.size_if_small(path)
        if not size:
            return False
        real, project = self.resolve(path), self.surroundings.project
        tree = project if is_within(real, project) else self.workplaces.holding(real)
        self.budget.spend(15 * real.count("/"))
        if tree and not repository.is_ignored(real, tree):
            return False
        self.budget.spend(size // 8)
        return secrets.file_holds_secret(real)

    @property
    def secrets_are_named(self) -> bool:
        """They are all in `NAME=value` lines, so that cutting at the `=` hides them."""
        return not any(self.secret_files.values()) and not self.tokens

    def variable(self, name: str) -> str:
        """The value of a variable that the command has not set."""
        if self.has_loaded_secrets and not secrets.is_setting_name(name):
            return SECRET
        return NAMED_SECRET if secrets.is_secret_name(name) else values.ANYTHING

    def all_variables(self, exported: Iterable[str]) -> str:
        marks = SECRET * self.has_loaded_secrets + NAMED_SECRET * (self.place != "here")
        return values.FILE_TEXT + values.secret_marks(marks + "".join(exported)) + values.VARIABLES

    def show(self, text: str) -> None:
        """The text goes where the model will see it."""
        if not text.isascii():
            self.is_exposed |= SECRET in text
            if NAMED_SECRET in text and not self.scripts_running:
                self.risk("secrets", "it prints a variable that is named like a secret")

    def afresh(self, source: str) -> "Findings":
        """For another reading of the command: it adds to these effects, from an untouched disk."""
        other = Findings(self.surroundings)
        other.effects, other.budget, other.source = self.effects, self.budget, source
        self._readings.append(other)
        return other

    def add(self, effect: Effect) -> None:
        if self.is_guessing and effect.kind == "run" and effect.risks == (UNKNOWN,):
            effect = replace(effect, risks=("opaque",), note="")
        if self.place == "container" and effect.risks in (("system",), ("privilege",)):
            effect = replace(effect, risks=("opaque",), note="")
        if effect not in self.effects:
            # That the steps ran out has to be recorded too.
            if UNFINISHED not in effect.risks:
                self.budget.spend(_steps_to_judge(effect))
            self.effects[effect] = None

    def risk(self, risk: str, note: str, program: str | None = None) -> None:
        self.add(Effect(kind="run", source=self.source, program=program, risks=(risk,), note=note))

    def unknown(self, note: str) -> None:
        self.risk(UNKNOWN, note)

    def reach(
        self,
        host: str | None,
        *,
        sending: bool = False,
        port: int | None = None,
        method: str | None = None,
    ) -> None:
        """A host that the action names. None if what it names is not known."""
        self.hosts_reached.append(host)
        risks = ("upload",) if sending and not is_loopback(host) else ()
        self.add(
            Effect(
                kind="reach",
                source=self.source,
                host=host,
                port=port,
                method=method,
                wildcard=not host,
                risks=risks,
            )
        )

    def use_network(self) -> None:
        """The action names no host: the program has its own, such as a registry or a remote."""
        self.hosts_reached.append(None)
        self.add(Effect(kind="reach", source=self.source))

    def content_of(self, value: str, cwd: str) -> str:
        """What a file holds, as far as this action put it there."""
        if value == "/dev/null":
            return ""
        if not self.contents and not self.downloads:
            return values.FILE_TEXT
        path = absolute(value, cwd)
        if path not in self.contents and self.links and values.is_literal(path):
            path = self.resolve(path)
        if path in self.contents:
            return self.contents[path]
        if values.has_glob(path) and not values.has_hole(path) and is_possible(path):
            self.budget.spend(len(self.contents) + 10 * len(path))
            matches = matcher(values.as_glob(path))
            if written := [text for name, text in self.contents.items() if matches(name)]:
                return values.joined(written, "\n")
        self.budget.spend(len(self.downloads))
        downloaded = any(is_within(path, folder) for folder in self.downloads)
        return values.DOWNLOADED if downloaded and not os.path.lexists(path) else values.FILE_TEXT

    def store(self, value: str, cwd: str, text: str) -> None:
        """Which of two writes comes last may depend on the path taken, so both are kept."""
        path = absolute(value, cwd)
        if not _NOT_A_FILE.fullmatch(path):
            self.is_exposed |= SECRET in text and (self.source, path) not in self.used
            earlier = self.contents.get(path, "")
            self.budget.spend(4 + len(text) // 32 + len(earlier) // 256)
            self.contents[path] = earlier if text in earlier else values.bounded(earlier + text)

    def touch(
        self,
        kind: Kind,
        value: str,
        cwd: str,
        *,
        recursive: bool = False,
        follow: bool = True,
        spares: bool | None = None,
    ) -> None:
        """Record a read, write or delete of a path as it was written."""
        if not value:
            return
        joined = value if value[0] == "/" or values.has_hole(value[0]) else f"{cwd}/{value}"
        if joined.startswith("/proc/") and (link := _PROCESS_LINK.match(joined)):
            joined = (cwd if link[1] == "cwd" else "/") + joined[link.end() :]
        self.budget.spend(6 + len(joined) // 32)
        possible = is_possible(joined)
        if not possible and "\0" not in joined:
            raise values.Unknowable("a path is too long to follow")
        if possible and values.has_hole(joined):
            joined = _HOLE_IN_A_NAME.sub(NAME, joined) if kind != "delete" else joined
            joined = _HOLE_BEFORE_EXTENSION.sub(NAME, joined) if kind == "write" else joined
        if self.place != "here" and kind != "read":
            self._change_elsewhere(kind, absolute(joined, "/"), recursive)
        elif values.has_hole(joined) or not possible:
            self._touch_unknown(kind, joined, recursive)
        else:
            self._touch_known(kind, joined, recursive, follow, spares)

    def _touch_known(
        self, kind: Kind, joined: str, recursive: bool, follow: bool, spares: bool | None
    ) -> None:
        path = absolute(joined, "/")
        if kind != "delete" and _NOT_A_FILE.fullmatch(path):
            return
        if kind == "delete":
            self.remove(joined)
            project = self.surroundings.project
            if path in self.reaching_git and path.startswith(f"{project}/{FOLDERS}/"):
                self.touch(kind, f"{project}/.git/{NAME}", "/")
        if not path.isascii() and (folder := _whole_folder(kind, joined, recursive)):
            path, joined, recursive = absolute(folder, "/"), folder, True
        # Deleting a link leaves its target alone.
        last = (follow and kind != "delete") or joined.endswith("/")
        destinations = self.destinations(joined, last=last)
        if recursive and kind != "read" and path.endswith("/.github"):
            # Most projects have this folder, and few keep an agent's hooks in it.
            recursive = False
            for name in ("workflows", *self.names_in(self.origins.get(path, path))):
                self.touch(kind, name, path, recursive=True, spares=spares)
        for real in destinations:
            self._touch_destination(kind, path, real, recursive, spares)

    def _touch_destination(
        self, kind: Kind, path: str, real: str, recursive: bool, spares: bool | None
    ) -> None:
        is_glob = not values.is_literal(real)
        if is_glob and kind == "read" and _EVERY_DOT_FILE.search(real) and self._in_project(real):
            # `.*` fits the name of any secret. A project is likely to hold only this one.
            self.touch(kind, os.path.dirname(path) + "/.env", "/")
        else:
            self._add_path(kind, path, real, recursive, spares)
        if is_glob:
            for match in self.telling_matches(real):
                self.touch(kind, match, "/", recursive=recursive, spares=spares)

    def _add_path(
        self, kind: Kind, path: str, real: str, recursive: bool, spares: bool | None
    ) -> None:
        wildcard = not (values.is_literal(path) and values.is_literal(real))
        spell = values.as_glob if wildcard else str
        self.add(
            Effect(
                kind=kind,
                source=self.source,
                path=spell(path),
                real_path=None if real == path else spell(real),
                wildcard=wildcard,
                recursive=recursive,
                spares=spares,
                root=self.workplaces.holding(real),
                risks=("scratch",) if kind != "read" and self._is_scratch_at_home(real) else (),
            )
        )

    def _in_project(self, path: str) -> bool:
        return is_within(path, self.surroundings.project)

    def _is_scratch_at_home(self, real: str) -> bool:
        """Path patterns cannot tell a TMPDIR inside the home folder from a home inside /tmp."""
        home = self.surroundings.home + "/"
        return any(
            folder.startswith(home) and is_within(real, self.resolve(folder))
            for folder in self.surroundings.temporary
        )

    def _change_elsewhere(self, kind: Kind, path: str, recursive: bool) -> None:
        matters = self.place == "remote" or (kind == "delete" and recursive)
        if matters and not path.startswith("/tmp/") and not _NOT_A_FILE.fullmatch(path):
            where = "on another machine" if self.place == "remote" else "in a container"
            self.risk("infrastructure", f"it would {kind} files {where}")

    def _touch_unknown(self, kind: Kind, value: str, recursive: bool) -> None:
        unsafe = kind != "read" or not values.has_hole(value)
        self.add(
            Effect(
                kind=kind,
                source=self.source,
                recursive=recursive,
                risks=(UNKNOWN,) if unsafe else (),
                note="the path is not known in advance" if unsafe else "",
            )
        )
        if is_possible(value):
            self.guess(kind, value, recursive=recursive)

    def guess(self, kind: Kind, value: str, *, recursive: bool = False) -> None:
        """The known parts of a path can give it away: `$DIR/.ssh/id_rsa`, or `~/.ssh/$KEY`."""
        head, *_, tail = values.HOLE.split(value)
        names = tail.split("/")[1:]
        if ".." not in names and any(name != "." and TELLING_NAME.search(name) for name in names):
            folder = self.surroundings.home if tail.startswith("/.") else "/" + NAME
            self.touch(kind, folder + tail[tail.index("/") :], "/", recursive=recursive)
        elif kind != "delete" and "/." in head:
            self.touch(kind, head + STAR, "/")


def _steps_to_judge(effect: Effect) -> int:
    steps = _STEPS_AN_EFFECT + len(effect.arguments)
    for path in filter(None, (effect.path, effect.real_path)):
        steps += _STEPS_A_PATH + path.count("/") + len(path) // 32
        if effect.wildcard:
            steps += _STEPS_A_WILDCARD * sum(map(path.replace("**", "*").count, "*?["))
    return steps


def _whole_folder(kind: Kind, value: str, recursive: bool) -> str | None:
    """The folder, if a pattern stands for all that is in it: to empty one is to delete it."""
    folder, _, name = value.rstrip("/").rpartition("/")
    if folder.endswith("/" + FOLDERS):
        everything = name == STAR if kind == "delete" else kind == "read" and name in (STAR, NAME)
        return folder.removesuffix(FOLDERS) if everything else None
    return folder + "/" if kind == "delete" and recursive and name == STAR else None
