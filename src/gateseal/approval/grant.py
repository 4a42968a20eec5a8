"""A grant: an approver's signature over one proposal, good once, briefly, on one ledger."""

import msgspec
from msgspec import Struct

from gateseal import strictjson
from gateseal.approval.attention import Attention
from gateseal.approval.proof import Proof, check_proof
from gateseal.approval.roster import Roster
from gateseal.clock import SECOND, parse_time
from gateseal.errors import VerificationError

_PREFIX = b"gateseal.grant/1 "
CLOCK_SKEW = 30 * SECOND
"""How far an approver's clock may be ahead of the gate's."""


class Grant(Struct, frozen=True, forbid_unknown_fields=True):
    ledger: str
    proposal: str
    masked: str
    approver: str
    issued: str
    expires: str
    attention: Attention

    def __post_init__(self) -> None:
        if parse_time(self.expires) <= parse_time(self.issued):
            raise ValueError("a grant expires before it is issued")

    @property
    def message(self) -> bytes:
        """The bytes that the approver signs."""
        return _PREFIX + strictjson.canonical(msgspec.to_builtins(self))

    @property
    def lifetime(self) -> int:
        return parse_time(self.expires) - parse_time(self.issued)

    def is_live(self, moment: int) -> bool:
        return parse_time(self.issued) - CLOCK_SKEW <= moment < parse_time(self.expires)


class SignedGrant(Struct, frozen=True):
    grant: Grant
    proof: Proof

    def open(self, roster: Roster, *, proposal: str, masked: str, moment: int) -> Grant:
        """The one check of a grant, shared by the gate and the verifier."""
        grant = self.grant
        if grant.ledger != roster.ledger:
            raise VerificationError("the grant is for another ledger")
        if (grant.proposal, grant.masked) != (proposal, masked):
            raise VerificationError("the grant is for another proposal")
        check_proof(roster.require(grant.approver), grant.message, self.proof)
        if not grant.is_live(moment):
            raise VerificationError("the grant has expired, or is dated in the future")
        if grant.attention.elapsed_ms < grant.attention.floor_ms:
            raise VerificationError("the grant was given faster than the proposal can be read")
        return grant
