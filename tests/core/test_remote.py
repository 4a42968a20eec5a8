"""The gate of an isolated run, asked over its real socket."""

import os
import socket
import sys
from pathlib import Path

import pytest

from gateseal.adapters.service.server import serving_run
from gateseal.errors import HomeError, InputError
from gateseal.gate import Caller, Delivery, Result, open_gate, remote, wire
from gateseal.gate.remote import RemoteGate, answer_request
from gateseal.text import sha256
from support.rig import DEPLOY, DROP, LIST


@pytest.fixture
def inside(rig, tmp_path, monkeypatch):
    monkeypatch.setattr("gateseal.gate.remote.ISOLATED_FOLDER", tmp_path)
    monkeypatch.setattr("gateseal.adapters.service.listener._PROBE_SECONDS", 50)
    with serving_run(rig.keeper, Caller(), tmp_path):
        yield open_gate("/no/such/home", "ask-everything")


def test_inside_a_run_the_gate_outside_decides_and_seals(rig, inside):
    assert inside.check(DROP, Caller()).decision == "deny"
    assert rig.kinds() == []
    assert inside.refuse(InputError("Odd."), DROP).message.splitlines()[1] == "Odd."
    assert rig.detail()["action"]["tool"] == "drop"

    first, again = (
        inside.admit(LIST, Caller(delivery=Delivery("n"), reports_back=True)) for _ in range(2)
    )
    assert (first.decision, first.seq) == ("allow", again.seq)
    assert inside.finish_call(LIST, Result("failed", b"out"), Caller()) == "as judged"
    assert rig.detail() == {"output": {"sha256": sha256("out"), "bytes": 3}}


def test_output_crosses_the_socket_only_as_its_digest(rig, inside):
    release = inside.admit(LIST, Caller()).seq

    assert inside.finish(release, LIST, Result("failed", b"\xff", "No", {"a": 1})) == release + 1
    assert rig.detail() == {
        "output": {"sha256": sha256(b"\xff"), "bytes": 1},
        "error": "No",
        "a": 1,
    }
    inside.finish_soon(release, LIST, Result("succeeded"))
    assert (rig.data()["outcome"], rig.detail()) == ("succeeded", {})


def test_a_definition_that_is_pinned_from_inside_counts(inside):
    inside.pin_tools({"list": "1"})

    assert inside.check(LIST, Caller(definition="2")).decision == "ask"


def test_a_call_inside_waits_and_no_grant_is_spent_once_it_has_gone(rig, inside):
    with rig.desk.listening():
        assert inside.admit(DEPLOY, Caller(patience=0)).decision == "ask"
        assert inside.admit(DEPLOY, Caller(on_wait=rig.approver.approve)).decision == "allow"
    rig.approver.approve(inside.admit(DEPLOY, Caller()).ticket)

    assert inside.admit(DEPLOY, Caller(present=lambda: False)).decision == "ask"
    assert inside.admit(DEPLOY, Caller(delivery=Delivery(stop="first"))).decision == "allow"
    assert "pass_expires" in rig.data()


def test_a_call_inside_can_wait_unannounced(rig, inside):
    probes = iter([True, True, False])
    with rig.desk.listening():
        assert inside.admit(DEPLOY, Caller(present=probes.__next__)).decision == "ask"


def test_an_outcome_of_something_that_was_not_released_is_refused_and_sealed(rig, inside):
    with pytest.raises(HomeError, match="did not release"):
        inside.finish(inside.admit(DROP, Caller()).seq, DROP, Result("succeeded"))
    assert rig.data()["rules"] == ["gateseal.fault"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"method": "approve"}', "does not know"),
        (b'{"method": "admit"}', "does not know"),
        (b'{"method": "admit", "policy": "mine"}', "cannot read that request: Object contains"),
        (b"{", "not valid JSON"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused_and_sealed(rig, body, cause):
    status, message = answer_request(rig.keeper, Caller(), body)

    assert status == b"error" and cause in message.decode()
    assert (rig.kinds(), rig.data()["decision"]) == (["decided"], "deny")


def test_a_gate_that_is_gone_or_silent_refuses(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_SILENCE_SECONDS", 0.01)
    path = tmp_path / "gate.sock"
    with pytest.raises(HomeError, match="cannot be reached"):
        RemoteGate(path).admit(LIST, Caller())

    with socket.socket(socket.AF_UNIX) as silent, wire.socket_name(path) as name:
        silent.bind(name)
        silent.listen()
        with pytest.raises(HomeError, match="timed out"):
            RemoteGate(path).admit(LIST, Caller())


def received(data):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(data)
        theirs.shutdown(socket.SHUT_WR)
        return wire.read_frame(ours)


def test_a_frame_is_read_whole_up_to_a_limit_or_not_at_all(monkeypatch):
    monkeypatch.setattr(wire, "_LARGEST_FRAME", 3)

    assert received(wire.frame(b"a", b"b") + b"next") == b"a\0b"
    for data in (wire.frame(b"four"), b"+000000001x"):
        with pytest.raises(ConnectionError, match="not a frame"):
            received(data)
    with pytest.raises(ConnectionError, match="has gone"):
        received(wire.frame(b"abc")[:-1])


@pytest.mark.parametrize("platform", sorted({sys.platform, "darwin"}))
def test_a_socket_can_be_made_at_a_path_too_long_for_its_address(tmp_path, monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    path = tmp_path / ("é" * 100) / "gate.sock"
    path.parent.mkdir()
    before = os.getcwd()

    with socket.socket(socket.AF_UNIX) as server, wire.socket_name(path) as name:
        server.bind(name)
        # The working directory belongs to every thread, so it moves only where it has to.
        assert (os.getcwd() == before) == (platform == "linux")
    assert path.is_socket()
    assert os.getcwd() == before and not os.path.exists(name)


def test_a_path_that_fits_is_used_as_it_is():
    with wire.socket_name(Path("/" + "x" * 99)) as name:
        assert name == "/" + "x" * 99
