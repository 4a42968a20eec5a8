"""The one chain walker.

A format's reader turns each of its records into a `Link`, and raises `VerificationError` for one
that is wrong in itself. The walker checks what all chains share: order, links and signatures.
"""

from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct

from gateseal.errors import InputError, VerificationError
from gateseal.ledger.signatures import BrokenRecord, Signature, SignatureChecker


class Link(Struct, frozen=True, gc=False):
    seq: int
    hash: str | None
    """As the reader computed it, never as the record merely claims."""
    previous: str | None
    signature: Signature | None = None
    count: int = 1
    """More than 1 for a run that is absent, or was walked already. `hash` is then its last."""


class Problem(Struct, frozen=True):
    seq: int | None
    reason: str

    @property
    def place(self) -> str:
        """To follow a verb in a message. It is empty if no one record is at fault."""
        return "" if self.seq is None else f" at record {self.seq}"


class Verification(Struct, kw_only=True):
    """What a check found. A subclass's members appear in `verify --json` too."""

    ok: bool = False
    format: str
    records: int = 0
    """How many came before the first broken one."""
    problems: list[Problem] = []
    key: str | None = None
    """The key that was trusted."""
    head: str | None = None
    quick: bool = False
    notes: list[str] = []
    """Whatever else a person should know, a line each."""
    not_proved: list[str] = []
    """What a success leaves open. Each line follows the words "Not proved:"."""

    def fail(self, seq: int | None, reason: str) -> None:
        self.ok = False
        self.problems.append(Problem(seq, reason))


_Result = TypeVar("_Result", bound=Verification)


def walk(
    links: Iterable[Link],
    result: _Result,
    *,
    first_seq: int = 0,
    genesis: str | None = None,
    expected_head: str | None = None,
) -> _Result:
    """Follow a chain to its end or to its first broken record, and fill in `result`.

    `genesis` is what the first record links to. With `result.quick`, the head's is the only
    signature checked here: through the links, it covers every record before it.
    """
    seq, head = first_seq, genesis
    try:
        with SignatureChecker() as signatures:
            try:
                unchecked = None
                for link in links:
                    _check_place(link, seq, head)
                    if result.quick:
                        unchecked = link.signature
                    elif link.signature:
                        signatures.add(seq, link.signature)
                    seq, head = seq + link.count, link.hash
                if unchecked:
                    signatures.add(seq - 1, unchecked)
            except (VerificationError, InputError) as error:
                raise BrokenRecord(seq, str(error)) from None
            finally:
                # Signatures are checked behind the reader, so a bad one is the earlier fault.
                signatures.finish()
    except BrokenRecord as error:
        result.records = error.seq - first_seq
        result.fail(error.seq, error.reason)
        return result

    result.records = seq - first_seq
    if not result.records:
        result.fail(None, "the ledger is empty, which proves nothing")
        return result
    result.head = head
    if expected_head not in (None, head):
        result.fail(None, f"its head is {head}, not the one expected: it was cut, or has grown")
    result.ok = not result.problems
    return result


def _check_place(link: Link, seq: int, head: str | None) -> None:
    if link.seq != seq:
        raise VerificationError(f"it is missing or out of order: record {link.seq} is in its place")
    if link.previous != head:
        raise VerificationError("it does not link to the record before it")
