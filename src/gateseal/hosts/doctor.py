"""`gateseal doctor`: whether the gate is sound, each host would run its hook, and that blocks."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateseal import notices
from gateseal.effects import find_project
from gateseal.errors import GatesealError, Unreachable
from gateseal.evidence import home_checks
from gateseal.evidence.home_checks import Finding
from gateseal.evidence.witness import anchoring_status
from gateseal.gate import is_isolated
from gateseal.home import Home
from gateseal.hosts import HOSTS
from gateseal.hosts.base import Host, Obstacle, Places, Scope, Survey, flag_for, reinstall, survey
from gateseal.hosts.handlers import client_in, client_in_use, is_intact, other_home_in
from gateseal.hosts.probe import failure_to_block
from gateseal.hosts.settings import Entry
from gateseal.ledger.kinds import Traffic, traffic_in
from gateseal.policy import Policy, project_policy
from gateseal.store.rows import Selection
from gateseal.text import shorten, visible

_TRY_AGAIN = "Mend that, or [notify] in the policy. Then run: gateseal doctor --notify"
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


def diagnose(home: Home, policy: str | None, places: Places, *, notify: bool = False) -> Diagnosis:
    """`notify` sends a trial notice to each destination."""
    isolated = is_isolated()
    # Inside an isolated run, the home is hidden on purpose.
    of_gate = [] if isolated else list(_check_gate(home, policy, notify))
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


def _check_gate(home: Home, source: str | None, notify: bool) -> Iterator[Finding]:
    yield (usable := home_checks.check_home(home))
    if usable.status == "problem":
        return
    yield from home_checks.check_modes(home)
    finding, policy = home_checks.check_policy(source or home.policy_file)
    yield finding
    if policy:
        yield from _try_notices(home, policy) if notify else _check_notices(home)
    try:
        yield from _check_ledger(home, policy)
    except Unreachable as error:
        fix = "Every call is blocked until it answers. Then run this again, to check the ledger."
        yield Finding("ledger", "problem", str(error), fix)


def _check_notices(home: Home) -> Iterator[Finding]:
    if failed := notices.last_failures(home.path):
        for name, cause in failed.causes.items():
            message = f"The notice of {failed.time} did not reach {name}. {cause}"
            yield Finding("notify", "warning", message, _TRY_AGAIN)


def _try_notices(home: Home, policy: Policy) -> Iterator[Finding]:
    settings = policy.settings.notify
    notice = notices.notice_of(settings, "00000000", "trial", os.getcwd(), ["trial"])
    notice["text"] = f"This is a trial from Gateseal on {notice['machine']}. Nothing is held."
    results = notices.send(notices.Job(settings, notice, str(home.path)))
    for name, cause in results.items():
        if cause:
            yield Finding("notify", "problem", f"A trial did not reach {name}. {cause}", _TRY_AGAIN)
        else:
            yield Finding("notify", "ok", f"A trial was sent to {name}.")
    if not results:
        message = "Nobody is told of a held call: no desktop is in use, and [notify] names nobody."
        yield Finding("notify", "warning", message, "Add a URL to notify.urls in the policy.")


def _check_ledger(home: Home, policy: Policy | None) -> Iterator[Finding]:
    home.store.head()  # The checks below would take a store that is down for a damaged one.
    yield home_checks.check_custody(home)
    yield (ledger := home_checks.check_chain(home))
    yield from home_checks.check_approvers(home)
    if policy and ledger.status == "ok":
        yield from _check_network(home, policy)
        yield from home_checks.check_anchors(anchoring_status(home, policy.settings.anchor))
        yield home_checks.check_undo(home, policy.settings.undo)


def _check_network(home: Home, policy: Policy) -> Iterator[Finding]:
    settings = policy.settings
    is_judged = settings.isolate.network == "policy"
    if is_judged:
        yield Finding("network", "ok", "Under --isolate, each connection answers to the policy.")
    for name, entry in settings.credentials.items():
        if not is_judged:
            message = f"credentials.{name} needs the proxy, so --isolate will not launch."
            yield Finding("network", "problem", message, 'Set isolate.network = "policy".')
        elif not os.environ.get(entry.variable):
            message = f"{entry.variable} is not set here, so credentials.{name} adds nothing."
            yield Finding("network", "warning", message, "Set it where you start `gateseal run`.")
    if last := next(home.store.records(Selection(kind="connected"), newest_first=True), None):
        data, hosts = last.read_body().data, ", ".join(traffic_in(last.read_detail()))
        made = f"Cycle {data['cycle']} made {msgspec.convert(data, Traffic).describe()}"
        yield Finding("network", "ok", visible(f"{made}: {shorten(hosts, 300) or '(erased)'}."))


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
        if found.gates or found.unreadable or _is_in_use(found.host, places)
        for finding in _check_host(found, home)
    ]
    if any(found.gates for found in surveys):
        return findings
    # One host may be left out on purpose, but with hosts here and none gated, nothing is protected.
    return [replace(finding, status="problem") for finding in findings] or [
        Finding("hosts", "warning", "No agent host was found.", "Run: gateseal install HOST")
    ]


def _is_in_use(host: Host, places: Places) -> bool:
    return places.folder(host).is_dir() or any(map(shutil.which, host.programs))


def _check_host(found: Survey, home: Home) -> Iterator[Finding]:
    """There is an `ok` finding for each hook that is loaded and blocks."""
    host = found.host
    for why in found.unreadable.values():
        yield Finding(
            host.name, "problem", why, f"Mend that file, or {host.title} will pass over it."
        )
    for scope, gate in found.gates:
        faults = [*obstacles(found, scope, gate), *_try_hook(host, scope, gate, home)]
        yield from (Finding(host.name, each.status, each.message, each.fix) for each in faults)
        if not any(fault.status == "problem" for fault in faults):
            untried = " (experimental)" if host.experimental else ""
            yield Finding(
                host.name, "ok", f"The hook in {gate.file.path} is on, and blocks{untried}."
            )
            if client_in(host, gate.command):
                yield Finding("client", "ok", f"That hook uses {client_in_use(gate.command)}.")
    if not found.gates:
        yield Finding(host.name, "warning", f"{host.title} is not gated.", reinstall(host, "user"))
    for twice in duplication(found):
        yield Finding(host.name, twice.status, twice.message, twice.fix)


def obstacles(found: Survey, scope: Scope, gate: Entry) -> Iterator[Obstacle]:
    """What the settings alone show to be wrong with one hook."""
    host, path, again = found.host, gate.file.path, reinstall(found.host, scope)
    if why := host.why_ignored(gate.file):
        message = f"{host.title} passes over all of {path}, because {why}."
        yield Obstacle("problem", message, "Mend that.")
    for switch in found.switches_against(scope, gate):
        yield Obstacle("problem", f"The hook is switched off by {switch}.", switch.fix)
    if not gate.sees_every_call:
        yield Obstacle("problem", f"The hook in {path} misses some calls.", again)
    if host.gives_up_early(gate.handler):
        message = f"The timeout in {path} is so short that a held call could run unapproved."
        yield Obstacle("problem", message, again)
    events = {entry.event for entry in host.entries_in(gate.file)}
    expected = filter(None, (host.settings_changed, *host.reports))
    if missing := [name for name in expected if name not in events]:
        yield Obstacle("warning", f"{path} has no Gateseal hook for {', '.join(missing)}.", again)
    if host.prompt and host.prompt not in events:
        message = f"The hook in {path} is too old to answer {host.title}'s own permission prompts."
        yield Obstacle("warning", message, again)
    if scope == "managed" and (loose := _not_roots_alone(path)):
        # A host that loads the file even so has it no longer out of an agent's reach.
        message = f"{loose} can be changed without root, which managed settings must not be."
        quoted = shlex.quote(str(loose))
        fix = f"Run: chown root {quoted}; chmod go-w {quoted}"
        yield Obstacle("problem" if host.skips_managed_unless_roots else "warning", message, fix)
    elif path.stat().st_mode & 0o002:
        yield Obstacle("warning", f"Any user can change {path}.", "Take that away with chmod o-w.")
    yield from host.obstacles(found, scope, gate)


def first_problem(found: Survey, scope: Scope, gate: Entry) -> Obstacle | None:
    return next((each for each in obstacles(found, scope, gate) if each.status == "problem"), None)


def duplication(found: Survey) -> Iterator[Obstacle]:
    if len(found.gates) > 1:
        paths = " and ".join(str(gate.file.path) for _, gate in found.gates)
        message = f"{paths} each have the hook, so a held call needs an approval for each."
        fix = f"Keep one: gateseal uninstall {found.host.name}{flag_for(found.gates[0][0])}"
        yield Obstacle("warning", message, fix)


def _not_roots_alone(path: Path) -> Path | None:
    for each in (path, path.parent):
        if (status := each.stat()).st_uid != 0 or status.st_mode & 0o022:
            return each
    return None


def _try_hook(host: Host, scope: Scope, gate: Entry, home: Home) -> Iterator[Obstacle]:
    hook, elsewhere = f"The hook in {gate.file.path}", other_home_in(host, gate.command, home)
    if elsewhere is not None:
        fix = "Check that one too, by giving it as --home."
        yield Obstacle("warning", f"{hook} uses another home, {elsewhere}.", fix)
    # A project's files may be a stranger's, so only the very command that `install` writes is run.
    if scope == "project" and (elsewhere is not None or not is_intact(host, gate)):
        message = f"{hook} is not as Gateseal writes it, so it was not tried."
        yield Obstacle("problem", message, reinstall(host, scope))
    elif failure := failure_to_block(host, gate.command, home):
        fix = f"Mend any problem above first, since it may be the cause. {reinstall(host, scope)}"
        yield Obstacle("problem", f"{hook} was tried, and {failure}", fix)
