"""Putting each connection and request to the gate, and counting what was carried."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from gateseal.action import CONNECT_TOOL, Action
from gateseal.effects.connections import Connection
from gateseal.effects.model import ENGINE
from gateseal.errors import GatesealError
from gateseal.gate import Answer, Caller, Gatekeeper, Result
from gateseal.gate.messages import describe_fault, faulted
from gateseal.ledger.details import excerpt
from gateseal.ledger.kinds import Connected, Traffic
from gateseal.ledger.masking import mask
from gateseal.sandbox.network.protocols import NoReply, Place, Refusal
from gateseal.text import visible

_PATIENCE_SECONDS = 25
"""Many clients give up after 30, and would never hear of the ticket. A push waits for longer."""
_READING = (None, "GET", "HEAD", "OPTIONS")
_MOST_TOLD, _MOST_HOSTS_SEALED = 5, 1000
STOPPED = "The proxy stopped"

Present = Callable[[], bool]


class Admission:
    def __init__(
        self, keeper: Gatekeeper, caller: Caller, cycle: int, project: str, principal: str
    ) -> None:
        self._keeper, self._caller, self._cycle = keeper, replace(caller, sandboxed=True), cycle
        self._project, self._principal = project, principal
        self._sealed: set[object] = set()
        self._sealing, self._counting = threading.Lock(), threading.Lock()
        self._totals: dict[Place, Traffic] = defaultdict(Traffic)
        self._untold: dict[str, None] = {}

    def would_allow(self, connection: Connection) -> bool:
        return self._keeper.check(self._action(connection), self._caller).decision == "allow"

    @contextmanager
    def released(self, connection: Connection, present: Present) -> Iterator[dict[str, Any]]:
        """Raises `Refusal` unless the gate lets it through. Facts for its outcome can be added."""
        action, facts = self._action(connection), dict[str, Any]()
        try:
            answer = self._answer(connection, action, present)
        except GatesealError as fault:
            raise Refusal(
                403, "Gateseal could not judge this.", faulted(describe_fault(fault))
            ) from None
        if answer is None:
            yield facts
            return
        if answer.decision != "allow":
            raise self._refusal(connection, answer)
        try:
            yield facts
        except BaseException as fault:
            is_known = isinstance(fault, Refusal) and not isinstance(fault, NoReply)
            result = Result("failed" if is_known else "unknown", error=str(fault))
            self._keeper.finish_soon(answer.seq, action, result)
            raise
        outcome = Result("failed" if facts.get("status", 0) >= 400 else "succeeded", facts=facts)
        self._keeper.finish_soon(answer.seq, action, outcome)

    def _answer(self, connection: Connection, action: Action, present: Present) -> Answer | None:
        """None for one that the ruling allows, and whose like is sealed already in this cycle."""
        patience = float("inf") if connection.updates else _PATIENCE_SECONDS
        caller = replace(self._caller, present=present, patience=patience)
        try:
            ruling = self._keeper.check(action, caller)
        except GatesealError as fault:
            return self._keeper.refuse(fault, action)
        # Each of these is sealed: what needs a person, is counted, or may change something there.
        is_routine = connection.method in _READING or connection.path is None
        is_routine |= connection.named_by == ENGINE and connection.method != "DELETE"
        if ruling.decision != "allow" or ruling.quotas or connection.updates or not is_routine:
            return self._keeper.admit(action, caller)
        like = (connection.host, connection.port, *{each.waiver for each in ruling.reasons})
        if like in self._sealed:
            return None
        with self._sealing:  # Others that come meanwhile must not open before the record is there.
            if like in self._sealed:
                return None
            answer = self._keeper.admit(action, replace(caller, patience=0))
            if answer.decision == "allow" and answer.approved is None:
                self._sealed.add(like)
            return answer

    def _action(self, connection: Connection) -> Action:
        return Action(
            tool=CONNECT_TOOL,
            cwd=self._project,
            input=msgspec.json.decode(msgspec.json.encode(connection)),
            principal=self._principal,
            # A connection does not say whose it is.
            session=self._keeper.latest_session or f"cycle-{self._cycle}",
        )

    def _refusal(self, connection: Connection, answer: Answer) -> Refusal:
        request = visible(excerpt(connection.request, 300))
        with self._counting:
            if len(self._untold) < _MOST_TOLD:
                self._untold[f"{STOPPED} {request}. {answer.message}"] = None
        if answer.ticket:
            headline = f"Gateseal is holding this for approval (ticket {answer.ticket})"
        else:
            headline = f"Gateseal denied this (rule {answer.ruling.reasons[0].rule})"
        return Refusal(403, headline, answer.message)

    def take_refusals(self) -> list[str]:
        """For the agent, since many programs hide what a proxy has told them."""
        with self._counting:
            told, self._untold = self._untold, {}
        return list(told)

    def count(self, place: Place, connections: int = 0, sent: int = 0, received: int = 0) -> None:
        with self._counting:
            self._totals[place].add(Traffic(connections, sent, received))

    def seal_totals(self) -> None:
        self._keeper.flush()
        with self._counting:
            totals = sorted(self._totals.items(), key=lambda each: -each[1].sent)
        if not totals:
            return
        whole, hosts = Traffic(), defaultdict[str, Traffic](Traffic)
        for number, (place, traffic) in enumerate(totals):
            whole.add(traffic)
            hosts[mask(str(place)) if number < _MOST_HOSTS_SEALED else "(others)"].add(traffic)
        with self._keeper.journal() as journal:
            data = Connected(cycle=self._cycle, **msgspec.structs.asdict(whole))
            summary = f"{whole.describe()}, in cycle {self._cycle}"
            journal.seal(data, {"summary": summary, "hosts": msgspec.to_builtins(dict(hosts))})
