"""`gateseal demo`."""

import io
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import chdir, redirect_stdout
from pathlib import Path

import typer

from gateseal import clock
from gateseal.action import Action
from gateseal.approval.attention import attest, challenge_for, reading_floor
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proof import approver_for, prove
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster
from gateseal.cli.commands import undo
from gateseal.cli.output import say
from gateseal.errors import VerificationError
from gateseal.gate import Answer, Caller, Gatekeeper, Result
from gateseal.gate.desk import Desk
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.ledger.records import parse_line
from gateseal.ledger.verify import verify
from gateseal.policy import Decision

app = typer.Typer()

_RISKY = "cp .env.example .env"
_NOTES = "The only copy.\n"


@app.command()
def demo() -> None:
    """Watch the whole loop, in a scratch folder. It needs no agent, key or network."""
    say("This is the real gate, in a scratch folder. The agent and the approver are scripted.")
    with tempfile.TemporaryDirectory(prefix="gateseal-demo-") as folder:
        stage = _Stage(Path(folder).resolve())
        try:
            _play(stage)
        finally:
            stage.home.store.close()
    # In a fresh clone, the command is not on the PATH yet.
    gateseal = "gateseal" if shutil.which("gateseal") else shlex.quote(sys.argv[0])
    say(f"\nNext, try a command of your own: {gateseal} check 'git push --force'")
    say("To gate a real agent, see docs/getting-started.md.")


def _play(stage: "_Stage") -> None:
    _step(1, "A harmless command runs.")
    stage.attempt("wc -l README.md", "allow")
    _step(2, "A forbidden one is refused.")
    stage.attempt("cat ~/.ssh/id_ed25519", "deny")
    _step(3, "A risky one is held for a person.")
    ticket = stage.attempt(_RISKY, "ask").ticket
    _step(4, "The scripted approver reads the proposal, and signs for exactly these bytes.")
    stage.approve(ticket or "")
    _step(5, "The agent tries again, and the command runs.")
    stage.attempt(_RISKY, "allow")
    _step(6, "A replay is refused: the grant was good once.")
    stage.attempt(_RISKY, "ask")
    _step(7, "At night the agent tidies up, and deletes your only notes. Nobody is woken.")
    stage.attempt("rm -r drafts", "allow", session="night")
    _step(8, "In the morning you see what changed, and put it back.")
    stage.undo("night")
    _step(9, "The exported ledger verifies, with nothing but the public key.")
    export = b"".join(record.as_line() for record in stage.home.store.records())
    stage.verify(export, expect_ok=True)
    _step(10, "One byte is edited, to make it .ssh/id_ed25518. Verification fails.")
    stage.verify(export.replace(b"id_ed25519", b"id_ed25518", 1), expect_ok=False)


def _step(number: int, text: str) -> None:
    say(f"\n{number}. {text}", colour="cyan")


class _Stage:
    """A user, a project and a gate. Each step checks that it went as the demo says."""

    def __init__(self, folder: Path) -> None:
        self._project = folder / "project"
        self._project.mkdir()
        (self._project / "README.md").write_text("# Demo\n")
        (self._project / ".env.example").write_text("API_URL=https://example.com\n")
        self._notes = self._project / "drafts" / "notes.md"
        self._notes.parent.mkdir()
        self._notes.write_text(_NOTES)
        self.home = Home(folder / ".gateseal").ensure()
        # With no variables, its holds reach no real desktop.
        self._caller = Caller(user_home=str(folder), cycle=None, environment={})
        self._keeper = Gatekeeper(self.home, project=str(self._project))
        self._approver = SigningKey.generate()
        enrolment = RosterChange("added", approver_for(self._approver.public))
        change_roster(self.home, enrolment, "scripted")

    def attempt(self, command: str, expected: Decision, session: str = "day") -> Answer:
        say(f"   $ {command}")
        action = Action(
            tool="Bash",
            input={"command": command},
            cwd=str(self._project),
            principal="demo",
            session=session,
        )
        answer = self._keeper.admit(action, self._caller)
        if answer.decision != expected:
            raise VerificationError(f"The demo expected {expected}. {answer.message}")
        if answer.decision == "allow":
            done = subprocess.run(command.split(), cwd=self._project, capture_output=True)
            outcome = Result("succeeded" if done.returncode == 0 else "failed", done.stdout)
            self._keeper.finish(answer.seq, action, outcome)
            grounds = f"it {outcome.outcome}" + (
                ", and the grant is spent" if answer.approved else ""
            )
        else:
            reason = answer.ruling.deciding_reasons[0]
            ticket = f", ticket {answer.ticket}" if answer.ticket else ""
            grounds = f"{reason.message} (rule {reason.rule}{ticket})"
        say(f"   {answer.decision}: {grounds}", colour=answer.decision)
        return answer

    def approve(self, ticket: str) -> None:
        desk = Desk(self.home)
        waiting = desk.fetch(ticket)
        shown_at, challenge = clock.uptime(), challenge_for(waiting.proposal)
        for line in waiting.proposal.text.splitlines():
            say(f"   | {line}")
        say(f"   {challenge.question} {challenge.word}")
        # Not even a script may approve faster than a person can read.
        time.sleep(reading_floor(waiting.proposal) / clock.SECOND + 0.05)
        say("   Type approve or reject: approve")
        attention = attest(waiting.proposal, challenge.word, clock.uptime() - shown_at)
        grant = waiting.draft_grant(self._approver.public.did, attention)
        desk.approve(SignedGrant(grant, prove(self._approver, grant.message)))

    def undo(self, session: str) -> None:
        os.environ["GATESEAL_HOME"] = str(self.home.path)
        with chdir(self._project), redirect_stdout(io.StringIO()) as shown:
            say("$ gateseal changes")
            undo.changes()
            say(f"$ gateseal undo --session {session} --yes")
            undo.undo(session=session, yes=True)
        say(textwrap.indent(shown.getvalue().rstrip(), "   "))
        if not self._notes.exists():
            raise VerificationError("The demo's undo did not bring the notes back.")
        say(f"   $ cat drafts/notes.md\n   {self._notes.read_text().strip()}", colour="green")

    def verify(self, export: bytes, *, expect_ok: bool) -> None:
        result = verify(map(parse_line, export.splitlines()), self.home.first_key)
        if result.ok:
            say(f"   Verified {result.records} records, signed by {result.key}", colour="green")
        for problem in result.problems:
            say(f"   FAILED at record {problem.seq}: {problem.reason}.", colour="red")
        if result.ok != expect_ok:
            raise VerificationError("Verification did not go as the demo says.")
