"""Asking at the terminal for an approver's passphrase, or for a new one."""

import getpass
from pathlib import Path

from gateseal.approval.roster import ChangeKind
from gateseal.approver.enrolment import enrol_new_key
from gateseal.approver.keys import unlock_any, usable_key_files
from gateseal.cli.output import say, warn
from gateseal.cli.terminal import ask_secret, is_interactive
from gateseal.errors import InputError
from gateseal.home import Home, require_name
from gateseal.keys import SigningKey, custody


def unlock(files: list[Path], question: str = "Passphrase:") -> SigningKey:
    return unlock_any(files, ask_secret(question))


def unlock_sponsor(home: Home, name: str | None) -> SigningKey:
    files = usable_key_files(home, name)
    say(f"An existing approver ({', '.join(file.stem for file in files)}) has to sign for this.")
    return unlock(files)


def new_passphrase(name: str, tries: int = 1) -> str:
    say(f"Use at least {custody.MIN_PASSPHRASE_LENGTH} characters.")
    while True:
        passphrase = ask_secret(f"New passphrase for {name}:")
        if ask_secret("Repeat the passphrase:") != passphrase:
            complaint = "The two passphrases differ"
        elif len(passphrase) < custody.MIN_PASSPHRASE_LENGTH:
            complaint = f"The passphrase needs at least {custody.MIN_PASSPHRASE_LENGTH} characters"
        else:
            return passphrase
        if (tries := tries - 1) == 0:
            raise InputError(f"{complaint}, so nobody was enrolled. Try again.")
        warn(f"{complaint}. Try again.")


def enrol(
    home: Home, name: str, change: ChangeKind, sponsor: SigningKey | None, tries: int = 1
) -> SigningKey:
    require_name(name)
    key = enrol_new_key(home, name, new_passphrase(name, tries), change, sponsor)
    say(f"Enrolled {name} as {key.public.did}.")
    return key


def offer_first_enrolment(home: Home) -> None:
    """For `init` and `install`. Until this is done, whoever enrols first becomes the approver."""
    if is_interactive() and not home.roster().approvers:
        say("Risky actions will wait for your signature. Choose a passphrase that no agent knows.")
        enrol(home, _login_name(), "added", None, tries=3)
    warn_if_nobody_can_approve(home)


def warn_if_nobody_can_approve(home: Home) -> None:
    if not home.roster().approvers:
        warn(
            "Warning: nobody can approve held actions yet. "
            "In your own terminal, run `gateseal approver add NAME`."
        )


def _login_name() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        return "owner"
    return name if name.isalnum() else "owner"
