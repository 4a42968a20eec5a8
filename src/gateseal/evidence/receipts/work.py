"""The work receipt: one command's result at one commit, and who got the same by running it."""

from collections.abc import Sequence
from typing import Annotated, Final, Literal, Self

import msgspec
from msgspec import Meta, Struct

from gateseal.errors import InputError, VerificationError
from gateseal.evidence.receipts.wrapper import (
    Did,
    GitId,
    Repository,
    Time,
    Wrapper,
    canonical,
    check_times,
    wrap,
)
from gateseal.files import KB, MB
from gateseal.keys import PublicKey, SigningKey
from gateseal.strictjson import Digest, read_as
from gateseal.text import sha256

ENVELOPE_SCHEMA: Final = "work-receipt-envelope-v1"
MAX_TIMEOUT_MS = 3_600_000
MAX_DURATION_MS = 3_700_000
MAX_OUTPUT_BYTES = 16 * MB

_MOST_COUNTERSIGNATURES = 16
_MOST_WORDS = 64
_LONGEST_WORD = 4 * KB
_LONGEST_COMMAND = 16 * KB

Result = Literal["passed", "failed", "timed_out"]
_OutputSize = Annotated[int, Meta(ge=0, le=MAX_OUTPUT_BYTES)]


class Execution(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """All that a rerun has to reproduce."""

    repository: Repository
    commit: GitId
    command: tuple[str, ...]
    timeout_ms: Annotated[int, Meta(ge=1, le=MAX_TIMEOUT_MS)]
    result: Result
    exit_code: Annotated[int, Meta(ge=-255, le=255)] | None
    stdout_sha256: Digest
    stdout_bytes: _OutputSize
    stderr_sha256: Digest
    stderr_bytes: _OutputSize

    @property
    def reproducible(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in Execution.__struct_fields__}

    @property
    def digest(self) -> str:
        return sha256(canonical(self.reproducible))


class Work(Execution, frozen=True, kw_only=True):
    schema: Literal["work-receipt-v1"]
    issuer: Did
    started_at: Time
    completed_at: Time
    duration_ms: Annotated[int, Meta(ge=0, le=MAX_DURATION_MS)]

    def check(self) -> None:
        check_times(self.started_at, self.completed_at)
        if problem := command_problem(self.command):
            raise VerificationError(f"its command {problem}")
        if self.result != result_of(self.exit_code):
            raise VerificationError("its result contradicts its exit code")
        if self.completed_at < self.started_at:
            raise VerificationError("it ends before it starts")


class Countersignature(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    schema: Literal["work-receipt-countersignature-v1"]
    verifier: Did
    receipt_payload_sha256: Digest
    execution_sha256: Digest
    observed_at: Time


class WorkReceipt(Struct, frozen=True, forbid_unknown_fields=True):
    schema: Literal["work-receipt-envelope-v1"]
    receipt: Wrapper[Work]
    countersignatures: Annotated[
        tuple[Wrapper[Countersignature], ...], Meta(max_length=_MOST_COUNTERSIGNATURES)
    ]

    @classmethod
    def sign(cls, work: Work, key: SigningKey) -> Self:
        return cls(ENVELOPE_SCHEMA, wrap(work, key), ())

    @classmethod
    def open(cls, document: object) -> Self:
        envelope = read_as(document, cls, "a work receipt")
        envelope.receipt.open(envelope.work.issuer).check()
        for number, each in enumerate(envelope.countersignatures, 1):
            try:
                envelope._check_countersignature(each.open(each.payload.verifier))
            except VerificationError as error:
                raise VerificationError(f"countersignature {number}: {error}") from None
        if len(set(envelope.countersigners)) < len(envelope.countersigners):
            raise VerificationError("one identity countersigned it twice")
        return envelope

    @property
    def work(self) -> Work:
        return self.receipt.payload

    @property
    def countersigners(self) -> tuple[str, ...]:
        return tuple(each.payload.verifier for each in self.countersignatures)

    def require_room_for(self, verifier: PublicKey) -> None:
        if verifier.did in (self.work.issuer, *self.countersigners):
            raise InputError(
                "That identity has signed this receipt already. Choose another with --identity."
            )
        if len(self.countersignatures) == _MOST_COUNTERSIGNATURES:
            raise InputError(
                f"A receipt holds at most {_MOST_COUNTERSIGNATURES} countersignatures."
            )

    def countersigned(self, rerun: Work, key: SigningKey) -> Self:
        """This receipt with one more signature, which is given only for a rerun that matches."""
        self.require_room_for(key.public)
        claimed, found = self.work.reproducible, rerun.reproducible
        if differing := [name for name in claimed if claimed[name] != found[name]]:
            raise VerificationError(
                f"The rerun does not match the receipt in {', '.join(differing)}, so nothing was "
                "signed. Output that holds times, paths or random values cannot be reproduced."
            )
        if rerun.completed_at < self.work.completed_at:
            raise VerificationError(
                f"The receipt is dated {self.work.completed_at}, which is still to come, so "
                "nothing was signed. Check the clocks of both machines."
            )
        statement = Countersignature(
            schema="work-receipt-countersignature-v1",
            verifier=key.public.did,
            receipt_payload_sha256=self.receipt.payload_sha256,
            execution_sha256=rerun.digest,
            observed_at=rerun.completed_at,
        )
        signatures = (*self.countersignatures, wrap(statement, key))
        return msgspec.structs.replace(self, countersignatures=signatures)

    def _check_countersignature(self, statement: Countersignature) -> None:
        check_times(statement.observed_at)
        if statement.verifier == self.work.issuer:
            raise VerificationError("it was made by the receipt's own issuer")
        if statement.receipt_payload_sha256 != self.receipt.payload_sha256:
            raise VerificationError("it was made for another receipt")
        if statement.execution_sha256 != self.work.digest:
            raise VerificationError("it was made for another result")
        if statement.observed_at < self.work.completed_at:
            raise VerificationError("it is dated before the work ended")


def result_of(exit_code: int | None) -> Result:
    if exit_code is None:
        return "timed_out"
    return "passed" if exit_code == 0 else "failed"


def command_problem(command: Sequence[str]) -> str | None:
    """Why the format cannot hold this command, if it cannot."""
    try:
        words = [word.encode() for word in command]
    except UnicodeEncodeError:
        return "is not valid UTF-8"
    if not words or not words[0]:
        return "is empty"
    if any(b"\0" in word for word in words):
        return "holds a NUL character"
    sizes = list(map(len, words))
    if len(sizes) > _MOST_WORDS or max(sizes) > _LONGEST_WORD or sum(sizes) > _LONGEST_COMMAND:
        return f"is over the limit of {_MOST_WORDS} words, 4 kB in one and 16 kB in all"
    return None
