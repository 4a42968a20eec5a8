"""From an action to its ruling, and to the question that a person would be asked.

Nothing here is recorded, and none of it runs under the store's lock. It takes as long as the input
is, and every other caller would wait meanwhile.
"""

import functools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from msgspec import Struct
from msgspec.structs import replace

from gateseal import strictjson
from gateseal.action import Action
from gateseal.approval.proposal import Proposal, render, too_large_to_show
from gateseal.approval.waiver import Offer, Seen, is_within_terms
from gateseal.clock import SECOND
from gateseal.effects import Effect, Surroundings, effects_of, find_project
from gateseal.effects.relocations import variables_in
from gateseal.effects.tools import shell_command_of
from gateseal.files import KB
from gateseal.gate.bindings import push_lines, script_digests
from gateseal.gate.interface import Caller
from gateseal.gate.keeping import Keeping
from gateseal.gate.session import Session
from gateseal.gate.waivers import InForce, offer_for
from gateseal.home import Home
from gateseal.ledger.details import (
    describe_decision,
    excerpt,
    labels_of,
    mask_proposal,
    summarise_input,
)
from gateseal.ledger.kinds import Decided
from gateseal.ledger.masking import mask
from gateseal.policy import (
    Policy,
    PolicySource,
    Reason,
    Ruling,
    decide,
    exception_for,
    project_policy,
)
from gateseal.policy.authoring.exceptions import addressed
from gateseal.policy.evaluator import is_waivable, waive
from gateseal.store.writer import Entry
from gateseal.text import sha256

FAULT_RULE = "gateseal.fault"

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp")
_LONGEST_EXCEPTION = 16 * KB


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
    call: str
    offer: Offer | None
    """The waiver that can be signed with its grant."""
    is_a_push: bool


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
        find_waivers: Callable[[str], Sequence[InForce] | None],
        *,
        policy_is_fixed: bool,
    ) -> None:
        """`find_waivers` is given the call's digest, and only if some rule asks about it.

        It returns None to put the waivers aside, because a person has answered this very call.
        """
        self.home, self.policy, self.action, self.caller = home, policy, action, caller
        self.surroundings = surroundings_for(home, policy, caller, session.project, session.added)
        self.policy_is_fixed = policy_is_fixed
        self._project = session.project
        plain, self.keeping = _decide(policy, action, self.surroundings, caller.is_hosted)
        self.has_put_waivers_aside = False

        def usable(call: str) -> Sequence[InForce]:
            found = find_waivers(call)
            self.has_put_waivers_aside = found is None
            return found or ()

        self.ruling, self.waivers = _with_waivers(plain, policy, action, session.project, usable)
        self.detail = self._describe()
        terms = {each.waiver.id: each.terms for each in self.waivers}
        if terms and not is_within_terms(self.detail, terms):
            # Masking has changed something that the terms name, so nobody could verify this.
            self.ruling, self.waivers = _showable(plain, action), []
            self.detail = self._describe()
        self.grounds = Grounds(rules=rule_names(self.ruling), policy=policy.hash, cycle=cycle)
        self.question = self.word_question() if self.ruling.decision == "ask" else None

    @property
    def asked(self) -> str | None:
        """The identity of the question that a person has to answer, if there is one."""
        return self.question.identity if self.question else None

    @property
    def is_final(self) -> bool:
        """Whether a release of this call also stands for the host's own permission prompt."""
        if self.question or self.policy.settings.hooks.answer_prompts:
            return True
        if any(each.terms.offer.call for each in self.waivers):
            return True
        # Nobody has seen the rest of this call, so a waiver speaks only for what it names.
        waived = {reason.effect for reason in self.ruling.reasons if reason.waiver}
        commands = {effect.source for effect in waived}
        return bool(waived) and all(
            effect in waived
            or (effect.kind == "call" and not effect.risks)
            or (effect.source in commands and not (effect.may_change_files or effect.host))
            for effect in self.ruling.effects
        )

    def word_question(self) -> Question:
        """Each wording has a nonce of its own, so a grant for one is good for no other."""
        scripts = script_digests(self.ruling.effects)
        pushes = list(push_lines(self.ruling.effects))
        proposal = render(
            self.action,
            self.ruling,
            policy_hash=self.policy.hash,
            scripts=scripts,
            nonce=os.urandom(16).hex(),
            sandboxed=self.caller.sandboxed,
            project=self._project,
            pushes=pushes,
            can_be_run=shell_command_of(self.action) is not None,
        )
        masked = mask_proposal(proposal)
        reasons = self.ruling.deciding_reasons
        exception = exception_for(reasons, self.surroundings, self.action, self.policy)
        # Nobody would paste a whole input into a policy.
        is_short = exception and len(exception) <= _LONGEST_EXCEPTION
        usual = str(self.home.policy_file)
        exception = addressed(exception, self.policy, usual) if exception and is_short else None
        summary = summarise_input(Proposal(masked).input)
        call = _call_digest(self.action, scripts)
        return Question(
            proposal=proposal,
            identity=proposal.identity,
            masked=masked,
            summary=summary,
            scripts=scripts,
            exception=exception,
            call=call,
            offer=self._offer(call),
            is_a_push=bool(pushes),
        )

    def _offer(self, call: str) -> Offer | None:
        policy, action, surroundings = self.policy, self.action, self.surroundings
        policies = _policies(policy, self._project)
        if not (policy.settings.approval.waiver_seconds and is_waivable(self.ruling, policies)):
            return None

        @functools.cache
        def rules_against(effect: Effect) -> list[str]:
            return rule_names(decide(policy, action, [effect], surroundings, *policies[1:]))

        return offer_for(
            self.ruling.deciding_reasons, surroundings, action.session, call, rules_against
        )

    def _describe(self) -> dict[str, Any]:
        project = self._project and mask(self._project)
        return describe_decision(self.action, self.ruling) | {"project": project}

    def seal(self, entry: Entry, record: Decided, **detail: Any) -> int:
        return entry.seal(record, self.detail | detail, labels_of(self.action))

    def masked_reasons(self, stricter: Ruling) -> list[Reason]:
        """The reasons of a ruling that has been made stricter since, as by a used-up limit.

        Masking is too slow to do under the lock. So each new reason borrows the masked form of its
        effect from the detail, or else names only the effect's kind.
        """
        judged, masked = self.ruling.reasons, self.detail["reasons"]
        effects = {self.ruling.effects[0]: self.detail["effects"][0]}
        effects |= {plain.effect: each.effect for plain, each in zip(judged, masked, strict=False)}
        added = [
            replace(
                reason,
                effect=effects.get(reason.effect) or Effect(kind=reason.effect.kind),
                message=excerpt(reason.message),
            )
            for reason in stricter.reasons[: len(stricter.reasons) - len(judged)]
        ]
        return [*added, *masked]


def rule_names(ruling: Ruling) -> list[str]:
    """The rules that decided it. For a release under waivers, those that were waived."""
    reasons = ruling.deciding_reasons
    waived = [reason for reason in reasons if reason.waiver]
    return list(dict.fromkeys(reason.rule for reason in waived or reasons))


def surroundings_for(
    home: Home, policy: Policy, caller: Caller, project: str | None, added: tuple[str, ...] = ()
) -> Surroundings:
    variables = variables_in(caller.environment)
    around = _surroundings(
        home.path, tuple(policy.files), caller.user_home, caller.temporary, variables, project
    )
    return replace(around, copies=caller.copies, added=added) if caller.copies or added else around


def judge(
    policy: Policy,
    action: Action,
    surroundings: Surroundings,
    find_waivers: Callable[[str], Sequence[InForce]] = lambda _: (),
    *,
    hosted: bool = True,
) -> Ruling:
    plain, _ = _decide(policy, action, surroundings, hosted)
    return _with_waivers(plain, policy, action, surroundings.project, find_waivers)[0]


def _decide(
    policy: Policy, action: Action, surroundings: Surroundings, hosted: bool
) -> tuple[Ruling, Keeping]:
    effects, own_rules = effects_of(action, surroundings), project_policy(surroundings.project)
    ruling = decide(policy, action, effects, surroundings, own_rules)
    keeping = Keeping(policy, ruling, surroundings, hosted)
    if keeping.effects != ruling.effects:
        ruling = decide(policy, action, keeping.effects, surroundings, own_rules)
    return ruling, keeping


def _with_waivers(
    ruling: Ruling,
    policy: Policy,
    action: Action,
    project: str | None,
    find_waivers: Callable[[str], Sequence[InForce]],
) -> tuple[Ruling, list[InForce]]:
    """The final ruling, and the waivers that it rests on."""
    if ruling.decision != "ask":
        return ruling, []
    call = _call_digest(action, script_digests(ruling.effects))
    longest = policy.settings.approval.waiver_seconds * SECOND
    waivers = {
        each.waiver.id: each
        for each in find_waivers(call)
        if each.terms.offer.call in (None, call) and each.waiver.lifetime <= longest
    }

    def waiver_for(reason: Reason) -> str | None:
        effect = Seen.of(reason.effect)
        return next((id for id in waivers if waivers[id].terms.excuses(reason.rule, effect)), None)

    ruling = waive(ruling, _policies(policy, project), waiver_for)
    used = dict.fromkeys(reason.waiver for reason in ruling.reasons if reason.waiver)
    return _showable(ruling, action), [waivers[id] for id in used]


def _policies(policy: Policy, project: str | None) -> list[Policy]:
    return [policy, *filter(None, [project_policy(project)])]


def _call_digest(action: Action, scripts: Mapping[str, str]) -> str:
    declared = [action.cost_cents, action.paths, action.network, action.risks]
    call = [action.tool, action.material_input, action.cwd, declared, scripts]
    return sha256(strictjson.dumps(call))


def _showable(ruling: Ruling, action: Action) -> Ruling:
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
