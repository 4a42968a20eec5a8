"""What the gate is told: each gated request as an action, and each reply as its outcome."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from gateseal import strictjson
from gateseal.action import Action, Evidence
from gateseal.errors import GatesealError
from gateseal.gate import Answer, Caller, Delivery, GateInterface, Result, Round
from gateseal.gate.messages import describe_fault, faulted
from gateseal.gate.repeats import fingerprint
from gateseal.mcp.catalogue import Catalogue, Definition
from gateseal.mcp.diagnostics import complain
from gateseal.mcp.messages import CALL, READ, Message, members
from gateseal.text import sha256

# Sealing outcomes without making a reply wait for the disk.

_FLUSH_SECONDS = 0.02


class Outcomes:
    """Each is sealed with the next decision, or by itself in a moment."""

    def __init__(self, keeper: GateInterface) -> None:
        self._keeper = keeper
        self._due, self._closed = threading.Event(), threading.Event()
        self._deadline: float | None = None
        """For the oldest outcome that no decision has taken along."""
        self._first = threading.Lock()
        self._flushing = threading.Lock()

    def add(self, decided: int, action: Action, result: Result) -> None:
        with _complaining():
            self._keeper.finish_soon(decided, action, result)
        self._flush_soon()

    def with_decision(self, action: Action, caller: Caller) -> Answer:
        """Admit a call. That seals all that waits, which then needs no sync of its own."""
        self._deadline = None
        try:
            return self._keeper.admit(action, caller)
        except BaseException:
            self._flush_soon()
            raise

    def close(self) -> None:
        self._closed.set()
        self._due.set()
        self._flush()

    def _flush_soon(self) -> None:
        self._deadline = self._deadline or time.monotonic() + _FLUSH_SECONDS
        if self._closed.is_set():
            self._flush()
        elif not self._due.is_set():
            self._due.set()
            if self._first.acquire(blocking=False):
                threading.Thread(target=self._flush_when_due, daemon=True).start()

    def _flush_when_due(self) -> None:
        while not self._closed.is_set() and self._due.wait():
            if self._closed.wait((self._deadline or 0) - time.monotonic()):
                return
            self._due.clear()
            if (deadline := self._deadline) and deadline > time.monotonic():
                self._due.set()
            elif deadline:
                self._deadline = None
                self._flush()

    def _flush(self) -> None:
        # With the lock, closing waits for an outcome that the other thread is in the middle of.
        with self._flushing, _complaining():
            self._keeper.flush()


@contextmanager
def _complaining() -> Iterator[None]:
    """The action has happened. Keeping its reply from the agent would invite a repeat."""
    try:
        yield
    except Exception as fault:
        complain(f"The outcome of a call is not sealed: {describe_fault(fault)}")


# From MCP requests to actions, and from the server's replies to outcomes.
#
# One action can outlast one request: the server may ask for more input, after which the client
# repeats the call, or it may hand back a task whose end comes later.

SECONDS_BETWEEN_ROUNDS = 600
MOST_UNFINISHED = 1000

_TASK_ENDS = ("completed", "failed", "cancelled")


@dataclass
class Release:
    """An action that the gate let through, until its outcome is sealed."""

    action: Action
    answer: Answer
    rounds: int = 1


@dataclass(frozen=True, eq=False)
class _Invitation:
    """The server's request for one more round. It is good for one request."""

    release: Release
    state: object
    expires: float


class Calls:
    """One client's dealings with the gate, about one server."""

    def __init__(
        self, keeper: GateInterface, name: str, patience: float, caller: Caller | None = None
    ) -> None:
        self.catalogue = Catalogue()
        self._keeper = keeper
        self._name = name
        # A copy, since each call looks up a score of variables, and os.environ is slow to ask.
        caller = caller or Caller(environment=dict(os.environ))
        self._caller = structs.replace(caller, patience=patience, delivery=Delivery(stop="second"))
        self._cwd = os.getcwd()
        self._session = f"mcp-{os.urandom(8).hex()}"
        self._lock = threading.Lock()
        self._outcomes = Outcomes(keeper)
        self._invitations: list[_Invitation] = []
        self._tasks: dict[str, Release] = {}

    def check_policy(self) -> None:
        """Raises now what would otherwise refuse every call. It records nothing."""
        self._keeper.check(self._unread(), self._caller)

    def learn(self, tools: Iterable[object], *, afresh: bool) -> dict[str, Definition]:
        learnt = self.catalogue.learn(tools, afresh=afresh)
        try:
            self._keeper.pin_tools({self._tool(name): each.text for name, each in learnt.items()})
        except Exception:
            self.catalogue.forget()
            raise
        return learnt

    def admit(
        self,
        request: Message,
        definition: Definition | None,
        arrived: float,
        present: Callable[[], bool],
        has_cancelled: Callable[[], bool],
        on_wait: Callable[[str], None],
    ) -> Release | str:
        """The release of a call, or what to tell the agent instead."""
        action = self._action(request, definition)
        text = None if definition is None else definition.text
        # The client's clock has been running since the call came, whatever held it up.
        patience = max(0, self._caller.patience - (time.monotonic() - arrived))
        caller = structs.replace(
            self._caller,
            patience=patience,
            present=present,
            has_cancelled=has_cancelled,
            on_wait=on_wait,
            definition=text,
        )
        if carried := _carried_over(request):
            return self._admit_round(action, caller, carried)
        return _released(action, self._outcomes.with_decision(action, caller))

    def refuse(self, fault: Exception, request: Message | None = None) -> str:
        """Seal the refusal of what could not be judged. Returns what to tell the agent."""
        try:
            action = self._action(request, None) if request else self._unread()
            return self._keeper.refuse(fault, action).message
        except GatesealError as unsealed:
            return faulted(f"{describe_fault(fault)}\n{describe_fault(unsealed)}")

    def replied(self, release: Release, reply: Message, data: bytes) -> Result | None:
        """The outcome that a reply gives, or None if the action goes on."""
        result = reply.result
        if result.get("resultType") == "input_required":
            expires = time.monotonic() + SECONDS_BETWEEN_ROUNDS
            with self._lock:
                self._invitations.append(_Invitation(release, result.get("requestState"), expires))
        else:
            task = result if result.get("resultType") == "task" else members(result.get("task"))
            if not isinstance(task.get("taskId"), str):
                return _result_of(reply.body, data)
            if task.get("status") in _TASK_ENDS:
                return _end_of_task(task, data)
            with self._lock:
                displaced = self._tasks.pop(task["taskId"], None)
                self._tasks[task["taskId"]] = release
            if displaced:
                self.finish(displaced, Result("unknown", error="The server reused its task's id."))
        self._give_up_beyond(MOST_UNFINISHED)
        return None

    def watch_tasks(self, request: Message | None, message: Message, data: bytes) -> None:
        """Seal a task's outcome, if this reply or notification tells of its end."""
        if not self._tasks:
            return
        status = message.result if request else message.params
        if request and request.method == "tasks/result":
            task, result = request.params.get("taskId"), _result_of(message.body, data)
        elif status.get("status") in _TASK_ENDS:
            task, result = status.get("taskId"), _end_of_task(status, data)
        else:
            return
        with self._lock:
            release = self._tasks.pop(task, None) if isinstance(task, str) else None
        if release:
            self.finish(release, result)

    def finish(self, release: Release, result: Result) -> None:
        if release.rounds > 1:
            # Earlier rounds did reach the server, so it is not known never to have started.
            outcome = "unknown" if result.outcome == "abandoned" else result.outcome
            result = structs.replace(result, outcome=outcome, facts={"rounds": release.rounds})
        self._outcomes.add(release.answer.seq, release.action, result)

    def close(self) -> None:
        self._give_up_beyond(0)
        self._outcomes.close()

    def _tool(self, name: str) -> str:
        return f"mcp:{self._name}/{name}"

    def _unread(self) -> Action:
        return Action(tool=self._tool("?"), cwd=self._cwd, principal="mcp", session=self._session)

    def _action(self, request: Message, definition: Definition | None) -> Action:
        params, meta = request.params, request.meta
        if request.method == CALL:
            name, arguments = params["name"], params.get("arguments") or {}
        else:
            name, arguments = READ, {"uri": params["uri"]}
        # This only lets a reader match the record with the hook's. Nothing is decided by it.
        call_id = meta.get("claudecode/toolUseId") or meta.get("callId") or request.id
        return Action(
            tool=self._tool(name),
            input=arguments,
            cwd=self._cwd,
            principal="mcp",
            session=self._session,
            call_id=str(call_id)[:200],
            risks=definition.risks if definition else (),
        )

    def _admit_round(
        self, action: Action, caller: Caller, carried: dict[str, Any]
    ) -> Release | str:
        """A request that carries answers or state. The server may have invited it, or not."""
        self._give_up_beyond(MOST_UNFINISHED)
        first = self._take_invitation(action, carried.get("requestState"))
        # What it carries may change what the server does. So unless its first round covers it, it
        # is an action of its own, which no approval of the plain call covers.
        note = "The call carries answers or state that the server did not ask for."
        evidence = Evidence("mcp", " and ".join(carried), sha256(strictjson.dumps(carried)), note)
        action = structs.replace(action, evidence=(evidence,))
        delivery = Delivery(round=Round(first.answer.seq, first.rounds + 1) if first else None)
        answer = self._outcomes.with_decision(action, structs.replace(caller, delivery=delivery))
        if first is None or answer.seq != first.answer.seq:
            return _released(action, answer)
        first.rounds += 1
        return first

    def _take_invitation(self, action: Action, state: object) -> Release | None:
        call = fingerprint(action)
        with self._lock:
            for invitation in self._invitations:
                if invitation.state == state and fingerprint(invitation.release.action) == call:
                    self._invitations.remove(invitation)
                    return invitation.release
        return None

    def _give_up_beyond(self, most: int) -> None:
        """Let go of expired invitations, and of the oldest of whatever there is too much of."""
        lost, now = [], time.monotonic()
        with self._lock:
            invitations = self._invitations
            while invitations and (len(invitations) > most or invitations[0].expires < now):
                lost.append(invitations.pop(0).release)
            while len(self._tasks) > most:
                lost.append(self._tasks.pop(next(iter(self._tasks))))
        for release in lost:
            self.finish(release, Result("unknown", error="The client never saw it through."))


def _released(action: Action, answer: Answer) -> Release | str:
    return Release(action, answer) if answer.decision == "allow" else answer.message


def _carried_over(request: Message) -> dict[str, Any]:
    names = ("requestState", "inputResponses")
    return {name: request.params[name] for name in names if request.params.get(name) is not None}


def _result_of(reply: Mapping[str, Any], data: bytes) -> Result:
    if reply.get("error") is not None:
        message = members(reply["error"]).get("message")
        return Result("failed", data, message if isinstance(message, str) else None)
    if "result" not in reply:
        return Result("unknown", data, "The server's reply had neither a result nor an error.")
    return Result("failed" if members(reply.get("result")).get("isError") else "succeeded", data)


def _end_of_task(task: Mapping[str, Any], data: bytes) -> Result:
    if task["status"] == "cancelled":
        return Result("unknown", data, "Its task was cancelled.")
    if task["status"] == "failed":
        return Result("failed", data)
    return _result_of({"result": None, **task}, data)
