"""From a ruling to a sealed answer. Every release is made here."""

from msgspec.structs import replace

from gateseal.clock import SECOND, format_time
from gateseal.gate import definitions, messages, repeats, tickets
from gateseal.gate.interface import Answer
from gateseal.gate.judge import Judged, overruled, rule_names
from gateseal.gate.keeping import NotKept
from gateseal.gate.waivers import still_stands
from gateseal.ledger.details import masked_alike
from gateseal.ledger.kinds import Allowed, AllowedAsPart, AllowedByGrant, AllowedByPass, Denied
from gateseal.policy import Reason, Ruling
from gateseal.store.base import Store
from gateseal.store.tickets import Ticket
from gateseal.store.writer import Entry


class WaiverEnded(Exception):
    """The call has to be judged again. Nothing has been sealed."""


class AnswerUnusable(Exception):
    """Likewise, with the waivers that were put aside for a person's answer to this very call."""


def settle(entry: Entry, call: Judged, waited_on: str | None = None) -> Answer:
    """Answer one try at a call. All of it is one transaction, so it happens whole or not at all.

    `waited_on` is the ticket that this caller has just been waiting for.
    """
    limited = within_limits(call.ruling, entry.store, entry.now)

    # 1. Nothing earlier outranks a denial.
    if call.ruling.decision == "deny":
        return _deny(entry, call, limited)

    # 2. A call that has its answer already gets that again, and is paid for once.
    if earlier := repeats.earlier_answer(entry, call):
        return earlier

    # 3. A limit that is used up denies, whoever has signed.
    if limited.decision == "deny":
        return _deny(entry, call, limited)

    # 4. The ruling releases it. It was made outside this transaction, so its waivers are checked.
    if call.question is None:
        if not all(still_stands(call.home.writer, each, entry.now) for each in call.waivers):
            raise WaiverEnded
        waivers = [each.waiver.id for each in call.waivers] or None
        return _release(entry, call, Allowed(**call.grounds, waivers=waivers))

    # 5. A person has just signed for this call, at its first stop.
    if first_stop := repeats.take_pass(entry, call, call.question):
        return _release(entry, call, AllowedByPass(**call.grounds, left_by=first_stop), first_stop)
    if whole := repeats.take_part(entry, call):
        return _release(entry, call, AllowedAsPart(**call.grounds, part_of=whole))

    # 6. A person has signed for exactly this, and the grant is still good.
    if granted := tickets.take_grant(entry, call, call.question):
        return _spend(entry, call, *granted)

    # 7. A person has turned it down.
    if rejected := tickets.take_rejection(entry, call.question, waited_on):
        ruling = overruled(call.ruling, "gateseal.rejected", messages.rejected(rejected.message))
        return _deny(entry, call, ruling, rejected)

    # 8. Otherwise it waits for one, if the queue has room. But a waiver may spare the question.
    if call.has_put_waivers_aside and call.caller.present():
        raise AnswerUnusable
    if held := tickets.hold(entry, call, call.question):
        seq, ticket = held
        message = messages.held(call.ruling, ticket.id, call.home, call.caller.user_home)
        return Answer(call.ruling, seq, message, ticket.id)
    most = call.policy.settings.approval.max_pending
    message = f"{most} actions are waiting already, so the queue is full."
    return _deny(entry, call, overruled(call.ruling, "gateseal.queue-full", message))


def _release(entry: Entry, call: Judged, record: Allowed, held: int | None = None) -> Answer:
    """Whatever has to happen before any action runs belongs here, whichever step released it.

    `held` is an earlier record of the action that a person signed for, if one did.
    """
    # Keeping is too slow for this lock. So all of this is rolled back, a spent grant included.
    if call.keeping.is_owed:
        raise NotKept
    for quota in call.ruling.quotas:
        expires = None if quota.seconds is None else entry.now + quota.seconds * SECOND
        entry.store.charge(quota.counter, entry.now, expires)
    is_signed_for = isinstance(record, AllowedByGrant) or record.waivers
    if is_signed_for and (until := repeats.expect_connections(entry, call, entry.head.size)):
        record = replace(record, reach_expires=format_time(until))
    action = call.detail["action"]
    if held is not None and (earlier := entry.store.record(held)):
        action = masked_alike(call.action, action, earlier.read_detail().get("action", {}))
    seq = call.seal(entry, record, action=action)
    if call.caller.reports_back:
        repeats.expect_report(entry, call.action, seq, call.keeping.is_done)
        if call.is_final:
            repeats.expect_prompt(entry, call, seq)
    return Answer(replace(call.ruling, decision="allow"), seq, final=call.is_final)


def _spend(entry: Entry, call: Judged, ticket: Ticket, approved: int) -> Answer:
    if call.caller.definition is not None:
        definitions.accept(entry.store, call.action.tool, call.caller.definition)
    pass_expires = repeats.leave_pass(entry, call, release=entry.head.size)
    record = AllowedByGrant(
        **call.grounds,
        **tickets.names_of(ticket),
        approved=approved,
        pass_expires=None if pass_expires is None else format_time(pass_expires),
    )
    return replace(_release(entry, call, record, ticket.held), approved=approved)


def _deny(entry: Entry, call: Judged, ruling: Ruling, rejected: Ticket | None = None) -> Answer:
    record = replace(Denied(**call.grounds), rules=rule_names(ruling))
    if rejected:
        record = replace(record, ticket=rejected.id, rejected=rejected.answered)
    seq = call.seal(entry, record, reasons=call.masked_reasons(ruling))
    return Answer(ruling, seq, messages.denied(ruling))


def within_limits(ruling: Ruling, store: Store, now: int) -> Ruling:
    """The ruling, made a denial by any limit that is used up.

    The charges are in the store, so a restart gives nothing back.
    """
    for quota in ruling.quotas:
        since = -1 if quota.seconds is None else now - quota.seconds * SECOND
        if store.charged(quota.counter, since) >= quota.count:
            message = f"Its limit of {quota.spelling} is used up."
            ruling = ruling.tightened(Reason(quota.rule, "deny", quota.effect, message))
    return ruling
