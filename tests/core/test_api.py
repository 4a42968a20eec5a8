import asyncio
import collections
import dataclasses
import decimal
import itertools
import json
import multiprocessing
import pathlib
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from gateseal import Denied, Gate, GatesealError, Held, PolicyError

RULES = {
    "default": "allow",
    "rules": {
        "refunds": {"decision": "ask", "when": {"tool": "refund"}},
        "never": {"decision": "deny", "reason": "Not ever.", "when": {"tool": "wipe"}},
    },
}


@pytest.fixture
def gate():
    return Gate(RULES)


def told(gate):
    """The ledger in brief, without its opening records."""
    return [
        record["data"].get("decision") or record["data"].get("outcome") or record["kind"]
        for record in gate.latest(1000)
        if record["kind"] not in ("opened", "policy", "approver")
    ]


def test_a_new_gate_makes_a_private_home_with_the_coding_preset(gate_home):
    assert Gate().check("Bash", {"command": "git push -f"}).decision == "ask"
    assert gate_home.stat().st_mode & 0o777 == 0o700
    assert not [path for path in gate_home.rglob("*") if path.stat().st_mode & 0o077]


def test_check_records_nothing(gate):
    decisions = [gate.check(tool).decision for tool in ("list", "refund", "wipe")]

    assert decisions == ["allow", "ask", "deny"]
    assert [record["kind"] for record in gate.latest()] == ["opened"]


def test_a_ruling_is_what_the_check_command_prints_wherever_it_comes_from(cli):
    gate, push = Gate(), "git push -f"
    ruling = gate.check("Bash", {"command": push})
    with pytest.raises(Held) as held:
        gate.enforce("Bash", {"command": push})

    assert json.loads(msgspec.json.encode(ruling)) == cli.json("check", push, expect=4)
    assert held.value.ruling == ruling
    assert gate.enforce("list").ruling == gate.check("list")


def test_enforce_seals_each_decision_before_it_returns_or_raises(gate, cli):
    permit = gate.enforce("list", {"page": 2}, principal="billing", session="s1")
    with pytest.raises(Denied, match="Not ever") as denied:
        gate.enforce("wipe")
    with pytest.raises(Held, match="gateseal approve") as held:
        gate.enforce("refund", {"order": "A1"})

    records = cli.records()
    assert records[permit.seq]["detail"]["action"]["principal"] == "billing"
    assert records[denied.value.seq]["data"]["rules"] == ["never"]
    assert records[held.value.seq]["data"]["ticket"] == held.value.ticket
    assert cli.json("verify")["ok"]


@pytest.mark.parametrize(
    ("error", "outcome"),
    [(ValueError, "failed"), (TimeoutError, "unknown"), (KeyboardInterrupt, "unknown")],
)
def test_a_block_that_raises_is_sealed_with_its_error_masked(gate, error, outcome):
    with pytest.raises(error), gate.enforce("list") as permit:
        raise error("no route to postgres://app:hunter2@db/x")

    [finished] = gate.latest(1)
    assert finished["data"] == {"decided": permit.seq, "outcome": outcome}
    assert "postgres://app:[masked]@db/x" in finished["detail"]["error"]


def test_a_permit_covers_one_block(gate):
    permit = gate.enforce("list")
    with permit:
        pass
    with pytest.raises(GatesealError, match="one run"), permit:
        pytest.fail("ran twice")
    assert told(gate) == ["allow", "succeeded"]


def test_a_guarded_function_runs_once_for_each_approval(gate, approver):
    runs = []

    @gate.guard
    def refund(order, cents=100):
        runs.append((order, cents))
        return "done"

    with pytest.raises(Held):
        refund("A1")
    approver.approve()
    with pytest.raises(Held):
        refund("A1", 9999)
    assert refund(cents=100, order="A1") == "done"
    with pytest.raises(Held):
        refund("A1")

    assert runs == [("A1", 100)]
    assert told(gate) == ["ask", "approved", "ask", "allow", "succeeded", "ask"]


def test_guard_covers_methods_and_generators_of_both_kinds(gate):
    class Shop:
        @gate.guard(tool="list")
        def pages(self, count, **filters):
            yield from range(count)

        @gate.guard(tool="wipe")
        async def rows(self):
            yield 1

    async def drain():
        return [row async for row in Shop().rows()]

    assert list(Shop().pages(2, colour="red")) == [0, 1]
    assert gate.latest(2)[0]["detail"]["action"]["input"] == {"count": 2, "colour": "red"}
    with pytest.raises(Denied):
        asyncio.run(drain())
    assert told(gate) == ["allow", "succeeded", "deny"]


def test_an_omitted_argument_is_passed_on_but_neither_judged_nor_sealed(gate):
    context = {}
    context["itself"] = context

    def look(context, order):
        return context

    with pytest.raises(Denied, match="omit="):
        gate.guard(look)(context, "A1")
    assert gate.guard(omit="context")(look)(context, "A1") is context

    assert gate.latest(2)[0]["detail"]["action"]["input"] == {"order": "A1"}


def test_an_argument_that_is_a_shell_command_is_judged_as_a_hosts_is(user_home, approver):
    gate, runs = Gate(), []

    @gate.guard(shell_arg="line")
    def sh(line, cwd=None):
        runs.append(line)

    sh("git status")
    with pytest.raises(Denied, match="rule credentials"):
        sh("cat id_rsa", cwd=user_home / ".ssh")
    with pytest.raises(Denied, match="rule credentials"):
        sh(["cat", f"{user_home}/.ssh/id_rsa"])
    with pytest.raises(Held):
        sh("git push --force")
    approver.approve()
    sh("git push --force")

    assert runs == ["git status", "git push --force"]
    action = gate.latest(2)[0]["detail"]["action"]
    assert action["tool"] == "shell"
    assert action["input"] == {"command": "git push --force", "function": "sh", "cwd": None}
    for rule in ({"tool": "Bash"}, {"input": {"function": "sh"}}):
        gate.replace_policy({"rules": {"no-shell": {"decision": "deny", "when": rule}}})
        with pytest.raises(Denied, match="no-shell"):
            sh("true")


def test_arguments_that_are_paths_are_judged_and_kept_for_undo(user_home, project, cli):
    gate, notes = Gate(), project / "notes.txt"
    notes.write_text("before")

    @gate.guard(path_args=["where", "also"], paths=["fixed"])
    def stamp(where, also=None):
        where.write_text("after")

    for also in (user_home / ".ssh/id_rsa", ["a", "~/.ssh/id_rsa"], {"~/.ssh/id_rsa"}):
        with pytest.raises(Denied, match="rule credentials"):
            stamp(notes, also)
    with pytest.raises(Denied, match="is not a path"):
        stamp(notes, 7)
    stamp(notes)

    released = gate.latest(2)[0]
    assert released["detail"]["action"]["paths"] == ["fixed", str(notes)]
    cli("undo", released["seq"], "--yes")
    assert notes.read_text() == "before"


@pytest.mark.parametrize("holder", [iter, collections.deque, lambda paths: [object()]])
def test_paths_that_cannot_be_read_are_refused_and_not_judged_as_their_repr(project, holder):
    gate = Gate()
    remove = gate.guard(path_args="files")(lambda files: pytest.fail("it ran"))

    with pytest.raises(Denied, match="is not a path"):
        remove(holder(["~/.ssh/id_rsa"]))

    assert gate.latest(1)[0]["data"]["decision"] == "deny"


@pytest.mark.parametrize(
    "options",
    [
        {"omit": "contxt"},
        {"shell_arg": "comand"},
        {"path_args": ["rest"]},
        {"omit": "line", "shell_arg": "line"},
    ],
)
def test_a_name_that_would_leave_an_argument_unjudged_is_refused_at_once(gate, options):
    with pytest.raises(TypeError, match=r"has no argument|named twice"):
        gate.guard(**options)(lambda context, line, **rest: None)


def test_no_argument_can_stand_in_for_the_shell_command(gate):
    sh = gate.guard(shell_arg="line")(lambda line, **rest: pytest.fail("it ran"))

    with pytest.raises(TypeError, match="'command'"):
        sh("git push --force", command="true")


def test_arguments_changed_while_waiting_do_not_run(gate, approver):
    orders, runs = ["A1"], []
    refund = gate.guard(tool="refund")(lambda orders: runs.append(orders))

    with approver.listening(), ThreadPoolExecutor() as pool:
        call = pool.submit(refund, orders)
        ticket = approver.next_ticket()
        orders.append("everything else")
        approver.approve(ticket)
        with pytest.raises(GatesealError, match="arguments changed"):
            call.result()

    assert runs == []
    assert told(gate)[-1] == "abandoned"


def test_a_guarded_function_that_has_started_is_never_sealed_as_abandoned(gate):
    class Restless:
        def __repr__(self):
            return str(next(moments))

    moments, inner = itertools.count(), gate.guard(tool="inner")(lambda value: None)

    with pytest.raises(GatesealError, match="arguments changed"):
        gate.guard(tool="outer")(lambda: inner(Restless()))()

    assert told(gate) == ["allow", "allow", "abandoned", "failed"]


def test_a_held_coroutine_blocks_neither_the_loop_nor_other_calls(gate, approver):
    @gate.guard
    async def refund(order):
        return order

    async def main():
        held = [asyncio.create_task(refund(number)) for number in range(40)]
        while len(approver.desk.pending()) < 40:
            await asyncio.sleep(0.02)
        async with await gate.enforce_async("list"):
            pass
        for ticket in approver.desk.pending():
            approver.reject(ticket.id, "not today")
        return await asyncio.gather(*held, return_exceptions=True)

    with approver.listening():
        results = asyncio.run(main())

    assert all(isinstance(each, Denied) and "not today" in str(each) for each in results)


def test_a_cancelled_call_spends_no_approval(gate, approver):
    async def main():
        call = asyncio.create_task(gate.enforce_async("refund"))
        ticket = await asyncio.to_thread(approver.next_ticket)
        call.cancel()
        await asyncio.gather(call, return_exceptions=True)
        approver.approve(ticket)

    with approver.listening():
        asyncio.run(main())
        for thread in threading.enumerate():
            if thread.name == "gateseal-admit":
                thread.join()

    assert told(gate) == ["ask", "approved"]


def test_threads_and_forked_children_share_one_chain(gate, cli):
    def work(_=None):
        for _ in range(25):
            gate.enforce("list")

    with ThreadPoolExecutor(4) as pool:
        threads = [pool.submit(work) for _ in range(4)]
        children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(4)]
        for child in children:
            child.start()
        for thread in threads:
            thread.result()
    for child in children:
        child.join()

    assert told(gate) == ["allow"] * 200
    assert cli.json("verify")["ok"]


def test_an_invalid_replacement_policy_changes_nothing(gate):
    with pytest.raises(PolicyError):
        gate.replace_policy({"rules": {"x": {"decison": "deny"}}})
    assert gate.check("list").decision == "allow"

    gate.replace_policy(json.dumps({"default": "deny"}))
    with pytest.raises(Denied):
        gate.enforce("list")


def test_python_values_are_recorded_as_data(gate):
    @dataclasses.dataclass
    class Line:
        price: decimal.Decimal

    given = {"file": pathlib.Path("a"), "line": Line(decimal.Decimal("1.10")), "raw": b"\xff"}
    gate.enforce("list", given | {"tags": {"b", "a"}, "ratio": float("nan")})

    assert gate.latest(1)[0]["detail"]["action"]["input"] == {
        "file": "a",
        "line": {"price": "1.10"},
        "raw": {"hex": "ff"},
        "tags": ["a", "b"],
        "ratio": "nan",
    }


def circular():
    members = {}
    members["self"] = members
    return members


@pytest.mark.parametrize(
    ("input", "more"),
    [
        (circular(), {}),
        ({"text": "\ud800"}, {}),
        ({1: "a", "1": "b"}, {}),
        (["not", "members"], {}),
        ({}, {"cost_cents": -1}),
        ({}, {"paths": "one/string"}),
    ],
)
def test_input_that_cannot_be_understood_is_a_sealed_denial(gate, input, more):
    with pytest.raises(Denied):
        gate.enforce("list", input, **more)
    assert gate.latest(1)[0]["data"]["rules"] == ["gateseal.fault"]


def test_a_misspelt_keyword_is_not_dropped(gate):
    with pytest.raises(TypeError, match="cost_cents"):
        gate.enforce("list", cost=5)


def test_a_refusal_survives_a_process_pool(gate):
    with pytest.raises(Held) as held:
        gate.enforce("refund")
    copy = pickle.loads(pickle.dumps(held.value))
    assert (copy.ticket, str(copy)) == (held.value.ticket, str(held.value))
