"""What an adapter tells the gate about its caller, and what it gets back."""

import os
from collections.abc import Callable, Mapping
from typing import Literal

from msgspec import Struct, field

from gateseal.policy.ruling import Decision, Ruling

Passes = Literal["leave", "use"]


def _always() -> bool:
    return True


def cycle_in(environment: Mapping[str, str]) -> int | None:
    """`gateseal run` tells its engine which record launched it."""
    seq = environment.get("GATESEAL_CYCLE", "")
    return int(seq) if seq.isascii() and seq.isdigit() and len(seq) < 16 else None


class Caller(Struct, frozen=True, kw_only=True):
    """The defaults describe this process. A service fills them in for its client."""

    user_home: str = field(
        default_factory=lambda: os.environ.get("HOME") or os.path.expanduser("~")
    )
    temporary: str | None = field(default_factory=lambda: os.environ.get("TMPDIR"))
    cycle: int | None = field(default_factory=lambda: cycle_in(os.environ))
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)
    """For the notify command, and for the variables that move a host's settings or a secret."""
    password: str | None = None
    """A launch's secret, by which a host's own rules know a call whose answer was `final`."""

    sandboxed: bool = False
    """It reached the gate through an isolated run's socket."""

    patience: float = float("inf")
    """Seconds that a held call can wait before its host gives up on it."""
    present: Callable[[], bool] = _always
    """False once nobody is left to act on an answer."""
    on_wait: Callable[[str], None] | None = None
    """Told the ticket, when a held call starts to wait."""

    request: str | None = None
    """A nonce. The same action sent again with it gets the answer that was already sealed."""
    reports_back: bool = False
    """The outcome will come through `Gatekeeper.finish_call`, perhaps from another process."""
    passes: Passes | None = None
    """A hook that spends a grant leaves a pass, which the MCP proxy uses for the same call."""
    definition: str | None = None
    """The tool's definition as its server now gives it, as JSON with sorted keys."""


class Answer(Struct, frozen=True):
    """A sealed decision. Only `allow` releases the action."""

    ruling: Ruling
    seq: int
    message: str = ""
    """For the agent, unless it is allowed: why, and what to do next."""
    ticket: str | None = None
    approved: int | None = None
    """The `seq` of the `approved` record whose grant was spent."""
    final: bool = False
    """It is released, and the host need not ask: a person signed for it, or the policy says so."""

    @property
    def decision(self) -> Decision:
        return self.ruling.decision
