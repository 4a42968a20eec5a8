import json
import os
import subprocess
import sys

import pytest

from support import GATESEAL, forks
from support.launch import TRY_EACH


class Engine:
    """A stand-in for `claude`, first on PATH, that runs whatever Python it is given."""

    argv = ("claude", "-p", "a private prompt", "--permission-mode", "plan")

    def __init__(self, folder):
        self.file = folder / "claude"
        self.started = []

    def does(self, code):
        imports = "import json, os, signal, socket, subprocess, sys, time"
        self.file.write_text(f"#!{sys.executable} -u\n{imports}\n{code}\n")
        self.file.chmod(0o755)

    def start(self, *options, **popen):
        """Returns once the engine has printed its first line, which is kept as `first`."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [GATESEAL, "run", *options, "--", *self.argv]
        process = forks.popen(command, text=True, **pipes | popen)
        self.started.append(process)
        process.first = process.stdout.readline()
        assert process.first, process.stderr.read()
        return process


@pytest.fixture
def engine(user_home, monkeypatch):
    (folder := user_home / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    made = Engine(folder)
    made.does("print('done')")
    yield made
    for process in made.started:
        process.kill()
        process.communicate()


@pytest.fixture
def works(cli, engine):
    """Which of some shell commands succeed inside."""

    def attempt(*commands, options=()):
        engine.does(TRY_EACH.format(commands=commands))
        return json.loads(cli("run", "--isolate", *options, "--", *engine.argv).stdout)

    return attempt


@pytest.fixture
def policy(user_home):
    """Writes a policy that extends the usual preset, and gives its path."""

    def write(**tables):
        path = user_home / "policy.json"
        path.write_text(json.dumps({"extends": "coding", **tables}))
        return path

    return write


@pytest.fixture(scope="session")
def isolation():
    probe = "bwrap --unshare-user --unshare-pid --ro-bind / / --proc /proc true"
    if subprocess.run(["sh", "-c", probe], capture_output=True).returncode:
        pytest.skip("bubblewrap does not work here")
