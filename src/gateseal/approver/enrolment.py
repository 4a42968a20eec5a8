"""Enrolling and removing approvers, from a terminal or a page.

A newcomer whom nobody at hand can sign for leaves an *offer*, which grants nothing. Its code is a
hash of all of it, so whoever types the code that their own device shows signs for that device's
key and no other.
"""

import re

from msgspec import Struct

from gateseal import clock, strictjson
from gateseal.approval.proof import Approver, approver_for, prove
from gateseal.approval.roster import ChangeKind, Roster, RosterChange
from gateseal.clock import SECOND
from gateseal.errors import ApprovalError, InputError, VerificationError
from gateseal.gate.answers import seal_change, sealing_refusal
from gateseal.gate.relayed import Enrolment
from gateseal.home import Home
from gateseal.keys import SigningKey, custody
from gateseal.ledger.kinds import Refused
from gateseal.store.working import Topic
from gateseal.team.fleet import Fleet, Member
from gateseal.text import sha256

_MINUTES_KEPT = 15


class Offer(Struct, frozen=True):
    name: str
    approver: Approver

    @property
    def code(self) -> str:
        digits = sha256(strictjson.dumps(self))
        return "-".join(digits[at : at + 4] for at in range(0, 16, 4))


_OFFERS = Topic("approver offer", Offer)


def change_roster(home: Home, change: RosterChange, name: str) -> int:
    with sealing_refusal(home, Refused(what="approvers")) as entry:
        return seal_change(entry, change, name)


def signed_change(
    roster: Roster, change: ChangeKind, approver: Approver, sponsor: SigningKey | None
) -> RosterChange:
    """With no sponsor it is on trust, which only a first enrolment or a reset can be."""
    if sponsor is None:
        return RosterChange(change, approver)
    message = roster.message_for(change, approver)
    return RosterChange(change, approver, sponsor.public.did, prove(sponsor, message))


def sign_for(
    home: Home, change: ChangeKind, approver: Approver, name: str, sponsor: SigningKey | None
) -> int:
    return change_roster(home, signed_change(home.roster(), change, approver, sponsor), name)


def enrol_new_key(
    home: Home, name: str, passphrase: str, change: ChangeKind, sponsor: SigningKey | None
) -> SigningKey:
    file, key = home.approver_key_file(name), SigningKey.generate()
    # The key is safe before the ledger names it, and replaces an older one only afterwards.
    draft = file.with_suffix(".new")
    custody.save_encrypted_key(draft, key, passphrase)
    try:
        sign_for(home, change, approver_for(key.public), name, sponsor)
    except ApprovalError:
        draft.unlink()
        raise
    draft.replace(file)
    return key


def offer_new_key(home: Home, name: str, passphrase: str) -> Offer:
    """A passkey cannot sign in a terminal, so the new key waits for one in the console."""
    key = SigningKey.generate()
    custody.save_encrypted_key(home.approver_key_file(name), key, passphrase)
    leave_offer(home, offer := Offer(name, approver_for(key.public)))
    return offer


def change_elsewhere(
    fleet: Fleet, member: Member, key: str, name: str, newcomer: Approver | None, signer: SigningKey
) -> bool:
    """Leave another gate a change, unless it needs none. With no `newcomer`, `key` is removed."""
    roster = member.roster()
    # A change is signed as the successor of the last, so one cannot queue behind another.
    if fleet.has_change_waiting(member):
        raise VerificationError("an earlier change is waiting for `gateseal team sync` there")
    if (key in roster.approvers) == bool(newcomer):
        return False
    kind: ChangeKind = "added" if newcomer else "removed"
    change = signed_change(roster, kind, newcomer or roster.require(key), signer)
    roster.check(change)
    fleet.send(member, Enrolment(change, name))
    return True


def enrolled_names(home: Home) -> dict[str, str]:
    """The name of each approver there is now, by key."""
    names = home.approver_names()
    return {key: names.get(key, key) for key in home.roster().approvers}


def require_free_name(home: Home, name: str) -> None:
    home.approver_key_file(name)  # refuses what is not a name
    if name.casefold() in map(str.casefold, enrolled_names(home).values()):
        raise InputError(f"There is an approver named {name} already. Choose another name.")


def leave_offer(home: Home, offer: Offer) -> None:
    expires = clock.now() + _MINUTES_KEPT * 60 * SECOND
    with home.store.transaction():
        home.store.remember(_OFFERS, _digits(offer.code), offer, expires)


def find_offer(home: Home, code: str) -> Offer:
    offer = home.store.recall(_OFFERS, _digits(code), clock.now())
    if offer is None or _digits(offer.code) != _digits(code):
        raise InputError(
            f"No approver is waiting under that code. A code lasts {_MINUTES_KEPT} minutes: "
            "check it, or add the approver again."
        )
    if offer.approver.key in home.roster().approvers:
        raise InputError(f"{offer.name} is enrolled already.")
    require_free_name(home, offer.name)
    return offer


def _digits(code: str) -> str:
    return re.sub(r"[^0-9a-z]", "", code.lower())
