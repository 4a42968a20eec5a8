"""Taking over a Technocore Safe Agent folder: its key, cursor, nonces, quotas and pending write.

The folder is only read.
"""

import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from gateseal import strictjson
from gateseal.addresses import parse_address
from gateseal.agents.outbox import open_outbox
from gateseal.agents.technocore.access import read_private
from gateseal.agents.technocore.controller import keep_nonce
from gateseal.agents.technocore.delivery import Delivery
from gateseal.agents.technocore.mailbox import (
    CONTROLLER,
    Config,
    Mailbox,
    config_file,
    has_mailbox,
    new_salt,
)
from gateseal.agents.technocore.protocol import (
    AgentName,
    Envelope,
    Mark,
    Nonce,
    RoomName,
    Seq,
)
from gateseal.agents.technocore.setup import marker_text, require_no_mailbox
from gateseal.agents.technocore.station import keeping_out_safe_agent, release
from gateseal.agents.technocore.waits import Emit
from gateseal.clock import HOUR, SECOND
from gateseal.errors import GatesealError, HomeError, InputError
from gateseal.evidence.receipts.identities import load_identity
from gateseal.evidence.receipts.wrapper import Did
from gateseal.files import MB, read_text
from gateseal.gate import Gatekeeper, Journal, Result
from gateseal.home import Home
from gateseal.keys import SigningKey, custody
from gateseal.policy.evaluator import shared_counter
from gateseal.policy.formats.capabilities import Pseudonyms
from gateseal.text import decode, sha256

T = TypeVar("T")

SECURITY = "/usr/bin/security"

_KEYCHAIN_SECONDS = 60
_Label = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,256}\Z")]
_UnixTime = Annotated[int, Meta(ge=0, le=2**40)]


class _Custody(Struct):
    backend: Literal["macos-keychain"]
    service: _Label
    account: _Label


class _Identity(Struct):
    did: Did
    fingerprint: str
    custody: _Custody


class _Config(Struct, forbid_unknown_fields=True):
    schema: Literal["technocore-safe-agent-config-v1"]
    name: AgentName
    did: Did
    fingerprint: str
    room: RoomName
    base_url: str
    status: Literal["pending", "active"]
    created_at: str
    provision_nonce: Annotated[str, Meta(pattern=r"^[0-9]{1,19}\Z")]
    provisioned_seq: Seq | None


class _State(Struct):
    schema: Literal["technocore-safe-agent-state-v1"]
    cursors: dict[str, Seq]
    nonces: dict[str, Nonce]
    capability_requests: dict[str, list[_UnixTime]] = {}


class _Journal(Struct, forbid_unknown_fields=True):
    schema: Literal["technocore-safe-agent-delivery-v1"]
    status: Literal["pending", "acknowledged"]
    room_sha256: str
    input_sequence: Seq
    did: Did
    nonce: Nonce
    text: str
    text_sha256: str
    signature: str
    reply_sequence: Seq | None


def take_over(
    keeper: Gatekeeper, identity: str, folder: Path, seed_file: Path | None, emit: Emit
) -> None:
    home, lock_file = keeper.home, folder.absolute() / "safe-agent.lock"
    with keeping_out_safe_agent(lock_file):
        public = _read_identity(folder / "public-identity.json")
        old = _read(folder / "safe-agent-config.json", _Config)
        if old.did != public.did:
            raise _unusable(folder / "safe-agent-config.json", "it is another identity's")
        state, cursor = _read_progress(folder / "safe-agent-state.json", old)
        delivery = _read_delivery(folder / "safe-agent-delivery.json", old, cursor)
        config = Config(
            did=old.did,
            name=old.name,
            room=old.room,
            base_url=parse_address(old.base_url, "Safe Agent's base_url"),
            salt=new_salt(),
            former_lock=str(lock_file),
        )
        mailbox = Mailbox(home.ensure(), identity, config)
        with open_outbox(keeper, mailbox.channel, remembers=False) as outbox:
            require_no_mailbox(keeper, identity, outbox)
            if has_mailbox(home, identity) and not (file := config_file(home, identity)).exists():
                raise HomeError(
                    f"{file} is gone, and Safe Agent's older cursor would answer commands again. "
                    "Restore that file from a backup."
                )
            key = _take_key(home, identity, public, seed_file)
            if cursor is None:
                marker = Envelope.sign(key, old.room, int(old.provision_nonce), marker_text(config))
                delivery = Delivery(envelope=marker, after=Mark(), opens=True)
            used = (state.nonces.get(old.room), delivery.envelope.nonce if delivery else None)
            nonce = max(int(old.provision_nonce), *(each or 0 for each in used))
            answer, action = release(keeper, "take-over")
            mailbox.save_config()
            with keeper.journal() as entry:
                mailbox.start_state(cursor=cursor, nonce=nonce, has_run=cursor is not None)
                _charge_quotas(entry, state, mailbox.names)
                if delivery:
                    outbox.intend(entry, answer, action, delivery.key, delivery)
    if delivery is None:
        keeper.finish(answer.seq, action, Result("succeeded"))
    then = "recover" if cursor is None else "recover-delivery" if delivery else "run"
    emit("taken_over", did=old.did, room=old.room, cursor=cursor and cursor.seq, next=then)
    if (folder / "controller-identity.json").exists():
        _take_controller(keeper, folder, emit)


def _read(path: Path, shape: type[T]) -> T:
    text = read_text(path, "Safe Agent's file", 4 * MB)
    try:
        return msgspec.convert(strictjson.loads(text, str(path)), shape)
    except msgspec.ValidationError as error:
        raise _unusable(path, str(error)) from None


def _unusable(path: Path, cause: str) -> InputError:
    return InputError(f"Cannot take over {path}: {cause}. Restore it from a backup.")


def _read_identity(path: Path) -> _Identity:
    identity = _read(path, _Identity)
    if identity.fingerprint != sha256(identity.did)[:16]:
        raise _unusable(path, "its fingerprint is not that of its DID")
    return identity


def _read_progress(path: Path, old: _Config) -> tuple[_State, Mark | None]:
    if old.status == "pending":
        blank = _State("technocore-safe-agent-state-v1", {}, {})
        return (_read(path, _State) if path.exists() else blank), None
    state = _read(path, _State)
    cursor, nonce = state.cursors.get(old.room, -1), state.nonces.get(old.room, -1)
    if cursor < (old.provisioned_seq or 1) or nonce < int(old.provision_nonce):
        raise _unusable(path, "its cursor or nonce is missing, or older than the mailbox")
    # Safe Agent keeps no more than a number. Only of the marker is anything else known.
    is_marker = cursor == old.provisioned_seq
    return state, Mark(cursor, nonce=int(old.provision_nonce) if is_marker else None)


def _read_delivery(path: Path, old: _Config, cursor: Mark | None) -> Delivery | None:
    if not path.exists():
        return None
    journal = _read(path, _Journal)
    envelope = Envelope(journal.did, journal.text, journal.nonce, journal.signature)
    named = journal.did, journal.room_sha256, journal.text_sha256
    if cursor is None or named != (old.did, sha256(old.room), sha256(journal.text)):
        raise _unusable(path, "it does not belong to this mailbox")
    if not envelope.is_signed_for(old.room):
        raise _unusable(path, "its signature does not verify")
    is_answered = (journal.reply_sequence or 0) > journal.input_sequence
    if is_answered != (journal.status == "acknowledged"):
        raise _unusable(path, "its status contradicts its reply_sequence")
    return Delivery(
        envelope=envelope,
        after=Mark(journal.input_sequence),
        answers=Mark(max(journal.input_sequence, cursor.seq)),
        acknowledged=journal.reply_sequence if is_answered else None,
    )


def _charge_quotas(entry: Journal, state: _State, names: Pseudonyms) -> None:
    for did, times in state.capability_requests.items():
        counter = shared_counter(names.principal(did), HOUR // SECOND)
        for moment in (seconds * SECOND for seconds in times):
            if moment + HOUR > entry.now:
                entry.store.charge(counter, moment, moment + HOUR)


def _take_key(home: Home, name: str, public: _Identity, seed_file: Path | None) -> SigningKey:
    """A key that was in the Keychain stays there, and one that was in a file stays in a file."""
    path = home.identity_key_file(name)
    if path.exists():
        if (key := load_identity(home, name)).public.did != public.did:
            raise InputError(f"The identity {name} has another key. Give a new --identity.")
        return key
    seed = read_private(seed_file, "the seed") if seed_file else _from_keychain(public.custody)
    with suppress(ValueError, InputError):
        key = SigningKey(bytes.fromhex(decode(seed, "it").strip()))
        if key.public.did == public.did:
            custody.save_key(path, key, "file" if seed_file else "keyring")
            return key
    place = seed_file or "The Keychain item"
    raise InputError(f"{place} does not hold the seed of {public.did}, as 64 hex digits.")


def _from_keychain(item: _Custody) -> bytes:
    # Safe Agent stored it with this program, which is so the one that may read it unasked.
    command = [SECURITY, "find-generic-password", "-w", "-s", item.service, "-a", item.account]
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_KEYCHAIN_SECONDS,
            check=True,
        ).stdout
    except FileNotFoundError:
        raise HomeError(
            "Safe Agent's key is in a macOS Keychain, and there is none here. Put its seed in a "
            "file of mode 600, and give that as --seed-file."
        ) from None
    except subprocess.SubprocessError:
        raise HomeError(
            f"The Keychain did not give the item {item.service} of {item.account}. "
            "Unlock it, and check that the item is there."
        ) from None


def _take_controller(keeper: Gatekeeper, folder: Path, emit: Emit) -> None:
    """The responder is whole without it, so a failure here is reported and undoes nothing."""
    try:
        public = _read_identity(folder / "controller-identity.json")
        state_file = folder / "controller-state.json"
        nonces = _read(state_file, _State).nonces if state_file.exists() else {}
        _take_key(keeper.home, CONTROLLER, public, None)
    except GatesealError as error:
        emit("controller_not_taken_over", reason=str(error))
        return
    with keeper.journal():
        keep_nonce(keeper.home, public.did, max(nonces.values(), default=0))
    emit("controller_taken_over", did=public.did)
