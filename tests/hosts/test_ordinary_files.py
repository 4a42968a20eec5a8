"""Files as people's editors save them give the same result as clean ones, or name the cause."""

import hashlib
import json

import pytest

from gateseal.gate import Caller, open_gate
from gateseal.home import Home
from gateseal.hosts import HOSTS, Places
from gateseal.hosts.base import survey
from gateseal.hosts.cycle import why_ungated
from gateseal.hosts.install import plan_install
from gateseal.hosts.plugin import PluginHost
from gateseal.hosts.respond import respond
from gateseal.sandbox.request import Request
from support.effects import judge

SAVERS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-be"),
    "blank-lines": lambda text: f"\n{text}\n".replace("\n", "\n\n").encode(),
}
SHARING_A_FILE = {name: host for name, host in HOSTS.items() if not isinstance(host, PluginHost)}


@pytest.fixture(params=SAVERS)
def save(request, user_home):
    def write(name, text):
        path = user_home / "José's files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(SAVERS[request.param](text))
        return path

    return write


@pytest.mark.parametrize("host", SHARING_A_FILE.values(), ids=SHARING_A_FILE)
def test_settings_keep_their_content_and_get_a_hook_that_the_host_loads(save, host):
    save(".codex/config.toml", 'model = "café"\n')
    file = save(f".{host.name}/{host.user_files[0]}", '{\n  "theme": "café"\n}\n')
    places = Places(next(each for each in file.parents if each.name == "José's files"))

    with plan_install(host, "user", places, Home(), None, ingest=False).applied():
        found = survey(host, places)

    assert why_ungated(found) is None
    assert found.gates[0][1].file.data["theme"] == "café"


def test_hook_input_is_judged_unless_it_is_not_utf_8(save, gate_home, project):
    call = {"cwd": str(project), "tool_name": "Bash", "tool_input": {"command": "sudo ls café"}}
    payload = save("event.json", json.dumps(call, indent=2, ensure_ascii=False)).read_bytes()

    reply = respond("claude", payload, lambda: open_gate(gate_home, create=True), Caller())

    assert reply.code == 2
    assert ("looks like UTF-16" if b"\0" in payload else "gateseal approve") in reply.stderr


def test_a_prompt_file_is_sealed_as_the_bytes_that_it_holds(save):
    file = save("prompt.md", "Fix the tests.\nThen stop.\n")

    sealed = Request(argv=("claude",), prompt_file=file).action().input["prompt"]

    assert sealed["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()


def test_a_file_of_sql_is_read(save, user_home):
    file = save("reset.sql", "DROP TABLE users;\n")

    assert judge(f'psql -f "{file}"', user_home).deciding_reasons[0].effect.risks == ("database",)


def test_settings_that_a_launch_names_are_read(save, user_home):
    file = save("settings.json", '{\n  "disableAllHooks": true\n}\n')
    argv = ["claude", "--permission-mode", "plan", "--settings", str(file)]

    ruling = judge({"contents": argv}, user_home, tool="gateseal:run")

    assert [reason.rule for reason in ruling.deciding_reasons] == ["protect-hooks"]
