"""Judging a held call again without its caller, to see if it is still a question or to run it."""

from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gateseal import clock
from gateseal.action import Action
from gateseal.errors import GatesealError
from gateseal.gate import presence
from gateseal.gate.answers import proposal_of
from gateseal.gate.gatekeeper import Gatekeeper
from gateseal.gate.interface import Caller
from gateseal.gate.tickets import HELD_CALLS, withdraw
from gateseal.home import Home
from gateseal.policy import PolicySource
from gateseal.store.rows import Selection
from gateseal.store.tickets import Ticket

_WAIVERS = Selection(kind="waiver", details=False)


class Revived(Struct, frozen=True):
    """A held call as its caller made it, with a gate like the one that held it."""

    keeper: Gatekeeper
    action: Action
    caller: Caller
    fixed_policy: str | None


def revive(home: Home, ticket: Ticket) -> Revived | None:
    """None if the policy that held it was a program's own, which cannot be had again."""
    held = home.store.recall(HELD_CALLS, ticket.id, clock.now())
    if held is None or held.policy is None:
        return None
    caller = Caller(
        user_home=held.surroundings.home,
        temporary=held.user_temporary,
        cycle=None,
        environment=dict(held.surroundings.variables),
        copies=held.surroundings.copies if presence.presence_of(home, ticket) != "gone" else (),
        sandboxed=held.sandboxed,
        patience=0,
        for_a_host=held.hosted,
    )
    action = replace(held.action, input=proposal_of(ticket, home.store.proposal(ticket.id)).input)
    keeper = Gatekeeper(home, PolicySource(held.policy), project=ticket.project)
    return Revived(keeper, action, caller, held.fixed_policy)


class Tidier:
    """Withdraws each question that no longer needs an answer.

    A desk calls it many times a second. So a call is judged again only at first sight, and when its
    policy or the waivers change.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._calls: dict[str, Revived | None] = {}
        self._judged_under: dict[str, object] = {}

    def tidy(self) -> None:
        store = self._home.store
        tickets = {each.id: each for each in store.tickets(clock.now()) if each.state == "open"}
        for ended in self._calls.keys() - tickets.keys():
            self._calls.pop(ended, None)
            self._judged_under.pop(ended, None)
        presence.forget_all_but(self._home, tickets)
        newest_waiver = next(store.records(_WAIVERS, newest_first=True), None) if tickets else None
        for ticket in tickets.values():
            # A broken policy allows nothing, and a home that is read-only can still be listed.
            with suppress(GatesealError):
                if presence.is_cancelled_for_good(self._home, ticket):
                    self._withdraw(ticket.id, "cancelled")
                elif self._is_allowed_now(ticket, newest_waiver):
                    self._withdraw(ticket.id, "allowed")

    def _is_allowed_now(self, ticket: Ticket, newest_waiver: object) -> bool:
        if ticket.id not in self._calls:
            self._calls[ticket.id] = revive(self._home, ticket)
        if (call := self._calls.get(ticket.id)) is None:
            return False
        policy = call.keeper.policy.current()
        # A cycle that has read its policy once and for all does not see a change in the file.
        if call.fixed_policy not in (None, policy.hash):
            return False
        if self._judged_under.get(ticket.id) == (policy.hash, newest_waiver):
            return False
        self._judged_under[ticket.id] = policy.hash, newest_waiver
        self._follow_budget(ticket, policy.settings.approval.budget)
        return call.keeper.check(call.action, call.caller).decision == "allow"

    def _follow_budget(self, ticket: Ticket, budget: int) -> None:
        """A person who has run out raises the setting, and means it for what is waiting now."""
        if budget != ticket.budget:
            with self._home.writer.entry() as entry:
                if current := entry.store.ticket(ticket.id, entry.now):
                    entry.put_ticket(replace(current, budget=budget))

    def _withdraw(self, id: str, why: Literal["cancelled", "allowed"]) -> None:
        with self._home.writer.entry() as entry:
            if (ticket := entry.store.ticket(id, entry.now)) and ticket.state == "open":
                withdraw(entry, ticket, why)
