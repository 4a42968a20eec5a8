"""Whether each named identity can sign, for `doctor`. Unlike `health`, this opens key files."""

from collections.abc import Iterator

from gateseal.agents.technocore.mailbox import DEFAULT_RESPONDER, Mailbox, config_file
from gateseal.errors import GatesealError
from gateseal.evidence.home_checks import Finding
from gateseal.evidence.receipts.identities import load_identity
from gateseal.home import Home


def check_identities(home: Home) -> Iterator[Finding]:
    keys = home.identity_key_file(DEFAULT_RESPONDER).parent
    mailboxes = config_file(home, DEFAULT_RESPONDER).parent
    for name in sorted({file.stem for each in (keys, mailboxes) for file in each.glob("*.json")}):
        try:
            yield Finding("identity", "ok", _describe(home, name))
        except (GatesealError, OSError) as error:
            fix = f"Mend what that names. Until then, {name} can sign nothing."
            yield Finding("identity", "problem", str(error), fix)


def _describe(home: Home, name: str) -> str:
    if not config_file(home, name).exists():
        return f"{name} can sign as {load_identity(home, name).public.did}."
    return f"{name} can sign as {Mailbox.load(home, name).load_key().public.did}, for its mailbox."
