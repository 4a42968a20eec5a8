"""What is kept about an identity's room.

Whoever knows a room's name can read it, so the name stays in a private file. The cursor and the
nonces are in the store, where they change in the same commit as the record that moves them.
"""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct

from gateseal import clock, strictjson
from gateseal.addresses import parse_address
from gateseal.agents.technocore.protocol import AgentName, Mark, Nonce, RoomName
from gateseal.errors import HomeError, InputError
from gateseal.evidence.receipts.wrapper import Did
from gateseal.files import KB, read_text, write_atomically
from gateseal.home import Home
from gateseal.keys import SigningKey, custody
from gateseal.policy.formats.capabilities import Pseudonyms
from gateseal.store.working import DamagedState, Topic
from gateseal.text import sha256

DEFAULT_RESPONDER = "responder"
CONTROLLER = "controller"


class MailboxError(HomeError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        """As `health` reports it."""


class Config(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    format: Literal["gateseal.mailbox/1"] = "gateseal.mailbox/1"
    did: Did
    name: AgentName
    room: RoomName
    base_url: str
    salt: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    """Of the names that the ledger has for peers and repositories."""
    former_lock: str | None = None
    """Safe Agent's lock, if this was its mailbox. It is held too, so that only one can send."""


class State(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    version: Literal[1] = 1
    did: str
    room_hash: str
    cursor: Mark | None = None
    """The last record that has been dealt with. None until the mailbox is known to exist."""
    has_run: bool = False
    nonce: Nonce = 0
    deliveries: int = 0
    unsealed: dict[str, int] = {}
    """How many messages went unanswered, by reason, and are in no record yet."""


_STATES = Topic("technocore", State)
_NONCES = Topic("technocore-nonce", int)
_PROBES = Topic("technocore-probe", bool)


def new_salt() -> str:
    return os.urandom(32).hex()


def has_mailbox(home: Home, identity: str) -> bool:
    """Also if its file is gone, and only its cursor is left."""
    try:
        return config_file(home, identity).exists() or _kept_state(home, identity) is not None
    except DamagedState:
        return True


def config_file(home: Home, identity: str) -> Path:
    return home.path / "technocore" / home.identity_key_file(identity).name


def advice_to_run(home: Home, identity: str, command: str) -> str:
    """Followed as it stands, it must reach this mailbox, and not the default one."""
    words = ["gateseal", "technocore", command]
    words += ["--identity", identity] * (identity != DEFAULT_RESPONDER)
    words += ["--home", str(home.path)] * (home.path != Home().path)
    return f"`{shlex.join(words)}`"


class Mailbox:
    """Changes belong inside the gate's `journal`."""

    def __init__(self, home: Home, identity: str, config: Config) -> None:
        self.home = home
        self.identity = identity
        self.config = config
        self.channel = f"Technocore as {config.did}"
        self.names = Pseudonyms(config.salt)

    @classmethod
    def load(cls, home: Home, identity: str) -> Self:
        path = config_file(home, identity)
        if not path.exists():
            raise MailboxError(
                "config_missing",
                f"The identity {identity} has no mailbox. "
                f"Run {advice_to_run(home, identity, 'provision')}.",
            )
        try:
            text = read_text(path, "it", 16 * KB)
            config = msgspec.convert(strictjson.loads(text, "it"), Config)
            parse_address(config.base_url, "base_url")
        except (InputError, msgspec.ValidationError) as error:
            raise MailboxError(
                "config_invalid",
                f"{path} is damaged, or from a newer Gateseal ({error}). "
                "Restore it from a backup, or upgrade.",
            ) from None
        if path.stat().st_mode & 0o077:
            raise MailboxError(
                "config_invalid",
                f"Other users can reach {path}. Run: chmod 600 {shlex.quote(str(path))}",
            )
        return cls(home, identity, config)

    def command(self, name: str) -> str:
        return advice_to_run(self.home, self.identity, name)

    def load_key(self) -> SigningKey:
        key = custody.load_key(self.home.identity_key_file(self.identity))
        if key.public.did != self.config.did:
            raise MailboxError(
                "config_identity_mismatch",
                f"The identity {self.identity} is not {self.config.did}, whose mailbox "
                "this is. Restore its key from a backup.",
            )
        return key

    def save_config(self) -> None:
        path = config_file(self.home, self.identity)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(path, msgspec.json.encode(self.config) + b"\n")

    def state(self) -> State:
        def lost(code: str, what: str) -> MailboxError:
            advice = f"Restore the home from a backup, or run {self.command('provision')} again."
            return MailboxError(code, f"{what} {advice}")

        try:
            state = _kept_state(self.home, self.identity)
        except DamagedState:
            raise lost(
                "state_invalid", "The cursor is damaged, or from a newer Gateseal."
            ) from None
        if state is None or state.room_hash != self.names.of(self.config.room):
            raise lost("state_missing", "This mailbox has no cursor or nonces.")
        if state.did != self.config.did:
            raise lost("config_identity_mismatch", "The cursor is another's.")
        return state

    def cursor(self) -> Mark:
        if (cursor := self.state().cursor) is None:
            raise MailboxError(
                "config_not_active",
                f"Provisioning has not finished. Run {self.command('recover')}.",
            )
        return cursor

    def start_state(self, **members: Any) -> None:
        self._keep(State(did=self.config.did, room_hash=self.names.of(self.config.room), **members))

    def update(self, **changes: Any) -> None:
        self._keep(msgspec.structs.replace(self.state(), **changes))

    def last_nonce(self, principal: str) -> int:
        """Of a sender's commands, or -1. The server forgets nonces as the room moves on."""
        nonce = self.home.store.recall(_NONCES, self._key(principal), clock.now())
        return -1 if nonce is None else nonce

    def note_nonce(self, principal: str, nonce: int) -> None:
        if nonce > self.last_nonce(principal):
            self.home.store.remember(_NONCES, self._key(principal), nonce)

    def note_probe(self, mark: Mark) -> None:
        self.home.store.remember(_PROBES, self._key(str(mark)), True)

    def is_probe(self, mark: Mark) -> bool:
        """Whether a pilot has dealt with this record. A copy of it has another mark."""
        return bool(self.home.store.recall(_PROBES, self._key(str(mark)), clock.now()))

    def _keep(self, state: State) -> None:
        self.home.store.remember(_STATES, sha256(self.identity), state)

    def _key(self, subject: str) -> str:
        return sha256(f"{self.config.did} {self.config.room} {subject}")


def _kept_state(home: Home, identity: str) -> State | None:
    return home.store.recall(_STATES, sha256(identity), clock.now())
