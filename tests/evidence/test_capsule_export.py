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
from support import REPOSITORY, needs_a_real_program, shared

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
