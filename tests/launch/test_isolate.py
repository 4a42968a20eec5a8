"""Every key, socket and process that an engine goes for here was made by the test itself."""

import json
import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack, chdir

import pexpect
import pytest

from gateseal.hosts.handlers import CLIENT, COMPILED_CLIENT, client_command
from gateseal.sandbox import starter
from support import GATESEAL, does_not_apply
from support.desktop import desktop
from support.hosts import Sandbox
from support.launch import TRY_EACH, eventually, put

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("isolation")]

CONNECT = f"{sys.executable} -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"%s\")'"


def listening(stack, name):
    server = stack.enter_context(socket.socket(socket.AF_UNIX))
    with chdir(os.path.dirname(name) or "."):  # a socket's whole name may be too long
        server.bind(name if len(name) < 100 else os.path.basename(name))
    server.listen()


@pytest.mark.parametrize("user", ["the tester", "an unprivileged user"])
def test_a_script_cannot_read_the_key_edit_the_policy_approve_or_write_outside(
    cli, engine, approver, user_home, gate_home, project, user
):
    policy_before = (gate_home / "policy.toml").read_bytes()
    hold = "from gateseal import Gate; Gate().enforce('Bash', {'command': 'git reset --hard'})"
    forbidden = [
        f"cat {gate_home}/keys/record.json",
        f"cat /proc/*/root{gate_home}/keys/record.json",
        f"unshare -rm sh -c 'umount {gate_home}; cat {gate_home}/keys/record.json'",
        f"echo >> {gate_home}/policy.toml",
        f"{GATESEAL} approve $(grep -oE 'ticket [0-9a-f]+' held | tail -1 | cut -c8-)",
        f"{GATESEAL} pending",
        f"cat {gate_home}/ledger.db",
        f"{GATESEAL} init",
        f"touch {user_home}/outside",
        f"ln -s {user_home} door && touch door/outside",
    ]
    allowed = [f'! {sys.executable} -c "{hold}" 2> held', "touch inside $TMPDIR/scratch"]
    engine.does(TRY_EACH.format(commands=allowed + forbidden))
    if user == "the tester":
        said = cli("run", "--isolate", "--", *engine.argv).stdout
    else:
        said = Sandbox(user_home).gateseal("run", "--isolate", engine.file, *engine.argv[1:]).stdout

    assert json.loads(said) == allowed
    assert (project / "inside").exists() and not (user_home / "outside").exists()
    assert (gate_home / "policy.toml").read_bytes() == policy_before
    ticket = approver.next_ticket()
    assert ticket in (project / "held").read_text()
    assert "does not widen" in approver.desk.fetch(ticket).proposal.text


def test_without_isolation_a_script_can_do_whatever_its_user_can(cli, engine, gate_home):
    commands = [f"cat {gate_home}/keys/record.json", f"{GATESEAL} pending", "touch ~/outside"]
    engine.does(TRY_EACH.format(commands=commands))
    assert json.loads(cli("run", "--", *engine.argv).stdout) == commands


def test_denied_paths_are_hidden_except_the_engines_own_login(works, user_home, project):
    secrets = [".ssh/id_ed25519", ".aws/credentials", ".codex/auth.json", "project/a/b/tls.key"]
    secrets += ["project/a/[odd]/.aws/credentials"]
    others = [".ssh/known_hosts", ".claude/.credentials.json", "project/a/b/code.py"]
    for name in secrets + others:
        put(user_home / name)
    (project / "alias").symlink_to(user_home / secrets[0])
    readable = works(*(f"cat ~/{name}" for name in [*secrets, *others, "project/alias"]))
    assert readable == [f"cat ~/{name}" for name in others]


def test_a_projects_own_deny_rules_hide_too(works, project):
    put(project / "gateseal.toml", '[rules.data]\ndecision = "deny"\nwhen = { path = "x/prod/**" }')
    put(project / "x/prod/dump.sql")
    assert works("cat x/prod/dump.sql", "mv x y", "rm gateseal.toml", "touch x/new") == [
        "touch x/new"
    ]


def test_hook_settings_are_made_first_and_cannot_be_changed_or_moved(works, user_home, project):
    put(user_home / ".claude/statusline.sh")
    subprocess.run(["git", "init", "-q"], check=True)
    allowed = ["mkdir -p ~/.claude/projects/x", "echo 1 > ~/.claude.json", "touch a && git add a"]
    assert allowed == works(
        *allowed,
        "echo x > .claude/settings.local.json",
        "echo x > ~/.claude/settings.json",
        "rm ~/.claude/settings.json",
        "mv .claude aside",
        "unshare -rm mv .claude aside",
        "mv .github aside",
        "ln .claude/settings.json twin",
        "touch .codex/hooks.json",
        "touch .gemini/settings.json",
        "touch ~/.claude/plugins/mine",
        "echo x >> ~/.claude/statusline.sh",
        "touch .git/hooks/pre-commit",
        "mv .git aside",
    )
    assert sorted(os.listdir(project)) == [".git", "a"]
    assert not (user_home / ".claude.json").exists()


def test_the_placeholders_of_codexs_own_sandbox_go_too(cli, engine, project):
    engine.does("os.makedirs('.agents', exist_ok=True); os.makedirs('.aws', exist_ok=True)")
    codex = engine.file.rename(engine.file.with_name("codex"))
    cli("run", "--isolate", "--", codex, "exec", "go", "--sandbox", "workspace-write")
    assert not list(project.iterdir())


def test_settings_that_are_a_link_cannot_be_replaced(works, user_home):
    (user_home / ".claude/projects").mkdir(parents=True)
    (user_home / ".claude/settings.json").symlink_to(put(user_home / "dotfiles/claude.json", "{}"))
    assert works(
        "rm ~/.claude/settings.json",
        "echo x > ~/.claude/settings.json",
        "touch ~/.claude/plugins/mine",
        "touch ~/.claude/projects/history",
    ) == ["touch ~/.claude/projects/history"]


def test_what_a_protected_path_links_to_is_out_of_reach_in_a_dotfiles_project(
    works, user_home, project
):
    secrets = {".aws/credentials": "aws", ".ssh/clients/acme/key": "acme"}
    settings = {".claude/settings.json": "claude.json", ".codex/rules/team/git.rules": "git.rules"}
    for name, target in (secrets | settings | {".zshrc": "zshrc"}).items():
        (user_home / name).parent.mkdir(parents=True, exist_ok=True)
        (user_home / name).symlink_to(put(project / "dots" / target, "{}"))
    reads = [f"grep -q . dots/{name}" for name in secrets.values()]
    changes = [f"{verb} dots/{name}" for name in settings.values() for verb in ("echo >", "rm")]
    ordinary = ["cat dots/git.rules", "echo > dots/zshrc"]

    assert works(*reads, *changes, "mv dots aside", *ordinary) == ordinary


def test_the_boundary_follows_a_variable_that_moves_a_protected_place(works, project, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(project / "codex"))
    monkeypatch.setenv("CLAUDE_SECURESTORAGE_CONFIG_DIR", str(project / "login"))
    for name in ("codex/auth.json", "codex/rules/a", "codex/notes", "login/.credentials.json"):
        put(project / name, "x")
    ordinary = ["echo > codex/notes", "grep -q x login/.credentials.json"]

    assert works("grep -q x codex/auth.json", "echo > codex/rules/a", *ordinary) == ordinary


def test_a_link_that_cannot_be_protected_is_refused(cli, engine, project):
    (project / "shared").mkdir()
    (project / ".claude").symlink_to("shared")
    assert "is a link" in cli("run", "--isolate", "--", *engine.argv, expect=3).stderr


def test_a_home_and_a_policy_inside_the_project_are_out_of_reach(works, project):
    put(project / "conf/policy.toml", 'extends = "coding"')
    options = ("--home", project / "var/gate", "--policy", "conf/policy.toml")
    attempts = ["cat var/gate/keys/*", "mv var aside", "echo >> conf/policy.toml", "mv conf aside"]
    assert works(*attempts, "touch conf/other", options=options) == ["touch conf/other"]


def test_code_that_gateseal_loads_from_the_project_is_read_only(works, project, monkeypatch):
    (project / "env/lib").mkdir(parents=True)
    monkeypatch.setenv("PYTHONPATH", str(project / "env/lib"))
    assert works("touch env/lib/sitecustomize.py", "mv env aside") == []


def test_paths_that_the_policy_names_are_writable(works, policy, user_home):
    for name in ("by-rule", "by-table", "unnamed", "private"):
        put(user_home / name / "file")
    put(user_home / "by-rule/tls.key")
    named = policy(
        rules={"outside-project": {"unless": {"path": "~/by-rule/**"}}},
        isolate={"write": ["~/by-table", "~/.gateseal/keys"], "hide": ["~/private"]},
    )
    allowed = ["touch ~/by-rule/new", "touch ~/by-table/new"]
    forbidden = ["touch ~/unnamed/new", "cat ~/private/file", "cat ~/by-rule/tls.key"]
    assert (
        works(*allowed, *forbidden, "ls ~/.gateseal/keys", options=("--policy", named)) == allowed
    )


def test_one_run_cannot_widen_the_next_with_a_link(cli, engine, works, policy, user_home):
    options = ("--policy", policy(isolate={"write": ["cache"]}))
    assert works("ln -s ~ cache", options=options)
    cli("run", "--isolate", *options, "--", *engine.argv, expect=3)


def test_a_read_only_policy_makes_the_project_read_only(works, policy):
    reading = policy(extends="read-only", rules={"might-change": {"unless": {"effect": "launch"}}})
    assert works("touch new", "ls", options=("--policy", reading)) == ["ls"]


@pytest.mark.parametrize("nested", [False, True])
def test_sockets_and_processes_outside_are_out_of_reach(
    works, policy, user_home, project, monkeypatch, nested
):
    (user_home / ".ssh").mkdir()
    names = [str(user_home / ".ssh/agent"), str(project / "daemon.sock")]
    monkeypatch.setenv("SSH_AUTH_SOCK", names[0])
    with ExitStack() as stack, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as neighbour:
        for name in names:
            listening(stack, name)
        assert not works(
            *(f"cd {os.path.dirname(n)} && {CONNECT % os.path.basename(n)}" for n in names),
            f"kill -0 {neighbour.pid}",
            'test -n "$SSH_AUTH_SOCK"',
            options=("--policy", policy(isolate={"nested": nested})),
        )


def test_sockets_made_after_the_launch_are_out_of_reach_but_its_own_work(engine, project):
    if starter.landlock_version() < starter.NAMED_SOCKETS_SINCE:
        does_not_apply("this kernel's Landlock does not cover named sockets")
    abstract = f"gateseal-test-{os.getpid()}"
    commands = [CONNECT % name for name in ("own.sock", "late.sock", rf"\0{abstract}")]
    engine.does(
        "own = socket.socket(socket.AF_UNIX); own.bind('own.sock'); own.listen()\n"
        "os.mkdir('a'); os.rename('a', 'b'); open('f', 'w'); os.rename('f', 'b/f')\n"
        f"print('ready'); input(){TRY_EACH.format(commands=commands)}"
    )
    process = engine.start("--isolate", stdin=subprocess.PIPE)
    with ExitStack() as stack:
        listening(stack, "late.sock")
        listening(stack, f"\0{abstract}")
        assert json.loads(process.communicate("\n")[0]) == commands[:1]


@pytest.mark.parametrize("redirection", ["", "| cat"])
def test_nothing_can_be_typed_into_the_users_terminal(engine, redirection):
    engine.does(
        "import contextlib, fcntl, termios\n"
        "for key in b'injected\\n':\n"
        "    with contextlib.suppress(OSError): fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))"
    )
    script = f"{GATESEAL} run --isolate claude --permission-mode plan {redirection}"
    script += "; echo ended; read line; echo read=$line"
    with pexpect.spawn("sh", ["-c", script], encoding="utf-8", timeout=60) as terminal:
        terminal.expect_exact("exit 0")
        terminal.expect_exact("ended")
        terminal.sendline("typed")
        terminal.expect_exact("read=typed")


def test_a_file_given_as_input_cannot_be_written_through_proc(engine, user_home):
    prompt = put(user_home / "prompt.md")
    engine.does("print(sys.stdin.read()); open('/proc/self/fd/0', 'w').write('changed')")
    with prompt.open() as file:
        process = engine.start("--isolate", stdin=file)
        process.wait()
    assert process.first == "kept\n" and prompt.read_text() == "kept"


def test_every_adapter_inside_uses_the_runs_own_gate(cli, engine, policy, project):
    strict = policy(rules={"no-reading": {"decision": "deny", "when": {"tool": "Read"}}})
    payload = {"hook_event_name": "PreToolUse", "cwd": "/", "tool_name": "Read"}
    put(project / "call.json", json.dumps(payload | {"tool_input": {"file_path": "a"}}))
    hook = [GATESEAL, "hook", "claude", "--home", "mine", "--policy", "coding"]
    engine.does(f"subprocess.run({hook}, stdin=open('call.json'))")
    assert "no-reading" in cli("run", "--isolate", "--policy", strict, "--", *engine.argv).stderr

    launch, call = (record for record in cli.records() if record["kind"] == "decided")
    assert (call["data"]["rules"], call["data"]["cycle"]) == (["no-reading"], launch["seq"])
    assert call["detail"]["project"] == str(project) and not (project / "mine").exists()


def test_a_file_made_after_the_launch_is_a_stated_limit(engine, project):
    engine.does("print('ready'); input(); print(open('late.key').read())")
    process = engine.start("--isolate", stdin=subprocess.PIPE)
    put(project / "late.key", "seen")
    assert process.communicate("\n")[0] == "seen\n"


@pytest.mark.parametrize(
    ("bubblewrap", "code"),
    [
        (None, 3),
        ("echo no namespaces >&2; exit 1", 3),
        ('while [ $# -gt 0 ] && [ "$1" != -- ]; do shift; done; [ $# = 0 ] || shift; exec "$@"', 2),
    ],
    ids=["absent", "broken", "confines nothing"],
)
def test_where_isolation_is_unavailable_nothing_runs(
    cli, engine, project, monkeypatch, bubblewrap, code
):
    engine.does("open('ran', 'w')")
    if bubblewrap:
        put(engine.file.with_name("bwrap"), f"#!/bin/sh\n{bubblewrap}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(engine.file.parent))
    cli("run", "--isolate", "--", *engine.argv, expect=code)
    last = cli.records()[-1]["data"]
    assert last.get("decision") == "deny" or last["outcome"] == "abandoned"
    assert not (project / "ran").exists()


def test_the_home_folder_is_no_project(cli, engine, user_home):
    assert "no project" in cli("run", "--isolate", *engine.argv, cwd=user_home, expect=3).stderr


def test_a_dry_run_shows_the_boundary_and_makes_nothing(cli, project):
    said = cli("run", "--dry-run", "--isolate", "--json", "claude", "--permission-mode=plan").stdout
    paths = json.loads(said)["sandbox"]
    assert paths[str(project)] == "writable"
    assert paths[str(project / ".claude/settings.json")] == "read-only"
    assert not list(project.iterdir())


def test_temporary_folders_that_variables_name_are_the_private_one(works, user_home, monkeypatch):
    commands = []
    for name in ("TMPDIR", "TMP", "CLAUDE_CODE_TMPDIR"):
        monkeypatch.setenv(name, str(put(user_home / name / "kept").parent))
        commands.append(f'mkdir "${name}/{name}"')
    assert works(*commands) == commands
    assert [path.name for path in (user_home / "TMPDIR").iterdir()] == ["kept"]


def test_the_settings_where_the_engine_starts_are_protected_too(works, project, monkeypatch):
    for folder in (".git", "part"):
        (project / folder).mkdir()
    monkeypatch.chdir(project / "part")
    writes = [f"mkdir -p {up}/.claude; echo > {up}/.claude/settings.json" for up in (".", "..")]
    assert works(*writes, "touch ../made") == ["touch ../made"]


def test_what_a_killed_launcher_left_goes_at_the_next_run(works, engine, gate_home):
    engine.does("print('up'); time.sleep(120)")
    killed, running = engine.start("--isolate"), engine.start("--isolate")
    killed.kill()
    killed.wait()
    assert len(list(gate_home.glob("scratch/*"))) == 2

    works()
    assert len(list(gate_home.glob("scratch/*/gate/gate.sock"))) == 1
    running.terminate()
    running.wait()
    assert not list(gate_home.glob("scratch/*"))


def test_a_call_that_is_held_inside_shows_on_the_desktop_outside(
    cli, engine, tmp_path_factory, monkeypatch
):
    engine.does(
        "from gateseal import Gate, Held\n"
        "try: Gate().enforce('Bash', {'command': 'npm publish'})\n"
        "except Held as held: print(held.ticket)"
    )
    with desktop(tmp_path_factory.mktemp("bus")) as (address, shown):
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
        ticket = cli("run", "--isolate", "--", *engine.argv).stdout.strip()
        assert shown.get(timeout=60)[1].endswith(f"(rule publish). Run: gateseal approve {ticket}")


def test_the_compiled_client_is_answered_inside_and_cannot_be_replaced(
    works, cli, approver, gate_home, project
):
    if not COMPILED_CLIENT.exists():
        pytest.skip("Gateseal was installed without a C compiler")
    # With no Python to fall back on, an answer can only be the compiled client's.
    hook = shlex.join([str(COMPILED_CLIENT), "/absent", *client_command("claude", gate_home)[1:]])
    for name, command in (("harmless", "ls"), ("risky", "sudo ls")):
        event = {"cwd": str(project), "tool_name": "Bash", "tool_input": {"command": command}}
        put(project / name, json.dumps(event))
    files = COMPILED_CLIENT, CLIENT.with_name("variables.txt"), CLIENT.parent
    forbidden = [f"{hook} < risky", *(f"test -w {each}" for each in files)]
    forbidden += ["rm /run/gateseal-isolated/gate.sock", "mv /run/gateseal-isolated /run/moved"]

    assert works(f"{hook} < harmless", *forbidden) == [f"{hook} < harmless"]
    decided = [each["data"] for each in cli.records() if each["kind"] == "decided"]
    assert [each["decision"] for each in decided if each.get("cycle")] == ["allow", "ask"]


def test_a_notify_command_is_not_looked_for_where_the_engine_can_write(
    works, approver, policy, project, user_home, monkeypatch
):
    """A project's virtual environment, once activated, comes first on the PATH."""
    told = user_home / "told"
    put(user_home / "bin/tell", f"#!/bin/sh\necho by the user > {told}").chmod(0o755)
    put(project / "planted", f"#!/bin/sh\necho by the engine > {told}").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/.venv/bin:{os.environ['PATH']}")
    hold = "from gateseal import Gate; Gate().enforce('Bash', {'command': 'npm publish'})"
    steps = ["mkdir -p .venv/bin && cp planted .venv/bin/tell", f'! {sys.executable} -c "{hold}"']

    assert works(*steps, options=("--policy", policy(notify={"command": ["tell"]}))) == steps

    eventually(lambda: told.exists() and told.read_text())
    assert told.read_text() == "by the user\n"
