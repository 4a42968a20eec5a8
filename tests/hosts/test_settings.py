"""Editing a user's settings changes nothing in them but what was meant."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.hosts import HOSTS, Places, jsontext
from gateseal.hosts.base import survey
from gateseal.hosts.cycle import why_ungated
from gateseal.hosts.doctor import obstacles
from gateseal.hosts.install import plan_install, plan_uninstall
from gateseal.hosts.settings import SettingsFile
from gateseal.mcp.host_config import unwrap_servers, wrap_servers
from support.hosts import RealHost

CODEX = HOSTS["codex"]
AFTER = 'sandbox_mode = "read-only"\n'
LAYOUTS = {
    "dotted": "hooks.Stop = []\n",
    "dotted state": 'hooks.state."a:stop:0:0".enabled = false\n',
    "empty": "hooks = {}\n",
    "inline": "hooks = { Stop = [] }\n",
    "inline state": 'hooks.state = { "a:stop:0:0" = { enabled = false } }\n',
    "over several lines": "hooks = {\n  Stop = [], # none yet\n}\n",
    "TOML 1.1": 'developer_instructions = "\\e[1m\\x41"\ntui = {\n  animations = false,\n}\n',
    "not a number": "ratio = nan\n",
}


@pytest.fixture
def config(user_home):
    (user_home / ".codex").mkdir()
    return user_home / ".codex/config.toml"


def install():
    with plan_install(CODEX, "user", Places.here(), Home(), None, ingest=False).applied():
        assert why_ungated(survey(CODEX, Places.here())) is None


def uninstall():
    with plan_uninstall(CODEX, "user", Places.here()).applied():
        pass


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_codexs_other_settings_survive_install_and_uninstall(layout, line_end, config):
    saved = f'{layout}{AFTER}\n[projects."/a"]\ntrust_level = "trusted"\n'.replace("\n", line_end)
    config.write_bytes(saved.encode())
    before = repr(SettingsFile.read(config).data)

    install()
    assert SettingsFile.read(config).data["sandbox_mode"] == "read-only"
    uninstall()

    assert repr(SettingsFile.read(config).data) == before
    assert "hooks = {" in layout or "state = {" in layout or config.read_bytes() == saved.encode()


@pytest.mark.parametrize("layout", ["dotted", "empty", "over several lines", "TOML 1.1"])
def test_the_real_codex_loads_what_was_written(layout, user_home):
    host, config = RealHost("codex", user_home), user_home / ".codex/config.toml"
    config.write_text(f'{LAYOUTS[layout]}sandbox_mode = "workspace-write"\n{config.read_text()}')
    host.gateseal("install", "codex")

    run = host.run([host.shell("sudo true")], flags=())

    assert "sandbox: workspace-write" in run.stderr
    assert "holding this action" in run.told[0]


def test_settings_that_an_earlier_install_misplaced_are_kept_and_reported(config):
    install()
    config.write_text(config.read_text() + AFTER)

    install()
    found = survey(CODEX, Places.here())
    assert "left sandbox_mode under" in next(obstacles(found, *found.gates[0])).message
    uninstall()

    assert AFTER in config.read_text() and "trusted_hash" not in config.read_text()


@pytest.mark.parametrize(
    "layout",
    [
        'mcp_servers.docs.url = "http://127.0.0.1:1/mcp"\nmcp_servers.files.command = "serve"\n',
        'mcp_servers = {\n docs = { url = "http://127.0.0.1:1/mcp" },\n'
        ' files = { command = "serve", },\n}\n',
    ],
    ids=["dotted", "inline"],
)
def test_mcp_servers_are_wrapped_in_any_layout(layout, config, user_home, gate_home):
    config.write_text(layout + AFTER)

    wrap_servers("codex", user_home=user_home, project=None, gate_home=gate_home)
    wrapped = SettingsFile.read(config).data
    unwrap_servers("codex", user_home=user_home, project=None)

    assert wrapped["sandbox_mode"] == "read-only"
    assert ["gateseal" in server["args"] for server in wrapped["mcp_servers"].values()] == [
        True
    ] * 2
    assert config.read_text() == layout + AFTER


@pytest.mark.parametrize("layout", ["", "features.search = true\n", "[features]\nsearch = true\n"])
def test_the_managed_pin_comes_and_goes_alone(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(type(CODEX), "managed_folder", str(tmp_path))
    (file := tmp_path / "requirements.toml").write_text(saved := layout + "other = 1\n")

    with plan_install(CODEX, "managed", Places.here(), Home(), None, ingest=False).applied():
        pinned = tomllib.loads(file.read_text())
    with plan_uninstall(CODEX, "managed", Places.here()).applied():
        assert file.read_text() == saved

    assert pinned["features"].pop("hooks") is True
    assert pinned == {"features": {}} | tomllib.loads(saved)


def test_an_edit_that_would_change_something_else_is_not_saved(user_home, monkeypatch):
    (file := user_home / ".claude/settings.json").parent.mkdir()
    file.write_text(saved := '{"verbose": true}')
    add = jsontext.add
    monkeypatch.setattr(jsontext, "add", lambda *how: add(*how).replace("true", "1"))

    with pytest.raises(InputError, match="without changing something else"):
        plan_install(HOSTS["claude"], "user", Places.here(), Home(), None, ingest=False)
    assert file.read_text() == saved


def test_a_file_that_its_host_saves_meanwhile_is_not_overwritten(config):
    plan = plan_install(CODEX, "user", Places.here(), Home(), None, ingest=False)
    config.write_text(AFTER)

    with pytest.raises(InputError, match="changed by another program"), plan.applied():
        pass
    assert config.read_text() == AFTER and not config.with_name("hooks.json").exists()


TOP = ["a = 1", "hooks.Stop = []", "hooks.state.x.enabled = true", "b.c = 2", "hooks = {}", "# d"]
TABLES = [
    *("[hooks]\nStart = []", '[hooks]\nstate.y.trusted_hash = "1"', "[hooks.state]", "[e]\nf = 3"),
    *("[hooks.state.z]\nenabled = false", "[[hooks.End]]\nhooks = []", "[e.g]\nh = 4"),
]


@given(
    st.lists(st.sampled_from(TOP), unique=True),
    st.lists(st.sampled_from(TABLES), unique=True),
    st.sampled_from(["", "\n"]),
)
def test_every_layout_takes_an_edit_that_a_second_parser_agrees_with(top, tables, ending):
    text = "\n".join(top + tables) + ending
    try:
        wanted = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return
    file = SettingsFile(Places.here().folder(CODEX) / "config.toml").with_text(text)
    state = wanted.setdefault("hooks", {}).setdefault("state", {})
    for key in ("x", "y", "z"):
        state.pop(key, None)
    state |= {"/a b:0": {"trusted_hash": "1"}, "/a b:1": {"trusted_hash": "2"}}

    edited = file.with_table(("hooks", "state"), json.loads(json.dumps(state)))

    assert tomllib.loads(edited.text) == wanted
