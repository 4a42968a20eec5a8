"""What a connection, or one request on it, would do. An isolated run's proxy makes these calls."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateseal.addresses import is_private
from gateseal.effects import repository
from gateseal.effects.findings import Findings
from gateseal.effects.model import PRIVATE_ADDRESS, Effect
from gateseal.effects.programs.git import risk_of_pushing_to


class Update(Struct, frozen=True):
    """One ref that a push would move. A commit is None where the ref is new, or is deleted."""

    ref: str
    old: str | None
    new: str | None
    keeps_history: bool
    """It has been shown that nothing which the ref holds now would be lost."""


class Connection(Struct, frozen=True, omit_defaults=True):
    """The call's input."""

    request: str
    """All of it in one line, for a person."""
    host: str
    port: int
    named_by: str | None = None
    """The setting, or the engine, that gives this very address."""
    method: str | None = None
    path: str | None = None
    updates: tuple[Update, ...] = ()


def follow_connection(found: Findings, input: Mapping[str, Any], cwd: str) -> None:
    asked = msgspec.convert(input, Connection)
    reach = Effect(
        kind="reach", source=found.source, host=asked.host, port=asked.port, method=asked.method
    )
    if asked.updates:
        reach = replace(reach, push=(f"{asked.host}{asked.path}",))
    found.add(reach)

    def flag(risk: str, note: str) -> None:
        found.add(replace(reach, risks=(risk,), note=note))

    if is_private(asked.host) and not asked.named_by:
        flag(PRIVATE_ADDRESS, "it is on this machine or its own network")
    if asked.method == "DELETE":
        flag("infrastructure", "it sends a DELETE request")
    default_branch = repository.default_branch(cwd) if asked.updates else ""
    for update in asked.updates:
        name = update.ref.removeprefix("refs/heads/")
        if update.new is None:
            flag("git.rewrite", f"it deletes {name}")
        elif not update.keeps_history:
            flag("git.rewrite", f"it forces {name}, or cannot be shown not to")
        if risk := risk_of_pushing_to(name, default_branch):
            flag(*risk)
