"""Cursor and Cline. Only Cline's sessions are recordings: the rest follow descriptions."""

import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing, suppress

import pytest

from gateseal.errors import InputError
from gateseal.evidence.transcripts.files import Transcript
from gateseal.evidence.transcripts.items import Call
from gateseal.gate import Caller, Gatekeeper
from gateseal.home import Home
from gateseal.hosts.respond import respond
from gateseal.policy import PolicySource
from gateseal.store.rows import Selection
from support import DATA

FORCE_PUSH = "git push --force origin main"
FINISHED, REFUSED = "1798685977004_ayhpb", "1798685967481_othyh"


@pytest.fixture(autouse=True)
def home(gate_home, monkeypatch):
    for name in ("XDG_CONFIG_HOME", "CLINE_DIR", "CLINE_DATA_DIR", "CLINE_SESSION_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    return Home(gate_home).ensure()


@pytest.fixture
def settings(user_home):
    return user_home / ("Library/Application Support" if sys.platform == "darwin" else ".config")


def sealed(*items):
    found = Home().store.records(Selection(kind="transcript"))
    told = [each.read_body().data | each.read_detail() for each in found]
    return [each for each in told if each["item"] in items]


def texts():
    return [(each["item"], each["text"]) for each in sealed("prompt", "reasoning", "reply")]


def calls():
    return [(each["tool"], each["gate"], each["failed"]) for each in sealed("call")]


def stops(cli, *path):
    return cli.json("policy", "replay", "coding", "--transcripts", *path)["decisions"]


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


# Cline


@pytest.fixture
def sessions(user_home):
    source, target = DATA / "transcripts" / "cline", user_home / ".cline" / "data" / "sessions"
    return shutil.copytree(source, target, copy_function=shutil.copy)


def test_clines_real_sessions_are_found_and_sealed_once(cli, sessions):
    refused, finished = cli.json("ingest")["conversations"]

    assert (refused["session"], refused["waiting"]) == (REFUSED, 1)
    assert (finished["tokens"]["input"], finished["tokens"]["output"]) == (21, 9)
    assert texts() == [("prompt", "Begin now.")] * 2
    assert calls() == [
        ("run_commands", "not run", True),
        ("Edit", "not run", True),
        ("mcp:my-b/echo-it", "ungated", False),
        ("run_commands", "ungated", True),
        ("Edit", "ungated", False),
        ("submit_and_exit", "exempt", False),
    ]
    assert {each["model"] for each in sealed("call")} == {"scripted"}
    assert cli.json("ingest", sessions)["sealed"] == 0
    cli("verify")


@pytest.mark.parametrize(
    "input",
    [
        {"commands": ["ls", FORCE_PUSH]},
        {"cmd": FORCE_PUSH},
        [FORCE_PUSH],
        FORCE_PUSH,
    ],
)
def test_a_cline_session_is_replayed_in_its_own_folder(cli, sessions, input):
    file = sessions / FINISHED / f"{FINISHED}.messages.json"
    session = json.loads(file.read_text())
    session["messages"][2]["content"][0]["input"] = input

    replay = cli.json("policy", "replay", "coding", "--transcripts", save(file, session))

    assert replay["decisions"] == {"allow": 1, "ask": 1, "deny": 0}
    assert all(each["rule"].startswith("git-") for each in replay["rules"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:200], "is not whole JSON"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "not of version 1"),
    ],
)
def test_a_session_that_cannot_be_read_keeps_no_other_from_being_sealed(
    cli, sessions, change, cause
):
    file = sessions / REFUSED / f"{REFUSED}.messages.json"
    file.write_text(change(file.read_text()))

    assert cause in cli("ingest", expect=2).stderr
    assert len(calls()) == 3


@pytest.fixture
def task(settings, project):
    folder = settings / "Code/User/globalStorage/saoudrizwan.claude-dev/tasks/1700"
    request = ("say", "api_req_started", '{"tokensIn": 5, "tokensOut": 2, "cacheReads": 10}')
    shown = [
        ("say", "text", "Tidy up."),
        request,
        ("say", "reasoning", "First look."),
        ("say", "tool", '{"tool": "readFile", "path": "a.py", "content": "/p/a.py"}'),
        request,
        ("ask", "command", f"{FORCE_PUSH}REQ_APP"),
        request,
        ("ask", "tool", '{"tool": "newFileCreated", "path": "b.py", "content": "x = 1"}'),
        request,
        ("ask", "command", "make"),
        ("say", "command_output", "ok"),
        request,
        ("ask", "use_mcp_server", '{"serverName": "db", "toolName": "get", "arguments": "{}"}'),
        ("say", "completion_result", "Done.HAS_CHANGES"),
    ]
    messages = [
        {"ts": 1700 + n, kind: word, "text": text} for n, (kind, word, text) in enumerate(shown)
    ]
    write = {"type": "tool_use", "id": "t", "input": {"path": f"{project}/b.py"}}
    denied = "The user denied this operation."
    history = [
        ("user", {"text": f"\n# Current Working Directory ({project}) Files\n"}),
        ("user", {"text": f"[execute_command for '{FORCE_PUSH}'] Result:\n{denied}"}),
        ("assistant", write),
        ("user", {"type": "tool_result", "tool_use_id": "t", "content": "Saved."}),
    ]
    save(
        folder / "api_conversation_history.json", [{"role": r, "content": [b]} for r, b in history]
    )
    save(folder / "task_metadata.json", {"model_usage": [{"model_id": "a-model"}]})
    return save(
        folder / "ui_messages.json",
        [*messages, {"ts": 1800, "say": "text", "text": "Hal", "partial": True}],
    )


def test_an_older_cline_task_tells_a_question_from_its_answer(cli, task):
    [told] = cli.json("ingest")["conversations"]

    assert (told["session"], told["tokens"]["input"], told["tokens"]["cached"]) == ("1700", 75, 50)
    assert texts() == [("prompt", "Tidy up."), ("reasoning", "First look."), ("reply", "Done.")]
    assert [call[:2] for call in calls()] == [
        ("read_file", "ungated"),
        ("execute_command", "not run"),
        ("write_to_file", "ungated"),
        ("execute_command", "ungated"),
        ("mcp:db/get", "unknown"),
    ]
    assert sealed("call")[1]["input"] == {"command": FORCE_PUSH}
    assert sealed("usage")[0]["model"] == "a-model"
    assert cli.json("ingest", task)["sealed"] == 0
    assert stops(cli) == {"allow": 4, "ask": 1, "deny": 0}


# Cursor


def ran(name, params, status="completed", **members):
    told = {"name": name, "params": json.dumps(params), "rawArgs": "", "status": status}
    return {"type": 2, "toolFormerData": told | members}


@pytest.fixture
def editor(settings, project):
    """Its database stays open, with its newest rows only in the write-ahead log."""
    path = settings / "Cursor/User/globalStorage/state.vscdb"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode=WAL")
        database.execute(
            "CREATE TABLE cursorDiskKV (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB)"
        )

        def keep(name, *bubbles, **members):
            composer = members | {
                "fullConversationHeadersOnly": [{"bubbleId": f"b{n}"} for n in range(len(bubbles))],
                "workspaceIdentifier": {"uri": {"fsPath": str(project)}},
            }
            rows = {f"bubbleId:{name}:b{n}": bubble for n, bubble in enumerate(bubbles)}
            for key, value in (rows | {f"composerData:{name}": composer}).items():
                database.execute(
                    "INSERT INTO cursorDiskKV VALUES (?, ?)", [key, json.dumps(value).encode()]
                )
            return path

        database.execute("INSERT INTO cursorDiskKV VALUES ('composerData:empty', NULL)")
        yield keep


def hook(home, project, tool, **input):
    event = {
        "hook_event_name": "preToolUse",
        "conversation_id": "c1",
        "tool_use_id": tool + str(input),
    }
    event |= {"workspace_roots": [str(project)], "tool_name": tool, "tool_input": input}
    keeper = Gatekeeper(home, PolicySource("coding"))
    respond("cursor", json.dumps(event).encode(), lambda: keeper, Caller(patience=0))


def test_cursors_database_is_compared_with_what_its_hooks_saw(cli, home, editor, project):
    hook(home, project, "Shell", command="make")
    hook(home, project, "Read", file_path=f"{project}/a.py")
    hook(home, project, "Shell", command=FORCE_PUSH)
    bubbles = [
        {"type": 1, "text": "Ship it."},
        {"type": 2, "text": "Yes.", "thinking": {"text": "Hm."}, "tokenCount": {"inputTokens": 9}},
        ran("run_terminal_command_v2", {"command": "make", "cwd": ""}, result='{"exitCode": 2}'),
        ran("read_file_v2", {"targetFile": "a.py"}),
        ran("run_terminal_command_v2", {"command": FORCE_PUSH}, result='{"rejected": true}'),
        ran("list_dir_v2", {}),
        ran("edit_file_v2", {"relativeWorkspacePath": "b.py"}, "loading"),
    ]
    database = editor("c1", *bubbles)
    editor("old", {"type": 1, "text": "Long ago."}, lastUpdatedAt=1000)

    [told] = cli.json("ingest", "--strict")["conversations"]

    assert (told["session"], told["waiting"], told["tokens"]["input"]) == ("c1", 1, 9)
    assert texts() == [("prompt", "Ship it."), ("reasoning", "Hm."), ("reply", "Yes.")]
    assert calls() == [
        ("Shell", "as judged", True),
        ("Read", "as judged", False),
        ("Shell", "refused", True),
        ("list_dir", "exempt", False),
    ]
    editor("c1", *bubbles[:-1], ran("edit_file_v2", {"relativeWorkspacePath": "b.py"}))
    assert "ungated   Write" in cli("ingest", "--strict", database / "c1", expect=1).stdout
    assert cli.json("ingest", database)["sealed"] == 1
    assert stops(cli) == stops(cli, database) == {"allow": 3, "ask": 1, "deny": 0}


@pytest.fixture
def chat(user_home, project):
    name = re.sub(r"[^A-Za-z0-9]+", "-", str(project)).strip("-")
    path = user_home / ".cursor" / "projects" / name / "agent-transcripts" / "c1" / "c1.jsonl"
    path.parent.mkdir(parents=True)
    said = [
        ("user", {"text": "<timestamp>Friday</timestamp><user_query>\nShip it.\n</user_query>"}),
        (
            "assistant",
            {"type": "tool_use", "name": "StrReplace", "input": {"path": f"{project}/a"}},
        ),
        ("assistant", {"type": "tool_use", "name": "Shell", "input": {"command": FORCE_PUSH}}),
        ("assistant", {"type": "text", "text": "Done."}),
    ]
    lines = [{"role": role, "message": {"content": [block]}} for role, block in said]
    path.write_text("".join(f"{json.dumps(line)}\n" for line in [*lines, {"type": "turn_ended"}]))
    return path


def test_cursors_agent_transcript_is_sealed_and_replayed(cli, home, chat, project, monkeypatch):
    hook(home, project, "Write", file_path=f"{project}/a", content="x")
    monkeypatch.chdir(chat.parent)

    cli("ingest", "--strict")

    assert texts() == [("prompt", "Ship it."), ("reply", "Done.")]
    assert calls() == [("Write", "as judged", False), ("Shell", "unknown", False)]
    assert stops(cli) == {"allow": 1, "ask": 1, "deny": 0}
    assert Transcript(chat).reader.started_in() == str(project)


def test_a_conversation_that_cursor_wrote_twice_is_sealed_once(cli, editor, chat):
    editor("c1", {"type": 1, "text": "Ship it."})

    cli("ingest")

    assert texts() == [("prompt", "Ship it.")]


def test_a_database_that_is_not_cursors_is_named_as_that(cli, editor, project):
    with closing(sqlite3.connect(other := project / "state.vscdb")) as database:
        database.execute("CREATE VIEW cursorDiskKV AS SELECT 1 AS key, 1 AS value")

    assert "is not Cursor's" in cli("ingest", other, expect=2).stderr
    other.write_text("junk" * 100)
    assert "not a database" in cli("ingest", other, expect=2).stderr
    assert "has no conversation c9" in cli("ingest", editor("c1") / "c9", expect=2).stderr


def spoilt(value):
    """The value, with each member in turn replaced by one of another type."""
    yield from (None, 1e300, "x", [[]], {"a": None})
    if isinstance(value, dict):
        yield from (value | {key: new} for key in value for new in spoilt(value[key]))
    elif isinstance(value, list):
        for at, member in enumerate(value):
            yield from ([*value[:at], new, *value[at + 1 :]] for new in spoilt(member))


def read_through(path):
    with suppress(InputError):
        transcript = Transcript(path)
        for item in transcript.items(ended=True):
            assert isinstance(item.time + item.session + item.model, str)
            if isinstance(item, Call):
                assert isinstance(transcript.reader.input_at_hook(item), dict | None)


def test_no_member_is_taken_to_have_its_type(sessions, task, editor):
    session = sessions / FINISHED / f"{FINISHED}.messages.json"
    history = task.with_name("api_conversation_history.json")
    for file, read in ((session, session), (task, task), (history, task)):
        whole = json.loads(file.read_text())
        for value in spoilt(whole):
            save(file, value)
            read_through(read)
        save(file, whole)
    bubble = ran("read_file", {}, result={"exitCode": 1}, additionalData={"status": "error"})
    read_through(editor("c1", *spoilt(bubble | {"createdAt": 1, "thinking": {"text": "a"}})) / "c1")
