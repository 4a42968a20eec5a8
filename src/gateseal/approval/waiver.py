"""A waiver: an approver's signed exception to `ask` rules, for one session or project, with an end.

It has two parts. The *terms* name paths and sessions, so they go in a record's detail, which can
be erased. The signed statement holds their hash, and nothing that would ever have to go.

The terms use no patterns. So the verifier can check, without the policy engine, that a release was
within them, by the same code as the gate.
"""

from collections.abc import Mapping
from typing import Literal

import msgspec
from msgspec import Struct

from gateseal import strictjson
from gateseal.approval.grant import Grant
from gateseal.approval.proof import Proof, check_proof
from gateseal.approval.roster import Roster
from gateseal.approval.statement import Statement
from gateseal.clock import DAY
from gateseal.errors import InputError, VerificationError
from gateseal.text import sha256

LONGEST = 30 * DAY

Scope = Literal["session", "project"]

_ID_LENGTH = 12


class Seen(Struct, frozen=True):
    """The members of an effect that an excuse can name, as a record's detail has them."""

    kind: str
    path: str | None = None
    real_path: str | None = None
    wildcard: bool = False
    recursive: bool = False
    host: str | None = None
    port: int | None = None
    method: str | None = None
    repository: str | None = None
    push: tuple[str, ...] = ()
    address: str | None = None
    branches: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()

    @classmethod
    def of(cls, effect: object) -> "Seen":
        return msgspec.convert(effect, cls, from_attributes=True)

    @property
    def place(self) -> str | None:
        """Where it really ends up, so that no link can lead out of a folder."""
        return self.real_path or self.path

    @property
    def remote(self) -> str | None:
        return self.push[0] if self.push else None


class Excuse(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Effects that one rule need not ask about. Without a `kind`, any effect of one exact call."""

    rule: str
    kind: str | None = None
    risks: tuple[str, ...] = ()
    file: str | None = None
    folder: str | None = None
    host: str | None = None
    repository: str | None = None
    remote: str | None = None
    port: int | None = None
    address: str | None = None
    branches: tuple[str, ...] = ()

    def covers(self, rule: str, effect: Seen) -> bool:
        if rule != self.rule or self.kind is None:
            return rule == self.rule
        return (
            effect.kind == self.kind
            and {*effect.risks} <= {*self.risks}
            and effect.host == self.host
            and self.port in (None, effect.port)
            and effect.method != "DELETE"
            and (effect.repository, effect.remote) == (self.repository, self.remote)
            and (effect.address, effect.branches) == (self.address, self.branches)
            and self._covers_place(effect)
        )

    def _covers_place(self, effect: Seen) -> bool:
        if self.folder is None or effect.place is None:
            is_one_file = not (effect.wildcard or effect.recursive)
            return self.folder is None and effect.place == self.file and is_one_file
        inside = f"{effect.place}/".removeprefix(f"{self.folder}/")
        if inside.startswith("/"):
            return False
        # Deleting things in a repository is not deleting the repository, nor its history.
        is_vital = inside.casefold().partition("/")[0] in ("", ".git")
        return effect.kind != "delete" or not (is_vital or effect.wildcard)


class Offer(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What the gate would accept a waiver for, along with a ticket's grant."""

    project: str | None
    session: str
    excuses: tuple[Excuse, ...]
    call: str | None = None
    """If the excuses are for one exact call: its digest, with its folder and its scripts."""


class Terms(Struct, frozen=True, forbid_unknown_fields=True):
    words: str
    """All of this as the approver was shown it."""
    scope: Scope
    offer: Offer
    nonce: str

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    def reaches(self, project: object, session: object) -> bool:
        offer = self.offer
        if self.scope == "project":
            return project is not None and project == offer.project
        return bool(session) and (project, session) == (offer.project, offer.session)

    def excuses(self, rule: str, effect: Seen) -> bool:
        return any(
            excuse.covers(rule, effect)
            for excuse in self.offer.excuses
            # An excuse that names no effect is good only for the one call that the terms name.
            if excuse.kind is not None or self.offer.call is not None
        )


class Waiver(Statement, frozen=True):
    """It names the proposal whose grant it comes with, which makes it good to seal only once."""

    prefix = b"gateseal.waiver/1 "

    terms: str
    rules: list[str]

    def __post_init__(self) -> None:
        if not 0 < self.lifetime <= LONGEST:
            raise ValueError("a waiver lasts for 30 days at most")

    @property
    def id(self) -> str:
        return self.terms[:_ID_LENGTH]

    def read_terms(self, text: object) -> Terms:
        """The terms, if these are the ones that were signed."""
        if not isinstance(text, str) or sha256(text) != self.terms:
            raise VerificationError("the waiver's terms are not the ones that were signed")
        try:
            terms = msgspec.convert(strictjson.loads(text, "they"), Terms)
        except (InputError, msgspec.ValidationError) as error:
            raise VerificationError(f"the waiver's terms cannot be read ({error})") from None
        if {excuse.rule for excuse in terms.offer.excuses} != {*self.rules}:
            raise VerificationError("the waiver's terms are for other rules than it names")
        return terms


class SignedWaiver(Struct, frozen=True):
    waiver: Waiver
    proof: Proof

    def open(self, roster: Roster, grant: Grant, moment: int) -> Waiver:
        """The one check of a new waiver, shared by the gate and the verifier.

        It needs a grant that has been checked, so it comes only from a person who paid attention.
        """
        waiver = self.waiver
        if (waiver.ledger, waiver.proposal) != (roster.ledger, grant.proposal):
            raise VerificationError("the waiver is for another ledger, or another proposal")
        if waiver.approver != grant.approver:
            raise VerificationError("the waiver is not from the approver who gave the grant")
        check_proof(roster.require(waiver.approver), waiver.message, self.proof)
        if not waiver.is_live(moment):
            raise VerificationError("the waiver has expired, or is dated in the future")
        return waiver


class Offered(Struct, frozen=True, forbid_unknown_fields=True):
    """A waiver on its way to the gate, with the text of its terms."""

    signed: SignedWaiver
    terms: str


class _Reason(Struct, frozen=True):
    rule: str
    effect: Seen
    waiver: str | None = None


class _Action(Struct, frozen=True):
    session: str = ""


class _Release(Struct, frozen=True):
    action: _Action
    reasons: list[_Reason]
    project: str | None = None


def is_within_terms(detail: object, waivers: Mapping[str, Terms | None]) -> bool:
    """Whether a release's detail shows it within these waivers. None stands for erased terms.

    The gate asks this before it releases, so what it seals always passes the verifier.
    """
    release = msgspec.convert(detail, _Release, from_attributes=True)
    waived = [(each.waiver, each) for each in release.reasons if each.waiver]
    for id, reason in waived:
        if id not in waivers:
            return False
        if (terms := waivers[id]) is not None and not (
            terms.reaches(release.project, release.action.session)
            and terms.excuses(reason.rule, reason.effect)
        ):
            return False
    return bool(waived)
