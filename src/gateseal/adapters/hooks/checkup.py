"""Whether a host would really run Gateseal's hook, and whether that hook really blocks."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from gateseal.adapters.hooks import codex
from gateseal.adapters.hooks.handlers import client_in, gives_up_early, is_intact
from gateseal.adapters.hooks.hosts import CODEX, COPILOT, CURSOR, GEMINI, Host, Places, Scope
from gateseal.adapters.hooks.probe import failure_to_block
from gateseal.adapters.hooks.settings import SettingsFile
from gateseal.adapters.hooks.survey import Entry, Survey, entries_in
from gateseal.adapters.hooks.validity import why_ignored
from gateseal.errors import InputError
from gateseal.evidence.home_checks import Finding, Status
from gateseal.home import Home

_GEMINI_TRUSTING = ("TRUST_FOLDER", "TRUST_PARENT")


def is_in_use(host: Host, places: Places) -> bool:
    return places.folder(host).is_dir() or any(map(shutil.which, host.programs))


def check_host(found: Survey, home: Home) -> list[Finding]:
    """There is an `ok` finding for each hook that is loaded and blocks."""
    host = found.host
    findings = [
        Finding(host.name, "problem", why, f"Mend that file, or {host.title} will pass over it.")
        for why in found.unreadable.values()
    ]
    for scope, gate in found.gates:
        faults = [*obstacles(found, scope, gate), *_probe(host, scope, gate, home)]
        findings += faults
        if not any(fault.status == "problem" for fault in faults):
            untried = " (experimental)" if host.experimental else ""
            message = f"The hook in {gate.file.path} is on, and blocks{untried}."
            findings.append(Finding(host.name, "ok", message))
    if host is GEMINI and found.gates and not _gemini_trusts_the_project(found):
        message = f"Gemini CLI runs no hook in {found.places.project} until you trust that folder."
        findings.append(Finding(host.name, "warning", message, "Start gemini there, and trust it."))
    if not found.gates:
        fix = f"Run: gateseal install {host.name}"
        findings.append(Finding(host.name, "warning", f"{host.title} is not gated.", fix))
    return [*findings, *duplication(found)]


def why_ungated(found: Survey, *, brought: bool = False) -> str | None:
    """None if the settings show one hook with nothing in its way. Nothing is run."""
    if brought:
        blank = Entry(SettingsFile(Path()), found.host.before, (), {}, None)
        switches = found.switches_against("user", blank)
        return f"The hook is switched off by {switches[0]}." if switches else None
    why = f"Run: gateseal install {found.host.name}"
    for scope, gate in found.gates:
        problems = (each for each in obstacles(found, scope, gate) if each.status == "problem")
        if (problem := next(problems, None)) is None:
            return None
        why = f"{problem.message} {problem.fix}"
    return why


def obstacles(found: Survey, scope: Scope, gate: Entry) -> Iterator[Finding]:
    """What the settings alone show to be wrong with one hook."""
    host, path = found.host, gate.file.path
    reinstall = _reinstall(host, scope)
    if why := why_ignored(host, gate.file):
        message = f"{host.title} passes over all of {path}, because {why}."
        yield Finding(host.name, "problem", message, "Mend that.")
    for switch in found.switches_against(scope, gate):
        message = f"The hook is switched off by {switch}."
        yield Finding(host.name, "problem", message, "Remove that setting.")
    if not gate.sees_every_call:
        yield Finding(host.name, "problem", f"The hook in {path} misses some calls.", reinstall)
    if gives_up_early(host, gate.handler):
        message = f"The timeout in {path} is so short that a held call could run unapproved."
        yield Finding(host.name, "problem", message, reinstall)
    events = {entry.event for entry in entries_in(gate.file)}
    expected = filter(None, (host.settings_changed, *host.reports))
    if missing := [name for name in expected if name not in events]:
        message = f"{path} has no Gateseal hook for {', '.join(missing)}."
        yield Finding(host.name, "warning", message, reinstall)
    if host.prompt and host.prompt not in events:
        message = f"The hook in {path} is too old to answer {host.title}'s own permission prompts."
        yield Finding(host.name, "warning", message, reinstall)
    if scope == "managed" and (loose := _not_roots_alone(path)):
        # These two then skip the file. The others load it, but it is no longer out of reach.
        status: Status = "problem" if host in (GEMINI, COPILOT) else "warning"
        message = f"{loose} can be changed without root, which managed settings must not be."
        quoted = shlex.quote(str(loose))
        yield Finding(host.name, status, message, f"Run: chown root {quoted}; chmod go-w {quoted}")
    elif path.stat().st_mode & 0o002:
        message = f"Any user can change {path}."
        yield Finding(host.name, "warning", message, "Take that away with chmod o-w.")
    if host is CURSOR and path.is_symlink():
        message = f"Cursor is reported to pass over a hooks file that is a link, as {path} is."
        yield Finding(host.name, "warning", message, "Put the file itself there.")
    if host is CODEX and scope != "managed":
        yield from _codex_trust(found, scope, gate)


def duplication(found: Survey) -> Iterator[Finding]:
    if len(found.gates) > 1:
        paths = " and ".join(str(gate.file.path) for _, gate in found.gates)
        message = f"{paths} each have the hook, so a held call needs an approval for each."
        fix = f"Keep one: gateseal uninstall {found.host.name}{flag_for(found.gates[0][0])}"
        yield Finding(found.host.name, "warning", message, fix)


def flag_for(scope: Scope) -> str:
    return "" if scope == "user" else f" --{scope}"


def _reinstall(host: Host, scope: Scope) -> str:
    return f"Run: gateseal install {host.name}{flag_for(scope)}"


def _not_roots_alone(path: Path) -> Path | None:
    for each in (path, path.parent):
        if (status := each.stat()).st_uid != 0 or status.st_mode & 0o022:
            return each
    return None


def _codex_trust(found: Survey, scope: Scope, gate: Entry) -> Iterator[Finding]:
    config = next((file for file in found.files["user"] if file.path.suffix == ".toml"), None)
    if config is None:
        return
    if why := codex.distrust(config, gate):
        message = f"Codex skips the hook in {gate.file.path}, because it is {why}."
        yield Finding(CODEX.name, "problem", message, _reinstall(CODEX, scope))
    project = found.places.project
    if scope == "project" and project and not codex.trusts_project(config, project):
        message = f"Codex loads no hook from {project} until you trust that project."
        yield Finding(CODEX.name, "problem", message, codex.TRUST_THE_PROJECT)


def _gemini_trusts_the_project(found: Survey) -> bool:
    project, files = found.places.project, (*found.files["user"], *found.files["managed"])
    asks = all(file.get("security", "folderTrust", "enabled") is not False for file in files)
    if project is None or not asks:
        return True
    path = found.places.folder(GEMINI) / "trustedFolders.json"
    try:
        rules = SettingsFile.read(path, takes_comments=True).data
    except InputError:
        return False
    covering = [
        (len(folder), rule)
        for folder, rule in rules.items()
        if project.is_relative_to(Path(folder).parent if rule == "TRUST_PARENT" else folder)
    ]
    return max(covering, key=lambda each: each[0], default=(0, ""))[1] in _GEMINI_TRUSTING


def _probe(host: Host, scope: Scope, gate: Entry, home: Home) -> Iterator[Finding]:
    client = client_in(host, gate.command)
    elsewhere = bool(client) and os.path.realpath(client[5]) != os.path.realpath(home.path)
    if elsewhere:
        message = f"The hook in {gate.file.path} uses another home, {client[5]}."
        yield Finding(host.name, "warning", message, "Check that one too, by giving it as --home.")
    # A project's files may be a stranger's, so only the very command that `install` writes is run.
    if scope == "project" and (elsewhere or not is_intact(host, gate)):
        message = f"The hook in {gate.file.path} is not as Gateseal writes it, so it was not tried."
        yield Finding(host.name, "problem", message, _reinstall(host, scope))
    elif failure := failure_to_block(host, gate.command, home):
        message = f"The hook in {gate.file.path} was tried, and {failure}"
        fix = f"Mend any problem above first, since it may be the cause. {_reinstall(host, scope)}"
        yield Finding(host.name, "problem", message, fix)
