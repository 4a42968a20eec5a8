"""What "the same call" means, for a call that comes to the gate more than once.

| It comes again because                       | The later arrival gets                    |
|----------------------------------------------|-------------------------------------------|
| A reply was lost, and the request is resent  | The sealed answer                         |
| A host hands one call to several hooks       | The sealed answer, once for each hook     |
| An MCP server asked for another round        | The first round's release                 |
| It stops at a hook, and then the MCP proxy   | A release of its own, by a pass, once     |
| It stops at a hook, and then connects        | A release of its own, while it runs       |
| The host asks its own permission for it      | A yes, once, while it has yet to end      |
| The host reports that it has run             | Matched to its release                    |

Each arrival is judged afresh before it gets here, so nothing here outranks a denial. And nothing
here answers a question that a person was not asked the first time.

An agent that tries again after a hold makes a new call. What joins that to a grant is the text
that was signed, `Proposal.identity`.
"""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateseal import strictjson
from gateseal.action import CONNECT_TOOL, Action
from gateseal.approval import reach
from gateseal.clock import DAY, HOUR, SECOND, parse_time
from gateseal.gate import definitions
from gateseal.gate.interface import Answer, Delivery, Match, Round
from gateseal.gate.judge import Judged, Question, rule_names
from gateseal.gate.waivers import has_passed
from gateseal.policy import Ruling
from gateseal.store.working import Topic, WorkingState
from gateseal.store.writer import Entry
from gateseal.text import sha256

MOST_ROUNDS = 32

_ANSWER_KEPT = 300 * SECOND
_PASS_KEPT = 60 * SECOND
_REPORT_AWAITED = DAY
_CONNECTIONS_AWAITED = HOUR
# Codex may try a long command in its sandbox first, and ask only when that fails.
_PROMPT_AWAITED = HOUR


def fingerprint(action: Action) -> str:
    """Equal for two calls of one tool with one input, wherever they are made and by whom."""
    return _digest(action.tool, action.material_input)


def _placed(action: Action) -> str:
    """The fingerprint, in one session and one folder."""
    return _digest(action.session, action.cwd, fingerprint(action))


def _digest(*parts: Any) -> str:
    """Memos are filed under digests, so they hold nothing that would have to be erased."""
    return sha256(strictjson.dumps(parts))


# Answers that are given again


class _Given(Struct, frozen=True):
    seq: int
    answer: Answer
    asked: str | None
    deliveries: dict[str, str | None]
    """Each hook that has had the answer, with the nonce of its request."""
    expires: int


_ANSWERS = Topic("answer", _Given)


def earlier_answer(entry: Entry, call: Judged) -> Answer | None:
    """The sealed answer that still stands for this call, if this is only another arrival of it."""
    delivery = call.caller.delivery
    if delivery.round is not None:
        return first_round(entry, call, delivery.round)
    key = _answer_key(call.action, delivery)
    given = entry.store.recall(_ANSWERS, key, entry.now) if key else None
    if given is None or not _still_stands(entry, given, call):
        return None
    # A hook gets a call once. Under a new nonce, it is a new call that reuses an id.
    if delivery.hook in given.deliveries and not _is_resent(given, delivery):
        return None
    return given.answer


def note_answer(entry: Entry, call: Judged, answer: Answer) -> None:
    """Keep the answer for the call's other arrivals, and count this one."""
    delivery = call.caller.delivery
    if (key := _answer_key(call.action, delivery)) is None:
        return
    given = entry.store.recall(_ANSWERS, key, entry.now)
    if given is None or given.seq != answer.seq:
        # A ruling's reasons and effects quote the input, unmasked.
        bare = replace(answer, ruling=Ruling(answer.decision, (), ()))
        given = _Given(answer.seq, bare, call.asked, {}, entry.now + _ANSWER_KEPT)
    given.deliveries[delivery.hook] = delivery.nonce
    entry.store.remember(_ANSWERS, key, given, given.expires)


def _answer_key(action: Action, delivery: Delivery) -> str | None:
    name = delivery.call_id or delivery.nonce
    return None if name is None else _digest(name, _placed(action))


def _is_resent(given: _Given, delivery: Delivery) -> bool:
    return delivery.nonce is not None and given.deliveries[delivery.hook] == delivery.nonce


def _still_stands(entry: Entry, given: _Given, call: Judged) -> bool:
    if given.asked != call.asked:
        # The policy or the disk has changed. Only a release outlives that, if nothing objects now.
        return call.asked is None and given.answer.decision == "allow"
    if given.answer.ticket is None:
        return True
    # A hold stands only until it is answered.
    ticket = entry.store.ticket(given.answer.ticket, entry.now)
    return ticket is not None and ticket.state == "open"


def first_round(entry: Entry, call: Judged, round: Round) -> Answer | None:
    """The first round's release, unless the policy or the tool has given a new reason to ask."""
    release = entry.release_at(round.release)
    if release is None or call.ruling.decision == "deny":
        return None
    if round.number > MOST_ROUNDS or definitions.has_changed(call.action):
        return None
    if call.question and not (
        release.signed_for and {*rule_names(call.ruling)} <= {*release.rules}
    ):
        return None
    return Answer(replace(call.ruling, decision="allow"), release.seq)


# Passes: one approval for a call that stops at the gate twice


class _Pass(Struct, frozen=True):
    seq: int
    reach: str = ""


_PASSES = Topic("pass", _Pass)


def leave_pass(entry: Entry, call: Judged, release: int) -> int | None:
    """For a call whose grant is being spent. Returns when its pass expires, if it gets one."""
    if call.caller.delivery.stop != "first" or call.question is None:
        return None
    left, expires = _Pass(release, _reach(call, call.question)), entry.now + _PASS_KEPT
    entry.store.remember(_PASSES, _pass_key(call.action), left, expires)
    return expires


def take_pass(entry: Entry, call: Judged, question: Question) -> int | None:
    """The `seq` of this call's release at its first stop. A pass is gone once it is looked at."""
    key = _pass_key(call.action)
    if call.caller.delivery.stop != "second" or not (
        left := entry.store.recall(_PASSES, key, entry.now)
    ):
        return None
    entry.store.forget(_PASSES, key)
    # A hook cannot see a tool's definition, so its approver was not told of a change in that.
    if definitions.has_changed(call.action) or left.reach != _reach(call, question):
        return None
    return left.seq


def _pass_key(action: Action) -> str:
    # The MCP proxy knows neither the host's session nor its folder.
    return fingerprint(action) if action.tool.startswith("mcp:") else _placed(action)


def _reach(call: Judged, question: Question) -> str:
    """What the call would touch and run. That changes when a link or a script does."""
    touched = {
        _digest(each.kind, each.path, each.real_path, each.host, each.program, each.risks)
        for each in call.ruling.effects
        if each.kind != "call"
    }
    return _digest(sorted(touched), question.scripts)


# Connections: one answer for a call that stops at its hook, and then at the sandbox's proxy


class _Reaching(Struct, frozen=True):
    decided: int
    report_key: str
    used: list[str] = []
    """The digests of its requests that are let through only once."""


_REACHING = Topic("reaching", list[_Reaching])


def expect_connections(entry: Entry, call: Judged, release: int) -> int | None:
    """For a call that a person has signed for. Returns when that ends, if it may connect."""
    caller, cycle = call.caller, call.grounds["cycle"]
    reaches = any(effect.kind == "reach" for effect in call.ruling.effects)
    if not (reaches and caller.sandboxed and caller.reports_back) or cycle is None:
        return None
    running = [*_reaching(entry, cycle), _Reaching(release, _report_key(call.action))]
    entry.store.remember(_REACHING, str(cycle), running, entry.now + _CONNECTIONS_AWAITED)
    return entry.now + _CONNECTIONS_AWAITED


def take_part(entry: Entry, call: Judged) -> int | None:
    """The `seq` of a running call that this connection belongs to.

    The memo only says where to look. What was signed for is read from the ledger.
    """
    if call.action.tool != CONNECT_TOOL or (cycle := call.grounds["cycle"]) is None:
        return None
    running, once = _reaching(entry, cycle), reach.single_use(call.detail)
    for each in running:
        record = entry.store.record(each.decided)
        if record is None or record.detail is None or _digest(once) in each.used:
            continue
        data = call.home.writer.open(record).data
        if (
            "reach_expires" in data
            and not has_passed(
                entry.store, parse_time(data["reach_expires"]), entry.now, each.decided
            )
            and data["cycle"] == cycle
            and reach.is_part_of(call.detail, record.read_detail())
        ):
            each.used.extend([_digest(once)] if once else [])
            entry.store.remember(_REACHING, str(cycle), running, entry.now + _CONNECTIONS_AWAITED)
            return each.decided
    return None


def _reaching(entry: Entry, cycle: int) -> list[_Reaching]:
    """Those whose outcome has not been reported."""
    return [
        each
        for each in entry.store.recall(_REACHING, str(cycle), entry.now) or ()
        for awaited in entry.store.recall(_AWAITED, each.report_key, entry.now) or ()
        if awaited.decided == each.decided
    ]


# Reports of what a host ran


class Awaited(Struct, frozen=True, array_like=True):
    """A release whose outcome its host has yet to report."""

    decided: int
    fingerprint: str
    is_kept: bool = False


_AWAITED = Topic("call", list[Awaited])
_REPORTS: Topic[Match] = Topic("report", Match)  # type: ignore[arg-type]


def expect_report(entry: Entry, action: Action, decided: int, is_kept: bool) -> None:
    release = Awaited(decided, fingerprint(action), is_kept)
    _await(entry, action, [*_awaited(entry, action), release])


def next_awaited(store: WorkingState, executed: Action, now: int) -> Awaited | None:
    """What `take_awaited` would give, for the work that is too slow for its transaction."""
    return next(iter(store.recall(_AWAITED, _report_key(executed), now) or ()), None)


def take_awaited(entry: Entry, executed: Action) -> Awaited | None:
    """The oldest release that this report can be about."""
    awaited = _awaited(entry, executed)
    if not awaited:
        return None
    _await(entry, executed, awaited[1:])
    return awaited[0]


def earlier_match(entry: Entry, executed: Action, delivery: Delivery) -> Match | None:
    """For a report that is resent."""
    key = _answer_key(executed, delivery)
    return entry.store.recall(_REPORTS, key, entry.now) if key else None


def note_match(entry: Entry, executed: Action, delivery: Delivery, match: Match) -> None:
    if key := _answer_key(executed, delivery):
        entry.store.remember(_REPORTS, key, match, entry.now + _ANSWER_KEPT)


def _awaited(entry: Entry, action: Action) -> list[Awaited]:
    return entry.store.recall(_AWAITED, _report_key(action), entry.now) or []


def _await(entry: Entry, action: Action, calls: list[Awaited]) -> None:
    if calls:
        entry.store.remember(_AWAITED, _report_key(action), calls, entry.now + _REPORT_AWAITED)
    else:
        entry.store.forget(_AWAITED, _report_key(action))


def _report_key(action: Action) -> str:
    # The folder is left out, since a host reports another one after a `cd`. Without a call id,
    # only the input itself can tell which call a report is about.
    return sha256(f"{action.session} {action.call_id or fingerprint(action)}")


# A host's own permission prompts. One has no call id, and releases nothing.


class _Running(Struct, frozen=True):
    decided: int
    call_id: str
    asked: str | None


_PROMPTS = Topic("prompt", list[_Running])


def expect_prompt(entry: Entry, call: Judged, decided: int) -> None:
    running = _Running(decided, call.action.call_id, call.asked)
    _keep_running(entry, call.action, [*_running(entry, call.action), running])


def take_prompt(entry: Entry, call: Judged) -> bool:
    """Whether a release of this very call stands for its prompt. Each stands for one."""
    if not (running := _running(entry, call.action)):
        return False
    _keep_running(entry, call.action, running[:-1])
    if call.ruling.decision == "deny":
        return False
    if call.question is None:
        return running[-1].asked is not None or call.is_final
    return running[-1].asked == call.asked


def _running(entry: Entry, action: Action) -> list[_Running]:
    """The releases of this call whose outcome has not been reported."""
    return [
        release
        for release in entry.store.recall(_PROMPTS, _prompt_key(action), entry.now) or ()
        for awaited in _awaited(entry, replace(action, call_id=release.call_id))
        if awaited.decided == release.decided
    ]


def _keep_running(entry: Entry, action: Action, running: list[_Running]) -> None:
    entry.store.remember(_PROMPTS, _prompt_key(action), running, entry.now + _PROMPT_AWAITED)


def _prompt_key(action: Action) -> str:
    return _digest(action.principal, _placed(action))


RELEASING = (_ANSWERS, _PASSES, _REACHING, _PROMPTS)
"""The memos that can let a call through. A repair or a restore keeps none of them."""
