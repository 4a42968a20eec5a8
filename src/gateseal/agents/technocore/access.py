"""The responder's policy: the user's own, with the rules that say who may ask for what."""

import os
import shlex
import stat
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from gateseal.errors import InputError, PolicyError
from gateseal.files import KB, describe_size
from gateseal.keys.signing import NOT_SHOWN
from gateseal.policy import PolicySource, Ruling
from gateseal.policy.formats import capabilities
from gateseal.policy.formats.capabilities import Capabilities, Pseudonyms
from gateseal.policy.syntax.document import parse
from gateseal.text import decode

Access = Callable[[], PolicySource]
"""The policy as it stands now. Raises `PolicyError`, and no earlier copy stands in."""

STRANGERS = ("sender_not_allowlisted", "principal_not_granted")

_LONGEST_FILE = 64 * KB
# Where several hold, the first is given. These are names of rules, and flaws of a request.
_REASONS = (
    *STRANGERS,
    "principal_revoked",
    "unsupported_command",
    "command_not_granted",
    "invalid_pull_request_url",
    "repository_not_granted",
)


def any_signed(base: str) -> Access:
    source = _over(base, capabilities.open_rules())
    return lambda: source


def allowlist(base: str, dids: Sequence[str], names: Pseudonyms) -> Access:
    for did in dids:
        if not capabilities.is_did(did):
            raise InputError(f"That is not a DID. {NOT_SHOWN} Give the whole did:key:z6Mk...")
    source = _over(base, capabilities.allowlist_rules(dids, names))
    return lambda: source


def capability_file(base: str, path: Path, names: Pseudonyms) -> Access:
    @lru_cache(maxsize=1)
    def compiled(content: bytes) -> PolicySource:
        return _over(base, capabilities.capability_rules(_parse(path, content), names))

    return lambda: compiled(read_private(path, "the capability policy"))


def read_capabilities(path: Path) -> Capabilities:
    return _parse(path, read_private(path, "the capability policy"))


def reason_against(ruling: Ruling, flaw: str | None) -> str | None:
    """Why a message gets no reply, in one word for events and records."""
    denying = {reason.rule for reason in ruling.reasons if reason.decision == "deny"}
    if known := next((each for each in _REASONS if each == flaw or each in denying), None):
        return known
    if ruling.decision != "deny":
        return None
    used_up = denying and denying <= {quota.rule for quota in ruling.quotas}
    return "rate_limited" if used_up else "denied_by_policy"


def read_private(path: Path, what: str) -> bytes:
    """A small file that only this user can have written or read."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            content = file.read(_LONGEST_FILE + 1) if stat.S_ISREG(status.st_mode) else None
    except OSError as error:
        cause = "it is a link" if path.is_symlink() else (error.strerror or "").lower()
        raise PolicyError(f"Cannot read {what} {path}: {cause}. Name the file itself.") from None
    if content is None or status.st_uid != os.geteuid():
        problem = "it is not an ordinary file of yours. Check the path."
    elif status.st_mode & 0o077:
        problem = f"other users can reach it. Run: chmod 600 {shlex.quote(str(path))}"
    elif len(content) > _LONGEST_FILE:
        problem = f"it is over the limit of {describe_size(_LONGEST_FILE)}. Shorten it."
    else:
        return content
    raise PolicyError(f"Cannot use {what} {path}: {problem}")


def _parse(path: Path, content: bytes) -> Capabilities:
    return capabilities.read_capabilities(parse(str(path), decode(content, str(path)), "json"))


def _over(base: str, rules: capabilities.Rules) -> PolicySource:
    return PolicySource({"extends": base, "rules": rules})
