"""What each login can do in SQL, with no Gateseal in the way."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from gateseal import Gate
from gateseal.errors import HomeError
from gateseal.store.postgres import schema
from gateseal.store.postgres.address import Address
from gateseal.store.postgres.link import Link
from support.ledgers import hold
from support.team import DEPLOY, kinds


def connected_as(home):
    url = home.store.link.address.url
    return psycopg.connect(url, autocommit=True, options="-c search_path=gateseal")


def ledgers_in(table, home):
    with connected_as(home) as database:
        return {ledger for (ledger,) in database.execute(f"SELECT ledger FROM {table}")}


def test_a_gate_cannot_change_records_or_write_for_another(team):
    (home, _), (other, _) = team.add_gate("one"), team.add_gate("two")
    statements = [
        "UPDATE records SET hash = ''",
        "DELETE FROM records",
        "TRUNCATE records",
        "INSERT INTO records SELECT ledger, 9, 0, '', '', '', '', '' FROM records LIMIT 1",
        "UPDATE details SET detail = ''",
        "DELETE FROM queue",
        "UPDATE ledgers SET login = session_user",
        "SELECT FROM ledgers FOR UPDATE",
        "INSERT INTO members VALUES (session_user, 'approver')",
        "ALTER TABLE records DISABLE ROW LEVEL SECURITY",
        "CREATE TABLE gateseal.mine ()",
        f"SELECT deliver('{other.ledger}', '{{}}')",
        f"SELECT register('{other.ledger}', 'key')",
        f"SELECT send('{other.ledger}', NULL, '')",
        "SELECT attend('me', '{}', 5)",
    ]
    with connected_as(home) as database:
        for statement in statements:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                database.execute(statement)


def test_each_role_reads_only_what_it_needs(team):
    (one, first), (two, second) = team.add_gate("one"), team.add_gate("two")
    hold(first, DEPLOY)
    team.approver.approve(hold(second, DEPLOY))
    approver, auditor = team.join("approver", "approver"), team.join("auditor", "auditor")

    assert [ledgers_in(table, one) for table in ("queue", "records", "details", "parcels")] == [
        *[{one.ledger}] * 3,
        set(),
    ]
    assert ledgers_in("queue", approver) == {one.ledger, two.ledger}
    assert ledgers_in("details", approver) == set()
    assert ledgers_in("records WHERE kind = 'decided'", approver) == set()
    assert ledgers_in("queue", auditor) == set()
    assert ledgers_in("details", auditor) >= {one.ledger, two.ledger}


@pytest.mark.parametrize(
    "statement", ["UPDATE {} SET hash = ''", "DELETE FROM {} WHERE seq = 1", "TRUNCATE {}"]
)
def test_even_the_owner_has_to_drop_a_trigger_to_change_a_record(team, statement):
    with (
        psycopg.connect(team.database.url) as database,
        pytest.raises(psycopg.errors.RaiseException),
    ):
        database.execute(statement.format("gateseal.records"))


def test_of_racing_migrations_one_does_the_work(database):
    def migrate(_):
        with closing(Link(Address(database.url))) as link:
            return schema.migrate(link)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(migrate, range(4))) == [0, 2, 2, 2]


def test_a_migration_that_fails_leaves_the_version_as_it_was(team, monkeypatch, tmp_path):
    (tmp_path / "migrations").mkdir()
    monkeypatch.setattr(schema, "files", lambda _: tmp_path)
    monkeypatch.setattr(schema, "SCHEMA_VERSION", 3)
    monkeypatch.setattr(schema, "_OLDEST_USABLE", 3)
    second = tmp_path / "migrations" / "003.sql"
    with closing(Link(Address(team.database.url))) as link:
        second.write_text("CREATE TABLE gateseal.later (); SELECT 1 / 0")
        with pytest.raises(HomeError, match="division"):
            schema.migrate(link)
        with pytest.raises(HomeError, match=r"older Gateseal.*team migrate"):
            schema.prepare(link)
        second.write_text("CREATE TABLE gateseal.later ()")
        assert (schema.migrate(link), schema.version_of(link)) == (2, 3)


def test_a_newer_schema_is_refused(team, cli):
    team.database.sql("INSERT INTO migrations VALUES (3)")
    assert "newer Gateseal" in cli("log", "--home", team.desk.path, expect=2).stderr


def test_a_function_in_the_public_schema_never_stands_in_for_a_built_in_one(database):
    """Before PostgreSQL 15 any login can make one, and it would run as whoever called it."""
    database.sql(
        "CREATE FUNCTION public.pg_advisory_lock(text) RETURNS void LANGUAGE plpgsql "
        "AS $$ BEGIN RAISE 'the stand-in ran'; END $$"
    )
    with closing(Link(Address(database.url))) as link:
        assert schema.migrate(link) == 0


@pytest.mark.parametrize("role", ["gate", "auditor"])
def test_a_home_changes_its_login_only_once_its_ledger_is_handed_over(team, role):
    home, _ = team.add_gate()
    url = team.database.login("next", role)
    with pytest.raises(HomeError, match="It belongs to another login"):
        home.share(url)
    Gate(home=home.path).enforce("list")

    hand_over = "UPDATE gateseal.ledgers SET login = %s WHERE id = %s"
    team.database.sql(hand_over, f"{team.database.name}-next", home.ledger)
    home.share(url)
    Gate(home=home.path).enforce("list")
    assert kinds(home).count("decided") == 2
