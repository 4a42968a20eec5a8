import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.hosts import HOSTS, Places, jsontext
from gateseal.hosts.base import survey
from gateseal.hosts.handlers import CLIENT
from gateseal.hosts.install import plan_install, plan_uninstall
from gateseal.hosts.probe import failure_to_block
from support import GATESEAL, REPOSITORY, does_not_apply
from support.terminal import Terminal

THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}
THEIRS = json.dumps(
    {"model": "opus", "env": {"CAFÉ": "é"}, "hooks": {"PreToolUse": [THEIR_HOOK]}},
    indent=4,
    ensure_ascii=False,
)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def install(name, scope="user"):
    with plan_install(HOSTS[name], scope, Places.here(), Home(), None, ingest=False).applied():
        return survey(HOSTS[name], Places.here()).gates[0][1]


def uninstall(name):
    with plan_uninstall(HOSTS[name], "user", Places.here()).applied():
        assert not survey(HOSTS[name], Places.here()).gates


def run(command, payload="{}"):
    return subprocess.run(["sh", "-c", command], input=payload, capture_output=True, text=True)


@pytest.mark.parametrize("name", HOSTS)
def test_install_proves_itself_once_and_uninstall_needs_no_home(name, cli, user_home, monkeypatch):
    home = user_home / 'José\'s "$HOME" `folder` #1'
    (home / "project").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("GATESEAL_HOME")

    first = cli("install", name)
    file = Places.here().files(HOSTS[name], "user")[0]
    written = file.read_bytes()

    assert "blocks a forbidden call" in first.stdout
    assert "nobody can approve" in first.stderr
    assert ("experimental" in first.stderr) == (name == "cursor")
    assert [record["kind"] for record in cli.records()] == ["opened"]
    assert not list(home.rglob("service.*"))
    assert failure_to_block(HOSTS[name], install(name).command, Home()) is None
    assert "Already installed" in cli("install", name).stdout
    assert file.read_bytes() == written
    cli("serve", "--stop")
    shutil.rmtree(home / ".gateseal")
    cli("uninstall", name)
    is_shared = name in ("claude", "codex", "gemini", "cursor")
    assert "gateseal" not in file.read_text() if is_shared else not file.exists()
    assert not (home / ".gateseal").exists()


@pytest.mark.parametrize(
    "saved",
    [
        THEIRS.encode(),
        (THEIRS + "\n").replace("\n", "\r\n").encode("utf-8-sig"),
        THEIRS.replace("    ", "\t").encode("utf-16"),
        b'{"cleanupPeriodDays":30,"ratio":1.10}',
        b"{}",
    ],
    ids=["plain", "bom-crlf", "utf-16-tabs", "one-line", "empty"],
)
def test_uninstall_gives_back_the_same_bytes(saved, user_home):
    file = put(user_home / ".claude/settings.json", saved)

    install("claude")
    installed = file.read_bytes()
    uninstall("claude")

    assert installed[:1] == saved[:1]
    assert b"\r\n" not in saved or installed.count(b"\n") == installed.count(b"\r\n")
    assert file.read_bytes() == saved


def test_comments_stay_where_the_host_takes_them(user_home):
    saved = '// mine\n{\n  /* a "quote */ "url": "http://x/*y*/" // last\n}\n'
    file = put(user_home / ".gemini/settings.json", saved)

    assert install("gemini").file.data["url"] == "http://x/*y*/"
    assert '"http://x/*y*/", // last\n' in file.read_text()
    uninstall("gemini")

    assert file.read_text() == saved


@pytest.mark.parametrize(
    "hooks",
    [
        '{\n    // "AfterAgent": []\n  }',
        '{\n    "BeforeTool": [\n      // {"hooks": []}\n    ]\n  }',
    ],
    ids=["among the events", "under one event"],
)
def test_hooks_that_are_commented_out_stay(hooks, user_home):
    saved = f'{{\n  "hooks": {hooks}\n}}\n'
    file = put(user_home / ".gemini/settings.json", saved)

    install("gemini")
    uninstall("gemini")

    assert file.read_text() == saved


def test_a_users_hook_that_only_speaks_of_gateseal_stays(user_home):
    theirs = {"type": "command", "command": "gateseal doctor || echo the gateseal hook is off"}
    saved = json.dumps({"hooks": {"SessionStart": [{"hooks": [theirs]}]}}, indent=2)
    file = put(user_home / ".claude/settings.json", saved)

    install("claude")
    uninstall("claude")

    assert file.read_text() == saved


def test_a_presets_name_is_not_taken_for_a_folder_of_that_name(cli, project):
    (project / "coding").mkdir()

    cli("install", "claude", "--policy", "coding")

    assert "is on, and blocks" in cli("doctor").stdout


def test_a_link_and_a_mode_stay(user_home):
    target = put(user_home / "dotfiles/claude.json", THEIRS)
    target.chmod(0o640)
    link = user_home / ".claude/settings.json"
    link.parent.mkdir()
    link.symlink_to(target)

    install("claude")

    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640
    assert json.loads(target.read_text())["hooks"]["PreToolUse"][0] == THEIR_HOOK


def test_a_linked_file_that_held_only_the_hook_is_emptied_and_stays_linked(user_home):
    install("copilot")
    link, target = user_home / ".copilot/hooks/gateseal.json", user_home / "dotfiles.json"
    link.rename(target)
    link.symlink_to(target)

    uninstall("copilot")

    assert link.is_symlink() and json.loads(target.read_text())["hooks"] == {}


def test_an_encoding_that_the_host_cannot_read_is_changed(cli, user_home):
    file = put(user_home / ".codex/hooks.json", "{}".encode("utf-8-sig"))

    assert "as plain UTF-8" in cli("install", "codex").stdout
    assert file.read_bytes().startswith(b"{")


@pytest.mark.parametrize(
    "broken",
    [
        '{"model": ',
        "// no comments here\n{}",
        "[]",
        '{"a": 1, "a": 2}',
        '{"hooks": []}',
        '{"hooks": {"PreToolUse": {}}}',
        b'{"a": "\xe9"}',
    ],
)
def test_a_file_that_does_not_parse_is_left_alone(broken, user_home):
    file = put(user_home / ".claude/settings.json", broken)
    saved = file.read_bytes()

    with pytest.raises(InputError, match=r"settings\.json"):
        install("claude")

    assert file.read_bytes() == saved


def test_a_broken_codex_config_changes_nothing_at_all(cli, user_home, gate_home):
    put(user_home / ".codex/config.toml", "model = ")

    assert "not valid TOML" in cli("install", "codex", expect=2).stderr
    assert not (user_home / ".codex/hooks.json").exists()
    assert not gate_home.exists()


def test_codex_trusts_only_our_hooks_and_keeps_trust_in_those_that_move_up(user_home):
    config = put(user_home / ".codex/config.toml", '# mine\r\nmodel = "x"  # why\r\n')
    file = install("codex").file.path
    hooks = json.loads(file.read_text())
    hooks["hooks"]["PreToolUse"] += [THEIR_HOOK, THEIR_HOOK]
    file.write_text(json.dumps(hooks))
    with config.open("a", newline="\r\n") as text:
        text.write(f'[hooks.state."{file}:pre_tool_use:1:0"]\ntrusted_hash = "theirs"\n')

    install("codex")
    assert f"{file}:pre_tool_use:2:0" not in config.read_text()
    uninstall("codex")

    assert config.read_bytes().startswith(b'# mine\r\nmodel = "x"  # why\r\n')
    state = tomllib.loads(config.read_text())["hooks"]["state"]
    assert state == {f"{file}:pre_tool_use:0:0": {"trusted_hash": "theirs"}}


def test_an_older_entry_is_replaced_and_its_neighbour_kept(user_home):
    old = {"type": "command", "command": "/old/bin/gateseal hook claude"}
    group = {"matcher": "Bash", "hooks": [old, *THEIR_HOOK["hooks"]]}
    file = put(user_home / ".claude/settings.json", json.dumps({"hooks": {"PreToolUse": [group]}}))

    gate = install("claude")

    ours = {"hooks": [gate.handler]}
    assert json.loads(file.read_text())["hooks"]["PreToolUse"] == [THEIR_HOOK, ours]


def test_the_project_scope_is_the_uncommitted_file(cli, user_home, project):
    cli("install", "claude", "--project")

    assert [path.name for path in (project / ".claude").iterdir()] == ["settings.local.json"]
    assert not (user_home / ".claude").exists()
    assert "uninstall claude --project" in cli("uninstall", "claude").stdout
    assert "not a project" in cli("install", "claude", "--project", cwd=user_home, expect=2).stderr


def test_a_moved_folder_is_followed(monkeypatch, user_home):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(user_home / "work"))
    monkeypatch.setenv("GEMINI_CLI_HOME", str(user_home / "work"))

    assert install("claude").file.path == user_home / "work/settings.json"
    assert install("gemini").file.path == user_home / "work/.gemini/settings.json"


def test_a_hook_that_fails_its_proof_is_taken_out_again(cli, user_home, gate_home):
    file = put(user_home / ".claude/settings.json", THEIRS)
    Home().ensure().record_key_file.unlink()

    assert "Nothing was installed" in cli("install", "claude", expect=1).stderr
    assert file.read_text() == THEIRS


UNDER_SUDO = """
set -e
echo dev:x:4242:4242::/home/dev:/bin/sh > /etc/passwd
install -d -o 4242 -g 4242 /home/dev /home/dev/project
cd /home/dev/project
dev() { HOME=/home/dev setpriv --reuid 4242 --regid 4242 --clear-groups "$@"; }
dev "$0" install claude
HOME=/root SUDO_USER=dev "$0" install claude --managed
dev "$0" uninstall claude
dev "$0" doctor
dev "$0" serve --stop
test -z "$(find /home/dev ! -uid 4242)"
test ! -e /root/.gateseal
"""


def test_under_sudo_a_managed_hook_uses_the_home_of_whoever_typed_it():
    if os.geteuid() != 0 or not (shutil.which("bwrap") and shutil.which("setpriv")):
        does_not_apply("being two users takes root, bubblewrap and setpriv")
    private = ["bwrap", "--unshare-pid", "--unshare-net", "--die-with-parent"]
    private += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--chdir", "/"]
    for folder in ("/etc", "/home", "/root", "/tmp"):
        private += ["--tmpfs", folder]
    for path in map(Path, (REPOSITORY, sys.prefix, sys.base_prefix)):
        private += [word for folder in reversed(path.parents) for word in ("--dir", folder)]
        private += ["--ro-bind", path, path]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("bubblewrap does not work here")

    done = subprocess.run(
        [*private, "sh", "-c", UNDER_SUDO, GATESEAL],
        env={"PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "/etc/claude-code/managed-settings.json is on, and blocks" in done.stdout
    assert "each have the hook" in done.stderr


def test_install_fails_when_a_setting_switches_the_hook_off(cli, project):
    put(project / ".claude/settings.json", '{"disableAllHooks": true}')

    assert "disableAllHooks" in cli("install", "claude", expect=1).stderr


def test_the_entry_to_delete_is_named_only_when_gateseal_is_gone(user_home):
    Home().ensure()
    gate = install("claude")
    dying = put(user_home / "python", "#!/bin/sh\nkill -KILL $$\n")
    dying.chmod(0o700)

    refused = run(gate.command)
    killed = run(gate.command.replace(sys.executable, str(dying)))
    no_python = run(gate.command.replace(sys.executable, "/no/python"))
    no_client = run(gate.command.replace("client.py", "gone.py"))

    results = (refused, killed, no_python, no_client)
    assert [each.returncode for each in results] == [2, 2, 2, 2]
    assert [str(gate.file.path) in each.stderr for each in results] == [False, False, True, True]
    assert ["gateseal doctor" in each.stderr for each in results] == [False, True, False, False]


def test_without_gateseal_no_other_event_is_blocked():
    hooks = install("claude").file.data["hooks"]

    codes = {
        event: run(groups[0]["hooks"][0]["command"].replace("client.py", "gone.py")).returncode
        for event, groups in hooks.items()
    }

    assert [event for event, code in codes.items() if code == 2] == ["PreToolUse"]
    assert codes["ConfigChange"] == 0


@pytest.mark.parametrize("command", ["true", "exit 2", "echo no >&2; exit 2"])
def test_the_proof_wants_a_judged_refusal(command):
    assert failure_to_block(HOSTS["claude"], command, Home())


def test_at_a_terminal_the_first_approver_is_enrolled(cli):
    with Terminal("install", "claude") as terminal:
        terminal.choose_passphrase()

    assert cli.records()[-1]["kind"] == "approver"


def test_mcp_servers_are_wrapped_and_given_back(cli, user_home):
    servers = {"mcpServers": {"files": {"command": "serve-files", "args": ["."]}}}
    file = put(user_home / ".gemini/settings.json", json.dumps(servers, indent=2))

    cli("install", "gemini", "--mcp")
    assert "mcp" in json.loads(file.read_text())["mcpServers"]["files"]["args"]
    cli("uninstall", "gemini")

    assert json.loads(file.read_text()) == servers


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"\\/*,]}é\n', max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab/", max_size=2), inner),
    max_leaves=6,
)
GAPS = st.sampled_from(["", " ", "\n  ", " // ,]\n", "/* , */", "\r\n// a\r\n// b\r\n"])


@given(st.lists(st.tuples(GAPS, VALUES, GAPS), min_size=1, max_size=4), VALUES, st.data())
def test_editing_json_changes_one_member_and_keeps_every_comment(members, new, data):
    text = "[" + ",".join(f"{a}{json.dumps(value)}{b}" for a, value, b in members) + "]"
    values = [value for _, value, _ in members]
    index = data.draw(st.integers(0, len(values) - 1))

    for edited, expected in (
        (jsontext.add(text, (), new), [*values, new]),
        (jsontext.put(text, (index,), new), [*values[:index], new, *values[index + 1 :]]),
        (jsontext.remove(text, (index,)), values[:index] + values[index + 1 :]),
    ):
        assert json.loads(jsontext.without_comments(edited)) == expected
        for comment in ("// ,]", "/* , */", "// a", "// b"):
            assert edited.count(comment) == text.count(comment)


def test_toml_that_is_too_deep_to_edit_is_left_alone(user_home):
    put(user_home / ".codex/config.toml", "a = " + "[" * 400 + "]" * 400)

    with pytest.raises(InputError, match=r"config\.toml"):
        install("codex")


def test_a_hook_that_another_machine_wrote_is_not_taken_from_it(cli, user_home, gate_home):
    Home().ensure()
    file = install("claude").file.path
    theirs = file.read_text().replace(sys.executable, "/laptop/bin/python")
    file.write_text(theirs.replace(str(CLIENT), "/laptop/client.py"))
    shared = file.read_text()

    # A container's home is made after the hook was. One that was here all along is older.
    os.utime(file, (0, 0))
    refusal = cli("install", "claude", expect=2).stderr
    assert "/laptop/bin/python" in refusal and "CLAUDE_CONFIG_DIR" in refusal
    assert file.read_text() == shared

    file.touch()
    assert "replaced the hook of another installation" in cli("install", "claude").stderr
    assert "/laptop" not in file.read_text()


def test_for_read_only_settings_the_entries_are_printed(cli, user_home):
    stored = put(user_home / "store/settings.json", THEIRS)
    stored.chmod(0o444)
    (user_home / ".claude").mkdir()
    (user_home / ".claude/settings.json").symlink_to(stored)

    run = cli("install", "claude", expect=2)

    assert "read-only" in run.stderr and "sudo" not in run.stderr and stored.read_text() == THEIRS
    added = json.loads(run.stdout.partition("\n")[2])
    assert list(added) == ["hooks"] and "lint" not in run.stdout
    stored.unlink()
    stored.write_text(json.dumps(added))
    assert "is on, and blocks" in cli("doctor", expect=None).stdout
    cli("serve", "--stop")


def test_the_service_ends_with_the_last_hook_that_uses_it(cli):
    Home().ensure()
    install("pi")
    run(install("claude").command)

    assert "Stopped" not in cli("uninstall", "claude").stdout
    assert "Stopped the warm service" in cli("uninstall", "pi").stdout
    assert "No service is running" in cli("serve", "--stop").stdout
