"""Erases the details that are past `[ledger] detail_days`. `gate/background.py` starts this daily.

The period is read from the home's own policy, since the ledger is shared by every policy in use.
"""

import os
import sys
from contextlib import suppress

from gateseal import clock
from gateseal.errors import GatesealError, InputError
from gateseal.evidence.erasure import erase
from gateseal.evidence.known_archives import known_archives
from gateseal.home import Home
from gateseal.policy import PolicySource
from gateseal.store.rows import Selection


def expire_details(home: Home) -> None:
    if days := PolicySource(home.policy_file).current().settings.ledger.detail_days:
        old = Selection(end=home.store.size(), until=clock.now() - days * clock.DAY)
        archived = known_archives(home.store, home.ledger)
        reason = f"the policy keeps them for {days} days"
        try:
            erase(home, "age", [old], reason, archived, gently=True)
        except InputError:
            # An archive is damaged, as `verify` says. The rest must not wait for it.
            for some in ([], *([each] for each in archived)):
                with suppress(InputError):
                    erase(home, "age", [old], reason, some, gently=True)


if __name__ == "__main__":
    os.nice(10)
    # Nobody is listening. What is left over goes with the next day's.
    with suppress(GatesealError, OSError):
        expire_details(Home(sys.argv[1]))
