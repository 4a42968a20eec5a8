import base64
import json

import pytest

from gateseal.agents.remediation.comment import compose, idempotency_key
from gateseal.agents.remediation.mapping import read_mapping
from gateseal.agents.remediation.verdicts import Producer, read_verdicts
from gateseal.errors import InputError
from gateseal.keys import SigningKey
from support.remediation import verdict, write_verdicts

KEY = SigningKey(bytes(32))


@pytest.mark.parametrize(
    ("member", "value"),
    [
        *(("cve_id", id) for id in ("CVE-2099-0001\n", "CVE-2099-٠٠٠١", "cve-2099-0001", 1)),
        ("priority", "p1"),
        ("estate_state", ["present"]),
        ("vex_status", "\x1b[2Jhostile"),
        *(("score", score) for score in (True, "90", -1, 100.01, 10**400, None)),
        ("epss", 1.0001),
        *(("cvss", cvss) for cvss in (None, 10.1)),
        ("cvss_pending", True),
        ("in_kev", 1),
        ("triage_note", None),
        *(
            ("nvd_url", f"https://nvd.nist.gov{rest}")
            for rest in (".hostile.example/", "@hostile.example/", "/x\n", "/x hostile", "/\u202e")
        ),
    ],
)
def test_one_bad_member_refuses_the_file_and_is_not_repeated(verdicts, member, value):
    write_verdicts(verdicts, verdict(1), verdict(2, **{member: value}))
    with pytest.raises(InputError, match=r"verdicts\[1\]") as refusal:
        read_verdicts(verdicts, None)
    assert member in str(refusal.value)
    assert "hostile" not in str(refusal.value)


@pytest.mark.parametrize("member", sorted(verdict()))
def test_a_missing_member_is_named(verdicts, member):
    write_verdicts(verdicts, {name: value for name, value in verdict().items() if name != member})
    with pytest.raises(InputError, match=rf"\.{member}`"):
        read_verdicts(verdicts, None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("verdict/1", "verdict/2"),
        ("90.5", "NaN"),
        ("90.5", "1e999"),
        ('"score"', '"score": 1, "score"'),
        ("Upgrade", r"\ud800"),
        ('"verdicts"', '"review_lane": ["CVE-1"], "verdicts"'),
        ('"verdicts"', '"notices": "one", "verdicts"'),
        ('"verdicts"', f'"other": {"[" * 200}{"]" * 200}, "verdicts"'),
    ],
    ids=lambda text: text[:20],
)
def test_a_document_that_is_wrong_or_ambiguous_is_refused(verdicts, old, new):
    verdicts.write_text(verdicts.read_text().replace(old, new))
    with pytest.raises(InputError):
        read_verdicts(verdicts, None)


def test_numbers_at_their_bounds_are_written_plainly(verdicts):
    write_verdicts(verdicts, verdict(score=100, cvss=0, epss=0.00001))
    [read] = read_verdicts(verdicts, None).verdicts
    assert "Score 100, CVSS 0, EPSS 0.00001," in compose(read, "", signed=False)


def test_the_number_of_verdicts_has_a_limit(verdicts):
    write_verdicts(verdicts, *[verdict()] * 10_001)
    with pytest.raises(InputError, match="up to 10,000"):
        read_verdicts(verdicts, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_idempotency_key_outlasts_layouts_and_releases(verdicts, encoding):
    document = json.loads(verdicts.read_text()) | {"generated": "today"}
    text = json.dumps(document, indent=2, sort_keys=True).replace("90.5", "9.050e1")
    verdicts.write_text(text, encoding, newline="\r\n")

    [read] = read_verdicts(verdicts, None).verdicts
    assert idempotency_key(read, "10001") == "36409a8b3a5836532dd2873643ab98b8"


@pytest.mark.parametrize(
    "encode", [bytes, base64.encodebytes, lambda raw: f"{raw.hex()}\r\n".encode("utf-16")]
)
def test_a_signature_covers_the_exact_bytes(verdicts, project, encode):
    (project / "verdicts.json.sig").write_bytes(encode(KEY.sign(verdicts.read_bytes())))
    assert read_verdicts(verdicts, Producer(KEY.public)).signer == KEY.public

    with pytest.raises(InputError, match="signature over these bytes"):
        read_verdicts(verdicts, Producer(SigningKey.generate().public))
    verdicts.write_bytes(verdicts.read_bytes() + b"\n")
    with pytest.raises(InputError, match="signature over these bytes"):
        read_verdicts(verdicts, Producer(KEY.public))


@pytest.mark.parametrize("data", [b"", b"zz" * 64, b"\xff" * 63, "é".encode() * 44])
def test_what_is_not_a_signature_is_named_as_that(verdicts, project, data):
    (project / "other").write_bytes(data)
    with pytest.raises(InputError, match="not an Ed25519 signature"):
        read_verdicts(verdicts, Producer(KEY.public, project / "other"))


@pytest.mark.parametrize(
    "text",
    [
        '{"CVE-2099-0001": "SEC-1", "cve-2099-0002": "sec-2"}',
        "CVE-2099-0001,SEC-1\nCVE-2099-0002, SEC-2\nCVE-2099-0001,SEC-1",
        "Open\r\n\r\nKey;Note;CVE\r\nSEC-1;a, b;CVE-2099-0001\r\n;;\r\nSEC-2;;CVE-2099-0002",
        '# CVE-2099-0003\tSEC-3\n"CVE-2099-0001"\t"SEC-1"\n"CVE-2099-0002"\t"SEC-2"\n',
    ],
)
def test_a_mapping_is_read_as_people_save_it(project, text):
    (project / "issues").write_bytes(text.encode("utf-16"))
    assert read_mapping(project / "issues") == {"CVE-2099-0001": "SEC-1", "CVE-2099-0002": "SEC-2"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("cve,issue\nCVE-2099-0001,", "Line 2"),
        ("CVE-99-1,SEC-1", "Line 1"),
        ("CVE-2099-0001,SEC-1/../../x", "Line 1"),
        ("CVE-2099-0001,SEC-1,SEC-2", "It has 1 and 2"),
        ("CVE-2099-0001,SEC-1\nCVE-2099-0001,SEC-2", "second issue"),
        ('{"CVE-2099-0001": 7}', "Member 1"),
        ("[]", "one object"),
        ("cve,issue", "maps no CVE"),
    ],
)
def test_a_doubtful_mapping_is_refused_with_its_place(project, text, said):
    (project / "issues").write_text(text)
    with pytest.raises(InputError, match=said):
        read_mapping(project / "issues")
