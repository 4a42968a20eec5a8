"""What one transaction sends to the database, in one statement."""

from typing import Literal, Self

from msgspec import Struct

from gateseal.clock import parse_time
from gateseal.files import MB
from gateseal.ledger.records import Labels, Record
from gateseal.store.tickets import SignedTicket

BATCH_BYTES = 4 * MB
"""A whole ledger is sent in statements of about this size."""


class Row(Struct, frozen=True, omit_defaults=True, gc=False):
    seq: int
    time: int
    kind: str
    canonical: str
    hash: str
    signature: str
    decision: str | None = None
    detail: str | None = None
    session: str | None = None
    tool: str | None = None

    @classmethod
    def of(
        cls, seq: int, time: int, kind: str, decision: str | None, record: Record, labels: Labels
    ) -> Self:
        session, tool = storable(labels.session), storable(labels.tool)
        canonical, hash, signature = record.canonical, record.hash, record.signature
        return cls(
            seq, time, kind, canonical, hash, signature, decision, record.detail, session, tool
        )

    @classmethod
    def read(cls, record: Record, labels: Labels) -> Self:
        body = record.read_body()
        time, decision = parse_time(body.time), body.data.get("decision")
        return cls.of(body.seq, time, body.kind, decision, record, labels)

    def record(self, details: bool) -> Record:
        return Record(self.canonical, self.hash, self.signature, self.detail if details else None)


class QueueChange(Struct, frozen=True, omit_defaults=True):
    change: Literal["put", "drop proposal", "drop"]
    id: str
    ticket: SignedTicket | None = None
    proposal: str | None = None


class Batch(Struct, omit_defaults=True):
    after: str | None
    """The hash of the head that it follows."""
    rows: list[Row] = []
    erased: list[tuple[int, int]] = []
    swept: int | None = None
    dismissed: list[int] = []
    queue: list[QueueChange] = []

    @property
    def head(self) -> str | None:
        """The hash of the head once it has arrived."""
        return self.rows[-1].hash if self.rows else self.after

    @property
    def is_empty(self) -> bool:
        return not (self.rows or self.erased or self.swept or self.dismissed or self.queue)


def storable(label: str | None) -> str | None:
    """PostgreSQL's text cannot hold a NUL. Records and proposals have theirs escaped."""
    return label and label.replace("\0", "\N{SYMBOL FOR NULL}")
