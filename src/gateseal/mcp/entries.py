"""One server's entry in a host's configuration, with the proxy in front of it and without."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gateseal.addresses import is_loopback
from gateseal.errors import InputError
from gateseal.hosts.base import McpFormat
from gateseal.mcp.accounts import Account
from gateseal.mcp.headers import HEADER_NAME
from gateseal.mcp.settings import server_name

Entry = Mapping[str, Any]

# With -E and -P, neither a server's PYTHONPATH nor its folder can change what the proxy loads.
_PROXY = ["-E", "-P", "-m", "gateseal", "mcp"]
_URL_VARIABLE, _HEADER_VARIABLE = "GATESEAL_MCP_URL", "GATESEAL_MCP_HEADER_"

_URL_KEYS = ("httpUrl", "url")
_HTTP_KEYS = (*_URL_KEYS, "headers", "http_headers", "env_http_headers", "bearer_token_env_var")
_OAUTH_KEYS = ("oauth", "auth", "scopes", "oauth_resource")
_OTHER_SIGN_IN_KEYS = ("authProviderType", "headersHelper")
# The host reached the server with these. Now the proxy has to.
_NETWORK_VARIABLES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR"),
)
_TRANSPORTS = (None, "stdio", "local", "http", "streamable-http", "sse")
_CREDENTIAL = re.compile(r"auth|key|token|secret", re.IGNORECASE)


def is_wrapped(entry: Entry) -> bool:
    """Whether `wrap` made it."""
    arguments = entry.get("args")
    return _is_words(arguments) and list(entry["args"][: len(_PROXY) + 1]) == [*_PROXY, "--home"]


def options_of(entry: Entry) -> list[tuple[str, str]]:
    words = entry["args"][len(_PROXY) :]
    words = words[: words.index("--")] if "--" in words else words
    return list(zip(words[::2], words[1::2], strict=False))


def wrap(spelling: McpFormat, name: str, entry: Entry, home: Path, options: Sequence[str]) -> Entry:
    """Raises `InputError`, with the reason, for an entry that is better left as it is."""
    if entry.get("type") not in _TRANSPORTS:
        raise InputError("the proxy does not speak its transport")
    try:
        server_name(name, (), None)
    except InputError:
        raise InputError("its name cannot stand in mcp:NAME/TOOL") from None
    proxy = [*_PROXY, "--home", str(home), *options, "--name", name, *_wait(spelling, entry)]
    if any(key in entry for key in _URL_KEYS):
        return _wrap_remote(spelling, entry, proxy, partial(Account, home, name))
    server = (
        [entry.get("command"), *arguments] if _is_words(arguments := entry.get("args", [])) else []
    )
    if not server or not _is_words(server) or not server[0]:
        raise InputError("it has no command that can be read")
    if "mcp" in server and "gateseal" in map(os.path.basename, server[: server.index("mcp")]):
        raise InputError("it goes through Gateseal already")
    return {**entry, "command": sys.executable, "args": [*proxy, "--", *server]}


def unwrap(spelling: McpFormat, entry: Entry, original: Entry) -> Entry:
    """Worked out from the entry, so whatever was changed in it since is kept.

    Only the host's own settings for signing in, which the entry has lost, come from `original`.
    """
    if "--" in entry["args"][:-1]:
        command, *arguments = entry["args"][entry["args"].index("--") + 1 :]
        return {**entry, "command": command, "args": arguments}
    values = dict(_table(entry, "env"))
    if not isinstance(url := values.get(_URL_VARIABLE), str):
        raise InputError("it no longer names its server")
    plain = {k: v for k, v in entry.items() if k not in ("command", "args", "env", "env_vars")}
    is_old = url.partition("?")[0].endswith("/sse")
    plain["url" if is_old else spelling.url] = url
    if "type" in entry:
        plain["type"] = "sse" if is_old else "http"
    for option, value in options_of(entry):
        header, _, variable = value.partition("=")
        if option == "--bearer-from":
            plain["bearer_token_env_var"] = value
        elif option == "--header-from" and variable in values:
            plain.setdefault(spelling.headers, {})[header] = values[variable]
        elif option == "--header-from":
            plain.setdefault("env_http_headers", {})[header] = variable
    return plain | {key: original[key] for key in _OAUTH_KEYS if key in original}


def _wrap_remote(
    spelling: McpFormat, entry: Entry, proxy: list[str], account_at: Callable[[str], Account]
) -> Entry:
    """The URL and the headers move into `env`: either may be secret, and arguments are public."""
    url = next(entry[key] for key in _URL_KEYS if key in entry)
    headers = {**_table(entry, "headers"), **_table(entry, "http_headers")}
    inherited, bearer = _table(entry, "env_http_headers"), entry.get("bearer_token_env_var")
    names = [*headers, *inherited]
    if not _is_words([url, bearer or "", *headers.values(), *inherited.values()]) or not all(
        map(HEADER_NAME.fullmatch, names)
    ):
        raise InputError("its URL or headers cannot be read")
    has_credential = bearer or any(map(_CREDENTIAL.search, names)) or _needs_no_sign_in(url)
    if any(key in entry for key in _OTHER_SIGN_IN_KEYS):
        raise InputError("the host signs in to it in a way that the proxy cannot")
    may_use_oauth = not has_credential or any(key in entry for key in _OAUTH_KEYS)
    if may_use_oauth and not (account := account_at(url)).is_signed_in:
        command = account.command(shows_url="?" not in url and "@" not in url)
        raise InputError(f"it may need a sign-in. Run `{command}`, and then this again")
    environment, arguments = {_URL_VARIABLE: url}, [*proxy, "--url-from", _URL_VARIABLE]
    for number, (header, value) in enumerate(headers.items(), 1):
        environment[f"{_HEADER_VARIABLE}{number}"] = value
        arguments += ["--header-from", f"{header}={_HEADER_VARIABLE}{number}"]
    for header, variable in inherited.items():
        arguments += ["--header-from", f"{header}={variable}"]
    arguments += ["--bearer-from", bearer] if bearer else []
    wrapped = {key: value for key, value in entry.items() if key not in _HTTP_KEYS + _OAUTH_KEYS}
    if "type" in entry:
        wrapped["type"] = "stdio"
    wrapped |= {"command": sys.executable, "args": arguments}
    wrapped["env"] = {**_table(entry, "env"), **environment}
    network = _NETWORK_VARIABLES if spelling.clears_environment else ()
    if passed_on := [*inherited.values(), *([bearer] if bearer else []), *network]:
        wrapped["env_vars"] = passed_on
    return wrapped


def _needs_no_sign_in(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return is_loopback(parts.hostname or "") or bool(
        parts.username or _CREDENTIAL.search(parts.query)
    )


def _wait(spelling: McpFormat, entry: Entry) -> list[str]:
    """Have a held call answered a little before this host would give up on it."""
    key, unit = spelling.timeout, spelling.timeout_units_a_second
    stated = entry.get(key)
    is_stated = isinstance(stated, int | float) and stated > 0
    limit = min(entry[key], 3600 * unit) / unit if is_stated else spelling.default_seconds
    return [] if limit is None else ["--wait", str(int(max(0, limit - max(2, limit / 10))))]


def _table(entry: Entry, key: str) -> Mapping[str, Any]:
    if not isinstance(table := entry.get(key, {}), dict):
        raise InputError(f"its {key} cannot be read")
    return table


def _is_words(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)
