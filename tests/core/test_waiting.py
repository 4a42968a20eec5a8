"""A held call that waits. The approver acts from the caller's own callbacks, so nothing races."""

import asyncio
import threading
from contextlib import ExitStack, contextmanager

import pytest

from gateseal.api.asynchronous import admit_async
from gateseal.errors import HomeError
from gateseal.gate import Caller, Delivery
from support.rig import DEPLOY, DROP, LIST


class Meanwhile:
    """While a call waits, each of its pauses runs the next of `steps`. Time passes only then."""

    def __init__(self):
        self.steps, self.seconds, self.news = [], 1000, True

    @contextmanager
    def watching(self):
        yield self._pause

    def monotonic(self):
        return self.seconds

    def _pause(self):
        self.seconds += 1
        if self.seconds > 1020:
            pytest.fail("it went on waiting")
        if self.steps:
            self.steps.pop(0)()
        return self.news


@pytest.fixture
def meanwhile(rig, monkeypatch):
    meanwhile = Meanwhile()
    monkeypatch.setattr(rig.home.store, "watching", meanwhile.watching)
    monkeypatch.setattr("gateseal.gate.gatekeeper.time", meanwhile)
    with ExitStack() as meanwhile.listening:
        meanwhile.listening.enter_context(rig.desk.listening())
        yield meanwhile


@pytest.mark.parametrize("request_nonce", [None, "nonce"])
def test_a_waiting_call_is_announced_once_and_released_by_an_approval(
    rig, meanwhile, request_nonce
):
    announced = []
    meanwhile.steps = [lambda: None, rig.approver.approve]

    assert rig.admit(on_wait=announced.append, delivery=Delivery(request_nonce)).decision == "allow"
    assert announced == [rig.data()["ticket"]]
    assert rig.kinds() == ["policy", "decided", "approved", "decided"]


@pytest.mark.parametrize(("patience", "waited"), [(3, 3), (9, 5)])
def test_a_wait_ends_with_the_callers_patience_or_the_policys(rig, meanwhile, patience, waited):
    rig.use_policy("[approval]\nwait_seconds = 5")

    assert rig.admit(patience=patience).decision == "ask"
    assert meanwhile.seconds == 1000 + waited
    assert rig.kinds() == ["policy", "decided"]


def test_only_a_held_call_waits(rig, meanwhile):
    assert [rig.admit(each).decision for each in (LIST, DROP)] == ["allow", "deny"]
    assert meanwhile.seconds == 1000


def test_a_wait_ends_when_the_approver_leaves(rig, meanwhile):
    meanwhile.steps = [meanwhile.listening.close]

    assert rig.admit().decision == "ask"
    assert (meanwhile.seconds, rig.kinds()) == (1001, ["policy", "decided"])


def test_an_approver_who_answers_and_leaves_is_heard(rig, meanwhile):
    meanwhile.steps = [lambda: (rig.approver.approve(), meanwhile.listening.close())]

    assert rig.admit().decision == "allow"


def test_a_wait_ends_when_the_caller_leaves(rig, meanwhile):
    assert rig.admit(present=lambda: meanwhile.seconds < 1002).decision == "ask"
    assert meanwhile.seconds == 1002


def test_an_approval_that_comes_as_the_caller_leaves_is_kept_for_the_next_try(rig, meanwhile):
    meanwhile.steps = [rig.approver.approve]

    assert rig.admit(present=lambda: meanwhile.seconds < 1001).decision == "ask"
    assert rig.kinds()[-1] == "approved"
    assert rig.admit().decision == "allow"


def test_the_store_is_not_asked_again_until_it_has_news(rig, meanwhile):
    meanwhile.news = False
    meanwhile.steps = [rig.approver.approve, lambda: setattr(meanwhile, "news", True)]

    assert rig.admit().decision == "allow"
    assert meanwhile.seconds == 1002


def test_a_call_whose_grant_another_call_spends_is_held_afresh(rig, meanwhile):
    meanwhile.steps = [lambda: (rig.approver.approve(), rig.admit()), rig.approver.approve]

    assert rig.admit().decision == "allow"
    assert rig.verify().released_by_grant == 2


def test_a_resent_request_that_waits_gets_what_its_twin_was_given(rig, meanwhile):
    meanwhile.steps = [
        lambda: (rig.approver.approve(), rig.admit(delivery=Delivery("n"), patience=5))
    ]

    assert rig.admit(delivery=Delivery("n")).decision == "allow"
    assert rig.verify().released_by_grant == 1


def test_everyone_who_waited_hears_a_rejection(rig, meanwhile):
    meanwhile.steps = [lambda: (rig.approver.reject(message="No."), rig.admit())]

    assert "rejected it: No." in rig.admit().message


def test_the_policy_is_read_again_after_the_wait(rig, meanwhile):
    tighten = '[rules.frozen]\ndecision = "deny"'
    meanwhile.steps = [lambda: (rig.approver.approve(), rig.use_policy(tighten))]

    assert "rule frozen" in rig.admit().message


def test_an_async_call_gets_its_answer_or_its_fault(rig):
    rig.approve()
    assert asyncio.run(admit_async(rig.keeper, DEPLOY, Caller(present=lambda: False))).ticket
    assert asyncio.run(admit_async(rig.keeper, DEPLOY, Caller())).decision == "allow"

    rig.tampered = True
    rig.home.store.path.unlink()
    with pytest.raises(HomeError, match="missing"):
        asyncio.run(admit_async(rig.keeper, LIST, Caller()))


@pytest.mark.parametrize(
    ("action", "sealed"),
    [
        (LIST, [{"decision": "allow"}, {"outcome": "abandoned"}]),
        (DEPLOY, [{"decision": "ask"}]),
        (None, []),
    ],
)
def test_a_cancelled_call_spends_nothing_and_its_release_is_abandoned(
    rig, monkeypatch, caplog, action, sealed
):
    rig.approve()
    before, admit, cancelled, threads = len(rig.kinds()), rig.keeper.admit, threading.Event(), []

    def admit_late(*arguments):
        cancelled.wait()
        if action is None:
            raise HomeError("The disk is full.")
        return admit(*arguments)

    async def cancel():
        known = set(threading.enumerate())
        call = asyncio.create_task(admit_async(rig.keeper, action, Caller()))
        await asyncio.sleep(0)
        threads.extend(each for each in set(threading.enumerate()) - known if "admit" in each.name)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call

    monkeypatch.setattr(rig.keeper, "admit", admit_late)
    try:
        asyncio.run(cancel())
    finally:
        cancelled.set()
    [thread] = threads
    thread.join()

    assert thread.daemon, "a held call must not keep the program from ending"
    assert len(rig.kinds()) == before + len(sealed)
    for seq, members in enumerate(sealed, -len(sealed)):
        assert members.items() <= rig.data(seq).items()
    assert not caplog.records
