"""An approver for tests: a real key and the real desk, with a script in place of a person."""

import threading
import time
from contextlib import contextmanager

from gateseal.approval.attention import attest, challenge_for, reading_floor
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proof import approver_for, prove
from gateseal.approval.roster import RosterChange
from gateseal.approver import open_desk, waivers
from gateseal.approver.enrolment import change_roster
from gateseal.home import Home
from gateseal.keys import SigningKey


class ScriptedApprover:
    """Enrols itself in the home, which it makes if there is none."""

    def __init__(self, home=None):
        self.home = Home(home).ensure()
        self.key = SigningKey.generate()
        self.desk = open_desk(self.home)
        change_roster(self.home, RosterChange("added", approver_for(self.key.public)), "scripted")

    def next_ticket(self, timeout=60):
        deadline = time.monotonic() + timeout
        while not (tickets := self.desk.pending()):
            assert time.monotonic() < deadline, "nothing was held"
            time.sleep(0.02)
        return tickets[0].id

    def sign(self, ticket, lifetime=None):
        waiting = self.desk.fetch(ticket)
        proposal = waiting.proposal
        attention = attest(proposal, challenge_for(proposal).word, reading_floor(proposal))
        grant = waiting.draft_grant(self.key.public.did, attention, lifetime)
        return SignedGrant(grant, prove(self.key, grant.message))

    def approve(self, ticket=None):
        """By default the oldest ticket, once there is one."""
        return self.desk.approve(self.sign(ticket or self.next_ticket()))

    def sign_waiver(self, ticket, scope="project", span=None):
        draft = waivers.draft(self.desk.fetch(ticket), scope, span)
        waiver = draft.waiver(self.key.public.did)
        return draft.signed(waiver, prove(self.key, waiver.message))

    def waive(self, ticket=None, scope="project", span=None):
        """Approve a ticket, with a waiver. Returns the waiver's id."""
        ticket = ticket or self.next_ticket()
        offered = self.sign_waiver(ticket, scope, span)
        self.desk.approve(self.sign(ticket), offered)
        return offered.signed.waiver.id

    def reject(self, ticket=None, message=""):
        return self.desk.reject(ticket or self.next_ticket(), message)

    def listening(self):
        """Held calls wait for as long as this context lasts."""
        return self.desk.listening()

    @contextmanager
    def approving_everything(self):
        """Listen, and approve in the background. Yields the list of proposals that were shown."""
        shown, stop = [], threading.Event()

        def answer():
            while not stop.wait(0.02):
                for ticket in self.desk.pending():
                    shown.append(self.desk.fetch(ticket.id).proposal.text)
                    self.approve(ticket.id)

        thread = threading.Thread(target=answer)
        with self.listening():
            thread.start()
            try:
                yield shown
            finally:
                stop.set()
                thread.join()
