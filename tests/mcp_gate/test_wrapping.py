"""`install --mcp` edits only the servers' entries, and `uninstall` gives back every byte."""

import json
import os
import shutil
import sys
import tomllib

import pytest

from gateseal.errors import InputError
from gateseal.hosts.jsontext import without_comments
from gateseal.mcp.host_config import unwrap_servers, wrap_servers
from gateseal.text import decode
from support import REPOSITORY
from support.hosts import RealHost
from support.mcp import StdioClient, text_of

JSON = """{
\t"theme": "dárk", "limit": 1.50,
\t"mcpServers": {
\t\t"files": {"command": "np\\u0078", "args": [ "-y","files" ], "env": {"KEY": "hunter2"}},
\t\t"bare": {"command": "bare", "timeout": 20000},
\t\t"empty": {"args": [], "command": "empty"},
\t\t"docs": {
\t\t\t"type": "http", "url": "https://docs.example/hunter2/mcp",
\t\t\t"headers": {"Authorization": "Bearer hunter2"}
\t\t},
\t\t"oauth": {"type": "http", "url": "https://oauth.example/mcp"},
\t\t"by-hand": {"command": "/bin/gateseal", "args": ["mcp", "--", "x"]},
\t\t"odd": {"command": 7}, "odder": 7
\t}
}"""
TOML = """model = 'x'  # mine

[mcp_servers.files]   # first
command = 'npx'
args = [
  "-y", # quietly
  "files",
]

[mcp_servers]
bare = { command = "bare", tool_timeout_sec = 20 }
empty.command = "empty"
empty.args = []

[mcp_servers.docs]
url = "https://docs.example/hunter2/mcp"
bearer_token_env_var = "DOCS_TOKEN"
env_http_headers = { X-Team = "TEAM" }

[other]
kept = true

[mcp_servers.docs.http_headers]
X-Key = "hunter2"

[mcp_servers.files.env]
KEY = "hunter2"

[mcp_servers.oauth]
url = "https://oauth.example/mcp"
"""
FILES = {
    "claude": (".claude.json", JSON),
    "codex": (".codex/config.toml", TOML),
    "gemini": (".gemini/settings.json", JSON.replace('"bare":', '// plain\n\t\t"bare":')),
    "cursor": (".cursor/mcp.json", json.dumps(json.loads(JSON))),
    "copilot": (".copilot/mcp-config.json", JSON),
}


def servers_in(file):
    text = decode(file.read_bytes(), file.name)
    if file.suffix == ".toml":
        return tomllib.loads(text)["mcp_servers"]
    return json.loads(without_comments(text))["mcpServers"]


@pytest.fixture
def configure(user_home):
    def write(host, saved=str.encode):
        name, text = FILES[host]
        file = user_home / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(saved(text))
        return file

    return write


@pytest.fixture
def wrap(user_home, gate_home):
    return lambda host, project=None: wrap_servers(
        host, user_home=user_home, project=project, gate_home=gate_home
    )


@pytest.fixture
def unwrap(user_home):
    return lambda host, project=None: unwrap_servers(host, user_home=user_home, project=project)


def test_a_preset_is_not_taken_for_a_file_of_the_same_name(
    configure, user_home, gate_home, project
):
    file = configure("codex", str.encode)
    (project / "coding").write_text('default = "allow"')

    wrap_servers("codex", user_home=user_home, project=None, gate_home=gate_home, policy="coding")

    assert '"--policy", "coding"' in file.read_text()


SAVED = {
    "plain": str.encode,
    "by Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "as UTF-16": lambda text: text.encode("utf-16"),
    "with blank lines": lambda text: f"\n{text}\n".replace("\n", "\n \n").encode(),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("host", FILES)
def test_servers_are_wrapped_and_restored_exactly(configure, wrap, unwrap, gate_home, host, saved):
    file = configure(host, saved)
    file.chmod(0o640)
    original, before = file.read_bytes(), servers_in(file)

    lines = wrap(host)
    once = file.read_bytes()
    wrap(host)

    after = servers_in(file)
    wrapped = [name for name in before if before[name] != after[name]]
    assert file.read_bytes() == once and sorted(wrapped) == ["bare", "docs", "empty", "files"]
    assert after["files"]["args"][-4:] == ["--", "npx", "-y", "files"]
    assert after["files"]["env"] == {"KEY": "hunter2"}
    assert after["bare"]["args"][-4:] == ["--wait", "18", "--", "bare"]
    assert "hunter2" not in str([lines, *(after[name]["args"] for name in wrapped)])
    assert any("oauth is left as it is" in line for line in lines)
    assert len(unwrap(host)) == 4 and unwrap(host) == []
    assert file.read_bytes() == original and file.stat().st_mode & 0o777 == 0o640
    assert not list((gate_home / "wrapped").iterdir())


def test_codex_is_told_to_pass_on_what_a_remote_server_was_reached_with(configure, wrap):
    file = configure("codex")
    wrap("codex")

    servers = servers_in(file)
    needed = {"DOCS_TOKEN", "TEAM", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "SSL_CERT_FILE"}
    assert needed <= set(servers["docs"]["env_vars"]) and "env_vars" not in servers["files"]


def test_what_changed_meanwhile_is_kept(configure, wrap, unwrap):
    file = configure("claude")
    wrap("claude")
    file.write_text(file.read_text().replace("dárk", "light").replace('"files"\n', '"newer"\n'))

    unwrap("claude")

    assert servers_in(file)["files"]["args"] == ["-y", "newer"]
    assert file.read_text().startswith('{\n\t"theme": "light", "limit": 1.50,')
    assert file.read_text().endswith(JSON[JSON.index('\t\t"bare"') :])


def test_a_file_that_its_host_laid_out_afresh_gets_its_entries_back(configure, wrap, unwrap):
    file = configure("claude")
    wrap("claude")
    file.write_text(json.dumps(json.loads(file.read_text()), indent=2))

    unwrap("claude")

    assert json.loads(file.read_text()) == json.loads(JSON)


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_servers_come_back_even_if_the_home_is_gone(configure, wrap, unwrap, gate_home, host):
    file = configure(host)
    before = servers_in(file)
    wrap(host)
    shutil.rmtree(gate_home)

    unwrap(host)

    assert servers_in(file) == before | {"bare": before["bare"] | {"args": []}}


def test_a_projects_servers_are_wrapped_apart_from_the_users(user_home, wrap, unwrap):
    (project := user_home / "mon projet d'\u00e9t\u00e9").mkdir()
    one = {"mcpServers": {"one": {"command": "one"}}}
    own, shared = user_home / ".claude.json", project / ".mcp.json"
    own.write_text(json.dumps(one | {"projects": {str(project): one, "/other": one}}))
    shared.write_text(json.dumps(one))
    before = own.read_bytes(), shared.read_bytes()

    assert len(wrap("claude", project)) == 2
    assert servers_in(own) == one["mcpServers"] != servers_in(shared)
    assert len(wrap("claude")) == 3
    unwrap("claude")
    unwrap("claude", project)

    assert (own.read_bytes(), shared.read_bytes()) == before


def test_copilot_has_two_project_files_and_shares_one_with_claude(project, wrap, unwrap):
    shared, bare = project / ".mcp.json", project / ".github" / "mcp.json"
    bare.parent.mkdir()
    bare.write_text(json.dumps({"two": {"command": "two"}}))
    shared.write_text(json.dumps({"mcpServers": {"one": {"command": "one"}}}))
    before = shared.read_bytes(), bare.read_bytes()

    assert ["now goes through" in line for line in wrap("copilot", project)] == [True, True]
    assert "already" in wrap("claude", project)[0]
    assert unwrap("claude", project) == [] and "gateseal" in shared.read_text()
    unwrap("copilot", project)

    assert (shared.read_bytes(), bare.read_bytes()) == before


def test_a_broken_or_missing_file_is_left_alone(user_home, wrap):
    assert "no MCP servers" in wrap("claude")[0] and not (user_home / ".claude.json").exists()
    (user_home / ".claude.json").write_text("{,")

    with pytest.raises(InputError, match="not valid JSON"):
        wrap("claude")


def test_installed_entries_run_through_the_gate(user_home, server, http_server, cli):
    program, *arguments = server.command
    servers = {
        "local": {"command": program, "args": arguments},
        "remote": {"type": "http", "url": http_server.url, "headers": {"X-Key": "k-1"}},
    }
    file = user_home / ".claude.json"
    file.write_text(text := json.dumps({"mcpServers": servers}))

    cli("install", "claude", "--mcp")
    for entry in servers_in(file).values():
        environment = {"PATH": os.defpath, "HOME": str(user_home), **entry.get("env", {})}
        client = StdioClient([entry["command"], *entry["args"]], env=environment)
        client.open()
        assert text_of(client.call("echo")) == "ran echo"
        assert client.close() == 0
    cli("uninstall", "claude")

    decided = [r["detail"]["action"]["tool"] for r in cli.records() if r["kind"] == "decided"]
    assert decided[-2:] == ["mcp:local/echo", "mcp:remote/echo"]
    assert http_server.headers_of("tools/call")[0]["x-key"] == "k-1"
    assert file.read_text() == text


BEHIND_A_PROXY = """
import os, pathlib, subprocess, sys
sys.path.insert(0, sys.argv[1])
from support.mcp import HttpServer

proxy = HttpServer(pathlib.Path.cwd())  # it answers for any address
os.environ |= {"HTTP_PROXY": proxy.url.removesuffix("/mcp"), "NO_PROXY": "127.0.0.1"}
sys.exit(subprocess.call(sys.argv[2:]))
"""


def test_the_real_codex_still_reaches_a_wrapped_server_through_its_proxy(user_home, cli):
    host = RealHost("codex", user_home)
    with (user_home / ".codex/config.toml").open("a") as file:
        file.write('[mcp_servers.docs]\nurl = "http://docs.invalid/mcp?key=1"\nrequired = true\n')
    host.gateseal("install", "codex", "--mcp")

    wrapper = (sys.executable, "-c", BEHIND_A_PROXY, REPOSITORY / "tests")
    run = host.run([host.mcp("docs", "echo", {})], wrapper=wrapper)

    assert "ran echo" in str(run.told), run.stderr
    actions = [r["detail"]["action"] for r in cli.records() if r["kind"] == "decided"]
    assert (actions[-1]["tool"], actions[-1]["principal"]) == ("mcp:docs/echo", "mcp")
