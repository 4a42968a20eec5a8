"""Which recorded actions a new policy would decide differently."""

import heapq
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial

import msgspec
from msgspec import Struct

from gateseal import strictjson
from gateseal.approval.waiver import SignedWaiver
from gateseal.clock import SECOND, parse_time
from gateseal.effects import Surroundings
from gateseal.evidence.policy_history.decisions import (
    Recorded,
    SurroundingsOf,
    open_decision,
    rule_again,
)
from gateseal.evidence.recent import Resting, check_recent
from gateseal.gate.judge import rule_names
from gateseal.home import Home
from gateseal.ledger.details import summarise_input
from gateseal.ledger.masking import MASK
from gateseal.ledger.records import Body, Record
from gateseal.policy import Decision, Policy, Quota, Reason, Ruling
from gateseal.policy.evaluator import waive
from gateseal.store.rows import Selection
from gateseal.text import sha256

UNDO_TOOL = "gateseal:undo"
SAVE_TOOL = "gateseal:save-policy"
"""The console's own action, which no policy of the user's judges."""

# A record with one of these continues an action that was held in an earlier one.
_CONTINUING = {"joins", "approved", "pass", "rejected"}


class Change(Struct, frozen=True, kw_only=True):
    """A recorded action that the new policy would decide differently."""

    seq: int
    time: str
    tool: str
    summary: str
    before: Decision
    after: Decision
    rules: tuple[str, ...]
    """Those that would decide it now."""
    approximate: bool
    """Part of its input was masked or kept only as a hash, and was judged in that form."""


class _Side:
    """One policy, with the limits that it would have used up so far."""

    def __init__(
        self, policy: Policy, surroundings: SurroundingsOf, project_file: Policy | None = None
    ) -> None:
        self._policy, self._surroundings, self._project_file = policy, surroundings, project_file
        self._charges: dict[str, deque[int]] = defaultdict(deque)
        self._owed: dict[str, tuple[Quota, ...]] = {}
        rules = (*policy.rules, *(project_file.rules if project_file else ()))
        self.windows = {rule.limit.seconds for rule in rules if rule.limit}
        """Of its limits, in seconds. None is a session."""

    def judge(self, call: str, detail: Recorded, moment: int, lifetimes: dict[str, int]) -> Ruling:
        own = self._project_file if self._is_its_project(detail.project) else None
        ruling = rule_again(self._policy, detail, self._surroundings(detail.project), own)
        # A waiver that released the action excuses the same questions, if this policy lets it.
        longest = self._policy.settings.approval.waiver_seconds * SECOND
        waived = {
            (each.rule, each.effect.kind, each.effect.path, each.effect.source): each.waiver
            for each in detail.reasons
            if each.waiver and lifetimes.get(each.waiver, longest + 1) <= longest
        }
        ruling = waive(
            ruling,
            [self._policy, *filter(None, [own])],
            lambda each: waived.get(
                (each.rule, each.effect.kind, each.effect.path, each.effect.source)
            ),
        )
        for quota in ruling.quotas:
            if self._used(quota, moment) >= quota.count:
                ruling = ruling.tightened(Reason(quota.rule, "deny", quota.effect, "limit"))
        if ruling.quotas and ruling.decision != "deny":
            self._owed[call] = ruling.quotas
        if ruling.decision == "allow":
            self.release(call, moment)
        return ruling

    def release(self, call: str, moment: int) -> None:
        """An action that this policy asks about is charged only if it did go on to run."""
        for quota in self._owed.pop(call, ()):
            self._charges[quota.counter].append(moment)

    def _is_its_project(self, project: str | None) -> bool:
        if not (project and self._project_file):
            return False
        folder = os.path.dirname(self._project_file.name)
        return os.path.realpath(project) == os.path.realpath(folder)

    def _used(self, quota: Quota, moment: int) -> int:
        charges = self._charges[quota.counter]
        while quota.seconds and charges and charges[0] <= moment - quota.seconds * SECOND:
            charges.popleft()
        return len(charges)


class Replay:
    """Iterating judges each recorded action under both policies, and yields where they differ.

    Effects are taken as they were recorded, so that what differs is the policy and not the disk.
    """

    def __init__(
        self,
        home: Home,
        saved: Policy | None,
        new: Policy,
        surroundings: Callable[[Policy, str | None], Surroundings],
        since: int | None = None,
        project_file: Policy | None = None,
    ) -> None:
        """With no `saved` policy, as when it is broken, the decisions of the time stand for it.

        `project_file` takes the place of what that project's own file said at the time.
        """
        self.replayed = 0
        self.waived = 0
        """Of those replayed, the ones that the new policy lets by only for a waiver."""
        self.skipped = 0
        """Records whose detail was erased, or whose action could not be understood at the time."""
        self.resting: Resting | None = None
        self._home, self._store, self._since = home, home.store, since
        self._sides = [_Side(new, partial(surroundings, new), project_file)]
        if saved:
            self._sides.append(_Side(saved, partial(surroundings, saved)))
        self._held: set[str] = set()

    def __iter__(self) -> Iterator[Change]:
        waivers = self._store.records(Selection(kind="waiver", details=False))
        signed = (msgspec.convert(each.check_hashes().data, SignedWaiver) for each in waivers)
        lifetimes = {each.waiver.id: each.waiver.lifetime for each in signed}
        for record in self._decisions():
            body, detail = open_decision(record)
            moment = parse_time(body.time)
            is_counted = self._since is None or moment >= self._since
            if detail is None:
                self.skipped += is_counted and _CONTINUING.isdisjoint(body.data)
                continue
            if detail.action.tool in (SAVE_TOOL, UNDO_TOOL):
                continue
            action = detail.action
            call = sha256(strictjson.dumps([action.tool, action.material_input, action.cwd]))
            if not self._continues(call, body):
                after, *before = (
                    side.judge(call, detail, moment, lifetimes) for side in self._sides
                )
                was = before[0].decision if before else body.data["decision"]
                if is_counted:
                    self.replayed += 1
                    self.waived += after.decision == "allow" and _rests_on_a_waiver(after)
                    if after.decision != was:
                        yield _change(body, detail, was, after)
            if body.data["decision"] == "allow":
                for side in self._sides:
                    side.release(call, moment)

    def _decisions(self) -> Iterator[Record]:
        """Those of the period, after any earlier ones that used up a share of a limit."""
        if self._since is None:
            return self._store.records(Selection(kind="decided"))
        windows = {seconds for side in self._sides for seconds in side.windows}
        since = self._since - max(filter(None, windows), default=0) * SECOND
        if checked := check_recent(self._home, since):
            self.resting = checked[1]
        wanted = Selection(kind="decided", start=checked[1].records if checked else 0, since=since)
        if None not in windows:
            return self._store.records(wanted)
        details = (open_decision(each)[1] for each in self._store.records(wanted))
        earlier = [
            Selection(kind="decided", session=session, until=since)
            for session in {detail.action.session for detail in details if detail}
        ]
        if not all(each.session for each in earlier):  # no index finds the calls that have none
            self.resting = None
            return self._store.records(Selection(kind="decided"))
        streams = map(self._store.records, [*earlier, wanted])
        return heapq.merge(*streams, key=lambda record: record.read_body().seq)

    def _continues(self, call: str, body: Body) -> bool:
        """A hold, each try while it waits, and its release or rejection are one action."""
        decision = body.data["decision"]
        is_let_by = decision == "allow" and call in self._held  # by a waiver, or a new policy
        if decision == "ask":
            self._held.add(call)
        else:
            self._held.discard(call)
        return is_let_by or not _CONTINUING.isdisjoint(body.data)


def _rests_on_a_waiver(ruling: Ruling) -> bool:
    return any(reason.waiver for reason in ruling.reasons)


def _change(body: Body, detail: Recorded, before: Decision, after: Ruling) -> Change:
    text = strictjson.dumps(detail.action.input)
    return Change(
        seq=body.seq,
        time=body.time,
        tool=detail.action.tool,
        summary=summarise_input(detail.action.input),
        before=before,
        after=after.decision,
        rules=tuple(rule_names(after)),
        approximate=MASK in text or '"sha256":' in text,
    )
