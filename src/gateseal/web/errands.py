"""What the console does only once an approver has signed for it: saving the policy, and undo.

The server keeps each errand until its ticket is answered. So it is carried out wherever the answer
is given, whether or not the page that asked for it is still open.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from gateseal import clock
from gateseal.action import Action
from gateseal.errors import ApprovalError, GatesealError, PolicyError
from gateseal.gate import Caller, Gatekeeper, Result
from gateseal.gate.desk import Desk
from gateseal.policy import PolicySource
from gateseal.policy.settings import ApprovalSettings

_POLL_SECONDS = 0.25
_MOST_KEPT = 100
_CALLER = Caller(patience=0, cycle=None)

Told = dict[str, Any]


class Named(Struct, forbid_unknown_fields=True):
    ticket: str


class Errand(Struct, frozen=True):
    action: Action
    rule: str
    reason: str
    work: Callable[[Gatekeeper], Told]
    """Called once the action is released. It has to check that nothing has changed meanwhile."""


class Errands:
    def __init__(self, desk: Desk, policy: PolicySource) -> None:
        self._desk, self._policy = desk, policy
        self._lock = threading.RLock()
        self._waiting: dict[str, tuple[Errand, Gatekeeper]] = {}
        self._ended: dict[str, Told] = {}

    def start(self, errand: Errand) -> Told:
        """Answers with a ticket, or with the outcome if there is no approver to ask."""
        keeper = self._gate_for(errand)
        with self._lock:
            told = self._attempt(errand, keeper)
            if (ticket := told.get("ticket")) and ticket not in self._waiting:
                self._waiting[ticket] = errand, keeper
                threading.Thread(target=self._follow, args=[ticket], daemon=True).start()
        return told

    def outcome(self, request: Named) -> Told:
        """What came of a ticket's errand: its `seq`, or an `error`, or still the `ticket`."""
        ticket = request.ticket
        with self._lock:
            if ticket in self._waiting and (told := self._settle(ticket)):
                del self._waiting[ticket]
                self._ended = dict([*self._ended.items(), (ticket, told)][-_MOST_KEPT:])
            if self.is_waiting(ticket):
                return {"ticket": ticket, "now": clock.now()}
            unknown = "This console did not ask for that, so it has done nothing. Ask again here."
            return self._ended.get(ticket, {"error": unknown})

    def is_waiting(self, ticket: str) -> bool:
        return ticket in self._waiting

    def close(self) -> None:
        """Nobody should be left to sign for what can no longer be done."""
        with self._lock:
            for ticket in list(self._waiting):
                with suppress(GatesealError):
                    if "ticket" in self.outcome(Named(ticket)):
                        self._desk.reject(ticket, "The console was stopped.")
                        self.outcome(Named(ticket))

    def _follow(self, ticket: str) -> None:
        while self.is_waiting(ticket):
            time.sleep(_POLL_SECONDS)
            with suppress(GatesealError):  # The store may be busy, or out of reach for now.
                self.outcome(Named(ticket))

    def _settle(self, ticket: str) -> Told | None:
        errand, keeper = self._waiting[ticket]
        state = keeper.ticket_state(ticket)
        if state == "open":
            return None
        expired = {"error": "Nothing was changed, because its ticket has expired."}
        if state is None:
            return expired
        try:
            told = self._attempt(errand, keeper)
        except (GatesealError, OSError) as error:
            return {"error": str(error)}
        return expired if "ticket" in told else told

    def _attempt(self, errand: Errand, keeper: Gatekeeper) -> Told:
        answer = keeper.admit(errand.action, _CALLER)
        if answer.ticket:
            return {"ticket": answer.ticket, "now": clock.now()}
        if answer.decision != "allow":
            raise ApprovalError(f"Nothing was changed. {answer.ruling.reasons[0].message}")
        try:
            told = errand.work(keeper)
        except (GatesealError, OSError) as error:
            keeper.finish(answer.seq, errand.action, Result("failed", error=str(error)))
            raise
        keeper.finish(answer.seq, errand.action, Result("succeeded"))
        return {"seq": answer.seq} | told

    def _gate_for(self, errand: Errand) -> Gatekeeper:
        """It has a policy of its own, since the user's may be broken, or may deny the call."""
        home = self._desk.home
        # With no approver there is nobody to ask, and the token could enrol one on trust anyway.
        decision = "ask" if home.roster().approvers else "allow"
        rule = {"decision": decision, "reason": errand.reason, "once": True}
        settings = {"approval": self._terms(), "notify": {"desktop": False}}
        policy = PolicySource({"rules": {errand.rule: rule}, **settings}).current()
        policy.name = "the console's own rule"
        return Gatekeeper(home, PolicySource(policy))

    def _terms(self) -> ApprovalSettings:
        try:
            return self._policy.current().settings.approval
        except PolicyError:
            return ApprovalSettings()
