import json
import random

import pytest

from gateseal import Denied, Gate, Held
from gateseal.ledger import masking
from gateseal.ledger.masking import MASK, mask, mask_value
from gateseal.secret_shapes import secret_spans, secrets_in
from support.in_process import cli
from support.ledgers import hold

__all__ = ["cli"]

PLAIN = "Zq8xW2vT9kLm4nB7"
ODD = "Zq8x$s&w;(Lm4n"
CASES = [
    ("echo 'DB_PASSWORD={}' >> .env", ODD),
    ("echo 'DB_PASSWORD={}' | sudo tee -a .env", ODD),
    ("cat > .env <<'E'\n# it's new\nDB_PASSWORD={}\nE", ODD),
    ("docker run -e 'DB_PASSWORD={}' app", ODD),
    ("kubectl create secret generic db '--from-literal=password={}'", ODD),
    ("psql 'postgresql://app:{}@host/db'", ODD),
    ("psql postgresql://app:{}@host", "Zq8x(Lm4n"),
    ("curl -u 'bob:{}' https://example.com", ODD),
    ("gh secret set DEPLOY --body '{}'", "Zq8x and; Lm4n"),
    ("gh secret set DEPLOY --body={}", PLAIN),
    ("echo {} | sudo -S apt-get update", PLAIN),
    ("echo {} | sudo -S apt-get update", "Zq8x"),
    ("printf '%s\\n' '{}' | gh auth login --with-token", ODD),
    ("sudo -S ls <<< '{}'", ODD),
    ("aws secretsmanager create-secret --name a --secret-string '{}'", '{"a": "Zq8x"}'),
    ("mongosh -u app -p {} shop", PLAIN),
    ("cd app && docker exec db /usr/bin/mongosh -p '{}'", ODD),
    ("ssh db 'mongosh -p {} shop'", PLAIN),
    ("vault login {}", PLAIN),
    ("htpasswd -b users bob {}", PLAIN),
    ('T={}; curl -H "Authorization: Bearer $T" https://example.com', PLAIN),
    ("export P='{}'\nmongosh -p \"${{P}}\"", ODD),
    ("echo 'apiToken := \"{}\"'", PLAIN),
    ("echo '<password>{}</password>'", PLAIN),
]


@pytest.mark.parametrize(("shape", "secret"), CASES)
def test_a_secret_is_masked_by_its_place_and_nothing_else_is(shape, secret):
    masked = shape.format(MASK)
    assert mask(shape.format(secret)) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "mkdir -p mongosh && ssh -p 22 host",
        "docker run -p 80:80 mongo",
        "docker run --rm mongo mongod --port 1",
        "docker run mongo -x; docker run --name mongo -p 27017:27017 mongo",
        "gh pr create --body 'a secret plan'",
        "mongosh -p $PASSWORD",
        "echo yes | sudo apt-get install keyutils",
        "vault login -method=oidc role=dev",
        'D=data; curl -H "Authorization: Bearer $D" example.com; rm -r $D',
        'T=reboot; curl -H "Authorization: Bearer $T" example.com; $T',
    ],
)
def test_other_words_are_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "echo 'TOKEN=x;reboot' | sh",
        "echo 'TOKEN=x;reboot' > a; sh a",
        "echo 'TOKEN=x;reboot' > a; ./a",
        "echo 'TOKEN=x;reboot' > a; . ./a",
        "echo 'TOKEN=x reboot' > a",
        "$(echo 'TOKEN=x;reboot')",
        "eval \"$(echo 'TOKEN=x;reboot')\"",
        "bash -c 'TOKEN=x;reboot'",
        "unknown-runner 'TOKEN=x;reboot'",
        "unknown-runner 'a://b:c;reboot;@d'",
        "ssh host <<E\nTOKEN=x;reboot\nE",
        'mongosh -p "$(reboot)"',
        'mongosh -p "x`reboot`"',
        "mongosh -p <(reboot)",
        "mongosh -p\nreboot",
        "# mongosh -p '\nreboot # '",
        "cat <<E\nmongosh -p '\nE\nreboot # '",
        "echo \"$(echo '\"')\"' mongosh -p '; reboot; echo ''",
        "echo reboot | sudo -S sh",
        "echo 'x;reboot' | sudo -S bash",
        "sudo -S sh <<< reboot",
        "sudo -u mongosh time -p reboot",
    ],
)
def test_no_place_hides_a_command(text):
    assert "reboot" in mask(text)


def test_a_command_given_as_a_list_is_masked_too():
    assert mask_value(["mongosh", "-p", ODD, "shop"]) == ["mongosh", "-p", MASK, "shop"]


def test_places_decide_no_ruling():
    assert not secrets_in(f"mongosh -p {PLAIN}; apiToken := '{PLAIN}'")


def test_any_text_can_be_masked():
    pieces = [*"'\"\\`$(){}<>|&;#=\n ", " ", "<<", "mongosh -p ", "token=", "echo ", "$T", "T="]
    chance = random.Random(1)
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=12))
        assert all(0 <= a < b <= len(text) for a, b in masking.masked_spans(text, True))


def test_none_reaches_the_ledger_by_an_effect_or_a_proposal(approver, cli):
    gate = Gate({"extends": "ask-everything", "approval": {"max_pending": 100}})
    commands = [shape.format(secret) for shape, secret in CASES]
    for command in (*commands, ["mongosh", "-p", ODD]):
        with pytest.raises((Held, Denied)) as stopped:
            gate.enforce("Bash", {"command": command})
        sealed = json.dumps(cli.records()[-1]) + str(stopped.value)
        assert "Zq8x" not in sealed
        assert "Lm4n" not in sealed
    assert cli.json("verify")["ok"]


@pytest.mark.parametrize("is_older", [True, False])
def test_a_ticket_is_good_whichever_way_it_was_masked(approver, cli, monkeypatch, is_older):
    gate, call = Gate("ask-everything"), ("Bash", {"command": f"mongosh -p {PLAIN}"})
    with monkeypatch.context() as patch:
        if is_older:
            for module in ("masking", "details"):
                name = f"gateseal.ledger.{module}.masked_spans"
                patch.setattr(name, lambda text, _: secret_spans(text))
            patch.setattr(masking, "_mask_short", masking._mask)
        ticket = hold(gate, call)
    approver.approve(ticket)
    gate.enforce(*call)

    assert (PLAIN in cli("export").stdout) == is_older
    assert cli.json("verify")["ok"]
