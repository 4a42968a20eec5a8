"""The keys of `when` and `unless`. To add one, add a row to `KEYS`.

Each condition answers two questions. With `may` it asks whether the effect could match, which is
enough to stop an action; without, whether it surely does, which is needed to let one by. Where
the very value that it looks at is missing, there is a third: whether some value might fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import replace

from gateseal import effects
from gateseal.action import Action, standard_tool_name
from gateseal.effects.model import UNKNOWN, Effect, Kind, Surroundings
from gateseal.policy.globs import UNKNOWN_TEXT, GlobSet, split_negated
from gateseal.policy.paths import FIRMLINKS, Form, PathSet, form_of
from gateseal.policy.site import Site, site_of

KINDS: tuple[str, ...] = get_args(Kind)

_MOST_ANSWERS = 1000
_SHORT = 200
"""Text below this length is cheaper to look at again than to remember."""
# These are stepped over in Python, which costs as much as this many characters do in C.
_SIZE_OF_A_SEGMENT, _SIZE_OF_A_VALUE = 20, 100


class Scene:
    """One action in its surroundings. It keeps what several conditions would each work out."""

    __slots__ = ("_forms", "_forms_of", "_rooted", "_site", "action", "answers", "surroundings")

    def __init__(self, action: Action, surroundings: Surroundings) -> None:
        self.action = action
        self.surroundings = surroundings
        self.answers: dict[tuple[object, bool], bool] = {}
        self._site: Site | None = None
        self._rooted: dict[str, Site] = {}
        self._forms_of: Effect | None = None
        self._forms: tuple[list[Form], list[Form]] = [], []

    @property
    def site(self) -> Site:
        """The disk is looked at once for an action, and only if a path has to be judged."""
        if self._site is None:
            self._site = site_of(self.surroundings)
        return self._site

    def site_with(self, root: str) -> Site:
        """For a path in a worktree or an added folder, where `{project}` means that as well."""
        if root not in self._rooted:
            self._rooted[root] = site_of(replace(self.surroundings, root=root))
        return self._rooted[root]

    def forms(self, effect: Effect, may: bool) -> list[Form]:
        """The effect's path as written and as resolved. With `may`, also by way of a firmlink."""
        if effect is not self._forms_of:
            self._forms_of = effect
            self._forms = [], []
            forms, with_aliases = self._forms
            for path in (effect.path, effect.real_path):
                if path is not None:
                    forms.append(form := form_of(path, effect))
                    with_aliases += (form, *FIRMLINKS.renamed(form))
        return self._forms[may]


class Condition(ABC):
    weight = 0
    """Roughly what its patterns cost for each character judged."""

    @abstractmethod
    def holds(self, effect: Effect, scene: Scene, may: bool) -> bool: ...

    def might_fill(self, effect: Effect) -> bool:
        """Whether it would hold for some value in the effect's gap. See `has_gap`."""
        return False

    def size(self, effect: Effect, scene: Scene) -> int:
        """How many characters `holds` would judge."""
        return 0

    def could_hold(self, tool: str, kind: str, risky: bool) -> bool:
        """False if this much already rules an effect out, so that the rule need not be tried."""
        return True


Tests = tuple[tuple[Condition, ...], ...]
"""The tables of a `when` or an `unless`. One must hold, with all of its conditions."""


def any_holds(tests: Tests, effect: Effect, scene: Scene, may: bool) -> bool:
    for conditions in tests:
        for condition in conditions:
            if not condition.holds(effect, scene, may):
                break
        else:
            return True
    return False


def any_might_hold(tests: Tests, effect: Effect, scene: Scene) -> bool:
    """Whether one may hold, or would if the effect's gap were filled in."""
    if not (tests and has_gap(effect)):
        return any_holds(tests, effect, scene, True)
    return any(
        all(each.might_fill(effect) or each.holds(effect, scene, True) for each in conditions)
        for conditions in tests
    )


def has_gap(effect: Effect) -> bool:
    """Its path, its host or an argument is not known, and no risk `unknown` makes up for that."""
    if effect.kind == "run":
        is_missing = None in effect.arguments
    elif effect.kind == "reach":
        is_missing = effect.wildcard
    else:
        is_missing = effect.kind == "read" and effect.path is None
    return is_missing and UNKNOWN not in effect.risks


class Settled(Condition):
    """A condition that `could_hold` answers in full, so that it need not be tried again."""

    def holds(self, effect: Effect, scene: Scene, may: bool) -> bool:
        return self.could_hold(scene.action.tool, effect.kind, bool(effect.risks))


class Tool(Settled):
    def __init__(self, patterns: Sequence[str]) -> None:
        # With a slash in its server's name, a host's spelling cannot be had back from ours.
        standard = [
            f"!{standard_tool_name(each[1:])}" if each[:1] == "!" else standard_tool_name(each)
            for each in patterns
        ]
        self.names = GlobSet({*patterns, *standard})
        self.weight = self.names.weight

    def size(self, effect: Effect, scene: Scene) -> int:
        return len(scene.action.tool)

    def could_hold(self, tool: str, kind: str, risky: bool) -> bool:
        names = effects.tool_names(tool)
        return any(map(self.names.includes, names)) and not any(map(self.names.excludes, names))


class EffectKind(Settled):
    def __init__(self, kinds: Sequence[str]) -> None:
        self.kinds = frozenset(kinds)

    def could_hold(self, tool: str, kind: str, risky: bool) -> bool:
        return kind in self.kinds


class Text(Condition):
    """Globs on one piece of text, which is None when it is unknown or does not apply."""

    def __init__(
        self,
        patterns: Sequence[str],
        read: Callable[[Effect, Scene], str | None],
        *,
        ignore_case: bool = False,
    ) -> None:
        self._globs = GlobSet(patterns, ignore_case=ignore_case)
        self._read = read
        self.weight = self._globs.weight

    def holds(self, effect: Effect, scene: Scene, may: bool) -> bool:
        text = self._read(effect, scene)
        return text is not None and (may or UNKNOWN_TEXT not in text) and self._globs.matches(text)

    def size(self, effect: Effect, scene: Scene) -> int:
        return len(self._read(effect, scene) or "")


class Host(Text):
    def __init__(self, patterns: Sequence[str]) -> None:
        super().__init__(patterns, _host, ignore_case=True)

    def might_fill(self, effect: Effect) -> bool:
        return effect.kind == "reach"


class Port(Condition):
    def __init__(self, ports: Sequence[int]) -> None:
        if not all(0 < port < 2**16 for port in ports):
            raise ValueError("there is no such port. Give a number from 1 to 65535")
        self._ports = frozenset(ports)

    def holds(self, effect: Effect, scene: Scene, may: bool) -> bool:
        if effect.port is None:
            return may and effect.host is not None
        return effect.port in self._ports

    def might_fill(self, effect: Effect) -> bool:
        return effect.kind == "reach"


class Arguments(Text):
    def __init__(self, patterns: Sequence[str]) -> None:
        super().__init__(patterns, _arguments)

    def might_fill(self, effect: Effect) -> bool:
        head, gap, rest = _joined(effect.arguments).partition(UNKNOWN_TEXT)
        # An unquoted word may expand to nothing, and take the space beside it along.
        tail = rest.rpartition(UNKNOWN_TEXT)[2]
        return bool(gap) and self._globs.might_match(head.rstrip(" "), tail.lstrip(" "))


class Program(Text):
    """On a disk that ignores case, `GIT` runs git."""

    def __init__(self, patterns: Sequence[str]) -> None:
        super().__init__(patterns, lambda effect, _: effect.program)
        self._patterns = patterns

    @cached_property
    def _folded(self) -> GlobSet:
        return GlobSet(self._patterns, ignore_case=True)

    def holds(self, effect: Effect, scene: Scene, may: bool) -> bool:
        if effect.program is None:
            return False
        name = effect.program.rpartition("/")[2]
        # A `!` pattern works the other way round: `RM` may be `rm`, so it is not surely the rest.
        taking, leaving = (self._folded, self._globs) if may else (self._globs, self._folded)
        return taking.includes(name) and not leaving.excludes(name)

    def could_hold(self, tool: str, kind: str, risky: bool) -> bool:
        return kind != "call"


class Risk(Condition):
    def __init__(self, patterns: Sequence[str]) -> None:
        self._globs = GlobSet(patterns)
        self.weight = self._globs.weight

    def holds(self, effect: Effect, scene: Scene, may: bool) -> bool:
        return any(map(self._globs.matches, effect.risks))

    def size(self, effect: Effect, scene: Scene) -> int:
        return sum(map(len, effect.risks))

    def could_hold(self, tool: str, kind: str, risky: bool) -> bool:
        return risky


class Path(Condition):
    def __init__(self, patterns: Sequence[str]) -> None:
        self.paths = PathSet(patterns)

    @cached_property
    def weight(self) -> int:  # type: ignore[override]
        return self.paths.weight

    def holds(self, effect: Effect, scene: Scene, may: bool) -> bool:
        if effect.path is None:
            return False
        site = scene.site if effect.root is None else scene.site_with(effect.root)
        cwd, answers = scene.action.cwd, site.answers
        key = (self, may, cwd, effect.path, effect.real_path, effect.wildcard, effect.recursive)
        answer = answers.get(key)
        if answer is None:
            match = self.paths.may_match if may else self.paths.must_match
            answer = match(site, cwd, scene.forms(effect, may))
            if len(answers) >= _MOST_ANSWERS:
                answers.clear()
            answers[key] = answer
        return answer

    def might_fill(self, effect: Effect) -> bool:
        return effect.kind == "read"

    def size(self, effect: Effect, scene: Scene) -> int:
        paths = "".join(filter(None, (effect.path, effect.real_path)))
        return len(paths) + _SIZE_OF_A_SEGMENT * paths.count("/")

    def could_hold(self, tool: str, kind: str, risky: bool) -> bool:
        return kind != "call"


class Project(Condition):
    """Path globs on the session's project. Outside any project, none holds."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._paths = PathSet(patterns)
        for side in split_negated(patterns):
            if not all(each.startswith(("/", "~", "**")) for each in side):
                raise ValueError("a project is named by its whole path. Start with /, ~ or **/")
        self.weight = self._paths.weight

    def holds(self, effect: Effect, scene: Scene, may: bool) -> bool:
        if (project := scene.surroundings.project) is None:
            return False
        if (self, may) not in scene.answers:
            folder = Effect(kind="read", path=project, real_path=scene.site.links.resolve(project))
            match = self._paths.may_match if may else self._paths.must_match
            scene.answers[self, may] = match(scene.site, project, scene.forms(folder, may))
        return scene.answers[self, may]

    def size(self, effect: Effect, scene: Scene) -> int:
        return len(scene.surroundings.project or "") if effect.kind == "call" else 0


class Fact(Condition):
    def __init__(self, test: Callable[[Effect, Scene], bool]) -> None:
        self._test = test

    def holds(self, effect: Effect, scene: Scene, may: bool) -> bool:
        return self._test(effect, scene)


class Input(Condition):
    """A member of the input. Of an array, any element may match, and all of them must."""

    def __init__(self, names: Sequence[str], values: Sequence[Any]) -> None:
        self._names = names
        self._globs = GlobSet(value for value in values if isinstance(value, str))
        self._equal = {_typed(value) for value in values if not isinstance(value, str)}
        self._spellings = {_spelling(value) for _, value in self._equal}
        self.weight = self._globs.weight + 1

    def holds(self, effect: Effect, scene: Scene, may: bool) -> bool:
        value = scene.action.input.get(self._names[0])
        if isinstance(value, str) and len(value) < _SHORT and len(self._names) == 1:
            return self._may(value) if may else self._globs.matches(value)
        # The input is the same for every effect, and can be large.
        answer = scene.answers.get((self, may))
        if answer is None:
            values = self._values(scene)
            answer = any(map(self._may, values)) if may else all(map(self._must, values))
            scene.answers[self, may] = answer
        return answer

    def size(self, effect: Effect, scene: Scene) -> int:
        if effect.kind != "call":
            return 0
        return sum(
            _SIZE_OF_A_VALUE + len(value if isinstance(value, str) else "")
            for value in self._values(scene)
        )

    def _values(self, scene: Scene) -> list[Any]:
        """Never empty: None stands for what is missing."""
        values: list[Any] = [scene.action.input]
        for name in self._names:
            members = [
                value.get(name) if isinstance(value, dict | Mapping) else None for value in values
            ]
            values = []
            while members:
                member = members.pop()
                if isinstance(member, list | tuple):
                    members += member or [None]
                else:
                    values.append(member)
        return values

    def _must(self, value: object) -> bool:
        if isinstance(value, str):
            return self._globs.matches(value)
        return isinstance(value, int | float) and _typed(value) in self._equal

    def _may(self, value: object) -> bool:
        # Many tools take "true" for true and "5" for 5, so quoting must not dodge a rule.
        if isinstance(value, str):
            return self._globs.matches(value) or (
                len(value) < _SHORT and value.lower() in self._spellings
            )
        return isinstance(value, int | float) and (
            self._must(value) or self._globs.matches(_spelling(value))
        )


def _typed(value: Any) -> tuple[bool, Any]:
    return isinstance(value, bool), value


def _spelling(value: object) -> str:
    return str(value).lower()


def _arguments(effect: Effect, scene: Scene) -> str | None:
    return _joined(effect.arguments) if effect.kind in ("run", "launch") else None


def _joined(words: Sequence[str | None]) -> str:
    return " ".join(UNKNOWN_TEXT if word is None else word for word in words)


def _host(effect: Effect, scene: Scene) -> str | None:
    return effect.host and effect.host.removesuffix(".")


class Key(Struct, frozen=True):
    """One key of a `when` or `unless` table. `build` takes its values, always as a list."""

    description: str
    build: Callable[[list[Any]], Condition]
    types: tuple[type, ...] = (str,)
    choices: tuple[str, ...] = ()


KEYS: dict[str, Key] = {
    # In the order in which they are tried, which is the cheapest first.
    "tool": Key("A glob on the tool's name, such as Bash or mcp:github/*.", Tool),
    "effect": Key("The kind of effect.", EffectKind, choices=KINDS),
    "recursive": Key(
        "Whether the effect reaches everything below its path.",
        lambda wanted: Fact(lambda effect, _: effect.recursive in wanted),
        (bool,),
    ),
    "kept": Key(
        "True for git work that undo will hold; false for a file that is too large for undo.",
        lambda wanted: Fact(lambda effect, _: effect.kept in wanted),
        (bool,),
    ),
    "cost_above": Key(
        "The action's declared cost is above this many cents.",
        lambda caps: Fact(lambda _, scene: scene.action.cost_cents > min(caps)),
        (int,),
    ),
    "principal": Key(
        "A glob on who asks.",
        lambda patterns: Text(patterns, lambda _, scene: scene.action.principal or None),
    ),
    "risk": Key("A glob on a risk that the effect carries, such as git.*.", Risk),
    "program": Key("A glob on the base name of the program that is run.", Program),
    "mode": Key(
        "A glob on the permission mode that an engine is launched in.",
        lambda patterns: Text(patterns, lambda effect, _: effect.mode),
    ),
    "host": Key("A glob on the host that is reached. Case is ignored.", Host),
    "port": Key("The port that is reached.", Port, (int,)),
    "method": Key(
        "A glob on the method of an HTTP request, where that can be seen. Case is ignored.",
        lambda patterns: Text(patterns, lambda effect, _: effect.method, ignore_case=True),
    ),
    "arguments": Key("A glob on the program's arguments, joined by spaces.", Arguments),
    "project": Key("A path glob on the session's project, such as ~/code/notes.", Project),
    "path": Key(
        "A path glob. It starts with /, ~, **/, {project}, {temp}, {cwd} or {gateseal}, "
        "or is relative to the project.",
        Path,
    ),
}

INPUT_TYPES = (str, int, float, bool)
