"""What else a host needs, once it has a row in `HOSTS`. Each failure names the file to change."""

import sys
from pathlib import Path
from typing import get_args

import pytest

from gateseal.adapters.service import client
from gateseal.home import Home
from gateseal.hosts import HOSTS, Places, Scope
from gateseal.hosts.handlers import client_command, handlers_for
from support import REPOSITORY
from support.effects import judge

ALLOWS_ALL = '{"default": "allow"}'

each_host = pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)


@each_host
def test_no_policy_lets_an_agent_change_its_hook_settings(host):
    places = Places(Path("/home/dev"), Path("/home/dev/project"))
    files = [file for scope in get_args(Scope) for file in places.files(host, scope)]

    for command in (*(f"echo > '{file}'" for file in files), f"rm -r {places.folder(host)}"):
        ruling = judge(command, policy=ALLOWS_ALL)
        assert ruling.decision == "deny", f"policy/presets/protect.toml allows: {command}"


@each_host
def test_its_hook_outlasts_a_held_call(host):
    handler = handlers_for(host, Path("settings"), Home(), None, ingest=False)[host.before]

    assert not host.gives_up_early(handler), f"See hosts/{host.name}.py"
    assert host.patience < client.DEADLINE_SECONDS


@each_host
def test_a_sandbox_knows_its_folder_unless_it_is_experimental(host):
    assert host.experimental or host.state, "Say what is in its own folder"


@each_host
def test_the_manual_lists_it(host):
    assert f"| `{host.name}` |" in (REPOSITORY / "docs/hosts.md").read_text()


def test_the_command_that_earlier_versions_installed_is_still_the_command():
    python, *flags, script, host, home, policy = client_command("claude", Home("/h"), "coding")

    assert (python, flags) == (sys.executable, ["-I", "-S"])
    assert script.endswith("/gateseal/adapters/service/client.py")
    assert (host, home, policy) == ("claude", "/h", "coding")
