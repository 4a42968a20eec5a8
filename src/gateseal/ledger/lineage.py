"""A ledger's keys, as they follow from its `opened` record and each `rotated` one."""

import bisect
from contextlib import suppress
from typing import Self

from msgspec import Struct

from gateseal.errors import InputError, VerificationError
from gateseal.keys import PublicKey
from gateseal.ledger.checkpoints import log_key
from gateseal.ledger.notes import NoteKey
from gateseal.ledger.records import Body, Record
from gateseal.patterns import lazy_pattern

_LEDGER_ID = lazy_pattern(r"[A-Za-z0-9_-]{1,128}")


class Lineage(Struct, frozen=True):
    ledger: str
    log: NoteKey
    """The checkpoint key, under the ledger's origin."""
    keys: tuple[PublicKey, ...]
    rotations: tuple[int, ...] = ()
    """The `seq` of each `rotated` record, which is the last that the key before it signed."""

    @classmethod
    def opened_by(cls, record: Record, trusted: PublicKey) -> Self:
        body = record.check_hashes()
        if (body.kind, body.seq, body.previous) != ("opened", 0, None):
            raise VerificationError(f"it is missing: record {body.seq} is in its place")
        if (named := _key_in(body, "key")) != trusted:
            raise VerificationError(
                f"the ledger was opened by {named.did}, and not by the trusted key. "
                "After a rotation, a ledger is still verified with its first key"
            )
        record.check_signature(trusted)
        if not _LEDGER_ID.fullmatch(body.ledger):
            raise VerificationError("the ledger's id is malformed")
        return cls(body.ledger, log_key(body.ledger, _key_in(body, "checkpoint_key")), (trusted,))

    @property
    def current(self) -> PublicKey:
        return self.keys[-1]

    @property
    def last_change(self) -> int:
        return self.rotations[-1] if self.rotations else 0

    def key_at(self, seq: int) -> PublicKey:
        return self.keys[bisect.bisect_left(self.rotations, seq)]

    def open(self, record: Record) -> Body:
        """Check a record of this ledger against the key that was current in its time."""
        body = record.check_hashes()
        record.check_signature(self.key_at(body.seq))
        self.require_own(body.ledger)
        return body

    def require_own(self, ledger: str) -> None:
        if ledger != self.ledger:
            raise VerificationError("it belongs to another ledger")

    def rotated_by(self, record: Record) -> "Lineage":
        body = self.open(record)
        if body.kind != "rotated" or body.seq <= self.last_change:
            raise VerificationError("it is not the next change of key")
        key = _key_in(body, "key")
        if key in self.keys:
            raise VerificationError("it brings back a key that has been used before")
        return Lineage(self.ledger, self.log, (*self.keys, key), (*self.rotations, body.seq))


def _key_in(body: Body, member: str) -> PublicKey:
    named = body.data.get(member)
    if isinstance(named, str) and named.startswith("did:key:"):
        with suppress(InputError):
            return PublicKey.parse(named)
    raise VerificationError(f"its `{member}` is not an Ed25519 did:key")
