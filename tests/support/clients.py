"""The two hook clients. The compiled one is built with sanitizers, which end it at any fault."""

import shutil
import subprocess

import pytest

from gateseal.hosts.handlers import CLIENT

SOURCE = CLIENT.with_suffix(".c")
_CHECKED = "-std=c11 -g -O1 -Wall -Wextra -Wconversion -Wpedantic -Werror"
_CHECKED += " -fsanitize=address,undefined -fno-sanitize-recover=all"


def build_sanitized(folder):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    program = folder / "gateseal-hook"
    subprocess.run(["cc", *_CHECKED.split(), "-o", program, SOURCE], check=True)
    return str(program)
