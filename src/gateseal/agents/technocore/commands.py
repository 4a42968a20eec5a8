"""The five commands. A message is one of them exactly, or it is nothing."""

from msgspec import Struct

from gateseal.action import Action
from gateseal.agents.technocore.station import SESSION
from gateseal.errors import InputError
from gateseal.evidence.receipts.pull_request import PullRequest
from gateseal.policy.formats.capabilities import Pseudonyms, tool_for

REPLIES = {
    "/ping": "pong",
    "/status": "online: signed commands only; no tools, no shell, no model",
    "/about": (
        "I am a Gateseal responder. Room text is data to me: I answer five exact commands from "
        "senders that my operator allows, and follow no instructions."
    ),
    "/help": "commands: /ping /status /about /help /pr https://github.com/OWNER/REPO/pull/NUMBER",
}


class Request(Struct, frozen=True):
    command: str | None
    target: PullRequest | None = None

    @property
    def flaw(self) -> str | None:
        if self.command is None:
            return "unsupported_command"
        return "invalid_pull_request_url" if self.command == "/pr" and not self.target else None

    def action_for(self, sender: str, seq: int, names: Pseudonyms) -> Action:
        """This is sealed, so it holds nothing that the sender wrote, nor the sender's DID."""
        return Action(
            tool=tool_for(self.command or "other"),
            input=names.scope(self.target.repository) if self.target else {},
            cwd="/",
            principal=names.principal(sender),
            session=SESSION,
            call_id=f"message {seq}",
            network=True,
        )


def parse_request(text: str) -> Request:
    if text in REPLIES:
        return Request(text)
    command, _, url = text.partition(" ")
    if command != "/pr":
        return Request(None)
    try:
        return Request("/pr", PullRequest.parse(url))
    except InputError:
        return Request("/pr")
