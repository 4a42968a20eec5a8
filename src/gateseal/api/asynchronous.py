"""`Gatekeeper.admit` for asyncio."""

import asyncio
import threading
from concurrent.futures import Future

import msgspec

from gateseal.action import Action
from gateseal.gate import Answer, Caller, GateInterface, Result


async def admit_async(keeper: GateInterface, action: Action, caller: Caller) -> Answer:
    """Cancelling this withdraws the call: no approval is spent on it afterwards."""
    cancelled = threading.Event()
    watched = msgspec.structs.replace(
        caller, present=lambda: not cancelled.is_set() and caller.present()
    )
    result: Future[Answer] = Future()
    result.set_running_or_notify_cancel()

    def admit() -> None:
        try:
            result.set_result(keeper.admit(action, watched))
        except BaseException as error:
            result.set_exception(error)

    def abandon(done: Future[Answer]) -> None:
        if done.exception() is None and done.result().decision == "allow":
            keeper.finish(done.result().seq, action, Result("abandoned"))

    # A thread of its own: in a pool, a few held calls would leave no room for the others.
    threading.Thread(target=admit, name="gateseal-admit", daemon=True).start()
    try:
        return await asyncio.wrap_future(result)
    except asyncio.CancelledError:
        cancelled.set()
        result.add_done_callback(abandon)
        raise
