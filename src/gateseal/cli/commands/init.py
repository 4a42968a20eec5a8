"""`gateseal init`."""

from contextlib import closing
from typing import Annotated

import typer

from gateseal.approval.proof import approver_for
from gateseal.approver.enrolment import sign_for
from gateseal.cli.approver_keys import offer_first_enrolment
from gateseal.cli.options import HomeOption, parse_key
from gateseal.cli.output import say
from gateseal.errors import ApprovalError, InputError
from gateseal.home import Home, require_name
from gateseal.keys import PublicKey
from gateseal.keys.custody import read_key_file
from gateseal.text import count_of

app = typer.Typer()


@app.command()
def init(
    keyring: Annotated[
        bool,
        typer.Option(
            "--keyring", help="Keep the gate's keys in the macOS Keychain or Secret Service."
        ),
    ] = False,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Move the ledger to this postgresql:// URL, or the one in this file.",
        ),
    ] = None,
    approver: Annotated[
        str | None,
        typer.Option(metavar="NAME=KEY", help="A first approver, whose key is on another machine."),
    ] = None,
    home: HomeOption = None,
) -> None:
    """Make the home: keys, a policy and an empty ledger. It is safe to run again."""
    gate_home = Home(home)
    existed = gate_home.exists
    first_approver = None if approver is None else _parse_approver(approver)
    url = None if store is None else _prepare_database(store)
    gate_home.ensure("keyring" if keyring else "file").ensure_policy()
    key = read_key_file(gate_home.record_key_file)
    if keyring and key.custody != "keyring":
        raise InputError(
            f"{gate_home.path} keeps its keys in files already. For a new home, give --home."
        )
    moving = url is not None and not gate_home.is_shared
    if url is not None:
        _stop_service(gate_home)
        gate_home.share(url)
    say(f"{'Found' if existed else 'Made'} a home at {gate_home.path}")
    say(f"  policy  {gate_home.policy_file}")
    say(f"  key     {gate_home.first_key.did}")
    if gate_home.is_shared:
        say(f"  ledger  {gate_home.store.name}")
    if moving and gate_home.moved_ledger_file.exists():
        say(f"Moved {count_of(gate_home.store.size(), 'record')}, with every hash unchanged.")
        say(f"Restart whatever uses this home, and then delete {gate_home.moved_ledger_file}")
    say("Keep a copy of that public key elsewhere: it is what the ledger is verified against.")
    if first_approver:
        _enrol_first(gate_home, *first_approver)
    offer_first_enrolment(gate_home)
    if url is not None:
        say(f"For approvers elsewhere: gateseal team trust NAME {gate_home.first_key.did}")
    say("Next: `gateseal install claude` gates Claude Code.")


def _parse_approver(text: str) -> tuple[str, PublicKey]:
    name, _, key = text.rpartition("=")
    require_name(name := name or "approver")
    return name, parse_key(key)


def _prepare_database(store: str) -> str:
    """This comes first, so that a wrong URL leaves no home behind that quietly uses SQLite."""
    from gateseal.store.postgres.address import Address
    from gateseal.store.postgres.link import Link
    from gateseal.store.postgres.schema import prepare

    with closing(Link(Address.given(store))) as link:
        prepare(link)
        return link.address.url


def _stop_service(home: Home) -> None:
    """It has the old store open. The next hook starts another."""
    from gateseal.adapters.service import stop_service

    stop_service(home)


def _enrol_first(home: Home, name: str, key: PublicKey) -> None:
    enrolled = home.roster().approvers
    if not enrolled:
        sign_for(home, "added", approver_for(key), name, None)
        say(f"Enrolled {name} as {key.did}.")
    elif key.did not in enrolled:
        raise ApprovalError(
            f"This gate has an approver already, who has to sign for {name}: with "
            "`gateseal approver add NAME --key KEY` here, or `gateseal team enrol` elsewhere."
        )
