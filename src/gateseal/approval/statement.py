"""What a grant and a waiver share: an approver signs it, for one proposal, for a time."""

from typing import ClassVar

import msgspec
from msgspec import Struct

from gateseal import strictjson
from gateseal.clock import SECOND, parse_time

CLOCK_SKEW = 30 * SECOND
"""How far an approver's clock may be ahead of the gate's."""


class Statement(Struct, frozen=True, forbid_unknown_fields=True):
    prefix: ClassVar[bytes]
    """Keeps a signature over one kind from passing for another."""

    ledger: str
    proposal: str
    approver: str
    issued: str
    expires: str

    @property
    def message(self) -> bytes:
        """The bytes that the approver signs."""
        return self.prefix + strictjson.canonical(msgspec.to_builtins(self))

    @property
    def lifetime(self) -> int:
        return parse_time(self.expires) - parse_time(self.issued)

    def is_live(self, moment: int) -> bool:
        return parse_time(self.issued) - CLOCK_SKEW <= moment < parse_time(self.expires)
