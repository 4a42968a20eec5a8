"""Named identities: keys that sign receipts and messages, and nothing in the ledger."""

from gateseal import locks
from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.keys import PublicKey, SigningKey, custody

DEFAULT_IDENTITY = "default"


def create_identity(home: Home, name: str) -> bool:
    """Make the identity, and the home, unless it exists. True if it is new.

    It is kept as the home's own keys are: in a file, or in the system keyring.
    """
    path = home.identity_key_file(name)
    if path.exists():
        return False
    in_keyring = custody.read_key_file(home.ensure().record_key_file).custody == "keyring"
    # Under a lock, since the loser of a race would replace a key that has signed already.
    with locks.acquire(home.record_key_file.parent, timeout=60):
        if path.exists():
            return False
        custody.save_key(path, SigningKey.generate(), "keyring" if in_keyring else "file")
        return True


def load_identity(home: Home, name: str) -> SigningKey:
    public_identity(home, name)  # so that an unknown name is not reported as a lost key
    return custody.load_key(home.identity_key_file(name))


def public_identity(home: Home, name: str) -> PublicKey:
    """Needs neither the private key nor the keyring."""
    path = home.identity_key_file(name)
    if not path.exists():
        raise InputError(
            f"There is no identity named {name}. Make it with `gateseal identity add`, "
            "or see `gateseal identity list`."
        )
    return custody.read_key_file(path).public


def list_identities(home: Home) -> dict[str, PublicKey]:
    folder = home.identity_key_file(DEFAULT_IDENTITY).parent
    return {path.stem: custody.read_key_file(path).public for path in sorted(folder.glob("*.json"))}
