"""The Merkle tree, notes and the witness, against public vectors."""

import base64
import json

import pytest

from gateseal.errors import InputError, VerificationError
from gateseal.evidence.witness.server import Cosigner
from gateseal.keys import SigningKey
from gateseal.ledger import merkle
from gateseal.ledger.checkpoints import Checkpoint
from gateseal.ledger.notes import LOG, WITNESS, Note, NoteKey
from support import shared
from support.chains import subtrees_of


def vector(name):
    text = shared(f"fixtures/standards/{name}").read_bytes().decode()
    return json.loads(text) if name.endswith(".json") else text


@pytest.fixture
def published_tree():
    return subtrees_of([bytes.fromhex(leaf) for leaf in vector("rfc6962/tree.json")["leaves_hex"]])


def test_roots_are_the_published_ones(published_tree):
    growing = merkle.Frontier()
    for size, root in enumerate(vector("rfc6962/tree.json")["roots_hex_by_size"]):
        if size:
            growing.append(published_tree(0, size - 1))
        assert growing.root().hex() == root


def test_inclusion_proofs_are_the_published_ones(published_tree):
    for case in vector("rfc6962/inclusion.json"):
        leaf, root, *proof = map(
            base64.b64decode, [case["leaf_hash"], case["root"], *case["proof"]]
        )
        assert merkle.prove_inclusion(published_tree, case["index"], case["size"]) == proof
        merkle.check_inclusion(leaf, case["index"], case["size"], root, proof)


def test_consistency_proofs_are_the_published_ones(published_tree):
    for case in vector("rfc6962/consistency.json"):
        old, new, *proof = map(
            base64.b64decode, [case["old_root"], case["new_root"], *case["proof"]]
        )
        assert merkle.prove_consistency(published_tree, case["old_size"], case["new_size"]) == proof
        merkle.check_consistency(case["old_size"], old, case["new_size"], new, proof)


def corruptions(proof):
    yield [*proof, bytes(32)]
    for place in range(len(proof)):
        yield proof[:place] + proof[place + 1 :]
        yield [*proof[:place], bytes(32), *proof[place + 1 :]]


def test_every_proof_in_small_trees_holds_and_no_corruption_of_one_does():
    tree, growing, roots = subtrees_of([bytes([n]) for n in range(34)]), merkle.Frontier(), [None]
    for size in range(1, 35):
        growing.append(tree(0, size - 1))
        roots.append(root := growing.root())
        for index in range(size):
            proof = merkle.prove_inclusion(tree, index, size)
            merkle.check_inclusion(tree(0, index), index, size, root, proof)
            for wrong, at in [(proof, index + 1), *((each, index) for each in corruptions(proof))]:
                with pytest.raises(VerificationError):
                    merkle.check_inclusion(tree(0, index), at, size, root, wrong)
            old = index + 1
            proof = merkle.prove_consistency(tree, old, size)
            merkle.check_consistency(old, roots[old], size, root, proof)
            for wrong, old_root in [
                (proof, bytes(32)),
                *((p, roots[old]) for p in corruptions(proof)),
            ]:
                with pytest.raises(VerificationError):
                    merkle.check_consistency(old, old_root, size, root, wrong)


@pytest.mark.parametrize(
    ("index", "size", "hashes", "words"),
    [(-1, 1, 0, "outside"), (1, 1, 0, "outside"), (0, 1, 1, "too long"), (0, 2, 0, "too short")],
)
def test_an_inclusion_proof_must_fit_the_size_of_its_tree(index, size, hashes, words):
    leaf = merkle.leaf_hash(b"")
    with pytest.raises(VerificationError, match=words):
        merkle.check_inclusion(leaf, index, size, leaf, [leaf] * hashes)


def test_every_tree_begins_with_the_empty_one_and_none_with_a_larger():
    empty, leaf = merkle.EMPTY_ROOT, merkle.leaf_hash(b"")
    assert merkle.prove_consistency(subtrees_of([b""]), 0, 1) == []
    merkle.check_consistency(0, empty, 0, empty, [])
    merkle.check_consistency(0, empty, 1, leaf, [])
    for claim, words in (
        ((0, leaf, 0, leaf, []), "do not agree"),
        ((0, empty, 1, leaf, [leaf]), "should be empty"),
        ((2, leaf, 1, leaf, []), "shrunk"),
        ((3, leaf, 4, leaf, []), "missing"),
    ):
        with pytest.raises(VerificationError, match=words):
            merkle.check_consistency(*claim)


@pytest.mark.parametrize("name", ["c2sp", "two-signatures"])
def test_published_notes_open_with_their_keys_until_they_are_changed(name):
    text = vector(f"signed-note/{name}.note")
    key = NoteKey.parse(vector(f"signed-note/{name}.vkey").strip(), LOG)
    assert Note.parse(text).signed_by([key]) == [key]
    assert str(Note.parse(text)) == text
    with pytest.raises(VerificationError):
        Note.parse("x" + text).signed_by([key])


def test_a_cosignature_has_the_published_layout():
    note = Note.parse(vector("witness/cosigned.checkpoint"))
    seconds = int.from_bytes(note.signatures[1].signature[:8])
    assert note.cosigned_message(seconds).decode() == vector("witness/cosigned.message")
    assert Checkpoint.claimed_by(note).size == 20852163


def test_the_witness_answers_the_published_requests(tmp_path):
    script = vector("witness/add-checkpoint.json")
    for step in script["steps"]:
        witness = Cosigner(tmp_path, [NoteKey.parse(script["log_vkey"], LOG)])  # as if restarted
        reply = witness.add(step["request"].encode())
        assert reply.status == step["status"]
        assert reply.text == step.get("response", reply.text)
        if reply.status == 200:
            cosigned = Note.parse(step["request"].split("\n\n", 1)[1] + reply.text)
            assert cosigned.signed_by([witness.key]) == [witness.key]


def test_one_key_under_two_names_is_one_witness():
    key, note = SigningKey.generate(), Note("text\n")
    note = note.adding(note.cosign("a", key, 1), note.cosign("b", key, 1))
    assert len(note.signed_by([NoteKey(name, WITNESS, key.public) for name in "ab"])) == 1


def test_a_cosignature_is_over_the_text_and_a_time_that_fits_63_bits():
    secret, note = SigningKey.generate(), Note("text\n")
    key = NoteKey("a", WITNESS, secret.public)
    latest, too_late = (note.cosign("a", secret, 2**63 - less) for less in (1, 0))
    assert note.adding(too_late).adding(latest).signed_by([key]) == [key]
    for wrong in (note.adding(too_late), Note("other\n", (latest,))):
        with pytest.raises(VerificationError, match="signature of a is bad"):
            wrong.signed_by([key])


def test_a_note_may_have_a_hundred_signatures():
    assert len(Note.parse("text\n\n" + "\u2014 a AAAAAAA=\n" * 100).signatures) == 100


@pytest.mark.parametrize(
    "text",
    [
        "",
        "text\n\n",
        "\u2014 a AAAAAAA=\n",
        "text\n\n\u2014 a AAAAAAA=\nmore",
        "text\n\n\u2014 a AAAAAA==\n",
        "text\n\u2014 a AAAAAAA=\n",
        "text\r\n\n\u2014 a AAAAAAA=\n",
        "text\n\n\u2014 a AAAAAAA=",
        "text\n\n\u2014 a+b AAAAAAA=\n",
        "text\n\n\u2014 a AAAAAAB=\n",
        "text\n\n\u2014 a AAAA\n",
        "text\n\n" + "\u2014 a AAAAAAA=\n" * 101,
    ],
)
def test_a_malformed_note_is_refused(text):
    assert Note.parse("text\n\n\u2014 a AAAAAAA=\n").text == "text\n"
    with pytest.raises(VerificationError):
        Note.parse(text)


def test_a_verifier_key_is_refused_with_another_name_or_type():
    text = str(NoteKey("name", LOG, SigningKey.generate().public))
    assert str(NoteKey.parse(text, LOG)) == text
    for wrong, type, words in (
        ("x" + text, LOG, "key show"),
        ("None", LOG, "key show"),
        (text, WITNESS, "witness serve"),
    ):
        with pytest.raises(InputError, match=words):
            NoteKey.parse(wrong, type)
    with pytest.raises(InputError, match="cannot be empty"):
        NoteKey("a b", LOG, SigningKey.generate().public)
