"""surface.txt lists what users may rely on: the Python API, and all that each command takes.

Each line is one promise. After an addition, run this test with UPDATE_SURFACE=1, and commit the
file. It refuses to record a break.
"""

import importlib
import inspect
import os
import pkgutil
import typing
from pathlib import Path

from gateseal.adapters import frameworks
from support.commands import every_command

SNAPSHOT = Path(__file__).with_name("surface.txt")
CONSTRUCTED_BY_USERS = ("Gate", "GateCapability", "GateMiddleware", "HermesHook")
PROTOCOLS = ("__enter__", "__aenter__")
DEPENDS_ON_THE_SYSTEM = {("gateseal service render", "--format")}


def test_what_was_released_is_still_there():
    present = dict(python_surface()) | dict(command_surface())
    additions, breaks = compare(parse(SNAPSHOT.read_text()), present)
    assert not breaks, "This BREAKS what users rely on:\n" + "\n".join(breaks)
    if os.environ.get("UPDATE_SURFACE"):
        SNAPSHOT.write_text(render(present))
    else:
        advice = "This only ADDS to the surface. To promise it for good, set UPDATE_SURFACE=1:\n"
        assert not additions, advice + "\n".join(additions)


def test_an_addition_is_told_from_a_break():
    released = parse(render({"log": ["--json", "--tool VALUE"], "demo": []}))
    present = {"log": ["--json", "--all", "--key VALUE, required"], "show": ["SEQ, required"]}
    additions, breaks = compare(released, present)
    assert additions == ["log: --all", "show", "show: SEQ, required"]
    assert breaks == ["gone: demo", "gone: log: --tool VALUE", "new: log: --key VALUE, required"]


def compare(released, present):
    before, after = promises(released), promises(present)
    demands = {
        new for new in after - before if new.endswith("required") and new.split(":")[0] in released
    }
    breaks = [f"gone: {each}" for each in before - after] + [f"new: {each}" for each in demands]
    return sorted(after - before - demands), sorted(breaks)


def promises(surface):
    return {*surface, *(f"{name}: {fact}" for name, facts in surface.items() for fact in facts)}


def render(surface):
    return "".join("\n    ".join([name, *facts]) + "\n" for name, facts in surface.items())


def parse(text):
    entries = (entry.split("\t") for entry in text.replace("\n    ", "\t").splitlines())
    return {name: facts for name, *facts in entries}


def python_surface():
    adapters = pkgutil.iter_modules(frameworks.__path__, f"{frameworks.__name__}.")
    for module in map(importlib.import_module, ["gateseal", *(each.name for each in adapters)]):
        for name in getattr(module, "__all__", ()):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield from of_class(path, value) if inspect.isclass(value) else of_function(path, value)


def of_class(path, cls):
    # What a class inherits from Python or a framework is theirs to change.
    ours = [each for each in cls.__mro__ if each.__module__.startswith("gateseal")]
    members = {name: value for each in reversed(ours) for name, value in vars(each).items()}
    members = {
        name: value
        for name, value in sorted(members.items())
        if not name.startswith("_") or name in PROTOCOLS
    }
    bases = [each.__name__ for each in cls.__mro__[1:]]
    facts = [f"inherits {base}" for base in bases if base in ("GatesealError", "Exception")]
    facts += [f".{name}" for name, value in members.items() if not inspect.isfunction(value)]
    yield f"class {path}", facts
    if cls.__name__ in CONSTRUCTED_BY_USERS:
        yield from of_function(f"{path}.__init__", cls.__init__)
    for name, value in members.items():
        if inspect.isfunction(value):
            yield from of_function(f"{path}.{name}", value)


def of_function(path, function):
    facts = []
    parameters = inspect.signature(function).parameters.values()
    for position, each in enumerate((each for each in parameters if each.name != "self"), 1):
        default = ", required" if each.default is each.empty else f" = {each.default!r}"
        if typing.get_origin(each.annotation) is typing.Unpack:
            keywords = typing.get_args(each.annotation)[0].__annotations__
            facts += [f"keyword {name}" for name in keywords]
        elif each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts.append(f"any other {each.kind.description.split()[-1]} argument")
        elif each.kind is each.KEYWORD_ONLY:
            facts.append(f"keyword {each.name}{default}")
        else:
            name = "" if each.kind is each.POSITIONAL_ONLY else f" {each.name}"
            facts.append(f"argument {position}{name}{default}")
    yield f"{'async ' * inspect.iscoroutinefunction(function)}def {path}", facts


def command_surface():
    for words, command in every_command():
        name, facts = " ".join(["gateseal", *words]), []
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            if each in arguments:
                spellings = [f"argument {arguments.index(each) + 1}"]
            else:
                value = "" if each.is_flag else " VALUE"
                spellings = [flag + value for flag in each.opts + each.secondary_opts]
            details = ", repeatable" * (each.multiple or each.nargs == -1)
            default = getattr(each.default, "value", each.default)
            if default not in (None, "") and default is not False:
                is_fixed = (name, each.opts[0]) not in DEPENDS_ON_THE_SYSTEM
                details += f" = {default}" * is_fixed
            facts += [spelling + details + ", required" * each.required for spelling in spellings]
            label = spellings[0].removesuffix(" VALUE")
            facts += [f"{label} may be {choice}" for choice in choices_of(each)]
        yield name, facts


def choices_of(parameter):
    return [getattr(each, "value", each) for each in parameter.type_descriptor.choices or ()]
