"""What every store does."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Literal

from gateseal.errors import VerificationError
from gateseal.ledger.gaps import Gap, Gaps
from gateseal.ledger.records import Labels, Record
from gateseal.ledger.spans import Span
from gateseal.store.rows import BLOCK, Labelled, Selection, Unread
from gateseal.store.tickets import SignedTicket
from gateseal.store.working import WorkingState

PAUSE_SECONDS = 0.05

Role = Literal["gate", "approver", "auditor"]


class Ledger(ABC):
    """One chain of records, to read. What it gives is unchecked."""

    name: str
    """Where it is, for messages."""

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def records(
        self, selection: Selection | None = None, *, newest_first: bool = False
    ) -> Iterator[Record]:
        """Stream in pages, so that a slow reader never holds up a writer."""

    def record(self, seq: int) -> Record | None:
        return next(self.records(Selection(start=seq, end=seq + 1)), None)

    def gaps(self) -> Gaps:
        listed = self.records(Selection(kind="gap", details=False))
        return Gaps(Gap.read(record.read_body()) for record in listed)

    def why_absent(self, seq: int) -> str:
        """For a person who has asked for a record that is not here."""
        if (gap := self.gaps().reason_for(seq)) is None:
            return f"There is no record {seq}. The last one is {self.size() - 1}."
        fate = "has been moved to an archive" if gap.is_archive else "was lost"
        return f"Record {seq} {fate}. See `gateseal show {gap.seq}`."


class Store(Ledger, WorkingState):
    """A gate's own ledger and working state. Writes belong inside `transaction`."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Everything inside is durable once this returns. It never happens in part."""

    def syncing_last(self) -> AbstractContextManager[None]:
        """Transactions inside may become durable only at its end. Other writers wait until then."""
        return nullcontext()

    @abstractmethod
    def head(self) -> Record | None: ...

    @abstractmethod
    def append(
        self, seq: int, time: int, kind: str, decision: str | None, record: Record, labels: Labels
    ) -> None: ...

    @abstractmethod
    def labels(self, start: int, end: int) -> defaultdict[int, Labels]: ...

    @abstractmethod
    def remove(self, spans: list[Span], gap: int) -> None:
        """Delete records that the record `gap` lists. This belongs outside any transaction."""

    def require_gaps(self) -> None:
        """Raise `HomeError` unless records can be removed."""

    def labelled(self, end: int | None = None) -> Iterator[Labelled]:
        """From the first record on."""
        labels, known = defaultdict[int, Labels](Labels), range(0)
        for record in self.records(Selection(end=end)):
            seq = -1
            with suppress(VerificationError):  # which is for the caller to find
                seq = record.read_body().seq
            if seq >= 0 and (seq not in known or (record.detail and seq not in labels)):
                labels, known = self.labels(seq, seq + BLOCK), range(seq, seq + BLOCK)
            yield record, labels[seq]

    @abstractmethod
    def detailed(self, selection: Selection, sparing: Collection[str] = ()) -> list[int]:
        """The `seq` of each selected record that still has a detail, but for the kinds spared."""

    @abstractmethod
    def erase(self, spans: Collection[tuple[int, int]]) -> None:
        """Delete these records' details, and every working copy of what they said."""

    def salvage(self, unread: Unread, *, details: bool) -> Iterator[Record]:
        """Every record that can still be read. A store that can pass over damage notes it."""
        return self.records(Selection(details=details))

    def remembered_head(self) -> Record | None:
        """The last record that this gate knows to have been stored, if it keeps that apart."""
        return None

    def remember_own_head(self) -> None:
        """For a store that has just taken another's place."""

    @contextmanager
    def watching(self) -> Iterator[Callable[[], bool]]:
        """Gives a function that pauses briefly, and says whether a ticket may have changed."""

        def pause() -> bool:
            time.sleep(PAUSE_SECONDS)
            return True

        yield pause


class SharedStore(Store):
    """A store that a team's gates share. Whatever it says of the others is unchecked."""

    @abstractmethod
    def other_ledgers(self) -> dict[str, Ledger]:
        """By the first key that the store says each has."""

    @abstractmethod
    def may(self, role: Role) -> bool:
        """Whether the store lets this home see what that role sees."""

    @abstractmethod
    def publish(self, ticket: SignedTicket, proposal: str | None) -> None:
        """Show a ticket to approvers elsewhere."""

    @abstractmethod
    def published(self) -> list[SignedTicket]:
        """The other gates' tickets."""

    @abstractmethod
    def published_proposal(self, ledger: str, ticket: str) -> str | None: ...

    @abstractmethod
    def send(self, ledger: str, message: str, answers: str | None) -> None:
        """Leave a message for another gate, and wake it. A ticket that it answers stops waiting."""

    @abstractmethod
    def messages_for(self, ledger: str) -> list[tuple[int, str]]:
        """What has been left for a gate, oldest first, each with its number."""

    @abstractmethod
    def dismiss(self, message: int) -> None: ...

    @abstractmethod
    def attending(self, gates: Callable[[], Collection[str]]) -> AbstractContextManager[None]:
        """Meanwhile, held calls wait at the gates with these first keys."""
