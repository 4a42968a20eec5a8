"""A real gate and approver in this process, on a clock that moves only when a test moves it."""

import json
import subprocess

from gateseal import clock, locks
from gateseal.action import Action
from gateseal.gate import Caller, Gatekeeper
from support.approver import ScriptedApprover
from support.ledgers import verified

POLICY = """
default = "allow"
undo = { enabled = false }
[rules.deploys]
decision = "ask"
reason = "It deploys."
when = [{ tool = "deploy" }, { tool = "mcp:ops/deploy" }, { program = "deploy.sh" }]
[rules.drops]
decision = "deny"
reason = "It drops data."
when = { tool = "drop" }
"""


def call(tool, cwd="/work", session="one", **input):
    return Action(tool=tool, cwd=cwd, session=session, input=input)


DEPLOY, LIST, DROP = call("deploy", env="prod"), call("list"), call("drop")


class Rig:
    def __init__(self, monkeypatch):
        self.now, self.uptime = clock.parse_time("2030-01-01T00:00:00Z"), 5_000_000
        monkeypatch.setattr(clock, "now", lambda: self.now)
        monkeypatch.setattr(clock, "uptime", lambda: self.uptime)
        self.approver = ScriptedApprover()
        self.home, self.desk = self.approver.home, self.approver.desk
        self.keeper = Gatekeeper(self.home)
        self.use_policy()
        self.tampered = False

    def use_policy(self, more=""):
        self.home.policy_file.write_text(POLICY + more)

    def wait(self, milliseconds):
        self.now += milliseconds
        self.uptime += milliseconds

    def admit(self, action=DEPLOY, **caller):
        return self.keeper.admit(action, Caller(**caller))

    def approve(self, action=DEPLOY, **caller):
        """Hold an action and approve it. Returns its ticket."""
        self.approver.approve(ticket := self.admit(action, **caller).ticket)
        return ticket

    def ticket(self, id):
        return self.home.store.ticket(id, self.now)

    def data(self, seq=-1):
        return self._record(seq).read_body().data

    def detail(self, seq=-1):
        detail = json.loads(self._record(seq).detail)
        del detail["salt"]
        return detail

    def kinds(self):
        """Of the records after the opening and the enrolment."""
        return [record.read_body().kind for record in self.home.store.records()][2:]

    def is_locked(self):
        try:
            locks.acquire(self.home.path, timeout=0).release()
        except TimeoutError:
            return True
        return False

    def verify(self):
        result = verified(self.home)
        assert result.ok, result.problems
        return result

    def _record(self, seq):
        return self.home.store.record(seq % self.home.store.size())


def repository(path):
    path.mkdir(parents=True, exist_ok=True)
    subprocess.run(["git", "init", "-q", "-b", "main", path], check=True)
    return path


class Coder:
    """An agent in a project, beside another repository, under the default policy."""

    def __init__(self, rig, user_home):
        self.rig, self.home = rig, user_home
        self.project, self.sibling = (repository(user_home / name) for name in ("project", "lib"))
        self.use_policy()

    def use_policy(self, more=""):
        self.rig.home.policy_file.write_text(f'extends = "coding"\n{more}')

    def run(self, command, **where):
        where = {"cwd": str(self.project), "session": "one"} | where
        return self.rig.admit(call("Bash", **where, command=command))

    def waive(self, command, scope="project", span=None):
        """Approve it with a waiver, and spend the grant."""
        id = self.rig.approver.waive(self.run(command).ticket, scope, span)
        assert self.run(command).approved
        return id

    def decisions(self, *commands, **where):
        return [self.run(command, **where).decision for command in commands]
