"""What an adapter can tell the gate and ask of it. Approving is not among those things.

An adapter states facts about its caller. What they are worth is for the gate to decide.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, Literal, Protocol

from msgspec import Struct, field

from gateseal.action import Action
from gateseal.ledger.records import Outcome
from gateseal.policy.ruling import Decision, Ruling

Match = Literal["as judged", "changed", "ungated"]
"""How a call that a host has run compares with what the gate released."""


class Round(Struct, frozen=True, forbid_unknown_fields=True):
    """An MCP server has asked for more input, and the client sends the call again with it.

    If the answer has another `seq`, the gate has ended the first release and judged a new call.
    """

    release: int
    """The `seq` of the record that released the call's first request."""
    number: int
    """The first request is round 1."""


class Delivery(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """How a call reached the gate. One call can arrive more than once: see `repeats`."""

    nonce: str | None = None
    """Names this request. A client that has lost the reply sends the same one again."""
    call_id: str | None = None
    """Given only by a host that hands each call to several hooks, under one id."""
    hook: str = ""
    """Which of those hooks this is."""
    stop: Literal["only", "first", "second"] = "only"
    """A call may stop at the gate twice with no id in common: at a hook, then at the MCP proxy."""
    round: Round | None = None


def cycle_in(environment: Mapping[str, str]) -> int | None:
    """`gateseal run` tells its engine which record launched it."""
    seq = environment.get("GATESEAL_CYCLE", "")
    return int(seq) if seq.isascii() and seq.isdigit() and len(seq) < 16 else None


def _always() -> bool:
    return True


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
    copies: tuple[tuple[str, str], ...] = ()
    """See `Surroundings.copies`."""
    hook: int | None = None
    """The id of a hook's process, whose host may have been given folders on its command line."""

    patience: float = float("inf")
    """Seconds that a held call can wait before its host gives up on it."""
    present: Callable[[], bool] = _always
    """False once nobody is left to act on an answer."""
    has_cancelled: Callable[[], bool] = _always
    """Once it is not present: False if it left knowing its ticket, and so may come back."""
    on_wait: Callable[[str], None] | None = None
    """Told the ticket, when a held call starts to wait."""
    until_answered: ExitStack | None = None
    """A service closes it once it has replied, so what the caller need not wait for goes in it."""

    delivery: Delivery = Delivery()
    reports_back: bool = False
    """The outcome will come through `finish_call`, perhaps from another process."""
    definition: str | None = None
    """The tool's definition as its server now gives it, as JSON with sorted keys."""
    for_a_host: bool = False
    """It is no hook, but stands for a host's session: a launch, or a held call run by hand."""

    @property
    def is_hosted(self) -> bool:
        """A host's whole project is kept for undo. A program gets only the paths that it names."""
        return self.reports_back or self.for_a_host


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


class Result(Struct, frozen=True):
    """What came of a released action."""

    outcome: Outcome
    output: Any = None
    """Text or bytes, kept as hash and size."""
    error: str | None = None
    facts: Mapping[str, Any] = {}
    """Anything else for the detail, such as an exit status."""


class GateInterface(Protocol):
    """A gate, in this process or at the other end of an isolated run's socket."""

    def check(self, action: Action, caller: Caller) -> Ruling:
        """What `admit` would say before any grant. It records and charges nothing."""

    def admit(self, action: Action, caller: Caller) -> Answer:
        """Decide, wait for a person if one is listening, and seal.

        A fault becomes a sealed denial. If even that cannot be sealed, `HomeError` is raised,
        which the adapter must treat as a denial too.
        """

    def answer_prompt(self, action: Action, caller: Caller) -> bool:
        """Whether to say yes to a host that asks about a call which `admit` has released."""

    def refuse(self, fault: Exception, action: Action | None = None) -> Answer:
        """Seal the denial of something that could not be judged, or not even understood."""

    def start_session(self, session: str, cwd: str, caller: Caller) -> str:
        """Fix a session's project now, before any `cd` can move it.

        Returns what to tell the agent of the answers that were given while none was there.
        """

    def finish(self, decided: int, action: Action, result: Result) -> int:
        """Seal the outcome of the action that the record `decided` released."""

    def finish_soon(self, decided: int, action: Action, result: Result) -> None:
        """Like `finish`, but it shares the next record's sync, unless `flush` comes first."""

    def flush(self) -> None:
        """Seal the outcomes that `finish_soon` has left waiting."""

    def finish_call(self, executed: Action, result: Result, caller: Caller) -> Match:
        """Seal an outcome that a host reports, and say whether it is of a call that was judged."""

    def pin_tools(self, offered: Mapping[str, str]) -> None:
        """Pin the definition of each tool that has not been seen before."""
