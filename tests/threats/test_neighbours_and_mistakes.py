"""Other users of the machine, whoever is on the network, and the operator's own slips."""

import json
import re
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gateseal import Gate, GatesealError
from gateseal.agents.outbox import open_outbox
from gateseal.agents.technocore.mailbox import Mailbox
from gateseal.gate import Gatekeeper
from gateseal.store.working import Topic
from gateseal.text import sha256
from support.technocore import Server, outcomes

SENT = ["allow", "intended", "finished: succeeded"]
COUNTING = ("sh", "-c", "echo >> ~/runs; cat ~/runs # --token=plain-to-see")


def test_a_key_file_that_others_can_read_releases_nothing(approver, ledger):
    approver.home.record_key_file.chmod(0o644)

    with pytest.raises(GatesealError, match="Other users"):
        Gate().enforce("list")
    assert ledger.news() == []


def test_no_seed_is_printed_or_sealed_and_the_home_is_private(bot, cli, ledger, gate_home):
    bot.hear("/status")
    bot.run()
    said = bot.last.stdout + cli("key", "show", "--json").stdout + cli("export").stdout

    seeds = [json.loads(file.read_text())["seed"] for file in gate_home.glob("keys/**/*.json")]
    assert len(seeds) == 3 and not any(seed in said for seed in seeds)
    files = [gate_home, *gate_home.glob("keys/**/*.json"), *gate_home.glob("technocore/*")]
    assert {file.stat().st_mode & 0o077 for file in files} == {0}
    assert ledger.news() == SENT


def test_a_swapped_key_stops_the_responder_before_the_network(bot, server, cli, ledger, gate_home):
    cli("identity", "add", "other")
    keys, requests = gate_home / "keys/identities", len(server.paths)
    (keys / "other.json").replace(keys / "responder.json")

    bot.run(expect=2)
    assert (len(server.paths), ledger.news()) == (requests, [])


def test_an_untrusted_certificate_is_refused_whatever_the_environment_says(
    new_bot, ledger, tmp_path, monkeypatch
):
    key, now = Ed25519PrivateKey.generate(), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    pem, file = serialization.Encoding.PEM, tmp_path / "server.pem"
    file.write_bytes(
        builder.add_extension(names, False).sign(key, None).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Server()
    context.load_cert_chain(file)
    server.socket = context.wrap_socket(server.socket, server_side=True)

    with server:
        new_bot("provision", "--base-url", f"https://localhost:{server.server_port}", expect=2)

    assert "certificate that is not trusted" in new_bot.last.stderr
    assert (server.paths, ledger.news()) == ([], [])


def test_nothing_is_sent_without_send_and_a_choice_of_senders(bot, server, ledger):
    bot.hear("/ping")

    assert outcomes(bot(*bot.arguments("--once"))) == ["would_reply"]
    assert outcomes(bot("pilot")) == ["would_pilot"]
    bot("run", "--send", "--once", "--start-at", "saved", expect=2)

    assert (len(server.rooms[bot.room]), ledger.news()) == (2, [])


def test_a_second_process_cannot_send_as_the_same_identity(bot, approver, ledger):
    bot.hear("/ping")

    with open_outbox(Gatekeeper(approver.home), Mailbox.load(approver.home, "responder").channel):
        bot.run(expect=2)

    assert "already sending" in bot.last.stderr
    assert (bot.replies, ledger.news()) == ([], [])


def test_a_responder_that_has_lost_its_cursor_does_not_start_afresh(bot, cli, approver, ledger):
    bot.hear("/ping")
    with approver.home.store.transaction():
        approver.home.store.forget(Topic("technocore", object), sha256("responder"))

    bot.run(expect=2)

    assert cli.json("health", expect=2)["problems"] == ["state_missing"]
    assert (bot.replies, ledger.news()) == ([], [])


def test_health_tells_a_monitor_nothing_but_codes(bot, cli, ledger):
    bot.grant(hourly=0)

    report = cli.json("health", "--capability-policy", bot.capabilities, expect=2)

    assert report["problems"] == ["capability_policy_invalid"]
    assert re.fullmatch(r'[a-z_":, {}\[\]]+', json.dumps(report))
    assert ledger.news() == []


def test_no_unit_runs_a_program_or_writes_a_log_that_others_chose(cli, ledger, gate_home, tmp_path):
    program = tmp_path / "gateseal"
    program.touch()
    program.chmod(0o777)
    (gate_home / "dev.gateseal.serve.stdout.log").symlink_to(gate_home / "ledger.db")

    render = ("service", "render", "serve", "--format", "launchd")
    assert "Other users" in cli(*render, "--executable", program, expect=2).stderr
    assert "is a link" in cli(*render, expect=2).stderr
    assert ledger.news() == []


def test_a_supervisor_does_not_restart_a_responder_that_needs_a_person(bot, cli, server, ledger):
    bot.grant()
    render = ("service", "render", "responder", "--capability-policy", bot.capabilities)
    unit = cli(*render, "--format", "systemd").stdout
    bot.hear("/ping")
    server.faults = ["drop"]

    bot.run(expect=3)

    assert "3" in re.search("RestartPreventExitStatus=(.*)", unit)[1].split()
    assert cli(*render, expect=3).stdout == ""
    assert ledger.news() == ["allow", "intended", "finished: unknown"]


@pytest.fixture
def receipt(cli, user_home):
    """A work receipt, whose command adds a line to a file outside the checkout."""
    for words in (
        "init -q",
        "remote add origin git@github.com:example-org/widget.git",
        "-c user.name=Test -c user.email=test@example.com commit -qm Start --allow-empty",
    ):
        subprocess.run(["git", *words.split()], check=True)
    cli("receipt", "work", "--out", user_home / "receipt", "--", *COUNTING)
    return user_home / "receipt"


def test_a_receipts_command_is_not_sandboxed_or_masked(receipt, user_home):
    assert (user_home / "runs").read_text() == "\n"
    assert "plain-to-see" in receipt.read_text()


def test_a_strangers_receipt_is_not_rerun_unasked_or_countersigned_unmatched(
    receipt, cli, hook, ledger, user_home
):
    countersign = ("receipt", "countersign", receipt, "--identity", "peer")

    assert "protect-gateseal-commands" in hook("Bash", command="gateseal receipt countersign x")
    cli(*countersign, input="yes\n", expect=2)
    assert (user_home / "runs").read_text() == "\n"
    assert cli(*countersign, "--", *COUNTING, expect=1).stdout == ""

    assert ledger.news() == ["deny: protect-gateseal-commands"]


def test_a_changed_receipt_or_another_signers_fails_verification(receipt, cli):
    cli("identity", "add", "other")
    cli("verify", receipt, "--key", cli.json("identity", "show", "other")["did"], expect=1)

    cli("verify", receipt)
    receipt.write_text(receipt.read_text().replace("widget", "gadget"))
    cli("verify", receipt, expect=1)
