"""Gates and an approver that share nothing but a database, each with a login of its own."""

import msgspec

from gateseal import Gate
from gateseal.approval.proof import approver_for
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster
from gateseal.home import Home
from gateseal.team.fleet import Pin, save_trusted_gates, trusted_gates
from support.approver import ScriptedApprover

DEPLOY = ("deploy", {"env": "prod"})
POLICY = """
default = "allow"
[rules.deploys]
decision = "ask"
when = { tool = "deploy" }
[rules.few]
decision = "allow"
when = { tool = "search" }
limit = "5/day"
"""


class Team:
    def __init__(self, database, folder):
        self.database, self.folder = database, folder
        self.approver = ScriptedApprover(self.join("desk", "approver", "auditor").path)
        self.desk = self.approver.home

    def join(self, name, *roles):
        home = Home(self.folder / name).ensure()
        home.policy_file.write_text(POLICY)
        home.share(self.database.login(name, *roles))
        return home

    def add_gate(self, name="laptop", *, trusted=True):
        """Returns its home, and a `Gate` on that."""
        home = self.join(name)
        change_roster(home, RosterChange("added", approver_for(self.approver.key.public)), "alice")
        if trusted:
            save_trusted_gates(self.desk, [*trusted_gates(self.desk), Pin(home.first_key, name)])
        return home, Gate(home=home.path)

    def plant(self, home, message):
        """Add a message for a gate, as the administrator can."""
        text = message if isinstance(message, str) else msgspec.json.encode(message).decode()
        self.database.sql("INSERT INTO parcels (ledger, parcel) VALUES (%s, %s)", home.ledger, text)


def kinds(home):
    return [record.read_body().kind for record in home.store.records()]
