"""What `gateseal run` was asked to start, as an action."""

import os
import shlex
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from gateseal.action import RUN_TOOL, Action, parse_action
from gateseal.effects import find_project
from gateseal.effects.engines import engine_named
from gateseal.effects.launch import read_launch, variables_of, without_prompts
from gateseal.files import MB, read_bytes
from gateseal.hosts import HOSTS, Host, Places
from gateseal.hosts.base import Survey, survey
from gateseal.hosts.cycle import why_switched_off
from gateseal.ledger.details import digest
from gateseal.sandbox.tracking import file_digest, snapshot

MAX_PROMPT_BYTES = 64 * MB


class Request(Struct, frozen=True, kw_only=True, dict=True):
    argv: tuple[str, ...]
    prompt_file: Path | None = None
    tracked: tuple[Path, ...] = ()
    isolated: bool = False
    timeout: float | None = None

    @cached_property
    def program(self) -> str | None:
        """The file that is judged, sealed and run. PATH is searched only this once."""
        found = shutil.which(self.argv[0])
        return found and os.path.abspath(found)

    @cached_property
    def project(self) -> str | None:
        return find_project(os.getcwd(), str(Path.home()))

    @cached_property
    def host(self) -> Host | None:
        engine = engine_named(self.argv[0])
        known = HOSTS.get(engine.name) if engine else None
        return known if known and not known.experimental else None

    @cached_property
    def hooks(self) -> Survey | None:
        project = Path(self.project) if self.project else None
        places = Places(Path.home(), project, os.environ, started_in=Path.cwd())
        return survey(self.host, places, self.argv, isolated=self.isolated) if self.host else None

    def action(self) -> Action:
        argv = list(map(_as_text, self.argv))
        launch = read_launch(self.argv)
        variables = variables_of(argv[0], os.environ, str(Path.home()))
        facts: dict[str, Any] = {
            "command": shlex.join(without_prompts(argv)),
            # An approver is shown this whole, and a record keeps it as hash and size.
            "contents": argv,
            "mode": _as_text(launch.modes[0]) if len(launch.modes) == 1 else None,
            "prompt": digest(self._prompt(launch.prompt)),
            "isolated": self.isolated,
            "environment": {name: _as_text(value) for name, value in variables.items()},
            "hooks_off": self.hooks and _as_text(why_switched_off(self.hooks) or ""),
            "tracked": snapshot(self.tracked),
        }
        if self.program:
            facts["program"] = _as_text(os.path.realpath(self.program))
            facts["program_digest"] = file_digest(self.program)
        given = {name: value for name, value in facts.items() if value or value is False}
        return parse_action({"tool": RUN_TOOL, "input": given, "cwd": _as_text(os.getcwd())})

    def _prompt(self, argument: str | None) -> bytes:
        if self.prompt_file:
            return read_bytes(self.prompt_file, "the prompt file", MAX_PROMPT_BYTES)
        return os.fsencode(argument or "")


def _as_text(word: str) -> str:
    """Bytes that are not UTF-8 reach the engine as they are, and the ledger as escapes."""
    return os.fsencode(word).decode(errors="backslashreplace")
