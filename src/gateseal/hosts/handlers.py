"""The entries that are installed: the client, inside a line of shell that fails closed."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from gateseal.home import Home
from gateseal.hosts.base import HOLD_SECONDS, Host
from gateseal.hosts.settings import Entry, Handler
from gateseal.policy.loader import preset_names
from gateseal.processes import python_command

CLIENT = Path(__file__).parents[1] / "adapters" / "service" / "client.py"
"""Hosts' settings name this file and its arguments, so no later version may change either."""
COMPILED_CLIENT = CLIENT.with_name("gateseal-hook")
"""It takes the Python client's command as its arguments. It is absent if there was no compiler."""

_REPORT_SECONDS = 60
# A host fixes these words before the hook starts, so they have to fit a call that passes too.
_STATUS = "Gateseal: if this lasts, run `gateseal approve`"
_FAILED = "Gateseal failed, so this is blocked. Ask the user to run: gateseal doctor"


def client_command(host: str, home: Home | Path, policy: str | None = None) -> list[str]:
    """The command to install. Its home is written in, so that no variable can redirect it."""
    path = home.path if isinstance(home, Home) else Home(home).path
    command = [sys.executable, "-I", "-S", str(CLIENT), host, str(path)]
    return command if policy is None else [*command, policy_argument(policy)]


def policy_argument(policy: str) -> str:
    """As an installed command has to name it, to mean the same in any folder."""
    is_file = policy not in preset_names() and os.path.exists(policy)
    return os.path.abspath(policy) if is_file else policy


def client_line(client: list[str]) -> str:
    """That command as a line of shell, behind the compiled client whenever there is one.

    The shell looks each time, so an entry outlasts an upgrade on a machine with no compiler.
    A power cut can leave a new file empty, and an empty program exits 0, so neither may be that.
    """
    compiled, script = _quote(str(COMPILED_CLIENT)), _quote(str(CLIENT))
    choice = f"[ -x {compiled} ] && [ -s {compiled} ] && set -- {compiled}"
    return f'{choice}; [ -s {script} ] && "$@" {_join(client)}'


def handlers_for(
    host: Host, file: Path | None, home: Home, policy: str | None, *, ingest: bool
) -> dict[str, Handler]:
    """By event. They name the `file` that holds them, if any, once Gateseal is removed."""
    handlers = _around(client_command(host.name, home, policy), host, file)
    if ingest and host.session_ended:
        command = python_command("gateseal", "ingest", "--hook", "--home", str(home.path))
        script = _report(_join(command))
        seconds = host.session_end_seconds
        handlers[host.session_ended] = _handler(host, script, "gateseal ingest --hook", seconds)
    return handlers


def is_intact(host: Host, entry: Entry) -> bool:
    """It is just what this installation writes, for whichever home and policy."""
    client = client_in(host, entry.command)
    if not client or (client.script, client.host) != (str(CLIENT), host.name):
        return False
    same_python = os.path.dirname(client.python) == os.path.dirname(sys.executable)
    same_python &= os.path.realpath(client.python) == os.path.realpath(sys.executable)
    # The first release wrote the Python client's command alone.
    start = client_line if _tries_compiled_client(entry.command) else _join
    expected = _around(client.words, host, entry.file.path, start).get(entry.event, {})
    found, expected = (
        {name: value for name, value in each.items() if name != "statusMessage"}
        for each in (entry.handler, expected)
    )
    as_first_released = {name: value for name, value in expected.items() if name != "env"}
    return same_python and found in (expected, as_first_released)


def _tries_compiled_client(command: str) -> bool:
    return " && set -- " in command  # which has no `$`, so it is the same inside quotes


def client_in_use(command: str) -> str:
    """Which client an installed command starts, for `doctor`, with what would make it faster."""
    if not os.access(COMPILED_CLIENT, os.X_OK):
        return "the Python client. Install Gateseal with a C compiler at hand for a faster one"
    if not _tries_compiled_client(command):
        return "the Python client. `gateseal install` switches it to the faster, compiled one"
    return "the compiled client"


class Client(NamedTuple):
    """What an installed command runs: `PYTHON -I -S SCRIPT HOST HOME [POLICY]`."""

    python: str
    script: str
    host: str
    home: str
    policy: str | None
    words: list[str]


def client_in(host: Host, command: str) -> Client | None:
    """There is none in a command that was written by hand."""
    try:
        words = shlex.split(command)
        if host.uses_login_shell and words[:2] == ["/bin/sh", "-c"]:
            words = shlex.split(words[2])
        first = words.index("$@") + 1 if _tries_compiled_client(command) else 0
        words = words[first : words.index("||")]
    except (ValueError, IndexError):
        return None
    match words:
        case [python, "-I", "-S", script, name, home, *policy] if len(policy) <= 1:
            client = Client(python, script, name, home, next(iter(policy), None), words)
            return None if "\0" in command else client
    return None


def other_home_in(host: Host, command: str, home: Home) -> str | None:
    """The home that an installed command names, unless it is this one."""
    client = client_in(host, command)
    is_other = client and os.path.realpath(client.home) != os.path.realpath(home.path)
    return client.home if client and is_other else None


def _around(
    client: list[str],
    host: Host,
    file: Path | None,
    start: Callable[[list[str]], str] = client_line,
) -> dict[str, Handler]:
    mark, line = f"gateseal hook {host.name}", start(client)
    gone = (
        "Gateseal is no longer installed, but its hook is, so every tool call is blocked. "
        f"Ask the user to install it again, or to {host.how_to_unhook(file)}"
    )
    gone = gone if file else _FAILED
    script = _guard(line, client[0], gone, code_if_gone=2)
    handlers = {host.before: _handler(host, script, mark, HOLD_SECONDS, blocks=True)}
    if host.takes_status_message:
        handlers[host.before] = {**handlers[host.before], "statusMessage": _STATUS}
    if host.settings_changed:
        # Once Gateseal is gone, the edit that deletes these entries has to get through.
        script = _guard(line, client[0], gone, code_if_gone=0)
        handlers[host.settings_changed] = _handler(host, script, mark, _REPORT_SECONDS, blocks=True)
    for event in filter(None, (*host.reports, host.prompt)):
        handlers[event] = _handler(host, _report(line), mark, _REPORT_SECONDS)
    return handlers


def _guard(line: str, python: str, gone: str, code_if_gone: int) -> str:
    """Hosts run the call after most failures, so each becomes exit 2 with a reason.

    Python also exits 2 when its script is missing, so the code alone does not show a refusal.
    """
    installed = f"[ -x {_quote(python)} ] && [ -f {_quote(str(CLIENT))} ]"
    return (
        f"{line} || {{ set -- $?; "
        f"{installed} || {{ printf '%s\\n' {_quote(gone)} >&2; exit {code_if_gone}; }}; "
        f"[ $* = 2 ] || echo {_quote(_FAILED)} >&2; exit 2; }}"
    )


def _report(line: str) -> str:
    """Exit 1 is only a warning to every host, where 2 could hide a result or stop a session."""
    return f"{line} || exit 1"


def _handler(host: Host, script: str, mark: str, seconds: int, *, blocks: bool = False) -> Handler:
    command = f"{script} # {mark}"
    if host.uses_login_shell:
        command = _join(["/bin/sh", "-c", command])
    handler = host.handler(command, mark, seconds)
    return {**handler, **host.fail_closed} if blocks else handler


def _join(words: Iterable[str]) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    # Hosts put variables into a command themselves, whatever its quotes. `$''NAME` is none.
    return shlex.quote(word).replace("$", "$''")
