"""Settling each unknown attempt by looking. Nothing here can post."""

from collections.abc import Collection, Iterator
from typing import Literal

from msgspec import Struct

from gateseal import clock
from gateseal.agents.outbox import Absent, Finding, Landed, Outbox, Unknown
from gateseal.agents.remediation.comment import key_line
from gateseal.agents.remediation.jira import Jira
from gateseal.agents.remediation.service import ServiceError
from gateseal.clock import SECOND

CHANNEL = "Jira"

# A request that was given up on can still be on its way through Jira.
_MAY_STILL_LAND = 180 * SECOND


class Sought(Struct, frozen=True):
    """What an intent keeps, so that its comment can be looked for."""

    site: str
    issue: str
    cve: str
    key: str


class Settlement(Struct, frozen=True):
    seq: int
    """Of the attempt's `intended` record."""
    cve: str
    issue: str
    status: Literal["landed", "absent", "unknown"]
    reason: str
    comment: str | None = None


def reconcile(outbox: Outbox, jira: Jira, absent: Collection[int] = ()) -> Iterator[Settlement]:
    """`absent` has the attempts that a person vouches for. That counts only if looking fails."""
    for intent in outbox.unsettled():
        sought = intent.read_payload(Sought)
        # Before the look, or a comment could land between the look and this.
        too_early = intent.time + _MAY_STILL_LAND - clock.now()
        finding = _look(sought, jira)
        if isinstance(finding, Unknown) and intent.intended in absent:
            finding = Absent(f"called absent on the user's word; {finding.reason}")
        if isinstance(finding, Absent) and too_early > 0:
            finding = Unknown(
                f"it was not found, but could still land for {too_early // SECOND + 1} s"
            )
        outbox.settle(intent, finding)
        named = (intent.intended, sought.cve, sought.issue)
        if isinstance(finding, Landed):
            yield Settlement(*named, "landed", f"comment {finding.reference}", finding.reference)
        else:
            is_absent = isinstance(finding, Absent)
            yield Settlement(*named, "absent" if is_absent else "unknown", finding.reason)


def _look(sought: Sought, jira: Jira) -> Finding:
    if sought.site != jira.address:
        return Unknown(f"it was sent to {sought.site}, and the credentials are for another site")
    try:
        comment = jira.find_comment(sought.issue, key_line(sought.key))
    except ServiceError as error:
        return Unknown(str(error))
    if comment is not None:
        return Landed(comment)
    return Absent(f"no comment on {sought.issue} has its key")
