"""What tests share."""

import json
import os
import sys
from pathlib import Path

import pytest

from support import forks

REPOSITORY = Path(__file__).resolve().parents[2]
DATA = REPOSITORY / "tests" / "data"
GATESEAL = forks.GATESEAL
EXCUSED = "does not apply: "


def shared(name):
    """A public test file that is kept beside the repository, not in it."""
    path = REPOSITORY.parent / "shared" / name
    if not path.exists():
        does_not_apply(f"../shared/{name} is not here")
    return path


def does_not_apply(reason):
    """Skip for a reason that no installation would cure. In CI on Linux, any other skip fails."""
    pytest.skip(f"{EXCUSED}{reason}")


def needs_a_real_program():
    """For an agent host, a browser, a database or another's MCP code, which `--fast` leaves out."""
    if os.environ.get("TESTS_ARE_FAST"):
        does_not_apply("it is left to the full run")


class Cli:
    """Runs the real command, with no terminal."""

    def __call__(self, *arguments, input=b"", expect=0, **options):
        input = input.encode() if isinstance(input, str) else input
        done = self.start([*map(str, arguments)], input, **options)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        if expect is not None:
            assert done.returncode == expect, done.stdout + done.stderr
        return done

    def start(self, arguments, input, **options):
        return forks.run([GATESEAL, *arguments], input, start_new_session=True, **options)

    def python(self, code):
        """Run a program that uses the library, in a process of its own."""
        done = forks.run([sys.executable, "-c", code])
        assert done.returncode == 0, done.stderr.decode()

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def records(self, *arguments):
        """The ledger as an outsider gets it: each record's members, with its parsed detail."""
        lines = map(json.loads, self("export", *arguments).stdout.split("\n")[:-1])
        return [
            {**json.loads(line["canonical"]), "detail": json.loads(line["detail"] or "null")}
            for line in lines
        ]
