"""Working out what `gateseal mcp` was asked to front."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from gateseal.errors import InputError
from gateseal.mcp.headers import HEADER_NAME

TOKEN_VARIABLE = "GATESEAL_MCP_TOKEN"

_NAME = re.compile(r"[^/\x00-\x1f\x7f]{1,200}")
_RUNNERS = re.compile(r"npx|bunx?|pnpm|yarn|node|deno|uvx?|pipx|python[\d.]*|env|sh|bash|docker")
_RUNNER_WORDS = frozenset({"run", "dlx", "exec", "tool"})
_TAKES_A_VALUE = re.compile(r"-[ev]|--(env|volume|mount|name|directory|project|with|from|python)")


def server_name(chosen: str | None, command: Sequence[str], url: str | None) -> str:
    """The NAME in `mcp:NAME/TOOL`."""
    if chosen is None:
        found = _program_in(command) if url is None else _host_in(url)
        return re.sub(r"[^\w.-]", "-", found)[:64] or "server"
    if not _NAME.fullmatch(chosen) or not chosen.isprintable():
        raise InputError("--name takes up to 200 printable characters, and no slash.")
    return chosen


def server_headers(
    pairs: Sequence[str], bearer: str | None, environment: Mapping[str, str]
) -> dict[str, str]:
    """Values come from the environment, because anyone on the machine can read arguments."""
    headers = {}
    for pair in pairs:
        name, _, variable = pair.partition("=")
        if not HEADER_NAME.fullmatch(name) or not variable.isidentifier():
            raise InputError(
                "--header-from takes NAME=VARIABLE, such as X-Api-Key=DOCS_KEY: the name of a "
                "header, and of the environment variable that holds its value."
            )
        headers[name] = _header_value(variable, environment)
    if bearer is not None:
        headers["Authorization"] = f"Bearer {_header_value(bearer, environment)}"
    return headers


def from_environment(variable: str, environment: Mapping[str, str]) -> str:
    if not (value := environment.get(variable, "").strip()):
        # If a secret was given in place of its variable's name, it is not repeated.
        shown = variable if re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) else "that was named"
        raise InputError(f"The environment variable {shown} is not set. Set it for the proxy.")
    return value


def check_startable(program: str) -> None:
    """With `--listen` a server starts for its first client, which is late to learn of a typo."""
    if shutil.which(program) is None:
        raise InputError(f"Cannot start the server {program}. Check that it is on the PATH.")


def _header_value(variable: str, environment: Mapping[str, str]) -> str:
    value = from_environment(variable, environment)
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds characters that a header cannot carry.")
    return value


def _host_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _program_in(command: Sequence[str]) -> str:
    """`npx -y @scope/server-files@1.2 /work` is `server-files`."""
    for before, word in zip(("", *command), command, strict=False):
        base = os.path.basename(word)
        is_option = word.startswith("-") or _TAKES_A_VALUE.fullmatch(before)
        is_variable = "=" in word.replace("==", "")
        if not (is_option or is_variable or _RUNNERS.fullmatch(base) or word in _RUNNER_WORDS):
            return re.sub(r"(@|==|:).*|\.(py|[cm]?js|ts|sh)$", "", base)
    return os.path.basename(command[0])
