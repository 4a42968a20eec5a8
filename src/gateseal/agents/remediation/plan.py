"""From verdicts to the actions that are put to the gate."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from gateseal.action import Action, Evidence
from gateseal.agents.outbox import Intent, Outbox
from gateseal.agents.remediation.comment import COMMENT, compose, idempotency_key, key_line, prose
from gateseal.agents.remediation.jira import Issue, Jira, NotFound
from gateseal.agents.remediation.model import Advice
from gateseal.agents.remediation.service import ServiceError
from gateseal.agents.remediation.verdicts import SCHEMA, Verdict, VerdictFile
from gateseal.keys import PublicKey
from gateseal.text import sha256, shorten

# Which verdicts become proposals, and on which issues. Nothing here writes.

Status = Literal[
    "posted", "already_posted", "held", "denied", "stopped", "failed", "unknown", "not_tried",
    "no_issue", "in_review", "repeated", "over_budget",
]  # fmt: skip

UNSETTLED = "It may have landed, so it is not sent again. Run `gateseal remediate reconcile`."


class Report(Struct, frozen=True):
    """What became of one verdict."""

    cve: str
    status: Status
    reason: str = ""
    issue: str | None = None
    ticket: str | None = None
    comment: str | None = None
    """Jira's id for it."""


class Draft(Struct, frozen=True):
    """A verdict that will be proposed. Without Jira, it has at most a key from the mapping."""

    verdict: Verdict
    issue_key: str | None
    issue: Issue | None = None
    mapped: bool = True

    @property
    def key(self) -> str:
        return idempotency_key(self.verdict, self.issue.id if self.issue else "")


class Tracker(Struct, frozen=True, kw_only=True):
    """Where the issues are."""

    jira: Jira | None
    mapping: Mapping[str, str]
    projects: Sequence[str] = ()


def plan(file: VerdictFile, tracker: Tracker, outbox: Outbox, budget: int) -> list[Draft | Report]:
    """One entry for each verdict, in the producer's order. Only drafts use up the budget."""
    entries: list[Draft | Report] = []
    seen: set[str] = set()
    left = budget
    for verdict in file.verdicts:
        cve = verdict.cve_id
        entry: Draft | Report
        if cve in file.review_lane:
            entry = Report(cve, "in_review", "The producer also lists it for manual review.")
        elif cve in seen:
            entry = Report(cve, "repeated", "Only the first verdict on a CVE counts.")
        elif not left:
            entry = Report(cve, "over_budget", f"A run stops at its budget of {budget}.")
        else:
            entry = _draft(verdict, tracker, outbox)
            left -= isinstance(entry, Draft)
        seen.add(cve)
        entries.append(entry)
    return entries


def outbox_key(jira: Jira, key: str) -> str:
    """Two sites can give one id to two issues."""
    return f"{jira.address} {key}"


def _draft(verdict: Verdict, tracker: Tracker, outbox: Outbox) -> Draft | Report:
    jira, cve = tracker.jira, verdict.cve_id
    if jira is None:
        return Draft(verdict, tracker.mapping.get(cve))
    try:
        issue = _find_issue(cve, jira, tracker)
        if isinstance(issue, str):
            return Report(cve, "no_issue", issue)
        draft = Draft(verdict, issue.key, issue, mapped=cve in tracker.mapping)
        earlier = outbox.earlier(outbox_key(jira, draft.key))
        if isinstance(earlier, Intent):
            return Report(cve, "unknown", f"An earlier attempt is open. {UNSETTLED}", issue.key)
        # Jira is asked too: another home may have posted it, or this one before a restore.
        posted = earlier.reference if earlier else jira.find_comment(issue.key, key_line(draft.key))
    except ServiceError as error:
        raise ServiceError(
            f"Cannot look up {cve}: {error}. Nothing was proposed. Check the Jira settings, "
            "or try again later."
        ) from None
    if posted is None:
        return draft
    return Report(cve, "already_posted", f"It is comment {posted}.", issue.key, comment=posted)


def _find_issue(cve: str, jira: Jira, tracker: Tracker) -> Issue | str:
    """The one issue that tracks a CVE, or why there is none. It never picks among several."""
    if key := tracker.mapping.get(cve):
        try:
            return jira.issue(key)
        except NotFound:
            return f"It is mapped to {key}, which does not exist or is hidden from this account."
    issues = jira.search(cve, tracker.projects)
    if len(issues) == 1:
        return issues[0]
    if not issues:
        return "No open issue has it in its summary or labels. Name one with --issues."
    keys = shorten(", ".join(issue.key for issue in issues), 200)
    return f"{len(issues)} open issues name it ({keys}). Choose one with --issues."


# From a draft to the action that the gate judges and a person reads.

PRINCIPAL = "remediate"

_UNCHECKED = "Origin unchecked: no producer's key is set, so anyone may have written this verdict."
_REHEARSAL = "A rehearsal: Jira is not used, so approving this posts nothing."
_DETERMINISTIC = "No model was used. The action and the comment follow from the verdict alone."


class Advised(Struct, frozen=True):
    model: str
    advice: Advice


def action_for(
    draft: Draft, jira: Jira | None, signer: PublicKey | None, advised: Advised | None, cwd: str
) -> Action:
    """The same draft always gives the same action, so that a later run can spend its grant."""
    members = {
        "issue": draft.issue_key or "(not looked up)",
        "comment": compose(draft.verdict, draft.key, signed=signer is not None),
    }
    if jira:
        # With the address in it, a grant is good for one site, and a rehearsal's for none.
        members["url"] = jira.comments_url(members["issue"])
    return Action(
        tool=advised.advice.action if advised else COMMENT,
        input=members,
        cwd=cwd,
        principal=PRINCIPAL,
        risks=("needs.person",),
        evidence=tuple(_evidence(draft, signer, advised)),
        rationale=(
            f"Written by the model {advised.model}: {advised.advice.rationale}"
            if advised
            else _DETERMINISTIC
        ),
    )


def _evidence(
    draft: Draft, signer: PublicKey | None, advised: Advised | None
) -> Iterator[Evidence]:
    origin = f"Signed by the producer's key, {signer.did}." if signer else _UNCHECKED
    note = origin if draft.issue else f"{origin}\n{_REHEARSAL}"
    yield Evidence(SCHEMA, draft.verdict.cve_id, _digest(draft.verdict.digest), note)
    if draft.issue:
        summary = draft.issue.fields.summary
        found = "Named in the mapping" if draft.mapped else "Found by a search"
        note = f'{found}. Its summary: "{prose(summary)}"'
        yield Evidence("Jira issue", draft.issue.key, _digest(sha256(summary)), note)
    if advised:
        # A grant does not cover the agent's own words, so this line binds it to them.
        note = "This model chose the action, and wrote the fenced rationale. That is not posted."
        yield Evidence("model", advised.model, _digest(sha256(advised.advice.rationale)), note)


def _digest(hex_digest: str) -> str:
    return f"sha256:{hex_digest}"
