"""The two senders that a gate starts and never waits for. test_either_store.py runs one."""

import fcntl
import io
import json
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from gateseal.errors import InputError
from gateseal.gate import Caller, Result
from gateseal.processes import python_command
from support.rig import LIST, call

ANCHOR = '[anchor]\nfolder = "/srv/anchors"'
WITNESS = """
[[anchor.witnesses]]
url = "http://localhost/"
key = "w+d41b9d05+BHd3d3d3d3d3d3d3d3d3d3d3d3d3d3d3d3d3d3d3d3d3"
"""
NOTIFY = '[notify]\ncommand = ["tell"]'


@pytest.fixture
def started(monkeypatch):
    """The processes that would have been started. Each runs until the test ends."""
    processes, ended = [], threading.Event()

    class Input(io.BytesIO):
        def close(self):
            self.sent = self.getvalue()

    def start(command, **options):
        kept = [os.dup(descriptor) for descriptor in options.get("pass_fds", ())]
        process = SimpleNamespace(command=command, options=options, stdin=Input(), kept=kept)
        process.reaper, process.waited = None, threading.Event()

        def wait():
            process.reaper = threading.current_thread()
            process.waited.set()
            ended.wait()

        process.wait = wait
        processes.append(process)
        return process

    monkeypatch.setattr(subprocess, "Popen", start)
    yield processes
    ended.set()
    for process in processes:
        if process.kept:
            end(process)


def end(sender):
    os.close(sender.kept.pop())


@pytest.mark.parametrize("policy", [ANCHOR, NOTIFY])
def test_a_sender_outlives_its_hook_and_is_reaped_in_the_background(rig, started, policy):
    rig.use_policy(policy)
    rig.admit()
    [sender] = started

    assert sender.options["start_new_session"] and sender.options["cwd"] == "/"
    assert sender.waited.wait(50) and sender.reaper.daemon


def test_no_sender_starts_unless_the_policy_names_someone(rig, started):
    rig.keeper.refuse(InputError("Odd."))
    rig.admit()

    assert started == []


def test_every_kind_of_record_is_anchored_by_one_sender_at_a_time(rig, started):
    rig.use_policy(ANCHOR)
    keeper, done = rig.keeper, Result("succeeded")
    release = rig.admit(LIST).seq
    for seal in (
        lambda: keeper.finish(release, LIST, done),
        lambda: keeper.finish_call(LIST, done, Caller()),
        lambda: keeper.refuse(InputError("Odd.")),
        lambda: (keeper.finish_soon(release, LIST, done), keeper.flush()),
    ):
        seal()
        assert len(started) == 1
        end(started.pop())
        seal()
        assert len(started) == 1

    [sender] = started
    assert json.loads(sender.command[-1])["folder"] == "/srv/anchors"
    [turn] = rig.home.path.glob(f"anchor-{'?' * 16}.lock")
    assert turn.stat().st_mode & 0o777 == 0o600
    with turn.open() as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    end(sender)


def test_each_set_of_destinations_has_a_sender_of_its_own(rig, started):
    for policy in (ANCHOR, ANCHOR.replace("anchors", "others"), WITNESS):
        rig.use_policy(policy)
        rig.admit(LIST)

    assert len(started) == 3


def test_a_notice_goes_out_once_with_a_harmless_name_for_the_tool(rig, started):
    settings = 'webhook = "http://localhost/"\nconsole = "https://example.com/"'
    rig.home.policy_file.write_text(f'default = "ask"\n[notify]\n{settings}')
    for _ in range(2):
        ticket = rig.admit(call("-a $(b)" + "c" * 200), environment={"A": "1"}).ticket
    [sender] = started

    job = json.loads(sender.stdin.sent)
    assert (job["home"], job["settings"]["webhook"]) == (str(rig.home.path), "http://localhost/")
    told = {"ticket": ticket, "tool": "_a___b_" + "c" * 93, "project": "work", "rule": "default"}
    assert job["notice"].items() >= told.items()
    assert job["notice"]["link"] == f"https://example.com/#ticket={ticket}"
    assert sender.options["env"] == {"A": "1"}
    assert sender.command == python_command("gateseal.notices")


@pytest.mark.parametrize(
    ("settings", "senders"), [("", 1), ("desktop = false", 0), ("desktop = true", 1)]
)
def test_the_desktop_is_told_unless_the_policy_says_not(rig, started, settings, senders):
    rig.use_policy(f"[notify]\n{settings}")
    rig.admit(environment={"DBUS_SESSION_BUS_ADDRESS": "unix:path=/nowhere"})
    assert len(started) == (senders if sys.platform != "darwin" else 0)
