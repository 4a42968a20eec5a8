"""`gateseal approver`."""

from typing import Annotated

import typer

from gateseal.approval.proof import approver_for
from gateseal.approver.enrolment import (
    enrolled_names,
    find_offer,
    offer_new_key,
    require_free_name,
    sign_for,
)
from gateseal.cli.approver_keys import enrol, new_passphrase, unlock_sponsor
from gateseal.cli.options import ApproverOption, HomeOption, JsonOption, parse_key
from gateseal.cli.output import say, say_json, say_table
from gateseal.cli.terminal import ask, require_terminal
from gateseal.errors import ApprovalError, InputError
from gateseal.home import Home, require_name

app = typer.Typer()
approver = typer.Typer(no_args_is_help=True, help="Enrol, list and remove approvers.")
app.add_typer(approver, name="approver")

Name = Annotated[str, typer.Argument(metavar="NAME", help="What the approver is called here.")]


@approver.command()
def add(
    name: Name,
    key: Annotated[
        str | None,
        typer.Option("--key", metavar="KEY", help="Their public key, if they are elsewhere."),
    ] = None,
    sponsor: ApproverOption = None,
    home: HomeOption = None,
) -> None:
    """Enrol an approver. The first is taken on trust; an existing one signs for each other."""
    gate_home = Home(home)
    require_free_name(gate_home, name)
    enrolled = gate_home.roster().approvers.values()
    if key is not None:
        public = parse_key(key)
        if enrolled:
            require_terminal("Signing for an approver")
        signer = unlock_sponsor(gate_home, sponsor) if enrolled else None
        sign_for(gate_home, "added", approver_for(public), name, signer)
        say(f"Enrolled {name} as {public.did}.")
        return
    require_terminal("Choosing a passphrase")
    if enrolled and all(each.is_passkey for each in enrolled):
        _offer(gate_home, name)
    else:
        enrol(gate_home, name, "added", unlock_sponsor(gate_home, sponsor) if enrolled else None)


@approver.command()
def accept(
    code: Annotated[str, typer.Argument(metavar="CODE", help="As the new device shows it.")],
    sponsor: ApproverOption = None,
    home: HomeOption = None,
) -> None:
    """Sign for a passkey that was made in the console."""
    gate_home = Home(home)
    offer = find_offer(gate_home, code)
    require_terminal("Enrolling a passkey")
    where = f"at {offer.approver.origin}" if offer.approver.origin else "in a terminal"
    say(f"This lets {offer.name} approve actions {where}.")
    say(f"Go on only if your own device shows the code {offer.code}.")
    sign_for(gate_home, "added", offer.approver, offer.name, unlock_sponsor(gate_home, sponsor))
    say(f"Enrolled {offer.name} as {offer.approver.key}.")


@approver.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List who can approve."""
    enrolled = enrolled_names(Home(home))
    if as_json:
        say_json([{"name": name, "key": key} for key, name in enrolled.items()])
    elif enrolled:
        say_table(("NAME", "KEY"), [(name, key) for key, name in enrolled.items()])
    else:
        say("Nobody can approve yet. Run `gateseal approver add NAME`.")


@approver.command()
def remove(name: Name, sponsor: ApproverOption = None, home: HomeOption = None) -> None:
    """Remove an approver, by name or key. Their unspent grants end with them."""
    gate_home = Home(home)
    enrolled = enrolled_names(gate_home)
    key = next((key for key, known in enrolled.items() if name in (key, known)), None)
    if key is None:
        raise InputError(f"There is no approver named {name}. See `gateseal approver list`.")
    require_terminal("Removing an approver")
    leaving = gate_home.roster().require(key)
    sign_for(gate_home, "removed", leaving, enrolled[key], unlock_sponsor(gate_home, sponsor))
    say(f"Removed {name}.")


@approver.command()
def reset(name: Name, home: HomeOption = None) -> None:
    """Recover from a lost passphrase: drop every approver, and enrol one on trust."""
    require_name(name)
    gate_home = Home(home)
    dropped = ", ".join(enrolled_names(gate_home).values()) or "none"
    require_terminal("Resetting the approvers")
    say(f"This drops every approver ({dropped}). Nobody signs for a reset, so it is")
    say("sealed in the ledger, and `verify` and `doctor` will always report it.")
    if ask("Type reset to go on:").strip().lower() != "reset":
        raise ApprovalError("Nothing was changed.")
    enrol(gate_home, name, "reset", None)


def _offer(home: Home, name: str) -> None:
    offer = offer_new_key(home, name, new_passphrase(name))
    say(f"{name} is not enrolled yet: an existing passkey has to sign for it.")
    say(f"On the Approvers page of `gateseal console`, type the code {offer.code}")
