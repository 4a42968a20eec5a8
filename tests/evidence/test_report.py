import base64
import csv
import io
import json
import sqlite3
import time
import tracemalloc
from contextlib import closing

import pytest

from gateseal import Denied, Gate, Held, clock
from gateseal.action import Action
from gateseal.approval.attention import Attention, Inattentive
from gateseal.cli.reports import say_report
from gateseal.errors import VerificationError
from gateseal.evidence.report import build
from gateseal.evidence.report.model import Period
from gateseal.evidence.report.tally import Habits
from gateseal.gate import Caller, Gatekeeper, Result
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.ledger.kinds import Traffic
from gateseal.policy import PolicySource
from support.ledgers import insert, signed, successor

POLICY = """
default = "allow"
[rules.deploys]
decision = "ask"
when = { tool = "deploy" }
[rules.wipes]
decision = "deny"
when = { tool = "wipe" }
[approval]
budget = 100
"""


@pytest.fixture
def gate(approver):
    approver.home.policy_file.write_text(POLICY)
    return Gate()


def hold(gate, target):
    with pytest.raises(Held) as held:
        gate.enforce("deploy", {"to": target})
    return held.value.ticket


def run_ungated(tool):
    Gatekeeper(Home()).finish_call(Action(tool=tool, cwd="/"), Result("succeeded"), Caller())


@pytest.fixture
def day(gate, approver):
    """One of everything that a report counts."""
    gate.enforce("look")
    with pytest.raises(Denied):
        gate.enforce("wipe")
    hold(gate, "staging")
    approver.approve(hold(gate, "staging"))
    with pytest.raises(TimeoutError), gate.enforce("deploy", {"to": "staging"}):
        raise TimeoutError
    approver.reject(hold(gate, "production"), "not today")
    ignored = hold(gate, "elsewhere")
    approver.desk.record_lapse(ignored, approver.key.public.did, Inattentive("floor", ""))
    run_ungated("sneak")
    keeper, asked = Gatekeeper(Home()), {"tool": "look", "cwd": "/", "call_id": "c1"}
    keeper.admit(Action(**asked, input={"at": "this"}), Caller(reports_back=True))
    keeper.finish_call(Action(**asked, input={"at": "that"}), Result("failed"), Caller())


def rows_of(text, **options):
    return list(csv.reader(io.StringIO(text), **options))


def test_a_report_counts_what_happened(cli, day, approver):
    report = cli.json("report")

    assert report["decisions"] == {"allow": 3, "ask": 4, "deny": 1}
    assert report["rules"]["deploys"] == {
        "allow": 1,
        "ask": 4,
        "deny": 0,
        "approved": 1,
        "rejected": 1,
    }
    assert report["holds"] == {
        "held": 3,
        "approved": 1,
        "rejected": 1,
        "unanswered": 1,
        "released_by_grant": 1,
    }
    assert report["outcomes"] == {
        "succeeded": 0,
        "failed": 1,
        "abandoned": 0,
        "unknown": 1,
        "not_reported": 1,
    }
    assert report["ungated"] == {"without_release": 1, "input_changed": 1}
    assert [sign["sign"] for sign in report["fatigue"]] == ["lapses"]
    assert (report["ledger"]["records"], report["ledger"]["anchored"]) == (len(cli.records()), 0)


def test_a_report_says_who_approved_what_and_how_fast(cli, day, approver):
    [sealed] = [record for record in cli.records() if record["kind"] == "approved"]
    held = cli.records()[sealed["data"]["held"]]
    approval = cli.json("report")["events"][0]

    assert (approval["approver"], approval["name"]) == (approver.key.public.did, "scripted")
    assert approval["action"] == 'deploy {"to":"staging"}'
    assert approval["reading_ms"] == sealed["data"]["grant"]["attention"]["elapsed_ms"]
    assert approval["waited_ms"] == clock.parse_time(sealed["time"]) - clock.parse_time(
        held["time"]
    )


def test_the_text_names_the_provisions_and_claims_nothing(cli, day, project):
    run_ungated("\x1b[2Jforged\nline")
    text = cli("report").stdout
    cli("report", "--out", "report.txt")

    for words in (
        "approved by scripted",
        "sneak",
        "Article 12",
        "Article 14",
        "42001",
        "do not show",
    ):
        assert words in text and words in (project / "report.txt").read_text()
    assert r"\u001b[2Jforged\nline" in text


def test_a_period_counts_its_own_records_but_knows_what_came_after(cli, gate, approver):
    ticket = hold(gate, "staging")
    time.sleep(0.005)
    boundary = clock.format_time(clock.now())
    approver.approve(ticket)

    before, after = (cli.json("report", option, boundary) for option in ("--until", "--since"))
    assert [before["holds"][name] for name in ("held", "approved", "unanswered")] == [1, 0, 0]
    assert (after["records"], after["holds"]["held"]) == (1, 0)
    assert "staging" in after["events"][0]["action"]
    cli("report", "--since", "1h", "--until", "2h", expect=2)


def test_a_call_seen_by_a_hook_and_in_a_transcript_is_counted_once(cli, gate):
    run_ungated("sneak")
    with Home().writer.entry() as entry:
        for data in ({"gate": "ungated", "reported": 2}, {"gate": "ungated"}, {"gate": "refused"}):
            entry._append("transcript", {"item": "call", **data}, {"tool": "Bash", "input": {}})

    assert cli.json("report")["ungated"]["without_release"] == 2


def test_erased_details_leave_the_figures_and_take_the_words(cli, day):
    before = cli.json("report")
    cli("erase", "--before", "0s", "--yes")
    after = cli.json("report")

    assert (after["rules"], after["holds"]) == (before["rules"], before["holds"])
    assert after["ledger"]["details_erased"] and "staging" not in json.dumps(after)


def test_a_report_says_how_far_the_ledger_is_anchored(cli, gate, tmp_path):
    Home().policy_file.write_text(f'{POLICY}\n[anchor]\nfolder = "{tmp_path}"\n')
    cli("witness", "push")
    size = Home().store.size()
    with Home().writer.entry() as entry:
        entry._append("note", {})

    ledger = cli.json("report")["ledger"]
    assert (ledger["records"], ledger["anchors"][0]["name"]) == (size + 1, str(tmp_path))
    assert ledger["anchored"] == size


def test_no_csv_cell_is_a_formula(cli, gate):
    tools = ["=1+1", "+1", "-1", "@SUM(1)", " =1", "\t=1", "a;=1", 'a";"=1', "a\r\n=1", "\uff1d1"]
    for tool in tools:
        run_ungated(tool)
    text = cli("report", "--format", "csv").stdout

    assert sum(row[0] == "ungated_call" for row in rows_of(text)) == len(tools)
    assert len({len(row) for row in rows_of(text)}) == 1
    for row in rows_of(text) + rows_of(text, delimiter=";"):
        assert not any(cell.lstrip().startswith(tuple("=+-@\uff1d")) for cell in row), row


def test_a_long_list_is_cut_but_counted_and_streamed_whole(gate, monkeypatch):
    monkeypatch.setattr(build, "_LISTED", 2)
    for number in range(5):
        run_ungated(f"tool{number}")
    streamed, policy = [], PolicySource(Home().policy_file).current()

    report = build.compile_report(Home(), policy, Period(), streamed.append)
    assert (report.ungated.without_release, report.events_left_out, len(streamed)) == (5, 3, 5)
    assert report.events == streamed[-2:]


def test_a_cut_list_of_hosts_says_which_it_shows(gate, capsys):
    report = build.compile_report(Home(), PolicySource(Home().policy_file).current(), Period())
    report.network.update({f"host{number}": Traffic() for number in range(11)})
    say_report(report)
    assert "These are the 10 that were sent the most, of 11." in capsys.readouterr().out


def test_rubber_stamping_shows(cli, gate, approver):
    for number in range(20):
        approver.approve(hold(gate, f"host{number}"))

    signs = {sign["sign"] for sign in cli.json("report")["fatigue"]}
    assert signs == {"hasty", "burst", "streak", "routine"}


@pytest.mark.parametrize(
    ("seconds_read", "minutes_apart", "signs"),
    [
        ([20] * 30, 2, []),
        ([2] * 4, 2, []),
        ([2, 20] * 3, 2, ["hasty"]),
        ([20] * 10, 1, ["burst"]),
        ([20] * 8 + [9] * 4, 2, ["speeding"]),
    ],
)
def test_each_sign_has_its_threshold(seconds_read, minutes_apart, signs):
    habits = Habits()
    for number, seconds in enumerate(seconds_read):
        habits.note_approval(number * minutes_apart * 60_000, Attention(seconds * 1000, 2000, 1), 0)
    assert [sign.sign for sign in habits.signs("someone")] == signs


@pytest.mark.parametrize("format", ["text", "json", "csv", "in-toto"])
def test_a_tampered_ledger_gets_no_report(cli, day, gate_home, format):
    with closing(sqlite3.connect(gate_home / "ledger.db")) as store, store:
        store.execute("UPDATE details SET detail = replace(detail, 'sneak', 'quiet')")

    done = cli("report", "--format", format, expect=1)
    assert not done.stdout and "does not verify" in done.stderr


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("decided", {"decision": "deny", "rules": [None, "a"]}),
        ("lapsed", {"approver": None, "ticket": "t", "check": "word"}),
        ("unanswered", {"counts": {"spam": True}}),
    ],
)
def test_a_signed_record_that_makes_no_sense_gets_no_report(cli, gate, kind, data):
    with Home().writer.entry() as entry:
        entry._append(kind, data)
    assert "cannot be understood" in cli("report", expect=1).stderr


def test_a_forged_seq_does_not_choose_how_much_memory_a_report_takes(gate):
    home = Home()
    insert(home, signed(*successor(home, SigningKey.generate(), seq=10**8)))
    policy = PolicySource(home.policy_file).current()
    tracemalloc.start()
    try:
        with pytest.raises(VerificationError, match="does not verify"):
            build.compile_report(home, policy, Period())
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("time", ["soon", "0001-01-01T00:00:00+23:00"])
def test_log_lists_a_record_whose_time_is_none(cli, gate, time):
    insert(Home(), signed(*successor(Home(), time=time)))
    assert time[:16] in cli("log").stdout


@pytest.mark.parametrize("rotations", [0, 2])
def test_the_statement_verifies_from_the_first_key_and_no_other(cli, day, project, rotations):
    for _ in range(rotations):
        cli("key", "rotate")
    path, key = project / "report.json", Home().first_key.did
    cli("report", "--format", "in-toto", "--out", path)

    result = cli.json("verify", path, "--key", key, "--expected-head", Home().store.head().hash)
    assert result["report"]["decisions"] == cli.json("report")["decisions"]
    cli("verify", path, expect=2)
    cli("verify", path, "--key", SigningKey.generate().public.did, expect=1)

    envelope = json.loads(path.read_text())
    payload = base64.b64decode(envelope["payload"])
    for changes, code in (
        ({"payload": base64.urlsafe_b64encode(payload).decode(), "unknown": 1}, 0),
        ({"signatures": [{"sig": "!"}, *envelope["signatures"]]}, 0),
        ({"payload": base64.b64encode(payload.replace(b'"deny":1', b'"deny":0')).decode()}, 1),
        ({"payloadType": "application/json"}, 1),
        ({"signatures": []}, 1),
    ):
        path.write_text(json.dumps(envelope | changes))
        cli("verify", path, "--key", key, expect=code)
