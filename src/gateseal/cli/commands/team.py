"""`gateseal team`: many gates on one PostgreSQL database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateseal.approval.proof import PASSKEY_NAME, Approver, approver_for
from gateseal.approver.enrolment import change_elsewhere
from gateseal.approver.keys import usable_key_files
from gateseal.cli.approver_keys import unlock
from gateseal.cli.options import ApproverOption, HomeOption, JsonOption, parse_key
from gateseal.cli.output import say, say_json, say_table, warn
from gateseal.cli.terminal import require_terminal
from gateseal.errors import ApprovalError, InputError, VerificationError
from gateseal.files import write_atomically
from gateseal.gate.relayed import collect
from gateseal.home import Home, require_name
from gateseal.team.fleet import Fleet, Pin, open_member, save_trusted_gates, trusted_gates
from gateseal.text import count_of

if TYPE_CHECKING:
    from gateseal.store.postgres.link import Link

app = typer.Typer()
team = typer.Typer(no_args_is_help=True, help="Many gates, with one place to approve and audit.")
app.add_typer(team, name="team")


class Role(StrEnum):
    gate = "gate"
    approver = "approver"
    auditor = "auditor"


GateArgument = Annotated[str, typer.Argument(metavar="NAME", help="Your name for the gate.")]
OwnerOption = Annotated[
    str,
    typer.Option("--store", metavar="URL", help="The database, as its owner: a URL or a file."),
]
GatesOption = Annotated[
    list[str] | None,
    typer.Option("--gate", metavar="NAME", help="Only at this trusted gate. Repeatable."),
]


@team.command()
def migrate(store: OwnerOption) -> None:
    """For the database's owner: lay out the schema, or bring it up to date."""
    from gateseal.store.postgres import schema

    with _as_owner(store) as link:
        state = "was already" if schema.migrate(link) == schema.SCHEMA_VERSION else "is now"
        say(f"The schema of {link.address.name} {state} at version {schema.SCHEMA_VERSION}.")


@team.command()
def login(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The PostgreSQL login.")],
    store: OwnerOption,
    role: Annotated[
        list[Role] | None, typer.Option(help="What it may do. By default, gate. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where a new login's URL goes. By default, NAME.url."),
    ] = None,
) -> None:
    """For the database's owner: make a login, or set the roles of one that exists."""
    from gateseal.store.postgres import schema

    require_name(name)
    roles, file = sorted({each.value for each in role or [Role.gate]}), out or Path(f"{name}.url")
    with _as_owner(store) as link:
        schema.migrate(link)
        with link.transaction():
            if address := schema.admit_login(link, name, roles):
                if file.is_file():
                    raise InputError(f"{file} exists already. Name another file with --out.")
                write_atomically(file, f"{address.url}\n".encode())
    say(f"{'Made the login' if address else 'Changed the login'} {name}: {', '.join(roles)}.")
    if address:
        say(f"Its URL, with its password, is in {file}. Take that file to its machine, and run:")
        say(f"  gateseal init --store {file.name}")


@team.command()
def trust(
    name: GateArgument,
    key: Annotated[
        str, typer.Argument(metavar="KEY", help="What `gateseal key show` prints at that gate.")
    ],
    home: HomeOption = None,
) -> None:
    """Pin a gate: its tickets appear in your queue, and --all includes it."""
    require_name(name)
    gate_home, pin = Home(home), Pin(parse_key(key), name)
    others = [each for each in trusted_gates(gate_home) if each.key != pin.key]
    if any(each.name == name for each in others):
        raise InputError(
            f"Another key is trusted as {name}. Choose another name, or `team distrust` that one."
        )
    found = Fleet(gate_home).ledgers([pin])[pin]
    save_trusted_gates(gate_home, [*others, pin])
    say(f"Trusting {name} ({pin.key.did}).")
    if found is None:
        warn("Warning: no such ledger is to be seen. Check the key, and this login's roles.")


@team.command()
def distrust(name: GateArgument, home: HomeOption = None) -> None:
    """Unpin a gate. Its ledger stays in the database."""
    gate_home = Home(home)
    [leaving] = _named(gate_home, [name])
    save_trusted_gates(gate_home, [pin for pin in trusted_gates(gate_home) if pin != leaving])
    say(f"No longer trusting {leaving.name}.")


@team.command()
def gates(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List the trusted gates, and the approvers that each has sealed."""
    gate_home, rows = Home(home), []
    fleet = Fleet(gate_home)
    for pin, ledger in fleet.ledgers(trusted_gates(gate_home)).items():
        try:
            member = open_member(pin, ledger)
            approvers = list(member.roster().approvers)
            state = "change waiting" if fleet.has_change_waiting(member) else "ok"
        except VerificationError:
            approvers, state = [], "does not verify" if ledger else "missing"
        rows.append({"name": pin.name, "key": pin.key.did, "state": state, "approvers": approvers})
    names = gate_home.approver_names()
    if as_json:
        say_json(rows)
    elif rows:
        for row in rows:
            row["approvers"] = ", ".join(names.get(key, key) for key in row["approvers"])
        say_table(("GATE", "KEY", "STATE", "APPROVERS"), [list(row.values()) for row in rows])
    else:
        say("No gate is trusted yet. Run `gateseal team trust NAME KEY`.")


@team.command()
def enrol(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new approver's name.")],
    key: Annotated[
        str | None,
        typer.Argument(metavar="KEY", help="Their key. By default, that of NAME in this home."),
    ] = None,
    gate: GatesOption = None,
    sponsor: ApproverOption = None,
    home: HomeOption = None,
) -> None:
    """Sign for another approver, at every trusted gate where you are one."""
    require_name(name)
    gate_home = Home(home)
    approver = approver_for(parse_key(key)) if key else _own_approver(gate_home, name)
    if approver is None:
        raise InputError(f"Give {name}'s key too, as `gateseal approver list` prints it for them.")
    _change_everywhere(gate_home, gate, sponsor, approver.key, name, approver)


@team.command()
def unenrol(
    who: Annotated[
        str, typer.Argument(metavar="KEY", help="Their key, or their name in this home.")
    ],
    gate: GatesOption = None,
    sponsor: ApproverOption = None,
    home: HomeOption = None,
) -> None:
    """Sign for an approver's removal, at every trusted gate where you are one."""
    gate_home = Home(home)
    if known := _own_approver(gate_home, who):
        key = known.key
    else:
        key = who if PASSKEY_NAME.fullmatch(who) else parse_key(who).did
    _change_everywhere(gate_home, gate, sponsor, key, who, None)


@team.command()
def sync(home: HomeOption = None) -> None:
    """At a gate: seal what approvers have left for it now, and not at its next held action."""
    say(f"Sealed {count_of(collect(Home(home)), 'record')}.")


@contextmanager
def _as_owner(store: str) -> Iterator["Link"]:
    from gateseal.store.postgres.address import Address
    from gateseal.store.postgres.link import Link

    with closing(Link(Address.given(store))) as link:
        yield link


def _named(home: Home, names: list[str] | None) -> list[Pin]:
    pins = trusted_gates(home)
    known = {pin.name: pin for pin in pins} | {pin.key.did: pin for pin in pins}
    if unknown := [name for name in names or () if name not in known]:
        raise InputError(f"No gate is trusted as {unknown[0]}. See `gateseal team gates`.")
    if not pins:
        raise InputError("No gate is trusted yet. Run `gateseal team trust NAME KEY`.")
    return [known[name] for name in names] if names else pins


def _own_approver(home: Home, name: str) -> Approver | None:
    names, enrolled = home.approver_names(), home.roster().approvers
    return next((each for key, each in enrolled.items() if names.get(key) == name), None)


def _change_everywhere(
    home: Home,
    gates: list[str] | None,
    sponsor: str | None,
    key: str,
    name: str,
    newcomer: Approver | None,
) -> None:
    """Enrol `newcomer`, whose key is `key`. Without one, remove the approver who has that key."""
    fleet, pins, files = Fleet(home), _named(home, gates), usable_key_files(home, sponsor)
    require_terminal("Changing a gate's approvers")
    say(f"This lets {key} approve actions." if newcomer else f"This stops {key} approving actions.")
    signer, refused = unlock(files), 0
    for pin, ledger in fleet.ledgers(pins).items():
        try:
            sent = change_elsewhere(fleet, open_member(pin, ledger), key, name, newcomer, signer)
            say(f"{pin.name}: {'left for the gate to seal' if sent else 'nothing to change'}.")
        except VerificationError as error:
            refused += 1
            warn(f"{pin.name}: not changed: {str(error).rstrip('.')}.")
    collect(home)
    say("A gate seals a change at its next held action. `gateseal team gates` shows which have.")
    if refused:
        raise ApprovalError(f"{count_of(refused, 'gate')} could not be changed.")
