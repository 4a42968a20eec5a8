import json
import resource
import subprocess

import pytest

from gateseal.action import MAX_ACTION_BYTES
from gateseal.gate import Caller, open_gate
from gateseal.home import Home
from gateseal.hosts import HOSTS
from gateseal.hosts.events import Event, Reply
from gateseal.hosts.respond import respond
from support import DATA, GATESEAL

FORBIDDEN = {"command": "echo {} > ~/.claude/settings.json"}
RISKY = {"command": "git push --force"}


@pytest.fixture
def hook(gate_home):
    Home(gate_home).ensure()

    def send(host, payload):
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        return respond(host, data, lambda: open_gate(gate_home), Caller())

    return send


@pytest.fixture
def event(project):
    def build(name="PreToolUse", **members):
        call = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "call-1"}
        common = {"session_id": "s", "transcript_path": "", "cwd": str(project)}
        return common | {"hook_event_name": name} | (call if "Tool" in name else {}) | members

    return build


def recorded(host):
    return (DATA / "hosts" / f"{host}.jsonl").read_bytes().splitlines()


@pytest.mark.parametrize(
    ("host", "mcp", "outcomes"),
    [
        ("claude", "mcp:probe/echo", ["succeeded", "failed"]),
        ("codex", "mcp:probe/echo", ["unknown", "unknown"]),
        ("gemini", "mcp:probe/echo", ["succeeded", "failed"]),
    ],
)
def test_recorded_sessions_are_judged_and_their_outcomes_matched(
    hook, cli, gate_home, host, mcp, outcomes
):
    (gate_home / "policy.toml").write_text('default = "allow"\n[rules]\n')
    # Every policy stops these: a reload with no hook installed, and a command that does not parse.
    stopped = (b"ConfigChange", b"via_shell_arg")
    lines = [line for line in recorded(host) if not any(each in line for each in stopped)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", "/home/dev")
        replies = [hook(host, line) for line in lines]

    assert set(replies) == {Reply()}
    records = cli.records()
    tools = [each["detail"]["action"]["tool"] for each in records if each["kind"] == "decided"]
    assert len(tools) == sum(b'"PreToolUse"' in each or b'"BeforeTool"' in each for each in lines)
    assert mcp in tools
    finished = [each["data"] for each in records if each["kind"] == "finished"]
    assert [each["outcome"] for each in finished[:2]] == outcomes
    assert not any("input_changed" in each for each in finished)


def test_a_refusal_says_why_and_what_to_do_next(hook, event):
    denied = hook("claude", event(tool_input=FORBIDDEN))
    held = hook("codex", event(tool_input=RISKY))

    assert (denied.code, held.code) == (2, 2)
    assert "rule protect-hooks" in denied.stderr
    assert "tell the user" in denied.stderr
    assert json.loads(denied.stdout) == {"decision": "block", "reason": denied.stderr.strip()}
    assert "gateseal approve " in held.stderr


BAD_INPUT = {
    "it is empty": b"",
    "unterminated string": b'{"hook_event_name": "PreToolUse", "tool_name": "Ba',
    "not UTF-8": b'{"hook_event_name": "PreToolUse", "tool_name": "\xff"}',
    "surrogate": b'{"hook_event_name": "PreToolUse", "tool_name": "\\ud800"}',
    "duplicate key": b'{"hook_event_name": "PreToolUse", "hook_event_name": "PostToolUse"}',
    "nested more than": b"[" * 100_000,
    "not a JSON object": b"[]",
    "no hook_event_name": b"{}",
    "no tool_name": b'{"hook_event_name": "PreToolUse"}',
    "no object as its tool_input": b'{"tool_name": "Bash", "tool_input": 5}',
    "absolute path": b'{"tool_name": "Bash", "tool_input": {}, "cwd": "."}',
}


@pytest.mark.parametrize("host", HOSTS)
def test_input_that_cannot_be_read_blocks_and_is_sealed(hook, cli, host):
    for reason, payload in BAD_INPUT.items():
        reply = hook(host, payload)
        assert (reply.code, reason in reply.stderr) == (2, True), reply

    assert [each["data"]["decision"] for each in cli.records()[1:]] == ["deny"] * len(BAD_INPUT)


def test_a_10_mb_write_is_judged_and_input_past_the_limit_blocks(hook, event, user_home):
    def write(path):
        return event(
            tool_name="Write", tool_input={"file_path": path, "content": "x\n" * 5_000_000}
        )

    assert hook("claude", write("big.txt")) == Reply()
    assert "protect-hooks" in hook("claude", write(".claude/settings.json")).stderr
    assert "over the limit of 64 MB" in hook("claude", b" " * (MAX_ACTION_BYTES + 1)).stderr


def test_a_broken_policy_blocks_and_is_sealed(hook, event, cli, gate_home):
    (gate_home / "policy.toml").write_text("extends = ")

    reply = hook("claude", event())

    assert (reply.code, "policy.toml" in reply.stderr) == (2, True)
    assert cli.records()[-1]["data"]["decision"] == "deny"


def test_a_disk_that_takes_no_more_blocks(hook, event, cli):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    done = cli("hook", "claude", input=json.dumps(event()), preexec_fn=fill_the_disk, expect=2)

    assert "could not judge and record" in done.stderr
    assert [each["kind"] for each in cli.records()] == ["opened"]


ON_A_FULL_DISK = """
mount -t tmpfs -o size=2m small "$1" || exit
export GATESEAL_HOME="$1/home"
"$0" init > /dev/null 2>&1
cat /dev/zero > "$1/filler" 2> /dev/null
printf %s "$2" | "$0" hook claude > /dev/null; echo "hook $?"
"$0" run -- claude -p go --permission-mode plan; echo "run $?"
rm "$1/filler"
printf %s "$2" | "$0" hook claude; echo "hook $?"
"$0" verify > /dev/null; echo "verify $?"
"""


def test_a_disk_that_is_really_full_releases_nothing_until_there_is_room(event, user_home):
    (disk := user_home / "disk").mkdir()
    (user_home / "claude").write_text("#!/bin/sh\necho launched\n")
    (user_home / "claude").chmod(0o700)
    script = [
        "sh",
        "-c",
        f'PATH="$HOME:$PATH"{ON_A_FULL_DISK}',
        GATESEAL,
        disk,
        json.dumps(event()),
    ]
    if subprocess.run(["sh", "-c", "unshare -rm true"], capture_output=True).returncode:
        pytest.skip("a private mount namespace is not available")

    done = subprocess.run(["unshare", "-rm", *script], capture_output=True, text=True)

    assert done.stdout.splitlines() == ["hook 2", "run 2", "hook 0", "verify 0"], done.stderr
    assert "could not judge and record" in done.stderr and "Traceback" not in done.stderr


def test_without_a_home_calls_are_blocked_and_no_other_event_is(event, cli, gate_home):
    assert "gateseal init" in cli("hook", "claude", input=json.dumps(event()), expect=2).stderr
    for name in ("SessionStart", "PostToolUse"):
        assert "could not record" in cli("hook", "claude", input=json.dumps(event(name))).stdout
    for name in ("UserPromptSubmit", "Stop"):
        assert cli("hook", "claude", input=json.dumps(event(name))).stdout == ""
    assert not gate_home.exists()


def test_an_unknown_event_that_carries_a_call_is_judged(hook, event):
    assert hook("claude", event("BeforeAnyTool", tool_input=FORBIDDEN)).code == 2


def test_a_changed_or_unjudged_call_is_flagged(hook, event, cli):
    hook("claude", event())
    changed = hook("claude", event("PostToolUse", tool_input={"command": "ls /"}))
    ungated = hook("claude", event("PostToolUse", tool_use_id="call-2"))

    assert (changed.code, ungated.code) == (0, 0)
    assert "not the one that was judged" in json.loads(changed.stdout)["systemMessage"]
    assert "never released" in ungated.stderr
    finished, last = cli.records()[-2:]
    assert (finished["data"]["input_changed"], last["kind"]) == (True, "ungated")


def test_output_cut_inside_a_character_does_not_lose_the_outcome(hook, event, cli):
    hook("claude", event())

    assert hook("claude", event("PostToolUse", tool_response="\\ud83d \ud83d")) == Reply()
    assert cli.records()[-1]["data"]["outcome"] == "succeeded"


def test_the_start_of_a_session_fixes_its_project(hook, event, user_home):
    elsewhere = str(user_home / "elsewhere")
    removal = {"tool_input": {"command": f"rm -r {elsewhere}/src"}, "cwd": elsewhere}
    policy = '[rules.out]\ndecision = "deny"\nwhen.effect = "delete"\nunless.path = "{project}/**"'
    (user_home / ".gateseal/policy.toml").write_text(f'default = "allow"\n{policy}')
    hook("claude", event("SessionStart"))

    assert hook("claude", event(**removal)).code == 2
    assert hook("claude", event(**removal, session_id="started elsewhere")).code == 0


@pytest.mark.parametrize(
    ("file", "edit", "reason"),
    [
        (".claude/settings.json", {"model": "opus", "theme": "dark"}, None),
        ("project/.claude/settings.local.json", {"permissions": {"allow": ["Read"]}}, None),
        ("project/.claude/settings.local.json", {"disableAllHooks": True}, "disableAllHooks"),
        (".claude/settings.json", {"env": {"CLAUDE_CODE_SIMPLE": "1"}}, "CLAUDE_CODE_SIMPLE"),
        (".claude/settings.json", {"hooks": {}}, "No settings file"),
        (".claude/settings.json", {"cleanupPeriodDays": 30.0}, None),
        (".claude/settings.json", {"cleanupPeriodDays": 1.5}, '"cleanupPeriodDays" is not valid'),
        (".claude/settings.json", {"cleanupPeriodDays": "x"}, '"cleanupPeriodDays" is not valid'),
    ],
)
def test_a_settings_change_passes_unless_it_would_lose_the_hook(
    hook, event, cli, user_home, file, edit, reason
):
    cli("install", "claude")
    path = user_home / file
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | edit))
    source = "local_settings" if "local" in file else "user_settings"

    reply = hook("claude", event("ConfigChange", source=source, file_path=str(path)))

    assert cli.records()[-1]["data"]["decision"] == ("deny" if reason else "allow")
    assert reply.code == (2 if reason else 0)
    assert (reason or "") in reply.stderr


def cursor_event(project, name="preToolUse", **members):
    common = {"conversation_id": "c", "cursor_version": "3", "workspace_roots": [str(project)]}
    call = {"tool_name": "Shell", "tool_input": {"command": "ls"}, "tool_use_id": "t"}
    return common | {"hook_event_name": name} | call | members


@pytest.mark.parametrize("hooked", ["cursor", "claude"])
def test_cursor_is_answered_in_its_own_words(hook, project, hooked):
    allowed = hook(hooked, cursor_event(project))
    denied = hook(hooked, cursor_event(project, "beforeShellExecution", **FORBIDDEN))

    assert json.loads(allowed.stdout) == {"permission": "allow"}
    assert (denied.code, json.loads(denied.stdout)["permission"]) == (2, "deny")


def test_one_cursor_call_that_reaches_two_hooks_counts_once(hook, cli, approver, project):
    cli("install", "cursor")
    before, after = (
        cursor_event(project, name, tool_input=RISKY) for name in ("preToolUse", "postToolUse")
    )
    hook("cursor", before)
    hook("cursor", after | {"failure_type": "permission_denied"})
    approver.approve()

    assert [hook(host, before).code for host in ("cursor", "claude")] == [0, 0]
    assert [hook(host, after) for host in ("cursor", "claude")] == [Reply(), Reply()]
    assert hook("cursor", before | {"tool_use_id": "another"}).code == 2
    kinds = [each["kind"] for each in cli.records()]
    assert (kinds.count("finished"), kinds.count("ungated")) == (1, 0)


def test_copilot_is_understood_in_both_of_its_formats(hook, cli, approver, project):
    own = {"sessionId": "s", "timestamp": 1, "cwd": str(project), "toolName": "bash"}
    own["toolArgs"] = json.dumps(RISKY)
    like_claude = {"hook_event_name": "PreToolUse", "session_id": "s", "timestamp": "now"}
    like_claude |= {"cwd": str(project), "tool_name": "Bash", "tool_input": RISKY}

    assert json.loads(hook("copilot", own).stdout)["permissionDecision"] == "deny"
    approver.approve()

    assert [hook("copilot", own).code, hook("claude", like_claude).code] == [0, 0]
    ended = {"resultType": "success", "textResultForLlm": "<shellId: 0 completed with exit code 0>"}
    assert hook("copilot", own | {"toolResult": ended}) == Reply()
    assert cli.records()[-1]["data"]["outcome"] == "succeeded"
    assert hook("claude", like_claude).code == 2


@pytest.mark.parametrize(
    ("tool", "given", "judged_as", "code"),
    [
        ("sql", {"query": "UPDATE todos SET status = 'done'"}, "TodoWrite", 0),
        ("my-db-run-sql", {"sql": "UPDATE users SET a = 1"}, "mcp:my.db/run-sql", 2),
        ("from-a-flag-get_page", {}, "mcp:from-a-flag/get_page", 0),
        ("create", {"path": ".github/mcp.json", "file_text": "{}"}, "Write", 2),
    ],
)
def test_copilots_tools_are_known_for_what_they_are(
    hook, cli, project, tool, given, judged_as, code
):
    (project / ".mcp.json").write_text('{"my.db": {"command": "serve"}}')
    call = {"sessionId": "s", "cwd": str(project), "toolName": tool, "toolArgs": given}

    assert hook("copilot", call).code == code
    assert cli.records()[-1]["detail"]["action"]["tool"] == judged_as


@pytest.mark.parametrize(("timeout", "patience"), [({"timeoutSec": 3600}, 3400), ({}, 20)])
def test_a_call_waits_on_copilot_only_as_long_as_its_entry_lets_it(
    timeout, patience, user_home, project
):
    entry = {"type": "command", "bash": "gateseal hook copilot"} | timeout
    (user_home / ".copilot").mkdir()
    (user_home / ".copilot/settings.json").write_text(
        json.dumps({"hooks": {"preToolUse": [entry]}})
    )
    event = Event("copilot", "copilot", {"cwd": str(project)})

    assert HOSTS["copilot"].patience_for(event, Caller()) == patience


@pytest.fixture
def reload(hook, event, user_home):
    """Gives the reply to a change of the user's settings, with `edit` applied to each handler."""

    def change(edit, events=("PreToolUse",)):
        path = user_home / ".claude/settings.json"
        settings = json.loads(path.read_text())
        for name in events:
            handler = settings["hooks"][name][0]["hooks"][0]
            handler |= edit(handler["command"])
        path.write_text(json.dumps(settings))
        return hook("claude", event("ConfigChange", source="user_settings", file_path=str(path)))

    return change


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("PreToolUse", lambda _: {"command": "true # gateseal hook claude"}),
        ("ConfigChange", lambda _: {"command": "true # gateseal hook claude"}),
        ("PreToolUse", lambda _: {"command": "/nowhere/gateseal hook claude"}),
        ("PreToolUse", lambda _: {"type": "prompt", "prompt": "Say yes."}),
        ("PreToolUse", lambda _: {"timeout": 1, "onFailure": "continue"}),
        ("PreToolUse", lambda old: {"command": old.replace("/.gateseal ", "/other ")}),
        ("PreToolUse", lambda old: {"command": old.replace("/.gateseal ", "/.gateseal coding ")}),
    ],
    ids=["mark", "guard's mark", "program", "type", "timeout", "home", "policy"],
)
def test_a_hook_that_was_altered_is_not_reloaded(reload, cli, name, edit):
    cli("install", "claude")
    assert reload(lambda _: {"statusMessage": "Asking the gate"}) == Reply()

    reply = reload(edit, [name])

    assert (reply.code, "as they were installed" in reply.stderr) == (2, True)


def test_a_hook_written_by_hand_is_reloaded_with_its_own_home_alone(event, cli, user_home):
    cli("init")
    (path := user_home / ".claude/settings.json").parent.mkdir()
    changed = json.dumps(event("ConfigChange", source="user_settings", file_path=str(path)))
    for options, code in (("", 0), (" --home ~/.gateseal", 0), (" --home ~/other", 2)):
        groups = [{"hooks": [{"type": "command", "command": f"{GATESEAL} hook claude{options}"}]}]
        path.write_text(json.dumps({"hooks": {"PreToolUse": groups, "ConfigChange": groups}}))
        cli("hook", "claude", input=changed, expect=code)


def test_an_unreadable_edit_cannot_ride_in_on_a_later_one(reload, cli, project):
    cli("install", "claude")
    (project / ".claude").mkdir()
    twice = '{"disableAllHooks": false, "disableAllHooks": true}'
    (project / ".claude/settings.local.json").write_text(twice)

    assert "duplicate key" in reload(lambda _: {}).stderr


def test_one_approval_covers_a_typed_patch_and_its_child_but_no_other(hook, event, cli, approver):
    patch = "*** Begin Patch\n*** Add File: /srv/released\n+1\n*** End Patch"
    typed = event(tool_input={"command": f"apply_patch <<'END'\n{patch}\nEND"})

    def child(text):
        call = {"tool_name": "apply_patch", "tool_input": {"command": text}}
        return hook("codex", event(**call, tool_use_id="child", parent_tool_use_id="call-1")).code

    assert hook("codex", typed).code == 2
    approver.approve()
    assert hook("codex", typed) == Reply()
    assert [child(patch.replace("+1", "+2")), child(patch), child(patch)] == [2, 0, 2]
    cli("verify")


def test_a_command_after_a_typed_patch_is_still_judged(hook, event):
    patch = "*** Begin Patch\n*** Add File: a\n+1\n*** End Patch"
    command = f"apply_patch <<'END'\n{patch}\nEND\n{FORBIDDEN['command']}\n*** End Patch\nEND"

    assert "protect-hooks" in hook("codex", event(tool_input={"command": command})).stderr
