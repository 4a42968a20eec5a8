"""Who may ask the Technocore responder for what, compiled to rules.

A policy's text is sealed, and so is each action. Peers and repositories therefore appear in both
only as pseudonyms, in no rule's name. Whatever is not granted is denied by a rule rather than by
the default, so that no other rule of the policy can let a stranger in.
"""

import hmac
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Struct

from gateseal.errors import InputError
from gateseal.keys import PublicKey
from gateseal.patterns import lazy_pattern
from gateseal.policy.model import Place
from gateseal.policy.syntax.document import Document
from gateseal.policy.syntax.problems import quoted
from gateseal.policy.syntax.structs import salvage

SCHEMA: Final = "technocore-safe-agent-capabilities-v1"
MAX_PRINCIPALS = 128

Command = Literal["/ping", "/status", "/about", "/help", "/pr"]
Rules = dict[str, dict[str, Any]]

_REPLIES = {"tool": "technocore:reply.*"}
_SCOPE = lazy_pattern(
    r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,37}[A-Za-z0-9])?/"
    r"(?:\*|(?!\.\.?\Z)[A-Za-z0-9_.-]{1,100}(?<!\.git))"
)


class Grant(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool
    commands: tuple[Command, ...]
    repositories: tuple[str, ...]
    max_requests_per_hour: Annotated[int, Meta(ge=1, le=1000)]


class Capabilities(Struct, frozen=True, forbid_unknown_fields=True):
    """Technocore Safe Agent's capability file."""

    schema: Literal["technocore-safe-agent-capabilities-v1"]
    principals: dict[str, Grant]


class Pseudonyms(Struct, frozen=True):
    """DIDs and repositories are public, so a plain hash of one could be matched by guessing."""

    salt: str

    def principal(self, did: str) -> str:
        return f"peer:{self.of(did)}"

    def scope(self, repository: str) -> dict[str, str]:
        """The input of an action about `owner/name`."""
        repository = repository.lower()
        return {"owner": self.of(repository.partition("/")[0]), "repository": self.of(repository)}

    def of(self, name: str) -> str:
        return hmac.digest(self.salt.encode(), name.encode(), "sha256").hex()[:32]


def tool_for(command: str) -> str:
    return f"technocore:reply.{command.removeprefix('/')}"


def is_did(text: str) -> bool:
    try:
        return PublicKey.parse(text).did == text
    except InputError:
        return False


def is_capabilities(data: Mapping[str, Any]) -> bool:
    return "principals" in data and "agent_id" not in data


def translate(document: Document) -> dict[str, Any]:
    """For `policy validate` and `show`. Without a mailbox's salt, these match no real peer."""
    rules = capability_rules(read_capabilities(document), Pseudonyms(salt=""))
    return {"default": "deny", "rules": rules}


def read_capabilities(document: Document) -> Capabilities:
    capabilities = salvage(document, Capabilities)
    if len(capabilities.principals) > MAX_PRINCIPALS:
        document.report(("principals",), f"there are over {MAX_PRINCIPALS}", "Remove some.")
    for did, grant in capabilities.principals.items():
        place = ("principals", did)
        if not is_did(did):
            document.report(place, "this is not a peer's DID", "Give its whole did:key:z6Mk...")
        _check(document, place, grant)
    document.raise_problems()
    return capabilities


def capability_rules(capabilities: Capabilities, names: Pseudonyms) -> Rules:
    grants = {names.principal(did): grant for did, grant in capabilities.principals.items()}
    enabled = {peer: grant for peer, grant in grants.items() if grant.enabled}
    observers = [peer for peer, grant in enabled.items() if "/pr" in grant.commands]
    rules = {"principal_not_granted": _all_but(list(grants), "This peer has no grant.")}
    if revoked := [peer for peer in grants if peer not in enabled]:
        rules["principal_revoked"] = _deny({"principal": revoked}, [], "This peer is switched off.")
    if enabled:
        commands = [
            {"principal": peer, "tool": [tool_for(command) for command in grant.commands]}
            for peer, grant in enabled.items()
        ]
        rules["command_not_granted"] = _deny(
            {"principal": list(enabled)}, commands, "This peer's grant leaves out the command."
        )
    if observers:
        scopes = [
            {"principal": peer, "input": _scope_condition(scope, names)}
            for peer in observers
            for scope in enabled[peer].repositories
        ]
        rules["repository_not_granted"] = _deny(
            {"principal": observers, "tool": tool_for("/pr")},
            scopes,
            "This peer's grant leaves out the repository.",
        )
    for number, (peer, grant) in enumerate(enabled.items(), 1):
        # The count follows the peer, however the file is reordered or the limit changed.
        limit = {"limit": f"{grant.max_requests_per_hour}/hour", "counter": peer}
        rules[f"grant-{number}"] = _allow({"principal": peer}) | limit
    return rules


def allowlist_rules(dids: Iterable[str], names: Pseudonyms) -> Rules:
    peers = sorted(set(map(names.principal, dids)))
    return open_rules() | {"sender_not_allowlisted": _all_but(peers, "This peer is not listed.")}


def open_rules() -> Rules:
    return {"signed_sender": _allow({})}


def _check(document: Document, place: Place, grant: Grant) -> None:
    commands, repositories = (*place, "commands"), (*place, "repositories")
    if len(set(grant.commands)) < len(grant.commands):
        document.report(commands, "a command is given twice", "Keep one.")
    if grant.enabled and not grant.commands:
        document.report(commands, "it is enabled for no command", "Add one, or switch it off.")
    if len({scope.lower() for scope in grant.repositories}) < len(grant.repositories):
        document.report(repositories, "a repository is given twice", "Keep one.")
    if "/pr" not in grant.commands and grant.repositories:
        document.report(repositories, "they apply only to /pr", "Add /pr, or remove them.")
    if "/pr" in grant.commands and grant.enabled and not grant.repositories:
        document.report(repositories, "/pr needs a repository", 'Add "owner/name" or "owner/*".')
    for index, scope in enumerate(grant.repositories):
        if not _SCOPE.fullmatch(scope):
            advice = 'Write "owner/name" or "owner/*".'
            document.report((*repositories, index), f"{quoted(scope)} is not a scope", advice)


def _scope_condition(scope: str, names: Pseudonyms) -> dict[str, str]:
    member = "owner" if scope.endswith("/*") else "repository"
    return {member: names.scope(scope)[member]}


def _allow(when: dict[str, Any]) -> dict[str, Any]:
    return {"decision": "allow", "when": _REPLIES | when}


def _deny(when: dict[str, Any], unless: list[Any], reason: str) -> dict[str, Any]:
    rule = {"decision": "deny", "reason": reason, "when": _REPLIES | when}
    return rule | {"unless": unless} if unless else rule


def _all_but(peers: list[str], reason: str) -> dict[str, Any]:
    return _deny({}, [{"principal": peers}] if peers else [], reason)
