"""`gateseal install` and `uninstall`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateseal.cli.approver_keys import offer_first_enrolment
from gateseal.cli.options import EXIT_FAILED, HomeOption, PolicyOption
from gateseal.cli.output import say, warn
from gateseal.errors import InputError
from gateseal.gate import is_isolated
from gateseal.home import Home
from gateseal.hosts import HOSTS, Host, Places, Scope, host_named
from gateseal.hosts.base import flag_for, survey
from gateseal.policy import PolicySource

if TYPE_CHECKING:
    from gateseal.hosts.install import Plan

app = typer.Typer()

_CHOICES = ", ".join(name + " (experimental)" * host.experimental for name, host in HOSTS.items())

HostArgument = Annotated[str, typer.Argument(metavar="HOST", help=f"One of {_CHOICES}.")]
ProjectOption = Annotated[
    bool, typer.Option("--project", help="Only for the project in this folder.")
]
ManagedOption = Annotated[
    bool, typer.Option("--managed", help="In the system-wide settings, which takes root.")
]


@app.command()
def install(
    host_name: HostArgument,
    project: ProjectOption = False,
    managed: ManagedOption = False,
    mcp: Annotated[
        bool, typer.Option("--mcp", help="Also put the host's MCP servers behind the proxy.")
    ] = False,
    ingest: Annotated[
        bool, typer.Option("--ingest", help="Also seal each session's transcript when it ends.")
    ] = False,
    policy: PolicyOption = None,
    home: HomeOption = None,
) -> None:
    """Put the gate in front of an agent host's tool calls, and prove that it blocks."""
    from gateseal.hosts.install import ReadOnly, other_installations, plan_install
    from gateseal.hosts.probe import belongs_to_another, prove_installed

    host, scope = host_named(host_name), _scope(project, managed)
    places = _places(scope)
    if is_isolated():
        raise InputError("Hooks cannot be installed from inside an isolated run. Do it outside.")
    if ingest and not host.session_ended:
        raise InputError(f"Gateseal cannot read {host.title}'s transcripts. Leave out --ingest.")
    if mcp and managed:
        raise InputError("MCP servers are each user's own. Run --mcp without --managed.")
    if mcp and not host.wraps_servers:
        raise InputError(
            f"Gateseal does not edit {host.title}'s MCP servers, whose calls the hook judges too. "
            "Leave out --mcp. To add the proxy by hand, see `gateseal mcp --help`."
        )
    gate_home = _home_to_use(home, scope)
    plan = plan_install(host, scope, places, gate_home, policy, ingest=ingest)
    if policy is not None:
        PolicySource(policy).current()
    if not belongs_to_another(gate_home):
        gate_home.ensure().ensure_policy()
        PolicySource(policy or gate_home.policy_file).current()
    try:
        with plan.applied():
            prove_installed(host, plan.hooks_file, gate_home)
    except ReadOnly as error:
        say("\n".join(plan.by_hand()))
        how = "Use sudo, or add" if managed else "Add"
        raise InputError(
            f"{error} {how} what is printed above wherever that file is made, in place of any "
            "older entries of Gateseal's. Then run: gateseal doctor"
        ) from None
    _say_changes(host, plan)
    for python in other_installations(plan):
        warn(
            f"Warning: this replaced the hook of another installation, {python}. If another "
            "machine shares the file, every call there is now blocked."
        )
    say(f"  home    {gate_home.path}\n  policy  {policy or gate_home.policy_file}")
    say("Tried it: the hook blocks a forbidden call.")
    if mcp:
        from gateseal.mcp.host_config import wrap_servers

        folder = places.project if project else None
        for line in wrap_servers(
            host.name,
            user_home=places.user_home,
            project=folder,
            gate_home=gate_home.path,
            policy=policy,
        ):
            say(line)
    will_run = _warn_of_obstacles(host, scope, places)
    if not belongs_to_another(gate_home):
        offer_first_enrolment(gate_home)
    if not will_run:
        raise typer.Exit(EXIT_FAILED)
    say(f"Next: restart {host.title}, and keep `gateseal approve --watch` open in a terminal.")


@app.command()
def uninstall(
    host_name: HostArgument,
    project: ProjectOption = False,
    managed: ManagedOption = False,
    home: Annotated[Path | None, typer.Option("--home", hidden=True)] = None,
) -> None:
    """Take Gateseal out of a host's settings. The home and its ledger stay."""
    from gateseal.hosts.install import plan_uninstall
    from gateseal.mcp.host_config import unwrap_servers

    host, scope = host_named(host_name), _scope(project, managed)
    places = _places(scope)
    plan = plan_uninstall(host, scope, places)
    with plan.applied():
        if plan.changes:
            say(f"Removed Gateseal from {plan.hooks_file}. Restart {host.title} to apply that.")
        else:
            say(f"Gateseal is not in {plan.hooks_file}.")
    if not managed:
        folder = places.project if project else None
        for line in unwrap_servers(host.name, user_home=places.user_home, project=folder):
            say(line)
    for other, gate in survey(host, places).gates:
        is_installed = gate.file.path == places.files(host, other)[0]
        how = f"gateseal uninstall {host.name}{flag_for(other)}" if is_installed else "an editor"
        say(f"A hook remains in {gate.file.path}. To remove it, use {how}")
    _stop_idle_services({client.home for client in plan.replaced}, places)


def _stop_idle_services(homes: set[str], places: Places) -> None:
    """A hook that cannot be seen from here starts its service again when it needs one."""
    from gateseal.adapters.service import stop_service
    from gateseal.hosts.handlers import client_in

    for host in HOSTS.values():
        for _, gate in survey(host, places).gates:
            if client := client_in(host, gate.command):
                homes = homes - {client.home}
    for home in homes:
        if stop_service(Home(home)):
            say("Stopped the warm service.")


def _scope(project: bool, managed: bool) -> Scope:
    if project and managed:
        raise InputError("Give --project or --managed, not both.")
    return "project" if project else "managed" if managed else "user"


def _sudo_user(scope: Scope) -> str | None:
    """The agent will run as the one who typed sudo, with their settings and their home."""
    user = os.environ.get("SUDO_USER", "root")
    return user if scope == "managed" and os.geteuid() == 0 and user != "root" else None


def _places(scope: Scope) -> Places:
    user = _sudo_user(scope)
    return Places.here(Path(os.path.expanduser(f"~{user}")) if user else None)


def _home_to_use(chosen: Path | None, scope: Scope) -> Home:
    if (user := _sudo_user(scope)) is None:
        return Home(chosen)
    home = Home(chosen or os.environ.get("GATESEAL_HOME") or f"~{user}/.gateseal")
    if not home.exists:
        raise InputError(
            f"There is no home at {home.path}. Run `gateseal init` without sudo first."
        )
    return home


def _say_changes(host: Host, plan: "Plan") -> None:
    say(f"{'Installed' if plan.changes else 'Already installed'} in {plan.hooks_file}")
    for change in plan.changes:
        if change.after.path != plan.hooks_file and not change.after.is_plugin:
            say(f"Let {host.title} run it, in {change.after.path}")
        if change.recodes:
            say(f"Saved {change.after.path} as plain UTF-8: {host.title} could not have read it.")


def _warn_of_obstacles(host: Host, scope: Scope, places: Places) -> bool:
    """False if a setting keeps the new hook from running."""
    from gateseal.hosts.doctor import duplication, obstacles

    if host.experimental:
        warn(f"Warning: {host.title} support is experimental. It follows the documentation alone.")
    if host.note_on_installing:
        say(host.note_on_installing)
    if scope == "project":
        say("That file now holds this machine's paths, so keep it out of version control.")
    if scope == "managed":
        say(f"Other users of this machine cannot reach that home, so {host.title} is shut to them.")
    found = survey(host, places)
    gate = next(gate for each, gate in found.gates if each == scope)
    findings = [*obstacles(found, scope, gate), *duplication(found)]
    for finding in findings:
        warn(f"Warning: {finding.message} {finding.fix}")
    return all(each.status != "problem" or each.passes_by_itself for each in findings)
