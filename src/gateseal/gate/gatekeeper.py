"""A gate in this process: it judges a call, settles it in a transaction, and lets it wait."""

import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from gateseal import clock, strictjson
from gateseal.action import Action
from gateseal.approval.proposal import Proposal
from gateseal.errors import HomeError, InputError, PolicyError, Undelivered
from gateseal.gate import definitions, messages, outcomes, presence, repeats, tickets
from gateseal.gate.admit import AnswerUnusable, WaiverEnded, settle, within_limits
from gateseal.gate.interface import Answer, Caller, Delivery, Match, Result
from gateseal.gate.judge import FAULT_RULE, Judged, fault_ruling, judge, surroundings_for
from gateseal.gate.keeping import KeepingFailed, NotKept, changes_of
from gateseal.gate.outcomes import Journal
from gateseal.gate.session import Sessions
from gateseal.gate.waivers import InForce, in_force
from gateseal.home import Home
from gateseal.ledger.details import describe_decision, labels_of
from gateseal.ledger.kinds import Denied, PolicyUsed
from gateseal.ledger.masking import mask
from gateseal.ledger.records import Labels
from gateseal.policy import Policy, PolicySource, Ruling
from gateseal.store.base import SharedStore
from gateseal.store.tickets import State, Ticket
from gateseal.store.working import Topic
from gateseal.store.writer import Entry

if TYPE_CHECKING:
    from gateseal.undo.journal import Changed

_NO_ACTION = Action(tool="", cwd="")
SEALED_POLICIES = Topic("policy", int)


class Gatekeeper:
    """Safe to share between threads. A held call waits without holding any lock.

    The methods that `GateInterface` has are described there.
    """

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
        self._cycle = cycle
        self._sessions = Sessions(home, project)
        self._used_policy: Policy | None = None
        self._unsealed: deque[tuple[int, Action, Result, Changed | None]] = deque()
        self._kept: set[int] = set()
        """The releases that `finish` has yet to look at the changes of."""

    @property
    def serves_a_launch(self) -> bool:
        return self._cycle is not None

    @property
    def latest_session(self) -> str:
        return self._sessions.latest

    # Deciding

    def check(self, action: Action, caller: Caller) -> Ruling:
        policy, store = self.policy.current(), self.home.store
        session = self._sessions.find(action.session, action.cwd, caller)
        project = session.project
        action = definitions.bind(store, action, caller.definition)
        surroundings = surroundings_for(self.home, policy, caller, project, session.added)
        ruling = judge(
            policy,
            action,
            surroundings,
            lambda _: self._waivers(project, action),
            hosted=caller.is_hosted,
        )
        return within_limits(ruling, store, clock.now())

    def admit(self, action: Action, caller: Caller) -> Answer:
        try:
            started, policy = time.monotonic(), self.policy.current()
            longest = policy.settings.approval.wait_seconds
            deadline = started + min(caller.patience, longest)
            answer = self._try(policy, action, caller, waited_on=None)
            if caller.delivery.round:  # If it is held, it is a call of its own from now on.
                caller = replace(caller, delivery=Delivery())
            # After a wait the call is judged again, since the policy and the disk may have changed.
            while answer.ticket and self._wait(answer.ticket, caller, deadline):
                answer = self._try(self.policy.current(), action, caller, answer.ticket)
            has_run_out = longest > 0 and time.monotonic() >= started + longest
            if has_run_out and answer.ticket and self.ticket_state(answer.ticket) == "open":
                with self.home.store.transaction():
                    presence.note_away(self.home.store, True)
        except HomeError:
            raise
        except Exception as fault:
            if round := caller.delivery.round:
                self.finish_soon(round.release, action, outcomes.cut_short(round))
            return self.refuse(fault, action)
        return answer

    def answer_prompt(self, action: Action, caller: Caller) -> bool:
        call = self._judge(self.policy.current(), action, caller)
        with self._transaction() as entry:
            return repeats.take_prompt(entry, call)

    def refuse(self, fault: Exception, action: Action | None = None) -> Answer:
        cause = messages.describe_fault(fault)
        try:
            ruling, detail, labels = _describe_refusal(cause, action or _NO_ACTION)
        except Exception:
            ruling, detail, labels = _describe_refusal(cause, _NO_ACTION)
        record = Denied(rules=[FAULT_RULE], policy=None, cycle=self._cycle)
        with self._transaction() as entry:
            return Answer(ruling, entry.seal(record, detail, labels), messages.faulted(cause))

    def start_session(self, session: str, cwd: str, caller: Caller) -> str:
        project = self._sessions.enter(session, cwd, caller).project
        self._collect_answers()
        if project is None:
            return ""
        with self._transaction() as entry:
            return messages.news(tickets.take_news(entry, project), entry.now)

    def would_ask(self, action: Action, caller: Caller, shown: Proposal) -> bool:
        """Whether this proposal is still what a person would be asked about the call."""
        question = self._judge(self.policy.current(), action, caller).question
        return question is not None and shown.stands_for(question.proposal)

    def pin_tools(self, offered: Mapping[str, str]) -> None:
        definitions.pin_unseen(self.home.store, offered)

    def ticket_state(self, id: str) -> State | None:
        """None once the ticket has been spent, or has expired."""
        self._collect_answers()
        ticket = self.home.store.ticket(id, clock.now())
        return ticket.state if ticket else None

    def _judge(
        self, policy: Policy, action: Action, caller: Caller, *, answers_first: bool = True
    ) -> Judged:
        session = self._sessions.enter(action.session, action.cwd, caller)
        action = definitions.bind(self.home.store, action, caller.definition)

        def find_waivers(call: str) -> list[InForce] | None:
            # An answer from another machine may be a grant for this call, or a revocation.
            self._collect_answers()
            waivers = self._waivers(session.project, action)
            # An answer to this very call comes first. Otherwise a grant would outlive the waiver,
            # and a call that a person has just rejected would run.
            answered = self.home.store.tickets(clock.now()) if waivers and answers_first else ()
            if any(
                each.call == call and each.state in ("approved", "rejected") for each in answered
            ):
                return None
            return waivers

        cycle, is_fixed = self._cycle_of(caller), self.policy.is_fixed
        return Judged(
            self.home,
            policy,
            action,
            caller,
            session,
            cycle,
            find_waivers,
            policy_is_fixed=is_fixed,
        )

    def _waivers(self, project: str | None, action: Action) -> list[InForce]:
        found = in_force(
            self.home.writer, clock.now(), lambda terms: terms.reaches(project, action.session)
        )
        return list(found)

    def _try(
        self,
        policy: Policy,
        action: Action,
        caller: Caller,
        waited_on: str | None,
        *,
        is_due: bool = False,
        answers_first: bool = True,
    ) -> Answer:
        call = self._judge(policy, action, caller, answers_first=answers_first)
        cycle = call.grounds["cycle"]
        # A held call is kept only when it turns out to be released.
        if call.ruling.decision == "allow" or (is_due and call.ruling.decision == "ask"):
            call.keeping.keep(self.home, action, cycle)
        answer, first_new = None, 0
        try:
            with self._transaction(policy) as entry:
                if (round := caller.delivery.round) and not repeats.first_round(entry, call, round):
                    outcomes.seal_outcome(entry, round.release, action, outcomes.cut_short(round))
                first_new = entry.head.size
                answer = settle(entry, call, waited_on)
                repeats.note_answer(entry, call, answer)
        except WaiverEnded:
            return self._try(policy, action, caller, waited_on)
        except AnswerUnusable:
            return self._try(policy, action, caller, waited_on, answers_first=False)
        except NotKept:
            return self._try(
                policy, action, caller, waited_on, is_due=True, answers_first=answers_first
            )
        except Undelivered:
            # The release will reach the ledger, but the caller is refused. One that can send its
            # request again may still be given it.
            if answer and answer.seq in entry.releases and caller.delivery.nonce is None:
                self.finish_soon(answer.seq, action, Result("abandoned"))
            raise
        if answer.decision == "allow" and call.keeping.is_done:
            self._begin(call, answer.seq)
        if answer.ticket:
            presence.forget_callers(self.home, answer.ticket)
        if answer.ticket and (opened := self._opened(answer.ticket, answer.seq, first_new)):
            from gateseal.gate.background import notify

            with suppress(Exception):  # The decision is sealed, and no notifier changes it.
                notify(self.home, policy.settings.notify, opened, caller.environment)
        return answer

    def _begin(self, call: Judged, seq: int) -> None:
        try:
            call.keeping.begin(self.home, call.action, seq, call.grounds["cycle"])
        except KeepingFailed:
            self.finish_soon(seq, call.action, Result("abandoned"))
            raise
        if not call.caller.reports_back:
            self._kept.add(seq)

    def _changes_of(self, decided: int) -> "Changed | None":
        if decided not in self._kept:
            return None
        self._kept.discard(decided)
        return changes_of(self.home, decided)

    def _opened(self, id: str, seq: int, first_new: int) -> Ticket | None:
        ticket = self.home.store.ticket(id, clock.now())
        return ticket if ticket and ticket.held == seq >= first_new else None

    def _wait(self, ticket: str, caller: Caller, deadline: float) -> bool:
        """True once the ticket is no longer open. Silence, in any form, is False."""
        store, note, news = self.home.store, None, True
        with store.watching() as pause, ExitStack() as waiting:
            while time.monotonic() < deadline:
                if news:
                    # In this order: an approver answers, and only then stops listening.
                    listening = store.has_listener() and not presence.is_away(store)
                    # If another call has spent its grant, this one is to be held afresh.
                    if self.ticket_state(ticket) != "open":
                        return caller.present()
                if not listening:
                    return False
                is_present = caller.present()
                if note:
                    note(is_present or not caller.has_cancelled())
                if not is_present:
                    return False
                if note is None:
                    note = waiting.enter_context(presence.waiting_for(self.home, ticket))
                    if caller.on_wait:
                        caller.on_wait(ticket)
                news = pause()
        return False

    def _collect_answers(self) -> None:
        """In a team, approvers on other machines leave their answers in the database."""
        if isinstance(self.home.store, SharedStore):
            from gateseal.gate.relayed import collect

            collect(self.home)

    def _cycle_of(self, caller: Caller) -> int | None:
        """Outside an isolated run the caller names its cycle, which has to be a real release."""
        if self._cycle is not None or caller.cycle is None:
            return self._cycle
        return caller.cycle if self.home.writer.release_at(caller.cycle) else None

    # Outcomes

    def finish(self, decided: int, action: Action, result: Result) -> int:
        changed = self._changes_of(decided)
        with self._transaction() as entry:
            return outcomes.seal_outcome(entry, decided, action, result, changed)

    def finish_soon(self, decided: int, action: Action, result: Result) -> None:
        self._unsealed.append((decided, action, result, self._changes_of(decided)))

    def flush(self) -> None:
        if self._unsealed:
            with self._transaction():
                pass

    def finish_call(self, executed: Action, result: Result, caller: Caller) -> Match:
        awaited = repeats.next_awaited(self.home.store, executed, clock.now())
        changed = changes_of(self.home, awaited.decided) if awaited and awaited.is_kept else None
        if caller.until_answered:  # An outcome releases nothing, so nobody waits for its sync.
            caller.until_answered.enter_context(self.home.store.syncing_last())
        with self._transaction() as entry:
            return outcomes.seal_report(entry, executed, result, caller.delivery, changed)

    def require_released(self, seq: int) -> None:
        """For a `seq` that comes from outside. A run may report only on its own actions."""
        release = self.home.writer.release_at(seq)
        if release is None or release.cycle != self._cycle:
            raise InputError(f"Record {seq} did not release an action of this run.")

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        """For a bundled agent, whose own state changes in the same commit as its records."""
        with self.home.writer.entry() as entry:
            size = entry.head.size
            yield Journal(entry)
        if entry.head.size > size:
            with suppress(PolicyError):  # A record is sealed whatever has become of the policy.
                self._anchor(self.policy.current())

    def seal_policy(self, policy: Policy) -> None:
        """Seal a policy's text now, and not when it first decides something."""
        with self.home.writer.entry() as entry:
            _seal_policy_once(entry, policy)

    @contextmanager
    def _transaction(self, policy: Policy | None = None) -> Iterator[Entry]:
        """It first seals the outcomes that are waiting, and `policy` if that is new."""
        taken = []
        try:
            with self.home.writer.entry() as entry:
                while self._unsealed:
                    taken.append(outcome := self._unsealed.popleft())
                    with suppress(InputError):  # One that is mistaken must not block every call.
                        outcomes.seal_outcome(entry, *outcome)
                if policy and policy is not self._used_policy:
                    _seal_policy_once(entry, policy)
                yield entry
        except Undelivered:
            raise  # The outcomes are sealed, and will arrive.
        except BaseException:
            self._unsealed.extendleft(reversed(taken))
            raise
        # Outcomes and faults need no policy, so they are anchored by the last one that was used.
        self._used_policy = policy = policy or self._used_policy
        if policy:
            self._anchor(policy)
            if policy.settings.ledger.detail_days:
                from gateseal.gate.background import expire_details_daily

                expire_details_daily(self.home)

    def _anchor(self, policy: Policy) -> None:
        if (settings := policy.settings.anchor).witnesses or settings.folder:
            from gateseal.gate.background import anchor_soon

            anchor_soon(self.home, settings)


def _describe_refusal(cause: str, action: Action) -> tuple[Ruling, dict[str, Any], Labels]:
    """Raises for what could not be sealed, such as a directory whose name is not UTF-8."""
    ruling = fault_ruling(cause, action.tool)
    detail, labels = describe_decision(action, ruling), labels_of(action)
    strictjson.dumps([detail, labels]).encode()
    return ruling, detail, labels


def _seal_policy_once(entry: Entry, policy: Policy) -> None:
    if entry.store.recall(SEALED_POLICIES, policy.hash, entry.now) is None:
        detail = {"name": policy.name, "text": mask(policy.text)}
        seq = entry.seal(PolicyUsed(hash=policy.hash), detail)
        entry.store.remember(SEALED_POLICIES, policy.hash, seq)
