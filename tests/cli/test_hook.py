import subprocess
import sys

import pytest


@pytest.mark.parametrize("options", [[], ["--policy", "coding"], ["--policy=coding"]])
def test_a_hook_that_cannot_load_blocks_however_it_is_spelt(options):
    program = "import sys; sys.modules['gateseal.hosts.respond'] = None\n"
    program += "from gateseal.cli import main; main()"
    command = [sys.executable, "-c", program, "hook", "claude", *options]
    done = subprocess.run(command, input="{}", capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Gateseal blocked this action")
