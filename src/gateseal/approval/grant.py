"""A grant: an approver's signature over one proposal, good once, briefly, on one ledger."""

from msgspec import Struct

from gateseal.approval.attention import Attention
from gateseal.approval.proof import Proof, check_proof
from gateseal.approval.roster import Roster
from gateseal.approval.statement import Statement
from gateseal.errors import VerificationError


class Grant(Statement, frozen=True):
    prefix = b"gateseal.grant/1 "

    masked: str
    attention: Attention

    def __post_init__(self) -> None:
        if self.lifetime <= 0:
            raise ValueError("a grant expires before it is issued")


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
