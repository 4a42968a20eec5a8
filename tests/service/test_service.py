"""The installed client, the warm service, and what happens between them."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from gateseal import locks
from gateseal.adapters.service import serving_cycle, stop_service
from gateseal.adapters.service.listener import Listener
from gateseal.gate import Caller, Gatekeeper, wire
from gateseal.home import Home
from gateseal.hosts.handlers import CLIENT, client_command
from gateseal.store import connection
from support import GATESEAL
from support.approver import ScriptedApprover

pytestmark = pytest.mark.slow

ALLOW = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
SIGNED_FOR = (json.dumps(ALLOW) + "\n", "", 0)
"""Claude Code is told not to ask again about a call that a person has just signed for."""


def event(command, name="PreToolUse", call="call-1"):
    return json.dumps(
        {
            "hook_event_name": name,
            "session_id": "s",
            "cwd": os.getcwd(),
            "tool_name": "Bash",
            "tool_input": {"command": command},
            "tool_use_id": call,
        }
    ).encode()


FRONT = []
"""What goes before the Python client's command in this test."""


def hook_command(home):
    return [*FRONT, *client_command("claude", home)]


def start_hook(home, payload, command=None, **options):
    hook = subprocess.Popen(
        command or hook_command(home),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )
    hook.stdin.write(payload)
    hook.stdin.close()
    return hook


def answer_of(hook):
    with hook:
        return hook.stdout.read().decode(), hook.stderr.read().decode(), hook.wait()


def run_hook(home, payload, **options):
    return answer_of(start_hook(home, payload, **options))


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def warm_up(home, **options):
    run_hook(home, event("", "SessionStart"), **options)
    until((home / "service.sock").exists)


def service_pid(home):
    """Of the process at the other end of this home's socket."""
    if not hasattr(socket, "SO_PEERCRED"):
        pytest.skip("needs Linux")
    with socket.socket(socket.AF_UNIX) as peer, wire.socket_name(home / "service.sock") as name:
        until(lambda: peer.connect_ex(name) == 0)
        return int.from_bytes(
            peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4], "little"
        )


def decisions(cli, *arguments):
    return [
        each["data"]["decision"] for each in cli.records(*arguments) if each["kind"] == "decided"
    ]


@pytest.fixture
def home(approver, gate_home):
    return gate_home


@pytest.fixture
def either_client(front, monkeypatch):
    monkeypatch.setitem(globals(), "FRONT", front)


with_either_client = pytest.mark.usefixtures("either_client")


@with_either_client
def test_the_answer_is_the_same_with_the_service_and_without(home, cli):
    for command in ("ls", "cat ~/.ssh/id_rsa", "sudo ls", "touch $TMPDIR/x"):
        stop_service(home)
        cold = run_hook(home, event(command))
        service_pid(home)
        assert run_hook(home, event(command)) == cold

    assert decisions(cli) == ["allow"] * 2 + ["deny"] * 2 + ["ask"] * 2 + ["allow"] * 2


def test_a_warm_hook_loads_one_module(home):
    def loaded(*arguments):
        python, *flags = client_command("claude", home)[:3]
        _, report, _ = run_hook(
            home, event("ls"), command=[python, *flags, "-Ximporttime", *arguments]
        )
        return {line.rpartition("|")[2].strip() for line in report.splitlines()}

    warm_up(home)
    service_pid(home)
    assert loaded(*client_command("claude", home)[3:]) - loaded("-c", "input()") <= {"_socket"}


@with_either_client
def test_the_service_is_private_and_inherits_no_environment(home):
    warm_up(home, env=os.environ | {"ANTHROPIC_API_KEY": "dummy"})

    assert Path(f"/proc/{service_pid(home)}/environ").read_bytes() == b""
    assert (home / "service.sock").stat().st_mode & 0o777 == 0o600


@with_either_client
def test_no_variable_redirects_an_installed_hook(home, cli, tmp_path):
    other = ScriptedApprover(tmp_path / "other").home
    other.policy_file.write_text('default = "allow"')

    *_, code = run_hook(home, event("sudo ls"), env=os.environ | {"GATESEAL_HOME": str(other.path)})
    assert code == 2
    assert (decisions(cli), decisions(cli, "--home", other.path)) == (["ask"], [])


@with_either_client
def test_a_long_home_path_works(user_home, cli):
    home = Home(user_home / ("é long " * 30) / "home").ensure().path
    warm_up(home)
    pid = service_pid(home)

    assert run_hook(home, event("ls")) == ("", "", 0)
    assert service_pid(home) == pid
    assert "Stopped" in cli("serve", "--stop", "--home", home).stdout
    assert "No service" in cli("serve", "--stop", "--home", home).stdout


@with_either_client
def test_a_hook_never_makes_a_home(gate_home):
    _, message, code = run_hook(gate_home, event("ls"))

    assert (code, "gateseal init" in message, gate_home.exists()) == (2, True, False)


@with_either_client
def test_a_held_call_waits_and_delays_no_other(home, approver, cli):
    warm_up(home)
    with approver.listening():
        held = start_hook(home, event("sudo ls"))
        ticket = approver.next_ticket()
        assert run_hook(home, event("ls", call="call-2")) == ("", "", 0)
        assert held.poll() is None
        approver.approve(ticket)
        assert answer_of(held) == SIGNED_FOR

    assert cli.json("verify")["released_by_grant"] == 1


@pytest.mark.parametrize("warm", [True, False])
@pytest.mark.parametrize("how", ["hook killed", "wrapper killed", "host stopped reading"])
@with_either_client
def test_no_approval_is_spent_for_a_caller_who_has_gone(home, approver, cli, warm, how):
    command = hook_command(home) if warm else [GATESEAL, "hook", "claude"]
    wrapper = ["sh", "-c", '"$@" || exit 2', "sh"] if how == "wrapper killed" else []
    if warm:
        warm_up(home)
    with approver.listening():
        hook = start_hook(home, event("sudo ls"), [*wrapper, *command])
        ticket = approver.next_ticket()
        hook.stderr.close() if how == "host stopped reading" else hook.kill()
        hook.wait()
        approver.approve(ticket)
        hook.stdout.read()  # its end comes once the real hook has ended
        stop_service(home)

    assert decisions(cli) == ["ask"]


@with_either_client
def test_a_wait_outlives_the_service(home, approver, cli):
    warm_up(home)
    with approver.listening():
        held = start_hook(home, event("sudo ls"))
        ticket = approver.next_ticket()
        os.kill(service_pid(home), signal.SIGKILL)
        approver.approve(ticket)
        assert answer_of(held) == SIGNED_FOR

    assert decisions(cli).count("allow") == 1


@with_either_client
def test_after_a_lost_reply_the_hook_gets_the_answer_that_was_sealed(home, approver, cli):
    """A relay in the service's place passes each request on, and drops the reply."""
    warm_up(home)
    service_pid(home)
    run_hook(home, event("sudo ls"))
    approver.approve()
    os.chdir(home)
    os.link("service.sock", "real.sock")
    relay = socket.socket(socket.AF_UNIX)
    relay.bind("relay.sock")
    relay.listen()
    os.chdir(home.parent / "project")
    replies = []

    def lose_reply():
        with relay.accept()[0] as hook, socket.socket(socket.AF_UNIX) as service:
            request = wire.read_frame(hook)
            (home / "real.sock").replace(home / "service.sock")
            with wire.socket_name(home / "service.sock") as name:
                service.connect(name)
            service.sendall(wire.frame(request))
            while service.recv(1) == wire.PROBE:
                service.sendall(wire.PRESENT)
            replies.append(wire.read_frame(service))

    with relay:
        (home / "relay.sock").replace(home / "service.sock")
        threading.Thread(target=lose_reply, daemon=True).start()
        assert run_hook(home, event("sudo ls")) == SIGNED_FOR

    assert replies == [f"0\0{SIGNED_FOR[0]}\0".encode()]
    assert decisions(cli) == ["ask", "allow"]


@with_either_client
def test_the_service_gives_way_to_a_newer_installation(home, cli, tmp_path):
    warm_up(home)
    old = service_pid(home)
    shutil.copytree(CLIENT.parents[2], tmp_path / "gateseal", copy_function=shutil.copy)
    newer = client_command("claude", home)
    newer[3] = str(tmp_path / "gateseal" / CLIENT.relative_to(CLIENT.parents[2]))

    assert run_hook(home, event("ls"), command=[*FRONT, *newer]) == ("", "", 0)
    until(lambda: not (home / "service.sock").exists() or service_pid(home) != old)
    assert decisions(cli) == ["allow"]


def test_the_service_ends_when_it_is_idle(home, cli):
    cli.python(
        "from gateseal.adapters.service import serve; from gateseal.home import Home\n"
        "serve(Home(), idle=0.1)"
    )
    assert not (home / "service.sock").exists()


def test_the_service_outlasts_nonsense_and_has_no_verb_for_approving(home, approver, cli):
    with subprocess.Popen([GATESEAL, "serve"]) as service:
        assert service_pid(home) == service.pid
        assert "running already" in cli("serve", expect=2).stderr
        run_hook(home, event("sudo ls"))
        ticket = approver.next_ticket().encode()
        for request in (b"x" * 20, b"9" * 10, wire.frame(b"hook"), wire.frame(b"approve", ticket)):
            with (
                socket.socket(socket.AF_UNIX) as peer,
                wire.socket_name(home / "service.sock") as name,
            ):
                peer.connect(name)
                peer.sendall(request)
                with suppress(ConnectionResetError):
                    assert peer.recv(1) == b""
        assert service_pid(home) == service.pid
        service.terminate()

    assert service.returncode == 0
    assert len(approver.desk.pending()) == 1


def test_a_stop_that_comes_while_the_listener_asks_if_it_is_wanted_is_not_lost(tmp_path):
    listener, asked = Listener(tmp_path / "s.sock", lambda *_: None), []

    def wanted():
        asked.append(True)
        listener.stop()
        return len(asked) == 1

    listener.run(wanted)

    assert len(asked) == 1


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-", "2>&-", "<&-"])
def test_a_bare_hook_still_exits_2_when_its_streams_fail(home, redirection):
    if "/dev/full" in redirection and not os.path.exists("/dev/full"):
        pytest.skip("this system has no /dev/full")
    command = ["sh", "-c", f'"$0" hook claude {redirection}', GATESEAL]
    assert subprocess.run(command, input=event("sudo ls"), capture_output=True).returncode == 2


@with_either_client
def test_the_service_learns_from_each_caller_where_its_settings_are(home, project):
    warm_up(home)
    service, payload = service_pid(home), event("echo > moved/config.toml")

    _, reason, code = run_hook(home, payload, env={**os.environ, "CODEX_HOME": f"{project}/moved"})

    assert code == 2 and "hook or permission settings" in reason
    assert run_hook(home, payload)[2] == 0
    assert service_pid(home) == service


def test_a_host_does_not_wait_for_an_outcomes_sync_but_other_writers_do(home, monkeypatch):
    syncing, disk_is_done = threading.Event(), threading.Event()
    monkeypatch.setattr(connection, "sync", lambda _: (syncing.set(), disk_is_done.wait(60)))
    environment = os.environ | {"GATESEAL_CYCLE": "7"}

    with serving_cycle(Gatekeeper(Home(home), None), Caller(), 7):
        assert run_hook(home, event("ls"), env=environment) == ("", "", 0)
        assert not syncing.is_set()
        assert run_hook(home, event("ls", "PostToolUse"), env=environment) == ("", "", 0)
        assert syncing.wait(60)
        with closing(sqlite3.connect(home / "ledger.db")) as reader:
            kinds = reader.execute("SELECT kind FROM records ORDER BY seq DESC").fetchall()
        is_locked = locks.claim(home, 0) is None
        disk_is_done.set()

    assert (kinds[:2], is_locked) == ([("finished",), ("decided",)], True)
    assert connection.connect(home / "ledger.db").query("PRAGMA synchronous") == [(2,)]
