"""The approvers' private keys on this machine, each encrypted under its owner's passphrase."""

from pathlib import Path

from gateseal.errors import ApprovalError, InputError
from gateseal.home import Home, is_name
from gateseal.keys import SigningKey, custody


def usable_key_files(home: Home, name: str | None = None) -> list[Path]:
    """The key files on this machine whose approvers are enrolled now."""
    enrolled = home.roster().approvers
    if not enrolled:
        raise InputError("Nobody can approve yet. Run `gateseal approver add NAME`.")
    files = [
        file
        for file in home.approver_key_files()
        if is_name(file.stem)  # macOS leaves ._NAME.json files beside those that it copies
        and name in (None, file.stem)
        and custody.read_key_file(file).did in enrolled
    ]
    if not files and all(each.is_passkey for each in enrolled.values()):
        raise InputError("Every approver here has a passkey. Use `gateseal console`.")
    if not files:
        whose = f"approver named {name}" if name else "approver"
        raise InputError(f"No enrolled {whose} has a key here. See `gateseal approver list`.")
    return files


def unlock_any(files: list[Path], passphrase: str) -> SigningKey:
    """The passphrase itself tells which approver is at the keyboard."""
    for file in files[:-1]:
        try:
            return custody.load_encrypted_key(file, passphrase)
        except ApprovalError:
            continue
    return custody.load_encrypted_key(files[-1], passphrase)
