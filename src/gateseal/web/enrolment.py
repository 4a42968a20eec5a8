"""Enrolling and removing passkeys from a page, under the same rule as any approver."""

import os
from typing import Any, Literal
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from msgspec import Struct
from webauthn import verify_registration_response
from webauthn.helpers import decode_credential_public_key, decoded_public_key_to_cryptography
from webauthn.helpers.cose import COSEAlgorithmIdentifier
from webauthn.helpers.exceptions import WebAuthnException
from webauthn.helpers.structs import AuthenticatorAttestationResponse, RegistrationCredential

from gateseal.approval.passkey import Algorithm, base64url
from gateseal.approval.proof import Approver, Hex, WebAuthnProof, passkey_approver
from gateseal.approval.roster import RosterChange
from gateseal.approver.enrolment import (
    Offer,
    change_roster,
    enrolled_names,
    find_offer,
    leave_offer,
    require_free_name,
)
from gateseal.clock import HOUR
from gateseal.errors import ApprovalError, InputError
from gateseal.home import Home
from gateseal.web.expiring import Expiring

_ALGORITHMS: dict[COSEAlgorithmIdentifier, Algorithm] = {
    COSEAlgorithmIdentifier.ECDSA_SHA_256: "ES256",
    COSEAlgorithmIdentifier.EDDSA: "EdDSA",
    COSEAlgorithmIdentifier.RSASSA_PKCS1_v1_5_SHA_256: "RS256",
}


class Begin(Struct, forbid_unknown_fields=True):
    name: str
    origin: str


class Register(Struct, forbid_unknown_fields=True):
    ceremony: str
    credential: Hex
    client_data: Hex
    attestation: Hex


class Change(Struct, forbid_unknown_fields=True):
    change: Literal["added", "removed"]
    subject: str
    """The code of an offer to add, or the key of an approver to remove."""


class SignedChange(Change, forbid_unknown_fields=True):
    signer: str
    proof: WebAuthnProof


class Enrolment:
    def __init__(self, home: Home, origins: tuple[str, ...]) -> None:
        self._home = home
        self._origins = origins
        self._ceremonies = Expiring[tuple[Begin, bytes]](HOUR, "Create the passkey again.")

    def begin(self, request: Begin) -> dict[str, Any]:
        require_free_name(self._home, request.name)
        if request.origin not in self._origins:
            raise InputError("A passkey can be enrolled only for the console's own address.")
        challenge = os.urandom(32)
        return {
            "ceremony": self._ceremonies.put((request, challenge)),
            "challenge": challenge.hex(),
            "algorithms": list(map(int, _ALGORITHMS)),
        }

    def register(self, request: Register) -> dict[str, Any]:
        """The first approver is taken on trust. Any other becomes an offer, to be signed for."""
        begun, challenge = self._ceremonies.take(request.ceremony)
        offer = Offer(begun.name, _registered(request, challenge, begun.origin))
        if self._home.roster().approvers:
            leave_offer(self._home, offer)
            return {"key": offer.approver.key, "code": offer.code}
        change_roster(self._home, RosterChange("added", offer.approver), offer.name)
        return {"key": offer.approver.key, "code": None}

    def describe(self, request: Change) -> dict[str, Any]:
        """What an existing passkey has to sign for this change."""
        name, approver = self._subject(request)
        message = self._home.roster().message_for(request.change, approver)
        return {"name": name, "origin": approver.origin, "message": message.decode()}

    def change(self, request: SignedChange) -> dict[str, Any]:
        name, approver = self._subject(request)
        change = RosterChange(request.change, approver, request.signer, request.proof)
        return {"seq": change_roster(self._home, change, name)}

    def _subject(self, request: Change) -> tuple[str, Approver]:
        if request.change == "added":
            offer = find_offer(self._home, request.subject)
            return offer.name, offer.approver
        name = enrolled_names(self._home).get(request.subject)
        if name is None:
            raise InputError("That approver has been removed already.")
        return name, self._home.roster().require(request.subject)


def _registered(request: Register, challenge: bytes, origin: str) -> Approver:
    rp_id, credential = urlsplit(origin).hostname or "", bytes.fromhex(request.credential)
    response = AuthenticatorAttestationResponse(
        bytes.fromhex(request.client_data), bytes.fromhex(request.attestation)
    )
    try:
        made = verify_registration_response(
            credential=RegistrationCredential(base64url(credential), credential, response),
            expected_challenge=challenge,
            expected_rp_id=rp_id,
            expected_origin=origin,
            require_user_verification=True,
            supported_pub_key_algs=list(_ALGORITHMS),
        )
        key = decode_credential_public_key(made.credential_public_key)
        public_key = decoded_public_key_to_cryptography(key).public_bytes(
            Encoding.DER, PublicFormat.SubjectPublicKeyInfo
        )
    except (WebAuthnException, ValueError, KeyError, TypeError) as error:
        cause = "what the browser sent cannot be read." if error.__cause__ else error
        raise ApprovalError(f"The passkey was not enrolled: {cause}") from None
    return passkey_approver(
        _ALGORITHMS[key.alg], public_key, made.credential_id, rp_id=rp_id, origin=origin
    )
