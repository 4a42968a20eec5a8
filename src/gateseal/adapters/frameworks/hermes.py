"""A plugin for Nous Research's Hermes Agent."""

import os
import threading
from typing import Any

from gateseal.api import Denied, Gate, Held, Permit
from gateseal.api.permit import report
from gateseal.gate import Result, messages
from gateseal.gate.messages import describe_fault
from gateseal.hosts.plugins.hermes import directory_of, exit_status_in

__all__ = ["HermesHook", "register"]

_MAX_RUNNING = 1000


def register(ctx: Any) -> None:
    """Hermes's entry point. It gates every tool call by the home's policy."""
    HermesHook().register(ctx)


class HermesHook:
    """`policy` and `home` are as for `Gate`.

    Hermes carries on without a plugin that fails to load, and runs a tool whose hook raises. So
    nothing is opened until the first call, and every fault is answered with a block.
    """

    def __init__(
        self, policy: object = None, *, home: str | os.PathLike[str] | None = None
    ) -> None:
        self._policy, self._home = policy, home
        self._gate: Gate | None = None
        self._running: dict[tuple[str, str, str], Permit] = {}
        self._lock = threading.Lock()

    def register(self, ctx: Any) -> None:
        ctx.register_hook("pre_tool_call", self.pre_tool_call)
        ctx.register_hook("post_tool_call", self.post_tool_call)

    def pre_tool_call(
        self, tool_name: str = "", args: Any = None, task_id: str = "", **event: Any
    ) -> dict[str, str] | None:
        try:
            with self._lock:
                gate = self._gate = self._gate or Gate(self._policy, home=self._home)
            session = event.get("session_id") or task_id or "hermes"
            permit = gate.enforce(
                tool_name, args, cwd=directory_of(task_id), session=session, principal="hermes"
            )
        except (Denied, Held) as stopped:
            return {"action": "block", "message": str(stopped)}
        except Exception as fault:
            return {"action": "block", "message": messages.faulted(describe_fault(fault))}
        # Without an id, a report could be taken for that of another call.
        if event.get("tool_call_id"):
            with self._lock:
                self._running[_key(tool_name, event)] = permit
                if len(self._running) > _MAX_RUNNING:
                    del self._running[next(iter(self._running))]
        return None

    def post_tool_call(self, tool_name: str = "", status: str = "ok", **event: Any) -> None:
        with self._lock:
            permit = self._running.pop(_key(tool_name, event), None)
        if permit is not None:
            with permit:
                report(permit, _result_of(status, event | {"tool_name": tool_name}))


def _result_of(status: str, event: dict[str, Any]) -> Result:
    code = exit_status_in(event)
    match status:
        case "ok" if code:
            return Result("failed", facts={"exit_status": code})
        case "ok" if code is None and event["tool_name"] == "terminal":  # it is still running
            return Result("unknown")
        case "ok":
            return Result("succeeded")
        case "error":
            return Result("failed", error=str(event.get("error_message") or "") or None)
        case "blocked":  # by another plugin
            return Result("abandoned")
    return Result("unknown", error=f"Hermes reported the call as {status}.")


def _key(tool_name: str, event: dict[str, Any]) -> tuple[str, str, str]:
    return tool_name, event.get("session_id") or "", event.get("tool_call_id") or ""
