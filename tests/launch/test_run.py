import hashlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pexpect
import pytest

from gateseal.gate.remote import ISOLATED_FOLDER, RUN_SOCKET
from gateseal.sandbox.starter import GATE_SOCKET
from support import GATESEAL
from support.launch import eventually

pytestmark = pytest.mark.slow


def digest(data):
    return {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}


def of_kind(cli, *kinds):
    return [record for record in cli.records() if record["kind"] in kinds]


def state_of(pid):
    told = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return told.stdout.strip()[:1].replace("Z", "")


@pytest.fixture(params=[(), ("--isolate",)], ids=["plain", "isolated"])
def options(request):
    if request.param:
        request.getfixturevalue("isolation")
    return request.param


def test_a_cycle_is_sealed_before_and_after_with_its_streams_apart(cli, engine, options):
    engine.does("sys.stdout.write(sys.stdin.read()); sys.stderr.write('oops')")
    done = cli("run", "--quiet", *options, "--", *engine.argv, input="piped\n")
    assert (done.stdout, done.stderr) == ("piped\n", "oops")

    decided, finished = of_kind(cli, "decided", "finished")
    told = decided["detail"]["action"]["input"]
    assert (told["program"], told["mode"]) == (str(engine.file), "plan")
    assert told["program_digest"] == digest(engine.file.read_bytes())
    assert told["prompt"] == digest(b"a private prompt")
    assert told["isolated"] == bool(options) and decided["data"]["policy"]
    assert finished["data"] == {"decided": decided["seq"], "outcome": "succeeded"}
    outcome = finished["detail"]
    assert (outcome["stdout"], outcome["stderr"]) == (digest(b"piped\n"), digest(b"oops"))
    assert "a private prompt" not in cli("export").stdout
    cli("verify")


def test_a_refusal_is_sealed_and_starts_nothing(cli, engine, project):
    engine.does("open('ran', 'w')")
    said = cli("run", "--", "claude", "--permission-mode", "bypassPermissions", expect=3).stderr
    assert said.count("REFUSED") == 1 and "bypassPermissions" in said
    [record] = of_kind(cli, "decided", "finished")
    assert record["data"]["decision"] == "deny" and not (project / "ran").exists()


def test_a_failing_engine_exits_1_and_its_own_status_is_sealed(cli, engine, options):
    engine.does("sys.exit(3)")
    cli("run", *options, "--", *engine.argv, expect=1)
    assert cli.records()[-1]["detail"]["exit_code"] == 3


@pytest.mark.parametrize("spoil", [Path.unlink, lambda file: file.write_bytes(b"\0")])
def test_an_engine_that_cannot_start_is_sealed_as_abandoned(cli, engine, spoil):
    spoil(engine.file)
    assert "Cannot start" in cli("run", "--", engine.file, *engine.argv[1:], expect=2).stderr
    assert cli.records()[-1]["data"]["outcome"] == "abandoned"


def test_without_its_key_the_launcher_starts_nothing(cli, engine, gate_home, project):
    engine.does("open('ran', 'w')")
    cli("init")
    (gate_home / "keys" / "record.json").unlink()
    cli("run", "--", *engine.argv, expect=2)
    assert not (project / "ran").exists()


def test_bytes_that_are_not_text_reach_the_engine_and_are_sealed(cli, engine):
    engine.does("print(os.fsencode(sys.argv[2]).hex())")
    prompt = os.fsdecode(b"caf\xe9")
    assert cli("run", "claude", "-p", prompt, "--permission-mode=plan").stdout == "636166e9\n"
    assert of_kind(cli, "decided")[0]["detail"]["action"]["input"]["prompt"] == digest(b"caf\xe9")


def test_a_prompt_file_gives_the_prompt_its_hash(cli, engine, project):
    cli("run", "--prompt-file", "PROMPT.md", "--", *engine.argv, expect=2)
    (project / "PROMPT.md").write_bytes(b"loop\r\n")
    cli("run", "--prompt-file", "PROMPT.md", "--", *engine.argv)
    assert of_kind(cli, "decided")[0]["detail"]["action"]["input"]["prompt"] == digest(b"loop\r\n")


def test_a_tracked_file_is_sealed_and_only_a_change_between_cycles_is_noted(cli, engine, project):
    engine.does("open('state.md', 'a').write('x')")
    cycle = ("run", "--track", "state.md", "--", *engine.argv)
    assert "has changed" not in cli(*cycle).stderr + cli(*cycle).stderr
    (project / "state.md").write_text("edited")
    assert "state.md has changed" in cli(*cycle).stderr

    path = {"path": str(project / "state.md")}
    first = of_kind(cli, "decided")[0]["detail"]["action"]["input"]
    assert first["tracked"] == [path | {"state": "absent"}]
    [drift] = of_kind(cli, "drifted")
    assert drift["data"]["since"] == of_kind(cli, "finished")[1]["seq"]
    assert (drift["detail"]["was"], drift["detail"]["is"]) == (
        path | digest(b"xx"),
        path | digest(b"edited"),
    )


def test_a_pipe_left_in_place_of_a_tracked_file_hangs_nothing(cli, engine):
    engine.does("os.mkfifo('state.md')")
    cli("run", "--track", "state.md", "--", *engine.argv)
    assert cli.records()[-1]["detail"]["tracked"][0]["state"] == "not an ordinary file"


def test_calls_made_in_a_cycle_are_linked_to_it(cli, engine, options):
    engine.does("from gateseal import Gate; Gate().enforce('Read', {'file_path': 'README.md'})")
    cli("run", *options, "--", *engine.argv)
    launch, call = of_kind(cli, "decided")
    assert call["data"]["cycle"] == launch["seq"]


def test_a_held_launch_runs_once_it_is_approved(cli, engine, approver, policy):
    held = policy(rules={"review": {"decision": "ask", "when": {"effect": "launch"}}})
    cycle = ("run", "--policy", held, "--", *engine.argv)
    assert "gateseal approve" in cli(*cycle, expect=4).stderr
    assert "a private prompt" in approver.desk.fetch(approver.next_ticket()).proposal.text
    approver.approve()
    assert cli(*cycle).stdout == "done\n"
    assert "a private prompt" not in cli("export").stdout


def test_a_signal_reaches_the_engine_which_may_tidy_up(cli, engine, options):
    engine.does(
        "signal.signal(signal.SIGTERM, lambda *_: (print('tidied'), sys.exit(7)))\n"
        "print('ready'); time.sleep(120)"
    )
    process = engine.start(*options)
    process.terminate()
    assert (process.communicate()[0], process.returncode) == ("tidied\n", 1)
    assert cli.records()[-1]["detail"]["exit_code"] == 7


def test_suspending_the_launcher_suspends_the_engine(engine):
    engine.does("print(os.getpid()); time.sleep(120)")
    process = engine.start()
    process.send_signal(signal.SIGTSTP)
    eventually(lambda: state_of(int(process.first)) == state_of(process.pid) == "T")
    process.send_signal(signal.SIGCONT)
    eventually(lambda: state_of(int(process.first)) != "T")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a child of its parent's end")
def test_a_killed_launcher_leaves_its_record_and_takes_the_engine_along(cli, engine):
    engine.does("print(os.getpid()); time.sleep(120)")
    process = engine.start()
    process.kill()
    eventually(lambda: not state_of(int(process.first)))
    assert cli.records()[-1]["data"]["decision"] == "allow"


def test_a_timeout_ends_the_whole_group_even_if_that_ignores_it(cli, engine):
    engine.does(
        "print(subprocess.Popen(['sh', '-c', 'trap \"\" TERM; sleep 120']).pid); time.sleep(120)"
    )
    done = cli("run", "--timeout", "3", "--", *engine.argv, expect=1)
    eventually(lambda: not state_of(int(done.stdout)))
    assert cli.records()[-1]["detail"]["timed_out"]


def test_a_timeout_holds_while_nobody_reads_the_output(cli, engine, options):
    engine.does("while True: print('y' * 1000)")
    assert engine.start("--timeout", "3", *options).wait() == 1
    assert cli.records()[-1]["detail"]["timed_out"]


def test_a_reader_that_leaves_ends_the_engine_as_a_pipe_would(cli, engine):
    engine.file.write_text("#!/bin/sh\nexec yes\n")
    process = engine.start()
    process.stdout.close()
    assert process.wait() == 1
    assert cli.records()[-1]["detail"]["signal"] == signal.SIGPIPE


def test_much_output_arrives_whole_at_a_slow_reader(cli, engine):
    engine.does("print('first'); sys.stdout.write('z' * 20_000_000)")
    process = engine.start()
    time.sleep(0.5)
    assert len(process.stdout.read()) == 20_000_000 and process.wait() == 0
    assert cli.records()[-1]["detail"]["stdout"] == digest(b"first\n" + b"z" * 20_000_000)


def test_a_straggler_that_keeps_the_pipes_does_not_keep_the_cycle(cli, engine):
    engine.does("print(subprocess.Popen(['sleep', '600']).pid)")
    os.kill(int(cli("run", "--", *engine.argv).stdout), signal.SIGKILL)


def test_an_interactive_engine_has_a_terminal_with_keys_and_size(cli, engine, options):
    engine.does(
        "import tty\n"
        "open('/dev/tty').close(); print('hello', input('name? '), os.isatty(2))\n"
        "signal.signal(signal.SIGWINCH, lambda *_: print('wide', os.get_terminal_size()[0]))\n"
        "tty.setraw(0); time.sleep(0.5); print('raw'); print('got', os.read(0, 1))"
    )
    arguments = ["run", *options, "--", *engine.argv]
    with pexpect.spawn(GATESEAL, arguments, encoding="utf-8", timeout=60) as terminal:
        terminal.expect_exact("name? ")
        terminal.sendline("Ada")
        terminal.expect_exact("hello Ada True")
        terminal.expect_exact("raw")
        terminal.setwinsize(40, 132)
        terminal.expect_exact("wide 132")
        terminal.sendintr()
        terminal.expect_exact(r"got b'\x03'")
        terminal.expect_exact("sealed as")
        assert terminal.getecho() and terminal.wait() == 0
    assert cli.records()[-1]["detail"]["terminal"]["bytes"] > 30


def test_ctrl_c_ends_the_loop_around_the_launcher(cli, engine):
    engine.does("print('working'); time.sleep(120)")
    loop = f"while true; do {GATESEAL} run -- claude --permission-mode plan; done"
    with pexpect.spawn("bash", ["-c", loop], encoding="utf-8", timeout=60) as terminal:
        terminal.expect_exact("working")
        terminal.sendintr()
        terminal.expect(pexpect.EOF)
    assert [record["kind"] for record in of_kind(cli, "decided", "finished")] == [
        "decided",
        "finished",
    ]


@pytest.mark.parametrize(
    "arguments",
    [(), ("--timeout", "soon", "claude"), ("--timeout", "0", "claude"), ("--track", ".", "claude")],
)
def test_bad_usage_exits_2(cli, arguments):
    cli("run", *arguments, expect=2)


def test_the_starter_looks_for_the_socket_where_the_gate_puts_it():
    assert str(ISOLATED_FOLDER / RUN_SOCKET) == GATE_SOCKET


def test_an_installed_hook_that_would_be_skipped_is_pointed_out(cli, engine, user_home):
    engine.file.rename(engine.file.with_name("codex"))
    cycle = ("run", "--", "codex", "exec", "-s", "read-only")
    assert "gateseal install codex" in cli(*cycle).stderr
    cli("install", "codex")
    assert "may not be" not in cli(*cycle).stderr
    (user_home / ".codex/config.toml").unlink()
    assert "it is not trusted" in cli(*cycle).stderr


def test_a_program_that_changed_while_its_launch_waited_is_not_run(cli, engine, approver, policy):
    held = policy(rules={"review": {"decision": "ask", "when": {"effect": "launch"}}})
    with approver.home.store.listening():
        process = engine.start("--policy", held, stderr=subprocess.STDOUT)
        engine.does("print('swapped')")
        approver.approve()
        assert "no longer the file that was approved" in process.stdout.read()
    assert cli.records()[-1]["data"]["outcome"] == "abandoned"
