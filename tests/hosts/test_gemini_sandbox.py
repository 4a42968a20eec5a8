"""Gemini CLI's own sandbox leaves the gate outside, so nothing may call that set-up guarded."""

import json
import sys

import pytest

from gateseal.home import Home
from gateseal.hosts import HOSTS, Places
from gateseal.hosts.base import survey
from gateseal.hosts.cycle import why_ungated
from gateseal.hosts.install import plan_install
from support.hosts import CLOSED, RealHost

GEMINI = HOSTS["gemini"]
# It stands in for the container, and keeps the settings that Gemini would have mounted there.
DOCKER = """\
#!/bin/sh
[ "$1" = run ] || { echo an-image; exit; }
for word; do
    case $word in *:/home/node/.gemini:rw) cp "${word%%:*}/settings.json" ~/mounted.json; esac
done
"""


def test_its_container_gets_no_hooks_and_doctor_and_run_say_so(user_home):
    host = RealHost("gemini", user_home)
    host.gateseal("install", "gemini")
    (host.bin / "docker").write_text(DOCKER)
    (host.bin / "docker").chmod(0o700)
    host.variables["GEMINI_SANDBOX"] = "docker"

    host.run([])
    found = json.loads(host.gateseal("doctor", "--json", expect=1).stdout)
    run = host.run(
        [], flags=CLOSED["gemini"], wrapper=("gateseal", "run", "--policy=unattended", "--")
    )

    mounted = json.loads((user_home / "mounted.json").read_text())
    assert "model" in mounted and "hooks" not in mounted
    assert found["level"] == "none"
    assert run.returncode == 3 and "GEMINI_SANDBOX in the environment" in run.stderr


@pytest.mark.parametrize(
    ("user", "project_setting", "env_file", "variables", "flags", "cause"),
    [
        (None, None, "", {}, (), None),
        (True, None, "", {}, (), '"tools": "sandbox"'),
        (None, "podman", "", {}, (), '"tools": "sandbox"'),
        ({"enabled": True}, None, "", {}, (), '"tools": "sandbox"'),
        ({"enabled": False, "command": "docker"}, None, "", {}, (), None),
        (True, False, "", {}, (), None),
        (None, None, "", {}, ("-ds",), "-s in the command line"),
        (True, None, "", {}, ("--sandbox=false",), None),
        (True, None, "", {"GEMINI_SANDBOX": "False"}, ("-s",), None),
        (None, None, "A=1\nexport GEMINI_SANDBOX='true'\n", {}, (), "project/.env"),
        (None, None, "# GEMINI_SANDBOX=true\n", {}, (), None),
        (None, None, "GEMINI_SANDBOX=true\n", {"GEMINI_SANDBOX": "0"}, (), None),
        (True, None, "", {"SANDBOX": "already"}, (), None),
    ],
)
def test_each_way_of_choosing_it_counts_in_geminis_own_order(
    user, project_setting, env_file, variables, flags, cause, user_home, project
):
    for folder, choice in ((user_home, user), (project, project_setting)):
        (folder / ".gemini").mkdir()
        (folder / ".gemini/settings.json").write_text(json.dumps({"tools": {"sandbox": choice}}))
    (project / ".env").write_text(env_file)
    places = Places(user_home, project, variables)

    with plan_install(GEMINI, "user", places, Home(), None, ingest=False).applied():
        why = why_ungated(survey(GEMINI, places, ("gemini", *flags)))

    assert why is None if cause is None else cause in why and "container" in why


def test_on_macos_the_finding_is_that_every_call_is_blocked(user_home, monkeypatch):
    places = Places(user_home, None, {"GEMINI_SANDBOX": "1"})

    with plan_install(GEMINI, "user", places, Home(), None, ingest=False).applied():
        monkeypatch.setattr(sys, "platform", "darwin")
        assert "home read-only" in why_ungated(survey(GEMINI, places))
