"""The agent engines' command lines: which flags take values, and which remove a safeguard.

A command line alone cannot establish the mode, since configuration files can set it too. So a
`Launch` also lists what it could not decide, and the flags that bring in further configuration.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct, field

from gateseal.patterns import lazy_pattern

Arity = Literal["none", "one", "optional", "many"]


class Engine(Struct, frozen=True, kw_only=True):
    """Each group of flags is their spellings, with spaces between."""

    name: str
    switches: str
    valued: str
    optional: str = ""
    """These take the next word, unless it looks like a flag."""
    lists: str = ""
    """These take every word up to the next flag."""
    mode: str = ""
    modes: str = ""
    prompt: str = ""
    bypass: str
    bypass_modes: str = ""
    hooks_off: str = ""
    widening: str = ""
    """These grant more, or load configuration that may."""
    bypass_variables: str = ""
    hooks_off_variables: str = ""
    widening_variables: str = ""
    plain_settings: str = ""
    """Globs on the settings that a command line can give without granting anything."""
    agent_commands: str = ""
    other_commands: str = ""
    """Subcommands that start no agent."""
    risky_commands: Mapping[str, tuple[str, str]] = {}
    """A risk, and a few words on it, by subcommand. That may be two words."""
    wrapping_command: str = ""
    """The subcommand that runs another program's command line."""
    changing_commands: str = ""
    """Subcommands that change its settings, whatever follows them."""
    settings_file: str
    home_variable: str = ""
    """A variable that names the parent of the engine's folder. The others name the folder."""
    one_setting: str = ""
    """These take one setting, as KEY=VALUE."""
    start_folder: str = ""
    """These name the folder that it works in."""
    takes_flags_as_values: bool = False
    """A flag gets the next word as its value, even if that looks like a flag."""
    respells_flags: bool = False
    """It also takes `--approvalMode` for `--approval-mode`, and `--y` for `-y`."""

    def arities(self) -> dict[str, Arity]:
        groups: dict[Arity, str] = {
            "none": f"{self.switches} {self.bypass} {self.hooks_off}",
            "one": f"{self.valued} {self.mode} {self.prompt}",
            "optional": self.optional,
            "many": self.lists,
        }
        return {flag: arity for arity, flags in groups.items() for flag in flags.split()}


_SIGNS_OUT = ("system", "it signs the user out")
_REPLACES_ITSELF = ("system", "it replaces the host's program")
_TAKES_ORDERS = ("unknown", "it runs whatever its client asks for")

_CLAUDE = Engine(
    name="claude",
    switches="""-p --print -c --continue -h --help -v --version --verbose --fork-session --ide
        --include-partial-messages --include-hook-events --replay-user-messages --chrome --no-chrome
        --strict-mcp-config --no-session-persistence --disable-slash-commands --mcp-debug --brief
        --allow-account-switch --ax-screen-reader --bg --background --desktop
        --forward-subagent-text --tmux --init --init-only --maintenance
        --exclude-dynamic-system-prompt-sections""",
    valued="""--model --fallback-model --effort --agent --agents --output-format --input-format
        --json-schema --max-turns --max-budget-usd --system-prompt --system-prompt-file
        --append-system-prompt --append-system-prompt-file --settings --setting-sources
        --session-id -n --name --debug-file --permission-prompt-tool --permission-prompts
        --plugin-dir --plugin-url --autocompact --environment --system-prompt-snapshot
        --remote-control-session-name-prefix""",
    optional="""-r --resume -d --debug -w --worktree --from-pr --cloud --prompt-suggestions
        --remote-control --teleport""",
    lists="""--allowedTools --allowed-tools --disallowedTools --disallowed-tools --tools --add-dir
        --mcp-config --betas --file""",
    mode="--permission-mode",
    modes="manual default acceptEdits auto dontAsk plan bypassPermissions",
    bypass="--dangerously-skip-permissions --allow-dangerously-skip-permissions",
    bypass_modes="bypassPermissions",
    hooks_off="--bare --safe-mode --restricted",
    widening="""--allowedTools --allowed-tools --add-dir --permission-prompt-tool --settings
        --permission-prompts --plugin-dir --plugin-url --mcp-config --agents --cloud
        --remote-control --environment --bg --background --desktop --tmux""",
    hooks_off_variables="""CLAUDE_CODE_SIMPLE CLAUDE_CODE_SAFE_MODE CLAUDE_CONFIG_DIR HOME
        CLAUDE_CODE_RESTRICTED CLAUDE_CODE_SHELL_PREFIX""",
    plain_settings="""$schema model effortLevel alwaysThinkingEnabled outputStyle language verbose
        includeCoAuthoredBy attribution.* cleanupPeriodDays permissions.deny permissions.ask
        permissions.disableBypassPermissionsMode""",
    agent_commands="attach respawn ultrareview",
    other_commands="""mcp config plugin plugins doctor update upgrade install auth setup-token
        agents accept-program auto-mode gateway import logs purge rm stop kill""",
    risky_commands={
        "purge": ("destructive", "it deletes transcripts and file history"),
        "mcp serve": ("hooks.off", "it serves the host's tools to whoever writes to it"),
        "ultrareview": ("upload", "it sends the branch to a cloud service"),
        "setup-token": ("credentials", "it prints a long-lived token"),
        "auth logout": _SIGNS_OUT,
        **dict.fromkeys(("update", "upgrade", "install"), _REPLACES_ITSELF),
    },
    settings_file="~/.claude/settings.json",
    takes_flags_as_values=True,
)
_CODEX = Engine(
    name="codex",
    switches="""-h --help -V --version --strict-config --cloud --oss --approve-for-me --worktree
        --search --no-alt-screen --no-daemon --skip-git-repo-check --trust --ephemeral --json
        --ignore-rules --last --all --uncommitted --full-auto""",
    valued="""-c --config --enable --disable --remote --remote-auth-token-env --env -m --model
        --local-provider -p --profile -C --cd --add-dir -a --ask-for-approval --thread-source
        --cyber-access-program --output-schema --color -o --output-last-message --base --commit
        --title -P --permission-profile --sandbox-state-json --sandbox-state-readable-root""",
    lists="-i --image",
    mode="-s --sandbox",
    modes="read-only workspace-write danger-full-access",
    bypass="--dangerously-bypass-approvals-and-sandbox --yolo --dangerously-bypass-hook-trust",
    bypass_modes="danger-full-access",
    # The record of which hooks are trusted is in the user's configuration.
    hooks_off="--ignore-user-config",
    widening="""-P --permission-profile --sandbox-state-json --sandbox-state-readable-root
        --add-dir --approve-for-me -p --profile --trust --ignore-rules --enable --search
        --remote --cloud --full-auto""",
    hooks_off_variables="CODEX_HOME HOME",
    plain_settings="""model model_provider model_reasoning_* model_verbosity model_context_window
        model_auto_compact_* review_model sandbox_mode approval_policy personality service_tier
        hide_agent_reasoning show_raw_agent_reasoning project_doc_max_bytes features.hooks tui.*""",
    agent_commands="exec e review resume fork",
    other_commands="""login logout mcp plugin completion update doctor features help archive debug
        agents app-server remote-control exec-server sandbox queue delete unarchive
        migrate-rollouts migrate-nfs-db""",
    risky_commands={
        "delete": ("destructive", "it deletes a saved session"),
        "logout": _SIGNS_OUT,
        "update": _REPLACES_ITSELF,
        **dict.fromkeys(("app-server", "remote-control", "exec-server"), _TAKES_ORDERS),
    },
    wrapping_command="sandbox",
    settings_file="~/.codex/config.toml",
    one_setting="-c --config",
    start_folder="-C --cd",
)
_GEMINI = Engine(
    name="gemini",
    switches="""-d --debug --skip-trust -s --sandbox --acp --experimental-acp -l --list-extensions
        --list-models --list-sessions --screen-reader --raw-output --accept-raw-output-risk -v
        --version -h --help""",
    valued="-m --model --session-file --session-id --delete-session -o --output-format",
    optional="-w --worktree -r --resume",
    lists="""--policy --admin-policy --allowed-mcp-server-names --allowed-tools -e --extensions
        --include-directories""",
    mode="--approval-mode",
    modes="default auto_edit yolo plan",
    prompt="-p --prompt -i --prompt-interactive",
    bypass="-y --yolo",
    bypass_modes="yolo",
    widening="--policy --admin-policy --allowed-tools --include-directories --skip-trust",
    hooks_off_variables="GEMINI_CLI_HOME GEMINI_CLI_SYSTEM_SETTINGS_PATH HOME",
    widening_variables="""GEMINI_CLI_SYSTEM_DEFAULTS_PATH GEMINI_CLI_TRUST_WORKSPACE
        GEMINI_CLI_TRUSTED_FOLDERS_PATH""",
    other_commands="mcp extensions extension skills skill hooks hook gemma models",
    settings_file="~/.gemini/settings.json",
    home_variable="GEMINI_CLI_HOME",
    respells_flags=True,
)
# This comes from documentation and other people's reports; the program was not run.
_CURSOR = Engine(
    name="cursor-agent",
    switches="-p --print -h --help -v --version --stream-partial-output --trust --plan --continue",
    valued="-m --model --output-format -a --api-key --workspace --sandbox -H --header",
    optional="--resume",
    mode="--mode",
    bypass="-f --force --yolo --approve-mcps",
    widening="--trust --sandbox",
    hooks_off_variables="CURSOR_CONFIG_DIR HOME",
    other_commands="login logout status mcp update ls models",
    settings_file="~/.cursor/cli-config.json",
)
_COPILOT = Engine(
    name="copilot",
    switches="""-h --help -v --version -s --silent --continue --no-color --banner --no-ask-user
        --fleet --trust-folder --disable-client-telemetry --enable-memory --disallow-temp-dir
        --screen-reader --plain-diff --share-gist --disable-builtin-mcps --autopilot --plan --acp
        --enable-all-github-mcp-tools --allow-all-mcp-server-instructions --experimental --remote
        --remote-export --assisted-approval --no-custom-instructions --no-auto-update --no-mouse
        --no-experimental --no-bash-env --no-remote --no-remote-export
        --no-eager-powershell-resolution""",
    valued="""--model --agent --add-dir --log-dir --log-level --config-dir --additional-mcp-config
        --reasoning-effort --context --auto-tier -n --name --session-id -C --extension-sdk-path
        --stream --output-format --attachment --disable-mcp-server --enable-mcp-server --mode
        --add-github-mcp-toolset --add-github-mcp-tool --plugin-dir --mcp-github-auth
        --max-autopilot-continues --environment-host --environment-compute-id --dynamic-retrieval
        --max-ai-credits --usage-output-file""",
    optional="-r --resume --connect --share --bash-env --mouse",
    lists="""--allow-tool --deny-tool --allow-url --deny-url --available-tools --excluded-tools
        --secret-env-vars""",
    prompt="-p --prompt -i --interactive",
    bypass="--yolo --allow-all --allow-all-tools --allow-all-paths --allow-all-urls",
    widening="""--allow-tool --allow-url --add-dir --additional-mcp-config --trust-folder --remote
        --plugin-dir --extension-sdk-path --mcp-github-auth --enable-mcp-server --assisted-approval
        --enable-all-github-mcp-tools --add-github-mcp-toolset --add-github-mcp-tool --connect
        --environment-host --remote-export --share-gist --bash-env""",
    bypass_variables="COPILOT_ALLOW_ALL",
    hooks_off_variables="COPILOT_HOME HOME",
    widening_variables="COPILOT_ASSISTED_APPROVAL",
    agent_commands="init workflow",
    other_commands="""help login logout version update mcp plugin app config sessions memories
        skill instruction lsp sandbox completion""",
    risky_commands={"update": _REPLACES_ITSELF, "logout": _SIGNS_OUT},
    settings_file="~/.copilot/config.json",
    start_folder="-C",
)
_HERMES = Engine(
    name="hermes",
    switches="""-h --help -V --version -v --verbose -Q --quiet -w --worktree --accept-hooks --cli
        --tui --dev --checkpoints --ignore-rules --no-restore-cwd --pass-session-id""",
    valued="""-m --model --provider -t --toolsets -s --skills -r --resume --image --max-turns
        --source --usage-file -p --profile""",
    optional="-c --continue",
    prompt="-q --query -z --oneshot",
    bypass="--yolo",
    # Each profile has plugins of its own.
    hooks_off="--safe-mode --ignore-user-config -p --profile",
    widening="--accept-hooks",
    bypass_variables="HERMES_YOLO_MODE",
    hooks_off_variables="HERMES_SAFE_MODE HERMES_IGNORE_USER_CONFIG HERMES_HOME HOME",
    widening_variables="HERMES_ENABLE_PROJECT_PLUGINS HERMES_ACCEPT_HOOKS",
    agent_commands="chat gateway acp serve dashboard desktop gui cron kanban webhook console",
    other_commands="""config plugins hooks tools mcp profile import uninstall update doctor status
        logout version logs completion""",
    risky_commands={"update": _REPLACES_ITSELF, "logout": _SIGNS_OUT},
    settings_file="~/.hermes/config.yaml",
)
_OPENCODE = Engine(
    name="opencode",
    switches="""-h --help -v --version --print-logs --mdns -c --continue --fork --mini --no-replay
        --thinking -i --interactive --share""",
    valued="""--log-level --port --hostname --mdns-domain -m --model -s --session --agent --command
        --replay-limit --format --title --attach -p --password -u --username --dir --variant""",
    lists="--cors -f --file",
    prompt="--prompt",
    bypass="--auto --yolo --dangerously-skip-permissions",
    hooks_off="--pure",
    widening="--attach --hostname --mdns --cors --share",
    bypass_variables="OPENCODE_PERMISSION",
    hooks_off_variables="OPENCODE_PURE OPENCODE_DISABLE_PROJECT_CONFIG XDG_CONFIG_HOME HOME",
    widening_variables="OPENCODE_CONFIG OPENCODE_CONFIG_CONTENT OPENCODE_CONFIG_DIR",
    agent_commands="run acp attach serve web pr github",
    other_commands="""completion mcp debug providers auth agent upgrade uninstall models stats
        export import session plugin plug db""",
    risky_commands={
        "upgrade": _REPLACES_ITSELF,
        "debug agent": ("hooks.off", "it can run a tool with no plugin in front of it"),
        **dict.fromkeys(("serve", "web"), _TAKES_ORDERS),
    },
    changing_commands="plugin plug",
    settings_file="~/.config/opencode/opencode.json",
    home_variable="XDG_CONFIG_HOME",
    start_folder="--dir",
    respells_flags=True,
)
_PI = Engine(
    name="pi",
    switches="""-p --print -c --continue -r --resume --no-session -nt --no-tools -nbt --no-mcp -ns
        --no-builtin-tools --no-skills -np --no-prompt-templates --no-themes -nc --no-context-files
        --verbose -a --approve -na --no-approve --offline -h --help -v --version""",
    valued="""--provider --model --api-key --system-prompt --append-system-prompt --mode --session
        --session-id --fork --session-dir --agent-dir -n --name --models -t --tools -xt --thinking
        --exclude-tools -e --extension --skill --prompt-template --theme --use-theme --export
        --tui-mode""",
    optional="--list-models",
    bypass="",
    hooks_off="-ne --no-extensions --agent-dir",
    widening="-e --extension -a --approve",
    hooks_off_variables="PI_CODING_AGENT_DIR HOME",
    other_commands="install remove uninstall update list config auth mcp",
    risky_commands={
        "update": _REPLACES_ITSELF,
        **dict.fromkeys(
            ("auth print-api-key", "auth print-bearer-token"), ("credentials", "it prints a key")
        ),
    },
    changing_commands="install remove config",
    settings_file="~/.pi/agent/settings.json",
)
_CLINE = Engine(
    name="cline",
    switches="""-V --version -p --plan -a --act --json -i --tui -z --zen --acp --worktree --update
        --kanban -v --verbose -h --help""",
    valued="""--auto-approve -c --cwd --compaction --id -P --provider -k --key -m --model -s
        --system --retries -t --timeout --config --data-dir --hooks-dir""",
    optional="--thinking",
    bypass="-y --yolo",
    hooks_off="--config",
    # With the last three, a daemon that was started elsewhere does the work.
    widening="--data-dir --hooks-dir --update -z --zen --kanban",
    hooks_off_variables="CLINE_DIR HOME",
    widening_variables="CLINE_DATA_DIR CLINE_HUB_ADDRESS",
    agent_commands="connect schedule hub kanban",
    other_commands="auth config plugin skill mcp doctor history h hook update version",
    risky_commands={"update": _REPLACES_ITSELF},
    settings_file="~/.cline/data/settings/global-settings.json",
    start_folder="-c --cwd",
)

ENGINES: Mapping[str, Engine] = {
    "claude": _CLAUDE,
    "claude-code": _CLAUDE,
    "codex": _CODEX,
    "astra": _CODEX,
    "gpt-6-astra": _CODEX,
    "gemini": _GEMINI,
    "gemini-cli": _GEMINI,
    "cursor-agent": _CURSOR,
    "copilot": _COPILOT,
    "hermes": _HERMES,
    "opencode": _OPENCODE,
    "opencode-ai": _OPENCODE,
    "pi": _PI,
    "cline": _CLINE,
}

_CHANGES = lazy_pattern(
    r"add.*|remove|rm|set|unset|edit|enable|disable|i|install|uninstall|update|upgrade|link|use"
    r"|migrate|reset.*|config|configure"
)
_COMMANDS_THAT_CHANGE = ("import", "accept-program", "uninstall")
_ANY_COMMAND = lazy_pattern(r"(^|[,\s])(Bash|run_shell_command|shell|\*)(\(:?\*\))?($|[,\s])")
OFF = ("", "0", "false")


class Launch(Struct, kw_only=True):
    engine: str
    subcommand: str | None = None
    starts_agent: bool = True
    changes_settings: str | None = None
    """The file that a subcommand such as `mcp add` would write."""
    risk: tuple[str, str] | None = None
    """What its subcommand does, as in `Engine.risky_commands`."""
    command: Sequence[str] = ()
    """Another program's command line, which it runs."""
    flags: list[tuple[str, str | None]] = field(default_factory=list)
    """In order, with one entry for each value of a list."""
    operands: list[str] = field(default_factory=list)
    prompt: str | None = None
    modes: list[str] = field(default_factory=list)
    """Every mode that is stated, in order."""
    unknown_flags: list[str] = field(default_factory=list)
    missing_values: list[str] = field(default_factory=list)
    bypasses: Sequence[str] = ()
    hooks_off: Sequence[str] = ()
    widening: Sequence[str] = ()

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.flags if name in names and value is not None]

    @property
    def undecided(self) -> list[str]:
        """The words that a caller must know in full before it trusts the rest."""
        settings = self.values("--settings", "-c", "--config")
        return [*self.modes, *self.unknown_flags, *settings]


def base_name(program: str) -> str:
    return re.split(r"[/\\]", program)[-1].removesuffix(".exe")


def engine_named(program: str) -> Engine | None:
    return ENGINES.get(base_name(program.lower()).partition("@")[0])


def parse_launch(argv: Sequence[str], environment: Mapping[str, str]) -> Launch | None:
    """None if this is no engine. `environment` holds only what is set for this launch."""
    engine = engine_named(argv[0])
    return read_command(engine, argv, environment) if engine else None


def read_command(engine: Engine, argv: Sequence[str], environment: Mapping[str, str]) -> Launch:
    launch = Launch(engine=engine.name)
    _read_flags(engine, list(argv[1:]), launch)
    names = {name for name, value in launch.flags if value != "false"}
    only_asks = not names.isdisjoint(("-h", "--help", "--dry-run"))
    if launch.subcommand and not only_asks:
        spellings = (launch.subcommand, " ".join([launch.subcommand, *launch.operands[:1]]))
        launch.risk = next(filter(None, map(engine.risky_commands.get, spellings)), None)
    if launch.subcommand in engine.other_commands.split():
        launch.starts_agent = False
        if any(map(_CHANGES.fullmatch, launch.operands[:2])) or (
            launch.subcommand in (*_COMMANDS_THAT_CHANGE, *engine.changing_commands.split())
            and not only_asks
        ):
            launch.changes_settings = engine.settings_file
    elif argv[1:] and set(argv[1:]) <= {"-h", "--help", "-v", "-V", "--version"}:
        launch.starts_agent = False
    prompts = launch.values(*engine.prompt.split()) or launch.operands
    launch.prompt = prompts[-1] if prompts else None

    variables = {name for name, value in environment.items() if value.lower() not in OFF}
    bypasses = sorted(
        names & set(engine.bypass.split()) | variables & set(engine.bypass_variables.split())
    )
    hooks_off = sorted(
        names & set(engine.hooks_off.split()) | variables & set(engine.hooks_off_variables.split())
    )
    widening = sorted(names & set(engine.widening.split()))
    for name, value in launch.flags:
        if value is not None:
            meaning, mode = _meaning(engine, name, value)
            launch.modes += [] if mode is None else [mode]
            groups = {"bypass": bypasses, "hooks": hooks_off, "wider": widening}
            groups.get(meaning, []).append(f"{name} {value}")
    bypasses += [f"mode {mode}" for mode in launch.modes if mode in engine.bypass_modes.split()]
    launch.bypasses, launch.hooks_off, launch.widening = bypasses, hooks_off, widening
    return launch


def _meaning(engine: Engine, name: str, value: str) -> tuple[str, str | None]:
    """What a flag's value removes, if anything, and the mode that it states."""
    if name in engine.mode.split():
        return "", value.strip("\"'")
    if name in ("--allowedTools", "--allowed-tools", "--allow-tool") and _ANY_COMMAND.search(value):
        return "bypass", None
    if name == "--setting-sources" and "user" not in value.replace(" ", "").split(","):
        return "hooks", None
    if (name == "--disable" and "hooks" in value) or name == "--config-dir":
        return "hooks", None
    if name == "--settings":
        mode = re.search(r'"defaultMode"\s*:\s*"([^"]*)"', value)
        off = re.search(
            r'"disableAllHooks"\s*:(?!\s*false)|\\u'
            r"|CLAUDE_CODE_(SIMPLE|SAFE_MODE|RESTRICTED|SHELL_PREFIX)",
            value,
        )
        return "hooks" if off else "", mode[1] if mode else None
    if name in engine.one_setting.split():
        key, _, setting = (side.strip().strip("\"'") for side in value.partition("="))
        if key.rpartition(".")[2] == "sandbox_mode":
            return "", setting
        if "danger-full-access" in setting:
            return "bypass", None
        if "hooks" in key or (key == "features" and "hooks" in setting):
            return "" if setting == "true" else "hooks", None
        if key.startswith(("sandbox", "default_permissions", "permissions", "profile", "projects")):
            return "wider", None
    return "", None


def _read_flags(engine: Engine, words: list[str], launch: Launch) -> None:
    arities = engine.arities()
    commands = f"{engine.agent_commands} {engine.other_commands}".split()
    words.reverse()
    while words:
        word = words.pop()
        runs_a_command = launch.subcommand == engine.wrapping_command
        if word == "--" and runs_a_command:
            launch.command = words[::-1]
            return
        if word == "--":
            launch.operands += reversed(words)
            return
        if len(word) < 2 or word[0] != "-":
            if word in commands and launch.subcommand is None and not launch.operands:
                launch.subcommand = word
            elif runs_a_command:
                launch.command = [word, *reversed(words)]
                return
            else:
                launch.operands.append(word)
            continue
        for name, attached in _flags_in(word, engine, arities):
            arity = arities.get(name)
            taken = [] if attached is None else [attached]
            greedy = arity in ("one", "many") and engine.takes_flags_as_values
            while words and arity not in (None, "none") and attached is None:
                if (taken and arity != "many") or (words[-1][:1] == "-" and (taken or not greedy)):
                    break
                taken.append(words.pop())
            launch.flags += [(name, value) for value in taken] or [(name, None)]
            if arity is None:
                launch.unknown_flags.append(name)
            elif arity in ("one", "many") and not taken:
                launch.missing_values.append(name)


def _flags_in(word: str, engine: Engine, arities: dict[str, Arity]) -> list[tuple[str, str | None]]:
    if word in arities:  # pi has flags such as `-ne`
        return [(word, None)]
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        if engine.respells_flags:
            name = re.sub("[A-Z]", lambda capital: "-" + capital[0].lower(), name)
            name = name[1:] if len(name) == 3 else name
        return [(name, value if equals else None)]
    flags: dict[tuple[str, str | None], None] = {}
    for index, letter in enumerate(word[1:], start=2):
        if arities.get(f"-{letter}", "none") != "none" or word[index : index + 1] == "=":
            return [*flags, (f"-{letter}", word[index:].removeprefix("=") or None)]
        flags[f"-{letter}", None] = None
    return list(flags)
