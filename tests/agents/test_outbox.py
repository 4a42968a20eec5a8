import shutil

import pytest

from gateseal.action import Action
from gateseal.agents.outbox import (
    Absent,
    Landed,
    OutboxError,
    Unknown,
    is_busy,
    open_outbox,
    unsettled,
)
from gateseal.errors import HomeError, InputError
from gateseal.gate import Caller, Gatekeeper
from gateseal.home import Home
from gateseal.store.working import Topic

NOTE = Action(tool="post", cwd="/", input={"to": "board"})


class Killed(BaseException):
    pass


@pytest.fixture
def keeper():
    return Gatekeeper(Home().ensure())


@pytest.fixture
def outbox(keeper):
    with open_outbox(keeper, "board") as outbox:
        yield outbox


@pytest.fixture
def send(keeper, outbox):
    def send(write, key="note", release=None, **options):
        release = release or keeper.admit(NOTE, Caller())
        return outbox.send(release, NOTE, key, {"where": "a-private-place"}, write, **options)

    return send


def raising(fault):
    def write():
        raise fault

    return write


def story(cli):
    cli("verify")
    return [record["data"].get("outcome", record["kind"]) for record in cli.records()[2:]]


def test_the_intent_is_durable_before_anything_is_sent(send, cli):
    seen = []
    assert send(lambda: seen.append(story(cli)) or Landed("7")) == Landed("7")
    assert seen == [["decided", "intended"]]
    assert story(cli) == ["decided", "intended", "succeeded"]
    assert "a-private-place" not in cli("export").stdout


@pytest.mark.parametrize("finding", [Landed("7"), Unknown("timed out")])
def test_a_write_that_may_have_landed_is_never_sent_again(send, finding):
    send(lambda: finding)
    with pytest.raises(OutboxError, match="made before"):
        send(raising(Killed()))


def test_a_refused_write_needs_a_new_release(send, keeper):
    release = keeper.admit(NOTE, Caller())
    send(lambda: Absent("403"), release=release)
    with pytest.raises(OutboxError, match="has been used"):
        send(raising(Killed()), release=release)
    assert send(lambda: Landed("7")) == Landed("7")


def test_a_denied_action_is_not_sent(send, keeper):
    with pytest.raises(InputError, match="did not release"):
        send(raising(Killed()), release=keeper.refuse(ValueError(), NOTE))


def test_a_fault_while_sending_is_unknown_and_is_not_quoted(send, outbox, cli):
    assert isinstance(send(raising(OSError("a-private-place"))), Unknown)
    assert [intent.key for intent in outbox.unsettled()] == ["note"]
    assert "a-private-place" not in cli("export").stdout


def test_a_crash_leaves_an_intent_that_can_be_listed_without_a_key(send, gate_home):
    with pytest.raises(Killed):
        send(raising(Killed()))
    shutil.rmtree(gate_home / "keys")
    assert [intent.payload for intent in unsettled(Home())] == [{"where": "a-private-place"}]


def test_only_a_conclusive_look_settles_and_only_once(send, outbox, cli):
    send(lambda: Unknown("timed out"))
    [intent] = outbox.unsettled()
    outbox.settle(intent, Unknown("page 2 could not be read"))
    assert outbox.earlier("note") == intent
    outbox.settle(intent, Landed("7"))
    assert outbox.earlier("note") == Landed("7")
    with pytest.raises(OutboxError, match="settled already"):
        outbox.settle(intent, Absent("not there"))
    assert story(cli) == ["decided", "intended", "unknown", "unknown", "succeeded"]


def test_one_look_allows_one_more_try(send, outbox, cli):
    send(lambda: Unknown("timed out"))
    [intent] = outbox.unsettled()
    outbox.send_again(intent, Absent("not there"), lambda: Unknown("timed out"))
    with pytest.raises(OutboxError):
        outbox.send_again(intent, Absent("not there"), raising(Killed()))
    assert story(cli) == ["decided", "intended", "unknown", "intended", "unknown"]


def test_the_callers_state_and_the_outcome_are_one_commit(send, outbox, cli):
    def alongside(finding):
        Home().store.remember(Topic("test", int), "cursor", 1)
        raise Killed

    with pytest.raises(Killed):
        send(lambda: Landed("7"), alongside=alongside)
    assert Home().store.recall(Topic("test", int), "cursor", 0) is None
    assert len(outbox.unsettled()) == 1
    assert story(cli) == ["decided", "intended"]


def test_a_channel_is_open_in_one_place_at_a_time(keeper):
    with open_outbox(keeper, "board"), open_outbox(keeper, "another"):
        assert is_busy(keeper.home, "board")
        with pytest.raises(HomeError, match="already sending"), open_outbox(keeper, "board"):
            pass
    assert not is_busy(keeper.home, "board")


def test_erasing_a_session_settles_no_write_whatever_its_name(keeper, outbox, send, cli):
    send(lambda: Unknown("late"))
    for session in ("outbox", "unsettled"):
        keeper.admit(Action(tool="post", cwd="/", session=session), Caller())
        cli("erase", "--session", session, "--yes")
    assert len(outbox.unsettled()) == 1
