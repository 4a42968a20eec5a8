import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from gateseal.errors import InputError
from gateseal.evidence.formats import json_stream
from gateseal.evidence.receipts.wrapper import canonical, wrap
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.paths import verify_path
from gateseal.keys import PublicKey, SigningKey
from support import DATA, shared

AGENT = SigningKey(b"\x11" * 32)
CYCLESEAL = PublicKey.parse("cd22499f1f491027102aa42be1af0d0b469b6ec2270155c810d064f36683a3a5")
CAPSULE = PublicKey.parse("c22c658138792432e7bb3157ebe3d928f756dee7ee9c8f82cb2db06e6f1c8785")
STRANGER = SigningKey(b"\x33" * 32).public
AUDIT_HEAD = "1307729de3d535f58802a499defe36d7e575587628855fc4123f9e3a65188ceb"

CHAIN, AUDIT = "cycleseal/mixed-valid/chain.jsonl", "safe-agent/audit-valid.jsonl"
BUNDLE, DATABASE = "agent-capsule/bundle-valid", "agent-capsule/chain-valid.db"
PIRX, RECEIPT = "pirx/ledger-v2-gate.jsonl", "safe-agent/pr-valid.json"
KEYS = {
    CHAIN: CYCLESEAL,
    "cycleseal/mixed-valid": CYCLESEAL,
    PIRX: None,
    "pirx/ledger-v1-valid.jsonl": None,
    BUNDLE: CAPSULE,
    f"{BUNDLE}/index.json": CAPSULE,
    f"{BUNDLE}/claude-code-s1.json": CAPSULE,
    DATABASE: CAPSULE,
    "agent-capsule/shared-store-valid.db": CAPSULE,
    AUDIT: AGENT.public,
    RECEIPT: AGENT.public,
    "safe-agent/work-unicode-valid.json": AGENT.public,
}
FILES = [name for name in KEYS if "." in name]


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(DATA / "other-formats", tmp_path / "odd ?#% name")


def verify(path, key, **required):
    return verify_path(path, Requirements(key=key, **required))


def first_problem(path, key, **required):
    result = verify(path, key, **required)
    assert not result.ok
    return result.problems[0]


def rewrite(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_listed_artifact_gets_its_verdict_from_the_command(cli):
    listing = shared("fixtures/expected.json")
    entries = json.loads(listing.read_text())
    for entry in entries:
        key = ["--key", entry["key"]] if entry["key"] else []
        path = listing.parent / entry["path"]
        result = cli.json("verify", path, *key, expect=0 if entry["ok"] else 1)
        assert (result["ok"], result["format"]) == (entry["ok"], entry["format"]), path
    assert len(entries) > 30


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"), [("bot.json", '{"agent_id": "bot"}'), ("bot.yaml", "agent_id: bot\r\n")]
)
def test_a_contract_is_valid_but_never_passes_for_signed_evidence(tmp_path, name, text, encoding):
    path = tmp_path / name
    path.write_text(text, encoding=encoding)

    result = verify(path, None)

    assert (result.ok, result.format, result.signed) == (True, "agentcontract", False)
    assert "unsigned" in result.notes[0]
    assert "unsigned" in first_problem(path, STRANGER).reason
    assert "no head" in first_problem(path, None, expected_head=AUDIT_HEAD).reason


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"agent_id": "bot", "deny_tool": []}', 'Did you mean "deny_tools"'),
        ('{"agent_id": "bot"}\n{"agent_id": "bot"}', "JSON"),
        ('{"extends": "coding", "rules": {"agent_id": {}}}', "is no contract"),
    ],
)
def test_what_only_looks_like_a_contract_fails(tmp_path, text, reason):
    (path := tmp_path / "bot.json").write_text(text)

    assert reason in first_problem(path, None).reason


@pytest.mark.parametrize(
    ("name", "key", "seq"),
    [
        ("cycleseal/v1-tampered-edit", CYCLESEAL, 2),
        ("cycleseal/v2-tampered-gap", CYCLESEAL, 1),
        ("agent-capsule/bundle-tampered-rehashed", CAPSULE, 3),
        ("agent-capsule/bundle-tampered-truncated", CAPSULE, 3),
        ("agent-capsule/chain-tampered-relinked.db", CAPSULE, 1),
        ("safe-agent/audit-tampered-edit.jsonl", AGENT.public, 5),
        ("safe-agent/audit-tampered-gap.jsonl", AGENT.public, 3),
    ],
)
def test_the_first_broken_record_is_named(name, key, seq):
    assert first_problem(shared(f"fixtures/{name}"), key).seq == seq


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("name", KEYS)
def test_a_sample_holds_under_its_own_key_alone_and_is_left_untouched(samples, name, quick):
    before = contents(samples)

    assert verify(samples / name, KEYS[name], quick=quick).ok
    assert not verify(samples / name, STRANGER, quick=quick).ok
    assert not verify(samples / name, KEYS[name], quick=quick, expected_head="0" * 64).ok
    assert contents(samples) == before


@pytest.mark.parametrize("name", [CHAIN, BUNDLE, DATABASE, AUDIT])
def test_a_signed_chain_needs_a_key(samples, name):
    with pytest.raises(InputError, match="--key"):
        verify(samples / name, None)


def test_what_was_not_checked_is_said(cli, samples):
    assert "not checked" in cli("verify", samples / RECEIPT).stdout
    assert "not checked" not in cli("verify", samples / RECEIPT, "--key", AGENT.public.did).stdout
    assert "unsigned" in cli("verify", samples / PIRX).stdout


def test_an_expected_head_exposes_a_cut_audit_log(cli, samples):
    log = samples / AUDIT
    arguments = ("verify", log, "--key", AGENT.public.did, "--expected-head", AUDIT_HEAD)
    cli(*arguments)
    log.write_bytes(b"".join(log.read_bytes().splitlines(True)[:-1]))

    assert verify(log, AGENT.public).ok
    cli(*arguments, expect=1)


@pytest.mark.parametrize(
    "changes", [{"outcome": "ignore"}, {"sender_authenticated": False}, {"response_sequence": None}]
)
def test_an_audit_entry_must_make_sense(samples, changes):
    entry = json.loads((samples / AUDIT).read_text().split("\n")[0])["payload"]
    (samples / AUDIT).write_bytes(canonical(wrap(entry | changes, AGENT)))
    assert first_problem(samples / AUDIT, AGENT.public).seq == 1


@pytest.mark.parametrize("member", [b'"note":"approved",', b'"exit_code":0,'])
def test_cycleseal_members_that_were_not_signed_are_refused(samples, member):
    chain = samples / CHAIN
    chain.write_bytes(chain.read_bytes().replace(b'"seq":1,', b'"seq":1,' + member))
    assert first_problem(chain, CYCLESEAL).seq == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", [name for name in FILES if not name.endswith(".db")])
def test_files_saved_on_windows_still_hold(samples, name, encoding):
    text = (samples / name).read_bytes().decode()
    (samples / name).write_bytes(f"\n{text}\n".replace("\n", "\r\n").encode(encoding))
    assert verify(samples / name, KEYS[name]).ok


@pytest.mark.parametrize(
    "start", [b'{"receipt":{"argv":', b'{"prev_hash":', b'{"capsules":[', b'{"pull_number":']
)
@pytest.mark.parametrize(
    ("filler", "times", "cause"),
    [(b"0,", 600_000, "limit"), (b"[", 50_000, "nested"), (b"9", 20_000_000, "limit")],
)
def test_a_bomb_is_refused_before_it_is_parsed(tmp_path, start, filler, times, cause):
    bomb = tmp_path / "bomb.json"
    closing = b"]" * filler.count(b"[") * times
    bomb.write_bytes(
        start + b"[" + filler * times + b"0" + closing + b"]" + b"}" * start.count(b"{")
    )
    assert cause in first_problem(bomb, CAPSULE).reason


@pytest.mark.parametrize("chunk", [1, 7, 1000])
def test_a_bundle_reads_the_same_wherever_its_chunks_end(samples, monkeypatch, chunk):
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    result = verify(samples / BUNDLE, CAPSULE)
    assert (result.ok, result.records, result.chains, result.meta_records) == (True, 5, 2, 2)


def test_a_conversation_removed_from_a_bundle_is_missed(samples):
    bundle = samples / BUNDLE
    (bundle / "codex-s2.json").unlink()
    rewrite(
        bundle / "index.json",
        lambda index: index.update(chains=index["chains"][1:], chain_count=1, capsule_count=4),
    )

    assert "codex-s2: the meta-chain seals it" in first_problem(bundle, CAPSULE).reason
    assert verify(bundle / "claude-code-s1.json", CAPSULE).ok


def test_renaming_a_cut_chain_does_not_free_it_of_its_seal(samples):
    capsules = json.loads((samples / BUNDLE / "claude-code-s1.json").read_text())["capsules"]
    renamed = samples / BUNDLE / "other.json"
    renamed.write_text(json.dumps({"capsules": capsules[:3]}))
    assert "cut short" in first_problem(renamed, CAPSULE).reason


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("index.json", lambda index: index["chains"][0].update(id="../bundle-valid/codex-s2")),
        ("index.json", lambda index: index["chains"][0].update(length=9)),
        ("index.json", lambda index: index.update(capsule_count=9)),
        ("codex-s2.json", lambda chain: chain.update(head_hash="0" * 64)),
        ("codex-s2.json", lambda chain: chain.update(capsules=[])),
        ("meta.json", lambda meta: meta["capsules"].pop()),
    ],
)
def test_a_bundles_claims_must_be_true(samples, file, change):
    rewrite(samples / BUNDLE / file, change)
    assert not verify(samples / BUNDLE, CAPSULE).ok


@pytest.mark.parametrize("name", ["index.json", "meta.json", "codex-s2.json"])
def test_a_pipe_in_a_bundle_is_never_read(samples, name):
    (samples / BUNDLE / name).unlink()
    os.mkfifo(samples / BUNDLE / name)
    assert "not a file" in first_problem(samples / BUNDLE, CAPSULE).reason


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("DELETE FROM capsules", "no capsule"),
        ("UPDATE capsules SET id = 'other' WHERE sequence = 1", "stored `id`"),
        ("UPDATE capsules SET canonical = CAST(x'ff' AS TEXT)", "cannot be read"),
        ("UPDATE capsules SET canonical = zeroblob(17000000) WHERE sequence = 0", "too big"),
        ("UPDATE capsules SET tenant_id = 'other' WHERE sequence = 3", "out of order"),
        ("CREATE INDEX slow ON capsules (hex(canonical))", "computed"),
        ("ALTER TABLE capsules ADD COLUMN more AS (zeroblob(9))", "computed"),
        (
            "DROP TABLE capsules; CREATE VIEW capsules AS "
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
            "no table",
        ),
    ],
)
def test_a_doctored_database_fails(samples, script, cause):
    execute(samples / DATABASE, script)
    assert cause in first_problem(samples / DATABASE, CAPSULE).reason


def test_the_older_database_layout_is_read(samples):
    execute(
        samples / DATABASE,
        """ALTER TABLE capsules RENAME canonical TO data;
        ALTER TABLE capsules RENAME tenant_id TO session_id;
        UPDATE capsules SET data = replace(data, ',"type":', ', "type": ')""",
    )
    assert verify(samples / DATABASE, CAPSULE).ok


def test_a_write_ahead_log_is_read_and_nothing_is_left_beside_it(samples):
    path = samples / DATABASE
    execute(path, "PRAGMA journal_mode = WAL")
    at_rest = contents(samples)
    assert verify(path, CAPSULE).ok
    assert contents(samples) == at_rest

    with closing(sqlite3.connect(path, isolation_level=None)) as live:
        live.execute("DELETE FROM capsules WHERE sequence = 1")
        in_use = contents(samples)
        assert first_problem(path, CAPSULE).seq == 1
        assert contents(samples) == in_use


def store_chain(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    head = None
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE capsules (tenant_id, sequence, hash, signature, canonical)")
        for sequence, content in enumerate(contents):
            text = json.dumps(content | {"sequence": sequence, "previous_hash": head})
            head = hashlib.sha3_256(text.encode()).hexdigest()
            row = (sequence, head, AGENT.sign(head.encode()).hex(), text)
            database.execute("INSERT INTO capsules VALUES (NULL, ?, ?, ?, ?)", row)
    return head


def test_the_meta_chain_lets_a_database_grow_but_not_shrink_change_or_go(tmp_path):
    chain, steps = tmp_path / "chains/codex/s1.db", [{"step": step} for step in range(4)]
    seal = {"kind": "conversation_seal", "tool": "codex", "session_id": "s1"}
    seals = [
        seal | {"capsule_count": n, "head_hash": store_chain(chain, steps[:n])} for n in (1, 3)
    ]
    meta_head = store_chain(tmp_path / "meta.db", [{"outcome": {"result": s}} for s in seals])

    for path in (tmp_path, tmp_path / "meta.db", chain):
        store_chain(chain, steps)
        assert verify(path, AGENT.public).ok
        store_chain(chain, steps[:2])
        assert "cut short" in first_problem(path, AGENT.public).reason
        store_chain(chain, steps[1:])
        assert "not the one" in first_problem(path, AGENT.public).reason
    store_chain(chain, steps)
    assert verify(tmp_path, AGENT.public, expected_head=meta_head).ok
    chain.unlink()
    assert "not here" in first_problem(tmp_path, AGENT.public).reason
