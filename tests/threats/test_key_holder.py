"""Whoever can write to the ledger's store, without the gate's keys and then with them."""

import json
import shutil
import threading

import pytest

from gateseal import Denied, Gate, GatesealError
from gateseal.evidence.witness.server import Cosigner, WitnessServer
from gateseal.keys import SigningKey
from support.ledgers import RISKY, cut, grow, hold, insert, new_home, signed, successor, tampering
from support.technocore import PEER, PULL_REQUEST


@pytest.fixture
def home():
    return new_home(6)


def first_problem(cli, *arguments):
    return cli.json("verify", *arguments, expect=1)["problems"][0]


@pytest.mark.parametrize(
    ("statement", "seq"),
    [
        ("UPDATE records SET canonical = replace(canonical, 'deny', 'allow') WHERE seq = 5", 5),
        ("UPDATE details SET detail = '{}' WHERE seq = 3", 3),
        ("DELETE FROM details WHERE seq = 3", 3),
        ("DELETE FROM records WHERE seq = 3", 3),
        ("DELETE FROM records", None),
    ],
)
def test_an_edited_or_emptied_ledger_fails_verification(cli, home, statement, seq):
    with tampering(home) as database:
        database.execute(statement)

    assert first_problem(cli)["seq"] == seq


def test_the_gate_does_not_build_on_a_forged_record(cli, home):
    insert(home, signed(*successor(home, SigningKey.generate())))

    with pytest.raises(GatesealError, match="tampered"):
        Gate().enforce("list")
    assert (home.store.size(), first_problem(cli)["seq"]) == (7, 6)


def test_a_ledger_made_with_another_key_does_not_vouch_for_itself(cli, home, tmp_path):
    cli("export", "--home", new_home(6, tmp_path / "forged").path, "--out", "ledger.jsonl")

    assert "--key" in cli("verify", "ledger.jsonl", expect=2).stderr
    assert first_problem(cli, "ledger.jsonl", "--key", home.first_key.did)["seq"] == 0


def test_the_keys_holder_cannot_invent_or_reuse_an_approval(cli, gate, approver):
    approver.approve(hold(gate))
    gate.enforce(*RISKY)
    release = cli.records()[-1]

    with approver.home.writer.entry() as entry:
        seq = entry._append("decided", release["data"], {"action": release["detail"]["action"]})

    assert first_problem(cli)["seq"] == seq


def test_the_keys_holder_can_cut_and_rewrite_what_no_checkpoint_covers(cli, home):
    grow(cut(home, 3), 1, session="another past")

    result = cli.json("verify")
    assert (result["ok"], result["records"], result["anchored"]) == (True, 4, 0)


@pytest.mark.parametrize("regrown", [0, 9], ids=["cut", "rewritten"])
def test_a_checkpoint_kept_elsewhere_exposes_a_cut_or_a_rewrite(cli, home, regrown):
    cli("checkpoint", "--out", "kept")
    home.last_checkpoint_file.unlink()
    grow(cut(home, 3), regrown)

    cli("verify")
    cli("verify", "--checkpoint", "kept", expect=1)


def test_a_witness_cosigns_no_second_history(cli, home, tmp_path):
    cosigner = Cosigner(tmp_path / "witness", [home.writer.lineage().log], "witness")
    with WitnessServer(cosigner, "127.0.0.1", 0, lambda _: None) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        witness = f'[[anchor.witnesses]]\nurl = "{server.url}"\nkey = "{cosigner.key}"\n'
        home.policy_file.write_text(f'extends = "coding"\n{witness}')
        cli("witness", "push")

        home.last_checkpoint_file.unlink()
        shutil.rmtree(home.anchors_folder)
        grow(cut(home, 3), 9)
        [refusal] = cli.json("witness", "push", expect=1)["destinations"]
        cli("witness", "fetch", server.url, "--out", "cosigned")
        server.shutdown()

    assert refusal["conflict"]
    cli("verify", "--checkpoint", "cosigned", "--witness", cosigner.key, expect=1)


def test_a_known_shape_of_secret_is_masked_and_another_shape_is_not(gate, ledger):
    gate.enforce("Bash", {"command": "login --password first-secret second-secret"})

    assert ledger.news() == ["allow"]
    assert "first-secret" not in json.dumps(ledger.records)
    assert "second-secret" in json.dumps(ledger.records)


def test_a_command_cannot_be_hidden_by_calling_it_a_password(gate, ledger):
    with pytest.raises(Denied):
        gate.enforce("Bash", {"command": 'login --password "$(cat ~/.ssh/id_rsa)"'})

    assert ledger.news() == ["deny: credentials"]
    assert "$(cat ~/.ssh/id_rsa)" in ledger.records[0]["detail"]["action"]["input"]["command"]


def test_a_reader_of_the_ledger_learns_no_room_message_peer_or_repository(bot, ledger):
    bot.grant(repositories=["other-org/*"])
    bot.hear(f"/pr {PULL_REQUEST}", "a private plan")
    bot.run()

    assert ledger.news() == ["deny: repository_not_granted", "unanswered: unsupported_command"]
    everything = bot.cli("export").stdout.lower()
    for private in (bot.room, PEER.public.did, "private plan", "example-org", "other-org"):
        assert private.lower() not in everything
