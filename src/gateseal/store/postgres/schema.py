"""The administrator's side: migrations, and logins with their roles."""

import os
from collections.abc import Collection
from importlib.resources import files

from gateseal.errors import HomeError, InputError
from gateseal.store.postgres.address import Address
from gateseal.store.postgres.link import LONG_SECONDS, Link

SCHEMA_VERSION = 2
_OLDEST_USABLE = 1
"""Version 2 adds only what archives and repairs need, so an upgraded gate works on."""

_LONGEST_LOGIN = 63
_MIGRATION_LOCK = int.from_bytes(b"gateseal")
_PRIVILEGES = """
    GRANT USAGE ON SCHEMA gateseal TO {login};
    GRANT SELECT ON gateseal.migrations, gateseal.ledgers, gateseal.records, gateseal.details,
        gateseal.queue, gateseal.parcels TO {login};
    GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA gateseal TO {login}"""


def version_of(link: Link) -> int:
    if link.query("SELECT to_regclass('gateseal.migrations')") == [[None]]:
        return 0
    version: int = link.query("SELECT coalesce(max(version), 0) FROM gateseal.migrations")[0][0]
    return version


def require_gaps(link: Link) -> None:
    if version_of(link) < 2:
        raise HomeError(
            f"The database {link.address.name} cannot hold a ledger with gaps until its "
            "administrator has run `gateseal team migrate`. Nothing was changed."
        )


def require_current(link: Link) -> None:
    version = version_of(link)
    _refuse_newer(link, version)
    if version < _OLDEST_USABLE:
        state = "is for an older Gateseal" if version else "has no Gateseal schema"
        raise HomeError(
            f"The database {link.address.name} {state}. Its administrator has to restore it, "
            "or run `gateseal team migrate`."
        )


def prepare(link: Link) -> None:
    """For a new gate. One that owns an empty database lays out the schema; none upgrades it."""
    if version_of(link) == 0:
        migrate(link)
    require_current(link)


def migrate(link: Link) -> int:
    """Bring the schema up to date, wholly or not at all. Returns the version that it had."""
    if (version := version_of(link)) == SCHEMA_VERSION:
        return version
    if link.query("SHOW server_encoding")[0][0] not in ("UTF8", "SQL_ASCII"):
        raise HomeError(
            f"The database {link.address.name} cannot hold all text. Make one with ENCODING UTF8."
        )
    # Taken before the transaction, whose view of the catalogue must start after the wait.
    link.query("SELECT pg_advisory_lock($1)", _MIGRATION_LOCK, seconds=LONG_SECONDS)
    with link.transaction():
        _refuse_newer(link, version := version_of(link))
        if version == 0:
            link.script(
                "CREATE SCHEMA gateseal; CREATE TABLE gateseal.migrations "
                "(version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now())"
            )
        for number in range(version + 1, SCHEMA_VERSION + 1):
            link.script((files(__package__) / "migrations" / f"{number:03}.sql").read_text("utf-8"))
            link.query("INSERT INTO gateseal.migrations VALUES ($1)", number)
        link.script("REVOKE ALL ON ALL FUNCTIONS IN SCHEMA gateseal FROM PUBLIC")
        members = "SELECT DISTINCT login FROM gateseal.members JOIN pg_roles ON rolname = login"
        for [login] in link.query(members):
            link.script(_PRIVILEGES.format(login=_quoted(login)))
    link.query("SELECT pg_advisory_unlock($1)", _MIGRATION_LOCK)
    return version


def admit_login(link: Link, login: str, roles: Collection[str]) -> Address | None:
    """Give a login exactly these roles. If it had to be made, return its URL, with a password.

    This belongs in a transaction, so that a URL that cannot be saved leaves no login behind.
    """
    if not login.isprintable() or not 0 < len(login.encode()) <= _LONGEST_LOGIN:
        raise InputError(f"A login has 1 to {_LONGEST_LOGIN} printable characters.")
    address = None
    if not link.query("SELECT FROM pg_roles WHERE rolname = $1", login):
        password = os.urandom(24).hex()
        hashed = link.password_hash(login, password)
        link.script(f"CREATE ROLE {_quoted(login)} LOGIN PASSWORD '{hashed}'")
        address = link.address.for_login(login, password)
    link.query("DELETE FROM gateseal.members WHERE login = $1", login)
    for role in set(roles):
        link.query("INSERT INTO gateseal.members VALUES ($1, $2)", login, role)
    link.script(_PRIVILEGES.format(login=_quoted(login)))
    return address


def _refuse_newer(link: Link, version: int) -> None:
    if version > SCHEMA_VERSION:
        raise HomeError(
            f"The database {link.address.name} is for a newer Gateseal. Upgrade this one."
        )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
