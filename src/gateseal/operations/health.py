"""Whether the gate and the responder are fit to run.

Monitors pass this on to other people, so it holds fixed codes alone: no room, DID, path or text.
It opens no key file and no connection, and changes nothing but the verified checkpoint.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from gateseal.agents.outbox import is_busy, unsettled
from gateseal.agents.technocore.access import read_capabilities
from gateseal.agents.technocore.delivery import Delivery
from gateseal.agents.technocore.mailbox import (
    DEFAULT_RESPONDER,
    Mailbox,
    MailboxError,
    has_mailbox,
)
from gateseal.errors import GatesealError
from gateseal.evidence import home_checks
from gateseal.evidence.recent import Resting, check_ledger
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.witness import anchoring_status
from gateseal.home import Home, require_name
from gateseal.locks import is_locked

Status = Literal["unhealthy", "recovery_required", "running", "ready"]

EXIT_CODES: dict[Status, int] = {"ready": 0, "running": 0, "unhealthy": 2, "recovery_required": 3}

_GATE = ("home", "modes", "policy", "audit", "approvers", "anchors", "writes", "service")
_RESPONDER = ("identity", "config", "state", "capability_policy", "delivery", "process")
_FOR_RECOVERY = {"delivery_recovery_required", "writes_recovery_required"}


class Expectations(Struct, frozen=True, kw_only=True):
    identity: str | None = None
    """By default the usual responder, if there is one."""
    capability_policy: Path | None = None
    policy: str | None = None
    running: bool = False
    head: str | None = None
    quick: bool = False


class Health(Struct, frozen=True):
    status: Status
    checks: dict[str, str]
    problems: list[str]
    private_key_checked: bool = False
    network_checked: bool = False
    resting: Resting | UnsetType = UNSET


def check_health(home: Home, expected: Expectations) -> Health:
    return _Examination(home, expected).run()


class _Examination:
    def __init__(self, home: Home, expected: Expectations) -> None:
        self._home = home
        self._expected = expected
        self._identity = expected.identity or DEFAULT_RESPONDER
        self._checks = dict.fromkeys((*_GATE, *_RESPONDER), "not_checked")
        self._problems: list[str] = []
        self._mailbox: Mailbox | None = None
        self._resting: Resting | None = None
        self._has_responder = bool(expected.identity or expected.capability_policy)

    def run(self) -> Health:
        expected = self._expected
        require_name(self._identity)
        self._try("home", self._check_home)
        if not self._problems:
            if self._has_responder:
                self._check_responder()
            else:
                self._checks |= dict.fromkeys(_RESPONDER, "not_configured")
            self._check_gate()
        is_running = self._checks["process" if self._has_responder else "service"] == "running"
        if expected.running and not is_running:
            self._problems.append("process_not_running")
        status: Status = "running" if is_running else "ready"
        if self._problems:
            status = "recovery_required" if set(self._problems) <= _FOR_RECOVERY else "unhealthy"
        return Health(status, self._checks, self._problems, resting=self._resting or UNSET)

    def _check_gate(self) -> None:
        home = self._home
        self._try("modes", lambda: self._worst("modes", home_checks.check_modes(home)))
        self._try("policy", self._check_policy)
        self._try("audit", self._check_ledger)
        self._try("approvers", lambda: self._worst("approvers", home_checks.check_approvers(home)))
        self._try("writes", self._check_writes)
        self._try("service", lambda: _running(is_locked(home.service_lock_file)))

    def _check_responder(self) -> None:
        self._try("identity", self._check_identity)
        self._try("config", self._load_mailbox)
        self._try("capability_policy", self._check_capabilities)
        if mailbox := self._mailbox:
            self._try("state", lambda: self._check_state(mailbox))
            self._try("delivery", lambda: self._check_delivery(mailbox))
            self._try("process", lambda: _running(is_busy(self._home, mailbox.channel)))

    def _try(self, check: str, examine: Callable[[], str]) -> None:
        try:
            self._checks[check] = examine()
        except MailboxError as error:
            blamed, _, code = error.code.partition("_")
            self._checks[blamed] = self._problem(blamed, code)
        except (GatesealError, OSError):
            code = "lock_invalid" if check in ("process", "service") else "invalid"
            self._checks[check] = self._problem(check, code)

    def _problem(self, check: str, code: str) -> str:
        self._problems.append(f"{check}_{code}")
        return code

    def _worst(
        self, check: str, findings: Iterable[home_checks.Finding], code: str = "invalid"
    ) -> str:
        statuses = {finding.status for finding in findings}
        if "problem" in statuses:
            return self._problem(check, code)
        return "warning" if "warning" in statuses else "ok"

    def _check_home(self) -> str:
        if not self._home.exists:
            return self._problem("home", "missing")
        code = home_checks.obstacle_to_writing(self._home) or "invalid"
        found = self._worst("home", [home_checks.check_home(self._home)], code)
        if not self._problems:
            self._has_responder |= has_mailbox(self._home, self._identity)
        return found

    def _check_policy(self) -> str:
        finding, policy = home_checks.check_policy(self._expected.policy or self._home.policy_file)
        if policy:
            anchoring = anchoring_status(self._home, policy.settings.anchor)
            anchors = self._worst("anchors", home_checks.check_anchors(anchoring), "conflict")
            self._checks["anchors"] = anchors if anchoring.destinations else "not_configured"
        return self._worst("policy", [finding])

    def _check_ledger(self) -> str:
        required = Requirements(quick=self._expected.quick, expected_head=self._expected.head)
        result, self._resting = check_ledger(self._home, required)
        return "ok" if result.ok else self._problem("audit", "invalid")

    def _check_writes(self) -> str:
        own = self._mailbox.channel if self._mailbox else None
        return self._pending("writes", lambda channel: channel != own)

    def _check_identity(self) -> str:
        is_there = self._home.identity_key_file(self._identity).is_file()
        return "ok" if is_there else self._problem("identity", "invalid")

    def _load_mailbox(self) -> str:
        self._mailbox = Mailbox.load(self._home, self._identity)
        return "ok"

    def _check_capabilities(self) -> str:
        if self._expected.capability_policy is None:
            return "not_checked"
        read_capabilities(self._expected.capability_policy)
        return "ok"

    def _check_state(self, mailbox: Mailbox) -> str:
        mailbox.cursor()
        return "ok"

    def _check_delivery(self, mailbox: Mailbox) -> str:
        for intent in unsettled(self._home):
            if intent.channel == mailbox.channel:
                envelope = Delivery.of(intent).envelope
                if not envelope.is_signed_for(mailbox.config.room):
                    return self._problem("delivery", "invalid")
        return self._pending("delivery", lambda channel: channel == mailbox.channel)

    def _pending(self, check: str, wanted: Callable[[str], bool]) -> str:
        intents = [intent for intent in unsettled(self._home) if wanted(intent.channel)]
        idle = [intent for intent in intents if not is_busy(self._home, intent.channel)]
        # Read again, since a sender may have settled its write and left in the meantime.
        if any(intent in idle for intent in unsettled(self._home)):
            return self._problem(check, "recovery_required")
        return "in_flight" if intents else "none"


def _running(is_held: bool) -> str:
    return "running" if is_held else "stopped"
