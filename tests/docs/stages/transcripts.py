from gateseal.gate import Caller, Gatekeeper
from gateseal.home import Home
from gateseal.hosts.respond import respond
from gateseal.policy import PolicySource
from support import DATA


def stage(reader):
    """A session of Claude Code in which the hook missed one call."""
    home = Home(reader.home / ".gateseal").ensure()
    keeper = Gatekeeper(home, PolicySource({"default": "allow"}))
    for payload in (DATA / "transcripts/claude-hooks.jsonl").read_bytes().splitlines():
        if b"exit 3" not in payload:
            respond("claude", payload, lambda: keeper, Caller())
    reader.write("session.jsonl", (DATA / "transcripts/claude.jsonl").read_text())
