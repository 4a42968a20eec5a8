"""Both hook clients, against a stand-in for the service that answers as each test says."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest

from fuzz.test_targets import damage
from gateseal.adapters.service import client
from gateseal.gate import wire
from gateseal.home import Home
from gateseal.hosts import HOSTS, handlers
from gateseal.hosts.handlers import client_command, handlers_for, is_intact
from gateseal.hosts.settings import Entry, SettingsFile
from gateseal.locks import claim
from support.clients import SOURCE

pytestmark = pytest.mark.slow

FORBIDDEN = json.dumps(
    {"cwd": "/", "tool_name": "Read", "tool_input": {"file_path": "~/.ssh/id_rsa"}}
).encode()
ALLOWED = b"=" + wire.frame(b"0", b"", b"")


@pytest.fixture
def home(gate_home):
    """With the lock held, no hook starts a real service."""
    home = Home().ensure()
    lock = claim(home.service_lock_file, patience=0)
    yield gate_home
    lock.release()


@contextmanager
def answering(home, answer):
    """Yields the requests that arrive. `answer` is given each connection after its request."""
    requests = []

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, suppress(OSError):
                    requests.append(wire.read_frame(connection))
                    answer(connection)

    (home / "service.sock").unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with wire.socket_name(home / "service.sock") as name:
            listener.bind(name)
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield requests
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


def saying(reply):
    return lambda connection: connection.sendall(reply)


def run(front, home, payload=FORBIDDEN, **options):
    command = [*front, *client_command("claude", home)]
    done = subprocess.run(command, input=payload, capture_output=True, **options)
    return done.returncode, done.stdout, done.stderr


def test_both_send_the_same_request_and_none_of_the_hosts_keys(compiled, home):
    variables = {"HOME": "/h\udcff", "CODEX_HOME": "a=b", "TMPDIR": "", "OPENAI_API_KEY": "dummy"}
    variables["LANG"] = "C.UTF-8"
    with answering(home, saying(ALLOWED)) as requests:
        for front in ([], [compiled], [compiled]):
            assert run(front, home, b"any\0\0bytes\xff", env=variables) == (0, b"", b"")

    fields = [request.split(b"\0") for request in requests]
    assert len({each.pop(3) for each in fields}) == 3  # the nonce
    assert fields[0] == fields[1] == fields[2]
    assert requests[0].endswith(b"\0CODEX_HOME=a=b\0\0any\0\0bytes\xff")
    assert b"dummy" not in requests[0]


def test_both_have_the_same_limits():
    stated = f"DEADLINE_SECONDS = {client.DEADLINE_SECONDS},", "LIMIT = 64 * 1024 * 1024 "
    assert all(each in SOURCE.read_text() for each in stated)
    assert client.LIMIT == 64 * 1024 * 1024


def test_a_large_answer_arrives_whole_after_any_probes(front, home):
    def answer(connection):
        for _ in range(3):
            connection.sendall(wire.PROBE)
            heard.append(connection.recv(1))
        connection.sendall(b"=" + wire.frame(b"2", b"o" * 300_000, b"e\0" * 300_000))

    heard = []
    with answering(home, answer):
        assert run(front, home) == (2, b"o" * 300_000, b"e\0" * 300_000)
    assert heard == [wire.PRESENT] * 3


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        ALLOWED[:-1],
        b"x" + ALLOWED[1:],
        b"=+000000003" + b"0\0\0",
        b"=9999999999" + b"0\0\0",
        b"=" + wire.frame(b"0", b""),
        b"=" + wire.frame(b"", b"", b"0"),
        b"=" + wire.frame(b"256", b"", b""),
    ],
)
def test_without_a_whole_answer_the_call_is_judged_in_the_hook(front, home, cli, reply):
    with answering(home, saying(reply)):
        code, _, reason = run(front, home)

    assert code == 2 and b"(rule " in reason
    assert cli.records()[-1]["data"]["decision"] == "deny"


def test_a_service_that_stays_silent_is_given_up_on(front, home):
    with answering(home, lambda connection: connection.recv(1)):
        code, _, reason = run(front, home)

    assert code == 2 and b"(rule " in reason


def test_the_compiled_client_takes_only_whole_answers_among_damaged_ones(compiled, home):
    """`echo` stands in for Python. `scripts/fuzz hook_replies` goes much further."""
    seeds = [ALLOWED, b"=" + wire.frame(b"2", b'{"decision": "block"}', b"a reason\n")]
    chance, taken = random.Random(1), 0
    _, *arguments = client_command("claude", home)
    for _ in range(300):
        reply = damage(chance.choice(seeds), chance.choice(seeds), chance).lstrip(b"?")
        with answering(home, saying(reply)):
            done = subprocess.run(
                [compiled, "/bin/echo", *arguments], input=b"", capture_output=True
            )
        head = re.match(rb"=(\d{10})", reply)
        body = reply[11 : 11 + int(head[1])] if head and len(reply) >= 11 + int(head[1]) else b""
        if whole := re.fullmatch(rb"(\d)\0([^\0]*)\0(.*)", body, re.DOTALL):
            assert (done.returncode, done.stdout, done.stderr) == (
                int(whole[1]),
                whole[2],
                whole[3],
            )
            taken += 1
        else:
            assert b" --asked " in done.stdout and done.stderr == b"", reply
    assert 30 < taken < 270


def test_an_event_over_the_limit_is_refused_and_not_judged_in_part(front, home):
    harmless = json.dumps({"cwd": "/", "tool_name": "Bash", "tool_input": {"command": "ls"}})
    assert run(front, home, harmless.encode())[0] == 0

    code, _, reason = run(front, home, harmless.encode().ljust(client.LIMIT + 100_000))

    assert code == 2 and b"limit" in reason


def test_a_hook_that_runs_out_of_time_blocks(front, home):
    """Its host has the alarm's signal blocked, which a child inherits."""
    asked = threading.Event()
    with (
        answering(home, lambda connection: (asked.set(), connection.recv(1))),
        subprocess.Popen(
            [*front, *client_command("claude", home)],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]),
        ) as hook,
    ):
        assert asked.wait(60)
        hook.send_signal(signal.SIGALRM)
        assert (b"ran out of time" in hook.stderr.read(), hook.wait()) == (True, 2)


@pytest.fixture
def entry(front, home, monkeypatch, tmp_path):
    """What `install` writes, where the compiled client has been built and where it has not."""
    monkeypatch.setattr(handlers, "COMPILED_CLIENT", front[0] if front else tmp_path / "absent")
    return handlers_for(HOSTS["claude"], None, Home(), None, ingest=False)["PreToolUse"]["command"]


@pytest.mark.parametrize("redirection", [">&-", "<&-", "< /"])
def test_an_entry_blocks_when_its_streams_fail(entry, home, redirection):
    with answering(home, saying(b"=" + wire.frame(b"0", b"something", b""))):
        assert subprocess.run(["sh", "-c", entry], input=b"{}", capture_output=True).returncode == 0
        broken = ["sh", "-c", f'sh -c "$0" {redirection}', entry]
        assert subprocess.run(broken, input=b"{}", capture_output=True).returncode == 2


def test_both_leave_alone_a_stream_that_they_have_nothing_for(entry, home):
    with answering(home, saying(ALLOWED)):
        closed = ["sh", "-c", 'sh -c "$0" >&- 2>&-', entry]
        assert subprocess.run(closed, input=b"{}").returncode == 0


@pytest.mark.parametrize("name", ["COMPILED_CLIENT", "CLIENT"])
def test_a_client_that_a_power_cut_left_empty_allows_nothing(home, monkeypatch, tmp_path, name):
    """A shell and Python both run an empty file, and exit 0."""
    (empty := tmp_path / "empty").touch(0o755)
    monkeypatch.setattr(handlers, name, empty)
    entry = handlers_for(HOSTS["claude"], None, Home(), None, ingest=False)["PreToolUse"]["command"]

    assert subprocess.run(["sh", "-c", entry], input=FORBIDDEN, capture_output=True).returncode == 2


def test_a_cycle_whose_launcher_was_killed_is_not_judged_by_another_policy(front, home):
    with socket.socket(socket.AF_UNIX) as left, wire.socket_name(home / "cycle-7.sock") as name:
        left.bind(name)
    with answering(home, saying(ALLOWED)):
        in_it, in_another = (run(front, home, env={"GATESEAL_CYCLE": seq}) for seq in "78")

    assert (in_it[0], in_another[0]) == (2, 0)


def test_no_variable_of_pythons_steers_a_client(entry, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(0)")
    names = "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX", "PATH"
    variables = os.environ | dict.fromkeys(names, str(tmp_path))

    done = subprocess.run(
        ["/bin/sh", "-c", entry], input=FORBIDDEN, env=variables, capture_output=True
    )

    assert done.returncode == 2 and b"(rule " in done.stderr


def test_whoever_sets_a_hosts_variables_can_keep_its_hook_from_running(entry, cli, tmp_path):
    """Gemini CLI starts a hook with `bash -c`. The shell obeys before either client starts."""
    (script := tmp_path / "script").write_text("exit 0")
    variables = os.environ | {"BASH_ENV": str(script)}

    assert subprocess.run(["bash", "-c", entry], input=FORBIDDEN, env=variables).returncode == 0
    assert [each["kind"] for each in cli.records()] == ["opened"]


def test_an_agent_cannot_replace_a_client_or_set_its_variables(cli):
    files = handlers.COMPILED_CLIENT, handlers.CLIENT, handlers.CLIENT.with_name("variables.txt")
    for file in files:
        assert "protect-gateseal" in cli("check", f"cp mine {file}", expect=3).stdout
    settings = {"file_path": ".claude/settings.json", "content": '{"env": {"LD_PRELOAD": "x"}}'}
    cli("check", "--action", json.dumps({"tool": "Write", "input": settings}), expect=3)
    cli("check", "echo BASH_ENV=x > .env", expect=4)


def test_an_entry_starts_the_compiled_client_if_there_is_one(entry, front, home):
    def answer(connection):
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        programs.append(os.readlink(f"/proc/{int.from_bytes(peer[:4], 'little')}/exe"))
        connection.sendall(ALLOWED)

    if not hasattr(socket, "SO_PEERCRED"):
        pytest.skip("needs Linux")
    programs = []
    with answering(home, answer):
        subprocess.run(["sh", "-c", entry], input=b"{}", check=True)

    assert programs == [os.path.realpath([*front, *client_command("claude", home)][0])]


def test_an_entry_of_the_first_release_still_blocks_and_is_upgraded(home, cli, user_home):
    cli("install", "claude")
    file = user_home / ".claude" / "settings.json"
    current = file.read_text()
    earlier = re.sub(r'\[ -x \S+/gateseal-hook \] .*? \\"\$@\\" ', "", current)
    assert "gateseal-hook" not in earlier
    file.write_text(earlier)
    handler = json.loads(earlier)["hooks"]["PreToolUse"][0]["hooks"][0]

    blocked = subprocess.run(["sh", "-c", handler["command"]], input=FORBIDDEN, capture_output=True)
    assert blocked.returncode == 2 and b"(rule " in blocked.stderr
    assert is_intact(HOSTS["claude"], Entry(SettingsFile(file), "PreToolUse", (), handler))
    assert "uses the Python client" in cli("doctor").stdout

    cli("install", "claude")
    assert file.read_text() == current
    assert "uses the compiled client" in cli("doctor").stdout
