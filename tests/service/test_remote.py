"""An isolated run's gate, through its socket."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gateseal import strictjson
from gateseal.action import Action
from gateseal.adapters.service import serving_run
from gateseal.errors import HomeError
from gateseal.gate import Caller, Gatekeeper, Result
from gateseal.gate.remote import RemoteGate


def shell(command, cwd="/srv/app"):
    return Action(tool="Bash", input={"command": command}, cwd=cwd)


@pytest.fixture
def remote(approver, tmp_path, cli):
    with serving_run(Gatekeeper(approver.home, project="/srv/app", cycle=0), Caller(), tmp_path):
        yield RemoteGate(tmp_path / "gate.sock")
    assert cli.json("verify")["ok"]


def test_the_run_fixes_the_project_the_home_folder_and_the_cycle(remote, cli):
    lying = Caller(user_home="/nowhere", temporary="/srv", cycle=1)

    assert remote.admit(shell("touch x", "/srv/other"), lying).decision == "ask"
    assert remote.check(shell("cat ~/.ssh/id_rsa"), lying).decision == "deny"
    assert cli.records()[-1]["data"]["cycle"] == 0


def test_outcomes_are_sealed_only_for_what_was_released(remote, cli):
    denied = remote.admit(shell("rm -rf /"), Caller())
    allowed = remote.admit(shell("ls"), Caller())

    with pytest.raises(HomeError, match="did not release"):
        remote.finish(denied.seq, shell("ls"), Result("succeeded"))
    remote.finish(allowed.seq, shell("ls"), Result("succeeded", b"\xff\x00"))
    assert cli.records()[-1]["detail"]["output"]["bytes"] == 2


def test_a_remote_call_waits_and_keeps_its_numbers(remote, approver):
    action = Action(tool="pay", input=strictjson.loads('{"n": 1.10}', "it"), cwd="/")
    approver.home.policy_file.write_text('default = "ask"')
    heard = []

    with approver.listening(), ThreadPoolExecutor() as pool:
        call = pool.submit(remote.admit, action, Caller(on_wait=heard.append))
        while not heard:
            assert not call.done()
        assert "1.10" in approver.desk.fetch(heard[0]).proposal.text
        approver.approve(heard[0])
        assert call.result().decision == "allow"


def test_once_the_run_has_ended_nothing_is_decided(tmp_path):
    with pytest.raises(HomeError, match="cannot be reached"):
        RemoteGate(tmp_path / "gate.sock").admit(shell("ls"), Caller())
