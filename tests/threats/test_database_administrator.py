"""Whoever runs a team's database. tests/postgres has the forged grants, rows and backups."""

import pytest

from gateseal import Gate, GatesealError
from gateseal.approver import open_desk
from gateseal.errors import VerificationError
from support.ledgers import hold, verified
from support.team import DEPLOY, Team, kinds


@pytest.fixture
def team(database, user_home):
    return Team(database, user_home)


def test_the_administrator_cannot_forge_a_record(team):
    home, gate = team.add_gate()
    hold(gate, DEPLOY)

    with team.database.as_administrator() as database:
        database.execute(
            """UPDATE records SET canonical = replace(canonical, '"ask"', '"allow"')"""
        )

    with pytest.raises(GatesealError):
        Gate(home=home.path).enforce(*DEPLOY)
    assert [problem.seq for problem in verified(home).problems] == [home.store.size() - 1]


def test_the_administrator_cannot_change_what_an_approver_is_shown(team):
    home, gate = team.add_gate()
    ticket = hold(gate, DEPLOY)

    team.database.sql("UPDATE queue SET proposal = replace(proposal, 'prod', 'test')")

    with pytest.raises(VerificationError, match="has been changed"):
        open_desk(team.desk).fetch(ticket)
    assert hold(gate, DEPLOY) == ticket
    assert kinds(home)[-2:] == ["decided", "decided"]


def test_the_administrator_can_read_a_proposal_and_withhold_its_approval(team):
    home, gate = team.add_gate()
    ticket = hold(gate, ("deploy", {"password": "not-masked-here"}))
    assert "not-masked-here" in str(team.database.sql("SELECT proposal FROM queue"))

    team.approver.approve(ticket)
    team.database.sql("DELETE FROM parcels")

    assert hold(gate, ("deploy", {"password": "not-masked-here"})) == ticket
    assert "approved" not in kinds(home)
