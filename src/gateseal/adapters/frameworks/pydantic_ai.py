"""Pydantic AI."""

from dataclasses import dataclass
from typing import Any, Unpack

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from gateseal.api import Denied, Gate, Held
from gateseal.api.gate import Circumstances
from gateseal.api.permit import report, require_unchanged
from gateseal.gate import Result

__all__ = ["GateCapability"]


class GateCapability(AbstractCapability[Any]):
    """Runs each of an agent's tools, those of its MCP servers too, only under a permit.

    The model is told of a denial or a hold. With `pause`, a hold ends the run with
    `DeferredToolRequests` instead. The conversation's id is the session, unless one is given.
    """

    def __init__(self, gate: Gate, *, pause: bool = False, **more: Unpack[Circumstances]) -> None:
        super().__init__()
        self._gate = gate
        self._pause = pause
        self._more = more

    def get_ordering(self) -> CapabilityOrdering:
        """Nearest to the tools, so that it sees each call as it will run."""
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Not `wrap_tool_execute`, inside which other capabilities can still change the arguments.
        return _GatedToolset(toolset, self._gate, self._pause, self._more)


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    gate: Gate
    pause: bool
    more: Circumstances

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        more = self.more
        if ctx.conversation_id:
            more = {"session": ctx.conversation_id, **more}
        try:
            permit = await self.gate.enforce_async(name, tool_args, **more)
        except (Denied, Held) as stopped:
            if isinstance(stopped, Held) and self.pause:
                # Resuming comes back here, so the framework's own approval releases nothing.
                held = {"ticket": stopped.ticket, "tool": name, "message": str(stopped)}
                raise ApprovalRequired(held) from None
            raise ToolFailed(str(stopped)) from None
        async with permit:
            require_unchanged(permit, tool_args)
            try:
                return await super().call_tool(name, tool_args, ctx, tool)
            except (ApprovalRequired, CallDeferred):
                report(permit, Result("unknown", error="The tool deferred its call."))
                raise
