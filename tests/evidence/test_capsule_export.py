import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gateseal import Denied, Gate, Held
from gateseal.home import Home
from gateseal.keys import PublicKey
from support import DATA, REPOSITORY, needs_a_real_program, shared

PEERS = Path(os.environ.get("CAPSULE_PEERS", REPOSITORY / ".cache" / "capsule"))
PUSH = ("Bash", {"command": "git push --force # café \u2028 🙂", "nested": [[10**30, 1.5]]})


@pytest.fixture
def bundle(cli, approver, tmp_path):
    gate = Gate()
    with gate.enforce("Read", {"file_path": "README.md"}):
        pass
    with pytest.raises((Held, Denied)):
        gate.enforce(*PUSH)
    approver.approve()
    gate.enforce(*PUSH)
    cli("export", "--format", "capsule", "--out", tmp_path / "bundle")
    return tmp_path / "bundle"


def published(first_line, last_line):
    """One of the verifiers that agent-capsule prints in its documentation."""
    text = shared("seeds/agent-capsule.txt").read_text()
    return re.search(f"^{first_line}.*?^{last_line}$", text, re.DOTALL | re.MULTILINE)[0]


def chain_file(bundle):
    return next(bundle.glob("gateseal-*.json"))


def tamper(bundle):
    chain_file(bundle).write_text(chain_file(bundle).read_text().replace("README", "SECRET"))


def test_a_bundle_carries_every_record_and_verifies(cli, bundle):
    capsules = [
        json.loads(c["canonical"]) for c in json.loads(chain_file(bundle).read_text())["capsules"]
    ]
    exported = list(map(json.loads, cli("export").stdout.split("\n")[:-1]))
    key = Home().first_key.did

    assert [capsule["context"]["environment"]["record"] for capsule in capsules] == exported
    assert capsules[-1]["authority"]["type"] == "human_approved"
    assert cli.json("verify", bundle, "--key", key)["records"] == len(exported)
    tamper(bundle)
    cli("verify", bundle, "--key", key, expect=1)


def test_the_published_python_verifier_accepts_it(bundle):
    program = published("import hashlib, json, sys", r"        print[^\n]*OK[^\n]*")

    def run():
        return subprocess.check_output([sys.executable, "-c", program, bundle], text=True)

    assert run().count(": OK (") == 2
    tamper(bundle)
    assert "HASH MISMATCH" in run()


def test_the_published_javascript_verifier_accepts_it(bundle, tmp_path):
    needs_a_real_program()
    program = published("import { sha3_256 }", "}")
    modules = PEERS.resolve() / "node_modules"
    if not ((modules / "@noble").exists() and shutil.which("node")):
        pytest.skip("its packages are not here; run scripts/install-capsule-peers")
    (tmp_path / "node_modules").symlink_to(modules)
    (tmp_path / "verify.mjs").write_text(
        program
        + """
        import { readFileSync } from "node:fs";
        const [index, ...chains] = process.argv.slice(2).map((f) => JSON.parse(readFileSync(f)));
        console.log(JSON.stringify(chains.map((c) => verifyChain(c, index.public_key).ok)));
        """
    )
    files = bundle / "index.json", chain_file(bundle), bundle / "meta.json"

    def run():
        return json.loads(subprocess.check_output(["node", tmp_path / "verify.mjs", *files]))

    assert run() == [True, True]
    tamper(bundle)
    assert run() == [False, True]


def test_details_can_be_left_out(cli, bundle):
    cli("export", "--format", "capsule", "--no-details", "--out", bundle)

    assert "README" not in chain_file(bundle).read_text()
    cli("verify", bundle, "--key", Home().first_key.did)


def test_after_a_change_of_key_the_printed_command_verifies_it(cli, bundle):
    cli("key", "rotate")
    advice = cli("export", "--format", "capsule", "--out", bundle).stderr
    cli("verify", bundle, "--key", advice.split()[-1])


def test_a_forged_record_never_gains_a_signature(cli, bundle, gate_home):
    before = {file: file.read_bytes() for file in bundle.iterdir()}
    with closing(sqlite3.connect(gate_home / "ledger.db")) as store, store:
        store.execute("UPDATE details SET detail = replace(detail, 'README', 'SECRET')")

    cli("export", "--format", "capsule", "--out", bundle, expect=1)
    assert {file: file.read_bytes() for file in bundle.iterdir()} == before


def test_other_peoples_files_are_not_overwritten(cli, approver, project):
    (project / "index.json").write_text("mine")

    cli("export", "--format", "capsule", "--out", project, expect=2)
    assert (project / "index.json").read_text() == "mine"


def test_ingested_conversations_have_their_sessions_prompts_calls_and_models(cli, bundle):
    files = [DATA / "transcripts" / f"{host}.jsonl" for host in ("claude", "codex", "gemini")]
    conversations = cli.json("ingest", *files)["conversations"]
    cli("export", "--format", "capsule", "--out", bundle)
    entries = json.loads(chain_file(bundle).read_text())["capsules"]
    capsules = [json.loads(each["canonical"]) for each in entries]

    for conversation in conversations:
        own = [
            each for each in capsules if each["context"]["session_id"] == conversation["session"]
        ]
        calls = [each for each in own if each["type"] == "tool"]
        assert len(own) == conversation["sealed"]
        assert len(calls) == conversation["items"]["call"]
        assert calls[0]["trigger"]["request"] == "SCRIPT:main"
        assert calls[0]["execution"]["tool_calls"][0]["arguments"]
        assert all(each["reasoning"]["model"] for each in calls)
        assert any(each["reasoning"]["analysis"] for each in own)
    cli("export", "--format", "capsule", "--no-details", "--out", bundle)
    assert conversations[0]["session"] not in chain_file(bundle).read_text()


def test_a_missing_key_is_told_where_to_find(cli, bundle):
    assert "`public_key` from the index.json" in cli("verify", bundle, expect=2).stderr


def test_a_private_key_given_by_mistake_is_never_printed(cli, bundle, tmp_path):
    raw, stored = (
        b"Zq8xWv3Kp7Ym2Lt9Rb4Nc6Hd1Fg5Js0A",
        json.loads(Home().record_key_file.read_text()),
    )
    seed, file = stored["seed"], tmp_path / "key"
    cli("export", "--out", export := tmp_path / "export.jsonl")
    parts = ("Zq8x", seed[:8], PublicKey.parse(seed).did[:20])

    for content in (raw, raw + b"\n", seed.encode(), 2 * seed.encode()):
        file.write_bytes(content)
        for command in (
            ("verify", bundle, "--key", file, "--json"),
            ("verify", export, "--key", content.decode(), "--json"),
            ("verify", "--key", file),
            ("verify", "--witness", file),
        ):
            done = cli(*command, expect=None)
            assert done.returncode in (1, 2)
            assert not any(part in done.stdout + done.stderr for part in parts), command
