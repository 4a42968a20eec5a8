"""Takes what a server says to the client that it is for, noting outcomes and tools on the way."""

import json
import threading

from gateseal.files import KB
from gateseal.gate import Result
from gateseal.gate.messages import describe_fault
from gateseal.ledger.details import excerpt
from gateseal.mcp import messages
from gateseal.mcp.calls import Calls
from gateseal.mcp.diagnostics import complain
from gateseal.mcp.discovery import read_page, tools_in
from gateseal.mcp.exchanges import Exchanges
from gateseal.mcp.messages import (
    LIST,
    META,
    PROGRESS,
    Id,
    Message,
    Payload,
    as_id,
    id_at_either_end,
    read_leniently,
)
from gateseal.mcp.transport import Deliver, Delivery, Status

_TASK_NOTICES = ("notifications/tasks", "notifications/tasks/status")


class Router:
    """The `Receiver` of one connection to a server."""

    def __init__(self, calls: Calls, open: Exchanges, unprompted: Deliver) -> None:
        """`unprompted` takes what the server says that belongs to no request."""
        self.gone = threading.Event()
        self.why_gone = ""
        self._calls = calls
        self._open = open
        self._unprompted = unprompted

    def from_server(self, data: bytes, about: Id | None = None, code: int | None = None) -> None:
        self._open.count_work(1)
        try:
            payload = read_leniently(data)
            if not payload.messages:
                self._take_unreadable(data)
            elif payload.is_batch:
                self._take_batch(payload, about)
            elif (message := payload.messages[0]).method is None:
                self._take_reply(message, data, about, code)
            else:
                self._take_notice(message, data, about)
        except RecursionError:  # it could only just be read, and cannot be written again
            self._take_unreadable(data)
        finally:
            self._open.count_work(-1)

    def streaming(self, request: Id, pause: float | None = None) -> None:
        if exchange := self._open.get(request):
            exchange.deliver(Delivery(b"", pause=pause))

    def failed(self, request: Id, why: str, *, sent: bool, status: Status | None = None) -> None:
        exchange = self._open.get(request)
        if exchange is None or not self._open.close(exchange):
            return
        if release := exchange.release:
            self._calls.finish(release, Result("unknown" if sent else "abandoned", error=why))
        exchange.deliver(Delivery(messages.error(request, messages.INTERNAL_ERROR, why), 1, status))

    def server_gone(self, why: str) -> None:
        self._open.count_work(1)
        self.why_gone = self.why_gone or why
        self.gone.set()
        for exchange in self._open:
            # One that is just now being sent may not be marked yet, so a release counts as sent.
            self.failed(exchange.id, self.why_gone, sent=True)
        self._open.count_work(-1)

    def _take_unreadable(self, data: bytes) -> None:
        """If it was meant as a reply, its request would otherwise wait for ever."""
        sample = excerpt(data[:4096].decode(errors="replace"), 200)
        complain(f"The server wrote something that is not a message: {sample}")
        exchange = self._open.get(id_at_either_end(data[:KB], data[-KB:]))
        if exchange and exchange.sent:
            self.failed(exchange.id, "The server's reply is not JSON that can be read.", sent=True)

    def _take_batch(self, batch: Payload, about: Id | None) -> None:
        """It stays whole if it answers one batch of the client's, with nothing to record."""
        asked = [self._open.get(each.id) if each.is_reply else None for each in batch.messages]
        plain = {each for each in asked if each and each.sent and not _is_watched(each.request)}
        delivers = {each.deliver for each in plain}
        if len(plain) == len(asked) and len(delivers) == 1:
            delivers.pop()(Delivery(batch.data, sum(map(self._open.close, plain))))
            return
        for message in batch.messages:
            self.from_server(json.dumps(message.body).encode(), about)

    def _take_reply(self, reply: Message, data: bytes, about: Id | None, code: int | None) -> None:
        request = reply.id
        if about is not None and reply.error and not self._open.get(request):
            # Over HTTP a server may refuse a request without saying which. Stdio has to say.
            request, data = about, messages.failure(about, reply.error)
        exchange = self._open.get(request)
        if request is None and reply.error and "result" not in reply.body:
            self._unprompted(Delivery(data))
        # Any other reply is dropped. A lenient client might take "1" for 1, and so be shown a
        # list of tools or a result that was never recorded.
        if exchange is None or not exchange.sent or not self._open.close(exchange):
            return
        release, method = exchange.release, exchange.request.method or ""
        result = self._calls.replied(release, reply, data) if release else None
        if method == LIST and not exchange.is_own and "result" in reply.body:
            data = self._pinned(exchange.request, data)
        elif method.startswith("tasks/"):
            self._calls.watch_tasks(exchange.request, reply, data)
        # In this order, so that the ledger has the outcome before the client's next call.
        if release and result:
            self._calls.finish(release, result)
        exchange.deliver(Delivery(data, 1, None if code is None else Status(code)))

    def _pinned(self, request: Message, data: bytes) -> bytes:
        """A client sees no list that was not pinned first."""
        try:
            afresh = request.params.get("cursor") is None
            self._calls.learn(tools_in(read_page(data)), afresh=afresh)
        except Exception as fault:
            self._calls.catalogue.forget()
            return messages.error(request.id, messages.INTERNAL_ERROR, describe_fault(fault))
        return data

    def _take_notice(self, message: Message, data: bytes, about: Id | None) -> None:
        if message.body.keys() & {"result", "error"}:
            complain("The server wrote a message that is both a request and a reply.")
            return
        if message.method == "notifications/tools/list_changed":
            self._calls.catalogue.forget()
        elif message.method in _TASK_NOTICES:
            self._calls.watch_tasks(None, message, data)
        subscription = as_id(message.meta.get(f"{META}subscriptionId"))
        exchange = self._open.get(subscription if about is None else about)
        if exchange is None and message.method == PROGRESS:
            exchange = self._open.with_token(message.params.get("progressToken"))
        deliver = exchange.deliver if exchange and not exchange.is_own else self._unprompted
        deliver(Delivery(data))


def _is_watched(request: Message) -> bool:
    return request.is_gated or request.method == LIST or str(request.method).startswith("tasks/")
