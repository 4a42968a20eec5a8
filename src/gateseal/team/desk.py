"""A desk that also answers for the other gates whose keys this home has pinned.

An answer to another gate's ticket has no `seq` yet. It is left in the database, for that gate to
check and seal.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from gateseal import clock
from gateseal.approval.attention import Inattentive
from gateseal.approval.grant import SignedGrant
from gateseal.approval.roster import Roster
from gateseal.approval.waiver import LONGEST, Offered
from gateseal.errors import InputError
from gateseal.gate import answers, relayed
from gateseal.gate.desk import Desk, Listed, Waiting
from gateseal.gate.tickets import Event, ready_for
from gateseal.home import Home
from gateseal.ledger.details import excerpt
from gateseal.store.base import SharedStore
from gateseal.store.tickets import Ticket
from gateseal.store.working import Topic
from gateseal.team.fleet import Elsewhere, Fleet

# An approver cannot read other gates' ledgers, so their own home notes what they sign there.
_SIGNED = Topic("waivers elsewhere", list[Listed])


class TeamDesk(Desk):
    def __init__(self, home: Home, shared: SharedStore) -> None:
        super().__init__(home)
        self._shared = shared
        self._fleet = Fleet(home)

    def queue(self) -> list[tuple[Ticket, str | None]]:
        relayed.collect(self.home)
        others = [
            (each.ticket, each.member.pin.name)
            for each in self._fleet.tickets()
            if each.ticket.state == "open"
        ]
        return sorted([*super().queue(), *others], key=lambda each: each[0].created)

    @contextmanager
    def listening(self) -> Iterator[None]:
        with super().listening(), self._shared.attending(self._fleet.trusted_keys):
            yield

    def fetch(self, id: str) -> Waiting:
        other = self._elsewhere(id, "approve")
        return self._waiting(other) if other else super().fetch(id)

    def roster_for(self, id: str) -> Roster:
        other = self._elsewhere(id, "approve")
        return other.member.roster() if other else super().roster_for(id)

    def record_lapse(self, id: str, approver: str, lapse: Inattentive) -> None:
        if other := self._find(id):
            self._fleet.send(other.member, relayed.Lapsed(id, approver, lapse.lapse))
        else:
            super().record_lapse(id, approver, lapse)

    def reject(self, id: str, message: str = "") -> int | None:
        if other := self._elsewhere(id, "reject"):
            self._fleet.send(other.member, relayed.Rejection(id, excerpt(message)), answers=id)
            return None
        return super().reject(id, message)

    def waivers(self) -> list[Listed]:
        relayed.collect(self.home)
        return [*super().waivers(), *self._signed_elsewhere()]

    def revoke(self, id: str) -> int | None:
        signed = self._signed_elsewhere()
        if (listed := next((each for each in signed if each.waiver.id == id), None)) is None:
            relayed.collect(self.home)
            return super().revoke(id)
        self._shared.send(listed.waiver.ledger, relayed.encode(relayed.Revocation(id)), None)
        with self._store.transaction():
            self._keep([each for each in signed if each != listed])
        return None

    def _signed_elsewhere(self) -> list[Listed]:
        now = clock.now()
        return [
            each for each in self._store.recall(_SIGNED, "", now) or () if each.waiver.is_live(now)
        ]

    def _keep(self, signed: list[Listed]) -> None:
        self._store.remember(_SIGNED, "", signed, clock.now() + LONGEST)

    def _take_grant(self, id: str, signed: SignedGrant, waiver: Offered | None) -> int | None:
        if (other := self._elsewhere(id, "approve")) is None:
            return super()._take_grant(id, signed, waiver)
        # That gate will check all this itself, but could not tell the approver what was wrong.
        proposal, roster, now = self._waiting(other).proposal, other.member.roster(), clock.now()
        if signed.grant.approver not in roster.approvers:
            raise answers.NotEnrolled(
                f"Nothing was approved: {other.member.pin.name} has not enrolled you. "
                "One of its approvers can run `gateseal team enrol`."
            )
        grant = answers.check_grant(signed, other.ticket, proposal, roster, now)
        if waiver:
            answers.check_waiver(waiver, other.ticket, grant, roster, now)
        with self._store.transaction():
            answers.charge_budget(self._store, grant.approver, other.ticket.budget, now)
            if waiver:
                terms = waiver.signed.waiver.read_terms(waiver.terms)
                listed = Listed(waiver.signed.waiver, terms, other.member.pin.name)
                self._keep([*self._signed_elsewhere(), listed])
        self._fleet.send(other.member, relayed.Approval(signed, waiver), answers=id)
        return None

    def _waiting(self, other: Elsewhere) -> Waiting:
        text = self._shared.published_proposal(other.ticket.ledger, other.ticket.id)
        return Waiting(other.ticket, answers.proposal_of(other.ticket, text), other.member.pin.name)

    def _elsewhere(self, id: str, event: Event) -> Elsewhere | None:
        if other := self._find(id):
            ready_for(event, other.ticket, id)
        return other

    def _find(self, id: str) -> Elsewhere | None:
        """Another gate's ticket of this id, unless this home has one of its own."""
        relayed.collect(self.home)
        if self._store.ticket(id, clock.now()):
            return None
        found = [each for each in self._fleet.tickets() if each.ticket.id == id]
        if len(found) > 1:
            raise InputError(f"Several gates have a ticket {id}. Answer it at its own gate.")
        return found[0] if found else None
