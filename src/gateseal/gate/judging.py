"""From an action to its ruling, with nothing recorded."""

import functools
import os
import sys
from pathlib import Path

from gateseal.action import Action
from gateseal.approval.proposal import too_large_to_show
from gateseal.effects import Effect, Surroundings, effects_of, find_project
from gateseal.effects.relocations import variables_in
from gateseal.gate.caller import Caller
from gateseal.home import Home
from gateseal.policy import Policy, PolicySource, Reason, Ruling, decide, project_policy

FAULT_RULE = "gateseal.fault"

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp")


def surroundings_for(
    home: Home, policy: Policy, caller: Caller, project: str | None
) -> Surroundings:
    variables = variables_in(caller.environment)
    return _surroundings(
        home.path, tuple(policy.files), caller.user_home, caller.temporary, variables, project
    )


def judge(policy: Policy, action: Action, surroundings: Surroundings) -> Ruling:
    effects = effects_of(action, surroundings)
    ruling = decide(policy, action, effects, surroundings, project_policy(surroundings.project))
    if ruling.decision == "ask" and (excess := too_large_to_show(action)):
        message = f"It needs approval, but has over {excess}, which is more than can be shown."
        return overruled(ruling, "gateseal.too-large", message)
    return ruling


def overruled(ruling: Ruling, rule: str, message: str) -> Ruling:
    """The ruling, made a denial by one of the gate's own rules."""
    return ruling.tightened(Reason(rule, "deny", ruling.effects[0], message))


def preview(home: Home, policy: Policy, action: Action, caller: Caller) -> Ruling:
    """The ruling on a session's first action. It needs no home, and so counts no quota."""
    project = find_project(action.cwd, caller.user_home)
    return judge(policy, action, surroundings_for(home, policy, caller, project))


def policy_without_a_home(home: Home, chosen: str | None) -> PolicySource:
    """For commands that record nothing: before there is a home, the preset that it would get."""
    if chosen is not None:
        return PolicySource(chosen)
    return PolicySource(home.policy_file if home.exists or home.policy_file.exists() else "coding")


def fault_ruling(cause: str, tool: str = "") -> Ruling:
    """The ruling on whatever could not be judged."""
    effect = Effect(kind="call", source=tool)
    return Ruling("deny", (Reason(FAULT_RULE, "deny", effect, cause),), (effect,))


@functools.lru_cache(maxsize=256)
def _surroundings(
    gate_home: Path,
    policy_files: tuple[str, ...],
    user_home: str,
    temporary: str | None,
    variables: tuple[tuple[str, str], ...],
    project: str | None,
) -> Surroundings:
    user_home = os.path.normpath(user_home)
    folders = list(_TEMPORARY)
    # TMPDIR=/ or TMPDIR=~ must not make everything scratch.
    if temporary and os.path.isabs(temporary) and not Path(user_home).is_relative_to(temporary):
        folders.insert(0, os.path.normpath(temporary))
    return Surroundings(
        home=user_home,
        project=project,
        temporary=tuple(dict.fromkeys(folders)),
        gate_home=str(gate_home),
        gate_files=(*_installation(project), *policy_files),
        variables=variables,
    )


def _installation(project: str | None) -> tuple[str, ...]:
    """Gateseal's code, and an environment made for it, where one stray file would run as it."""
    package = Path(__file__).parents[1]
    own_files = (str(package), str(Path(sys.executable).with_name("gateseal")))
    environment = Path(sys.prefix)
    # A project's own environment is the agent's to install into.
    shared = sys.prefix == sys.base_prefix or (project and environment.is_relative_to(project))
    return own_files if shared else (*own_files, str(environment))
