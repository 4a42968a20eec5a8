"""What an open page is told of the gate, as soon as it changes."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from gateseal import clock
from gateseal.approver.briefing import brief
from gateseal.approver.enrolment import enrolled_names
from gateseal.approver.waivers import describe
from gateseal.errors import GatesealError
from gateseal.files import MB
from gateseal.gate.desk import Desk
from gateseal.store.rows import Selection
from gateseal.store.tickets import Ticket
from gateseal.text import sha256, shorten

_POLL_SECONDS = 0.15
# Short enough for any proxy. Long polling passes through those that would buffer a stream.
_LONGEST_WAIT_SECONDS = 20
_BETWEEN_POLLS_SECONDS = 3
_LONGEST_ON_A_CARD = 400


class _Cards:
    """What the queue says of each ticket. A proposal or a record is read only once."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._lock = threading.Lock()
        self._cards: dict[str, dict[str, Any]] = {}
        self._read = 0

    def current(self) -> list[dict[str, Any]]:
        with self._lock:
            size, queue = self._desk.home.store.size(), self._desk.queue()
            self._cards = {
                ticket.id: self._cards.get(ticket.id) or self._card(ticket, gate)
                for ticket, gate in queue
            }
            first = min((ticket.held for ticket, gate in queue if gate is None), default=size)
            self._add_sessions(Selection(start=max(first, self._read), end=size, decision="ask"))
            self._read = size
            return list(self._cards.values())

    def _card(self, ticket: Ticket, gate: str | None) -> dict[str, Any]:
        facts: list[tuple[str, str]] = []
        with suppress(GatesealError):  # It may have been answered just now.
            facts = brief(self._desk.fetch(ticket.id).proposal, is_local=False).facts
        effects = [shorten(text, _LONGEST_ON_A_CARD) for name, text in facts if name == "Effect"]
        return {
            "id": ticket.id,
            "tool": ticket.labels.tool,
            "summary": ticket.summary,
            "effects": effects,
            "rules": ticket.rules,
            "project": ticket.project,
            "sessions": [ticket.labels.session] if ticket.labels.session else [],
            "created": ticket.created,
            "gate": gate,
        }

    def _add_sessions(self, asked: Selection) -> None:
        """The same call from another session joins the ticket that is open."""
        for record in self._desk.home.store.records(asked):
            with suppress(GatesealError):
                card = self._cards.get(record.read_body().data.get("ticket", ""))
                session = record.read_detail().get("action", {}).get("session")
                if card and session and session not in card["sessions"]:
                    card["sessions"] = [*card["sessions"], session]


class Live:
    def __init__(self, desk: Desk, policy_stamp: Callable[[], str]) -> None:
        self._cards = _Cards(desk)
        self._policy_stamp = policy_stamp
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
        """Held calls wait while a page is asking, and through the gap between asks."""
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
        return sha256(f"{self._home.store.size()} {tickets} {self._policy_stamp()}")[:16]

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
            "policy": self._policy_stamp(),
            "tickets": self._cards.current(),
            "waivers": [describe(each) for each in self._desk.waivers()],
            "approvers": [
                msgspec.to_builtins(approver) | {"name": names.get(key, key)}
                for key, approver in self._home.roster().approvers.items()
            ],
        }
