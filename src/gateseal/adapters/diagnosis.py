"""All of `gateseal doctor`'s checks together, and the level of protection that they show."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gateseal.adapters.hooks.checkup import check_host, is_in_use
from gateseal.adapters.hooks.hosts import HOSTS, Places
from gateseal.adapters.hooks.survey import survey
from gateseal.effects import find_project
from gateseal.errors import GatesealError, Unreachable
from gateseal.evidence import home_checks
from gateseal.evidence.home_checks import Finding
from gateseal.evidence.witness import anchoring_status
from gateseal.gate import is_isolated
from gateseal.home import Home
from gateseal.policy import Policy, project_policy

_NOTES = {
    "guarded": (
        "Hooks stop mistakes and ordinary workarounds. They are not a security boundary.",
        "No host's hook is working. `gateseal install HOST` adds one.",
    ),
    "isolated": (
        "The kernel keeps this process from the gate's keys, policy and ledger.",
        "It holds only inside `gateseal run --isolate -- ENGINE ...`.",
    ),
    "witnessed": (
        "History up to the last checkpoint kept elsewhere cannot be rewritten unnoticed.",
        "Name a witness or folder under [anchor] in the policy, then: gateseal witness push",
    ),
}


class Level(Struct, frozen=True):
    name: str
    holds: bool
    note: str


class Diagnosis(Struct, frozen=True):
    ok: bool
    level: str
    """The highest that holds, or "none"."""
    levels: list[Level]
    findings: list[Finding]


def diagnose(home: Home, policy: str | None, places: Places) -> Diagnosis:
    isolated = is_isolated()
    # Inside an isolated run, the home is hidden on purpose.
    of_gate = [] if isolated else list(_check_gate(home, policy))
    of_hosts = _check_hosts(home, places)
    findings = [*of_gate, *_check_project_policy(places), *of_hosts]
    anchors = {finding.status for finding in of_gate if finding.check in ("anchors", "ledger")}
    anchored = any((each.check, each.status) == ("anchors", "ok") for each in of_gate)
    holding = {
        "guarded": any(finding.status == "ok" for finding in of_hosts),
        "isolated": isolated,
        "witnessed": anchored and "problem" not in anchors,
    }
    return Diagnosis(
        ok=all(finding.status != "problem" for finding in findings),
        level=next((name for name in reversed(holding) if holding[name]), "none"),
        levels=[Level(name, holds, _NOTES[name][not holds]) for name, holds in holding.items()],
        findings=findings,
    )


def _check_gate(home: Home, source: str | None) -> Iterator[Finding]:
    yield (usable := home_checks.check_home(home))
    if usable.status == "problem":
        return
    yield from home_checks.check_modes(home)
    finding, policy = home_checks.check_policy(source or home.policy_file)
    yield finding
    try:
        yield from _check_ledger(home, policy)
    except Unreachable as error:
        fix = "Every call is blocked until it answers. Then run this again, to check the ledger."
        yield Finding("ledger", "problem", str(error), fix)


def _check_ledger(home: Home, policy: Policy | None) -> Iterator[Finding]:
    home.store.head()  # The checks below would take a store that is down for a damaged one.
    yield home_checks.check_custody(home)
    yield (ledger := home_checks.check_chain(home))
    yield from home_checks.check_approvers(home)
    if policy and ledger.status == "ok":
        yield from home_checks.check_anchors(anchoring_status(home, policy.settings.anchor))


def _check_project_policy(places: Places) -> Iterator[Finding]:
    project = find_project(str(places.project or Path("/")), str(places.user_home))
    try:
        project_policy(project)
    except GatesealError as error:
        fix = "Mend or remove that file. Until then, every call in this project is blocked."
        yield Finding("policy", "problem", str(error), fix)


def _check_hosts(home: Home, places: Places) -> list[Finding]:
    surveys = [survey(host, places) for host in HOSTS.values()]
    findings = [
        finding
        for found in surveys
        if found.gates or found.unreadable or is_in_use(found.host, places)
        for finding in check_host(found, home)
    ]
    if any(found.gates for found in surveys):
        return findings
    # One host may be left out on purpose, but with hosts here and none gated, nothing is protected.
    return [replace(finding, status="problem") for finding in findings] or [
        Finding("hosts", "warning", "No agent host was found.", "Run: gateseal install HOST")
    ]
