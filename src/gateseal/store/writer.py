"""The one writer of records.

It takes only typed data, and refuses an outcome or an erasure that does not fit the ledger. So no
caller's mistake can add a record after which the ledger would never verify again.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec import Struct

from gateseal import clock
from gateseal.approval.roster import Roster, RosterChange
from gateseal.errors import HomeError, InputError, VerificationError
from gateseal.keys import PublicKey, SigningKey
from gateseal.ledger.erasure import require_earlier_spans
from gateseal.ledger.gaps import ESSENTIAL_KINDS, Gap
from gateseal.ledger.kinds import Allowed, Data, Erased, Finished, Opened, Rotated
from gateseal.ledger.lineage import Lineage
from gateseal.ledger.records import Body, Labels, Record, seal
from gateseal.store.base import Ledger, SharedStore, Store
from gateseal.store.connection import RECOVER
from gateseal.store.rows import BLOCK, Selection
from gateseal.store.tickets import SignedTicket, Ticket
from gateseal.store.tree import Tree
from gateseal.strictjson import MAX_SAFE_INTEGER
from gateseal.text import sha256

_SWEEP_EVERY = 1000
_RELEASES_KEPT = 1000
_NO_LABELS = Labels()


class _Head(Struct, frozen=True):
    size: int
    record: Record | None

    @property
    def hash(self) -> str | None:
        return self.record.hash if self.record else None


_NO_HEAD = _Head(0, None)


class Release(Struct, frozen=True):
    """A record that let an action through."""

    seq: int
    rules: list[str]
    cycle: int | None
    signed_for: bool
    """Whether a person's approval released it, and not the policy alone."""

    @classmethod
    def of(cls, seq: int, data: dict[str, Any]) -> "Release":
        signed_for = "approved" in data or "pass" in data
        return cls(seq, data.get("rules", []), data.get("cycle"), signed_for)


class Entry:
    """One transaction: what it seals and what it changes in the store become durable together."""

    def __init__(self, writer: "Writer", key: SigningKey, head: _Head) -> None:
        self.store = writer.store
        self.ledger = writer.ledger
        self.now = clock.now()
        self.head = head
        self.key = key
        self.releases: dict[int, Release] = {}
        self.has_essentials = False
        self._writer = writer

    def seal(
        self, data: Data, detail: Mapping[str, Any] | None = None, labels: Labels = _NO_LABELS
    ) -> int:
        """Append a record and return its `seq`. User text belongs in `detail`, masked."""
        members, seq = data.members(), self.head.size
        match data:
            case Allowed():
                self.releases[seq] = Release.of(seq, members)
            case Finished(decided=decided) if not self.release_at(decided):
                if not self._writer.is_in_a_gap(decided):
                    raise InputError(f"Record {decided} released nothing, so it has no outcome.")
            case Erased(records=spans):
                require_earlier_spans(spans, seq)
            case Opened() | Rotated():
                raise TypeError("only the writer itself seals a change of keys")
        return self._append(data.kind, members, detail, labels)

    def release_at(self, seq: int) -> Release | None:
        return self.releases.get(seq) or self._writer.release_at(seq)

    def roster(self) -> Roster:
        return self._writer.roster()

    def _append(
        self,
        kind: str,
        data: dict[str, Any],
        detail: Mapping[str, Any] | None = None,
        labels: Labels = _NO_LABELS,
    ) -> int:
        seq = self.head.size
        record = seal(
            self.key,
            ledger=self.ledger,
            seq=seq,
            previous=self.head.hash,
            moment=self.now,
            kind=kind,
            data=data,
            detail=detail,
        )
        self.store.append(seq, self.now, kind, data.get("decision"), record, labels)
        self.head = _Head(seq + 1, record.without_detail())
        if kind in ESSENTIAL_KINDS:
            self.has_essentials = True
        if self.head.size % BLOCK == 0:
            self._grow_tree(self.key)
        if seq % _SWEEP_EVERY == 0:
            self.store.sweep(self.now)
        return seq

    def hand_over(self, successor: SigningKey) -> None:
        """Seal the last record of this key, which names the next."""
        self._append(Rotated.kind, Rotated(key=successor.public.did).members())
        self._grow_tree(successor)
        self.key = successor
        for ticket in self.store.tickets(self.now):
            self.put_ticket(ticket)

    def put_ticket(self, ticket: Ticket, proposal: str | None = None) -> None:
        """Keep a ticket. In a team, sign it for approvers on other machines."""
        self.store.put_ticket(ticket, proposal)
        if isinstance(self.store, SharedStore):
            self.store.publish(SignedTicket.of(ticket, self.key), proposal)

    def root(self) -> bytes:
        """The Merkle root of the records up to the head, every one of them vouched for."""
        return self._grow_tree(self.key)

    def since(self, seq: int) -> Iterator[Body]:
        """The records from the head back to `seq`, each vouched for by the link after it."""
        expected = self.head.hash
        for record in self.store.records(Selection(start=seq, details=False), newest_first=True):
            if sha256(record.canonical) != expected:
                raise tampered(self.store, "a record does not match the link to it")
            body = record.read_body()
            expected = body.previous
            yield body

    def _grow_tree(self, successor: SigningKey) -> bytes:
        tree = Tree(self.store, self.ledger)
        try:
            return tree.grow(self.key, self.head.size, self.head.hash, successor, self._writer.open)
        except VerificationError as error:
            raise tampered(self.store, str(error)) from None


class Writer:
    def __init__(
        self,
        store: Store,
        ledger: str,
        first_key: PublicKey,
        load_key: Callable[[PublicKey], SigningKey],
        provide: Callable[[Store], None] = lambda _: None,
    ) -> None:
        """`provide` is called after the first entry, and after each with an essential record."""
        self.store = store
        self.ledger = ledger
        self._first_key = first_key
        self._load_key = load_key
        self._provide = provide
        self._lineage: Lineage | None = None
        self._key: SigningKey | None = None
        self._known = _NO_HEAD
        self._releases: dict[int, Release] = {}

    @contextmanager
    def entry(self) -> Iterator[Entry]:
        with self.store.transaction():
            # Read once: the thread before may still be about to note its own head.
            head, key = self._known, self._key
            is_first = key is None
            if key is None or self.store.head() != head.record:
                head, key = self._catch_up(head)
            entry = Entry(self, key, head)
            yield entry
        self._note(entry.releases)
        if is_first or entry.has_essentials:
            self._provide(self.store)
        # After a rotation the next entry starts afresh, as every other writer's does.
        if entry.key is key:
            self._known = entry.head

    def lineage(self) -> Lineage:
        """The ledger's keys as they stand now, each signed for by the one before."""
        try:
            lineage = read_lineage(self.store, self._first_key, self._lineage)
            if lineage.ledger != self.ledger:
                raise VerificationError("it is another home's")
        except VerificationError as error:
            raise tampered(self.store, str(error)) from None
        self._lineage = lineage
        return lineage

    def open(self, record: Record) -> Body:
        """The body of a stored record that the gate is about to rely on."""
        try:
            return self.lineage().open(record)
        except VerificationError as error:
            raise tampered(self.store, str(error)) from None

    def release_at(self, seq: int) -> Release | None:
        """Record `seq`, if that let an action through. The number may come from anywhere."""
        if release := self._releases.get(seq):
            return release
        record = self.store.record(seq) if 0 <= seq <= MAX_SAFE_INTEGER else None
        if record is None:
            return None
        body = self.open(record)
        if body.seq != seq:
            raise tampered(self.store, f"record {body.seq} is in the place of record {seq}")
        if body.data.get("decision") != "allow":
            return None
        release = Release.of(seq, body.data)
        self._note({seq: release})
        return release

    def is_in_a_gap(self, seq: int) -> bool:
        listed = self.store.records(Selection(kind="gap", details=False))
        spans = (span for record in listed for span in Gap.read(self.open(record)).records)
        return any(first <= seq <= last for first, last in spans) and not self.store.record(seq)

    def roster(self) -> Roster:
        """Who may approve now. The ledger is the only list of them."""
        return read_roster(self.store, self.ledger, self.open)

    def _note(self, releases: dict[int, Release]) -> None:
        """An outcome soon follows its release, and need not read that record back."""
        if len(self._releases) >= _RELEASES_KEPT:
            self._releases = {}
        self._releases.update(releases)

    def _catch_up(self, known: _Head) -> tuple[_Head, SigningKey]:
        """Never extend a forged head: check any that this writer did not just write."""
        record = self.store.head()
        if record is None:
            raise tampered(self.store, "it has no records")
        head = _Head(self.open(record).seq + 1, record)
        if head.size <= known.size:
            raise tampered(self.store, f"it has gone back to record {head.size - 1}")
        # Others may have gone back, and then written past the place where this writer stopped.
        last = known.size - 1
        if _Head(known.size, self.store.record(last)).hash != known.hash and (
            not self.is_in_a_gap(last)
        ):
            raise tampered(self.store, f"it no longer holds record {last} as it was sealed")
        current = self.lineage().current
        if self._key is None or self._key.public != current:
            self._key = self._load_key(current)
        return head, self._key


def read_lineage(ledger: Ledger, first_key: PublicKey, known: Lineage | None = None) -> Lineage:
    """Follow a ledger's changes of key, from its start or from those that are `known`."""
    if known is None:
        if (opened := ledger.record(0)) is None:
            raise VerificationError("it has no first record")
        known = Lineage.opened_by(opened, first_key)
    for record in ledger.records(Selection(start=known.last_change + 1, kind="rotated")):
        known = known.rotated_by(record)
    return known


def read_roster(ledger: Ledger, id: str, open: Callable[[Record], Body]) -> Roster:
    """`open` checks a record's signature."""
    roster = Roster(id)
    for record in ledger.records(Selection(kind="approver", details=False)):
        roster.apply(RosterChange.from_data(open(record).data), record.hash)
    return roster


def open_ledger(store: Store, key: SigningKey, checkpoint_key: PublicKey) -> None:
    """Seal the first record of an empty store."""
    writer = Writer(store, os.urandom(16).hex(), key.public, lambda _: key)
    opened = Opened(key=key.public.did, checkpoint_key=checkpoint_key.did)
    with store.transaction():
        Entry(writer, key, _NO_HEAD)._append(opened.kind, opened.members())


def entry_after(writer: Writer, key: SigningKey, size: int, head: Record | None) -> Entry:
    """For a store that is being rebuilt. `head` is None if its last record is lost."""
    return Entry(writer, key, _Head(size, head))


def tampered(store: Ledger, reason: str) -> HomeError:
    return HomeError(
        f"The ledger {store.name} has been tampered with or damaged: {reason}. "
        f"Nothing more will be added to it. `gateseal verify` says more. {RECOVER}"
    )
