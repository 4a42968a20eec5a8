"""From a policy's source to the policy in force: reading, inheriting, and keeping up with edits.

`PolicySource` is the way in. It has a `Loader` read the file and whatever that extends, and loads
them again once one has changed.
"""

import dataclasses
import os
import stat
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec import Struct, structs

from gateseal import strictjson
from gateseal.errors import InputError, PolicyError
from gateseal.files import KB, MB, describe_size
from gateseal.policy.globs import MAX_ALTERNATIVES, expand
from gateseal.policy.launch import launch_rules
from gateseal.policy.model import PROJECT_PREFIX, SETTINGS_ORIGINS, Place, Policy, Rule
from gateseal.policy.ruling import STRICTNESS, Decision
from gateseal.policy.settings import LaunchSettings, Settings
from gateseal.policy.syntax.document import Document, parse
from gateseal.policy.syntax.problems import InvalidPolicy, Problem, nearest, quoted
from gateseal.policy.syntax.structs import convert, salvage
from gateseal.policy.syntax.tables import VERSION, PolicyFile, add_exception, add_rules
from gateseal.stamps import Stamp, settled_stamp, stamp
from gateseal.text import decode

PROJECT_FILE = "gateseal.toml"

Load = Callable[["Loader"], Policy]

_INLINE = "(inline policy)"

MAX_POLICY_BYTES = 4 * MB
MAX_PROJECT_BYTES = 64 * KB
MAX_PROJECT_VALUES = 2000
MAX_FILES = 32

_NOT_FOR_PROJECTS = {"extends", "default", "exceptions", *Settings.__struct_fields__}

PRESET_FOLDER = os.path.join(os.path.dirname(__file__), "presets")
PROTECT_PRESET = "protect"


class _Watched:
    """A policy that is loaded again whenever one of its files has changed."""

    def __init__(self, load: Load) -> None:
        self._load = load
        # One reference, swapped whole, so that threads need no lock and a fork inherits none.
        self._loaded: tuple[Policy, list[Reading]] | None = None

    def current(self) -> Policy:
        """Raises `PolicyError` if a file is broken or gone. No earlier copy stands in for it."""
        loaded = self._loaded
        if loaded is None or not all(map(Reading.is_current, loaded[1])):
            loader = Loader()
            loaded = self._loaded = self._load(loader), loader.readings
        return loaded[0]


class PolicySource(_Watched):
    """A preset's name, a path, a policy's text, a mapping, or an object such as a contract."""

    def __init__(self, source: object) -> None:
        super().__init__(load_function(source))
        self.is_fixed = isinstance(source, Policy)
        """It stays as it is, whatever becomes of the files that it came from."""


def load_function(source: object) -> Load:
    """Whatever could change later, such as the working directory or a mapping, is fixed now."""
    if isinstance(source, Policy):
        return lambda _: source
    if isinstance(source, str) and source in preset_names():
        return lambda loader: _from(source, loader.preset(source))
    if isinstance(source, os.PathLike) or (isinstance(source, str) and not _is_text(source)):
        if "\0" in os.fspath(source):  # at which Python 3.11.0 would cut the name short
            raise PolicyError("A policy's path cannot hold a zero byte. Check the path.")
        path = os.path.abspath(os.path.expanduser(source))
        return lambda loader: _from(path, loader.file(path))
    folder = os.getcwd()
    if isinstance(source, str):
        return lambda loader: loader.document(parse(_INLINE, source), folder)
    data = _as_data(source)
    return lambda loader: loader.document(Document(_INLINE, data), folder)


def _from(origin: str, policy: Policy) -> Policy:
    policy.origin = origin
    return policy


def _is_text(source: str) -> bool:
    return "\n" in source or source.lstrip("\ufeff \t").startswith("{")


def _as_data(source: Any) -> dict[str, Any]:
    if hasattr(source, "model_dump"):
        source = source.model_dump(mode="json")
    elif dataclasses.is_dataclass(source):
        source = {each.name: getattr(source, each.name) for each in dataclasses.fields(source)}
    elif hasattr(source, "__dict__") and not isinstance(source, Mapping):
        source = vars(source)
    try:
        data = msgspec.json.decode(strictjson.dumps(source))
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise PolicyError(f"This policy is not plain data: {error}.") from None
    if not isinstance(data, dict):
        raise PolicyError(
            f"A {type(source).__name__} is not a policy. "
            "Give a preset's name, a path, JSON text or a mapping."
        )
    return data


def project_policy(project: str | None) -> Policy | None:
    """The project's own file, which can only tighten, or None if it has none."""
    if project is None:
        return None
    path = f"{project}/{PROJECT_FILE}"
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise PolicyError(f"Cannot tell whether there is a {path}: {error}.") from None
    return _project_source(path).current()


@lru_cache(maxsize=64)
def _project_source(path: str) -> _Watched:
    return _Watched(lambda loader: loader.project_file(path))


def _translated(document: Document) -> tuple[str, Document]:
    """The name of the document's format, and the same policy in Gateseal's own tables."""
    if document.data.keys() & {"rules", "extends", "default"} and "agent_id" not in document.data:
        return "gateseal", document
    # Most policies need none of these, and a hook that starts cold pays for every import.
    from gateseal.policy.formats import agentcontract, capabilities, cycleseal

    if capabilities.is_capabilities(document.data):
        return "safe-agent", Document(document.name, capabilities.translate(document))
    if agentcontract.is_contract(document.data):
        return "agentcontract", Document(document.name, agentcontract.translate(document))
    # Each of cycleseal's members has a default, so `{}` is one of its files too.
    if document.is_empty_object or cycleseal.is_cycleseal(document.data):
        return "cycleseal", Document(document.name, cycleseal.translate(document))
    return "gateseal", document


class _Layer(Struct):
    """A file with everything that it extends merged in."""

    rules: dict[str, Rule]
    default: Decision = "allow"
    settings: dict[str, dict[str, Any]] = {}
    format: str = "gateseal"


class Loader:
    """Loads one policy, and remembers the user's files and documents that went into it."""

    def __init__(self) -> None:
        self.readings: list[Reading] = []
        self.documents: dict[str, Document] = {}
        self._layers: dict[str, _Layer] = {}
        self._open: list[str] = []

    def preset(self, name: str) -> Policy:
        self.documents[name] = _preset_document(name)
        return self._finish(name, _preset(name))

    def file(self, path: str) -> Policy:
        return self._finish(path, self._file(path))

    def document(self, document: Document, folder: str) -> Policy:
        """`folder` is where the paths that it extends start from."""
        return self._finish(document.name, self._layer(document, folder))

    def project_file(self, path: str) -> Policy:
        """A stranger may have written this, so it can say nothing but what to stop."""
        self.readings.append(reading := read(path, MAX_PROJECT_BYTES))
        document = self.documents[path] = parse(path, reading.text(), "toml")
        if _holds_too_much(document.data):
            cause = (
                f"with braces expanded, it is over {MAX_PROJECT_VALUES} values or the size limit"
            )
            document.report((), cause, "Shorten it.")
            raise document.failure()
        tables = _native_file(document).rules
        advice = "A project's file can only add ask and deny rules. Put this in your own policy."
        for key in _NOT_FOR_PROJECTS.intersection(document.data):
            document.report((key,), f"{quoted(key)} is not allowed in a project's file", advice)
        for name, table in tables.items():
            if table.decision not in ("ask", "deny") and document.is_sound("rules", name):
                document.report(("rules", name), 'its decision must be "ask" or "deny"', advice)
        rules: dict[str, Rule] = {}
        add_rules(document, tables, rules)
        document.raise_problems()
        renamed = (
            structs.replace(rule, name=PROJECT_PREFIX + name) for name, rule in rules.items()
        )
        return Policy(path, renamed, "allow", Settings(), files=[path], format="project")

    def _finish(self, name: str, layer: _Layer) -> Policy:
        settings = convert(Document(name, layer.settings), Settings)
        files = [reading.path for reading in self.readings]
        return Policy(
            name,
            [*layer.rules.values(), *_launch_rules(name, settings.launch)],
            layer.default,
            settings,
            files=files,
            format=layer.format,
        )

    def _file(self, path: str) -> _Layer:
        self.readings.append(reading := read(path, MAX_POLICY_BYTES))
        real = os.path.realpath(path)
        if real not in self._layers:
            self._open.append(real)
            try:
                self._layers[real] = self._layer(parse(path, reading.text()), os.path.dirname(path))
            finally:
                self._open.pop()
        return self._layers[real]

    def _layer(self, document: Document, folder: str) -> _Layer:
        self.documents[document.name] = document
        layer = _Layer(dict(protect_rules()))
        layer.format, document = _translated(document)
        file = _native_file(document)
        if document.is_sound() and not (file.extends or file.default or file.rules):
            # This is also what a file looks like while an editor is saving it.
            advice = 'Start it with extends = "coding", or say default = "allow" if you mean that.'
            document.report((), "it has no rules, so it would allow everything", advice)

        if isinstance(file.extends, str):
            parents: list[tuple[Place, str]] = [(("extends",), file.extends)]
        else:
            parents = [(("extends", index), name) for index, name in enumerate(file.extends)]
        for place, name in parents:
            if parent := self._parent(document, place, name, folder):
                _inherit(document, place, layer, parent)
        for name in file.rules:
            if name.partition(".")[0] == "launch":
                advice = "Change that table, or give your rule another name."
                document.report(("rules", name), "this name belongs to the [launch] table", advice)
        add_rules(document, file.rules, layer.rules)
        for index, exception in enumerate(file.exceptions):
            add_exception(document, index, exception, layer.rules)
        document.raise_problems()
        layer.default = file.default or layer.default
        _add_settings(layer, document.data)
        return layer

    def _parent(self, document: Document, place: Place, name: str, folder: str) -> _Layer | None:
        if name in preset_names():
            return _preset(name)
        path = os.path.abspath(os.path.join(folder, os.path.expanduser(name)))
        if not os.path.exists(path):
            advice = f"Nothing is at {path}." if "." in name else nearest(name, preset_names())
            document.report(place, f"{quoted(name)} is neither a preset nor a file", advice)
        elif os.path.realpath(path) in self._open:
            circle = " extends ".join(map(os.path.basename, [*self._open, path]))
            document.report(place, f"these files extend each other: {circle}", "Remove one link.")
        elif len(self.readings) >= MAX_FILES:
            document.report(
                place, f"a policy can be made of at most {MAX_FILES} files", "Merge some."
            )
        else:
            try:
                return self._file(path)
            except InvalidPolicy as error:
                document.blame(place, error.problems)
        return None


def _native_file(document: Document) -> PolicyFile:
    """As much of it as is right. The rest is reported, and not yet raised."""
    version = document.data.get("version")
    if isinstance(version, int) and version > VERSION:
        # Its other members may mean what this Gateseal cannot know, so nothing is said of them.
        cause = f"it is written for a newer Gateseal, and this one reads version {VERSION}"
        document.report(("version",), cause, "Upgrade Gateseal.")
        raise document.failure()
    return salvage(document, PolicyFile)


@lru_cache(maxsize=16)
def _launch_rules(name: str, settings: LaunchSettings) -> tuple[Rule, ...]:
    rules = _own_rules(Document(name, {"rules": launch_rules(settings)}))
    return tuple(structs.replace(rule, origins=SETTINGS_ORIGINS) for rule in rules.values())


def _own_rules(document: Document) -> dict[str, Rule]:
    """The rules of a document that has nothing else, and inherits none."""
    rules: dict[str, Rule] = {}
    add_rules(document, convert(document, PolicyFile).rules, rules)
    document.raise_problems()
    return rules


def _holds_too_much(data: Any) -> bool:
    """Each pattern's braces are bounded, and this bounds all of a file's together."""
    count, size, waiting = 0, 0, [data]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
            continue
        try:
            patterns = expand(value) if isinstance(value, str) else [""]
        except ValueError:
            patterns = [""] * MAX_ALTERNATIVES  # what it cost to find out; it is reported later
        count, size = count + len(patterns), size + sum(map(len, patterns))
        if count > MAX_PROJECT_VALUES or size > MAX_PROJECT_BYTES:
            return True
    return False


def _inherit(document: Document, place: Place, layer: _Layer, parent: _Layer) -> None:
    for name, rule in parent.rules.items():
        present = layer.rules.get(name, rule)
        # Two parents may share an ancestor, as long as only one of them has changed its rule.
        shorter, longer = sorted((present, rule), key=lambda each: len(each.origins))
        if longer.origins[: len(shorter.origins)] != shorter.origins:
            cause = f"{present.origins[-1]} and {rule.origins[-1]} both set the rule {quoted(name)}"
            document.report(place, cause, "Rename one, or let one file extend the other.")
        layer.rules[name] = longer
    layer.default = max(layer.default, parent.default, key=STRICTNESS.__getitem__)
    _add_settings(layer, parent.settings)


def _add_settings(layer: _Layer, tables: Mapping[str, Any]) -> None:
    for name in tables.keys() & set(Settings.__struct_fields__):
        layer.settings[name] = {**layer.settings.get(name, {}), **tables[name]}


@cache
def _preset_document(name: str) -> Document:
    reading = read(os.path.join(PRESET_FOLDER, f"{name}.toml"), MAX_POLICY_BYTES)
    document = parse(name, reading.text(), "toml")
    document.is_preset = True
    return document


@cache
def _preset(name: str) -> _Layer:
    return Loader()._layer(_preset_document(name), PRESET_FOLDER)


@cache
def protect_rules() -> dict[str, Rule]:
    rules = _own_rules(_preset_document(PROTECT_PRESET))
    return {name: structs.replace(rule, protected=True) for name, rule in rules.items()}


class Reading(Struct):
    """What a file held when it was read."""

    path: str
    limit: int
    stamp: Stamp | None
    content: bytes

    def text(self) -> str:
        try:
            return decode(self.content, "it")
        except InputError as error:
            cause = str(error).partition(". ")[0]
            raise _unreadable(self.path, cause, "Save it as UTF-8.") from None

    def is_current(self) -> bool:
        if stamp(self.path) == self.stamp:
            return True
        try:
            again = read(self.path, self.limit)
        except InvalidPolicy:
            return False
        if again.content != self.content:
            return False
        self.stamp = again.stamp
        return True


@cache
def preset_names() -> tuple[str, ...]:
    names = (
        name.removesuffix(".toml") for name in os.listdir(PRESET_FOLDER) if name.endswith(".toml")
    )
    return tuple(sorted(name for name in names if name != PROTECT_PRESET))


def read(path: str, limit: int) -> Reading:
    taken = settled_stamp(path)
    try:
        # Opening a FIFO would otherwise wait for a writer, and a hook that hangs protects nothing.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise _unreadable(path, "it is not an ordinary file", "Check the path.")
            with open(descriptor, "rb", closefd=False) as file:
                content = file.read(min(status.st_size, limit) + 1)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        name = os.path.basename(path)
        advice = "Check the path, or write one with `gateseal policy init`."
        raise _unreadable(
            path, "there is no such file", advice if "." in name else nearest(name, preset_names())
        ) from None
    except (OSError, ValueError) as error:
        raise _unreadable(
            path, getattr(error, "strerror", str(error)).lower(), "Check the path."
        ) from None
    if len(content) > limit:
        raise _unreadable(path, f"it is over the limit of {describe_size(limit)}", "Shorten it.")
    return Reading(path, limit, taken, content)


def _unreadable(path: str, cause: str, suggestion: str) -> InvalidPolicy:
    return InvalidPolicy(
        [Problem(file=path, cause=f"cannot read this policy: {cause}", suggestion=suggestion)]
    )
