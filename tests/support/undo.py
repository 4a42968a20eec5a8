"""An agent whose calls really run, in a scratch project, between the gate's two hooks."""

import itertools
import os
import stat
import subprocess

from gateseal.action import Action
from gateseal.gate import Caller, Gatekeeper, Result
from gateseal.home import Home
from gateseal.undo.history import Choice, History
from gateseal.undo.journal import Journal
from gateseal.undo.restore import Plan

WHO = ("-c", "user.name=Tester", "-c", "user.email=tester@example.com")
GIT = "git " + " ".join(WHO)


def shell(command, cwd):
    done = subprocess.run(["bash", "-c", command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def tree(folder, without=()):
    """Every byte, mode and link below a folder."""
    found = {}
    for parent, folders, files in os.walk(os.fsencode(folder)):
        folders[:] = [name for name in folders if os.fsdecode(name) not in without]
        for path in (os.path.join(parent, name) for name in (*folders, *files)):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.fsdecode(os.path.relpath(path, os.fsencode(folder)))] = mode, content
    return found


def git_state(folder):
    asked = "git symbolic-ref HEAD; git for-each-ref; git stash list --format=%H; git ls-files -st"
    return shell(f"{asked}; git fsck --no-dangling --no-progress", folder)


def with_work_in_progress(project):
    """A repository with a stash, an unmerged branch, and staged, untracked and ignored files."""
    shell(
        f"""set -e; git init -q -b main; mkdir -p src assets/empty
        echo one > src/a.py; echo '*.db' > .gitignore; echo 'rm -r assets/*' > tidy.sh
        chmod 755 tidy.sh; git add .; {GIT} commit -qm first
        git switch -qc idea; echo idea > idea.txt; git add .; {GIT} commit -qm idea
        git switch -q main; echo stashed > src/a.py; {GIT} stash -q
        echo staged > src/a.py; git add src; echo unsaved > src/a.py
        printf 'rows\\0\\1' > app.db; chmod 600 app.db; echo draft > draft.md
        echo logo > assets/logo.svg; ln -s logo.svg assets/link""",
        project,
    )


class Agent:
    def __init__(self, project, policy='extends = "unattended"\n', session="night"):
        self.project, self.session, self.home = project, session, Home().ensure()
        self.keeper, self._ids = Gatekeeper(self.home), itertools.count()
        self.use_policy(policy)

    def use_policy(self, text):
        self.home.policy_file.write_text(text)

    def ask(self, command):
        """The first hook alone."""
        action = Action(
            tool="Bash",
            cwd=str(self.project),
            input={"command": command},
            session=self.session,
            call_id=str(next(self._ids)),
        )
        return action, self.keeper.admit(action, Caller(reports_back=True))

    def start(self, command):
        action, answer = self.ask(command)
        assert answer.decision == "allow", answer.message
        return action, answer.seq

    def report(self, action):
        self.keeper.finish_call(action, Result("succeeded"), Caller())

    def run(self, command, really=None):
        """`really` is what happens, where the gate is shown only `command`."""
        action, seq = self.start(command)
        shell(really or command, self.project)
        self.report(action)
        return seq

    def script(self, text):
        return self.run("./unseen", text)

    def changes(self, **choice):
        journal = Journal(self.home)
        with journal.copies.turn():
            found = History(self.home, journal, Choice(**choice)).net()
        return {self._short(each.path): (each.word, each.seq, each.how) for each in found}

    def undo(self, force=False, **choice):
        """Returns the undo's own `seq`."""
        journal = Journal(self.home)
        with journal.copies.turn():
            plan = Plan(History(self.home, journal, Choice(**choice or {"session": self.session})))
            return plan.carry_out(force=force) if plan.steps else None

    def stored(self):
        return b"".join(each.read_bytes() for each in self.home.undo_folder.iterdir())

    def _short(self, path):
        return os.path.relpath(os.fsdecode(path), self.project)
