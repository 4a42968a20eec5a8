"""An isolated run's gate, as seen from inside, where nothing is decided or stored."""

import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from gateseal import strictjson
from gateseal.action import Action
from gateseal.approval.proposal import TICKET_LENGTH
from gateseal.errors import HomeError, InputError
from gateseal.gate import wire
from gateseal.gate.gatekeeper import Gatekeeper
from gateseal.gate.interface import Answer, Caller, Delivery, GateInterface, Match, Result
from gateseal.gate.messages import describe_fault
from gateseal.home import ISOLATED_FOLDER, Home
from gateseal.ledger.details import digest
from gateseal.policy import PolicySource, Ruling

_Value = TypeVar("_Value")

RUN_SOCKET = "gate.sock"

_SILENCE_SECONDS = 60
_MOST_PATIENCE = 1 << 31
"""JSON has no infinity."""


def is_isolated() -> bool:
    return ISOLATED_FOLDER.is_dir()


def open_gate(
    home: str | os.PathLike[str] | None, policy: Any = None, *, create: bool = False
) -> GateInterface:
    """Inside an isolated run there is one gate, whichever home and policy are asked for."""
    if is_isolated():
        return RemoteGate(ISOLATED_FOLDER / RUN_SOCKET)
    gate_home = Home(home).ensure() if create else Home(home)
    return Gatekeeper(gate_home, None if policy is None else PolicySource(policy))


class Request(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """It has no member for a policy, a project or a home: the run fixed those."""

    method: str
    action: Action | None = None
    result: Result | None = None
    decided: int = -1
    fault: str = ""
    session: str = ""
    definitions: Mapping[str, str] = {}

    patience: int = 0
    delivery: Delivery = Delivery()
    reports_back: bool = False
    definition: str | None = None


class RemoteGate:
    def __init__(self, path: Path) -> None:
        self._path = path

    def check(self, action: Action, caller: Caller) -> Ruling:
        return self._ask(Ruling, Request("check", action), caller)

    def admit(self, action: Action, caller: Caller) -> Answer:
        return self._ask(Answer, Request("admit", action), caller)

    def answer_prompt(self, action: Action, caller: Caller) -> bool:
        return self._ask(bool, Request("answer_prompt", action), caller)

    def refuse(self, fault: Exception, action: Action | None = None) -> Answer:
        return self._ask(Answer, Request("refuse", action, fault=describe_fault(fault)))

    def start_session(self, session: str, cwd: str, caller: Caller) -> str:
        return self._ask(str, Request("start_session", session=session))

    def finish(self, decided: int, action: Action, result: Result) -> int:
        return self._ask(int, Request("finish", action, _without_output(result), decided))

    def finish_soon(self, decided: int, action: Action, result: Result) -> None:
        self.finish(decided, action, result)

    def flush(self) -> None:
        """Nothing waits on this side."""

    def finish_call(self, executed: Action, result: Result, caller: Caller) -> Match:
        request = Request("finish_call", executed, _without_output(result))
        match: Match = self._ask(Match, request, caller)  # type: ignore[arg-type]
        return match

    def pin_tools(self, offered: Mapping[str, str]) -> None:
        self._ask(type(None), Request("pin_tools", definitions=offered))

    def _ask(self, kind: type[_Value], request: Request, caller: Caller | None = None) -> _Value:
        caller = caller or Caller()
        request = msgspec.structs.replace(
            request,
            patience=int(min(caller.patience, _MOST_PATIENCE)),
            delivery=caller.delivery,
            reports_back=caller.reports_back,
            definition=caller.definition,
        )
        try:
            status, _, body = self._exchange(request, caller).partition(b"\0")
        except OSError as error:
            raise HomeError(
                f"The gate of this run cannot be reached ({error}). Start the run again."
            ) from None
        if status != b"ok":
            raise HomeError(body.decode())
        return msgspec.json.decode(body, type=kind)

    def _exchange(self, request: Request, caller: Caller) -> bytes:
        with socket.socket(socket.AF_UNIX) as connection, wire.socket_name(self._path) as name:
            connection.settimeout(_SILENCE_SECONDS)
            connection.connect(name)
            connection.sendall(wire.frame(b"keeper", strictjson.dumps(request).encode()))
            while (tag := wire.read_exactly(connection, 1)) != wire.REPLY:
                if tag == wire.PROBE:
                    connection.sendall(wire.PRESENT if caller.present() else b"n")
                    continue
                ticket = wire.read_exactly(connection, TICKET_LENGTH).decode()
                if caller.on_wait:
                    caller.on_wait(ticket)
            return wire.read_frame(connection)


def answer_request(keeper: Gatekeeper, caller: Caller, body: bytes) -> tuple[bytes, bytes]:
    """The gate's side. The request may have been written by the agent itself."""
    try:
        try:
            return b"ok", msgspec.json.encode(_dispatch(keeper, caller, _parse(body)))
        except InputError as fault:
            keeper.refuse(fault)
            raise
    except Exception as fault:
        return b"error", describe_fault(fault).encode()


def _parse(body: bytes) -> Request:
    try:
        return msgspec.convert(strictjson.loads(body, "The request"), Request)
    except msgspec.ValidationError as error:
        raise InputError(f"The gate cannot read that request: {error}.") from None


def _dispatch(keeper: Gatekeeper, caller: Caller, request: Request) -> Any:
    caller = msgspec.structs.replace(
        caller,
        patience=request.patience,
        delivery=request.delivery,
        reports_back=request.reports_back,
        definition=request.definition,
    )
    match request:
        case Request("check", Action() as action):
            return keeper.check(action, caller)
        case Request("admit", Action() as action):
            if round := request.delivery.round:
                keeper.require_released(round.release)
            return keeper.admit(action, caller)
        case Request("answer_prompt", Action() as action):
            return keeper.answer_prompt(action, caller)
        case Request("refuse", action):
            return keeper.refuse(InputError(request.fault), action)
        case Request("finish", Action() as action, Result() as result):
            keeper.require_released(request.decided)
            return keeper.finish(request.decided, action, result)
        case Request("finish_call", Action() as action, Result() as result):
            return keeper.finish_call(action, result, caller)
        case Request("start_session"):
            return keeper.start_session(request.session, "/", caller)  # The run has its project.
        case Request("pin_tools"):
            keeper.pin_tools(request.definitions)
            return None
    raise InputError("The gate does not know that request.")


def _without_output(result: Result) -> Result:
    if result.output is None:
        return result
    facts = {**result.facts, "output": digest(result.output)}
    return Result(result.outcome, None, result.error, facts)
