"""What is particular to the hosts that take a plugin, without the real programs."""

import json
import subprocess

import pytest
import yaml

from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.hosts import HOSTS, Places
from gateseal.hosts.base import survey
from gateseal.hosts.cycle import why_ungated
from gateseal.hosts.handlers import COMPILED_CLIENT
from gateseal.hosts.install import plan_install, plan_uninstall
from gateseal.hosts.plugin import PluginHost

PLUGIN_HOSTS = [name for name, host in HOSTS.items() if isinstance(host, PluginHost)]
CONFIGS = {
    "no plugins": "# mine\nmodel: café  # the best\n",
    "no last newline": "model: m",
    "only comments": "# nothing yet\n",
    "blank plugins": "plugins:\nmodel: m\n",
    "other members": "plugins:\n    disabled: [a]  # broken\nmodel: m\n",
    "blank list": "plugins:\n  enabled:\nmodel: m\n",
    "empty list": "plugins:\n  enabled: []\n",
    "block list": "plugins:\n  enabled:\n  - a  # first\n  - b\n",
    "indented list": "plugins:\r\n  enabled:\r\n    - a\r\n",
    "flow": "{plugins: {enabled: [a]}, model: m}\n",
    "flow without it": "{model: m}\n",
    "byte order mark": "\ufeffplugins:\n  enabled: [a]\n",
}


def install(name):
    plan = plan_install(HOSTS[name], "user", Places.here(), Home(), None, ingest=False)
    with plan.applied():
        return plan.hooks_file


def uninstall(name):
    with plan_uninstall(HOSTS[name], "user", Places.here()).applied():
        pass


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("text", CONFIGS.values(), ids=CONFIGS)
def test_hermes_gets_one_more_name_and_its_settings_keep_the_rest(text, user_home):
    config = put(user_home / ".hermes/config.yaml", text)
    settings = yaml.safe_load(text) or {}
    plugins = settings.get("plugins") or {}
    theirs = plugins.get("enabled") or []

    install("hermes")
    installed = config.read_text()
    uninstall("hermes")

    for now, enabled in ((installed, ["gateseal-hook", *theirs]), (config.read_text(), theirs)):
        assert yaml.safe_load(now) == settings | {"plugins": plugins | {"enabled": enabled}}
        assert now.count("#") == text.count("#")
    assert not theirs or config.read_bytes() == text.encode()
    assert [path for path in config.parent.rglob("*") if path.is_file()] == [config]


@pytest.mark.parametrize("text", ["plugins: [a]", "plugins: {enabled: a}", "a: [", "- a"])
def test_settings_that_hermes_could_not_use_are_left_alone(text, user_home):
    config = put(user_home / ".hermes/config.yaml", text)

    with pytest.raises(InputError, match=r"config\.yaml.*Nothing was changed"):
        install("hermes")

    assert list(config.parent.iterdir()) == [config] and config.read_text() == text


@pytest.mark.parametrize("name", PLUGIN_HOSTS)
def test_a_file_of_the_users_is_neither_replaced_nor_removed(name):
    file = put(Places.here().files(HOSTS[name], "user")[0], "# mine\n")

    with pytest.raises(InputError, match="is not Gateseal's"):
        install(name)
    uninstall(name)

    assert file.read_text() == "# mine\n"


@pytest.mark.parametrize("name", PLUGIN_HOSTS)
def test_a_plugin_that_was_edited_does_not_count_until_it_is_installed_again(name):
    file = install(name)
    file.write_text(file.read_text().replace("\n\n", "\nexit\n", 1))
    assert "is not the plugin" in why_ungated(survey(HOSTS[name], Places.here()))

    install(name)
    assert why_ungated(survey(HOSTS[name], Places.here())) is None


@pytest.mark.parametrize(
    ("name", "place", "text", "cause"),
    [
        ("hermes", ".hermes/config.yaml", "model: m", "the lack of gateseal-hook"),
        ("hermes", ".hermes/config.yaml", "plugins: {disabled: [gateseal-hook]}", "disabled"),
        ("hermes", ".hermes/active_profile", "work\n", "profiles/work"),
        ("hermes", "HERMES_SAFE_MODE", "1", "HERMES_SAFE_MODE"),
        ("opencode", "OPENCODE_PURE", "true", "OPENCODE_PURE"),
        ("pi", ".pi/agent/settings.json", '{"extensions": ["-extensions/gateseal.js"]}', "under"),
        ("pi", "project/.pi/settings.json", '{"extensions": ["!**/*.js"]}', "under"),
    ],
)
def test_what_switches_a_plugin_off_is_found(name, place, text, cause, user_home, monkeypatch):
    install(name)
    monkeypatch.setenv(place, text) if place.isupper() else put(user_home / place, text)

    why = why_ungated(survey(HOSTS[name], Places.here()))

    assert "switched off" in why and cause in why


def test_clines_script_gives_the_folder_and_stops_the_task_for_a_tool_that_it_does_not_know(
    cli, gate_home, project
):
    Home(gate_home).ensure()
    script = install("cline")
    (folder := project / 'a "b" \\c').mkdir()

    def answer(tool, given):
        event = json.dumps({"tool_call": {"id": "1", "name": tool, "input": given}})
        done = subprocess.run(
            ["sh", script], input=event, cwd=folder, capture_output=True, text=True
        )
        return json.loads(done.stdout or "{}")

    try:
        assert answer("run_commands", "ls") == {}
        assert cli.records()[-1]["detail"]["action"]["cwd"] == str(folder)
        # Each command starts in the same folder, whatever the one before did.
        assert "overrideInput" in answer("run_commands", {"commands": ["cd /tmp", "rm -r ../.git"]})
        assert answer("db__query", {"sql": "DROP TABLE users"})["cancel"] is True
        assert answer("editor", 5)["cancel"] is True
    finally:
        cli("serve", "--stop")


def test_clines_script_stops_the_task_before_cline_would_give_up_on_a_stalled_hook(user_home):
    script = install("cline")
    stalled = put(user_home / "bin/stalled", "#!/bin/sh\nexec /bin/sleep 20\n")
    for program in (stalled, put(user_home / "bin/sleep", "#!/bin/sh\n")):  # so that time flies
        program.chmod(0o700)
    script.write_text(script.read_text().replace(str(COMPILED_CLIENT), str(stalled)))
    variables = {"PATH": f"{stalled.parent}:/usr/bin:/bin"}

    done = subprocess.run(["sh", script], input=b"{}", env=variables, capture_output=True)

    assert json.loads(done.stdout)["cancel"] is True
