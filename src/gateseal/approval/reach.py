"""Whether a connection is part of a call that a person has answered for.

Such a call stops at the gate twice: at its hook, and then at the sandbox's proxy. The gate and the
verifier both ask here, of the two records' details, whether the second question is a new one.
"""

import re
from typing import Any

import msgspec
from msgspec import Struct

from gateseal.action import CONNECT_TOOL
from gateseal.addresses import plain_remote
from gateseal.approval.waiver import Seen

_SETS_OF_REFS = frozenset({"HEAD", "--all", "--branches", "--tags"})


class _Reason(Struct, frozen=True):
    rule: str
    decision: str
    effect: Seen
    waiver: str | None = None


class _Action(Struct, frozen=True):
    tool: str
    input: dict[str, Any] = {}


class _Detail(Struct, frozen=True):
    action: _Action
    effects: list[Seen]
    reasons: list[_Reason]


class _Update(Struct, frozen=True):
    ref: str


def is_part_of(connection: object, call: object) -> bool:
    asked, answered = _read(connection), _read(call)
    questions = [each for each in asked.reasons if each.decision != "allow"]
    if asked.action.tool != CONNECT_TOOL or not questions:
        return False
    return all(_was_answered(each, asked.action, answered) for each in questions)


def single_use(connection: object) -> str | None:
    """What names a request that one answer lets through only once: any that has a risk."""
    asked = _read(connection)
    is_risky = any(each.effect.risks for each in asked.reasons)
    return str(asked.action.input.get("request")) if is_risky else None


def _read(detail: object) -> _Detail:
    return msgspec.convert(detail, _Detail, from_attributes=True)


def _was_answered(question: _Reason, asked: _Action, call: _Detail) -> bool:
    effect = question.effect
    # The person was shown the same rule, about the same risks.
    shown = [
        each.effect
        for each in call.reasons
        if each.rule == question.rule and (each.decision == "ask" or each.waiver)
        if {*effect.risks} <= {*each.effect.risks}
    ]
    if not effect.risks:
        return any(_reaches(each, effect) for each in shown)
    # And the call names the very thing that is to be changed.
    text = msgspec.json.encode(call.action.input).decode()
    words = {*re.split(r"[\s'\"\\:+?;&|()]+", text)}
    if effect.push:
        sources = {source for each in call.effects for source in each.push[1:]}
        names = {_short(word) for word in words | sources}
        updates = msgspec.convert(asked.input.get("updates"), list[_Update])
        is_named = all(_short(update.ref) in names for update in updates)
        path = str(asked.input.get("path")).removesuffix("/git-receive-pack")
        spellings = (f"{effect.host}{port}{path}" for port in ("", f":{effect.port}"))
        meant = {remote for each in shown if each.push for remote in _remotes(each, text)}
        is_there = any(plain_remote(each).lower() in meant for each in spellings)
        return is_there and (is_named or bool(sources & _SETS_OF_REFS))
    paths = {"/" + word.removeprefix("//").partition("/")[2] for word in words if "/" in word}
    is_sent = any(_reaches(each, effect) and each.method == effect.method for each in call.effects)
    return bool(shown) and is_sent and asked.input.get("path") in paths


def _remotes(push: Seen, text: str) -> list[str]:
    """Where the person was told that it goes. Failing that, what the call's own text names."""
    if push.address and push.address != "?":
        return push.address.lower().split(" and ")
    return [plain_remote(word) for word in re.split(r"[\s'\"\\;&|()]+", text.lower())]


def _reaches(named: Seen, effect: Seen) -> bool:
    is_there = named.host == effect.host and named.port in (None, effect.port)
    # A redirect turns any request into a GET.
    return is_there and (named.method is None or effect.method in (None, "GET", named.method))


def _short(ref: str) -> str:
    return re.sub("^(refs/)?(heads|tags)/", "", ref)
