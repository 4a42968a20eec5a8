"""`--all`: the options that turn a command from one ledger to a list of gates."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateseal.errors import InputError
from gateseal.home import Home
from gateseal.keys import PublicKey

# The gate brings the whole policy engine with it, which reading one ledger does not need.
if TYPE_CHECKING:
    from gateseal.team.fleet import Member, Pin

AllOption = Annotated[
    bool, typer.Option("--all", help="Every gate given with --key, or else every trusted one.")
]
KeysOption = Annotated[
    list[str] | None,
    typer.Option("--key", metavar="KEY", help="With --all: a gate's key, or a file. Repeatable."),
]


def listed_gates(home: Home, keys: list[str] | None) -> "list[Pin]":
    from gateseal.team.fleet import Pin, read_pins, trusted_gates

    trusted = trusted_gates(home)
    named = {pin.key: pin for pin in trusted}
    given: dict[PublicKey, Pin] = {}
    for text in keys or ():
        in_file = os.path.isfile(text)
        for pin in read_pins(Path(text)) if in_file else [Pin.unnamed(PublicKey.parse(text))]:
            given.setdefault(pin.key, pin if in_file else named.get(pin.key, pin))
    if pins := list(given.values()) if keys else trusted:
        return pins
    raise InputError(
        "--all needs the keys of the gates to trust. Give a file of them with --key, "
        "or pin each with `gateseal team trust NAME KEY`."
    )


def chosen_members(home: Home, everyone: bool, keys: list[str] | None) -> "list[Member] | None":
    """None without `--all`. Raises if a listed gate's ledger is missing."""
    if not everyone:
        if keys:
            raise InputError("--key chooses gates for --all. Add --all, or leave it out.")
        return None
    from gateseal.team.fleet import Fleet

    pins = listed_gates(home, keys)
    require_auditor(home, pins)
    return Fleet(home).members(pins)


def require_auditor(home: Home, pins: "list[Pin]") -> None:
    """Records that a login may not read would otherwise pass for missing ones."""
    from gateseal.team.fleet import Fleet

    if any(pin.key != home.first_key for pin in pins) and not Fleet(home).may_audit():
        raise InputError(
            "This home's login cannot read other gates' ledgers. The database's administrator "
            "can give it the role auditor, with `gateseal team login`."
        )
