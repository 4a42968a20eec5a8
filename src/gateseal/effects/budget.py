"""The work that one action may take to follow and to judge.

It is counted in steps and never timed, so a call gets the same ruling on any machine and under any
load. Each kind of work is priced so that a step is about a microsecond on a small server, which
benchmarks/shell.py checks.
"""

from gateseal.effects.values import Unknowable

MOST_STEPS = 800_000

_CHARACTERS_COPIED_IN_A_STEP = 32
_CHARACTERS_SEARCHED_IN_A_STEP = 5


class Budget:
    def __init__(self, most: int = MOST_STEPS) -> None:
        self.spent, self._most = 0, most

    def spend(self, steps: int = 4) -> None:
        """Pay before the work, where its size is known, since it cannot be stopped halfway."""
        self.spent += steps
        if self.spent > self._most:
            raise Unknowable("it is too involved to follow")

    def spend_on_copy(self, text: str) -> None:
        """For text that is built, stored or compared. This also bounds the memory in use."""
        self.spend(1 + len(text) // _CHARACTERS_COPIED_IN_A_STEP)

    def spend_on_search(self, text: str) -> None:
        """For text that regular expressions go through."""
        self.spend(4 + len(text) // _CHARACTERS_SEARCHED_IN_A_STEP)
