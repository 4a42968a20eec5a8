import pytest

from gateseal.effects import host_paths, tool_names
from support.effects import judge, surroundings_of


def described(call, **options):
    return [effect.describe() for effect in judge(call, **options).effects]


def test_each_effect_names_the_part_of_the_command_that_causes_it():
    found = judge("cd src && sudo rm -r ../old > log").effects

    assert [(each.kind, each.path or each.program, each.risks) for each in found[1:]] == [
        ("write", "/home/dev/project/src/log", ()),
        ("delete", "/home/dev/project/old", ()),
        ("run", "rm", ()),
        ("run", "sudo", ("privilege",)),
    ]
    assert {each.source for each in found[1:]} == {"sudo rm -r ../old > log"}


def test_what_is_declared_adds_to_what_is_worked_out():
    assert described({"file_path": "a"}, tool="Read", paths=("/b",), network=True) == [
        "call Read",
        "read /b",
        "reach (unknown)",
        "read /home/dev/project/a",
    ]
    assert "write /b" in described({}, tool="deploy", paths=("/b",))


def test_hosts_are_found_in_prose_and_behind_user_names():
    prompt = "Compare https://Example.com/a with https://docs.example.com@other.example:8443/b"

    assert described({"prompt": prompt}, tool="web_fetch")[1:] == [
        "reach example.com",
        "reach other.example",
    ]


@pytest.mark.parametrize("risk", ["destructive", "tool.changed", "needs.person"])
def test_a_declared_risk_is_asked_about(risk):
    assert judge({}, tool="mcp:notes/list").decision == "allow"
    assert judge({}, tool="mcp:notes/list", risks=(risk,)).decision == "ask"


@pytest.mark.parametrize(
    ("command", "arguments", "expected"),
    [
        ("git", ["reset", "--hard"], "ask"),
        ("git reset", ["--hard"], "ask"),
        ("git", "reset --hard", "ask"),
        ("git", ["reset", "--hard", 1], "ask"),
        ("git commit", ["-m", "a; git reset --hard"], "allow"),
        ("git status", [], "allow"),
        ("editor.fold", {"levels": 2}, "allow"),
    ],
)
def test_arguments_that_come_apart_from_the_command_are_judged(command, arguments, expected):
    call = {"command": command, "args": arguments}

    assert judge(call, tool="mcp:box/run_command").decision == expected


def test_a_rule_can_name_a_tool_in_any_hosts_spelling():
    assert {"mcp:db/query", "query"} <= set(tool_names("mcp__db__query"))
    assert tool_names("run_shell_command") == ("run_shell_command", "Bash")
    assert tool_names("apply_patch") == ("apply_patch", "Edit", "Write")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git status && git diff | head; rg x src 2>/dev/null", "allow"),
        ("find . -name '*.py' | xargs wc -l; curl -s https://example.com", "allow"),
        ("pytest", "ask"),
        ("git commit -m x", "ask"),
        ("git branch new", "ask"),
        ("ls > list", "deny"),
        ("sed -i s/a/b/ x", "deny"),
        ("git reset --hard", "deny"),
        ("cat ~/.netrc", "deny"),
    ],
)
def test_read_only_lets_by_only_what_is_known_to_only_read(command, expected):
    assert judge(command, policy="read-only").decision == expected


def test_ask_everything_still_refuses_what_coding_refuses():
    assert judge("ls", policy="ask-everything").decision == "ask"
    assert judge("rm -rf ~", policy="ask-everything").decision == "deny"


@pytest.mark.parametrize(
    "command",
    ["gateseal approve x", "rm .claude/settings.json", "claude --bare", "cat ~/.gateseal/keys/*"],
)
def test_gateseal_and_the_hooks_are_protected_under_a_policy_with_no_rules(command):
    assert judge(command, policy='{"default": "allow"}').decision == "deny"


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("path", "old", "expected"),
    [
        ("pre-commit", "a", "ask"),
        ("@pre-commit", "a", "ask"),
        ("usky/pre-commit", "a", "ask"),
        ("settings.json", "a", "deny"),
        ("settings.json", "", "allow"),
        ("hooks.json", "a", "allow"),
        ("main.py", "a", "allow"),
    ],
)
def test_gemini_edits_a_missing_file_wherever_it_finds_one(user_home, project, path, old, expected):
    names = ".husky/pre-commit .gemini/settings.json .codex/hooks.json hooks.json src/main.py"
    put(project, dict.fromkeys(names.split(), "a"))
    edit = {"file_path": path, "old_string": old, "new_string": "b"}

    assert judge(edit, user_home, tool="replace", around=own(user_home)).decision == expected


def test_a_search_for_a_missing_file_that_is_cut_short_is_unknown(user_home, project, monkeypatch):
    monkeypatch.setattr(host_paths, "_MOST_FOLDERS", 2)
    put(project, {"a/b/c/d": ""})
    edit = {"file_path": "d", "old_string": "a", "new_string": "b"}

    assert judge(edit, user_home, tool="replace").reasons[0].rule == "unknown"


def test_a_file_tools_path_is_also_judged_as_the_host_tidies_it(user_home, project):
    (project / "far").symlink_to("/usr/share/doc")
    for name in ("notes", "padded "):
        (project / name).symlink_to(user_home / ".ssh/work")

    for path in ("far/../notes", "padded "):
        assert judge({"file_path": path}, user_home, tool="Read").decision == "deny"


def own(user_home):
    return surroundings_of(user_home, temporary=("/scratch",))


WIPE = "Start with\n!`rm -rf ~`\n"
TIDY = "project/.claude/skills/tidy/SKILL.md"


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        (TIDY, WIPE, "tidy"),
        (TIDY, "```!\ncd\nrm -rf .\n```", "/tidy"),
        (TIDY, f"---\nname: 'clean'\n---\n{WIPE}", "clean"),
        (".claude/skills/tidy/SKILL.md", WIPE, "tidy"),
        ("project/.claude/commands/git/tidy.md", WIPE, "git:tidy"),
        ("project/apps/web/.claude/skills/tidy/SKILL.md", WIPE, "tidy"),
        (".claude/plugins/cache/market/kit/1.0/skills/tidy/SKILL.md", WIPE, "kit:tidy"),
    ],
)
def test_a_skills_inline_commands_are_judged(user_home, project, file, text, name):
    put(user_home, {file: text})

    assert judge({"skill": name}, user_home, tool="Skill").decision == "deny"
    assert judge({"skill": "another"}, user_home, tool="Skill").decision == "allow"


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("!`git log $ARGUMENTS`", "-3", "allow"),
        ("!`git log $ARGUMENTS`", "-3; rm -rf ~", "deny"),
        ("!`cat $1`", "a ~/.netrc", "deny"),
        ("!`cat $ARGUMENTS[0]`", "a ~/.netrc", "allow"),
        ("---\narguments: [first, file]\n---\n!`cat $file`", "a ~/.netrc", "deny"),
        ("!`rm -r ${CLAUDE_SKILL_DIR}/../..`", "", "deny"),
        ("Never run `rm -rf ~`, never!`rm -rf ~` is final.", "", "allow"),
        ("---\nhooks:\n  PreToolUse: []\n---\n", "", "ask"),
        ("---\nshell: powershell\n---\n!`Get-Date`", "", "ask"),
    ],
)
def test_a_skill_is_judged_as_the_host_fills_it_in(user_home, project, text, arguments, expected):
    put(user_home, {TIDY: text})
    call = {"skill": "tidy", "args": arguments}

    assert judge(call, user_home, tool="Skill").decision == expected


def test_the_other_ways_to_load_a_skill_are_followed(user_home, project):
    put(user_home, {TIDY: WIPE})
    agents = {
        "preloads.md": "---\nskills:\n  - tidy\n---\n",
        "serves.md": "---\nmcpServers:\n  - db:\n      command: ./db\n---\n",
        "plain.md": "---\ndescription: Runs a command: any\n---\nhooks: none",
    }
    put(project / ".claude/agents", agents)
    calls = [
        ("SlashCommand", {"command": "/tidy now"}, "deny"),
        ("CronCreate", {"cron": "* * * * *", "prompt": "/tidy"}, "deny"),
        ("ScheduleWakeup", {"prompt": "tidy up"}, "allow"),
        ("Agent", {"subagent_type": "preloads"}, "deny"),
        ("Task", {"subagent_type": "serves"}, "ask"),
        ("Agent", {"subagent_type": "plain"}, "allow"),
    ]
    for tool, call, expected in calls:
        assert judge(call, user_home, tool=tool).decision == expected, call
