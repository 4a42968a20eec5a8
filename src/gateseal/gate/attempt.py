"""One try at one action: judged outside the lock, then settled in a single transaction."""

from typing import Any

from msgspec.structs import replace

from gateseal import clock
from gateseal.action import Action
from gateseal.clock import SECOND, format_time
from gateseal.effects import Effect, Surroundings
from gateseal.gate import definitions, messages, passes
from gateseal.gate.caller import Answer, Caller
from gateseal.gate.judging import judge, overruled
from gateseal.gate.question import Question, word_question
from gateseal.gate.quotas import apply_quotas, charge_quotas
from gateseal.gate.spending import grant_is_good
from gateseal.home import Home
from gateseal.ledger.details import describe_decision, labels_of
from gateseal.policy import Policy, Reason, Ruling
from gateseal.store.tickets import Ticket
from gateseal.store.writer import Entry
from gateseal.text import sha256


class Attempt:
    """Judging, rendering and masking take as long as the input is, so making one does those."""

    def __init__(
        self,
        home: Home,
        policy: Policy,
        action: Action,
        caller: Caller,
        surroundings: Surroundings,
        links: dict[str, int],
    ) -> None:
        self._home = home
        self._policy = policy
        self._action = action
        self._caller = caller
        self._surroundings = surroundings
        self._links = links
        self._ruling = judge(policy, action, surroundings)
        self._detail = describe_decision(action, self._ruling)
        self._detail["project"] = surroundings.project
        self.question = self._word_question() if self._ruling.decision == "ask" else None
        self.opened_ticket: str | None = None

    def settle(self, entry: Entry, waited_on: str | None) -> Answer:
        ruling = apply_quotas(self._ruling, entry.store, entry.now)
        if ruling.decision == "deny":
            return self._deny(entry, ruling)
        if self.question is None:
            return self._release(entry)
        if self._caller.passes == "use" and (passed := passes.take(entry, self._action)):
            return self._release(entry, {"pass": passed})
        ticket = _ticket_for(entry, self.question, waited_on)
        if ticket is None:
            return self._hold(entry, self.question)
        if ticket.state in ("rejected", "told"):
            return self._tell_rejection(entry, ticket)
        if ticket.state == "open" or not self._caller.present():
            return self._join(entry, ticket)
        good = grant_is_good(self._home, entry, ticket, self.question.identity)
        entry.store.drop_ticket(ticket.id)
        return self._spend(entry, ticket) if good else self._hold(entry, self.question)

    def _word_question(self) -> Question:
        return word_question(
            self._action,
            self._ruling,
            self._policy,
            self._surroundings,
            sandboxed=self._caller.sandboxed,
        )

    def _deny(self, entry: Entry, ruling: Ruling, data: dict[str, Any] | None = None) -> Answer:
        data = {"rules": _rule_names(ruling), **(data or {})}
        seq = self._seal(entry, "deny", data, {"reasons": self._masked_reasons(ruling)})
        return Answer(ruling, seq, messages.denied(ruling))

    def _release(self, entry: Entry, data: dict[str, Any] | None = None) -> Answer:
        charge_quotas(self._ruling, entry.store, entry.now)
        seq = self._seal(entry, "allow", data or {})
        approved = data.get("approved") if data else None
        final = self.question is not None or self._policy.settings.hooks.answer_prompts
        return Answer(replace(self._ruling, decision="allow"), seq, approved=approved, final=final)

    def _hold(self, entry: Entry, question: Question) -> Answer:
        terms = self._policy.settings.approval
        entry.store.sweep(entry.now)
        tickets = entry.store.tickets(entry.now)
        if sum(ticket.state == "open" for ticket in tickets) >= terms.max_pending:
            message = f"{terms.max_pending} actions are waiting already, so the queue is full."
            return self._deny(entry, overruled(self._ruling, "gateseal.queue-full", message))
        while any(ticket.id == question.proposal.ticket for ticket in tickets):
            question = self._word_question()  # a new nonce gives a new id
        ticket = Ticket(
            id=question.proposal.ticket,
            identity=question.identity,
            ledger=entry.ledger,
            proposal_hash=question.proposal.hash,
            masked_hash=sha256(question.masked),
            held=entry.head.size,
            created=entry.now,
            created_at_uptime=clock.uptime(),
            expires=entry.now + terms.ticket_seconds * SECOND,
            labels=labels_of(self._action),
            summary=question.summary,
            rules=tuple(_rule_names(self._ruling)),
            exception=question.exception,
            grant_seconds=terms.grant_seconds,
            budget=terms.budget,
        )
        data = _naming(ticket) | {"expires": format_time(ticket.expires)}
        seq = self._seal(entry, "ask", data, {"proposal": question.masked})
        entry.put_ticket(ticket, question.proposal.text)
        self.opened_ticket = ticket.id
        return self._held(seq, ticket)

    def _join(self, entry: Entry, ticket: Ticket) -> Answer:
        seq = self._seal(entry, "ask", _naming(ticket) | {"joins": ticket.held})
        return self._held(seq, ticket)

    def _held(self, seq: int, ticket: Ticket) -> Answer:
        message = messages.held(self._ruling, ticket.id, self._home, self._caller.user_home)
        return Answer(self._ruling, seq, message, ticket.id)

    def _tell_rejection(self, entry: Entry, ticket: Ticket) -> Answer:
        entry.put_ticket(replace(ticket, state="told"))
        message = f"A person rejected it{': ' + ticket.message if ticket.message else '.'}"
        data = {"ticket": ticket.id, "rejected": ticket.answered}
        return self._deny(entry, overruled(self._ruling, "gateseal.rejected", message), data)

    def _spend(self, entry: Entry, ticket: Ticket) -> Answer:
        data = _naming(ticket) | {"approved": ticket.answered}
        if self._caller.definition is not None:
            definitions.accept(entry.store, self._action.tool, self._caller.definition)
        if self._caller.passes != "leave":
            return self._release(entry, data)
        expires = format_time(entry.now + passes.LIFETIME)
        answer = self._release(entry, data | {"pass_expires": expires})
        passes.leave(entry, self._action, answer.seq)
        return answer

    def _masked_reasons(self, ruling: Ruling) -> list[Reason]:
        """Those that settling added, which come first, use the effects as masked beforehand."""
        judged, masked = self._ruling.reasons, self._detail["reasons"]
        effects = {self._ruling.effects[0]: self._detail["effects"][0]}
        effects |= {plain.effect: each.effect for plain, each in zip(judged, masked, strict=False)}
        added = [
            replace(reason, effect=effects.get(reason.effect) or Effect(kind=reason.effect.kind))
            for reason in ruling.reasons[: len(ruling.reasons) - len(judged)]
        ]
        return [*added, *masked]

    def _seal(
        self,
        entry: Entry,
        decision: str,
        data: dict[str, Any],
        detail: dict[str, Any] | None = None,
    ) -> int:
        rules, policy = _rule_names(self._ruling), self._policy.hash
        data = {"decision": decision, "rules": rules, "policy": policy, **self._links, **data}
        return entry.seal("decided", data, self._detail | (detail or {}), labels_of(self._action))


def _ticket_for(entry: Entry, question: Question, waited_on: str | None) -> Ticket | None:
    for ticket in entry.store.tickets(entry.now, identity=question.identity):
        # Everyone who waited hears of a rejection, but only the first to try again does.
        if ticket.state != "told" or ticket.id == waited_on:
            return ticket
    return None


def _naming(ticket: Ticket) -> dict[str, Any]:
    return {"ticket": ticket.id, "proposal": ticket.proposal_hash, "masked": ticket.masked_hash}


def _rule_names(ruling: Ruling) -> list[str]:
    return list(dict.fromkeys(reason.rule for reason in ruling.deciding_reasons))
