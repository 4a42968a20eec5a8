"""The record of messages that got no reply, kept so that no sender can fill the ledger.

An hour's first few get a record each. The rest are counted, and the counts are sealed with the
next record that there is room for, or when the responder stops.
"""

from collections import Counter
from collections.abc import Mapping

from gateseal import clock
from gateseal.agents.technocore.mailbox import Mailbox
from gateseal.agents.technocore.station import SESSION
from gateseal.clock import HOUR
from gateseal.gate import Journal
from gateseal.ledger import kinds
from gateseal.ledger.records import Labels

RECORDS_AN_HOUR = 30


class Unanswered:
    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._store = mailbox.home.store
        self._counter = f"unanswered:{mailbox.config.did}"

    @property
    def has_room(self) -> bool:
        return self._store.charged(self._counter, clock.now() - HOUR) < RECORDS_AN_HOUR

    def take_room(self, entry: Journal) -> None:
        """Also for a denial that the gate has sealed."""
        self._store.charge(self._counter, entry.now, entry.now + HOUR)
        self.seal_counts(entry)

    def add(self, entry: Journal, reason: str, count: int, facts: Mapping[str, object]) -> None:
        if self.has_room:
            self.take_room(entry)
            _seal(entry, {reason: count}, facts)
        else:
            counts = Counter(self._mailbox.state().unsealed) + Counter({reason: count})
            self._mailbox.update(unsealed=dict(counts))

    def seal_counts(self, entry: Journal) -> None:
        if counts := self._mailbox.state().unsealed:
            _seal(entry, counts, {})
            self._mailbox.update(unsealed={})


def _seal(entry: Journal, counts: dict[str, int], facts: Mapping[str, object]) -> None:
    summary = ", ".join(f"{count} {reason}" for reason, count in counts.items())
    entry.seal(kinds.Unanswered(counts=counts), {**facts, "summary": summary}, Labels(SESSION))
