import json
import re
from pathlib import Path

import pytest

from gateseal import Denied, Gate, Held
from gateseal.action import parse_action
from gateseal.errors import InputError, VerificationError
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.paths import verify_path
from gateseal.home import Home
from gateseal.ledger.masking import MASK, mask, mask_value
from support.in_process import cli
from support.ledgers import hold, save

__all__ = ["cli"]

SECRET = "Zq8xW2vT9kLm4nB7cR1sD6fG3hJ5pY0a"
KEY_BODY = f"{SECRET}{SECRET}\n{SECRET}\nAb=="
PRIVATE = "PRIVATE KEY-----"

SHAPES = [
    "deploy --token {}",
    "deploy --api-key={} --verbose",
    "deploy --client-secret '{}'",
    'deploy --password "{} and more"',
    "mysql -u root -p{} shop",
    "sshpass -p {} ssh host",
    "docker login -u me -p {} example.com",
    "redis-cli -h db -a {} ping",
    "curl -u me:{} https://example.com",
    "aws configure set aws_secret_access_key {}",
    "git clone https://me:{}@example.com/a.git",
    "git clone https://{}@example.com/a.git",
    "psql postgres://app:p@ss{}@db/app",
    "curl 'https://example.com/a?page=2&access_token={}&b=1'",
    "curl 'https://example.com/a?X-Amz-Signature={}'",
    "curl https://hooks.slack.com/services/T0/B0/{}",
    "curl -H 'Authorization: Bearer {}' https://example.com",
    'curl -H "authorization: Basic {}==" https://example.com',
    "curl -H 'X-Api-Key: {}' https://example.com",
    "curl -H 'Cookie: a=1; sid={}' https://example.com",
    "AWS_SECRET_ACCESS_KEY={} aws s3 ls",
    "export STRIPE_KEY='{}'",
    "PGPASSWORD={} psql",
    "DB_PASS={} ./migrate",
    'curl -d \'{{"password": "{}"}}\' https://example.com',
    'curl -d "{{\\"api_key\\":\\"{}\\"}}" https://example.com',
    "psql -c \"ALTER USER app PASSWORD '{}'\"",
    "curl \\\n  -u bob:{} https://example.com",
    "mysql -h db \\\n  -p{}",
    "deploy --token \\\n  {}",
    "PASS={} ./run",
    "API_KEY=$'{}' ./run",
    "openssl enc -d -pass pass:{}",
    "aws configure set aws_session_token {}",
    "npm config set //example.com/:_authToken {}",
    "echo {} | docker login -u me --password-stdin",
    "psql postgres://app:a/{}@db/app",
    "echo ghp_{}",
    "echo sk-ant-api03-{}",
    "echo eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}",
    f"cat > k <<E\n-----BEGIN RSA {PRIVATE}\n{KEY_BODY}\n-----END RSA {PRIVATE}\nE",
    f"printf -- '-----BEGIN {PRIVATE}\\n{{}}\\n-----END {PRIVATE}'",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_known_shape_of_secret_is_masked(shape):
    masked = mask(shape.format(SECRET))

    assert SECRET[:12] not in masked
    assert masked.startswith(shape[:5])
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "git commit -m 'Reset the password field'",
        "llm --max-tokens 100 max_tokens=5",
        "mkdir -p build && cp -a src build",
        "git clone git@example.com:acme/app.git",
        "curl https://example.com:8443/a@b",
        "docker login --password-stdin example.com",
        'curl -H "Authorization: Bearer $TOKEN" https://example.com',
        "if token == expected: pass",
        "pip install scikit-learn task-queue-with-a-rather-long-name",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "TOKEN=$(rm -rf data)",
        'TOKEN="x$(rm -rf data)"',
        "TOKEN=`rm -rf data`",
        "TOKEN=x;rm -rf data",
        "echo Cookie: a; rm -rf data",
        f"echo -----BEGIN {PRIVATE}\nrm -rf data\necho -----END {PRIVATE}",
        "echo 'token='; rm -rf data; echo ''",
        "echo 'token=';rm\t-rf\tdata;echo\t''",
        "echo 'token=';rm${IFS}-rf${IFS}data;echo''",
        'echo "token="; rm -rf data; echo ""',
    ],
)
def test_a_command_cannot_be_hidden_by_dressing_it_as_a_secret(text):
    assert re.search("rm.+-rf.+data", mask(text))


def test_members_are_masked_by_name_and_after_a_flag():
    given = {"headers": {"Authorization": "x"}, "pin_token": 1234, "argv": ["--token", "x", "go"]}
    assert mask_value(given) == {
        "headers": {"Authorization": "[masked]"},
        "pin_token": "[masked]",
        "argv": ["--token", "[masked]", "go"],
    }


@pytest.mark.parametrize(
    ("given", "masked"),
    [
        ({"name": "api_key", "value": 1, "id": 2}, {"name": "api_key", "value": MASK, "id": 2}),
        ({"key": "Cookie", "value": "x"}, {"key": "Cookie", "value": MASK}),
        ({"GITHUB_PAT": "x", "file_path": "x"}, {"GITHUB_PAT": MASK, "file_path": "x"}),
        ({"GH_PAT_2": "x", "gh_pats": ["x"]}, {"GH_PAT_2": MASK, "gh_pats": MASK}),
        ("tool --github-pat hunter2 --out-path a", f"tool --github-pat {MASK} --out-path a"),
        ('GH_PAT_2=x {"GH_PAT": "y"}', f'GH_PAT_2={MASK} {{"GH_PAT": "{MASK}"}}'),
        ({"name": 1, "value": "x"}, None),
        ({"max_tokens": 5, "keys": 1, "password": None, "auth": True, "token_type": "x"}, None),
        ({"tokens": "x", "api_tokens": ["x"]}, {"tokens": MASK, "api_tokens": MASK}),
        (["--max-tokens", "5", "token", "x", "--name", "x", 1], None),
        ({"x" * 999 + "_token": 1}, {"x" * 999 + "_token": MASK}),
        ({f"ghp_a{SECRET}": 1, f"ghp_b{SECRET}": 2}, {f"{MASK} 1": 1, f"{MASK} 2": 2}),
        (f"a token=ghp_{SECRET}.more b", f"a token={MASK} b"),
        (f"ghp_{SECRET} ghp_{SECRET}{'.' * 200}", f"{MASK} {MASK}{'.' * 200}"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_secret_is_masked_once_and_nothing_beside_it_is(given, masked):
    assert mask_value(given) == (masked or given)


@pytest.mark.parametrize(
    "input",
    [
        {"headers": {"Authorization": [SECRET]}},
        {"auth": ["bob", SECRET]},
        {"api_keys": [SECRET]},
        {"credentials": {"value": SECRET}},
        {"headers": [{"name": "Authorization", "value": SECRET}]},
        {"files": [{"path": "a", "content": SECRET}]},
        {"revoke": {f"ghp_b{SECRET}": "bob", f"ghp_a{SECRET}": "al"}},
        {f"ghp_{SECRET}": 1, "description": {"of": SECRET}},
        {"deep": json.loads("[" * 97 + f'"{SECRET}"' + "]" * 97)},
        {f"member{number}": "\x01" * 20_000 + SECRET for number in range(10)},
    ],
)
def test_an_awkward_input_is_released_unseen_and_its_export_verifies(approver, input):
    gate = Gate({"default": "ask"})
    approver.approve(hold(gate, ("tool", input)))
    gate.enforce("tool", input)
    export = save(Path("export"), approver.home.store.records())

    assert SECRET.encode() not in export.read_bytes()
    assert export.stat().st_size < 100_000
    assert verify_path(export, Requirements(key=approver.home.first_key)).ok


def test_no_secret_reaches_the_ledger_or_the_agent_but_the_approver_sees_it(approver, cli):
    gate = Gate({"extends": "ask-everything", "approval": {"max_pending": 100}})
    for shape in SHAPES:
        with pytest.raises((Held, Denied)) as stopped:
            gate.enforce("Bash", {"command": shape.format(SECRET)})
        assert SECRET not in str(stopped.value)

    assert SECRET not in cli("export").stdout + cli("pending", "--json").stdout
    assert SECRET in approver.desk.fetch(approver.next_ticket()).proposal.text
    assert cli.json("verify")["ok"]


def test_file_contents_are_kept_as_hash_and_size_even_when_held(approver, cli):
    gate, call = Gate(), ("Write", {"file_path": ".env", "content": "plain words\n" * 3})
    with approver.approving_everything() as shown:
        gate.enforce(*call)

    assert "plain words" in shown[0]
    assert "plain words" not in cli("export").stdout
    assert cli.records()[-1]["detail"]["action"]["input"]["content"]["bytes"] == 36


def test_canonical_text_holds_nothing_that_a_user_wrote(approver, cli):
    call = ("marker-tool", {"marker-member": "marker-value"})
    with approver.approving_everything():
        Gate("ask-everything").enforce(*call, principal="marker-who", session="marker-session")

    lines = [json.loads(line) for line in cli("export").stdout.splitlines()]
    assert not [line for line in lines if "marker" in line["canonical"]]
    assert "marker-value" in lines[-1]["detail"]


def test_nothing_is_sealed_that_a_verifier_would_refuse_to_read(gate_home, cli):
    home = Home(gate_home).ensure()
    with pytest.raises(InputError, match="risks"):
        parse_action({"tool": "x", "risks": ["a"] * 101})
    with pytest.raises(VerificationError, match="over the limit"), home.writer.entry() as entry:
        entry._append("note", {}, {"values": [0] * 1_000_001})

    assert cli.json("verify")["records"] == 1
