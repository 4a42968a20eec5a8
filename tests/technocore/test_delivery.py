"""No reply is sent twice, and none is lost without a word."""

import signal
import sys

import httpx
import pytest

from gateseal.agents.technocore.protocol import Envelope
from gateseal.agents.technocore.room import Room
from gateseal.agents.technocore.waits import Waiter
from support import forks
from support.technocore import PEER, outcomes

RETRY = ("--apply", "--confirm-retry")

# Runs the real command, and brings about a fault just before or after one step of it.
SABOTAGE = """
import os, pkgutil, signal, sys
from gateseal.cli import main
from gateseal.errors import HomeError

owner, name, moment = sys.argv[1:4]
owner = pkgutil.resolve_name(f"gateseal.{owner}")
step = getattr(owner, name)

def sabotaged(*arguments, **options):
    if moment == "fail":
        raise HomeError("The disk is full.")
    if moment == "after":
        step(*arguments, **options)
    os.kill(os.getpid(), signal.SIGKILL)

setattr(owner, name, sabotaged)
del sys.argv[1:4]
main()
"""


def sabotage(step, *arguments):
    command = [sys.executable, "-c", SABOTAGE, *step.split(), "technocore", *arguments]
    return forks.run(command, text=True)


def recover(bot, *flags, expect=0):
    [outcome] = outcomes(bot("recover-delivery", *flags, expect=expect))
    return outcome


@pytest.fixture
def halted(bot, server):
    def halted(fault):
        bot.hear("/ping")
        server.faults = [fault]
        assert bot.run(expect=3) == ["delivery_unknown"]
        return bot

    return halted


@pytest.mark.parametrize(
    ("step", "found"),
    [
        ("gate:Gatekeeper admit before", "no_pending_delivery"),
        ("gate:Gatekeeper admit after", "no_pending_delivery"),
        ("agents.technocore.station:Station sign after", "no_pending_delivery"),
        ("agents.outbox:Outbox intend after", "no_pending_delivery"),
        ("agents.technocore.room:Room post before", "delivery_retried"),
        ("agents.technocore.room:Room post after", "delivery_recovered"),
        ("agents.technocore.delivery:Delivery close after", "delivery_recovered"),
        ("agents.outbox:Outbox send after", "no_pending_delivery"),
    ],
)
def test_a_kill_at_any_step_ends_in_one_reply_and_one_charge(bot, step, found):
    bot.grant(hourly=1)
    bot.hear("/ping")
    assert sabotage(step, *bot.arguments("--send", "--once")).returncode == -signal.SIGKILL
    if found != "no_pending_delivery":
        assert bot.run(expect=3) == ["recovery_required"]
    assert recover(bot, *RETRY) == found
    bot.run()
    assert bot.replies == ["pong"]
    story = bot.story()
    assert (story.count("allow"), story.count("succeeded"), story[-1]) == (1, 1, "succeeded")


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_during_the_retry_is_recovered_too(halted, moment):
    bot = halted("lose")
    step = f"agents.technocore.room:Room post {moment}"
    assert sabotage(step, "recover-delivery", *RETRY).returncode == -signal.SIGKILL
    recover(bot, *RETRY)
    assert (bot.run(), bot.replies) == ([], ["pong"])


def test_a_stop_during_a_write_lets_it_finish(bot, server):
    with bot.start() as running:
        server.faults = [running.terminate]
        bot.hear("/ping", "/help")
        assert running.wait() == 0
    assert bot.run() == ["sent"]
    assert len(bot.replies) == 2


@pytest.mark.parametrize("fault", ["drop", "garble"])
def test_a_stored_reply_is_found_and_applied_only_when_asked(halted, fault):
    bot = halted(fault)
    assert recover(bot) == "delivery_found"
    assert bot.run(expect=3) == ["recovery_required"]
    assert recover(bot, "--apply") == "delivery_recovered"
    assert (bot.run(), bot.replies) == ([], ["pong"])
    assert bot.story() == ["allow", "intended", "unknown", "succeeded"]
    assert "2 succeeded, 0 failed, 0 abandoned, 0 unknown" in bot.cli("report").stdout


@pytest.mark.parametrize("fault", ["lose", 500, 307])
def test_an_absent_reply_is_sent_again_only_with_both_flags(halted, server, fault):
    bot = halted(fault)
    assert recover(bot) == "delivery_not_found"
    assert recover(bot, "--apply", expect=3) == "delivery_not_found"
    bot("recover-delivery", "--confirm-retry", expect=2)
    assert bot.replies == []
    assert recover(bot, *RETRY) == "delivery_retried"
    first, second = [path for path in server.paths if "/pong" in path]
    assert first == second
    assert "/healthz" not in server.paths
    assert (bot.run(), bot.replies) == ([], ["pong"])


def test_a_retry_that_is_put_off_stays_pending_since_the_first_try_may_yet_land(halted, server):
    bot = halted("lose")
    [first_try] = [path for path in server.paths if "/pong" in path]
    server.faults, server.retry_after = [429], "3600"
    assert recover(bot, *RETRY, expect=3) == "delivery_unknown"
    assert bot.run(expect=3) == ["recovery_required"]
    httpx.get(server.url + first_try, trust_env=False).raise_for_status()
    assert recover(bot, *RETRY) == "delivery_recovered"
    assert (bot.run(), bot.replies) == ([], ["pong"])


@pytest.mark.parametrize("damage", ["deleted", "restarted", "trimmed", "buried", "duplicated"])
def test_a_look_that_cannot_tell_changes_nothing(halted, server, damage):
    bot = halted("drop" if damage == "duplicated" else "lose")
    if damage in ("deleted", "restarted"):
        server.delete(bot.room)
    bot.hear(*["noise"] * {"restarted": 3, "trimmed": 2, "buried": 201}.get(damage, 0))
    records, story = server.rooms[bot.room], bot.story()
    if damage == "trimmed":
        del records[:-1]
    if damage == "duplicated":
        server.store(bot.room, bot.did, "pong", records[-1]["nonce"])
    replies, twice = bot.replies, damage == "duplicated"
    expected = "duplicate_delivery_records" if twice else "delivery_history_incomplete"
    assert recover(bot, *RETRY, expect=3) == expected
    assert (bot.replies, bot.story()) == (replies, story)


def test_giving_up_leaves_the_outcome_unknown_and_never_sends(halted, server):
    bot = halted("lose")
    server.delete(bot.room)
    assert recover(bot, "--apply", "--give-up") == "delivery_given_up"
    bot.hear("/help")
    assert bot.run() == ["room_restarted", "sent"]
    assert "pong" not in bot.replies
    assert bot.story()[:4] == ["allow", "intended", "unknown", "unknown"]


def test_an_acknowledged_reply_that_cannot_be_recorded_halts_it_with_the_evidence(bot):
    bot.hear("/ping")
    step = "agents.technocore.delivery:Delivery close fail"
    done = sabotage(step, *bot.arguments("--send", "--once"))
    assert done.returncode == 3
    assert '"delivery_acknowledged"' in done.stdout
    assert '"reply_seq": 3' in done.stdout
    assert recover(bot, "--apply") == "delivery_recovered"
    assert (bot.run(), bot.replies) == ([], ["pong"])


def test_a_stale_nonce_is_a_refusal_only_if_it_cannot_be_this_messages_own(server):
    room = Room(server.url, "mb-x", Waiter(print))

    def post(nonce, **options):
        return type(room.post(Envelope.sign(PEER, "mb-x", nonce, "a"), **options)).__name__

    assert [post(5), post(5), post(4), post(4, again=True)] == [
        *("Posted", "Unknown", "Absent", "Unknown")
    ]


def test_a_long_address_is_refused_and_not_sent_another_way(server):
    finding = Room(server.url, "mb-x", Waiter(print)).post(
        Envelope.sign(PEER, "mb-x", 1, "é" * 1400)
    )
    assert "8000 bytes" in finding.reason
    assert server.paths == []
