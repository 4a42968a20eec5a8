"""Erases the details that are past `[ledger] detail_days`. `gate/background.py` starts this daily.

The period is read from the home's own policy, since the ledger is shared by every policy in use.
"""

import os
import sys
from contextlib import suppress

from gateseal import clock
from gateseal.errors import GatesealError
from gateseal.evidence.erasure import erase
from gateseal.evidence.known_archives import known_archives
from gateseal.home import Home
from gateseal.policy import PolicySource
from gateseal.store.rows import Selection


def expire_details(home: Home) -> None:
    if days := PolicySource(home.policy_file).current().settings.ledger.detail_days:
        old = Selection(end=home.store.size(), until=clock.now() - days * clock.DAY)
        archived = known_archives(home.store, home.ledger)
        erase(home, "age", [old], f"the policy keeps them for {days} days", archived, gently=True)


if __name__ == "__main__":
    os.nice(10)
    # Nobody is listening. What is left over goes with the next day's.
    with suppress(GatesealError, OSError):
        expire_details(Home(sys.argv[1]))
