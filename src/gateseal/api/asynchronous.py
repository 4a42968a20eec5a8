"""Asking the gate from asyncio."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

import msgspec

from gateseal.action import Action
from gateseal.gate import Answer, Caller, GateInterface, Result

_Reply = TypeVar("_Reply")


async def admit_async(keeper: GateInterface, action: Action, caller: Caller) -> Answer:
    def abandon(answer: Answer) -> None:
        if answer.decision == "allow":
            keeper.finish(answer.seq, action, Result("abandoned"))

    return await ask_async(partial(keeper.admit, action), caller, abandon)


async def ask_async(
    ask: Callable[[Caller], _Reply], caller: Caller, too_late: Callable[[_Reply], object]
) -> _Reply:
    """Cancelling this withdraws the call: no approval is spent on it afterwards.

    `too_late` gets a reply that nobody is left to act on.
    """
    cancelled = threading.Event()
    watched = msgspec.structs.replace(
        caller, present=lambda: not cancelled.is_set() and caller.present()
    )
    result: Future[_Reply] = Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(ask(watched))
        except BaseException as error:
            result.set_exception(error)

    # A thread of its own: in a pool, a few held calls would leave no room for the others.
    threading.Thread(target=work, name="gateseal-admit", daemon=True).start()
    try:
        return await asyncio.wrap_future(result)
    except asyncio.CancelledError:
        cancelled.set()
        result.add_done_callback(lambda done: done.exception() or too_late(done.result()))
        raise
