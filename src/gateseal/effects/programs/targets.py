"""Named tasks: a package's scripts, and the targets of a Makefile or a justfile."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import filter as matching
from fnmatch import fnmatchcase
from functools import partial

from gateseal.effects import values
from gateseal.effects.programs import scripts
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.effects.programs.entries import known_name
from gateseal.effects.programs.recipes import Justfile, Makefile, Step
from gateseal.effects.programs.wrappers import run
from gateseal.effects.values import word_set

_RUN = word_set("run run-script rum urn")
_NPM_SHORTHANDS = {"t": "test", "tst": "test"} | {
    name: name for name in ("test", "start", "stop", "restart")
}
_OWN_COMMANDS = word_set(
    """add remove rm uninstall update up upgrade publish exec x dlx create init link unlink list ls
    why info view outdated audit config pack version global workspaces store cache pm"""
)
_INSTALLING = ("preinstall", "install", "postinstall", "prepare")
_MOST_PACKAGES = 64


def package_script(call: Call, arguments: Arguments) -> None:
    """npm, pnpm, yarn and bun. All but npm also run a script or a program by its bare name."""
    is_npm = call.argv[0].endswith("npm") and not call.argv[0].endswith("pnpm")
    operands = list(arguments.all_operands)
    chosen = arguments.values("--workspace", "--filter", "-F", "-w")
    if operands[2:] and operands[0].text == "workspace":
        chosen, operands = [operands[1].text], operands[2:]
    is_explicit = bool(operands) and operands[0].text in _RUN
    operands = operands[is_explicit:]
    if not operands:
        return
    name, words = operands[0].text, call.argv[operands[0].position + 1 :]
    if is_npm:
        words = [each.text for each in operands[1:]]  # It keeps the options before `--`.
    names = [f"pre{name}", name, f"post{name}"]
    if not is_explicit and name in ("install", "i", "ci"):
        if words[:1] in ([], ["--frozen-lockfile"]) and not arguments.has("--ignore-scripts"):
            for path in _packages(call, []):
                _run_scripts(call, path, list(_INSTALLING), [])
        return
    if not is_explicit and is_npm:
        if name not in _NPM_SHORTHANDS:
            return
        names = [prefix + _NPM_SHORTHANDS[name] for prefix in ("pre", "", "post")]
    elif not is_explicit and name in _OWN_COMMANDS:
        return
    is_everywhere = arguments.has("-r", "--recursive", "--workspaces")
    paths = _packages(call, chosen or ["*"] * is_everywhere)
    having_it = [path for path in paths if _run_scripts(call, path, names, words)]
    if having_it:
        return
    if not is_npm and re.search(r"\.[cm]?[jt]sx?$", name):
        call.printed = run(call, ["node", name, *words])
    elif not is_npm and name not in ("test", "build") and known_name(name):
        call.printed = run(call, [name, *words])
    else:
        scripts.cannot_read(call, name)


def several_scripts(call: Call, arguments: Arguments) -> None:
    """`npm-run-all`, `run-s` and `run-p`, which take patterns of names."""
    for path in _packages(call, []):
        names = _table(scripts.text_of(call, path), "scripts")
        for pattern in arguments.operands:
            for name in matching(names, values.unglobbed(pattern)[:100]):
                run(call, ["npm", "run", name])


def _nearest(call: Call, *names: str) -> str | None:
    folder = call.cwd if values.is_literal(call.cwd) else "/"
    while folder != "/":
        for name in names:
            if scripts.text_of(call, f"{folder}/{name}"):
                return f"{folder}/{name}"
        folder = "/" if folder == call.found.surroundings.project else os.path.dirname(folder)
    return None


def _packages(call: Call, chosen: list[str]) -> list[str]:
    """The nearest package, or those of its workspace that are chosen by name or by folder."""
    top = _nearest(call, "package.json")
    if top is None or not chosen:
        return [top] if top else []
    root, found = os.path.dirname(top), []
    globs = [values.unglobbed(each)[:100].removeprefix("./").strip(".") for each in chosen]
    for folder in list(_members(call, root, scripts.text_of(call, top)))[:_MOST_PACKAGES]:
        text = scripts.text_of(call, f"{root}/{folder}/package.json")
        names = (folder, name := str(_document(text).get("name")), name.rpartition("/")[2])
        if text and any(fnmatchcase(each, glob) for each in names for glob in globs):
            found.append(f"{root}/{folder}/package.json")
    return found


def _members(call: Call, root: str, text: str) -> Iterator[str]:
    listed = _document(text).get("workspaces")
    listed = listed.get("packages") if isinstance(listed, dict) else listed
    in_yaml = scripts.text_of(call, f"{root}/pnpm-workspace.yaml")
    patterns = re.findall(r"(?m)^ *- *['\"]?([\w./*-]+)", in_yaml)
    for pattern in map(str, [*(listed if isinstance(listed, list) else []), *patterns]):
        folder, star, _ = pattern.removeprefix("./").partition("/*")
        inside = sorted(call.found.names_in(f"{root}/{folder}")) if star else []
        yield from (f"{folder}/{name}" for name in inside) if star else [folder]


def _document(text: str) -> dict[str, object]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _table(text: str, name: str) -> dict[str, str]:
    table = _document(text).get(name)
    members = table.items() if isinstance(table, dict) else ()
    return {key: value for key, value in members if isinstance(value, str)}


def _run_scripts(call: Call, path: str, names: list[str], words: list[str]) -> bool:
    """Whether the package has the script that was asked for, which is the second name."""
    text = scripts.text_of(call, path)
    call.found.budget.spend_on_copy(text)
    table, steps = _table(text, "scripts"), []
    for name in filter(table.__contains__, names):
        start = max(text.find(f'"{name}"', text.find('"scripts"')), 0)
        given = " " + shlex.join(words[words[:1] == ["--"] :]) if name == names[1] else ""
        steps.append(Step(table[name] + given, text.count("\n", 0, start) + 1))
    if steps:
        follow = partial(_run_steps, steps, os.path.dirname(path))
        scripts.follow_text(call, path, text, "package", follow)
    return names[1] in table


def _run_steps(steps: list[Step], folder: str, call: Call, _: str) -> None:
    found = call.found
    outer = found.place, found.is_guessing
    for step in steps:
        inner = call.followers.apart(call, found)
        inner.cwd, before = folder, len(found.effects)
        # Each step has a shell of its own, so one that cannot be followed does not hide the next.
        with suppress(values.Unknowable):
            if step.interpreter:
                run(
                    inner,
                    [step.interpreter, "-c" if "python" in step.interpreter else "-e", step.code],
                )
            else:
                inner.run_shell(step.code, ["sh", *step.arguments], shell="bash")
        # Following may have stopped inside `ssh` or a container, but the next step runs here.
        found.place, found.is_guessing = outer
        for effect in list(found.effects)[before:]:
            found.lines.setdefault(effect.source, step.line)


def make(call: Call, arguments: Arguments) -> None:
    settings = dict(word.split("=", 1) for word in arguments.operands if "=" in word)
    goals = [word for word in arguments.operands if "=" not in word and not word.isdigit()]
    named = arguments.values("-f", "--file", "--makefile")
    for path in map(call.path, named or ("GNUmakefile", "makefile", "Makefile")):
        if text := scripts.text_of(call, path):
            scripts.follow_text(call, path, text, "make", partial(_make, settings, goals))
            return
    for goal in goals:
        scripts.cannot_read(call, goal)


def _make(settings: dict[str, str], goals: list[str], call: Call, text: str) -> None:
    def include(name: str) -> str:
        included = scripts.text_of(call, call.path(name))
        call.found.files_followed += [call.path(name)] * bool(included)
        return included

    known = {"CURDIR": call.cwd, "PWD": call.cwd, "HOME": call.home, **call.environment}
    makefile = Makefile(text, known, settings, include, call.found.budget)
    for goal in goals or makefile.default_goal:
        if goal not in makefile.rules:
            scripts.cannot_read(call, goal)
        _run_steps(list(makefile.steps(goal)), call.cwd, call, text)


def just(call: Call, arguments: Arguments) -> None:
    named = arguments.value("-f", "--justfile")
    path = call.path(named) if named else _nearest(call, "justfile", "Justfile", ".justfile")
    text = scripts.text_of(call, path) if path else ""
    if path and text:
        scripts.follow_text(call, path, text, "just", partial(_just, path, arguments.operands))
    else:
        by_name(call, arguments)


def _just(path: str, words: list[str], call: Call, text: str) -> None:
    justfile = Justfile(text, call.found.budget)
    _run_steps(list(justfile.steps_for(words)), os.path.dirname(path), call, text)
    for name in justfile.missing:
        scripts.cannot_read(call, name)


def by_name(call: Call, arguments: Arguments) -> None:
    """A runner whose file is not read, so that a task's name is all there is to go by."""
    for name in arguments.operands[:2]:
        scripts.cannot_read(call, name)
