"""Checks that a ledger's records make sense together.

A valid chain shows only that the gate wrote it. The story shows more: whatever a grant released
was held first, signed for by an approver enrolled at that time, and released once, in time.
Whatever a waiver let through was within its terms, while it was in force.

What rests on a record in a gap cannot be checked. It is counted apart, and never as signed for.
"""

import heapq
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gateseal.approval import reach
from gateseal.approval.grant import Grant, SignedGrant
from gateseal.approval.roster import Roster, RosterChange
from gateseal.approval.waiver import SignedWaiver, Terms, Waiver, is_within_terms
from gateseal.clock import DAY, parse_time
from gateseal.errors import InputError, VerificationError
from gateseal.ledger.records import Body, Record
from gateseal.ledger.shown import Shown
from gateseal.ledger.spans import Marks, Span, holds
from gateseal.text import sha256

_FEW_HOLDS = 1000


class OnTrust(Struct, frozen=True):
    """An approver whom no other approver signed for."""

    seq: int
    change: Literal["first enrolment", "reset"]
    key: str


class _Hold(Struct, frozen=True):
    masked: str
    expires: int
    shown: Shown | None
    """None if its detail is not there to see."""


class _Approval(Struct):
    seq: int
    grant: Grant
    shown: Shown | None
    lapsed: bool = False


class _Pass(Struct, frozen=True):
    expires: int
    shown: Shown | None


class _Reaching(Struct, frozen=True):
    """A release whose own connections may follow."""

    cycle: int
    detail: dict[str, Any] | None
    used: set[str]


class _Waiver(Struct, frozen=True):
    waiver: Waiver
    terms: Terms | None
    shown: Shown | None
    """The call that it was signed with."""


class Story:
    def __init__(self, ledger: str, trusted_approvers: frozenset[str] | None = None) -> None:
        self._roster = Roster(ledger)
        self.on_trust: list[OnTrust] = []
        self.released_by_grant = 0
        self.released_under_waiver = 0
        self._waivers: dict[str, _Waiver] = {}
        self._trusted_approvers = trusted_approvers
        self._holds: dict[str, _Hold] = {}
        self._tidy_at = _FEW_HOLDS
        self._approvals: dict[str, _Approval] = {}
        self._expiries: list[tuple[int, str]] = []
        self._ever_approved: set[int] = set()
        self._passes: dict[int, _Pass] = {}
        self._reaching: dict[str, _Reaching] = {}
        self._released = Marks()
        self.holes: list[Span] = []
        """The runs of records that the reader has found absent so far."""
        self.unchecked = 0
        self._unproved = Marks()
        """Records that are here, and that rest on one that is not."""
        self._ever_waived: set[str] = set()

    def follow(self, record: Record, body: Body) -> None:
        """Take the next record. A kind that is not known here tells no story, and passes."""
        try:
            moment = parse_time(body.time)
            # Once any record is dated past the end of something, no earlier date brings that back.
            while self._expiries and self._expiries[0][0] <= moment:
                _, name = heapq.heappop(self._expiries)
                self._waivers.pop(name, None)
                self._reaching.pop(name, None)
                if approval := self._approvals.get(name):
                    approval.lapsed, approval.shown = True, None
            match body.kind:
                case "decided":
                    self._decided(record, body, moment)
                case "finished":
                    self._finished(_member(body, "decided", int))
                case "approved":
                    self._approved(body, moment)
                case "waiver":
                    self._waived(record, body, moment)
                case "revoked":
                    self._waivers.pop(id := _member(body, "waiver", str), None)
                    self._ever_waived.add(id)
                case "rejected" | "withdrawn":
                    self._rejected(_member(body, "proposal", str))
                case "approver":
                    self._approver(record, body)
        except (KeyError, TypeError, ValueError, InputError, msgspec.ValidationError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise VerificationError(f"it is not a valid {body.kind} record: {cause}") from None

    def _decided(self, record: Record, body: Body, moment: int) -> None:
        data = body.data
        if data["decision"] == "allow":
            if self.holes and self._rests_on_a_gap(data):
                self._leave_unchecked(body)
            elif "approved" in data or "proposal" in data:
                self._spent(record, body, moment)
            elif "pass" in data:
                self._passed(record, body, moment)
            elif "part_of" in data:
                self._as_part(record, body)
            if "waivers" in data and body.seq not in self._unproved:
                self._under_waivers(record, body, moment)
            if "reach_expires" in data:
                self._may_reach(record, body)
            self._released.add(body.seq)
        elif data["decision"] == "ask":
            if "joins" not in data:
                self._held(record, body, moment)
        elif data["decision"] != "deny":
            raise VerificationError("its decision is none of allow, ask and deny")

    def _is_absent(self, seq: object) -> bool:
        return type(seq) is int and (holds(self.holes, seq) or seq in self._unproved)

    def _rests_on_a_gap(self, data: dict[str, Any]) -> bool:
        waivers = msgspec.convert(data.get("waivers", []), list[str])
        is_absent = any(self._is_absent(data.get(name)) for name in ("approved", "pass", "part_of"))
        return is_absent or not self._ever_waived.issuperset(waivers)

    def _leave_unchecked(self, body: Body) -> None:
        if self._trusted_approvers is not None:
            raise VerificationError("what released it is in a gap, so its approver is unknown")
        self._unproved.add(body.seq)
        self.unchecked += 1

    def _held(self, record: Record, body: Body, moment: int) -> None:
        masked, shown = _member(body, "masked", str), None
        if record.detail is not None:
            text = msgspec.convert(record.read_detail()["proposal"], str)
            if sha256(text) != masked:
                raise VerificationError("the proposal in its detail is not the one that it names")
            shown = Shown.in_proposal(text)
        expires = parse_time(_member(body, "expires", str))
        self._holds[_member(body, "proposal", str)] = _Hold(masked, expires, shown)
        if len(self._holds) >= self._tidy_at:
            self._forget_before(moment - DAY)

    def _approved(self, body: Body, moment: int) -> None:
        signed = msgspec.convert(body.data, SignedGrant)
        proposal = signed.grant.proposal
        # A proposal has a nonce, so one that is held a second time is there to replay its grant.
        # These are kept to the end, and a number takes a third of the memory that its hex does.
        token = int(sha256(proposal)[:30], 16)
        if token in self._ever_approved:
            raise VerificationError("it approves a proposal that has been approved before")
        hold = self._holds.pop(proposal, None)
        if hold is None and self._is_absent(body.data.get("held")):
            hold = _Hold(signed.grant.masked, moment + 1, None)
        if hold is None or moment >= hold.expires:
            raise VerificationError("it approves a proposal that was not waiting for an answer")
        grant = signed.open(self._roster, proposal=proposal, masked=hold.masked, moment=moment)
        if self._trusted_approvers is not None and grant.approver not in self._trusted_approvers:
            raise VerificationError(f"its approver, {grant.approver}, is not one that you trust")
        self._ever_approved.add(token)
        self._approvals[proposal] = _Approval(body.seq, grant, hold.shown)
        heapq.heappush(self._expiries, (parse_time(grant.expires), proposal))

    def _rejected(self, proposal: str) -> None:
        """It ends a hold, or withdraws an approval that has not been spent."""
        self._holds.pop(proposal, None)
        self._approvals.pop(proposal, None)

    def _spent(self, record: Record, body: Body, moment: int) -> None:
        approval = self._approvals.pop(_member(body, "proposal", str), None)
        if approval is None or approval.seq != _member(body, "approved", int):
            raise VerificationError("it was released by a grant that was spent, or never given")
        if approval.lapsed or not approval.grant.is_live(moment):
            raise VerificationError("it was released by a grant that had expired")
        self._roster.require(approval.grant.approver)
        _check_action(record, approval.shown, anywhere=False)
        self.released_by_grant += 1
        if "pass_expires" in body.data:
            expires = parse_time(_member(body, "pass_expires", str))
            self._passes[body.seq] = _Pass(expires, approval.shown)

    def _passed(self, record: Record, body: Body, moment: int) -> None:
        """One call can meet two gates, a hook and then the MCP proxy, and needs one approval."""
        left = self._passes.pop(_member(body, "pass", int), None)
        if left is None or moment >= left.expires:
            raise VerificationError("it was released by a pass that was used up, or never left")
        _check_action(record, left.shown, anywhere=True)

    def _may_reach(self, record: Record, body: Body) -> None:
        if not body.data.keys() & {"approved", "waivers"}:
            raise VerificationError("it lets connections follow, but nobody has signed for it")
        name, expires = f"record {body.seq}", parse_time(_member(body, "reach_expires", str))
        detail = None if record.detail is None else record.read_detail()
        self._reaching[name] = _Reaching(_member(body, "cycle", int), detail, set())
        heapq.heappush(self._expiries, (expires, name))

    def _as_part(self, record: Record, body: Body) -> None:
        call = self._reaching.get(f"record {_member(body, 'part_of', int)}")
        if call is None or _member(body, "cycle", int) != call.cycle:
            raise VerificationError("it is part of a call that had ended, or was never signed for")
        if call.detail is None or record.detail is None:
            return
        once = reach.single_use(detail := record.read_detail())
        if once in call.used or not reach.is_part_of(detail, call.detail):
            raise VerificationError("it is no part of the call that was signed for")
        call.used.update(filter(None, [once]))

    def _waived(self, record: Record, body: Body, moment: int) -> None:
        signed = msgspec.convert(body.data, SignedWaiver)
        if self._is_absent(body.seq - 1):
            return  # So whatever rests on this waiver is left unchecked.
        approval = self._approvals.get(signed.waiver.proposal)
        # A proposal is approved only once, so this also keeps a revoked waiver from coming back.
        if approval is None or approval.seq != body.seq - 1:
            raise VerificationError("its waiver does not come with the approval just before it")
        waiver = signed.open(self._roster, approval.grant, moment)
        terms = None if record.detail is None else waiver.read_terms(record.read_detail()["terms"])
        self._waivers[waiver.id] = _Waiver(waiver, terms, approval.shown)
        self._ever_waived.add(waiver.id)
        heapq.heappush(self._expiries, (parse_time(waiver.expires), waiver.id))

    def _under_waivers(self, record: Record, body: Body, moment: int) -> None:
        used = {
            id: self._waivers.get(id) for id in msgspec.convert(body.data["waivers"], list[str])
        }
        live = {id: each for id, each in used.items() if each and each.waiver.is_live(moment)}
        if not used or len(live) < len(used):
            raise VerificationError("it rests on a waiver that had ended, or was never signed")
        waived = {rule for each in live.values() for rule in each.waiver.rules}
        if not waived.issuperset(msgspec.convert(body.data["rules"], list[str])):
            raise VerificationError("it rests on a waiver of other rules")
        if record.detail is not None:
            terms = {id: each.terms for id, each in live.items()}
            if not is_within_terms(record.read_detail(), terms):
                raise VerificationError("it is outside the terms of the waiver that it rests on")
            for each in live.values():
                if each.terms and each.terms.offer.call:
                    _check_action(record, each.shown, anywhere=False)
        self.released_under_waiver += 1

    def _finished(self, decided: int) -> None:
        if decided not in self._released and not self._is_absent(decided):
            raise VerificationError("it is the outcome of an action that was never released")

    def _approver(self, record: Record, body: Body) -> None:
        change = RosterChange.from_data(body.data)
        self._roster.apply(change, record.hash)
        self._waivers = {
            id: each for id, each in self._waivers.items() if not change.ends(each.waiver.approver)
        }
        if change.change == "reset":
            self.on_trust.append(OnTrust(body.seq, "reset", change.approver.key))
        elif change.proof is None:
            self.on_trust.append(OnTrust(body.seq, "first enrolment", change.approver.key))

    def _forget_before(self, moment: int) -> None:
        """Most holds are never answered. Dropping the dead ones keeps memory flat."""
        self._holds = {name: hold for name, hold in self._holds.items() if hold.expires > moment}
        self._tidy_at = max(_FEW_HOLDS, 2 * len(self._holds))


def _member(body: Body, name: str, expected: type) -> Any:
    # The exact type, since Python takes true for the number 1.
    if type(value := body.data[name]) is not expected:
        raise TypeError(f"'{name}' has the wrong type")
    return value


def _check_action(record: Record, shown: Shown | None, *, anywhere: bool) -> None:
    if shown is None or record.detail is None:
        return
    if not shown.covers(record.read_detail()["action"], anywhere=anywhere):
        raise VerificationError("it released another action than the one that was approved")
