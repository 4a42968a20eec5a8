import os
import shutil
import subprocess
from pathlib import Path

import pexpect
import pytest

from support import GATESEAL

pytestmark = pytest.mark.slow


@pytest.fixture
def install_in(user_home, project):
    """Sets completion up from inside a real shell, and returns the shell and its environment."""
    (project / "strict.toml").write_text('extends = "read-only"\n')
    path = f"{Path(GATESEAL).parent}{os.pathsep}{os.defpath}"
    environment = {"HOME": str(user_home), "PATH": path, "TERM": "dumb", "LANG": "C.UTF-8"}

    def install(name):
        if not (shell := shutil.which(name)):
            pytest.skip(f"{name} is not installed")
        script = "gateseal --install-completion; true"  # without `true`, the shell steps aside
        said = subprocess.check_output([shell, "-c", script], env=environment, text=True)
        assert f"{name} completion installed" in said
        return shell, environment

    return install


@pytest.mark.parametrize(("name", "options"), [("bash", []), ("zsh", ["--no-globalrcs"])])
def test_from_the_first_tab_commands_flags_and_files_complete(install_in, user_home, name, options):
    shell, environment = install_in(name)
    # Where the system's own completions are writable by others, zsh would stop to ask about them.
    (user_home / ".zshenv").write_text("alias compinit='compinit -i'\n")
    with pexpect.spawn(shell, [*options, "-i"], env=environment, timeout=120) as terminal:
        terminal.sendline("gateseal pol\tvali\t--js\tstri\t")
        assert terminal.expect(['"ok": true', "gateseal: ", '"ok": false']) == 0, terminal.before


def test_fish_offers_commands_and_flags(install_in):
    shell, environment = install_in("fish")
    script = "complete -C 'gateseal pend'; complete -C 'gateseal policy validate --js'"
    offered = subprocess.check_output([shell, "-c", script], env=environment, text=True)
    assert offered == "pending\tList the actions that wait for a person.\n--json\tPrint JSON.\n"
