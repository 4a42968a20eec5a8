"""Answering a room's messages: who sent each, what the gate allows, and what went unanswered."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from gateseal import clock
from gateseal.action import Action
from gateseal.agents.outbox import Absent, Finding, Landed, Outbox, Unknown
from gateseal.agents.technocore.access import STRANGERS, Access, reason_against
from gateseal.agents.technocore.commands import REPLIES, Request, parse_request
from gateseal.agents.technocore.delivery import Delivery, Unsettled
from gateseal.agents.technocore.mailbox import Mailbox
from gateseal.agents.technocore.protocol import Mark, Message
from gateseal.agents.technocore.room import Arrival, Deferred, Gap, Inbox, Restart, RoomError
from gateseal.agents.technocore.station import SESSION, NotReleased, Station
from gateseal.agents.technocore.waits import Stopped
from gateseal.clock import HOUR
from gateseal.errors import HomeError, InputError, PolicyError
from gateseal.evidence.receipts.github import GitHubError, RateLimited, issue_pr_receipt
from gateseal.evidence.receipts.pull_request import PullRequest
from gateseal.evidence.receipts.wrapper import canonical
from gateseal.gate import Answer, Caller, Journal, Result
from gateseal.gate import Delivery as Delivered
from gateseal.gate.judge import FAULT_RULE
from gateseal.ledger import kinds
from gateseal.ledger.records import Labels
from gateseal.text import sha256

# Whether a message is really its sender's, and new. What they may ask for is the gate's to say.


class Senders:
    def __init__(self, mailbox: Mailbox, *, require_signatures: bool) -> None:
        self._mailbox = mailbox
        self._require_signatures = require_signatures
        self._rehearsed: dict[str, int] = {}

    def unfit(self, message: Message) -> str | None:
        """Why a message is nobody's request, and so nothing for the gate to decide."""
        if message.sender == self._mailbox.config.did:
            return "own_message"
        if not message.claims_a_signer:
            return "unsigned_sender"
        if not self.is_authentic(message):
            return "signature_missing" if message.sig is None else "signature_invalid"
        last = max(
            self._mailbox.last_nonce(self._mailbox.names.principal(message.sender)),
            self._rehearsed.get(message.sender, -1),
        )
        return "replayed_nonce" if (message.nonce or 0) <= last else None

    def is_authentic(self, message: Message) -> bool:
        if message.sig is None:
            return message.claims_a_signer and not self._require_signatures
        return message.is_signed_for(self._mailbox.config.room)

    def use_up(self, message: Message) -> None:
        """A command's nonce is good once. This belongs inside a transaction of the store."""
        if parse_request(message.text).command and self.is_authentic(message):
            principal = self._mailbox.names.principal(message.sender)
            self._mailbox.note_nonce(principal, message.nonce or 0)

    def rehearse(self, message: Message) -> None:
        """`use_up` for a dry run, which keeps nothing."""
        self._rehearsed[message.sender] = message.nonce or 0


# The record of messages that got no reply, kept so that no sender can fill the ledger.
#
# An hour's first few get a record each. The rest are counted, and the counts are sealed with the
# next record that there is room for, or when the responder stops.

RECORDS_AN_HOUR = 30


class Unanswered:
    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._store = mailbox.home.store
        self._counter = f"unanswered:{mailbox.config.did}"

    @property
    def has_room(self) -> bool:
        return self._store.charged(self._counter, clock.now() - HOUR) < RECORDS_AN_HOUR

    def take_room(self, entry: Journal) -> None:
        """Also for a denial that the gate has sealed."""
        self._store.charge(self._counter, entry.now, entry.now + HOUR)
        self.seal_counts(entry)

    def add(self, entry: Journal, reason: str, count: int, facts: Mapping[str, object]) -> None:
        if self.has_room:
            self.take_room(entry)
            _seal(entry, {reason: count}, facts)
        else:
            counts = Counter(self._mailbox.state().unsealed) + Counter({reason: count})
            self._mailbox.update(unsealed=dict(counts))

    def seal_counts(self, entry: Journal) -> None:
        if counts := self._mailbox.state().unsealed:
            _seal(entry, counts, {})
            self._mailbox.update(unsealed={})


def _seal(entry: Journal, counts: dict[str, int], facts: Mapping[str, object]) -> None:
    summary = ", ".join(f"{count} {reason}" for reason, count in counts.items())
    entry.seal(kinds.Unanswered(counts=counts), {**facts, "summary": summary}, Labels(SESSION))


# The responder: it turns each message into an action, and does what the gate says.

StartAt = Literal["latest", "saved", "zero"]

_GITHUB_COOLDOWN_SECONDS = 60
_TICKET_POLL_SECONDS = 0.2


class Responder:
    def __init__(
        self,
        station: Station,
        access: Access,
        outbox: Outbox | None,
        *,
        require_signatures: bool = False,
        moves_cursor: bool = True,
    ) -> None:
        """Without an outbox it is a dry run, which writes nothing anywhere."""
        self._station = station
        self._keeper, self._mailbox, self._emit = station.keeper, station.mailbox, station.emit
        self._names = station.mailbox.names
        self._access = access
        self._outbox = outbox
        self._senders = Senders(station.mailbox, require_signatures=require_signatures)
        self._moves_cursor = moves_cursor
        self._unanswered = Unanswered(station.mailbox)
        self._recover = f"Run {station.mailbox.command('recover-delivery')}."
        self._latest_reply = 0
        self._next_lookup = float("-inf")
        access().current()
        self._mailbox.cursor()
        if outbox and outbox.unsettled():
            self._emit("recovery_required")
            raise Unsettled(f"An earlier reply may or may not have been sent. {self._recover}")

    def run(self, start_at: StartAt) -> None:
        """Until it is stopped, or with a waiter that is not endless, until it has caught up."""
        waiter = self._station.waiter
        with suppress(Stopped):
            inbox = Inbox(self._station.room, self._start(start_at), waiter)
            inbox.fetch()
            while inbox.queue or waiter.endless:
                inbox.wait()
                waiter.check()
                match inbox.queue.popleft():
                    case Arrival() as arrival:
                        self.handle(arrival, inbox.position)
                    case Gap(first, last):
                        facts = {"first": first, "last": last}
                        self._pass_over(Mark(last), "retention_gap", facts, last - first + 1)
                        self._emit("retention_gap", **facts)
                    case Restart():
                        self._pass_over(Mark(), "room_restarted", {})
                        self._emit("room_restarted")
                        self._latest_reply = 0
                inbox.keep_up(self._latest_reply)
        if self._outbox and self._mailbox.state().unsealed:
            with self._keeper.journal() as entry:
                self._unanswered.seal_counts(entry)
        self._emit("stopped")

    def handle(self, arrival: Arrival, room_end: Mark) -> None:
        message = arrival.message
        is_probe = self._mailbox.is_probe(arrival.mark)
        if reason := "pilot_probe" if is_probe else self._senders.unfit(message):
            self._ignore(arrival, reason)
            return
        request = parse_request(message.text)
        action = request.action_for(message.sender, message.seq, self._names)
        self._reread_policy(action)
        reason = reason_against(self._keeper.check(action, Caller()), request.flaw)
        if reason and (request.flaw or not self._outbox or not self._unanswered.has_room):
            self._ignore(arrival, reason)
        elif self._outbox is None:
            self._senders.rehearse(message)
            event = "would_issue_receipt" if request.target else "would_reply"
            self._emit(event, **self._facts(message), command=request.command)
        elif (answer := self._admit(action, arrival)).decision == "allow":
            self._reply(self._outbox, answer, action, request, arrival, room_end)
        else:
            reason = reason or ("not_approved" if answer.ticket else "denied_by_policy")
            with self._keeper.journal() as entry:
                self._unanswered.take_room(entry)
                self._move_past(arrival, reason)
            self._emit("ignored", **self._facts(message), reason=reason)

    def _start(self, start_at: StartAt) -> Mark:
        state, saved = self._mailbox.state(), self._mailbox.cursor()
        page = self._station.room.read()
        # Once it has run live it only ever resumes, so that a restart neither skips nor repeats.
        if start_at == "zero" and not (self._outbox and state.has_run):
            start = Mark()
        else:
            start = saved if start_at == "saved" or state.has_run else page.end
        if self._outbox:
            is_same_room = start.seq <= page.end.seq and not start.is_contradicted_by(page)
            with self._keeper.journal():
                self._mailbox.update(cursor=start, has_run=True)
                for message in page.messages:
                    if message.sender == state.did and self._senders.is_authentic(message):
                        nonce = max(self._mailbox.state().nonce, message.nonce or 0)
                        self._mailbox.update(nonce=nonce)
                    elif is_same_room and message.seq <= start.seq:
                        self._senders.use_up(message)
        mode = "live" if self._outbox else "dry_run"
        self._emit("started", mode=mode, did=state.did, cursor=start.seq)
        return start

    def _reread_policy(self, action: Action) -> None:
        """One that has gone bad halts the responder, and the message waits for the next run."""
        try:
            self._keeper.policy = self._access()
            self._keeper.policy.current()
        except (PolicyError, InputError):
            if self._outbox:
                # Not with the error's own words, which can quote a peer's DID or repository.
                self._keeper.refuse(PolicyError("The responder's policy cannot be used."), action)
            raise

    def _admit(self, action: Action, arrival: Arrival) -> Answer:
        """The quota is charged here, before any work."""
        # After a crash this gets the release that was already sealed, and is not charged twice.
        request = sha256(
            f"{action.principal} {arrival.mark} {self._mailbox.state().deliveries} "
            f"{self._keeper.policy.current().hash}"
        )
        answer = self._keeper.admit(action, Caller(delivery=Delivered(nonce=request), patience=0))
        while answer.ticket and not self._lapses(answer, answer.ticket, arrival.message):
            self._reread_policy(action)
            answer = self._keeper.admit(action, Caller(patience=0))
        for reason in answer.ruling.reasons:
            if reason.rule == FAULT_RULE:
                raise PolicyError(reason.message)
        return answer

    def _lapses(self, hold: Answer, ticket: str, message: Message) -> bool:
        """Wait for a person, with later messages waiting behind. True if nobody answered."""
        waiter, state = self._station.waiter, self._keeper.ticket_state(ticket)
        if state != "open":
            return False  # a hold from before a restart
        self._emit("held", **self._facts(message), ticket=ticket)
        if not waiter.endless:
            raise NotReleased(hold)
        while state == "open":
            waiter.sleep(_TICKET_POLL_SECONDS)
            state = self._keeper.ticket_state(ticket)
        return state is None

    def _reply(
        self,
        outbox: Outbox,
        answer: Answer,
        action: Action,
        request: Request,
        arrival: Arrival,
        room_end: Mark,
    ) -> None:
        facts = self._facts(arrival.message) | {"command": request.command}
        text = self._observe(request.target) if request.target else REPLIES[request.command or ""]
        if isinstance(text, Absent):
            self._keeper.finish(answer.seq, action, Result("failed", error=text.reason))
            with self._keeper.journal():
                self._move_past(arrival, text.reason)
            self._emit("receipt_failed", **facts, reason=text.reason)
            return
        delivery = Delivery(
            envelope=self._station.sign(text),
            after=room_end,
            answers=arrival.mark if self._moves_cursor else None,
            request=(action.principal, arrival.message.nonce or 0),
        )
        finding = self._send(outbox, answer, action, delivery, facts)
        if isinstance(finding, Landed):
            self._latest_reply = int(finding.reference)
            event = "sent_receipt" if request.target else "sent"
            self._emit(event, **facts, reply_seq=self._latest_reply)
        elif isinstance(finding, Unknown):
            self._emit("delivery_unknown", **facts, reason=finding.reason)
            doubt = f"A reply may or may not have been sent: {finding.reason}."
            raise Unsettled(f"{doubt} {self._recover}")
        elif isinstance(finding, Deferred):
            self._emit("reply_deferred", **facts, reason=finding.reason)
            self._station.waiter.check()
            raise RoomError(f"A reply was not sent: {finding.reason}. The next run takes it up.")
        else:
            self._emit("reply_refused", **facts, reason=finding.reason)

    def _send(
        self,
        outbox: Outbox,
        answer: Answer,
        action: Action,
        delivery: Delivery,
        facts: Mapping[str, Any],
    ) -> Finding:
        found: list[Finding] = []

        def write() -> Finding:
            found.append(self._station.room.post(delivery.envelope))
            return found[0]

        alongside = delivery.alongside(self._mailbox)
        text = delivery.envelope.text
        receipt = None if text in REPLIES.values() else sha256(text)
        try:
            return outbox.send(
                answer, action, delivery.key, delivery, write, alongside, digest=receipt
            )
        except (HomeError, OSError) as error:
            if not (found and isinstance(found[0], Landed)):
                raise
            self._emit("delivery_acknowledged", **facts, reply_seq=int(found[0].reference))
            told = f"A reply was sent, but not recorded. {error}"
            raise Unsettled(f"{told} {self._recover}") from None

    def _observe(self, target: PullRequest) -> str | Absent:
        if time.monotonic() < self._next_lookup:
            return Absent("github_cooldown")
        self._next_lookup = time.monotonic() + _GITHUB_COOLDOWN_SECONDS
        try:
            return canonical(issue_pr_receipt(target, self._station.key)).decode()
        except GitHubError as error:
            return Absent(
                "github_rate_limited" if isinstance(error, RateLimited) else "github_lookup_failed"
            )

    def _ignore(self, arrival: Arrival, reason: str) -> None:
        facts = self._facts(arrival.message)
        if self._outbox:
            with self._keeper.journal() as entry:
                if reason not in ("own_message", "pilot_probe"):  # each has its records already
                    self._unanswered.add(entry, reason, 1, facts)
                self._move_past(arrival, reason)
        self._emit("ignored", **facts, reason=reason)

    def _pass_over(
        self, cursor: Mark, reason: str, facts: Mapping[str, int], count: int = 1
    ) -> None:
        if self._outbox:
            with self._keeper.journal() as entry:
                self._unanswered.add(entry, reason, count, facts)
                self._mailbox.update(cursor=cursor)

    def _move_past(self, arrival: Arrival, reason: str) -> None:
        if self._moves_cursor:
            self._mailbox.update(cursor=arrival.mark)
        if reason not in STRANGERS:  # who could otherwise fill the store with new keys
            self._senders.use_up(arrival.message)

    def _facts(self, message: Message) -> dict[str, Any]:
        sender = self._names.principal(message.sender) if message.claims_a_signer else None
        return {"seq": message.seq, "sender": sender}
