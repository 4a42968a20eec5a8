"""What a program gets back from the gate: a ruling, and a permit or an exception."""

import threading
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from msgspec import Struct

from gateseal import policy
from gateseal.action import Action
from gateseal.api.snapshot import snapshot
from gateseal.effects import Effect
from gateseal.errors import GatesealError, InputError
from gateseal.gate import Answer, GateInterface, Result
from gateseal.policy import Decision, Reason

# What a program is told of a ruling: the three members that `gateseal check --json` prints.
#
# The evaluator's own ruling also carries its bookkeeping, which has to stay free to change.


class Ruling(Struct, frozen=True):
    """A decision, with its reasons (strictest first) and every effect that was judged."""

    decision: Decision
    reasons: tuple[Reason, ...]
    effects: tuple[Effect, ...]


def published(ruling: policy.Ruling) -> Ruling:
    return Ruling(ruling.decision, ruling.reasons, ruling.effects)


# The three ways in which `Gate.enforce` ends.


class _Sealed:
    """A decision that is in the ledger."""

    _answer: Answer

    @property
    def ruling(self) -> Ruling:
        return published(self._answer.ruling)

    @property
    def seq(self) -> int:
        """The number of its record."""
        return self._answer.seq


class _Stopped(_Sealed, GatesealError):
    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)  # which is what pickling rebuilds it from
        self._answer = answer

    def __str__(self) -> str:
        return self._answer.message


class Denied(_Stopped):
    """The action must not run. The text of the exception is written for the model to read."""

    exit_code = 3


class Held(_Stopped):
    """The action waits for a person. Once they approve `ticket`, the same call goes through."""

    exit_code = 4

    @property
    def ticket(self) -> str:
        return self._answer.ticket or ""


class Permit(_Sealed):
    """A released action. As a context manager, it seals the outcome of the block."""

    def __init__(self, keeper: GateInterface, action: Action, answer: Answer) -> None:
        self._keeper, self._action, self._answer = keeper, action, answer
        self._entered = threading.Lock()
        self._reported: Result | None = None

    @property
    def decision(self) -> Decision:
        """Always `allow`, so that a permit reads like what `check` returns."""
        return self._answer.decision

    def __enter__(self) -> Self:
        if not self._entered.acquire(blocking=False):
            raise GatesealError("A permit is good for one run. Call `enforce` again for another.")
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._keeper.finish(self.seq, self._action, self._reported or _result_of(error))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        import asyncio

        await asyncio.shield(asyncio.to_thread(self.__exit__, kind, error, traceback))


def report(permit: Permit, result: Result) -> None:
    """Have the permit's block seal this, where the way that the block ends would mislead.

    Frameworks turn a tool's exception into text for the model, or run the tool somewhere else.
    """
    permit._reported = result


def require_unchanged(permit: Permit, input: Mapping[str, Any]) -> None:
    """While a call waited for a person, other code could have changed a list that it was given."""
    if snapshot(input) != permit._action.input:
        report(permit, Result("abandoned"))
        raise InputError("The arguments changed while the call was being decided. Call it again.")


def _result_of(error: BaseException | None) -> Result:
    if error is None or isinstance(error, GeneratorExit):
        return Result("succeeded")
    # After an interrupt or a timeout, nobody knows how far the action got.
    settled = isinstance(error, Exception) and not isinstance(error, TimeoutError)
    return Result("failed" if settled else "unknown", error=f"{type(error).__name__}: {error}")
