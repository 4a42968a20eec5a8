"""`Gate`: Python values in, a permit or an exception out."""

import enum
import functools
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar, Unpack, cast, overload

from gateseal.action import Action, parse_action
from gateseal.api.guard import Call, Names, Translator, guarded, paths_in
from gateseal.api.permit import Denied, Held, Permit, Ruling, published
from gateseal.api.snapshot import snapshot
from gateseal.errors import GatesealError, HomeError, InputError
from gateseal.gate import Answer, Caller, GateInterface, Gatekeeper, Result, open_gate
from gateseal.ledger.views import as_data
from gateseal.policy import PolicySource

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Path = str | os.PathLike[str]


class Circumstances(TypedDict, total=False):
    """The keywords of `check` and `enforce`."""

    cwd: _Path
    principal: str
    session: str
    cost_cents: int
    paths: Sequence[_Path]
    network: bool


class Gate:
    """Safe to use from many threads, from asyncio, and after a fork.

    `policy` is a file, a preset's name, JSON text or an object; by default, the home's policy.
    Calls that name no `session` share one that lasts as long as this object.
    """

    def __init__(self, policy: object = None, *, home: _Path | None = None) -> None:
        self._keeper = open_gate(home, policy, create=True)
        if isinstance(self._keeper, Gatekeeper):
            self._keeper.policy.current()
        self._session = f"python-{os.urandom(8).hex()}"

    def check(
        self, tool: str, input: Mapping[str, Any] | None = None, **more: Unpack[Circumstances]
    ) -> Ruling:
        """What the policy says. This records nothing, and so permits nothing."""
        return published(self._keeper.check(self._action(tool, input, more), Caller()))

    def enforce(
        self, tool: str, input: Mapping[str, Any] | None = None, **more: Unpack[Circumstances]
    ) -> Permit:
        """Seal the decision, then return a permit, or raise `Denied` or `Held`.

        While an approver is listening, a held call waits here for their answer.
        """
        action = self._enforceable(tool, input, more)
        return self._permit(action, self._keeper.admit(action, Caller()))

    async def enforce_async(
        self, tool: str, input: Mapping[str, Any] | None = None, **more: Unpack[Circumstances]
    ) -> Permit:
        """`enforce` without blocking the event loop. A cancelled call spends no approval."""
        from gateseal.api.asynchronous import admit_async

        action = self._enforceable(tool, input, more)
        return self._permit(action, await admit_async(self._keeper, action, Caller()))

    @overload
    def guard(self, function: _Function, /) -> _Function: ...
    @overload
    def guard(
        self,
        /,
        *,
        tool: str | None = None,
        omit: Names = (),
        shell_arg: str | None = None,
        path_args: Names = (),
        **more: Unpack[Circumstances],
    ) -> Callable[[_Function], _Function]: ...
    def guard(
        self,
        function: _Function | None = None,
        /,
        *,
        tool: str | None = None,
        omit: Names = (),
        shell_arg: str | None = None,
        path_args: Names = (),
        **more: Unpack[Circumstances],
    ) -> _Function | Callable[[_Function], _Function]:
        """Enforce every call of a function. Its name is the tool, and its arguments the input.

        `omit` names arguments that are no part of the action, such as a framework's context.
        `path_args` names those that hold paths, and `shell_arg` one that holds a shell command.
        """

        def circumstances(call: Call) -> Circumstances:
            if not call.paths:
                return more
            return {**more, "paths": [*(more.get("paths") or ()), *call.paths]}

        def decorate(function: _Function) -> _Function:
            wrapper = guarded(
                function,
                Translator(function, tool, omit, shell_arg, path_args),
                lambda call: self.enforce(call.tool, call.input, **circumstances(call)),
                lambda call: self.enforce_async(call.tool, call.input, **circumstances(call)),
            )
            return cast(_Function, functools.wraps(function)(wrapper))

        return decorate if function is None else decorate(function)

    def replace_policy(self, policy: object) -> None:
        """Swap the policy for all later calls. An invalid one raises, and changes nothing."""
        source = PolicySource(policy)
        source.current()
        self._own_keeper("The policy cannot be replaced").policy = source

    def latest(self, count: int = 10) -> list[dict[str, Any]]:
        """The last records, oldest first, as `gateseal log --json` prints them."""
        store = self._own_keeper("The ledger cannot be read").home.store
        newest = itertools.islice(store.records(newest_first=True), max(count, 0))
        return [as_data(record) for record in newest][::-1]

    def _own_keeper(self, refusal: str) -> Gatekeeper:
        if not isinstance(self._keeper, Gatekeeper):
            raise HomeError(f"{refusal} from inside an isolated run.")
        return self._keeper

    def _action(self, tool: str, input: Mapping[str, Any] | None, more: Circumstances) -> Action:
        if unknown := more.keys() - Circumstances.__annotations__.keys():
            known = ", ".join(Circumstances.__annotations__)
            raise TypeError(f"unexpected keyword {min(unknown)!r}; the keywords are {known}")
        for path in paths_in(more.get("paths")):
            # Its `repr` would be judged, and pass for a harmless file in the working directory.
            if not isinstance(path, str | bytes | os.PathLike | enum.Enum):
                raise InputError(
                    f"A value of type {type(path).__name__} is not a path. "
                    "Give text or a Path, or a list of those."
                )
        given = {name: value for name, value in more.items() if value is not None}
        members: dict[str, object] = {
            "tool": tool,
            "input": {} if input is None else input,
            "session": self._session,
        }
        return parse_action(snapshot(members | given))

    def _enforceable(
        self, tool: str, input: Mapping[str, Any] | None, more: Circumstances
    ) -> Action:
        try:
            return self._action(tool, input, more)
        except InputError as fault:
            raise Denied(self._keeper.refuse(fault)) from fault

    def _permit(self, action: Action, answer: Answer) -> Permit:
        if answer.decision == "allow":
            return Permit(self._keeper, action, answer)
        raise Held(answer) if answer.decision == "ask" else Denied(answer)


# What the framework adapters need of a gate beyond its public members.


def keeper_of(gate: Gate) -> GateInterface:
    return gate._keeper


def seal_refusal(gate: Gate, fault: InputError) -> str:
    """Deny a call whose arguments cannot be read. Returns what to tell the model."""
    return gate._keeper.refuse(fault).message


def hold_if_needed(
    gate: Gate, tool: str, input: Mapping[str, Any], more: Circumstances
) -> Answer | None:
    """For a call that needs a person: its hold, or a denial such as their rejection.

    This neither waits nor spends a grant: `enforce` does.
    """
    try:
        if gate.check(tool, input, **more).decision != "ask":
            return None
    except GatesealError:
        return None  # `enforce` meets the same fault, and refuses
    action = gate._action(tool, input, more)
    answer = gate._keeper.admit(action, Caller(present=lambda: False))
    if answer.decision != "allow":
        return answer
    # The policy changed after the check. Only what `enforce` releases is ever run.
    gate._keeper.finish(answer.seq, action, Result("abandoned"))
    return None
