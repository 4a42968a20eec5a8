"""check, log, show and demo."""

import json
import subprocess
from contextlib import suppress

import pytest

from gateseal import Gate, GatesealError
from support import GATESEAL, forks


@pytest.mark.parametrize(
    ("command", "decision", "code"),
    [("ls -l", "allow", 0), ("cat ~/.ssh/id_rsa", "deny", 3), ("git reset --hard", "ask", 4)],
)
def test_check_answers_with_its_exit_code_and_needs_no_home(
    cli, gate_home, command, decision, code
):
    action = json.dumps({"tool": "Bash", "input": {"command": command}, "cwd": "/srv/app"})

    assert cli("check", command, expect=code).stdout.startswith(decision)
    assert cli.json("check", "--action", action, expect=code)["decision"] == decision
    assert not gate_home.exists()


def test_check_names_the_part_the_effect_and_the_rule(cli):
    lines = cli("check", "make && echo x >> /etc/hosts", expect=4).stdout.splitlines()
    fields = dict(line.split(None, 1) for line in lines[2:5])

    assert "/etc/hosts" in fields["part"] and "make" not in fields["part"]
    assert fields["effect"] == "write /etc/hosts"
    assert fields["rule"].startswith("outside-project")


def test_check_uses_the_homes_policy_and_records_nothing(cli, gate_home):
    cli("init")
    (gate_home / "policy.toml").write_text('default = "deny"')

    cli("check", "ls", expect=3)
    cli("check", "ls", "--policy", "coding")
    assert len(cli.records()) == 1


def test_check_takes_an_action_context_and_a_contract(cli, project):
    (project / "c.json").write_text('{"agent_id": "a", "max_cost_per_action_cents": 5}')
    context = '{"tool_name": "search", "estimated_cost_cents": %d}'

    cli("check", "--policy", "c.json", "--action", context % 5)
    cli("check", "--policy", "c.json", "--action", context % 6, expect=3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_batch_gets_one_answer_a_line_even_for_a_broken_one(cli, project, encoding):
    lines = ['{"tool": "Read", "input": {"file_path": "é"}, "id": 1}', "", "{broken", "[]"]
    lines.append('{"tool": "Bash", "input": {"command": "sudo ls"}}')
    (project / "batch").write_bytes("\r\n".join(lines).encode(encoding))

    done = cli("check", "--batch", "batch")
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [answer["decision"] for answer in answers] == ["allow", "deny", "deny", "ask"]
    assert all(list(answer) == ["decision", "reasons", "effects"] for answer in answers)
    assert "line 3" in done.stderr
    assert (
        cli("check", "--batch", "-", input=(project / "batch").read_bytes()).stdout == done.stdout
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check"], "Give one of"),
        (["check", "--action", ""], "empty"),
        (["check", "--action", '{"tool": "a", "tool": "b"}'], "duplicate key"),
        (["check", "--action", '{"input": {}}'], "`tool`"),
        (["check", "--batch", "absent"], "No such file"),
        (["check", "ls", "--policy", "absent.toml"], "absent.toml"),
        (["log"], "gateseal init"),
        (["pending"], "gateseal init"),
    ],
)
def test_bad_input_names_its_cause(cli, arguments, cause):
    assert cause in cli(*arguments, expect=2).stderr


@pytest.fixture
def history():
    gate = Gate()
    for session, tool, input in [
        ("one", "Bash", {"command": "echo '\x1b[2J\u202e'"}),
        ("one", "Bash", {"command": "sudo ls"}),
        ("two", "mcp__files__list", {}),
        ("two", "Read", {"file_path": "~/.ssh/id_rsa"}),
    ]:
        with suppress(GatesealError):
            gate.enforce(tool, input, session=session)
    return gate


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ([], [0, 1, 2, 3, 4, 5]),
        (["-n", "2"], [4, 5]),
        (["--session", "one"], [2, 3]),
        (["--decision", "allow"], [2, 4]),
        (["--tool", "mcp:files/*"], [4]),
        (["--tool", "mcp__files__list"], [4]),
        (["--tool", "Bash", "--decision", "ask", "--since", "1h", "-n", "0"], [3]),
        (["--until", "2020-01-01"], []),
        (["--since", "2999-01-01T00:00Z"], []),
    ],
)
def test_log_filters(cli, history, filters, expected):
    lines = cli("log", "--json", *filters).stdout.splitlines()
    assert [json.loads(line)["seq"] for line in lines] == expected


def test_an_agents_text_cannot_drive_the_terminal(cli, history):
    for printed in (cli("log").stdout, cli("show", 2).stdout, cli("show", 2, "--json").stdout):
        assert r"\u001b[2J\u202e" in printed
        assert printed.isascii()


def test_log_and_show_explain_their_mistakes(cli, history):
    assert "2h" in cli("log", "--since", "lunchtime", expect=2).stderr
    assert "last one is 5" in cli("show", 99, expect=2).stderr


def test_follow_prints_what_comes_later(history):
    command = [GATESEAL, "log", "--follow", "--decision", "allow", "-n", "1"]
    with forks.popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert "mcp:files/list" in follower.stdout.readline()
            history.enforce("later")
            assert "later" in follower.stdout.readline()
        finally:
            follower.kill()


def test_the_demo_plays_the_whole_loop_and_leaves_nothing(cli, user_home, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    printed = cli("demo").stdout

    verdicts = [line.split()[0].rstrip(":") for line in printed.splitlines() if line.strip()]
    expected = ["allow", "deny", "ask", "allow", "ask", "allow", "Done,", "Verified", "FAILED"]
    assert [word for word in verdicts if word in expected] == expected
    assert "approver are scripted" in printed
    assert "deleted   drafts/notes.md" in printed and "The only copy." in printed
    assert list(tmp_path.iterdir()) == []
    assert [path.name for path in user_home.iterdir()] == ["project"]


def test_log_filters_by_principal_with_what_came_of_its_calls(cli):
    gate = Gate()
    for principal in ("support-bot", "billing-bot", "other"):
        with gate.enforce("lookup", principal=principal):
            pass

    def listed(pattern):
        lines = cli("log", "--principal", pattern, "--json").stdout.splitlines()
        return [(each["seq"], each["kind"]) for each in map(json.loads, lines)]

    assert listed("billing-bot") == [(4, "decided"), (5, "finished")]
    assert len(listed("*-bot")) == 4
    assert listed("bot") == []
