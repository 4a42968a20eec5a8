"""The night as a person thinks of it: sessions and actions, and not records."""

import json
import time
from contextlib import suppress

import pytest

from gateseal import Denied, Gate, clock
from gateseal.clock import HOUR, SECOND, format_time
from gateseal.home import Home
from support.browser import held_at_once, open_tab, verdict_of
from support.hosts import RealHost
from support.rig import repository
from support.undo import Agent

PUSH = {"command": "git push --force origin main"}
LISTED = "rows => rows.map(row => [+row.children[0].textContent, row.children[2].textContent])"


def listed(page, url):
    """The number and the state of each row, oldest first."""
    page.goto("about:blank")
    page.goto(url)
    assert verdict_of(page) == "unpinned"
    return dict(page.locator(".row").evaluate_all(LISTED)[::-1])


def test_each_action_is_one_row_with_its_state_and_the_overview_leads_to_it(
    page, approver, export, project, user_home, gate_home
):
    def bash(command, **more):
        return held_at_once(gate, "Bash", {"command": command}, session="night", **more)

    gate, other = Gate(), repository(user_home / "other")
    repository(project)
    approver.approve(bash(PUSH["command"]))
    with gate.enforce("Bash", PUSH, session="night"):
        pass
    approver.approve(bash("npm publish"))
    approver.reject(bash("cargo publish"))
    bash("twine upload a"), bash("twine upload a")
    with suppress(OSError), gate.enforce("Bash", {"command": "make"}, session="night"):
        raise OSError
    with suppress(Denied):
        gate.enforce("Bash", {"command": "rm -rf ~"}, session="night")
    gate.enforce("WebFetch", {"url": "https://pypi.org/simple/"}, session="night")
    gate.enforce("Write", {"file_path": f"{other}/src/a.py"}, session="day", cwd=other)
    Agent(project, 'extends = "coding"\n[approval]\nticket_seconds = 1\n').script("echo > made.txt")
    bash("gem push a")
    time.sleep(1)
    url = export()

    assert list(listed(page, f"{url}#session=night").values()) == [
        *("ran", "approved", "rejected", "waiting", "failed", "denied", "released", "ran"),
        "expired",
    ]
    for only in ("state=waiting", f"project={other}", "effect=reach&state=released"):
        assert len(listed(page, f"{url}#{only}")) == 1, only
    assert list(listed(page, f"{url}#project={other}&effect=write").values()) == ["released"]
    assert page.text_content(".row .path") == "src/a.py"

    page.goto(url)
    night = page.locator(".night", has_text="Session night")
    for part, expected in {
        "Waiting for you": ["twine upload a"],
        "Changed": ["made.txt"],
        "Refused or failed": ["gem push a", "rm -rf ~", "make", "cargo publish"],
    }.items():
        night.wait_for()
        assert (
            night.get_by_role("region", name=part).locator("code").all_text_contents() == expected
        )
    assert page.locator(".project").all_text_contents() == [str(project), str(other)]
    night.get_by_role("region", name="Hosts reached").get_by_text("pypi.org").click()
    assert "https://pypi.org/simple/" in page.text_content(".record .block")


def test_the_path_search_agrees_with_the_log(page, export, project, cli):
    agent = Agent(repository(project))
    for command in (
        "mkdir -p src/deep docs",
        "touch src/a.py src/deep/b.py docs/a.md",
        "cat src/*.py",
        "cat src/[!a]*/?.p[x-z]",
        "grep -r x src; true",
        "cat **/b.py; true",
        "rm -r docs",
    ):
        agent.run(command)
    agent.script("echo > src/a.py")
    url, answers = export(), set()

    for path in ("src/a.py", f"{project}/src/deep/b.py", "src/", "./docs/../docs/a.md", "src/a"):
        logged = map(json.loads, cli("log", "--path", path, "--json").stdout.splitlines())
        expected = [record["seq"] for record in logged if record["kind"] == "decided"]
        assert list(listed(page, f"{url}#path={path}")) == expected, path
        answers.add(tuple(expected))
    assert len(answers) == 5


def test_only_what_was_erased_says_so_and_it_can_be_found(page, gate, export, cli):
    seqs = []
    for session in ("private", "kept"):
        with gate.enforce("Bash", {"command": f"echo {session}"}, session=session) as permit:
            seqs.append(permit.seq)
    with Home().writer.entry() as entry:
        bare = entry._append("decided", {"decision": "deny", "rules": []})
    cli("erase", seqs[0])
    gone = [each["seq"] for each in cli.records() if each["seq"] >= seqs[0] and not each["detail"]]
    url = export()

    listed(page, f"{url}#rows=records")
    saying_so = page.locator(".row", has_text="(detail erased)").evaluate_all(LISTED)
    assert sorted(dict(saying_so)) == [seq for seq in gone if seq != bare]
    assert seqs[0] in listed(page, f"{url}#q=erased&record={bare}")
    assert "erased" not in page.inner_text(".record")
    open_tab(page, "Sessions")
    page.get_by_text("Actions whose details are erased").click()
    page.wait_for_selector(".chip")
    assert list(dict(page.locator(".row").evaluate_all(LISTED))) == seqs[:1]


def test_a_transcript_sealed_hours_later_keeps_its_own_times(page, export, project, monkeypatch):
    start, gate = clock.now() - 7 * HOUR, Gate()
    repository(project)
    for moment in (start + SECOND, start + 2 * HOUR):
        with monkeypatch.context() as then:
            then.setattr(clock, "now", lambda moment=moment: moment)
            gate.enforce("Bash", {"command": "ls"}, session="night")
    with Home().writer.entry() as entry:
        said = {"session": "night", "time": format_time(start), "summary": "prompt: Tidy up"}
        entry._append("transcript", {"item": "prompt"}, said)
        entry._append("transcript", {"item": "usage"}, {"session": "night", "time": ""})

    states = listed(page, f"{export()}#session=night").values()
    assert list(states) == ["prompt", "released", "released"]
    open_tab(page, "Sessions")
    card = page.text_content(".sessions a")
    assert f"Tidy up{project}" in card
    assert "\u00b7 2 h" in card


@pytest.mark.slow
def test_a_real_hosts_held_and_retried_call_is_told_once(page, user_home, request, export, cli):
    host = RealHost("claude", user_home)
    host.gateseal("install", "claude", "--ingest")
    rule = '[rules.marks]\ndecision = "ask"\nwhen = { program = "touch" }\n'
    Home().policy_file.write_text(f'extends = "coding"\n{rule}')
    approver = request.getfixturevalue("approver")
    host.run([host.shell("touch mark")])
    approver.approve()
    host.run([host.shell("touch mark")])
    calls = [each for each in cli.records() if each["data"].get("item") == "call"]
    assert [each["data"]["gate"] for each in calls] == ["refused", "as judged"]

    assert list(listed(page, f"{export()}#tool=Bash").values()) == ["ran"]
    page.click(".row")
    told = page.text_content(".story")
    for words in ("Begin.", "2 sessions", "It ran and succeeded", "as judged"):
        assert words in told
    assert "refused" not in told
