"""A person at a terminal, who knows only what is on the screen."""

import io
import os
import re
import termios
import time

import pexpect
from pexpect.fdpexpect import fdspawn

from support import GATESEAL
from support.forks import Fork, Forker

PASSPHRASE = "correct horse battery"


class AtTerminal(fdspawn):
    """What `pexpect.spawn` gives, for a fork of the command."""

    def __init__(self, command, forker, dimensions=(24, 80), **options):
        ours, theirs = os.openpty()
        termios.tcsetwinsize(theirs, dimensions)
        self._process = Fork(command, forker, stdin=theirs, stdout=theirs, stderr=theirs, **options)
        os.close(theirs)
        super().__init__(ours, encoding="utf-8", timeout=120, use_poll=True)

    def sendintr(self):
        self.send("\x03")

    def wait(self):
        self.exitstatus = self._process.wait()
        return self.exitstatus

    def close(self, force):
        self._process.kill()
        self._process.wait()
        super().close()


class Terminal:
    def __init__(self, *arguments, expect=0):
        self._expected_exit = expect
        self._child = AtTerminal([GATESEAL, *map(str, arguments)], Forker.usual())
        self._child.logfile_read = io.StringIO()

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        try:
            if error is None:
                self._child.expect(pexpect.EOF)
                self._child.wait()
                assert "Traceback" not in self.screen, self.screen
                assert self._child.exitstatus == self._expected_exit, self.screen
        finally:
            self._child.close(force=True)

    @property
    def screen(self):
        return re.sub(r"\x1b\[[0-9;]*m|\r", "", self._child.logfile_read.getvalue())

    def wait_for(self, text):
        self._child.expect_exact(text)

    def send(self, line):
        self._child.sendline(line)

    def interrupt(self):
        self._child.sendintr()

    def answer(self, question, line):
        self.wait_for(question)
        self.send(line)

    def choose_passphrase(self, passphrase=PASSPHRASE):
        self.answer("New passphrase", passphrase)
        self.answer("Repeat the passphrase", passphrase)

    def review(self, passphrase=PASSPHRASE, verdict="approve", read=True):
        """Answer for the next proposal, and return its text as it was framed."""
        self.wait_for("----- end")
        frames = re.findall(r"(?s)----- begin \w+ -----\n(.*?)----- end", self.screen)
        shown, since = frames[-1], time.monotonic()
        if passphrase:
            self.answer("Passphrase:", passphrase)
        self._child.expect(r'Type word (\d+) of "(.+)":')
        position, field = self._child.match.groups()
        value = dict(line.split(": ", 1) for line in shown.splitlines())[field]
        self.send(value.split(" ")[int(position) - 1])
        if read:
            time.sleep(max(0, min(2.1 + len(shown) / 512, 10.1) - (time.monotonic() - since)))
        self.answer("Type approve or reject:", verdict)
        return shown


def enrol(name):
    with Terminal("approver", "add", name) as terminal:
        terminal.choose_passphrase()
