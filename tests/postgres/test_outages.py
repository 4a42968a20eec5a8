"""A server that stops, hangs or is killed. Each test here may do that, so they have their own."""

import collections
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from gateseal import Gate
from gateseal.errors import GatesealError, Unreachable
from gateseal.gate.relayed import collect
from gateseal.store.postgres import link, store
from support import forks, needs_a_real_program, postgres
from support.ledgers import hold, verified
from support.team import DEPLOY, POLICY, Team

WORKER = """
import itertools, pathlib, sys, time
from gateseal import Denied, Gate, GatesealError, Held
home, me, stop = sys.argv[1:]
gate = Gate(home=home)
for number in itertools.count():
    if pathlib.Path(stop).exists():
        break
    tool = ("note", "search", "deploy")[number % 3]
    members = {"env": "prod"} if tool == "deploy" else {"worker": me, "number": number}
    try:
        print(tool, gate.enforce(tool, members).seq, number, flush=True)
    except (Denied, Held):
        pass
    except GatesealError as error:
        assert "Cannot reach the database" in str(error), error
        print("refused", 0, number, flush=True)
        time.sleep(0.1)
    time.sleep(0.02)
"""
LIMIT = 40


@pytest.fixture(scope="module")
def server():
    needs_a_real_program()
    if postgres.programs() is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres.Server() as server:
        yield server


@pytest.fixture
def team(server, user_home):
    return Team(server.new_database(), user_home)


def decisions(home):
    bodies = (record.read_body() for record in home.store.records())
    return [body.data.get("decision") or body.data.get("outcome") for body in bodies][3:]


def test_actions_are_refused_while_the_server_is_down_and_then_resume(team, server, cli):
    home, gate = team.add_gate()
    team.approver.approve(hold(gate, DEPLOY))
    gate.enforce("list")
    server.stop()
    try:
        for action in (("list",), DEPLOY):
            with pytest.raises(GatesealError, match="Cannot reach the database"):
                gate.enforce(*action)
        assert "Cannot reach" in cli("verify", "--home", home.path, expect=2).stderr
    finally:
        server.start()
    gate.enforce(*DEPLOY)
    assert decisions(home) == ["ask", "allow", None, "allow"]


def test_callers_of_a_hung_server_share_one_wait(team, server, monkeypatch):
    home, gate = team.add_gate()
    gate.enforce("list")
    waits, give_up = [], link.Link._unreachable

    def giving_up(self, cause):
        waits.append(cause)
        return give_up(self, cause)

    def is_refused(each):
        with pytest.raises(GatesealError, match="Cannot reach the database"):
            each.enforce("list")

    gates = [gate, *(Gate(home=home.path) for _ in range(5))]
    monkeypatch.setattr(link.Link, "_unreachable", giving_up)
    monkeypatch.setattr(store, "_OUTAGE_SHARED_SECONDS", 3600)
    with server.frozen(), ThreadPoolExecutor(6) as pool:
        list(pool.map(is_refused, gates))
    assert len(waits) == 1
    monkeypatch.setattr(store, "_OUTAGE_SHARED_SECONDS", 0)
    gate.enforce("list")
    assert verified(home).ok


@pytest.mark.parametrize("arrived", [True, False])
def test_a_connection_lost_during_a_commit_never_spends_a_grant_twice(team, monkeypatch, arrived):
    home, gate = team.add_gate()
    team.approver.approve(ticket := hold(gate, DEPLOY))
    collect(home)
    deliver = link.Link.prepared

    def losing(self, *arguments, **options):
        if arrived:
            deliver(self, *arguments, **options)
        self.close()
        raise Unreachable("The connection was lost.")

    with monkeypatch.context() as patch:
        patch.setattr(link.Link, "prepared", losing)
        with pytest.raises(GatesealError, match="lost"):
            gate.enforce(*DEPLOY)

    assert hold(Gate(home=home.path), DEPLOY) != ticket
    gate.enforce("list")
    assert decisions(home) == ["ask", None, "allow", "ask", "abandoned", "allow"]
    assert verified(home).released_by_grant == 1


def test_sixteen_processes_on_four_gates_through_a_killed_server(team, server, user_home):
    homes = [team.add_gate(f"gate{number}")[0] for number in range(4)]
    for home in homes:
        terms = "[approval]\nwait_seconds = 1\nbudget = 1000\n"
        home.policy_file.write_text(POLICY.replace("5/day", f"{LIMIT}/day") + terms)
    stop, grants = user_home / "stop", []
    heard = [[] for _ in range(16)]
    workers = [
        forks.popen(
            [sys.executable, "-c", WORKER, homes[number % 4].path, str(number), stop],
            stdout=subprocess.PIPE,
            text=True,
        )
        for number in range(16)
    ]

    def listen(worker, lines):
        for line in worker.stdout:
            lines.append(line.split())

    def approve():
        while not stop.exists():
            with suppress(GatesealError):
                for ticket in team.approver.desk.pending():
                    grants.append(ticket.id)
                    team.approver.approve(ticket.id)
            time.sleep(0.05)

    def until_each_says(word, times, groups=16):
        marks, deadline = [len(lines) for lines in heard], time.monotonic() + 120
        while True:
            counts = collections.Counter()
            for number, (lines, mark) in enumerate(zip(heard, marks, strict=True)):
                counts[number % groups] += sum(line[0] == word for line in lines[mark:])
            if min(counts.values()) >= times:
                return
            assert time.monotonic() < deadline and all(each.poll() is None for each in workers)
            time.sleep(0.05)

    threads = [
        threading.Thread(target=listen, args=each) for each in zip(workers, heard, strict=True)
    ]
    threads.append(threading.Thread(target=approve))
    for thread in threads:
        thread.start()
    try:
        until_each_says("note", 1)
        until_each_says("deploy", 2, groups=4)
        server.kill()
        try:
            until_each_says("refused", 1)
        finally:
            server.start()
        until_each_says("note", LIMIT // 4 + 1)
        until_each_says("deploy", 2, groups=4)
    finally:
        stop.touch()
        for thread in threads:
            thread.join()
    assert [worker.wait() for worker in workers] == [0] * 16

    for index, home in enumerate(homes):
        assert verified(home).ok
        records = list(home.store.records())
        acknowledged = []
        for worker in range(index, 16, 4):
            for tool, seq, number in (line for line in heard[worker] if line[0] != "refused"):
                acknowledged.append(seq)
                action = records[int(seq)].read_detail()["action"]
                mine = {"worker": str(worker), "number": int(number)}
                assert records[int(seq)].read_body().data["decision"] == "allow"
                assert (action["tool"], action["input"]) in (DEPLOY, (tool, mine))
        assert len(set(acknowledged)) == len(acknowledged)
        released = [
            (record.read_detail()["action"]["tool"], data.get("ticket"))
            for record in records
            if (data := record.read_body().data).get("decision") == "allow"
        ]
        assert sum(tool == "search" for tool, _ in released) == LIMIT
        spent = [ticket for tool, ticket in released if tool == "deploy"]
        assert len(set(spent)) == len(spent) >= 4 and set(spent) <= set(grants)
