"""The one place where an action is judged."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gateseal.action import Action
from gateseal.effects.model import PRIVATE_ADDRESS, Effect, Surroundings
from gateseal.policy.conditions import Scene, any_holds, any_might_hold, has_gap
from gateseal.policy.model import DEFAULT_RULE, PROJECT_PREFIX, Candidate, Limit, Policy, Rule
from gateseal.policy.ruling import STRICTNESS, Decision, Quota, Reason, Ruling

MAX_PROJECT_WORK = 200_000_000
"""Weights times characters judged: what a stranger's file may make one action cost."""

_WORK_OF_A_TRY = 1000
_WORK_OF_A_GLOB = 200
_DEFAULT_MESSAGES: dict[Decision, str] = {
    "allow": "No rule stops this.",
    "ask": "No rule allows this, and the policy asks about everything else.",
    "deny": "No rule allows this, and the policy denies everything else.",
}


def decide(
    policy: Policy,
    action: Action,
    effects: Sequence[Effect],
    surroundings: Surroundings,
    project_policy: Policy | None = None,
) -> Ruling:
    """Each effect gets its strictest rule, or the default; the action, its strictest effect."""
    effects = tuple(effects) or (Effect(kind="call", source=action.tool),)
    scene = Scene(action, surroundings)
    reasons: list[Reason] = []
    quotas: dict[str, Quota] = {}

    unmatched = _apply(policy, scene, effects, reasons, quotas)
    if policy.default != "allow":
        message = _DEFAULT_MESSAGES[policy.default]
        reasons += (Reason(DEFAULT_RULE, policy.default, effect, message) for effect in unmatched)

    for effect in effects:
        if PRIVATE_ADDRESS in effect.risks and not _is_named(policy, effect, scene):
            message = (
                "Such an address is closed until a rule of the policy names it, as in "
                f'unless = {{ host = "{effect.host}", port = {effect.port} }}.'
            )
            reasons.append(Reason("gateseal.private-address", "deny", effect, message))

    if project_policy is not None:
        if _too_costly(project_policy, scene, effects):
            message = f"{project_policy.name} has too many patterns to try on an action this large."
            reasons.append(Reason(PROJECT_PREFIX + "too-costly", "deny", effects[0], message))
        else:
            _apply(project_policy, scene, effects, reasons, quotas)

    if not reasons:
        reasons.append(Reason(DEFAULT_RULE, "allow", effects[0], _DEFAULT_MESSAGES["allow"]))
    reasons.sort(key=lambda reason: -STRICTNESS[reason.decision])
    return Ruling(reasons[0].decision, tuple(reasons), effects, tuple(quotas.values()))


def waive(
    ruling: Ruling, policies: Sequence[Policy], waiver_for: Callable[[Reason], str | None]
) -> Ruling:
    """The ruling, made an `allow` if each of its questions has a waiver. Otherwise it is unchanged.

    So a person who is asked at all is shown everything that a rule objects to.
    """
    if not is_waivable(ruling, policies):
        return ruling
    waived = []
    for reason in ruling.deciding_reasons:
        if (waiver := waiver_for(reason)) is None:
            return ruling
        message = f"A person has waived this, by waiver {waiver}."
        waived.append(Reason(reason.rule, "allow", reason.effect, message, waiver))
    reasons = (*waived, *ruling.reasons[len(waived) :])
    return Ruling("allow", reasons, ruling.effects, ruling.quotas)


def is_waivable(ruling: Ruling, policies: Sequence[Policy]) -> bool:
    """Only a plain `ask` is. A `deny` rule that asks because it is in doubt is still a denial."""
    waivable = {DEFAULT_RULE} | {
        rule.name
        for policy in policies
        for rule in policy.rules
        if rule.decision == "ask" and not (rule.protected or rule.once)
    }
    return ruling.decision == "ask" and {each.rule for each in ruling.deciding_reasons} <= waivable


def _apply(
    policy: Policy,
    scene: Scene,
    effects: Sequence[Effect],
    reasons: list[Reason],
    quotas: dict[str, Quota],
) -> list[Effect]:
    """Add a reason for each match, and return the effects that are left to the default."""
    unmatched = []
    tool_is_listed = False
    for effect in effects:
        candidates = policy.candidates(scene.action.tool, effect)
        if not candidates:
            unmatched.append(effect)
            continue
        found: dict[str, Reason] = {}
        is_stopped, each_is_allowed, names_tool = False, True, False
        # Risks are judged apart, so that what excuses or allows one says nothing of the others.
        for aspect in _one_for_each_risk(effect) if len(effect.risks) > 1 else (effect,):
            is_allowed, is_vague = False, has_gap(aspect)
            for candidate in candidates:
                rule = candidate.rule
                stops = rule.decision != "allow"
                if rule.limit and _is_counted(candidate, aspect, scene):
                    quota = _quota(rule, rule.limit, effect, scene)
                    if quota.count < quotas.setdefault(quota.counter, quota).count:
                        quotas[quota.counter] = quota
                if not any_holds(candidate.when, aspect, scene, stops):
                    if is_vague and stops and _might_stop(candidate, aspect, scene):
                        found.setdefault(rule.name, _question(rule, effect))
                elif not _is_excepted(candidate, aspect, scene):
                    found[rule.name] = Reason(rule.name, rule.decision, effect, rule.reason)
                    is_allowed = is_allowed or not stops
                    # A protect rule only tightens: its `ask` must not replace a default of `deny`.
                    is_stopped = is_stopped or (stops and not rule.protected)
                    if policy.default != "allow" and not names_tool:
                        names_tool = any_holds(candidate.when_naming_tool, aspect, scene, stops)
            each_is_allowed = each_is_allowed and is_allowed
        reasons += found.values()
        # One rule is enough to stop an effect, but to let it by each of its risks needs one.
        if is_stopped or each_is_allowed:
            tool_is_listed = tool_is_listed or names_tool
        else:
            unmatched.append(effect)
    # The call has no path or program of its own, so `{ tool = "Read", path = "docs/**" }` could
    # never match it. A rule that names the tool speaks for the call as well as for what it does.
    return [effect for effect in unmatched if effect.kind != "call" or not tool_is_listed]


def _is_named(policy: Policy, effect: Effect, scene: Scene) -> bool:
    """Whether the user has let this host by, in words that would not let just any host by."""
    tests = tuple(
        clause.conditions
        for rule in policy.rules
        for clause in (rule.when if rule.decision == "allow" else rule.unless)
        if not clause.built_in
    )
    stranger = replace(effect, host="any.other.host.invalid")
    return any(
        any_holds((test,), effect, scene, False) and not any_holds((test,), stranger, scene, False)
        for test in tests
    )


def _one_for_each_risk(effect: Effect) -> list[Effect]:
    return [replace(effect, risks=(risk,)) for risk in effect.risks]


def _is_excepted(candidate: Candidate, effect: Effect, scene: Scene) -> bool:
    if candidate.rule.decision == "allow":
        # An allow rule's exception stops actions, and so applies wherever it might.
        return any_might_hold(candidate.unless, effect, scene)
    return any_holds(candidate.unless, effect, scene, False)


def _is_counted(candidate: Candidate, effect: Effect, scene: Scene) -> bool:
    """A limit stops actions too, so being vague must not get one past its count."""
    is_meant = any_might_hold(candidate.when, effect, scene)
    return is_meant and not any_holds(candidate.unless, effect, scene, False)


def _might_stop(candidate: Candidate, effect: Effect, scene: Scene) -> bool:
    """Whether the rule would apply, if what is not known of the effect turned out badly."""
    is_meant = any_might_hold(candidate.when_written_by_user, effect, scene)
    return is_meant and not _is_excepted(candidate, effect, scene)


def _question(rule: Rule, effect: Effect) -> Reason:
    """Even a rule that denies only asks, since a person can find out what the gate cannot."""
    message = f"{rule.reason} Whether that applies here is not known. Spell out the value."
    return Reason(rule.name, "ask", effect, message)


def shared_counter(name: str, seconds: int | None) -> str:
    """Each window has its own, since a charge is forgotten once its window has passed."""
    return f"counter:{seconds}:{name}"


def _quota(rule: Rule, limit: Limit, effect: Effect, scene: Scene) -> Quota:
    counter = shared_counter(rule.counter, limit.seconds) if rule.counter else rule.name
    if rule.name.startswith(PROJECT_PREFIX):
        # Whatever it is called, a project's counter is none of the user's.
        counter = f"{PROJECT_PREFIX}{counter.removeprefix(PROJECT_PREFIX)}"
        counter += f" {scene.surroundings.project}"
    if limit.seconds is None:
        counter += f" {scene.action.session}"
    return Quota(rule.name, effect, counter, limit.count, limit.seconds, limit.spelling)


def _too_costly(policy: Policy, scene: Scene, effects: Sequence[Effect]) -> bool:
    work = 0
    for rule in policy.rules_for(scene.action.tool):
        for clause in (*rule.when, *rule.unless):
            work += _WORK_OF_A_TRY * len(effects)
            for condition in clause.conditions:
                if condition.weight:
                    size = sum(
                        _WORK_OF_A_GLOB + condition.size(effect, scene) for effect in effects
                    )
                    work += condition.weight * size
            if work > MAX_PROJECT_WORK:
                return True
    return False
