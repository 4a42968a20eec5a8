"""What a tool's name says of it: the hosts' own tools are listed, and any other has a verb."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from gateseal.action import standard_tool_name
from gateseal.patterns import lazy_pattern

Job = Literal[
    "shell", "read", "list", "search", "write", "delete", "move", "copy", "patch", "fetch",
    "websearch", "python", "skill", "subagent", "schedule", "worktree", "inert", "other",
]  # fmt: skip


class _Family(NamedTuple):
    job: Job
    claude_names: str
    """A rule that names one of these also covers the others in the family."""
    other_names: str


_FAMILIES = (
    _Family("shell", "Bash", "Monitor Shell bash shell terminal run_shell_command exec_command"),
    _Family("shell", "Bash", "local_shell shell_command run_terminal_cmd write_bash write_stdin"),
    _Family("shell", "Bash", "PowerShell powershell write_powershell run_commands"),
    _Family("read", "Read", "NotebookRead read_file read_many_files view view_image"),
    _Family("list", "Glob", "LS glob list_directory list_dir"),
    _Family("search", "Grep", "grep rg grep_search search_file_content search_files"),
    _Family("write", "Write", "write_file create"),
    _Family("write", "Edit", "MultiEdit NotebookEdit StrReplace replace edit edit_file patch"),
    _Family("write", "Edit", "str_replace str_replace_editor"),
    _Family("patch", "Edit Write", "apply_patch"),
    _Family("delete", "Delete", "delete_file"),
    _Family("fetch", "WebFetch", "web_fetch web_extract"),
    _Family("websearch", "WebSearch", "web_search google_web_search"),
    _Family("python", "execute_code", ""),
    _Family("skill", "Skill", "SlashCommand"),
    _Family("schedule", "", "CronCreate ScheduleWakeup"),
    _Family("worktree", "", "EnterWorktree ExitWorktree"),
    _Family("subagent", "Agent", "Task"),
    _Family("inert", "Agent", "task invoke_agent spawn_agent collaborationspawn_agent"),
    _Family("inert", "TodoWrite", "write_todos update_plan update_todo"),
    _Family("inert", "AskUserQuestion", "ask_user"),
    _Family("inert", "", "EnterPlanMode ExitPlanMode ToolSearch BashOutput KillShell"),
    _Family("inert", "", "TaskCreate TaskUpdate TaskGet TaskList TaskOutput TaskStop read_bash"),
    _Family("inert", "", "CronDelete CronList ListAgents ReportFindings ReadNotifications"),
    _Family("inert", "", "enter_plan_mode exit_plan_mode update_topic activate_skill"),
    _Family("inert", "", "list_background_processes read_background_output list_agent_models"),
    _Family("inert", "", "request_user_input_async send_message_to_user_async"),
    _Family("inert", "", "list_bash stop_bash submit_and_exit"),
    _Family("inert", "", "report_intent save_memory ConfigChange gateseal:save-policy"),
)
HOSTS_TOOLS: Mapping[str, Job] = {
    name: family.job
    for family in reversed(_FAMILIES)  # so that a name keeps the job of its first family
    for name in f"{family.claude_names} {family.other_names}".split()
}
_CLAUDE_NAMES = {
    name: family.claude_names.split() for family in _FAMILIES for name in family.other_names.split()
}

_VERBS_BY_JOB: dict[Job, str] = {
    "read": "read get view show cat open load head tail describe inspect fetch query lookup check",
    "list": "list ls tree stat info glob find",
    "search": "search grep",
    "write": "write edit create save append put update replace insert patch set add mkdir touch",
    "delete": "delete remove rm rmdir unlink destroy drop purge truncate wipe terminate erase",
    "move": "move rename mv",
    "copy": "copy cp",
}
_VERBS = {verb: job for job, verbs in _VERBS_BY_JOB.items() for verb in verbs.split()}
_WORD = lazy_pattern(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")


@lru_cache(maxsize=1024)
def tool_names(tool: str) -> tuple[str, ...]:
    """Every name by which a rule may mean this tool."""
    standard = standard_tool_name(tool)
    names = [tool, standard, *_CLAUDE_NAMES.get(tool, ())]
    if standard.startswith("mcp:") and "/" in standard:
        server, _, bare = standard.removeprefix("mcp:").partition("/")
        names += [f"mcp__{server}__{bare}", bare]
    elif tool.startswith("MCP:"):
        names.append(tool.removeprefix("MCP:"))
    return tuple(dict.fromkeys(names))


@lru_cache(maxsize=1024)
def meaning_of(tool: str) -> tuple[Job, tuple[str, ...]]:
    """A tool's job, and the words of its name."""
    if tool in HOSTS_TOOLS:
        return HOSTS_TOOLS[tool], ()
    bare = standard_tool_name(tool).removeprefix("MCP:").rpartition("/")[2]
    words = tuple(word.lower() for word in _WORD.findall(bare))
    if bare in ("search_files", "get_file_info"):  # server-filesystem looks only at names here
        return "list", words
    jobs = [_VERBS[word] for word in words if word in _VERBS]
    if not jobs:
        return "other", words
    # `get_or_create` and `find_and_delete` do more than read; `get_update_status` does not.
    joined = not {"or", "and"}.isdisjoint(words)
    return jobs[-1] if joined else jobs[0], words
