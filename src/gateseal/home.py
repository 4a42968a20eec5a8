"""Gateseal's home: where each thing is kept, and how a new one is made."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
from msgspec import Struct

from gateseal import locks, strictjson
from gateseal.approval.roster import Roster
from gateseal.errors import HomeError, InputError, VerificationError
from gateseal.files import KB, read_text, sync_folder, write_atomically
from gateseal.keys import PublicKey, SigningKey, custody
from gateseal.ledger.records import require_format
from gateseal.store.base import Store
from gateseal.store.essentials import copy_essentials
from gateseal.store.rows import Selection
from gateseal.store.sqlite import SqliteStore
from gateseal.store.writer import Writer, open_ledger, read_lineage

if TYPE_CHECKING:
    from gateseal.store.postgres.store import PostgresStore

ISOLATED_FOLDER = Path("/run/gateseal-isolated")
"""There only inside `run --isolate`, which mounts it. No variable can add or hide it."""

_FORMAT = "gateseal.home/1"
_RESERVE_BYTES = 512 * KB
_DATABASE_URL = re.compile(r"postgres(ql)?:/")
_NAME = re.compile(r"\w[\w.@ -]{0,63}")
# Policies, what a crash in the making leaves, and what file systems add by themselves.
_OF_A_HOME = re.compile(
    r".+\.(toml|json|ya?ml|lock)|keys|ledger\.db(-\w+)?|service\.\w+|gates\.txt|\.gateseal-\w+"
    r"|essentials\.jsonl|reserve|lost\+found|\.DS_Store"
)


class _Manifest(Struct, frozen=True, forbid_unknown_fields=True):
    """Written last, so that a home that has one is complete."""

    format: str
    ledger: str
    first_key: str


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        chosen = path or os.environ.get("GATESEAL_HOME") or "~/.gateseal"
        if _DATABASE_URL.match(os.fspath(chosen)):  # not quoted, since it may hold a password
            raise InputError("A home is a folder. Give a database to `gateseal init --store`.")
        self.path = Path(os.path.abspath(os.path.expanduser(chosen)))
        self.policy_file = self.path / "policy.toml"
        self.record_key_file = self.path / "keys" / "record.json"
        self.checkpoint_key_file = self.path / "keys" / "checkpoint.json"
        self.last_checkpoint_file = self.path / "last.checkpoint"
        self.anchors_folder = self.path / "anchors"
        self.undo_folder = self.path / "undo"
        self.service_lock_file = self.path / "service.lock"
        self._next_key_file = self.path / "keys" / "record.next.json"
        self.head_file = self.path / "head.json"
        self.essentials_file = self.path / "essentials.jsonl"
        self.damaged_folder = self.path / "damaged"
        self._reserve_file = self.path / "reserve"
        self._manifest_file = self.path / "home.json"
        self._store_file = self.path / "ledger.db"
        self.moved_ledger_file = self.path / "ledger.moved.db"
        self.trusted_gates_file = self.path / "gates.txt"
        # Once the ledger has moved to PostgreSQL. The URL may hold a password.
        self._url_file = self.path / "keys" / "database.url"
        self._state_file = self.path / "state" / "state.db"

    @property
    def exists(self) -> bool:
        return self._manifest_file.exists()

    def is_older_than(self, file: Path) -> bool:
        return self.exists and self._manifest_file.stat().st_mtime <= file.stat().st_mtime

    @property
    def ledger(self) -> str:
        return self._manifest.ledger

    @property
    def first_key(self) -> PublicKey:
        """The key that the ledger was opened with, from which all of it can be verified."""
        return PublicKey.parse(self._manifest.first_key)

    @cached_property
    def store(self) -> Store:
        _ = self._manifest  # so that a missing home is reported as that
        (store := self.unchecked_store()).check_version()
        return store

    def unchecked_store(self) -> Store:
        """For a repair. Nothing is opened yet, so it may be damaged or gone."""
        if self.is_shared:
            return self._shared_store()
        return SqliteStore(self._store_file, self.head_file)

    @property
    def is_shared(self) -> bool:
        return self._url_file.exists() and not self._store_file.exists()

    @cached_property
    def writer(self) -> Writer:
        """Its first entry loads the record key. Readers need only `store`."""
        store, load_key = self.store, self.load_record_key
        return Writer(store, self.ledger, self.first_key, load_key, self._provide_for_damage)

    def _provide_for_damage(self, store: Store) -> None:
        copy_essentials(store, self.essentials_file)
        self.keep_reserve()

    def roster(self) -> Roster:
        """Who may approve now."""
        return self.writer.roster()

    def approver_names(self) -> dict[str, str]:
        """What each key was called when it was enrolled, unless that detail has been erased."""
        return {
            record.read_body().data["key"]: name
            for record in self.store.records(Selection(kind="approver"))
            if (name := record.read_detail().get("name"))
        }

    def approver_key_file(self, name: str) -> Path:
        return self._named_key_file("approvers", name)

    def identity_key_file(self, name: str) -> Path:
        return self._named_key_file("identities", name)

    def approver_key_files(self) -> list[Path]:
        return sorted(self.path.glob("keys/approvers/*.json"))

    def ensure(self, keys: custody.Custody = "file") -> Self:
        """Make the home if there is none. Many processes may try at once, and one may crash."""
        if self.exists:
            return self
        _refuse_if_isolated()
        try:
            keys_folder = self.record_key_file.parent
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._refuse_a_used_folder()
            self.path.chmod(0o700)
            keys_folder.mkdir(mode=0o700, exist_ok=True)
            with locks.acquire(keys_folder, timeout=60):
                if not self.exists:
                    self._create(keys)
        except OSError as error:
            raise HomeError(
                f"Cannot make a home at {self.path}: {error.strerror}. Choose another with --home."
            ) from None
        return self

    def ensure_policy(self) -> None:
        from gateseal.policy import STARTER

        if not self.policy_file.exists():
            write_atomically(self.policy_file, STARTER.encode())

    def share(self, url: str) -> None:
        """Move the store to PostgreSQL. If it is there already, use this URL from now on."""
        with closing(self._shared_store(url)) as target:
            target.link.require_own_session()
            if self.is_shared:
                target.check()
                write_atomically(self._url_file, f"{url}\n".encode())
            else:
                self._move(target)
        self.forget_store()

    def forget_store(self) -> None:
        for stale in ("store", "writer"):
            vars(self).pop(stale, None)

    def keep_reserve(self) -> None:
        """Set a little of the disk aside, since even making room takes some."""
        with suppress(OSError):
            is_roomy = shutil.disk_usage(self.path).free > 3 * _RESERVE_BYTES
            if is_roomy and not self._reserve_file.exists():
                with open(
                    os.open(self._reserve_file, os.O_WRONLY | os.O_CREAT, 0o600), "wb"
                ) as file:
                    file.write(os.urandom(_RESERVE_BYTES))  # zeros might be compressed away

    @contextmanager
    def using_reserve(self) -> Iterator[None]:
        _ = self._manifest
        with suppress(OSError):
            if shutil.disk_usage(self.path).free < 2 * _RESERVE_BYTES:
                self._reserve_file.unlink()
        try:
            yield
        finally:
            self.keep_reserve()

    def rotate_key(self) -> PublicKey:
        """Change the record key. Whenever this is cut short, the ledger says which key counts."""
        key = SigningKey.generate()
        with self.writer.entry() as entry:
            in_keyring = custody.read_key_file(self.record_key_file).custody == "keyring"
            _discard_key(self._next_key_file)  # left by a rotation that was never sealed
            custody.save_key(self._next_key_file, key, "keyring" if in_keyring else "file")
            entry.hand_over(key)
        with self.writer.entry():
            pass  # like any writer's next entry, this puts the new key in the old one's place
        return key.public

    def _move(self, target: "PostgresStore") -> None:
        from gateseal.store.postgres import moving

        source = SqliteStore(self._store_file, self.head_file)
        writer = Writer(source, self.ledger, self.first_key, self.load_record_key)
        with source.locked():
            with writer.entry() as entry:
                moving.move(entry, source, target, self.first_key)
            write_atomically(self._url_file, f"{target.link.address.url}\n".encode())
            moving.retire(source, self.moved_ledger_file if entry.head.size > 1 else None)
            self.head_file.unlink(missing_ok=True)

    def _shared_store(self, url: str | None = None) -> "PostgresStore":
        from gateseal.store.postgres.address import Address
        from gateseal.store.postgres.store import PostgresStore

        try:
            address = Address(url) if url else Address.given(str(self._url_file))
        except InputError as error:
            raise HomeError(f"{self._url_file} cannot be used. {error}") from None
        return PostgresStore(self._state_file, address, self.ledger, self.first_key)

    def load_record_key(self, wanted: PublicKey) -> SigningKey:
        """The writer calls this under the store's lock, with the key that the ledger names."""
        upcoming = self._next_key_file
        if upcoming.exists() and custody.read_key_file(upcoming).public == wanted:
            _discard_key(self.record_key_file)
            upcoming.replace(self.record_key_file)
            sync_folder(upcoming.parent)
        key = custody.load_key(self.record_key_file)
        if key.public != wanted:
            raise HomeError(
                f"{self.record_key_file} does not hold the ledger's current key, {wanted.did}. "
                "If the key file is the older, put back the current one. If the ledger is, run "
                "`gateseal ledger restore BACKUP` with a later backup, or `gateseal ledger repair`."
            )
        return key

    def _refuse_a_used_folder(self) -> None:
        """A home is made private, and is hidden from agents. That suits no folder in other use."""
        strangers = [name for name in os.listdir(self.path) if not _OF_A_HOME.fullmatch(name)]
        if strangers and not self.exists:  # another process may have just made it, and used it
            raise HomeError(
                f"{self.path} is not a Gateseal home, and holds other things, such as "
                f"{min(strangers)}. Give --home a new or empty folder."
            )

    def _create(self, keys: custody.Custody) -> None:
        for file in (self.record_key_file, self.checkpoint_key_file):
            if not file.exists():
                custody.save_key(file, SigningKey.generate(), keys)
        self.ensure_policy()
        store = SqliteStore(self._store_file, self.head_file)
        store.create()
        key = custody.load_key(self.record_key_file)
        if store.size() == 0:
            open_ledger(store, key, custody.read_key_file(self.checkpoint_key_file).public)
        opened = read_lineage(store, key.public)
        self._provide_for_damage(store)
        manifest = _Manifest(_FORMAT, opened.ledger, key.public.did)
        write_atomically(self._manifest_file, msgspec.json.encode(manifest) + b"\n")

    @cached_property
    def _manifest(self) -> _Manifest:
        if not self.exists:
            _refuse_if_isolated()
            raise HomeError(f"There is no Gateseal home at {self.path}. Run `gateseal init`.")
        try:
            text = read_text(self._manifest_file, "the home's manifest", 16 * KB)
            require_format(members := strictjson.loads(text, "it"), _FORMAT)
            manifest = msgspec.convert(members, _Manifest)
            PublicKey.parse(manifest.first_key)
        except (InputError, VerificationError, msgspec.ValidationError) as error:
            raise HomeError(
                f"{self._manifest_file} cannot be used: {str(error).rstrip('.')}. "
                "Upgrade Gateseal, or restore the file from a backup."
            ) from None
        return manifest

    def _named_key_file(self, folder: str, name: str) -> Path:
        require_name(name)
        return self.path / "keys" / folder / f"{name}.json"


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def require_name(text: str) -> None:
    if not is_name(text):
        raise InputError(
            "A name has up to 64 letters, digits, spaces, dots, dashes or @, "
            "and starts with a letter or digit."
        )


def _refuse_if_isolated() -> None:
    if ISOLATED_FOLDER.is_dir():
        raise HomeError(
            "Gateseal's home is hidden inside an isolated run, and none can be made here. "
            "Run this command in a terminal outside it."
        )


def _discard_key(file: Path) -> None:
    # After a crash it may be gone already, from the folder or from the keyring.
    with suppress(HomeError):
        custody.destroy_key(file)
