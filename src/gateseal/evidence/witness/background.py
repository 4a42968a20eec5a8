"""The background process that `gate/background.py` starts, with a turn that it has locked.

While it holds the turn no other is started. So it delivers once more after giving the turn up,
and every record is covered either by that delivery or by the next process's first.
"""

import os
import sys
import time
from contextlib import suppress

import msgspec

from gateseal.errors import GatesealError
from gateseal.evidence.witness.delivery import deliver
from gateseal.evidence.witness.status import anchoring_status
from gateseal.home import Home
from gateseal.policy.settings import AnchorSettings


def _deliver_news(home: Home, settings: AnchorSettings) -> None:
    # Nobody is listening. A delivery that is not made shows as records that are not anchored.
    with suppress(GatesealError, OSError):
        status = anchoring_status(home, settings)
        if any(each.records != status.records or each.problem for each in status.destinations):
            deliver(home, settings)


def _run(home: Home, turn: int, settings: AnchorSettings) -> None:
    ends = time.monotonic() + settings.every_seconds
    _deliver_news(home, settings)
    while home.exists and (left := ends - time.monotonic()) > 0:
        time.sleep(min(left, 1))
    os.close(turn)
    _deliver_news(home, settings)


if __name__ == "__main__":
    _run(Home(sys.argv[1]), int(sys.argv[2]), msgspec.json.decode(sys.argv[3], type=AnchorSettings))
