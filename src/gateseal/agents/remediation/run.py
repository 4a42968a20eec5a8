"""One run: plan everything, seal the plan, then take each proposal through the gate."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from gateseal import clock
from gateseal.action import Action
from gateseal.agents.outbox import Absent, Landed, Outbox
from gateseal.agents.remediation.jira import VARIABLES
from gateseal.agents.remediation.model import Advice, Model
from gateseal.agents.remediation.plan import (
    UNSETTLED,
    Advised,
    Draft,
    Report,
    Status,
    Tracker,
    action_for,
    outbox_key,
    plan,
)
from gateseal.agents.remediation.recovery import Sought
from gateseal.agents.remediation.service import ServiceError
from gateseal.agents.remediation.verdicts import Verdict, VerdictFile
from gateseal.clock import SECOND
from gateseal.gate import Answer, Gatekeeper, Result
from gateseal.ledger.kinds import Planned
from gateseal.ledger.masking import mask_value
from gateseal.store.working import Topic
from gateseal.text import count_of, sha256

NO_CREDENTIALS = f"There are no Jira credentials. To post, set {', '.join(VARIABLES)}."

Admit = Callable[[Action], Answer]
"""The gate's `admit`, with whatever way of reaching a person the caller has."""


class _KeptAdvice(msgspec.Struct, frozen=True):
    seq: int
    """Of the plan, so that the advice is erased with it."""
    advice: Advice


_ADVICE = Topic("advice", _KeptAdvice)


def mode_of(model: object | None) -> str:
    return "deterministic" if model is None else "model"


class Run:
    """Every lookup and every call to the model ends before the first proposal is made."""

    def __init__(
        self,
        keeper: Gatekeeper,
        outbox: Outbox,
        file: VerdictFile,
        tracker: Tracker,
        model: Model | None,
        budget: int,
    ) -> None:
        self._keeper = keeper
        self._outbox = outbox
        self._file = file
        self._jira = tracker.jira
        self._model = model
        terms = keeper.policy.current().settings.approval
        self._entries = plan(file, tracker, outbox, budget)
        self.drafts = [entry for entry in self._entries if isinstance(entry, Draft)]
        self._advised = {
            draft.key: Advised(model.name, self._advice(model, draft.verdict))
            for draft in self.drafts
            if model
        }
        # Each proposal may wait its turn, then stay open, and then have a live grant.
        longest = budget * terms.wait_seconds + terms.ticket_seconds + terms.grant_seconds
        self._seal_plan(budget, longest * SECOND)

    def reports(self, admit: Admit, cwd: str, why_no_jira: str) -> Iterator[Report]:
        """One for each verdict, in the producer's order, as soon as it is known."""
        troubled, outage = False, None
        for entry in self._entries:
            if isinstance(entry, Report):
                yield entry
                continue
            if troubled and not outage:
                outage = self._outage(entry)
            if outage:
                yield _report(entry, "not_tried", outage)
                continue
            advised = self._advised.get(entry.key)
            action = action_for(entry, self._jira, self._file.signer, advised, cwd)
            report = self._act(entry, action, admit(action), why_no_jira)
            troubled = troubled or report.status in ("failed", "unknown")
            yield report

    def _act(self, draft: Draft, action: Action, answer: Answer, why_no_jira: str) -> Report:
        if answer.decision == "ask":
            return _report(draft, "held", f"Ticket {answer.ticket}.", ticket=answer.ticket)
        if answer.decision == "deny":
            reasons = answer.ruling.deciding_reasons
            told = dict.fromkeys(f"{reason.message} (rule {reason.rule})" for reason in reasons)
            return _report(draft, "denied", " ".join(told))
        # Every policy asks. Should one ever fail to, this still does not post.
        if answer.approved is None:
            return self._abandon(draft, action, answer, "denied", "No person's grant was spent.")
        jira = self._jira
        if jira is None:
            why = f"It was approved, and stops at the write. {why_no_jira}"
            return self._abandon(draft, action, answer, "stopped", why)
        issue, text = action.input["issue"], action.input["comment"]
        sought = Sought(jira.address, issue, draft.verdict.cve_id, draft.key)
        finding = self._outbox.send(
            answer,
            action,
            outbox_key(jira, draft.key),
            sought,
            lambda: jira.post(issue, text),
        )
        if isinstance(finding, Landed):
            id = finding.reference
            return _report(draft, "posted", f"It is comment {id}.", comment=id)
        if isinstance(finding, Absent):
            why = f"Not posted: {finding.reason}. The grant is spent, so another run asks again."
            return _report(draft, "failed", why)
        return _report(draft, "unknown", f"Sent, but {finding.reason}. {UNSETTLED}")

    def _abandon(
        self, draft: Draft, action: Action, answer: Answer, status: Status, why: str
    ) -> Report:
        self._keeper.finish(answer.seq, action, Result("abandoned", error=why))
        return _report(draft, status, why)

    def _outage(self, draft: Draft) -> str | None:
        """After a write has gone wrong, a read shows whether another grant would be wasted."""
        try:
            if self._jira and draft.issue:
                self._jira.issue(draft.issue.key)
        except ServiceError as error:
            return f"No grant is used while {error}. Run this again later."
        return None

    def _advice(self, model: Model, verdict: Verdict) -> Advice:
        """Asked again, a model would word it differently, and the grant would not fit."""
        kept = self._keeper.home.store.recall(_ADVICE, _memo(model.name, verdict), clock.now())
        return kept.advice if kept else model.advise(verdict)

    def _seal_plan(self, budget: int, advice_kept: int) -> None:
        file, mode = self._file, mode_of(self._model)
        origin = "signed" if file.signer else "unchecked"
        data = Planned(
            mode=mode,
            origin=origin,
            producer=file.signer.did if file.signer else None,
            rehearsal=self._jira is None,
            budget=budget,
            verdicts=len(file.verdicts),
            proposals=len(self.drafts),
        )
        passed_over: dict[str, list[str]] = {}
        for report in self._entries:
            if isinstance(report, Report):
                passed_over.setdefault(report.status, []).append(report.cve)
        detail: dict[str, Any] = {
            "summary": f"{count_of(len(self.drafts), 'proposal')} from "
            f"{count_of(len(file.verdicts), 'verdict')}, origin {origin}, {mode} mode",
            "model": self._model.name if self._model else None,
            "file_sha256": file.sha256,
            "passed_over": passed_over,
        }
        with self._keeper.journal() as entry:
            seq = entry.seal(data, mask_value(detail))
            for draft in self.drafts:
                if advised := self._advised.get(draft.key):
                    kept = _KeptAdvice(seq, advised.advice)
                    memo = _memo(advised.model, draft.verdict)
                    entry.store.remember(_ADVICE, memo, kept, entry.now + advice_kept)


def _memo(model: str, verdict: Verdict) -> str:
    return sha256(f"{model} {verdict.digest}")


def _report(draft: Draft, status: Status, reason: str, **more: str | None) -> Report:
    return Report(draft.verdict.cve_id, status, reason, draft.issue_key, **more)
