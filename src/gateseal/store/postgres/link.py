"""One connection that reopens itself, and never waits beyond a deadline.

It drives libpq through `psycopg.pq`, since psycopg's cursors cannot give up on a server that
has stopped answering.
"""

import math
import os
import select
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg
from psycopg import pq

from gateseal.errors import HomeError, Unreachable
from gateseal.store.postgres.address import Address
from gateseal.text import shorten

TIMEOUT_SECONDS = 10
LONG_SECONDS = 600
"""For what a person runs and waits for: searching, moving and migrating."""

_BOOLEAN, _BIGINT, _INTEGER = 16, 20, 23
_READERS: dict[int, Callable[[bytes], object]] = {
    _BOOLEAN: lambda value: value == b"t",
    _BIGINT: int,
    _INTEGER: int,
}
# A server can be set to acknowledge a commit before it is on disk. And where logins can create
# in the schema `public`, a function of theirs could stand in for a built-in one, and run as us.
_SETTINGS = """
    SELECT set_config('default_transaction_isolation', 'read committed', false),
        set_config('search_path', 'pg_catalog, pg_temp', false),
        set_config('jit', 'off', false), set_config('client_min_messages', 'error', false),
        CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END"""
_ADVICE = {
    "42501": "Ask the administrator to run `gateseal team login` for this login.",
    "53100": "Ask the administrator to free some space.",
    "25006": "Connect to the primary server.",
}


class Link:
    def __init__(self, address: Address, opened: Callable[["Link"], None] | None = None) -> None:
        """`opened` is called on each new connection, before anything else uses it."""
        self.address = address
        self.round_trips = 0
        self._opened = opened
        self._mutex = threading.RLock()
        self._connection: psycopg.Connection[Any] | None = None
        self._deadline: float | None = None
        self._in_transaction = False
        _links.add(self)

    def query(self, statement: str, *values: object, seconds: int = TIMEOUT_SECONDS) -> list[Any]:
        """Outside a transaction, a statement must be safe to repeat: it may be sent twice."""
        text, encoded = statement.encode(), _encoded(values)
        return self._run(lambda wire: wire.send_query_params(text, encoded), seconds)

    def prepared(self, name: bytes, *values: object, seconds: int = TIMEOUT_SECONDS) -> list[Any]:
        """Like `query`, for a statement that `opened` has prepared."""
        encoded = _encoded(values)
        return self._run(lambda wire: wire.send_query_prepared(name, encoded), seconds)

    def script(self, statements: str) -> None:
        self._run(lambda wire: wire.send_query(statements.encode()), LONG_SECONDS)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._mutex:
            self.query("BEGIN")
            self._in_transaction = True
            try:
                yield
                self.query("COMMIT", seconds=LONG_SECONDS)
            except BaseException:
                self.close()
                raise
            finally:
                self._in_transaction = False

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def is_quiet(self) -> bool:
        """Whether it is open with nothing to read. A server that ends leaves something."""
        connection = self._connection
        try:
            return connection is not None and not _ready(connection.pgconn, select.POLLIN, 0)
        except psycopg.Error:
            return False

    def notified(self, seconds: float) -> bool:
        """Wait for a NOTIFY. A lost connection counts as one, since one may have been missed."""
        try:
            if self._connection is None:
                return True
            wire = self._connection.pgconn
            if _ready(wire, select.POLLIN, seconds):
                wire.consume_input()
            return bool(list(iter(wire.notifies, None)))
        except psycopg.Error:
            self.close()
            return True

    def require_own_session(self) -> None:
        """Settings, prepared statements and LISTEN all need a session that nobody else is given.

        A pooler in transaction mode either gives two clients the same one, or one client several.
        """
        with closing(Link(self.address)) as one, closing(Link(self.address)) as other:
            asked = (one, one, other, other, one)
            sessions = [link.query("SELECT pg_backend_pid()")[0][0] for link in asked]
        first, second = sessions[0], sessions[2]
        if first == second or sessions != [first, first, second, second, first]:
            raise HomeError(
                f"The database {self.address.name} is behind a pooler in transaction mode, which "
                "Gateseal cannot work through. Nothing was moved. Give the server's own address, "
                "or that of a pooler in session mode."
            )

    def password_hash(self, login: str, password: str) -> str:
        """So that the password itself never reaches the server, or its log."""
        self.query("SELECT")
        wire = self._wire(time.monotonic() + TIMEOUT_SECONDS)
        return wire.encrypt_password(password.encode(), login.encode(), b"scram-sha-256").decode()

    def close(self) -> None:
        with self._mutex:
            if self._connection is not None:
                self._connection.close()
            self._connection = None

    def __del__(self) -> None:
        self.close()

    def _run(self, send: Callable[["pq.abc.PGconn"], None], seconds: int) -> list[Any]:
        deadline = time.monotonic() + seconds
        if not self._mutex.acquire(timeout=seconds):
            raise self._unreachable(f"no answer within {seconds} s")
        # What `opened` asks counts against the time of the statement that it holds up.
        outer, self._deadline = self._deadline, self._deadline or deadline
        try:
            # An old connection may only have outlived its server, so a new one gets a try.
            again = self._connection is not None and not self._in_transaction and outer is None
            while True:
                try:
                    return self._exchange(send, self._deadline)
                except TimeoutError:
                    self.close()
                    raise self._unreachable(f"no answer within {seconds} s") from None
                except psycopg.Error as error:
                    self.close()
                    if not again:
                        raise self._unreachable(str(error)) from None
                    again = False
                except BaseException:
                    self.close()  # or the next statement would be given this one's result
                    raise
        finally:
            self._deadline = outer
            self._mutex.release()

    def _exchange(self, send: Callable[["pq.abc.PGconn"], None], deadline: float) -> list[Any]:
        wire = self._wire(deadline)
        self.round_trips += 1
        send(wire)
        while wire.flush():
            _await(wire, select.POLLIN | select.POLLOUT, deadline)
        rows: list[Any] = []
        while True:
            while wire.is_busy():
                _await(wire, select.POLLIN, deadline)
            if (result := wire.get_result()) is None:
                return rows
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise self._failure(result)
            rows = _rows(result)

    def _wire(self, deadline: float) -> "pq.abc.PGconn":
        if self._connection is None:
            left = min(deadline - time.monotonic(), TIMEOUT_SECONDS)
            if left <= 0:
                raise TimeoutError
            self._connection = psycopg.connect(
                self.address.url,
                autocommit=True,
                connect_timeout=math.ceil(left),
                client_encoding="UTF8",
                fallback_application_name="gateseal",
            )
            self.query(_SETTINGS)
            if self._opened:
                self._opened(self)
        return self._connection.pgconn

    def _failure(self, result: "pq.abc.PGresult") -> Exception:
        state = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"08").decode()
        told = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        cause = told.decode(errors="replace")
        if state.startswith(("08", "57P")):  # a lost connection, or a server that is stopping
            return psycopg.OperationalError(cause)
        advice = _ADVICE.get(state, "Show this to its administrator.")
        return HomeError(f"The database {self.address.name} refused: {self._tidy(cause)}. {advice}")

    def _unreachable(self, cause: str) -> Unreachable:
        return Unreachable(
            f"Cannot reach the database {self.address.name}: {self._tidy(cause)}. Check the "
            "server, the network and the login. Gateseal carries on by itself once it answers."
        )

    def _tidy(self, cause: str) -> str:
        line = self.address.without_secrets(cause).strip().partition("\n")[0]
        _, failed, last = line.rpartition("failed: ")
        return shorten(
            ("connecting failed: " if failed else "") + " ".join(last.split()), 300
        ).rstrip(".")

    def _disown(self) -> None:
        """In a forked child. Closing would say goodbye on the parent's behalf."""
        self._mutex, self._deadline = threading.RLock(), None
        if self._connection is not None and not self._connection.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._connection.pgconn.socket, inheritable=False)
        self.close()


def _ready(wire: "pq.abc.PGconn", events: int, seconds: float) -> bool:
    poller = select.poll()
    poller.register(wire.socket, events)
    return bool(poller.poll(max(seconds, 0) * 1000))


def _await(wire: "pq.abc.PGconn", events: int, deadline: float) -> None:
    left = deadline - time.monotonic()
    if left <= 0 or not _ready(wire, events, left):
        raise TimeoutError
    wire.consume_input()


def _encoded(values: tuple[object, ...]) -> list[bytes | None]:
    return [
        each if each is None or isinstance(each, bytes) else str(each).encode() for each in values
    ]


def _text(value: bytes) -> str:
    return value.decode(errors="replace")


def _rows(result: "pq.abc.PGresult") -> list[Any]:
    readers = [_READERS.get(result.ftype(column), _text) for column in range(result.nfields)]
    return [
        [
            None if (value := result.get_value(row, column)) is None else read(value)
            for column, read in enumerate(readers)
        ]
        for row in range(result.ntuples)
    ]


_links: weakref.WeakSet[Link] = weakref.WeakSet()


def _disown_all() -> None:
    for link in list(_links):
        link._disown()


os.register_at_fork(after_in_child=_disown_all)
