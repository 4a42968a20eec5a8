"""The proxy in this process. Its resolver and connector are stubs, so nothing is sent anywhere."""

import base64
import hashlib
import socket
import subprocess
import threading
import zlib
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateseal.errors import PolicyError
from gateseal.gate import Caller, Gatekeeper
from gateseal.home import Home
from gateseal.hosts import HOSTS, Places
from gateseal.hosts.base import Endpoint, survey
from gateseal.policy import PolicySource
from gateseal.sandbox.boundary import CannotIsolate
from gateseal.sandbox.network.admission import Admission
from gateseal.sandbox.network.credentials import Credential, Scrubber
from gateseal.sandbox.network.outbound import Outbound
from gateseal.sandbox.network.plan import NetworkPlan
from gateseal.sandbox.network.proxy import Proxy
from gateseal.sandbox.network.pushes import MOST_AT_ONCE, Push
from support.launch import put
from support.ledgers import verified

PUBLIC, SECRET = "203.0.113.7", "the/real+secret"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
POLICY = """extends = "unattended"
[credentials.api]
variable = "API"
url = "http://127.0.0.2:81/v1"
"""
PRIVATE = """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254
100.100.100.200 224.0.0.1 ::1 :: fe80::1 fd00:ec2::254 ::ffff:10.0.0.1 64:ff9b::a9fe:a9fe
2002:a00:1::""".split()  # noqa: SIM905


class End(socket.socket):
    """Of a pair of Unix sockets, in the place of a TCP connection."""

    def setsockopt(self, *_):
        pass


class Stubbed:
    def __init__(self, project, policy=POLICY, **environment):
        self.home = Home().ensure()
        self.home.policy_file.write_text(policy)
        self.addresses, self.replies = [PUBLIC], [OK]
        self.looked_up, self.connected, self.heard = [], [], b""
        keeper = Gatekeeper(self.home, project=str(project), cycle=0)
        plan = NetworkPlan(keeper.policy.current().settings, [], {"API": SECRET, **environment})
        self.admission = Admission(keeper, Caller(), 0, str(project), "")
        outbound = Outbound(self.admission, plan.company, (), self._resolve, self._connect)
        self.proxy = Proxy(plan, self.admission, outbound, None, str(project))

    def ask(self, request):
        ours, theirs = socket.socketpair()
        thread = threading.Thread(target=self.proxy.serve, args=(theirs,))
        thread.start()
        reply = b""
        with ours, suppress(ConnectionResetError):
            ours.sendall(request if isinstance(request, bytes) else request.encode())
            ours.shutdown(socket.SHUT_WR)
            while piece := ours.recv(65536):
                reply += piece
        thread.join()
        return reply

    def tunnel(self, place):
        return self.ask(f"CONNECT {place} HTTP/1.1\r\nHost: x\r\n\r\nhello")

    def _resolve(self, host):
        self.looked_up.append(host)
        return self.addresses

    def _connect(self, address, _):
        self.connected.append(tuple(address))
        self.records_at_connecting = self.home.store.size()
        ours, theirs = socket.socketpair()

        def answer():
            with theirs, suppress(ConnectionError):
                for reply in self.replies:
                    self.heard += theirs.recv(65536)
                    theirs.sendall(reply)

        threading.Thread(target=answer).start()
        return End(fileno=ours.detach())


@pytest.fixture
def stubbed(project):
    made = Stubbed(project)
    yield made
    made.admission.seal_totals()
    assert verified(made.home).ok


def test_a_name_that_leads_to_a_private_address_is_refused(stubbed):
    for address in PRIVATE:
        stubbed.addresses = [address]
        assert b"403 Gateseal denied this (rule gateseal.private-" in stubbed.tunnel("pypi.org:443")
    assert stubbed.connected == []
    stubbed.addresses = [*PRIVATE, PUBLIC]
    assert stubbed.tunnel("pypi.org:443").endswith(OK)
    assert stubbed.connected == [(PUBLIC, 443)] and stubbed.heard == b"hello"


def test_a_private_address_is_refused_however_it_is_spelt(stubbed):
    spellings = ["2130706433", "0x7f.1", "012.0.0.1", "LOCALHOST."]
    for host in (*spellings, *(f"[{each}]" if ":" in each else each for each in PRIVATE)):
        assert b"private-address" in stubbed.tunnel(f"{host}:80"), host
    assert stubbed.ask(b"\5\1\0\5\1\0\1\xa9\xfe\xa9\xfe\0\x50")[2:4] == b"\5\2"
    assert stubbed.looked_up == stubbed.connected == []


def test_no_name_is_looked_up_before_it_is_admitted(stubbed):
    assert b"ticket" in stubbed.tunnel("data.example.com:443")
    assert b"ticket" in stubbed.ask("GET http://data.example.com/ HTTP/1.0\r\n\r\n")
    assert stubbed.looked_up == []
    assert len(stubbed.admission.take_refusals()) == 2 and not stubbed.admission.take_refusals()


def test_the_first_connection_is_sealed_before_it_opens_and_each_is_judged(stubbed):
    stubbed.tunnel("pypi.org:443")
    first = stubbed.home.store.record(stubbed.records_at_connecting - 1)
    assert first.read_detail()["action"]["input"]["host"] == "pypi.org"
    stubbed.tunnel("pypi.org:443")
    assert stubbed.home.store.size() == first.read_body().seq + 1
    stubbed.home.policy_file.write_text('default = "deny"')
    assert b"denied" in stubbed.tunnel("pypi.org:443")
    stubbed.home.policy_file.write_text("broken [")
    assert b"gateseal.fault" in stubbed.tunnel("pypi.org:443") and len(stubbed.connected) == 2


def test_a_limit_counts_every_connection(project):
    limit = '[rules.few]\ndecision = "allow"\nwhen = { host = "pypi.org" }\nlimit = "2/hour"'
    stubbed = Stubbed(project, POLICY + limit)
    assert [stubbed.tunnel("pypi.org:443")[9:12] for _ in range(3)] == [b"200", b"200", b"403"]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"\x16\3\1 a TLS greeting", 400),
        (b"GET / HTTP/1.1\r\nHost: pypi.org\r\n\r\n", 400),
        (b"GET http://me@pypi.org/ HTTP/1.0\r\n\r\n", 400),
        (b"CONNECT pypi.org HTTP/1.0\r\n\r\n", 400),
        (b"CONNECT pypi.org:99999 HTTP/1.0\r\n\r\n", 400),
        (b"GET http://127.0.0.2:81/v1/%2e%2e/admin HTTP/1.0\r\n\r\n", 400),
        (b"GET http://pypi.org/ HTTP/1.0\r\nUpgrade: websocket\r\n\r\n", 426),
        (b"GET http://pypi.org/ HTTP/1.0\r\nX: " + b"x" * 100_000, 431),
        (b"PUT http://a HTTP/1.0\r\nContent-Length:1\r\nTransfer-Encoding:chunked\r\n\r\n", 400),
        (b"POST http://github.com/a/git-receive-pack HTTP/1.0\r\nContent-Length: 2\r\n\r\nno", 400),
        (b"POST http://pypi.org/a HTTP/1.0\r\nX-HTTP-Method-Override: delete\r\n\r\n", 400),
        (b"delete http://pypi.org/a HTTP/1.0\r\n\r\n", 403),
        (b"POST http://pypi.org/a HTTP/1.0\r\nX_HTTP_Method_Override: delete\r\n\r\n", 400),
        (b"TRACE http://pypi.org/ HTTP/1.0\r\nMax-Forwards: 0\r\n\r\n", 405),
        (b"connect http://pypi.org/ HTTP/1.0\r\n\r\n", 405),
    ],
    ids=range(15),
)
def test_a_bad_request_is_refused_in_words_and_opens_nothing(stubbed, request_, status):
    assert stubbed.ask(request_).startswith(b"HTTP/1.1 %d Gateseal" % status)
    assert stubbed.looked_up == stubbed.connected == []


def test_only_a_few_pushes_are_held_in_memory_at_once(stubbed):
    head = b"POST http://github.com/a/git-receive-pack HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n"
    with ExitStack() as unfinished:
        for _ in range(MOST_AT_ONCE):
            client, served = socket.socketpair()
            thread = threading.Thread(target=stubbed.proxy.serve, args=(served,))
            thread.start()
            unfinished.callback(thread.join)
            unfinished.enter_context(client).sendall(head + b"Expect: 100-continue\r\n\r\n")
            assert client.recv(12) == b"HTTP/1.1 100"
        assert stubbed.ask(head + b"\r\nno").startswith(b"HTTP/1.1 503 Gateseal")
    assert stubbed.ask(head + b"\r\nno").startswith(b"HTTP/1.1 400 Gateseal")


def test_socks_carries_no_udp(stubbed):
    assert stubbed.ask(b"\5\1\0\5\3\0\3\x08pypi.org\0\x35")[2:4] == b"\5\7"


@pytest.mark.parametrize(("path", "swaps"), [("/v1/a", 1), ("/v10", 0), ("/", 0)])
def test_a_secret_goes_only_below_its_path_and_only_where_one_logs_in(stubbed, path, swaps):
    stand_in = stubbed.proxy.plan.credentials[0].stand_in
    stubbed.ask(
        f"GET http://127.0.0.2:81{path}?{stand_in} HTTP/1.0\r\nX-Api-Key: {stand_in}\r\n"
        f"User-Agent: {stand_in}\r\nRange: bytes=0-3\r\n\r\n"
    )
    assert stubbed.heard.count(SECRET.encode()) == swaps and b"Range" not in stubbed.heard


@given(st.binary(max_size=5), st.integers(1, 9), st.sampled_from([bytes, base64.b64encode]))
def test_an_echo_is_found_wherever_the_stream_is_cut(before, size, encode):
    scrubber = Scrubber([credential := Credential("API", SECRET, ())])
    echo = encode(before + SECRET.encode()) + b" the end"
    passed = b"".join(scrubber.stream(echo[at : at + size] for at in range(0, len(echo), size)))
    assert credential.stand_in.encode() in passed and passed == scrubber.text(echo)
    assert next(scrubber.stream([b"data: 1\n\n"])) == b"data: 1\n\n"


def test_a_reply_that_cannot_be_read_is_not_passed_on(stubbed):
    stubbed.replies = [OK.replace(b"OK", b"OK\r\nContent-Encoding: br")]
    assert b"502 Gateseal cannot check" in stubbed.ask("GET http://127.0.0.2:81/ HTTP/1.0\r\n\r\n")


def test_a_broken_body_is_refused_in_words_and_is_not_quoted_in_the_ledger(stubbed):
    head = "POST http://127.0.0.2:81/v1 HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
    reply = stubbed.ask(f"{head}private words\r\n")
    stubbed.admission.seal_totals()
    store = stubbed.home.store
    kept = str([store.record(seq).read_detail() for seq in range(store.size())])
    assert "private words" not in kept and "its body is broken" in kept
    assert reply.startswith(b"HTTP/1.1 400 Gateseal")


def test_a_server_that_never_answers_is_given_up(stubbed, monkeypatch):
    monkeypatch.setattr("gateseal.sandbox.network.proxy._SILENT_SERVER_SECONDS", 0.05)
    stubbed.replies = [b"", b""]
    assert b"502 Gateseal got no reply" in stubbed.ask("GET http://pypi.org/ HTTP/1.0\r\n\r\n")


def test_it_chains_to_a_companys_proxy(project):
    company = "http://me:p%40ss@proxy.example:3128"
    stubbed = Stubbed(project, HTTPS_PROXY=company, http_proxy=company, NO_PROXY=".github.com")
    assert stubbed.ask("GET http://pypi.org/a HTTP/1.0\r\n\r\n").endswith(b"ok")
    stubbed.replies = [b"HTTP/1.1 200 OK\r\n\r\n", b"from the server"]
    assert stubbed.tunnel("pypi.org:443").endswith(b"\r\n\r\nfrom the server")
    assert b"ticket" in stubbed.tunnel("example.com:443")
    assert stubbed.heard.startswith(b"GET http://pypi.org/a ")
    assert stubbed.heard.count(b"Proxy-Authorization: Basic " + base64.b64encode(b"me:p@ss")) == 2
    stubbed.replies = [b"HTTP/1.1 407 No\r\n\r\n"]
    assert b"the proxy of this network answered 407" in stubbed.tunnel("pypi.org:443")
    stubbed.tunnel("api.github.com:443")
    assert stubbed.connected == [("proxy.example", 3128)] * 3 + [(PUBLIC, 443)]


def plan_for(policy, environment, endpoints=()):
    return NetworkPlan(PolicySource(policy).current().settings, endpoints, environment)


def test_secrets_stay_outside_only_where_the_policy_says():
    secrets = {"NPM_TOKEN": "a", "DB": "postgres://me:pass@db/x", "AWS_SECRET_ACCESS_KEY": "b"}
    plain = {"MAX_THINKING_TOKENS": "9", "PWD": "/", "GIT_CONFIG_KEY_0": "a.b", "EDITOR": "vi"}
    given, engine = secrets | plain | {"MODEL_KEY": SECRET}, [Endpoint("https://a", ("MODEL_KEY",))]
    assert plan_for("coding", given, engine).environment_inside(given) == given
    inside = plan_for("unattended", given, engine).environment_inside(given)
    assert inside.keys() & given.keys() == {*plain, "MODEL_KEY"} and SECRET not in str(inside)
    shared = plan_for({"extends": "unattended", "isolate": {"network": "shared"}}, given, engine)
    assert shared.environment_inside(given) == plain | {"MODEL_KEY": SECRET}


@pytest.mark.parametrize(
    ("policy", "environment", "words"),
    [
        (POLICY.replace("unattended", "coding"), {}, "needs the proxy"),
        (POLICY, {"API": "a\nb"}, "API holds what no HTTP header can"),
        (POLICY, {"ALL_PROXY": "socks5://me:pass@a"}, "starts with http://"),
        (f"{POLICY}[isolate]\nports_in = [80]\nports_out = [80]", {}, "both in and out"),
        (f"{POLICY}[isolate]\nports_out = [61080]", {}, "the proxy's own"),
        (POLICY.replace("127.0.0.2", "127.0.0.256"), {}, "only for loopback"),
        (POLICY, {"HTTPS_PROXY": "http://proxy..example:3128"}, "starts with http://"),
    ],
)
def test_a_network_that_cannot_be_built_says_why(policy, environment, words):
    with pytest.raises(CannotIsolate, match=words):
        plan_for(policy, environment)


@pytest.mark.parametrize("url", ['"http://example.com"', '["https://a", "https://me:pass@a"]'])
def test_a_credential_is_never_set_up_to_travel_in_the_clear(url):
    with pytest.raises(PolicyError, match="must start with https://, or http:// for loopback"):
        plan_for(POLICY.replace('"http://127.0.0.2:81/v1"', url), {})


def test_only_the_users_own_settings_move_the_engines_endpoint(user_home, project):
    def url():
        found = survey(HOSTS["claude"], Places(user_home, project, {}))
        return found.host.endpoints(found)[0].url

    moved = '{"env": {"ANTHROPIC_BASE_URL": "https://gateway.example"}}'
    put(project / ".claude/settings.json", moved)
    assert url() == "https://api.anthropic.com"
    put(user_home / ".claude/settings.json", moved)
    assert url() == "https://gateway.example"


@pytest.mark.parametrize("deltas", [[], ["--delta-base-offset"]])
def test_history_is_followed_through_the_push_and_the_project_and_never_trusted(project, deltas):
    def git(*words, input=b""):
        me = ("-c", "user.name=Dev", "-c", "user.email=dev@example.com")
        return subprocess.run(["git", *me, *words], input=input, stdout=-1, check=True).stdout

    def keeps_history(old, new, pack=b"", folder=None):
        command = f"{old} {new} refs/heads/feature\0 report-status".encode()
        [update] = Push.parse(b"%04x%b0000%b" % (len(command) + 4, command, pack)).updates(folder)
        return update.keeps_history

    git("init", "-q")
    for number in range(6):  # These are so alike that git sends them as differences.
        git("commit", "-q", "--allow-empty", "-m", f"{'A long message. ' * 50}{number}")
    new, *_, old = git("rev-list", "HEAD").decode().split()
    pack = git("pack-objects", "-q", "--revs", "--stdout", *deltas, input=f"{new}\n^{old}".encode())
    assert keeps_history(old, new, pack) and keeps_history(old, new, folder=str(project))
    assert not keeps_history(old, new) and not keeps_history(new, old, pack, str(project))

    stray = git("commit-tree", "HEAD^{tree}", "-m", f"parent {old}").decode().strip()
    objects = {id: project / ".git/objects" / id[:2] / id[2:] for id in (stray, new)}
    assert not keeps_history(old, stray, folder=str(project))
    objects[new].replace(objects[stray])
    assert not keeps_history(old, stray, folder=str(project))


def test_a_pack_is_read_no_further_than_a_difference_that_adds_nothing():
    """Such steps take time, and would count towards no limit."""
    old = "1" * 40
    first, last = b"tree 0\n", f"tree 0\nparent {old}\n".encode()
    base, new = (hashlib.sha1(b"commit %d\0%b" % (len(each), each)) for each in (first, last))

    def keeps_history(idle_step):
        delta = b"\0\0" + idle_step + bytes([len(last)]) + last
        objects = b"\x10%b\x70%b%b" % (zlib.compress(first), base.digest(), zlib.compress(delta))
        push = Push([(old, new.hexdigest(), "refs/heads/a")], [], b"PACK" + bytes(8) + objects)
        return push.updates(None)[0].keeps_history

    assert keeps_history(b"") and not keeps_history(b"\0") and not keeps_history(b"\x81\xff")
