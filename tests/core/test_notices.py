"""Notices, sent for real to a session bus and to servers on loopback."""

import http.server
import json
import queue
import socket
import subprocess
import sys
import threading
import time

import pytest

from gateseal import Gate, Held, notices
from gateseal.adapters.service.lifecycle import socket_of, start_service
from gateseal.home import Home
from gateseal.hosts.handlers import client_command
from gateseal.policy import PolicySource
from gateseal.policy.settings import NotifySettings
from gateseal.web.errands import Errands
from gateseal.web.studio import Save, Studio
from support.desktop import desktop

SECRET = "tell-nobody"


@pytest.fixture
def server():
    """Its address, and a queue of what it is sent. It refuses a path that starts with /broken."""
    heard = queue.Queue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            heard.put((self.path, self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response(403 if self.path.startswith("/broken") else 200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{running.server_port}", heard
        running.shutdown()


def hold(approver, notify):
    approver.home.policy_file.write_text(f'extends = "coding"\n[notify]\n{notify}\n')
    with pytest.raises(Held) as held:
        Gate().enforce("Bash", {"command": "npm publish --otp 314159"})
    return held.value.ticket


def text_for(ticket):
    where = f"in project on {socket.gethostname()} (rule publish)"
    return f"Gateseal is holding a call to Bash {where}. Run: gateseal approve {ticket}"


def findings(cli, *flags):
    done = cli("doctor", "--json", *flags, expect=None)
    assert SECRET not in done.stdout + done.stderr
    found = json.loads(done.stdout)["findings"]
    return [(each["status"], each["message"]) for each in found if each["check"] == "notify"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_apprise_is_told_the_project_machine_and_rule_and_its_urls_stay_secret(
    approver, server, cli
):
    address, heard = server
    urls = [f"json://{address}/{SECRET}", f"ntfy://{address}/{SECRET}?mode=private"]
    ticket = hold(approver, f"urls = {json.dumps(urls)}")

    for path, body in (heard.get(timeout=60), heard.get(timeout=60)):
        assert SECRET in path + body and "314159" not in body
        assert json.loads(body)["message"] == text_for(ticket)
    for command in (["export"], ["policy", "show"], ["policy", "show", "--json"]):
        printed = cli(*command).stdout
        assert "ntfy://[masked]" in printed and SECRET not in printed


def test_doctor_reports_a_notice_that_failed_and_tries_each_destination(approver, server, cli):
    address, heard = server
    command = [sys.executable, "-c", "open(__import__('sys').argv[1], 'w')"]
    command.append(str(approver.home.path / "{tool}-{project}-{rule}{link}{other}"))
    broken = f'webhook = "http://{address}/broken/{SECRET}"\ncommand = {json.dumps(command)}'
    ticket = hold(approver, broken)
    assert json.loads(heard.get(timeout=60)[1]) == {
        "ticket": ticket,
        "tool": "Bash",
        "project": "project",
        "rule": "publish",
        "machine": socket.gethostname(),
        "text": text_for(ticket),
    }
    wait_until(lambda: notices.last_failures(approver.home.path))
    assert (approver.home.path / "Bash-project-publish{other}").exists()
    [(status, message)] = findings(cli)
    assert status == "warning" and "notify.webhook. It answered with status 403." in message

    urls = [f"json://{address}/{SECRET}", f"json://{address}/broken/{SECRET}", SECRET]
    hold(approver, f"urls = {json.dumps(urls)}")
    tried = findings(cli, "--notify")
    assert [status for status, _ in tried] == ["ok", "problem", "problem"]
    assert "notify.urls[2] (unknown). Apprise does not understand" in tried[2][1]

    hold(approver, f'webhook = "http://{address}/"')
    assert findings(cli, "--notify") == [("ok", "A trial was sent to notify.webhook.")]
    assert findings(cli) == []


def test_without_the_extra_the_failure_says_how_to_install_it(approver, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    job = notices.Job(NotifySettings(urls="json://127.0.0.1:1"), {}, str(approver.home.path))
    [cause] = notices.send(job).values()
    assert "needs the `notify` extra" in cause


@pytest.mark.parametrize("url", ["http://{0}/{1}", "http://{0}?key={1}", "http://{1}@{0}"])
def test_a_webhooks_url_stays_secret(approver, server, cli, url):
    address, heard = server
    hold(approver, f'webhook = "{url.format(address, SECRET)}"')
    heard.get(timeout=60)

    for command in (["export"], ["policy", "show"], ["policy", "show", "--json"]):
        printed = cli(*command).stdout
        assert "http://[masked]" in printed and SECRET not in printed


def test_a_webhook_that_is_down_is_reported_with_the_cause(approver):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings = NotifySettings(webhook=f"http://127.0.0.1:{closed.getsockname()[1]}/{SECRET}")
        [cause] = notices.send(notices.Job(settings, {}, str(approver.home.path))).values()
    assert "refused" in cause and SECRET not in cause


@pytest.mark.parametrize(
    ("tool", "told"),
    [
        ("https://example.com/data", "https:_example_com/data"),
        ("data.example.com", "data_example_com"),
        ("mcp:forge/merge", "mcp:forge/merge"),
    ],
)
def test_a_tools_name_puts_no_link_in_a_notice(tool, told):
    notice = notices.notice_of(NotifySettings(), "0", tool, None, ["a-rule"])
    assert f" to {told} on " in notice["text"] and notice["tool"] == tool


@pytest.mark.parametrize(
    "line",
    [
        *('urls = ["a://{0}", 1]', 'urls = ["a://{0}]', 'url = "a://{0}"', "urls = a://{0}"),
        *('webhook = "example.com/{0}"', 'webhook = ["https://{0}"]'),
    ],
)
def test_a_mistake_beside_a_url_does_not_quote_it(approver, cli, line):
    approver.home.policy_file.write_text(f'extends = "coding"\n[notify]\n{line.format(SECRET)}\n')
    assert SECRET not in cli("policy", "validate", expect=2).stderr


def test_a_save_in_the_console_seals_no_url_and_hides_no_rule(approver, cli):
    file = approver.home.policy_file
    studio = Studio(approver.home, file, Errands(approver.desk, PolicySource(file)))

    def shown(text):
        ticket = studio.save(Save(text, studio.open()["base"]))["ticket"]
        return approver.desk.fetch(ticket).proposal.text

    assert "ntfy://[masked-1]" in shown(f'extends = "coding"\nnotify.urls = "ntfy://{SECRET}"\n')
    webhook = f'notify.webhook = "https://example.com/{SECRET}"'
    assert "https://[masked-1]" in shown(f'extends = "coding"\n{webhook}\n')
    assert SECRET not in cli("export").stdout
    rule = 'rules.publish.unless.input.url = "x://*"'
    assert rule in shown(f'extends = "coding"\nnotify.urls = "x://*"\n{rule}\n')


def test_a_scratch_home_has_no_desktop(user_home):
    assert notices.destinations(NotifySettings(), {"HOME": str(user_home)}) == {}


@pytest.mark.slow
def test_the_warm_service_tells_the_desktop_of_the_hooks_user(
    approver, project, tmp_path_factory, monkeypatch
):
    start_service(Home())
    wait_until(socket_of(Home()).exists)
    call = {"tool_name": "Bash", "tool_input": {"command": "npm publish"}, "cwd": str(project)}
    payload = json.dumps(call | {"hook_event_name": "PreToolUse", "session_id": "one"})
    with desktop(tmp_path_factory.mktemp("bus")) as (address, shown):
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
        subprocess.run(client_command("claude", Home()), input=payload.encode(), timeout=60)

        title, body = shown.get(timeout=60)
    assert (title, body) == ("Gateseal is holding a call", text_for(approver.next_ticket()))
