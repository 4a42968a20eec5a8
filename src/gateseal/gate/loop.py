"""The gatekeeper: nothing is released except through `admit`, and only once it is sealed."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from gateseal import clock, strictjson
from gateseal.action import Action
from gateseal.errors import HomeError, InputError
from gateseal.gate import definitions, messages, outcomes, prompts
from gateseal.gate.anchoring import anchor_soon
from gateseal.gate.attempt import Attempt
from gateseal.gate.backlog import Backlog
from gateseal.gate.caller import Answer, Caller
from gateseal.gate.judging import FAULT_RULE, fault_ruling, judge, surroundings_for
from gateseal.gate.parcels import collect
from gateseal.gate.projects import Projects
from gateseal.gate.quotas import apply_quotas
from gateseal.gate.resending import ReplyMemo
from gateseal.gate.waiting import wait_for_answer
from gateseal.home import Home
from gateseal.ledger.details import describe_decision, labels_of
from gateseal.ledger.masking import mask
from gateseal.ledger.records import Labels
from gateseal.policy import Policy, PolicySource, Ruling
from gateseal.store.faults import Undelivered
from gateseal.store.writer import Entry, tampered
from gateseal.strictjson import MAX_SAFE_INTEGER

_NO_ACTION = Action(tool="", cwd="")


class Gatekeeper:
    """Safe to share between threads. A held call waits without holding any lock."""

    def __init__(
        self,
        home: Home,
        policy: PolicySource | None = None,
        *,
        project: str | None = None,
        cycle: int | None = None,
    ) -> None:
        """A launch fixes `project` for every call in it, and links them to its record, `cycle`."""
        self.home = home
        self.policy = policy or PolicySource(home.policy_file)
        self._project = project
        self._cycle = cycle
        self._used_policy: Policy | None = None
        self._backlog = Backlog(home)
        self._projects = Projects(home)
        self._last_release: dict[int, dict[str, Any]] = {}

    @property
    def serves_a_launch(self) -> bool:
        return self._cycle is not None

    def check(self, action: Action, caller: Caller) -> Ruling:
        """What `admit` would say before any grant. It records and charges nothing."""
        policy, store = self.policy.current(), self.home.store
        project = self._project or self._projects.find(action.session, action.cwd, caller.user_home)
        action = definitions.bind(store, action, caller.definition)
        ruling = judge(policy, action, surroundings_for(self.home, policy, caller, project))
        return apply_quotas(ruling, store, clock.now())

    def admit(self, action: Action, caller: Caller) -> Answer:
        """Decide, wait for a person if one is listening, and seal.

        A fault becomes a sealed denial. If even that cannot be sealed, `HomeError` is raised,
        which the adapter must treat as a denial too.
        """
        try:
            return self._admit(action, caller)
        except HomeError:
            raise
        except Exception as fault:
            return self.refuse(fault, action)

    def answer_prompt(self, action: Action, caller: Caller) -> bool:
        """Whether to say yes to a host that asks about a call which `admit` has released.

        This releases nothing. The call is judged again, since nothing earlier outranks a denial.
        """
        policy = self.policy.current()
        project = self._project or self._projects.find(action.session, action.cwd, caller.user_home)
        ruling = judge(policy, action, surroundings_for(self.home, policy, caller, project))
        with self._backlog.entry() as entry:
            signed = prompts.take(entry, action)
        if signed is None or ruling.decision == "deny":
            return False
        return signed or (ruling.decision == "allow" and policy.settings.hooks.answer_prompts)

    def refuse(self, fault: Exception, action: Action | None = None) -> Answer:
        """Seal the denial of something that could not be judged, or not even understood."""
        cause = messages.describe_fault(fault)
        try:
            ruling, detail, labels = _describe_refusal(cause, action or _NO_ACTION)
        except Exception:
            ruling, detail, labels = _describe_refusal(cause, _NO_ACTION)
        data = {"decision": "deny", "rules": [FAULT_RULE], "policy": None, **self._links()}
        with self._backlog.entry() as entry:
            seq = entry.seal("decided", data, detail, labels)
        self._anchor()
        return Answer(ruling, seq, messages.faulted(cause))

    def start_session(self, session: str, cwd: str, caller: Caller) -> None:
        """Fix a session's project now, before any `cd` can move it."""
        if not self._project:
            self._projects.fix(session, cwd, caller.user_home)

    def finish(self, decided: int, action: Action, result: outcomes.Result) -> int:
        """Seal the outcome of the action that the record `decided` released."""
        with self._backlog.entry() as entry:
            seq = outcomes.seal_outcome(entry, decided, action, result)
        self._anchor()
        return seq

    def finish_soon(self, decided: int, action: Action, result: outcomes.Result) -> None:
        """Like `finish`, but it shares the next record's sync, unless `flush` comes first."""
        self._backlog.add(decided, action, result)

    def flush(self) -> None:
        if self._backlog:
            with self._backlog.entry():
                pass
            self._anchor()

    def finish_call(
        self, executed: Action, result: outcomes.Result, caller: Caller
    ) -> outcomes.Match:
        """Seal an outcome that a host reports, and say whether it is of a call that was judged."""
        memo = ReplyMemo(executed, caller)
        with self._backlog.entry() as entry:
            match: outcomes.Match | None = memo.recall(entry)
            if match is None:
                match = outcomes.seal_reported(entry, executed, result)
                memo.remember(entry, match)
        self._anchor()
        return match

    def pin_tools(self, offered: Mapping[str, str]) -> None:
        """Pin the definition of each tool that has not been seen before."""
        definitions.pin_unseen(self.home.store, offered)

    def require_released(self, seq: int) -> None:
        """For a `seq` that comes from outside: an outcome of anything else would not verify."""
        release = self._release_at(seq)
        if release is None or release.get("cycle") != self._cycle:
            raise InputError(f"Record {seq} did not release an action of this run.")

    def _release_at(self, seq: int) -> dict[str, Any] | None:
        """The data of record `seq`, if that released an action. A run asks this at every call."""
        if release := self._last_release.get(seq):
            return release
        record = self.home.store.record(seq) if 0 <= seq <= MAX_SAFE_INTEGER else None
        if record is None:
            return None
        body = self.home.writer.open(record)
        if body.seq != seq:
            raise tampered(self.home.store, f"record {body.seq} is in the place of record {seq}")
        if body.data.get("decision") != "allow":
            return None
        self._last_release = {seq: body.data}
        return body.data

    def _links(self, caller: Caller | None = None) -> dict[str, int]:
        if self._cycle is not None:
            return {"cycle": self._cycle}
        claimed = caller.cycle if caller else None
        return {"cycle": claimed} if claimed is not None and self._release_at(claimed) else {}

    def _admit(self, action: Action, caller: Caller) -> Answer:
        started, policy = time.monotonic(), self.policy.current()
        deadline = started + min(caller.patience, policy.settings.approval.wait_seconds)
        answer = self._try(policy, action, caller, waited_on=None)
        while answer.ticket and wait_for_answer(self.home, answer.ticket, caller, deadline):
            answer = self._try(self.policy.current(), action, caller, waited_on=answer.ticket)
        return answer

    def _try(self, policy: Policy, action: Action, caller: Caller, waited_on: str | None) -> Answer:
        project = self._project or self._projects.fix(action.session, action.cwd, caller.user_home)
        surroundings = surroundings_for(self.home, policy, caller, project)
        action = definitions.bind(self.home.store, action, caller.definition)
        attempt = Attempt(self.home, policy, action, caller, surroundings, self._links(caller))
        if attempt.question:
            collect(self.home)
        answer, memo = None, ReplyMemo(action, caller)
        try:
            with self._backlog.entry() as entry:
                if reply := memo.recall(entry):
                    sealed = msgspec.convert(reply, Answer)
                    if not (sealed.ticket and waited_on):  # a hold stands until it is answered
                        return sealed
                if policy is not self._used_policy:
                    seal_policy_once(entry, policy)
                answer = attempt.settle(entry, waited_on)
                memo.remember(entry, _without_reasons(answer))
                if answer.decision == "allow" and caller.reports_back:
                    outcomes.expect_report(entry, action, answer.seq)
                    if answer.final:
                        prompts.expect(entry, action, answer.seq, signed=bool(attempt.question))
        except Undelivered:
            # The release will reach the ledger, but the caller is refused. One that can send its
            # request again may still be given it.
            if answer and answer.decision == "allow" and caller.request is None:
                self.finish_soon(answer.seq, action, outcomes.Result("abandoned"))
            raise
        self._used_policy = policy
        self._anchor()
        if attempt.opened_ticket:
            from gateseal.gate.notify import notify

            with suppress(Exception):  # the decision is sealed, and no notifier changes it
                notify(
                    policy.settings.notify, attempt.opened_ticket, action.tool, caller.environment
                )
        return answer

    def _anchor(self) -> None:
        """Outcomes and faults need no policy, so they go by the last one that was used, if any."""
        if self._used_policy is not None:
            anchor_soon(self.home, self._used_policy.settings.anchor)


def _describe_refusal(cause: str, action: Action) -> tuple[Ruling, dict[str, Any], Labels]:
    """Raises for what could not be sealed, such as a directory whose name is not UTF-8."""
    ruling = fault_ruling(cause, action.tool)
    detail, labels = describe_decision(action, ruling), labels_of(action)
    strictjson.dumps([detail, labels]).encode()
    return ruling, detail, labels


def seal_policy_once(entry: Entry, policy: Policy) -> None:
    if entry.store.recall("policy", policy.hash, entry.now) is None:
        detail = {"name": policy.name, "text": mask(policy.text)}
        seq = entry.seal("policy", {"hash": policy.hash}, detail)
        entry.store.remember("policy", policy.hash, seq)


def _without_reasons(answer: Answer) -> Answer:
    """For a memo: a ruling's reasons and effects quote the input, unmasked."""
    return msgspec.structs.replace(answer, ruling=Ruling(answer.decision, (), ()))
