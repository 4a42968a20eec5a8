"""Observing a public pull request: three anonymous GETs to one host, and never a fourth.

Replies are read into the few members that a receipt needs, each of a fixed shape. Titles, bodies,
check names and error text are never kept or shown, so nobody can speak to an agent through them.
"""

from typing import Literal, TypeVar

from msgspec import Struct

from gateseal import clock
from gateseal.errors import GatesealError, VerificationError
from gateseal.evidence.receipts.pull_request import (
    API_VERSION,
    SCHEMA,
    Ci,
    Login,
    Observation,
    PullRequest,
)
from gateseal.evidence.receipts.wrapper import GitId, Repository, Time, Wrapper, to_the_second, wrap
from gateseal.files import MB
from gateseal.http_client import Client, NoReply, Reply
from gateseal.keys import SigningKey
from gateseal.strictjson import Count, parse_json, read_as

T = TypeVar("T")

_API = "https://api.github.com"
_HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": API_VERSION,
}
_TIMEOUT_SECONDS = 15
_LONGEST_REPLY = 2 * MB

_UNFINISHED = ("queued", "in_progress", "requested", "waiting", "pending")
_HARMLESS = ("neutral", "skipped", "success")
_FAILING = ("action_required", "cancelled", "failure", "stale", "startup_failure", "timed_out")


class GitHubError(GatesealError):
    """The pull request could not be observed. Nothing was signed, and nothing is tried again."""


class RateLimited(GitHubError):
    """GitHub refused for now."""


class _User(Struct):
    login: Login


class _Head(Struct):
    sha: GitId


class _Repository(Struct):
    full_name: Repository
    private: bool


class _Base(Struct):
    sha: GitId
    repo: _Repository


class _Pull(Struct):
    number: int
    html_url: str
    user: _User
    state: Literal["open", "closed"]
    merged: bool
    head: _Head
    base: _Base
    updated_at: Time
    draft: bool = False
    merge_commit_sha: GitId | None = None
    """GitHub dropped this member in the API version that the format fixes."""


class _CheckRun(Struct):
    head_sha: GitId
    status: str
    conclusion: str | None

    @property
    def state(self) -> Ci:
        if self.status in _UNFINISHED:
            return "pending"
        if self.status == "completed" and self.conclusion in _HARMLESS:
            return "success"
        if self.status == "completed" and self.conclusion in _FAILING:
            return "failure"
        raise VerificationError("a check is in a state that is not known here")


class _Checks(Struct):
    total_count: Count
    check_runs: list[_CheckRun]


class _Status(Struct):
    """Only counted."""


class _Statuses(Struct):
    sha: GitId
    state: Literal["error", "failure", "pending", "success"]
    total_count: Count
    statuses: list[_Status]


def issue_pr_receipt(target: PullRequest, key: SigningKey) -> Wrapper[Observation]:
    """Observe a pull request and sign what was seen, or raise `GitHubError`."""
    try:
        return wrap(_observe(Client(_HEADERS), target, key.public.did), key)
    except VerificationError as error:
        raise GitHubError(
            f"GitHub's reply cannot be used, so nothing was signed: {str(error).rstrip('.')}."
        ) from None


def _observe(client: Client, target: PullRequest, issuer: str) -> Observation:
    root = f"{_API}/repos/{target.repository}"
    pull = _get(client, f"{root}/pulls/{target.number}", _Pull)
    found = PullRequest(pull.base.repo.full_name, pull.number)
    if not found.url.lower() == pull.html_url.lower() == target.url.lower():
        raise VerificationError("it is about another pull request")
    if pull.base.repo.private:
        raise VerificationError("the repository is private")

    commit = f"{root}/commits/{pull.head.sha}"
    checks = _get(client, f"{commit}/check-runs?per_page=100&filter=latest", _Checks)
    statuses = _get(client, f"{commit}/status?per_page=100", _Statuses)
    if {statuses.sha, *(run.head_sha for run in checks.check_runs)} != {pull.head.sha}:
        raise VerificationError("it is about another commit")

    seen = len(checks.check_runs), len(statuses.statuses)
    complete = seen == (checks.total_count, statuses.total_count)
    observation = Observation(
        schema=SCHEMA,
        source="github-public-rest",
        api_version=API_VERSION,
        issuer=issuer,
        repository=found.repository,
        pull_number=found.number,
        url=found.url,
        author=pull.user.login,
        state=pull.state,
        merged=pull.merged,
        draft=pull.draft,
        head_sha=pull.head.sha,
        base_sha=pull.base.sha,
        # Before a merge, this names a trial merge that may never exist on any branch.
        merge_commit_sha=pull.merge_commit_sha if pull.merged else None,
        checks_observed=seen[0],
        checks_total=checks.total_count,
        statuses_observed=seen[1],
        statuses_total=statuses.total_count,
        ci_data_complete=complete,
        ci=_ci(checks, statuses, complete),
        source_updated_at=pull.updated_at,
        observed_at=to_the_second(clock.now()),
    )
    observation.check()
    return observation


def _ci(checks: _Checks, statuses: _Statuses, complete: bool) -> Ci:
    states: set[str] = {run.state for run in checks.check_runs}
    # GitHub calls a commit that has no statuses at all "pending".
    if statuses.total_count:
        states.add(statuses.state)
    if states & {"failure", "error"}:
        return "failure"
    if not complete:
        return "partial"
    if not states:
        return "no_signals"
    return "pending" if "pending" in states else "success"


def _get(client: Client, url: str, shape: type[T]) -> T:
    try:
        reply = client.request("GET", url, seconds=_TIMEOUT_SECONDS, limit=_LONGEST_REPLY)
    except NoReply as error:
        raise GitHubError(
            f"{_API} {error}, so nothing was signed. Check the connection; no proxy is used."
        ) from None
    if reply.status != 200:
        raise _refusal(reply)
    return read_as(parse_json(reply.body), shape, "what the API describes")


def _refusal(reply: Reply) -> GitHubError:
    status, headers = reply.status, reply.headers
    spent = headers.get("x-ratelimit-remaining") == "0"
    if status == 429 or (status == 403 and (spent or "retry-after" in headers)):
        when = "later"
        if seconds := reply.number_in("retry-after"):
            when = f"in {seconds} s"
        elif spent and (reset := reply.number_in("x-ratelimit-reset")):
            when = f"after {to_the_second(reset * clock.SECOND)}"
        return RateLimited(f"GitHub's rate limit for anonymous use was reached. Try again {when}.")
    if 300 <= status < 400:
        return GitHubError(
            f"GitHub answered with a redirect ({status}), which is never followed. "
            "If the repository has moved, give its new address."
        )
    if status == 404:
        return GitHubError(
            "GitHub found nothing there (404). Check the address; the repository must be public."
        )
    return GitHubError(f"GitHub answered with the status {status}. Try again later.")
