import json
import os
import subprocess

import pytest

from gateseal.evidence.transcripts import ingest
from gateseal.gate import Caller, Gatekeeper
from gateseal.home import Home
from gateseal.hosts.respond import respond
from gateseal.ledger.details import LONGEST_KEPT
from gateseal.policy import PolicySource
from support import DATA, GATESEAL, forks

HOSTS = ("claude", "codex", "gemini")
SECRET = "ghp_" + "a1B2" * 9
TYPED = 'write_stdin {"chars":"touch via_stdin; exit\\\\n"}'
HELD = "Bash open('via_shell_arg', 'w')"  # no shell's syntax, so every policy holds it


@pytest.fixture(autouse=True)
def home(gate_home):
    return Home(gate_home).ensure()


def lines_of(name):
    return (DATA / "transcripts" / f"{name}.jsonl").read_text().splitlines(keepends=True)


def replay_hooks(home, host, *, without=None, denying="nothing", payloads=None):
    rules = {"test": {"decision": "deny", "when": {"input.command": denying}}}
    keeper = Gatekeeper(home, PolicySource({"default": "allow", "rules": rules}))
    for payload in payloads or lines_of(f"{host}-hooks"):
        if not (without and without in payload):
            respond(host, payload.encode(), lambda: keeper, Caller())


@pytest.fixture
def write(project):
    def save(lines, name="transcript.jsonl"):
        path = project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(x if isinstance(x, str) else json.dumps(x) + "\n" for x in lines))
        return path

    return save


def said(kind, uuid, *content, **members):
    message = {"role": kind, "content": list(content)}
    return {
        "type": kind,
        "uuid": uuid,
        "sessionId": "s1",
        "cwd": "/p",
        "message": message,
    } | members


def call_lines(call_id, command, **result):
    use = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}}
    outcome = {"type": "tool_result", "tool_use_id": call_id, "content": "out", **result}
    return [said("assistant", f"a-{call_id}", use), said("user", f"u-{call_id}", outcome)]


def hook(event, call_id, command):
    told = {"hook_event_name": event, "session_id": "s1", "cwd": "/p", "tool_use_id": call_id}
    return json.dumps(told | {"tool_name": "Bash", "tool_input": {"command": command}})


def problems(result):
    return [(finding.problem, finding.summary) for finding in result.findings]


@pytest.mark.parametrize(
    ("host", "as_judged", "found"),
    [
        ("claude", 13, []),
        ("gemini", 11, []),
        ("codex", 11, [("ungated", TYPED), ("ungated", HELD)]),
    ],
)
def test_a_gated_session_has_only_the_finding_that_is_really_there(
    home, write, host, as_judged, found
):
    replay_hooks(home, host)
    result = ingest(home, write(lines_of(host)))
    assert (problems(result), result.calls["as judged"]) == (found, as_judged)


@pytest.mark.parametrize("host", HOSTS)
def test_a_call_that_no_hook_saw_is_ungated(home, write, host):
    replay_hooks(home, host, without="exit 3")
    [finding, *_] = ingest(home, write(lines_of(host))).findings
    assert finding.problem == "ungated" and finding.summary.endswith("exit 3")


@pytest.mark.parametrize("host", HOSTS)
def test_a_call_that_ran_in_spite_of_a_refusal_is_ungated(home, write, host):
    replay_hooks(home, host, denying="exit 3")
    [finding, *_] = ingest(home, write(lines_of(host))).findings
    assert finding.problem == "ungated"
    assert home.store.record(finding.decided).read_body().data["decision"] == "deny"


@pytest.mark.parametrize(
    ("host", "judged", "ran"),
    [
        ("claude", "exit 3", "exit 4"),
        ("codex", "exit 3", "exit 4"),
        ("codex", "moved.txt", "other"),
    ],
)
def test_a_call_that_ran_with_other_input_is_changed(home, write, host, judged, ran):
    replay_hooks(home, host)
    result = ingest(home, write(line.replace(judged, ran) for line in lines_of(host)))
    assert result.calls["changed"] == 1 and ran in result.findings[0].summary


def test_one_decision_accounts_for_one_call(home, write):
    replay_hooks(home, "gemini")
    lines = lines_of("gemini")
    again = [line.replace("0468ca3d", "11111111") for line in lines if "0468ca3d" in line]
    ingest(home, write(lines))
    assert problems(ingest(home, write(lines + again))) == [("ungated", "run_shell_command exit 3")]


def test_a_refused_call_is_no_finding_and_what_a_hook_reported_is_marked(cli, home, write):
    payloads = [hook("PreToolUse", "1", "no"), hook("PreToolUse", "2", "ls")]
    payloads += [hook("PostToolUse", "2", "ls /"), hook("PostToolUse", "3", "id")]
    replay_hooks(home, "claude", denying="no", payloads=payloads)
    blocked = call_lines("1", "no", is_error=True, content="PreToolUse:Bash hook error: no")
    ingest(home, write(blocked + call_lines("2", "ls") + call_lines("3", "id")))
    calls = [record["data"] for record in cli.records() if record["kind"] == "transcript"]
    assert [(call["gate"], "reported" in call) for call in calls] == [
        ("refused", False),
        ("changed", True),
        ("ungated", True),
    ]


def test_a_conversation_is_sealed_masked_linked_and_marked_as_after_the_fact(cli, write):
    thinking = said("assistant", "2", {"type": "thinking", "thinking": f"I will use {SECRET}"})
    thinking["message"] |= {"id": "m", "usage": {"input_tokens": 7, "output_tokens": 2}}
    prompt = said("user", "1", {"type": "text", "text": f"deploy with {SECRET}"})
    cli("ingest", write([prompt, thinking, *call_lines("c", f"gh auth {SECRET}", content="ten")]))

    prompt, reasoning, usage, call = (r for r in cli.records() if r["kind"] == "transcript")
    assert prompt["detail"]["text"] == "deploy with [masked]"
    assert reasoning["detail"]["text"] == "I will use [masked]"
    assert usage["data"]["tokens"] == {"input": 7, "output": 2, "cached": 0, "reasoning": 0}
    assert call["data"]["prompt"] == prompt["seq"] and call["data"]["after_the_fact"]
    assert call["detail"]["output"]["bytes"] == 3 and SECRET not in cli("export").stdout
    cli("verify")


@pytest.mark.parametrize("host", HOSTS)
def test_a_growing_transcript_ends_up_sealed_as_a_whole_one_is(home, user_home, write, host):
    text = "".join(lines_of(host))
    sealed = 0
    for end in (*range(2500, len(text), 1777), len(text), len(text)):
        result = ingest(home, write([text[:end]]))
        sealed += result.sealed
        assert not result.unreadable and "rewritten" not in dict(problems(result))
    whole = ingest(Home(user_home / "other").ensure(), write([text]))
    assert (result.sealed, sealed, result.items) == (0, whole.sealed, whole.items)
    assert whole.items["prompt"] >= 1 and whole.items["reply"] >= 1


def test_one_message_counts_its_tokens_once(home, write):
    assert ingest(home, write(lines_of("claude"))).tokens["input"] == 130


def test_several_at_once_seal_each_item_once(cli, write):
    path = write(line for number in range(300) for line in call_lines(str(number), "ls"))
    command = [GATESEAL, "ingest", path]
    for process in [forks.popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]:
        assert process.wait() == 0
    assert sum(record["kind"] == "transcript" for record in cli.records()) == 300


def test_an_edit_after_sealing_is_reported(home, write):
    ingest(home, write([said("user", "1", {"text": "delete it all"})]))
    result = ingest(home, write([said("user", "1", {"text": "tidy up"})]))
    assert (result.sealed, problems(result)) == (0, [("rewritten", "prompt: tidy up")])


def test_an_edit_past_the_text_that_was_kept_is_reported(home, write):
    start = "word " * LONGEST_KEPT
    ingest(home, write([said("user", "1", {"text": start + "delete it all"})]))
    result = ingest(home, write([said("user", "1", {"text": start + "tidy up"})]))
    assert [finding.problem for finding in result.findings] == ["rewritten"]


def test_a_call_that_names_another_tool_after_sealing_is_reported(home, write):
    lines = [json.dumps(line) + "\n" for line in call_lines("1", "ls")]
    ingest(home, write(lines))
    result = ingest(home, write([line.replace("Bash", "Glob") for line in lines]))
    assert problems(result) == [("rewritten", "Glob ls"), ("ungated", "Bash ls")]


def test_what_was_erased_is_not_sealed_again(cli, write):
    path = write([said("user", "1", {"text": "something private"})])
    cli("ingest", path)
    cli("erase", "--session", "s1", "--yes")
    assert cli.json("ingest", path)["sealed"] == 0
    assert "something private" not in cli("export").stdout


def test_a_subagents_calls_are_compared_too(home, write):
    write(call_lines("sub", "touch unseen"), "s1/subagents/agent-a.jsonl")
    result = ingest(home, write([said("user", "1", {"text": "go"})], "s1.jsonl"))
    assert problems(result) == [("ungated", "Bash touch unseen")]


def test_a_call_without_a_result_waits_until_the_session_has_ended(cli, write):
    path = write(call_lines("1", "sleep 9")[:1])
    assert cli.json("ingest", path)["conversations"][0]["waiting"] == 1
    cli("ingest", "--hook", input=json.dumps({"transcript_path": str(path)}))
    assert cli.records()[-1]["data"]["gate"] == "unknown"


def test_the_hook_never_blocks_and_is_never_silent_about_a_failure(cli, write):
    cli("ingest", "--hook", input='{"transcript_path": null}')
    for payload in ("", json.dumps({"transcript_path": str(write(["nonsense\n"]))})):
        assert "could not seal" in cli("ingest", "--hook", input=payload, expect=1).stderr


def test_findings_are_printed_safely_and_fail_only_a_strict_run(cli, write):
    path = write([*call_lines("1", "echo \x1b[2J \ud83d"), "damaged\n", *call_lines("2", "ls")])
    shown = cli("ingest", path).stdout
    assert "ungated   Bash echo \\u001b[2J ?" in shown and f"{path}:3" in shown
    cli("ingest", "--strict", path, expect=1)


def test_a_damaged_last_line_is_reported_only_if_it_is_whole(home, write):
    assert not ingest(home, write([*call_lines("1", "ls"), '{"type": '])).unreadable
    assert ingest(home, write([*call_lines("1", "ls"), '{"type": \n'])).unreadable


def test_a_folder_is_searched_and_other_files_in_it_are_skipped(cli, write, project):
    write(lines_of("codex"), "a/rollout.jsonl")
    write(['{"display": "history"}\n'], "history.jsonl")
    assert [each["host"] for each in cli.json("ingest", project)["conversations"]] == ["codex"]
    os.mkfifo(project / "pipe")
    for name in ("history.jsonl", "missing.jsonl", "pipe"):
        assert name in cli("ingest", project / name, expect=2).stderr


def test_one_unreadable_transcript_does_not_stop_the_others(cli, write, project):
    write([]).with_name("a.jsonl").write_bytes(lines_of("claude")[0].encode("utf-16") + b"\0\xd8x")
    write(call_lines("1", "touch unseen"), "b.jsonl")

    done = cli("ingest", project, expect=2)

    assert "a.jsonl is not valid text" in done.stderr and "touch unseen" in done.stdout
    assert cli.records()[-1]["data"]["gate"] == "ungated"


def test_a_transcript_is_not_its_own_subagent(home, write, project):
    write(call_lines("sub", "ls"), "s1/subagents/agent-a.jsonl")
    (project / "s1/subagents/agent-a").symlink_to("..")
    assert len(ingest(home, write(call_lines("1", "ls"), "s1.jsonl")).files) == 2


def test_codex_arguments_of_any_depth_are_sealed(home, write):
    # One of these parses just within the interpreter's limit, and is past it further down.
    depths = range(101, 1501, 7)
    calls = [
        {"type": "function_call", "call_id": str(n), "arguments": '{"a":' * n + "1" + "}" * n}
        for n in depths
    ]
    path = write({"type": "response_item", "payload": call} for call in calls)
    assert ingest(home, path, ended=True).sealed == len(depths)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("host", HOSTS)
def test_a_transcript_saved_on_windows_reads_the_same(home, write, host, encoding):
    clean = ingest(home, path := write(lines_of(host), "mes données/été 1.jsonl"))
    path.write_text("".join(lines_of(host)) + "\n\n", encoding=encoding, newline="\r\n")

    again = ingest(home, path)

    assert (again.sealed, again.unreadable) == (0, [])
    assert (again.items, again.findings) == (clean.items, clean.findings)


@pytest.mark.parametrize("order", [("first", "fork"), ("fork", "first")])
def test_calls_that_a_fork_copied_are_those_of_the_first_session(home, write, order):
    replay_hooks(home, "claude", payloads=[hook("PreToolUse", "c1", "ls")])
    use, result = call_lines("c1", "ls")
    fork = [use | {"requestSessionId": "s1"}, result, *call_lines("c2", "touch unseen")]
    files = {"first": [use, result], "fork": [line | {"sessionId": "s2"} for line in fork]}

    results = {name: ingest(home, write(files[name], name)) for name in order}

    assert problems(results["first"]) == []
    assert problems(results["fork"]) == [("ungated", "Bash touch unseen")]
    assert (results["fork"].session, sum(each.sealed for each in results.values())) == ("s2", 2)
