"""A write to the outside world that must happen at most once.

    the gate releases it -> seal `intended` -> send -> seal `finished`

An intent is unsettled from the commit that seals it until the commit that seals a known outcome.
So a crash at any point leaves either nothing sent, or an intent that says what to look for.
Only looking settles it, and nothing here sends again by itself.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from gateseal import clock, locks
from gateseal.action import Action
from gateseal.errors import GatesealError, HomeError
from gateseal.gate import Answer, Gatekeeper, Journal
from gateseal.home import Home
from gateseal.ledger.details import excerpt, labels_of
from gateseal.ledger.kinds import Finished, Intended
from gateseal.ledger.records import Labels, Outcome
from gateseal.store.rows import Selection
from gateseal.store.working import Topic
from gateseal.text import sha256

T = TypeVar("T")


class OutboxError(GatesealError):
    """A write that could be a second one, and so was not made."""

    exit_code = 3


class Intent(Struct, frozen=True, kw_only=True):
    channel: str
    key: str
    """Names the write within its channel."""
    payload: dict[str, Any]
    """What it takes to look for the write. It is kept outside the ledger until that is settled."""
    decided: int
    intended: int
    """The `seq` of its latest `intended` record."""
    time: int
    labels: Labels

    def read_payload(self, shape: type[T]) -> T:
        try:
            return msgspec.convert(self.payload, shape)
        except msgspec.ValidationError:
            raise HomeError(
                f"The write of record {self.intended} is damaged, or from a newer Gateseal. "
                "Restore the home from a backup, or upgrade."
            ) from None


class Landed(Struct, frozen=True):
    reference: str
    """What the receiver calls it, such as a comment's id."""


class Absent(Struct, frozen=True):
    """Known not to be there: the receiver refused it, or a complete look did not find it."""

    reason: str


class Unknown(Struct, frozen=True):
    """A timeout, a 5xx, a reply that cannot be read, or a look that did not see everything."""

    reason: str


Finding = Landed | Absent | Unknown
"""Its text enters the ledger, masked."""

_UNSETTLED = Topic("outbox", list[Intent])
_LANDED = Topic("landed", str)

Write = Callable[[], Finding]
Alongside = Callable[[Landed | Absent], None]
"""Changes the caller's own state in the transaction that settles an intent."""


def unsettled(home: Home) -> list[Intent]:
    """Of every channel, oldest first. This needs no private key."""
    return home.store.recall(_UNSETTLED, "", clock.now()) or []


def is_busy(home: Home, channel: str) -> bool:
    """Whether a process has the channel open, so that its intents may just be in flight."""
    return locks.is_locked(_lock_file(home, channel))


@contextmanager
def open_outbox(keeper: Gatekeeper, channel: str, *, remembers: bool = True) -> Iterator["Outbox"]:
    """One process at a time, or a look could call absent a write that another has in flight.

    A caller whose own state rules out a repeat, as a cursor does, need not have keys remembered.
    """
    path = _lock_file(keeper.home, channel)
    _ = keeper.home.store  # so that a missing home is reported as that
    path.parent.mkdir(mode=0o700, exist_ok=True)
    lock = locks.claim(path)
    if lock is None:
        raise HomeError(
            f"Another process is already sending for {channel}. Stop it, or wait for it to end."
        )
    with lock:
        yield Outbox(keeper, channel, remembers)


class Outbox:
    """Get one from `open_outbox`."""

    def __init__(self, keeper: Gatekeeper, channel: str, remembers: bool) -> None:
        self._keeper = keeper
        self._home = keeper.home
        self._channel = channel
        self._remembers = remembers

    def unsettled(self) -> list[Intent]:
        return [intent for intent in unsettled(self._home) if intent.channel == self._channel]

    def earlier(self, key: str) -> Intent | Landed | None:
        """What stands in the way of this write. Ask before a person is asked to approve it."""
        for intent in self.unsettled():
            if intent.key == key:
                return intent
        reference = self._home.store.recall(_LANDED, self._landed_key(key), clock.now())
        return None if reference is None else Landed(reference)

    def send(
        self,
        release: Answer,
        action: Action,
        key: str,
        payload: object,
        write: Write,
        alongside: Alongside | None = None,
        *,
        digest: str | None = None,
    ) -> Finding:
        """Make the write that the gate has released. If `write` raises, the outcome is unknown.

        `digest` is the SHA-256 of a document that is sent, for the intent's detail.
        """
        with self._keeper.journal() as entry:
            intent = self.intend(entry, release, action, key, payload, digest)
        return self._attempt(intent, write, alongside)

    def intend(
        self,
        entry: Journal,
        release: Answer,
        action: Action,
        key: str,
        payload: object,
        digest: str | None = None,
    ) -> Intent:
        """Seal an intent and send nothing: for a write that another program may have made."""
        self._keeper.require_released(release.seq)
        later = self._home.store.records(
            Selection(start=release.seq, kind="intended", details=False)
        )
        if any(record.read_body().data["decided"] == release.seq for record in later):
            raise OutboxError(f"Record {release.seq} released one write, and that has been used.")
        if self.earlier(key) is not None:
            raise OutboxError("This write has been made before, or may have been. It is not sent.")
        labels = labels_of(action)
        detail = {"summary": f"about to send what {release.seq} released"}
        if digest:
            detail["sha256"] = digest
        intent = Intent(
            channel=self._channel,
            key=key,
            payload=msgspec.to_builtins(payload),
            decided=release.seq,
            intended=entry.seal(Intended(decided=release.seq), detail, labels),
            time=entry.now,
            labels=labels,
        )
        _keep(entry, [*unsettled(self._home), intent])
        return intent

    def settle(self, intent: Intent, seen: Finding, alongside: Alongside | None = None) -> None:
        """Seal what a look found. After `Absent`, the key is free for a newly released write."""
        self._seal(intent, seen, alongside, looked=True)

    def give_up(
        self, intent: Intent, seen: Unknown, alongside: Callable[[], None] | None = None
    ) -> None:
        """For when no look can tell. The outcome stays unknown, and the write is never repeated."""
        with self._keeper.journal() as entry:
            others = self._others(intent)
            _seal_finding(entry, intent, seen, looked=True, given_up=True)
            _keep(entry, others)
            if self._remembers:
                entry.store.remember(_LANDED, self._landed_key(intent.key), "unknown")
            if alongside:
                alongside()

    def send_again(
        self, intent: Intent, seen: Absent, write: Write, alongside: Alongside | None = None
    ) -> Finding:
        """On a person's word, after a look, and to a receiver that refuses a duplicate."""
        with self._keeper.journal() as entry:
            others = self._others(intent)
            data = Intended(decided=intent.decided, again=intent.intended)
            summary = excerpt(f"about to send again what {intent.decided} released: {seen.reason}")
            seq = entry.seal(data, {"summary": summary}, intent.labels)
            intent = msgspec.structs.replace(intent, intended=seq, time=entry.now)
            _keep(entry, [*others, intent])
        return self._attempt(intent, write, alongside)

    def _attempt(self, intent: Intent, write: Write, alongside: Alongside | None) -> Finding:
        try:
            finding = write()
        except Exception as fault:
            # Only its type: the message could quote a credential, or an address that is a secret.
            finding = Unknown(f"sending failed with {type(fault).__name__}")
        self._seal(intent, finding, alongside, looked=False)
        return finding

    def _seal(
        self, intent: Intent, finding: Finding, alongside: Alongside | None, *, looked: bool
    ) -> None:
        with self._keeper.journal() as entry:
            others = self._others(intent)
            _seal_finding(entry, intent, finding, looked=looked)
            if isinstance(finding, Unknown):
                return
            _keep(entry, others)
            if isinstance(finding, Landed) and self._remembers:
                entry.store.remember(_LANDED, self._landed_key(intent.key), finding.reference)
            if alongside:
                alongside(finding)

    def _others(self, intent: Intent) -> list[Intent]:
        intents = unsettled(self._home)
        others = [other for other in intents if other.intended != intent.intended]
        if len(others) == len(intents):
            raise OutboxError(f"The write of record {intent.intended} has been settled already.")
        return others

    def _landed_key(self, key: str) -> str:
        return sha256(f"{self._channel}\n{key}")


def _seal_finding(
    entry: Journal, intent: Intent, finding: Finding, *, looked: bool, given_up: bool = False
) -> None:
    outcome, summary = _describe(finding)
    data = Finished(
        decided=intent.decided,
        intended=intent.intended,
        outcome=outcome,
        looked=looked,
        given_up=given_up,
    )
    entry.seal(data, {"summary": summary}, intent.labels)


def _keep(entry: Journal, intents: list[Intent]) -> None:
    entry.store.remember(_UNSETTLED, "", intents)


def _describe(finding: Finding) -> tuple[Outcome, str]:
    if isinstance(finding, Landed):
        return "succeeded", excerpt(f"landed as {finding.reference}")
    return ("failed" if isinstance(finding, Absent) else "unknown"), excerpt(finding.reason)


def _lock_file(home: Home, channel: str) -> Path:
    return home.path / "locks" / f"{sha256(channel)[:32]}.lock"
