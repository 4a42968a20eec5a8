"""Who may approve, as it follows from a ledger's `approver` records."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from gateseal import strictjson
from gateseal.approval.proof import Approver, Proof, check_proof
from gateseal.errors import VerificationError

_PREFIX = b"gateseal.approver/1 "

ChangeKind = Literal["added", "removed", "reset"]


class RosterChange(Struct, frozen=True, omit_defaults=True):
    """The data of an `approver` record. A reset drops every approver, and enrols this one."""

    change: ChangeKind
    approver: Approver
    signer: str | None = None
    proof: Proof | None = None

    def ends(self, key: str) -> bool:
        """Whether it takes this approver off the roster, if only to enrol them afresh."""
        return self.change == "reset" or (self.change == "removed" and self.approver.key == key)

    def as_data(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data.pop("approver") | data  # type: ignore[no-any-return]

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "RosterChange":
        approver = {name: data[name] for name in Approver.__struct_encode_fields__ if name in data}
        return msgspec.convert(data | {"approver": approver}, cls)


class Roster:
    def __init__(self, ledger: str) -> None:
        self.ledger = ledger
        self.approvers: dict[str, Approver] = {}
        self._last_change: str | None = None

    def require(self, key: str) -> Approver:
        if key not in self.approvers:
            raise VerificationError(f"{key} is not an enrolled approver")
        return self.approvers[key]

    def message_for(self, change: ChangeKind, approver: Approver) -> bytes:
        """What an existing approver signs. It names the last change, so it cannot be replayed."""
        statement = RosterChange(change, approver).as_data()
        return _PREFIX + strictjson.canonical(
            statement | {"ledger": self.ledger, "after": self._last_change}
        )

    def check(self, change: RosterChange) -> None:
        enrolled = change.approver.key in self.approvers
        if change.signer is not None and change.proof is not None:
            message = self.message_for(change.change, change.approver)
            check_proof(self.require(change.signer), message, change.proof)
        elif change.signer is not None or change.proof is not None:
            raise VerificationError("the change of approvers has only half of a signature")
        elif self.approvers and change.change != "reset":
            raise VerificationError("the change of approvers is not signed by an existing one")
        if change.change == "added" and enrolled:
            raise VerificationError("that approver is enrolled already")
        if change.change == "removed" and not enrolled:
            raise VerificationError("that approver is not enrolled")
        # With nobody left, the next enrolment would be on trust again.
        if change.change == "removed" and len(self.approvers) == 1:
            raise VerificationError("the last approver cannot be removed; add another first")

    def apply(self, change: RosterChange, record_hash: str) -> None:
        self.check(change)
        if change.change == "reset":
            self.approvers.clear()
        if change.change == "removed":
            del self.approvers[change.approver.key]
        else:
            self.approvers[change.approver.key] = change.approver
        self._last_change = record_hash
