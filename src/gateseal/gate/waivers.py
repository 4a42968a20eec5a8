"""Which waivers are in force, and which one to offer. `approval/waiver.py` says what one is.

A waiver is kept only in the ledger. There is no working copy that could be edited or put back.
"""

import os
from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec import Struct

from gateseal.approval.grant import SignedGrant
from gateseal.approval.roster import RosterChange
from gateseal.approval.waiver import LONGEST, Excuse, Offer, Seen, SignedWaiver, Terms, Waiver
from gateseal.clock import DAY, parse_time
from gateseal.effects import Effect, Surroundings
from gateseal.effects.repository import work_tree
from gateseal.effects.workplaces import is_within
from gateseal.errors import VerificationError
from gateseal.ledger.masking import mask
from gateseal.ledger.records import Record
from gateseal.policy import Reason
from gateseal.store.base import Ledger
from gateseal.store.rows import Selection
from gateseal.store.writer import Writer

_MOST_EXCUSES = 20
_RISKS_OF_A_REPOSITORY = ({"git.push-main"}, {"git.discard"})
"""What a person can mean for a whole repository. Any other risk is waived for one exact call."""
_ANY_NEIGHBOUR = "a-file"


class InForce(Struct, frozen=True):
    seq: int
    waiver: Waiver
    terms: Terms


def in_force(
    writer: Writer, now: int, wanted: Callable[[Terms], bool] = lambda _: True
) -> Iterator[InForce]:
    """Newest first. Signatures are checked only for those whose terms are `wanted`."""
    for record in writer.store.records(Selection(kind="waiver"), newest_first=True):
        if parse_time(record.read_body().time) < now - LONGEST - DAY:
            return
        try:
            found = _read(record)
            if found and wanted(found.terms) and still_stands(writer, found, now):
                _check_signatures(writer, record)
                yield found
        except (VerificationError, msgspec.ValidationError):
            continue  # One that does not hold excuses nothing, and `verify` reports it.


def still_stands(writer: Writer, found: InForce, now: int) -> bool:
    """Whether nothing has ended it. A release asks this again, in its own transaction."""
    waiver, records, since = found.waiver, writer.store.records, found.seq
    if not waiver.is_live(now) or has_passed(writer.store, parse_time(waiver.expires), now, since):
        return False
    for record in records(Selection(kind="revoked", details=False)):
        if record.read_body().data.get("waiver") == waiver.id:
            return False
    # Its revocation may be among what a repair or a restore could not find.
    for record in records(Selection(start=since, kind="gap", details=False)):
        if record.read_body().data.get("why") != "archive":
            return False
    # It dies with its approver, even one who is enrolled again later.
    return not any(
        RosterChange.from_data(writer.open(record).data).ends(waiver.approver)
        for record in records(Selection(start=since, kind="approver", details=False))
    )


def has_passed(ledger: Ledger, end: int, now: int, since: int) -> bool:
    """Once a record from `since` on is dated past an end, setting the clock back does not help."""
    later = Selection(start=since, since=end, details=False)
    return now >= end or next(ledger.records(later), None) is not None


def _read(record: Record) -> InForce | None:
    """Unchecked. None if its terms have been erased, which ends it."""
    if record.detail is None:
        return None
    body = record.read_body()
    waiver = msgspec.convert(body.data, SignedWaiver).waiver
    return InForce(body.seq, waiver, waiver.read_terms(record.read_detail().get("terms")))


def _check_signatures(writer: Writer, record: Record) -> None:
    """The gate's own key is not enough: only an approver can make a waiver, or extend one."""
    body = writer.open(record)
    approval = writer.store.record(body.seq - 1)
    if approval is None or approval.hash != body.previous:
        raise VerificationError("the record before the waiver is missing")
    grant = msgspec.convert(approval.check_hashes().data, SignedGrant).grant
    msgspec.convert(body.data, SignedWaiver).open(writer.roster(), grant, parse_time(body.time))


def offer_for(
    reasons: Sequence[Reason],
    surroundings: Surroundings,
    session: str,
    call: str,
    rules_against: Callable[[Effect], list[str]],
) -> Offer | None:
    """What a person who says yes to these reasons most likely means, and no more.

    `call` is the exact call's digest. `rules_against` names the rules for another effect.
    """
    general = [_general(each, surroundings, rules_against) for each in reasons]
    excuses = tuple(dict.fromkeys(filter(None, general)))
    if all(general) and len(excuses) <= _MOST_EXCUSES:
        offer = Offer(surroundings.project, session, excuses)
    else:
        exact = tuple(dict.fromkeys(Excuse(reason.rule) for reason in reasons))
        offer = Offer(surroundings.project, session, exact, call)
    # The terms are sealed as they were signed, so they may hold nothing that has to be masked.
    texts = [offer.project, session]
    for excuse in offer.excuses:
        texts += [excuse.file, excuse.folder, excuse.host, excuse.repository, excuse.remote]
        texts += [excuse.address, *excuse.branches]
    is_fit = all(mask(text) == text for text in filter(None, texts))
    return offer if is_fit and (offer.project or session) else None


def _general(
    reason: Reason, surroundings: Surroundings, rules_against: Callable[[Effect], list[str]]
) -> Excuse | None:
    """An excuse for effects like this one, or None if only the exact call says what was meant."""
    seen, rule = Seen.of(reason.effect), reason.rule
    # There are no words for the like of a push that names no branch, or may go anywhere.
    is_vague = bool(seen.push) and (not seen.branches or seen.address == "?")
    if seen.repository and {*seen.risks} in _RISKS_OF_A_REPOSITORY and not is_vague:
        return Excuse(
            rule,
            seen.kind,
            seen.risks,
            repository=seen.repository,
            remote=seen.remote,
            address=seen.address,
            branches=seen.branches,
        )
    if seen.risks or seen.wildcard or seen.push or seen.method == "DELETE":
        return None
    if seen.kind == "reach" and seen.host:
        return Excuse(rule, "reach", host=seen.host, port=seen.port)
    if seen.place is None:
        return None
    # A rule that would stop any file in the folder is about the place. Any other is about the file.
    folder = _folder_around(seen.place, surroundings)
    neighbour = Effect(kind=reason.effect.kind, path=f"{folder}/{_ANY_NEIGHBOUR}")
    if folder and rule in rules_against(neighbour):
        wide = Excuse(rule, seen.kind, folder=folder)
        if wide.covers(rule, seen):
            return wide
    return None if seen.recursive else Excuse(rule, seen.kind, file=seen.place)


def _folder_around(path: str, surroundings: Surroundings) -> str | None:
    """Its repository, or else an ordinary folder of the user's. Never one that holds far more."""
    home, project = os.path.realpath(surroundings.home), surroundings.project
    folder = work_tree(path)
    if folder is None or is_within(home, folder):
        folder = os.path.dirname(path)
        if not is_within(folder, home) or "/." in folder.removeprefix(home):
            return None
    holds_the_project = project and project != folder and is_within(project, folder)
    return None if is_within(home, folder) or holds_the_project else folder
