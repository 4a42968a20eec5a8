"""What an open page is told of the gate, as soon as it changes."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from gateseal import clock
from gateseal.approver.enrolment import enrolled_names
from gateseal.approver.waivers import describe
from gateseal.files import MB
from gateseal.gate.desk import Desk
from gateseal.store.rows import Selection
from gateseal.text import sha256

_POLL_SECONDS = 0.15
# Short enough for any proxy. Long polling passes through those that would buffer a stream.
_LONGEST_WAIT_SECONDS = 20
_BETWEEN_POLLS_SECONDS = 3


class Live:
    def __init__(self, desk: Desk) -> None:
        self._closing = False
        self._desk = desk
        self._home = desk.home
        self._listening = ExitStack()
        self._lapse: asyncio.TimerHandle | None = None

    def close(self) -> None:
        """Answer every page that is waiting."""
        self._closing = True

    async def next_state(self, request: Request) -> dict[str, Any]:
        """Wait until the state is no longer the one that the page has `seen`."""
        seen, listening = request.query_params.get("seen"), "listening" in request.query_params
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while not (self._closing or await request.is_disconnected()):
            if listening:
                self._keep_listening()
            if time.monotonic() > deadline or await run_in_threadpool(self._version) != seen:
                break
            await asyncio.sleep(_POLL_SECONDS)
        return await run_in_threadpool(self._state)

    def lines(self, start: int) -> Iterator[bytes]:
        """The export from `start` on, in pieces."""
        piece = bytearray()
        for record in self._home.store.records(Selection(start=start)):
            piece += record.as_line()
            if len(piece) >= MB:
                yield bytes(piece)
                piece.clear()
        yield bytes(piece)

    def _keep_listening(self) -> None:
        """Held calls wait while an approvals page is asking, and through the gap between asks."""
        if self._lapse is None:
            self._listening.enter_context(self._desk.listening())
        else:
            self._lapse.cancel()
        loop = asyncio.get_running_loop()
        self._lapse = loop.call_later(_BETWEEN_POLLS_SECONDS, self.stop_listening)

    def stop_listening(self) -> None:
        self._listening.close()
        self._lapse = None

    def _version(self) -> str:
        tickets = " ".join(ticket.id for ticket in self._desk.pending())
        return sha256(f"{self._home.store.size()} {tickets}")[:16]

    def _state(self) -> dict[str, Any]:
        # The version is taken first, so that a change made meanwhile is sent again, not missed.
        version, names = self._version(), enrolled_names(self._home)
        # And the time before the queue, which then has every ticket that was open until then.
        now, size = clock.now(), self._home.store.size()
        return {
            "version": version,
            "now": now,
            "key": self._home.first_key.did,
            "size": size,
            "tickets": [
                {
                    "id": ticket.id,
                    "tool": ticket.labels.tool,
                    "summary": ticket.summary,
                    "rules": ticket.rules,
                    "project": ticket.project,
                    "created": ticket.created,
                    "gate": gate,
                }
                for ticket, gate in self._desk.queue()
            ],
            "waivers": [describe(each) for each in self._desk.waivers()],
            "approvers": [
                msgspec.to_builtins(approver) | {"name": names.get(key, key)}
                for key, approver in self._home.roster().approvers.items()
            ],
        }
