"""With the real hosts: a question is asked once, and can wait until morning."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateseal import clock
from gateseal.clock import HOUR
from gateseal.home import Home
from support import hosts_model, hosts_screen
from support.hosts import CLOSED, REAL_HOSTS, RealHost
from support.rig import repository
from support.terminal import PASSPHRASE, Terminal, enrol

STATUS = "Gateseal: if this lasts, run `gateseal approve`"
EIGHT_HOURS_AGO = """
from gateseal import clock
now = clock.now
clock.now = lambda: now() - 8 * clock.HOUR
from gateseal.cli import main
main()
"""
SHIPPING = """
extends = "unattended"
[rules.shipping]
decision = "ask"
when = { program = "ship.sh" }
"""


def interactively(host, calls):
    """One conversation at a terminal, for a user who has been through the host's first run."""
    if host.name == "claude":
        settled = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
        trusted = {str(host.project): {"hasTrustDialogAccepted": True}}
        (host.home / ".claude.json").write_text(json.dumps(settled | {"projects": trusted}))
    elif host.name == "codex":
        with (host.home / ".codex" / "config.toml").open("a") as config:
            config.write(f'\n[projects."{host.project}"]\ntrust_level = "trusted"\n')
    host.variables["TERM"] = "xterm-256color"
    start = {"claude": ("--permission-mode", "default"), "codex": (), "gemini": ("--yolo", "-i")}
    screen = (sys.executable, "-I", hosts_screen.__file__, host.scratch / "screen")
    words = (hosts_model.LAST_WORDS, host.name, *start[host.name], "Begin.")
    run = host.execute(*screen, *words, calls=calls)
    assert run.returncode == 0, run.stderr
    return run


def wait_until_shown(host, words, conversation):
    screen = host.scratch / "screen"
    while not (screen.exists() and hosts_screen.shows(screen, words)):
        assert not conversation.done(), conversation.result()
        time.sleep(0.2)


def test_ten_edits_in_a_sibling_repository_take_one_approval(cli, user_home, project):
    host = RealHost("claude", user_home)
    _, lib, other = map(repository, (project, user_home / "lib", user_home / "other"))
    host.gateseal("install", "claude")
    enrol("dev")
    edits = [host.write(lib / f"{number}.py", "pass") for number in range(10)]

    with Terminal("approve", "--watch", expect=130) as watcher, ThreadPoolExecutor() as pool:
        watcher.answer("Passphrase:", PASSPHRASE)
        watcher.wait_for("Watching")
        conversation = pool.submit(interactively, host, edits)
        wait_until_shown(host, STATUS, conversation)
        watcher.review(passphrase=None, verdict="approve project")
        conversation.result()
        watcher.interrupt()
    assert len(list(lib.glob("*.py"))) == 10
    report = cli.json("report")
    assert (report["holds"]["held"], report["holds"]["approved"]) == (1, 1)
    assert report["waivers"] == {"signed": 1, "revoked": 0, "released": 9}

    host.project = other
    (lib / "0.py").unlink()
    [told] = interactively(host, edits[:1]).told
    assert "Gateseal is holding this action" in told and not (lib / "0.py").exists()
    assert [each["project"] for each in cli.json("pending")] == [str(other)]


@pytest.mark.parametrize(
    ("name", "status"), [("codex", STATUS), ("gemini", "Executing Hook: gateseal hook gemini")]
)
def test_the_pane_names_gateseal_while_a_call_waits(name, status, approver, user_home):
    host = RealHost(name, user_home)
    host.gateseal("install", name)
    with ThreadPoolExecutor() as pool, approver.listening():
        conversation = pool.submit(interactively, host, [host.shell("touch .env")])
        wait_until_shown(host, status, conversation)
        approver.reject(message="Not now.")
        assert "Not now." in conversation.result().told[0]


@pytest.mark.parametrize("name", REAL_HOSTS)
def test_three_held_calls_are_answered_in_the_morning(name, cli, user_home, project, monkeypatch):
    host, now = RealHost(name, user_home), clock.now
    with monkeypatch.context() as evening:
        evening.setattr(clock, "now", lambda: now() - 8 * HOUR)
        Home().ensure().policy_file.write_text(SHIPPING)
    (script := project / "ship.sh").write_text('#!/bin/sh\necho "$1" >> shipped\n')
    script.chmod(0o755)
    calls = [host.shell(f"./ship.sh {what}") for what in ("docs", "site", "prod")]
    run = ("run", "--isolate") if name == "claude" else ("run",)

    launcher = (sys.executable, "-c", EIGHT_HOURS_AGO, *run, "--")
    night = host.run(calls, flags=CLOSED[name], wrapper=launcher)
    assert len(night.told) == 3, night.stderr
    pending = cli.json("pending")
    assert [each["caller"] for each in pending] == ["gone"] * 3
    assert cli("pending").stdout.count(" 8 h ") == 3

    enrol("dev")
    docs, site, prod = (each["ticket"] for each in pending)
    with Terminal("approve", docs, "--run") as terminal:
        terminal.review()
    with Terminal("approve", site) as terminal:
        terminal.review(verdict="approve 12h")
    assert "Its cycle has ended" in terminal.screen and "within 12 h" in terminal.screen
    cli("reject", prod, "-m", "Wait for the token: Friday.")
    assert (project / "shipped").read_text() == "docs\n"

    again = [calls[0], calls[1], calls[1], calls[2]]
    morning = host.run(again, flags=CLOSED[name], wrapper=("gateseal", *run, "--"))
    heard = (host.scratch / "request.json").read_text()
    for news in (
        f"`./ship.sh docs` in {project} (ticket {docs}). It exited with 0. Do not repeat it.",
        f"`./ship.sh site` in {project} (ticket {site}). It has not run.",
        f"`./ship.sh prod` in {project} (ticket {prod}).",
    ):
        assert news in heard, morning.stderr
    assert "Wait for the token: Friday." in heard.partition(f"(ticket {prod}).")[2][:200]
    assert (project / "shipped").read_text() == "docs\nsite\n", morning.told
    assert cli.json("verify")["released_by_grant"] == 2
