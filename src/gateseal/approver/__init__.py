"""The person's side: their desk, their keys and their enrolment. Only `cli` and `web` use it."""

from gateseal.gate.desk import Desk
from gateseal.home import Home
from gateseal.store.base import SharedStore


def open_desk(home: Home) -> Desk:
    """In a team, it has the tickets of the other trusted gates too."""
    if not isinstance(home.store, SharedStore):
        return Desk(home)
    from gateseal.team.desk import TeamDesk

    return TeamDesk(home, home.store)
