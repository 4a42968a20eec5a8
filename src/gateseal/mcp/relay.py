"""The way from a client to its server: each call waits its turn, and is judged or refused."""

import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from gateseal.errors import InputError
from gateseal.files import describe_size
from gateseal.gate import Result
from gateseal.mcp import messages
from gateseal.mcp.calls import Calls, Release
from gateseal.mcp.discovery import Lister, ListingRefused
from gateseal.mcp.exchanges import Exchange, Exchanges
from gateseal.mcp.headers import HeaderMismatch, with_mirrors
from gateseal.mcp.messages import (
    CALL,
    CANCELLED,
    LIST,
    MAX_CLIENT_BYTES,
    Message,
    Payload,
    as_id,
    payload_of,
    read_leniently,
)
from gateseal.mcp.router import Router
from gateseal.mcp.transport import Connect, Deliver, Delivery, Status

# Keeping calls in the order in which they came, without a thread for each one that waits.


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Callable[[], None]] = deque()
        self._worker: threading.Thread | None = None

    def take(self, job: Callable[[], None]) -> None:
        """Do the job on this thread, or leave it to the thread that is doing an earlier one."""
        with self._lock:
            self._waiting.append(job)
            self._worker = self._worker or threading.current_thread()
        self._work()

    def give_way(self) -> None:
        """Let later jobs overtake the one that this thread is doing."""
        with self._lock:
            if self._worker is not threading.current_thread():
                return
            self._worker = None
            if self._waiting:
                successor = threading.Thread(target=self._work, daemon=True)
                successor.start()
                self._worker = successor

    def _work(self) -> None:
        try:
            while job := self._next():
                job()
        finally:
            self.give_way()

    def _next(self) -> Callable[[], None] | None:
        with self._lock:
            if self._worker is not threading.current_thread():
                return None
            if self._waiting:
                return self._waiting.popleft()
            self._worker = None
            return None


# Sealing and answering whatever could not be judged.


def refuse_unread(calls: Calls, payload: Payload, fault: InputError) -> Delivery:
    """Seal the refusal, and address it to whichever requests can be made out."""
    text, requests = calls.refuse(fault), payload.requests
    settles = max(1, len(requests))
    if isinstance(fault, HeaderMismatch):
        return _mismatch(requests[0] if requests else None, fault, settles)
    code = (
        messages.INVALID_REQUEST if payload.messages or payload.is_batch else messages.PARSE_ERROR
    )
    if not requests:
        return Delivery(messages.error(None, code, text), settles, Status(400))
    answers = b",".join(messages.refusal(request, text, code) for request in requests)
    if payload.is_batch:
        return Delivery(b"[%b]" % answers, settles, Status(400))
    return Delivery(answers, settles, Status(200 if requests[0].method == CALL else 400))


def refuse_unjudged(calls: Calls, call: Message, fault: Exception) -> Delivery:
    text = calls.refuse(fault, call)
    if isinstance(fault, ListingRefused):
        # The call would have met the same error, on which a client may know how to act.
        return Delivery(payload_of({"id": call.id, "error": fault.error}).data, 1, fault.status)
    if isinstance(fault, HeaderMismatch):
        return _mismatch(call, fault, 1)
    return Delivery(messages.refusal(call, text), 1)


def too_long() -> InputError:
    return InputError(f"The message is over the limit of {describe_size(MAX_CLIENT_BYTES)}.")


def _mismatch(request: Message | None, fault: HeaderMismatch, settles: int) -> Delivery:
    error = messages.error(request.id if request else None, messages.HEADER_MISMATCH, str(fault))
    return Delivery(error, settles, Status(400))


# Carries what one client says to one server, taking its calls past the gate.
#
# Everything runs on the thread of the transport that brought the message. A call that has to wait
# says so first, through `step_aside`, and its transport then reads on with another thread. So an
# allowed call changes hands nowhere, and a held one blocks nothing.

_PROGRESS_SECONDS = 2
_SEALING_SECONDS = 5


class Relay:
    def __init__(self, calls: Calls, connect: Connect, unprompted: Deliver) -> None:
        """`unprompted` takes what the server says that belongs to no request."""
        self.open = Exchanges()
        self.router = Router(calls, self.open, unprompted)
        self._calls = calls
        self._lister = Lister(calls, self._ask_for_page)
        self._turns = Turns()
        self._server = connect(self.router)

    def accept(self, payload: Payload, deliver: Deliver) -> bool:
        """Open the payload's requests, or refuse it. It is for `carry` to take them further."""
        try:
            self.open.open(
                [Exchange(r.id, r, deliver) for r in payload.requests if r.id is not None]
            )
        except InputError as fault:
            deliver(refuse_unread(self._calls, payload, fault))
            return False
        self.open.count_work(1)
        return True

    def carry(self, payload: Payload, step_aside: Callable[[], None] = lambda: None) -> None:
        def carry_through() -> None:
            try:
                if not first.is_gated:
                    self._pass_through(payload)
                elif exchange := self.open.of(first):  # it may have been cancelled meanwhile
                    self._gate(exchange, payload, step_aside)
            finally:
                self.open.count_work(-1)

        if (first := payload.messages[0]).is_gated:
            self._turns.take(carry_through)
        else:
            carry_through()

    def refuse(self, payload: Payload, fault: InputError, deliver: Deliver) -> None:
        """Answer what `read_strictly` would not read."""
        deliver(refuse_unread(self._calls, payload, fault))
        for message in payload.messages:
            if message.id is not None and message.is_reply:
                # It was the client's answer to the server, which would otherwise wait for ever.
                error = messages.error(message.id, messages.INVALID_REQUEST, str(fault))
                self._server.send(read_leniently(error))

    def cancel(self, exchange: Exchange, notice: Payload | None = None, last: bytes = b"") -> None:
        """A call that has not reached the server never will. `last` is all the client hears."""
        with exchange.sending:
            if exchange.sent:
                self.open.rest(exchange.id)
            if not self.open.close(exchange):
                return
            if exchange.sent:
                own = {"method": CANCELLED, "params": {"requestId": exchange.id}}
                stateless = bool(exchange.request.revision)
                self._server.cancel(exchange.id, notice or payload_of(own), stateless=stateless)
        if exchange.release:
            self._calls.finish(exchange.release, Result("unknown", error="It was cancelled."))
        exchange.deliver(Delivery(last, 1))

    def withdraw(self, exchange: Exchange) -> None:
        """Cancel a request unless the server has it already."""
        if exchange.sent or exchange.is_own:
            return
        held = f" (ticket {exchange.ticket})" if exchange.ticket else ""
        text = f"The connection closed, so Gateseal withdrew this call{held}. It has not run."
        with exchange.sending:
            if not exchange.sent:
                exchange.is_withdrawn = True
                self.cancel(exchange, last=messages.refusal(exchange.request, text))

    def resume(self, exchange: Exchange) -> None:
        self._server.resume(exchange.id)

    def close(self) -> None:
        """End the server, and seal what is still open."""
        for exchange in self.open:
            self.withdraw(exchange)
        self._server.close()
        self.router.server_gone("The proxy was stopped.")
        deadline = time.monotonic() + _SEALING_SECONDS
        while self.open.at_work and time.monotonic() < deadline:
            time.sleep(0.005)

    def _pass_through(self, payload: Payload) -> None:
        for message in payload.messages:
            is_cancel = message.method == CANCELLED and not message.is_request
            if is_cancel and (target := self.open.get(as_id(message.params.get("requestId")))):
                self.cancel(target, None if payload.is_batch else payload)
                if not payload.is_batch:
                    return
        self._send(payload, list(filter(None, map(self.open.of, payload.requests))))

    def _send(self, payload: Payload, exchanges: list[Exchange]) -> None:
        if self.router.gone.is_set():
            for exchange in exchanges:
                self.router.failed(exchange.id, self.router.why_gone, sent=False)
            return
        for exchange in exchanges:
            exchange.sent = True
        self._server.send(payload)

    def _gate(self, exchange: Exchange, payload: Payload, step_aside: Callable[[], None]) -> None:
        """Calls reach the server in the order in which they came, unless a person holds one up."""

        def on_wait(ticket: str) -> None:
            self._turns.give_way()
            step_aside()
            reporting, exchange.ticket = exchange.ticket, ticket
            if not reporting:
                threading.Thread(target=self._report, args=(exchange,), daemon=True).start()

        try:
            payload, verdict = self._judge(exchange, payload, step_aside, on_wait)
        except Exception as fault:
            verdict = refuse_unjudged(self._calls, exchange.request, fault)
        with exchange.sending:
            if isinstance(verdict, Delivery):
                if self.open.close(exchange):
                    exchange.deliver(verdict)
            elif self.open.attach(exchange, verdict):
                self._send(payload, [exchange])
            else:
                self._calls.finish(verdict, Result("abandoned"))

    def _judge(
        self,
        exchange: Exchange,
        payload: Payload,
        step_aside: Callable[[], None],
        on_wait: Callable[[str], None],
    ) -> tuple[Payload, Release | Delivery]:
        request = exchange.request
        look_up = partial(self._lister.definition, request, exchange.arrived, step_aside)
        definition = look_up()
        while True:
            ready = with_mirrors(payload, definition.mirrors) if definition else payload
            verdict = self._calls.admit(
                request,
                definition,
                exchange.arrived,
                lambda: exchange in self.open,
                lambda: not exchange.is_withdrawn,
                on_wait,
            )
            if isinstance(verdict, str):
                return ready, Delivery(messages.refusal(request, verdict), 1)
            if not exchange.ticket:
                return ready, verdict
            try:
                judged, definition = definition, look_up()
            except Exception:
                self._calls.finish(verdict, Result("abandoned"))
                raise
            if definition == judged:
                return ready, verdict
            why = "The tool's definition changed while the call was held."
            self._calls.finish(verdict, Result("abandoned", error=why))

    def _report(self, exchange: Exchange) -> None:
        """Send progress for as long as a call is held."""
        token, beat = exchange.request.progress_token, 0
        while token is not None:
            beat += 1
            text = f"Gateseal is holding this call for approval (ticket {exchange.ticket})."
            with exchange.sending:
                if exchange.sent or exchange not in self.open:
                    return
                exchange.deliver(Delivery(messages.progress(token, beat, text)))
            time.sleep(_PROGRESS_SECONDS)

    def _ask_for_page(self, params: Mapping[str, Any], seconds: float) -> Delivery | None:
        own_id, answers = f"gateseal-{os.urandom(8).hex()}", queue.SimpleQueue[Delivery]()

        def keep(delivery: Delivery) -> None:
            if delivery.settles:
                answers.put(delivery)

        payload = payload_of({"id": own_id, "method": LIST, "params": params})
        exchange = Exchange(own_id, payload.messages[0], keep, is_own=True)
        self.open.open([exchange])
        self._send(payload, [exchange])
        try:
            return answers.get(timeout=seconds)
        except queue.Empty:
            self.cancel(exchange)
            return None
