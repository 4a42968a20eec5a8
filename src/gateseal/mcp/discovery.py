"""Asking a server for its tools. A client need not list them before it calls one."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from gateseal import strictjson
from gateseal.errors import GatesealError
from gateseal.mcp.calls import Calls
from gateseal.mcp.catalogue import UNLISTED, Definition
from gateseal.mcp.messages import CALL, INVALID_PARAMS, LIST, META, METHOD_NOT_FOUND, Message
from gateseal.mcp.transport import Delivery, Status

LISTING_SECONDS = 45

AskForPage = Callable[[Mapping[str, Any], float], Delivery | None]
"""Sends `tools/list` with these params. None if there is no reply in so many seconds."""

_NEEDED = "Gateseal forwards no call until it has read the tool's definition"


class ListingTimedOut(GatesealError):
    def __init__(self) -> None:
        super().__init__(
            f"{_NEEDED}, and the server did not answer {LIST} within {LISTING_SECONDS} s."
        )


class ListingRefused(GatesealError):
    def __init__(self, error: Mapping[str, Any], status: Status | None) -> None:
        super().__init__(f"{_NEEDED}, and the server refused {LIST}: {error.get('message')}")
        self.error, self.status = {**error, "message": str(self)}, status


def read_page(data: bytes) -> Message:
    """Strictly, so that what is pinned is what any client would see."""
    return Message(strictjson.loads(data, "The server's list of tools"))


def tools_in(page: Message) -> list[object]:
    tools = page.result.get("tools")
    return tools if isinstance(tools, list) else []


class Lister:
    def __init__(self, calls: Calls, ask: AskForPage) -> None:
        self._calls, self._ask = calls, ask
        self._timed_out = 0.0

    def definition(
        self, call: Message, arrived: float, step_aside: Callable[[], None]
    ) -> Definition | None:
        """That of the tool which is called. `step_aside` is told before the server is asked."""
        if call.method != CALL:
            return None
        if known := self._calls.catalogue.get(call.params["name"]):
            return known
        if arrived < self._timed_out:
            raise ListingTimedOut  # it has waited through that silence, behind another call
        step_aside()
        try:
            return self._fetch(call).get(call.params["name"], UNLISTED)
        except ListingTimedOut:
            self._timed_out = time.monotonic()
            raise

    def _fetch(self, call: Message) -> dict[str, Definition]:
        deadline = time.monotonic() + LISTING_SECONDS
        protocol = {name: value for name, value in call.meta.items() if name.startswith(META)}
        while True:
            edition = self._calls.catalogue.edition
            tools = _all_pages({"_meta": protocol} if call.revision else {}, self._ask, deadline)
            if edition == self._calls.catalogue.edition:
                return self._calls.learn(tools, afresh=True)


def _all_pages(params: dict[str, Any], ask: AskForPage, deadline: float) -> list[object]:
    tools: list[object] = []
    while (left := deadline - time.monotonic()) > 0 and (answer := ask(params, left)):
        page = read_page(answer.data)
        if page.error.get("code") == METHOD_NOT_FOUND:
            return tools
        # An empty cursor is a cursor. But some servers write one for "no more", and then refuse
        # it or start again.
        is_repeat = tools_in(page) == tools[: len(tools_in(page))] and bool(tools_in(page))
        if params.get("cursor") == "" and (is_repeat or page.error.get("code") == INVALID_PARAMS):
            return tools
        if page.body.get("error") is not None:
            raise ListingRefused(page.error, answer.status)
        tools += tools_in(page)
        cursor = page.result.get("nextCursor")
        if cursor is None or (cursor == params.get("cursor") == "" and not tools_in(page)):
            return tools
        params = params | {"cursor": cursor}
    raise ListingTimedOut
