import json
import re
import sqlite3
import subprocess
import sys

import pytest

from gateseal.action import Action
from gateseal.agents.outbox import Unknown, open_outbox
from gateseal.gate import Caller, Gatekeeper
from gateseal.home import Home
from gateseal.store.working import Topic
from gateseal.text import sha256
from support import GATESEAL, forks
from support.technocore import PEER, eventually

WATCHED = """
import sys
from gateseal.cli import main

def watch(event, arguments):
    opens_a_key = event == "open" and "/.gateseal/keys/" in str(arguments[0])
    if opens_a_key or event in ("socket.connect", "socket.getaddrinfo"):
        print("FORBIDDEN", event)

sys.addaudithook(watch)
main()
"""


@pytest.fixture
def health(cli):
    def health(*arguments, expect):
        report = json.loads(cli("health", *arguments, expect=expect).stdout)
        codes = [report["status"], *report["checks"].values(), *report["problems"]]
        assert all(re.fullmatch("[a-z_]+", code) for code in codes)
        return report["status"], *report["problems"]

    return health


def test_it_opens_no_key_and_no_connection(bot):
    command = [sys.executable, "-c", WATCHED, "health", "--capability-policy", bot.capabilities]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert report["checks"]["identity"] == report["checks"]["capability_policy"] == "ok"
    assert (report["private_key_checked"], report["network_checked"]) == (False, False)


def test_a_gate_alone_is_checked_with_its_warm_service(health, cli, gate_home):
    assert health(expect=2) == ("unhealthy", "home_missing")
    assert not gate_home.exists()
    cli("init")
    assert health(expect=0) == ("ready",)
    assert health("--expect-running", expect=2) == ("unhealthy", "process_not_running")
    assert "config_missing" in health("--identity", "responder", expect=2)
    with forks.popen([GATESEAL, "serve"]) as service:
        try:
            eventually((gate_home / "service.sock").exists)
            assert health("--expect-running", expect=0) == ("running",)
        finally:
            service.terminate()


def test_a_responder_is_ready_running_or_in_need_of_recovery(bot, health):
    assert health("--expect-running", expect=2) == ("unhealthy", "process_not_running")
    with bot.start() as running:
        running.until("started")
        bot.server.faults = [429] * 100
        bot.hear("/ping")
        running.until("waiting")
        assert health("--expect-running", expect=0) == ("running",)
    assert health(expect=3) == ("recovery_required", "delivery_recovery_required")
    assert health("--expect-running", expect=2)[0] == "unhealthy"
    bot.server.faults = []
    bot("recover-delivery", "--apply", "--confirm-retry")
    assert health(expect=0) == ("ready",)


def test_another_agents_unknown_write_needs_recovery_too(health):
    keeper, action = Gatekeeper(Home().ensure()), Action(tool="post", cwd="/")
    with open_outbox(keeper, "board") as outbox:
        outbox.send(keeper.admit(action, Caller()), action, "key", {}, lambda: Unknown("late"))
    assert health(expect=3) == ("recovery_required", "writes_recovery_required")


def test_a_responder_that_has_lost_its_mailbox_is_not_taken_for_none(bot, health, gate_home):
    (gate_home / "technocore/responder.json").unlink()
    assert health(expect=2) == ("unhealthy", "config_missing")


def test_the_head_must_be_the_one_expected(bot, health, cli):
    head = cli.json("verify")["head"]
    assert health("--expected-head", head, expect=0) == ("ready",)
    assert health("--expected-head", "0" * 64, expect=2) == ("unhealthy", "audit_invalid")


@pytest.mark.parametrize(
    "problem",
    [
        *("identity_invalid", "config_invalid", "config_identity_mismatch", "state_missing"),
        *("state_invalid", "capability_policy_invalid", "policy_invalid", "modes_invalid"),
        "audit_invalid",
    ],
)
def test_each_kind_of_damage_has_its_code(bot, health, gate_home, problem):
    config, store = gate_home / "technocore/responder.json", Home().store
    match problem:
        case "identity_invalid":
            (gate_home / "keys/identities/responder.json").unlink()
        case "config_invalid":
            config.write_text("{")
        case "config_identity_mismatch":
            config.write_text(config.read_text().replace(bot.did, PEER.public.did))
        case "state_missing":
            with store.transaction():
                store.forget(Topic("technocore", object), sha256("responder"))
        case "state_invalid":
            with store.transaction():
                store.remember(Topic("technocore", object), sha256("responder"), 1)
        case "capability_policy_invalid":
            bot.capabilities.chmod(0o640)
        case "policy_invalid":
            (gate_home / "policy.toml").write_text("")
        case "modes_invalid":
            (gate_home / "keys/record.json").chmod(0o644)
        case "audit_invalid":
            with sqlite3.connect(gate_home / "ledger.db") as database:
                database.execute("UPDATE details SET detail = '{}' WHERE seq = 2")
    assert health("--capability-policy", bot.capabilities, expect=2) == ("unhealthy", problem)


@pytest.mark.parametrize(
    ("harm", "problem", "fix"),
    [
        ('cat /dev/zero > "$1/filler"', "home_full", "Free some space"),
        ('mount -o remount,bind,ro "$1"', "home_read_only", "Make it writable"),
    ],
)
def test_a_home_that_takes_no_record_is_unhealthy(tmp_path, harm, problem, fix):
    if subprocess.run(["sh", "-c", "unshare -rm true"], capture_output=True).returncode:
        pytest.skip("a private mount namespace is not available")
    script = f"""
        mount -t tmpfs -o size=4m small "$1" || exit
        export GATESEAL_HOME="$1/home"
        "$0" init > /dev/null
        {harm}
        "$0" health; echo $?
        "$0" doctor
    """
    command = ["unshare", "-rm", "sh", "-c", script, GATESEAL, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)

    report, code, advice = done.stdout.split("\n", 2)
    assert (json.loads(report)["problems"], code) == ([problem], "2")
    assert fix in advice and "backup" not in advice
