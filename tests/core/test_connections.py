"""How the gate judges a sandbox's connections, and which of them a call's answer covers."""

import msgspec
import pytest

from gateseal.action import Action
from gateseal.clock import HOUR, format_time
from gateseal.gate import Caller, Gatekeeper, Result
from support.ledgers import verified
from support.rig import call

FORCE = "git push --force origin feature"
DELETE = "curl -X DELETE https://api.github.com/repos/app"


def to(host="example.com", port=443, **more):
    return {"request": f"{host} {more}", "host": host, "port": port, **more}


def push(ref="feature", keeps_history=False, new="b" * 40, host="github.com", at="app"):
    update = {"ref": f"refs/heads/{ref}", "old": "a" * 40, "new": new}
    updates = [update | {"keeps_history": keeps_history}]
    return to(host, method="POST", path=f"/{at}.git/git-receive-pack", updates=updates)


def delete(path="/repos/app", host="api.github.com"):
    return to(host, method="DELETE", path=path)


class Run:
    def __init__(self, coder, cycle=1):
        self.rig, self.project = coder.rig, str(coder.project)
        self.keeper = Gatekeeper(self.rig.home, project=self.project, cycle=cycle)
        self.use_policy()
        with (coder.project / ".git/config").open("a") as settings:
            settings.write('[remote "origin"]\nurl = git@github.com:App.git\n')

    def use_policy(self, more=""):
        self.rig.home.policy_file.write_text(f'extends = "unattended"\n{more}')

    def hook(self, command, sandboxed=True):
        self.call = call("Bash", self.project, command=command)
        return self.keeper.admit(self.call, Caller(sandboxed=sandboxed, reports_back=True))

    def approved(self, command, **options):
        self.rig.approver.approve(self.hook(command, **options).ticket)
        return self.hook(command, **options).seq

    def connect(self, input):
        action = Action(tool="gateseal:connect", cwd=self.project, session="one", input=input)
        return self.keeper.admit(action, Caller(sandboxed=True))

    def decisions(self, *inputs):
        return [self.connect(each).decision for each in inputs]


@pytest.fixture
def run(coder):
    return Run(coder)


def test_the_preset_admits_what_is_listed_or_named_and_holds_the_rest(run):
    listed = to("pypi.org"), to("127.0.0.1", named_by="engine"), push(keeps_history=True)
    assert run.decisions(*listed) == ["allow"] * 3
    risky = push(), push("main", True), push(new=None), push("v1.2", True), delete()
    assert run.decisions(to(), to("pypi.org.example.com"), *risky) == ["ask"] * 7
    assert run.decisions(to("localhost"), to("127.0.0.1"), to("10.0.0.1")) == ["deny"] * 3
    assert run.connect(to()).ticket == run.connect(to()).ticket != run.connect(to(port=80)).ticket


@pytest.mark.parametrize(
    ("unless", "decision"),
    [
        ('host = "10.0.0.1"', "allow"),
        ('host = "10.*", port = 443', "allow"),
        ('host = "10.*", port = 80', "deny"),
        ('host = "*"', "deny"),
        ("port = 443", "deny"),
    ],
)
def test_a_private_address_has_to_be_named(run, unless, decision):
    run.use_policy(f"[rules.network]\nunless = {{ {unless} }}")
    assert run.decisions(to("10.0.0.1")) == [decision]


def test_rules_see_the_port_and_method_at_the_hook_too(run):
    run.use_policy(
        '[rules.network]\nunless = { host = "example.com", port = 443, method = ["get", "HEAD"] }\n'
        '[rules.no-mail]\ndecision = "deny"\nwhen = { host = "*.org", port = 25 }'
    )
    decisions = {
        "curl https://example.com/a": "allow",
        "curl -I example.com:443": "allow",
        "curl example.com": "ask",
        "curl -d a https://example.com": "ask",
        "curl https://example.com:$PORT/": "ask",
        "curl https://pypi.org": "allow",
        "nc pypi.org $PORT": "deny",
    }
    assert {command: run.hook(command).decision for command in decisions} == decisions
    assert run.decisions(to(method="GET"), to()) == ["allow", "ask"]


def test_a_waiver_for_a_connection_covers_no_other_port_and_no_delete_or_push(run):
    run.rig.approver.waive(run.connect(to()).ticket, "session")
    assert run.decisions(to(), to(), to(method="POST")) == ["allow"] * 3
    others = to(port=80), delete(host="example.com"), push(keeps_history=True, host="example.com")
    assert run.decisions(*others) == ["ask"] * 3


@pytest.mark.parametrize(
    ("command", "part", "again"),
    [
        ("curl https://example.com/a", to(), "allow"),
        ("curl -Ld a http://example.com/a", to(port=80, method="GET"), "allow"),
        (DELETE, delete(), "ask"),
        (FORCE, push(), "ask"),
        ("git push origin HEAD:main", push("main", True), "ask"),
        ("git push -f https://github.com:443/app feature", push(), "ask"),
        ("git remote add b https://github.com/b.git; git push -f b feature", push(at="b"), "ask"),
    ],
)
def test_an_approved_call_is_not_asked_about_again_at_the_proxy(run, command, part, again):
    release = run.approved(command)
    assert run.decisions(part) == ["allow"] and run.rig.data()["part_of"] == release
    assert run.decisions(part) == [again]


@pytest.mark.parametrize(
    ("command", "others"),
    [
        ("curl https://example.com", [to("example.org"), to(port=80), to(method="POST")]),
        ("curl https://example.com/repos/app", [delete(host="example.com")]),
        (DELETE, [delete("/repos"), delete("/repos/app/x"), delete(host="github.com"), push()]),
        (FORCE, [push("other"), push("main"), push(host="example.com"), delete()]),
        ("git push origin main", [push("main")]),
        (FORCE, [push(at="other"), push(at="other/app"), push(host="pypi.org")]),
        (f"{FORCE} # https://github.com/other", [push(at="other")]),
        ("git push -f unknown feature", [push()]),
    ],
)
def test_an_answer_covers_no_other_question(run, command, others):
    run.approved(command)
    assert run.decisions(*others) == ["ask"] * len(others)


def test_a_waived_call_covers_its_own_push(run):
    run.rig.approver.waive(run.hook("git push origin main").ticket)
    for _ in range(2):
        assert run.hook("git push origin main").decision == "allow"
        assert run.decisions(push("main", True), push("main", True)) == ["allow", "ask"]


def test_a_clock_that_is_set_back_does_not_let_a_call_connect_again(run):
    run.approved("curl https://example.com")
    for other in ("example.org", "example.net"):
        run.rig.wait(HOUR * 2 // 3)
        run.approved(f"curl https://{other}")
    run.rig.now -= HOUR // 2

    decisions = run.decisions(to())
    assert not verified(run.rig.home).problems and decisions == ["ask"]


@pytest.mark.parametrize("why", ["ended", "late", "another cycle", "not isolated", "denied"])
def test_an_answer_covers_connections_only_while_its_call_runs_there(run, coder, why):
    run.approved("curl https://example.com", sandboxed=why != "not isolated")
    if why == "ended":
        run.keeper.finish_call(run.call, Result("succeeded"), Caller())
    elif why == "late":
        run.rig.wait(HOUR)
    elif why == "another cycle":
        run = Run(coder, cycle=2)
    elif why == "denied":
        run.use_policy('[rules.network]\ndecision = "deny"')
    assert run.decisions(to()) == ["deny" if why == "denied" else "ask"]


@pytest.mark.parametrize(
    ("forged", "words"),
    [
        ("another request", "no part of the call"),
        ("twice", "no part of the call"),
        ("another cycle", "had ended"),
        ("late", "had ended"),
        ("an unsigned call", "nobody has signed"),
        ("late, with the clock set back", "had ended"),
    ],
)
def test_a_forged_part_of_a_call_fails_verification(run, forged, words):
    rig = run.rig
    run.connect(delete("/other"))
    other = rig.detail()
    data = {"decision": "allow", "rules": [], "cycle": 1, "part_of": run.approved(DELETE)}
    run.connect(delete())
    detail = other if forged == "another request" else rig.detail()
    if forged == "another cycle":
        data["cycle"] = 2
    elif forged == "late":
        rig.wait(HOUR)
    elif forged == "late, with the clock set back":
        rig.wait(HOUR)
        run.hook("ls")
        rig.now -= HOUR
    elif forged == "an unsigned call":
        data = {"decision": "allow", "cycle": 1, "reach_expires": format_time(rig.now + HOUR)}
    with rig.home.writer.entry() as entry:
        entry._append("decided", data, detail)
    rig.tampered = True
    assert words in str(msgspec.to_builtins(verified(rig.home).problems))
