"""The pull request receipt: what one identity saw of a public pull request, at one commit."""

import re
from typing import Annotated, Final, Literal, Self

from msgspec import Meta, Struct

from gateseal.errors import InputError, VerificationError
from gateseal.evidence.receipts.wrapper import (
    OWNER_AND_NAME,
    Did,
    GitId,
    Repository,
    Time,
    Wrapper,
    check_times,
)
from gateseal.strictjson import Count, read_as

SCHEMA: Final = "technocore-github-pr-receipt-v1"
API_VERSION: Final = "2026-03-10"

Ci = Literal["success", "failure", "pending", "partial", "no_signals"]
Login = Annotated[str, Meta(pattern=r"^[A-Za-z0-9]([A-Za-z0-9-]{0,98}[A-Za-z0-9])?(\[bot\])?\Z")]

_LAST_NUMBER = 2**31 - 1
_URL = re.compile(rf"https://github\.com/({OWNER_AND_NAME})/pull/([1-9][0-9]{{0,9}})")


class PullRequest(Struct, frozen=True):
    repository: str
    number: int

    @classmethod
    def parse(cls, url: str) -> Self:
        """Only the exact form is taken, since its parts go into the path of a request."""
        found = _URL.fullmatch(url)
        if not found or int(found[2]) > _LAST_NUMBER:
            raise InputError(
                "That is not the address of a pull request. Give exactly "
                "https://github.com/OWNER/REPO/pull/NUMBER, with nothing after the number."
            )
        return cls(found[1], int(found[2]))

    @property
    def url(self) -> str:
        return f"https://github.com/{self.repository}/pull/{self.number}"


class Observation(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    schema: Literal["technocore-github-pr-receipt-v1"]
    source: Literal["github-public-rest"]
    api_version: Literal["2026-03-10"]
    issuer: Did
    repository: Repository
    pull_number: Annotated[int, Meta(ge=1, le=_LAST_NUMBER)]
    url: str
    author: Login
    state: Literal["open", "closed"]
    merged: bool
    draft: bool
    head_sha: GitId
    base_sha: GitId
    merge_commit_sha: GitId | None
    checks_observed: Count
    checks_total: Count
    statuses_observed: Count
    statuses_total: Count
    ci_data_complete: bool
    ci: Ci
    source_updated_at: Time
    observed_at: Time

    def check(self) -> None:
        """The rules between members, which a good signature says nothing about."""
        check_times(self.source_updated_at, self.observed_at)
        if self.url != PullRequest(self.repository, self.pull_number).url:
            raise VerificationError("its address is not that of its repository and number")
        if self.merge_commit_sha is not None and not self.merged:
            raise VerificationError("it names a merge commit for a pull request that is not merged")
        unseen = (
            self.checks_total - self.checks_observed,
            self.statuses_total - self.statuses_observed,
        )
        if min(unseen) < 0:
            raise VerificationError("it counts more CI results than there are")
        if self.ci_data_complete == any(unseen):
            raise VerificationError("its CI counts contradict `ci_data_complete`")
        if self.ci not in self._possible_ci():
            raise VerificationError(f"its CI counts contradict the verdict `{self.ci}`")

    def _possible_ci(self) -> tuple[Ci, ...]:
        if self.checks_total == self.statuses_total == 0:
            return ("no_signals",)
        if self.ci_data_complete:
            return ("failure", "pending", "success")
        return ("failure", "partial")


def open_pr_receipt(document: object) -> Wrapper[Observation]:
    receipt = read_as(document, Wrapper[Observation], "a pull request receipt")
    receipt.open(receipt.payload.issuer).check()
    return receipt
