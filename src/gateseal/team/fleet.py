"""The other gates that share this home's store. Only those whose keys are pinned here count."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from gateseal import clock
from gateseal.approval.roster import Roster
from gateseal.errors import HomeError, InputError, VerificationError
from gateseal.files import MB, read_text, write_atomically
from gateseal.gate.relayed import Enrolment, Message, encode, read_message
from gateseal.home import Home
from gateseal.keys import PublicKey
from gateseal.ledger.lineage import Lineage
from gateseal.store.base import Ledger, SharedStore
from gateseal.store.tickets import SignedTicket, Ticket
from gateseal.store.writer import read_lineage, read_roster

_LONGEST_LIST = 4 * MB


class Pin(Struct, frozen=True):
    key: PublicKey
    """The gate's first key."""
    name: str

    @classmethod
    def unnamed(cls, key: PublicKey) -> "Pin":
        return cls(key, key.did[-8:])


class Member(Struct, frozen=True):
    """A pinned gate, and a ledger whose first record that gate has signed."""

    pin: Pin
    ledger: Ledger
    lineage: Lineage

    def roster(self) -> Roster:
        """As far as the store shows it. The gate itself goes by what it remembers."""
        return read_roster(self.ledger, self.lineage.ledger, self.lineage.open)


class Elsewhere(Struct, frozen=True):
    """Another gate's ticket, with that gate's signature checked."""

    member: Member
    ticket: Ticket


def read_pins(file: Path) -> list[Pin]:
    """Each line has a key, and may go on with a name. A # starts a comment."""
    pins: dict[PublicKey, Pin] = {}
    lines = read_text(file, "the list of keys", _LONGEST_LIST).splitlines()
    for number, line in enumerate(lines, 1):
        if words := line.partition("#")[0].split():
            try:
                key = PublicKey.parse(words[0])
            except InputError as error:
                raise InputError(f"Line {number} of {file}: {error}") from None
            pins.setdefault(key, Pin(key, " ".join(words[1:])) if words[1:] else Pin.unnamed(key))
    return list(pins.values())


def trusted_gates(home: Home) -> list[Pin]:
    return read_pins(home.trusted_gates_file) if home.trusted_gates_file.exists() else []


def save_trusted_gates(home: Home, pins: Iterable[Pin]) -> None:
    lines = "".join(f"{pin.key.did} {pin.name}\n" for pin in pins)
    write_atomically(home.trusted_gates_file, lines.encode())


class Fleet:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._shared = home.store if isinstance(home.store, SharedStore) else None
        self._checked: dict[SignedTicket, Elsewhere | None] = {}
        self._checked_against: list[Pin] = []

    def ledgers(self, pins: Iterable[Pin]) -> dict[Pin, Ledger | None]:
        """Where the store says that each gate's ledger is, unchecked."""
        others = self._shared.other_ledgers() if self._shared else {}
        own = {self._home.first_key.did: self._home.store}
        return {pin: own.get(pin.key.did) or others.get(pin.key.did) for pin in pins}

    def members(self, pins: Iterable[Pin]) -> list[Member]:
        """Raises `VerificationError` if any of them is missing."""
        return [open_member(pin, ledger) for pin, ledger in self.ledgers(pins).items()]

    def trusted_keys(self) -> list[str]:
        return [pin.key.did for pin in trusted_gates(self._home)]

    def tickets(self) -> list[Elsewhere]:
        """Those of the pinned gates. One with an answer on its way counts as approved."""
        if not (published := self._shared and self._shared.published()):
            return []
        pins = trusted_gates(self._home)
        known = self._checked if pins == self._checked_against else {}
        checked = {row: known[row] for row in published if row in known}
        if new := [row for row in published if row not in checked]:
            by_key = {pin.key.did: pin for pin in pins}
            checked |= self._check(new, by_key)
        self._checked, self._checked_against = checked, pins
        now = clock.now()
        return [each for each in checked.values() if each and each.ticket.expires > now]

    def send(self, member: Member, message: Message, answers: str | None = None) -> None:
        if self._shared is None:
            name = self._home.store.name
            raise HomeError(f"No other gate uses {name}. See `gateseal init --store`.")
        self._shared.send(member.lineage.ledger, encode(message), answers)

    def has_change_waiting(self, member: Member) -> bool:
        """Whether a change of approvers has been left for that gate, which it has yet to seal."""
        left = self._shared.messages_for(member.lineage.ledger) if self._shared else []
        return any(isinstance(read_message(text), Enrolment) for _, text in left)

    def may_audit(self) -> bool:
        """Whether the database lets this home read the other gates' ledgers."""
        return self._shared is None or self._shared.may("auditor")

    def _check(
        self, rows: list[SignedTicket], pins: dict[str, Pin]
    ) -> dict[SignedTicket, Elsewhere | None]:
        checked: dict[SignedTicket, Elsewhere | None] = dict.fromkeys(rows)
        ledgers = self.ledgers({pins[row.gate] for row in rows if row.gate in pins})
        members = {}
        for pin, ledger in ledgers.items():
            with suppress(VerificationError):
                members[pin.key.did] = open_member(pin, ledger)
        for row in rows:
            member = members.get(row.gate)
            if member is None or member.lineage.ledger != row.ledger:
                continue
            with suppress(VerificationError):
                ticket = row.open(member.lineage.current)
                if row.answered and ticket.state == "open":
                    ticket = msgspec.structs.replace(ticket, state="approved")
                checked[row] = Elsewhere(member, ticket)
        return checked


def open_member(pin: Pin, ledger: Ledger | None) -> Member:
    if ledger is None:
        raise VerificationError(f"The ledger of {pin.name} ({pin.key.did}) is missing.")
    try:
        return Member(pin, ledger, read_lineage(ledger, pin.key))
    except VerificationError as error:
        raise VerificationError(f"The ledger of {pin.name} does not verify: {error}.") from None
