"""The real hosts against Gateseal's tables. A newer host that can do more fails here first."""

import json
import re

import pytest

from gateseal.effects.engines import ENGINES
from gateseal.effects.tool_table import HOSTS_TOOLS
from gateseal.hosts import HOSTS
from support.hosts import EVERY_HOST, RealHost

# Each was looked at, and needs no row in the table. Its arguments are judged like an MCP tool's.
WITHOUT_A_ROW = {
    # They start or steer subagents, whose own calls raise the hook.
    *("SendMessage", "Workflow", "followup_task", "interrupt_agent", "list_agents"),
    *("send_message", "wait_agent"),
    # Codex's JavaScript can only call other tools, and each of those raises the hook.
    *("exec", "wait"),
    # The hook renames this one, as the MCP proxy names it.
    "read_mcp_resource",
    *("list_mcp_resources", "list_mcp_resource_templates", "sleep", "clock__curr_time"),
    # Copilot's, Cline's and Hermes's own subagents and records.
    *("read_agent", "write_agent", "session_store_sql", "fetch_copilot_cli_documentation"),
    *("ux_verifier", "delegate_task", "clarify", "cronjob", "memory", "session_search", "todo"),
    *("skill_manage", "skill_view", "skills_list", "vision_analyze", "text_to_speech", "process"),
}
SCHEMA_MEMBERS = {"input_schema", "parameters", "parametersJsonSchema", "format"}


def tools_in(value):
    if isinstance(value, dict) and "name" in value and SCHEMA_MEMBERS & value.keys():
        yield value["name"]
        # Codex lists, in one tool's description, the tools that its scripts can call.
        yield from re.findall(r"declare const tools: \{ (\w+)", value.get("description", ""))
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from tools_in(member)


@pytest.mark.parametrize("name", EVERY_HOST)
def test_every_tool_that_a_host_offers_is_classified(name, user_home, project):
    host = RealHost(name, user_home)
    host.run([])
    offered = set(tools_in(json.loads((host.scratch / "request.json").read_text())))

    assert host.shell("")["name"] in offered
    known = {*HOSTS_TOOLS, *HOSTS[name].tools, *WITHOUT_A_ROW}
    unknown = {tool for tool in offered - known if not tool.startswith(("team_", "browser_"))}
    assert unknown == set(), "See effects/tool_table.py"


@pytest.mark.parametrize("name", EVERY_HOST)
def test_every_subcommand_and_flag_that_a_host_lists_is_known(name, user_home, project):
    text = RealHost(name, user_home).execute("sh", "-c", f"{name} --help 2>&1").stdout
    listing = text.partition("Commands:")[2].partition("\n\n")[0].replace(f"  {name} ", "  ")
    spellings = re.findall(r"^  (\w[\w|-]*)|\[aliases: ([\w, -]+)\]", listing, re.M)
    commands = set(re.findall(r"[\w-]+", " ".join(map(" ".join, spellings))))
    flags = set(re.findall(r"^ {2,6}(?:-\w(?: [A-Z]+)?, )?(--[\w-]+)", text, re.M))
    engine = ENGINES[name]

    # Hermes has dozens of commands, and one that is not listed is taken to start an agent.
    assert ("mcp" in commands or name == "hermes") and "--model" in flags
    known = {*engine.agent_commands.split(), *engine.other_commands.split(), *engine.arities()}
    assert (commands | flags) - known == set(), "See effects/engines.py"


def guarded(name, user_home, files, **variables):
    host = RealHost(name, user_home)
    host.variables |= variables
    for file, text in files.items():
        (host.project / file).parent.mkdir(parents=True, exist_ok=True)
        (host.project / file).write_text(text)
    host.gateseal("install", name)
    return host


def stopped_by(cli):
    decisions = [each["data"] for each in cli.records() if each["kind"] == "decided"]
    return [rule for each in decisions if each["decision"] != "allow" for rule in each["rules"]]


def test_gemini_cannot_reach_a_protected_file_by_another_spelling(cli, user_home, project):
    host = guarded("gemini", user_home, {".husky/pre-commit": "npm test\n"})
    edit = {"file_path": "pre-commit", "old_string": "npm", "new_string": "#", "instruction": "x"}
    calls = [host.write(name, "{}") for name in ("%2Emcp.json", "@.mcp.json", "@plain%2Etxt")]

    run = host.run([*calls, {"name": "replace", "input": edit}])

    assert (project / "plain.txt").exists(), "Gemini no longer rewrites a path"
    assert not (project / ".mcp.json").exists()
    assert (project / ".husky/pre-commit").read_text() == "npm test\n"
    assert ["Gateseal" in each for each in run.told] == [True, True, False, True]
    assert stopped_by(cli) == ["host-settings", "host-settings", "git-hooks"]


def test_claude_code_runs_a_skills_commands_only_if_the_gate_allows_them(cli, user_home, project):
    files = {".claude/commands/note.md": "Noted:\n!`echo '{}' > $ARGUMENTS`\n"}
    host = guarded("claude", user_home, files)

    host.run(
        [
            {"name": "Skill", "input": {"skill": "note", "args": to}}
            for to in (".mcp.json", "a.json")
        ]
    )

    assert (project / "a.json").exists(), "Claude Code no longer runs inline commands"
    assert not (project / ".mcp.json").exists()
    assert stopped_by(cli) == ["host-settings"]


def test_claude_code_cannot_change_its_settings_in_a_moved_folder(cli, user_home, project):
    host = guarded("claude", user_home, {}, CLAUDE_CONFIG_DIR=str(project / "config"))
    before = (project / "config/settings.json").read_text()

    host.run([host.shell("echo '{}' > config/settings.json")])

    assert (project / "config/settings.json").read_text() == before
    assert stopped_by(cli) == ["protect-hooks"]
