"""A passkey's proof, checked offline."""

import subprocess
import sys

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from gateseal.approval.attention import attest, challenge_for, reading_floor
from gateseal.approval.grant import SignedGrant
from gateseal.approval.proof import Approver, approver_for, check_proof, prove
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import change_roster
from gateseal.errors import VerificationError
from gateseal.gate.desk import Desk
from gateseal.home import Home
from gateseal.keys import SigningKey
from support.passkey import SoftPasskey

MESSAGE = b"gateseal.grant/1 {}"


@pytest.mark.parametrize("algorithm", ["ES256", "EdDSA", "RS256"])
def test_only_the_enrolled_passkey_proves_a_message(algorithm):
    passkey = SoftPasskey(algorithm=algorithm)

    check_proof(passkey.approver, MESSAGE, passkey.sign(MESSAGE))
    with pytest.raises(VerificationError, match="not made by that passkey"):
        check_proof(passkey.approver, MESSAGE, SoftPasskey(algorithm=algorithm).sign(MESSAGE))
    with pytest.raises(VerificationError, match="something else"):
        check_proof(passkey.approver, MESSAGE + b" ", passkey.sign(MESSAGE))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"flags": 0x01}, "did not verify its user"),
        ({"flags": 0x04}, "did not verify its user"),
        ({"rp_id": "example.com"}, "another site"),
        ({"origin": "http://localhost:3000"}, "another page"),
        ({"crossOrigin": True}, "another page"),
        ({"type": "webauthn.create"}, "not that of an assertion"),
    ],
)
def test_a_well_signed_assertion_from_the_wrong_ceremony_is_refused(fault, reason):
    passkey = SoftPasskey()
    with pytest.raises(VerificationError, match=reason):
        check_proof(passkey.approver, MESSAGE, passkey.sign(MESSAGE, **fault))


@pytest.mark.parametrize("member", ["authenticator_data", "client_data", "signature"])
def test_an_assertion_that_is_cut_short_is_refused(member):
    passkey = SoftPasskey()
    proof = msgspec.structs.replace(passkey.sign(MESSAGE), **{member: "7b"})
    with pytest.raises(VerificationError):
        check_proof(passkey.approver, MESSAGE, proof)


def test_a_key_has_to_fit_its_algorithm():
    for algorithm, key in [
        ("ES256", ec.generate_private_key(ec.SECP256K1())),
        ("RS256", rsa.generate_private_key(65537, 1024)),
    ]:
        passkey = SoftPasskey(algorithm=algorithm, key=key)
        with pytest.raises(VerificationError, match="not fit for"):
            check_proof(passkey.approver, MESSAGE, passkey.sign(MESSAGE))


def test_a_proof_has_to_be_of_its_approvers_type():
    passkey, key = SoftPasskey(), SigningKey.generate()
    for approver, proof in [
        (passkey.approver, prove(key, MESSAGE)),
        (approver_for(key.public), passkey.sign(MESSAGE)),
    ]:
        with pytest.raises(VerificationError, match="not of the type"):
            check_proof(approver, MESSAGE, proof)


def test_no_key_can_go_by_the_name_of_another():
    honest, other = (msgspec.to_builtins(SoftPasskey().approver) for _ in range(2))
    for forged in (other | {"key": honest["key"]}, {"key": honest["key"], "algorithm": "ed25519"}):
        with pytest.raises(msgspec.ValidationError):
            msgspec.convert(forged, Approver)


def test_a_passkeys_grant_verifies_without_the_console_extra(gate, hold, cli):
    passkey, home = SoftPasskey(), Home()
    change_roster(home, RosterChange("added", passkey.approver), "laptop")
    waiting = Desk(home).fetch(hold("npm publish"))
    proposal = waiting.proposal
    attention = attest(proposal, challenge_for(proposal).word, reading_floor(proposal))
    grant = waiting.draft_grant(passkey.approver.key, attention)
    Desk(home).approve(SignedGrant(grant, passkey.sign(grant.message)))
    gate.enforce("Bash", {"command": "npm publish"})

    def without_the_extra(*arguments):
        hide = "import sys; sys.modules.update(starlette=None, uvicorn=None, webauthn=None)"
        program = f"{hide}; from gateseal.cli import main; main()"
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert without_the_extra("verify", "--approver", passkey.approver.key).returncode == 0
    cli("verify", "--approver", SoftPasskey().approver.key, expect=1)
    refused = without_the_extra("console")
    assert refused.returncode == 2
    assert "the `console` extra" in refused.stderr
