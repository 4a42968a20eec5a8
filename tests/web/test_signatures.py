"""`verify` and the page, on the same ledgers: true ones, and ones forged with the gate's key."""

import json

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from gateseal import strictjson
from gateseal.approval.proof import approver_for, prove
from gateseal.clock import DAY, HOUR, SECOND, format_time
from gateseal.keys import SigningKey
from gateseal.text import sha256
from gateseal.web import assets
from support.chains import Chain
from support.passkey import SoftPasskey

TEXT = "tool: Bash\ncwd: /\n"
PROPOSAL = sha256(TEXT)
TERMS = json.dumps(
    {
        "words": "Anything.",
        "scope": "project",
        "nonce": "0",
        "offer": {"project": "/p", "session": "s", "excuses": [{"rule": "push", "kind": "run"}]},
    }
)
WAIVER = sha256(TERMS)[:12]
CHECK = """async ([lines, key]) => {
  const chain = new window.Chain(key);
  await chain.extend(lines);
  chain.requireGapsSealed(lines.map((line) => ({ line })));
  const { onTrust, releasedByGrant, releasedUnderWaiver } = chain.approvals;
  if (chain.problem) return chain.size;
  return [onTrust.length, releasedByGrant, releasedUnderWaiver];
}"""


class Passphrase:
    def __init__(self):
        self._key = SigningKey.generate()
        self.approver = approver_for(self._key.public)

    def sign(self, message):
        return prove(self._key, message)


class Night(Chain):
    """An approver is enrolled, and one call is held."""

    def __init__(self, owner=None):
        super().__init__()
        self.owner, self._last_change = owner or Passphrase(), None
        self.change("added", self.owner).hold()

    def add(self, kind, data, detail=None):
        self.seal(kind, msgspec.to_builtins(data), detail)
        return self

    def later(self, span):
        self.now += span
        return self

    def change(self, change, subject, signer=None, **signed):
        data = msgspec.to_builtins(subject.approver) | {"change": change}
        if signer:
            statement = data | {"ledger": self.ledger, "after": self._last_change} | signed
            proof = signer.sign(b"gateseal.approver/1 " + strictjson.canonical(statement))
            data |= {"signer": signer.approver.key, "proof": proof}
        self._last_change = self.add("approver", data).records[-1].hash
        return self

    def hold(self, detail=None):
        names = {"proposal": PROPOSAL, "masked": PROPOSAL, "expires": format_time(self.now + DAY)}
        return self.add("decided", {"decision": "ask"} | names, detail)

    def _sign(self, kind, what, members, detail=None, by=None, how=None, then=None, bend=None):
        signed = {
            "ledger": self.ledger,
            "proposal": PROPOSAL,
            "approver": self.owner.approver.key,
            "issued": format_time(self.now),
            "expires": format_time(self.now + HOUR),
        } | members
        message = f"gateseal.{what}/1 ".encode() + strictjson.canonical(signed)
        proof = msgspec.to_builtins((by or self.owner).sign(message, **how or {}))
        proof |= bend(proof) if bend else {}
        return self.add(kind, {"held": 2, what: signed | (then or {}), "proof": proof}, detail)

    def approve(self, members=None, **options):
        self.approved = len(self.records)
        attention = {"elapsed_ms": 2000, "floor_ms": 1000, "word": 1}
        members = {"masked": PROPOSAL, "attention": attention} | (members or {})
        return self._sign("approved", "grant", members, **options)

    def waive(self, members=None, terms=TERMS, **options):
        members = {"terms": sha256(TERMS), "rules": ["push"]} | (members or {})
        return self._sign("waiver", "waiver", members, {"terms": terms}, **options)

    def release(self, **data):
        return self.add("decided", {"decision": "allow", "rules": ["push"]} | data)

    def spend(self, **data):
        return self.release(approved=self.approved, proposal=PROPOSAL, **data)

    def use_waiver(self, **data):
        return self.release(waivers=[WAIVER], **data)


def true_ledgers():
    second, soon = Passphrase(), format_time(Night().now + HOUR)
    for algorithm in ("ES256", "EdDSA", "RS256"):
        yield algorithm, Night(SoftPasskey(algorithm=algorithm)).approve().waive().use_waiver()
    # DER gives each of a signature's numbers one of several lengths.
    for number in range(8):
        yield f"ES256 {number}", Night(SoftPasskey()).approve().spend()
    yield "a pass", Night().approve().spend(pass_expires=soon).release(**{"pass": 4})
    night = Night().approve().spend(reach_expires=soon, cycle=1)
    yield "a connection", night.release(part_of=4, cycle=1)
    night = Night()
    night.change("added", second, night.owner).change("removed", night.owner, second)
    yield "a handover", night.approve({"approver": second.approver.key}, by=second).spend()
    yield "a reset", Night().change("reset", second)
    yield "a hold's text", Night().hold({"proposal": TEXT}).approve().spend()


def forged_ledgers():
    """Each is true up to its last record."""
    stranger, passkey, start = Passphrase(), SoftPasskey(), Night().now
    theirs = {"approver": stranger.approver.key}
    yield "another's signature", Night().approve(by=stranger)
    yield "a stranger", Night().approve(theirs, by=stranger)
    yield "a grant made longer", Night().approve(then={"expires": format_time(start + DAY)})
    yield "an unknown proof", Night().approve(bend=lambda _: {"type": "trust me"})
    yield "a proof with more", Night().approve(bend=lambda _: {"more": 1})
    yield "a passkey's proof for a passphrase", Night().approve(by=passkey)
    for name, members in {
        "another ledger": {"ledger": "other"},
        "another text": {"masked": "0" * 64},
        "no hold": {"proposal": "0" * 64},
        "an extra member": {"more": 1},
        "the future": {"issued": format_time(start + 31 * SECOND)},
        "30 February": {"expires": "2026-02-30T00:00:00Z"},
        "haste": {"attention": {"elapsed_ms": 1, "floor_ms": 2, "word": 1}},
    }.items():
        yield f"a grant with {name}", Night().approve(members)
    for name, how in {
        "origin": {"origin": "http://localhost:1"},
        "frame": {"crossOrigin": True},
        "site": {"rp_id": "example.com"},
        "ceremony": {"type": "webauthn.create"},
        "challenge": {"challenge": "AAAA"},
        "unverified user": {"flags": 0x01},
        "absent user": {"flags": 0x04},
    }.items():
        yield f"a passkey's {name}", Night(passkey).approve(how=how)
    for algorithm in ("ES256", "EdDSA", "RS256"):
        owner, other = SoftPasskey(algorithm=algorithm), SoftPasskey(algorithm=algorithm)
        yield f"another {algorithm} key", Night(owner).approve(by=other)
    weak = SoftPasskey(algorithm="RS256", key=rsa.generate_private_key(65537, 1024))
    yield "a short RSA key", Night(weak).approve()
    yield "another curve", Night(SoftPasskey(key=ec.generate_private_key(ec.SECP384R1()))).approve()
    yield "loose DER", Night(passkey).approve(bend=lambda it: {"signature": it["signature"] + "00"})
    yield "a late approval", Night().later(DAY).approve()
    yield "a rejected hold", Night().add("rejected", {"proposal": PROPOSAL}).approve()
    yield "another text held", Night().hold({"proposal": "tool: Read\n"})
    yield "a replay", Night().approve().spend().hold().approve()
    yield "a second spend", Night().approve().spend().spend()
    yield "no approval", Night().release(approved=2, proposal=PROPOSAL)
    yield "a late spend", Night().approve().later(HOUR).spend()
    yield "a clock set back", Night().approve().later(HOUR).add("note", {}).later(-HOUR).spend()
    yield "a withdrawn grant", Night().approve().add("rejected", {"proposal": PROPOSAL}).spend()
    yield "a grant after a reset", Night().approve().change("reset", stranger).spend()
    yield "no pass", Night().approve().spend().release(**{"pass": 4})
    yield "no call", Night().approve().spend().release(part_of=4, cycle=1)
    night = Night().approve().spend(reach_expires=format_time(start + HOUR), cycle=1).later(HOUR)
    yield "a call revived", night.add("note", {}).later(-HOUR).release(part_of=4, cycle=1)
    yield "no release", Night().add("finished", {"decided": 2, "outcome": "failed"})
    yield "a waiver's signature", Night().approve().waive(by=stranger)
    yield "a waiver made wider", Night().approve().waive(then={"rules": ["push", "all"]})
    yield "a waiver's other terms", Night().approve().waive(terms=TERMS + " ")
    yield "a waiver's other rules", Night().approve().waive({"rules": ["all"]})
    yield "a long waiver", Night().approve().waive({"expires": format_time(start + 31 * DAY)})
    yield "a lone waiver", Night().approve().add("note", {}).waive()
    yield "no waiver", Night().use_waiver()
    yield "a rule not waived", Night().approve().waive().use_waiver(rules=["all"])
    yield "an old waiver", Night().approve().waive().later(HOUR).use_waiver()
    yield "a revoked one", Night().approve().waive().add("revoked", {"waiver": WAIVER}).use_waiver()
    night = Night().approve().waive()
    yield "a waiver after a reset", night.change("reset", night.owner).use_waiver()
    yield "an unsigned enrolment", Night().change("added", stranger)
    yield "a self-signed enrolment", Night().change("added", stranger, stranger)
    yield "a replayed enrolment", (it := Night()).change("added", stranger, it.owner, after=None)
    yield "the last approver", (it := Night()).change("removed", it.owner, it.owner)


@pytest.fixture
def both_say(either_page, tmp_path):
    """The record at which a ledger fails, or what it counts if it passes. The two must agree."""
    script = assets.joined_modules("explorer/chain.js")
    script += 'window.Chain = modules["explorer/chain.js"].Chain;'
    (file := tmp_path / "chain.html").write_text(f"<meta charset=utf-8><script>{script}</script>")
    either_page.goto(file.as_uri())

    def check(name, night):
        lines = [record.as_line().decode() for record in night.records]
        found = night.verify()
        counts = [len(found.approvers_on_trust), found.released_by_grant]
        expected = [*counts, found.released_under_waiver] if found.ok else found.problems[0].seq
        assert either_page.evaluate(CHECK, [lines, night.first_key.did]) == expected, name
        return expected

    return check


def test_both_pass_what_approvers_signed_for(both_say):
    for name, night in true_ledgers():
        assert isinstance(both_say(name, night), list), name


def test_both_stop_at_the_forged_record(both_say):
    for name, night in forged_ledgers():
        assert both_say(name, night) == len(night.records) - 1, name


def test_both_agree_whichever_records_are_absent_and_whatever_accounts_for_them(both_say):
    def absent(gone, sealed):
        night = Night().approve().waive().spend().use_waiver()
        night.grow(3)
        if sealed is not None:
            night.add("gap", sealed)
        night.records = [each for seq, each in enumerate(night.records) if seq not in gone]
        return night

    root = "0" * 64
    for first, last in [(2, 2), (3, 3), (4, 4), (2, 3), (4, 5), (2, 6), (8, 9)]:
        gone, lost = range(first, last + 1), {"why": "repair", "records": [[first, last]]}
        singly = [[seq, seq] for seq in gone]
        archived = {"why": "archive", "records": singly, "roots": [root] * len(singly)}
        for sealed in (lost, archived):
            assert isinstance(both_say(sealed, absent(gone, sealed)), list)
        assert both_say("one more than is listed", absent([*gone, 7], lost)) == 7
    assert both_say("no gap record", absent([7], None)) == 7
    assert both_say("an approver", absent([1], {"why": "repair", "records": [[1, 1]]})) == 3
    for wrong in (
        {"why": "tidying", "records": []},
        {"why": "repair", "records": [[5, 99]]},
        {"why": "repair", "records": [], "details": [[3, 2]]},
        {"why": "archive", "records": [[7, 8]], "roots": [root]},
        {"why": "archive", "records": [[8, 9]]},
        {"why": "archive", "records": [], "details": [[2, 2]]},
        {"why": "archive", "records": [], "open_ended": True},
    ):
        assert both_say(wrong, absent([], wrong)) == 10
