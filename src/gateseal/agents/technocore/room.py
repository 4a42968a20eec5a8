"""The client of a Technocore room: its requests, and its records in order."""

import itertools
import os
import re
import time
from collections import deque
from contextlib import suppress

import msgspec
from msgspec import Struct

from gateseal.agents.outbox import Absent, Finding, Landed, Unknown
from gateseal.agents.technocore.protocol import Envelope, Mark, Message, Page
from gateseal.agents.technocore.waits import Stopped, Waiter
from gateseal.errors import GatesealError
from gateseal.files import MB
from gateseal.http_client import Client, NoReply, NotSent, Reply

# One room on one server. The server's own words are never repeated: they can quote anyone.

LONGEST_PAGE = 200
LONG_POLL_SECONDS = 10

_TIMEOUT_SECONDS = 20
_LONGEST_URL = 8000
_LONGEST_REPLY = 5 * MB
_LONGEST_EXPORT = 16 * MB
_LONGEST_BACKOFF = 30
_STALE_NONCE = re.compile(rb"is not greater than ([0-9]{1,19})")


class RoomError(GatesealError):
    """The room could not be read."""


class Posted(Landed, frozen=True):
    mark: Mark


class Deferred(Absent, frozen=True):
    """Not sent, and not refused either: its turn had not come when the waiting ended."""


class Room:
    def __init__(self, server: str, name: str, waiter: Waiter) -> None:
        self.name = name
        self._url = f"{server}/r/{name}"
        self._waiter = waiter
        self._client = Client()

    def read(self, since: int | None = None, *, limit: int = LONGEST_PAGE, wait: int = 0) -> Page:
        """The newest `limit` records after `since`."""
        query = f"?format=json&limit={limit}&n={os.urandom(6).hex()}"
        query += "" if since is None else f"&since={since}&wait={wait}"
        started, tries = time.monotonic(), 0
        while True:
            with self._waiter.interruptible():
                reply = self._get(query, seconds=_TIMEOUT_SECONDS + wait)
            if page := _page_in(reply):
                return page
            if not self._sit_out(reply, tries, started):
                raise RoomError(
                    f"Cannot read the room: {_describe(reply)}. "
                    "Check the server and the connection; no proxy is used."
                )
            tries += 1

    def history(self, since: int) -> Page:
        """As much as there is after `since`. Only later servers give more than a page."""
        page = self.read(since)
        if page.messages and (first := page.messages[0].seq) > since + 1:
            older = [message for message in self._export() if since < message.seq < first]
            return msgspec.structs.replace(page, messages=older + page.messages)
        return page

    def post(self, envelope: Envelope, *, again: bool = False) -> Finding:
        """It tries more than once only while the server is known to have stored nothing.

        `again` is for an envelope whose first try may still be on its way. It is never deferred,
        since the reply would then be signed anew, and the server would take both.
        """
        not_yet = Unknown if again else Deferred
        path = f"{envelope.path}?format=json"
        if len(self._url + path) > _LONGEST_URL:
            return Absent(f"its address would be over the limit of {_LONGEST_URL} bytes")
        started, tries = time.monotonic(), 0
        while _stored_nothing_yet(reply := self._get(path)):
            try:
                if not self._sit_out(reply, tries, started):
                    return not_yet(_describe(reply))
            except Stopped:
                return not_yet(f"stopped while waiting, after {_describe(reply)}")
            tries += 1
        if (page := _page_in(reply)) and page.posted and page.posted.carries(envelope):
            return Posted(str(page.posted.seq), page.mark_of(page.posted))
        if isinstance(reply, Reply) and _is_refusal(reply, envelope, again):
            return Absent(_describe(reply))
        return Unknown(_describe(reply))

    def _export(self) -> list[Message]:
        with self._waiter.interruptible():
            reply = self._get("/export", limit=_LONGEST_EXPORT)
        if isinstance(reply, Reply) and reply.status == 200:
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                messages = msgspec.json.Decoder(Message).decode_lines(reply.body)
                return messages if _ascend(messages) else []
        return []

    def _sit_out(self, reply: Reply | NoReply, tries: int, started: float) -> bool:
        seconds, is_limit = min(2 ** min(tries, 5), _LONGEST_BACKOFF), False
        if isinstance(reply, Reply):
            seconds, is_limit = reply.number_in("retry-after") or seconds, reply.status == 429
        return self._waiter.sit_out(_describe(reply), seconds, started, is_limit=is_limit)

    def _get(
        self, path: str, *, seconds: float = _TIMEOUT_SECONDS, limit: int = _LONGEST_REPLY
    ) -> Reply | NoReply:
        try:
            return self._client.request("GET", self._url + path, seconds=seconds, limit=limit)
        except NoReply as failure:
            return failure


def _page_in(reply: Reply | NoReply) -> Page | None:
    if isinstance(reply, Reply) and reply.status == 200:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            page = msgspec.json.decode(reply.body, type=Page)
            return page if _ascend(page.messages) else None
    return None


def _ascend(messages: list[Message]) -> bool:
    return all(one.seq < other.seq for one, other in itertools.pairwise(messages))


def _stored_nothing_yet(reply: Reply | NoReply) -> bool:
    return reply.status == 429 if isinstance(reply, Reply) else isinstance(reply, NotSent)


def _is_refusal(reply: Reply, envelope: Envelope, again: bool) -> bool:
    if stale := _STALE_NONCE.search(reply.body):
        # What used up the nonce may be this very message, sent earlier or repeated by a proxy.
        return reply.status == 400 and not again and int(stale[1]) != envelope.nonce
    return reply.is_refusal


def _describe(reply: Reply | NoReply) -> str:
    if isinstance(reply, NoReply):
        return f"the server {reply}"
    if reply.status == 200:
        return "the reply is not the one that the protocol describes"
    return f"the server answered with the status {reply.status}"


# A room's records in order, with a notice wherever some are out of reach.

_MOST_QUEUED = 10_000
_READ_AHEAD_SECONDS = 2
_IDLE_SECONDS = 2


class Arrival(Struct, frozen=True):
    message: Message
    mark: Mark


class Gap(Struct, frozen=True):
    first: int
    last: int


class Restart(Struct, frozen=True):
    """The room was deleted, and a later write made it anew."""


class Inbox:
    def __init__(self, room: Room, start: Mark, waiter: Waiter) -> None:
        self.queue: deque[Arrival | Gap | Restart] = deque()
        self.position = start
        """The last record that has been read, which may still be in the queue."""
        self._room = room
        self._waiter = waiter
        self._is_missing = False
        self._read_at = 0.0

    def fetch(self) -> None:
        # From one record earlier, to see that it is still the same room.
        page = self._room.history(max(self.position.seq - 1, 0))
        if self.position.seq and self._has_restarted(page):
            self.queue.append(Restart())
            self.position = Mark()
            page = self._room.history(0)
        for message in page.messages:
            mark, expected = page.mark_of(message), self.position.seq + 1
            if message.seq > expected:
                self.queue.append(Gap(expected, message.seq - 1))
            if message.seq >= expected:
                self.queue.append(Arrival(message, mark))
            if message.seq >= self.position.seq:
                self.position = mark
        self._read_at = time.monotonic()

    def keep_up(self, latest_reply: int) -> None:
        """Read on during a backlog: only the newest page can be had, and replies fill it too."""
        is_filling = latest_reply - self.position.seq >= LONGEST_PAGE // 4
        is_stale = time.monotonic() - self._read_at >= _READ_AHEAD_SECONDS
        if (is_filling or is_stale) and 0 < len(self.queue) < _MOST_QUEUED:
            self.fetch()

    def wait(self) -> None:
        """Until there is something in the queue."""
        while not self.queue:
            started = time.monotonic()
            since = 0 if self._is_missing else self.position.seq
            self._room.read(since, limit=1, wait=LONG_POLL_SECONDS)
            self.fetch()
            if not self.queue:
                # A busy server does not hold a long poll, and does not say so.
                self._waiter.sleep(max(0, started + _IDLE_SECONDS - time.monotonic()))

    def _has_restarted(self, page: Page) -> bool:
        if page.messages:
            self._is_missing = False
            return self.position.is_contradicted_by(page)
        # Past the end, the server only echoes the cursor. The true end has to be asked for.
        end = self._room.read(limit=1).end
        if not end.seq and not self._is_missing:
            self._waiter.emit("room_missing", cursor=self.position.seq)
        self._is_missing = not end.seq
        return 0 < end.seq < self.position.seq
