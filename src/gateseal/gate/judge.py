"""From an action to its ruling, and to the question that a person would be asked.

Nothing here is recorded, and none of it runs under the store's lock. It takes as long as the input
is, and every other caller would wait meanwhile.
"""

import functools
import hashlib
import os
import stat
import sys
from pathlib import Path
from typing import Any, TypedDict

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateseal.action import Action
from gateseal.approval.proposal import Proposal, render, too_large_to_show
from gateseal.effects import Effect, Surroundings, effects_of, find_project
from gateseal.effects.relocations import variables_in
from gateseal.files import KB, MB
from gateseal.gate.interface import Caller
from gateseal.gate.session import Session
from gateseal.home import Home
from gateseal.ledger.details import describe_decision, labels_of, mask_proposal, summarise_input
from gateseal.ledger.kinds import Decided
from gateseal.policy import (
    Policy,
    PolicySource,
    Reason,
    Ruling,
    decide,
    exception_for,
    project_policy,
)
from gateseal.store.writer import Entry

FAULT_RULE = "gateseal.fault"

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp")
_LONGEST_EXCEPTION = 16 * KB
_LARGEST_HASHED = 256 * MB


class Question(Struct, frozen=True):
    """What a person is asked about an action, in every form that a ticket needs."""

    proposal: Proposal
    identity: str
    masked: str
    summary: str
    scripts: dict[str, str]
    """The digest of each script that it runs, so that an approval covers their text too."""
    exception: str | None
    """Policy text that would stop this question from recurring."""


class Grounds(TypedDict):
    """What every `decided` record says."""

    rules: list[str]
    policy: str | None
    cycle: int | None


class Judged:
    """One try at a call, with all that is needed to settle it."""

    def __init__(
        self,
        home: Home,
        policy: Policy,
        action: Action,
        caller: Caller,
        session: Session,
        cycle: int | None,
    ) -> None:
        self.home, self.policy, self.action, self.caller = home, policy, action, caller
        self.surroundings = surroundings_for(home, policy, caller, session.project)
        self.ruling = judge(policy, action, self.surroundings)
        self.grounds = Grounds(rules=rule_names(self.ruling), policy=policy.hash, cycle=cycle)
        self.question = self.word_question() if self.ruling.decision == "ask" else None
        self._detail = describe_decision(action, self.ruling)
        self._detail["project"] = session.project

    @property
    def asked(self) -> str | None:
        """The identity of the question that a person has to answer, if there is one."""
        return self.question.identity if self.question else None

    @property
    def is_final(self) -> bool:
        """Whether a release of this call also stands for the host's own permission prompt."""
        return self.question is not None or self.policy.settings.hooks.answer_prompts

    def word_question(self) -> Question:
        """Each wording has a nonce of its own, so a grant for one is good for no other."""
        scripts = script_digests(self.ruling)
        proposal = render(
            self.action,
            self.ruling,
            policy_hash=self.policy.hash,
            scripts=scripts,
            nonce=os.urandom(16).hex(),
            sandboxed=self.caller.sandboxed,
        )
        masked = mask_proposal(proposal)
        reasons = self.ruling.deciding_reasons
        exception = exception_for(reasons, self.surroundings, self.action, self.policy)
        if exception and len(exception) > _LONGEST_EXCEPTION:
            exception = None  # It spells out a whole input, which nobody would paste into a policy.
        summary = summarise_input(Proposal(masked).input)
        return Question(proposal, proposal.identity, masked, summary, scripts, exception)

    def seal(self, entry: Entry, record: Decided, **detail: Any) -> int:
        return entry.seal(record, self._detail | detail, labels_of(self.action))

    def masked_reasons(self, stricter: Ruling) -> list[Reason]:
        """The reasons of a ruling that has been made stricter since, as by a used-up limit.

        Masking is too slow to do under the lock. So each new reason borrows the masked form of its
        effect from the detail, or else names only the effect's kind.
        """
        judged, masked = self.ruling.reasons, self._detail["reasons"]
        effects = {self.ruling.effects[0]: self._detail["effects"][0]}
        effects |= {plain.effect: each.effect for plain, each in zip(judged, masked, strict=False)}
        added = [
            replace(reason, effect=effects.get(reason.effect) or Effect(kind=reason.effect.kind))
            for reason in stricter.reasons[: len(stricter.reasons) - len(judged)]
        ]
        return [*added, *masked]


def rule_names(ruling: Ruling) -> list[str]:
    return list(dict.fromkeys(reason.rule for reason in ruling.deciding_reasons))


def surroundings_for(
    home: Home, policy: Policy, caller: Caller, project: str | None
) -> Surroundings:
    variables = variables_in(caller.environment)
    around = _surroundings(
        home.path, tuple(policy.files), caller.user_home, caller.temporary, variables, project
    )
    return msgspec.structs.replace(around, copies=caller.copies) if caller.copies else around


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


def script_digests(ruling: Ruling) -> dict[str, str]:
    return {path: _digest(path) for path in {effect.script for effect in ruling.effects} if path}


def _digest(path: str) -> str:
    try:
        # Without O_NONBLOCK, a named pipe in a script's place would hang the gate.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return "(not an ordinary file)"
            if status.st_size > _LARGEST_HASHED:
                return f"(too large to hash: {status.st_size} bytes, changed {status.st_ctime_ns})"
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    except (OSError, ValueError):
        return "(missing or unreadable)"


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
