"""Real clients in a real sandbox. All of it happens in a network namespace of the test's own."""

import base64
import json
import re
import subprocess
import tarfile
import zipfile

import pytest

from support import GATESEAL
from support.hosts import CLOSED, RealHost, Sandbox
from support.launch import put
from support.network import FORGE, POLICY, Internet
from support.network_servers import DATAGRAMS, HTTP, HTTPS, ON_LOCALHOST, TOKEN

GOOD, HELD = f"https://good.test:{HTTPS}", f"https://held.test:{HTTPS}"


@pytest.fixture
def internet(user_home):
    return Internet(Sandbox(user_home))


def git(*words):
    done = subprocess.run(["git", *map(str, words)], check=True, capture_output=True, text=True)
    return done.stdout.strip()


def connections(cli):
    """Each decision about the network, as its word and its request."""
    return [
        (each["data"]["decision"], each["detail"]["action"]["input"]["request"])
        for each in cli.records()
        if each["kind"] == "decided" and each["detail"]["action"]["tool"] == "gateseal:connect"
    ]


def publish_packages(files):
    with zipfile.ZipFile(put(files / "simple/tiny/tiny-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0")
    manifest = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(files / "tiny.tgz", "w:gz") as archive:
        archive.add(put(files / "package.json", json.dumps(manifest)), "package/package.json")
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{GOOD}/tiny.tgz"}}}
    put(files / "tiny", json.dumps({"dist-tags": {"latest": "1.0.0"}, "versions": versions}))


def test_ordinary_clients_reach_an_admitted_server_and_it_is_sealed_once(cli, internet, project):
    publish_packages(internet.files)
    put(project / "package.json", "{}")
    run = internet.run(f"""set -e
        curl -sS {GOOD}/hello http://good.test:{HTTP}/hello
        curl -sS -x socks5h://${{ALL_PROXY#*//}} {GOOD}/hello
        python3 -c "import urllib.request as u; print(u.urlopen('{GOOD}/hello').read().decode())"
        python3 -c "import httpx; print(httpx.get('{GOOD}/hello').text)"
        node -e "fetch('{GOOD}/hello').then(r => r.text()).then(console.log)
                 require('http').get('http://good.test:{HTTP}/hello', r => r.pipe(process.stdout))"
        python3 -m pip download -q --disable-pip-version-check -i {GOOD}/simple tiny
        npm install --silent --no-audit --no-update-notifier --registry {GOOD} tiny
        curl -sSZ --parallel-immediate --parallel-max 200 'http://good.test:{HTTP}/hello[1-200]'
    """)

    assert run.returncode == 0 and run.stdout.count("hello") == 207, run.stderr
    assert (project / "tiny-1-py3-none-any.whl").exists()
    assert (project / "node_modules/tiny/package.json").exists()
    assert connections(cli) == [
        ("allow", f"CONNECT good.test:{HTTPS}"),
        ("allow", f"CONNECT 127.0.0.2:{HTTPS}, for good.test"),
        ("allow", f"GET http://good.test:{HTTP}"),
        ("allow", f"CONNECT 127.0.0.2:{HTTP}, for good.test"),
    ]
    report = cli.json("report")
    assert report["network"][f"good.test:{HTTPS}"]["connections"] >= 7
    assert report["network"][f"good.test:{HTTP}"]["received"] >= 201 * len("hello")
    assert report["outcomes"]["not_reported"] == 0
    assert re.search(r"network  good.test:\d+  \d+ connections, .* out, .* in", run.stderr)
    assert f"good.test:{HTTPS}" in cli("report").stdout
    assert f"good.test:{HTTPS}" in cli("doctor", expect=None).stdout
    cli("verify")


def test_a_script_reaches_no_other_server_by_any_means(cli, internet):
    internet.policy.write_text(POLICY.replace('"good.test"', '"good.test", "other.test"'))
    run = internet.run(f"""
        curl -sS http://held.test:{HTTP}/hello
        python3 -c "import urllib.request as u; u.urlopen('{HELD}/hello')" 2>&1 | tail -1
        node -e "fetch('{HELD}/hello').catch(error => console.log(error.cause.message))"
        curl -s -x socks5h://${{ALL_PROXY#*//}} {HELD}/hello
        curl -sS http://other.test:{HTTP}/hello
        curl -sS --noproxy '' http://127.0.0.1:{ON_LOCALHOST}/hello
        curl -s --noproxy '*' {GOOD}/hello http://localhost:{ON_LOCALHOST}/hello
        echo raw > /dev/tcp/127.0.0.2/{HTTP}
        echo a datagram > /dev/udp/127.0.0.2/{DATAGRAMS}
        getent hosts data.held.test
        tail -n +3 /proc/net/dev | cut -d: -f1
    """)

    assert internet.seen() == [] and "hello" not in run.stdout
    plain, *secure = re.findall(r"Gateseal is holding this .*\(ticket (\w+)\)", run.stdout)
    assert len(secure) == 2 and len({plain, *secure}) == 2, "a retry joins its ticket"
    assert run.stdout.count("(rule gateseal.private-address)") == 2
    assert f"held     GET http://held.test:{HTTP}" in run.stderr
    assert "lo" in run.stdout.split()


def test_a_grant_opens_one_connection_and_a_waiver_the_host(cli, internet, approver):
    twice = f"curl -s {HELD}/hello; curl -s {HELD}/hello"
    internet.run(twice)
    approver.approve()
    assert internet.run(twice).stdout == "hello"
    approver.waive()
    run = internet.run(f"{twice}; curl -s {HELD}/hello http://held.test:{HTTP}/hello")
    assert run.stdout.startswith("hello" * 3 + "Gateseal is holding")
    cli("verify")


def test_the_token_is_added_for_its_address_alone_and_never_comes_in(cli, internet):
    internet.sandbox.variables |= {"DEPLOY_TOKEN": "a-secret", "COPY": TOKEN, "NPM_TOKEN": "mine"}
    internet.policy.write_text(f'{POLICY}[isolate]\nvariables = ["NPM_*"]')
    run = internet.run(f"""
        env; cat /proc/*/environ; grep -r . /run/gateseal-isolated
        as_me() {{ curl -sS -H "Authorization: Bearer $FORGE_LOGIN" "$@"; }}
        as_me -i {FORGE}/echo
        curl -sS -i -u "me:$FORGE_LOGIN" {FORGE}/echo
        as_me -iL {FORGE}/away
        as_me {GOOD}/hello
        as_me -H 'Host: good.test' {FORGE}/hello
        as_me -X DELETE {FORGE}/repos/app
    """)

    said = run.stdout + run.stderr
    in_base64 = base64.b64encode(f"me:{TOKEN}".encode()).decode()[8:-4]
    assert not [each for each in (TOKEN, in_base64, "a-secret", "PRIVATE KEY") if each in said]
    assert "NPM_TOKEN=mine" in said and TOKEN not in cli("export").stdout
    assert "withheld COPY, DEPLOY_TOKEN  (to pass" in run.stderr
    [stand_in] = set(re.findall(r"FORGE_LOGIN=(\w+)", said))
    assert f"Authorization: Bearer {stand_in}" in said and "for https://forge.test" in said
    assert [(each["path"], each["login"]) for each in internet.seen()] == [
        ("/echo", f"Bearer {TOKEN}"),
        ("/echo", f"me:{TOKEN}"),
        ("/away", f"Bearer {TOKEN}"),
        (f"/hello?{stand_in}", ""),
        ("/hello", f"Bearer {stand_in}"),
    ]
    assert connections(cli)[-1] == ("ask", f"DELETE {FORGE}/repos/app")


def test_a_server_that_cannot_be_verified_is_sent_nothing(internet):
    del internet.sandbox.variables["SSL_CERT_FILE"]
    run = internet.run(f'curl -sS -H "Authorization: Bearer $FORGE_LOGIN" {FORGE}/hello')
    assert "Gateseal could not reach forge.test" in run.stdout and internet.seen() == []


def test_a_push_is_judged_by_its_refs_whatever_started_it(cli, internet, approver, project):
    git("init", "--bare", "-b", "main", remote := internet.files / "app.git")
    git("init", "-b", "main")
    git("commit", "--allow-empty", "-m", "First")
    git("push", remote, "main", "main:old")
    git("remote", "add", "origin", "git@forge.test:app.git")
    first = git("rev-parse", "HEAD")
    put(project / "force.sh", "git push --force origin feature")

    run = internet.run("""
        git switch -qc feature
        git commit -qm Second --allow-empty && git push -q origin feature
        head -c 3000000 /dev/urandom > big && git add big
        git commit -qm Third && git push -q origin feature && git rev-parse HEAD
        git push -q origin feature:main
        git push -q origin :old
        git commit -q --amend -m Other && sh force.sh
    """)

    tips = ("--git-dir", remote, "rev-parse", "main", "old", "feature")
    assert git(*tips).split() == [first, first, run.stdout.strip()], run.stderr
    pushes = [(word, text.split()[-1]) for word, text in connections(cli) if "git push" in text]
    assert pushes == [
        *[("allow", "feature")] * 2,
        *(("ask", "main"), ("ask", ":old"), ("ask", "+feature")),
    ]
    [ticket] = re.findall(r"feature -> feature \(Gateseal .*ticket (\w+)\)\)", run.stderr)

    approver.approve(ticket)
    run = internet.run(f"sh force.sh && git push -qf origin {first}:feature")

    assert git(*tips).split() == [first, first, git("rev-parse", "HEAD")], run.stderr
    assert [word for word, text in connections(cli) if "git push" in text][5:] == ["allow", "ask"]

    # A push that a person has signed for at its hook is not asked about again.
    push = "git push -qf origin main:feature"
    event = {"cwd": str(project), "tool_name": "Bash", "tool_input": {"command": push}}
    put(project / "event", json.dumps(event))
    hooked = f"{GATESEAL} hook claude < event && {push}"
    approver.approve(re.findall(r"ticket (\w+)", internet.run(f"{hooked}; true").stderr)[0])
    run = internet.run(hooked)

    assert git(*tips).split() == [first] * 3, run.stderr
    cli("verify")


def test_ports_lead_in_and_out_only_as_the_policy_says(internet, project):
    internet.policy.write_text(
        f"{POLICY}[isolate]\nports_in = [{ON_LOCALHOST}]\nports_out = [3000]"
    )
    put(project / "page", "from inside")
    visit = """ "$@" &
        until curl -sf localhost:3000/page > visited; do sleep 0.1; done
        curl -s localhost:3001/page >> visited; touch left; wait"""
    script = f"""
        python3 -m http.server 3001 2> /dev/null &
        until curl -s localhost:3001/page; do sleep 0.1; done
        python3 -m http.server 3000 2> /dev/null &
        curl -s localhost:{ON_LOCALHOST}/hello
        until [ -e left ]; do sleep 0.1; done"""
    run = internet.run(script, around=("sh", "-c", visit, "sh"))
    assert "from inside" in run.stdout and "hello" in run.stdout
    assert (project / "visited").read_text() == "from inside"


def test_if_the_proxy_dies_the_network_is_closed(internet):
    kill = f""" "$@" & until [ -e reached ]; do sleep 0.1; done
        kill -9 $!; wait; sleep 0.3; curl -s http://good.test:{HTTP}/hello-killed; sleep 0.5"""
    script = f"while :; do curl -s {GOOD}/hello && touch reached; sleep 0.05; done"
    internet.run(script, around=("sh", "-c", kill, "sh"))
    *before, last = (each["path"] for each in internet.seen())
    assert set(before) == {"/hello"} and last == "/hello-killed"


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_real_host_works_without_its_key_and_is_asked_once(cli, user_home, approver, name):
    host = RealHost(name, user_home)
    internet, key = Internet(host), "sk-the-engines-own-key-0123456789"
    if name == "claude":
        host.variables |= {"ANTHROPIC_BASE_URL": GOOD, "ANTHROPIC_API_KEY": key}
    else:
        config = user_home / ".codex/config.toml"
        config.write_text(re.sub(r"http://[\d.:]+", GOOD, config.read_text()))
        host.variables["SCRIPTED_KEY"] = key
    put(host.project / "job.py", f"import os; os.system('env; cur' + 'l -s {HELD}/hello')")
    calls = [host.shell(f"curl -sS {HELD}/hello {HELD}/hello"), host.shell("python3 -m job")]
    for call in calls if name == "codex" else ():
        call["input"] |= {"sandbox_permissions": "require_escalated", "justification": "It must."}
        call["input"]["yield_time_ms"] = 60_000

    run = host.run(calls[:1], flags=CLOSED[name], wrapper=internet.wrapper)
    approver.approve(re.search(r"gateseal approve (\w+)", run.told[0])[1])
    run = host.run(calls, flags=CLOSED[name], wrapper=internet.wrapper)

    assert run.returncode == 0 and "hellohello" in run.told[0], run.stderr
    assert "HOME=" in run.told[1] and key not in run.told[1]
    assert {each["login"].split()[-1] for each in internet.seen() if "/v1/" in each["path"]} == {
        key
    }
    assert [word for word, text in connections(cli) if text.startswith("CONNECT held")] == [
        *("allow", "ask")
    ]
    told = (host.scratch / "request.json").read_text()
    assert f"The proxy stopped CONNECT held.test:{HTTPS}. Gateseal is holding" in told
    cli("verify")
