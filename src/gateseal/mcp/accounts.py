"""Which remote servers a person has signed in to, and where each one's tokens are kept."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from gateseal import strictjson
from gateseal.errors import InputError
from gateseal.files import KB, read_bytes, write_atomically
from gateseal.home import Home
from gateseal.text import sha256

# Under `keys`, which no policy lets an agent read, and which an isolated run does not see.
_FOLDER, _FILE = "keys/mcp", "account.json"


class _Stored(Struct, frozen=True):
    format: Literal["gateseal.mcp-account/1"]
    name: str
    url: str


class Account(NamedTuple):
    """Tokens are for a name as well as a URL. Under another name, calls would miss its rules."""

    home: Path
    name: str
    url: str

    @property
    def id(self) -> str:
        return sha256(strictjson.dumps([self.name, self.url]))[:24]

    @property
    def folder(self) -> Path:
        return self.home / _FOLDER / self.id

    @property
    def is_signed_in(self) -> bool:
        return os.path.exists(self.folder / _FILE)

    def make_folder(self) -> None:
        for folder in (self.folder.parent, self.folder):
            folder.mkdir(mode=0o700, exist_ok=True)

    def mark_signed_in(self) -> None:
        stored = _Stored("gateseal.mcp-account/1", self.name, self.url)
        write_atomically(self.folder / _FILE, msgspec.json.encode(stored))

    def command(self, *more: str, shows_url: bool = False) -> str:
        """The one that signs in. A URL may hold a key, so models and the ledger do not get it."""
        url = self.url if shows_url else "URL"
        home = () if self.home == Home().path else ("--home", str(self.home))
        options = ("--sign-in", "--name", self.name, "--url", url, *more, *home)
        return shlex.join(("gateseal", "mcp", *options))


def signed_in(home: Path) -> Iterator[Account]:
    for file in sorted(home.glob(f"{_FOLDER}/*/{_FILE}")):
        # The proxy of a damaged one says to sign in again, which mends it.
        with suppress(InputError, msgspec.MsgspecError):
            stored = msgspec.json.decode(read_bytes(file, "it", 256 * KB), type=_Stored)
            yield Account(home, stored.name, stored.url)
