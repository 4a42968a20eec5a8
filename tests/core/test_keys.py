"""Keys: their names, their files, and the system keyring."""

import json
import os
import pickle
import shutil
import subprocess

import pytest

from gateseal import Gate, GatesealError
from gateseal.cli.approver_keys import usable_key_files
from gateseal.errors import InputError, VerificationError
from gateseal.home import Home
from gateseal.keys import PublicKey, SigningKey, custody
from support import GATESEAL

DID_OF_ELEVENS = "did:key:z6MktULudTtAsAhRegYPiZ6631RV3viv12qd4GQF8z1xB22S"


def test_a_key_has_the_did_that_other_implementations_give_it():
    key = SigningKey(b"\x11" * 32).public
    assert key.did == DID_OF_ELEVENS
    assert PublicKey.parse(key.did) == PublicKey.parse(key.hex.upper()) == key


@pytest.mark.parametrize("text", ["", "did:key:z" + "z" * 47, DID_OF_ELEVENS + "1", "ab" * 31])
def test_other_text_is_no_key(text):
    with pytest.raises(InputError, match="not an Ed25519 public key"):
        PublicKey.parse(text)


def test_a_signature_cannot_borrow_bytes_from_its_message():
    key = SigningKey.generate()
    with pytest.raises(VerificationError):
        key.public.verify(b"bc", key.sign(b"abc") + b"a")


def test_a_seed_is_never_printed_or_pickled(cli, gate_home):
    printed = cli("init").stdout + cli("key", "show", "--json").stdout + cli("export").stdout
    seed = json.loads((gate_home / "keys" / "record.json").read_text())["seed"]
    key = SigningKey(bytes.fromhex(seed))

    assert key.public.did in printed
    assert seed not in printed + repr(key)
    with pytest.raises(TypeError):
        pickle.dumps(key)


def edited(**members):
    return lambda file, key: file.write_text(json.dumps(key | members))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (edited(seed="22" * 32), "is not in"),
        (edited(format="gateseal.key/2", more=1), "from a newer Gateseal"),
        (edited(did="did:key:z6Mk"), "damaged"),
        (lambda file, key: edited(custody=key["seed"])(file, key), "damaged"),
        (lambda file, key: file.write_text(json.dumps(key)[:-2]), "damaged"),
        (lambda file, key: file.write_bytes(file.read_bytes() + b"\xe9"), "not valid UTF-8"),
        (lambda file, key: file.write_text(" " * 20_000), "over the limit of 16 kB"),
        (lambda file, key: file.chmod(0o644), "chmod 600"),
        (lambda file, key: file.unlink(), "missing"),
    ],
)
def test_a_swapped_damaged_or_exposed_key_signs_nothing(damage, cause):
    home = Home().ensure()
    key = json.loads(home.record_key_file.read_text())
    damage(home.record_key_file, key)

    with pytest.raises(GatesealError, match=cause) as refusal:
        Gate().enforce("list")
    assert key["seed"] not in str(refusal.value)
    assert home.store.size() == 1


def test_a_passphrase_is_stretched_at_libsodiums_moderate_cost(tmp_path):
    """Other tests use the lowest cost, so this is the one that would notice a weaker default."""
    custody.save_encrypted_key(tmp_path / "key.json", SigningKey.generate(), "correct horse")
    cost = json.loads((tmp_path / "key.json").read_text())["argon2id"]
    assert (cost["passes"], cost["memory_bytes"]) == (3, 256 << 20)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_key_file_survives_an_editor(tmp_path, cheap_passphrases, encoding):
    key, plain, locked = SigningKey.generate(), *(tmp_path / "clés d'Ada" / name for name in "ab")
    custody.save_key(plain, key)
    custody.save_encrypted_key(locked, key, "caf\u00e9 au lait")
    for file in (plain, locked):
        tidied = json.dumps(json.loads(file.read_text()), indent=2)
        file.write_bytes(f"\n{tidied}\n\n".replace("\n", "\r\n").encode(encoding))

    assert custody.load_key(plain).public == key.public
    assert custody.load_encrypted_key(locked, "cafe\u0301 au lait").public == key.public


def test_the_files_that_macos_adds_to_a_copy_are_not_taken_for_keys(approver, cheap_passphrases):
    file = approver.home.approver_key_file("ada")
    custody.save_encrypted_key(file, approver.key, "correct horse")
    file.with_name("._ada.json").write_bytes(b"\0\5\26\7")

    assert usable_key_files(approver.home) == [file]


@pytest.mark.skipif(not shutil.which("gnome-keyring-daemon"), reason="needs gnome-keyring")
def test_keys_can_live_in_a_real_secret_service(cli, gate_home, tmp_path):
    script = f"""
        printf scratch | gnome-keyring-daemon --foreground --unlock --components=secrets & daemon=$!
        trap 'kill $daemon' EXIT
        until dbus-send --session --print-reply --dest=org.freedesktop.DBus / \\
            org.freedesktop.DBus.ListNames | grep -q org.freedesktop.secrets; do sleep 0.1; done
        {GATESEAL} init --keyring && {os.path.dirname(GATESEAL)}/python -c \\
            'import gateseal; gateseal.Gate().enforce("list")'
    """
    environment = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)}
    subprocess.run(["dbus-run-session", "sh", "-c", script], env=environment, check=True)

    assert "seed" not in (gate_home / "keys" / "record.json").read_text()
    assert cli.json("verify")["records"] == 3
    with pytest.raises(GatesealError, match="keyring cannot be used"):
        Gate().enforce("list")
