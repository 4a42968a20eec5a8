"""Random histories of one gate, each step checked against a model that fits on a page.

Any step can be made to crash before each of its writes in turn, and once just after its commit.
The home is opened afresh after each crash, and has to be as if all or none of the step happened.
"""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from gateseal import clock
from gateseal.approval.attention import Inattentive
from gateseal.clock import DAY, HOUR, SECOND
from gateseal.errors import InputError
from gateseal.gate import Caller, Gatekeeper
from gateseal.gate.desk import Desk
from gateseal.gate.held_calls import Tidier
from gateseal.home import Home
from gateseal.store.connection import Connection
from support.approver import ScriptedApprover
from support.ledgers import verified
from support.rig import call

GRANT, TICKET, WAIVER, JITTER = 300 * SECOND, HOUR, HOUR, 2 * SECOND
SKEW = 30 * SECOND
LIMIT, BUDGET, MAX_PENDING = 2, 4, 2
POLICY = f"""
[rules.NAME]
decision = "DECISION"
when = {{ tool = "deploy" }}
[rules.few]
decision = "allow"
limit = "{LIMIT}/hour"
[approval]
budget = {BUDGET}
max_pending = {MAX_PENDING}
ticket_seconds = {TICKET // SECOND}
"""


@dataclass
class Ticket:
    expires: int
    state: str = "open"
    approved_at_uptime: int = 0
    latest_record: int = 0
    """The latest time on any record since it was approved."""
    waiver: str | None = None


@dataclass
class Waiver:
    id: str
    key: tuple
    issued: int


class Model:
    """What the docs promise. A ticket is kept under what was asked and the rule that asked it."""

    def __init__(self):
        self.now, self.uptime = clock.parse_time("2030-01-01T00:00:00Z"), 0
        self.decision, self.rule = "ask", "deploys"
        self.tickets, self.releases, self.approvals, self.ledger = {}, [], [], []
        self.waivers = []

    def live(self, *states):
        return [
            key
            for key, ticket in self.tickets.items()
            if ticket.state in states and ticket.expires > self.now
        ]

    def within_the_hour(self, times):
        return [time for time in times if time > self.now - HOUR]

    def in_force(self):
        return [
            each for each in self.waivers if each.issued - SKEW <= self.now < each.issued + WAIVER
        ]

    def ruling(self, place=None):
        if len(self.within_the_hour(self.releases)) >= LIMIT:
            return "deny"
        is_waived = any(each.key == (place, self.rule) for each in self.in_force())
        return "allow" if is_waived and self.decision == "ask" else self.decision

    def attempt(self, place):
        key = (place, self.rule)
        is_answered = key in self.live("rejected") or (
            key in self.live("approved") and self.is_fresh(self.tickets[key])
        )
        ruling = self.ruling(None if is_answered else place)
        if ruling == "allow":
            return self.release("allow" if self.decision == "allow" else "allow by waiver")
        if ruling != "ask":  # which a broken policy is not
            return self.seal("deny")
        if key in self.live("open"):
            return self.seal("ask")
        if key in self.live("rejected"):
            del self.tickets[key]
            return self.seal("deny")
        if key in self.live("approved") and self.is_fresh(self.tickets.pop(key)):
            return self.release("allow by grant")
        self.forget_the_expired()
        if len(self.live("open")) >= MAX_PENDING:
            return self.seal("deny")
        self.tickets[key] = Ticket(self.now + TICKET)
        return self.seal("ask")

    def approve(self, key, waiver=None):
        if len(self.within_the_hour(self.approvals)) >= BUDGET:
            return self.seal("lapsed")
        self.approvals.append(self.now)
        self.tickets[key] = Ticket(self.now + GRANT, "approved", self.uptime, waiver=waiver)
        self.seal("approved")
        if waiver:
            self.waivers.append(Waiver(waiver, key, self.now))
            self.seal("waiver")
        return "approved"

    def revoke(self, waiver):
        self.waivers.remove(waiver)
        return self.seal("revoked")

    def reject(self, key):
        waiver = self.tickets[key].waiver
        self.tickets[key] = Ticket(self.now + DAY, "rejected")
        self.seal("rejected")
        if waiver:
            self.waivers = [each for each in self.waivers if each.id != waiver]
            self.seal("revoked")

    def is_fresh(self, ticket):
        return (
            ticket.latest_record < ticket.expires
            and ticket.latest_record <= self.now + JITTER
            and self.uptime - ticket.approved_at_uptime < GRANT
        )

    def forget_the_expired(self):
        """Each new hold tidies up. Until then, setting the clock back brings these back."""
        self.tickets = {key: self.tickets[key] for key in self.live("open", "approved", "rejected")}
        self.releases = self.within_the_hour(self.releases)
        self.approvals = self.within_the_hour(self.approvals)

    def release(self, event):
        self.releases.append(self.now)
        return self.seal(event)

    def seal(self, event):
        for ticket in self.tickets.values():
            ticket.latest_record = max(ticket.latest_record, self.now)
        self.waivers = [each for each in self.waivers if each.issued + WAIVER > self.now]
        self.ledger.append(event)
        return event


def event_of(body):
    if body.kind != "decided":
        return body.kind
    if "waivers" in body.data:
        return "allow by waiver"
    return "allow by grant" if "approved" in body.data else body.data["decision"]


class Crash(BaseException):
    pass


class Fuse:
    """Lets so many statements write. After that the process is as good as dead."""

    def __init__(self):
        self.set(None)

    def set(self, writes, blow_on_commit=False):
        self.writes, self.blow_on_commit = writes, blow_on_commit
        self.blown = self.committed = False

    def guarding(self, query):
        def guarded(connection, statement, *parameters):
            if self.writes is not None and not statement.startswith(("SELECT", "PRAGMA", "BEGIN")):
                self.blown |= self.writes == 0
                self.writes -= 1
            if self.blown:
                raise Crash
            rows = query(connection, statement, *parameters)
            if statement == "COMMIT" and self.blow_on_commit:
                self.blown = self.committed = True
                raise Crash
            return rows

        return guarded


crashes = st.sampled_from([None] * 6 + ["before the commit", "after it too"])
picks = st.integers(0, 5)
spans = st.sampled_from([GRANT, HOUR, GRANT - 1, HOUR - 1, JITTER + 1, JITTER, 1])
mishaps = st.sampled_from(
    [
        "nothing",
        "time passes",
        "time passes unseen",
        "the clock goes back",
        "it is withdrawn",
        "another rule asks",
        "it is forbidden",
    ]
)


class OneGate(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.model, self.fuse, self.patch = Model(), Fuse(), pytest.MonkeyPatch()
        self.patch.setattr(clock, "now", lambda: self.model.now)
        self.patch.setattr(clock, "uptime", lambda: self.model.uptime)
        self.patch.setattr(Connection, "query", self.fuse.guarding(Connection.query))
        self.approver = ScriptedApprover(tempfile.mkdtemp(dir=folder))
        self.home, self.ids, self.grants = self.approver.home, {}, []
        # Tidying the queue is a step of the desk's own, which test_morning.py is about.
        self.patch.setattr(Tidier, "tidy", lambda _: None)
        self.reopen()

    def reopen(self):
        self.home.store.close()
        self.home = Home(self.home.path)
        self.keeper, self.approver.desk = Gatekeeper(self.home), Desk(self.home)

    def survive(self, step, crash):
        """Take a step that ends in one commit. Returns its result, unless that was lost."""
        writes = 0 if crash else None
        while True:
            self.fuse.set(writes, blow_on_commit=crash == "after it too")
            try:
                return step()
            except Crash:
                committed = self.fuse.committed
            finally:
                self.fuse.set(None)
            self.reopen()
            if committed:
                return None
            self.agrees_with_the_model()
            writes += 1

    def pick(self, number, *states):
        keys = self.model.live(*states)
        return keys[number % len(keys)]

    @initialize(meanwhile=mishaps, span=spans, crash=crashes)
    def start(self, meanwhile, span, crash):
        self.change_policy("ask", "deploys")
        self.attempt("a", None)
        self.approve_and_try_again(0, meanwhile, span, crash)

    @rule(place=st.sampled_from("abc"), crash=crashes)
    def attempt(self, place, crash):
        answer = self.survive(
            lambda: self.keeper.admit(call("deploy", session="", to=place), Caller()), crash
        )
        key = (place, self.model.rule)
        known = self.model.tickets.get(key)
        event = self.model.attempt(place)
        assert answer is None or answer.decision == event.split()[0]
        if event == "ask":
            id = self.home.store.head().read_body().data["ticket"]
            assert (id == self.ids.get(key)) == (self.model.tickets[key] is known)
            self.ids[key] = id

    @precondition(lambda self: self.model.live("open", "approved", "rejected"))
    @rule(number=picks, crash=crashes)
    def try_again(self, number, crash):
        self.attempt(self.pick(number, "open", "approved", "rejected")[0], crash)

    @precondition(lambda self: self.model.live("open"))
    @rule(number=picks, crash=crashes, waives=st.booleans())
    def approve(self, number, crash, waives=False):
        key = self.pick(number, "open")
        signed = self.approver.sign(self.ids[key])
        waiver = self.approver.sign_waiver(self.ids[key], span=WAIVER) if waives else None
        with suppress(Inattentive):
            self.survive(lambda: self.approver.desk.approve(signed, waiver), crash)
        if self.model.approve(key, waiver and waiver.signed.waiver.id) == "approved":
            self.grants.append(signed)

    @precondition(lambda self: self.model.live("open"))
    @rule(number=picks, meanwhile=mishaps, span=spans, crash=crashes)
    def waive_and_try_twice(self, number, meanwhile, span, crash):
        place, name = self.pick(number, "open")
        self.change_policy("ask", name)
        self.approve(number, None, waives=True)
        self.attempt(place, None)
        if meanwhile == "it is withdrawn" and self.model.in_force():
            self.revoke(number, crash)
        self.suffer(meanwhile, span, name)
        self.attempt(place, crash)

    @precondition(lambda self: self.model.in_force())
    @rule(number=picks, crash=crashes)
    def revoke(self, number, crash):
        waiver = self.model.in_force()[number % len(self.model.in_force())]
        self.survive(lambda: self.approver.desk.revoke(waiver.id), crash)
        self.model.revoke(waiver)

    @precondition(lambda self: self.model.live("open"))
    @rule(number=picks, meanwhile=mishaps, span=spans, crash=crashes)
    def approve_and_try_again(self, number, meanwhile, span, crash):
        """The other steps can make these histories too, but would seldom get so far."""
        place, name = key = self.pick(number, "open")
        self.change_policy("ask", name)
        self.approve(number, None)
        if meanwhile == "it is withdrawn":
            self.reject(self.model.live("open", "approved").index(key), None)
        self.suffer(meanwhile, span, name)
        self.attempt(place, crash)

    def suffer(self, meanwhile, span, name):
        if meanwhile in ("time passes", "time passes unseen"):
            self.let_time_pass(span)
        if meanwhile in ("the clock goes back", "time passes unseen"):
            self.set_the_clock(-span)
        if meanwhile == "another rule asks":
            self.change_policy("ask", "renamed" if name == "deploys" else "deploys")
        if meanwhile == "it is forbidden":
            self.change_policy("deny", name)

    @precondition(lambda self: self.model.live("open", "approved"))
    @rule(number=picks, crash=crashes)
    def reject(self, number, crash):
        key = self.pick(number, "open", "approved")
        self.survive(lambda: self.approver.desk.reject(self.ids[key]), crash)
        self.model.reject(key)

    @precondition(lambda self: self.grants)
    @rule(number=picks)
    def replay_a_grant(self, number):
        with pytest.raises(InputError):
            self.approver.desk.approve(self.grants[number % len(self.grants)])

    @rule(span=spans)
    def let_time_pass(self, span):
        self.model.now += span
        self.model.uptime += span

    @rule(by=spans | spans.map(lambda span: -span))
    def set_the_clock(self, by):
        self.model.now += by

    @rule(
        decision=st.sampled_from(["ask"] * 5 + ["allow", "deny", "broken"]),
        name=st.sampled_from(["deploys", "deploys", "renamed"]),
    )
    def change_policy(self, decision, name):
        self.home.policy_file.write_text(POLICY.replace("DECISION", decision).replace("NAME", name))
        self.model.decision, self.model.rule = decision, name

    @invariant()
    def agrees_with_the_model(self):
        bodies = [record.read_body() for record in self.home.store.records()][2:]
        assert [event_of(body) for body in bodies if body.kind != "policy"] == self.model.ledger
        for state in ("open", "approved", "rejected"):
            tickets = self.home.store.tickets(self.model.now)
            assert {ticket.id for ticket in tickets if ticket.state == state} == {
                self.ids[key] for key in self.model.live(state)
            }
        assert [each.waiver.id for each in self.approver.desk.waivers()] == [
            each.id for each in self.model.in_force()
        ]
        if self.model.decision != "broken":
            assert self.keeper.check(call("deploy"), Caller()).decision == self.model.ruling()

    def teardown(self):
        """A ledger only grows, so what holds of it now has held after every step."""
        try:
            result = verified(self.home)
            assert result.ok, result.problems
            self.each_release_has_an_approval_of_its_own()
        finally:
            self.patch.undo()
            self.home.store.close()
            shutil.rmtree(self.home.path)

    def each_release_has_an_approval_of_its_own(self):
        """Checked here too, so as not to rest on the verifier, which shares code with the gate."""
        unspent = {}
        for record in self.home.store.records():
            body = record.read_body()
            if body.kind == "approved":
                unspent[body.data["grant"]["proposal"]] = body
            elif body.kind == "rejected":
                unspent.pop(body.data["proposal"], None)
            elif event_of(body) == "allow by grant":
                approval = unspent.pop(body.data["proposal"])
                hold = self.home.store.record(approval.data["held"])
                assert approval.seq == body.data["approved"]
                assert body.time < approval.data["grant"]["expires"]
                assert record.read_detail()["action"] == hold.read_detail()["action"]


def test_any_history_of_a_gate_goes_as_the_model_says(tmp_path):
    run_state_machine_as_test(
        seed(1)(lambda: OneGate(tmp_path)),
        settings=settings(
            max_examples=60, stateful_step_count=20, suppress_health_check=list(HealthCheck)
        ),
    )
