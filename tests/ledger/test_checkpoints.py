"""Checkpoints and proofs, which hold even against whoever has the gate's keys."""

import json
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from gateseal.errors import GatesealError, VerificationError
from gateseal.evidence.checkpoints import prove, sign_checkpoint
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.paths import verify_path
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.ledger import merkle
from gateseal.ledger.anchors import Anchors
from gateseal.ledger.checkpoints import Checkpoint
from gateseal.ledger.proofs import verify_proof
from gateseal.store.rows import BLOCK
from gateseal.strictjson import dumps
from support.ledgers import (
    cut,
    grow,
    insert,
    live_a_little,
    new_home,
    save,
    signed,
    successor,
    tampering,
    verified,
)

pytestmark = pytest.mark.usefixtures("either_store")


def true_root(home):
    tree = merkle.Frontier()
    for record in home.store.records():
        tree.append(merkle.leaf_hash(record.canonical.encode()))
    return tree.root()


def test_the_stored_tree_gives_the_true_root_and_proofs_around_every_boundary():
    home = new_home()
    for size in (1, 2, BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK, 3 * BLOCK + 7, 4 * BLOCK):
        if size == 2 * BLOCK:
            home.rotate_key()
        grow(home, size - home.store.size())
        note = sign_checkpoint(home)
        assert Checkpoint.claimed_by(note) == Checkpoint(
            f"gateseal/{home.ledger}", size, true_root(home)
        )
        for seq in {0, size // 2, size // 2 + size // 500, size - 1}:
            result = verify_proof(dumps(prove(home, seq, note)), home.first_key, Anchors())
            assert (result.problems, result.record["seq"]) == ([], seq)


def test_a_checkpoint_accepts_growth_and_exposes_a_cut_that_the_chain_alone_misses(cli, project):
    home = new_home(10)
    (project / "kept").write_text(cli("checkpoint").stdout.replace("\n", "\r\n") + "\r\n", "utf-16")
    grow(home, 5)
    result = cli.json("verify", "--checkpoint", "kept")
    assert (result["records"], result["anchored"]) == (15, 10)

    export = save(project / "cut.jsonl", list(home.store.records())[:9])
    assert cli.json("verify", export, "--key", home.first_key.did)["anchored"] == 0
    for quick in ([], ["--quick"]):
        arguments = ("verify", export, "--key", home.first_key.did, "--checkpoint", "kept", *quick)
        assert "it was cut" in cli(*arguments, expect=1).stdout


def test_a_history_written_again_with_the_real_keys_fails(cli):
    home = new_home(10)
    cli("checkpoint", "--out", "kept")
    home = cut(home, 6)
    home.last_checkpoint_file.unlink()
    grow(home, 10)
    cli("checkpoint", "--out", "newer")
    cli("verify", "--checkpoint", "newer")
    said = cli("verify", "--checkpoint", "newer", "--checkpoint", "kept", expect=1).stdout
    assert "rewritten" in said


def test_a_checkpoint_that_is_not_this_ledgers_own_fails(tmp_path):
    home = new_home(4)
    true = sign_checkpoint(home)
    bare = Checkpoint.claimed_by(true).as_note()
    for text in (
        str(sign_checkpoint(new_home(4, tmp_path / "other"))),
        str(bare.adding(bare.sign(f"gateseal/{home.ledger}", SigningKey.generate()))),
        str(true).replace("\n4\n", "\n3\n"),
        "",
    ):
        (tmp_path / "kept").write_text(text)
        assert not verified(home, anchors=Anchors([tmp_path / "kept"])).ok
    assert not verified(home, anchors=Anchors([tmp_path / "absent"])).ok
    assert not verified(home, anchors=Anchors([tmp_path])).ok


@pytest.mark.parametrize("regrown", [0, 4, 9])
def test_a_ledger_that_lost_records_gets_no_checkpoint_and_fails_at_home(cli, regrown):
    home = new_home(10)
    last = str(sign_checkpoint(home))
    home = cut(home, 6)
    grow(home, regrown)
    with pytest.raises(VerificationError, match="does not continue"):
        sign_checkpoint(home)
    assert home.last_checkpoint_file.read_text() == last
    cli("verify", expect=1)


def test_no_checkpoint_is_signed_over_a_forged_head_or_an_edited_tail(tmp_path):
    forged, edited = new_home(5), new_home(BLOCK + 9, tmp_path / "edited")
    insert(forged, signed(*successor(forged, SigningKey.generate())))
    with tampering(edited) as database:
        database.execute("UPDATE records SET canonical = canonical || ' ' WHERE seq = 260")
    for home in (forged, edited):
        with pytest.raises(GatesealError, match="tampered"):
            sign_checkpoint(Home(home.path))
        assert not home.last_checkpoint_file.exists()


@pytest.mark.parametrize(
    "statement",
    ["UPDATE subtrees SET hash = zeroblob(32)", "DELETE FROM subtrees", "DELETE FROM memos"],
)
def test_planted_subtrees_never_get_signed(statement):
    home = new_home(3 * BLOCK + 5)
    with closing(sqlite3.connect(home.store.path, isolation_level=None)) as database:
        database.execute(statement)
    assert Checkpoint.claimed_by(sign_checkpoint(home)).root == true_root(home)


def test_a_checkpoint_reads_no_old_record_even_after_a_rotation():
    home = new_home(2 * BLOCK + 5)
    home.rotate_key()
    root = true_root(home)
    with tampering(home) as database:
        database.execute(f"DELETE FROM records WHERE seq BETWEEN 1 AND {2 * BLOCK - 1}")
    assert Checkpoint.claimed_by(sign_checkpoint(home)).root == root


def test_a_proof_verifies_offline_and_discloses_no_other_action(cli, approver, project):
    home = live_a_little(approver)
    seq, key = home.store.size() - 1, home.first_key.did
    cli("prove", seq, "--out", "proof.json")
    text = (project / "proof.json").read_text()
    assert "not again" in text and "git push" not in text and "decided" not in text
    result = cli.json("verify", "proof.json", "--key", key, "--home", "/nonexistent")
    assert (result["format"], result["record"]["seq"]) == ("gateseal.proof/1", seq)
    assert "not again" not in cli("prove", seq, "--no-details").stdout
    cli("verify", "proof.json", expect=2)
    cli("verify", "proof.json", "--key", SigningKey.generate().public.did, expect=1)
    assert "no record" in cli("prove", seq + 1, expect=2).stderr


def test_a_proof_is_held_to_the_readers_own_checkpoint(cli):
    home = new_home(5)
    cli("checkpoint", "--out", "kept")
    grow(home, 3)
    check = ("verify", "proof", "--key", home.first_key.did, "--checkpoint", "kept")
    cli("prove", 2, "--out", "proof")
    cli(*check, expect=1)
    cli("prove", 2, "--out", "proof", "--checkpoint", "kept")
    cli(*check)
    cli("prove", 6, "--checkpoint", "kept", expect=2)


def test_a_proof_is_recognised_with_its_members_in_any_order(tmp_path):
    home = new_home(3)
    members = list(json.loads(dumps(prove(home, 2, sign_checkpoint(home)))).items())
    for first in range(len(members)):
        (tmp_path / "proof").write_text(json.dumps(dict(members[first:] + members[:first])))
        assert verify_path(tmp_path / "proof", Requirements(key=home.first_key)).ok


@pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)
def test_no_change_to_a_proof_passes(approver):
    home = live_a_little(approver)
    proof = prove(home, home.store.size() - 1, sign_checkpoint(home))
    text = dumps(proof)

    def passes(text):
        return verify_proof(text, home.first_key, Anchors()).ok

    assert passes(text) and passes(json.dumps(json.loads(text), indent=1))
    for place, character in enumerate(text):
        assert not passes(text[:place] + chr(ord(character) ^ 1) + text[place + 1 :]), place
    opened, rotated = proof.keys
    for keys in ([], [opened], [rotated], [rotated, opened], [opened, rotated, rotated]):
        assert not passes(dumps(replace(proof, keys=keys)))
    never_sealed = replace(proof.proved, record=signed(*successor(home, seq=home.store.size() - 1)))
    assert not passes(dumps(replace(proof, proved=never_sealed)))
