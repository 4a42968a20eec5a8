"""Provisioning, the controller and the pilot."""

import json
import re
import shlex

import pytest

from gateseal.home import Home
from gateseal.keys import SigningKey, custody
from support.technocore import outcomes


def markers(server):
    return [each["text"] for records in server.rooms.values() for each in records]


def test_provisioning_makes_an_identity_and_an_unlisted_mailbox_once(bot, server, cli, gate_home):
    assert re.fullmatch("mb-p-[0-9a-f]{24}", bot.room)
    assert bot.did == cli.json("identity", "show", "responder")["did"]
    assert (gate_home / "technocore/responder.json").stat().st_mode & 0o777 == 0o600
    bot("provision", "--base-url", server.url, expect=2)
    assert outcomes(bot("recover")) == ["mailbox_active"]
    assert markers(server) == [
        f"safe-responder-online-v1 agent:Gateseal did:{bot.did} "
        "commands:/ping,/status,/about,/help policy:signed-commands-only no-tools"
    ]


@pytest.mark.parametrize(
    "option", [("--name", "two words"), ("--room", "Big"), ("--base-url", "http://chat.example")]
)
def test_a_bad_option_makes_nothing(new_bot, server, gate_home, option):
    new_bot("provision", "--base-url", server.url, *option, expect=2)
    assert not gate_home.exists()


def test_a_marker_whose_reply_was_lost_is_found_and_not_sent_again(new_bot, server):
    server.faults = ["drop"]
    provision = ("provision", "--base-url", server.url)
    assert outcomes(new_bot(*provision, expect=3)) == ["mailbox_write_unknown"]
    new_bot(*provision, expect=3)
    new_bot("run", "--once", expect=2)
    assert outcomes(new_bot("recover", "--retry")) == ["mailbox_recovered"]
    assert len(markers(server)) == 1


def test_a_marker_that_is_absent_is_sent_again_only_when_asked(new_bot, server):
    server.faults = ["lose"]
    new_bot("provision", "--base-url", server.url, expect=3)
    assert outcomes(new_bot("recover", expect=3)) == ["mailbox_write_not_found"]
    assert markers(server) == []
    assert outcomes(new_bot("recover", "--retry")) == ["provisioned"]
    assert len(markers(server)) == 1


def test_a_marker_is_not_sent_again_when_the_history_is_incomplete(new_bot, server):
    server.faults = ["lose"]
    new_bot("provision", "--base-url", server.url, "--room", "open", expect=3)
    for _ in range(201):
        server.store("open", "guest", "noise")
    assert outcomes(new_bot("recover", "--retry", expect=3)) == ["mailbox_history_incomplete"]
    assert outcomes(new_bot("recover", "--give-up")) == ["mailbox_given_up"]
    assert set(markers(server)) == {"noise"}
    assert new_bot.provision().room == "open"


def test_a_refused_marker_can_simply_be_tried_again(new_bot, server):
    server.faults = [400]
    new_bot("provision", "--base-url", server.url, expect=2)
    new_bot.provision()
    assert len(markers(server)) == 1


def test_the_controller_gets_four_commands_and_is_answered(bot, gate_home):
    [created] = bot("controller", "create")
    bot("controller", "create", expect=2)
    grant = ("controller", "grant", "--capability-policy", bot.capabilities)
    bot(*grant)
    bot(*grant, expect=2)
    assert json.loads(bot.capabilities.read_text())["principals"] == {
        created["did"]: {
            "enabled": True,
            "commands": ["/ping", "/status", "/about", "/help"],
            "repositories": [],
            "max_requests_per_hour": 10,
        }
    }
    for text in ("/pr https://github.com/a/b/pull/1", "/ping now"):
        bot("controller", "send", text, expect=2)
    assert outcomes(bot("controller", "send", "/ping")) == ["command_acknowledged"]
    assert (bot.run(), bot.replies) == (["sent"], ["pong"])
    stored = b"".join(path.read_bytes() for path in gate_home.glob("ledger.db*"))
    assert created["did"].encode() not in stored


def test_the_controller_looks_after_a_lost_reply_and_never_sends_twice(bot, server, cli):
    bot("controller", "create")
    server.faults = ["drop", "lose"]
    bot("controller", "send", "/ping")
    bot("controller", "send", "/help", expect=3)
    assert markers(server)[1:] == ["/ping"]
    assert sum("%2Fhelp?" in path for path in server.paths) == 1
    assert [word for word in bot.story() if word not in ("allow", "intended")] == [
        *("unknown", "succeeded", "unknown", "unknown")
    ]
    cli("health")


@pytest.mark.parametrize(("room", "written"), [("mb-x", 4), ("open", 5)])
def test_the_pilot_is_opt_in_bounded_and_leaves_real_commands_alone(new_bot, server, room, written):
    bot = new_bot.provision("--room", room)
    bot.hear("/help")
    assert outcomes(bot("pilot")) == ["would_pilot"]
    assert len(markers(server)) == 2
    told = [word for word in outcomes(bot("pilot", "--send")) if word != "probe_posted"]
    unsigned = "probe_rejected" if room == "mb-x" else "unsigned_sender"
    assert told == [
        *(unsigned, "sender_not_allowlisted", "unsupported_command", "sent", "pilot_passed")
    ]
    assert len(markers(server)) == 2 + written
    events = bot("run", "--send", "--once", "--allow-any-signed", "--start-at", "saved")
    assert [each["command"] for each in events if each["event"] == "sent"] == ["/help"]
    ignored = {each["reason"] for each in events if each["event"] == "ignored"}
    assert ignored == {"pilot_probe", "own_message"}


def test_a_passed_pilot_is_counted_once(bot, cli):
    bot("pilot", "--send")
    counted = cli.json("report")["unanswered_messages"]

    bot("run", "--send", "--once", "--allow-any-signed", "--start-at", "saved")

    assert cli.json("report")["unanswered_messages"] == counted


def test_a_hint_can_be_followed_for_another_identity_and_home(new_bot, cli, server, tmp_path):
    own = ("--identity", "second", "--home", tmp_path / "other home")
    server.faults = ["drop"]
    told = cli("technocore", "provision", "--base-url", server.url, *own, expect=3).stderr

    assert "mailbox_recovered" in cli(*shlex.split(told.split("`")[1])[1:]).stdout
    server.faults = [None] * 4 + ["drop"]
    told = cli("technocore", "pilot", "--send", *own, expect=3).stderr
    assert "delivery_found" in cli(*shlex.split(told.split("`")[1])[1:]).stdout


@pytest.mark.parametrize("damage", ["junk", "seed", "another key", "gone"])
def test_doctor_checks_the_responders_key(bot, cli, damage):
    def status():
        findings = cli.json("doctor", expect=None)["findings"]
        return [each["status"] for each in findings if each["check"] == "identity"]

    assert status() == ["ok"]
    file = Home().identity_key_file("responder")
    match damage:
        case "junk":
            file.write_text("junk")
        case "seed":
            file.write_text(json.dumps(json.loads(file.read_text()) | {"seed": "ab" * 32}))
        case "another key":
            custody.save_key(file, SigningKey.generate())
        case "gone":
            file.unlink()

    assert status() == ["problem"]
    cli("doctor", expect=1)


def test_the_pilot_fails_without_its_reply_and_halts_on_an_unknown_one(bot, server):
    server.faults = [None] * 4 + [422]
    bot("pilot", "--send", expect=1)
    server.faults = [None] * 4 + ["drop"]
    bot("pilot", "--send", expect=3)
    assert outcomes(bot("recover-delivery", "--apply")) == ["delivery_recovered"]
