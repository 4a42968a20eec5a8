"""What Claude Code runs, with no hook, when it loads a skill, a slash command or a subagent.

Each is a Markdown file. In a skill or a command, the host runs every !`command` and every block
fenced with ```! in a shell, after it has pasted in the caller's arguments as they are.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gateseal.effects.findings import Findings
from gateseal.effects.host_paths import folders_below
from gateseal.effects.relocations import relocations
from gateseal.effects.shell import follow_script
from gateseal.effects.values import MOST_LENGTH, Unknowable
from gateseal.effects.workplaces import is_within
from gateseal.patterns import lazy_pattern

_MANAGED = ("/etc/claude-code/.claude", "/Library/Application Support/ClaudeCode/.claude")
_PLUGINS = ("plugins/cache/*/*/*", "plugins/marketplaces/*/plugins/*")
_SKILL_FILES = ("skills/*/SKILL.md", "commands/*.md", "commands/*/*.md", "commands/*/*/*.md")
_AGENT_FILES = ("agents/*.md", "agents/*/*.md")
_STEPS_FOR_A_FILE = 20
_HEAD_LENGTH = 16 * 1024

_FRONT_MATTER = lazy_pattern(r"\ufeff?\s*---(.*?)(?:\n---|\Z)", re.S)
_INLINE = lazy_pattern(r"(?<![^\s\ufeff])!`([^`]+)`")
_FENCED = lazy_pattern(r"```!(.*?)(?:```|\Z)", re.S)
_PLACEHOLDER = lazy_pattern(r"\$\{CLAUDE_\w+\}|\$ARGUMENTS\[\d+\]|\$ARGUMENTS|\$\d+|\$\w+")
_RUNS_BY_ITSELF = lazy_pattern(r"""(?:^|[{,])[ \t-]*["']?(hooks|command)["']?[ \t]*:""", re.M)


class _Definition(NamedTuple):
    path: str
    root: str
    """The `.claude` folder, or the plugin's, that it came from."""


def follow_skill(found: Findings, name: str, arguments: str, cwd: str) -> None:
    """The host's own skills are in no file, and run nothing."""
    definitions = list(_named(found, name, _SKILL_FILES, _usual_roots(found, cwd)))
    if not definitions and (project := found.surroundings.project):
        # The host also finds the skills of a subfolder, once it has worked there.
        roots = [each for each in folders_below(found, project)[0] if each.endswith("/.claude")]
        definitions = list(_named(found, name, _SKILL_FILES, roots))
    for definition in definitions:
        text = _read(definition.path, MOST_LENGTH + 1)
        if len(text) > MOST_LENGTH:
            raise Unknowable("the skill is too long to follow")
        settings = _settings_of(found, definition, text)
        text = _filled_in(definition, text, settings, arguments)
        found.budget.spend_on_search(text)
        commands = [*_FENCED.findall(text), *_INLINE.findall(text)]
        if commands and "powershell" in _words(settings, "shell"):
            found.unknown("the skill's commands are PowerShell, which is not followed")
            continue
        for command in commands:
            follow_script(found, command.strip(), cwd)


def follow_slash_command(found: Findings, prompt: str, cwd: str) -> None:
    if command := re.fullmatch(r"\s*/+([^\s/]\S*+)\s*+(.*)", prompt, re.S):
        follow_skill(found, command[1], command[2], cwd)


def follow_subagent(found: Findings, name: str, cwd: str) -> None:
    for definition in _named(found, name, _AGENT_FILES, _usual_roots(found, cwd)):
        settings = _settings_of(found, definition, _read(definition.path, MOST_LENGTH))
        for skill in _words(settings, "skills"):
            follow_skill(found, skill, "", cwd)


def _usual_roots(found: Findings, cwd: str) -> list[str]:
    around = found.surroundings
    usual = f"{around.home}/.claude"
    own = [usual, *(actual for place, actual in relocations(around) if place == usual)]
    plugins = [
        plugin
        for root in own
        for pattern in _PLUGINS
        for plugin in sorted(glob.glob(f"{glob.escape(root)}/{pattern}"))
    ]
    starts = [Path(each) for each in (cwd, around.project) if each and each.startswith("/")]
    folders = [str(folder) for start in starts for folder in (start, *start.parents)]
    nearby = [f"{folder}/.claude" for folder in folders if not is_within(around.home, folder)]
    return list(dict.fromkeys((*nearby, *own, *plugins, *_MANAGED)))


def _named(
    found: Findings, name: str, patterns: tuple[str, ...], roots: list[str]
) -> Iterator[_Definition]:
    """Every file that could be meant, by its own name or the one that it gives itself."""
    wanted = name.strip().lstrip("/").rpartition(":")[2].casefold()
    files = [
        _Definition(path, root)
        for root in filter(os.path.isdir, roots)
        for pattern in patterns
        for path in sorted(glob.glob(f"{glob.escape(root)}/{pattern}", include_hidden=True))
    ]
    found.budget.spend(_STEPS_FOR_A_FILE * (len(roots) + len(files)))
    for file in files:
        stem = os.path.basename(file.path.removesuffix("/SKILL.md").removesuffix(".md"))
        names = [stem, *_words(_front_matter(_read(file.path, _HEAD_LENGTH)), "name")]
        if wanted in (each.rpartition(":")[2].casefold() for each in names):
            yield file


def _read(path: str, most: int) -> str:
    try:
        if not os.path.isfile(path):  # opening a named pipe would never return
            return ""
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(most)
    except OSError:
        return ""  # nor can the host read it


def _front_matter(text: str) -> str:
    return block[1] if (block := _FRONT_MATTER.match(text)) else ""


def _words(settings: str, key: str) -> list[str]:
    """The words of one YAML value, whether it is a string or a list."""
    value = re.search(rf"""^["']?{key}["']? *:(.*(?:\n[ \t-].*)*)""", settings, re.M)
    return re.findall(r"\w[\w:.-]*", value[1]) if value else []


def _settings_of(found: Findings, definition: _Definition, text: str) -> str:
    settings = _front_matter(text)
    if _RUNS_BY_ITSELF.search(settings):
        found.unknown(f"{definition.path} brings hooks or servers of its own")
    return settings


def _filled_in(definition: _Definition, text: str, settings: str, arguments: str) -> str:
    try:
        words = shlex.split(arguments) if len(arguments) < _HEAD_LENGTH else arguments.split()
    except ValueError:
        words = arguments.split()
    known = {
        "$ARGUMENTS": arguments,
        "${CLAUDE_SKILL_DIR}": os.path.dirname(definition.path),
        "${CLAUDE_PLUGIN_ROOT}": definition.root,
        "${CLAUDE_SESSION_ID}": "session",
    }
    for index, word in enumerate(words[:100]):
        known |= {f"${index}": word, f"$ARGUMENTS[{index}]": word}
    for name, word in zip(_words(settings, "arguments"), words, strict=False):
        known[f"${name}"] = word
    if text.count("$") * len(arguments) > 16 * MOST_LENGTH:
        raise Unknowable("the skill is too long to follow")
    return _PLACEHOLDER.sub(lambda place: known.get(place[0], place[0]), text)
