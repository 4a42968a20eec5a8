"""No change to an export passes, and no file crashes the verifier."""

import io
import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gateseal.evidence.checkpoints import sign_checkpoint
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.paths import verify_path
from gateseal.home import Home
from gateseal.keys import SigningKey
from gateseal.ledger.exports import read_export
from gateseal.ledger.verify import verify
from support import REPOSITORY, Cli
from support.ledgers import grow, live_a_little, new_home, save, signed, successor


@pytest.fixture
def home(approver):
    return live_a_little(approver)


@pytest.fixture
def records(home):
    return list(home.store.records())


def check(data, home, **options):
    return verify(read_export(io.BytesIO(data), "the export"), home.first_key, **options)


def first_problem(records, home, **options):
    result = check(b"".join(record.as_line() for record in records), home, **options)
    assert not result.ok
    return result.problems[0]


def test_changing_any_byte_fails_at_that_record():
    home = new_home(2)
    home.rotate_key()
    grow(home, 2)
    lines = [record.as_line() for record in home.store.records()]
    assert check(b"".join(lines), home).ok
    for seq, line in enumerate(lines):
        for place in range(len(line) - 1):
            changed = bytearray(line)
            changed[place] ^= 1 << (seq + place) % 8
            result = check(b"".join([*lines[:seq], changed, *lines[seq + 1 :]]), home)
            assert [problem.seq for problem in result.problems] == [seq], (seq, place)


def test_no_edit_of_a_signed_member_or_a_detail_passes(home, records):
    @given(st.data())
    def edit(data):
        seq = data.draw(st.integers(0, len(records) - 1))
        member = data.draw(st.sampled_from(["canonical", "hash", "signature", "detail"]))
        old = getattr(records[seq], member) or ""
        place, width = data.draw(st.integers(0, len(old))), data.draw(st.integers(0, 3))
        new = old[:place] + data.draw(st.text(max_size=3)) + old[place + width :]
        if new != old:
            edited = [*records[:seq], replace(records[seq], **{member: new}), *records[seq + 1 :]]
            assert first_problem(edited, home).seq == seq

    edit()


@pytest.mark.parametrize("quick", [False, True])
def test_dropping_repeating_or_swapping_records_fails(home, records, quick):
    for seq in range(len(records) - 1):
        before, after = records[:seq], records[seq + 1 :]
        assert first_problem(before + after, home, quick=quick).seq == seq
        assert first_problem(records[: seq + 1] + records[seq:], home, quick=quick).seq == seq + 1
        for other in range(seq + 1, len(records)):
            swapped = list(records)
            swapped[seq], swapped[other] = swapped[other], swapped[seq]
            assert first_problem(swapped, home, quick=quick).seq == seq


def test_quick_checks_the_signatures_of_keys_and_of_the_head_and_no_others(home, records):
    for seq, record in enumerate(records):
        forged = [*records[:seq], replace(record, signature="00" * 64), *records[seq + 1 :]]
        vital = record.read_body().kind in ("opened", "rotated") or record is records[-1]
        result = verify(forged, home.first_key, quick=True)
        assert [problem.seq for problem in result.problems] == ([seq] if vital else [])


@pytest.mark.parametrize(
    ("plain", "ambiguous"),
    [
        ('"data":{}', '"data":{"a":1,"a":2}'),
        ('"data":{}', '"data":{"a":{"b":1,"b":2}}'),
        ('"data":{}', '"data":{"a":1},"data":{}'),
        ('"data":{}', '"data":{"b":1,"a":2}'),
        ('"data":{}', '"data":{"a":1.5}'),
        ('"data":{}', '"data":{"a":-0}'),
        ('"data":{}', '"data":{"a":9007199254740993}'),
        ('"data":{}', '"data":{"a":[1e400]}'),
        ('"data":{}', '"data":{"\u00e9":1}'),
        ('"data":{}', '"data":{"a":"\\ud800"}'),
        ('"data":{}', '"data":{"a":' + "[" * 5000 + "]" * 5000 + "}"),
        ('"data":{}', '"data": {}'),
        ('"data":{}', '"data":{},"extra":1'),
        ('"kind":"note"', '"kind":"\\u006eote"'),
        ('"seq":1', '"seq":true'),
    ],
    ids=lambda text: text[:30],
)
def test_a_signed_body_that_parsers_could_differ_over_is_refused(plain, ambiguous):
    home = new_home()
    key, text = successor(home)
    opened = home.store.record(0)
    assert verify([opened, signed(key, text)], home.first_key).ok
    for quick in (False, True):
        forged = signed(key, text.replace(plain, ambiguous))
        assert first_problem([opened, forged], home, quick=quick).seq == 1


def test_a_line_with_a_member_twice_is_refused(home, records):
    line = records[0].as_line().replace(b'"detail":null', b'"detail":"x","detail":null')
    assert "duplicate" in check(line, home).problems[0].reason


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_an_export_verifies_however_it_was_saved_again(home, records, tmp_path, encoding):
    lines = [json.dumps(json.loads(record.as_line()), ensure_ascii=False) for record in records]
    file = tmp_path / "saved.txt"
    file.write_bytes(("\r\n" + "\r\n\r\n".join(lines)).encode(encoding))
    result = verify_path(file, Requirements(key=home.first_key))
    assert (result.ok, result.records) == (True, len(records))


@pytest.mark.parametrize(
    "content",
    [b"", b"\n \n", b"\xff\xfe\x00", b"\x80" * 99, b"[" * 100_000, b"null", b'{"canonical":1}',
     b'{"checkpoint":1}', b"<!doctype html>", b"SQLite format 3\0", b"\0" * 99],
    ids=lambda content: repr(content[:16]),
)  # fmt: skip
def test_a_file_that_is_no_ledger_fails_without_a_crash(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    result = verify_path(tmp_path / "file", Requirements(key=SigningKey.generate().public))
    assert not result.ok and result.problems


def test_the_command_says_what_it_trusted_and_what_it_did_not_prove(cli, home, records):
    cli("export", "--out", "ledger.jsonl")
    assert "--key" in cli("verify", "ledger.jsonl", expect=2).stderr
    said = cli("verify", "ledger.jsonl", "--key", home.first_key.hex).stdout
    assert f"Verified {len(records)} records" in said
    assert home.first_key.did in said and "on trust" in said and "checkpoint" in said
    assert "quick" in cli("verify", "--quick").stdout
    wrong = cli.json("verify", "ledger.jsonl", "--key", SigningKey.generate().public.did, expect=1)
    assert (wrong["ok"], wrong["records"], wrong["problems"][0]["seq"]) == (False, 0, 0)
    cli("verify", "--expected-head", records[-1].hash.upper())
    cli("verify", "--expected-head", records[-2].hash, expect=1)


def test_a_missing_ledger_fails(cli):
    assert not cli.json("verify", expect=1)["ok"]
    assert not cli.json("verify", "nothing.jsonl", expect=1)["ok"]


def test_an_export_without_details_has_no_content_and_verifies_from_a_pipe(cli, home, records):
    bare = cli("export", "--no-details").stdout
    assert "git push" not in bare and "scripted" not in bare
    result = Cli().json("verify", "/dev/stdin", "--key", home.first_key.did, input=bare)
    assert result["details_withheld"] == sum(record.detail is not None for record in records)
    assert (result["details_erased"], result["released_by_grant"]) == (0, 1)


def test_an_exported_page_verifies(cli, home, records):
    cli("export", "--format", "html", "--out", "ledger.html")
    assert cli.json("verify", "ledger.html", "--key", home.first_key.did)["records"] == len(records)


def test_an_export_never_overwrites_the_home(cli, home):
    cli("export", "--out", home.store.path, expect=2)
    assert Home().store.size() > 1


@pytest.mark.parametrize(
    ("program", "file"), [(sys.executable, "verify.py"), ("node", "verify.mjs")], ids=["py", "js"]
)
def test_the_verifiers_in_the_docs_agree_with_ours(home, records, project, program, file):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    command = [program, REPOSITORY / "docs" / "verifiers" / file]

    def run(records, key=home.first_key):
        export = save(project / "ledger.jsonl", records)
        return subprocess.run([*command, export, key.hex], capture_output=True, text=True)

    size_and_root = sign_checkpoint(home).text.split("\n", 1)[1]
    assert run(records).stdout == size_and_root
    assert run([record.without_detail() for record in records]).stdout == size_and_root

    *rest, last = records
    key, text = successor(home)
    assert run([*records, signed(key, text)]).returncode == 0
    assert run(records, SigningKey.generate().public).returncode
    for tampered in (
        [],
        records[1:],
        [*records[:3], *records[4:]],
        [*rest, replace(last, canonical=last.canonical.replace("rejected", "approved"))],
        [*rest, replace(last, detail=last.detail.replace("not", "yes"))],
        [*rest, replace(last, signature=rest[-1].signature)],
        [*records, signed(SigningKey.generate(), text)],
        [*records, signed(key, text.replace('"data":{}', '"data":{"a":1,"a":2}'))],
    ):
        assert run(tampered).returncode
