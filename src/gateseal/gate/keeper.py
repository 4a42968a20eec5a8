"""All that an adapter can ask of a gate. Approving is not among it."""

import os
from collections.abc import Mapping
from typing import Any, Protocol

from gateseal.action import Action
from gateseal.gate.caller import Answer, Caller
from gateseal.gate.loop import Gatekeeper
from gateseal.gate.outcomes import Match, Result
from gateseal.home import ISOLATED_FOLDER, Home
from gateseal.policy import PolicySource, Ruling

RUN_SOCKET = "gate.sock"


class Keeper(Protocol):
    """`Gatekeeper` documents these."""

    def check(self, action: Action, caller: Caller) -> Ruling: ...
    def admit(self, action: Action, caller: Caller) -> Answer: ...
    def answer_prompt(self, action: Action, caller: Caller) -> bool: ...
    def refuse(self, fault: Exception, action: Action | None = None) -> Answer: ...
    def start_session(self, session: str, cwd: str, caller: Caller) -> None: ...
    def finish(self, decided: int, action: Action, result: Result) -> int: ...
    def finish_soon(self, decided: int, action: Action, result: Result) -> None: ...
    def flush(self) -> None: ...
    def finish_call(self, executed: Action, result: Result, caller: Caller) -> Match: ...
    def pin_tools(self, offered: Mapping[str, str]) -> None: ...


def is_isolated() -> bool:
    return ISOLATED_FOLDER.is_dir()


def keeper_for(
    home: str | os.PathLike[str] | None, policy: Any = None, *, create: bool = False
) -> Keeper:
    """Inside an isolated run there is one gate, whichever home and policy are asked for."""
    if is_isolated():
        from gateseal.gate.remote import RemoteKeeper

        return RemoteKeeper(ISOLATED_FOLDER / RUN_SOCKET)
    gate_home = Home(home).ensure() if create else Home(home)
    return Gatekeeper(gate_home, None if policy is None else PolicySource(policy))
