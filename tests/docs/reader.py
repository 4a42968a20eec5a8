"""Someone who follows a page at a terminal, as a new user in an empty project."""

import functools
import io
import json
import re
import shlex
import shutil
import sys
import time
from pathlib import Path

import pexpect

from support import GATESEAL
from support.forks import Forker
from support.terminal import PASSPHRASE, AtTerminal

SHOWN_HOME = "/home/dev"
# With no installer, network client, service manager or agent host, a page cannot start one.
_PROGRAMS = (
    "awk bash cat chmod cmp cp cut date diff echo env false git grep head id ln ls mkdir mv od "
    "openssl printf rm sed sh sleep sort tail tee test touch tr true wc"
)
_OFFLINE = {"LANG": "C.UTF-8", "PYTHONPATH": str(Path(__file__).with_name("offline"))}
# A command in which a shell would have nothing to expand, redirect or join.
_PLAIN = re.compile(r"""gateseal( +([\w./:=@,+-]+|'[^']*'|"[^"$`!\\]*"))*\s*""")
_SAVE = "import json, os, sys; json.dump([os.getcwd(), dict(os.environ)], open(sys.argv[1], 'w'))"
_NAMES = r"did:key:z6Mk\w*(?:\.\.\.)?|\b[0-9a-f]{8,}\b"
_WHAT_VARIES = (
    r'Type word \d+ of "[^"]+": \S+',
    r"\d{4}-\d\d-\d\d",
    r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?",
    r"\b\d+(?:\.\d+)? ?(?:ms|s|min)\b",
    r"(?:localhost|127\.0\.0\.1):\d+",
    r"[A-Za-z0-9+/]{40,}=*",
)
_PIECE = re.compile(
    "|".join(f"({each})" for each in (_NAMES, r"(?m:^) *\.\.\.\n", r"\.\.\.", *_WHAT_VARIES))
)


class Reader:
    """A page's stage gets one of these, to put in place what the page takes for granted."""

    def __init__(self, home, scratch, fixture):
        self.home, self.project, self.fixture = home, home / "project", fixture
        self.answers = {}
        """What to type at a prompt, by the text that the prompt ends with."""
        self.prelude = ""
        """Python that runs before each `python` block."""
        self._scratch, self._folder = scratch, self.project
        self._bin = scratch / "bin"
        self._bin.mkdir()
        self._stand_ins, self._steps = {SHOWN_HOME: str(home)}, {}
        self.environment = {
            "HOME": str(home),
            "USER": "dev",
            "PATH": str(self._bin),
            "TERM": "xterm",
            "GIT_PAGER": "cat",
            "GIT_ALLOW_PROTOCOL": "file",
            **_OFFLINE,
        }
        self.allow(*_PROGRAMS.split())
        (self._bin / "gateseal").symlink_to(GATESEAL)
        for name in ("python", "python3"):
            self.program(name, f'exec {shlex.quote(sys.executable)} "$@"')
        self.write("~/.gitconfig", "[user]\nname = dev\nemail = dev@example.com\n")
        self.run("git init --quiet --initial-branch main")

    def allow(self, *programs):
        """Put these real programs on the PATH, where they are installed."""
        for found in filter(None, map(shutil.which, programs)):
            (self._bin / Path(found).name).symlink_to(found)

    def program(self, name, script):
        """Put a shell script on the PATH, in place of a real program."""
        (self._bin / name).unlink(missing_ok=True)
        self.write(self._bin / name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    def write(self, name, text):
        path = self._folder / re.sub("^~", str(self.home), str(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def replace(self, shown, real):
        """Wherever the page says `shown`, use and expect `real`."""
        self._stand_ins[shown] = str(real)

    def before(self, text, step):
        """Call `step` just before the first command or block that holds `text`."""
        self._steps[text] = step

    def as_meant(self, text):
        """Take the steps that are due before `text`, and put the stand-ins into it."""
        for cue in [cue for cue in self._steps if cue in text]:
            self._steps.pop(cue)()
        return self._with_stand_ins(text)

    @property
    def missed_cues(self):
        return list(self._steps)

    def run(self, script, shown=""):
        """Run shell, and return the screen. It has to succeed, unless its output is `shown`."""
        command = shlex.split(script) if _PLAIN.fullmatch(script) else None
        if command and self._can_fork():
            screen, status = self._in_a_fork(command[1:], shown)
        else:
            screen, status = self._at_terminal(script if shown else f"set -e\n{script}", shown)
        assert "Traceback (most recent call last)" not in screen, screen
        assert status == 0 or shown.strip(". \n"), f"it exits {status}:\n{screen}"
        return screen

    def compare(self, screen, shown):
        """Ids that the page shows then stand for the real ones, in its later commands."""
        expected = _tidy(self._with_stand_ins(shown))
        pattern, names, position = "", [], 0
        for piece in _PIECE.finditer(expected):
            if piece.lastindex == 1:
                names.append(piece[0])
                wanted = r"(did:key:\w+)" if ":" in piece[0] else f"([0-9a-f]{{{len(piece[0])}}})"
            else:
                wanted = (r"(?:.*\n)*?", ".*?", *_WHAT_VARIES)[piece.lastindex - 2]
            pattern += re.escape(expected[position : piece.start()]) + wanted
            position = piece.end()
        found = re.fullmatch(pattern + re.escape(expected[position:]), _tidy(screen))
        printed = screen.replace(str(self.home), SHOWN_HOME)
        assert found, f"the page shows:\n{shown}\nbut it prints:\n{printed}"
        self._stand_ins |= zip(names, found.groups(), strict=True)

    def _with_stand_ins(self, text):
        longest_first = sorted(self._stand_ins, key=len, reverse=True)
        pattern = "|".join(map(re.escape, longest_first))
        return re.sub(pattern, lambda shown: self._stand_ins[shown[0]], text)

    def _can_fork(self):
        found = shutil.which("gateseal", path=self.environment["PATH"])
        is_ours = found and Path(found).samefile(GATESEAL)
        return is_ours and _forker().can_run([GATESEAL], self.environment)

    def _in_a_fork(self, arguments, shown):
        place = {"cwd": self._folder, "env": self.environment}
        child = AtTerminal([GATESEAL, *arguments], _forker(), (50, 100), **place)
        status = self._follow(child, shown)
        self.environment["STATUS"] = str(status)
        return _screen(child), status

    def _at_terminal(self, script, shown):
        # The folder, the variables and $? carry over, as they would in one shell.
        state = self._scratch / "state.json"
        save = shlex.join([sys.executable, "-I", "-S", "-c", _SAVE, str(state)])
        child = pexpect.spawn(
            str(self._bin / "bash"),
            ["-c", f"set -a; trap {shlex.quote(save)} EXIT; (exit ${{STATUS:-0}})\n{script}"],
            cwd=self._folder,
            env=self.environment,
            dimensions=(50, 100),
            encoding="utf-8",
            timeout=120,
        )
        child.ptyproc.delayafterclose = 0
        status = self._follow(child, shown)
        folder, self.environment = json.loads(state.read_text())
        self._folder = Path(folder)
        self.environment |= {"STATUS": str(status), "SHLVL": "0"}
        return _screen(child), status

    def _follow(self, child, shown):
        child.logfile_read = io.StringIO()
        try:
            self._answer(child, shown)
            return child.wait()
        finally:
            child.close(force=True)

    def _answer(self, child, shown):
        verdicts = iter(re.findall(r"Type approve or reject: (.*)", shown))
        prompts = [r"[Pp]assphrase[^\n:]*: $", r'Type word (\d+) of "(.+)": $', "or reject: $"]
        prompts += [re.escape(prompt) + " ?$" for prompt in self.answers]
        while asked := child.expect([pexpect.EOF, pexpect.TIMEOUT, *prompts]):
            assert asked != 1, f"it does not end:\n{_screen(child)}"
            if asked == 2:
                child.sendline(PASSPHRASE)
            elif asked == 3:
                position, field = child.match.groups()
                value = re.findall(rf"(?m)^{re.escape(field)}: (.*)", _screen(child))[-1]
                child.sendline(value.split(" ")[int(position) - 1])
            elif asked == 4:
                verdict = next(verdicts, "approve")
                if verdict.startswith("approve"):  # refused sooner than a person could have read
                    proposal = _screen(child).rpartition("----- begin")[2]
                    time.sleep(min(2 + len(proposal) / 512, 10.1))
                child.sendline(verdict)
            else:
                child.sendline(list(self.answers.values())[asked - 5])


@functools.cache
def _forker():
    return Forker.fresh(_OFFLINE)


def _screen(child):
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", child.logfile_read.getvalue())


def _tidy(text):
    """Columns move with the ids and paths in them, so the width of a gap is not compared."""
    return "".join(f"{' '.join(line.split())}\n" for line in text.splitlines() if line.strip())
